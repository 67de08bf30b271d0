"""Matrices and preconditioners as SciPy's or CuPy's LinearOperator."""

from __future__ import annotations

from typing import Any

from .._core.devices import CPU
from .._core.locks import imported
from .._interop.placement import as_device
from .._interop.registry import lineage
from .._names import public
from .matrix import as_view, wrap
from .products import SpMVPlan
from .solvers import Solver


@public
def aslinearoperator(A: Any, *, like: Any = None) -> Any:
    """A as SciPy's LinearOperator, or CuPy's.

    Args:
        A: A sparse matrix, a plan, a triangular solver or a preconditioner.
        like: A CuPy array, to get CuPy's operator.

    Raises:
        TypeError: `A` or `like` is none of those.
        ValueError: `like` is on another GPU than `A`.
    """
    is_operator = isinstance(A, Solver | SpMVPlan)
    operator = A if is_operator else wrap(as_view(A), is_base=False)
    package = "scipy"
    if "cupy.ndarray" in lineage(like.__class__):
        package = "cupyx.scipy"
        if operator.device != as_device(like):
            raise ValueError(
                f"like is on {as_device(like)}, but the matrix is on {operator.device}; "
                f"move the matrix with .to('{as_device(like)}')"
            )
    elif like is not None and as_device(like) != CPU:
        raise TypeError(f"like must be a NumPy or CuPy array, not {type(like).__name__}")
    methods = {"matvec": operator.matvec, "matmat": operator.matmat}
    methods.update(rmatvec=operator.rmatvec, rmatmat=operator.rmatvec)
    linalg = imported(f"{package}.sparse.linalg")
    return linalg.LinearOperator(operator.shape, dtype=operator.dtype, **methods)
