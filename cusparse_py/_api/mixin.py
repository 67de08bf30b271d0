"""What the families of SparseMatrix's methods need from it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._ops.view import View

if TYPE_CHECKING:
    from .matrix import SparseMatrix


class MatrixMixin:
    __slots__ = ()

    @property
    def _view(self) -> View:
        raise NotImplementedError

    @staticmethod
    def _wrap(view: View) -> SparseMatrix:
        """A new matrix."""
        raise NotImplementedError

    @staticmethod
    def _view_if_sparse(other: object) -> View | None:
        raise NotImplementedError
