"""The public products."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.closeable import Closeable, closed_error
from .._core.devices import Device
from .._core.dtypes import ACCEPTED_TYPES, require_storable
from .._core.interface import Options
from .._errors import ElementTypeError
from .._frameworks.routing import multiply, sample
from .._interop.streams import as_stream
from .._names import public
from .._ops import algebra
from .._ops.multiplier import Multiplier
from .._ops.products import multiplier_of, new_multiplier
from .._ops.view import View, as_operation
from ..bindings.enums import Operation
from .matrix import SparseMatrix, as_view, wrap


def _operator(operation: str, matrix: Any, dense: Any, op: object) -> View:
    try:
        return as_view(matrix, one_off=True).under(op)
    except ElementTypeError as error:
        other = getattr(dense, "dtype", type(dense).__name__)
        raise TypeError(
            f"{operation} is not defined for a matrix of {error.found} and an operand of {other}; "
            f"{ACCEPTED_TYPES}"
        ) from None


@public
def spmv(
    A: Any,
    x: Any,
    y: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    op: Operation | str = Operation.N,
    stream: object = None,
) -> Any:
    """y = alpha op(A) x + beta y. Returns `y`, updated in place, or a new array of x's kind."""
    view = _operator("spmv", A, x, op)
    multiplier, reference = multiplier_of(view), as_stream(stream)
    result = multiplier.try_fast(x, y, alpha, beta, reference)
    return multiply(view, multiplier, 1, x, y, alpha, beta, reference) if result is None else result


@public
def spmm(
    A: Any,
    B: Any,
    C: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    op: Operation | str = Operation.N,
    stream: object = None,
) -> Any:
    """C = alpha op(A) B + beta C. Returns `C`, updated in place, or a new array of B's kind."""
    view = _operator("spmm", A, B, op)
    return multiply(view, multiplier_of(view), 2, B, C, alpha, beta, as_stream(stream))


@public
def sddmm(pattern: Any, A: Any, B: Any, *, alpha: complex = 1, beta: complex = 0) -> SparseMatrix:
    """alpha (A B) at the stored entries of `pattern`, plus beta times `pattern`."""
    return wrap(sample(as_view(pattern, "pattern"), A, B, alpha, beta))


@public
def spgemm(A: Any, B: Any) -> SparseMatrix:
    """The product of two sparse matrices. Entries that cancel stay stored."""
    return wrap(algebra.spgemm(as_view(A), as_view(B, "B")))


@public
class SpMVPlan(Closeable):
    """y = alpha op(A) x + beta y, set up once and then called any number of times.

    `dtype` is the type of x to prepare for, A's by default; other types get an untuned product at
    first use. `tune=True` times the layouts that suit A and keeps the best. `deterministic=True`
    gives identical bits on every call. `stream` is where every call runs.
    """

    __slots__ = ("_choice", "_dtype", "_multiplier", "_op", "_stream", "_view")

    def __init__(
        self,
        A: Any,
        *,
        op: Operation | str = Operation.N,
        dtype: object = None,
        tune: bool = False,
        deterministic: bool = False,
        stream: object = None,
    ) -> None:
        self._op = as_operation(op)
        view = as_view(A).under(self._op)
        self._dtype = view.dtype if dtype is None else require_storable(dtype, "dtype")
        self._stream = as_stream(stream)
        multiplier = new_multiplier(view, Options(deterministic=bool(deterministic)))
        self._choice = multiplier.prepare(self._dtype, self._stream, bool(tune))
        self._choice += ", tuned" * bool(tune) + ", deterministic" * bool(deterministic)
        self._view: View | None = view
        self._multiplier: Multiplier | None = multiplier
        view.storage.dependents.add(self)

    def __call__(self, x: Any, y: Any = None, *, alpha: complex = 1, beta: complex = 0) -> Any:
        """Returns `y`, updated in place, or a new array of x's kind."""
        multiplier, view = self._multiplier, self._view
        if multiplier is None or view is None:
            raise closed_error(self)
        result = multiplier.try_fast(x, y, alpha, beta, self._stream)
        if result is None:
            return multiply(view, multiplier, 1, x, y, alpha, beta, self._stream)
        return result

    def matvec(self, x: Any) -> Any:
        """op(A) x, so that a plan serves as the operator of an iterative solver."""
        return self(x[:, 0]) if getattr(x, "shape", ())[1:] == (1,) else self(x)

    def __matmul__(self, x: Any) -> Any:
        return self(x)

    def _open_view(self) -> View:
        if self._view is None:
            raise closed_error(self)
        return self._view

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of op(A)."""
        return self._open_view().shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def device(self) -> Device:
        return self._open_view().device

    def close(self) -> None:
        """Free the descriptors, the workspace and any layout that tuning chose."""
        self._multiplier = self._view = self._stream = None

    def __repr__(self) -> str:
        if self._view is None:
            return "<SpMVPlan, closed>"
        rows, columns = self.shape
        operation = f"op={self._op.name}, {self._dtype}, {self.device}"
        return f"<SpMVPlan {rows}x{columns}, {operation}: {self._choice}>"
