"""Checks and times the compiled layouts against SciPy's loop, and keeps the fastest."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.csr import Csr
from ..._core.interface import Form, Options, Signature
from ..._core.locks import new_lock
from ..._layouts.tuner import fastest
from . import layouts
from .dense import assign
from .products import RowProduct
from .sparsetools import routines
from .threads import share_rows

Vector = NDArray[Any]

_ROUND_ENTRIES, _MOST_REPEATS = 10**6, 20


class CompiledProduct(RowProduct):
    def use(self, layout: layouts.Layout) -> None:
        self._layout, self._version, self._filling = layout, -1, new_lock()
        self._offsets = self._matrix.pattern.indptr[layout.bounds]
        self.description = self.description.replace("CSR", layout.description)

    def _multiply(self, x: Vector, y: Vector) -> None:
        if self._version != self._matrix.version:
            with self._filling:
                version = self._matrix.version
                self._layout.fill()
                self._version = version
        multiply = self._layout.multiply
        share_rows(lambda start, stop: multiply(start, stop, x, y), self._offsets, self._matrix.nnz)

    def run(self, x: Vector, y: Vector, alpha: complex, beta: complex) -> None:
        self._matrix.follow()
        sums = y if alpha == 1 and not beta else np.empty_like(y)
        self._multiply(x, sums)
        if sums is not y:
            assign(y, sums, alpha, beta)


class _Trial:
    rounds, margin = 4, 0.95

    def __init__(self, matrix: Csr, reference: RowProduct) -> None:
        (rows, columns), pattern, dtype = matrix.shape, matrix.pattern, reference.signature.x
        self._repeats = min(_ROUND_ENTRIES // matrix.nnz, _MOST_REPEATS) + 1
        self._x = np.random.default_rng(0).uniform(1, 2, columns).astype(dtype)
        self._y, self._expected = np.empty((2, rows), dtype)
        reference.run(self._x, self._expected, 1, 0)
        limits = np.finfo(dtype)
        size, operands = np.zeros(rows, limits.dtype), (abs(matrix.data), abs(self._x))
        routines.csr_matvec(rows, columns, pattern.indptr, pattern.indices, *operands, size)
        with np.errstate(all="ignore"):
            self._allowed = 4 * np.diff(pattern.indptr) * (limits.eps * size + limits.tiny)
        # Rows that may overflow say nothing.
        self._counts = size < limits.max / 4

    def is_right(self, product: RowProduct) -> bool:
        self._y.fill(np.nan)
        product.run(self._x, self._y, 1, 0)
        with np.errstate(all="ignore"):
            return bool((abs(self._y - self._expected) <= self._allowed)[self._counts].all())

    def seconds(self, product: RowProduct) -> float:
        start = time.perf_counter()
        for _ in range(self._repeats):
            product.run(self._x, self._y, 1, 0)
        return time.perf_counter() - start


def _fastest(matrix: Csr, form: Form, signature: Signature, options: Options) -> RowProduct:
    best = RowProduct(matrix, form, signature, options)
    # The layouts compute no integers, and conjugate only through a stored transpose.
    if signature.x.kind == "i" or (form.conjugated and not form.transposed):
        return best
    stored = matrix.variant(signature.matrix, form)

    def build(make: Callable[[Csr], layouts.Layout | None]) -> RowProduct | None:
        if (layout := make(stored)) is None:
            return None
        product = CompiledProduct(matrix, form, signature, options)
        product.use(layout)
        return product

    rivals = (functools.partial(build, make) for make in layouts.CANDIDATES)
    return fastest([lambda: best, *rivals], _Trial(stored, best))


def plan_spmv(matrix: Csr, form: Form, signature: Signature, options: Options) -> RowProduct:
    if options.tune:
        with contextlib.suppress(MemoryError):
            return _fastest(matrix, form, signature, options)
    return RowProduct(matrix, form, signature, options._replace(tune=False))
