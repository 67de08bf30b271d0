"""How any operator is shaped, run, differentiated and batched, whatever the framework."""

from __future__ import annotations

import functools
import operator as python
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.interface import Array
from .._ops.call import Call
from .kernels import Outline, Subject
from .operators import Operator, Sizes, Spec, Tools

_ALL = slice(None)


def result_of(operator: Operator, matrix: Outline, operands: Sequence[Spec]) -> Spec:
    stack: Sizes = ()
    cores = []
    for name, (shape, dtype), rank in zip(operator.operands, operands, operator.ranks, strict=True):
        if len(shape) < rank:
            raise ValueError(f"dimension mismatch: {name} has the shape {shape}")
        cores.append(Spec(shape[len(shape) - rank :], dtype))
        if len(shape) > rank:
            stack = _broadcast(stack, shape[:-rank])
    shape, dtype = operator.result(matrix, *cores)
    return Spec((*stack, *shape), dtype)


def _broadcast(first: Sizes, second: Sizes) -> Sizes:
    """Not NumPy's, since sizes may be symbols."""
    rank = max(len(first), len(second))
    pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (first, second)), strict=True))
    if any(a != b and a != 1 and b != 1 for a, b in pairs):
        raise ValueError(f"dimension mismatch: stacks of the shapes {first} and {second}")
    return tuple(b if a == 1 else a for a, b in pairs)


def run(call: Call, operator: Operator, subject: Subject, out: Array, arrays: list[Array]) -> None:
    """Fill `out`, which is packed and of the shape from `result_of`. Needs an active call."""
    if not out.size:
        return
    stacks = [a.shape[: a.ndim - rank] for a, rank in zip(arrays, operator.ranks, strict=True)]
    depth = max(map(len, stacks), default=0)
    if not depth:
        operator.run(call, subject, out, *arrays)
        return
    # Trailing dimensions along which only the last operand varies go to the kernel whole.
    whole = 0
    while operator.takes_stack and whole < depth:
        if any(len(stack) > whole and stack[-1 - whole] != 1 for stack in stacks[:-1]):
            break
        whole += 1
    for index in np.ndindex(out.shape[: depth - whole]):
        places = [(*index, *[0] * whole)] * (len(arrays) - 1) + [(*index, *[_ALL] * whole)]
        parts = map(_part, arrays, stacks, places)
        operator.run(call, subject, _part(out, out.shape[: len(index)], index), *parts)


def _part(array: Array, stack: Sizes, place: tuple[int | slice, ...]) -> Array:
    """The view at that place in the broadcast of its leading dimensions, which are `stack`."""
    own = zip(place[len(place) - len(stack) :], stack, strict=True)
    index = tuple(at if length > 1 or at is _ALL else 0 for at, length in own)
    return array[(*index, ...)] if isinstance(array, np.ndarray) else array[index]


def push_forward(
    tools: Tools, operator: Operator, operands: Sequence[Any], result: Any, tangents: Sequence[Any]
) -> Any:
    """The result's tangent. An operand's is None where it is zero."""
    if not operator.is_linear:
        return operator.derivative(tools, result, tangents[0])
    terms = [
        tools.apply(operator, *operands[:index], tangent, *operands[index + 1 :])
        for index, tangent in enumerate(tangents)
        if tangent is not None
    ]
    return functools.reduce(python.add, terms)


def pull_back(
    tools: Tools, operator: Operator, index: int, wanted: Spec, g: Any, known: Sequence[Any]
) -> Any:
    """The transposed derivative in one operand, on `g`, in that operand's shape and kind.

    `known` has the other operands of a linear operator, and the result of any other.
    """
    if not operator.is_linear:
        return operator.derivative(tools, known[0], g)
    gradient, shape = operator.transpose(tools, index, wanted.shape, g, *known), wanted.shape
    extra = gradient.ndim - len(shape)
    shared = [
        axis
        for axis in range(gradient.ndim - operator.ranks[index])
        if axis < extra or shape[axis - extra] != gradient.shape[axis]
    ]
    if shared:
        gradient = gradient.sum(tuple(shared)).reshape(shape)
    return (
        gradient.real if wanted.dtype.kind != "c" and "complex" in str(gradient.dtype) else gradient
    )


def stacked(
    tools: Tools, operator: Operator, operands: Sequence[Any], axes: Sequence[int | None]
) -> list[Any]:
    """Operands that are mapped over `axes`, laid out so that the result is over its first."""
    depths = [
        operand.ndim - rank - (axis is not None)
        for operand, rank, axis in zip(operands, operator.ranks, axes, strict=True)
    ]
    return [
        operand
        if axis is None
        else tools.moveaxis(operand, axis, 0)[(slice(None), *(None,) * (max(depths) - depth))]
        for operand, depth, axis in zip(operands, depths, axes, strict=True)
    ]
