"""GPU memory, ours or borrowed, and the streams that have work pending on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from ...._core.devices import Device
from ...._core.interface import StreamRef
from .context import Context
from .driver import call, cu
from .streams import Stream

_MOST_USERS = 16
_users: dict[int, set[Stream]] = {}


class Memory:
    """`users` are the streams that have touched it since `writer` last changed it."""

    __slots__ = ("address", "context", "is_shared", "users", "writer")
    is_ours: ClassVar[bool] = False

    def __init__(self, context: Context, address: int, writer: Stream | None) -> None:
        self.context = context
        self.address = address
        self.writer = writer
        self.users = {writer} if writer else set()
        # Set once others may have queued work on it that we cannot see.
        self.is_shared = False

    @property
    def device(self) -> Device:
        return self.context.device

    def read_on(self, stream: Stream) -> None:
        if stream in self.users:
            return
        if self.writer is not None:
            stream.wait_for(self.writer)
        if len(self.users) >= _MOST_USERS:
            # One stream stands for them all, so that short-lived streams do not pile up.
            for user in self.users:
                self.context.spare.wait_for(user)
            self._keep_only(self.context.spare)
        self.users.add(stream)

    def write_on(self, stream: Stream) -> None:
        if self.writer is stream and len(self.users) == 1 and stream in self.users:
            return
        for user in self.users:
            stream.wait_for(user)
        self._keep_only(stream)
        self.writer = stream

    def _keep_only(self, user: Stream) -> None:
        # Never empty, even for the moment in which Ctrl-C might come.
        self.users.add(user)
        self.users.intersection_update((user,))


class BorrowedMemory(Memory):
    """Another library's array. `producer` gives the stream on which that library is using it."""

    __slots__ = ("owner", "producer", "size")

    def __init__(
        self,
        context: Context,
        address: int,
        size: int,
        owner: object,
        producer: Callable[[], StreamRef | None],
    ) -> None:
        super().__init__(context, address, None)
        self.size = size
        self.owner = owner
        self.producer = producer


class OwnMemory(Memory):
    __slots__ = ("size",)
    is_ours = True

    def __init__(self, context: Context, address: int, size: int, writer: Stream) -> None:
        self.size = size
        super().__init__(context, address, writer)
        # Held from outside too, or a reference cycle could finalise those streams before us.
        _users[id(self)] = self.users

    def __del__(self) -> None:
        if hasattr(self, "is_shared") and not self.context.is_abandoned:
            context = self.context
            _users.pop(id(self), None)
            waits = self.is_shared or context.pool is None
            release = (_free, context, self.address, self.size, self.users, waits)
            if waits:
                context.discard_later(self.size, *release)
            else:
                context.discard(*release)


def _free(context: Context, address: int, size: int, users: set[Stream], waits: bool) -> None:
    if waits:
        call(cu.cuCtxSynchronize)
    if context.pool is None:
        call(cu.cuMemFree, address)
        return
    stream = context.legacy if users == {context.legacy} else context.spare
    for user in users:
        stream.wait_for(user)
    context.pool.free(address, size, stream)


def _request(context: Context, size: int, stream: Stream) -> Any:
    if context.pool is None:
        return call(cu.cuMemAlloc, size)
    return context.pool.allocate(size, stream)


def allocate(context: Context, size: int, stream: Stream) -> OwnMemory:
    """Never a null pointer, which cuSPARSE refuses in places even for empty arrays."""
    context.collect()
    size = min(max(size, 16), 2**62)
    try:
        address = _request(context, size, stream)
    except MemoryError:
        # Frees that are still queued may be all that stands in the way.
        context.collect(everything=True)
        call(cu.cuCtxSynchronize)
        context.holder.release_finished()
        try:
            address = _request(context, size, stream)
        except MemoryError:
            raise MemoryError(f"{context.device} cannot allocate {size:,} more bytes") from None
    return OwnMemory(context, int(address), size, stream)
