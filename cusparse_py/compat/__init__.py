"""Stands in for CuPy's `cusparse` module and pyculib's `Sparse`, with what CUDA removed.

Names of `cupyx.cusparse` that are not listed here come from CuPy.
"""

from ._algebra import csrgeam, csrgemm, csrgemm2, csrsm2
from ._availability import check_availability, from_cupy, getVersion
from ._conversions import csc2csr, csc2dense, csr2csc, csr2dense, dense2csc, dense2csr
from ._cupy import csrmm, csrmm2, csrmv, csrmvEx, csrmvExIsAligned, spmm, spmv
from ._install import install
from ._pyculib import Sparse

__all__ = [
    "Sparse",
    "check_availability",
    "csc2csr",
    "csc2dense",
    "csr2csc",
    "csr2dense",
    "csrgeam",
    "csrgemm",
    "csrgemm2",
    "csrmm",
    "csrmm2",
    "csrmv",
    "csrmvEx",
    "csrmvExIsAligned",
    "csrsm2",
    "dense2csc",
    "dense2csr",
    "getVersion",
    "install",
    "spmm",
    "spmv",
]

__getattr__ = from_cupy
del from_cupy
