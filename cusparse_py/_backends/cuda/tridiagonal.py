"""Tridiagonal systems with gtsv2 and gtsv2StridedBatch."""

from __future__ import annotations

import numpy as np

from ..._core.arrays import GpuArray
from . import descriptors
from .dense import assign, empty, reduce, search
from .descriptors import typed
from .device.work import current
from .kernels import code, reading

_ROUNDINGS_ALLOWED = 64


def solve_tridiagonal(
    lower: GpuArray, diagonal: GpuArray, upper: GpuArray, b: GpuArray, batch: int
) -> bool:
    work, dtype, (rows, columns) = current(), b.dtype, b.shape
    if b.size >= 2**31:
        raise ValueError(f"a GPU solves fewer than 2**31 unknowns at once, but b has {b.size}")
    bands = [work.read(band) for band in (lower, diagonal, upper)]
    length = rows // batch
    sizes: tuple[tuple[int, ...], tuple[int, ...]]
    # The batched routine does not pivot. Where that could matter, the batch is one long system.
    if (
        batch > 1
        and columns == 1
        and length >= 3
        and search("find_not_dominant", rows, *bands, code(dtype))[0] is None
    ):
        routine, sizes = "gtsv2StridedBatch", ((length,), (batch, length))
    else:
        routine, sizes = "gtsv2", ((rows, columns), (rows,))
    arguments = (work.handle, *sizes[0], *bands, work.write(b), *sizes[1])
    workspace = descriptors.workspace(typed(f"{routine}_bufferSizeExt", dtype), *arguments)
    sides = empty(b.shape, dtype, "F")
    assign(sides, b)
    typed(routine, dtype)(*arguments, workspace.address)
    # Neither routine reports a zero pivot, and gtsv2 pivots only within the parts that it cuts.
    operands = (rows, *bands, work.read(sides), *reading(b))
    worst = reduce("tridiagonal_residual", b.size, [0, 0], *operands)
    residual, largest = np.array(worst, np.int64).view(np.float64)
    return bool(residual <= _ROUNDINGS_ALLOWED * np.finfo(dtype).eps * largest < np.inf)
