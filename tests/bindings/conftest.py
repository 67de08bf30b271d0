import ctypes
from pathlib import Path

import pytest

from cusparse_py import _runtime

from .support import build_library, installed_toolkit


class Recorder:
    """The controls of recorder.c."""

    def __init__(self, path):
        self.path = path
        self.dll = ctypes.CDLL(str(path))
        self.status = ctypes.c_int.in_dll(self.dll, "status")
        self.seen = (ctypes.c_int64 * 8).in_dll(self.dll, "seen")
        self.seen_reals = (ctypes.c_double * 2).in_dll(self.dll, "seen_reals")
        self.seen_text = (ctypes.c_char * 64).in_dll(self.dll, "seen_text")

    def pose_as(self, *version):
        (ctypes.c_int * 3).in_dll(self.dll, "version")[:] = version
        _runtime.reset()


@pytest.fixture(scope="session")
def recorder_path(tmp_path_factory):
    flags = [f"-I{folder}" for folder in installed_toolkit().include_directories]
    source = (Path(__file__).parent / "recorder.c").read_text()
    return build_library(tmp_path_factory.mktemp("recorder") / "librecorder.so", source, *flags)


@pytest.fixture
def use_library():
    """Points the bindings at another library for the length of a test."""
    with pytest.MonkeyPatch.context() as patch:

        def use(path):
            patch.setenv("CUSPARSE_PY_LIBRARY", str(path))
            _runtime.reset()

        yield use
    _runtime.reset()


@pytest.fixture
def recorder(recorder_path, use_library):
    use_library(recorder_path)
    recorder = Recorder(recorder_path)
    recorder.status.value = 0
    recorder.pose_as(12, 6, 3)
    return recorder
