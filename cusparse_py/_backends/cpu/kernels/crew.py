"""Shares a kernel's blocks with helper threads, which spin for a moment after each product.

Waking a thread takes longer than a product of 10^5 entries, and a solver's next product comes soon.
The caller posts a job on one board and takes blocks itself, so it never waits for a helper that has
not begun. All of that is machine code, which neither the GIL nor an interrupt can hold up.
"""

from __future__ import annotations

import contextlib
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

# Multiplications that repay a helper who is awake, and those in one block of a long job.
WORK_PER_HELPER, _WORK_PER_BLOCK = 6_000, 200_000
# A helper yields the processor after each round of looks, and sleeps after about 0.3 ms.
_LOOKS, _ROUNDS, _SOON_SECONDS = 16, 300, 5e-4
_LIMIT_SECONDS = 1e-3

# The board's words. _OPEN is `threads << 32 | blocks left`, and _DONE is `failures << 32 | blocks`.
_OPEN, _FUNCTION, _FRAME, _BLOCKS, _DONE, _BUSY, _WORDS = 0, 1, 2, 3, 8, 16, 24
_LOW = 2**32 - 1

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
def _take_blocks(board: Vector, seat: int) -> bool:
    """Whether there were any. A job stays on the board until the blocks taken are done."""
    found = False
    while True:
        state = _read(board, _OPEN)
        if not state & _LOW or seat >= state >> 32:
            return found
        if _replace(board, _OPEN, state, state - 1):
            blocks, found = board[_BLOCKS], True
            block = blocks - (state & _LOW)
            failed = _run_block(board[_FUNCTION], board[_FRAME], block, blocks, seat)
            _increase(board, _DONE, failed << 32 | 1)


@inner
def share(addresses: tuple[int, int], team: tuple[Vector, int, int]) -> None:
    """Runs every block of a job. While another caller has the helpers, this one works alone."""
    (function, frame), (board, count, blocks), failures = addresses, team, 0
    if count > 1 and _replace(board, _BUSY, 0, 1):
        board[_FUNCTION], board[_FRAME], board[_BLOCKS], board[_DONE] = function, frame, blocks, 0
        # The caller keeps the first block, so that each core meets the same rows every time.
        _write(board, _OPEN, count << 32 | (blocks - 1))
        failures, looks = _run_block(function, frame, 0, blocks, 0), 0
        _take_blocks(board, np.int64(0))
        while _read(board, _DONE) & _LOW < blocks - 1:
            looks += 1
            _idle(looks)
        failures += board[_DONE] >> 32
        _write(board, _BUSY, 0)
    else:
        for block in range(blocks):
            failures += _run_block(function, frame, block, blocks, 0)
    if failures:
        raise IndexError("a kernel's index is out of bounds")


@kernel
def _help(board: Vector, seat: int) -> None:
    looks = 0
    while looks < _LOOKS * _ROUNDS:
        looks = 1 if _take_blocks(board, seat) else looks + 1
        _idle(looks)


def _serve(bell: threading.Lock, help_out: Callable[..., None], board: Vector, seat: int) -> None:
    while bell.acquire():
        help_out(board, seat)


class _Crew:
    def __init__(self) -> None:
        self.forget_helpers()

    def forget_helpers(self) -> None:
        self._board = aligned_empty((_WORDS,), np.int64)
        self._board.fill(0)
        self.alone = (self._board, 1, 1)
        self._bells: dict[int, threading.Lock] = {}
        self._limit, self._limit_read, self._last_job = 1, -np.inf, -np.inf

    def _hire(self, seat: int) -> None:
        bell, help_out = threading.Lock(), specialised(_help, self._board, seat)
        if self._bells.setdefault(seat, bell) is bell:
            arguments = (bell, help_out, self._board, seat)
            # The interpreter may be exiting, or the process may have no more threads.
            with contextlib.suppress(RuntimeError):
                threading.Thread(None, _serve, "cusparse_py", arguments, daemon=True).start()

    def team(self, work: int) -> tuple[Vector, int, int]:
        """The board, and the numbers of threads and of blocks, for `share`. Wakes the helpers."""
        if work < 2 * WORK_PER_HELPER:
            return self.alone
        now = time.perf_counter()
        is_soon, self._last_job = now - self._last_job < _SOON_SECONDS, now
        if now - self._limit_read > _LIMIT_SECONDS:
            self._limit, self._limit_read = threads.thread_limit(), now
        count = min(self._limit, work // (WORK_PER_HELPER if is_soon else threads.WORK_PER_THREAD))
        if count < 2:
            return self.alone
        for seat in range(1, count):
            if (bell := self._bells.get(seat)) is None:
                self._hire(seat)
            elif bell.locked():
                with contextlib.suppress(RuntimeError):  # Another caller rang first.
                    bell.release()
        return self._board, count, count * (work // (count * _WORK_PER_BLOCK) or 1)


crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=crew.forget_helpers)
