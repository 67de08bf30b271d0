"""What each stored entry adds to a product that is made straight from CSR arrays."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .csr import Csr
    from .dtypes import NumpyType
    from .interface import Array, Form, Shape, StreamRef


# one_off.cu has the same numbers.
class Side(IntEnum):
    """Which entries are read."""

    LOWER = -1
    BOTH = 0
    UPPER = 1


class Use(IntEnum):
    NONE = 0
    VALUE = 1
    CONJUGATE = 2
    REAL_PART = 3


class Terms(NamedTuple):
    """An entry (i, j) adds to y[i] by `direct`, and to y[j] by `mirrored`.

    Where only one side is read, an entry (i, i) adds once instead, by `diagonal`.
    """

    direct: Use
    mirrored: Use
    side: Side = Side.BOTH
    diagonal: Use = Use.NONE

    def under(self, form: Form) -> Terms:
        uses = [self.direct, self.mirrored, self.diagonal]
        if form.conjugated:
            opposite = {Use.VALUE: Use.CONJUGATE, Use.CONJUGATE: Use.VALUE}
            uses = [opposite.get(use, use) for use in uses]
        direct, mirrored, diagonal = uses
        if form.transposed:
            direct, mirrored = mirrored, direct
        return Terms(direct, mirrored, self.side, diagonal)


GENERAL = Terms(Use.VALUE, Use.NONE)


class TriangleProducts(Protocol):
    def add_triangle_product(self, matrix: Csr, terms: Terms, x: Array, y: Array) -> None:
        """y += the terms of one side, on ready arrays of one type. Rows may be unsorted."""


class BorrowedProduct(Protocol):
    def run_borrowed(
        self,
        addresses: Sequence[int],
        owners: Sequence[object],
        alpha: complex,
        beta: complex,
        stream: StreamRef,
    ) -> bool:
        """On indptr, indices, values, x and y, queued on the stream of their library.

        A y just allocated on that stream has None for its owner, since it needs no holding.
        If they are misaligned, or y overlaps another, it does nothing and returns False.
        """


class BorrowingBackend(Protocol):
    def plan_borrowed(
        self, shape: Shape, nnz: int, dtype: NumpyType, index_type: NumpyType, terms: Terms
    ) -> BorrowedProduct:
        """A product that depends on these sizes and types alone, and not on what arrays hold."""
