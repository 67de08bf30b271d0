"""Checks and times candidate products, and keeps the fastest of those that are right."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol, TypeAlias, TypeVar

from .._core.interface import VectorProduct
from .._errors import CusparseError, FunctionUnavailableError

Built = TypeVar("Built", bound=VectorProduct)
Tried = TypeVar("Tried", bound=VectorProduct, contravariant=True)

# Builds a product on one layout, or gives None where that does not suit the matrix.
Candidate: TypeAlias = Callable[[], Built | None]


class Trial(Protocol[Tried]):
    """A backend's check and clock, for one matrix."""

    rounds: int
    # A later candidate must take less than this share of the time, so that noise cannot pick it.
    margin: float

    def is_right(self, product: Tried) -> bool: ...
    def seconds(self, product: Tried) -> float:
        """Of one round."""


def _wins(rival: Built, holder: Built, trial: Trial[Built]) -> bool:
    """In alternating rounds, so that a busy machine slows both alike."""
    rounds = [(trial.seconds(rival), trial.seconds(holder)) for _ in range(trial.rounds)]
    rival_seconds, holder_seconds = map(min, zip(*rounds, strict=True))
    return bool(rival_seconds < trial.margin * holder_seconds)


def fastest(candidates: Iterable[Candidate[Built]], trial: Trial[Built]) -> Built:
    """Earlier candidates win ties, so list the leanest first. At most two exist at a time."""
    best, faults, ran_out_of_memory = None, [], False
    for build in candidates:
        try:
            if (product := build()) is None:
                continue
            if not trial.is_right(product):
                faults.append(f"{product.description} gave a wrong result")
            elif best is None or _wins(product, best, trial):
                best = product
        except MemoryError:
            ran_out_of_memory = True
        except (CusparseError, FunctionUnavailableError) as error:
            faults.append(str(error))
        finally:
            product = None
    if best is not None:
        return best
    if ran_out_of_memory and not faults:
        raise MemoryError("no layout of the matrix fits in memory")
    raise RuntimeError(f"there is no sound product for this matrix: {'; '.join(faults)}")
