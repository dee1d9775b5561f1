"""Running a run again against its record: the same driver, with no model and no effects."""

from collections import deque
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Protocol, cast

from msgspec import Struct
from msgspec.structs import replace

from wardian.core import events as ev
from wardian.core.decide import AskModel, Compact
from wardian.core.failures import Failure, UsageError
from wardian.core.fold import apply
from wardian.core.journal import Entry
from wardian.core.options import AgentSpec, Contract
from wardian.core.state import Call, State
from wardian.core.values import encode
from wardian.core.workflow.process import Process
from wardian.core.workflow.stages import note_decision
from wardian.gate import rules
from wardian.gate.attempts import NO_DATA
from wardian.gate.context import Context, Output
from wardian.gate.gate import Diverged, Gate
from wardian.gate.tool import Tool
from wardian.models import facts
from wardian.runtime.app import App
from wardian.runtime.driving.driver import Driver
from wardian.runtime.runs import Runs
from wardian.store.log import Log
from wardian.store.store import Store

_SUMMARY_ENDS = (ev.Compacted, ev.CompactionFailed)
_MODEL_SIDE = (ev.ModelReplied, ev.WindowFound, ev.CompactionStarted, ev.StageTimedOut, *_SUMMARY_ENDS)
_MOVES = (ev.StageEntered, ev.StageCompleted, ev.StageFailed)


class Replay(Struct, frozen=True):
    """`difference` is the first one, if there is any."""

    run_id: str
    steps: int
    calls: int
    difference: str | None


class Journals(Protocol):
    """All that a replay needs of a store."""

    async def journal(self, session: str, first: int, last: int) -> list[Entry]: ...

    async def blob(self, user: str, digest: str) -> bytes: ...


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


@dataclass
class _Watched(Gate):
    """Notes the pack's decisions as they are made, since a call that departs from its record leaves no event."""

    changed: bool = False
    decisions: set[tuple[int, str]] = field(default_factory=set)

    async def invoke(self, ctx: Context, tool: Tool[..., Any], arguments: dict[str, Any]) -> Output:
        process, flow = ctx.state.agent.process, ctx.run.flow
        if not (process and flow):
            return await super().invoke(ctx, tool, arguments)
        try:
            output = await super().invoke(ctx, tool, arguments)
        finally:
            call = ctx.frame.call.request.id
            said = [f"{verdict.effect} {verdict.tool}, by {verdict.by}" for verdict in ctx.frame.verdicts]
            if ctx.cleared and ctx.cleared.review:
                said.append(f"a person reviews {ctx.cleared.capability.id}")
            self.decisions.update((call, f"{flow.stage}, call {call}: {text}") for text in said)
        # The journal's answer has met only the old pack's conditions. One that a person settled has no data.
        if self.changed and ctx.cleared and tool.effect != "composite" and output != NO_DATA:
            try:
                rules.check_result(process, ctx.cleared, tool, output)
            except Failure as failure:
                raise Diverged(str(failure)) from None
        return output


class _Replayer(Driver):
    log: _ScratchLog
    gate: _Watched

    def load(self, record: list[ev.Stored], original: State, changed: bool) -> None:
        """`original` is folded alongside, for what the events only imply."""
        self.gate = _Watched(**vars(self.gate), changed=changed)
        self.gate.replaying = self._able = True
        kinds = {type(stored.event) for stored in record}
        self.cut_short = ev.StopRequested in kinds or ev.RunFinished not in kinds
        self.rejected: set[int] = set()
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
                if isinstance(event, ev.AnswerRejected):
                    self.rejected.add(original.run.steps)
                decided = isinstance(event, ev.WaitResolved) and (flow.decision or event.decision != "due")
                if decided and wait and not wait.address:  # An approval leaves no decision if more are owed.
                    self.reviews[wait.subject] = flow.decision or ("approve", "")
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
        last = self.log.appended[-1]
        judged = self.model_side or not self.cut_short  # Or the run was stopped before its last answer was read.
        if self.run.flow and judged and isinstance(last, ev.AnswerRejected) and self.run.steps not in self.rejected:
            raise Diverged(f"the answer in {self.run.flow.stage} is now sent back: {last.reason}")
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
        clock = self.clock.get(id(event), 0)
        process = self.state.agent.process
        if process and process.priced and isinstance(event, ev.ModelReplied) and event.paid and not event.cost:
            event = replace(event, cost=facts.cost(event.message.model, event.usage) or 0)  # Nobody asked, back then.
        self.log.append(event)
        self.run.active_ms = clock

    def report(self, event: ev.RunFinished | ev.WaitOpened) -> None:
        """A stage's review gets the decision that it got then."""
        self.log.append(event)
        if isinstance(event, ev.WaitOpened) and self.run.flow:
            if event.wait.subject not in self.reviews:
                raise _RecordEnds(f"it asked for a review: {event.wait.message}")
            self.log.append(ev.WaitResolved("due"))
            note_decision(self.run.flow, *self.reviews.pop(event.wait.subject))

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
        # Under a pack, arguments that a tool's own code turned away leave no verdict and nothing in the journal.
        turned_away = self.run.flow and ending.failed and not ending.verdicts and call.request.name in self.gate.tools
        if ending.unrepeatable or (turned_away and rules.SCHEMA_INVALID not in ending.text):
            self.log.append(ending)
            return
        try:
            await super().run_call(call, fresh=False)
        except Diverged as difference:
            raise Diverged(f"in {what}, {difference}") from None
        self.calls += 1
        again, before = self.log.appended[-len(recorded) :], recorded
        if self.gate.changed and self._only_worded_anew(call, again[-1], ending):
            return
        if (new := _essence(again)) != (old := _essence(before)):
            same = sum(1 for _ in takewhile(bool, map(str.__eq__, new, old)))
            at = max(0, same - 40)
            raise Diverged(f"{what} gave {new[at : at + 200]!r}, where the record has {old[at : at + 200]!r}")

    def _only_worded_anew(self, call: Call, new: ev.Event, old: ev.CallFinished) -> bool:
        """A refusal and a skill quote the pack, whose words may change."""
        process = self.state.agent.process
        tool = process.tools.get(call.request.name) if process else None
        same = isinstance(new, ev.CallFinished) and new.failed == old.failed
        return same and (old.failed or bool(tool and tool.implied))


def _essence(events: list[ev.Event]) -> str:
    parts = [f"{e.text} {e.whole or ''}" if isinstance(e, ev.CallFinished) else encode(e).decode() for e in events]
    return " ".join(parts[::-1]).strip()


def _stand_in(contract: Contract, app: App) -> Tool[..., Any]:
    """The agent's own tool is better where there is one, since it checks arguments as it did then."""
    own = app.tools.get(contract.name)
    if contract.effect != "composite":
        same = own and (own.contract.parameters, own.effect) == (contract.parameters, contract.effect)
        return own if own and same else _Absent(print, contract.name, contract.effect, schema=contract.parameters)
    if not own:
        raise UsageError(f"Replay runs the composite tool {contract.name} again. Pass --app MODULE:AGENT.")
    return own


class Replayed(Struct, frozen=True):
    """What came of running a record again. `halt` is why it could not be followed to the end.

    `decisions` has what the pack made of each call, in words.
    """

    summary: Replay
    halt: str | None
    events: list[ev.Event]
    state: State
    decisions: list[str]


async def replay(runs: Runs, run: str) -> Replay:
    info = await runs.recorded(run, "replayed")
    if info.kind == "undo":
        raise UsageError(f"Run {info.id} is an undo, which has no decisions or code to replay.")
    before = (await runs.store.fold(info.session, before=info.first_seq))[0]
    record = [stored async for stored in runs.store.run_events(info)]
    return (await replayed(runs, runs.store, info.session, before, record)).summary


async def replayed(
    runs: Runs, kept: Journals, session: str, before: State, record: list[ev.Stored], process: Process | None = None
) -> Replayed:
    """`record` is a run's events. With a `process`, the run follows that one in place of its own."""
    state = deepcopy(replace(before, agent=AgentSpec("")))
    state.agent = replace(before.agent, process=process or before.agent.process)
    events = [stored.event for stored in record]
    log = _ScratchLog(cast(Store, kept), session, 0, state)
    log.appended = []
    log.append(events[0])
    app = App(state.agent, {contract.name: _stand_in(contract, runs.app) for contract in state.agent.tools})
    driver = _Replayer(log, runs.resources, runs.settings, app, runs.context, None)
    driver.load(record, before, changed=process is not None)
    ending = next((event for event in events if isinstance(event, ev.RunFinished)), None)
    difference = halt = None
    try:
        await driver.advance()
        if driver.run.end != ending and not driver.cut_short:
            difference = f"the run ended as {driver.run.end}, where the record has {ending}"
    except _RecordEnds as ended:
        halt = f"{ended}, and the record has no such step"
        difference = None if driver.cut_short else f"{ended}, where the record has {ending}"
    except Diverged as diverged:
        difference = halt = str(diverged)
    moves = ([event for event in each if isinstance(event, _MOVES)] for each in (log.appended, events))
    for new, old in zip(*moves, strict=False):
        if new != old:
            difference = f"the workflow took {new}, where the record has {old}"
            break
    summary = Replay(driver.run.id, driver.run.steps, driver.calls, difference)
    return Replayed(summary, halt, log.appended, state, [text for _, text in sorted(driver.gate.decisions)])
