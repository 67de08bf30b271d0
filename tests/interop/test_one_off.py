"""Repeated products with CuPy's and PyTorch's own GPU matrices."""

import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import cusparse_py as cs
from cusparse_py import compat
from tests import support as s
from tests.support import A_DENSE, assert_close, random_dense, with_row_lengths


@pytest.fixture
def in_cupy(cupy, cupy_sparse):
    def convert(source):
        """As it is: neither sorted nor narrowed."""
        matrix = getattr(cupy_sparse, f"{source.format}_matrix")(source.shape, dtype=source.dtype)
        for name in ("data", "indices", "indptr"):
            setattr(matrix, name, cupy.asarray(getattr(source, name)))
        return matrix

    return convert


@pytest.fixture
def a(in_cupy):
    return in_cupy(scipy.sparse.csr_array(A_DENSE))


@pytest.fixture
def x(cupy):
    return cupy.asarray([1.0, 10])


@settings(max_examples=25)
@given(
    random=s.seeds,
    layout=st.tuples(st.integers(1, 70), st.integers(1, 70), st.sampled_from([2, 12, 40, 200])),
    choices=st.tuples(s.operations, s.scalars, s.scalars, st.booleans(), st.booleans()),
)
@pytest.mark.parametrize("types", ["f4 i4", "f8 i4", "c8 i8", "c16 i4"])
def test_unsorted_rows_with_duplicates(cupy, in_cupy, types, random, layout, choices):
    (m, n, longest), (op, alpha, beta, has_y, is_csc) = layout, choices
    dtype, index_type = map(np.dtype, types.split())
    source = with_row_lengths(random, random.integers(0, longest, m), n, dtype)
    source.data = (4 * source.data).round()  # Sums are then exact in any order.
    source = source.T if is_csc else source
    source.indptr, source.indices = (v.astype(index_type) for v in (source.indptr, source.indices))
    alpha = alpha * (1 + 2j) if dtype.kind == "c" else alpha
    a, full = in_cupy(source), s.under(op, s.widened(source))
    x, y = ((4 * random_dense(random, side, dtype)).round() for side in full.shape[::-1])
    for _ in range(2):
        given = cupy.asarray(y if beta else y * np.nan) if has_y else None
        result = cs.spmv(a, cupy.asarray(x), given, alpha=alpha, beta=beta, op=op)
        assert_close(result, alpha * (full @ x) + has_y * beta * y, dtype)


@pytest.mark.parametrize("count", [20_000, 140_000], ids=["one launch", "two"])
@pytest.mark.parametrize("place", [0, 700, 1500])
def test_long_rows(cupy, in_cupy, count, place):
    random = np.random.default_rng(place)
    lengths = random.choice([0, 1, 5, 200], 1501, p=[0.3, 0.4, 0.29, 0.01])
    lengths[[place, 1, 2, 3, 1499]] = count, 2047, 2048, 2049, 4097
    source = with_row_lengths(random, lengths, 3000, "f8")
    for transa, full in ((False, source), (True, source.T)):
        x, y = (random.random(side) for side in full.shape[::-1])
        result = compat.csrmv(in_cupy(source), cupy.asarray(x), cupy.asarray(y), 2, 3, transa)
        np.testing.assert_allclose(result.get(), 2 * (full @ x) + 3 * y, atol=1e-10)


@pytest.mark.parametrize("has_y", [False, True])
def test_a_repeated_call_is_one_launch(sim, a, x, has_y):
    y = compat.csrmv(a, x) if has_y else None
    for _ in range(2):
        compat.csrmv(a, x, y)
    before = sim.calls.copy()
    compat.csrmv(a, x, y)
    expected = ["cuCtxGetCurrent", "cuLaunchKernel", "cuEventRecord"]
    assert sim.calls - before == dict.fromkeys(expected, 1)


def test_every_change_by_the_owner_is_seen(cupy, a, x):
    def product():
        return compat.csrmv(a, x).get().tolist()

    assert product() == [21, 30]
    a.data.set(np.array([2.0, 4, 6]))
    assert product() == [42, 60]
    a.indices.set(np.array([1, 1, 0], "i4"))
    assert product() == [60, 6]
    a.indptr.set(np.array([0, 1, 3], "i4"))
    assert product() == [20, 46]
    a.data = cupy.asarray([1.0, 1, 1])
    assert product() == [10, 11]
    a.indptr = cupy.asarray(np.array([0, 3, 3], "i4"))
    assert product() == [21, 0]
    a.data, a.indices = a.data[:2], a.indices[:2]
    with pytest.raises(ValueError, match="indptr ends at 3"):
        product()
    a.indptr.set(np.array([0, 0, 2], "i4"))
    assert product() == [0, 20]
    a.data = cupy.asarray(np.ones(2, "f4"))
    assert compat.csrmv(a, cupy.asarray(np.ones(2, "f4"))).get().tolist() == [0, 2]


@pytest.mark.parametrize("transa", [False, True])
@pytest.mark.parametrize("name", ["indptr", "indices"])
def test_damage_is_refused_in_new_arrays_and_gives_nan_in_known_ones(cupy, a, x, name, transa):
    right = getattr(a, name).get()
    for at, wrong in itertools.product(range(3), (-1, 4, 2**31 - 1)):
        damaged, y = right.copy(), cupy.asarray([7.0, 7])
        damaged[at] = wrong
        setattr(a, name, cupy.asarray(damaged))
        a.has_canonical_format = True
        with pytest.raises(ValueError, match=name):
            compat.csrmv(a, x, y, transa=transa)
        assert y.get().tolist() == [7, 7]
        known = getattr(a, name)
        known.set(right)
        assert np.isfinite(compat.csrmv(a, x, transa=transa).get()).all()
        known.set(damaged)
        assert np.isnan(compat.csrmv(a, x, transa=transa).get()).any()


def test_a_damaged_large_matrix_stays_in_bounds(cupy, in_cupy):
    random = np.random.default_rng(0)
    source = with_row_lengths(random, [70_000, *[700] * 100], 3000, "f8")
    a, x = in_cupy(source), cupy.asarray(np.ones(3000))
    compat.csrmv(a, x)
    a.indptr.set(random.integers(-(10**4), 2 * 10**5, 102, "i4"))
    assert np.isnan(compat.csrmv(a, x).get()).any()


def test_overlap_and_odd_vectors_take_the_full_path(cupy, a, x):
    compat.csrmv(a, x)
    with pytest.raises(ValueError, match="dimension mismatch"):
        compat.csrmv(a, x, x[:1])
    assert compat.csrmv(a, x[::-1]).get().tolist() == [12, 3]
    assert compat.csrmv(a, x.get()).tolist() == [21, 30]
    assert compat.csrmv(a, x, alpha=1j).get().tolist() == [21j, 30j]
    assert compat.csrmv(a, x, a.data[1:]).get().tolist() == [21, 30]
    assert compat.csrmv(a, x, x).get().tolist() == [211, 300]


def test_nothing_keeps_the_matrix_or_its_arrays(in_cupy, x):
    a = in_cupy(scipy.sparse.csr_array(A_DENSE))
    results = [compat.csrmv(a, x, transa=transa) for transa in (False, True, False)]
    references = [weakref.ref(each) for each in (a, a.data, a.indices, a.indptr)]
    del a
    gc.collect()
    assert [reference() for reference in references] == [None] * 4
    assert [result.get().tolist() for result in results] == [[21, 30], [1, 32], [21, 30]]


def test_it_follows_the_current_stream_and_can_be_captured(cupy, in_cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        a, x = in_cupy(scipy.sparse.csr_array(A_DENSE)), cupy.asarray([1.0, 10])
        y = compat.csrmv(a, compat.csrmv(a, x))
        assert y.get().tolist() == [81, 90]
        stream.begin_capture()
        compat.csrmv(a, x, y, beta=1)
        graph = stream.end_capture()
        for _ in range(2):
            graph.launch(stream)
        assert y.get().tolist() == [123, 150]


def test_a_new_thread_has_no_current_context(a, x):
    y = compat.csrmv(a, x)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(compat.csrmv, a, x, y, beta=1).result().get().tolist() == [42, 60]


def test_each_call_fails_in_turn(sim, cupy, in_cupy, x):
    for n in itertools.count():
        a, y = in_cupy(scipy.sparse.csr_array(A_DENSE)), cupy.asarray([7.0, 7])
        with sim.failing(n) as fault:
            try:
                compat.csrmv(a, x, y)
            except (MemoryError, RuntimeError):
                assert fault.fired
        assert y.get().tolist() in ([7, 7], [21, 30])
        assert compat.csrmv(a, x).get().tolist() == [21, 30]
        if not fault.fired:
            break
    assert n > 5


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_pytorchs_matrices(gpu_torch, layout):
    a = getattr(gpu_torch.tensor(A_DENSE), f"to_sparse_{layout}")().cuda()
    x = gpu_torch.tensor([1.0, 10], dtype=a.dtype, device="cuda")
    for factor in (1, 2):
        assert compat.csrmv(a, x).tolist() == [21 * factor, 30 * factor]
        assert compat.csrmv(a, x, transa=True).tolist() == [factor, 32 * factor]
        a.values().mul_(2)
    compat.csrmv(a, x.requires_grad_()).sum().backward()
    assert x.grad.tolist() == [4, 20]
    (a.col_indices if layout == "csr" else a.row_indices)().fill_(9)
    assert compat.csrmv(a, x.detach()).isnan().any()
    reference = weakref.ref(a)
    del a
    assert reference() is None
