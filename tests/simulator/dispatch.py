"""Runs each C call: counts it, injects faults, and turns broken rules into statuses."""

import collections
import functools
import re
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .errors import Refusal, Violation
from .lock import exclusive

handlers = {}
calls = collections.Counter()
violations = []
faults = []
current_call = ""


class Errors(NamedTuple):
    """One library's statuses, and the check that it makes before any call."""

    invalid: int
    unsupported: int
    internal: int
    admit: object


def entry(handler):
    """Register `handler` as the C function of its name. It gets each argument as an integer."""
    handlers[handler.__name__] = handler
    return handler


def family(template, variants):
    """Register a handler under several names; `variants` gives each its first argument."""

    def register(handler):
        for key, first in variants.items():
            handlers[template.format(key)] = functools.partial(handler, first)
        return handler

    return register


def call(name, arguments, errors):
    global current_call
    with exclusive:
        current_call = name
        calls[name] += 1
        try:
            errors.admit(name)
            for fault in faults:
                fault.intercept(name, errors)
            if name not in handlers:
                raise Violation("the simulator does not model this function", errors.unsupported)
            with np.errstate(all="ignore"):  # A GPU overflows in silence.
                return handlers[name](*arguments) or 0
        except Refusal as refusal:
            return refusal.status
        except Violation as violation:
            violations.append(f"{name}: {violation} [{_callers()}]")
            # A rule of the driver's may be broken inside a cuSPARSE call.
            is_own = isinstance(violation.status, type(errors.invalid))
            return violation.status if is_own else errors.invalid
        except BaseException:  # ctypes would print it and return an arbitrary status.
            violations.append(f"{name}: the simulator itself failed\n{traceback.format_exc()}")
            return errors.internal


def _callers():
    frames = traceback.extract_stack(limit=8)[:-3]
    return " < ".join(f"{Path(each.filename).name}:{each.lineno}" for each in reversed(frames))


_INFALLIBLE = re.compile(
    r"Destroy|destroyDescr|cuMemFree|GetError|cuCtxPopCurrent|CaptureMode|ExportTable"
)
_ALLOCATIONS = {"cuMemAlloc", "cuMemAllocFromPoolAsync"}


class OneCallFails:
    """Fails the first fallible call for whose name `is_chosen` is true."""

    def __init__(self, is_chosen, out_of_memory):
        self._is_chosen, self._out_of_memory = is_chosen, out_of_memory
        self.fired = None

    def intercept(self, name, errors):
        if not (self.fired or _INFALLIBLE.search(name)) and self._is_chosen(name):
            self.fired = name
            raise Refusal(self._out_of_memory if name in _ALLOCATIONS else errors.internal)


class ForcedStatus:
    def __init__(self, name, status, times):
        self._name, self._status, self._times = name, int(status), times
        self.count = 0

    def intercept(self, name, errors):
        if name == self._name and self.count != self._times:
            self.count += 1
            raise Refusal(self._status)
