"""A dense product at a pattern's entries: one dot product for each."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...._core.csr import Csr
from ...._core.jit import jit
from ...._layouts.packed import Vector
from ..threads import share_rows
from . import simd
from .spmm import CACHED_BYTES

_ENTRIES_AHEAD = 8
# A row's first elements, after which the processor fetches ahead by itself.
_PREFETCHED = 64
_STEP = 16


def _sample_rows(
    start: int, stop: int, target: Any, factors: Any, sizes: Any, alpha: Any, beta: Any
) -> None:
    (indptr, indices, values), (a, b), (width, ahead) = target, factors, sizes
    last = np.uint64(len(indices) - 1)
    for row in range(start, stop):
        left = np.uint64(row * width)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if ahead:
                later = indices[min(entry + np.uint64(ahead), last)] * width
                for offset in range(0, min(width, _PREFETCHED), _STEP):
                    simd.prefetch(b, later + offset, _STEP)
            right, total = np.uint64(indices[entry] * width), values.dtype.type(0)
            for inner in range(np.uint64(width)):
                total += a[left + inner] * b[right + inner]
            if alpha != 1:
                total *= alpha
            values[entry] = total + beta * values[entry] if beta != 0 else total


# Sums in any order can use vector instructions. Infinities and NaN keep their meaning.
_sample = jit(_sample_rows, fastmath={"reassoc", "contract"}, no_cfunc_wrapper=True, _nrt=False)


def _rows_of(array: Vector) -> Vector:
    """Always read-only, so that one compilation serves JAX's arrays and all others."""
    flat = np.ascontiguousarray(array).reshape(-1)
    flat.flags.writeable = False
    return flat


def sddmm(target: Csr, a: Vector, b: Vector, alpha: complex, beta: complex) -> None:
    scalar, width = target.dtype.type, a.shape[1]
    sizes = (width, _ENTRIES_AHEAD * (b.nbytes > CACHED_BYTES))
    operands = (target.arrays, (_rows_of(a), _rows_of(b.T)), sizes, scalar(alpha), scalar(beta))
    share_rows(
        lambda start, stop: _sample(start, stop, *operands),
        target.pattern.indptr,
        target.nnz * width,
    )
