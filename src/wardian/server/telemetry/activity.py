"""A run's events as timed activities, from which usage, metrics and traces all follow."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from wardian.core import events as ev
from wardian.core.failures import Failure
from wardian.core.messages import ToolCall, Usage
from wardian.gate.calls import unwrap
from wardian.store.store import RunInfo, Store
from wardian.tools.catalog import BUILT_IN, SCRIPTABLE

_OURS = {*BUILT_IN, *SCRIPTABLE, "call_mcp", "connect_servers", "undo"}
_UNRELATED = ev.SignalReceived | ev.StopRequested | ev.LateOutcome | ev.CompactionStarted
"""These can be stored while a model request is in flight. Any other event comes before the next one begins."""
_WAIT_ENDS = ev.WaitResolved, ev.WaitOpened, ev.CallFinished, ev.RunFinished
_PAUSE_ENDS = ev.RunPaused, ev.WaitOpened, ev.RunFinished


@dataclass
class Request:
    """To a model. `purpose` is step, summary or aside, and only a step's `began` is exact."""

    seq: int
    began: int
    ended: int
    model: str
    usage: Usage = field(default_factory=Usage)
    cost: float | None = 0
    purpose: str = "step"
    error: str = ""
    reply: ev.ModelReplied | None = None

    @property
    def paid(self) -> bool:
        return not self.error and (not self.reply or self.reply.paid)


@dataclass
class Call:
    seq: int
    began: int
    ended: int
    request: ToolCall
    outcome: ev.CallFinished
    waited: int


@dataclass
class Pause:
    seq: int
    began: int
    ended: int
    kind: str


@dataclass
class Activity:
    """Only what has ended. `seq` is the last event that was read, and each part's is the one that ended it."""

    info: RunInfo
    seq: int = 0
    prompt: str = ""
    requests: list[Request] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    end: ev.RunFinished | None = None
    ended: int = 0


async def activity_of(store: Store, info: RunInfo) -> Activity:
    done, free, summarising, delay = Activity(info), info.started, info.started, 0
    asked, started = dict[int, ToolCall](), dict[int, int]()
    waiting: tuple[int, str] | None = None
    async for stored in store.events(info.session, info.first_seq - 1):
        seq, at, event = stored.seq, stored.at, stored.event
        if stored.run != info.id:  # The session has been erased, and begun again.
            break
        done.seq, began = seq, min(free, at)
        if waiting and isinstance(event, _PAUSE_ENDS if waiting[1] == "pause" else _WAIT_ENDS):
            done.pauses.append(Pause(seq, waiting[0], at, waiting[1]))
            waiting = None
        match event:
            case ev.RunStarted():
                done.prompt, asked = event.prompt, {call.id: call for call in event.calls}
            case ev.ModelReplied(message, usage):
                done.requests.append(Request(seq, began, at, message.model, usage, event.cost, reply=event))
                asked |= {call.id: call for call in message.calls}
            case ev.RecoveryChosen(address=""):
                done.requests.append(Request(seq, began, at, event.source, error=event.category))
                at = max(at, event.retry_at)
            case ev.ModelConsulted(usage, cost, model):
                done.requests.append(Request(seq, began, at, model, usage, cost, "aside"))
            case ev.CompactionStarted():
                summarising = at
            case ev.Compacted():
                done.requests.append(Request(seq, summarising, at, event.model, event.usage, event.cost, "summary"))
            case ev.CallStarted(call):
                started.setdefault(call, at)
            case ev.CallFinished(call) if call in started:
                waited = sum(each.ended - each.began for each in done.pauses if each.began >= started[call])
                request = asked.get(call, ToolCall("connect_servers", "{}", id=call))  # Nobody asks for that one.
                done.calls.append(Call(seq, started[call], at, request, event, waited))
            case ev.WaitOpened(wait):
                waiting = at, wait.kind
            case ev.RunPaused(True):
                waiting, at = waiting or (at, "pause"), free
            case ev.StageEntered():
                at, delay = at + delay, 0
            case ev.StageFailed():
                delay = event.delay
            case ev.RunFinished():
                done.end, done.ended = event, at
                break
        if not isinstance(event, _UNRELATED):
            free = at
    return done


def tool_of(call: ToolCall, known: Container[str]) -> str:
    """The one that is meant, behind `use_tool` too. A name that a model made up could be any text, so it is `other`."""
    name = call.name
    with suppress(Failure):
        name = unwrap(name, msgspec.json.decode(call.arguments) if name == "use_tool" else {})[0]
    return name if name in known or name in _OURS else "other"
