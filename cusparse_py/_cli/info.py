"""`cusparse-py info`."""

from __future__ import annotations

import contextlib
import importlib.metadata
import platform
from collections.abc import Callable

from .. import __version__, _runtime
from .._backends.cpu.threads import thread_limit
from .._backends.registry import require_gpu
from .._core.availability import require_driver
from .._core.devices import Device
from .._errors import INSTALL_REMEDY, CudaUnavailableError
from .messages import one_line


def _package(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        raise CudaUnavailableError(f"not installed. {INSTALL_REMEDY}") from None


def _cusparse() -> str:
    library = _runtime.library()
    return f"{'.'.join(map(str, library.version))} ({library.path})"


def _driver() -> str:
    require_driver()
    from .._backends.cuda.device.driver import call, cu

    version = call(cu.cuDriverGetVersion)
    return f"supports CUDA {version // 1000}.{version % 1000 // 10}"


def _nvrtc() -> str:
    _package("cuda-bindings")
    from .._backends.cuda.device.compiler import nvrtc_version

    return ".".join(map(str, nvrtc_version()))


def _processor() -> str:
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def describe(device: Device) -> str:
    if device.index is None:
        threads = thread_limit()
        return f"{_processor()}, {threads} thread{'s' * (threads > 1)}"
    from .._backends.cuda.device.context import context_of
    from .._backends.cuda.device.driver import call, cu

    require_gpu(device.index)
    raw = call(cu.cuDeviceGet, device.index)
    name = call(cu.cuDeviceGetName, 256, raw).partition(b"\0")[0].decode(errors="replace")
    major, minor = context_of(device.index).capability
    memory = call(cu.cuDeviceTotalMem, raw) / 2**30
    return f"{name.strip()}, {memory:.0f} GiB, compute capability {major}.{minor}"


def _gpu_count() -> int:
    require_driver()
    from .._backends.cuda.device.context import gpu_count

    return gpu_count()


def _show(label: str, find: Callable[..., str], *arguments: object) -> bool:
    try:
        print(f"{label:14}{find(*arguments)}")
    except RuntimeError as error:
        print(f"{label:14}MISSING: {one_line(error)}")
        return False
    return True


def run() -> int:
    print(f"{'cusparse-py':14}{__version__} on Python {platform.python_version()}")
    for name in ("numpy", "scipy", "cuda-bindings"):
        _show(name, _package, name)
    _show("cuSPARSE", _cusparse)
    _show("NVRTC", _nvrtc)
    if _show("driver", _driver) and _show("GPUs", lambda: str(_gpu_count())):
        for index in range(_gpu_count()):
            _show(f"cuda:{index}", describe, Device(f"cuda:{index}"))
    _show("cpu", describe, Device("cpu"))
    return 0
