"""Real files and known faults from ../shared, where that folder exists."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pytest
import scipy.io
from scipy.sparse import csr_array

from cusparse_py._files import read_sparse
from tests.files.support import SMALL, assert_canonical

SHARED = Path(__file__).resolve().parents[3] / "shared"
REFUSALS = {
    "decimal-comma": "line 3: .*comma",
    "extra-column": "line 3: .*complex",
    "fraction-in-integer": "line 3: .*not an integer",
    "huge-count": "line 2: .*cannot hold that many",
    "truncated": "2 of the 3 entries",
    "zero-based": "line 3: .*indices start at 1",
}


def each_file_in(folder, *patterns):
    """pytest skips a test that has no parameters."""
    paths = sorted(path for pattern in patterns for path in (SHARED / folder).glob(pattern))
    return pytest.mark.parametrize("path", paths, ids=[path.stem for path in paths])


@each_file_in("mtx-cases", "*.mtx")
def test_known_fault(path):
    if path.stem in REFUSALS:
        with pytest.raises(ValueError, match=f"{path.name}.*{REFUSALS[path.stem]}"):
            read_sparse(path)
    else:
        np.testing.assert_array_equal(read_sparse(path).toarray(), SMALL, strict=True)


@each_file_in("mtx-cases", "*.rua", "*.tar.gz")
def test_archive_or_harwell_boeing_file_like_real_ones(path):
    assert read_sparse(path).toarray().tolist() == [[1, 0], [2, 3]]


@each_file_in("matrices", "*.mtx")
def test_clean_real_file_matches_scipy(path):
    matrix, expected = read_sparse(path), csr_array(scipy.io.mmread(path, spmatrix=False))
    assert_canonical(matrix)
    assert matrix.shape == expected.shape
    np.testing.assert_array_equal(matrix.indptr, expected.indptr)
    np.testing.assert_array_equal(matrix.indices, expected.indices)
    np.testing.assert_array_equal(matrix.data, expected.data, strict=True)
