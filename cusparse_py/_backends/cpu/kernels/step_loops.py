"""The loops behind the solvers' vector steps, which _core/steps.py describes.

Each kernel takes `((length, sums), operands)` and a team. It sums every chunk into its own row of
`sums`, and then adds the rows up in the first, so that no sum depends on the number of threads.
An empty `d` or `s` stands for an absent one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...._layouts.packed import Vector
from .codegen import inner, kernel
from .crew import job, share

CHUNK = 2048


def _over_chunks(loop: Callable[[Any, Vector, int, int], None]) -> Any:
    """Decorates `loop(operands, the chunk's sums, start, stop)`."""
    # This lets a sum be split over vector lanes, and still keeps NaN and infinity.
    vectorised = inner(loop, fastmath={"reassoc", "contract"})

    @job
    def run_block(arguments: Any, block: int, blocks: int, seat: int) -> None:
        (length, sums), operands = arguments
        for chunk in range(len(sums) * block // blocks, len(sums) * (block + 1) // blocks):
            start, stop = chunk * CHUNK, min((chunk + 1) * CHUNK, length)
            vectorised(operands, sums[chunk], np.uint64(start), np.uint64(stop))

    return run_block


@inner
def _add_up(arguments: Any, count: int) -> None:
    sums = arguments[0][1]
    for chunk in range(1, len(sums)):
        for j in range(count):
            sums[0, j] += sums[chunk, j]


@_over_chunks
def _dots(operands: Any, sums: Vector, start: int, stop: int) -> None:
    (u, v), wide = operands, sums.dtype.type
    cross = square = wide(0)
    for i in range(start, stop):
        left = wide(u[i])
        cross += left.conjugate() * v[i]
        square += left.conjugate() * left
    sums[0], sums[1] = cross, square


@kernel
def dots(arguments: Any, team: Any) -> None:
    share(_dots(arguments), team)
    _add_up(arguments, 2)


@_over_chunks
def _descend(operands: Any, sums: Vector, start: int, stop: int) -> None:
    (r, q, d, alpha), wide = operands, sums.dtype.type
    a, weighted, square = r.dtype.type(alpha), wide(0), wide(0)
    if len(d):
        for i in range(start, stop):
            weight = d[i]
            r[i] = new = r[i] - a * q[i]
            term = wide(new).conjugate() * new
            square += term
            weighted += term * weight
    else:
        for i in range(start, stop):
            r[i] = new = r[i] - a * q[i]
            square += wide(new).conjugate() * new
    sums[0], sums[1] = weighted if len(d) else square, square


@kernel
def descend(arguments: Any, team: Any) -> None:
    share(_descend(arguments), team)
    _add_up(arguments, 2)


@_over_chunks
def _turn(operands: Any, sums: Vector, start: int, stop: int) -> None:
    x, p, d, z, alpha, beta = operands
    a, b = x.dtype.type(alpha), x.dtype.type(beta)
    if len(d):
        for i in range(start, stop):
            x[i], p[i] = x[i] + a * p[i], d[i] * z[i] + b * p[i]
    else:
        for i in range(start, stop):
            x[i], p[i] = x[i] + a * p[i], z[i] + b * p[i]


@kernel
def turn(arguments: Any, team: Any) -> None:
    share(_turn(arguments), team)


@_over_chunks
def _stabilize(operands: Any, sums: Vector, start: int, stop: int) -> None:
    (x, p, s, r, t, shadow, alpha, omega), wide = operands, sums.dtype.type
    a, w, s = x.dtype.type(alpha), x.dtype.type(omega), s if len(s) else r
    for i in range(start, stop):
        x[i] += a * p[i] + w * s[i]
    cross = square = wide(0)
    for i in range(start, stop):
        left = wide(shadow[i])
        r[i] = new = r[i] - w * t[i]
        cross += left.conjugate() * new
        square += wide(new).conjugate() * new
    sums[0], sums[1] = cross, square


@kernel
def stabilize(arguments: Any, team: Any) -> None:
    share(_stabilize(arguments), team)
    _add_up(arguments, 2)


@_over_chunks
def _redirect(operands: Any, sums: Vector, start: int, stop: int) -> None:
    p, v, r, gamma, delta = operands
    g, beta = p.dtype.type(gamma), p.dtype.type(gamma * delta)
    for i in range(start, stop):
        p[i] = r[i] + beta * p[i] - g * v[i]


@kernel
def redirect(arguments: Any, team: Any) -> None:
    share(_redirect(arguments), team)


@inner
def _subtract(y: Vector, basis: Vector, known: Vector, start: int, stop: int) -> None:
    for j in range(len(known)):
        h, v = y.dtype.type(known[j]), basis[j]
        for i in range(start, stop):
            y[i] -= h * v[i]


@_over_chunks
def _project(operands: Any, sums: Vector, start: int, stop: int) -> None:
    """A chunk of the basis is still in the cache when its sums are taken."""
    (basis, count, known), wide = operands, sums.dtype.type
    w = basis[count]
    _subtract(w, basis, known, start, stop)
    for j in range(count + 1):
        total, v = wide(0), basis[j]
        for i in range(start, stop):
            total += wide(v[i]).conjugate() * w[i]
        sums[j] = total


@kernel
def project(arguments: Any, team: Any) -> None:
    share(_project(arguments), team)
    _add_up(arguments, arguments[1][1] + 1)


@_over_chunks
def _combine(operands: Any, sums: Vector, start: int, stop: int) -> None:
    y, basis, known, factor = operands
    _subtract(y, basis, known, start, stop)
    for i in range(start, stop):
        y[i] *= factor


@kernel
def combine(arguments: Any, team: Any) -> None:
    share(_combine(arguments), team)


@_over_chunks
def _multiply(operands: Any, sums: Vector, start: int, stop: int) -> None:
    y, d, x = operands
    for i in range(start, stop):
        y[i] = d[i] * x[i]


@kernel
def multiply(arguments: Any, team: Any) -> None:
    share(_multiply(arguments), team)
