"""`A @ X` and `X @ A` with leading dimensions on X."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import cusparse_py as cs


@settings(max_examples=40)
@given(
    sides=st.tuples(*[st.integers(0, 3)] * 3),
    stack=st.lists(st.integers(0, 3), min_size=1, max_size=2),
    dtype=st.sampled_from(["f8", ">f4", "c8", "i4"]),
    from_left=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_stacks_in_any_layout_match_numpy(device, sides, stack, dtype, from_left, seed):
    random, (rows, columns, width) = np.random.default_rng(seed), sides
    dense = random.integers(-2, 3, (rows, columns)).astype("i4" if dtype == "i4" else "f4")
    shape = (*stack, *((width, rows) if from_left else (columns, width)))
    order = random.permutation(len(shape))
    X = random.integers(-9, 9, np.take(shape, order)).astype(dtype).transpose(order.argsort())
    X = X[::-1] if seed % 2 else X
    A = cs.SparseMatrix(dense, device=device)
    assert_array_equal(*((X @ A, X @ dense) if from_left else (A @ X, dense @ X)), strict=True)


def test_the_result_follows_the_operand(device, torch_device):
    torch = pytest.importorskip("torch")
    A, X = cs.SparseMatrix([[1.0, 2], [0, 3]], device=device), np.arange(12.0).reshape(3, 2, 2)
    for operand in (cs.to_device(X, device), torch.from_numpy(X).to(torch_device)):
        result = A @ operand
        assert type(result) is type(operand)
        assert_array_equal(cs.to_device(result, "cpu"), A.toarray() @ X)


def test_cupy_stacks(cupy):
    A, X = cs.SparseMatrix([[1.0, 2], [0, 3]], device="cuda"), np.arange(12.0).reshape(3, 2, 2)
    assert_array_equal((A @ cupy.asarray(X)).get(), A.toarray() @ X)
    assert_array_equal((cupy.asarray(X) @ A).get(), X @ A.toarray())


def test_a_stack_is_one_spmm(sim):
    A, X = cs.SparseMatrix(np.eye(4), device="cuda"), cs.to_device(np.ones((2, 3, 4, 2)), "cuda")
    before = sim.calls["cusparseSpMM"]
    A @ X
    assert sim.calls["cusparseSpMM"] - before == 1


def test_a_stack_of_the_wrong_shape(device):
    A = cs.SparseMatrix(np.ones((2, 3)), device=device)
    with pytest.raises(ValueError, match=r"shape \(5, 2, 3\), .* needs \(5, 3, 3\)"):
        A @ np.ones((5, 2, 3))
    with pytest.raises(ValueError, match="dimension mismatch"):
        np.ones((5, 2, 3)) @ A
