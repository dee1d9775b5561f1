"""/runtime/runs: listing, watching and steering runs."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Header, Query, Response
from pydantic import Field

from wardian.core import events as ev
from wardian.core.failures import WardianError
from wardian.core.mail import Cancel, Pause, Start
from wardian.runtime.driving import inbox
from wardian.runtime.driving.turns import changed
from wardian.runtime.records.fork import fork
from wardian.runtime.records.trace import Tracer
from wardian.runtime.updates import Update, relay
from wardian.server.callers import Caller
from wardian.server.decisions import decide, reviews_for
from wardian.server.http import (
    KEEP_ALIVE,
    KEEP_ALIVE_SECONDS,
    Body,
    EventStream,
    Id,
    Line,
    Refusal,
    RunId,
    frame,
    ok,
    refusal_of,
)
from wardian.server.live import at_rest
from wardian.server.routes.history import History
from wardian.server.routing import Who, routes
from wardian.server.views import View, line_view, run_view, unbegun_view
from wardian.store import stalls
from wardian.store.mailbox import Letter
from wardian.store.store import NEEDS_A_PERSON, RunInfo, now_ms

router = routes("chat", "/runtime")
GATHER_SECONDS = 0.1
_ENDS_A_REPLY = ev.ModelReplied | ev.RecoveryChosen | ev.RunResumed
_WHERE = {
    **{status: f"status = '{status}'" for status in ("running", "quarantined", "completed", "failed", "cancelled")},
    **{f"waiting_{kind}": f"waits_for = '{kind}'" for kind in ("signal", "timer")},
    "waiting_human": NEEDS_A_PERSON,
    "paused": "waits_for = 'pause'",
}
Status = Annotated[str, Field(json_schema_extra={"enum": [*_WHERE]}, pattern=f"^({'|'.join(_WHERE)})$")]
Position = Annotated[int, Field(ge=0, lt=2**62)]


@router.get("/runs")
async def list_runs(
    caller: Who,
    status: Status | None = None,
    session: Annotated[Id | None, Query(alias="sessionId")] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    before: Annotated[Id | None, Query(description="The last id of the page before.")] = None,
) -> Response:
    """Newest first."""
    last = await caller.run(before) if before else None
    found = await caller.runs.listed(session, limit=limit, last=last, only=_WHERE[status] if status else "")
    return ok([await run_view(caller.store, info) for info in found])


@router.get("/reviews")
async def list_reviews(caller: Who) -> Response:
    """The open tasks, in any user's runs, that name a role which you may pass. POST …/decision settles one."""
    return ok(await reviews_for(caller))


async def unbegun(caller: Caller, run: str) -> tuple[Letter, Start] | None:
    mine = "key = ? AND sender = '' AND EXISTS (SELECT 1 FROM sessions WHERE id = session AND user_id = ?)"
    for letter in await caller.store.mail.letters(mine, run, caller.user):
        if isinstance(start := inbox.decode(letter.body), Start) and not await caller.store.runs("id = ?", run):
            return letter, start
    return None


async def _session_of(caller: Caller, run: str) -> str:
    return waiting[0].session if (waiting := await unbegun(caller, run)) else (await caller.run(run)).session


@router.get("/runs/{runId}")
async def get_run(run: RunId, caller: Who) -> Response:
    if waiting := await unbegun(caller, run):
        why = await stalls.explain(caller.store, waiting[0].session)
        return ok(unbegun_view(caller.user, *waiting) | {"stalled": why and {"message": why, "resumable": True}})
    past = await History.of(caller.store, info := await caller.run(run))
    more: View = {"input": past.run.prompt, "model": past.run.model, "metadata": past.run.brief.metadata}
    more |= {"revision": past.revision, "currentState": past.run.phase, "stalled": await caller.server.stalled(info)}
    more |= past.refs
    return ok(await run_view(caller.store, info) | more | {"terminalState": past.run.end and past.run.phase})


@router.get("/runs/{runId}/stream", response_class=EventStream)
async def stream_run(
    run: RunId,
    caller: Who,
    after: Position = 0,
    last: Annotated[Position | None, Header(alias="Last-Event-ID")] = None,
) -> Response:
    """Its events with the trace, `delta` for text as it is written, and `run` at each change, until it finishes.

    An event's last line has `update` if there is something to show a person, and `replied` if it ends a reply. A reply
    that is under way is sent from its start.
    """
    return EventStream(_events(caller, await _session_of(caller, run), run, after if last is None else last))


async def _frames(tracer: Tracer, stored: ev.Stored) -> list[bytes]:
    """Only an event's last line has an id, so a client that resumes from it has missed nothing."""
    more: View = {"replied": True} if isinstance(stored.event, _ENDS_A_REPLY) else {}
    relay(tracer.state, lambda update: more.update(update=update))(stored.event)
    *first, final = map(line_view, await tracer.lines(stored))
    return [*map(frame, first), frame(final | more, stored.seq)]


async def _events(caller: Caller, session: str, run: str, after: int) -> AsyncGenerator[bytes, None]:
    store, tracer, shown = caller.store, None, None
    yield KEEP_ALIVE
    try:
        async with aclosing(caller.server.live.follow(session, run, after)) as batches:
            async for info, batch in batches:
                frames = []
                for item in batch:
                    if isinstance(item, Update):
                        frames.append(frame({"type": "delta", "kind": item.kind, "content": item.text}))
                        continue
                    tracer = tracer or Tracer(store, session, (await store.fold(session, before=item.seq))[0])
                    frames += await _frames(tracer, item)
                if info and shown != (shown := info):
                    frames.append(frame({"type": "run", "run": await run_view(store, info), "atRest": at_rest(info)}))
                if frames or not info:
                    yield b"".join(frames) or KEEP_ALIVE
    except (Refusal, WardianError) as error:
        refusal = refusal_of(error)
        yield frame({"type": "error", "error": refusal.detail, "code": refusal.code})


@router.get("/stream", response_class=EventStream)
async def stream_runs(caller: Who) -> Response:
    """A `run` event whenever one of your runs starts or changes its status."""
    return EventStream(_changes(caller))


async def _changes(caller: Caller) -> AsyncGenerator[bytes, None]:
    store, live, seen, since = caller.store, caller.server.live, dict[str, RunInfo](), now_ms()
    sql = "SELECT id FROM runs WHERE user_id = ? AND updated >= ? ORDER BY updated"
    with live.watch(f"runs:{caller.user}") as change:
        yield KEEP_ALIVE
        while not live.closed:
            if not await changed(change, KEEP_ALIVE_SECONDS):
                yield KEEP_ALIVE
                continue
            now, recent = now_ms(), dict[str, RunInfo]()
            for (run,) in await store.db.rows(sql, caller.user, since):
                for info in await store.runs("id = ?", run):
                    if seen.get(run) != recent.setdefault(run, info):
                        yield frame({"type": "run", "run": await run_view(store, info)})
            # An event is dated before it is committed, so each look goes back a little.
            seen, since = recent, max(since, now - 2000)
            await asyncio.sleep(GATHER_SECONDS)


async def _now(caller: Caller, run: str) -> Response:
    return ok(await run_view(caller.store, await caller.run(run)))


class Decision(Body):
    decision: Literal["approve", "once", "deny", "answer", "done", "retry"]
    text: str = Field("", max_length=100_000)
    task_id: Id | None = None
    subject_hash: Id | None = Field(None, description="That of the task which was shown. Always send it for a person.")


@router.post("/runs/{runId}/decision")
async def decide_run(run: RunId, body: Decision, caller: Who) -> Response:
    """Settle what the run waits for. It answers once the decision is stored; the run carries on by itself."""
    return ok(await decide(caller, run, body.decision, body.text, body.task_id, body.subject_hash))


class Resolution(Body):
    outcome: Literal["done", "retry"]
    subject_hash: Id | None = None


@router.post("/runs/{runId}/resolve")
async def resolve_run(run: RunId, body: Resolution, caller: Who) -> Response:
    """Settle a quarantine or a review: the call did take effect, or it should be made again."""
    return ok(await decide(caller, run, body.outcome, "", subject=body.subject_hash))


@router.post("/runs/{runId}/cancel")
async def cancel_run(run: RunId, caller: Who) -> Response:
    """Answers when the run has ended. One that is still in line never begins."""
    await caller.runs.send(session := await _session_of(caller, run), Cancel(run))
    if waiting := await unbegun(caller, run):
        return ok(unbegun_view(caller.user, *waiting))
    return ok(await run_view(caller.store, await caller.server.live.rest(session, run)))


@router.post("/runs/{runId}/pause")
async def pause_run(run: RunId, caller: Who) -> Response:
    """It stops before its next effect or model request."""
    await caller.runs.pause((await caller.run(run)).id)
    return await _now(caller, run)


@router.post("/runs/{runId}/resume")
async def resume_run(run: RunId, caller: Who) -> Response:
    """One that is running or in line, but set aside, has its place within the user's limits already."""
    if waiting := await unbegun(caller, run):
        await caller.runs.send(waiting[0].session, Pause(run, False))
        return ok(unbegun_view(caller.user, *waiting))
    info = await caller.run(run)
    async with nullcontext(caller.runs) if info.status == "running" else caller.starting() as runs:
        await runs.send(info.session, Pause(run, False))
    return await _now(caller, run)


class Sent(Body):
    key: Line
    payload: Any = None


@router.post("/runs/{runId}/signal")
async def signal_run(run: RunId, body: Sent, caller: Who) -> Response:
    await caller.check_quotas()
    await caller.runs.signal((await caller.run(run)).id, body.key, body.payload, caller.key)
    return await _now(caller, run)


@router.post("/runs/{runId}/undo")
async def undo_run(run: RunId, caller: Who) -> Response:
    """The undo is a run too. Its `output` lists what was restored, compensated and left."""
    posted = await caller.runs.undo((await caller.run(run)).id, caller.key)
    return ok(await run_view(caller.store, await caller.server.live.rest(posted.session_id, posted.run_id)))


class Branch(Body):
    step: int = Field(default=0, ge=0, le=2**31)
    model: Line | None = None


@router.post("/runs/{runId}/fork", status_code=201)
async def fork_run(run: RunId, caller: Who, body: Branch | None = None) -> Response:
    """A paused copy of the run as it stood after `step` steps, in a new session with a copy of today's files."""
    info, body, room = await caller.run(run), body or Branch(), partial(caller.server.limits.check_space, caller.user)
    async with caller.starting() as runs:
        forked = await fork(runs, info.id, body.step, caller.model(body.model), caller.key, room)
    ids = {"sessionId": forked.session_id, "runId": forked.run_id}
    return ok(ids | {"files": forked.files, "writes": forked.writes}, 201)
