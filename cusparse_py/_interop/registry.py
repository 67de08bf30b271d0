"""Finds the adapter for an object, by its class."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from .._core.arrays import GpuArray, HostArray
from .adapter import Adapter, OwnAdapter, OwnHostAdapter
from .protocols import DLPackAdapter, InterfaceAdapter, NumbaAdapter

NUMPY = Adapter()
_INTERFACE, _DLPACK = InterfaceAdapter(), DLPackAdapter()


@functools.cache
def cupy_adapter() -> Adapter:
    from .cupy_arrays import CupyAdapter

    return CupyAdapter()


@functools.cache
def torch_adapter() -> Adapter:
    from .torch_arrays import TorchAdapter

    return TorchAdapter()


@functools.cache
def jax_adapter() -> Adapter:
    from .jax_arrays import JaxAdapter

    return JaxAdapter()


@functools.lru_cache(maxsize=256)
def lineage(kind: type) -> frozenset[str]:
    """The class and its bases as "package.Name", which tells a library's types unimported."""
    return frozenset(
        f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__
    )


@functools.lru_cache(maxsize=256)
def _adapter_of_class(kind: type) -> Adapter | None:
    names = lineage(kind)
    if issubclass(kind, GpuArray):
        return OwnAdapter()
    if issubclass(kind, np.ndarray):
        return OwnHostAdapter() if issubclass(kind, HostArray) else NUMPY
    if "cupy.ndarray" in names:
        return cupy_adapter()
    if "torch.Tensor" in names:
        return torch_adapter()
    if names & {"jaxlib.ArrayImpl", "jax.Array", "jax.Tracer"}:
        return jax_adapter()
    if names & {"numba.DeviceNDArrayBase", "numba_cuda.DeviceNDArrayBase"}:
        return NumbaAdapter()
    return None


def adapter_of(array: Any) -> Adapter:
    kind: Any = type(array)
    known = _adapter_of_class(kind)
    if known is not None:
        return known
    has_dlpack = hasattr(array, "__dlpack_device__")
    if has_dlpack and _DLPACK.backend(array).value != "cuda":
        return _DLPACK
    # From version 3 the interface names the producer's stream, which DLPack never does.
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is not None and (not has_dlpack or interface.get("version", 0) >= 3):
        return _INTERFACE
    return _DLPACK if has_dlpack else NUMPY


def is_tensor(array: object) -> bool:
    """Unlike `lineage`, this is something that torch.compile can read."""
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def recorder_of(array: Any) -> str | None:
    """The framework that would lose a gradient or a trace if we used this array's memory."""
    kind: Any = type(array)
    adapter = _adapter_of_class(kind)
    return None if adapter is None else adapter.recorder(array)


def needs_gradient(array: object) -> bool:
    """Or is traced, which rules out the same short cuts."""
    return recorder_of(array) is not None
