import gc
import types

import numpy as np
import pytest
from cuda.bindings import driver

import cusparse_py as cs
from cusparse_py._backends.cuda.device.streams import Holder
from tests.simulator.producer import DLPackArray, InterfaceArray, Stream
from tests.support import A_DENSE, assert_close

PROTOCOLS = [InterfaceArray, DLPackArray]


@pytest.fixture
def A(cuda):
    return cs.SparseMatrix(A_DENSE, device=cuda)


@pytest.mark.parametrize("x_kind", PROTOCOLS)
@pytest.mark.parametrize("y_kind", PROTOCOLS)
def test_work_follows_producers_and_precedes_consumers(A, x_kind, y_kind):
    for scale in (1, 2, 3):
        y = y_kind(np.full(2, 10.0), Stream())
        # x is dropped, and would be recycled, as soon as the call returns.
        assert cs.spmv(A, x_kind(np.full(2, float(scale)), Stream()), y, beta=1) is y
        assert y.numpy().tolist() == [10 + 3 * scale] * 2


@pytest.mark.parametrize("kind", PROTOCOLS)
@pytest.mark.parametrize(
    "name", [lambda s: s, lambda s: s.handle, lambda s: driver.CUstream(s.handle)]
)
def test_a_chosen_stream(A, kind, name):
    stream = Stream()
    result = cs.spmv(A, kind(np.ones(2), Stream()), stream=name(stream))
    del stream
    assert result.numpy().tolist() == [3, 3]


@pytest.mark.parametrize("kind", PROTOCOLS)
def test_every_operation_holds_its_operands(A, kind):
    def put(values):
        return kind(np.array(values), Stream())

    assert_close(A @ put(np.eye(2)), A_DENSE)
    assert_close(cs.sddmm(A, put(A_DENSE), put(np.eye(2))), A_DENSE)
    assert_close(cs.ilu0(A).solve(put([3.0, 3])), [1, 1])
    assert_close(cs.solve_tridiagonal(put([0.0]), put([1.0, 3]), put([2.0]), put([3.0, 3])), [1, 1])
    assert_close(cs.SparseMatrix((put([1.0, 2, 3]), (put([0, 0, 1]), put([0, 1, 1])))), A_DENSE)
    assert_close(cs.to_device(put(A_DENSE)[::-1]), A_DENSE[::-1])
    borrowed = cs.SparseMatrix((put([1.0, 2, 3]), put([0, 1, 1]), put([0, 2, 3])), copy=False)
    A.set_values(put([2.0, 4, 6]))
    assert_close(borrowed @ put([2.0, 2]), A @ np.ones(2))


def test_one_matrix_on_many_short_lived_streams(A):
    x, ys = cs.to_device([1.0, 1]), [cs.to_device([0.0, 0]) for _ in range(40)]
    for scale, y in enumerate(ys):
        if scale % 20 == 0:
            A.set_values(np.array([1, 2, 3]) * (scale + 1))
        cs.spmv(A, x, y, stream=Stream())
    A.close()
    assert [y.numpy()[0] for y in ys] == [3] * 20 + [63] * 20


def test_results_pass_between_streams(A):
    first, second = (cs.SpMVPlan(A, stream=stream) for stream in (Stream(), 2))
    x, y = cs.to_device([1.0, 1]), cs.to_device([0.0, 0])
    for _ in range(3):
        second(first(x, y), x)
    assert_close(x, np.linalg.matrix_power(A_DENSE, 6) @ [1, 1])


def test_a_loop_that_runs_ahead_holds_a_bounded_amount(sim, A, monkeypatch):
    monkeypatch.setattr(Holder, "MOST_BYTES", 100)
    stream, before = Stream(), sim.live()["memory"]
    for _ in range(50):
        A @ InterfaceArray(np.ones(2), stream)
    assert sim.live()["memory"] - before < 10


@pytest.mark.parametrize("kind", PROTOCOLS)
def test_awkward_foreign_arrays(A, kind):
    y = kind(np.full(5, 7.0))
    cs.spmv(A, kind(np.array([10, 0, 1]), read_only=True)[::-2], y[1::2])
    assert y.numpy().tolist() == [7, 21, 7, 30, 7]
    with pytest.raises(ValueError, match="y is read-only"):
        cs.spmv(A, np.ones(2), kind(np.ones(2), read_only=True))
    assert (cs.SparseMatrix((2 * [], ([], [])), shape=(2, 0)) @ kind(np.ones(0))).numpy().sum() == 0


@pytest.mark.parametrize("dtype", ["f8", ">f8", ">c8"])
def test_misaligned_and_byte_swapped_gpu_arrays(A, dtype):
    def put(values):
        raw = np.concatenate([np.zeros(1, "u1"), np.array(values, dtype).view("u1")])
        return InterfaceArray(raw).view(lambda bytes: bytes[1:].view(dtype))

    y = put([1, 2])
    cs.spmv(A.astype("f4"), put([1, 10]), y, beta=1)
    assert y.numpy().tolist() == [22, 32]


class Exporting:
    """Shows only one protocol of a DeviceArray, so that it is treated as another library's."""

    def __init__(self, array, *names):
        self._array, self._names = array, names

    def __getattr__(self, name):
        if name not in self._names:
            raise AttributeError(name)
        return getattr(self._array, name)


@pytest.mark.parametrize(
    "names", [["__cuda_array_interface__"], ["__dlpack__", "__dlpack_device__"]]
)
def test_exports(A, names):
    made = cs.spmm(A, cs.to_device(np.eye(2)), stream=Stream())
    column = Exporting(made[:, 1], *names)
    del made
    assert cs.spmv(A, column, stream=Stream()).numpy().tolist() == [8, 9]


def test_a_capsule_keeps_its_memory_until_it_is_dropped(sim):
    before = sim.bytes_in_use
    capsule = cs.to_device(np.ones(100)).__dlpack__()
    assert sim.bytes_in_use == before + 800
    del capsule
    cs.to_device([])  # Exported memory is freed by the next call.
    assert sim.bytes_in_use == before


def test_a_second_gpu(sim):
    A, x = cs.SparseMatrix(A_DENSE, device="cuda:0").to("cuda:1"), cs.to_device([1.0, 1], "cuda:1")
    for _ in range(2):
        assert (A @ x).device == A.device == cs.Device("cuda:1")
        assert cs.spmv(A, x, cs.to_device(x)).numpy().tolist() == [3, 3]
    assert cs.Device("cuda") == cs.Device("cuda:0")
    misplaced = [
        lambda: A @ cs.to_device(x, "cuda:0"),
        lambda: A @ InterfaceArray(np.ones(2), Stream(0)),
        lambda: A + A.to("cuda:0"),
        lambda: cs.solve_tridiagonal([1.0], x, [1.0], cs.to_device(x, "cuda:0")),
    ]
    for operation in misplaced:
        with pytest.raises(ValueError, match=r"(?=.*cuda:0)(?=.*cuda:1)"):
            operation()
    with pytest.raises(ValueError, match="another GPU"):
        cs.spmv(A, x, stream=Stream(0))
    with pytest.raises(cs.CudaUnavailableError, match="2 GPU"):
        A.to("cuda:2")


def test_close_leaves_memory_that_an_interface_consumer_holds(A):
    with cs.to_device([1.0, 1]) as x:
        consumer = types.SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__, x=x)
    consumer.__cuda_array_interface__["stream"] = 0  # As Numba names the default stream.
    for _ in range(2):
        assert (A @ consumer).numpy().tolist() == [3, 3]


def test_a_bare_handle_may_have_been_reused_so_its_last_work_is_awaited(sim, A):
    stream, x, y, waits = Stream(), cs.to_device([1.0, 1]), cs.to_device([0.0, 0]), []
    for name in (stream, stream, stream.handle):
        before = sim.calls["cuStreamWaitEvent"]
        cs.spmv(A, x, y, stream=name)
        waits.append(sim.calls["cuStreamWaitEvent"] - before)
    assert waits[1:] == [0, 1]


def test_a_reference_cycle_frees_memory_before_the_streams_that_it_waits_on(A):
    cycle = [cs.spmv(A, cs.to_device([1.0, 1]), stream=Stream()) for _ in range(3)]
    cycle.append(cycle)
    assert cycle[0].numpy().tolist() == [3, 3]
    A.close()
    del cycle
    gc.collect()
