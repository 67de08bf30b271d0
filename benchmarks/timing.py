"""Times rivals in alternating rounds, and measures the memory's bandwidth."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import cusparse_py as cs
from cusparse_py._backends.cpu.threads import map_blocks, thread_limit
from cusparse_py._backends.registry import backend_for

ROUNDS, ROUND_SECONDS = 9, 0.03
BANDWIDTH_BYTES = 2**29


class Timing(NamedTuple):
    seconds: float
    # The distance between the quartiles, as a share of the median.
    spread: float


def wait_for(device: cs.Device) -> None:
    if device.index is not None:
        from cusparse_py._backends.cuda.device.driver import call, cu

        with backend_for(device).activate(device):
            call(cu.cuCtxSynchronize)


def elapsed(device: cs.Device, action: Callable[[], Any], repeats: int = 1) -> float:
    """Seconds for each of `repeats` calls."""
    wait_for(device)
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    wait_for(device)
    return (time.perf_counter() - start) / repeats


def interleaved(device: cs.Device, actions: Mapping[str, Callable[[], Any]]) -> dict[str, Timing]:
    repeats = {}
    for name, action in actions.items():
        warm = min(elapsed(device, action, 2) for _ in range(2))
        # A GPU's times are steadier, and its run has many more contenders to fit in.
        repeats[name] = int(ROUND_SECONDS / (1 if device.index is None else 5) / warm) + 1
    samples: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(ROUNDS):
        for name, action in actions.items():
            action()  # Lets the last rival's threads fall asleep, and wakes this one's.
            samples[name].append(elapsed(device, action, repeats[name]))
    timings = {}
    for name, times in samples.items():
        low, median, high = statistics.quantiles(times, n=4)
        timings[name] = Timing(median, (high - low) / median)
    return timings


def bandwidth(device: cs.Device) -> float:
    """Bytes a second: of a threaded read on the CPU, and of a copy's reads and writes on a GPU."""
    source = cs.to_device(np.ones(BANDWIDTH_BYTES // 4, np.int32), device)
    if device.index is None:
        count, size = thread_limit(), len(source)
        blocks = [(size * i // count, size * (i + 1) // count) for i in range(count)]
        actions = {"": lambda: map_blocks(lambda start, stop: source[start:stop].max(), blocks)}
        return BANDWIDTH_BYTES / interleaved(device, actions)[""].seconds
    backend, target = backend_for(device), cs.to_device(source)

    def copy() -> None:
        with backend.activate(device):
            backend.assign(target, source)

    return 2 * BANDWIDTH_BYTES / interleaved(device, {"": copy})[""].seconds
