"""A stream capture in progress, and the calls that it prohibits."""

import threading

from ..errors import Violation
from .enums import CaptureMode, Result

active = []


class _Thread(threading.local):
    mode = CaptureMode.GLOBAL


thread = _Thread()


class Capture:
    def __init__(self, origin, mode):
        self.origin = origin
        self.mode = mode
        self.thread = threading.get_ident()
        self.nodes = []
        self.allocations = {}
        self.is_invalidated = False
        self.followed = {}  # For each stream in the capture, the nodes that it comes after.
        self.join(origin, ())
        active.append(self)

    def join(self, stream, nodes):
        stream.capture = self
        self.followed.setdefault(stream, set()).update(nodes)

    def add(self, stream, node):
        self.check_valid()
        self.followed[stream].add(len(self.nodes))
        self.nodes.append(node)

    def check_valid(self):
        if self.is_invalidated:
            raise Violation("the capture was invalidated", Result.STREAM_CAPTURE_INVALIDATED)

    def invalidate(self, message, status=Result.STREAM_CAPTURE_UNSUPPORTED):
        self.is_invalidated = True
        raise Violation(message, status)

    def end(self):
        active.remove(self)
        for stream in self.followed:
            stream.capture = None


def forbid_unsafe_call():
    """Refuse a call that a graph could not replay, by the rules of the capture modes."""
    for capture in active:
        if capture.thread == threading.get_ident():
            forbidden = CaptureMode.RELAXED not in (capture.mode, thread.mode)
        else:
            forbidden = capture.mode == thread.mode == CaptureMode.GLOBAL
        if forbidden:
            capture.invalidate("not permitted while a stream is being captured")


def forbid_in(context):
    """Refuse a call that synchronises the context, whatever the threads and capture modes."""
    for capture in active:
        if capture.origin.context is context:
            capture.invalidate(
                "a context cannot be synchronised while one of its streams is captured"
            )


def forbid_on(stream):
    """Refuse a call that hands a result to the host, if its stream is being captured."""
    if stream.capture:
        stream.capture.invalidate("not permitted on a stream that is being captured")


def blocking_legacy(stream):
    """The capture on which `stream` would depend by being the legacy stream, or None."""
    if active and stream is stream.context.legacy:
        for capture in active:
            if any(each.blocking and each.context is stream.context for each in capture.followed):
                return capture
    return None
