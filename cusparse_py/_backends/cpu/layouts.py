"""Layouts that can beat SciPy's CSR loop, each for one kind of matrix.

A layout cuts the rows into units, which threads take in ranges. Indices in the inner loops are
unsigned, which spares Numba's test for negative ones and lets it vectorise.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..._core.csr import Csr
from ..._core.jit import compiled

Vector = NDArray[Any]
# Each run's first row, first value and first column; then the columns and the values.
Runs = tuple[Vector, Vector, Vector, Vector, Vector]

# A run's part of y stays in the first cache, and a strip's in the second.
_LONGEST_RUN, _SHORTEST_MEAN_RUN = 512, 4
_STRIP_BYTES, _FEWEST_STRIPS, _BUCKET_BITS = 2**17, 16, 6


class Layout(Protocol):
    description: str
    # The first row of each unit, and one more for the end.
    bounds: Vector

    def fill(self) -> None:
        """Take the matrix's current values."""

    def multiply(self, start: int, stop: int, x: Vector, y: Vector) -> None:
        """Overwrite the rows of y that those units cover."""


@compiled
def _find_runs(indptr: Vector, indices: Vector, shift: int, longest: int) -> Vector:
    """Where the runs begin in which each row has the columns of the last, plus `shift`."""
    begins, length = np.ones(len(indptr), np.bool_), 1
    for row in range(1, len(indptr) - 1):
        first, width = indptr[row], indptr[row + 1] - indptr[row]
        continues = length < longest and width == first - indptr[row - 1]
        k = first
        while continues and k < first + width:
            continues = indices[k] == indices[k - width] + shift
            k += 1
        begins[row], length = not continues, length + 1 if continues else 1
    return np.flatnonzero(begins)


@compiled
def _fill_runs(runs: Runs, indices: Vector, data: Vector) -> None:
    bounds, offsets, starts, columns, values = runs
    for run in range(len(bounds) - 1):
        first, height = offsets[run], bounds[run + 1] - bounds[run]
        width = starts[run + 1] - starts[run]
        for k in range(width):
            columns[starts[run] + k] = indices[first + k]
            for i in range(height):
                values[first + k * height + i] = data[first + i * width + k]


@compiled
def _multiply_diagonals(start: int, stop: int, runs: Runs, x: Vector, y: Vector) -> None:
    bounds, offsets, starts, columns, values = runs
    for run in range(start, stop):
        top, height = np.uint64(bounds[run]), np.uint64(bounds[run + 1] - bounds[run])
        v = np.uint64(offsets[run])
        for i in range(height):
            y[top + i] = 0
        for k in range(starts[run], starts[run + 1]):
            column = np.uint64(columns[k])
            for i in range(height):
                y[top + i] += values[v + i] * x[column + i]
            v += height


@compiled
def _multiply_groups(start: int, stop: int, runs: Runs, x: Vector, y: Vector) -> None:
    bounds, offsets, starts, columns, values = runs
    for run in range(start, stop):
        top, height = np.uint64(bounds[run]), np.uint64(bounds[run + 1] - bounds[run])
        # A shorter group repeats its last row, which costs less than a loop for each height.
        v, third = np.uint64(offsets[run]), height - np.uint64(1)
        second = min(third, np.uint64(1))
        a = b = c = y.dtype.type(0)
        for k in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            factor = x[np.uint64(columns[k])]
            a += values[v] * factor
            b += values[v + second] * factor
            c += values[v + third] * factor
            v += height
        y[top], y[top + second], y[top + third] = a, b, c


class RowRuns:
    """Runs of rows keep only their first row's columns, and store their values column by column.

    That makes the values one stream. Reading several rows' at once defeats the prefetcher.
    """

    def __init__(
        self, matrix: Csr, bounds: Vector, loop: Callable[..., None], description: str
    ) -> None:
        self._matrix, self.bounds, self._loop, self.description = matrix, bounds, loop, description
        offsets = matrix.pattern.indptr[bounds].astype(np.int64)
        starts = np.concatenate([[0], np.cumsum(np.diff(offsets) // np.diff(bounds))])
        columns = np.empty(starts[-1], matrix.pattern.indices.dtype)
        self._runs = (bounds, offsets, starts, columns, np.empty_like(matrix.data))

    def fill(self) -> None:
        _fill_runs(self._runs, self._matrix.pattern.indices, self._matrix.data)

    def multiply(self, start: int, stop: int, x: Vector, y: Vector) -> None:
        self._loop(start, stop, self._runs, x, y)


def diagonal_runs(matrix: Csr) -> Layout | None:
    """For stencils, where each row is the last moved one column on, so x is read in order."""
    bounds = _find_runs(matrix.pattern.indptr, matrix.pattern.indices, 1, _LONGEST_RUN)
    if _SHORTEST_MEAN_RUN * len(bounds) > matrix.shape[0]:
        return None
    return RowRuns(matrix, bounds, _multiply_diagonals, "diagonal runs")


def row_groups(matrix: Csr) -> Layout | None:
    """For blocks, where up to three rows with the same columns share each element of x."""
    bounds = _find_runs(matrix.pattern.indptr, matrix.pattern.indices, 0, 3)
    if 3 * len(bounds) > 2 * matrix.shape[0]:
        return None
    return RowRuns(matrix, bounds, _multiply_groups, "row groups")


@compiled
def _fill_strips(
    bounds: Vector, source: tuple[Vector, ...], strips: tuple[Vector, ...], width: int
) -> None:
    (indptr, indices, data), (rows, columns, values) = source, strips
    for strip in range(len(bounds) - 1):
        top, bottom = bounds[strip], bounds[strip + 1]
        places = np.zeros((width >> _BUCKET_BITS) + 2, np.int64)
        places[0] = indptr[top]
        for k in range(indptr[top], indptr[bottom]):
            places[(indices[k] >> _BUCKET_BITS) + 1] += 1
        places = np.cumsum(places)
        for row in range(top, bottom):
            for k in range(indptr[row], indptr[row + 1]):
                place = places[indices[k] >> _BUCKET_BITS]
                places[indices[k] >> _BUCKET_BITS] += 1
                rows[place], columns[place], values[place] = row - top, indices[k], data[k]


@compiled
def _multiply_strips(
    bounds: Vector, indptr: Vector, strips: tuple[Vector, ...], x: Vector, y: Vector
) -> None:
    rows, columns, values = strips
    for strip in range(len(bounds) - 1):
        part = y[bounds[strip] : bounds[strip + 1]]
        part[:] = 0
        for k in range(np.uint64(indptr[bounds[strip]]), np.uint64(indptr[bounds[strip + 1]])):
            part[rows[k]] += values[k] * x[np.uint64(columns[k])]


class ColumnSortedStrips:
    """For scattered columns: x is read in order, and the scattering moves to a cached part of y."""

    description = "column-sorted strips"

    def __init__(self, matrix: Csr) -> None:
        indptr, rows = matrix.pattern.indptr, matrix.shape[0]
        # Heavy strips are cut further, so that threads can share them evenly.
        shares = np.linspace(0, matrix.nnz, _FEWEST_STRIPS, endpoint=False).astype(indptr.dtype)
        cuts = np.arange(0, rows, _STRIP_BYTES // max(matrix.dtype.itemsize, 4))
        self.bounds: Vector = np.unique(np.concatenate([cuts, indptr.searchsorted(shares), [rows]]))
        self._matrix = matrix
        self._strips = (
            np.empty(matrix.nnz, np.uint16),
            np.empty_like(matrix.pattern.indices),
            np.empty_like(matrix.data),
        )

    @classmethod
    def if_suited(cls, matrix: Csr) -> Layout | None:
        is_wide = matrix.shape[1] * matrix.dtype.itemsize > _STRIP_BYTES
        return cls(matrix) if is_wide and matrix.shape[1] < matrix.nnz else None

    def fill(self) -> None:
        _fill_strips(self.bounds, self._matrix.arrays, self._strips, self._matrix.shape[1])

    def multiply(self, start: int, stop: int, x: Vector, y: Vector) -> None:
        bounds = self.bounds[start : stop + 1]
        _multiply_strips(bounds, self._matrix.pattern.indptr, self._strips, x, y)


CANDIDATES = (row_groups, diagonal_runs, ColumnSortedStrips.if_suited)
