"""Compiles loops with Numba, which is imported only when the first one is called."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from .locks import await_before_fork, imported


class _OptionalCache:
    """Numba's cache, but a damaged or unwritable file costs only a compilation."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache
        self.cache_path, self.flush = cache.cache_path, cache.flush

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return self._cache.load_overload(*arguments)
        except Exception:  # Unpickling a damaged file can raise anything.
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            self._cache.save_overload(*arguments)
        except Exception:
            # The index is damaged, or now names a file that was not written. Begin a new one.
            with contextlib.suppress(OSError):
                self.flush()


@functools.cache
def _numba() -> Any:
    numba = imported("numba")
    await_before_fork(numba.core.compiler_lock.global_compiler_lock)
    return numba


def jit(loop: Callable[..., Any], **options: Any) -> Any:
    """Numba's own function object, for modules that import Numba anyway."""
    numba = _numba()
    with numba.core.compiler_lock.global_compiler_lock:
        function = numba.njit(loop, nogil=True, error_model="numpy", **options)
        # This fails where no folder can hold the cache. Numba has no public way to set one.
        with contextlib.suppress(RuntimeError, OSError):
            function._cache = _OptionalCache(numba.core.caching.FunctionCache(loop))
    return function


def compiled(loop: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    dispatcher = functools.cache(functools.partial(jit, loop, no_cfunc_wrapper=True, **options))

    @functools.wraps(loop)
    def call(*arguments: Any) -> Any:
        return dispatcher()(*arguments)

    return call
