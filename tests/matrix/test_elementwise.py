"""Operations on each stored entry."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cusparse_py as cs
from tests import support as s

TYPES = st.sampled_from([*s.MAIN_TYPES, s.BFLOAT16, *map(np.dtype, ("int8", "int64", "bool"))])


@given(s.seeds, s.sizes, s.sizes, TYPES, TYPES, s.densities, s.operations, st.data())
def test_multiply_broadcasts_a_dense_array(
    device, random, rows, columns, dtype, other_type, density, op, data
):
    dense = s.random_dense(random, (rows, columns), dtype, density)
    matrix = s.under(op, cs.SparseMatrix(dense, device=device))
    m, n = matrix.shape
    shape = data.draw(st.sampled_from([(n,), (1, n), (m, 1), (m, n), (1,), ()]))
    other = np.asarray(s.random_dense(random, shape, other_type))
    placed = cs.to_device(other, device) if data.draw(st.booleans()) else other
    result = matrix.multiply(placed)
    expected_type = (matrix @ np.zeros(n, other_type)).dtype
    s.assert_close(result, s.under(op, s.widened(dense)) * s.widened(other), expected_type)
    assert result.nnz == matrix.nnz


def test_multiply_takes_numbers_lists_and_strided_views(device):
    matrix = s.wide_indices(s.A_DENSE, device)
    backwards = cs.to_device([4.0, 3, 2, 1], device)[::-2]
    for other, expected in [(2, 2), (np.True_, 1), ([[2], [3]], [[2], [3]]), (backwards, [1, 3])]:
        s.assert_close(matrix.multiply(other), s.A_DENSE * expected)


def test_multiply_names_the_shapes_that_would_do(device):
    with pytest.raises(ValueError, match=r"\(3,\) to scale its columns or \(2, 1\)"):
        cs.SparseMatrix(np.ones((2, 3)), device=device).multiply(np.ones(2))


def test_integer_products_are_exact_or_refused(device):
    matrix = cs.SparseMatrix(np.array([[2**30, 1]], np.int32), device=device)
    assert matrix.multiply(np.array([1, 2**30], np.int32)).toarray().tolist() == [[2**30] * 2]
    assert matrix.multiply([2**30 + 1, 1]).toarray().tolist() == [[2**60 + 2**30, 1]]
    for other in (np.array([2, 1], np.int32), [2**40, 1]):
        with pytest.raises(OverflowError):
            matrix.multiply(other)
