"""Compiles C to shared libraries, cached by content outside the source tree."""

import ctypes
import hashlib
import os
import platform
import subprocess
import tempfile
from pathlib import Path

NATIVE = Path(__file__).with_name("native")


def run_compiler(*arguments, source=""):
    try:
        done = subprocess.run(["cc", *arguments], input=source, capture_output=True, text=True)
    except FileNotFoundError:
        raise RuntimeError("The simulator needs a C compiler, as `cc` on the PATH") from None
    if done.returncode:
        raise RuntimeError(f"The simulator could not be compiled:\n{done.stderr}")
    return done.stdout


def cache_folder():
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cusparse-py-simulator")


def load(soname, source, *flags, mode=ctypes.DEFAULT_MODE):
    """Compile `source`, unless the cache has it, and load it."""
    # Hashing the preprocessed text takes in every header that the source includes.
    text = run_compiler("-E", "-P", f"-I{NATIVE}", *flags, "-xc", "-", source=source)
    digest = hashlib.sha256(repr((platform.machine(), flags, text)).encode()).hexdigest()
    library = cache_folder() / digest[:24] / soname
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        # Concurrent builders each finish a private file, and the rename is atomic.
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder, soname)
            linking = ("-shared", "-fPIC", f"-Wl,-soname,{soname},-Bsymbolic", "-o", str(built))
            run_compiler(f"-I{NATIVE}", *flags, *linking, "-xc", "-", "-lm", source=source)
            built.replace(library)
    return ctypes.CDLL(str(library), mode)
