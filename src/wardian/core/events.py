"""Everything that a session's log can hold. Stored events are never rewritten: see `UPCASTERS`."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from wardian.core.failures import Category
from wardian.core.messages import AssistantMessage, Image, Message, ToolCall, Usage
from wardian.core.options import AgentSpec, Options
from wardian.core.workflow.process import Ending as Ending
from wardian.core.workflow.process import Flow, Verdict

RunKind = Literal["prompt", "exec", "undo"]
Status = Literal["running", "waiting", "quarantined"] | Ending
Served = Literal["", "hit", "miss", "write", "bypass"]
WaitKind = Literal["approval", "question", "review", "quarantine", "timer", "signal", "pause"]
Decision = Literal["approve", "once", "deny", "answer", "done", "retry", "due"]
Strategy = Literal[
    "retry", "wait", "reconcile", "fallback", "degrade", "compensate", "human_review", "quarantine", "cancel", "fail"
]


class Wait(Struct, frozen=True, omit_defaults=True):
    """Why a run cannot go on. `address` is the call that asks; a decision covers `subject` and nothing else."""

    kind: WaitKind
    message: str
    address: str = ""
    subject: str = ""
    detail: dict[str, Any] = {}
    due: int | None = None


class Blob(Struct, frozen=True):
    hash: str
    size: int


class Brief(Struct, frozen=True, omit_defaults=True):
    """What comes with a request. `skills` is the guidance that the user asked for and `hints` what was suggested, both
    by title. `tools` are the only ones allowed, if any are named. A file is a real path, or a name for piped data.
    `recalled` are memories by id, as the model reads them. `metadata` is the caller's, for a pack's guards.
    """

    skills: dict[str, str] = {}
    hints: dict[str, str] = {}
    tools: tuple[str, ...] = ()
    images: tuple[Image, ...] = ()
    files: dict[str, Blob | None] = {}
    recalled: dict[str, str] = {}
    metadata: dict[str, Any] = {}


class Holdings(Struct):
    """What a session has gathered beside its conversation. A fork starts with a copy.

    `sources` are the outside places that it has read. `allowed` has how many of them each standing approval knew of.
    `said` has a checksum of each piece of guidance that the conversation holds.
    """

    plugins: dict[str, dict[str, Any]] = {}
    limits: dict[str, int] = {}
    handlers: dict[str, str] = {}
    shared: dict[str, Blob] = {}
    outputs: dict[str, Blob] = {}
    sources: list[str] = []
    allowed: dict[str, int] = {}
    attached: dict[str, Blob | None] = {}
    said: dict[str, int] = {}
    note: str = ""
    last_call: int = 0

    @property
    def blobs(self) -> list[Blob]:
        return [*self.shared.values(), *self.outputs.values(), *filter(None, self.attached.values())]

    @property
    def usable(self) -> dict[str, dict[str, Any]]:
        """The plugins whose functions can be called. An attached file brings fs-read, with no folder."""
        return {"fs-read": {}} | self.plugins if self.attached else self.plugins


class _Event(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class SessionCreated(_Event, frozen=True, tag="session.created"):
    user: str


class SessionForked(_Event, frozen=True, tag="session.forked"):
    origin: str
    step: int
    messages: list[Message]
    holdings: Holdings


class SessionImported(_Event, frozen=True, tag="session.imported"):
    """What came before happened elsewhere, and gives no rights here."""

    cwd: str


class AgentSet(_Event, frozen=True, tag="agent.set"):
    agent: AgentSpec


class OptionsSet(_Event, frozen=True, tag="options.set"):
    options: Options


class PluginEnabled(_Event, frozen=True, tag="plugin.enabled"):
    name: str
    config: dict[str, Any]


class PluginDisabled(_Event, frozen=True, tag="plugin.disabled"):
    name: str


class LimitsSet(_Event, frozen=True, tag="limits.set"):
    limits: dict[str, int]


class HandlerSet(_Event, frozen=True, tag="handler.set"):
    name: str
    code: str | None


class SharedStateSet(_Event, frozen=True, tag="shared_state.set"):
    values: dict[str, Blob | None]


class SourceRead(_Event, frozen=True, tag="source.read"):
    source: str


class Allowed(_Event, frozen=True, tag="approval.standing"):
    key: str


class RunStarted(_Event, frozen=True, tag="run.started"):
    """With `calls`, the run is those alone and no model takes part. `note` tells the model what is enabled.

    A fork of a workflow takes up its `flow`.
    """

    run: str
    prompt: str
    kind: RunKind = "prompt"
    calls: tuple[ToolCall, ...] = ()
    note: str = ""
    forked: bool = False
    brief: Brief | None = None
    flow: Flow | None = None


class RunResumed(_Event, frozen=True, tag="run.resumed"):
    """The run's last owner stopped without a word."""


class RunPaused(_Event, frozen=True, tag="run.paused"):
    paused: bool


class StopRequested(_Event, frozen=True, tag="run.stop.requested"):
    status: Ending
    reason: str


class RunFinished(_Event, frozen=True, tag="run.finished"):
    status: Ending
    output: str = ""
    error: str | None = None


class ModelReplied(_Event, frozen=True, tag="model.call.completed"):
    """`prefix` is the model's hashes of the request. Here and below, `cost` is worked out only under a budget."""

    message: AssistantMessage
    usage: Usage
    truncated: bool = False
    prefix: tuple[str, ...] = ()
    cost: float = 0
    cache: Served = ""

    @property
    def paid(self) -> bool:
        """A reply from the serving cache keeps its `usage`, which measures the conversation, but spends none of it."""
        return self.cache != "hit"


class WorkReused(_Event, frozen=True, tag="workcache.hit"):
    """`source` is the run that did the work, which took it `ms`."""

    tree: str
    key: str
    source: str
    ms: int


class PrefixReused(WorkReused, frozen=True, tag="workcache.prefix.reused"):
    pass


class ModelConsulted(_Event, frozen=True, tag="model.call.aside"):
    """A tool asked the model something, outside the conversation."""

    usage: Usage
    cost: float = 0
    model: str = ""


class WindowFound(_Event, frozen=True, tag="model.window.found"):
    model: str
    tokens: int


class AnswerRejected(_Event, frozen=True, tag="output.rejected"):
    reason: str


class CompactionStarted(_Event, frozen=True, tag="context.compaction.started"):
    """The first `cut` messages are being summarised, while the session goes on if there is room."""

    cut: int


class CompactionFailed(_Event, frozen=True, tag="context.compaction.failed"):
    message: str


class Compacted(_Event, frozen=True, tag="context.compacted"):
    """`summary` stands for the first `cut` messages."""

    summary: str
    cut: int
    usage: Usage
    cost: float = 0
    model: str = ""


class CallStarted(_Event, frozen=True, tag="tool.call.started"):
    call: int


class CallFinished(_Event, frozen=True, tag="tool.call.completed"):
    """`text` is what the model reads; `whole` holds it uncut. An `unrepeatable` call ended for reasons of timing."""

    call: int
    text: str
    failed: bool = False
    unrepeatable: bool = False
    whole: Blob | None = None
    files: tuple[str, ...] = ()
    created: int = 0
    gave_up: bool = False
    progress: bool = False
    host_calls: int = 0
    journal_bytes: int = 0
    verdicts: tuple[Verdict, ...] = ()


class StageEntered(_Event, frozen=True, tag="workflow.stage.started"):
    stage: str
    attempt: int = 1


class StageCompleted(_Event, frozen=True, tag="workflow.stage.completed"):
    stage: str
    to: str


class StageFailed(_Event, frozen=True, tag="workflow.stage.failed"):
    """It goes `to` itself for another attempt, `delay` milliseconds later; or along its failure edge; or nowhere."""

    stage: str
    code: str
    message: str
    to: str = ""
    delay: int = 0


class StageTimedOut(_Event, frozen=True, tag="workflow.stage.timeout"):
    """`calls` had not finished."""

    calls: tuple[int, ...] = ()


class RecoveryChosen(_Event, frozen=True, tag="recovery.strategy.selected"):
    """`address` is the call that failed, or empty for a model request."""

    source: str
    category: Category
    message: str
    strategy: Strategy
    address: str = ""
    retry_at: int = 0


class Compensated(_Event, frozen=True, tag="runtime.activity.compensation.completed"):
    address: str


class LateOutcome(_Event, frozen=True, tag="tool.call.late_result"):
    """What became of a write after its owner had been replaced, or had stopped waiting for it."""

    address: str
    text: str


class WaitOpened(_Event, frozen=True, tag="runtime.wait.created"):
    wait: Wait


class WaitResolved(_Event, frozen=True, tag="runtime.wait.resolved"):
    """`by` is the user who decided, if that was not the run's own."""

    decision: Decision
    text: str = ""
    by: str = ""


class SignalReceived(_Event, frozen=True, tag="runtime.signal.received"):
    key: str
    payload: Any = None


class SignalTaken(_Event, frozen=True, tag="runtime.signal.taken"):
    key: str


Change = PluginEnabled | PluginDisabled | LimitsSet | HandlerSet | SharedStateSet
"""What a call does to its session. It is committed with the call's success, or not at all."""

Event = (
    Change
    | SessionCreated
    | SessionForked
    | SessionImported
    | AgentSet
    | OptionsSet
    | SourceRead
    | Allowed
    | ModelConsulted
    | RunStarted
    | RunResumed
    | RunPaused
    | StopRequested
    | RunFinished
    | ModelReplied
    | WorkReused
    | PrefixReused
    | AnswerRejected
    | WindowFound
    | CompactionStarted
    | CompactionFailed
    | Compacted
    | CallStarted
    | CallFinished
    | StageEntered
    | StageCompleted
    | StageFailed
    | StageTimedOut
    | RecoveryChosen
    | Compensated
    | LateOutcome
    | WaitOpened
    | WaitResolved
    | SignalReceived
    | SignalTaken
)


class Stored(Struct, frozen=True):
    """An event in its place. `at` is in milliseconds since 1970, like every time in the log."""

    seq: int
    at: int
    run: str
    event: Event


UPCASTERS: list[Callable[[dict[str, Any]], dict[str, Any]]] = []
"""Item n turns an event of version n + 1 into one of version n + 2. To change an event's shape, add one."""

_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def event_version() -> int:
    return len(UPCASTERS) + 1


def decode_event(body: bytes, version: int) -> Event:
    for upcast in UPCASTERS[version - 1 :]:
        body = msgspec.json.encode(upcast(msgspec.json.decode(body)))
    return _decoder.decode(body)
