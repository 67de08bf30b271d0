"""The solvers' vector steps on the threads that tuned products use. Importing it imports Numba."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._core.dtypes import FLOAT64, NumpyType
from ...._core.steps import Ratio, Step
from ...._layouts.packed import Vector
from . import step_loops as loops
from .codegen import specialised
from .crew import crew

# An element of a step costs about as much as this many entries of a product.
_WORK_PER_ELEMENT = 2

_entries: dict[tuple[Any, NumpyType], Callable[..., None]] = {}


class HostSteps:
    reading_stalls = False

    def __init__(self, size: int, dtype: NumpyType, slots: int) -> None:
        self._wide, self._absent = np.promote_types(dtype, FLOAT64), np.empty(0, dtype)
        self._zero: complex = self._wide.type(0).item()
        self._table = [self._zero] * slots
        self._origin, self._halt = 0, (0, -1.0)
        self._size, self._dtype = size, dtype
        self._pairs = np.zeros((max(-(-size // loops.CHUNK), 1), 2), self._wide)

    def read(self) -> Sequence[complex]:
        return self._table

    def write(self, position: int, values: Sequence[complex]) -> None:
        self._table[position : position + len(values)] = values

    def move_to(self, origin: int) -> None:
        self._origin = origin

    def halt_at(self, slot: int, limit: float) -> None:
        self._halt = (slot, limit)

    def _position(self, slot: int) -> int:
        return (self._origin + slot) % len(self._table)

    def _quotient(self, ratio: Ratio | None) -> complex:
        if ratio is None:
            return self._zero + 1
        table, origin, (gate, limit) = self._table, self._origin, self._halt
        size = len(table)
        divisor = table[(origin + ratio[1]) % size]
        if not (divisor and table[(origin + gate) % size].real > limit):
            return self._zero
        quotient = table[(origin + ratio[0]) % size] / divisor
        return quotient if cmath.isfinite(quotient) else self._zero

    def _run(self, loop: Any, partial: Vector, operands: tuple[Any, ...], passes: int = 1) -> None:
        """Operands are packed and writable, so their types follow from the element type."""
        arguments = ((self._size, partial), operands)
        if (entry := _entries.get((loop, self._dtype))) is None:
            entry = _entries[loop, self._dtype] = specialised(loop, arguments, crew.alone)
        entry(arguments, crew.team(self._size * _WORK_PER_ELEMENT * passes)[0])

    def _step(
        self,
        loop: Any,
        vectors: Sequence[Vector | None],
        ratios: Sequence[Ratio | None] = (),
        sums: int | None = None,
    ) -> Step:
        arrays = [self._absent if each is None else each for each in vectors]
        totals = self._pairs[0]

        def step() -> None:
            self._run(loop, self._pairs, (*arrays, *map(self._quotient, ratios)))
            if sums is not None:
                self.write(self._position(sums), totals.tolist())

        return step

    def dots(self, u: Vector, v: Vector, sums: int) -> Step:
        return self._step(loops.dots, (u, v), (), sums)

    def descend(
        self, r: Vector, alpha: Ratio | None, q: Vector, d: Vector | None, sums: int
    ) -> Step:
        return self._step(loops.descend, (r, q, d), (alpha,), sums)

    def turn(
        self, x: Vector, alpha: Ratio, p: Vector, beta: Ratio, d: Vector | None, z: Vector
    ) -> Step:
        return self._step(loops.turn, (x, p, d, z), (alpha, beta))

    def stabilize(
        self,
        x: Vector,
        alpha: Ratio,
        p: Vector,
        omega: Ratio,
        s: Vector | None,
        r: Vector,
        t: Vector,
        shadow: Vector,
        sums: int,
    ) -> Step:
        return self._step(loops.stabilize, (x, p, s, r, t, shadow), (alpha, omega), sums)

    def redirect(self, p: Vector, gamma: Ratio, delta: Ratio, v: Vector, r: Vector) -> Step:
        return self._step(loops.redirect, (p, v, r), (gamma, delta))

    def _known(self, slot: int, count: int) -> Vector:
        start = self._position(slot)
        return np.array(self._table[start : start + count], self._wide)

    def project(self, basis: Vector, known: int | None, sums: int) -> Callable[[int], None]:
        partial = np.empty((len(self._pairs), len(basis)), self._wide)

        def step(count: int) -> None:
            factors = self._known(0, 0) if known is None else self._known(known, count)
            self._run(loops.project, partial, (basis, count, factors), count)
            self.write(self._position(sums), partial[0, : count + 1].tolist())

        return step

    def combine(self, basis: Vector, known: int) -> Callable[[Vector, int, float], None]:
        def step(y: Vector, count: int, factor: float) -> None:
            operands = (y, basis, self._known(known, count), float(factor))
            self._run(loops.combine, self._pairs, operands, max(count, 1))

        return step

    def multiply(self, y: Vector, d: Vector, x: Vector) -> None:
        self._run(loops.multiply, self._pairs, (y, d, x))

    def invert(self, d: Vector) -> None:
        with np.errstate(all="ignore"):
            np.reciprocal(d, out=d)
