"""How matrices, plans and solvers appear to NumPy and SciPy.

SciPy has no protocol for another library's sparse matrix. In three places it guesses, so badly that
the answer here depends on who asks. Should SciPy move those, a TypeError still names the remedy.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._core.closeable import Closeable
from .._core.locks import imported
from .._interop.tracing import is_compiling

# These defer to our reflected operators only if np.asarray gives them a 0-d array of objects.
_SCIPY_OPERATORS = ("_matmul_dispatch", "_comparison", "__eq__", "__ne__")
# It builds a dense identity for whatever is neither SciPy's matrix nor a LinearOperator.
_EXPM_MULTIPLY = "scipy.sparse.linalg._expm_multiply"
# spsolve and splu go through this, which would hide the error of `__array__` behind its own.
_COMPRESSED_CONSTRUCTOR = ("scipy.sparse._compressed", "__init__")


def _asker() -> tuple[str, str]:
    """The module and function whose question the caller is answering."""
    frame: FrameType | None = sys._getframe(1).f_back
    while frame and frame.f_code.co_name in ("__instancecheck__", "issparse"):
        frame = frame.f_back
    return (str(frame.f_globals.get("__name__")), frame.f_code.co_name) if frame else ("", "")


def refusal(linear: object, what: str) -> TypeError:
    return TypeError(
        f"{what} does not take a {type(linear).__name__}. Use a matrix's .toarray() for a dense "
        "array, its .to_scipy() for SciPy's matrix, or cusparse_py.aslinearoperator(A) for a "
        "LinearOperator"
    )


class Linear(Closeable):
    """Something that multiplies vectors, and is not an array."""

    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.object_]:
        module, function = _asker()
        is_scipy_operator = module.startswith("scipy.sparse.") and function in _SCIPY_OPERATORS
        if not (is_scipy_operator or (dtype is not None and np.dtype(dtype) == object)):
            raise refusal(self, "numpy.asarray, which was called here,")
        holder = np.empty((), object)
        holder[()] = self
        return holder

    if not TYPE_CHECKING:

        @property
        def __class__(self) -> type:
            """What `isinstance` asks, once the real type has not matched."""
            asker = ("", "") if is_compiling() else _asker()
            if asker == _COMPRESSED_CONSTRUCTOR:
                raise refusal(self, "SciPy's sparse constructor, which was called here,")
            if asker[0] == _EXPM_MULTIPLY:
                return imported("scipy.sparse.linalg").LinearOperator
            return type(self)

    def __sub__(self, other: Any) -> Any:
        """Minus a LinearOperator, as `expm_multiply` shifts its operand."""
        if not is_linear_operator(other):
            return NotImplemented
        return imported("scipy.sparse.linalg").aslinearoperator(self) - other


def is_linear_operator(other: object) -> bool:
    linalg = sys.modules.get("scipy.sparse.linalg")
    return isinstance(other, getattr(linalg, "LinearOperator", ()))
