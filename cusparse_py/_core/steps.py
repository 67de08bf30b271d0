"""The fused vector steps that iterative solvers are made of, as each backend provides them.

Steps write their sums to a table of scalars on the device, and take their coefficients from it, so
that the host need not wait between them. Sums are in double precision and in a fixed order.
<u, v> conjugates u.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from .interface import Array

Step: TypeAlias = Callable[[], None]
# Two slots, of which the first is divided by the second. A quotient that is not finite counts as 0.
Ratio: TypeAlias = tuple[int, int]


class Steps(Protocol):
    """For packed vectors of one length and main type, which may be empty.

    Most methods prepare a step, to be run many times. Its vectors must be our own, and those that
    it writes must differ from the rest. It puts its sums in the slots from `sums` on.
    """

    # Whether reading the table waits for queued work, at a cost near that of an iteration.
    reading_stalls: bool

    def read(self) -> Sequence[complex]:
        """The whole table."""

    def write(self, position: int, values: Sequence[complex]) -> None: ...

    def move_to(self, origin: int) -> None:
        """From now on, count slots from that position. They wrap round the table's ends."""

    def halt_at(self, slot: int, limit: float) -> None:
        """Make every ratio 0 unless that slot is above `limit`, so that it is safe to run ahead."""

    def dots(self, u: Array, v: Array, sums: int) -> Step:
        """Sums <u, v> and <u, u>."""

    def descend(self, r: Array, alpha: Ratio | None, q: Array, d: Array | None, sums: int) -> Step:
        """r -= alpha q. Sums <r, d r> and <r, r>. Here and below, None is 1."""

    def turn(
        self, x: Array, alpha: Ratio, p: Array, beta: Ratio, d: Array | None, z: Array
    ) -> Step:
        """x += alpha p, then p = d z + beta p."""

    def stabilize(
        self,
        x: Array,
        alpha: Ratio,
        p: Array,
        omega: Ratio,
        s: Array | None,
        r: Array,
        t: Array,
        shadow: Array,
        sums: int,
    ) -> Step:
        """x += alpha p + omega s, then r -= omega t. Sums <shadow, r> and <r, r>. No s means r."""

    def redirect(self, p: Array, gamma: Ratio, delta: Ratio, v: Array, r: Array) -> Step:
        """p = r + gamma (delta p - v)."""

    def project(self, basis: Array, known: int | None, sums: int) -> Callable[[int], None]:
        """For a count k and w = basis[k]: w -= basis[j] times slot `known` + j, for all j < k.

        Sums <basis[j], w> for all j <= k. The basis has a vector in each row, and may be padded.
        """

    def combine(self, basis: Array, known: int) -> Callable[[Array, int, float], None]:
        """For y, k and a factor: y = factor (y - basis[j] times slot `known` + j for all j < k)."""

    def multiply(self, y: Array, d: Array, x: Array) -> None:
        """y = d x, at once. `y` may be `x`, and both may be borrowed."""

    def invert(self, d: Array) -> None:
        """d = 1 / d, at once."""
