"""One backend per kind of device, each with the functions of `interface.DeviceBackend`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._core.availability import require_driver
from .._core.devices import Device

if TYPE_CHECKING:
    from .._core.interface import DeviceBackend

_loaded: dict[bool, DeviceBackend] = {}


def backend_for(device: Device) -> DeviceBackend:
    on_gpu = device.index is not None
    if on_gpu not in _loaded:
        if on_gpu:
            require_driver()
            from . import cuda

            _loaded[on_gpu] = cuda
        else:
            from . import cpu

            _loaded[on_gpu] = cpu
    return _loaded[on_gpu]
