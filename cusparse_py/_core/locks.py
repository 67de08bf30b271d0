"""Locks that a forked child can still take, although their holders did not come with it."""

from __future__ import annotations

import functools
import importlib
import logging  # noqa: F401  # Its fork hook must run after ours, since what we await may log.
import os
import threading
import weakref
from types import ModuleType
from typing import Any

_renewed: weakref.WeakSet[Any] = weakref.WeakSet()

# For one-time set-up that a child could not redo from halfway, such as an import.
setting_up = threading.RLock()
_awaited: list[Any] = [setting_up]


def new_lock() -> threading.RLock:
    """A lock that is free in a child. What it guards must be safe to leave at any line."""
    lock = threading.RLock()
    _renewed.add(lock)
    return lock


def await_before_fork(lock: Any) -> None:
    """Make every fork wait for another library's lock. Its holders must not take `setting_up`."""
    with setting_up:
        _awaited.append(lock)


@functools.cache
def imported(name: str) -> ModuleType:
    """A child forked during another thread's import would wait for that module for ever."""
    with setting_up:
        return importlib.import_module(name)


def _before_fork() -> None:
    for lock in _awaited:
        lock.acquire()


def _after_fork() -> None:
    for lock in reversed(_awaited):
        lock.release()


def _in_child() -> None:
    for lock in _renewed:
        lock._at_fork_reinit()  # As the standard library renews its own.
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
