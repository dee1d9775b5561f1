"""What goes into the sandbox and what comes out, whichever engine runs it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from wardian.core.limits import Limits


class Job(Struct, frozen=True):
    """A handler's outcome is a function of this and of the replies to its host calls.

    `host_modules` maps each importable `host:` module to its functions. `unavailable` maps those that exist but
    are switched off to the sentence that says how to switch them on. `user_modules` maps `ha:` names to source.
    `signatures` holds, by module and function, what an error may quote about a host function.
    """

    code: str
    event: bytes = b"{}"
    limits: Limits = Limits()
    host_modules: Mapping[str, Sequence[str]] = {}
    unavailable: Mapping[str, str] = {}
    user_modules: Mapping[str, str] = {}
    seed: bytes = bytes(32)
    now_ms: int = 0
    timezone: str = "UTC"
    signatures: Mapping[str, Mapping[str, str]] = {}


class HostCall(Struct, frozen=True):
    """Each argument is a JSON value or `bytes`."""

    module: str
    function: str
    args: list[Any]


class HostReply(Struct, frozen=True):
    """`data` is JSON text, or raw bytes if `binary`. With an `error` the call throws instead.

    The guest's clock moves on to `now_ms`. A `replayed` reply restarts the CPU and wall allowances.
    """

    data: bytes = b"null"
    binary: bool = False
    error: str | None = None
    now_ms: int = 0
    replayed: bool = False


Host = Callable[[Sequence[HostCall]], Awaitable[Sequence[HostReply]]]
"""Answers one call, or one batch in order. Whatever it raises abandons the job and reaches the job's caller."""


class Problem(Struct, frozen=True, omit_defaults=True):
    type: str
    message: str
    line: int | None = None


class Outcome(Struct, frozen=True):
    """`result` is compact JSON text. `exhausted` marks an error that depends on the machine: time or memory ran out.

    A `steady` result owes nothing to the clock or to random numbers.
    """

    result: bytes = b"null"
    error: str | None = None
    console: tuple[str, ...] = ()
    exhausted: bool = False
    steady: bool = False
