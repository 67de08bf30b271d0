"""CUDA C means on the simulator what it means on a GPU. With `--gpu`, a GPU is the witness."""

import ctypes

import numpy as np
import pytest

from tests.simulator import producer

from .sample_kernels import launch

REALS = pytest.mark.parametrize(("real", "dtype"), [("float", np.float32), ("double", np.float64)])


class Terms(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int), ("values", ctypes.c_int64), ("sign", ctypes.c_int8 * 16))


@pytest.fixture
def stream(cuda):
    with producer.on_device(0):
        yield producer.Stream()


def array(stream, values, dtype=None):
    return producer.InterfaceArray(np.asarray(values, dtype), stream)


@REALS
def test_a_sum_over_warps_and_blocks(stream, real, dtype):
    values, partial = array(stream, np.arange(1000), dtype), array(stream, np.zeros(8), dtype)
    finished, total = array(stream, [0], np.uint32), array(stream, [0], dtype)
    arguments = Terms(1000, values.pointer, (-2,)), partial, finished, total
    launch(stream, "sum", *arguments, grid=(8, 1), block=(128, 1), real=real)
    assert total.numpy().tolist() == [-999_000]
    assert finished.numpy().tolist() == [0]


def test_shuffles_and_votes(stream):
    out = array(stream, np.zeros((64, 10)), np.int32)
    launch(stream, "exchange", out, block=(64, 1))
    for i, row in enumerate(out.numpy().tolist()):
        lane, first, value = i % 32, i - i % 32, 10 * i
        lowest_bit, leading_zeros = (value & -value).bit_length(), 32 - value.bit_length()
        assert row == [
            10 * (i - i % 8 + 3),
            10 * (i - 2 if i % 16 >= 2 else i),
            10 * (i + 5 if lane < 27 else i),
            10 * (i ^ 6),
            0x20002,
            1 if first else 2,
            10 * (sum(range(first, first + 16)) if lane < 16 else first + 31),
            6,
            30 if lane < 30 else 2,
            value.bit_count() + 100 * lowest_bit + 10000 * leading_zeros,
        ]


def test_dynamic_shared_memory_in_two_dimensions(stream):
    start = np.arange(3 * 70, dtype=np.int32).reshape(3, 70)
    values = array(stream, start)
    launch(stream, "reverse", values, 1, grid=(1, 3), block=(10, 7), shared=280)
    np.testing.assert_array_equal(values.numpy(), start[:, ::-1])


def test_atomics(stream):
    sizes = {"f4": 1, "f8": 1, "i4": 6, "i8": 2}
    totals = [array(stream, np.zeros(size), dtype) for dtype, size in sizes.items()]
    launch(stream, "tally", *totals, grid=(4, 1), block=(25, 1))
    expected = [[2475], [1237.5], [4950, -99, 7, 1, 2, 198], [99 << 40, 100 << 33]]
    assert [each.numpy().tolist() for each in totals] == expected


def test_vector_types_bit_casts_and_pointers_in_memory(stream):
    packed = np.array([(-1.1, 2.5, 3)], "f8,f4,u4").view(np.uint32)
    words, target = array(stream, packed), array(stream, np.zeros(2))
    targets = array(stream, [target.pointer])
    launch(stream, "unpack", words, targets, block=(1, 1))
    assert target.numpy().tolist() == [-1.1, 5.5]


@REALS
def test_mathematical_functions(stream, real, dtype):
    x = np.array([-80, -2.5, -0.3, 1e-5, 0.5, 1.5, 7, 33.3, 1e6, 1e15], dtype)
    source, out = array(stream, x), array(stream, np.zeros((len(x), 16)), dtype)
    launch(stream, "functions", source, out, block=(len(x), 1), real=real)
    with np.errstate(over="ignore"):
        expected = [
            *(np.exp(x), np.log(abs(x)), np.sin(x), np.cos(x), np.tanh(x), abs(x) ** dtype(0.3)),
            *(np.floor(x), np.trunc(x + np.copysign(0.5, x)), np.rint(x), np.hypot(x, x)),
            *(np.arctan(x), np.sqrt(abs(x)), np.log1p(x * x), np.fmod(x, 3), np.copysign(2, x)),
            np.fmax(x, 1),
        ]
    np.testing.assert_allclose(out.numpy().T, expected, rtol=8 * np.finfo(dtype).eps)


def test_integer_arithmetic(stream):
    rng = np.random.default_rng(0)
    pairs = rng.integers(-(2**63), 2**63, (32, 2)) >> rng.integers(0, 50, (32, 2))
    reals = rng.uniform(-(2**32), 2**32, 32)
    arrays = array(stream, pairs), array(stream, reals), array(stream, np.zeros((32, 8)), np.int64)
    launch(stream, "integers", *arrays)

    def signed(value, bits):
        return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    def quotient(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    for (a, b), real, row in zip(pairs.tolist(), reals, arrays[2].numpy().tolist(), strict=True):
        assert row == [
            quotient(a, b),
            a - b * quotient(a, b),
            a * b >> 64,
            quotient(signed(a, 32), 7),
            signed(a >> 5, 16),
            int.from_bytes(bytes([b & 255, a >> 8 & 255, a >> 16 & 255, a >> 24 & 255])),
            (b << 32 | a % 2**32) >> 12 & 2**32 - 1,
            min(max(int(real), -(2**31)), 2**31 - 1),
        ]
