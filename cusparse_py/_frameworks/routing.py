"""Sends each differentiable call to the plain operation, or to a framework that records it."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from .._core.interface import StreamRef
from .._interop.registry import needs_gradient
from .._ops import export, products
from .._ops import values as plain
from .._ops.multiplier import Multiplier
from .._ops.view import View


def _torch() -> ModuleType:
    from . import torch

    return torch


def multiply(
    view: View,
    multiplier: Multiplier,
    dimensions: int,
    x: Any,
    y: Any = None,
    alpha: Any = 1,
    beta: Any = 0,
    stream: StreamRef | None = None,
) -> Any:
    """For what `Multiplier.try_fast` does not take."""
    if view.is_tracked() or needs_gradient(x) or needs_gradient(y):
        return _torch().multiply(view, multiplier, dimensions, x, y, alpha, beta, stream)
    return multiplier.multiply(dimensions, x, y, alpha, beta, stream)


def sample(view: View, a: Any, b: Any, alpha: Any, beta: Any) -> View:
    is_recorded = view.is_tracked() or needs_gradient(a) or needs_gradient(b)
    sampled: View = (_torch() if is_recorded else products).sample(view, a, b, alpha, beta)
    return sampled


def with_values(view: View, values: Any) -> View:
    result: View = (_torch() if needs_gradient(values) else plain).with_values(view, values)
    return result


def stored_values(view: View) -> Any:
    return _torch().tracked_values(view) if view.is_tracked() else export.stored_arrays(view)[0]


def to_torch(view: View) -> Any:
    return _torch().to_torch(view)
