"""Sessions: their commands and messages, and the same again as hypha's temporary and saved conversations."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import Query, Response
from pydantic import AwareDatetime, Field

from wardian.cache.caches import Caches
from wardian.core import events as ev
from wardian.core.mail import Start
from wardian.core.values import encode
from wardian.runtime.app import App
from wardian.runtime.driving import inbox, turns
from wardian.runtime.users import own_folder
from wardian.server.callers import Caller
from wardian.server.http import Body, Id, Line, Refusal, SessionId, iso, ok
from wardian.server.routes.files import workspace
from wardian.server.routes.workflows import agent_for
from wardian.server.routing import RequiredKey, Who, routes
from wardian.server.views import View, status_of
from wardian.store import contents
from wardian.store.store import RunInfo, Store, now_ms
from wardian.store.upkeep import delete_session
from wardian.store.workspaces import Workspace, workspaces

T = TypeVar("T")
router = routes("chat")
Budget = Annotated[int, Field(ge=1, le=2**31)] | None
Limit = Annotated[int, Query(ge=1, le=1000)]
Page = Annotated[int, Query(ge=1, le=100_000)]
PageSize = Annotated[int, Query(ge=1, le=200, alias="pageSize")]
Words = Annotated[str, Query(min_length=1, max_length=200)]
_LAST_OF_SESSION = """
    NOT EXISTS (SELECT 1 FROM runs l WHERE l.session = runs.session AND (l.started, l.n) > (runs.started, runs.n))
"""
_ARCHIVED = "SELECT session FROM conversations WHERE user_id = ? AND archived = 1"


class Said(Body):
    role: Literal["system", "user", "assistant"]
    content: str


class Budgets(Body):
    iterations: Budget = None
    model_calls: Budget = None
    tool_calls: Budget = Field(default=None, description="Counted as replies that call tools.")
    total_tokens: Budget = None


class React(Body):
    messages: list[Said] = Field(min_length=1)
    model_alias: Line | None = None
    system_prompt: str | None = None
    deadline_at: AwareDatetime | None = Field(None, description="The time until then becomes the run's working time.")
    budget: Budgets = Budgets()


class Reference(Body):
    id: Line
    version: Line | None = None


class StartRun(Body):
    input: Any = None
    agent_id: Line | None = None
    workflow_ref: Line | Reference | None = None
    domain_pack: dict[str, Any] | None = None
    metadata: dict[str, Any] = Field({})
    react: React | None = None


def _request(react: React) -> tuple[str, str, dict[str, Any]]:
    """The prompt, the instructions and the settings."""
    turns = [said for said in react.messages if said.role != "system"]
    if not turns or turns[-1].role != "user":
        raise Refusal(400, "react.messages must end with the user's.")
    earlier = "".join(f"{said.role}: {said.content}\n\n" for said in turns[:-1])
    system = [react.system_prompt, *(said.content for said in react.messages if said.role == "system")]
    budget, seconds = react.budget, react.deadline_at.timestamp() - now_ms() / 1000 if react.deadline_at else None
    if seconds is not None and seconds <= 0:
        raise Refusal(400, "react.deadlineAt has passed.")
    steps = [budget.model_calls, *(count and count + 1 for count in (budget.iterations, budget.tool_calls))]
    most = {"max_steps": min(filter(None, steps), default=None), "max_tokens": budget.total_tokens, "max_time": seconds}
    return (earlier and f"[Earlier]\n{earlier}[Now]\n") + turns[-1].content, "\n\n".join(filter(None, system)), most


async def _with_workflow(caller: Caller, app: App, body: StartRun) -> App:
    served, wanted = app.spec.process, body.workflow_ref
    workflow, version = (wanted.id, wanted.version) if isinstance(wanted, Reference) else (wanted, None)
    if body.domain_pack is not None:
        return await agent_for(caller, app, body.domain_pack, workflow=workflow)
    if workflow and workflow != (served and served.workflow):
        return await agent_for(caller, app, workflow, version)
    return app


@router.post("/runtime/sessions/{sessionId}/commands/start-run", status_code=202)
async def start_run(session: SessionId, body: StartRun, key: RequiredKey, caller: Who) -> Response:
    """Put a run in line. It is on disk by the answer, and starts when the session's earlier runs have finished."""
    await caller.session(session, new=True)
    if body.react:
        prompt, instructions, settings = _request(body.react)
        settings["model"] = caller.model(body.react.model_alias)
    elif body.input is None:
        raise Refusal(400, "Give input, or react.messages.")
    else:
        prompt, instructions, settings = body.input, "", {}
    async with caller.starting(body.agent_id, instructions, **settings) as runs:
        runs = replace(runs, app=await _with_workflow(caller, runs.app, body), patient=True)
        if not isinstance(prompt, str) or (runs.app.spec.process and not body.react):
            prompt = encode(prompt).decode()
        posted = await runs.start(prompt, session, key, metadata=body.metadata)
    return ok(next(each for each in await _commands(caller, session) if each["runId"] == posted.run_id), 202)


async def _commands(caller: Caller, session: str) -> list[View]:
    """Letters are read first, since each becomes a run."""
    letters = await caller.store.mail.letters("session = ? AND box = 'in' AND state != 'done'", session)
    begun = await caller.store.runs("session = ?", session)
    found = {info.id: {"status": "applied", "completedAt": iso(info.started)} for info in reversed(begun)}
    for letter in sorted(letters, key=lambda letter: letter.state == "dead"):
        if isinstance(start := inbox.decode(letter.body), Start):
            status = "queued" if letter.state == "queued" else "rejected"
            found.setdefault(start.run, {"status": status, "error": letter.note})
    return [
        {"id": f"cmd_{run[4:]}", "commandType": "start_run", "sessionId": session, "runId": run, "enqueueSequence": n}
        | state
        for n, (run, state) in enumerate(found.items(), 1)
    ]


@router.get("/runtime/sessions/{sessionId}/commands")
async def list_commands(
    session: SessionId,
    caller: Who,
    status: Literal["queued", "applied", "rejected"] | None = None,
    first: Annotated[int, Query(alias="fromSequence", ge=0)] = 0,
    limit: Limit = 100,
) -> Response:
    """The session's starts, in the order in which they are taken."""
    found = await _commands(caller, await caller.session(session))
    return ok([each for each in found if each["enqueueSequence"] >= first and status in (None, each["status"])][:limit])


async def _exchange(caller: Caller, info: RunInfo) -> list[View]:
    """A run's request and its answer."""
    (first,) = [each.event async for each in caller.store.events(info.session, info.first_seq - 1, info.first_seq + 1)]
    assert isinstance(first, ev.RunStarted)
    result, about = await caller.store.result(info.id), {"sessionId": info.session, "runId": info.id}
    answer = result.output if isinstance(result.output, str | None) else encode(result.output).decode()
    asked = {"id": f"{info.id}:request", "role": "user", "content": first.prompt, "timestamp": iso(info.started)}
    answered = {"id": f"{info.id}:answer", "role": "assistant", "content": answer, "timestamp": iso(info.updated)}
    return [each | about | {"status": status_of(info)} for each in (asked, answered) if each["content"] is not None]


async def _messages(caller: Caller, session: str, limit: int) -> list[View]:
    found = await caller.store.runs("session = ? AND kind = 'prompt'", await caller.session(session), limit=limit)
    return [message for info in reversed(found) for message in await _exchange(caller, info)][-limit:]


@router.get("/chat/{sessionId}")
@router.get("/memory/temp/{sessionId}")
async def history(session: SessionId, caller: Who, limit: Limit = 100) -> Response:
    """The last `limit` messages, oldest first."""
    return ok({"sessionId": session, "messages": await _messages(caller, session, limit)})


async def _released(store: Store, session: str) -> None:
    """A run is seen to finish a moment before its owner lets go of the session."""
    with store.watch(f"log:{session}") as change:
        while await store.db.rows("SELECT 1 FROM sessions WHERE id = ? AND owner IS NOT NULL", session):
            if not await turns.changed(change, 1):
                return


async def _forget(caller: Caller, session: str, files: Workspace | None = None) -> None:
    store = caller.store
    if await store.runs("session = ? AND status = 'running'", session) or await store.mail.queued(session, "in"):
        raise Refusal(409, f"Session {session} has a run that is running or in line. Cancel it first.")
    await caller.server.resources.services[Caches].forget(caller.runs.settings.chosen, caller.user)
    await caller.server.observer.catch_up(caller.user)
    await _released(store, session)
    if files:
        await files.delete()
    await delete_session(store, caller.user, session)


async def erase_all(caller: Caller) -> None:
    """It can be done again if it is cut off."""
    store, runs = caller.store, caller.runs
    for (session,) in await store.db.rows("SELECT id FROM sessions WHERE user_id = ?", caller.user):
        for letter in await store.mail.queued(session, "in"):
            await store.mail.withdraw(letter.n)
        for info in await store.runs("session = ?", session, limit=1):
            if not info.finished:
                await runs.cancel(info.id)
                await caller.server.live.rest(session, info.id)
        await _forget(caller, session)
    for each in await workspaces(store, caller.user):
        await Workspace(store, caller.user, each.name).delete()
    await contents.release(store, caller.user)
    await store.blobs.sweep(caller.user)
    # Not memory.list(), which leaves out those that could be restored.
    for (memory,) in await store.db.rows("SELECT id FROM memories WHERE user_id = ?", caller.user):
        await runs.memory.erase(memory)
    await store.db.rows("DELETE FROM memory_indexed WHERE user_id = ?", caller.user)
    shutil.rmtree(own_folder(runs.settings, caller.user), ignore_errors=True)


@router.post("/chat/{sessionId}/clear")
async def clear(session: SessionId, caller: Who) -> Response:
    """Erase the session's runs, grants and messages, and keep its files."""
    await _forget(caller, await caller.session(session))
    return ok({"sessionId": session})


@router.delete("/chat/{sessionId}")
@router.delete("/memory/temp/{sessionId}")
@router.delete("/memory/permanent/{sessionId}")
async def delete(session: SessionId, caller: Who) -> Response:
    """Erase the session, with its files."""
    files = await workspace(caller, await caller.session(session, new=True))
    own = files.name.startswith("ses_")  # Not one that the operator has named for all sessions.
    if not (own and await files.files()):
        await caller.session(session)
    await _forget(caller, session, files if own else None)
    return ok({"sessionId": session})


async def _conversation(caller: Caller, last: RunInfo) -> View:
    db, session = caller.store.db, last.session
    sql = "SELECT title, started FROM runs WHERE session = ? ORDER BY started, n LIMIT 1"
    ((opening, created),) = await db.rows(sql, session)
    sql = "SELECT title, tags, archived FROM conversations WHERE session = ? AND user_id = ?"
    ((title, tags, archived),) = await db.rows(sql, session, caller.user) or [(None, b"[]", 0)]
    return {
        "id": session, "sessionId": session, "agentId": last.agent, "title": title or opening,
        "tags": msgspec.json.decode(tags), "isArchived": bool(archived), "status": status_of(last),
        "lastRunId": last.id, "createdAt": iso(created), "updatedAt": iso(last.updated),
    }  # fmt: skip


async def _scan(caller: Caller, where: str, *values: object, step: int = 100) -> AsyncIterator[RunInfo]:
    """The user's runs, newest first, letting other requests in between pages."""
    after = None
    while found := await caller.store.runs(f"user_id = ? AND {where}", caller.user, *values, limit=step, after=after):
        for info in found:
            yield info
        after = found[-1].started, found[-1].n
        await asyncio.sleep(0)


async def _page(items: AsyncIterator[T], page: int, size: int) -> tuple[list[T], View]:
    found, skip = [], (page - 1) * size
    async for item in items:
        if (skip := skip - 1) < 0:
            found.append(item)
        if len(found) > size:
            break
    return found[:size], {"page": page, "pageSize": size, "hasMore": len(found) > size}


@router.get("/memory/temp")
@router.get("/memory/permanent")
async def list_sessions(
    caller: Who, page: Page = 1, size: PageSize = 20, archived: Annotated[bool, Query(alias="isArchived")] = False
) -> Response:
    """Sessions, by their latest run."""
    where = f"{_LAST_OF_SESSION} AND session {'' if archived else 'NOT'} IN ({_ARCHIVED})"
    found, paging = await _page(_scan(caller, where, caller.user, step=size + 1), page, size)
    return ok({"items": [await _conversation(caller, last) for last in found]} | paging)


@router.get("/memory/permanent/search/conversations")
async def search_sessions(q: Words, caller: Who, page: Page = 1, size: PageSize = 20) -> Response:
    """By title and tags."""
    every = (await _conversation(caller, last) async for last in _scan(caller, _LAST_OF_SESSION))
    matches = (each async for each in every if q.casefold() in " ".join([each["title"], *each["tags"]]).casefold())
    found, paging = await _page(matches, page, size)
    return ok({"items": found} | paging)


@router.get("/memory/permanent/search/messages")
async def search_messages(q: Words, caller: Who, page: Page = 1, size: PageSize = 20) -> Response:
    every = (each async for info in _scan(caller, "kind = 'prompt'") for each in await _exchange(caller, info))
    found, paging = await _page(
        (each async for each in every if q.casefold() in each["content"].casefold()), page, size
    )
    return ok({"items": found} | paging)


@router.get("/memory/permanent/{sessionId}")
async def get_session(session: SessionId, caller: Who) -> Response:
    return ok(await _described(caller, session))


async def _described(caller: Caller, session: str) -> View:
    for last in await caller.store.runs("session = ?", await caller.session(session), limit=1):
        return await _conversation(caller, last)
    raise Refusal(404, f"Session {session} has had no run yet.", "SESSION_NOT_FOUND")


@router.get("/memory/permanent/{sessionId}/messages")
async def session_messages(session: SessionId, caller: Who, limit: Limit = 100) -> Response:
    return ok(await _messages(caller, session, limit))


class Labels(Body):
    title: Line | None = None
    tags: list[Line] | None = Field(None, max_length=50)
    is_archived: bool | None = None


class Saved(Labels):
    session_id: Id
    agent_id: Line | None = None


@router.put("/memory/permanent/{sessionId}")
async def label(session: SessionId, body: Labels, caller: Who) -> Response:
    now = await _described(caller, session) | body.model_dump(by_alias=True, exclude_none=True)
    sql = """
        INSERT INTO conversations VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (session) DO UPDATE SET title = excluded.title, tags = excluded.tags, archived = excluded.archived
    """
    async with caller.store.db.transaction(sync=True):
        await caller.store.db.rows(sql, session, caller.user, now["title"], encode(now["tags"]), int(now["isArchived"]))
    return await get_session(session, caller)


@router.post("/memory/permanent")
async def save(body: Saved, caller: Who) -> Response:
    """Every session is kept anyway, so this only labels one."""
    return await label(body.session_id, body, caller)
