"""gtsv2 and gtsv2StridedBatch."""

import numpy as np

from .. import costs, host
from ..dispatch import family
from ..driver.streams import submit
from ..errors import require
from ..settings import settings
from . import solvers
from .descriptors import Dense
from .elements import BY_LETTER, dtype_of
from .enums import Order
from .handles import stream_of
from .legacy import BUFFER_ALIGNMENT
from .workspaces import Workspace


def _size(element, rows, count, stride):
    require(rows >= 3, f"m must be at least 3, not {rows}")
    require(count >= 1, f"there must be at least one system, not {count}")
    require(stride >= rows, f"the stride between systems, {stride}, is below m")
    return 128 + rows * count * dtype_of(element).itemsize


def _columns(access, element, address, shape, stride, what):
    return Dense(shape, stride, address, element, Order.COL).view(access, what)


def _solve(diagonals, right_hand_sides, *, pivots):
    lower, diagonal, upper = (np.array(each) for each in diagonals)
    require(lower[0] == 0 and upper[-1] == 0, "dl[0] and du[m-1] must be zero")
    solution = np.array(right_hand_sides, order="C")
    solvers.run("solve_tridiagonal", *solution.shape, pivots, lower, diagonal, upper, solution)
    right_hand_sides[...] = solution


def _report(element, handle, rows, count, stride, unknowns, out):
    stream_of(handle)
    size = _size(element, rows, count, stride)
    # The real size wraps around to one that is far too small, and the solve still starts.
    host.word(out).value = size if unknowns < settings.tridiagonal_unknowns else 16


@family("cusparse{}gtsv2_bufferSizeExt", BY_LETTER)
def _report_size(element, handle, rows, count, lower, diagonal, upper, b, stride, out):
    _report(element, handle, rows, count, stride, rows, out)


@family("cusparse{}gtsv2StridedBatch_bufferSizeExt", BY_LETTER)
def _report_batch_size(element, handle, rows, lower, diagonal, upper, x, count, stride, out):
    _report(element, handle, rows, count, stride, rows * count, out)


@family("cusparse{}gtsv2", BY_LETTER)
def _solve_with_pivoting(element, handle, rows, count, lower, diagonal, upper, b, stride, buffer):
    size = _size(element, rows, count, stride)

    def solve(task):
        Workspace(task, buffer, size, BUFFER_ALIGNMENT)
        costs.add("tridiagonal_launches", 7 * count)
        addresses = lower, diagonal, upper
        diagonals = [task.read(each, rows, dtype_of(element), "a diagonal") for each in addresses]
        _solve(diagonals, _columns(task.write, element, b, (rows, count), stride, "B"), pivots=True)

    submit(stream_of(handle), solve)


@family("cusparse{}gtsv2StridedBatch", BY_LETTER)
def _solve_batch(element, handle, rows, lower, diagonal, upper, x, count, stride, buffer):
    size, shape = _size(element, rows, count, stride), (rows, count)

    def solve(task):
        Workspace(task, buffer, size, BUFFER_ALIGNMENT)
        diagonals = [
            _columns(task.read, element, each, shape, stride, "a diagonal")
            for each in (lower, diagonal, upper)
        ]
        systems = _columns(task.write, element, x, shape, stride, "x")
        for i in range(count):
            _solve([each[:, i] for each in diagonals], systems[:, i : i + 1], pivots=False)

    submit(stream_of(handle), solve)
