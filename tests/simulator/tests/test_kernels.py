"""A kernel's launch, its every access and its barriers are checked."""

import numpy as np
import pytest
from cuda.bindings import driver

from tests.simulator.producer import Stream, checked

from .sample_kernels import image_for, launch

pytestmark = pytest.mark.simulator


def double(rig, count, target, source, *, block=32, stream=None):
    launch(stream or rig.stream, "scale", count, target, source, 2.0, block=(block, 1))


def test_an_image_for_another_gpu_is_refused(rig):
    status, _ = driver.cuModuleLoadData(image_for("sm_80"))
    assert status == driver.CUresult.CUDA_ERROR_NO_BINARY_FOR_GPU
    status, _ = driver.cuModuleLoadData(image_for("compute_100"))
    assert status == driver.CUresult.CUDA_ERROR_INVALID_PTX


def test_a_kernel_must_be_in_the_image(rig):
    module = checked(driver.cuModuleLoadData(image_for()))
    with rig.catches("no kernel sample "):
        checked(driver.cuModuleGetFunction(module, b"sample"))


def test_bad_accesses_are_caught(rig):
    target, source, on_host = rig.array(np.zeros(4)), rig.array(np.ones(3)), np.ones(3)
    with rig.catches(r"sample_kernels.cu:10,.* out of bounds, in thread 3 of block 0"):
        double(rig, 4, target, source)
    with rig.catches("misaligned"):
        double(rig, 1, target, source.pointer + 4)
    with rig.catches("touches 16 bytes .* misaligned"):
        launch(rig.stream, "unpack", target[1:], rig.array([target.pointer]))
    with rig.catches("host pointer"):
        double(rig, 3, target, on_host.ctypes.data)
    with rig.catches("shared memory, out of bounds"):
        launch(rig.stream, "reverse", rig.array(np.zeros(32), np.int32), 1, shared=124)


@pytest.mark.parametrize("block", [0, 1025])
def test_illegal_dimensions_are_caught(rig, block):
    values = rig.array([1.0])
    with rig.catches("illegal launch"):
        double(rig, 1, values, values, block=block)


def test_launch_bounds_are_enforced(rig):
    with rig.catches("illegal launch of sum"):
        launch(rig.stream, "sum", 0, 0, 0, 0, block=(256, 1))


def test_two_streams_may_read_one_array_but_not_write_it(rig):
    source, first, second = (rig.array(np.ones(2)) for _ in range(3))
    rig.stream.synchronize()
    double(rig, 2, first, source)
    double(rig, 2, second, source, stream=Stream())
    with rig.catches("missing wait: writes .* scale may still be writing"):
        double(rig, 2, first, source, stream=Stream())


def test_a_kernel_that_relies_on_index_order_goes_wrong(rig):
    values = rig.array(np.ones(5))
    double(rig, 4, values, values[1:])
    assert values.numpy().tolist() != [2, 2, 2, 2, 1]


def test_a_missing_barrier_reads_poison(rig):
    values = rig.array(np.arange(32), np.int32)
    launch(rig.stream, "reverse", values, 0, shared=128)
    assert -1 in values.numpy()


@pytest.mark.parametrize(
    ("how", "complaint"),
    [
        (0, "bar.sync.* not all of its threads reach"),
        (1, "shfl.* not all of its threads reach"),
        (2, "mask without its own lane"),
        (3, "pmevent.* does not model"),
        (4, "traps"),
    ],
)
def test_a_kernel_that_cannot_finish_is_a_violation_and_the_next_one_runs(rig, how, complaint):
    values = rig.array(np.arange(64), np.int32)
    with rig.catches(complaint):
        launch(rig.stream, "misbehave", how, rig.buffer(256), block=(64, 1))
    launch(rig.stream, "reverse", values, 1, block=(64, 1), shared=256)
    assert values.numpy().tolist() == list(range(63, -1, -1))
