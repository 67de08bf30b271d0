"""Turns checked triplets into canonical CSR."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from cusparse_py._files.memory import index_type
from cusparse_py._files.refusal import Refusal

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
        coordinates = (self.rows.astype(index, copy=False), self.columns.astype(index, copy=False))
        return coo_array((values, coordinates), shape=self.shape).tocsr()

    def _overflows(self, sums: Array) -> Array:
        kind = self.values.dtype.kind
        if kind in "iu" and self._could_wrap():
            # A wrapped sum is off by a multiple of 2**bits, far more than float64's rounding.
            estimates = self._summed(self.values.astype(np.float64)).data
            return np.asarray(abs(estimates - sums) > 2.0 ** (8 * sums.itemsize - 1))
        if kind in "fc" and not np.isfinite(sums).all():
            return np.asarray(~np.isfinite(sums) & ~self._summed(~np.isfinite(self.values)).data)
        return np.zeros(0, dtype=bool)

    def _could_wrap(self) -> bool:
        largest = max(int(self.values.max()), -int(self.values.min()))
        return bool(largest * self.values.size > np.iinfo(self.values.dtype).max)
