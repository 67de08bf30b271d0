"""`@`, `*` and `/` between a matrix and a tensor, by the only way that torch.compile follows."""

from __future__ import annotations

import operator
import sys
from typing import Any

from .._interop.tracing import is_compiling


def _operate(kind: type, function: Any, types: Any, operands: Any = (), options: Any = None) -> Any:
    import torch

    if options or len(operands) != 2:
        return NotImplemented
    tensor, (left, right) = torch.Tensor, operands
    if function is tensor.__rmatmul__ or function is tensor.__rtruediv__:
        left, right = right, left
    # torch.export passes Python's own operators.
    if _is_among(function, tensor.matmul, tensor.__matmul__, tensor.__rmatmul__, operator.matmul):
        name = "matmul"
    elif _is_among(function, tensor.mul, tensor.__mul__, tensor.__rmul__, operator.mul):
        name = "mul"
    elif _is_among(function, tensor.div, tensor.__truediv__, tensor.__rtruediv__, operator.truediv):
        name = "truediv"
    else:
        return NotImplemented
    ours, other, name = (left, right, name) if isinstance(left, kind) else (right, left, f"r{name}")
    method = getattr(ours, f"__{name}__", None)
    return NotImplemented if method is None else method(other)


def _is_among(function: Any, *functions: Any) -> bool:
    return any(function is other for other in functions)


class _TorchFunction(classmethod):  # type: ignore[type-arg]
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        # torch.compile looks this up just before it needs the correction that the import makes.
        if not is_compiling() and "torch._dynamo.variables" in sys.modules:
            from . import dynamo  # noqa: F401
        return super().__get__(instance, owner)


torch_function = _TorchFunction(_operate)
