"""Gives CuPy its lost names back."""

from __future__ import annotations

import importlib
import sys
import types
from typing import Any

from . import _algebra, _conversions, _cupy
from ._availability import LOST, check_availability


def install() -> None:
    """Provide `cupy.cusparse`, and restore the removed functions in `cupyx.cusparse`."""
    try:
        cupy: Any = importlib.import_module("cupy")
        current = importlib.import_module("cupyx.cusparse")
    except ImportError as error:
        raise ImportError(
            f"compat.install() adds names to CuPy, which failed to import ({error}); "
            "without CuPy, use `from cusparse_py import compat as cusparse`"
        ) from error

    old = types.ModuleType("cupy.cusparse", "cupyx.cusparse, under its former name.")
    # CuPy's own check_availability stays as it is, or CuPy's operators would come here too.
    vars(old).update(check_availability=check_availability, __getattr__=current.__getattribute__)
    ours = vars(_cupy) | vars(_algebra) | vars(_conversions)
    for module in (old, current):
        vars(module).update({name: ours[name] for name in LOST})
    sys.modules[old.__name__] = cupy.cusparse = old
