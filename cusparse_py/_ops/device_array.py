"""The dense GPU array that users get."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import GpuArray
from .._core.dlpack import CUDA_DEVICE
from .._core.dtypes import require_storable
from .._interop.protocols import exchange
from .._names import public
from . import array_arithmetic as arithmetic
from .call import Call
from .exact import converted

_Operator = Callable[["DeviceArray", Any], "DeviceArray"]

# What NumPy's own operators call when a DeviceArray is on their right.
_FUNCTIONS = (
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.negative, np.absolute),
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
)


def _operator(operation: np.ufunc, reflected: bool = False) -> _Operator:
    def method(self: DeviceArray, other: Any) -> Any:
        if not arithmetic.is_operand(other):
            return NotImplemented
        values = (other, self) if reflected else (self, other)
        return for_user(arithmetic.elementwise(operation, *values))

    return method


def _operators(operation: np.ufunc) -> tuple[_Operator, _Operator, _Operator]:
    """Plain, reflected and in place."""

    def in_place(self: DeviceArray, other: Any) -> Any:
        if not arithmetic.is_operand(other):
            return NotImplemented
        arithmetic.update(operation, self, other)
        return self

    return _operator(operation), _operator(operation, reflected=True), in_place


def _lacking(what: str, kind: type[TypeError] = TypeError) -> Callable[..., NoReturn]:
    def method(self: DeviceArray, *others: object) -> NoReturn:
        raise arithmetic.unsupported(what, kind)

    return method


def _require_defaults(method: str, *options: object) -> None:
    if any(option is not None for option in options):
        raise arithmetic.unsupported(f"options for {method}")


@public
class DeviceArray(GpuArray):
    """A dense array on a GPU, made by `to_device`, with a part of NumPy's arithmetic.

    The other operand is a number, or any library's array of the same shape. Results and their
    types are NumPy's. Reductions give NumPy scalars, and so wait for the GPU. Anything more is a
    TypeError: other libraries take the array through DLPack or the CUDA array interface.
    """

    __slots__ = ("_lent",)

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    # By identity, so that an array can still be a dictionary's key.
    __hash__ = object.__hash__

    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _lacking("// or %")
    __divmod__ = __rdivmod__ = __round__ = __pos__ = _lacking("divmod, round or unary +")
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _lacking("&, | or ^")
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __invert__ = _lacking("<<, >> or ~")

    def __neg__(self) -> DeviceArray:
        return for_user(arithmetic.elementwise(np.negative, self))

    def __abs__(self) -> DeviceArray:
        return for_user(arithmetic.elementwise(np.absolute, self))

    def __matmul__(self, other: Any) -> Any:
        return arithmetic.dot(self, other) if arithmetic.is_operand(other) else NotImplemented

    def __rmatmul__(self, other: Any) -> Any:
        return arithmetic.dot(other, self) if arithmetic.is_operand(other) else NotImplemented

    def __array_ufunc__(self, function: np.ufunc, method: str, *values: Any, **options: Any) -> Any:
        if method != "__call__" or function not in (*_FUNCTIONS, np.matmul):
            raise arithmetic.unsupported(f"numpy.{function.__name__}")
        _require_defaults(f"numpy.{function.__name__}, such as out", *options.values())
        if function is np.matmul:
            return arithmetic.dot(*values)
        return for_user(arithmetic.elementwise(function, *values))

    def sum(self, axis: None = None, **options: None) -> Any:
        """The sum of all elements, as a NumPy scalar. It repeats bit for bit."""
        _require_defaults("sum", axis, *options.values())
        return arithmetic.reduce(np.add, self)

    def max(self, axis: None = None, **options: None) -> Any:
        """The greatest element, as a NumPy scalar. NaN wins."""
        _require_defaults("max", axis, *options.values())
        return arithmetic.reduce(np.maximum, self)

    def min(self, axis: None = None, **options: None) -> Any:
        """The least element, as a NumPy scalar. NaN wins."""
        _require_defaults("min", axis, *options.values())
        return arithmetic.reduce(np.minimum, self)

    def clip(self, min: Any = None, max: Any = None, **options: None) -> DeviceArray:
        """A copy within those bounds, each a number, an array of this shape or None."""
        _require_defaults("clip", *options.values())
        return for_user(arithmetic.clip(self, min, max))

    def conj(self) -> DeviceArray:
        """The complex conjugate, as a copy."""
        return for_user(arithmetic.converted(self, conjugate=True))

    def copy(self) -> DeviceArray:
        """A packed, writable copy."""
        return for_user(arithmetic.converted(self))

    def astype(self, dtype: object, *, copy: bool = True) -> DeviceArray:
        """Cast as NumPy does, which may truncate or wrap. `copy=False` may return the array."""
        element = require_storable(dtype, "dtype")
        if not copy and element == self.dtype:
            return self
        return for_user(arithmetic.converted(self, element))

    def _for_conversion(self) -> NDArray[Any]:
        """On the host if it is one element. Else a stand-in, for NumPy to refuse in its words."""
        return self.numpy() if self.size == 1 else np.broadcast_to(self.dtype.type(0), self.shape)

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._for_conversion().item()

    def __bool__(self) -> bool:
        return bool(self._for_conversion())

    def __int__(self) -> int:
        return int(self._for_conversion())

    def __float__(self) -> float:
        return float(self._for_conversion())

    def __complex__(self) -> complex:
        return complex(self._for_conversion())

    def __format__(self, specification: str) -> str:
        return format(self._for_conversion(), specification) if specification else repr(self)

    def __iter__(self) -> Iterator[DeviceArray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> Self:
        """A view, by integers and slices."""
        try:
            return super().__getitem__(key)
        except TypeError:
            raise arithmetic.unsupported("indexing but by integers and slices of them") from None

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in _MISSING_NAMES]

    def __setitem__(self, key: int | slice | tuple[int | slice, ...], values: Any) -> None:
        """Copy a number, or any library's array of the same shape, into that part."""
        _copy_into(self[key], values)

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, once the work that writes this array has ended."""
        with Call("numpy", self.device) as call:
            return call.backend.to_host(self)

    def __repr__(self) -> str:
        place = "closed" if self.held is None else f"device='{self.device}'"
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, {place})"

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        raise TypeError(
            "a DeviceArray is on the GPU; copy it to the host with .numpy(), or use CuPy"
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # This protocol's consumers hold the array, not its memory, so that must outlive close().
        self._lent = self.memory
        interface: dict[str, Any] = exchange().export_interface(self)
        return interface

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        return exchange().export_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA_DEVICE, self.device.index or 0


# These say where to find NumPy's other names. A `__getattr__` would slow every planned product.
_MISSING_NAMES = {name for name in dir(np.ndarray) if name[0] != "_"} - {*dir(DeviceArray)}
for _name in _MISSING_NAMES:
    setattr(DeviceArray, _name, property(_lacking(repr(_name), arithmetic.UnsupportedError)))


def for_user(array: GpuArray, readonly: bool = False) -> DeviceArray:
    readonly = readonly or array.readonly
    return DeviceArray(
        array.memory, array.address, array.shape, array.dtype, array.strides, readonly
    )


def _copy_into(target: GpuArray, values: Any) -> None:
    call = Call("assignment", target.device)
    output, source = call.take(target, "the array", output=True), call.take(values, "the value")
    source.require_shape(output.shape, (), because="that part of the array")
    with call:
        backend = call.backend
        # A copy, since the value may overlap its target.
        staged = converted(backend, call.load(source), output.dtype, "the value")
        if not source.shape:
            staged = backend.window(staged, output.shape, (0,) * target.ndim)
        backend.assign(target, staged)
