import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import cusparse_py as cs
from cusparse_py._backends.cpu import layouts, threads, tuning
from tests import support as s
from tests.support import assert_close, random_dense, under


def banded(random, size):
    offsets = random.choice(np.arange(-2, 3), random.integers(1, 5), replace=False)
    return sum(np.eye(size, size + 3, k) for k in offsets)


def blocked(random, size):
    return np.kron(random.random((size // 4, 9)) < 0.6, np.ones(random.integers(2, 6, 2)))


def scattered(random, size):
    return (random.random((size, 4 * size)) < 0.2) * (random.random((size, 1)) < 0.8)


PATTERNS = {"diagonal runs": banded, "row groups": blocked, "column-sorted strips": scattered}


def choose(monkeypatch, name):
    monkeypatch.setattr(tuning._Trial, "seconds", lambda self, each: name not in each.description)


@pytest.mark.parametrize("name", PATTERNS)
@given(
    random=s.seeds,
    size=st.integers(40, 70),
    types=st.sampled_from([("f8", "f8"), ("f4", "f8"), ("f4", "c8"), ("c16", "c16")]),
    op=s.operations,
    thread_count=st.integers(1, 4),
)
def test_each_layout_is_right_and_follows_new_values(
    monkeypatch, name, random, size, types, op, thread_count
):
    choose(monkeypatch, name)
    monkeypatch.setattr(layouts, "_STRIP_BYTES", 64)
    monkeypatch.setattr(layouts, "_LONGEST_RUN", 16)
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "thread_limit", lambda: thread_count)
    pattern = PATTERNS[name](random, size)
    dense = random_dense(random, pattern.shape, types[0]) * (pattern != 0)
    matrix = cs.SparseMatrix(under(op, dense), device="cpu")
    plan = cs.SpMVPlan(matrix, op=op, dtype=types[1], tune=True)
    assert name in repr(plan)
    for scale in (1, 2):
        x, y = (random_dense(random, side, types[1]) for side in dense.shape[::-1])
        expected = scale * (s.widened(dense) @ x)
        assert_close(plan(x), expected, types[1])
        assert_close(plan(np.repeat(x, 2)[::2], y.copy(), alpha=2, beta=-1), 2 * expected - y)
        matrix.set_values(2 * matrix.data)


@pytest.mark.parametrize("fault", [None, MemoryError])
def test_a_wrong_or_oversized_layout_is_dropped(monkeypatch, fault):
    def multiply(self, start, stop, x, y):
        if fault:
            raise fault
        y[:] = x

    choose(monkeypatch, "diagonal runs")
    monkeypatch.setattr(layouts.RowRuns, "multiply", multiply)
    plan = cs.SpMVPlan(2 * scipy.sparse.eye_array(50), tune=True)
    assert "CSR" in repr(plan)
    assert (plan(np.ones(50)) == 2).all()


@pytest.mark.parametrize(("seconds", "chosen"), [(0.5, "diagonal runs"), (0.99, "CSR")])
def test_a_layout_must_win_clearly(monkeypatch, seconds, chosen):
    def timed(self, product):
        return 1 if "CSR" in product.description else seconds

    monkeypatch.setattr(tuning._Trial, "seconds", timed)
    assert chosen in repr(cs.SpMVPlan(scipy.sparse.eye_array(50), tune=True))
