"""The stand-in libcudart. Its statuses, handles and flags have the driver's values."""

import ctypes
import functools

from .. import host, stand_ins
from ..dispatch import entry, family, handlers
from ..driver import capture, devices, graphs, streams
from ..driver.enums import MemoryType, Result
from ..errors import Refusal, require
from ..memory import heap

_AS_THE_DRIVER = {
    **{
        f"cuda{name}": f"cu{name}"
        for name in (
            *("DriverGetVersion", "MemGetInfo", "ThreadExchangeStreamCaptureMode"),
            *("StreamDestroy", "StreamQuery", "StreamSynchronize", "StreamWaitEvent"),
            *("StreamBeginCapture", "StreamEndCapture", "StreamIsCapturing"),
            *("EventDestroy", "EventQuery", "EventRecord", "EventSynchronize", "EventElapsedTime"),
            *("GraphDestroy", "GraphExecDestroy", "GraphLaunch", "DeviceGetAttribute"),
        )
    },
    "cudaRuntimeGetVersion": "cuDriverGetVersion",
    "cudaGetDeviceCount": "cuDeviceGetCount",
    "cudaDeviceSynchronize": "cuCtxSynchronize",
    "cudaStreamCreateWithFlags": "cuStreamCreate",
    "cudaEventCreateWithFlags": "cuEventCreate",
    "cudaMalloc": "cuMemAlloc",
    "cudaMemsetAsync": "cuMemsetD8Async",
}
handlers.update({ours: handlers[theirs] for ours, theirs in _AS_THE_DRIVER.items()})

_host_blocks = {}


def _ask(name, *arguments):
    """The number that a handler stores through its first argument."""
    out = ctypes.c_int64()
    handlers[name](ctypes.addressof(out), *arguments)
    return out.value


def bind_context():
    """Give this thread the first GPU if it has none, as each call of the runtime does."""
    if devices.is_forked():
        raise Refusal(Result.NOT_INITIALIZED)
    devices.cuInit(0)
    if not _ask("cuCtxGetCurrent"):
        cudaSetDevice(0)


@functools.cache
def load():
    library = stand_ins.load_runtime(devices.ERRORS._replace(admit=lambda name: bind_context()))

    def follow(handle):
        library.simulator_set_current_device(devices.contexts[handle].device if handle else 0)

    devices.context_observers.append(follow)
    return library


@entry
def cudaSetDevice(device):
    devices.cuCtxSetCurrent(_ask("cuDevicePrimaryCtxRetain", device))


@entry
def cudaGetDeviceProperties(out, device):
    attribute = functools.partial(_ask, "cuDeviceGetAttribute")
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda which: attribute(which, device))
    memory = ctypes.c_size_t(_ask("cuDeviceTotalMem", device))
    load().simulator_describe_device(ctypes.c_void_p(out), devices.NAME, memory, callback)


@family("cudaGetError{}", {"Name": devices.cuGetErrorName, "String": devices.cuGetErrorString})
def _describe_error(describe, error):
    text = ctypes.c_int64()
    describe(error if error in list(Result) else Result.UNKNOWN, ctypes.addressof(text))
    return text.value


@entry
def cudaGetDriverEntryPointByVersion(name, out, version, flags, status):
    pointers = map(ctypes.c_int64, (name, out, version, flags, status))
    return ctypes.CDLL("libcuda.so.1").cuGetProcAddress_v2(*pointers)


@entry
def cudaDeviceGetStreamPriorityRange(least, greatest):
    host.integer(least).value, host.integer(greatest).value = 0, -5


@entry
def cudaStreamCreate(out):
    streams.cuStreamCreate(out, 0)


@entry
def cudaStreamCreateWithPriority(out, flags, priority):
    streams.cuStreamCreate(out, flags)


@entry
def cudaEventRecordWithFlags(event, stream, flags):
    require(flags == 0, "the simulator does not model external events")
    streams.cuEventRecord(event, stream)


@entry
def cudaFree(address):
    capture.forbid_unsafe_call()
    # Unlike the driver's manual, the runtime's promises a wait, and the libraries rely on it.
    if allocation := heap.find(address):
        devices.primary_context(allocation.device).synchronize()
    handlers["cuMemFree"](address)


@entry
def cudaHostAlloc(out, size, flags):
    block = ctypes.create_string_buffer(size)
    host.word(out).value = ctypes.addressof(block)
    _host_blocks[ctypes.addressof(block)] = block


@entry
def cudaFreeHost(address):
    require(_host_blocks.pop(address, None) is not None, "cudaHostAlloc did not give this address")


@entry
def cudaMemcpyAsync(destination, source, size, kind, stream):
    origin, target = (
        "D" if each >= host.FIRST_DEVICE_ADDRESS else "H" for each in (source, destination)
    )
    require(
        size == 0 or "D" in (origin, target), "the simulator does not model host-to-host copies"
    )
    if size:
        handlers[f"cuMemcpy{origin}to{target}Async"](destination, source, size, stream)


@entry
def cudaMemcpy(destination, source, size, kind):
    cudaMemcpyAsync(destination, source, size, kind, 0)


@entry
def cudaMemset(destination, value, size):
    handlers["cuMemsetD8Async"](destination, value, size, 0)


@entry
def cudaPointerGetAttributes(out, address):
    allocation = heap.find(address)
    # cudaPointerAttributes begins with type, device, devicePointer and hostPointer.
    kind_and_device, pointers = host.at(out, ctypes.c_int * 2), host.at(out + 8, ctypes.c_int64 * 2)
    kind_and_device[:] = (MemoryType.DEVICE, allocation.device) if allocation else (0, -2)
    pointers[:] = (address, 0) if allocation else (0, address)


@entry
def cudaStreamGetCaptureInfo(stream, status, identifier, graph, *dependencies):
    handlers["cuStreamIsCapturing"](stream, status)
    for out in filter(None, dependencies):  # The simulator does not model them.
        host.word(out).value = 0
    for out in filter(None, (identifier, graph)):
        host.word(out).value = id(streams.look_up(stream).capture)


@entry
def cudaGraphGetNodes(graph, nodes, count):
    require(not nodes, "the simulator gives only the number of a graph's nodes")
    host.word(count).value = len(graphs.graphs[graph].nodes)


@entry
def cudaGraphInstantiateWithFlags(out, graph, flags):
    # PyTorch asks that a launch free what the last one left, which here is a violation anyway.
    graphs.cuGraphInstantiate(out, graph, 0)


@entry
def cudaGraphInstantiate(out, graph, flags):
    graphs.cuGraphInstantiate(out, graph, flags)
