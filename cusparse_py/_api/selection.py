"""The methods of SparseMatrix that pick out a part of it."""

from __future__ import annotations

from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from .._ops import indexing
from .._ops.view import View
from .annotations import Dense
from .mixin import MatrixMixin

if TYPE_CHECKING:
    from .matrix import SparseMatrix

_Lines: TypeAlias = slice | EllipsisType | Dense


class Selection(MatrixMixin):
    __slots__ = ()

    # Python would otherwise iterate through __getitem__.
    __iter__ = None

    @overload
    def __getitem__(self, key: tuple[int, int]) -> Any: ...
    @overload
    def __getitem__(self, key: _Lines | tuple[_Lines, _Lines]) -> SparseMatrix: ...
    def __getitem__(self, key: Any) -> Any:
        """A copy of some rows and columns, as in `A[rows]`, `A[:, columns]` or `A[a:b, c:d]`.

        Each index is a slice, a mask, or integers that may repeat, be unsorted or be negative.
        Two arrays select a block if `np.ix_` made them. `A[i, j]` is one element, on the host.

        Raises:
            IndexError: An index is out of range, or of none of those kinds.
        """
        part = indexing.select(self._view, key)
        return self._wrap(part) if isinstance(part, View) else part

    def tril(self, k: int = 0) -> SparseMatrix:
        """A copy of the entries on and below the k-th diagonal, where k > 0 is above the main."""
        return self._wrap(indexing.triangle(self._view, k, lower=True))

    def triu(self, k: int = 0) -> SparseMatrix:
        """A copy of the entries on and above the k-th diagonal, where k > 0 is above the main."""
        return self._wrap(indexing.triangle(self._view, k, lower=False))
