"""Small invented headers, in the style of NVIDIA's."""

import contextlib
import importlib
import sys

import pytest

from codegen.parser import parse
from codegen.toolkit import Toolkit
from cusparse_py import _runtime

PREAMBLE = """\
#include <stdint.h>
#include <stdio.h>
#ifdef __cplusplus
extern "C" {
#endif
typedef enum { CUSPARSE_STATUS_SUCCESS, CUSPARSE_STATUS_NOT_INITIALIZED } cusparseStatus_t;
typedef struct cusparseContext* cusparseHandle_t;
cusparseStatus_t cusparseCreate(cusparseHandle_t* handle);
"""
FIRST_LINE = PREAMBLE.count("\n") + 1


def write_header(folder, body=""):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cusparse.h").write_text(f"{PREAMBLE}{body}\n#ifdef __cplusplus\n}}\n#endif\n")
    return folder


def release(tmp_path, name, body="", exports=None):
    return parse(Toolkit((write_header(tmp_path / name, body),), exports=exports, name=name))


@contextlib.contextmanager
def imported(folder, **variables):
    """A generated package, with these variables set for its loader."""
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(folder.parent)
            for name, value in variables.items():
                patch.setenv(name, str(value))
            _runtime.reset()
            yield importlib.import_module(folder.name)
    finally:
        _runtime.reset()
        for name in [name for name in sys.modules if name.partition(".")[0] == folder.name]:
            del sys.modules[name]


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
