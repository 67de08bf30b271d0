"""Solves with one triangle, or with several in turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._core.arrays import is_packed
from .._core.csr import Csr, ready
from .._core.dtypes import NumpyType
from .._core.interface import Array, Form, Substitution
from .._core.promotion import floating, pair_types
from .._errors import ZeroPivotError
from .call import Call
from .export import diagonal_of
from .outputs import new_output


def compute_type(matrix: NumpyType) -> NumpyType:
    return floating(pair_types("solving", matrix, matrix)).compute


def require_pivots(matrix: Csr, operation: str) -> None:
    diagonal = ready(matrix.backend, diagonal_of(matrix), compute_type(matrix.dtype))
    row = matrix.backend.find_bad_pivot(diagonal, False)
    if row is not None:
        raise ZeroPivotError(
            f"{operation}: the diagonal entry of row {row} is missing, zero or not finite", row
        )


class Triangle:
    """`lower` describes the matrix after `form`. Entries outside the triangle are ignored."""

    def __init__(self, matrix: Csr, form: Form, lower: bool, unit_diagonal: bool) -> None:
        self.matrix, self._form = matrix, form
        self._lower, self.unit_diagonal = lower, unit_diagonal
        self._substitutions: dict[NumpyType, Substitution] = {}

    def solve_in_place(self, x: Array) -> None:
        if not self.matrix.nnz:
            return
        if x.dtype not in self._substitutions:
            # A stored transpose makes every solve the plain one, on both devices.
            stored = self.matrix.variant(x.dtype, self._form)
            plan = stored.backend.plan_substitution
            self._substitutions[x.dtype] = plan(stored, self._lower, self.unit_diagonal)
        self._substitutions[x.dtype].solve(x)


def solve(operation: str, triangles: Sequence[Triangle], b: Any) -> Any:
    matrix = triangles[0].matrix
    call = Call(operation, matrix.pattern.device, matrix.dtype)
    source, size = call.take(b, "b"), matrix.shape[0]
    source.require_shape((size, *source.shape[1:2]), because=f"a {size} x {size} matrix")
    compute, result = floating(pair_types(operation, matrix.dtype, source.dtype))
    with call:
        backend = call.backend
        output = new_output(call, source.shape, result, source, "F")
        is_direct = backend.is_ready(output.array, compute) and is_packed(output.array, "F")
        x = output.array if is_direct else backend.empty(source.shape, compute, "F")
        backend.assign(x, call.load(source))
        for triangle in triangles if x.size else ():
            triangle.solve_in_place(x[:, 0] if source.shape[1:] == (1,) else x)
        if not is_direct:
            backend.assign(output.array, x)
        return output.finish()
