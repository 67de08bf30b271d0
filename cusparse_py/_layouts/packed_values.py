"""The values of packed slices, in the shortest of three codings that keeps every bit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core.jit import compiled
from .packed import (
    FIELDS,
    FIRST_STEP,
    LANES,
    SPREAD_MASK,
    SPREAD_SHIFT,
    STEPS_MASK,
    Structure,
    Vector,
    aligned_empty,
    batches,
)

# One value for each step; 8-bit codes into a table, [step][lane]; the values, [step][lane].
PER_STEP, CODED, RAW = 0, 1, 2
TABLE_SIZE = 256

_HASH_BITS = 12
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Values(NamedTuple):
    coding: int
    # Masked lanes hold 0.
    stored: Vector
    # Empty unless the coding is CODED.
    table: Vector

    @property
    def nbytes(self) -> int:
        return self.stored.nbytes + self.table.nbytes


def as_words(values: Vector) -> Vector:
    """A row of unsigned words for each value, so that NaN equals itself and -0.0 is not 0.0."""
    size = min(values.itemsize, 8)
    return values.reshape(-1).view(f"u{size}").reshape(-1, values.itemsize // size)


@compiled
def _find_codes(words: Vector, places: Vector, table: Vector, codes: Vector) -> int:
    """The table's length, or -1 if the values do not fit."""
    count, last = 0, words.shape[1] - 1
    for entry in range(len(words)):
        low, high = words[entry, 0], words[entry, last]
        mixed = (np.uint64(low) * _GOLDEN_RATIO + np.uint64(high)) * _GOLDEN_RATIO
        place = np.int64(mixed >> np.uint64(64 - _HASH_BITS))
        code = places[place]
        while code >= 0 and (table[code, 0] != low or table[code, last] != high):
            place = (place + 1) & ((1 << _HASH_BITS) - 1)
            code = places[place]
        if code < 0:
            if count == TABLE_SIZE:
                return -1
            code = places[place] = count
            table[code, 0], table[code, last] = low, high
            count += 1
        codes[entry] = code
    return count


def tabulate(data: Vector) -> tuple[Vector, Vector] | None:
    """The distinct values and each entry's code, unless there are too many."""
    table, codes = np.empty(TABLE_SIZE, data.dtype), np.empty(len(data), np.uint8)
    count = _find_codes(as_words(data), np.full(1 << _HASH_BITS, -1), as_words(table), codes)
    return None if count < 0 else (table[:count], codes)


@compiled
def _deal(slices: Vector, lanes: Vector, steps: Vector, words: Vector, stored: Vector) -> bool:
    """Copies entries to their slots. With one slot a step, fails where its lanes differ."""
    is_per_step, last = len(stored) == len(steps), words.shape[1] - 1
    for index in range(len(slices)):
        fields, first = np.int64(slices[index, FIELDS]), np.int64(slices[index, FIRST_STEP])
        stride, at = 1 << (fields >> SPREAD_SHIFT & SPREAD_MASK), lanes[index, 0]
        for step in range(first, first + (fields & STEPS_MASK)):
            mask, is_set = steps[step, 0], False
            for lane in range(LANES):
                slot = np.uint64(step * LANES + lane)
                if mask >> lane & 1:
                    entry = np.uint64(at[lane])
                    low, high = words[entry, 0], words[entry, last]
                    at[lane] += stride
                    if not is_per_step:
                        stored[slot, 0], stored[slot, last] = low, high
                    elif not is_set:
                        stored[step, 0], stored[step, last], is_set = low, high, True
                    elif stored[step, 0] != low or stored[step, last] != high:
                        return False
                elif not is_per_step:
                    stored[slot, 0] = stored[slot, last] = 0
    return True


def encode_values(
    structure: Structure, indptr: Vector, data: Vector, least_coding: int = PER_STEP
) -> Values:
    def dealt(source: Vector, *slots: int) -> Vector | None:
        stored = aligned_empty((len(structure.steps), *slots), source.dtype)
        arrays = (structure.steps, as_words(source), as_words(stored))
        fits = all(_deal(*batch, *arrays) for batch in batches(structure, indptr))
        return stored if fits else None

    no_table = np.empty(0, data.dtype)
    if least_coding == PER_STEP and (stored := dealt(data)) is not None:
        return Values(PER_STEP, stored, no_table)
    coded = tabulate(data) if least_coding <= CODED else None
    table, source = coded or (no_table, data)
    stored = dealt(source, LANES)
    assert stored is not None
    return Values(CODED if coded else RAW, stored, table)
