"""pyculib's `Sparse`, which follows the C function `cusparse<t>csrmv`."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from .._core.csr import copy_of, index_type_for
from .._core.devices import CPU
from .._core.dtypes import INT32, INT64
from .._core.interface import Shape
from .._core.terms import Side, Terms, Use
from .._frameworks.routing import multiply
from .._interop.registry import needs_gradient
from .._ops.call import Call, Operand, device_among
from .._ops.construct import build
from .._ops.export import to_scipy
from .._ops.one_triangle import try_triangle_product
from .._ops.products import multiplier_of
from .._ops.view import View


class MatrixDescriptor(NamedTuple):
    indexbase: int
    diagtype: str
    fillmode: str
    matrixtype: str


def _one_of(value: Any, choices: tuple[Any, ...], argument: str) -> Any:
    if not isinstance(value, int | str | np.integer) or value not in choices:
        raise ValueError(f"{argument} must be one of {choices}, not {value!r}")
    return value


def _leading(operand: Operand, count: int) -> Any:
    """As in C, an array may be longer than the sizes say."""
    if len(operand.shape) != 1 or not 0 <= count <= operand.shape[0]:
        raise ValueError(
            f"{operand.name} has the shape {operand.shape}, but needs {count} elements"
        )
    return operand.array[:count]


def _from_zero(indices: Any, operand: Operand, shape: Shape) -> Any:
    if operand.dtype.kind not in "iu":
        return indices  # Building the matrix refuses them.
    # The lowest int32 wraps to the highest, which is out of bounds wherever int32 serves.
    dtype = index_type_for(shape, indices.size) if operand.dtype == INT32 else INT64
    with Call("csrmv", operand.device) as call:
        backend = call.backend
        shifted, step = copy_of(backend, indices, dtype), backend.from_host(np.full(1, -1, dtype))
        backend.assign(shifted, backend.window(step, shifted.shape, (0,)), 1, 1)
    return shifted


def _terms(descr: MatrixDescriptor) -> Terms:
    mirrored, diagonal = {
        "S": (Use.VALUE, Use.VALUE),
        "H": (Use.CONJUGATE, Use.REAL_PART),
        "T": (Use.NONE, Use.NONE if descr.diagtype == "U" else Use.VALUE),
    }[descr.matrixtype]
    return Terms(Use.VALUE, mirrored, Side.LOWER if descr.fillmode == "L" else Side.UPPER, diagonal)


def _expanded(view: View, descr: MatrixDescriptor) -> Any:
    """The whole matrix that one stored triangle stands for, as triplets on the host."""
    stored = to_scipy(view, "coo")
    beside = stored.col < stored.row if descr.fillmode == "L" else stored.col > stored.row
    data, rows, columns = stored.data[beside], stored.row[beside], stored.col[beside]
    places = stored.row[stored.row == stored.col]
    diagonal = stored.data[stored.row == stored.col]
    parts = [(data, rows, columns)]
    if descr.matrixtype == "S":
        parts.append((data, columns, rows))
    elif descr.matrixtype == "H":
        parts.append((data.conj().astype(data.dtype), columns, rows))
        diagonal = diagonal.real
    elif descr.diagtype == "U":
        places, diagonal = np.arange(view.shape[0]), np.ones(view.shape[0], data.dtype)
    data, rows, columns = map(np.concatenate, zip(*parts, (diagonal, places, places), strict=True))
    return data, (rows, columns)


class Sparse:
    """`idxbase` is the index base of the descriptors that name none."""

    def __init__(self, idxbase: int = 0) -> None:
        self.idxbase: int = _one_of(idxbase, (0, 1), "idxbase")

    def matdescr(
        self,
        indexbase: int | None = None,
        diagtype: str = "N",
        fillmode: str = "L",
        matrixtype: str = "G",
    ) -> MatrixDescriptor:
        """`matrixtype` is General, Symmetric, Hermitian or Triangular, by its first letter.

        The last three read only the Lower or Upper triangle. `diagtype="U"` gives a triangular
        matrix a unit diagonal.
        """
        return MatrixDescriptor(
            self.idxbase if indexbase is None else _one_of(indexbase, (0, 1), "indexbase"),
            _one_of(diagtype, ("N", "U"), "diagtype"),
            _one_of(fillmode, ("L", "U"), "fillmode"),
            _one_of(matrixtype, ("G", "S", "H", "T"), "matrixtype"),
        )

    def csrmv(
        self,
        trans: str,
        m: int,
        n: int,
        nnz: int,
        alpha: complex,
        descr: MatrixDescriptor,
        csrVal: Any,
        csrRowPtr: Any,
        csrColInd: Any,
        x: Any,
        beta: complex,
        y: Any,
    ) -> Any:
        """y = alpha op(A) x + beta y in place, for the m x n matrix A. `trans` is N, T or C."""
        if not isinstance(descr, MatrixDescriptor):
            raise TypeError(
                f"descr must come from Sparse.matdescr(), not be {type(descr).__name__}"
            )
        if y is None:
            raise TypeError("y must be an array, which csrmv updates in place")
        _one_of(trans, ("N", "T", "C"), "trans")
        m, n, nnz = map(operator.index, (m, n, nnz))
        named = zip(
            (csrVal, csrColInd, csrRowPtr), ("csrVal", "csrColInd", "csrRowPtr"), strict=True
        )
        operands = [Operand(*pair) for pair in named]
        arrays = list(map(_leading, operands, (nnz, nnz, m + 1)))
        if descr.indexbase:
            arrays[1:] = map(_from_zero, arrays[1:], operands[1:], [(m, n)] * 2)
        device = device_among(operands)
        if device == CPU:
            device = device_among([Operand(x, "x"), Operand(y, "y")])
        is_general = descr.matrixtype == "G"
        try:
            view = build(tuple(arrays), (m, n), device, copy=False, check=is_general, one_off=True)
        except ValueError as error:
            shifted = ", after taking off the index base 1" * descr.indexbase
            raise ValueError(
                f"csrRowPtr and csrColInd are not valid CSR{shifted}: {error}"
            ) from None
        if not is_general:
            view.require_square("a symmetric, Hermitian or triangular descriptor")
            if not (needs_gradient(x) or needs_gradient(y)) and try_triangle_product(
                view.under(trans), _terms(descr), x, y, alpha, beta
            ):
                return y
            view = build(_expanded(view, descr), (m, n), device, view.dtype, one_off=True)
        view = view.under(trans)
        return multiply(view, multiplier_of(view), 1, x, y, alpha, beta)
