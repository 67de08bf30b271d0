"""What was added, removed, changed and deprecated between two releases."""

from __future__ import annotations

import difflib

from .model import Constant, Declaration, Function, Release, Signature


def describe(old: Release, new: Release) -> str:
    before, after = _usable(old), _usable(new)
    kept = [(before[name], after[name]) for name in after if name in before]
    sections = {
        "Added": [_title(d) for name, d in after.items() if name not in before],
        "Removed": [_title(d) for name, d in before.items() if name not in after],
        "Changed": [_change(a, b) for a, b in kept if a != b or _status(a) != _status(b)],
        "Deprecated": [_title(b) for a, b in kept if b.deprecation and not a.deprecation],
    }
    lines = [f"{old.vendor.toolkit} {old.name} -> {new.name}"]
    for heading, entries in sections.items():
        lines += ["", f"{heading} ({len(entries)})", *(f"  {entry}" for entry in sorted(entries))]
    return "\n".join(lines)


def _usable(release: Release) -> dict[str, Declaration]:
    """A function counts only where the library exports it."""
    return {
        name: declaration
        for name, declaration in release.declarations.items()
        if getattr(declaration, "exported", True)
    }


def _status(declaration: Declaration) -> str:
    return "experimental" if getattr(declaration, "experimental", False) else "stable"


def _title(declaration: Declaration) -> str:
    title = f"{type(declaration).__name__.lower()} {declaration.name}"
    if isinstance(declaration, Constant):
        title += f" = {declaration.value}"
    if _status(declaration) == "experimental":
        title += " (experimental)"
    if declaration.deprecation and declaration.deprecation.replacement:
        title += f" (use {declaration.deprecation.replacement})"
    return title


def _parts(signature: Signature) -> list[str]:
    return [f"returns {signature.result}", *(f"{p.type} {p.name}" for p in signature.parameters)]


def _change(old: Declaration, new: Declaration) -> str:
    details = []
    if isinstance(old, Function) and isinstance(new, Function):
        compared = difflib.ndiff(_parts(old.signature), _parts(new.signature))
        details = [line for line in compared if line.startswith(("- ", "+ "))]
        if old.experimental != new.experimental:
            details.append(f"was {_status(old)}")
    elif isinstance(old, Constant):
        details = [f"was {old.value}"]
    return "\n    ".join([_title(new), *details])
