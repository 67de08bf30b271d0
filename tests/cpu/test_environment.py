"""Containers, thread limits, forks and Numba's cache."""

import importlib.util
import os
import sys
import threading
import time

import numpy as np
import pytest

from cusparse_py._backends.cpu import limits
from cusparse_py._core import jit, locks
from cusparse_py._runtime import loader
from tests.interrupts import in_another_thread, passes_in_a_child

V1 = "4:cpuset:/\n3:cpu,cpuacct:/docker/abc\n"
PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.fixture
def eight_cores(monkeypatch, tmp_path):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8)))
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    limits._quota.cache_clear()
    yield
    limits._quota.cache_clear()


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({}, 8),
        ({"own": "0::/\n", "cpu.max": "max 100000\n"}, 8),
        ({"own": "0::/\n", "cpu.max": "250000 100000\n"}, 3),
        ({"own": "0::/\n", "cpu.max": "5000 100000\n"}, 1),
        ({"own": "0::/a/b\n", "a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ({"own": "0::/\n", "cpu.max": "6400000 100000\n"}, 8),
        ({"own": V1, "cpu/cpu.cfs_quota_us": "400000\n", **PERIOD}, 4),
        ({"own": V1, "cpu/cpu.cfs_quota_us": "-1\n", **PERIOD}, 8),
    ],
)
def test_a_containers_quota(eight_cores, monkeypatch, tmp_path, files, limit):
    monkeypatch.setattr(limits, "_native_pools", list)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert limits.thread_limit() == limit


def test_threadpoolctl(eight_cores, monkeypatch):
    threadpoolctl = pytest.importorskip("threadpoolctl")
    monkeypatch.setattr(limits, "_CORES_AT_START", 2)
    with threadpoolctl.threadpool_limits(2):
        with threadpoolctl.threadpool_limits(1):
            assert limits.thread_limit() == 1
        assert limits.thread_limit() == 8


def take(lock):
    with lock:
        return True


@pytest.mark.parametrize(
    "find",
    [
        lambda: loader._lock,
        lambda: locks.setting_up,
        lambda: jit._numba().core.compiler_lock.global_compiler_lock,
        lambda lock=locks.new_lock(): lock,  # noqa: B008
    ],
)
def test_a_child_can_take_a_lock_that_another_thread_held(find):
    lock, is_held = find(), threading.Event()

    def hold():
        with lock:
            is_held.set()
            time.sleep(0.2)

    threading.Thread(target=hold).start()
    is_held.wait()
    assert passes_in_a_child(lambda: take(find()) and in_another_thread(lambda: take(find())), 20)


def empty(path):
    path.write_bytes(b"")


def truncate(path):
    path.write_bytes(path.read_bytes()[:40])


def obstruct(path):
    """Root can write to any file, but not to a folder."""
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [empty, truncate, obstruct])
def test_a_damaged_cache_costs_only_a_compilation(monkeypatch, tmp_path, damage, suffix):
    monkeypatch.setattr(jit._numba().config, "CACHE_DIR", str(tmp_path))
    (tmp_path / "loops.py").write_text("def count(x):\n    x[0] += 1\n")
    spec = importlib.util.spec_from_file_location("loops", tmp_path / "loops.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(sys.modules, "loops", module)

    def is_loaded_in_a_new_run():
        function, x = jit.jit(module.count), np.zeros(1)
        function(x)
        assert x[0] == 1
        return bool(function.stats.cache_hits)

    assert [is_loaded_in_a_new_run(), is_loaded_in_a_new_run()] == [False, True]
    (path,) = tmp_path.rglob(f"*.{suffix}")
    damage(path)
    runs = [is_loaded_in_a_new_run() for _ in range(3)]
    assert (runs[0], runs[-1]) == (False, damage is not obstruct)
