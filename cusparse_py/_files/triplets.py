"""Turns checked triplets into canonical CSR, with the triangle that symmetry leaves out."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from cusparse_py._files.memory import index_type
from cusparse_py._files.refusal import LineOf, Refusal

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Triplets:
    """Entries whose indices count from 0 and are known to lie within the shape."""

    shape: tuple[int, int]
    rows: Array
    columns: Array
    values: Array

    def to_csr(self) -> csr_array:
        """Sort the entries and sum the duplicates, keeping explicit zeros."""
        matrix = self._summed(self.values)
        if matrix.nnz < self.values.size:
            overflowed = np.flatnonzero(self._overflows(matrix.data))
            if overflowed.size:
                row = np.searchsorted(matrix.indptr, overflowed[0], side="right")
                column = int(matrix.indices[overflowed[0]]) + 1
                raise Refusal(
                    f"the sum of the duplicate entries at row {row}, column {column} "
                    f"(counting from 1) does not fit in {self.values.dtype}"
                )
        return matrix

    def _summed(self, values: Array) -> csr_array:
        index = index_type(*self.shape, values.size)
        rows, columns = self.rows.astype(index, copy=False), self.columns.astype(index, copy=False)
        if self.shape[0] <= values.size and (rows[:-1] <= rows[1:]).all():
            # Entries that are already in order need no copy.
            starts = rows.searchsorted(np.arange(self.shape[0] + 1, dtype=index)).astype(index)
            if (matrix := csr_array((values, columns, starts), self.shape)).has_canonical_format:
                return matrix
        return coo_array((values, (rows, columns)), shape=self.shape).tocsr()

    def _overflows(self, sums: Array) -> Array:
        kind = self.values.dtype.kind
        if kind in "iu":
            # A wrapped sum is off by a multiple of 2**bits, far more than float64's rounding.
            estimates = self._summed(self.values.astype(np.float64)).data
            return np.asarray(abs(estimates - sums) > 2.0 ** (8 * sums.itemsize - 1))
        if kind in "fc" and not np.isfinite(sums).all():
            return np.asarray(~np.isfinite(sums) & ~self._summed(~np.isfinite(self.values)).data)
        return np.zeros(0, dtype=bool)


class Symmetry(StrEnum):
    GENERAL = "general"
    SYMMETRIC = "symmetric"
    SKEW = "skew-symmetric"
    HERMITIAN = "hermitian"

    def check_header(self, shape: tuple[int, int], has_values: bool, line: int) -> None:
        if self is not Symmetry.GENERAL and shape[0] != shape[1]:
            raise Refusal(f"a {self} matrix must be square, not {shape[0]} x {shape[1]}", line)
        if self is Symmetry.SKEW and not has_values:
            raise Refusal("a pattern has no signs, so it cannot be skew-symmetric", line)

    def most_entries(self, stored: int) -> int:
        return stored if self is Symmetry.GENERAL else 2 * stored


def with_mirror_images(stored: Triplets, symmetry: Symmetry, line_of: LineOf) -> Triplets:
    """All entries of the matrix."""
    if symmetry is Symmetry.GENERAL:
        return stored
    rows, columns, values = stored.rows, stored.columns, stored.values
    off_diagonal = rows != columns

    def refuse_first(faulty: Array, cause: str) -> None:
        if faulty.any():
            entry = int(faulty.argmax())
            position = f"({rows[entry] + 1}, {columns[entry] + 1})"
            raise Refusal(f"the entry {position} {cause}", line_of(entry))

    refuse_first(
        _follows_its_mirror_image(rows, columns),
        f"is also stored in the other triangle, but a {symmetry} file holds only one of each "
        "pair; drop one triangle, or declare the matrix general",
    )
    images = values[off_diagonal]
    if symmetry is Symmetry.SKEW:
        refuse_first(
            ~off_diagonal & (values != 0),
            "is not zero, but a skew-symmetric matrix has only zeros on its diagonal",
        )
        if values.dtype.kind == "i":
            refuse_first(
                values == np.iinfo(values.dtype).min,
                "has a mirror image that does not fit in a 64-bit integer",
            )
        np.negative(images, out=images)
    elif symmetry is Symmetry.HERMITIAN and values.dtype.kind == "c":
        refuse_first(
            ~off_diagonal & (values.imag != 0),
            "has an imaginary part, but the diagonal of a hermitian matrix is real",
        )
        np.conjugate(images, out=images)
    return Triplets(
        stored.shape,
        np.concatenate((rows, columns[off_diagonal])),
        np.concatenate((columns, rows[off_diagonal])),
        np.concatenate((values, images)),
    )


def _follows_its_mirror_image(rows: Array, columns: Array) -> Array:
    """Marks each (i, j) that comes after a (j, i): their sum or either one might be meant."""
    follows = np.zeros(rows.size, dtype=bool)
    above = rows < columns
    if above.any() and (rows > columns).any():
        low, high = np.minimum(rows, columns), np.maximum(rows, columns)
        order = np.lexsort((low, high))
        low, high, above = low[order], high[order], above[order]
        same_pair = (low[1:] == low[:-1]) & (high[1:] == high[:-1])
        follows[order[1:]] = same_pair & (above[1:] != above[:-1])
    return follows
