"""CuPy's dense arrays."""

from __future__ import annotations

from typing import Any

import cupy

from .._core.arrays import PlainVector
from .._core.devices import Backend, Device, gpu
from .._core.dlpack import Description
from .._core.dtypes import NumpyType, require_storable
from .._core.interface import Array, StreamRef
from .adapter import Adapter, refuse_hip
from .protocols import exchange

# Makes a named tuple in a third of the time that its own constructor takes.
_quickly = tuple.__new__


def _current_stream(index: int) -> StreamRef:
    stream = cupy.cuda.get_current_stream(index)
    return _quickly(StreamRef, (stream.ptr, stream))


class CupyAdapter(Adapter):
    def backend(self, array: Any) -> Backend:
        return Backend.HIP if cupy.cuda.runtime.is_hip else Backend.CUDA

    def device(self, array: Any) -> Device:
        if cupy.cuda.runtime.is_hip:
            refuse_hip("this CuPy array")
        # An empty array has no memory, and so no device of its own.
        return gpu(array.device.id if array.device.id >= 0 else cupy.cuda.Device().id)

    def view(self, array: Any, argument: str, stream: StreamRef | None) -> Array:
        require_storable(array.dtype, argument)
        index = self.device(array).index or 0
        description = Description(array.data.ptr, array.shape, array.dtype, array.strides, False)
        return exchange().borrow(description, index, array, lambda: _current_stream(index))

    def require_output(self, array: Any, argument: str) -> None:
        """Always in place."""

    def stream(self, array: Any) -> StreamRef:
        return _current_stream(array.data.device_id)

    def allocate(self, shape: tuple[int, ...], dtype: NumpyType, order: str, device: Device) -> Any:
        if cupy.cuda.runtime.getDevice() == device.index:
            return cupy.empty(shape, dtype, order)
        with cupy.cuda.Device(device.index):
            return cupy.empty(shape, dtype, order)

    def plain_vector(self, array: Any) -> PlainVector | None:
        dtype, data = array.dtype, array.data
        if array.strides != (dtype.itemsize,) or cupy.cuda.runtime.is_hip:
            return None
        kind = (data.device_id, dtype, array.size)
        return _quickly(PlainVector, (kind, data.ptr, array, False))
