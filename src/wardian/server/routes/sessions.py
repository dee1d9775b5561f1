"""Sessions: their messages, and the same again as hypha's temporary and saved conversations."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, TypeVar

import msgspec
from fastapi import Query, Response
from pydantic import Field

from wardian.cache.caches import Caches
from wardian.core import events as ev
from wardian.core.values import encode
from wardian.runtime.driving import turns
from wardian.runtime.homes import erase_folder
from wardian.server.callers import Caller
from wardian.server.http import Body, Id, Line, Refusal, SessionId, iso, ok
from wardian.server.routes.files import workspace
from wardian.server.routing import Who, routes
from wardian.server.views import View, status_of
from wardian.store import contents, stalls
from wardian.store.store import RunInfo, Store
from wardian.store.upkeep import delete_session
from wardian.store.workspaces import Workspace, workspaces

T = TypeVar("T")
router = routes("chat")
Limit = Annotated[int, Query(ge=1, le=1000)]
Page = Annotated[int, Query(ge=1, le=100_000)]
PageSize = Annotated[int, Query(ge=1, le=200, alias="pageSize")]
Words = Annotated[str, Query(min_length=1, max_length=200)]
_LAST_OF_SESSION = """
    NOT EXISTS (SELECT 1 FROM runs l WHERE l.session = runs.session AND (l.started, l.n) > (runs.started, runs.n))
"""
_ARCHIVED = "SELECT session FROM conversations WHERE user_id = ? AND archived = 1"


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
    busy = await store.runs("session = ? AND status = 'running'", session) or await store.mail.queued(session, "in")
    if busy and not await stalls.explain(store, session):  # A log that cannot be read cannot be cancelled either.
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
                with suppress(Refusal):  # If it is not set aside, the next line refuses.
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
    await erase_folder(store, runs.settings, caller.user)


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
