"""Selects rows, columns and triangles of a matrix."""

from __future__ import annotations

import numbers
import operator
from typing import Any, TypeAlias

from .._backends.registry import backend_for
from .._core.csr import ready
from .._core.dtypes import BOOL, INT64
from .._core.interface import Array
from .._core.promotion import as_integer
from .._core.selection import Band
from .._errors import ElementTypeError
from .call import Call, Operand
from .exact import value_range
from .export import to_dense
from .view import View, view_of

_Choice: TypeAlias = range | Operand

_SIDES = ("row", "column")


def _two_keys(key: Any) -> list[Any]:
    keys = list(key) if isinstance(key, tuple) else [key]
    at = next((at for at, part in enumerate(keys) if part is Ellipsis), len(keys))
    keys[at : at + 1] = [slice(None)] * (2 - len(keys) + (at < len(keys)))
    if len(keys) != 2 or any(part is None or part is Ellipsis for part in keys):
        raise IndexError("a SparseMatrix has two dimensions, so it takes one or two indices")
    return keys


def _out_of_range(index: int, side: str, length: int) -> IndexError:
    return IndexError(f"{side} index {index} is out of range for a matrix of {length} {side}s")


def _choice(call: Call, key: Any, side: str, length: int) -> _Choice:
    if isinstance(key, slice):
        chosen = range(length)[key]
        if len(chosen) > 1:
            return chosen
        # Its step may be too large for 64 bits, and its ends out of bounds or order.
        return range(chosen[0], chosen[0] + 1) if chosen else range(0)
    if isinstance(key, numbers.Integral):
        raise IndexError(
            f"a {side} alone would not be a matrix; select it with [{key}] in place of {key}"
        )
    wanted = f"a {side} index must hold integers or booleans, of up to 64 bits"
    try:
        operand = call.admit(Operand(key, f"the {side} index"))
    except ElementTypeError as error:
        raise IndexError(f"{wanted}, not {error.found}") from None
    if operand.dtype.kind not in "biu" and operand.array.size:
        raise IndexError(f"{wanted}, not {operand.dtype}")
    if operand.dtype == BOOL and operand.shape != (length,):
        raise IndexError(f"the {side} mask has the shape {operand.shape}, but needs ({length},)")
    return operand


def _require_block(rows: _Choice, columns: _Choice) -> None:
    """Two vectors would pair up their elements, as in SciPy. Only `np.ix_` makes them a block."""
    shapes = [choice.shape for choice in (rows, columns) if isinstance(choice, Operand)]
    if len(shapes) == 2 and not (
        shapes[0][1:] == (1,) and shapes[1][:-1] in ((), (1,)) and shapes[1]
    ):
        raise IndexError(
            "a SparseMatrix does not pair row indices with column indices; select a block with "
            "A[rows][:, columns], or single elements with .to_scipy()"
        )
    if len(shapes) == 1 and len(shapes[0]) != 1:
        raise IndexError(f"an index array must have one dimension, not the shape {shapes[0]}")


def _loaded(call: Call, choice: _Choice, side: str, length: int) -> range | Array:
    """Checked where it lives, and then brought to the matrix."""
    if isinstance(choice, range) or not choice.array.size:
        return choice if isinstance(choice, range) else range(0)
    backend = backend_for(choice.device)
    if choice.dtype == BOOL:
        chosen = backend.true_positions(ready(backend, choice.array, BOOL))
    else:
        least, greatest = value_range(backend, choice.array)
        if least < -length or greatest >= length:
            raise _out_of_range(least if least < -length else greatest, side, length)
        chosen = backend.window(ready(backend, choice.array, INT64), (choice.array.size,), (1,))
    return chosen if choice.device == call.device else call.backend.from_host(chosen)


def _element(view: View, keys: list[Any]) -> Any:
    indices = [operator.index(key) for key in keys]
    for index, side, length in zip(indices, _SIDES, view.shape, strict=True):
        if not -length <= index < length:
            raise _out_of_range(index, side, length)
    return to_dense(block(view, [slice(index, index + 1 or None) for index in indices]), None)[0, 0]


def block(view: View, keys: list[Any]) -> View:
    call = view.call("indexing")
    axes = list(zip(_SIDES, view.shape, strict=True))
    choices = [_choice(call, key, *axis) for key, axis in zip(keys, axes, strict=True)]
    _require_block(*choices)
    with call:
        chosen = [_loaded(call, choice, *axis) for choice, axis in zip(choices, axes, strict=True)]
        rows, columns = chosen[::-1] if view.form.transposed else chosen
        backend, matrix = call.backend, view.csr
        if isinstance(columns, range) and columns.step == 1:
            matrix = backend.take_rows(matrix, rows, Band(columns.start, columns.stop))
        else:
            if isinstance(rows, range) and rows == range(matrix.shape[0]):
                view.prepare_columns()
            else:
                matrix = backend.take_rows(matrix, rows, Band(0, matrix.shape[1]))
            matrix = backend.take_columns(matrix, columns)
    return view_of(matrix).then(view.form)


def select(view: View, key: Any) -> View | Any:
    """A new matrix, or for two integers a NumPy scalar."""
    keys = _two_keys(key)
    if all(isinstance(part, numbers.Integral) and not isinstance(part, bool) for part in keys):
        return _element(view, keys)
    return block(view, keys)


def triangle(view: View, k: object, lower: bool) -> View:
    offset, call = as_integer(k, "k"), view.call("tril" if lower else "triu")
    if view.form.transposed:
        offset, lower = -offset, not lower
    rows, columns = view.csr.shape
    offset = max(-rows, min(offset, columns))
    band = Band(-rows, offset + 1, True) if lower else Band(offset, columns, True)
    with call:
        return view_of(call.backend.take_rows(view.csr, range(rows), band)).then(view.form)
