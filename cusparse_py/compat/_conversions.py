"""CuPy's conversions among CSR, CSC and dense arrays. Each takes a matrix of any format."""

from __future__ import annotations

from typing import Any

from .._api.matrix import SparseMatrix, as_view, is_matrix, wrap
from .._interop.sparse import unpack
from .._ops.construct import build, recast
from .._ops.export import to_dense
from ._libraries import in_library_of


def _converted(x: Any, by_columns: bool) -> Any:
    view = as_view(x, "x")
    view = recast(view, view.dtype) if isinstance(x, SparseMatrix) else view
    return in_library_of(x, wrap(view), by_columns)


def csr2csc(x: Any) -> Any:
    """A copy as CSC. A SparseMatrix is always CSR: its CSC arrays are those of `x.T`."""
    return _converted(x, by_columns=True)


def csc2csr(x: Any) -> Any:
    """A copy as CSR."""
    return _converted(x, by_columns=False)


def csr2dense(x: Any, out: Any = None) -> Any:
    """A new column-major array of x's library, or else `out`, which may have any layout."""
    view = as_view(x, "x")
    like = None if isinstance(x, SparseMatrix) else unpack(x).arrays[0]
    return to_dense(view, like, "F", out)


def csc2dense(x: Any, out: Any = None) -> Any:
    """The same as `csr2dense`."""
    return csr2dense(x, out)


def _compressed(x: Any, by_columns: bool) -> Any:
    if is_matrix(x) or isinstance(x, tuple):
        raise TypeError(f"x must be a dense array, not {type(x).__name__}")
    return in_library_of(x, wrap(build(x)), by_columns)


def dense2csr(x: Any) -> Any:
    """The elements that are not zero, as CSR of x's library: SciPy's for a NumPy array."""
    return _compressed(x, by_columns=False)


def dense2csc(x: Any) -> Any:
    """The elements that are not zero, as CSC of x's library: SciPy's for a NumPy array."""
    return _compressed(x, by_columns=True)
