"""Arithmetic on dense GPU arrays.

Each operation first runs in NumPy on one element, which settles its type and its errors.
"""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.arrays import GpuArray, is_packed, order_of
from .._core.csr import copy_of
from .._core.devices import CPU
from .._core.dtypes import NumpyType, is_whole, require_storable
from .._interop.registry import NUMPY, adapter_of
from .call import Call, Operand

_NUMBERS = (int, float, complex, np.generic)

# A Python or NumPy number, or an array.
_Term = Operand | complex | np.generic


class UnsupportedError(TypeError, AttributeError):
    """An AttributeError too, so that `hasattr` answers."""


def unsupported(what: str, kind: type[TypeError] = TypeError) -> TypeError:
    return kind(
        f"a DeviceArray has no {what}; for more than its basic arithmetic use CuPy, where "
        "cupy.asarray(d) shares its memory, or copy it to the host with d.numpy()"
    )


def is_operand(other: object) -> bool:
    """Anything else, such as a sparse matrix, may have an operator of its own."""
    return isinstance(other, (*_NUMBERS, np.ndarray, list, tuple)) or adapter_of(other) is not NUMPY


def _term(call: Call, value: Any) -> _Term:
    if isinstance(value, _NUMBERS):
        return value
    operand = call.take(value, "an operand")
    return operand.array[()] if operand.device == CPU and not operand.shape else operand


def _rehearsed(function: Callable[..., Any], *terms: _Term | None) -> NumpyType:
    samples = [np.ones(1, term.dtype) if isinstance(term, Operand) else term for term in terms]
    with np.errstate(all="ignore"):
        return require_storable(function(*samples).dtype, "the result")


def _largest(terms: list[_Term]) -> Operand:
    """The array whose shape the result has."""
    arrays = [term for term in terms if isinstance(term, Operand)]
    shapes = list(dict.fromkeys(array.shape for array in arrays if array.shape))
    if len(shapes) > 1:
        with contextlib.suppress(ValueError):
            np.broadcast_shapes(*shapes)
            raise unsupported(f"broadcasting, which the shapes {shapes[0]} and {shapes[1]} need")
        raise ValueError(
            f"dimension mismatch: the operands have the shapes {shapes[0]} and {shapes[1]}"
        )
    return max(arrays, key=lambda array: len(array.shape))


def _constant(number: complex | np.generic, beside: NumpyType, result: NumpyType) -> np.generic:
    """A Python number takes the precision of the array beside it, as in NumPy."""
    if isinstance(number, np.generic):
        return number
    if isinstance(number, int) and is_whole(beside):
        if -(2**63) <= number < 2**64:
            return np.int64(number) if number < 0 else np.uint64(number)
        # Only a quotient can tell how far beyond every integer type it is.
        return np.float64((math.inf if number > 0 else -math.inf) if is_whole(result) else number)
    with np.errstate(over="ignore"):
        typed: np.generic = (np.zeros(1, beside) + number).dtype.type(number)
    return typed


def _flat(array: GpuArray, count: int, order: str) -> GpuArray | None:
    """As a vector on the same memory, if it can be one."""
    if array.ndim == 1:
        return array
    if not array.ndim:
        return array.strided((count,), (0,))
    return array.strided((count,), (array.dtype.itemsize,)) if is_packed(array, order) else None


def _vector(call: Call, operand: Operand, count: int, order: str = "C") -> GpuArray:
    backend, array = call.backend, call.load(operand)
    # Only other libraries' arrays can be misaligned or byte-swapped.
    is_loadable = array.memory.is_ours or backend.is_ready(array, operand.dtype)
    vector = _flat(array, count, order) if is_loadable else None
    if vector is None:
        vector = _flat(copy_of(backend, array, operand.dtype, order), count, order)
    assert vector is not None
    return vector


def _apply(call: Call, operation: np.ufunc, target: GpuArray, terms: list[_Term]) -> GpuArray:
    """The first array among the terms gives Python's numbers their type."""
    backend, order = call.backend, order_of(target)
    results = _flat(target, target.size, order)
    if results is None:
        staged = backend.empty(target.shape, target.dtype, order)
        backend.assign(target, _apply(call, operation, staged, terms))
        return target
    beside = next(term.dtype for term in terms if isinstance(term, Operand))

    def loaded(term: _Term) -> GpuArray | np.generic:
        if not isinstance(term, Operand):
            return _constant(term, beside, target.dtype)
        vector = _vector(call, term, target.size, order)
        is_results = all(
            getattr(vector, name) == getattr(results, name)
            for name in ("address", "strides", "dtype")
        )
        if not is_results and backend.overlaps(vector, results):
            vector = copy_of(backend, vector, vector.dtype)
        return vector

    if target.size:
        backend.apply(operation, results, *map(loaded, terms))
    return target


def elementwise(operation: np.ufunc, *values: Any) -> GpuArray:
    """At least one of the values is a DeviceArray."""
    call = Call(operation.__name__, next(v.device for v in values if isinstance(v, GpuArray)))
    terms = [_term(call, value) for value in values]
    model, dtype = _largest(terms), _rehearsed(_rehearsal(operation, terms), *terms)
    with call:
        target = call.backend.empty(model.shape, dtype, order_of(model.array))
        return _apply(call, operation, target, terms)


def _rehearsal(operation: np.ufunc, terms: list[_Term]) -> Callable[..., Any]:
    if operation is not np.power:
        return operation
    if isinstance(terms[1], Operand):
        raise unsupported("power but to a number")
    return operator.pow


def update(operation: np.ufunc, array: GpuArray, value: Any) -> None:
    """array = operation(array, value), in place."""
    call = Call(operation.__name__, array.device)
    terms = [call.take(array, "the array", output=True), _term(call, value)]
    if (shape := _largest(terms).shape) != array.shape:
        raise ValueError(f"dimension mismatch: cannot update a single number with {shape}")
    _rehearsal(operation, terms)
    _rehearsed(lambda first, second: operation(first, second, out=first), *terms)
    with call:
        _apply(call, operation, array, terms)


def clip(array: GpuArray, low: Any, high: Any) -> GpuArray:
    call = Call("clip", array.device)
    values, *bounds = (None if v is None else _term(call, v) for v in (array, low, high))
    assert values is not None
    dtype = _rehearsed(np.clip, values, *bounds)
    model = _largest([term for term in (values, *bounds) if term is not None])
    with call:
        target: GpuArray = call.backend.empty(model.shape, dtype, order_of(model.array))
        for operation, bound in zip((np.maximum, np.minimum), bounds, strict=True):
            _apply(call, operation, target, [values, values if bound is None else bound])
            values = Operand(target, "the result")
        return target


def converted(array: GpuArray, dtype: object = None, conjugate: bool = False) -> GpuArray:
    """A copy, cast as unsafely as NumPy's `astype` does."""
    call = Call("astype", array.device)
    operand = call.take(array, "the array")
    element = array.dtype if dtype is None else require_storable(dtype, "dtype")
    _rehearsed(lambda sample: sample.astype(element), operand)
    with call:
        target: GpuArray = call.backend.empty(array.shape, element, order_of(array))
        call.backend.assign(target, array, conjugate=conjugate)
        return target


def _reduced(call: Call, operation: np.ufunc, dtype: NumpyType, *operands: Operand) -> Any:
    array = operands[0].array
    if not array.size:
        return operation.reduce(np.zeros(0, dtype), dtype=dtype)
    with call:
        result = call.backend.empty((1,), dtype)
        vectors = (_vector(call, operand, array.size, order_of(array)) for operand in operands)
        call.backend.reduce_all(operation, result, *vectors)
        return call.backend.to_host(result)[0]


def reduce(operation: np.ufunc, array: GpuArray) -> Any:
    """A NumPy scalar, as on the CPU."""
    call = Call(operation.__name__, array.device)
    operand = call.take(array, "the array")
    return _reduced(call, operation, _rehearsed(operation.reduce, operand), operand)


def dot(first: Any, second: Any) -> Any:
    call = Call("@", (first if isinstance(first, GpuArray) else second).device)
    left, right = call.take(first, "an operand"), call.take(second, "an operand")
    if len(left.shape) != 1 or len(right.shape) != 1:
        raise unsupported("@ but of two vectors, or with a SparseMatrix")
    right.require_shape(left.shape, because="a dot product with this vector")
    return _reduced(call, np.add, _rehearsed(np.matmul, left, right), left, right)
