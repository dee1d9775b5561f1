"""What a session's events add up to. Its size follows the live conversation, not the session's age."""

from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from wardian.core import events as ev
from wardian.core.fsm import Phase
from wardian.core.limits import Limits
from wardian.core.messages import Message, ToolCall, ToolResult, Usage
from wardian.core.options import AgentSpec, Options
from wardian.core.workflow.process import Flow, Stage

PAUSE = ev.Wait("pause", "The run is paused.")


class Answer(Struct, frozen=True):
    subject: str
    decision: ev.Decision
    text: str
    at: int


class Call(Struct):
    request: ToolCall
    started: bool = False
    result: ToolResult | None = None
    answers: dict[str, Answer] = {}


class Trouble(Struct):
    """Failures of the model request at hand."""

    last: ev.RecoveryChosen
    since: int
    attempts: int = 0


class Run(Struct):
    """Of its `calls`, so many are `running`, and the first `settled` have their results."""

    id: str
    kind: ev.RunKind
    prompt: str
    model: str
    started_at: int
    last_at: int
    brief: ev.Brief
    request_index: int = 0
    phase: Phase = Phase.IDLE
    calls: list[Call] = []
    running: int = 0
    settled: int = 0
    reply: ev.ModelReplied | None = None
    wait: ev.Wait | None = None
    paused: bool = False
    stop: ev.StopRequested | None = None
    end: ev.RunFinished | None = None
    trouble: Trouble | None = None
    signals: list[ev.SignalReceived] = []
    late: dict[str, str] = {}
    files: dict[str, None] = {}
    usage: Usage = Usage()
    cost: float = 0
    steps: int = 0
    active_ms: int = 0
    rejections: int = 0
    compactions: int = 0
    last_step: int = 0
    repeats: int = 0
    progress: bool = False
    failed_calls: list[int] = []
    host_calls: int = 0
    journal_bytes: int = 0
    flow: Flow | None = None

    @property
    def connecting(self) -> bool:
        """A workflow connects to its tools' servers before its first stage."""
        return bool(self.flow and not self.flow.path)

    @property
    def halted(self) -> str | None:
        """Why its calls may go no further."""
        if self.stop:
            return self.stop.reason
        return "The stage ran out of time." if self.flow and self.flow.timed_out else None

    @property
    def pending(self) -> ev.Wait | None:
        return None if self.stop or self.end else self.wait or (PAUSE if self.paused else None)

    @property
    def status(self) -> ev.Status:
        if self.end:
            return self.end.status
        if pending := self.pending:
            return "quarantined" if pending.kind == "quarantine" else "waiting"
        return "running"

    def open_calls(self) -> Iterator[Call]:
        calls = self.calls
        return (calls[n] for n in range(self.settled, len(calls)) if not calls[n].result)

    def call(self, call_id: int) -> Call:
        # The calls of one reply are numbered in a row.
        return self.calls[call_id - self.calls[0].request.id]


class State(Struct):
    """`run` is the latest run, finished or not. `context_tokens` estimates the next request.

    `summarising` is the cut of the summary that is under way, and when it was begun.
    """

    user: str = ""
    agent: AgentSpec = AgentSpec("")
    options: Options = Options()
    messages: list[Message] = []
    context_tokens: int = 0
    found_window: ev.WindowFound | None = None
    summarising: tuple[int, int] | None = None
    summary_failed: bool = False
    holdings: ev.Holdings = field(default_factory=ev.Holdings)
    created_files: int = 0
    last_imported_call: int = 0
    compensated: set[str] = set()
    run: Run | None = None

    @property
    def limits(self) -> Limits:
        return replace(self.options.limits, **self.holdings.limits)

    @property
    def window(self) -> int | None:
        found = self.found_window
        own = found.tokens if found and self.run and found.model == self.run.model else None
        window, budget = self.options.context_window or own, self.agent.process and self.agent.process.token_budget
        return min(window or budget, budget) if budget else window

    @property
    def stage(self) -> Stage | None:
        process, flow = self.agent.process, self.run and self.run.flow
        return process.stages.get(flow.stage) if process and flow else None

    @property
    def unfinished(self) -> Run | None:
        return self.run if self.run and not self.run.end else None


def call_of(address: str) -> int:
    """An address is the id of a model's call, then the position of each call made inside it: `17.3.0`."""
    return int(address.partition(".")[0])


def output_path(call: int) -> str:
    return f"results/{call}.txt"
