import contextlib

import numpy as np
import pytest

import cusparse_py as cs
from cusparse_py import compat
from tests.support import A_DENSE, assert_close

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


@pytest.fixture
def A(device):
    return cs.SparseMatrix(A_DENSE, device=device)


@pytest.mark.parametrize("name", ["float64", "complex64", "float16", "bfloat16", "int32"])
def test_cpu_tensors_in_and_out(A, name):
    dtype = getattr(torch, name)
    matrix, x, y = A.astype(dtype), torch.ones(4, dtype=dtype)[::2], torch.ones(2, dtype=dtype)
    for result in (matrix @ x, x @ matrix.T, cs.spmv(matrix, x, y)):
        assert (result.dtype, result.tolist()) == (dtype, [3, 3])
    assert y.tolist() == [3, 3]
    assert (torch.eye(2, dtype=dtype) @ matrix).tolist() == A_DENSE.tolist()


def test_lazy_conjugates_and_broadcasts(A):
    z = torch.tensor([1j, 1j], dtype=torch.complex128)
    assert (A @ z.conj()).tolist() == [-3j, -3j]
    assert (A @ z.conj().imag).tolist() == [-3, -3]
    for y in (z.conj(), z[:1].expand(2)):
        with pytest.raises(ValueError, match="y "):
            cs.spmv(A, z, y)


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_csc, torch.sparse_coo])
def test_sparse_tensors_both_ways(device, layout):
    source = torch.tensor(A_DENSE).to_sparse(layout=layout)
    assert (cs.backend_of(source), cs.as_device(source)) == (cs.Backend.SPARSE_CPU, "cpu")
    assert compat.csrmv(source, torch.ones(2), transa=True).tolist() == [1, 5]
    back = cs.SparseMatrix(source, device=device).to("cpu").T.to_torch()
    assert (back.layout, back.to_dense().tolist()) == (torch.sparse_csr, A_DENSE.T.tolist())


def test_uncoalesced_and_broken_tensors():
    twice = torch.sparse_coo_tensor([[0, 0], [1, 1]], [1.0, 2], (2, 2))
    assert cs.SparseMatrix(twice, device="cpu").toarray().tolist() == [[0, 3], [0, 0]]
    broken = torch.sparse_csr_tensor([0, 1], [7], [1.0], (1, 2), check_invariants=False)
    with pytest.raises(ValueError, match=r"indices\[0\] is 7"):
        cs.spmv(broken, torch.ones(2))


def test_copy_false_uses_a_tensor_in_place():
    source = torch.tensor(A_DENSE).to_sparse_csr()
    matrix = cs.SparseMatrix(source, device="cpu", copy=False)
    assert matrix.indices.dtype == np.int64
    assert matrix.data.ctypes.data == source.values().data_ptr()


@pytest.mark.filterwarnings("ignore")
def test_types_and_devices(A, monkeypatch):
    assert all(cs.DType.of(member.to_torch()) is member for member in cs.DType)
    assert cs.as_device(torch.device("cuda:1")) == cs.Device("cuda:1")
    quantised = torch.quantize_per_tensor(torch.ones(2), 1.0, 0, torch.qint8)
    for x, name in ((quantised, "qint8"), (torch.ones(2, dtype=torch.complex32), "complex32")):
        with pytest.raises(TypeError, match=f"spmv .* float64 .* {name}"):
            A @ x
    with pytest.raises(TypeError, match="meta"):
        A @ torch.ones(2, device="meta")
    monkeypatch.setattr(torch.version, "hip", "6.0")
    with pytest.raises(TypeError, match="AMD GPU"):
        cs.as_device(torch.device("cuda:0"))


def put(array):
    return torch.from_numpy(array).cuda()


@pytest.mark.parametrize("has_stream", [False, True])
def test_gpu_tensors_follow_the_current_stream(cuda, gpu_torch, has_stream):
    A = cs.SparseMatrix(A_DENSE, device=cuda)
    with torch.cuda.stream(torch.cuda.Stream()) if has_stream else contextlib.nullcontext():
        x = put(np.ones(2))
        for _ in range(3):
            x = A @ x
        assert (cs.backend_of(x), cs.as_device(x)) == (cs.Backend.CUDA, cuda)
        assert cs.spmv(A, x, put(np.ones(4))[::2], beta=1).cpu().tolist() == [82, 82]
        assert_close((A @ put(np.asfortranarray(A_DENSE))).cpu(), A_DENSE @ A_DENSE)


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_csc, torch.sparse_coo])
def test_gpu_sparse_tensors(gpu_torch, layout):
    source = torch.tensor(A_DENSE, device="cuda").to_sparse(layout=layout)
    x, stream = torch.ones(2, device="cuda"), torch.cuda.Stream()
    assert cs.spmv(source, x, stream=stream).tolist() == [3, 3]
    matrix = cs.SparseMatrix(source, copy=False)
    assert matrix.to_torch().to_dense().tolist() == A_DENSE.tolist()
    halves = cs.to_device(x.bfloat16())
    assert torch.from_dlpack(matrix.astype(torch.bfloat16) @ halves).tolist() == [3, 3]


def test_a_torch_graph_captures_a_plan(gpu_torch):
    plan = cs.SpMVPlan(cs.SparseMatrix(A_DENSE, device="cuda"), tune=True)
    x, y = torch.ones(2, 2, dtype=torch.float64, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        plan(x, y)
    x *= 2
    graph.replay()
    assert y.tolist() == [6, 6]


def test_a_stream_of_the_device_neutral_class(cuda, gpu_torch):
    A, stream = cs.SparseMatrix(A_DENSE, device=cuda), torch.Stream("cuda")
    assert cs.spmv(A, put(np.ones(2)), stream=stream).tolist() == [3, 3]


def test_the_work_goes_to_that_stream(sim, cuda, gpu_torch):
    with pytest.raises(ValueError, match="belongs to another GPU"):
        cs.spmv(cs.SparseMatrix(A_DENSE, device=cuda), np.ones(2), stream=torch.Stream("cuda:1"))


def test_a_cpu_stream_is_ignored(A):
    assert cs.spmv(A, torch.ones(2), stream=torch.Stream("cpu")).tolist() == [3, 3]


@pytest.mark.parametrize("has_stream", [False, True])
def test_from_dlpack_can_ask_for_a_copy(cuda, gpu_torch, has_stream):
    ours, A = (
        cs.to_device(np.arange(6.0).reshape(2, 3), cuda),
        cs.SparseMatrix(A_DENSE, device=cuda),
    )
    cube = np.arange(24).reshape(2, 3, 4)
    with torch.cuda.stream(torch.cuda.Stream()) if has_stream else contextlib.nullcontext():
        for source, expected in ((ours[:, ::-2], [[3, 1], [6, 4]]), (A.data, [2, 3, 4])):
            assert torch.from_dlpack(source, copy=True).add_(1).tolist() == expected
        assert torch.from_dlpack(cs.to_device(cube, cuda), copy=True).tolist() == cube.tolist()
    assert ours.numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert A.toarray().tolist() == A_DENSE.tolist()
