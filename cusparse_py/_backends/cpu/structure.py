"""Checks, sorts and converts index structure on the host."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.csr import Csr, Pattern, diagonal_length, index_type_for
from ..._core.interface import Assembly, Shape
from .sparsetools import routines
from .threads import map_blocks, row_blocks, threads_for

# Of more, argmax is no faster, and it copies an array that is read-only.
_FEW_INDICES = 2**17
_UNSIGNED: dict[int, np.dtype[Any]] = {4: np.dtype(np.uint32), 8: np.dtype(np.uint64)}


def unsigned(indices: NDArray[Any]) -> NDArray[Any]:
    return indices.view(_UNSIGNED[indices.itemsize])


def is_in_bounds(offsets: NDArray[Any], indices: NDArray[Any], limit: int) -> bool:
    """Whether the offsets never fall, and each index is from 0 to below `limit`."""
    # Both this and argmax start faster than any() and max().
    if np.count_nonzero(offsets[1:] < offsets[:-1]):
        return False
    # Seen as unsigned, a negative index is the largest, so one pass checks both ends.
    size = indices.itemsize
    seen = indices.view(_UNSIGNED[size])
    if 0 < len(seen) < _FEW_INDICES:
        return bool(0 <= indices.item(seen.argmax()) < limit)
    return not len(seen) or int(seen.max()) < min(limit, 2 ** (8 * size - 1))


def inspect_rows(pattern: Pattern, order_matters: bool) -> tuple[bool, bool]:
    indptr, indices = pattern.indptr, pattern.indices
    if indptr[0] != 0 or indptr[-1] != pattern.nnz:
        return False, False
    threads = threads_for(pattern.nnz // 4)

    def share_is_in_bounds(part: int, parts: int) -> bool:
        rows, nnz = pattern.shape[0], pattern.nnz
        offsets = indptr[rows * part // parts : rows * (part + 1) // parts + 1]
        columns = indices[nnz * part // parts : nnz * (part + 1) // parts]
        return is_in_bounds(offsets, columns, pattern.shape[1])

    def is_canonical(start: int, stop: int) -> bool:
        return bool(routines.csr_has_canonical_format(stop - start, indptr[start:], indices))

    if not all(map_blocks(share_is_in_bounds, [(part, threads) for part in range(threads)])):
        return False, False
    return True, not order_matters or all(map_blocks(is_canonical, row_blocks(indptr, threads)))


def expand_rows(pattern: Pattern) -> NDArray[Any]:
    rows = np.empty(pattern.nnz, pattern.indices.dtype)
    routines.expandptr(pattern.shape[0], pattern.indptr, rows)
    return rows


def sort_triplets(
    shape: Shape, rows: NDArray[Any], columns: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any], Assembly]:
    count, index_type = len(rows), rows.dtype
    indptr = np.empty(shape[0] + 1, index_type)
    indices, order = np.empty_like(rows), np.empty_like(rows)
    places = np.arange(count, dtype=index_type)
    routines.coo_tocsr(*shape, count, rows, columns, places, indptr, indices, order)
    if routines.csr_has_canonical_format(shape[0], indptr, indices):
        return indptr, indices, Assembly(count, order)
    routines.csr_sort_indices(shape[0], indptr, indices, order)
    begins_run = np.ones(count + 1, bool)
    np.not_equal(indices[1:], indices[:-1], out=begins_run[1:-1])
    begins_run[indptr] = True
    starts = np.flatnonzero(begins_run).astype(index_type)
    if len(starts) == count + 1:
        return indptr, indices, Assembly(count, order)
    distinct_indptr = starts.searchsorted(indptr).astype(index_type)
    return distinct_indptr, indices[starts[:-1]], Assembly(count, order, starts)


def transpose(pattern: Pattern) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    index_type = pattern.indices.dtype
    indptr = np.empty(pattern.shape[1] + 1, index_type)
    indices, order = np.empty(pattern.nnz, index_type), np.empty(pattern.nnz, index_type)
    places = np.arange(pattern.nnz, dtype=index_type)
    routines.csr_tocsc(
        *pattern.shape, pattern.indptr, pattern.indices, places, indptr, indices, order
    )
    return indptr, indices, order


def locate_diagonal(pattern: Pattern, offset: int = 0) -> NDArray[Any]:
    positions = np.full(diagonal_length(pattern.shape, offset), -1, pattern.indices.dtype)
    found = np.flatnonzero(pattern.indices - expand_rows(pattern) == offset)
    positions[pattern.indices[found] - max(offset, 0)] = found
    return positions


def from_dense(dense: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    stored = dense != 0
    values = dense[stored]
    index_type = index_type_for(dense.shape, len(values))
    indptr = np.zeros(len(dense) + 1, index_type)
    np.cumsum(stored.sum(axis=1), out=indptr[1:])
    return indptr, stored.nonzero()[1].astype(index_type), values


def to_dense(matrix: Csr, target: NDArray[Any]) -> None:
    target[...] = 0
    target[expand_rows(matrix.pattern), matrix.pattern.indices] = matrix.data
