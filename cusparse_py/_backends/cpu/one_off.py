"""Products with a vector straight from CSR arrays on the host, with no set-up."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.csr import Csr
from ..._core.jit import compiled
from ..._core.terms import Terms, Use
from .sparsetools import routines
from .structure import is_in_bounds, unsigned
from .threads import share_rows, threads_for

Vector = NDArray[Any]

# Plain numbers, which Numba compiles in.
_CONJUGATE, _REAL_PART = int(Use.CONJUGATE), int(Use.REAL_PART)


def checked_product(
    indptr: Vector, indices: Vector, data: Vector, x: Vector, y_length: int, transposed: bool
) -> Vector | None:
    """A x as a new array, or None if an index is out of bounds. Lengths and types must agree."""
    if indptr.item(0) or indptr.item(-1) != len(indices):
        return None
    x_length = len(x)
    if transposed or threads_for(len(data)) == 1:
        if not is_in_bounds(indptr, indices, y_length if transposed else x_length):
            return None
        y = np.zeros(y_length, x.dtype)
        multiply = routines.csc_matvec if transposed else routines.csr_matvec
        multiply(y_length, x_length, indptr, indices, data, x, y)
        return y
    # SciPy would otherwise copy a strided array for each block.
    indices, data, x = (np.require(array, None, ["C", "A"]) for array in (indices, data, x))
    y, faults = np.empty(y_length, x.dtype), []

    def multiply_block(start: int, stop: int) -> None:
        """The check brings the block's indices into the cache, and so costs little."""
        offsets = indptr[start : stop + 1]
        first, last = offsets.item(0), offsets.item(-1)
        if (
            first < 0
            or last > len(data)
            or not is_in_bounds(offsets, indices[first:last], x_length)
        ):
            faults.append(start)
            return
        sums = y[start:stop]
        sums.fill(0)
        routines.csr_matvec(stop - start, x_length, offsets, indices, data, x, sums)

    share_rows(multiply_block, indptr, len(data))
    return None if faults else y


@compiled
def _add_terms(
    indptr: Vector,
    indices: Vector,
    data: Vector,
    x: Vector,
    y: Vector,
    direct: int,
    mirrored: int,
    side: int,
    diagonal: int,
) -> None:
    for row in range(len(y)):
        total, factor = data.dtype.type(0), x[row]
        for k in range(indptr[row], indptr[row + 1]):
            column, value = indices[k], data[k]
            distance = (np.int64(column) - row) * side
            if distance > 0:
                if direct:
                    total += (np.conj(value) if direct == _CONJUGATE else value) * x[column]
                if mirrored:
                    y[column] += (np.conj(value) if mirrored == _CONJUGATE else value) * factor
            elif distance == 0 and diagonal == _REAL_PART:
                total += value.real * factor
            elif distance == 0 and diagonal:
                total += (np.conj(value) if diagonal == _CONJUGATE else value) * factor
        y[row] += total


def add_triangle_product(matrix: Csr, terms: Terms, x: Vector, y: Vector) -> None:
    indptr, indices, data = matrix.arrays
    # Unsigned indices spare Numba a test for negative ones.
    _add_terms(unsigned(indptr), unsigned(indices), data, x, y, *map(int, terms))
