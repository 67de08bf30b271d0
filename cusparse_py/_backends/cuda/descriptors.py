"""cuSPARSE's descriptors and workspaces, each freed with its Python object."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import bindings as b
from ..._core.arrays import GpuArray, order_of
from ..._core.csr import Csr
from ..._core.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, INT32, NumpyType, cuda_type
from ..._core.interface import Shape
from ..._core.promotion import as_scalar
from .device.memory import OwnMemory
from .device.work import current

_LETTERS = {FLOAT32: "S", FLOAT64: "D", COMPLEX64: "C", COMPLEX128: "Z"}


class Descriptor:
    """Keeps `arrays` alive, since the C object points into them."""

    __slots__ = ("_context", "_destroy", "arrays", "raw")

    def __init__(
        self,
        raw: Any,
        create: Callable[..., object],
        destroy: Callable[[Any], object],
        *arguments: Any,
        arrays: tuple[GpuArray, ...] = (),
    ) -> None:
        self.raw = raw
        self.arrays = arrays
        self._context = current().context
        create(ctypes.byref(raw), *arguments)
        self._destroy = destroy

    def read(self) -> Any:
        """The C object, once the current stream may read its arrays."""
        work = current()
        for array in self.arrays:
            work.read(array)
        return self.raw

    def __del__(self) -> None:
        if hasattr(self, "_destroy"):
            self._discard()

    def _discard(self) -> None:
        self._context.discard(self._destroy, self.raw)


class FactorInfo(Descriptor):
    """Destroying one frees memory of its own, about `size` bytes, and synchronises the GPU."""

    __slots__ = ("_size",)

    def __init__(self, routine: str, size: int) -> None:
        self._size, name = size, f"{routine.capitalize()}Info"
        create, destroy = getattr(b, f"cusparseCreate{name}"), getattr(b, f"cusparseDestroy{name}")
        super().__init__(getattr(b, f"{routine}Info_t")(), create, destroy)

    def _discard(self) -> None:
        self._context.discard_later(self._size, self._destroy, self.raw)


def typed(routine: str, dtype: NumpyType) -> Any:
    """The S, D, C or Z version of a routine that predates the generic API."""
    return getattr(b, f"cusparse{_LETTERS[dtype]}{routine}")


def index_type(dtype: NumpyType) -> b.cusparseIndexType_t:
    return b.CUSPARSE_INDEX_32I if dtype == INT32 else b.CUSPARSE_INDEX_64I


def sparse(
    create: Callable[..., object],
    sizes: tuple[int, ...],
    arrays: tuple[GpuArray, GpuArray, GpuArray],
    *last: Any,
) -> Descriptor:
    """CSR, BSR and sliced ELL all take sizes, then offsets, columns and values, then types."""
    indices = index_type(arrays[1].dtype)
    types = (indices, indices, b.CUSPARSE_INDEX_BASE_ZERO, cuda_type(arrays[2].dtype))
    arguments = (*sizes, *(array.address for array in arrays), *types, *last)
    raw = b.cusparseSpMatDescr_t()
    return Descriptor(raw, create, b.cusparseDestroySpMat, *arguments, arrays=arrays)


def csr(matrix: Csr) -> Descriptor:
    return sparse(b.cusparseCreateCsr, (*matrix.shape, matrix.nnz), matrix.arrays)


def unfilled_csr(shape: Shape, indptr: GpuArray, dtype: NumpyType) -> Descriptor:
    """For a result whose number of entries cuSPARSE has yet to work out."""
    indices = index_type(indptr.dtype)
    types = (indices, indices, b.CUSPARSE_INDEX_BASE_ZERO, cuda_type(dtype))
    arguments = (*shape, 0, current().write(indptr), None, None, *types)
    raw = b.cusparseSpMatDescr_t()
    return Descriptor(
        raw, b.cusparseCreateCsr, b.cusparseDestroySpMat, *arguments, arrays=(indptr,)
    )


def entry_count(matrix: Descriptor) -> int:
    sizes = [ctypes.c_int64() for _ in range(3)]
    b.cusparseSpMatGetSize(matrix.raw, *map(ctypes.byref, sizes))
    return sizes[2].value


def attach(matrix: Descriptor, indices: GpuArray, values: GpuArray) -> None:
    matrix.arrays = (matrix.arrays[0], indices, values)
    b.cusparseCsrSetPointers(matrix.raw, *map(current().write, matrix.arrays))


def dense(array: GpuArray, order: str | None = None) -> Descriptor:
    """Holds no array: plans point it at each call's own, which the call keeps alive."""
    last = (array.address, cuda_type(array.dtype))
    if array.ndim == 1:
        vector = b.cusparseDnVecDescr_t()
        return Descriptor(vector, b.cusparseCreateDnVec, b.cusparseDestroyDnVec, array.size, *last)
    by_rows = (order or order_of(array)) == "C"
    outer, inner = (0, 1) if by_rows else (1, 0)
    leading = array.shape[inner]
    if array.shape[outer] > 1:
        leading = array.strides[outer] // array.dtype.itemsize
    layout = b.CUSPARSE_ORDER_ROW if by_rows else b.CUSPARSE_ORDER_COL
    raw, arguments = b.cusparseDnMatDescr_t(), (*array.shape, leading, *last, layout)
    return Descriptor(raw, b.cusparseCreateDnMat, b.cusparseDestroyDnMat, *arguments)


def point_at(descriptor: Descriptor, array: GpuArray, writes: bool) -> None:
    address = current().write(array) if writes else current().read(array)
    if array.ndim == 1:
        b.cusparseDnVecSetValues(descriptor.raw, address)
    else:
        b.cusparseDnMatSetValues(descriptor.raw, address)


def general() -> Descriptor:
    """The legacy routines' description of a general matrix with indices from 0."""
    return Descriptor(b.cusparseMatDescr_t(), b.cusparseCreateMatDescr, b.cusparseDestroyMatDescr)


def workspace(
    query: Callable[..., object], *arguments: Any, size_type: Any = ctypes.c_size_t
) -> OwnMemory:
    # Starts at zero, as some versions leave it unwritten for tiny inputs.
    size = size_type(0)
    query(*arguments, ctypes.byref(size))
    if not 0 <= size.value < 2**63:
        raise MemoryError("the operands are too large for cuSPARSE: a workspace size overflowed")
    return current().allocate(size.value)


class Scalar:
    """alpha or beta, at a fixed host address."""

    __slots__ = ("_array", "pointer", "value")

    def __init__(self, dtype: NumpyType, value: complex = 1) -> None:
        self._array = np.empty(1, dtype)
        # Points through the array's own ctypes object, which keeps it alive.
        self.pointer: ctypes.c_void_p = self._array.ctypes.data_as(ctypes.c_void_p)
        self.set(value)

    def set(self, value: complex) -> None:
        self.value: complex = np.nan  # Equal to nothing, should Ctrl-C come next.
        if -1e38 < value.real < 1e38 and not value.imag:
            self._array[0] = value
        else:
            with np.errstate(over="ignore"):
                self._array[0] = as_scalar(value, "alpha or beta")
        self.value = value
