"""Errors. Each message names the cause and the remedy, whether a person or the model reads it."""

from collections.abc import Iterable
from typing import Literal

Category = Literal[
    "rate_limit",
    "timeout",
    "transient_dependency",
    "concurrency_conflict",
    "resource_exhausted",
    "context_overflow",
    "validation",
    "authentication",
    "authorization",
    "permanent_dependency",
    "invariant_violation",
    "interrupted",
    "cancellation",
    "unknown",
]
EffectState = Literal["none", "committed", "unknown", "possible"]
"""With "possible" the receiver has answered with an error, and has not said how far it got. The caller is told."""


class WardianError(Exception):
    """Something that a person can put right. It is shown without a traceback."""


class UsageError(WardianError):
    """A wrong flag, setting or argument."""


class StoreError(WardianError):
    """The store cannot be read or written. What it already holds is intact."""


class Failure(WardianError):
    """One failed attempt at a model request or an effect, described so that the recovery table can act on it."""

    def __init__(
        self,
        message: str,
        category: Category = "unknown",
        *,
        retry_after: float = 0.0,
        effect: EffectState = "none",
    ) -> None:
        super().__init__(message)
        self.category: Category = category
        self.retry_after = retry_after
        self.effect: EffectState = effect


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an error about an unknown name: the nearest real one, else all of them."""
    from difflib import get_close_matches

    names = sorted(known)
    if near := get_close_matches(name, names, n=1):
        return f"Did you mean {near[0]}?"
    return f"Choose from: {', '.join(names[:50])}." if names else "There are none."


def needs_extra(what: str, extra: str) -> str:
    """The error for an optional part that is not installed."""
    return (
        f"{what} needs the `{extra}` extra. In your clone of Wardian, run: pip install '.[{extra}]' "
        f"(or, with uv: uv sync --inexact --extra {extra})"
    )
