"""The figures beside those of y = A x. Each section yields those that apply to the device."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import cusparse_py as cs

from . import targets

SECTIONS: dict[str, Callable[[cs.Device], Iterable[targets.Figure]]] = {
    "overheads": targets.of_overheads,
}
