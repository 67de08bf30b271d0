"""The short path for another library's CSR or CSC matrix times a vector of the plainest kind.

It declines anything else, having written nothing, and the full path then multiplies or explains.
"""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple, cast

import numpy as np

from .._backends import cpu
from .._backends.cpu.one_off import checked_product
from .._core.devices import Device, gpu
from .._core.dtypes import INT32, INT64, MAIN_TYPES, NumpyType
from .._core.interface import Form
from .._core.promotion import plainest
from .._core.terms import GENERAL, BorrowedProduct, BorrowingBackend
from .._interop.registry import adapter_of
from .._interop.sparse import Compressed, compressed_parts
from ..bindings.enums import Operation
from .call import Call
from .construct import build
from .view import as_operation

_VALUE_TYPES, _INDEX_TYPES = frozenset(MAIN_TYPES), frozenset((INT32, INT64))
_N, _C = Operation.N, Operation.C
# Past this, the full path's threads repay its set-up.
_MOST_ENTRIES_TRANSPOSED_ON_HOST = 10**6


def try_product(matrix: Any, x: Any, y: Any, alpha: Any, beta: Any, op: object) -> Any:
    """What `spmv` returns, or None."""
    parts = compressed_parts(matrix, type(x))
    if parts is None or not (y is None or type(y) is type(x)):
        return None
    if not (_is_plain_scalar(alpha, x) and _is_plain_scalar(beta, x) and alpha):
        return None
    by_columns, conjugated = parts[0], False
    if op is not _N:
        op = as_operation(op)
        by_columns, conjugated = by_columns == (op is _N), op is _C
    on_device = _on_host if type(x) is np.ndarray else _on_gpu
    return on_device(parts, by_columns, conjugated, x, y, alpha, 0 if y is None else beta)


def _is_plain_scalar(scalar: Any, x: Any) -> bool:
    if type(scalar) is int:
        return -(2**53) < scalar < 2**53
    if isinstance(scalar, complex):
        return "complex" in str(x.dtype)
    return isinstance(scalar, float)


def _on_host(
    parts: Compressed, transposed: bool, conjugated: bool, x: Any, y: Any, alpha: Any, beta: Any
) -> Any:
    _, shape, indptr, indices, data, _ = parts
    y_length, x_length = shape[::-1] if transposed else shape
    dtype, nnz = x.dtype, data.size
    if not (
        dtype in _VALUE_TYPES
        and x.shape == (x_length,)
        and indptr.shape == (shape[0] + 1,)
        and indices.shape == data.shape == (nnz,)
        and indices.dtype == indptr.dtype in _INDEX_TYPES
        and 0 < nnz < (_MOST_ENTRIES_TRANSPOSED_ON_HOST if transposed else 2**63)
        and x_length + y_length < 2**31
    ):
        return None
    if y is not None and not (y.dtype == dtype and y.shape == (y_length,) and y.flags.carray):
        return None
    if data.dtype != dtype:
        if dtype.kind == "c" or not np.can_cast(data.dtype, dtype):
            return None
        data = data.astype(dtype)
    sums = checked_product(
        indptr, indices, data, x.conj() if conjugated else x, y_length, transposed
    )
    if sums is None:
        return None
    if alpha != 1 or beta or conjugated:
        y = sums if y is None else y
        cpu.assign(y, sums, plainest(alpha), plainest(beta), conjugated)
    elif y is None:
        return sums
    else:
        y[...] = sums
    return y


class _Checked(NamedTuple):
    """Index arrays on a GPU that were once in bounds. It refers to none of them strongly."""

    anchor: weakref.ref[Any]
    identity: tuple[Any, ...]
    device: Device
    products: dict[tuple[NumpyType, bool, bool], BorrowedProduct]


_checked: dict[int, _Checked] = {}


def _check(parts: Compressed, identity: tuple[Any, ...], device: Device) -> _Checked:
    """Raise for a broken structure. Later damage in place is left to the kernel's own checks."""
    _, shape, indptr, indices, data, anchor = parts
    build((data, indices, indptr), shape, copy=False, check=False)
    key, forget = id(anchor), _checked.pop
    checked = _Checked(weakref.ref(anchor, lambda _: forget(key, None)), identity, device, {})
    _checked[key] = checked
    return checked


def _on_gpu(
    parts: Compressed, transposed: bool, conjugated: bool, x: Any, y: Any, alpha: Any, beta: Any
) -> Any:
    adapter, shape = adapter_of(x), parts[1]
    plain = adapter.plain_vector
    indptr, indices, data, source = plain(parts[2]), plain(parts[3]), plain(parts[4]), plain(x)
    if indptr is None or indices is None or data is None or source is None:
        return None
    y_length, x_length = shape[::-1] if transposed else shape
    dtype: Any
    index_type: Any
    (index, dtype, nnz), index_type = data.vector_kind, indices.vector_kind[1]
    if not (
        dtype in _VALUE_TYPES
        and index_type in _INDEX_TYPES
        and nnz
        and source.vector_kind == (index, dtype, x_length)
        and indices.vector_kind == (index, index_type, nnz)
        and indptr.vector_kind == (index, index_type, shape[0] + 1)
    ):
        return None
    identity = (indptr.address, indices.address, indices.vector_kind, shape)
    checked, stream = _checked.get(id(parts[5])), adapter.stream(x)
    assert stream is not None
    if checked is None or checked.identity != identity:
        checked = _check(parts, identity, gpu(index))
    if y is None:
        y = adapter.allocate((y_length,), dtype, "C", checked.device)
    target = plain(y)
    if target is None or target.vector_kind != (index, dtype, y_length):
        return None
    product = checked.products.get((dtype, transposed, conjugated))
    if product is None:
        with Call("spmv", checked.device, stream=stream) as call:
            terms = GENERAL.under(Form(transposed, conjugated))
            plan = cast(BorrowingBackend, call.backend).plan_borrowed
            product = plan(shape, nnz, dtype, index_type, terms)
            call.backend.synchronize()  # Ends the check's hold on the matrix's arrays.
        checked.products[dtype, transposed, conjugated] = product
    if not product.run_borrowed((indptr, indices, data, source, target), alpha, beta, stream):
        return None
    adapter.written(y)
    return y
