"""Device memory: bounds, lifetimes, and accesses that no wait has ordered."""

import bisect
import functools

import numpy as np

from .errors import Violation
from .host import FIRST_DEVICE_ADDRESS

POISON = 0xFF  # NaN in every floating type, and -1 as an index.
_SPACING = 1 << 24  # Addresses are far apart and never reused, so a stray one hits nothing.
_ALIGNMENT = 256  # All that the driver promises.


class Allocation:
    _next_address = FIRST_DEVICE_ADDRESS

    def __init__(self, device, size):
        self.device = device
        self.size = size
        self.address = Allocation._next_address + _ALIGNMENT
        Allocation._next_address += (size // _SPACING + 2) * _SPACING
        self.writes = 0
        self.pool = None
        self._accesses = {}  # By stream: its last tick here, and the last use of each range.

    @functools.cached_property
    def bytes(self):
        return np.full(self.size, POISON, np.uint8)

    def access(self, stream, name, start, stop, is_write):
        """Record that the current operation of `stream` touches these bytes."""
        for other, (latest, uses) in list(self._accesses.items()):
            if latest <= other.awaited:
                del self._accesses[other]
            elif not stream.follows(other, latest):
                for (low, high, wrote), (tick, user) in uses.items():
                    conflicts = (wrote or is_write) and low < stop and start < high
                    if conflicts and not stream.follows(other, tick):
                        raise Violation(
                            f"missing wait: {'writes' if is_write else 'reads'} memory on "
                            f"{stream.name} that {user} may still be "
                            f"{'writing' if wrote else 'reading'} on {other.name}"
                        )
        uses = self._accesses[stream][1] if stream in self._accesses else {}
        uses[start, stop, is_write] = stream.tick, name
        self._accesses[stream] = stream.tick, uses
        self.writes += is_write

    def is_in_use(self):
        return any(latest > stream.awaited for stream, (latest, _) in self._accesses.items())


class _Heap:
    def __init__(self):
        self.live = {}
        self._addresses = []
        self.used = {}

    def add(self, allocation):
        self.live[allocation.address] = allocation
        bisect.insort(self._addresses, allocation.address)
        self.used[allocation.device] = self.used.get(allocation.device, 0) + allocation.size

    def remove(self, allocation):
        del self.live[allocation.address]
        del self._addresses[bisect.bisect_left(self._addresses, allocation.address)]
        self.used[allocation.device] -= allocation.size

    def find(self, address):
        """The allocation that `address` is in or just past, or None."""
        index = bisect.bisect_right(self._addresses, address)
        if index:
            allocation = self.live[self._addresses[index - 1]]
            if address <= allocation.address + allocation.size:
                return allocation
        return None


heap = _Heap()


def describe_stray(address):
    if address == 0:
        return "a null pointer"
    if 0 < address < FIRST_DEVICE_ADDRESS:
        return "a host pointer"
    return "freed, or outside every allocation"


class Task:
    """One operation's checked view of device memory."""

    def __init__(self, stream, name):
        self.stream = stream
        self.name = name
        self._touched = []

    def locate(self, address, nbytes, what, *, any_device=False):
        allocation = heap.find(address)
        if allocation is None:
            raise Violation(f"{what} ({address:#x}) is {describe_stray(address)}")
        start = address - allocation.address
        if start + nbytes > allocation.size:
            raise Violation(
                f"{what} is too short: {nbytes} bytes are needed, "
                f"and its allocation has {allocation.size - start}"
            )
        device = self.stream.context.device
        if allocation.device != device and not any_device:
            raise Violation(f"{what} is on GPU {allocation.device}, but the work is on {device}")
        return allocation, start

    def read(self, address, count, dtype, what, **options):
        return self._view(address, count, np.dtype(dtype), what, False, options)

    def write(self, address, count, dtype, what, **options):
        """A view to update. It may overlap nothing else that the operation touches."""
        return self._view(address, count, np.dtype(dtype), what, True, options)

    def _view(self, address, count, dtype, what, is_write, options):
        nbytes = count * dtype.itemsize
        if nbytes < 0:
            raise Violation(f"{what} has a negative size")
        if nbytes == 0:
            return np.empty(0, dtype)
        allocation, start = self.locate(address, nbytes, what, **options)
        if address % dtype.itemsize:
            raise Violation(f"{what} is not aligned to its {dtype.itemsize}-byte elements")
        for low, high, wrote, other in self._touched:
            if (wrote or is_write) and low < address + nbytes and address < high:
                raise Violation(f"{what} overlaps {other}")
        self._touched.append((address, address + nbytes, is_write, what))
        allocation.access(self.stream, self.name, start, start + nbytes, is_write)
        return allocation.bytes[start : start + nbytes].view(dtype)
