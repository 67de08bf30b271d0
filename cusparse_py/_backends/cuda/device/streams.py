"""Order between streams, and holding other libraries' arrays until our work on them ends."""

from __future__ import annotations

import collections
from typing import TYPE_CHECKING, Any, NamedTuple

from .driver import call, cu, fail

if TYPE_CHECKING:
    from .context import Context

LEGACY, PER_THREAD = 1, 2

_NOT_READY = cu.CUresult.CUDA_ERROR_NOT_READY
_NOT_CAPTURING = cu.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE


def new_event() -> Any:
    return call(cu.cuEventCreate, cu.CUevent_flags.CU_EVENT_DISABLE_TIMING)


def is_capturing(stream: Any) -> bool:
    return bool(call(cu.cuStreamIsCapturing, stream) != _NOT_CAPTURING)


class Stream:
    """A stream, and an event that stands for our last work on it.

    A caller may destroy its stream once our call returns. So we record the event before returning,
    and later wait on the event alone. Permanent streams are spared that: they record when asked.
    """

    __slots__ = ("__weakref__", "context", "event", "handle", "is_open", "owner", "raw")

    def __init__(self, context: Context, handle: int, permanent: bool) -> None:
        self.context = context
        self.handle = handle
        self.raw = cu.CUstream(handle)
        self.is_open = permanent
        self.owner: object = None
        self.event = new_event()

    def mark(self) -> None:
        call(cu.cuEventRecord, self.event, self.raw)

    def wait_for(self, other: Stream) -> None:
        if other is not self:
            if other.is_open:
                other.mark()
            call(cu.cuStreamWaitEvent, self.raw, other.event, 0)

    def __del__(self) -> None:
        if hasattr(self, "event"):
            self.context.discard(call, cu.cuEventDestroy, self.event)


# By address: the object that owns the memory, and its size in bytes.
Loans = dict[int, tuple[object, int]]


class _Hold(NamedTuple):
    event: Any
    stream: Stream
    loans: Loans


class Holder:
    """Keeps borrowed arrays alive, so that their library cannot recycle them under queued work."""

    # A host that runs far ahead of the GPU must not pin every vector that its loop has dropped.
    MOST_BYTES, MOST_HOLDS, FEWEST_HOLDS = 2**30, 256, 2

    def __init__(self) -> None:
        self._holds: collections.deque[_Hold] = collections.deque()
        self._spare_events: list[Any] = []
        self._counts: dict[int, int] = {}
        self._bytes = 0

    def hold(self, stream: Stream, loans: Loans) -> None:
        holds = self._holds
        if holds and holds[-1].stream is stream and holds[-1].loans.keys() == loans.keys():
            call(cu.cuEventRecord, holds[-1].event, stream.raw)
            return
        if not self._spare_events:
            self._spare_events.append(new_event())
        call(cu.cuEventRecord, self._spare_events[-1], stream.raw)
        holds.append(_Hold(self._spare_events.pop(), stream, loans))
        for address, (_, size) in loans.items():
            count = self._counts[address] = self._counts.get(address, 0) + 1
            self._bytes += size if count == 1 else 0
        self.release_finished(keep=1)

    def release_finished(self, keep: int = 0) -> None:
        holds = self._holds
        while len(holds) > keep:
            too_much = self._bytes > self.MOST_BYTES and len(holds) > self.FEWEST_HOLDS
            ask = cu.cuEventSynchronize if too_much or len(holds) > self.MOST_HOLDS else None
            (status,) = (ask or cu.cuEventQuery)(holds[0].event)
            if status == _NOT_READY:
                return
            if status:
                raise fail(status, "waiting for an event")
            event, _, loans = holds.popleft()
            self._spare_events.append(event)
            for address, (_, size) in loans.items():
                # It is missing if Ctrl-C came before `hold` had counted it.
                if (count := self._counts.pop(address, 1)) > 1:
                    self._counts[address] = count - 1
                else:
                    self._bytes -= size
        if len(holds) <= 1:
            # Views of one address can differ in size, so the running sum can drift.
            self._bytes = sum(size for hold in holds for _, size in hold.loans.values())
