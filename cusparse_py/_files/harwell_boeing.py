"""Reads a Harwell-Boeing or Rutherford-Boeing file: a matrix in compressed columns."""

import re
from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array

from cusparse_py._files.fortran_fields import FieldFormat, read_section
from cusparse_py._files.memory import require_room_for_matrix
from cusparse_py._files.numerals import check_index, parse_size
from cusparse_py._files.refusal import Refusal, quote
from cusparse_py._files.text import Text
from cusparse_py._files.triplets import Array, Symmetry, Triplets, with_mirror_images

_TYPE_LINE = re.compile(rb"\s*([RCIPQ])([SUHZR])([AE])\s+[-+\d]", re.IGNORECASE)
_FORMATS = re.compile(rb"\((?:[^()]|\([^()]*\))*+\)")
_VALUE_TYPES = {b"C": "c16", b"I": "i8"}
_SYMMETRIES = {b"S": Symmetry.SYMMETRIC, b"H": Symmetry.HERMITIAN, b"Z": Symmetry.SKEW}


def has_type_line(opening: bytes) -> bool:
    """Whether the type, such as RUA, follows the line counts and a title that may be blank."""
    lines = [line for line in opening.split(b"\n") if line.strip()]
    return any(map(_TYPE_LINE.match, lines[1:3]))


class _Header:
    def __init__(self, text: Text) -> None:
        """Read up to the first pointer, refusing sizes that the file or memory cannot hold."""
        counts, counts_line = _next_line(text), text.line_number
        while not (letters := _TYPE_LINE.match(type_line := _next_line(text).upper())):
            counts, counts_line = type_line, text.line_number
        self.right_hand_side_lines = _sizes(counts, "line count", 4, counts_line)[4]

        line = text.line_number
        if letters[3] == b"E":
            raise Refusal("the matrix is elemental; only assembled ones are read", line)
        rows, columns, entries, _ = _sizes(type_line[letters.end(3) :], "size", 3, line)
        self.shape, self.entries = (rows, columns), entries
        self.has_values = letters[1] not in b"PQ"
        self.dtype = np.dtype(_VALUE_TYPES.get(letters[1], "f8"))
        self.symmetry = _SYMMETRIES.get(letters[2], Symmetry.GENERAL)
        self.symmetry.check_header(self.shape, self.has_values, line)
        text.require_length(columns + entries, f"{columns} columns and {entries} entries")
        most_entries = self.symmetry.most_entries(entries)
        require_room_for_matrix(self.shape, most_entries, self.dtype.itemsize, line)

        format_line, count = _next_line(text), 3 if self.has_values else 2
        spellings = _FORMATS.findall(format_line)
        if len(spellings) < count:
            raise Refusal(
                f"expected {count} Fortran formats such as (16I5), found {quote(format_line)}",
                text.line_number,
            )
        self.formats = [FieldFormat(spelling, text.line_number) for spelling in spellings[:count]]
        """Of the pointers, the row indices and any values."""
        self.needed_right_hand_side_lines = 0
        if self.right_hand_side_lines:
            description = _next_line(text).upper()
            # Right-hand sides are skipped, so a fault in their description is no reason to stop.
            with suppress(Refusal, ValueError):
                form = FieldFormat(spellings[-1], text.line_number)
                self.needed_right_hand_side_lines = self._lines_for(description, form)

    def _lines_for(self, description: bytes, form: FieldFormat) -> int:
        """The fewest lines that hold the right-hand sides which the fifth line describes."""
        kind, vectors, *entries = description.split()
        parts = 2 if self.dtype.kind == "c" else 1
        full = form.lines_for(parts * int(vectors) * self.shape[0])
        extras = full * (kind.count(b"G") + kind.count(b"X"))  # Guesses and exact solutions.
        if not kind.startswith(b"M"):
            return full + extras
        (stored,) = map(int, entries)  # M: in compressed columns, like the matrix.
        structure = self.formats[0].lines_for(int(vectors) + 1) + self.formats[1].lines_for(stored)
        return structure + form.lines_for(parts * stored) + extras


def _next_line(text: Text) -> bytes:
    line = text.next_line()
    if line is None:
        raise Refusal("the file ends inside its Harwell-Boeing header", text.line_number)
    return line


def _sizes(fields: bytes, role: str, required: int, line: int) -> list[int]:
    """One more size than is required, which is 0 if the line leaves it out."""
    words = fields.split()
    if len(words) not in (required, required + 1):
        raise Refusal(
            f"expected {required} or {required + 1} {role}s, found {quote(b' '.join(words))}", line
        )
    return [parse_size(word, role, line) for word in [*words, b"0"][: required + 1]]


def read_harwell_boeing(text: Text) -> csr_array:
    header = _Header(text)
    pointers = _read_pointers(text, header)
    rows, line_of = read_section(
        text, header.entries, header.formats[1], "row index", integers=True
    )
    if (outside := (rows < 1) | (rows > header.shape[0])).any():
        at = int(outside.argmax())
        check_index(int(rows[at]), header.shape[0], "row", line_of(at))
    values = _read_values(text, header) if header.has_values else np.ones(header.entries)
    _skip_right_hand_sides(text, header)
    columns = np.repeat(np.arange(header.shape[1]), np.diff(pointers))
    stored = Triplets(header.shape, rows - 1, columns, values)
    return with_mirror_images(stored, header.symmetry, line_of).to_csr()


def _read_pointers(text: Text, header: _Header) -> Array:
    count, form = header.shape[1] + 1, header.formats[0]
    pointers, line_of = read_section(text, count, form, "column pointer", integers=True)
    if pointers[0] != 1:
        raise Refusal(f"the first pointer is {pointers[0]}, but pointers start at 1", line_of(0))
    if (falls := pointers[1:] < pointers[:-1]).any():
        at = int(falls.argmax()) + 1
        raise Refusal(f"the pointers fall from {pointers[at - 1]} to {pointers[at]}", line_of(at))
    if pointers[-1] != header.entries + 1:
        raise Refusal(
            f"the column pointers cover {pointers[-1] - 1} entries, "
            f"but the header promises {header.entries}",
            text.line_number,
        )
    return pointers


def _read_values(text: Text, header: _Header) -> Array:
    kind = header.dtype.kind
    count = header.entries * (2 if kind == "c" else 1)
    parts, _ = read_section(text, count, header.formats[2], "value", integers=kind == "i")
    return parts.view(header.dtype)


def _skip_right_hand_sides(text: Text, header: _Header) -> None:
    """Count their lines: had the matrix lost one, a right-hand side would have filled in."""
    promised, needed = header.right_hand_side_lines, header.needed_right_hand_side_lines
    found = 0
    while found < max(promised, needed) and text.next_line() is not None:
        found += 1
    # Real headers overstate the count, and then only the description says what must be there.
    if found < min(promised, needed) and (found or promised <= needed):
        raise Refusal(
            f"the file ends after {found} of the {promised} lines of right-hand sides "
            "that the header promises, so the matrix may have lost a line",
            text.line_number,
        )
    text.skip_comments()
    if text.next_line() is not None:
        raise Refusal("the file goes on after all that its header promises", text.line_number)
