"""The matrix methods and a DeviceArray's arithmetic, with other libraries' arrays."""

import numpy as np

import cusparse_py as cs
from tests.support import A_DENSE, assert_close, host


def check(device, put):
    A, x = cs.SparseMatrix(A_DENSE, device=device), put(np.array([1.0, 10.0]))
    for axis in (None, 0, 1):
        result = A.sum(axis, like=x)
        assert type(result) is type(x)
        assert_close(result, A_DENSE.sum(axis))
    assert_close(A.multiply(x) @ cs.diags(x, device=device), A_DENSE * [1, 100])
    assert_close(A[put(np.array([1, -2]))][:, put(np.array([False, True]))], [[3], [2]])
    array = cs.to_device([1.0, 2.0], device)
    array += x
    assert (host(array - x).tolist(), array @ x) == ([1, 2], 122)


def test_cupy(cuda, cupy):
    with cupy.cuda.Stream(non_blocking=True):
        check(cuda, cupy.asarray)


def test_torch(cuda, gpu_torch):
    import torch

    check(cuda, lambda array: torch.as_tensor(array, device="cuda"))
