"""Which names of `cupyx.cusparse` are ours, and the way to CuPy for the rest."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from .. import _runtime

# What CuPy cannot do on CUDA 12 and 13.
LOST = (
    *("csrmv", "csrmvEx", "csrmvExIsAligned", "csrmm", "csrmm2"),
    *("csrgeam", "csrgemm", "csrgemm2", "csrsm2"),
    *("csr2csc", "csc2csr", "csr2dense", "csc2dense", "dense2csr", "dense2csc"),
)
_LEFT_TO_CUPY = (
    *("csrgeam2", "spgeam", "spgemm", "spsm", "csrilu02", "csrsort", "cscsort", "coosort"),
    *("coo2csr", "coo2csc", "csr2coo", "csc2coo", "csr2cscEx2", "csc2csrEx2", "csr2csr_compress"),
    *("denseToSparse", "sparseToDense", "MatDescriptor", "BaseDescriptor", "SpMatDescriptor"),
    *("SpVecDescriptor", "DnVecDescriptor", "DnMatDescriptor"),
)


def from_cupy(name: str) -> Any:
    """The package's `__getattr__`. A tool that probes for other names does not import CuPy."""
    if name.startswith("_") or not (name in _LEFT_TO_CUPY or sys.modules.get("cupy")):
        raise AttributeError(f"module 'cusparse_py.compat' has no attribute {name!r}")
    try:
        module = importlib.import_module("cupyx.cusparse")
    except ImportError as error:
        raise AttributeError(
            f"compat.{name} comes from CuPy, which failed to import ({error}); install CuPy, or "
            "see docs/migration.md for this package's counterpart"
        ) from error
    return getattr(module, name)


def check_availability(name: str) -> bool:
    """Whether `compat` has a working function of that name. CuPy answers for its own.

    Raises:
        ValueError: The name is unknown.
    """
    if name in LOST or name in ("spmv", "spmm"):
        return True
    try:
        module = importlib.import_module("cupyx.cusparse")
    except ImportError:
        # CuPy knows these two as features, and has no function for either.
        if name in (*_LEFT_TO_CUPY, "gthr", "spgemm_int64"):
            return False
        raise ValueError(f"{name!r} is not a function of cupyx.cusparse") from None
    return bool(module.check_availability(name))


def getVersion() -> int:
    """The cuSPARSE library's version, as 1000 major + 100 minor + patch. It needs no GPU.

    Raises:
        CudaUnavailableError: The library is not installed.
    """
    major, minor, patch = _runtime.library().version
    return 1000 * major + 100 * minor + patch
