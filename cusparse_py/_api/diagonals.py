"""Diagonal matrices."""

from __future__ import annotations

from .._names import public
from .._ops import diagonals
from .annotations import Dense
from .matrix import SparseMatrix, wrap


@public
def eye(n: int, *, device: object = "auto", dtype: object = None) -> SparseMatrix:
    """The n x n identity.

    Args:
        n: The number of rows and of columns.
        device: As for `SparseMatrix`.
        dtype: The element type, by default float64.

    Raises:
        TypeError: `n` is not an integer.
        ValueError: It is negative.
    """
    return wrap(diagonals.eye(n, device, dtype))


@public
def diags(d: Dense, *, device: object = "auto") -> SparseMatrix:
    """The square matrix with a copy of the vector `d` on its diagonal. Zeros are stored too.

    Args:
        d: Any library's vector, whose element type the matrix takes.
        device: As for `SparseMatrix`.

    Raises:
        ValueError: `d` does not have one dimension.
    """
    return wrap(diagonals.diags(d, device))
