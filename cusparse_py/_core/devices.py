"""Names for the places where data lives."""

from __future__ import annotations

import enum
import functools
import re
from typing import Any

from .._names import public
from .availability import current_gpu


@public
class Backend(enum.Enum):
    """The kind of storage behind an operand."""

    CPU = "cpu"
    CUDA = "cuda"
    HIP = "hip"
    SPARSE_CPU = "sparse_cpu"
    SPARSE_CUDA = "sparse_cuda"
    XLA = "xla"


@public
@functools.total_ordering
class Device:
    """The CPU or one GPU: "cpu", "cuda:1", or "cuda" for the GPU that is current now."""

    __slots__ = ("_index",)

    def __init__(self, name: str | Device) -> None:
        if not isinstance(name, str | Device):
            raise TypeError(f"Device takes a name, not {type(name).__name__}; try as_device()")
        match = re.fullmatch(r"cpu|cuda(?::([0-9]+))?", str(name))
        if match is None:
            raise ValueError(f"unknown device {name!r}; use 'cpu', 'cuda' or 'cuda:N'")
        self._index: int | None = None
        if match[0] != "cpu":
            self._index = int(match[1]) if match[1] else current_gpu()

    @property
    def type(self) -> str:
        """Either "cpu" or "cuda"."""
        return "cpu" if self._index is None else "cuda"

    @property
    def index(self) -> int | None:
        """The GPU's number, or None for the CPU."""
        return self._index

    def __str__(self) -> str:
        return "cpu" if self._index is None else f"cuda:{self._index}"

    def __repr__(self) -> str:
        return f"Device({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Device):
            return self._index == other._index
        return str(self) == other if isinstance(other, str) else NotImplemented

    def __lt__(self, other: Device) -> bool:
        if not isinstance(other, Device):
            return NotImplemented
        return (self.type, self._index or 0) < (other.type, other._index or 0)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (str(self),)


CPU = Device("cpu")


@functools.cache
def gpu(index: int) -> Device:
    return Device(f"cuda:{index}")
