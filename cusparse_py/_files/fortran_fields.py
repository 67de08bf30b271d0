"""Reads runs of numbers that Fortran wrote in fixed-width fields."""

import re

import numpy as np

from cusparse_py._files.line_grammar import count_plain_lines
from cusparse_py._files.numerals import FORTRAN_EXPONENTS, parse_integer, parse_real
from cusparse_py._files.refusal import LineOf, Refusal, quote
from cusparse_py._files.text import Text
from cusparse_py._files.triplets import Array

_FORMAT = re.compile(
    rb"""\( (?:(?P<scale>[+-]?\d{1,3})P,?)? (?P<repeat>[1-9]\d{0,5})?
    (?P<group>\( (?:(?P<group_scale>[+-]?\d{1,3})P,?)? (?:(?P<gap>\d{1,3})X,)? )?
    (?P<letter>E[SN]?|[IFDG]) (?P<width>[1-9]\d{0,2}) (?:\.(?P<decimals>\d{1,3}) (?:E\d)?)?
    (?(group)\)) \)""",
    re.VERBOSE,
)
# Old compilers wrote 0.1E 01 for 0.1E+01.
_BLANK_EXPONENT_SIGN = re.compile(rb" (?<=[\d.][DEde] )(?=\d)")
_NUMBERS_PER_BATCH = 1 << 14


class FieldFormat:
    """A format such as (16I5) or (1P,4D20.12)."""

    def __init__(self, spelling: bytes, line: int) -> None:
        found = _FORMAT.fullmatch(b"".join(spelling.upper().split()))
        if not found:
            raise Refusal(
                f"the format {quote(spelling)} is not one repeated field, like (4D20.12)", line
            )
        self.spelling = found[0].decode()
        self.per_line = int(found["repeat"] or 1)
        self.letter = found["letter"].decode()
        self.width = int(found["width"]) + int(found["gap"] or 0)
        is_integer = self.letter == "I"
        self.decimals = 0 if is_integer else int(found["decimals"] or 0)
        self.scale = 0 if is_integer else int(found["group_scale"] or found["scale"] or 0)

    def lines_for(self, count: int) -> int:
        return -(-count // self.per_line)


def read_section(
    text: Text, count: int, form: FieldFormat, role: str, *, integers: bool
) -> tuple[Array, LineOf]:
    """Read `count` numbers, which start on a new line. `role` names one of them in messages."""
    numbers = np.empty(count, dtype=np.int64 if integers else np.float64)
    lines = np.empty(form.lines_for(count), dtype=np.int64)

    def line_of(position: int) -> int:
        return int(lines[position // form.per_line])

    words: list[bytes] = []
    for position, before in enumerate(range(0, count, form.per_line)):
        line = text.next_line()
        if line is None:
            raise Refusal(
                f"the file ends after {before} of the {count} {role} fields that the header "
                "promises",
                text.line_number,
            )
        lines[position] = text.line_number
        end = min(before + form.per_line, count)
        if end == count:
            line = _without_leftovers(line, end - before, form.width)
        words += _split(line, end - before, form, role, text)
        if len(words) >= _NUMBERS_PER_BATCH or end == count:
            start = end - len(words)
            numbers[start:end] = _parse_plain(words, form, integers) or [
                parse_integer(word, role, line_of(n))
                if integers
                else _parse_real_field(word, form, role, line_of(n))
                for n, word in enumerate(words, start)
            ]
            words = []
    return numbers, line_of


def _without_leftovers(line: bytes, count: int, width: int) -> bytes:
    """Fortran never reads beyond a section's last field, and old files have stale text there."""
    line, end = _BLANK_EXPONENT_SIGN.sub(b"+", line), count * width
    if any(len(field.split()) != 1 for field in _fields(line, count, width)):
        return line
    # A number that is merely wider than declared must stay whole.
    last, beyond = line[end - width : end], line[end : end + width]
    crossing = last + beyond
    has_two_numbers = crossing.count(b".") > 1 or (crossing.isdigit() and len(beyond) == width)
    return line[:end] if has_two_numbers or beyond[:1].isspace() else line


def _fields(line: bytes, count: int, width: int) -> list[bytes]:
    return [line[n * width : (n + 1) * width].strip() for n in range(count)]


def _split(line: bytes, count: int, form: FieldFormat, role: str, text: Text) -> list[bytes]:
    line = line.rstrip()
    # G editing pads a number with up to four blanks; every other field ends with a digit.
    is_full = 0 <= count * form.width - len(line) <= (4 if form.letter == "G" else 0)
    if not is_full and text.is_at_cut_line():
        raise Refusal(
            f"the last line is not as wide as {form.spelling} requires and has no line end, "
            "so the file may be truncated",
            text.line_number,
        )
    # Many writers miss the declared width. Where blanks part all the fields, it does not matter.
    words = line.split()
    if len(words) == count and not (b"E " in line or b"D " in line):
        return words
    line = _BLANK_EXPONENT_SIGN.sub(b"+", line)
    # scipy.io.hb_write makes its real fields one column narrower than it declares.
    is_narrow = form.letter == "E" and len(line) == count * (form.width - 1)
    if is_full or is_narrow:
        return _fields(line, count, form.width if is_full else form.width - 1)
    raise Refusal(
        f"expected {count} {role} fields in the format {form.spelling}, found {quote(line)}",
        text.line_number,
    )


def _parse_plain(words: list[bytes], form: FieldFormat, integers: bool) -> list[float] | None:
    """The numbers, if none of them needs a closer look."""
    column = b"\n".join([*words, b""]).translate(FORTRAN_EXPONENTS)
    if not count_plain_lines(column, integers=int(integers), reals=int(not integers)):
        return None
    if integers:
        return list(map(int, words)) if max(map(len, words)) < 19 else None
    if form.decimals and column.count(b".") < len(words):
        return None
    if form.scale and column.lower().count(b"e") < len(words):
        return None
    numbers = list(map(float, column.split()))
    return numbers if np.isfinite(numbers).all() else None


def _parse_real_field(word: bytes, form: FieldFormat, role: str, line: int) -> float:
    # On input, a scale factor applies only to a number without an exponent.
    number = parse_real(word, role, line, default_exponent=-form.scale)
    if form.decimals and b"." not in word and number != 0 and np.isfinite(number):
        raise Refusal(
            f"the {role} {quote(word)} has no decimal point, so under {form.spelling} Fortran "
            f"divides it by 1e{form.decimals} and other readers do not; write the point",
            line,
        )
    return number
