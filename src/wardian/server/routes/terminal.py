"""/terminal: what `wardian --server` needs beyond the other routes. Records are sent as the command line has them."""

from collections.abc import AsyncGenerator, Awaitable
from contextlib import aclosing
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Header, Query, Response
from pydantic import Field

from wardian.core import events as ev
from wardian.core.failures import UsageError, WardianError
from wardian.core.fold import apply
from wardian.runtime.settings import SETTINGS
from wardian.runtime.updates import Update, relay
from wardian.server.callers import Caller
from wardian.server.http import (
    KEEP_ALIVE,
    Body,
    EventStream,
    Id,
    Line,
    Refusal,
    RunId,
    SessionId,
    frame,
    ok,
    refusal_of,
)
from wardian.server.live import at_rest
from wardian.server.routes.chat import Effort
from wardian.server.routes.files import ArtifactId, with_files
from wardian.server.routes.runs import Position
from wardian.server.routes.sessions import Budget, Limit
from wardian.server.routes.workflows import agent_for
from wardian.server.routing import Who, routes
from wardian.server.views import task_view

T = TypeVar("T")
router = routes("chat", "/terminal")
Amount = Annotated[float, Field(ge=0, le=1e12)] | None
Part = Literal[
    "task", "workflow", "mcp_profile", "tool_profile", "reasoning_profile", "context_profile", "memory_profile",
    "session_profile",
]  # fmt: skip


async def _found(lookup: Awaitable[T]) -> T:
    try:
        return await lookup
    except UsageError as error:
        raise Refusal(404, str(error)) from None


class Terms(Body):
    """The settings that a caller may choose."""

    model: Line | None = None
    reasoning_effort: Effort | None = None
    no_cache: bool = False
    auto_approve: bool = False
    confirm_writes: bool = False
    max_steps: Budget = None
    max_tokens: Budget = None
    max_cost: Amount = None
    max_time: Amount = None


class Task(Body):
    prompt: str = Field(min_length=1, description="With code or a tool, only the run's title.")
    session_id: Id | None = None
    attachments: list[str] = Field([], max_length=100, description="Paths that were uploaded to the session.")
    skills: list[Line] = Field([], max_length=20)
    code: str | None = None
    event: Any = None
    tool: Line | None = None
    arguments: dict[str, Any] = Field({})
    pack: Line | dict[str, Any] | None = Field(None, description="A served pack's id, or a whole one.")
    choose: dict[Part, Line] = Field({})
    metadata: dict[str, Any] = Field({})
    terms: Terms = Terms()


@router.post("/runs", status_code=202)
async def start(body: Task, caller: Who) -> Response:
    """A request, a pack's task, a handler or one tool. All but a request need the permission of their area too."""
    session = body.session_id and await caller.session(body.session_id, new=True)
    if body.code is not None or body.tool:
        caller.need("tools:write")
    terms = body.terms.model_dump(exclude_defaults=True)
    terms["model"] = caller.model(body.terms.model)
    for name, value in terms.items():
        if name.startswith("max_") and (most := caller.runs.settings[name]) is not None and value > most:
            raise Refusal(403, f"This server allows {SETTINGS[name].flag} up to {most}.")
    prompt, attach = await with_files(caller, session, body.prompt, body.attachments, pack=body.pack is not None)
    async with caller.starting(**terms) as runs:
        if body.pack is not None:
            choose = dict[str, str](body.choose.items())
            runs = replace(runs, app=await agent_for(caller, runs.app, body.pack, None, **choose))
        if body.code is not None:
            posted = await runs.execute(body.code, body.event, body.prompt, session, caller.key, attach=attach)
        elif body.tool:
            posted = await runs.call(body.tool, body.arguments, body.prompt, session, caller.key)
        else:
            posted = await runs.start(
                prompt, session, caller.key, attach=attach, skills=body.skills, metadata=body.metadata
            )
    caller.touched = posted.session_id
    return ok(posted, 202)


@router.get("/runs")
async def list_runs(
    caller: Who,
    session: Annotated[Id | None, Query(alias="sessionId")] = None,
    requests: bool = False,
    limit: Limit = 100,
    before: Annotated[Id | None, Query(description="The last id of the page before.")] = None,
) -> Response:
    last = await caller.run(before) if before else None
    return ok(await caller.runs.listed(session, requests, limit, (last.started, last.n) if last else None))


@router.get("/latest")
async def latest(caller: Who, session: Annotated[Id | None, Query(alias="sessionId")] = None) -> Response:
    return ok(await _found(caller.runs.latest(session)))


@router.get("/runs/{runId}")
async def get_run(run: RunId, caller: Who) -> Response:
    """The id may be cut short. `position` is where a stream of what comes next begins."""
    info = await _found(caller.runs.find(run))
    position, result = (await caller.store.fold(info.session))[1], await caller.store.result(info.id)
    subject = task_view(info, result.pending)["subjectHash"] if result.pending else None
    cost = await caller.runs.cost(info.id)
    return ok({"info": info, "result": result, "subject": subject, "position": position, "cost": cost})


@router.get("/runs/{runId}/script")
async def export(run: RunId, caller: Who) -> Response:
    return ok(await caller.runs.export((await _found(caller.runs.find(run))).id))


@router.get("/sessions/{sessionId}/runs/{runId}/updates", response_class=EventStream)
async def updates(
    session: SessionId, run: RunId, caller: Who, after: Annotated[Position, Header(alias="Last-Event-ID")] = 0
) -> Response:
    """A `piece` of a reply, the `updates` of an event, and once the run rests its `result`.

    A reply that is under way is sent from its start. It ends at an event with `replied`.
    """
    mine = "key = ? AND session = ? AND sender = ''"
    if not await caller.store.mail.letters(mine, run, await caller.session(session)):
        session = (await caller.run(run)).session
    return EventStream(_updates(caller, session, run, after))


async def _updates(caller: Caller, session: str, run: str, after: int) -> AsyncGenerator[bytes, None]:
    state = None
    try:
        async with aclosing(caller.server.live.follow(session, run, after)) as batches:
            async for info, batch in batches:
                frames = []
                for item in batch:
                    if isinstance(item, Update):
                        frames += [frame({"piece": item})] * (item.kind != "retry")
                        continue
                    state, told = state or (await caller.store.fold(session, before=item.seq))[0], list[Update]()
                    relay(state, told.append)(item.event)
                    apply(state, item.event, item.at)
                    replied = isinstance(item.event, ev.ModelReplied | ev.RecoveryChosen | ev.RunResumed)
                    frames.append(frame({"updates": told, "replied": replied}, item.seq))
                yield b"".join(frames) or KEEP_ALIVE
                if info and at_rest(info) and (result := await caller.store.result(run)).status != "running":
                    yield frame({"result": result})
                    return
    except (Refusal, WardianError) as error:
        refusal = refusal_of(error)
        yield frame({"error": refusal.detail, "status": refusal.status_code})


@router.get("/model")
async def model(caller: Who, name: Line | None = None) -> Response:
    """The full name of a model that you may use. Default: the server's."""
    full = caller.runs.model(caller.model(name) or await caller.chosen_model() or caller.runs.settings["model"] or "")
    return ok(await caller.server.resources.models.check(full) if name else full)


@router.get("/sessions/{sessionId}")
async def get_session(session: SessionId, caller: Who) -> Response:
    """The id may be cut short."""
    session = await _found(caller.runs.session(session))
    return ok({"id": session, "standing": await caller.runs.standing(session)})


@router.get("/sessions/{sessionId}/last-writer")
async def last_writer(session: SessionId, caller: Who) -> Response:
    return ok(await caller.runs.last_writer(await caller.session(session)))


@router.get("/artifacts")
async def list_artifacts(
    caller: Who,
    run: Id | None = None,
    session: Id | None = None,
    path: Annotated[str | None, Query(max_length=4096, pattern=r"^[^\x00]*$")] = None,
    every: bool = False,
    limit: Limit = 100,
    before: Position | None = None,
) -> Response:
    kept = caller.runs.artifacts
    return ok(await kept.list(run=run, session=session, path=path, every=every, limit=limit, before=before))


@router.get("/artifacts/{artifactId}")
async def lineage(name: ArtifactId, caller: Who) -> Response:
    """The id may be cut short."""
    return ok(await _found(caller.runs.artifacts.lineage(name)))
