"""Copies dense arrays between devices."""

from __future__ import annotations

from typing import Any

from .._core.arrays import DeviceArray, HostArray
from .._core.csr import copy_of
from .._core.devices import CPU
from .._interop.placement import place
from .._names import public
from .._ops.call import Call, Operand
from .._ops.exact import converted


@public
def to_device(array: Any, device: object = "auto") -> Any:
    """A copy of any library's dense array on `device`. Its `.numpy()` brings it back.

    It is a DeviceArray on a GPU, and a NumPy array on the CPU.
    """
    operand = Operand(array, "array")
    target, data = place(device, operand.device), operand.array
    if operand.device != CPU or target == CPU:
        call = Call("to_device", operand.device)
        call.admit(operand)
        with call:
            data = copy_of(call.backend, data, operand.dtype)
            if target != operand.device:
                data = call.backend.to_host(data)
    if target == CPU:
        return data.view(HostArray)
    if target == operand.device:
        return data
    with Call("to_device", target) as call:
        return call.backend.from_host(data)


def copy_into(target: DeviceArray, values: Any) -> None:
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
