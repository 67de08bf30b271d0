"""A sparse matrix times a dense one on the CPU, against MKL."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

import cusparse_py as cs

from . import matrices
from .mkl import MklMatrix
from .targets import Figure
from .timing import interleaved

CPU = cs.Device("cpu")
WIDTHS = (8, 16, 32, 64)
# With 64 columns, a dense matrix then takes up to 400 MB.
ENTRIES = 2e6
_ORDERS: dict[Literal["C", "F"], str] = {"C": "row-major", "F": "column-major"}


def speedup(source: Any, width: int, order: Literal["C", "F"]) -> float:
    """MKL's time over ours, once both have given SciPy's result."""
    x = np.asarray(np.random.default_rng(0).random((source.shape[1], width)), order=order)
    matrix, expected = cs.SparseMatrix(source, device=CPU), source @ x
    y = np.empty(expected.shape, order=order)
    with contextlib.closing(MklMatrix(source)) as peer:
        products = {"MKL": peer.product(x, y)}
        products["ours"] = lambda: cs.spmm(matrix, x, y)
        peer.optimize()
        for name, product in products.items():
            y.fill(np.nan)
            if not np.allclose(product(), expected):
                raise ArithmeticError(f"the SpMM result is wrong: {name}")
        times = interleaved(CPU, products)
    return times["MKL"].seconds / times["ours"].seconds


def figures(entries: float = ENTRIES) -> Iterator[Figure]:
    """Over the ten kinds of large matrices, each at two of the widths."""
    ratios: dict[str, list[float]] = {name: [] for name in _ORDERS.values()}
    with contextlib.suppress(ImportError):
        for index, make in enumerate(matrices.large(entries).values()):
            source = make()
            for order, name in _ORDERS.items():
                ratios[name] += [speedup(source, width, order) for width in WIDTHS[index % 2 :: 2]]
    for name, found in ratios.items():
        title = f"spmm, {WIDTHS[0]} to {WIDTHS[-1]} columns, {name}, against MKL"
        yield Figure(title, statistics.geometric_mean(found) if found else None, at_least=0.9)
        yield Figure(f"{title}, worst", min(found, default=None))
