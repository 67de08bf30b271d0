"""The short path for other libraries' GPU matrices, with our own arrays standing in for theirs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.sparse

import cusparse_py as cs
from cusparse_py._backends import cuda as backend
from cusparse_py._core.interface import StreamRef
from cusparse_py._core.terms import GENERAL
from tests.support import A_DENSE


def test_it_runs_on_a_thread_that_has_no_context_yet(cuda):
    A, x, y = scipy.sparse.csr_array(A_DENSE), np.array([1.0, 10]), np.ones(2)
    arrays = [cs.to_device(array, cuda) for array in (A.indptr, A.indices, A.data, x, y)]
    addresses = [array.address for array in arrays]
    with backend.activate(cuda):
        product = backend.plan_borrowed(A.shape, A.nnz, A.dtype, A.indices.dtype, GENERAL)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(product.run_borrowed, addresses, arrays, 2, 3, StreamRef(0)).result()
    assert arrays[-1].numpy().tolist() == (2 * A_DENSE @ x + 3 * y).tolist()
