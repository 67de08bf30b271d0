"""SpMV on packed slices, with a slice's 32 sums in registers."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...._core.csr import Csr
from ...._layouts import packed
from ...._layouts.packed import FIELDS, FIRST_STEP, FIRST_UNIT, LANES, POSITION, Structure, Vector
from ...._layouts.packed_values import encode_values
from . import simd
from .codegen import kernel
from .crew import job, share
from .filled import CACHED_BYTES, Filled
from .results import update

_ALL_LANES = -1
_STEPS_AHEAD = 8
_MOST_BOUNDS = 4096


@job
def _multiply_block(arguments: Any, block: int, blocks: int, seat: int) -> None:
    (bounds, slices, steps, narrow, wide, rows, cuts, values, ahead), x, y, alpha, beta = arguments
    (places, stored, table), (cut_rows, is_last_piece) = values, cuts
    room, one, sums = simd.on_stack(y, LANES), simd.zeros(y, 1), simd.zeros(y, LANES)
    start = bounds[(len(bounds) - 1) * block // blocks]
    stop = bounds[(len(bounds) - 1) * (block + 1) // blocks]
    for index in range(np.uint64(start), np.uint64(stop)):
        fields, position = np.int64(slices[index, FIELDS]), np.uint64(slices[index, POSITION])
        coding = fields >> packed.CODING_SHIFT & packed.CODING_MASK
        first, unit = np.uint64(slices[index, FIRST_STEP]), np.int64(slices[index, FIRST_UNIT])
        last = first + np.uint64(fields & packed.STEPS_MASK)
        # A loop for each coding, since a branch around the loads would push sums out of registers.
        if coding == packed.DIAGONAL:
            for step in range(first, last):
                mask, base, at = steps[step, 0], steps[step, 1], LANES * np.int64(places[step])
                if ahead:
                    simd.prefetch(stored, at + LANES * ahead, LANES)
                if mask == _ALL_LANES:
                    factors = simd.load_values(sums, stored, table, at)
                    sums = simd.add_product(sums, factors, simd.load(sums, x, base))
                else:
                    part = simd.load_masked(sums, x, base, mask)
                    factors = simd.load_values(sums, stored, table, at)
                    sums = simd.select(mask, simd.add_product(sums, factors, part), sums)
        elif coding == packed.NARROW:
            for step in range(first, last):
                at = LANES * np.int64(places[step])
                if ahead:
                    simd.prefetch(stored, at + LANES * ahead, LANES)
                    simd.prefetch(narrow, LANES * (unit + ahead), LANES)
                part = simd.gather(sums, x, steps[step, 1], narrow, LANES * unit)
                factors = simd.load_values(sums, stored, table, at)
                sums = simd.select(steps[step, 0], simd.add_product(sums, factors, part), sums)
                unit += 1
        else:
            for step in range(first, last):
                at = LANES * np.int64(places[step])
                if ahead:
                    simd.prefetch(stored, at + LANES * ahead, LANES)
                    simd.prefetch(wide, LANES // 2 * unit + LANES * ahead, LANES)
                part = simd.gather(sums, x, 0, wide, LANES // 2 * unit)
                factors = simd.load_values(sums, stored, table, at)
                sums = simd.select(steps[step, 0], simd.add_product(sums, factors, part), sums)
                unit += 2
        is_piece, count = (
            fields >> packed.PIECE_SHIFT,
            fields >> packed.ROWS_SHIFT & packed.ROWS_MASK,
        )
        if is_piece and not is_last_piece[position]:
            continue
        if count == LANES and not len(rows):
            update(y, np.int64(position), simd.scaled(sums, alpha), beta)
        else:
            for _ in range(fields >> packed.SPREAD_SHIFT & packed.SPREAD_MASK):
                sums = simd.add_neighbours(sums)
            simd.store(room, 0, simd.scaled(sums, alpha))
            if is_piece:
                update(y, np.int64(cut_rows[position]), simd.load(one, room, 0), beta)
            else:
                for lane in range(np.uint64(count)):
                    row = (
                        np.int64(rows[position + lane]) if len(rows) else np.int64(position + lane)
                    )
                    update(y, row, simd.load(one, room, lane), beta)
        sums = simd.zeros(y, LANES)


@kernel
def _multiply(
    layout: Any, x: Vector, y: Vector, alpha: complex, beta: complex, team: Any, scratch: Vector
) -> None:
    share(_multiply_block((layout, x, y, alpha, beta)), team)


def _bounds(structure: Structure, is_last_piece: Vector) -> Vector:
    """Slices at even shares of the work. One thread takes all pieces of a row, in order."""
    slices = structure.slices
    may_begin = np.ones(len(slices) + 1, bool)
    may_begin[1:][slices[:, FIELDS] >> packed.PIECE_SHIFT != 0] = is_last_piece
    starts = np.flatnonzero(may_begin)
    work = np.append(slices[:, FIRST_STEP], len(structure.steps))[starts] + starts
    bounds: Vector = starts[work.searchsorted(np.linspace(0, work[-1], _MOST_BOUNDS + 1))]
    return bounds


class PackedSlices:
    def __init__(self, matrix: Csr, structure: Structure, may_code: bool) -> None:
        self._matrix, self._structure, self._may_code = matrix, structure, may_code
        self.is_coded = False

    def fill(self) -> Filled:
        matrix, structure = self._matrix, self._structure
        values = encode_values(structure, matrix.pattern.indptr, matrix.data, self._may_code)
        is_last_piece = np.zeros(len(structure.piece_entries), bool)
        is_last_piece[structure.cut_starts[1:] - 1] = True
        cuts = (structure.cut_rows.repeat(np.diff(structure.cut_starts)), is_last_piece)
        nbytes = structure.nbytes + values.nbytes
        arrays = (
            _bounds(structure, is_last_piece),
            structure.slices,
            structure.steps,
            structure.columns,
            structure.columns.view(np.uint32),
            structure.row_order,
            cuts,
            tuple(values),
            _STEPS_AHEAD if nbytes > CACHED_BYTES else 0,
        )
        self.is_coded = bool(len(values.table))
        traits = ["packed slices"]
        traits += ["sorted rows"] * bool(len(structure.row_order))
        traits += ["coded values"] * self.is_coded
        return Filled(_multiply, arrays, ", ".join(traits), nbytes)
