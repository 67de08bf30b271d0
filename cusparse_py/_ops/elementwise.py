"""Operations on each stored entry."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.csr import ready
from .._core.dtypes import INT64, NumpyType, is_whole
from .._core.interface import Array, DeviceBackend
from .._core.promotion import pair_types
from . import algebra, exact
from .view import View


def _product_type(
    backend: DeviceBackend, result: NumpyType, first: Array, second: Array
) -> NumpyType:
    """One in which no product of integers wraps around unseen."""
    if not is_whole(result):
        return result
    bound = exact.magnitude(backend, first) * exact.magnitude(backend, second)
    exact.require_within_int64(bound, "multiply")
    return result if bound <= exact.type_range(result)[1] else INT64


def multiply(view: View, other: Any) -> View:
    """By a number, or a dense array that broadcasts. The result has the view's pattern and form."""
    if isinstance(other, int | float | complex | np.generic):
        return algebra.scale(view, other.item() if isinstance(other, np.bool_) else other)
    call = view.call("multiply")
    factors = call.take(other, "other")
    shape = (1, 1, *factors.shape)[-2:]
    if len(factors.shape) > 2 or any(
        n not in (1, m) for n, m in zip(shape, view.shape, strict=True)
    ):
        rows, columns = view.shape
        raise ValueError(
            f"dimension mismatch: other has the shape {factors.shape}, but a {rows} x {columns} "
            f"matrix needs ({columns},) to scale its columns or ({rows}, 1) to scale its rows"
        )
    result = pair_types("multiply", view.dtype, factors.dtype).result
    with call:
        backend, matrix, dense = call.backend, view.csr, call.load(factors)
        dense = ready(backend, dense, factors.dtype)
        if view.form.conjugated:
            given, dense = dense, backend.empty(dense.shape, dense.dtype)
            backend.assign(dense, given, conjugate=True)
        dense = dense if dense.ndim == 2 else backend.window(dense, shape, (dense.size, 1))
        values = backend.empty((matrix.nnz,), _product_type(backend, result, matrix.data, dense))
        backend.apply_at(np.multiply, values, matrix, dense.T if view.form.transposed else dense)
        values = exact.rounded_to_result(backend, values, result, "multiply")
    return view.with_stored_values(values)
