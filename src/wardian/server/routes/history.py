"""/runtime/runs/ID: what a run did, worked out from its events."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Path, Query, Response
from pydantic import Field

from wardian.core import events as ev
from wardian.core.fold import apply
from wardian.core.fsm import EDGES, Phase
from wardian.core.result import result_of
from wardian.core.state import Run
from wardian.core.workflow.process import Process
from wardian.runtime.records.replay import replay
from wardian.runtime.records.trace import events_of
from wardian.runtime.runs import DECISIONS
from wardian.server.callers import Caller
from wardian.server.decisions import decide
from wardian.server.http import Body, Id, Line, Refusal, RunId, iso, ok
from wardian.server.routing import RequiredKey, Who, routes
from wardian.server.views import View, line_view, task_view
from wardian.server.vocabulary import with_hyphas_events
from wardian.store.store import RunInfo, Store

router = routes("chat", "/runtime/runs/{runId}")
PROCESS = {"processId": "wardian.run", "processVersion": "1"}
_OUTCOMES = {"deny": "rejected", "due": "superseded"}
Trace = Annotated[
    bool | None,
    Query(description="False gives the stored events, and true adds states and effects. By default, hypha's too."),
]


def _hash(value: Any) -> str:
    return f"sha256:{sha256(msgspec.json.encode(value, order='sorted')).hexdigest()}"


@dataclass
class History:
    """`revision` counts the run's events. A task's goes from 1 to 2 when it is settled."""

    run: Run
    revision: int
    path: list[Phase]
    tasks: list[View]
    process: Process | None

    @property
    def refs(self) -> View:
        """What ties the run to others, and what it follows if it has a pack."""
        run, result = self.run, result_of("", self.run)
        refs = {
            "correlationId": run.brief.metadata.get("correlationId", run.id),
            "inputHash": _hash(run.flow.input if run.flow else run.prompt),
            "outputHash": _hash(result.output) if result.status == "completed" else None,
        }
        if not self.process:
            return refs
        name, _, version = self.process.pack.rpartition("@")
        refs |= {"domainPackRef": {"id": name, "version": version}, "workflowRef": {"id": self.process.workflow}}
        return refs | {"processHash": self.process.hash}

    @classmethod
    async def of(cls, store: Store, info: RunInfo) -> "History":
        state = (await store.fold(info.session, before=info.first_seq))[0]
        revision, path, tasks = 0, [Phase.IDLE], list[View]()
        async for stored in store.run_events(info):
            revision, event = revision + 1, stored.event
            path += apply(state, event, stored.at)
            if isinstance(event, ev.WaitOpened) and event.wait.kind in DECISIONS:
                opened = {"status": "pending", "revision": 1, "requestedAt": iso(stored.at)}
                tasks.append(task_view(info, event.wait) | opened)
            elif isinstance(event, ev.WaitResolved | ev.StopRequested) and tasks and tasks[-1]["status"] == "pending":
                decided = isinstance(event, ev.WaitResolved) and _OUTCOMES.get(event.decision, "approved")
                tasks[-1] |= {"status": decided or "cancelled", "revision": 2, "decidedAt": iso(stored.at)}
                if isinstance(event, ev.WaitResolved) and event.decision != "due":
                    tasks[-1]["decidedBy"] = event.by or info.user_id
        assert state.run
        return cls(state.run, revision, path, tasks, state.agent.process)


async def _lines(caller: Caller, info: RunInfo, trace: bool | None = None) -> list[View]:
    lines = [line_view(line) async for line in events_of(caller.store, info, trace is not False)]
    ids, found = {"runId": info.id, "sessionId": info.session}, []
    for number, line in enumerate(with_hyphas_events(lines) if trace is None else lines, 1):
        found.append({"id": f"{info.id}:{number}", **ids, "timestamp": iso(line["at"])} | line)
        if trace is None:
            payload = {key: value for key, value in line.items() if key not in ("seq", "at", "type")}
            found[-1] |= {"userId": info.user_id, "sequence": number, "payload": payload}
    return found


@router.get("/events")
async def events(run: RunId, caller: Who, trace: Trace = None) -> Response:
    return ok(await _lines(caller, await caller.run(run), trace))


async def _record(caller: Caller, run: str) -> View:
    lines = await _lines(caller, await caller.run(run))

    def of(*types: str) -> list[View]:
        return [line for line in lines if line["type"] in types]

    calls, reads = of("tool.call.completed", "tool.call.failed"), of("memory.read.completed", "memory.search.completed")
    writes = of("memory.write.committed", "memory.delete.completed")
    decisions = [line for line in of("runtime.wait.resolved", "tool.policy.checked") if line.get("decision") != "due"]
    ids = {"toolCall": calls, "policyDecision": decisions, "memory": reads + writes}
    return {
        "runId": run, "events": lines, "statePath": [Phase.IDLE, *(line["state"] for line in of("fsm.state.entered"))],
        "modelCalls": of("model.call.completed", "model.call.aside"), "toolCalls": calls, "memoryReads": reads,
        "memoryWrites": writes, "policyDecisions": decisions, "finalOutput": (await caller.store.result(run)).output,
        **{f"{name}EventIds": [line["id"] for line in some] for name, some in ids.items()},
    }  # fmt: skip


@router.get("/replay")
async def recorded(run: RunId, caller: Who) -> Response:
    """The record. POST runs it again."""
    return ok(await _record(caller, run))


@router.post("/replay")
async def run_again(run: RunId, caller: Who) -> Response:
    """Run its code again against the record, with no model and no effects. `difference` is the first, if any."""
    done = await replay(caller.runs, (await caller.run(run)).id)
    return ok({"runId": run, "steps": done.steps, "calls": done.calls, "difference": done.difference})


@router.get("/audit")
async def audit(run: RunId, caller: Who) -> Response:
    record = await _record(caller, run)
    counts = {
        f"{name}Count": len(record[f"{name}s"]) for name in ("event", "policyDecision", "memoryWrite", "toolCall")
    }
    return ok({"runId": run, **counts, "missingRunIds": []})


@router.get("/regression")
async def regression(run: RunId, caller: Who) -> Response:
    """What should stay the same from one run of a task to the next."""
    record = await _record(caller, run)
    calls = [
        {"toolId": c["toolId"], "status": "failed" if c.get("failed") else "completed"} for c in record["toolCalls"]
    ]
    same = {key: record[key] for key in ("runId", "statePath", "finalOutput")} | {"toolCalls": calls}
    types = [line["type"] for line in record["events"]]
    return ok(same | {"eventTypes": types, "memoryWriteCount": len(record["memoryWrites"])})


def _moves(run: Run) -> dict[Phase, str]:
    """The edges that a person may take, and what each means."""
    moves = {Phase.CANCELLED: "cancel"}
    match run.pending and run.pending.kind:
        case "quarantine":
            moves[Phase.HUMAN_REVIEW] = "resolve"
        case "approval" | "review" as kind:
            moves |= {Phase.ACTING: "approve" if kind == "approval" else "resolve", Phase.OBSERVATION_RECORDED: "deny"}
        case None:
            moves[Phase.HUMAN_REVIEW] = "pause"
    return {target: meaning for target, meaning in moves.items() if (run.phase, target) in EDGES}


@router.get("/fsm")
async def fsm(run: RunId, caller: Who) -> Response:
    past = await History.of(caller.store, await caller.run(run))
    allowed = [{"from": past.run.phase, "to": target, "means": means} for target, means in _moves(past.run).items()]
    where = {"runRevision": past.revision, "currentState": past.run.phase, "statePath": past.path}
    return ok({"runId": run, **PROCESS, **where, "allowedTransitions": allowed})


class Transition(Body):
    process_id: Line
    process_version: Line
    expected_state: Phase
    expected_run_revision: int
    target_state: Phase
    reason: str = Field(max_length=10_000)
    guard_context: dict[str, Any] = Field({}, description='To resolve: {"outcome": "done"} or "retry".')


@router.post("/fsm/transitions")
async def transition(run: RunId, body: Transition, _: RequiredKey, caller: Who) -> Response:
    """Only the edges that `allowedTransitions` lists."""
    past = await History.of(caller.store, info := await caller.run(run))
    expected = body.process_id, body.process_version, body.expected_state, body.expected_run_revision
    if expected != (*PROCESS.values(), past.run.phase, past.revision):
        raise Refusal(
            409, f"Run {run} is in {past.run.phase} at revision {past.revision}, of {PROCESS['processId']} 1."
        )
    shown = task_view(info, past.run.pending)["id"] if past.run.pending else None
    match _moves(past.run).get(body.target_state), body.guard_context.get("outcome"):
        case "cancel", _:
            await caller.runs.cancel(run)
            await caller.server.live.rest(info.session, run)
        case "pause", _:
            await caller.runs.pause(run)
        case (("approve" | "deny") as decision, _) | ("resolve", ("done" | "retry") as decision):
            await decide(caller, run, decision, body.reason, shown)
        case "resolve", _:
            raise Refusal(400, 'Say whether it took effect: guardContext {"outcome": "done"} or "retry".')
        case _:
            raise Refusal(409, f"A person cannot move a run from {past.run.phase} to {body.target_state}.")
    return await fsm(run, caller)


@router.get("/human-tasks")
async def human_tasks(run: RunId, caller: Who) -> Response:
    return ok((await History.of(caller.store, await caller.run(run))).tasks)


class Verdict(Body):
    decision: Literal["approved", "rejected"]
    expected_revision: int
    expected_subject_hash: str = Field(pattern="^sha256:[0-9a-f]{64}$")
    reason: str = Field("", max_length=100_000, description="For a question, the answer.")


@router.post("/human-tasks/{taskId}/decision")
async def decide_task(
    run: RunId, task: Annotated[Id, Path(alias="taskId")], body: Verdict, _: RequiredKey, caller: Who
) -> Response:
    """A quarantine or review can be rejected here, but approving it would not say whether it took effect: /resolve."""
    info = await caller.run(run)
    found = [each for each in (await History.of(caller.store, info)).tasks if each["id"] == task]
    if not found:
        raise Refusal(404, f"Run {run} has no task {task!r}.", "HUMAN_TASK_NOT_FOUND")
    if (found[-1]["status"], found[-1]["revision"]) != ("pending", body.expected_revision):
        raise Refusal(
            409, f"The task is {found[-1]['status']}, at revision {found[-1]['revision']}.", "HUMAN_TASK_STALE"
        )
    agreed: ev.Decision = "answer" if found[-1]["kind"] == "question" else "approve"
    decision = agreed if body.decision == "approved" else "deny"
    await decide(caller, run, decision, body.reason, task, body.expected_subject_hash)
    return ok(found[-1] | {"status": body.decision, "revision": 2})
