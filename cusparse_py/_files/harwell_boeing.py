"""Reads a Harwell-Boeing or Rutherford-Boeing file: a matrix in compressed columns."""

import numpy as np
from scipy.sparse import csr_array

from cusparse_py._files.boeing_header import Header
from cusparse_py._files.fortran_fields import read_section
from cusparse_py._files.numerals import check_index
from cusparse_py._files.refusal import Refusal
from cusparse_py._files.symmetry import with_mirror_images
from cusparse_py._files.text import Text
from cusparse_py._files.triplets import Array, Triplets


def read_harwell_boeing(text: Text) -> csr_array:
    header = Header(text)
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


def _read_pointers(text: Text, header: Header) -> Array:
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


def _read_values(text: Text, header: Header) -> Array:
    kind = header.dtype.kind
    count = header.entries * (2 if kind == "c" else 1)
    parts, _ = read_section(text, count, header.formats[2], "value", integers=kind == "i")
    return parts.view(header.dtype)


def _skip_right_hand_sides(text: Text, header: Header) -> None:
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
