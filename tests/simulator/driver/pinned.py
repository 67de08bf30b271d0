"""Pinned host memory, with which copies are still under way when their calls return."""

import numpy as np

from .. import host
from ..dispatch import entry
from ..errors import require
from ..memory import POISON
from ..objects import Table
from . import capture, streams
from .devices import current_context

_buffers = Table("pinned memory")
# Each copy's place in its stream, its host address, and what to do once the host has waited.
_pending = []


def holds(address, size):
    return any(a <= address <= a + len(array) - size for a, array in _buffers.live.items())


def write_later(address, contents, stream):
    target, arriving = host.buffer(address, len(contents)), contents.copy()
    target[:] = POISON
    _pending.append((stream.mark(), address, lambda: np.copyto(target, arriving)))


def read_later(address, size, stream):
    source = host.buffer(address, size)
    before = source.tobytes()
    message = "missing wait: pinned memory changed under a pending copy"
    _pending.append((stream.mark(), address, lambda: require(source.tobytes() == before, message)))


def _finish_copies():
    for copy in [copy for copy in _pending if copy[0].is_reached()]:
        _pending.remove(copy)
        copy[2]()


streams.after_synchronizing.append(_finish_copies)


@entry
def cuMemHostAlloc(out, size, flags):
    current_context()
    capture.forbid_unsafe_call()
    require(
        size > 0 and not flags, "the simulator models only plain pinned memory, and not 0 bytes"
    )
    array = np.full(size, POISON, np.uint8)
    _buffers.live[array.ctypes.data] = array
    host.word(out).value = array.ctypes.data


@entry
def cuMemFreeHost(address):
    capture.forbid_unsafe_call()
    end = address + len(_buffers[address])
    is_in_use = any(address <= start < end for _, start, _ in _pending)
    require(not is_in_use, "missing wait: a pending copy still uses this pinned memory")
    _buffers.destroy(address)
