"""Each contender takes a SciPy matrix, a vector and an operation, and returns its product."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import cusparse_py as cs
from cusparse_py import bindings as b
from cusparse_py import compat

from .mkl import MklMatrix
from .timing import elapsed

SCIPY, MKL, CUPY, BARE = "SciPy", "MKL", "CuPy", "bare cuSPARSE"
OPERATOR, PLAN, TUNED = "A @ x", "plan", "tuned plan"
ONE_OFF, CUPY_ONE_OFF = "compat.csrmv", "cupyx.cusparse.spmv"


class Case(NamedTuple):
    matrix: Any
    # Its data, indices and indptr on the device, which all contenders share.
    arrays: tuple[Any, ...]
    x: Any
    op: str
    device: cs.Device
    cleanup: contextlib.ExitStack

    @property
    def rows(self) -> int:
        return int(self.matrix.shape[self.op == "T"])

    def put(self, array: Any) -> Any:
        """On a GPU our contenders take CuPy's arrays, as its own do, if it is there."""
        if self.device.index is None:
            return array.copy()
        try:
            return importlib.import_module("cupy").asarray(array)
        except ImportError:
            return cs.to_device(array, self.device)

    def wrapped(self) -> cs.SparseMatrix:
        shape = self.matrix.shape
        return cs.SparseMatrix(self.arrays, shape=shape, device=self.device, copy=False)

    def vectors(self) -> tuple[Any, Any]:
        return self.put(self.x), self.put(np.zeros(self.rows, self.x.dtype))


class Entry(NamedTuple):
    product: Callable[[], Any]
    # Analysis and the first product, with the matrix already on the device.
    setup_seconds: float = 0.0
    note: str = ""


def _operator(case: Case) -> Entry:
    matrix, x = case.wrapped(), case.put(case.x)
    operator = matrix.T if case.op == "T" else matrix
    return Entry(lambda: operator @ x, elapsed(case.device, lambda: operator @ x))


def _plan(case: Case, tune: bool) -> Entry:
    matrix, (x, y) = case.wrapped(), case.vectors()
    plans = []
    seconds = elapsed(case.device, lambda: plans.append(cs.SpMVPlan(matrix, op=case.op, tune=tune)))
    (plan,) = plans
    return Entry(lambda: plan(x, y), seconds, repr(plan).partition(": ")[2].rstrip(">"))


def _scipy(case: Case) -> Entry:
    operator = case.matrix.T if case.op == "T" else case.matrix
    return Entry(lambda: operator @ case.x)


def _cupy_matrix(case: Case) -> Any:
    arrays = tuple(map(importlib.import_module("cupy").asarray, case.arrays))
    return importlib.import_module("cupyx.scipy.sparse").csr_matrix(arrays, shape=case.matrix.shape)


def _one_off(case: Case) -> Entry:
    matrix, x = case.matrix if case.device.index is None else _cupy_matrix(case), case.put(case.x)
    return Entry(lambda: compat.csrmv(matrix, x, transa=case.op == "T"))


def _mkl(case: Case) -> Entry:
    matrix = MklMatrix(case.matrix)
    case.cleanup.callback(matrix.close)
    product = matrix.product(*case.vectors(), case.op)
    return Entry(product, elapsed(case.device, matrix.optimize))


def _cupy(case: Case) -> Entry:
    matrix, x = _cupy_matrix(case), case.put(case.x)
    operator = matrix.T if case.op == "T" else matrix
    return Entry(lambda: operator @ x)


def _cupy_one_off(case: Case) -> Entry:
    spmv = importlib.import_module("cupyx.cusparse").spmv
    matrix, x = _cupy_matrix(case), case.put(case.x)
    return Entry(lambda: spmv(matrix, x, transa=case.op == "T"))


def _torch(case: Case) -> Entry:
    import torch

    x = torch.from_numpy(case.x).to(str(case.device))
    parts = map(torch.from_dlpack, case.arrays[::-1])
    with warnings.catch_warnings(action="ignore"):
        matrix = torch.sparse_csr_tensor(*parts, size=case.matrix.shape)
    operator = matrix.t() if case.op == "T" else matrix
    return Entry(lambda: operator @ x)


def _nvmath(case: Case) -> Entry:
    sparse = importlib.import_module("nvmath.sparse")
    matrix, (x, y) = _cupy_matrix(case), case.vectors()
    operator = matrix.T if case.op == "T" else matrix
    product = case.cleanup.enter_context(sparse.Matmul(operator, x, c=y, alpha=1.0, beta=0.0))
    return Entry(product.execute, elapsed(case.device, product.plan))


def _bare(case: Case) -> Entry:
    """NVIDIA's recommended sequence, with the default algorithm."""
    matrix, dtype = case.matrix, case.x.dtype
    host = (case.x, np.zeros(case.rows, dtype))
    arrays: list[Any] = [*case.arrays[::-1], *(cs.to_device(array, case.device) for array in host)]
    *parts, x, y = (array.__cuda_array_interface__["data"][0] for array in arrays)

    def made(handle: Any, create: Any, destroy: Any, *arguments: Any) -> Any:
        create(ctypes.byref(handle), *arguments)
        case.cleanup.callback(destroy, handle)
        return handle

    element, index = cs.DType.of(dtype).to_cuda(), b.CUSPARSE_INDEX_32I
    layout = (*matrix.shape, matrix.nnz, *parts, index, index, b.CUSPARSE_INDEX_BASE_ZERO, element)
    sparse = made(b.cusparseSpMatDescr_t(), b.cusparseCreateCsr, b.cusparseDestroySpMat, *layout)
    source, target = (
        made(b.cusparseDnVecDescr_t(), b.cusparseCreateDnVec, b.cusparseDestroyDnVec, *v, element)
        for v in ((len(case.x), x), (case.rows, y))
    )
    one, zero = (np.array([value], dtype).ctypes.data_as(ctypes.c_void_p) for value in (1, 0))
    handle, size = (
        made(b.cusparseHandle_t(), b.cusparseCreate, b.cusparseDestroy),
        ctypes.c_size_t(),
    )
    arguments: tuple[Any, ...] = (handle, cs.Operation[case.op], one, sparse, source, zero, target)
    arguments += (element, b.CUSPARSE_SPMV_ALG_DEFAULT)
    b.cusparseSpMV_bufferSize(*arguments, ctypes.byref(size))  # type: ignore[call-arg]
    arrays.append(cs.to_device(np.zeros(size.value + 1, np.uint8), case.device))
    arguments += (arrays[-1].__cuda_array_interface__["data"][0],)
    seconds = 0.0
    if b.is_available("cusparseSpMV_preprocess"):
        seconds = elapsed(case.device, lambda: b.cusparseSpMV_preprocess(*arguments))

    def product() -> Any:
        b.cusparseSpMV(*arguments)
        return arrays[4]

    return Entry(product, seconds)


def contenders(device: cs.Device) -> dict[str, Callable[[Case], Entry]]:
    """The first is the baseline."""
    ours: dict[str, Callable[[Case], Entry]] = {
        OPERATOR: _operator,
        PLAN: lambda case: _plan(case, tune=False),
        TUNED: lambda case: _plan(case, tune=True),
        ONE_OFF: _one_off,
    }
    if device.index is None:
        return {SCIPY: _scipy, MKL: _mkl, **ours}
    peers = {CUPY: _cupy, CUPY_ONE_OFF: _cupy_one_off, "torch.sparse": _torch, "nvmath": _nvmath}
    return {**peers, BARE: _bare, **ours}
