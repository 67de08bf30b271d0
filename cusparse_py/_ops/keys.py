"""Numbers that stand for matrices and plans in compiled graphs, whose operators take no objects."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Callable
from typing import Any

# A matrix's number, and a plan's or 0.
Numbers = tuple[int, int]

# From a random start, so that a graph saved by another process finds nothing here.
_numbers = itertools.count(int.from_bytes(os.urandom(7)) + 1)
_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_make_key: Callable[[Numbers], Any] | None = None


class Numbered:
    numbers: Numbers
    # The same as a tensor, once torch.compile is in use. It would compile anew for each integer.
    key: Any = None

    def take_number(self, matrix: Numbered | None = None) -> None:
        """With `matrix`, as a plan of that matrix."""
        number = next(_numbers)
        self.numbers = (number, 0) if matrix is None else (matrix.numbers[0], number)
        _owners[number] = self
        if _make_key is not None:
            self.key = _make_key(self.numbers)


def find(number: int) -> Any:
    """What the number stands for, or None once that is gone."""
    return _owners.get(number)


def give_keys(make_key: Callable[[Numbers], Any]) -> None:
    """To all that have numbers, now or later."""
    global _make_key
    _make_key = make_key
    for reference in _owners.valuerefs():
        if (owner := reference()) is not None:
            owner.key = make_key(owner.numbers)
