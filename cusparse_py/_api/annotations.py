"""What type checkers know of other libraries' arrays and matrices, without importing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from numpy.typing import NDArray


class _HasNumpy(Protocol):
    """Ours, and PyTorch's."""

    def numpy(self) -> Any: ...


class _OnGpu(Protocol):
    """CuPy's and Numba's."""

    @property
    def __cuda_array_interface__(self) -> Any: ...


class _Jax(Protocol):
    def block_until_ready(self) -> Any: ...


class _Exportable(Protocol):
    def __dlpack_device__(self) -> Any: ...


class _ScipyLike(Protocol):
    def tocsr(self) -> Any: ...


class _TorchSparse(Protocol):
    def to_sparse_csr(self) -> Any: ...


class _Ours(Protocol):
    def to_scipy(self) -> Any: ...


# An operand whose result is a NumPy array.
Host: TypeAlias = NDArray[Any] | Sequence[complex] | Sequence[Sequence[complex]]
# An operand whose result is of its own class. It comes first in overloads, as ours on the CPU is
# an ndarray too.
Same = TypeVar("Same", bound=_HasNumpy | _OnGpu | _Jax)
Dense: TypeAlias = Host | _HasNumpy | _OnGpu | _Jax | _Exportable
# An array that is updated in place and returned.
Given = TypeVar("Given", bound=_HasNumpy | _OnGpu | _Exportable)
Sparse: TypeAlias = _Ours | _ScipyLike | _TorchSparse
