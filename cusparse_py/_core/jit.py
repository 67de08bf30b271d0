"""Compiles loops with Numba, which is imported only when the first one is called."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    @functools.cache
    def dispatcher() -> Any:
        import numba

        try:
            return numba.njit(loop, nogil=True, error_model="numpy", cache=True)
        except RuntimeError:  # No folder can hold the cache.
            return numba.njit(loop, nogil=True, error_model="numpy")

    @functools.wraps(loop)
    def call(*arguments: Any) -> Any:
        return dispatcher()(*arguments)

    return call
