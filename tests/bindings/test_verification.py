"""The check behind scripts/verify-bindings: it passes on a real release, and it has teeth."""

import re
import sys

import pytest

from codegen import wheels
from codegen.parser import parse

from .c_check import Check
from .support import ROOT, installed_toolkit, run


def assert_caught(changes, release, source, tmp_path):
    """Each change is a pattern, its replacement, and a fault that no other change gives."""
    text = source.header.read_text()
    for pattern, replacement, _ in changes:
        text, count = re.subn(pattern, replacement, text, count=1)
        assert count == 1
    (tmp_path / "cusparse.h").write_text(text)
    faults = "\n".join(Check(release, tmp_path / "cusparse.h", source.include_directories).faults)
    assert [fault for *_, fault in changes if fault not in faults] == []


def test_the_installed_release_is_bound_whole():
    result = run(ROOT / "scripts" / "verify-bindings", "installed", PYTHON=sys.executable)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r" (4\d\d) of \1 exports bound.* 4\d\d prototypes.*: ok", result.stdout)


def test_a_changed_header_is_caught(tmp_path):
    changes = [
        (r"(CUSPARSE_ORDER_ROW\s*=) 2", r"\1 3", "value of CUSPARSE_ORDER_ROW"),
        (r"CUSPARSE_ORDER_ROW\s*=", "CUSPARSE_ORDER_NEW = 9, \\g<0>", "CUSPARSE_ORDER_NEW is not"),
        (r"(cusparseCreateDnVec\([^)]*)int64_t", r"\1int", "prototype of cusparseCreateDnVec"),
        (r"(cusparseCreateCoo\([^)]*)IndexBase", r"\1Order", "prototype of cusparseCreateCoo"),
        (r"cusparseGetStream\(", "cusparseInvented(", "cusparseInvented has no binding"),
        (r"struct cusparseContext;", "\\g<0>\n#define cuComplex double2", "size of cuComplex"),
    ]
    source = installed_toolkit()
    assert_caught(changes, parse(source).name, source, tmp_path)


@pytest.mark.downloads
def test_a_moved_field_and_a_lost_const_are_caught(tmp_path):
    changes = [
        (r"int64_t rows;\s+int64_t cols;", "int64_t cols; int64_t rows;", "offset of"),
        (r"(cusparseSpMV\([^)]*)const ", r"\1", "prototype of cusparseSpMV"),
    ]
    newest = wheels.fetch(wheels.pinned_versions()[-1])
    assert_caught(changes, newest.name, newest, tmp_path)
