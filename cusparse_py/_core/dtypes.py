"""Element types, under the names that NumPy, PyTorch and CUDA give them."""

from __future__ import annotations

import enum
import functools
from typing import Any, TypeAlias

import numpy as np

from .._errors import ElementTypeError
from .._names import public
from ..bindings.enums import Type

NumpyType: TypeAlias = "np.dtype[Any]"

BOOL: NumpyType = np.dtype(np.bool_)
INT8: NumpyType = np.dtype(np.int8)
INT32: NumpyType = np.dtype(np.int32)
INT64: NumpyType = np.dtype(np.int64)
FLOAT16: NumpyType = np.dtype(np.float16)
FLOAT32: NumpyType = np.dtype(np.float32)
FLOAT64: NumpyType = np.dtype(np.float64)
COMPLEX64: NumpyType = np.dtype(np.complex64)
COMPLEX128: NumpyType = np.dtype(np.complex128)

# The types that every routine of cuSPARSE and SciPy computes in.
MAIN_TYPES = (FLOAT64, FLOAT32, COMPLEX128, COMPLEX64)

_INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
_STORABLE = {dtype: dtype for dtype in (*MAIN_TYPES, FLOAT16, BOOL, *_INTEGERS)}


@public
class DType(enum.Enum):
    """An element type, whichever library named it."""

    BOOL = "bool"
    UINT8 = "uint8"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    HALF = "float16"
    FLOAT = "float32"
    DOUBLE = "float64"
    COMPLEX_HALF = "complex32"
    COMPLEX_FLOAT = "complex64"
    COMPLEX_DOUBLE = "complex128"
    QINT8 = "qint8"
    QUINT8 = "quint8"
    QINT32 = "qint32"
    BFLOAT16 = "bfloat16"

    @property
    def itemsize(self) -> int:
        """Bytes per element."""
        bits = "".join(filter(str.isdigit, self.value))
        return int(bits or 8) // 8

    @property
    def is_integral(self) -> bool:
        """True of bool and the plain integers, but not of the quantised ones."""
        return self.value.startswith(("bool", "int", "uint"))

    @property
    def is_complex(self) -> bool:
        return self.value.startswith("complex")

    @classmethod
    def of(cls, source: object) -> DType:
        """The member for a NumPy or PyTorch dtype, a Python type, a name or a `Type`."""
        if isinstance(source, cls):
            return source
        if isinstance(source, Type):
            found = next((ours for ours, cuda in _CUDA_TYPES.items() if cuda is source), None)
        else:
            name = _name_of(source)
            found = next((member for member in cls if member.value == name), None)
        if found is None:
            raise TypeError(f"{source!r} is no DType; they are {', '.join(cls.__members__)}")
        return found

    def to_numpy(self) -> np.dtype[Any]:
        """NumPy's dtype. BFLOAT16 and COMPLEX_HALF come from ml_dtypes."""
        if self in (DType.BFLOAT16, DType.COMPLEX_HALF):
            import ml_dtypes

            if hasattr(ml_dtypes, self.value):
                dtype: NumpyType = np.dtype(getattr(ml_dtypes, self.value))
                return dtype
        elif not self.value.startswith("q"):
            return np.dtype(str(self.value))
        raise TypeError(f"NumPy has no counterpart of {self}")

    def to_torch(self) -> Any:
        """PyTorch's dtype."""
        import torch

        return getattr(torch, self.value)

    def to_cuda(self) -> Type:
        """The `cudaDataType_t`."""
        if self not in _CUDA_TYPES:
            raise TypeError(f"CUDA has no counterpart of {self}")
        return _CUDA_TYPES[self]


_CUDA_TYPES = {
    DType.UINT8: Type.R_8U,
    DType.INT8: Type.R_8I,
    DType.INT16: Type.R_16I,
    DType.INT32: Type.R_32I,
    DType.INT64: Type.R_64I,
    DType.HALF: Type.R_16F,
    DType.FLOAT: Type.R_32F,
    DType.DOUBLE: Type.R_64F,
    DType.COMPLEX_HALF: Type.C_16F,
    DType.COMPLEX_FLOAT: Type.C_32F,
    DType.COMPLEX_DOUBLE: Type.C_64F,
    DType.BFLOAT16: Type.R_16BF,
}


def _name_of(source: Any) -> str:
    if isinstance(source, DType):
        return source.value
    if isinstance(source, Type):
        return DType.of(source).value
    if type(source).__module__ == "torch":
        return str(source).removeprefix("torch.")
    if isinstance(source, str):
        source = source.removeprefix("torch.")
        # "float" is a member's name, but means float64 to Python and NumPy.
        if source != "float" and source.upper() in DType.__members__:
            return DType[source.upper()].value
    if source is None:
        return "None"
    try:
        return str(np.dtype(source).name)
    except (TypeError, ValueError, SyntaxError):
        return str(source)


def storable(dtype: object) -> NumpyType | None:
    """The native-order dtype in which such elements are stored, if they can be."""
    if not isinstance(dtype, np.dtype):
        return None
    found = _STORABLE.get(dtype)
    if found is not None:
        return found
    if not dtype.isnative:
        return storable(dtype.newbyteorder("="))
    return dtype if dtype.name == "bfloat16" else None


def element_type(source: object) -> NumpyType | str:
    """The NumPy dtype for any library's type, or just its name where it cannot be stored."""
    name = _name_of(source)
    if name == "bfloat16":
        return DType.BFLOAT16.to_numpy()
    return next((dtype for dtype in _STORABLE if dtype.name == name), name)


def require_storable(source: object, argument: str) -> NumpyType:
    dtype = storable(source)
    found = element_type(source) if dtype is None else dtype
    if isinstance(found, str):
        error = ElementTypeError(f"{argument} has the element type {found}; {ACCEPTED_TYPES}")
        error.found = found
        raise error
    return found


ACCEPTED_TYPES = (
    "use bool, an integer type, float16, bfloat16, float32, float64, complex64 or complex128"
)


def is_whole(dtype: NumpyType) -> bool:
    return dtype.kind in "biu"


def is_half(dtype: NumpyType) -> bool:
    return dtype.itemsize == 2 and dtype.kind in "fV"


def real_part(dtype: NumpyType) -> NumpyType:
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


@functools.cache
def cuda_type(dtype: NumpyType) -> Type:
    return DType.of(dtype).to_cuda()
