"""Modules and kernel launches."""

import ctypes
import functools
import math
import re
from typing import NamedTuple

import numpy as np

from .. import host
from ..dispatch import entry
from ..errors import Refusal, require
from ..host_kernels import Kernel
from ..objects import Table
from ..ptx.module import Module
from ..settings import settings
from ..timeline import Context
from . import streams
from .devices import COMPUTE_CAPABILITY, MAX_SHARED_BYTES, MAX_THREADS_PER_BLOCK, current_context
from .enums import Result

# Those whose simulated time a test can set.
_SPMV_KERNELS = {"scatter_spmv": "SCATTER", "multiply_slices": "PACKED"}
_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_ARCHITECTURE = 10 * COMPUTE_CAPABILITY[0] + COMPUTE_CAPABILITY[1]

modules = Table("module", Result.INVALID_HANDLE, is_counted=False)
functions = Table("function", Result.INVALID_HANDLE, is_counted=False)

_parsed = functools.cache(Module)


class _Module(NamedTuple):
    context: Context
    code: Module


class _Function(NamedTuple):
    context: Context
    kernel: Kernel


@functools.cache
def _kernel(module, name):
    return Kernel(module, module.functions[name])


def _string(address):
    host.at(address, ctypes.c_char)
    return ctypes.string_at(address).decode(errors="replace")


@entry
def cuModuleLoadData(out, image):
    context, text = current_context(), _string(image)
    if text.startswith("\x7fELF"):
        raise Refusal(Result.NO_BINARY_FOR_GPU)
    target = re.search(r"\.target\s+sm_(\d+)", text)
    if not target:
        raise Refusal(Result.INVALID_IMAGE)
    if int(target[1]) > _ARCHITECTURE:
        raise Refusal(Result.INVALID_PTX)
    modules.create(out, _Module(context, _parsed(text)))


@entry
def cuModuleUnload(handle):
    modules.destroy(handle)


@entry
def cuModuleGetFunction(out, handle, name_address):
    module, name = modules[handle], _string(name_address)
    found = module.code.functions.get(name)
    require(found and found.is_kernel, f"the image has no kernel {name}", Result.NOT_FOUND)
    functions.create(out, _Function(module.context, _kernel(module.code, name)))


def _copy_parameters(spans, pointers, extra):
    """The parameters' bytes as they are now, since a graph may launch them much later."""
    size = sum(spans[-1]) if spans else 0
    copied = np.zeros(size, np.uint8)
    if extra:
        require(not pointers, "both kernelParams and extra are given")
        # CU_LAUNCH_PARAM_BUFFER_POINTER is 1, and CU_LAUNCH_PARAM_BUFFER_SIZE is 2.
        first, first_value, second, second_value, end = host.at(extra, ctypes.c_int64 * 5)
        options = {first: first_value, second: second_value}
        require(set(options) == {1, 2} and not end, "extra must give a buffer and its size")
        given = host.word(options[2]).value
        require(given == size, f"the kernel takes {size} bytes of parameters, not {given}")
        copied[:] = host.buffer(options[1], size)
    elif spans:
        base = copied.ctypes.data
        sources = host.at(pointers, ctypes.c_int64 * len(spans))
        for (start, count), source in zip(spans, sources, strict=True):
            ctypes.memmove(base + start, ctypes.byref(host.at(source, ctypes.c_char)), count)
    return copied


@entry
def cuLaunchKernel(handle, *arguments):
    grid, block = arguments[:3], arguments[3:6]
    dynamic_bytes, stream_handle, pointers, extra = arguments[6:]
    (context, kernel), stream = functions[handle], streams.use(stream_handle)
    require(
        context is stream.context is current_context(),
        "the function, the stream and the current context are not all of one GPU",
        Result.INVALID_HANDLE,
    )
    shared_bytes = kernel.shared_bytes + dynamic_bytes
    limits = zip(grid + block, _MAX_GRID + _MAX_BLOCK, strict=True)
    require(
        all(1 <= size <= most for size, most in limits)
        and math.prod(block) <= min(MAX_THREADS_PER_BLOCK, kernel.most_threads)
        and shared_bytes <= MAX_SHARED_BYTES,
        f"illegal launch of {kernel.name}: grid {grid}, block {block}, {shared_bytes} shared bytes",
    )
    parameters = _copy_parameters(kernel.parameter_spans, pointers, extra)

    def work(task):
        kernel.run(task, grid, block, shared_bytes, parameters)

    streams.submit(stream, work, settings.spmv_costs.get(_SPMV_KERNELS.get(kernel.name), 0.001))
