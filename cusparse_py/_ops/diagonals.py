"""Makes diagonal matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.csr import Csr, Pattern, copy_of, index_type_for
from .._core.devices import CPU
from .._core.dtypes import FLOAT64, require_storable
from .._core.interface import Array
from .._core.promotion import as_integer
from .._interop.placement import place
from .call import Call, Operand
from .construct import as_shape, moved
from .view import View, view_of


def _on_diagonal(call: Call, values: Array) -> View:
    backend, size = call.backend, values.size
    index_type = index_type_for((size, size), size)
    indptr, indices = (backend.count_up(count, index_type) for count in (size + 1, size))
    return view_of(Csr(Pattern(backend, call.device, (size, size), indptr, indices), values))


def eye(n: object, device: object, dtype: object) -> View:
    size, _ = as_shape((as_integer(n, "n"),) * 2)
    element = FLOAT64 if dtype is None else require_storable(dtype, "dtype")
    with Call("eye", place(device, CPU)) as call:
        values = call.backend.empty((size,), element)
        call.backend.apply(np.absolute, values, element.type(1))  # Fills it, with no upload.
        return _on_diagonal(call, values)


def diags(d: Any, device: object) -> View:
    operand = Operand(d, "d")
    if len(operand.shape) != 1:
        raise ValueError(
            f"d must be a vector, the main diagonal, but has the shape {operand.shape}"
        )
    target = place(device, operand.device)
    call = Call("diags", target if operand.device == CPU else operand.device)
    call.admit(operand)
    with call:
        view = _on_diagonal(call, copy_of(call.backend, call.load(operand), operand.dtype))
    return view if target == call.device else moved(view, target)
