"""New values on an existing structure."""

from __future__ import annotations

from typing import Any

from .._core.arrays import is_read_only
from .._core.csr import Csr, Pattern, copy_of
from .._core.interface import Assembly
from .call import Call
from .exact import assembled
from .view import View, view_of


def set_values(view: View, values: Any, order: str) -> None:
    if not isinstance(order, str) or order not in ("csr", "source"):
        raise ValueError(f"order must be 'csr' or 'source', not {order!r}")
    csr, assembly = view.csr, Assembly(view.storage.nnz)
    if view.storage.tracked is not None:
        raise TypeError("the matrix's values require a gradient; make a new one with with_values")
    if order == "source":
        if view.storage.assembly is None:
            raise ValueError(
                "order='source' needs a matrix built from triplets or from COO, CSR or CSC"
            )
        assembly = view.storage.assembly
    if is_read_only(csr.data):
        raise ValueError("the matrix borrows read-only values; build it with copy=True")
    call = view.call("set_values")
    operand = call.take(values, "values")
    operand.require_shape((assembly.size,), because=f"this matrix, with order={order!r},")
    if view.storage.await_readers is not None:
        view.storage.await_readers()
    with call:
        backend = call.backend
        if view.form.transposed and order == "csr":
            assembly = Assembly(csr.nnz, view.transposed_pattern().way_back())
        # Into a new array first, so that a refusal leaves the matrix as it was.
        entries = assembled(backend, assembly, call.load(operand), csr.dtype, "values")
        csr.overwrite(entries, view.form.conjugated)


def with_values(view: View, pattern: Pattern, values: Any) -> View:
    """`pattern` is that of the view's storage, which may have been closed since."""
    storage = view.storage
    call = Call("with_values", view.device, view.dtype)
    operand = call.take(values, "values")
    operand.require_shape((pattern.nnz,), because="this matrix")
    with call:
        if view.form.transposed:
            pattern = storage.transposed = pattern.transposed()
        data = copy_of(call.backend, call.load(operand), operand.dtype)
    return view_of(Csr(pattern, data), None if view.form.transposed else storage.assembly)
