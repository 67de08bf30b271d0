"""csrilu02 and csric02."""

import dataclasses
from typing import NamedTuple

import numpy as np

from .. import host
from ..dispatch import family
from ..driver import capture
from ..driver.devices import current_context
from ..driver.streams import begin_uncapturable, submit
from ..errors import Refusal, require
from ..objects import Table
from . import solvers
from .descriptors import legacy_descriptors
from .elements import BY_LETTER, dtype_of
from .enums import Policy, Status, member
from .handles import stream_of
from .legacy import BUFFER_ALIGNMENT, read_sorted_pattern
from .workspaces import ActiveBuffer, Workspace


class _Kind(NamedTuple):
    infos: Table
    solver: str


_KINDS = {
    "ilu02": _Kind(Table("csrilu02Info"), "incomplete_lu"),
    "ic02": _Kind(Table("csric02Info"), "incomplete_cholesky"),
}
_TYPED = {
    f"{letter}csr{name}": (kind, dtype_of(element))
    for name, kind in _KINDS.items()
    for letter, element in BY_LETTER.items()
}


@dataclasses.dataclass
class _Info:
    analysis: ActiveBuffer | None = None
    policy: Policy | None = None
    zero_pivot: int = -1


def _size(rows, nnz):
    require(rows > 0 and nnz > 0, "m and nnz must be positive")
    return 256 + 4 * rows + nnz // 4


def _diagonal_slots(pattern):
    slots = np.full(pattern.shape[0], -1)
    found = np.flatnonzero(pattern.rows == pattern.columns)
    slots[pattern.rows[found]] = found
    return slots


def _first(flags):
    return int(np.argmax(flags)) if flags.any() else -1


@family("cusparseCreateCsr{}Info", _KINDS)
def _create(kind, out):
    kind.infos.create(out, _Info())


@family("cusparseDestroyCsr{}Info", _KINDS)
def _destroy(kind, handle):
    kind.infos.destroy(handle)
    capture.forbid_in(current_context())  # It calls cudaFree, or cudaDeviceSynchronize too.


@family("cusparse{}_bufferSize", _TYPED)
def _report_size(typed, handle, rows, nnz, descriptor, values, offsets, columns, info, out):
    stream_of(handle), legacy_descriptors[descriptor], typed[0].infos[info]
    host.integer(out).value = _size(rows, nnz)


@family("cusparse{}_analysis", _TYPED)
def _analyse(typed, handle, rows, nnz, descriptor, values, offsets, columns, info, policy, buffer):
    kind, dtype = typed
    task, info, size = begin_uncapturable(stream_of(handle)), kind.infos[info], _size(rows, nnz)
    pattern = read_sorted_pattern(task, descriptor, (rows, rows), nnz, offsets, columns)
    task.locate(values, nnz * dtype.itemsize, "the values array")
    info.policy = member(Policy, policy)
    info.analysis = ActiveBuffer(Workspace(task, buffer, size, BUFFER_ALIGNMENT), (dtype,), pattern)
    info.zero_pivot = _first(_diagonal_slots(pattern) < 0)


@family("cusparse{}", _TYPED)
def _factor(typed, handle, rows, nnz, descriptor, values, offsets, columns, info, policy, buffer):
    kind, dtype = typed
    stream, info = stream_of(handle), kind.infos[info]
    require(info.analysis, "the analysis has not been run with this info")
    has_levels = member(Policy, policy) == Policy.NO_LEVEL or info.policy == Policy.USE_LEVEL
    require(has_levels, "USE_LEVEL needs an analysis that was made with USE_LEVEL")
    require(buffer == info.analysis.workspace.address, "the workspace is not that of the analysis")

    def factor(task):
        pattern = read_sorted_pattern(task, descriptor, (rows, rows), nnz, offsets, columns)
        info.analysis.reuse(task, (dtype,), pattern)
        factors, slots = (
            task.write(values, nnz, dtype, "the values array"),
            _diagonal_slots(pattern),
        )
        solvers.run(kind.solver, rows, pattern.offsets, pattern.columns, slots, factors)
        # Only an exact zero is promised a report: a negative IC(0) pivot just leaves NaN.
        info.zero_pivot = _first((slots < 0) | (factors[slots] == 0))

    submit(stream, factor)


@family("cusparseXcsr{}_zeroPivot", _KINDS)
def _report_zero_pivot(kind, handle, info, out):
    stream, info = stream_of(handle), kind.infos[info]
    require(info.analysis, "the analysis has not been run with this info")
    capture.forbid_in(stream.context)
    capture.forbid_unsafe_call()
    stream.context.synchronize()
    host.integer(out).value = info.zero_pivot
    if info.zero_pivot >= 0:
        raise Refusal(Status.ZERO_PIVOT)
