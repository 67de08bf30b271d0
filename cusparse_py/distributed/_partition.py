"""Who owns which rows and columns, and one rank's rows cut into two blocks. All on the host."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Indices = NDArray[Any]


def column_bounds(row_bounds: list[int], columns: int) -> list[int]:
    ranks = len(row_bounds) - 1
    if columns == row_bounds[-1]:
        return row_bounds
    return [columns * rank // ranks for rank in range(ranks + 1)]


def balanced_shares(matrix: Any, ranks: int) -> list[tuple[tuple[Any, ...], tuple[int, int]]]:
    """Each rank's CSR arrays and their shape. A row counts as one more entry, as it costs time."""
    indptr = matrix.indptr
    work = indptr + np.arange(len(indptr))
    cuts = work.searchsorted([int(work[-1]) * rank // ranks for rank in range(ranks + 1)])
    shares = []
    for top, bottom in itertools.pairwise(cuts.tolist()):
        entries = slice(indptr[top], indptr[bottom])
        arrays = (
            matrix.data[entries],
            matrix.indices[entries],
            indptr[top : bottom + 1] - indptr[top],
        )
        shares.append((arrays, (bottom - top, matrix.shape[1])))
    return shares


class Split(NamedTuple):
    """`halo` has only the rows and the columns that have entries in it."""

    diagonal: Any
    halo: Any
    # Its rows by their local numbers, its columns by their global ones, and its entries' places.
    halo_rows: Indices
    ghosts: Indices
    halo_entries: Indices


def split(rows: Any, columns: slice) -> Split:
    """`rows` is canonical CSR, and `columns` are those that this rank owns."""
    indices = rows.indices
    is_own = (indices >= columns.start) & (indices < columns.stop)
    halo_entries = np.flatnonzero(~is_own)
    halo_indptr = halo_entries.searchsorted(rows.indptr).astype(rows.indptr.dtype)
    own = (rows.data[is_own], indices[is_own] - np.int64(columns.start), rows.indptr - halo_indptr)
    diagonal = scipy.sparse.csr_array(own, shape=(rows.shape[0], columns.stop - columns.start))
    halo_rows = np.flatnonzero(np.diff(halo_indptr))
    ghosts, places = np.unique(indices[halo_entries], return_inverse=True)
    other = (rows.data[halo_entries], places, np.append(halo_indptr[halo_rows], len(places)))
    halo = scipy.sparse.csr_array(other, shape=(len(halo_rows), len(ghosts)))
    return Split(diagonal, halo, halo_rows, ghosts.astype(np.int64), halo_entries)


def summing_matrix(positions: Indices, dtype: Any) -> tuple[Indices, Any]:
    """The distinct positions, and the matrix that adds up the values that come for each."""
    distinct, places = np.unique(positions, return_inverse=True)
    entries = (np.ones(len(places), dtype), (places, np.arange(len(places))))
    return distinct, scipy.sparse.csr_array(entries, shape=(len(distinct), len(places)))
