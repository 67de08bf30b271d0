"""The methods of SparseMatrix that work on each stored entry."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._frameworks import routing
from .._ops import elementwise
from .annotations import Dense, Sparse
from .mixin import MatrixMixin

if TYPE_CHECKING:
    from .matrix import SparseMatrix


class Elementwise(MatrixMixin):
    __slots__ = ()

    def multiply(self, other: complex | Dense | Sparse) -> SparseMatrix:
        """The element-wise product, as a new matrix.

        Args:
            other: A number; a row, of the shape `(columns,)` or `(1, columns)`, to scale the
                columns; a column, of the shape `(rows, 1)`, to scale the rows; or a sparse or
                dense matrix of this one's shape.

        Raises:
            ValueError: `other` has another shape, or is on a GPU while the matrix is not.
            OverflowError: A product of integers does not fit its type.
        """
        if (sparse := self._view_if_sparse(other)) is not None:
            return self._wrap(elementwise.multiply_sparse(self._view, sparse))
        return self._wrap(routing.multiply_entries(self._view, other))

    def softmax(self, axis: int = 1) -> SparseMatrix:
        """The softmax over the stored entries of each row (`axis=1`) or column (`axis=0`).

        Stored zeros take part, and an empty row stays empty. Complex values are a TypeError.
        """
        return self._wrap(routing.softmax(self._view, axis))

    def power(self, p: complex) -> SparseMatrix:
        """Each stored entry to the power `p`, as a new matrix.

        Raises:
            ValueError: `p` is zero, or a negative integer while the matrix holds integers.
            OverflowError: A power of an integer does not fit its type.
        """
        return self._wrap(elementwise.power(self._view, p))

    def __abs__(self) -> SparseMatrix:
        return self._wrap(elementwise.absolute(self._view))

    def conj(self) -> SparseMatrix:
        """The complex conjugate, as a new matrix."""
        return self._wrap(elementwise.conjugate(self._view))

    conjugate = conj
