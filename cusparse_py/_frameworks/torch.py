"""PyTorch gradients of products. Each is itself such a product, so they nest."""

from __future__ import annotations

from typing import Any

import torch

from .._core.interface import StreamRef
from .._core.promotion import as_scalar, plainest
from .._interop.registry import is_tensor, needs_gradient, torch_adapter
from .._ops import products
from .._ops.call import Call
from .._ops.construct import recast
from .._ops.export import exported
from .._ops.multiplier import Multiplier
from .._ops.values import with_values as with_plain_values
from .._ops.view import ADJOINT, View

_Function: Any = torch.autograd.Function


def _require_tensors(**operands: Any) -> None:
    for name, operand in operands.items():
        if operand is not None and not is_tensor(operand):
            raise TypeError(
                f"another operand requires a gradient, so {name} must be a PyTorch tensor, not "
                f"{type(operand).__name__}; or use torch.no_grad()"
            )


def _gradient_for(tensor: Any, gradient: Any) -> Any:
    if gradient.is_complex() and not tensor.is_complex():
        gradient = gradient.real
    return gradient.to(tensor.device, tensor.dtype)


def _as_tensor(view: View, array: Any, like: Any) -> Any:
    with Call("autograd", view.device) as call:
        return exported(call, torch_adapter(), array, to_host=not like.is_cuda)


def tracked_values(view: View) -> Any:
    """A copy of a tracked view's values, in the order of its own CSR."""
    values = view.storage.tracked.clone()
    if view.form.transposed:
        with Call("autograd", view.device):
            order = view.transposed_pattern().order
        values = values[_as_tensor(view, order, values).long()]
    return values.conj() if view.form.conjugated else values


def values_tensor(view: View, like: Any) -> Any:
    if view.is_tracked():
        return tracked_values(view).to(like.device)
    with Call("autograd", view.device):
        values = view.laid_out().data
    return _as_tensor(view, values, like)


def with_values(view: View, values: Any) -> View:
    if not needs_gradient(values):
        return with_plain_values(view, values)
    with torch.no_grad():
        result = with_plain_values(view, values)
    # A copy, as the matrix's own values are: later changes to `values` reach neither.
    result.storage.tracked = values.clone()
    return result


def _product(view: View, x: Any) -> Any:
    return multiply(view, products.multiplier_of(view), x.ndim, x, None, 1, 0, None)


class _Product(_Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any,
        values: Any,
        x: Any,
        view: View,
        multiplier: Multiplier,
        alpha: complex,
        stream: StreamRef | None,
    ) -> Any:
        context.save_for_backward(values, x)
        context.view, context.alpha, context.version = view, alpha, view.csr.version
        return multiplier.multiply(x.ndim, x, None, alpha, 0, stream)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        (values, x), view = context.saved_tensors, context.view
        if view.csr.version != context.version:
            raise RuntimeError("set_values changed the matrix between a product and its backward")
        gradient, for_values, for_x = gradient * context.alpha.conjugate(), None, None
        if context.needs_input_grad[0]:
            left, right = (t.unsqueeze(1) if t.ndim == 1 else t for t in (gradient, x))
            left, right = (left.conj(), right) if view.form.conjugated else (left, right.conj())
            if view.form.transposed:
                left, right = right, left
            sampled = sample(View(view.storage), left, right.T, 1, 0)
            for_values = _gradient_for(values, values_tensor(sampled, values))
        if context.needs_input_grad[1]:
            for_x = _gradient_for(x, _product(view.then(ADJOINT), gradient))
        return for_values, for_x, None, None, None, None


def multiply(
    view: View,
    multiplier: Multiplier,
    dimensions: int,
    x: Any,
    y: Any,
    alpha: Any,
    beta: Any,
    stream: StreamRef | None,
) -> Any:
    _require_tensors(x=x, y=y)
    with torch.no_grad():
        multiplier.check(dimensions, x, y, alpha, beta, stream)
    if view.storage.one_off:
        # The caller may change its matrix before the backward pass.
        view = recast(view, view.dtype)
        multiplier = products.multiplier_of(view)
    alpha, beta = as_scalar(alpha, "alpha"), plainest(as_scalar(beta, "beta"))
    if y is None:
        return _Product.apply(view.storage.tracked, x, view, multiplier, alpha, stream)
    # A copy, since x is saved for the backward pass and y may overlap it. y may also be wider.
    x = x.to(torch.promote_types(x.dtype, y.dtype), copy=True)
    result = _Product.apply(view.storage.tracked, x, view, multiplier, plainest(alpha), stream)
    result = result.to(y.device)
    return y.copy_(result + beta * y if beta else result)


class _Sample(_Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, a: Any, b: Any, view: View, alpha: complex) -> Any:
        context.save_for_backward(a, b)
        context.view, context.alpha = view, alpha
        return values_tensor(products.sample(view, a, b, alpha, 0), a if a.is_cuda else b)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        a, b = context.saved_tensors
        weights = with_values(context.view, gradient * context.alpha.conjugate())
        for_a = for_b = None
        if context.needs_input_grad[0]:
            for_a = _gradient_for(a, _product(weights, b.mH))
        if context.needs_input_grad[1]:
            for_b = _gradient_for(b, _product(weights.then(ADJOINT), a).mH)
        return for_a, for_b, None, None


def sample(view: View, a: Any, b: Any, alpha: Any, beta: Any) -> View:
    _require_tensors(A=a, B=b)
    values = _Sample.apply(a, b, view, as_scalar(alpha, "alpha"))
    if beta := as_scalar(beta, "beta"):
        values = values + beta * values_tensor(view, values)
    return with_values(view, values)


def to_torch(view: View) -> Any:
    with Call("to_torch", view.device) as call:
        pattern = view.laid_out().pattern
        indices = [exported(call, torch_adapter(), a) for a in (pattern.indptr, pattern.indices)]
    values = values_tensor(view, like=indices[0]).resolve_conj()
    return torch.sparse_csr_tensor(*indices, values, size=view.shape, check_invariants=False)
