"""Keeps integer results exact. They are worked out in float64, so each needs a bound first."""

from __future__ import annotations

import numpy as np

from .._core.csr import copy_of, ready
from .._core.dtypes import BOOL, INT64, NumpyType, is_whole, require_storable
from .._core.interface import Array, Assembly, DeviceBackend

_EXACT_IN_FLOAT64 = 2**53
LARGEST_INT64 = 2**63 - 1


def type_range(dtype: NumpyType) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def type_magnitude(dtype: NumpyType) -> int:
    return max(map(abs, type_range(dtype)))


def value_range(backend: DeviceBackend, array: Array) -> tuple[int, int]:
    return backend.integer_range(ready(backend, array, require_storable(array.dtype, "an array")))


def magnitude(backend: DeviceBackend, array: Array) -> int:
    return max(map(abs, value_range(backend, array)))


def require_exact(bound: float, operation: str) -> None:
    if bound > _EXACT_IN_FLOAT64:
        raise OverflowError(
            f"{operation} on these integers could pass 2**53, beyond which it would not be exact; "
            "convert an operand to float64 to accept rounding"
        )


def require_within_int64(bound: int, operation: str) -> None:
    """For what is worked out in integers. `magnitude` stops at the largest, so that is refused."""
    if bound >= LARGEST_INT64:
        raise OverflowError(
            f"{operation} on these integers could overflow int64; "
            "convert an operand to float64 to accept rounding"
        )


def require_convertible(backend: DeviceBackend, array: Array, dtype: NumpyType, what: str) -> None:
    """Conversion may round a float, but never drops an imaginary part or changes an integer."""
    source = require_storable(array.dtype, what)
    if source.kind == "c" and dtype.kind not in "cb":
        raise TypeError(f"{what} is {source}, and {dtype} would drop its imaginary part")
    if dtype.kind not in "iu" or not array.size or np.can_cast(source, dtype):
        return
    if is_whole(source):
        least, greatest = value_range(backend, array)
        if source.kind == "u" and greatest == 2**63 - 1:
            greatest = int(backend.to_host(array).max())
    else:
        host = backend.to_host(array).astype(np.float64)
        if not (np.isfinite(host) & (host == np.rint(host))).all():
            raise ValueError(f"{what} is not all whole numbers, and {dtype} would round it")
        least, greatest = int(host.min()), int(host.max())
    low, high = type_range(dtype)
    if least < low or greatest > high:
        raise OverflowError(
            f"{what} reaches {least if least < low else greatest}, which {dtype} cannot hold; "
            "use a wider type"
        )


def converted(backend: DeviceBackend, array: Array, dtype: NumpyType, what: str) -> Array:
    """Always a new array."""
    require_convertible(backend, array, dtype, what)
    return copy_of(backend, array, dtype)


def rounded_to_result(
    backend: DeviceBackend, values: Array, dtype: NumpyType, operation: str
) -> Array:
    """Freshly computed values in the result's type."""
    if values.dtype == dtype:
        return values
    if is_whole(dtype):
        values = copy_of(backend, values, INT64)
    return converted(backend, values, dtype, f"the result of {operation}")


def assembled(
    backend: DeviceBackend, assembly: Assembly, values: Array, dtype: NumpyType, what: str
) -> Array:
    """A new array of the entries that `values`, in the source's order, add up to."""
    _, order, starts = assembly
    if order is None:
        return converted(backend, values, dtype, what)
    source = require_storable(values.dtype, what)
    values = ready(backend, values, source)
    is_direct = dtype.kind == "c" or not (is_whole(dtype) or source.kind == "c")
    if starts is None:
        entries = backend.empty(order.shape, dtype if is_direct else source)
        backend.gather(entries, values, order)
    else:
        if is_whole(source) and (largest := magnitude(backend, values)) * values.size >= 2**63:
            longest_run = int(np.diff(backend.to_host(starts)).max())
            if largest * longest_run >= 2**63:
                raise OverflowError(f"adding up the duplicates in {what} could overflow int64")
        wide = INT64 if is_whole(source) else source
        entries = backend.empty((starts.size - 1,), dtype if is_direct else wide)
        backend.sum_runs(entries, values, order, starts)
    return entries if entries.dtype == dtype else converted(backend, entries, dtype, what)
