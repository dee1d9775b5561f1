"""/memory/records: what is remembered between sessions."""

from collections.abc import Awaitable
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import Path, Query, Response
from pydantic import Field

from wardian.core.options import SCOPE_PATTERN
from wardian.memory.records import MAX_CHARACTERS, Conflict, Mode, NotFound, Record, Type
from wardian.server.callers import Caller
from wardian.server.http import Body, Id, Line, Refusal, iso, ok
from wardian.server.routing import Who, routes
from wardian.server.views import View

T = TypeVar("T")
router = routes("memory", "/memory/records")
MemoryId = Annotated[Id, Path(alias="memoryId")]
MemoryScope = Annotated[str, Field(max_length=200, pattern=SCOPE_PATTERN.replace(r"\A", "^").replace(r"\Z", "$"))]
Limit = Annotated[int, Query(ge=1, le=1000)]
Share = Annotated[float, Field(ge=0, le=1)]
Content = Annotated[str, Field(min_length=1, max_length=MAX_CHARACTERS)]
Revision = Annotated[int, Field(ge=1, le=2**31)]
Scopes = Annotated[list[Line] | None, Query(alias="scope")]
Types = Annotated[list[Type] | None, Query(alias="type")]
Tags = Annotated[list[Line] | None, Query(alias="tag")]


async def _done(work: Awaitable[T]) -> T:
    try:
        return await work
    except NotFound as error:
        raise Refusal(404, f"{str(error).partition('. `')[0]}.", "MEMORY_NOT_FOUND") from None
    except Conflict as error:
        raise Refusal(409, str(error), "MEMORY_CONFLICT") from None


def _view(record: Record) -> View:
    fields = msgspec.structs.asdict(record)
    return fields | {f"{name}At": iso(fields[name]) for name in ("created", "updated", "expires")}


async def _written(caller: Caller, work: Awaitable[Record], status: int = 200) -> Response:
    """An answer that is kept for its Idempotency-Key is erased with the memory."""
    record = await _done(work)
    caller.touched = record.id
    return ok(_view(record), status)


class Relation(Body):
    target: Id
    type: Line = "related"


class Fields(Body):
    type: Type = "semantic"
    scope: Line = Field("user", description="user, agent:NAME, session:ID or a memoryScope. Default: the agent's.")
    tags: list[Line] = Field([], max_length=100)
    relations: list[Relation] = Field([], max_length=100)
    importance: Share = 0.5
    confidence: Share = 1
    immutable: bool = False
    metadata: dict[str, Any] = Field({})
    ttl: float | None = Field(None, gt=0, lt=1e11, description="Seconds until it is erased, or null for never.")


class New(Fields):
    content: Content


class Change(Fields):
    """Only the fields that are sent change."""

    expected_revision: Revision
    content: Content = ""
    reason: str = Field("", max_length=10_000)


@router.post("", status_code=201)
async def add_memory(body: New, caller: Who) -> Response:
    """What is there already is not added again."""
    await caller.server.limits.check_stored(caller.user)
    return await _written(caller, caller.runs.memory.add(key=caller.key, **body.model_dump(exclude_unset=True)), 201)


@router.get("")
async def list_memories(
    caller: Who,
    scopes: Scopes = None,
    types: Types = None,
    tags: Tags = None,
    limit: Limit = 100,
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0,
) -> Response:
    """The most recently changed first."""
    memory = caller.runs.memory
    found = await memory.list(limit=limit, offset=offset, scopes=scopes or (), types=types or (), tags=tags or ())
    return ok([*map(_view, found)])


@router.get("/search")
async def search_memories(
    q: Annotated[str, Query(min_length=1, max_length=MAX_CHARACTERS)],
    caller: Who,
    scopes: Scopes = None,
    types: Types = None,
    tags: Tags = None,
    mode: Mode = "hybrid",
    limit: Annotated[int, Query(alias="topK", ge=1, le=1000)] = 10,
    least: Annotated[Share, Query(alias="scoreThreshold")] = 0,
) -> Response:
    """Best first, each with its `score` and the parts of that."""
    hits = await caller.runs.memory.search(
        q, limit=limit, mode=mode, scopes=scopes or (), types=types or (), tags=tags or (), min_score=least
    )
    return ok([_view(hit.record) | {key: getattr(hit, key) for key in hit.__struct_fields__[1:]} for hit in hits])


@router.post("/reindex")
async def reindex_memories(caller: Who) -> Response:
    """Embed every memory that the embedding model has not seen."""
    return ok({"left": await caller.runs.memory.reindex()})


@router.get("/{memoryId}")
async def get_memory(id: MemoryId, caller: Who) -> Response:
    return ok(_view(await _done(caller.runs.memory.get(id))))


@router.get("/{memoryId}/history")
async def memory_history(id: MemoryId, caller: Who) -> Response:
    """Oldest first. A memory that was deleted softly still has one."""
    return ok([*map(_view, await _done(caller.runs.memory.history(id)))])


@router.patch("/{memoryId}")
async def update_memory(id: MemoryId, body: Change, caller: Who) -> Response:
    await caller.server.limits.check_stored(caller.user)
    fields = body.model_dump(exclude_unset=True, exclude={"expected_revision", "reason"})
    if not fields:
        await _done(caller.runs.memory.get(id))
        raise Refusal(400, "There is nothing to change. Send content, or a field such as tags.")
    change = caller.runs.memory.update(id, revision=body.expected_revision, reason=body.reason, **fields)
    return await _written(caller, change)


@router.post("/{memoryId}/restore")
async def restore_memory(id: MemoryId, caller: Who, revision: Annotated[Revision | None, Query()] = None) -> Response:
    """Make an earlier version the latest. Default: the one before it."""
    await caller.server.limits.check_stored(caller.user)
    return await _written(caller, caller.runs.memory.restore(id, revision))


@router.delete("/{memoryId}")
async def delete_memory(
    id: MemoryId,
    caller: Who,
    mode: Literal["soft", "hard"] = "soft",
    revision: Annotated[Revision | None, Query(alias="expectedRevision")] = None,
    reason: Annotated[str, Query(max_length=1000)] = "",
) -> Response:
    """`hard` erases its history too, and names the sessions that still quote it."""
    memory = caller.runs.memory
    if mode == "soft":
        return await _written(caller, memory.delete(id, revision=revision, reason=reason))
    if revision or reason:
        raise Refusal(400, "A hard delete leaves nothing, so it takes no expectedRevision or reason.")
    return ok({"id": id, "status": "erased", "quotedIn": await _done(memory.erase(id))})
