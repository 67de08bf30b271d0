"""Compiles and launches sample_kernels.cu with cuda.bindings alone."""

import ctypes
import functools
from pathlib import Path

import numpy as np
from cuda.bindings import driver, nvrtc

from tests.simulator.producer import checked

_HEADER = b"""
template <typename T> __device__ T warp_sum(T value) {
    for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
    return value;
}
"""


@functools.cache
def image_for(architecture="compute_80", real="double"):
    source = Path(__file__).with_suffix(".cu")
    header = 1, [_HEADER], [b"sums.h"]
    program = checked(nvrtc.nvrtcCreateProgram(source.read_bytes(), source.name.encode(), *header))
    options = [f"-arch={architecture}".encode(), f"-DREAL={real}".encode()]
    checked(nvrtc.nvrtcCompileProgram(program, len(options), options))
    kind = "CUBIN" if architecture.startswith("sm") else "PTX"
    image = bytearray(checked(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
    checked(getattr(nvrtc, f"nvrtcGet{kind}")(program, image))
    checked(nvrtc.nvrtcDestroyProgram(program))
    return bytes(image)


def _parameter(value):
    if isinstance(value, ctypes.Structure):
        return value
    if isinstance(value, float):
        return ctypes.c_double(value)
    return ctypes.c_int64(getattr(value, "pointer", value))


def launch(stream, name, *arguments, grid=(1, 1), block=(32, 1), shared=0, real="double"):
    module = checked(driver.cuModuleLoadData(image_for(real=real)))
    function = checked(driver.cuModuleGetFunction(module, name.encode()))
    parameters = [_parameter(each) for each in arguments]
    pointers = np.array([ctypes.addressof(each) for each in parameters], np.uint64)
    shape = (*grid, 1, *block, 1, shared)
    checked(driver.cuLaunchKernel(function, *shape, stream.handle, pointers.ctypes.data, 0))
