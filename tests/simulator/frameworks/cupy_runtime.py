"""Points CuPy at the stand-in runtime. Its own kernels then run as any others do."""

import ctypes
import mmap
import os
import platform
import re
import struct
import subprocess

from .. import compiler


def _write_code(address, code):
    page = address - address % mmap.PAGESIZE
    span = ctypes.c_void_p(page), ctypes.c_size_t(address + len(code) - page)
    if ctypes.CDLL(None).mprotect(*span, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC):
        raise RuntimeError("This system does not let the simulator redirect CuPy's runtime")
    ctypes.memmove(address, code, len(code))


def _address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def redirect(stand_in):
    """CuPy's wheel links the runtime statically, so each function gets a jump, in memory only."""
    if platform.machine() != "x86_64":
        raise RuntimeError("CuPy runs on the simulator on x86-64 only")
    os.environ.update(
        CUPY_ACCELERATORS="",  # They are machine code.
        CUPY_COMPILE_WITH_PTX="1",
        CUPY_CACHE_DIR=str(compiler.cache_folder() / "cupy"),
    )
    from cupy_backends.cuda.api import runtime

    listing = subprocess.run(["nm", runtime.__file__], capture_output=True, text=True, check=True)
    found = re.findall(r"^(\w+) [tT] (\w+)$", listing.stdout, re.MULTILINE)
    offsets = {name: int(offset, 16) for offset, name in found}
    base = _address(ctypes.CDLL(runtime.__file__).PyInit_runtime) - offsets["PyInit_runtime"]
    for name, offset in offsets.items():
        if name.startswith("cuda") and hasattr(stand_in, name):
            # movabs rax, target; jmp rax
            jump = b"\x48\xb8" + struct.pack("<Q", _address(stand_in[name])) + b"\xff\xe0"
            _write_code(base + offset, jump)

    from cupy.cuda import compiler as cupy_compiler

    # CuPy takes NVRTC to know every capability below the highest.
    cupy_compiler._get_max_compute_capability = lambda: "90"
