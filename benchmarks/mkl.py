"""Intel MKL's inspector-executor products, the peer on the CPU."""

from __future__ import annotations

import ctypes
import importlib.metadata
import os
from collections.abc import Callable
from typing import Any

import numpy as np

_OPERATIONS = {"N": 10, "T": 11}
_ROW_MAJOR, _COLUMN_MAJOR = 101, 102
_EXPECTED_CALLS = 100_000


class _Descriptor(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diag", ctypes.c_int))


class MklMatrix:
    """On a SciPy CSR matrix of float32 or float64. Raises ImportError without MKL."""

    def __init__(self, matrix: Any) -> None:
        # Its threads would otherwise spin through the next contender's turn.
        os.environ.setdefault("KMP_BLOCKTIME", "1ms")
        files = importlib.metadata.files("mkl") or []
        library = next(file for file in files if file.name.startswith("libmkl_rt.so"))
        self._library, self._handle = ctypes.CDLL(str(library.locate())), ctypes.c_void_p()
        is_double = matrix.dtype == np.float64
        self._letter = "d" if is_double else "s"
        self._scalar: Any = ctypes.c_double if is_double else ctypes.c_float
        self._arrays = (matrix.indptr, matrix.indptr[1:], matrix.indices, matrix.data)
        layout = (0, *matrix.shape, *(array.ctypes for array in self._arrays))
        self._call(f"{self._letter}_create_csr", ctypes.byref(self._handle), *layout)

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"mkl_sparse_{name}")(*arguments):
            raise RuntimeError(f"mkl_sparse_{name} returned {status}")

    def product(self, x: Any, y: Any, op: str = "N") -> Callable[[], Any]:
        """y = op(A) x, for vectors, or matrices in one order. Call `optimize` next."""
        general, operation = _Descriptor(20, 40, 50), _OPERATIONS[op]
        hint, zero = (self._handle, operation, general), self._scalar(0)
        source, target = (array.ctypes.data_as(ctypes.c_void_p) for array in (x, y))
        arguments: tuple[Any, ...] = (operation, self._scalar(1), self._handle, general)
        if x.ndim == 1:
            self._call("set_mv_hint", *hint, _EXPECTED_CALLS)
            name, arguments = f"{self._letter}_mv", (*arguments, source, zero, target)
        else:
            layout, width = _ROW_MAJOR if x.flags.c_contiguous else _COLUMN_MAJOR, x.shape[1]
            x_step, y_step = (width, width) if layout == _ROW_MAJOR else (len(x), len(y))
            self._call("set_mm_hint", *hint, layout, width, _EXPECTED_CALLS)
            name = f"{self._letter}_mm"
            arguments += (layout, source, width, x_step, zero, target, y_step)

        def multiply() -> Any:
            self._call(name, *arguments)
            return y

        return multiply

    def optimize(self) -> None:
        self._call("optimize", self._handle)

    def close(self) -> None:
        self._call("destroy", self._handle)
