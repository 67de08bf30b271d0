"""Shares a kernel's blocks with helper threads, which spin for a moment after each product.

Waking a thread takes longer than a product of 10^5 entries, and a solver's next product comes soon.
The caller posts a job on one board and takes blocks itself, so it never waits for a helper that has
not begun. All of that is machine code, which neither the GIL nor an interrupt can hold up.
"""

from __future__ import annotations

import contextlib
import math
import os
import platform
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...._layouts.packed import Vector, aligned_empty
from .. import threads
from .codegen import INT32, INT64, Code, inner, kernel, operation, specialised

# Multiplications that repay a helper who is awake, and those in one block.
WORK_PER_HELPER, _WORK_PER_BLOCK = 6_000, 4_000
_MOST_BLOCKS = 32
# A helper yields the processor after each round of looks, and sleeps after about 0.3 ms.
_LOOKS, _ROUNDS, _SOON_SECONDS = 128, 100, 5e-4
_TEAM_SECONDS, _LIMIT_SECONDS = 2.5e-4, 5e-3

# The board's words, in groups that share no cache line. _DONE is `failures << 32 | blocks`, and
# each seat has `threads << 32 | its blocks left`.
_LINE, _MOST_THREADS = 16, 256
_FUNCTION, _FRAME, _EACH, _BACKWARDS = range(4)
_DONE, _BUSY, _SEATS = _LINE, 2 * _LINE, 3 * _LINE
_LOW = 2**32 - 1

# The board, and the number of threads, and the blocks of each.
Team = tuple[Vector, int, int]

_BLOCK_FUNCTION = ir.FunctionType(INT64, [INT64] * 4)
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


@operation(lambda board, word: types.int64)
def _read(code: Code) -> Any:
    return code.builder.load_atomic(code.address(0, code.integer(1), INT64), "acquire", 8)


@operation(lambda board, word, value: types.none)
def _write(code: Code) -> None:
    code.builder.store_atomic(
        code.integer(2), code.address(0, code.integer(1), INT64), "release", 8
    )


@operation(lambda board, word, value: types.none)
def _increase(code: Code) -> None:
    address = code.address(0, code.integer(1), INT64)
    code.builder.atomic_rmw("add", address, code.integer(2), "acq_rel")


@operation(lambda board, word, old, new: types.boolean)
def _replace(code: Code) -> Any:
    address = code.address(0, code.integer(1), INT64)
    outcome = code.builder.cmpxchg(address, code.integer(2), code.integer(3), "acq_rel", "acquire")
    return code.builder.extract_value(outcome, 1)


@operation(lambda looks: types.none)
def _idle(code: Code) -> None:
    builder = code.builder
    if _IS_X86:
        code.call("llvm.x86.sse2.pause", ir.VoidType())
    with builder.if_then(cgutils.is_null(builder, builder.urem(code.integer(0), INT64(_LOOKS)))):
        code.call("SwitchToThread" if os.name == "nt" else "sched_yield", INT32)


def _addresses(function: Any, code: Code) -> Any:
    """Of a C function that runs one block, and of its arguments on the caller's stack."""
    context, kinds = code.context, (code.kinds[0], types.int64, types.int64, types.int64)
    function.compile(kinds)
    callee = function.overloads[kinds]
    context.add_linking_libs([callee.library])
    frame = cgutils.alloca_once_value(code.builder, code.arguments[0])
    entry = ir.Function(code.builder.module, _BLOCK_FUNCTION, f"block.{callee.fndesc.mangled_name}")
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    given = [builder.load(builder.inttoptr(entry.args[0], frame.type)), *entry.args[1:]]
    status, _ = context.call_internal_no_propagate(builder, callee.fndesc, callee.signature, given)
    builder.ret(builder.zext(status.is_error, INT64))
    addresses = [code.builder.ptrtoint(pointer, INT64) for pointer in (entry, frame)]
    return context.make_tuple(code.builder, code.result, addresses)


def job(block_function: Callable[[Any, int, int, int], None]) -> Any:
    """Decorates `function(arguments, block, blocks, seat)`. The caller's seat is 0.

    A kernel then runs all blocks with `share(function(arguments), team)`.
    """
    function = inner(block_function)

    @operation(lambda arguments: types.UniTuple(types.int64, 2))
    def addresses(code: Code) -> Any:
        return _addresses(function, code)

    return addresses


@operation(lambda function, frame, block, blocks, seat: types.int64)
def _run_block(code: Code) -> Any:
    """1 if the block raised an error, and else 0."""
    function = code.builder.inttoptr(code.integer(0), _BLOCK_FUNCTION.as_pointer())
    return code.builder.call(function, [code.integer(place) for place in range(1, 5)])


@inner
def _take_blocks(board: Vector, seat: int, count: int) -> None:
    """Its own first, so that a core meets the same rows in each product, and then the others'."""
    for other in range(seat, seat + count):
        word, done = _SEATS + other % count * _LINE, 0
        while True:
            state = _read(board, word)
            if not state & _LOW or seat >= state >> 32:
                break
            # The job stays on the board until the blocks taken are counted as done.
            if _replace(board, word, state, state - 1):
                each, blocks = board[_EACH], board[_EACH] * (state >> 32)
                left = state & _LOW
                block = other % count * each + (left - 1 if board[_BACKWARDS] else each - left)
                done += _run_block(board[_FUNCTION], board[_FRAME], block, blocks, seat) << 32 | 1
        if done:
            _increase(board, _DONE, done)


@inner
def share(addresses: tuple[int, int], team: Team) -> None:
    """Runs every block of a job. While another caller has the helpers, this one works alone."""
    (function, frame), (board, count, each) = addresses, team
    if count > 1 and _replace(board, _BUSY, 0, 1):
        board[_FUNCTION], board[_FRAME], board[_EACH], board[_DONE] = function, frame, each, 0
        # Each product begins where the last ended, with what is still in the cache.
        board[_BACKWARDS] ^= 1
        for seat in range(count):
            _write(board, _SEATS + seat * _LINE, count << 32 | each)
        _take_blocks(board, np.int64(0), count)
        looks = 0
        while _read(board, _DONE) & _LOW < count * each:
            looks += 1
            _idle(looks)
        failures = board[_DONE] >> 32
        _write(board, _BUSY, 0)
    else:
        failures = _run_block(function, frame, 0, 1, 0)
    if failures:
        raise IndexError("a kernel's index is out of bounds")


@kernel
def _help(board: Vector, seat: int) -> None:
    looks = 0
    while looks < _LOOKS * _ROUNDS:
        state = _read(board, _SEATS + seat * _LINE)
        if state & _LOW:
            _take_blocks(board, seat, state >> 32)
            looks = 0
        looks += 1
        _idle(looks)


def _serve(bell: threading.Lock, help_out: Callable[..., None], board: Vector, seat: int) -> None:
    while bell.acquire():
        help_out(board, seat)


class _Crew:
    def __init__(self) -> None:
        self.forget_helpers()

    def forget_helpers(self) -> None:
        self._board = aligned_empty((_SEATS + _MOST_THREADS * _LINE,), np.int64)
        self._board.fill(0)
        self.alone = (self._board, 1, 1)
        self._bells: dict[int, threading.Lock] = {}
        self._limit, self._limit_read, self._last_job = 1, -math.inf, -math.inf

    def _hire(self, seat: int) -> None:
        bell, help_out = threading.Lock(), specialised(_help, self._board, seat)
        if self._bells.setdefault(seat, bell) is bell:
            arguments = (bell, help_out, self._board, seat)
            # The interpreter may be exiting, or the process may have no more threads.
            with contextlib.suppress(RuntimeError):
                threading.Thread(None, _serve, "cusparse_py", arguments, daemon=True).start()

    def team(self, work: int) -> tuple[Team, float]:
        """Wakes the helpers. Also gives the `perf_counter` until which the same team will serve."""
        if work < 2 * WORK_PER_HELPER:
            return self.alone, math.inf
        now = time.perf_counter()
        is_soon, self._last_job = now - self._last_job < _SOON_SECONDS, now
        count = work // (WORK_PER_HELPER if is_soon else threads.WORK_PER_THREAD)
        # Reading the limit takes as long as a small product, so a tight loop seldom does.
        if count > 1 and not (is_soon and now - self._limit_read < _LIMIT_SECONDS):
            self._limit, self._limit_read = min(threads.thread_limit(), _MOST_THREADS), now
        count = min(count, self._limit)
        until = now + _TEAM_SECONDS * is_soon
        if count < 2:
            return self.alone, until
        for seat in range(1, count):
            if (bell := self._bells.get(seat)) is None:
                self._hire(seat)
            elif bell.locked():
                with contextlib.suppress(RuntimeError):  # Another caller rang first.
                    bell.release()
        return (self._board, count, min(work // (count * _WORK_PER_BLOCK) + 1, _MOST_BLOCKS)), until


crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=crew.forget_helpers)
