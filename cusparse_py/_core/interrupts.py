"""Ends a `with` block even if Ctrl-C lands inside `__enter__` or `__exit__` themselves."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

Exit = TypeVar("Exit", bound=Callable[..., None])

# The second attempts that are still owed.
_watches: dict[int, weakref.ref[Any]] = {}


class _CertainExit:
    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, scope: object, owner: object = None) -> Callable[..., None]:
        method = self._method
        if scope is None:
            return method

        def end(*exception: object) -> None:
            method(scope, *exception)
            del _watches[key]

        def end_anyway(_: object) -> None:
            del _watches[key]
            method(scope, None, None, None)

        # `with` fetches this before it enters, and drops it as it leaves by any route. No
        # traceback can keep a partial alive, since it has no frame.
        ticket = functools.partial(end)
        key = id(ticket)
        _watches[key] = weakref.ref(ticket, end_anyway)
        return ticket


def certain(method: Exit) -> Exit:
    """For an `__exit__` that can be repeated, and can follow any part of `__enter__`."""
    return cast(Exit, _CertainExit(method))
