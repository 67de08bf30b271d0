"""The dense GPU array that users get."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from .._core.arrays import GpuArray
from .._core.dlpack import CUDA_DEVICE
from .._interop.protocols import exchange
from .._names import public
from .call import Call
from .exact import converted


@public
class DeviceArray(GpuArray):
    """Made by `to_device`. Other libraries take it through DLPack or the CUDA array interface."""

    __slots__ = ("_lent",)

    # Makes NumPy's operators step aside, instead of building an array of objects.
    __array_ufunc__ = None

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
        raise TypeError("a DeviceArray is on the GPU; copy it to the host with .numpy()")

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
