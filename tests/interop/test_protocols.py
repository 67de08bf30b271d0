"""The GPU side of the JAX adapter, and the protocols' corners, on stand-in arrays."""

import ctypes
import types

import numpy as np
import pytest

import cusparse_py as cs
from cusparse_py._core import dlpack
from tests.simulator.producer import DLPackArray, InterfaceArray, Stream
from tests.support import A_DENSE, BFLOAT16


@pytest.fixture
def A(cuda):
    return cs.SparseMatrix(A_DENSE, device=cuda)


def test_jax_takes_a_row_major_result_in_its_own_precision(A, monkeypatch):
    jax = pytest.importorskip("jax")

    class ArrayImpl(DLPackArray):
        __module__ = "jaxlib"

        def devices(self):
            return [types.SimpleNamespace(platform="gpu")]

    monkeypatch.setattr(jax.dlpack, "from_dlpack", lambda array: ("jax", array))
    library, result = A @ ArrayImpl(np.eye(2, dtype="f4", order="F"))
    assert (library, result.dtype, result.strides) == ("jax", np.float32, (8, 4))
    assert result.numpy().tolist() == A_DENSE.tolist()


def test_an_old_dlpack_producer_with_a_namespace(A):
    class Old(DLPackArray):
        def __dlpack__(self, stream=None):
            return super().__dlpack__(stream=stream)

        def __array_namespace__(self):
            return types.SimpleNamespace(from_dlpack=lambda array: array.numpy().tolist())

    assert A @ Old(np.ones(2)) == [3, 3]


def test_bfloat16_through_the_array_interface(A):
    result = A.astype(BFLOAT16) @ InterfaceArray(np.ones(2, BFLOAT16))
    assert (result.dtype, result.numpy().tolist()) == (BFLOAT16, [3, 3])


@pytest.mark.parametrize(("name", "kind"), [("cuda_stream", int), ("handle", ctypes.c_void_p)])
def test_streams_from_before_the_stream_protocol(sim, A, name, kind):
    elsewhere = Stream(1)
    stream = types.SimpleNamespace(**{name: kind(elsewhere.handle)})
    with pytest.raises(ValueError, match=f"{elsewhere.handle:#x} belongs to another GPU"):
        cs.spmv(A, np.ones(2), stream=stream)


@pytest.mark.parametrize("stream", [None, -1])
def test_a_copy_that_dlpack_asks_for_is_flagged_and_ready(cuda, stream):
    ours, reader = cs.to_device([1.0, 2.0], cuda), Stream()
    capsule = ours.__dlpack__(stream=stream, max_version=(1, 0), copy=True)
    ours[:] = 0
    copy = dlpack.describe(capsule)
    assert copy.readonly  # A write to what is flagged as a copy would be lost.
    interface = {"shape": (2,), "typestr": "<f8", "data": (copy.address, False), "version": 3}
    interface["stream"] = 1 if stream is None else reader.handle
    theirs = types.SimpleNamespace(__cuda_array_interface__=interface)
    assert cs.to_device(theirs, "cpu").tolist() == [1, 2]
