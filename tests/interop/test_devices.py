import pickle

import numpy as np
import pytest
import scipy.sparse

import cusparse_py as cs
from tests import support as s


def test_devices_compare_hash_and_pickle():
    cpu, first, second = map(cs.Device, ("cpu", "cuda", "cuda:1"))
    assert sorted([second, cpu, first]) == ["cpu", "cuda:0", "cuda:1"]
    assert len({cpu, first, second, cs.Device("cuda:0"), cs.Device(second)}) == 3
    assert pickle.loads(pickle.dumps([cpu, second])) == [cpu, second]
    assert (second.type, second.index, repr(cpu)) == ("cuda", 1, "Device('cpu')")
    for name in ("cuda:", "cuda:-1", "cpu:0", "CUDA", ""):
        with pytest.raises(ValueError):
            cs.Device(name)


def test_anything_that_lives_on_a_device_names_it(device):
    A, x = cs.SparseMatrix(np.eye(2), device=device), cs.to_device(np.ones(2), device)
    for resident in (A, x, A.T, cs.SpMVPlan(A), cs.ilu0(A), str(device)):
        assert (
            cs.as_device(resident) == cs.SparseMatrix(np.eye(2), device=resident).device == device
        )
    assert A.to(x) is A
    names = [cs.backend_of(obj).name for obj in (x, A, [1], scipy.sparse.eye_array(2))]
    assert names == [device.type.upper(), f"SPARSE_{device.type.upper()}", "CPU", "SPARSE_CPU"]
    for neither in ("text", cs.SpMVPlan(A)):
        with pytest.raises(TypeError, match="neither an array"):
            cs.backend_of(neither)


@pytest.mark.parametrize("shape", [(), (0,), (3, 4), (2, 3, 4)])
@pytest.mark.parametrize("dtype", [">f8", "bool", "u8", s.BFLOAT16], ids=str)
def test_to_device_copies_any_array(device, shape, dtype):
    values = np.array(s.random_dense(np.random.default_rng(0), shape, dtype))
    array, expected = cs.to_device(values.T, device), values.T.copy()
    values[...] = 0
    assert (array.shape, array.dtype.name) == (expected.shape, expected.dtype.name)
    assert (cs.to_device(array, device).numpy() == expected).all()
    if shape:
        assert (array[::-2].numpy() == expected[::-2]).all()


class HostTensor:
    def __init__(self, values, device_type=1):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, lambda: (device_type, 0)


@pytest.mark.skipif(
    not np.from_dlpack(np.ones(1)).flags.writeable, reason="this NumPy imports DLPack read-only"
)
def test_host_arrays_that_have_only_dlpack(device):
    A, y = cs.SparseMatrix(s.A_DENSE, device=device), np.zeros(2)
    cs.spmv(A, HostTensor(np.ones(2)), HostTensor(y))
    assert y.tolist() == [3, 3]


def test_hip_arrays_are_recognised_and_refused(device):
    x = HostTensor(np.ones(2), device_type=10)
    assert cs.backend_of(x) is cs.Backend.HIP
    with pytest.raises(TypeError, match="AMD GPU"):
        cs.SparseMatrix(s.A_DENSE, device=device) @ x


def test_one_spelling_reads_and_refills_arrays_on_both_devices(device):
    A = cs.SparseMatrix(s.A_DENSE, device=device)
    with cs.to_device(np.zeros(4), device) as x:
        x[:] = 7
        x[1:] = A.data
        x[::2] = x[:2]
        assert (x.numpy().tolist(), A.indptr.numpy().tolist()) == ([7, 1, 1, 3], [0, 2, 3])
        with pytest.raises(ValueError, match="shape"):
            x[:] = np.ones(3)


def test_every_public_name_loads():
    assert all(getattr(cs, name).__name__ == name for name in cs.__all__)
    assert not hasattr(cs, "Pattern")
