"""The sentences that say which releases have a declaration."""

from __future__ import annotations

from typing import Any

from ..merge import Api, History


def availability(api: Api, history: History[Any]) -> str:
    return f"In {api.label(history.by_release)}."


def deprecation(api: Api, history: History[Any]) -> str:
    releases = history.where(lambda declaration: declaration.deprecation)
    if not releases:
        return ""
    advice = f": use {history.replacement} instead" if history.replacement else ""
    return f"Deprecated in {api.label(releases)}{advice}."


def summary(api: Api, history: History[Any]) -> str:
    return f"{availability(api, history)} {deprecation(api, history)}".strip()
