"""Checks that every line of a block is plain numbers, without a loop over the lines.

Each class of character becomes a mask with one bit per byte. A cursor is such a mask too, with
one bit in each line, so one NumPy operation advances all lines at once. A line that breaks the
grammar loses its cursor. The technique is that of Parabix (parallel bit streams).
"""

from collections.abc import Iterator
from functools import partial, reduce
from operator import or_
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bits: TypeAlias = NDArray[np.uint64]
_ALL_ONES = np.iinfo(np.uint64).max


def count_plain_lines(block: bytes, integers: int, reals: int) -> int | None:
    """The number of lines, if each is `integers` integers and then `reals` reals; else None.

    The block ends with a newline. Spaces or tabs separate the numbers, and may surround them.
    An integer is `-?D+` and a real is `-?(D+.?D*|.D+)([eE][+-]?D+)?`, where D is a digit.
    """
    digit, newline, blank, minus, plus, point, exponent = _masks(block)
    line_start = _step(newline)
    line_start[0] |= np.uint64(1)
    before_number = line_start | _step(blank)
    after_digit = _step(digit)
    after_number = after_digit | _step(point & after_digit)
    exponent &= after_number
    # Only a point, an exponent, the end of a number or a fault stops a cursor.
    free = digit | ((blank | minus) & before_number) | ((minus | plus) & _step(exponent))
    past_run = partial(_past_run, full_words=np.flatnonzero(free == _ALL_ONES).tolist())

    cursor = past_run(line_start, free)
    for position in range(integers + reals):
        if position:
            cursor &= blank
            cursor = past_run(cursor, free | cursor)
        for mark in (point, exponent) if position >= integers else ():
            if (at_mark := cursor & mark).view(bool).any():  # Booleans scan faster than integers.
                cursor = past_run(cursor, free | at_mark)
        cursor &= after_number
    if np.array_equal(cursor, newline) or np.array_equal(past_run(cursor, blank), newline):
        return int(np.bitwise_count(newline).sum())
    return None


def _masks(block: bytes) -> Iterator[_Bits]:
    text = np.frombuffer(block, np.uint8)
    padded_flags = np.empty(-(-text.size // 64) * 64, dtype=bool)
    padded_flags[text.size :] = False
    flags = padded_flags[: text.size]

    def packed_flags() -> _Bits:
        return np.packbits(padded_flags, bitorder="little").view("<u8")

    np.subtract(text, ord("0"), out=flags.view(np.uint8))
    np.less(flags.view(np.uint8), 10, out=flags)
    yield packed_flags()
    for characters in (b"\n", b" \t", b"-", b"+", b".", b"eE"):
        masks = []
        for character in filter(block.__contains__, characters):
            np.equal(text, character, out=flags)
            masks.append(packed_flags())
        yield reduce(or_, masks) if masks else np.zeros(padded_flags.size // 64, np.uint64)


def _step(cursor: _Bits) -> _Bits:
    moved = cursor + cursor
    moved[1:] |= cursor[:-1] >> np.uint64(63)
    return moved


def _past_run(cursor: _Bits, mask: _Bits, full_words: list[int]) -> _Bits:
    """Move each cursor past the characters of `mask`: added to a run of ones, it carries past."""
    total = cursor + mask
    carry = total < mask
    total[1:] += carry[:-1]
    # A run that fills a whole word carries again. Such runs are rare, so they go one by one.
    for word in full_words:
        if word and carry[word - 1] and not total[word]:
            carry[word] = True
            total[word + 1 : word + 2] += np.uint64(1)
    total &= ~mask
    return total
