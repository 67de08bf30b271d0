"""The solvers' vector steps on the host's threads."""

from __future__ import annotations

import cmath
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import FLOAT64, NumpyType
from ..._core.steps import Ratio, Step
from . import step_loops as loops
from .step_loops import Vector
from .threads import map_blocks, threads_for

# Each chunk is summed apart, so that no sum depends on the number of threads.
_CHUNK = 2048


class HostSteps:
    reading_stalls = False

    def __init__(self, size: int, dtype: NumpyType, slots: int) -> None:
        self._wide, self._absent = np.promote_types(dtype, FLOAT64), np.empty(0, dtype)
        self._zero: complex = self._wide.type(0).item()
        self._table = [self._zero] * slots
        self._origin, self._halt = 0, (0, -1.0)
        starts = np.arange(0, max(size, 1), _CHUNK)
        numbered = (np.arange(len(starts)), starts, np.minimum(starts + _CHUNK, size))
        self._chunks = np.stack(numbered, axis=1).astype(np.uint64)
        self._pairs = np.zeros((len(starts), 2), self._wide)
        threads = threads_for(size)
        self._shares = list(
            itertools.pairwise(len(starts) * i // threads for i in range(threads + 1))
        )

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

    def _run(self, loop: Callable[..., None], *arguments: Any) -> None:
        chunks = self._chunks
        if len(self._shares) == 1:
            loop(chunks, *arguments)
        else:
            map_blocks(lambda first, last: loop(chunks[first:last], *arguments), self._shares)

    def _keep(self, partial: Vector, sums: int) -> None:
        if len(partial) == 1:
            totals = partial[0]
        else:
            with np.errstate(all="ignore"):
                totals = partial.sum(axis=0)
        self.write(self._position(sums), totals.tolist())

    def _step(
        self,
        loop: Callable[..., None],
        vectors: Sequence[Vector | None],
        ratios: Sequence[Ratio | None] = (),
        sums: int | None = None,
    ) -> Step:
        arrays = [self._pairs, *(self._absent if each is None else each for each in vectors)]

        def step() -> None:
            self._run(loop, *arrays, *map(self._quotient, ratios))
            if sums is not None:
                self._keep(self._pairs, sums)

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
        partial = np.empty((len(self._chunks), len(basis)), self._wide)

        def step(count: int) -> None:
            factors = self._known(0, 0) if known is None else self._known(known, count)
            self._run(loops.project, partial, basis, count, factors)
            self._keep(partial[:, : count + 1], sums)

        return step

    def combine(self, basis: Vector, known: int) -> Callable[[Vector, int, float], None]:
        def step(y: Vector, count: int, factor: float) -> None:
            self._run(loops.combine, self._pairs, y, basis, self._known(known, count), factor)

        return step

    def multiply(self, y: Vector, d: Vector, x: Vector) -> None:
        def multiply(first: int, last: int) -> None:
            part = slice(first * _CHUNK, last * _CHUNK)
            with np.errstate(all="ignore"):
                np.multiply(d[part], x[part], out=y[part])

        map_blocks(multiply, self._shares)

    def invert(self, d: Vector) -> None:
        with np.errstate(all="ignore"):
            np.reciprocal(d, out=d)


def plan_steps(size: int, dtype: NumpyType, slots: int) -> HostSteps:
    return HostSteps(size, dtype, slots)
