"""What tuning a large matrix costs on the CPU, once Numba has compiled the kernels."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import cusparse_py as cs

from .matrices import Maker
from .overheads import CPU, peak_bytes
from .targets import Figure
from .timing import elapsed


def costs(source: Any) -> tuple[float, float]:
    """The time in SciPy products, and the most memory that it adds, in sizes of the matrix."""
    matrix, x = cs.SparseMatrix(source, device=CPU), np.ones(source.shape[1])

    def tune() -> object:
        return cs.SpMVPlan(matrix, tune=True)

    tune()  # Loads the kernels, whose own memory is no part of this.
    product = statistics.median(elapsed(CPU, lambda: source @ x) for _ in range(5))
    size = source.data.nbytes + source.indices.nbytes + source.indptr.nbytes
    return elapsed(CPU, tune) / product, peak_bytes(tune) / size


def figures(makers: Mapping[str, Maker]) -> Iterator[Figure]:
    times, memories = zip(*(costs(make()) for make in makers.values()), strict=True)
    yield Figure("tuning, in SciPy products", statistics.geometric_mean(times))
    yield Figure("tuning, in SciPy products, worst matrix", max(times), at_most=150)
    yield Figure("tuning's extra memory over the matrix's", statistics.geometric_mean(memories))
    yield Figure("tuning's extra memory over the matrix's, worst", max(memories), at_most=3)
