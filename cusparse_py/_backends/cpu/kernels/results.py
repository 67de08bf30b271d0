"""How kernels write `alpha * sums + beta * y`."""

from __future__ import annotations

from typing import Any

from ...._layouts.packed import Vector
from .codegen import inner
from .simd import add, load, scaled, store


@inner
def update(y: Vector, start: int, pack: Any, beta: complex) -> None:
    """`pack + beta * y`, where a zero beta leaves y unread."""
    store(y, start, add(pack, scaled(load(pack, y, start), beta)) if beta else pack)
