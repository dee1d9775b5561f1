"""The one table that says what to do about a failure, whether of a model request or of an effect."""

from typing import Literal
from zlib import crc32

from msgspec import Struct

from wardian.core.events import Strategy
from wardian.core.failures import Category, EffectState, Failure

RETRYABLE: frozenset[Category] = frozenset(
    {"rate_limit", "timeout", "transient_dependency", "concurrency_conflict", "resource_exhausted"}
)
NEEDS_A_PERSON: frozenset[Category] = frozenset({"validation", "authentication", "authorization"})
KEYED_ATTEMPTS = 3
JITTER = 0.2


class Retry(Struct, frozen=True):
    """How often to try. Times are in seconds, and `attempts` counts the first.

    Connection errors, `timeouts` and the exceptions in `on` are tried again. Once `circuit_after` attempts in a row
    have failed, across calls, each further one waits `circuit_wait` first. `errors` widens or narrows which failures,
    other than time-outs, are tried again.
    """

    attempts: int = 3
    on: tuple[type[Exception], ...] = ()
    backoff: float = 0.25
    max_backoff: float = 30
    max_elapsed: float = 300
    circuit_after: int = 3
    circuit_wait: float = 30
    exhausted: Literal["human_review", "quarantine", "fail"] = "human_review"
    timeouts: bool = True
    errors: Literal["passing", "all", "none"] = "passing"


NO_RETRY = Retry(attempts=1, exhausted="fail")


class Fault(Struct, frozen=True, omit_defaults=True):
    """A `Failure` as it is stored. `retry_at` is set once another attempt has been decided on."""

    message: str
    category: Category = "unknown"
    effect: EffectState = "none"
    retry_after: float = 0
    retry_at: int = 0

    @classmethod
    def of(cls, failure: Failure) -> "Fault":
        return cls(str(failure), failure.category, failure.effect, failure.retry_after)


class Situation(Struct, frozen=True):
    """`seed` makes the jitter differ between calls and yet be the same each time that it is worked out."""

    attempts: int
    elapsed: float
    failures_in_a_row: int
    seed: str
    keyed: bool = False
    can_reconcile: bool = False
    can_compensate: bool = False
    can_review: bool = False
    can_fall_back: bool = False
    can_degrade: bool = False


def choose(fault: Fault, now: Situation, policy: Retry) -> tuple[Strategy, float]:
    """The strategy, and the seconds to wait before it. The first row that holds wins."""
    backoff = min(policy.backoff * 2 ** min(now.attempts - 1, 30), policy.max_backoff)
    jitter = 1 + JITTER * (crc32(f"{now.seed} {now.attempts}".encode()) / 2**31 - 1)
    circuit_open = now.failures_in_a_row >= policy.circuit_after
    delay = max(fault.retry_after, policy.circuit_wait if circuit_open else backoff * jitter)
    again: tuple[Strategy, float] = ("wait" if circuit_open else "retry", delay)
    in_time = now.elapsed + delay <= policy.max_elapsed
    killed = fault.category == "interrupted"

    if fault.category == "cancellation":
        return "cancel", 0
    if fault.effect == "unknown" and not (now.keyed and killed):
        if now.can_reconcile:
            return "reconcile", 0
        if now.keyed and in_time and now.attempts < max(policy.attempts, KEYED_ATTEMPTS):
            return again
        return "quarantine", 0
    if fault.effect == "committed":
        return "compensate" if now.can_compensate else "human_review", 0
    if killed:  # Bounded by the resumes themselves: each gets one attempt.
        return "retry", 0
    if fault.category == "invariant_violation" and now.can_review:
        return "quarantine", 0
    if fault.category in NEEDS_A_PERSON and now.can_review:
        return "human_review", 0
    if fault.category == "context_overflow" and now.can_degrade:
        return "degrade", 0
    errors = {"passing": fault.category in RETRYABLE, "all": fault.effect == "none", "none": False}
    covered = policy.timeouts if fault.category == "timeout" else errors[policy.errors]
    if covered and in_time and now.attempts < policy.attempts:
        return again
    if now.can_fall_back:
        return "fallback", 0
    return policy.exhausted if fault.category in RETRYABLE else "fail", 0
