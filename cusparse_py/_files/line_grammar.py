"""Checks that every line of a block is plain numbers, at gigabytes a second.

Each class of character becomes a mask with one bit per byte. A cursor is such a mask too, with
one bit in each line, so one NumPy operation advances all lines at once. A line that breaks the
grammar loses its cursor. The technique is that of Parabix (parallel bit streams).
"""

from functools import reduce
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
    masks = _Masks(block)
    if not np.array_equal(masks.ends_of_plain_lines(integers, reals), masks.newline):
        return None
    return int(np.bitwise_count(masks.newline).sum())


class _Masks:
    def __init__(self, block: bytes) -> None:
        text = np.frombuffer(block, np.uint8)
        padded_flags = np.zeros(-(-text.size // 64) * 64, dtype=bool)
        flags = padded_flags[: text.size]

        def packed_flags() -> _Bits:
            return np.packbits(padded_flags, bitorder="little").view("<u8")

        def mask_of(characters: bytes) -> _Bits:
            masks = []
            for character in filter(block.__contains__, characters):
                np.equal(text, character, out=flags)
                masks.append(packed_flags())
            return reduce(or_, masks) if masks else np.zeros_like(self.digit)

        np.subtract(text, ord("0"), out=flags.view(np.uint8))
        np.less(flags.view(np.uint8), 10, out=flags)
        self.digit = packed_flags()
        self.newline = mask_of(b"\n")
        self.blank = mask_of(b" \t")
        self.minus = mask_of(b"-")
        self.plus = mask_of(b"+")
        self.point = mask_of(b".")
        self.exponent = mask_of(b"eE")

    def ends_of_plain_lines(self, integers: int, reals: int) -> _Bits:
        cursor = _step(self.newline)
        cursor[0] |= np.uint64(1)
        cursor = self._past_any_blanks(cursor)
        for position in range(integers + reals):
            if position:
                cursor = self._past_any_blanks(_step(cursor & self.blank))
            cursor = _past_optional(cursor, self.minus)
            cursor = self._past_digits(cursor) if position < integers else self._past_real(cursor)
        return self._past_any_blanks(cursor) & self.newline

    def _past_any_blanks(self, cursor: _Bits) -> _Bits:
        return _past_run(cursor, self.blank) if _any(cursor & self.blank) else cursor

    def _past_digits(self, cursor: _Bits) -> _Bits:
        return _past_run(cursor & self.digit, self.digit)

    def _past_real(self, cursor: _Bits) -> _Bits:
        after_whole_part = _past_optional(self._past_digits(cursor), self.point)
        after_leading_point = _step(cursor & self.point) & self.digit
        cursor = _past_run(after_whole_part | after_leading_point, self.digit)
        at_exponent = cursor & self.exponent
        if not _any(at_exponent):
            return cursor
        after_sign = _past_optional(_step(at_exponent), self.minus | self.plus)
        return (cursor ^ at_exponent) | self._past_digits(after_sign)


def _any(bits: _Bits) -> bool:
    # NumPy scans booleans much faster than integers.
    return bool(bits.view(bool).any())


def _step(cursor: _Bits) -> _Bits:
    moved = cursor + cursor
    moved[1:] |= cursor[:-1] >> np.uint64(63)
    return moved


def _past_optional(cursor: _Bits, mask: _Bits) -> _Bits:
    present = cursor & mask
    return (cursor ^ present) | _step(present) if _any(present) else cursor


def _past_run(cursor: _Bits, mask: _Bits) -> _Bits:
    """Move each cursor past the characters of `mask`: added to a run of ones, it carries past."""
    total = cursor + mask
    carry = total[:-1] < mask[:-1]
    total[1:] += carry
    # A run that fills a whole word carries again. Such runs are rare, so they go one by one.
    carry &= total[1:] == 0
    for word in np.flatnonzero(carry) + 2:
        while total[word] == _ALL_ONES:
            total[word] = 0
            word += 1
        total[word] += np.uint64(1)
    total &= ~mask
    return total
