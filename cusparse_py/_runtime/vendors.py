"""What differs between loading cuSPARSE and loading hipSPARSE."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass

from cusparse_py._errors import CusparseError

Version = tuple[int, int, int]
UNKNOWN_VERSION = (0, 0, 0)


@dataclass(frozen=True, kw_only=True)
class Vendor:
    prefix: str  # of the C names and of the library's file
    title: str
    toolkit: str  # what the releases are releases of
    variable: str  # names the library's file, in place of the search
    search: Callable[[], str]
    read_version: Callable[[ctypes.CDLL], Version]
    install_remedy: str
    keeps_enum_values: bool  # from one version to the next


def _search_cusparse() -> str:
    from cuda import pathfinder

    path: str | None = pathfinder.load_nvidia_dynamic_lib("cusparse").abs_path
    if path is None:
        raise OSError("cuda-pathfinder did not say where the library is")
    return path


def _cusparse_version(dll: ctypes.CDLL) -> Version:
    major, minor, patch = (_ask(dll["cusparseGetProperty"], part) for part in range(3))
    return major, minor, patch


def _search_hipsparse() -> str:
    from ctypes.util import find_library

    roots = filter(None, (os.environ.get("ROCM_PATH"), "/opt/rocm"))
    files = (os.path.join(root, "lib", "libhipsparse.so") for root in roots)
    found = next(filter(os.path.isfile, files), None)
    return found or find_library("hipsparse") or "libhipsparse.so"


def _hipsparse_version(dll: ctypes.CDLL) -> Version:
    handle = ctypes.c_void_p()
    # Only a handle tells the version. With no GPU, making one succeeds and leaves it null.
    if dll["hipsparseCreate"](ctypes.byref(handle)) or not handle:
        return UNKNOWN_VERSION
    try:
        number = _ask(dll["hipsparseGetVersion"], handle)
    finally:
        dll["hipsparseDestroy"](handle)
    return number // 100_000, number // 100 % 1000, number % 100


def _ask(getter: Callable[..., int], subject: object) -> int:
    """The bindings choose their signatures by version, so these calls have to go around them."""
    answer = ctypes.c_int()
    if status := getter(subject, ctypes.byref(answer)):
        raise CusparseError(status, getter.__name__)
    return answer.value


CUSPARSE = Vendor(
    prefix="cusparse",
    title="cuSPARSE",
    toolkit="CUDA",
    variable="CUSPARSE_PY_LIBRARY",
    search=_search_cusparse,
    read_version=_cusparse_version,
    install_remedy=(
        'Install it with `pip install ".[cu13]"` in a clone of cusparse_py, or with '
        "`pip install nvidia-cusparse nvidia-nvjitlink` (for a CUDA 12 driver: the extra cu12, or "
        "nvidia-cusparse-cu12 and nvidia-nvjitlink-cu12)"
    ),
    keeps_enum_values=True,
)
HIPSPARSE = Vendor(
    prefix="hipsparse",
    title="hipSPARSE",
    toolkit="HIP",
    variable="CUSPARSE_PY_HIPSPARSE_LIBRARY",
    search=_search_hipsparse,
    read_version=_hipsparse_version,
    install_remedy="Install ROCm (on Debian, the package libhipsparse-dev)",
    keeps_enum_values=False,  # HIPSPARSE_ORDER_ROW is 0 in 2.3, and 2 in later versions.
)
VENDORS = {vendor.prefix: vendor for vendor in (CUSPARSE, HIPSPARSE)}
