"""Gives a sparse result to the library that an operand came from."""

from __future__ import annotations

from typing import Any

import scipy.sparse

from .._api.matrix import SparseMatrix
from .._interop.registry import NUMPY, adapter_of, is_tensor, lineage
from .._interop.sparse import is_sparse, values_of


def in_library_of(operand: Any, result: SparseMatrix, by_columns: bool = False) -> Any:
    """As CSR, or CSC. `operand` is a sparse matrix or a dense array.

    A library that has no sparse matrices gets the SparseMatrix itself.
    """
    if isinstance(operand, SparseMatrix):
        return result
    array = values_of(operand) if is_sparse(operand) else operand
    # CSC is the CSR of the transpose, and each library's transpose only relabels that.
    stored = result.T if by_columns else result
    if is_tensor(array):
        return stored.to_torch().t() if by_columns else stored.to_torch()
    if "cupy.ndarray" in lineage(array.__class__):
        exported = stored.to_cupy()
    elif adapter_of(array) is not NUMPY:
        return result
    elif isinstance(operand, scipy.sparse.sparray):
        exported = stored.to_scipy()
    else:
        # As in CuPy, * is then the matrix product.
        exported = scipy.sparse.csr_matrix(stored.to_scipy())
    return exported.T if by_columns else exported
