"""The loops behind the solvers' vector steps, which _core/steps.py describes.

Each takes chunks, as rows of their number, start and stop, and leaves a chunk's sums in that row of
`sums`. An empty `d` or `s` stands for an absent one; the compiler moves that test out of the loop.
"""

from __future__ import annotations

import functools
from typing import Any

from numpy.typing import NDArray

from ..._core.jit import compiled

Vector = NDArray[Any]

# Lets a sum be split over SIMD lanes, and still keeps NaN and infinity.
_vectorised = functools.partial(compiled, fastmath={"reassoc", "contract"})


@_vectorised
def dots(chunks: Vector, sums: Vector, u: Vector, v: Vector) -> None:
    wide = sums.dtype.type
    for chunk, start, stop in chunks:
        cross = square = wide(0)
        for i in range(start, stop):
            left = wide(u[i])
            cross += left.conjugate() * v[i]
            square += left.conjugate() * left
        sums[chunk, 0], sums[chunk, 1] = cross, square


@_vectorised
def descend(chunks: Vector, sums: Vector, r: Vector, q: Vector, d: Vector, alpha: Any) -> None:
    wide, a, is_weighted = sums.dtype.type, r.dtype.type(alpha), len(d) > 0
    for chunk, start, stop in chunks:
        weighted = square = wide(0)
        for i in range(start, stop):
            r[i] -= a * q[i]
            term = wide(r[i]).conjugate() * r[i]
            square += term
            if is_weighted:
                weighted += term * d[i]
        sums[chunk, 0], sums[chunk, 1] = weighted if is_weighted else square, square


@_vectorised
def turn(
    chunks: Vector, sums: Vector, x: Vector, p: Vector, d: Vector, z: Vector, alpha: Any, beta: Any
) -> None:
    a, b, is_weighted = x.dtype.type(alpha), x.dtype.type(beta), len(d) > 0
    for _, start, stop in chunks:
        for i in range(start, stop):
            old = p[i]
            x[i] += a * old
            p[i] = (d[i] * z[i] if is_weighted else z[i]) + b * old


@_vectorised
def stabilize(
    chunks: Vector,
    sums: Vector,
    x: Vector,
    p: Vector,
    s: Vector,
    r: Vector,
    t: Vector,
    shadow: Vector,
    alpha: Any,
    omega: Any,
) -> None:
    wide, a, w, has_s = sums.dtype.type, x.dtype.type(alpha), x.dtype.type(omega), len(s) > 0
    for chunk, start, stop in chunks:
        cross = square = wide(0)
        for i in range(start, stop):
            x[i] += a * p[i] + w * (s[i] if has_s else r[i])
            r[i] -= w * t[i]
            new = wide(r[i])
            cross += shadow[i].conjugate() * new
            square += new.conjugate() * new
        sums[chunk, 0], sums[chunk, 1] = cross, square


@_vectorised
def redirect(
    chunks: Vector, sums: Vector, p: Vector, v: Vector, r: Vector, gamma: Any, delta: Any
) -> None:
    g, beta = p.dtype.type(gamma), p.dtype.type(gamma * delta)
    for _, start, stop in chunks:
        for i in range(start, stop):
            p[i] = r[i] + beta * p[i] - g * v[i]


@_vectorised
def project(chunks: Vector, sums: Vector, basis: Vector, count: int, known: Vector) -> None:
    """A chunk of the basis is still in the cache when its sums are taken."""
    wide, w = sums.dtype.type, basis[count]
    for chunk, start, stop in chunks:
        for j in range(len(known)):
            h, v = w.dtype.type(known[j]), basis[j]
            for i in range(start, stop):
                w[i] -= h * v[i]
        for j in range(count + 1):
            total, v = wide(0), basis[j]
            for i in range(start, stop):
                total += wide(v[i]).conjugate() * w[i]
            sums[chunk, j] = total


@_vectorised
def combine(
    chunks: Vector, sums: Vector, y: Vector, basis: Vector, known: Vector, factor: float
) -> None:
    for _, start, stop in chunks:
        for j in range(len(known)):
            h, v = y.dtype.type(known[j]), basis[j]
            for i in range(start, stop):
                y[i] -= h * v[i]
        if factor != 1:
            for i in range(start, stop):
                y[i] *= factor
