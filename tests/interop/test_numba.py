import numpy as np
import pytest

import cusparse_py as cs
from cusparse_py import compat
from tests.simulator import producer
from tests.support import A_DENSE, assert_close


@pytest.mark.parametrize("has_stream", [False, True])
def test_results_are_numbas_and_follow_the_arrays_stream(numba_cuda, cuda, has_stream):
    A, non_blocking = cs.SparseMatrix(A_DENSE, device=cuda), producer.Stream()
    stream = numba_cuda.external_stream(non_blocking.handle) if has_stream else 0
    x = numba_cuda.to_device(np.ones(2), stream)
    assert (cs.backend_of(x), cs.as_device(x)) == (cs.Backend.CUDA, cuda)
    assert (A @ x).copy_to_host().tolist() == [3, 3]


def test_a_chosen_stream(numba_cuda):
    A, stream = cs.SparseMatrix(A_DENSE, device="cuda"), numba_cuda.stream()
    x, y = numba_cuda.to_device(np.ones(2), stream), numba_cuda.to_device(np.ones(2))
    assert cs.spmv(A, x, y, beta=1, stream=stream).copy_to_host().tolist() == [4, 4]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [0, 3])
def test_a_two_dimensional_array_on_the_left(numba_cuda, cuda, order, rows):
    X = np.arange(2.0 * rows).reshape((rows, 2), order=order)
    A, on_gpu = cs.SparseMatrix(A_DENSE, device=cuda), numba_cuda.to_device(X)
    products = (on_gpu @ A, X @ A_DENSE), (compat.csrmm2(A, on_gpu, transb=True), A_DENSE @ X.T)
    for result, expected in products:
        assert isinstance(result, numba_cuda.devicearray.DeviceNDArray)
        assert_close(result.copy_to_host(), expected)
