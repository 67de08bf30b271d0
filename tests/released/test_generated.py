"""A package that the generator of version 0.1.0 wrote works with today's runtime.

`cusparse-codegen generate --out` made generated/sample_bindings from generated/include/cusparse.h,
as CUDA 13.0 and beside a library without the invented functions. Never regenerate it.
"""

import importlib
import sys
from ctypes import byref, c_int, c_int64, c_void_p
from pathlib import Path

import pytest

import cusparse_py as cs
from tests.bindings.support import in_child, python

FOLDER = Path(__file__).parent / "generated"
ADDRESS = 0x7F00_0000_1000  # never dereferenced


@in_child()
def test_it_imports_calls_the_real_library_and_raises_on_a_bad_status():
    sys.path.insert(0, str(FOLDER))
    b = importlib.import_module("sample_bindings")
    names = {name: getattr(b, name) for name in dir(b)}
    assert names["CUSPARSE_SAMPLE_LIMIT"] == 16

    vector, length, address, kind = b.cusparseDnVecDescr_t(), c_int64(), c_void_p(), c_int()
    b.cusparseCreateDnVec(byref(vector), 2**33, ADDRESS, kind=b.Type.R_64F)
    b.cusparseDnVecGet(vector, byref(length), byref(address), byref(kind))
    assert (length.value, address.value, kind.value) == (2**33, ADDRESS, b.CUDA_R_64F)
    assert b.cusparseDestroyDnVec(vector) is None
    assert b.cusparseGetErrorName(b.Status.ALLOC_FAILED) == "CUSPARSE_STATUS_ALLOC_FAILED"

    message = r"cusparseCreateDnVec failed with INVALID_VALUE \(invalid value\)"
    with pytest.raises(cs.CusparseError, match=message) as caught:
        b.cusparseCreateDnVec(byref(vector), -1, ADDRESS, b.CUDA_R_32F)
    assert caught.value.status == b.Status.INVALID_VALUE == cs.bindings.Status.INVALID_VALUE

    assert b.is_available("cusparseDnVecGet")
    assert not b.is_available("cusparseSampleNew")
    with pytest.raises(cs.FunctionUnavailableError, match="Use cusparseSampleNew instead"):
        b.cusparseSampleOld()


def test_it_can_stand_in_for_the_shipped_bindings():
    program = f"""
from ctypes import byref
import cusparse_py as cs
from cusparse_py import bindings as b
print(b.CUSPARSE_SAMPLE_LIMIT, b.cusparseSpMV.__name__)
try:
    b.cusparseCreateDnVec(byref(b.cusparseDnVecDescr_t()), -1, {ADDRESS}, b.CUDA_R_32F)
except cs.CusparseError as error:
    print(error.status is b.Status.INVALID_VALUE)
"""
    printed = python("-c", program, CUSPARSE_PY_BINDINGS=FOLDER / "sample_bindings")
    assert printed.splitlines() == ["16 cusparseSpMV", "True"]
