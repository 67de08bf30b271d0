"""JAX's BCOO and BCSR as sources."""

import numpy as np
import pytest

import cusparse_py as cs

jax = pytest.importorskip("jax")
sparse = pytest.importorskip("jax.experimental.sparse")

DENSE = [[0, 1, 0], [2, 0, 3]]


@pytest.fixture
def build(request, device):
    is_real_gpu = request.config.getoption("--gpu") and device != "cpu"
    place = jax.devices("gpu" if is_real_gpu else "cpu")[0]

    def make(kind, data, *indices):
        arrays = (np.array(data, "f4"), *(np.array(array, "i4") for array in indices))
        return kind(jax.device_put(arrays, place), shape=(2, 3))

    return make


SOURCES = {
    "BCOO with a duplicate": (sparse.BCOO, [1, 1, 2, 2], [[1, 2], [0, 1], [1, 0], [1, 2]]),
    "padded BCOO": (sparse.BCOO, [1, 9, 2, 3, np.nan], [[0, 1], [0, 3], [1, 0], [1, 2], [2, 0]]),
    "BCSR": (sparse.BCSR, [1, 3, 2], [1, 2, 0], [0, 1, 3]),
    "padded BCSR": (sparse.BCSR, [1, 9, 2, 3, 9], [1, 3, 0, 2, 0], [0, 2, 4]),
}


@pytest.mark.parametrize("parts", SOURCES.values(), ids=SOURCES)
def test_padding_is_left_out(device, build, parts):
    source = build(*parts)
    A = cs.SparseMatrix(source, device=device)
    assert (A.nnz, A.toarray().tolist()) == (3, DENSE)
    assert cs.as_device(source) == cs.as_device(source.data)
    assert jax.jit(lambda x: cs.spmv(source, x))(source.data[:3] * 0 + 1).tolist() == [1, 5]
    jax.clear_caches()


def test_the_padding_that_jax_makes():
    for kind in (sparse.BCOO, sparse.BCSR):
        A = cs.SparseMatrix(kind.fromdense(np.array(DENSE, "f4"), nse=5), device="cpu")
        assert (A.nnz, A.toarray().tolist()) == (3, DENSE)


def test_sources_that_are_refused(device, build):
    with pytest.raises(ValueError, match=r"row\[0\] is -1"):
        cs.SparseMatrix(build(sparse.BCOO, [1], [[-1, 0]]))
    with pytest.raises(ValueError, match="indptr ends at 7"):
        cs.SparseMatrix(build(sparse.BCSR, [1, 1], [0, 3], [0, 1, 7]))
    with pytest.raises(ValueError, match="n_batch=1"):
        cs.SparseMatrix(build(sparse.BCOO, [[1], [1]], [[[0]], [[1]]]))
    with pytest.raises(TypeError, match=r"inside jax\.jit"):
        jax.jit(cs.SparseMatrix)(build(sparse.BCOO, [1], [[0, 0]]))
