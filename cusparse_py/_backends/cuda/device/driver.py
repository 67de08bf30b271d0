"""cuda-python's driver API, with errors raised."""

from __future__ import annotations

from typing import Any

from ...._errors import INSTALL_REMEDY, CudaUnavailableError, DriverError

try:
    from cuda.bindings import driver as _driver
except ImportError as error:
    raise CudaUnavailableError(f"cuda-bindings failed to load: {error}. {INSTALL_REMEDY}") from None

cu: Any = _driver


def fail(status: Any, function: str) -> Exception:
    name = getattr(status, "name", status)
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        return MemoryError(f"the GPU is out of memory ({function} failed with {name})")
    return DriverError(f"{function} failed with {name}")


def call(function: Any, *arguments: Any) -> Any:
    """The function's first output, if it has one."""
    result = function(*arguments)
    if result[0]:
        raise fail(result[0], function.__name__)
    return result[1] if len(result) > 1 else None
