"""Runs kernels that release the GIL on row blocks of equal work."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .limits import thread_limit as thread_limit

# Multiplications that repay waking a thread.
WORK_PER_THREAD = 150_000
_WORK_PER_BLOCK = 400_000

Result = TypeVar("Result")
Blocks = Sequence[tuple[int, int]]


def threads_for(work: int) -> int:
    return 1 if work < 2 * WORK_PER_THREAD else min(thread_limit(), work // WORK_PER_THREAD)


def row_blocks(indptr: NDArray[Any], count: int) -> list[tuple[int, int]]:
    """Up to `count` ranges that cover all rows, with about the same number of entries."""
    rows = len(indptr) - 1
    if count <= 1:
        return [(0, rows)]
    # Targets of indptr's own type, or NumPy would convert all of indptr to compare.
    targets = np.array([int(indptr[-1]) * part // count for part in range(1, count)], indptr.dtype)
    return list(itertools.pairwise(sorted({0, *indptr.searchsorted(targets).tolist(), rows})))


class _Job:
    """Blocks that threads take in turn. A worker holds a seat while it does."""

    __slots__ = ("error", "function", "pending", "results", "seats")

    def __init__(self, function: Callable[[int, int], Any], blocks: Blocks, workers: int) -> None:
        self.function: Any = function
        self.pending = collections.deque(enumerate(blocks))
        self.results: list[Any] = [None] * len(blocks)
        self.error: BaseException | None = None
        self.seats = [threading.RLock() for _ in range(workers)]

    def take_blocks(self) -> None:
        while self.pending:
            try:
                number, block = self.pending.popleft()
            except IndexError:
                return
            self.results[number] = self.function(*block)

    def join(self, seat: threading.RLock) -> None:
        if seat.acquire(blocking=False):
            try:
                self.take_blocks()
            except BaseException as error:
                self.error = error
                self.pending.clear()
            seat.release()

    def end(self) -> None:
        """Wait for the workers that have begun, and keep out the rest. It can be repeated."""
        self.pending.clear()
        for seat in self.seats:
            seat.acquire()
        # A worker keeps its last job until the next, which must not keep the arrays.
        self.function, self.results = None, []


class _Pool:
    """The caller runs whatever no worker has begun, so a busy or absent worker never blocks it.

    ThreadPoolExecutor takes longer over each dispatch, refuses work once the interpreter begins to
    exit, and can be left holding its own locks by Ctrl-C.
    """

    def __init__(self) -> None:
        self.forget_workers()

    def forget_workers(self) -> None:
        self._offers: queue.SimpleQueue[tuple[_Job, threading.RLock]] = queue.SimpleQueue()
        self._workers = 0

    def _serve(self) -> None:
        while True:
            _Job.join(*self._offers.get())

    def offer(self, job: _Job) -> None:
        # No lock: callers that race here start a spare worker at worst.
        while self._workers < len(job.seats):
            try:
                threading.Thread(target=self._serve, name="cusparse_py", daemon=True).start()
            except RuntimeError:
                break  # The interpreter is exiting, or the process may have no more threads.
            self._workers += 1
        for seat in job.seats[: self._workers]:
            self._offers.put((job, seat))


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget_workers)


def _run(function: Callable[[int, int], Result], blocks: Blocks, threads: int) -> list[Result]:
    job = _Job(function, blocks, threads - 1)
    results = job.results
    try:
        _pool.offer(job)
        job.take_blocks()
        job.end()
    except BaseException:
        # No worker may write once the caller has control again, however often Ctrl-C is pressed.
        while job.function is not None:
            with contextlib.suppress(KeyboardInterrupt):
                job.end()
        raise
    if job.error is not None:
        try:
            raise job.error
        finally:
            job.error = None
    return results


def map_blocks(function: Callable[[int, int], Result], blocks: Blocks) -> list[Result]:
    """A thread for each block. Whether it returns or raises, all have stopped."""
    return [function(*blocks[0])] if len(blocks) == 1 else _run(function, blocks, len(blocks))


def share_evenly(function: Callable[[slice], object], count: int, work: int) -> None:
    """Each thread takes an equal part of `count` elements."""
    threads = threads_for(work)
    edges = [count * part // threads for part in range(threads + 1)]
    map_blocks(lambda start, stop: function(slice(start, stop)), list(itertools.pairwise(edges)))


def share_rows(function: Callable[[int, int], object], indptr: NDArray[Any], work: int) -> None:
    """Threads take blocks in turn, so a slow core does less, and a block's output stays cached."""
    threads = threads_for(work)
    if threads == 1:
        function(0, len(indptr) - 1)
        return
    count = threads * max(work // (threads * _WORK_PER_BLOCK), 1)
    _run(function, row_blocks(indptr, count), threads)
