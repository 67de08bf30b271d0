"""Checks, sorts and converts index structure on the GPU.

cuSPARSE's conversions take 32-bit indices and floating types. Other cases pass through the host.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import bindings as b
from ..._core.arrays import GpuArray
from ..._core.csr import Csr, Pattern, copy_of, index_type_for, ready
from ..._core.dtypes import (
    FLOAT32,
    FLOAT64,
    INT32,
    MAIN_TYPES,
    cuda_type,
    is_half,
    is_whole,
    require_storable,
)
from ..._core.interface import Assembly, Shape
from ...bindings.enums import Action
from .. import cpu
from . import descriptors
from .dense import (
    assign,
    copy_as,
    count_up,
    empty,
    fill_bytes,
    from_host,
    gather,
    is_ready,
    search,
    to_host,
)
from .device.launch import launch
from .device.work import current
from .kernels import GENERAL, reading

Arrays = tuple[GpuArray, GpuArray, GpuArray]


def _suits_cusparse(shape: Shape, count: int) -> bool:
    return count > 0 and index_type_for(shape, count) == INT32


def _taken(source: GpuArray, order: GpuArray) -> GpuArray:
    target = empty(order.shape, source.dtype)
    gather(target, source, order)
    return target


def inspect_rows(pattern: Pattern, order_matters: bool) -> tuple[bool, bool]:
    rows, columns = pattern.shape
    if not rows:
        return cpu.inspect_rows(pattern.on_host(cpu), order_matters)
    structure = (current().read(pattern.indptr), *reading(pattern.indices))
    broken, unsorted = search("find_bad_rows", rows, *structure, columns, pattern.nnz, answers=2)
    return broken is None, unsorted is None


def expand_rows(pattern: Pattern) -> GpuArray:
    if not _suits_cusparse(pattern.shape, pattern.nnz):
        return from_host(cpu.expand_rows(pattern.on_host(cpu)))
    work, rows = current(), empty((pattern.nnz,), INT32)
    indptr = ready(pattern.backend, pattern.indptr, INT32)
    arguments = (work.read(indptr), pattern.nnz, pattern.shape[0], work.write(rows))
    b.cusparseXcsr2coo(work.handle, *arguments, b.CUSPARSE_INDEX_BASE_ZERO)
    return rows


def sort_triplets(
    shape: Shape, rows: GpuArray, columns: GpuArray
) -> tuple[GpuArray, GpuArray, Assembly]:
    count = rows.size
    if not _suits_cusparse(shape, count):
        indptr, indices, (_, *moves) = cpu.sort_triplets(shape, to_host(rows), to_host(columns))
        order, starts = (None if move is None else from_host(move) for move in moves)
        return from_host(indptr), from_host(indices), Assembly(count, order, starts)
    work = current()
    rows, columns = (copy_as(array, INT32) for array in (rows, columns))
    triplets = (work.handle, *shape, count, work.write(rows), work.write(columns))
    buffer = descriptors.workspace(b.cusparseXcoosort_bufferSizeExt, *triplets)
    # Each sort is stable, and promises order only in its own key.
    by_column, by_row = count_up(count, INT32), count_up(count, INT32)
    b.cusparseXcoosortByColumn(*triplets, work.write(by_column), buffer.address)
    b.cusparseXcoosortByRow(*triplets, work.write(by_row), buffer.address)
    offsets = empty((shape[0] + 1,), INT32)
    arguments = (work.read(rows), count, shape[0], work.write(offsets))
    b.cusparseXcoo2csr(work.handle, *arguments, b.CUSPARSE_INDEX_BASE_ZERO)
    return _merge_duplicates(offsets, columns, _taken(by_column, by_row))


def _merge_duplicates(
    indptr: GpuArray, indices: GpuArray, order: GpuArray
) -> tuple[GpuArray, GpuArray, Assembly]:
    work, rows = current(), indptr.size - 1
    structure = (work.read(indptr), work.read(indices))
    counts = empty((rows,), INT32)
    launch(GENERAL, "count_distinct", rows, rows, work.write(counts), *structure)
    offsets = np.zeros(rows + 1, INT32)
    nnz = int(np.cumsum(to_host(counts), out=offsets[1:])[-1])
    if nnz == indices.size:
        return indptr, indices, Assembly(nnz, order)
    distinct, starts = from_host(offsets), empty((nnz + 1,), INT32)
    launch(
        GENERAL, "locate_distinct", rows, rows, work.write(starts), work.read(distinct), *structure
    )
    return distinct, _taken(indices, starts[:-1]), Assembly(indices.size, order, starts)


def transpose(pattern: Pattern) -> Arrays:
    shape, nnz = pattern.shape, pattern.nnz
    if not _suits_cusparse(shape, nnz):
        indptr, indices, order = map(from_host, cpu.transpose(pattern.on_host(cpu)))
        return indptr, indices, order
    work, pattern = current(), pattern.with_index_type(INT32)
    # Each entry's position travels as its value; the routine moves only floating types.
    places, moved = count_up(nnz, FLOAT64), empty((nnz,), FLOAT64)
    indptr, indices = empty((shape[1] + 1,), INT32), empty((nnz,), INT32)
    arguments: tuple[Any, ...] = (
        *(work.handle, *shape, nnz, *map(work.read, (places, pattern.indptr, pattern.indices))),
        *map(work.write, (moved, indptr, indices)),
        *(cuda_type(FLOAT64), Action.NUMERIC, b.CUSPARSE_INDEX_BASE_ZERO, b.CUSPARSE_CSR2CSC_ALG1),
    )
    buffer = descriptors.workspace(b.cusparseCsr2cscEx2_bufferSize, *arguments)
    arguments += (buffer.address,)
    b.cusparseCsr2cscEx2(*arguments)
    del places, buffer
    order = copy_of(pattern.backend, moved, INT32)
    # The manual does not promise sorted output.
    result = pattern.like(shape[::-1], indptr, indices)
    if all(inspect_rows(result, True)):
        return indptr, indices, order
    indptr, indices, assembly = sort_triplets(result.shape, expand_rows(result), indices)
    assert assembly.order is not None
    return indptr, indices, _taken(order, assembly.order)


def locate_diagonal(pattern: Pattern) -> GpuArray:
    work, count = current(), min(pattern.shape)
    positions = empty((count,), pattern.indices.dtype)
    structure = (work.read(pattern.indptr), *reading(pattern.indices))
    launch(GENERAL, "locate_diagonal", count, count, work.write(positions), *structure)
    return positions


def from_dense(dense: GpuArray) -> Arrays:
    if is_whole(dense.dtype) or not dense.size:
        indptr, indices, values = map(from_host, cpu.from_dense(to_host(dense)))
        return indptr, indices, values
    work, shape = current(), (dense.shape[0], dense.shape[1])
    dtype = FLOAT32 if is_half(dense.dtype) else require_storable(dense.dtype, "source")
    dense = dense if is_ready(dense, dtype) else copy_as(dense, dtype)
    indptr = empty((shape[0] + 1,), index_type_for(shape, dense.size))
    # cuSPARSE leaves the offsets unwritten when it finds no entry.
    fill_bytes(indptr, 0)
    source, result = descriptors.dense(dense), descriptors.unfilled_csr(shape, indptr, dense.dtype)
    work.read(dense)
    arguments = (work.handle, source.raw, result.raw, b.CUSPARSE_DENSETOSPARSE_ALG_DEFAULT)
    buffer = descriptors.workspace(b.cusparseDenseToSparse_bufferSize, *arguments)
    b.cusparseDenseToSparse_analysis(*arguments, buffer.address)
    nnz = descriptors.entry_count(result)
    indices, values = empty((nnz,), indptr.dtype), empty((nnz,), dense.dtype)
    if nnz:
        descriptors.attach(result, indices, values)
        b.cusparseDenseToSparse_convert(*arguments, buffer.address)
    return indptr, indices, values


def to_dense(matrix: Csr, target: GpuArray) -> None:
    if not matrix.nnz:
        return assign(target, target, 0)
    if is_whole(matrix.dtype):
        host = np.empty(matrix.shape, matrix.dtype)
        cpu.to_dense(Csr(matrix.pattern.on_host(cpu), to_host(matrix.data)), host)
        return assign(target, from_host(host))
    work, matrix = (
        current(),
        matrix.variant(matrix.dtype if matrix.dtype in MAIN_TYPES else FLOAT32),
    )
    is_direct = matrix.backend.is_ready(target, matrix.dtype)
    staged = target if is_direct else empty(target.shape, matrix.dtype)
    source, result = descriptors.csr(matrix), descriptors.dense(staged)
    work.write(staged)
    arguments = (work.handle, source.read(), result.raw, b.CUSPARSE_SPARSETODENSE_ALG_DEFAULT)
    buffer = descriptors.workspace(b.cusparseSparseToDense_bufferSize, *arguments)
    b.cusparseSparseToDense(*arguments, buffer.address)
    if not is_direct:
        assign(target, staged)
