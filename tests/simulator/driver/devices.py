"""Initialisation, devices, and each thread's stack of contexts."""

import ctypes
import functools
import os
import threading

from .. import host
from ..dispatch import Errors, entry
from ..errors import Refusal, require
from ..objects import Table
from ..settings import settings
from ..timeline import Context
from ..toolkit import read_macro
from .enums import DeviceAttribute, Result

# NVRTC has no machine code for 9.1, so callers load the PTX of an H100, which the host can run.
COMPUTE_CAPABILITY = (9, 1)
TOTAL_MEMORY = 8 << 30
MAX_THREADS_PER_BLOCK = 1024
MAX_SHARED_BYTES = 48 << 10
NAME = b"Simulated GPU (not hardware)"

primary_contexts = [Context(0), Context(1)]
contexts = Table("context", Result.INVALID_CONTEXT, is_counted=False)
context_observers = []
_initialised_in = None


class _Thread(threading.local):
    def __init__(self):
        self.stack = []


_thread = _Thread()


def is_forked():
    return _initialised_in not in (None, os.getpid())


def _admit(name):
    if name in ("cuGetErrorName", "cuGetErrorString", "cuDriverGetVersion"):
        return
    if is_forked() or (_initialised_in is None and name != "cuInit"):
        raise Refusal(Result.NOT_INITIALIZED)


ERRORS = Errors(Result.INVALID_VALUE, Result.NOT_SUPPORTED, Result.UNKNOWN, _admit)


def current_context():
    require(_thread.stack, "no context is current in this thread", Result.INVALID_CONTEXT)
    return _thread.stack[-1]


def primary_context(device):
    if not 0 <= device < len(primary_contexts):
        raise Refusal(Result.INVALID_DEVICE)
    return primary_contexts[device]


def _current_handle():
    return _thread.stack[-1].handle if _thread.stack else 0


def _announce_context():
    for observer in context_observers:
        observer(_current_handle())


@entry
def cuInit(flags):
    global _initialised_in
    require(flags == 0, "flags must be 0")
    _initialised_in = os.getpid()


@entry
def cuDriverGetVersion(out):
    host.integer(out).value = read_macro("cuda.h", "CUDA_VERSION")


@entry
def cuGetExportTable(out, identifier):
    # NVRTC probes this private interface for its cache, and manages without.
    raise Refusal(Result.NOT_SUPPORTED)


@entry
def cuLogsRegisterCallback(callback, data, out):
    """The simulated driver logs nothing."""


@entry
def cuLogsUnregisterCallback(handle):
    pass


_lasting_string = functools.cache(ctypes.create_string_buffer)


def _describe_error(error, out, describe):
    host.word(out).value = 0
    if error not in list(Result):
        raise Refusal(Result.INVALID_VALUE)
    host.word(out).value = ctypes.addressof(_lasting_string(describe(Result(error).name).encode()))


@entry
def cuGetErrorName(error, out):
    _describe_error(error, out, lambda name: f"CUDA_ERROR_{name}" if error else name)


@entry
def cuGetErrorString(error, out):
    _describe_error(error, out, lambda name: name.lower().replace("_", " "))


@entry
def cuDeviceGetCount(out):
    host.integer(out).value = len(primary_contexts)


@entry
def cuDeviceGet(out, ordinal):
    host.integer(out).value = primary_context(ordinal).device


@entry
def cuDeviceGetName(out, length, device):
    primary_context(device)
    require(length > 0, "the length must be positive")
    host.at(out, ctypes.c_char * length).value = NAME[: length - 1]


@entry
def cuDeviceGetUuid(out, device):
    host.buffer(out, 16)[:] = primary_context(device).device


@entry
def cuDeviceTotalMem(out, device):
    primary_context(device)
    host.word(out).value = TOTAL_MEMORY


@entry
def cuDeviceGetAttribute(out, attribute, device):
    primary_context(device)
    values = {
        DeviceAttribute.COMPUTE_CAPABILITY_MAJOR: COMPUTE_CAPABILITY[0],
        DeviceAttribute.COMPUTE_CAPABILITY_MINOR: COMPUTE_CAPABILITY[1],
        DeviceAttribute.MEMORY_POOLS_SUPPORTED: settings.memory_pools,
        DeviceAttribute.MAX_THREADS_PER_BLOCK: MAX_THREADS_PER_BLOCK,
        DeviceAttribute.MULTIPROCESSOR_COUNT: 132,
        DeviceAttribute.MAX_THREADS_PER_MULTIPROCESSOR: 2048,
        DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK: MAX_SHARED_BYTES,
        DeviceAttribute.L2_CACHE_SIZE: 50 << 20,
        DeviceAttribute.WARP_SIZE: 32,
        DeviceAttribute.CLOCK_RATE: 1_980_000,
        DeviceAttribute.MEMORY_CLOCK_RATE: 2_619_000,
        DeviceAttribute.SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO: 2,
        DeviceAttribute.MAXIMUM_TEXTURE1D_LINEAR_WIDTH: 2**28,
        DeviceAttribute.GPU_OVERLAP: 1,
        DeviceAttribute.COOPERATIVE_MULTI_DEVICE_LAUNCH: 0,
        DeviceAttribute.KERNEL_EXEC_TIMEOUT: 0,
        DeviceAttribute.COMPUTE_MODE: 0,
    }
    require(attribute in values, f"the simulator does not model device attribute {attribute}")
    host.integer(out).value = values[attribute]


@entry
def cuDevicePrimaryCtxRetain(out, device):
    context = primary_context(device)
    context.handle = context.handle or contexts.add(context)
    host.word(out).value = context.handle


@entry
def cuDevicePrimaryCtxRelease(device):
    require(primary_context(device).handle, "the context was never retained")


@entry
def cuDevicePrimaryCtxGetState(device, flags, is_active):
    host.integer(flags).value = 0
    host.integer(is_active).value = bool(primary_context(device).handle)


@entry
def cuCtxGetCurrent(out):
    host.word(out).value = _current_handle()


@entry
def cuCtxSetCurrent(handle):
    _thread.stack[-1:] = [contexts[handle]] if handle else []
    _announce_context()


@entry
def cuCtxPushCurrent(handle):
    _thread.stack.append(contexts[handle])
    _announce_context()


@entry
def cuCtxPopCurrent(out):
    context = current_context()
    if out:
        host.word(out).value = context.handle
    _thread.stack.pop()
    _announce_context()


@entry
def cuCtxGetDevice(out):
    if not _thread.stack:  # A fair way to ask whether there is a context.
        raise Refusal(Result.INVALID_CONTEXT)
    host.integer(out).value = current_context().device
