"""Sums and extremes of a matrix, which are dense."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.arithmetic import widest_like
from .._core.csr import Csr, zeros
from .._core.dtypes import NumpyType, is_whole
from .._core.interface import Array, DeviceBackend
from .._core.promotion import as_integer
from . import exact
from .export import dense_result, model_for, view_diagonal
from .view import View


def stored_axis(view: View, axis: object) -> int:
    """The axis of the stored matrix that the view calls `axis`, which may count from the end."""
    index = as_integer(axis, "axis")
    if not -2 <= index < 2:
        raise np.exceptions.AxisError(index, 2)
    return (index + view.form.transposed) % 2


def _sum_type(dtype: NumpyType) -> NumpyType:
    return widest_like(dtype) if is_whole(dtype) else dtype


def _require_exact_sum(backend: DeviceBackend, values: Array, terms: int) -> None:
    if is_whole(values.dtype) and terms * exact.type_magnitude(values.dtype) > exact.LARGEST_INT64:
        exact.require_within_int64(terms * exact.magnitude(backend, values), "sum")


def reduced(operation: np.ufunc, matrix: Csr, axis: int | None) -> Array:
    backend, is_sum = matrix.backend, operation is np.add
    dtype = _sum_type(matrix.dtype) if is_sum else matrix.dtype
    shape = (1 if axis is None else matrix.shape[1 - axis],)
    if not matrix.nnz:
        return zeros(backend, shape, dtype)
    if is_sum:
        terms = matrix.nnz if axis is None else min(matrix.nnz, matrix.shape[axis])
        _require_exact_sum(backend, matrix.data, terms)
    result = backend.empty(shape, dtype)
    if axis is not None:
        backend.reduce_along(operation, result, matrix, axis, counts_zeros=not is_sum)
        return result
    backend.reduce_all(operation, result, matrix.data)
    if not is_sum and matrix.nnz < matrix.shape[0] * matrix.shape[1]:
        backend.apply(operation, result, result, dtype.type(0))
    return result


def _reduce(view: View, name: str, operation: np.ufunc, axis: object, like: Any) -> Any:
    along = None if axis is None else stored_axis(view, axis)
    call, sides = view.call(name), view.csr.shape
    model = model_for(call, like)
    if operation is not np.add and 0 in (sides if along is None else (sides[along],)):
        raise ValueError(f"a matrix of the shape {view.shape} has no {name} along axis={axis}")
    with call:
        result = reduced(operation, view.along(along), along)
        return dense_result(
            call, call.backend.window(result, (), ()) if axis is None else result, model
        )


def total(view: View, axis: object = None, like: Any = None) -> Any:
    return _reduce(view, "sum", np.add, axis, like)


def greatest(view: View, axis: object = None, like: Any = None) -> Any:
    return _reduce(view, "max", np.maximum, axis, like)


def least(view: View, axis: object = None, like: Any = None) -> Any:
    return _reduce(view, "min", np.minimum, axis, like)


def trace(view: View, offset: object, like: Any) -> Any:
    k, call = as_integer(offset, "offset"), view.call("trace")
    model = model_for(call, like)
    with call:
        backend, diagonal = call.backend, view_diagonal(view, k)
        result = zeros(backend, (1,), _sum_type(view.dtype))
        if diagonal.size:
            _require_exact_sum(backend, diagonal, diagonal.size)
            backend.reduce_all(np.add, result, diagonal)
        return dense_result(call, backend.window(result, (), ()), model)
