"""Copies dense arrays between devices."""

from __future__ import annotations

from typing import Any, Literal, overload

from .._core.arrays import HostArray
from .._core.csr import copy_of
from .._core.devices import CPU
from .._interop.placement import place
from .._names import public
from .._ops.call import Call, Operand
from .._ops.device_array import DeviceArray, for_user
from .annotations import Dense


@overload
def to_device(array: Dense | complex, device: Literal["cpu"]) -> HostArray: ...
@overload
def to_device(array: Dense | complex, device: Literal["cuda"]) -> DeviceArray: ...
@overload
def to_device(array: Dense | complex, device: object = "auto") -> HostArray | DeviceArray: ...
@public
def to_device(array: Any, device: object = "auto") -> Any:
    """A copy on `device`: a DeviceArray on a GPU, and a NumPy array on the CPU.

    Either has `.numpy()`, which brings it back.

    Args:
        array: Any library's dense array, or a list.
        device: As for `SparseMatrix`.

    Raises:
        TypeError: `array` is sparse, or does not hold numbers.
        CudaUnavailableError: A GPU was asked for, and cannot be used.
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
        return for_user(data)
    with Call("to_device", target) as call:
        return for_user(call.backend.from_host(data))
