"""Whether a GPU can be used, found out without importing CUDA where there is none."""

from __future__ import annotations

import ctypes
import importlib.util
import os

from .._errors import INSTALL_REMEDY, CudaUnavailableError, NoGpuError

_DRIVER = "libcuda.so.1"


def _driver_is_loaded() -> bool:
    try:
        ctypes.CDLL(_DRIVER, mode=getattr(os, "RTLD_NOLOAD", 0))
    except OSError:
        return False
    return True


def _has_cuda_python() -> bool:
    try:
        return importlib.util.find_spec("cuda.bindings") is not None
    except ImportError:
        return False


def require_driver() -> None:
    """Raise unless the driver and cuda-python can both be loaded."""
    try:
        library = ctypes.CDLL(_DRIVER)
    except OSError as error:
        raise NoGpuError(
            f"no NVIDIA driver was found ({error}). Install the driver on a machine with an "
            "NVIDIA GPU (in a container, pass --gpus all), or use device='cpu'"
        ) from None
    if not _has_cuda_python():
        if hasattr(library, "cuInit") and library.cuInit(0) != 0:
            raise NoGpuError(
                "the NVIDIA driver found no usable GPU. Check nvidia-smi, or use device='cpu'"
            )
        raise CudaUnavailableError(f"the package cuda-bindings is not installed. {INSTALL_REMEDY}")


def current_gpu() -> int:
    """The GPU that this thread has selected through any library, else 0."""
    if not (_driver_is_loaded() and _has_cuda_python()):
        return 0
    return selected_gpu()


def selected_gpu() -> int:
    """The same, where cuda-python is known to be installed."""
    try:
        from cuda.bindings import driver

        status, device = driver.cuCtxGetDevice()
    except (ImportError, RuntimeError):  # Using the GPU will say what failed to load.
        return 0
    return 0 if status else int(device)
