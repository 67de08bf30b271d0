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
    # The last operand's own trailing dimensions go to one product.
    looped = depth
    while operator.takes_stack and looped:
        axis = looped - depth - 1
        if any(len(stack) >= -axis and stack[axis] != 1 for stack in stacks[:-1]):
            break
        looped -= 1
    if not depth:
        operator.run(call, subject, out, *arrays)
        return
    for index in np.ndindex(out.shape[:looped]):
        parts = []
        for array, stack in zip(arrays, stacks, strict=True):
            is_whole_stack = operator.takes_stack and len(parts) == len(arrays) - 1
            full = (*index, *(slice(None) if is_whole_stack else 0,) * (depth - looped))
            chosen = zip(full[depth - len(stack) :], stack, strict=True)
            parts.append(
                _part(array, tuple(i if n > 1 or type(i) is slice else 0 for i, n in chosen))
            )
        operator.run(call, subject, _part(out, index), *parts)


def _part(array: Array, index: tuple[int | slice, ...]) -> Array:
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
