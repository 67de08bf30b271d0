"""Where an object lives, and where new data should go."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from .._backends.registry import require_gpu
from .._core.availability import current_gpu
from .._core.closeable import Closeable
from .._core.devices import CPU, Backend, Device, gpu
from .._errors import CudaUnavailableError, NoGpuError
from .._names import public
from .adapter import refuse_hip
from .registry import NUMPY, adapter_of, lineage
from .sparse import is_sparse, values_of

_SPARSE = {Backend.CPU: Backend.SPARSE_CPU, Backend.CUDA: Backend.SPARSE_CUDA}
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))


def _is_own_matrix(obj: Any) -> bool:
    return "cusparse_py.SparseMatrix" in lineage(obj.__class__)


def _is_array(obj: Any) -> bool:
    if adapter_of(obj) is not NUMPY or isinstance(obj, list | tuple):
        return True
    # Our matrices, plans and solvers have __array__ only to refuse it.
    return hasattr(obj, "__array__") and not isinstance(obj, Closeable)


@public
def backend_of(obj: object) -> Backend:
    """Classify `obj`, a dense array or sparse matrix of any library.

    Raises:
        TypeError: It is neither.
    """
    if _is_own_matrix(obj):
        return Backend.SPARSE_CPU if as_device(obj) == CPU else Backend.SPARSE_CUDA
    if is_sparse(obj):
        dense = adapter_of(values := values_of(obj)).backend(values)
        return _SPARSE.get(dense, dense)
    if not _is_array(obj):
        raise TypeError(f"{type(obj).__name__} is neither an array nor a sparse matrix")
    return adapter_of(obj).backend(obj)


def _foreign_device(obj: Any) -> Device | None:
    names = lineage(obj.__class__)
    if "torch.device" in names:
        from .torch_arrays import device_of

        return device_of(obj)
    if "cuda.Device" in names:
        return gpu(obj.device_id)
    if names & {"cupy.Device", "numba.Device", "numba._DeviceContextManager"}:
        return gpu(int(obj.id))
    if "jaxlib.Device" in names:
        if obj.platform == "cpu":
            return CPU
        if "rocm" in str(obj).lower():
            refuse_hip(f"JAX's {obj}")
        if obj.platform in ("gpu", "cuda"):
            return gpu(obj.local_hardware_id)
    return None


@public
def as_device(obj: object) -> Device:
    """The Device for `obj`: a name, another library's device, or anything that lives on one.

    Raises:
        TypeError: It names no device, or one that is neither the CPU nor an NVIDIA GPU.
        ValueError: It is an unknown name.
    """
    if isinstance(obj, Device):
        return obj
    if isinstance(obj, str):
        return best_device() if obj == "auto" else Device(obj)
    if (foreign := _foreign_device(obj)) is not None:
        return foreign
    if is_sparse(obj):
        obj = values_of(obj)
    if _is_array(obj):
        return adapter_of(obj).device(obj)
    if isinstance(device := getattr(obj, "device", None), Device):
        return device
    raise TypeError(
        f"{type(obj).__name__} names no device; use 'cpu', 'cuda', 'cuda:N', a device or an array"
    )


# By process, since a forked child loses its parent's GPU.
_without_gpu: set[int] = set()
_warned: set[str] = set()


def warn_of_fallback(error: CudaUnavailableError) -> None:
    if str(error) not in _warned:
        _warned.add(str(error))
        frames, frame = 1, sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
            frames, frame = frames + 1, frame.f_back
        message = f"using the CPU, because the GPU is unusable: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=frames)


def best_device(choose_gpu: Callable[[], int] | None = None) -> Device:
    if os.getpid() in _without_gpu:
        return CPU
    try:
        index = (choose_gpu or current_gpu)()
        require_gpu(index)
    except NoGpuError:
        _without_gpu.add(os.getpid())
        return CPU
    except CudaUnavailableError as error:
        warn_of_fallback(error)
        return CPU
    return gpu(index)


def place(requested: object, origin: Device) -> Device:
    """The usable device for data that is now on `origin`."""
    if requested is None or (isinstance(requested, str) and requested == "auto"):
        return best_device() if origin == CPU else origin
    device = as_device(requested)
    if device.index is not None:
        require_gpu(device.index)
    return device
