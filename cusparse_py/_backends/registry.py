"""Finds a device's backend, and imports CUDA's only when a GPU is asked for."""

from __future__ import annotations

from .._core.availability import current_gpu, require_driver
from .._core.devices import Device
from .._core.interface import DeviceBackend
from .._errors import CudaUnavailableError
from .._names import public
from . import cpu

_loaded: dict[str, DeviceBackend] = {"cpu": cpu}


def backend_for(device: Device) -> DeviceBackend:
    kind = device.type
    if kind not in _loaded:
        require_driver()
        from . import cuda

        _loaded[kind] = cuda
    return _loaded[kind]


def require_gpu(index: int) -> None:
    """Raise CudaUnavailableError, with the cause and the remedy, unless that GPU can be used."""
    require_driver()
    from .cuda.device.context import context_of

    context_of(index)


def count_gpus() -> int:
    """Without starting any of them."""
    require_driver()
    from .cuda.device.context import gpu_count

    return gpu_count()


@public
def cuda_available() -> bool:
    """Whether the driver, a GPU and NVIDIA's libraries are all usable. It never raises."""
    try:
        require_gpu(current_gpu())
    except CudaUnavailableError:
        return False
    return True
