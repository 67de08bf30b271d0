"""Sizes at which cuSPARSE overflows, with the limits lowered."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cusparse_py as cs
from cusparse_py._backends.cuda.device import versions
from tests import support as s


@pytest.fixture
def lower(request, cuda, monkeypatch):
    """Lowers one of the product's limits, and on the simulator the library's to just above it."""
    with contextlib.ExitStack() as stack:

        def lower(name, most):
            monkeypatch.setattr(versions, f"MOST_{name.upper()}", most)
            if not request.config.getoption("--gpu"):
                stack.enter_context(request.getfixturevalue("sim").overflowing(name, most + 1))

        yield lower


shapes = st.sampled_from([(1, 100), (2, 70), (33, 40), (70, 2), (17, 17)])


@settings(max_examples=30)
@given(s.seeds, shapes, s.main_types, s.operations, s.scalars, st.booleans(), s.orders, s.orders)
def test_products_of_too_many_entries_are_split(
    cuda, lower, random, shape, dtype, op, beta, is_wide, x_order, y_order
):
    lower("product_entries", 32)
    dense = s.random_dense(random, shape, dtype, 0.7)
    dense[random.random(len(dense)) < 0.2] = 0
    matrix = s.wide_indices(dense, cuda) if is_wide else cs.SparseMatrix(dense, device=cuda)
    rows, columns = s.under(op, dense).shape
    X, Y = (s.random_dense(random, (size, 3), dtype) for size in (columns, rows))
    expected = 2 * s.under(op, s.widened(dense)) @ X + beta * Y
    Y = Y if beta else Y * np.nan
    plan = cs.SpMVPlan(matrix, op=op, deterministic=True)
    s.assert_close(plan(X[:, 0], Y[:, 0].copy(), alpha=2, beta=beta), expected[:, 0])
    operands = (cs.to_device(X.copy(x_order), cuda), cs.to_device(Y.copy(y_order), cuda))
    s.assert_close(cs.spmm(matrix, *operands, alpha=2, beta=beta, op=op), expected)


@pytest.mark.parametrize(("version", "pieces"), [((12, 0, 2), 4), ((12, 7, 3), 4), ((12, 8, 0), 1)])
@pytest.mark.parametrize("tune", [False, True])
def test_only_older_libraries_get_pieces_which_follow_new_values(sim, lower, version, pieces, tune):
    lower("product_entries", 32)
    with s.posing(sim, version), sim.spmv_costs({"CSR": 0.01}):
        matrix, x = cs.SparseMatrix(np.ones((35, 3), "f4")), cs.to_device(np.ones(3))
        plan, y = cs.SpMVPlan(matrix, dtype="f8", tune=tune), cs.to_device(np.ones(35))
        matrix.set_values(np.full(105, 2))
        before = sim.calls["cusparseSpMV"]
        assert (plan(x, y).numpy() == 6).all()
        assert sim.calls["cusparseSpMV"] - before == pieces
