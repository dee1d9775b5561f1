"""Running a run again against its record: the same driver, with no model and no effects."""

from collections import deque
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from wardian.core import events as ev
from wardian.core.decide import AskModel, Compact
from wardian.core.failures import UsageError
from wardian.core.fold import apply
from wardian.core.options import Contract
from wardian.core.process import Process
from wardian.core.state import Call, State
from wardian.core.values import encode
from wardian.gate.gate import Diverged
from wardian.gate.tool import Tool
from wardian.runtime.app import App
from wardian.runtime.driver import Driver
from wardian.runtime.runs import Runs
from wardian.store.log import Log

_SUMMARY_ENDS = (ev.Compacted, ev.CompactionFailed)
_MODEL_SIDE = (ev.ModelReplied, ev.WindowFound, ev.CompactionStarted, ev.StageTimedOut, *_SUMMARY_ENDS)
_MOVES = (ev.StageEntered, ev.StageCompleted, ev.StageFailed)


class Replay(Struct, frozen=True):
    """`difference` is the first one, if there is any."""

    run_id: str
    steps: int
    calls: int
    difference: str | None


class _RecordEnds(Exception):
    pass


class _ScratchLog(Log):
    """Folds what is appended, and stores nothing. Its clock stands still, so no time budget runs out."""

    appended: list[ev.Event]

    def append(self, event: ev.Event, at: int | None = None) -> None:
        apply(self.state, event, 0)
        self.appended.append(event)

    async def commit(self, *, sync: bool = False) -> None:
        pass


@dataclass(frozen=True)
class _Absent(Tool[..., Any]):
    """Stands for one of the agent's tools. The journal answers its calls, so its code is not needed."""

    schema: dict[str, Any] = field(default_factory=dict)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.schema.get("properties", ()))

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        shapes = self.schema.get("properties", {})
        return {name: shape["default"] for name, shape in shapes.items() if "default" in shape} | arguments


class _Replayer(Driver):
    log: _ScratchLog

    def load(self, record: list[ev.Stored], original: State) -> None:
        """`original` is folded alongside, for what the events only imply."""
        self.gate.replaying = self._able = True
        self.calls = 0
        self.model_side: deque[ev.Event] = deque()
        self.endings: dict[int, list[ev.Event]] = {}
        self.reviews: dict[str, Any] = {}
        self.clock: dict[int, int] = {}
        changes: list[ev.Event] = []
        for stored in record:
            event, wait = stored.event, original.run and original.run.wait
            apply(original, event, stored.at)
            assert original.run
            if flow := original.run.flow:
                self.clock[id(event)] = original.run.active_ms
                if isinstance(event, ev.WaitResolved) and wait and not wait.address and flow.decision:
                    self.reviews[wait.subject] = flow.decision
            elif isinstance(event, ev.AnswerRejected):  # Only the agent's code could check that answer again.
                self.model_side.append(event)
            if isinstance(event, ev.Change):
                changes.append(event)
            elif isinstance(event, ev.OptionsSet):  # What was granted just before it came from no call.
                changes = []
            elif isinstance(event, ev.CallFinished):
                self.endings[event.call], changes = [*changes, event], []
            elif isinstance(event, _MODEL_SIDE) or (isinstance(event, ev.RecoveryChosen) and not event.address):
                self.model_side.append(event)

    async def consult(self, command: AskModel | Compact) -> None:
        if not self.model_side:
            raise _RecordEnds("it asked the model again")
        event = self.model_side.popleft()
        if isinstance(event, ev.CompactionStarted):
            follows = isinstance(command, Compact) and command.cut == event.cut
        elif isinstance(event, _SUMMARY_ENDS):  # A summary arrives at whichever step it is ready.
            follows = bool(self.state.summarising)
        else:
            follows = isinstance(event, ev.RecoveryChosen | ev.WindowFound | ev.StageTimedOut) or isinstance(
                command, AskModel
            )
        if not follows or isinstance(event, ev.AnswerRejected):
            raise Diverged(f"the decision was {type(command).__name__}, where the record has {type(event).__name__}")
        self.log.append(event)
        self.run.active_ms = self.clock.get(id(event), 0)

    def report(self, event: ev.RunFinished | ev.WaitOpened) -> None:
        """A stage's review gets the decision that it got then."""
        self.log.append(event)
        if isinstance(event, ev.WaitOpened) and self.run.flow:
            if event.wait.subject not in self.reviews:
                raise _RecordEnds(f"it asked for a review: {event.wait.message}")
            self.log.append(ev.WaitResolved("due"))
            self.run.flow.decision = self.reviews.pop(event.wait.subject)

    def check(self, answer: str) -> None:
        self.log.append(self.model_side.popleft() if self.model_side else ev.RunFinished("completed", answer))

    async def run_call(self, call: Call, fresh: bool) -> None:
        if not (recorded := self.endings.get(call.request.id)):
            raise _RecordEnds(f"it called {call.request.name}")
        ending, what = recorded[-1], f"call {call.request.id} ({call.request.name})"
        assert isinstance(ending, ev.CallFinished)
        timeout = self.model_side[0] if self.model_side else None
        if ending.unrepeatable and isinstance(timeout, ev.StageTimedOut) and ending.call in timeout.calls:
            await self.consult(AskModel())
        if ending.unrepeatable:
            self.log.append(ending)
            return
        try:
            await super().run_call(call, fresh=False)
        except Diverged as difference:
            raise Diverged(f"in {what}, {difference}") from None
        self.calls += 1
        again, before = self.log.appended[-len(recorded) :], recorded
        if (new := _essence(again)) != (old := _essence(before)):
            same = sum(1 for _ in takewhile(bool, map(str.__eq__, new, old)))
            at = max(0, same - 40)
            raise Diverged(f"{what} gave {new[at : at + 200]!r}, where the record has {old[at : at + 200]!r}")


def _essence(events: list[ev.Event]) -> str:
    parts = [f"{e.text} {e.whole or ''}" if isinstance(e, ev.CallFinished) else encode(e).decode() for e in events]
    return " ".join(parts[::-1]).strip()


def _stand_in(contract: Contract, app: App) -> Tool[..., Any]:
    if contract.effect != "composite":
        return _Absent(print, contract.name, contract.effect, schema=contract.parameters)
    if contract.name not in app.tools:
        raise UsageError(f"Replay runs the composite tool {contract.name} again. Pass --app MODULE:AGENT.")
    return app.tools[contract.name]


class Replayed(Struct, frozen=True):
    """What the record has, and what came of running it again."""

    summary: Replay
    recorded: list[ev.Event]
    recorded_state: State
    events: list[ev.Event]
    state: State


async def replay(runs: Runs, run: str) -> Replay:
    return (await replayed(runs, run)).summary


async def replayed(runs: Runs, run: str, process: Process | None = None) -> Replayed:
    """With a `process`, the run follows that one in place of its own."""
    info = await runs.recorded(run, "replayed")
    if info.kind == "undo":
        raise UsageError(f"Run {info.id} is an undo, which has no decisions or code to replay.")
    original = (await runs.store.fold(info.session, before=info.first_seq))[0]
    state = msgspec.json.decode(msgspec.json.encode(original), type=State)
    if process:
        state.agent = replace(state.agent, process=process)
    record = [stored async for stored in runs.store.run_events(info)]
    events = [stored.event for stored in record]
    log = _ScratchLog(runs.store, info.session, 0, state)
    log.appended = []
    log.append(events[0])
    app = App(state.agent, {contract.name: _stand_in(contract, runs.app) for contract in state.agent.tools})
    driver = _Replayer(log, runs.resources, runs.settings, app, runs.context, None)
    driver.load(record, original)
    ending = next((event for event in events if isinstance(event, ev.RunFinished)), None)
    cut_short = ending is None or any(isinstance(event, ev.StopRequested) for event in events)
    difference = None
    try:
        await driver.advance()
        if driver.run.end != ending and not cut_short:
            difference = f"the run ended as {driver.run.end}, where the record has {ending}"
    except _RecordEnds as ended:
        if not cut_short:
            difference = f"{ended}, where the record has {ending}"
    except Diverged as diverged:
        difference = str(diverged)
    moves = ([event for event in each if isinstance(event, _MOVES)] for each in (log.appended, events))
    for new, old in zip(*moves, strict=False):
        if new != old:
            difference = f"the workflow took {new}, where the record has {old}"
            break
    summary = Replay(info.id, driver.run.steps, driver.calls, difference)
    return Replayed(summary, events, original, log.appended, state)
