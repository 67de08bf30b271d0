import numpy as np
import pytest

import cusparse_py as cs
from tests.support import A_DENSE

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture
def put(request, device):
    is_real_gpu = request.config.getoption("--gpu") and device != "cpu"
    return lambda array: jax.device_put(array, jax.devices("gpu" if is_real_gpu else "cpu")[0])


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.complex64, jnp.bfloat16])
def test_jax_in_and_out(device, put, dtype):
    A, x = cs.SparseMatrix(A_DENSE, device=device, dtype=dtype), put(np.ones(2, dtype))
    assert cs.backend_of(x) is cs.Backend.XLA
    assert cs.as_device(x) == cs.as_device(x.device)
    solver = cs.TriangularSolver(A, lower=False)
    results = [A @ x, x @ A.T, (A @ put(np.ones((2, 2), dtype)))[:, 1], solver.solve(9 * x)]
    for result in results:
        assert isinstance(result, jax.Array)
        assert (result.dtype, result.device, result.tolist()) == (dtype, x.device, [3, 3])


def test_jax_arrays_cannot_be_outputs(device, put):
    A, x = cs.SparseMatrix(A_DENSE, device=device), put(np.ones(2, "f4"))
    with pytest.raises(TypeError, match="y is a JAX array"):
        cs.spmv(A, x, x)


@pytest.mark.gpu
def test_jax_with_a_chosen_stream():
    from tests.simulator.producer import Stream

    A = cs.SparseMatrix(A_DENSE, device="cuda", dtype="f4")
    assert cs.spmv(A, jnp.ones(2**24).cumsum()[:2], stream=Stream()).tolist() == [5, 6]


def test_integers_that_jax_would_wrap_are_refused(device, put):
    A, x = cs.SparseMatrix([[2**31, 1]], device=device), put(np.ones(2, "i4"))
    assert (A @ put(np.array([-1, 1], "i4"))).tolist() == [1 - 2**31]
    for operation in (lambda: A @ x, lambda: A.toarray(like=x)):
        with pytest.raises(OverflowError, match="jax_enable_x64"):
            operation()
