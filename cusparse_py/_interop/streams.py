"""Other libraries' CUDA streams."""

from __future__ import annotations

import ctypes
from typing import Any

from .._core.interface import StreamRef
from .registry import lineage

_RAW_HANDLES = ("CUstream", "cudaStream_t")


def as_stream(stream: Any) -> StreamRef | None:
    if stream is None:
        return None
    handle = stream
    kind: Any = type(stream)
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        handle = (protocol() if callable(protocol) else protocol)[1]
    elif "torch.Stream" in lineage(kind) and stream.device.type != "cuda":
        if stream.device.type == "cpu":
            return None
    else:
        # PyTorch's two names for it, CuPy's and Numba's.
        for name in ("cuda_stream", "native_handle", "ptr", "handle"):
            if hasattr(stream, name):
                handle = getattr(stream, name)
                break
    if isinstance(handle, ctypes.c_void_p):
        handle = handle.value or 0
    elif type(handle).__name__ in _RAW_HANDLES:
        handle = int(handle)
    if type(handle) is not int:
        raise TypeError(
            "stream must be a CuPy, PyTorch, Numba or cuda-python stream, or a stream's handle, "
            f"not {type(stream).__name__}"
        )
    # A handle is 0, 1, 2 or an address, which the driver would follow without checking.
    if not (0 <= handle <= 2 or 4096 <= handle < 2**63):
        raise ValueError(f"stream is {handle}, which is not the handle of a CUDA stream")
    is_handle = kind in (int, ctypes.c_void_p) or kind.__name__ in _RAW_HANDLES
    return StreamRef(handle, None if is_handle else stream)
