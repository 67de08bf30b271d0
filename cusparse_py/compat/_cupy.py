"""The functions of CuPy's `cusparse` module, under their own names and defaults."""

from __future__ import annotations

from typing import Any

from .._api import products as _products
from .._api.matrix import as_view, transposed
from .._ops.products import multiplier_of
from ..bindings.enums import Operation

_PLAIN = Operation.N


def _flag(value: Any, argument: str) -> bool:
    if value not in (False, True):
        raise TypeError(f"{argument} must be True or False, not {value!r}")
    return bool(value)


def _operation(transa: bool) -> Operation:
    return Operation.T if _flag(transa, "transa") else Operation.N


def csrmv(
    a: Any, x: Any, y: Any = None, alpha: complex = 1, beta: complex = 0, transa: bool = False
) -> Any:
    """y = alpha op(a) x + beta y, in place if `y` is given. `transa` never conjugates."""
    op = _PLAIN if transa is False else _operation(transa)
    return _products.spmv(a, x, y, alpha=alpha, beta=beta, op=op)


def spmv(
    a: Any, x: Any, y: Any = None, alpha: complex = 1, beta: complex = 0, transa: bool = False
) -> Any:
    """The same as `csrmv`."""
    return csrmv(a, x, y, alpha, beta, transa)


def csrmvEx(
    a: Any, x: Any, y: Any = None, alpha: complex = 1, beta: complex = 0, merge_path: bool = True
) -> Any:
    """y = alpha a x + beta y. `merge_path` changes nothing: cuSPARSE now balances rows itself."""
    return csrmv(a, x, y, alpha, beta)


def csrmvExIsAligned(a: Any, x: Any, y: Any = None) -> bool:
    """Whether `csrmvEx` accepts these operands. Their alignment no longer matters."""
    try:
        multiplier_of(as_view(a, "a", one_off=True)).check(1, _detached(x), _detached(y))
    except (TypeError, ValueError):
        return False
    return True


def _detached(array: Any) -> Any:
    return array.detach() if getattr(array, "requires_grad", False) else array


def csrmm(
    a: Any, b: Any, c: Any = None, alpha: complex = 1, beta: complex = 0, transa: bool = False
) -> Any:
    """c = alpha op(a) b + beta c, in place if `c` is given."""
    return _products.spmm(a, b, c, alpha=alpha, beta=beta, op=_operation(transa))


def csrmm2(
    a: Any,
    b: Any,
    c: Any = None,
    alpha: complex = 1.0,
    beta: complex = 0.0,
    transa: bool = False,
    transb: bool = False,
) -> Any:
    """c = alpha op(a) op(b) + beta c, in place if `c` is given."""
    return csrmm(a, transposed(b) if _flag(transb, "transb") else b, c, alpha, beta, transa)
