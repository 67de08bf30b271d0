"""Launches the kernels of kernels.cu."""

from __future__ import annotations

import ctypes

from ...._core.arrays import GpuArray
from ...._core.dtypes import NumpyType
from .compiler import kernel_image
from .driver import call, cu
from .work import current

_THREADS, _MOST_BLOCKS = 256, 4096


def code(dtype: NumpyType) -> int:
    return ord(dtype.kind) * 256 + dtype.itemsize


def reading(array: GpuArray) -> tuple[int, int]:
    """An input's address and type code."""
    return current().read(array), code(array.dtype)


def writing(array: GpuArray) -> tuple[int, int]:
    return current().write(array), code(array.dtype)


def launch(name: str, elements: int, *arguments: float) -> None:
    """A float is passed as a double, and anything else as a 64-bit integer."""
    if not elements:
        return
    work = current()
    context = work.context
    if name not in context.kernels:
        if context.module is None:
            context.module = call(cu.cuModuleLoadData, kernel_image(context.capability))
        context.kernels[name] = call(cu.cuModuleGetFunction, context.module, name.encode())
    values = tuple(value if isinstance(value, float) else int(value) for value in arguments)
    types = tuple(
        ctypes.c_double if type(value) is float else ctypes.c_longlong for value in values
    )
    grid = (min(-(-elements // _THREADS), _MOST_BLOCKS), 1, 1, _THREADS, 1, 1)
    call(cu.cuLaunchKernel, context.kernels[name], *grid, 0, work.stream.raw, (values, types), 0)
