"""Runs the real CUDA builds of CuPy, PyTorch and numba-cuda on the simulator."""

import functools
import sys

from .. import start as start_simulator


@functools.cache
def start():
    """Start the simulator, and import the libraries onto it. Call it before anything else does."""
    if imported := {"cupy", "torch", "numba.cuda"} & set(sys.modules):
        raise RuntimeError(f"The simulator must start before {sorted(imported)} are imported")
    from . import cupy_runtime, runtime

    start_simulator().share_cusparse()
    cupy_runtime.redirect(runtime.load())

    from . import torch_operators

    torch_operators.OnTheHost().__enter__()


def release_cached_memory():
    """Make the libraries free what they keep for later arrays, so that only leaks remain."""
    import cupy
    import torch
    from numba import cuda

    for index in range(cupy.cuda.runtime.getDeviceCount()):
        with cupy.cuda.Device(index):
            cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
    cuda.current_context().memory_manager.deallocations.clear()
