"""A dense array in GPU memory."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._names import public
from .closeable import Closeable
from .devices import Device
from .dtypes import NumpyType

if TYPE_CHECKING:
    from .._backends.cuda.device.memory import Memory

# cuSPARSE documents less, but has faulted or gone wrong on less.
ALIGNMENT = 16


def packed_strides(shape: tuple[int, ...], itemsize: int, order: str = "C") -> tuple[int, ...]:
    if len(shape) == 1:
        return (itemsize,)
    if order == "F":
        return packed_strides(shape[::-1], itemsize)[::-1]
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_packed(array: DeviceArray | NDArray[Any], order: str) -> bool:
    wanted = packed_strides(array.shape, array.dtype.itemsize, order)
    return array.strides == wanted or all(
        length <= 1 or step == packed
        for length, step, packed in zip(array.shape, array.strides, wanted, strict=True)
    )


def is_read_only(array: DeviceArray | NDArray[Any]) -> bool:
    return array._readonly if isinstance(array, DeviceArray) else not array.flags.writeable


def order_of(array: DeviceArray | NDArray[Any]) -> str:
    """The layout that a copy or a result should have to match `array`."""
    if array.ndim != 2 or is_packed(array, "C"):
        return "C"
    return "F" if abs(array.strides[0]) < abs(array.strides[1]) else "C"


@public
class DeviceArray(Closeable):
    """Made by `to_device`. Other libraries take it through DLPack or the CUDA array interface."""

    __slots__ = (
        "_address",
        "_held",
        "_lent",
        "_readonly",
        "_vector_kind",
        "dtype",
        "shape",
        "strides",
    )

    # Makes NumPy's operators step aside, instead of building an array of objects.
    __array_ufunc__ = None

    def __init__(
        self,
        memory: Memory,
        address: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        strides: tuple[int, ...],
        readonly: bool = False,
    ) -> None:
        self._held: Memory | None = memory
        self._address = address
        self._readonly = readonly
        self.shape = shape
        self.dtype = dtype
        self.strides = strides
        # One comparison with this tells a plan that the array can go straight to cuSPARSE.
        self._vector_kind: tuple[int, NumpyType, int] | None = None
        if strides == (dtype.itemsize,) and not address % ALIGNMENT and memory.is_ours:
            self._vector_kind = (memory.context.index, dtype, shape[0])

    @property
    def _memory(self) -> Memory:
        if self._held is None:
            raise ValueError("this DeviceArray is closed")
        return self._held

    @property
    def device(self) -> Device:
        return self._memory.context.device

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def T(self) -> DeviceArray:
        return self._view(self.shape[::-1], self.strides[::-1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: int | slice | tuple[int | slice, ...]) -> DeviceArray:
        """A view, by integers and slices."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > self.ndim:
            raise IndexError(f"{len(keys)} indices for a DeviceArray of shape {self.shape}")
        keys += (slice(None),) * (self.ndim - len(keys))
        offset, shape, strides = 0, [], []
        for part, length, step in zip(keys, self.shape, self.strides, strict=True):
            if isinstance(part, slice):
                chosen = range(length)[part]
                offset += chosen.start * step if chosen else 0
                shape.append(len(chosen))
                strides.append(step * chosen.step if len(chosen) > 1 else step)
            else:
                offset += range(length)[operator.index(part)] * step
        return self._view(tuple(shape), tuple(strides), offset)

    def __setitem__(self, key: int | slice | tuple[int | slice, ...], values: Any) -> None:
        """Copy a number, or any library's array of the same shape, into that part."""
        from .._api.transfer import copy_into

        copy_into(self[key], values)

    def _view(
        self,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        offset: int = 0,
        readonly: bool = False,
    ) -> DeviceArray:
        readonly = readonly or self._readonly
        address = self._address + offset
        return DeviceArray(self._memory, address, shape, self.dtype, strides, readonly)

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, once the work that writes this array has ended."""
        from .._backends import cuda

        with cuda.activate(self.device):
            return cuda.to_host(self)

    def close(self) -> None:
        """Give up the memory. It is freed when views of it and queued work are done with it."""
        self._held = self._vector_kind = None

    def __repr__(self) -> str:
        place = "closed" if self._held is None else f"device='{self.device}'"
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, {place})"

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        raise TypeError("a DeviceArray is on the GPU; copy it to the host with .numpy()")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        from .._backends.cuda.exchange import export_interface

        # This protocol's consumers hold the array, not its memory, so that must outlive close().
        self._lent = self._memory
        return export_interface(self)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        from .._backends.cuda.exchange import export_dlpack

        return export_dlpack(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        from .dlpack import CUDA_DEVICE

        return CUDA_DEVICE, self._memory.context.index


class HostArray(np.ndarray[Any, Any]):
    """What `to_device` gives for the CPU, so that one program serves both devices."""

    # It has no public name, so pickles keep the one that the first release gave it.
    __module__ = "cusparse_py._device_array"

    def numpy(self) -> NDArray[Any]:
        return np.array(self)

    def close(self) -> None:
        """Host memory is freed when the last reference to it goes."""

    def __enter__(self) -> HostArray:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(HostArray)
