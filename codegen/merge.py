"""Merge releases by name, into the history of each declaration."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Generic, TypeVar

from .errors import CodegenError
from .model import CType, Declaration, Function, Handle, Named, Pointer, Release

_D = TypeVar("_D", bound=Declaration)


@dataclass(frozen=True)
class History(Generic[_D]):
    by_release: dict[str, _D]  # oldest first

    @property
    def first(self) -> _D:
        return next(iter(self.by_release.values()))

    @property
    def latest(self) -> _D:
        return next(reversed(self.by_release.values()))

    @property
    def replacement(self) -> str | None:
        deprecations = (d.deprecation for d in reversed(self.by_release.values()))
        return next((d.replacement for d in deprecations if d and d.replacement), None)

    def where(self, condition: Callable[[_D], object]) -> list[str]:
        return [name for name, declaration in self.by_release.items() if condition(declaration)]


class Api:
    """Every declaration of some releases, in the order of first appearance."""

    def __init__(self, releases: Sequence[Release]) -> None:
        self.releases = releases
        self.vendor = releases[0].vendor
        names = [release.name for release in releases]
        if len(set(names)) < len(names):
            raise CodegenError(f"each release may be listed once, but these are {', '.join(names)}")
        self.histories: dict[str, History[Any]] = {}
        for release in releases:
            for name, declaration in release.declarations.items():
                history = self.histories.setdefault(name, History({}))
                history.by_release[release.name] = declaration
                _require_unchanged(history.first, declaration)

    def of_kind(self, kind: type[_D]) -> list[History[_D]]:
        return [history for history in self.histories.values() if isinstance(history.first, kind)]

    def spans(self, chosen: Collection[str]) -> str:
        """Release names as text, such as "11.8, 12.2 to 12.9"."""
        names = (release.name for release in self.releases)
        runs = [list(run) for inside, run in groupby(names, chosen.__contains__) if inside]
        return ", ".join(run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)

    def label(self, chosen: Collection[str]) -> str:
        """The same with the toolkit's name, such as "CUDA 11.8"."""
        return f"{self.vendor.toolkit} {self.spans(chosen)}"

    def variants(self, function: History[Function]) -> list[History[Function]]:
        """Split a function where its calls differ, and not where only names or const do."""
        variants: dict[object, History[Function]] = {}
        for release, declaration in function.by_release.items():
            signature = declaration.signature
            types = (signature.result, *(parameter.type for parameter in signature.parameters))
            key = tuple(map(self._without_const, types))
            variants.setdefault(key, History({})).by_release[release] = declaration
        return list(variants.values())

    def _without_const(self, type_: CType) -> CType:
        if isinstance(type_, Pointer):
            return Pointer(self._without_const(type_.target), const=False)
        if isinstance(type_, Named):
            declaration = self.histories[type_.name].first
            if isinstance(declaration, Handle):
                return Pointer(Named(declaration.tag), const=False)
        return type_


def _require_unchanged(first: Declaration, later: Declaration) -> None:
    """Only functions are chosen by version: a type or value must serve every release."""
    if first != later and not (isinstance(first, Function) and isinstance(later, Function)):
        raise CodegenError(
            f"{later.location}: cannot express {later.name} in merged bindings, since it differs "
            f"from {first.location}. Generate this release on its own, with --cuda and --out."
        )
