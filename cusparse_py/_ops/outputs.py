"""Where a call's dense result goes: a new array of the right library, or the caller's own."""

from __future__ import annotations

from typing import Any

from .._backends import cpu
from .._core.arrays import order_of
from .._core.devices import CPU, Device
from .._core.dtypes import NumpyType
from .._core.interface import Array
from .._interop.adapter import Adapter
from .._interop.registry import NUMPY
from .call import Call, Operand
from .device_array import for_user
from .exact import converted


class Output:
    """Write to `array`, which is on the call's device, and return `finish()`."""

    array: Array

    def finish(self) -> Any:
        raise NotImplementedError


class _NewOutput(Output):
    def __init__(
        self, call: Call, array: Array, adapter: Adapter, device: Device, like: Any
    ) -> None:
        self._call, self._adapter, self._device, self._like = call, adapter, device, like
        self.array = array

    def finish(self) -> Any:
        backend, array = self._call.backend, self.array
        if (dtype := self._adapter.holdable(array.dtype)) != array.dtype:
            array = converted(backend, array, dtype, "without jax_enable_x64, the result")
        array = backend.to_host(array) if self._device == CPU else for_user(array)
        return self._adapter.wrap(array, self._like)


class GivenOutput(Output):
    def __init__(self, call: Call, operand: Operand, keeps_contents: bool) -> None:
        self._call, self._operand = call, operand
        if keeps_contents or operand.device == call.device:
            self.array = call.load(operand)
        else:
            self.array = call.backend.empty(operand.shape, operand.dtype, order_of(operand.array))

    def finish(self) -> Any:
        call, operand = self._call, self._operand
        if operand.device != call.device:
            cpu.assign(operand.array, call.backend.to_host(self.array))
        elif call.device != CPU and not (
            call.chosen_stream or operand.adapter.stream(operand.source)
        ):
            # Its library has named no stream that could wait for us, and may read on any.
            call.backend.synchronize()
        operand.adapter.written(operand.source)
        return operand.source


def new_output(
    call: Call, shape: tuple[int, ...], dtype: NumpyType, like: Operand | None, order: str = "C"
) -> Output:
    """A result in the library and on the device of `like`; by default, NumPy's."""
    if like is None:
        return output_for(call, NUMPY, CPU, shape, dtype, order)
    return output_for(call, like.adapter, like.device, shape, dtype, order, like.source)


def output_for(
    call: Call,
    adapter: Adapter,
    device: Device,
    shape: tuple[int, ...],
    dtype: NumpyType,
    order: str = "C",
    like: Any = None,
) -> Output:
    order = order if adapter.is_mutable else "C"
    theirs = None if device == CPU else adapter.allocate(shape, dtype, order, device)
    if theirs is not None:
        return GivenOutput(call, Operand(theirs, "the result"), keeps_contents=False)
    return _NewOutput(call, call.backend.empty(shape, dtype, order), adapter, device, like)
