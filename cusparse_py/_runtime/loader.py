"""Find and load the cuSPARSE library, once."""

from __future__ import annotations

import ctypes
import os
import threading
from dataclasses import dataclass, field
from typing import Any

from cusparse_py._errors import CudaUnavailableError, CusparseError

_OVERRIDE = "CUSPARSE_PY_LIBRARY"
_MAJOR_VERSION, _MINOR_VERSION, _PATCH_LEVEL = range(3)  # libraryPropertyType
_INSTALL = (
    'Install it with `pip install ".[cu13]"` in a clone of cusparse_py, or with '
    "`pip install nvidia-cusparse nvidia-nvjitlink` (for a CUDA 12 driver: the extra cu12, or "
    f"nvidia-cusparse-cu12 and nvidia-nvjitlink-cu12), or set {_OVERRIDE} to the library's file."
)
_MATCH_NVJITLINK = (
    "cuSPARSE needs an nvJitLink of its own CUDA major version that is at least as new as itself. "
    "Run `pip install --upgrade nvidia-nvjitlink` (for CUDA 12, nvidia-nvjitlink-cu12), and take "
    "any older CUDA toolkit out of LD_LIBRARY_PATH."
)


@dataclass(frozen=True)
class Library:
    path: str
    version: tuple[int, int, int]
    dll: ctypes.CDLL = field(repr=False)
    # Kept here so that forgetting the library forgets everything that was looked up in it.
    resolved: dict[object, Any] = field(default_factory=dict, repr=False, compare=False)


_loaded: Library | None = None
_lock = threading.Lock()


def library() -> Library:
    """The cuSPARSE library, loaded on first use."""
    global _loaded
    if (loaded := _loaded) is not None:
        return loaded
    with _lock:
        if _loaded is None:
            _loaded = _load()
        return _loaded


def reset() -> None:
    """Forget the library, its version and its symbols. The next call loads it afresh."""
    global _loaded
    with _lock:
        _loaded = None


def _load() -> Library:
    override = os.environ.get(_OVERRIDE)
    try:
        path = override or _search()
        dll = ctypes.CDLL(path)
        return Library(path, _read_version(dll), dll)
    except (OSError, RuntimeError) as error:
        cause = str(error).strip().rstrip(".")
        # Where nothing is installed, the search fails at nvJitLink too, but with no OSError.
        if "nvjitlink" in cause.lower() and (isinstance(error, OSError) or "symbol" in cause):
            remedy = _MATCH_NVJITLINK
        elif override:
            remedy = f"Set {_OVERRIDE} to a libcusparse file, or unset it."
        else:
            remedy = _INSTALL
        raise CudaUnavailableError(f"cuSPARSE could not be loaded: {cause}. {remedy}") from error


def _search() -> str:
    from cuda import pathfinder

    path: str | None = pathfinder.load_nvidia_dynamic_lib("cusparse").abs_path
    if path is None:
        raise OSError("cuda-pathfinder did not say where the library is")
    return path


def _read_version(dll: ctypes.CDLL) -> tuple[int, int, int]:
    # The bindings choose their signatures by version, so this one call has to go around them.
    try:
        get_property = dll["cusparseGetProperty"]
    except AttributeError as error:
        raise OSError(error) from None

    def read(part: int) -> int:
        value = ctypes.c_int()
        if status := get_property(part, ctypes.byref(value)):
            raise CusparseError(status, get_property.__name__)
        return value.value

    return read(_MAJOR_VERSION), read(_MINOR_VERSION), read(_PATCH_LEVEL)
