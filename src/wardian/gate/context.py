"""What a running tool can see and do."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import msgspec

from wardian.core.events import Blob, Change, SourceRead, Wait
from wardian.core.failures import Failure
from wardian.core.journal import Entry
from wardian.core.options import WRITES
from wardian.core.state import Answer, Call, Run, State
from wardian.core.values import encode
from wardian.core.workflow.process import Review, Verdict

if TYPE_CHECKING:
    from wardian.gate.gate import Gate
    from wardian.gate.rules import Clearance
    from wardian.gate.tool import Tool


class Suspend(BaseException):
    """Sets a call aside; it will run again from the top against its journal. No tool or handler may catch it."""

    def __init__(self, wait: Wait | None) -> None:
        self.wait = wait


class Abort(BaseException):
    """Ends a call with an error that its code cannot catch."""


class CallFailure(Failure):
    """A failure that has more to tell the model than its message."""

    def __init__(self, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.fields = fields


class Output(msgspec.Struct, frozen=True):
    """JSON, or raw bytes. It is encoded once, and those same bytes go to the journal and to the caller.

    `refused` marks the answer to a write that was turned away, and so did nothing.
    """

    data: bytes
    binary: bool = False
    refused: bool = False

    @classmethod
    def of(cls, value: Any) -> "Output":
        if isinstance(value, Output):
            return value
        return cls(value, True) if isinstance(value, bytes) else cls(encode(value))

    @property
    def value(self) -> Any:
        return self.data if self.binary else msgspec.json.decode(self.data)


@dataclass
class Frame:
    """One of the model's calls while it runs, with everything that is called inside it.

    `recorded` holds the journal entries that it has not yet caught up with. `now` is the time of the latest entry.
    `shared` is the call's own copy of the shared state, made when first used; bytes in it are not yet stored.
    `kept` is for what one composite derives from journaled results and a later one needs.
    `verdicts` are a pack's, each with the number of its calls that completed.
    """

    call: Call
    recorded: dict[str, Entry]
    host_seconds: float
    changes: list[Change] = field(default_factory=list)
    shared: dict[str, Blob | bytes] | None = None
    shared_bytes: int = 0
    writes: list[Entry] = field(default_factory=list)
    kept: dict[str, Any] = field(default_factory=dict)
    verdicts: dict[Verdict, int] = field(default_factory=dict)
    now: int = 0
    replayed: int = 0
    created: int = 0
    host_calls: int = 0
    journal_bytes: int = 0
    waited: bool = False
    slept: float = 0
    unrepeatable: bool = False
    under_way: "set[asyncio.Task[Output]]" = field(default_factory=set)
    ended: bool = False


class Context:
    """A tool gets one by having a parameter of this type.

    `cancelled` is set when the run is cancelled or the attempt times out; an `async` tool is also cancelled as usual.
    Under a pack, this call is `cleared`, perhaps subject to a `review`, and is made `within` another that was.
    """

    def __init__(self, gate: "Gate", frame: Frame, address: str, began_at: int = 0) -> None:
        self.gate = gate
        self.frame = frame
        self.address = address
        self.began_at = began_at
        self.cancelled = threading.Event()
        self.thread: Future[Any] | None = None
        self.cleared: Clearance | None = None
        self.within: Clearance | None = None
        self.review: Review | None = None
        self._children = 0

    @property
    def context(self) -> Any:
        """Whatever was passed to `Agent.run(context=…)`. It is not stored."""
        return self.gate.context

    @property
    def session_id(self) -> str:
        return self.gate.log.session

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at this call, in any process, and for no other call."""
        return sha256(f"{self.run_id} {self.address}".encode()).hexdigest()[:32]

    def call(self, tool: "Tool[..., Any]", /, **arguments: Any) -> Coroutine[Any, Any, Any]:
        """From a composite tool: call another through the gate. The result comes back as JSON values."""
        child = self.child()

        async def value() -> Any:
            plain = arguments if tool.camel else msgspec.json.decode(encode(arguments))
            if self.frame.ended:
                raise Suspend(None)
            if tool.effect not in WRITES:
                return (await self.gate.invoke(child, tool, plain)).value
            # When another branch of a gather() or TaskGroup ends the call, a write still has to reach its outcome.
            task = asyncio.create_task(self.gate.invoke(child, tool, plain))
            self.frame.under_way.add(task)
            task.add_done_callback(self.frame.under_way.discard)
            return (await asyncio.shield(task)).value

        return value()

    def sleep(self, seconds: float) -> Coroutine[Any, Any, None]:
        """From a composite tool: a timer that outlives the process."""
        from wardian.gate.waits import sleep

        return self.call(sleep, ms=seconds * 1000)

    def wait_for_signal(
        self, key: str, timeout: float | None = None, schema: dict[str, Any] | None = None
    ) -> Coroutine[Any, Any, Any]:
        """From a composite tool: the payload of the next signal with this key that fits the JSON `schema`."""
        from wardian.gate.waits import wait_for_signal

        options = {"timeoutMs": timeout and timeout * 1000, "expectedSchema": schema}
        return self.call(wait_for_signal, key=key, options={k: v for k, v in options.items() if v is not None})

    def read_from(self, source: str) -> None:
        """Say that this call brings in data from outside, such as a host name. Later approvals list it."""
        if source not in self.state.holdings.sources:
            self.gate.log.append(SourceRead(source))

    @property
    def state(self) -> State:
        return self.gate.log.state

    @cached_property
    def run(self) -> Run:
        assert self.state.run
        return self.state.run

    @property
    def answer(self) -> Answer | None:
        return self.frame.call.answers.get(self.address)

    def child(self) -> "Context":
        """Addresses are handed out in the order of asking, not of finishing, so they are the same on every run."""
        if self.began_at:
            raise Failure('Only a tool with effect="composite" can call other tools or wait.')
        self._children += 1
        child = Context(self.gate, self.frame, f"{self.address}.{self._children - 1}")
        child.within = self.cleared or self.within
        return child
