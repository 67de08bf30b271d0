"""The methods of SparseMatrix that reduce it to a dense result."""

from __future__ import annotations

from typing import Any, overload

from numpy.typing import NDArray

from .._frameworks import routing
from .._ops import reductions
from .annotations import Dense, Host, Same
from .mixin import MatrixMixin


class Reductions(MatrixMixin):
    __slots__ = ()

    @overload
    def sum(self, axis: int | None = None, *, like: Same) -> Same: ...
    @overload
    def sum(self, axis: int, *, like: Host | None = None) -> NDArray[Any]: ...
    @overload
    def sum(self, axis: int | None = None, *, like: Dense | None = None) -> Any: ...
    def sum(self, axis: int | None = None, *, like: Any = None) -> Any:
        """The sum of all entries, of each column (`axis=0`) or of each row (`axis=1`).

        The result is NumPy's, or of the library and device of the array `like`. It repeats bit
        for bit. Integers give 64-bit integers, or an OverflowError.
        """
        return routing.total(self._view, axis, like)

    @overload
    def max(self, axis: int | None = None, *, like: Same) -> Same: ...
    @overload
    def max(self, axis: int, *, like: Host | None = None) -> NDArray[Any]: ...
    @overload
    def max(self, axis: int | None = None, *, like: Dense | None = None) -> Any: ...
    def max(self, axis: int | None = None, *, like: Any = None) -> Any:
        """The greatest element, with the arguments of `sum`. Zeros count, stored or not.

        NaN wins, as in NumPy. An axis of length zero is a ValueError.
        """
        return reductions.greatest(self._view, axis, like)

    @overload
    def min(self, axis: int | None = None, *, like: Same) -> Same: ...
    @overload
    def min(self, axis: int, *, like: Host | None = None) -> NDArray[Any]: ...
    @overload
    def min(self, axis: int | None = None, *, like: Dense | None = None) -> Any: ...
    def min(self, axis: int | None = None, *, like: Any = None) -> Any:
        """The least element; see `max`."""
        return reductions.least(self._view, axis, like)

    def trace(self, offset: int = 0, *, like: Dense | None = None) -> Any:
        """The sum of `diagonal(offset)`, as `sum` would give it."""
        return reductions.trace(self._view, offset, like)
