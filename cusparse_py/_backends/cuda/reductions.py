"""Sums, extremes and dot products on the GPU."""

from __future__ import annotations

import numpy as np

from ..._core.arithmetic import widest_like
from ..._core.arrays import GpuArray
from ..._core.csr import Csr, Pattern
from .arithmetic import Operand, as_operand
from .dense import empty, gather
from .device.compiler import Source
from .device.launch import launch
from .kernels import code, reading, source, writing

_TILE, _WARP = 256, 32
_ENTRIES_PER_LANE = 4


def _kernels(operation: np.ufunc) -> Source:
    name, is_sum = f"numpy_{operation.__name__}", int(operation is np.add)
    return source("reductions.cu", APPLY=name, IS_SUM=is_sum, TILE=_TILE)


def _tiles_in(count: int) -> int:
    return -(-count // _TILE)


def _reduce_tiles(
    operation: np.ufunc, target: GpuArray, values: GpuArray, factors: GpuArray | None = None
) -> None:
    operands = (as_operand(values), Operand() if factors is None else as_operand(factors))
    arguments = (values.size, *writing(target), *operands, code(widest_like(target.dtype)))
    launch(_kernels(operation), "reduce_tiles", target.size * _WARP, *arguments)


def reduce_all(
    operation: np.ufunc, target: GpuArray, values: GpuArray, factors: GpuArray | None = None
) -> None:
    while values.size > _TILE:
        tiles = empty((_tiles_in(values.size),), widest_like(target.dtype))
        _reduce_tiles(operation, tiles, values, factors)
        values, factors = tiles, None
    _reduce_tiles(operation, target, values, factors)


def _tile_levels(operation: np.ufunc, values: GpuArray, longest_row: int) -> GpuArray:
    """Every level of which a row could span a whole tile."""
    sizes = [values.size]
    while _TILE ** len(sizes) <= min(longest_row, values.size):
        sizes.append(_tiles_in(sizes[-1]))
    levels, start = empty((sum(sizes[1:]),), widest_like(values.dtype)), 0
    for size in sizes[1:]:
        level = levels[start : start + size]
        _reduce_tiles(operation, level, values)
        values, start = level, start + size
    return levels


def reduce_along(
    operation: np.ufunc, target: GpuArray, matrix: Csr, axis: int, counts_zeros: bool
) -> None:
    pattern, values = matrix.pattern, matrix.data
    if axis == 0:
        pattern, values = (transposed := pattern.transposed()), empty(values.shape, values.dtype)
        gather(values, matrix.data, transposed.order)
    rows, columns = pattern.shape
    levels = _tile_levels(operation, values, columns)
    lanes = min(1 << (matrix.nnz // max(rows * _ENTRIES_PER_LANE, 1)).bit_length(), _WARP)
    sizes = (rows, lanes, columns if counts_zeros else 0)
    arrays = (*reading(pattern.indptr), matrix.nnz, *reading(values), *reading(levels))
    launch(_kernels(operation), "reduce_rows", rows * lanes, *sizes, *writing(target), *arrays)


def prepare_columns(pattern: Pattern) -> Pattern:
    return pattern.transposed()
