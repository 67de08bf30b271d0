from __future__ import annotations

import gzip
import random

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csc_array, random_array

from cusparse_py._files import read_sparse
from tests.files.support import KINDS, SMALL, matrices, seeded

TITLE = f"{'A title':<72}KEY"
RIGHT_HAND_SIDE = " 9.0E+00 8.0E+00"


def boeing(
    values=" 1.5E+00 2.0E+00 3.0E+00",
    value_format="(3E8.1)",
    *,
    kind="RUA",
    sizes=(2, 2, 3),
    pointers="124",
    rows="112",
    right_hand_sides=(),
    promised=None,
    description="F 1 0",
):
    """SMALL, unless told otherwise. Pointers and indices are touching one-digit fields."""
    promised = promised or len(right_hand_sides)
    lines = [
        TITLE,
        "".join(f"{count:14}" for count in (3, 1, 1, 1, promised)),
        f"{kind:<14}" + "".join(f"{size:14}" for size in (*sizes, 0)),
        f"{'(9I1)':<16}{'(9I1)':<16}{value_format:<20}",
        *([description] if promised else []),
        pointers,
        rows,
        values,
        *right_hand_sides,
    ]
    return "\n".join([*lines, ""])


def rutherford(stored, field, symmetry):
    """Lower case, four line counts, and fields that touch wherever a number is negative."""

    def cards(words, per_line):
        return ["".join(words[n : n + per_line]) for n in range(0, len(words), per_line)]

    columns, rows = np.nonzero(stored.T)
    values = stored[rows, columns]
    pointers = np.searchsorted(columns, np.arange(stored.shape[1] + 1))
    if field == "integer":
        value_format, words = "(3i20)", [f"{value:20}" for value in values]
    elif field == "pattern":
        value_format, words = "", []
    else:
        parts = [f"{part:.16e}".split("e") for part in values.view(np.float64)]
        value_format, words = "(1p,3d24.16)", [f"{m}d{int(e):+04}".rjust(24) for m, e in parts]
    sections = [
        cards([f"{pointer + 1:2}" for pointer in pointers], 4),
        cards([f"{row + 1}" for row in rows], 7),
        cards(words, 3),
    ]
    counts = [len(section) for section in sections]
    letter = {"general": "r", "skew-symmetric": "z"}.get(symmetry, symmetry[0])
    header = [
        TITLE,
        "".join(f"{count:14}" for count in (sum(counts), *counts)),
        f"{field[0]}{letter}a{'':11}" + "".join(f"{n:14}" for n in (*stored.shape, rows.size, 0)),
        f"{'(4i2)':<16}{'(7i1)':<16}{value_format}",
    ]
    return "\n".join([*header, *sections[0], *sections[1], *sections[2], ""])


@pytest.mark.parametrize(("field", "symmetry"), KINDS)
@seeded(10)
@given(data=st.data())
def test_every_kind_of_file_gives_its_matrix(reader, field, symmetry, data):
    dense, stored = data.draw(matrices(field, symmetry))
    reader.gives(rutherford(stored, field, symmetry), dense)


SAME_FILE = {
    "plain": boeing(),
    "touching": boeing(".15D+01.20D+01.30D+01", "(3D7.2)"),
    "scale factor with exponents": boeing(value_format="(1P3E8.1)"),
    "scale factor without exponents": boeing(" 15.0 20.0 30.0", "(1P,3F5.1)"),
    "negative scale factor": boeing(" .015 .020 .030", "(-2P3F5.3)"),
    "scale factor on some": boeing("    15.0 2.0E+00    30.0", "(1P,3E8.1)"),
    "group": boeing(value_format="( 3(1P, E8.1E2) )"),
    "group with a gap": boeing(value_format="(3(1X,ES7.1))"),
    "padded by G": boeing("1.50    2.00    3.00    ", "(3G8.3)"),
    "blank exponent sign": boeing("0.15E 010.20E 010.30E 01", "(3E8.2)"),
    "exponent without a letter": boeing(" .15+001 .20+001 .30+001", "(3E8.2)"),
    "no decimals": boeing("1.5  2  3", "(3F3.0)"),
    "free spacing": boeing("1.5 2.0 3.0", "(3E25.16)", pointers="1 2 4", rows=" 1  1\t2"),
    "right-hand sides": boeing(right_hand_sides=[" 9.0E+00", " 8.0E+00"]),
    "right-hand sides overstated": boeing(right_hand_sides=[RIGHT_HAND_SIDE], promised=2),
    "right-hand sides promised but absent": boeing(promised=19),
    "right-hand sides understated": boeing(
        right_hand_sides=[RIGHT_HAND_SIDE] * 3, promised=1, description="FGX 1"
    ),
    "sparse right-hand sides overstated": boeing(
        right_hand_sides=["12", "1", " 9.0E+00"], promised=4, description="M 1 1"
    ),
    "right-hand sides not described": boeing(right_hand_sides=["9"], promised=2, description="?"),
    "leftovers behind blanks": boeing(
        " 1.5E+00 2.0E+00 3.0E+00    7D+00", "(5E8.1)", pointers="124   9", rows="112  7 8"
    ),
    "leftovers that touch": boeing(
        ".15D+01.20D+01.30D+01.40D+01", "(5D7.2)", pointers="12456", rows="1121"
    ),
    "negative leftover": boeing(" 1.5E+00 2.0E+00 3.0E+00-4.0E+00", "(4E8.1)"),
    "leftovers and blank exponent signs": boeing("0.15E 010.20E 010.30E 01 9", "(4E8.2)"),
    "leftovers after a full line": boeing(" 1.5E+00 2.0E+00 3.0E+00  CARD0007"),
    "last number wider than declared": boeing(" 1.5 2.0\n 0.0000003E+07", "(2F4.1)"),
    "unsorted with duplicates": boeing(
        "1.51.02.02.0", "(4F3.1)", sizes=(2, 2, 4), pointers="125", rows="1212"
    ),
    "blank title": boeing().replace(TITLE, ""),
    "title like a comment": boeing().replace(TITLE, "% title"),
    "title like a type": boeing().replace(TITLE, "RSA 100 bus"),
    "CRLF and blank lines": "\r\n" + boeing().replace("\n", "  \r\n\r\n"),
    "no last line end": boeing().rstrip(),
    "UTF-16": boeing().encode("utf-16"),
    "gzip": gzip.compress(boeing().encode()),
}

BROKEN = [
    (boeing(kind="RUE"), "elemental", 3),
    (boeing(kind="RSA", sizes=(3, 2, 3)), "must be square", 3),
    (boeing(kind="RSA", rows="212"), "other triangle", 6),
    (boeing(kind="RZA"), "(1, 1) is not zero", 6),
    (boeing(kind="PUA"), "goes on", 7),
    (boeing(kind="IUA"), "not an integer", 7),
    (boeing(kind="CUA"), "ends after 3 of the 6 value fields", 7),
    (boeing(sizes=(2, -2, 3)), "negative", 3),
    (boeing(sizes=(2,)), "expected 3 or 4 sizes", 3),
    (boeing(sizes=(2, 2, 30_000_000_000)), "cannot hold that many", 3),
    (boeing(sizes=(2, 30_000_000_000, 3)), "cannot hold that many", 3),
    (boeing(sizes=(9_000_000_000_000, 2, 3)), "GiB of memory", 3),
    (boeing(value_format=""), "expected 3 Fortran formats", 4),
    (boeing(value_format="(3A8)"), "not one repeated field", 4),
    (boeing(value_format="(0E8.1)"), "not one repeated field", 4),
    (boeing(pointers="013"), "pointers start at 1", 5),
    (boeing(pointers="154"), "fall from 5 to 4", 5),
    (boeing(pointers="123"), "cover 2 entries", 5),
    (boeing(rows="012"), "indices start at 1", 6),
    (boeing(rows="113"), "has 2 rows", 6),
    (boeing(rows="11"), "expected 3 row index fields", 6),
    (boeing(" 1.5E+00 2.0E+00 9.0E+00\n 3.0E+00", "(2E8.1)"), "expected 2 value fields", 7),
    (boeing(" 1.5 2.0 0.0000003E+07 9.0", "(4F4.1)"), "expected 3 value fields", 7),
    (boeing(" 1.5E+00 2.0E+00"), "expected 3 value fields", 7),
    (boeing(" 1.5E+00         3.0E+00"), "'' is not a number", 7),
    (boeing(" 1.5E+00******** 3.0E+00"), "'********' is not a number", 7),
    (boeing(" 1,5E+00 2.0E+00 3.0E+00"), "comma", 7),
    (boeing("1.5E+999 2.0E+00 3.0E+00"), "too large", 7),
    (boeing("      15 2.0E+00 3.0E+00"), "no decimal point", 7),
    (boeing()[:-2], "may be truncated", 7),
    (boeing() + " 4.0E+00\n", "goes on", 8),
    (boeing("", right_hand_sides=[" 9.0E+00 8.0E+00 7.0E+00"]), "0 of the 1 lines", 9),
    (
        boeing("", right_hand_sides=[" 9.0E+00" * 3] * 2, promised=7, description="F 3"),
        "1 of the 7 lines",
        10,
    ),
    ("\n".join(boeing().split("\n")[:3]) + "\n", "ends inside", 3),
]


@pytest.mark.parametrize("name", SAME_FILE)
def test_file_as_programs_write_it(reader, name):
    reader.gives(SAME_FILE[name], SMALL)


@pytest.mark.parametrize(("content", "cause", "line"), BROKEN, ids=[row[1] for row in BROKEN])
def test_broken_file_is_refused(reader, content, cause, line):
    reader.refuses(content, cause, line)


def test_explicit_zero_is_kept(reader):
    assert reader.read(boeing("       0 2.0E+00 3.0E+00")).data.tolist() == [0, 2, 3]


def test_large_file_from_scipy(reader, tmp_path):
    matrix = csc_array(random_array((300, 200), density=0.3, rng=2))
    matrix.data = (matrix.data - 0.5) * 10.0 ** (np.arange(matrix.nnz) % 400 - 200)
    path = tmp_path / "scipy.rua"
    scipy.io.hb_write(path, matrix)
    np.testing.assert_array_equal(read_sparse(path).toarray(), matrix.toarray())

    lines = path.read_text().split("\n")
    lines[-5] = lines[-5].replace(".", ",")
    reader.refuses("\n".join(lines), "comma", len(lines) - 4)


def test_no_truncation_changes_the_matrix(reader):
    content = boeing(" 1.5E+00 2.0E+00 3.0E+11").rstrip()
    assert all(reader.read_or_none(content[:size]) is None for size in range(len(content)))


def test_mutated_files_are_read_or_refused(reader):
    rng = random.Random(0)
    content = boeing(right_hand_sides=[" 9.0E+00"]).replace(TITLE, "T").encode()
    refused = 0
    for _ in range(500):
        mutated = bytearray(content)
        at = rng.choice([n for n, byte in enumerate(content) if byte != ord(" ")])
        mutated[at : at + rng.randint(0, 2)] = rng.choices(b"0129.-+EPI() \n", k=rng.randint(0, 2))
        refused += reader.read_or_none(bytes(mutated)) is None
    assert 100 < refused < 500
