"""The fast route must accept nothing that the line-by-line parser reads differently."""

from __future__ import annotations

import itertools
import random
import re

import numpy as np
import pytest

from cusparse_py._files import matrix_market
from cusparse_py._files.line_grammar import count_plain_lines
from tests.files.support import market

INTEGER = rb"-?\d+"
REAL = rb"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def line_pattern(integers, reals):
    numbers = rb"[ \t]+".join([INTEGER] * integers + [REAL] * reals)
    return re.compile(rb"[ \t]*%s[ \t]*" % numbers)


def test_grammar_agrees_with_a_regular_expression_on_all_short_words():
    pattern = line_pattern(0, 1)
    for length in range(6):
        for characters in itertools.product(b"1.e-+ ", repeat=length):
            word = bytes(characters)
            expected = 1 if pattern.fullmatch(word) else None
            assert count_plain_lines(word + b"\n", 0, 1) == expected, word


def test_grammar_takes_only_its_own_bytes():
    for byte in set(range(256)) - {ord("\n")}:
        line = b"1 2 3%c4" % byte
        expected = 1 if line_pattern(2, 1).fullmatch(line) else None
        assert count_plain_lines(line + b"\n", 2, 1) == expected, line


@pytest.mark.parametrize(("integers", "reals"), [(2, 0), (3, 0), (2, 1), (2, 2), (0, 2)])
def test_grammar_across_word_boundaries(integers, reals):
    rng = random.Random(0)
    pattern = line_pattern(integers, reals)

    def run(characters):
        return "".join(rng.choices(characters, k=rng.choice([1, 1, 2, 7, 63, 64, 65, 200])))

    def line():
        words = [rng.choice(["", "-"]) + run("0189") for _ in range(integers)]
        forms = ["{}", "{}.", "-.{}", "{}.{}", "{}e{}", "-{}.{}E+{}"]
        words += [rng.choice(forms).format(run("09"), run("09"), run("09")) for _ in range(reals)]
        return (rng.choice(["", run(" ")]) + run(" \t").join(words)).encode()

    verdicts = set()
    for _ in range(150):
        block = bytearray(b"\n".join(line() for _ in range(6)))
        block[rng.randrange(len(block))] = rng.choice(b"1.e-+ \nx")
        lines = block.split(b"\n")
        expected = len(lines) if all(map(pattern.fullmatch, lines)) else None
        assert count_plain_lines(bytes(block) + b"\n", integers, reals) == expected, block
        verdicts.add(expected is None)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("coordinate real general", ["30 30 3", "1 1 -1.5e+30", "12 2 +.25D1", "3 21 17"]),
        ("coordinate integer symmetric", ["30 30 2", "11 1 -15", "2 2 922337203685477580"]),
        ("coordinate pattern general", ["30 30 2", "11 1", "2 22"]),
        ("array complex general", ["2 1", "1.5 -2e-3", "+3. 4d30"]),
    ],
)
def test_routes_agree_on_mutated_files(reader, monkeypatch, kind, lines):
    rng = random.Random(0)
    head, body = market(kind, lines[0]).encode(), "\n".join([*lines[1:], ""]).encode()
    accepted = 0
    for _ in range(150):
        mutated = bytearray(body)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(mutated))
            mutated[at : at + rng.randint(0, 1)] = rng.choices(b"0199.eEd+- \t\n\r\f%#,\0", k=1)
        results = []
        for fewest_bulk_entries, threads in ((1, True), (1, False), (1000, False)):
            monkeypatch.setattr(matrix_market, "has_room_for_threads", lambda _, t=threads: t)
            monkeypatch.setattr(matrix_market, "FEWEST_BULK_ENTRIES", fewest_bulk_entries)
            matrix = reader.read_or_none(head + mutated)
            results.append(None if matrix is None else matrix.toarray())
        for result in results[:2]:
            np.testing.assert_array_equal(result, results[2], err_msg=repr(mutated), strict=True)
        accepted += matrix is not None
    assert 10 < accepted < 140


@pytest.mark.parametrize("order", ["by row and column", "by row", "by column"])
@pytest.mark.parametrize("entries", [1200, 3000])
def test_order_and_duplicates_do_not_change_the_matrix(reader, order, entries):
    rng = np.random.default_rng(0)
    # 2,000 places, with the first and last rows empty: 3,000 entries must repeat some.
    places = rng.choice(2000, entries, replace=entries > 2000)
    rows, columns, values = places // 50 + 1, places % 50, rng.integers(1, 99, entries)
    keys = {"by row and column": places, "by row": rows, "by column": columns}[order]
    lines = [f"{rows[n] + 1} {columns[n] + 1} {values[n]}" for n in keys.argsort(kind="stable")]
    expected = np.zeros((43, 50), dtype=np.int64)
    np.add.at(expected, (rows, columns), values)

    matrix = reader.read(market("coordinate integer general", f"43 50 {entries}", *lines))

    np.testing.assert_array_equal(matrix.toarray(), expected, strict=True)
    assert matrix.nnz == np.count_nonzero(expected)
    np.testing.assert_array_equal(matrix.indices, expected.nonzero()[1])
