"""Element-wise operations on the host: NumPy's, on blocks that threads share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.csr import Csr
from .threads import share_evenly, share_rows


def _compute(operation: np.ufunc, target: NDArray[Any], *operands: Any) -> None:
    dtype = None if operation is np.absolute or target.dtype == bool else target.dtype
    with np.errstate(all="ignore"):
        operation(*operands, out=target, dtype=dtype, casting="unsafe")


def apply(operation: np.ufunc, target: NDArray[Any], *operands: Any) -> None:
    def apply_to_part(part: slice) -> None:
        _compute(operation, target[part], *(x[part] if x.ndim else x for x in operands))

    share_evenly(apply_to_part, target.size, work=target.size)


def apply_at(operation: np.ufunc, target: NDArray[Any], matrix: Csr, dense: NDArray[Any]) -> None:
    indptr, indices, values = matrix.arrays

    def apply_to_rows(start: int, stop: int) -> None:
        entries = slice(indptr[start], indptr[stop])
        if len(dense) == 1:
            # Clipping spreads a single element, and spares NumPy its check of the bounds.
            others = dense[0].take(indices[entries], mode="clip")
        elif dense.shape[1] == 1:
            others = dense[start:stop, 0].repeat(np.diff(indptr[start : stop + 1]))
        else:
            rows = np.arange(start, stop).repeat(np.diff(indptr[start : stop + 1]))
            others = dense[rows, indices[entries]]
        _compute(operation, target[entries], values[entries], others)

    share_rows(apply_to_rows, indptr, matrix.nnz)
