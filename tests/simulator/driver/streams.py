"""Streams and events, and the submission of work."""

import ctypes
import dataclasses
import threading
from typing import NamedTuple

from .. import dispatch, host
from ..dispatch import entry
from ..errors import Refusal, require
from ..memory import Task
from ..objects import Table
from ..timeline import Context, Mark, Stream
from . import capture
from .devices import current_context
from .enums import EventFlag, Result, StreamFlag

LEGACY_HANDLES = (0, 1)
PER_THREAD_HANDLE = 2

streams = Table("stream", Result.INVALID_HANDLE)
events = Table("event", Result.INVALID_HANDLE)
after_synchronizing = []


class _Thread(threading.local):
    def __init__(self):
        self.streams = {}


_thread = _Thread()


def look_up(handle):
    if handle in LEGACY_HANDLES:
        return current_context().legacy
    if handle != PER_THREAD_HANDLE:
        return streams[handle]
    context = current_context()
    if context not in _thread.streams:
        name = f"the default stream of thread {threading.get_ident():#x}"
        _thread.streams[context] = Stream(context, name, blocking=True)
    return _thread.streams[context]


def use(handle):
    """The stream that `handle` names, for an operation on it."""
    stream = look_up(handle)
    if blocker := capture.blocking_legacy(stream):
        message = "the legacy stream was used while a blocking stream is being captured"
        blocker.invalidate(message, Result.STREAM_CAPTURE_IMPLICIT)
    return stream


class Node(NamedTuple):
    name: str
    work: object
    nanoseconds: int

    def run(self, stream):
        stream.advance(self.nanoseconds)
        self.work(Task(stream, self.name))


def submit(stream, work, milliseconds=0.001):
    """Call `work(task)` as the stream's next operation, or at each launch if it is captured."""
    node = Node(dispatch.current_call, work, round(milliseconds * 1e6))
    if stream.capture:
        stream.capture.add(stream, node)
    else:
        node.run(stream)


def begin_uncapturable(stream):
    """The task of an operation that hands a result to the host."""
    capture.forbid_on(stream)
    stream.advance()
    return Task(stream, dispatch.current_call)


@entry
def cuStreamCreate(out, flags):
    require(flags in list(StreamFlag), f"unknown flags {flags}")
    stream = Stream(current_context(), "", blocking=flags != StreamFlag.NON_BLOCKING)
    stream.name = f"stream {streams.create(out, stream):#x}"


@entry
def cuStreamDestroy(handle):
    capture.forbid_on(streams[handle])
    streams.destroy(handle)


@entry
def cuStreamGetCtx(handle, out):
    host.word(out).value = look_up(handle).context.handle


def _observed_stream(handle):
    stream = use(handle)
    capture.forbid_on(stream)
    capture.forbid_unsafe_call()
    return stream


def _poll(mark):
    if not mark.is_reached():
        raise Refusal(Result.NOT_READY)
    mark.wait_on_host()


def _synchronized():
    for observer in after_synchronizing:
        observer()


@entry
def cuStreamSynchronize(handle):
    _observed_stream(handle).synchronize()
    _synchronized()


@entry
def cuStreamQuery(handle):
    _poll(_observed_stream(handle).mark())


@entry
def cuCtxSynchronize():
    context = current_context()
    capture.forbid_in(context)
    context.synchronize()
    _synchronized()


class _CapturedMark(NamedTuple):
    capture: capture.Capture
    nodes: frozenset


@dataclasses.dataclass
class _Event:
    context: Context
    is_timed: bool
    mark: Mark | _CapturedMark | None = None


@entry
def cuEventCreate(out, flags):
    require(not flags & ~(EventFlag.BLOCKING_SYNC | EventFlag.DISABLE_TIMING), "unknown flags")
    events.create(out, _Event(current_context(), not flags & EventFlag.DISABLE_TIMING))


@entry
def cuEventDestroy(handle):
    events.destroy(handle)


@entry
def cuEventRecord(handle, stream_handle):
    event, stream = events[handle], use(stream_handle)
    same = event.context is stream.context
    require(same, "the event and the stream belong to different GPUs", Result.INVALID_HANDLE)
    if stream.capture:
        stream.capture.check_valid()
        event.mark = _CapturedMark(stream.capture, frozenset(stream.capture.followed[stream]))
    else:
        stream.advance(0)
        event.mark = stream.mark()


@entry
def cuStreamWaitEvent(stream_handle, handle, flags):
    require(flags == 0, "the simulator does not model external waits")
    stream, mark = use(stream_handle), events[handle].mark
    if isinstance(mark, _CapturedMark):
        _join_capture(stream, mark)
    elif mark and stream.capture:
        message = "a captured stream cannot wait for an event recorded outside the capture"
        stream.capture.invalidate(message, Result.STREAM_CAPTURE_ISOLATION)
    elif mark:
        stream.wait(mark)
        stream.advance(0)


def _join_capture(stream, mark):
    require(mark.capture in capture.active, "the event was recorded in a capture that has ended")
    if stream is stream.context.legacy:
        message = "the legacy stream cannot join a capture"
        mark.capture.invalidate(message, Result.STREAM_CAPTURE_IMPLICIT)
    if stream.capture not in (None, mark.capture):
        stream.capture.invalidate("two captures cannot be merged", Result.STREAM_CAPTURE_MERGE)
    mark.capture.join(stream, mark.nodes)


def _observed_mark(handle):
    mark = events[handle].mark
    if isinstance(mark, _CapturedMark):
        mark.capture.invalidate("the event was last recorded in a capture", Result.CAPTURED_EVENT)
    capture.forbid_unsafe_call()
    return mark


@entry
def cuEventQuery(handle):
    if mark := _observed_mark(handle):
        _poll(mark)


@entry
def cuEventSynchronize(handle):
    if mark := _observed_mark(handle):
        mark.wait_on_host()
    _synchronized()


@entry
def cuEventElapsedTime(out, start, end):
    times = []
    for handle in (start, end):
        mark = _observed_mark(handle)
        usable = mark and events[handle].is_timed
        require(usable, "the event was not recorded, or has timing off", Result.INVALID_HANDLE)
        _poll(mark)
        times.append(mark.time)
    host.at(out, ctypes.c_float).value = (times[1] - times[0]) / 1e6
