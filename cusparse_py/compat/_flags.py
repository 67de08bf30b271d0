"""CuPy's flags, which are refused unless they are plainly true or false."""

from __future__ import annotations

from typing import Any

from ..bindings.enums import Operation


def flag(value: Any, argument: str) -> bool:
    if value not in (False, True):
        raise TypeError(f"{argument} must be True or False, not {value!r}")
    return bool(value)


def operation_of(value: Any, argument: str) -> Operation:
    return Operation.T if flag(value, argument) else Operation.N
