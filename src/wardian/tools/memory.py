"""The model's memory. A change carries its call's key, so a repeat after a crash finds it made; undo reverses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from wardian.core.failures import Failure, UsageError
from wardian.gate.context import Context
from wardian.gate.tool import builtin

if TYPE_CHECKING:  # Most runs never use these.
    from wardian.memory.memory import Memory
    from wardian.memory.recall import Reach
    from wardian.memory.records import Record


@contextmanager
def _opened(ctx: Context) -> Iterator[tuple["Memory", "Reach"]]:
    from wardian.gate.reuse import reused
    from wardian.memory.memory import Memory
    from wardian.memory.recall import Reach

    gate = ctx.gate
    if not (reach := Reach.of(ctx.state.options, ctx.state.agent, ctx.session_id)):
        raise Failure("The user has turned memory off.")
    memory = Memory(gate.log.store, gate.services, gate.config, ctx.state.user, reach.writes[0], reach.profile.provider)
    memory.stored.reuse = partial(reused, ctx, "memory")
    try:
        yield memory, reach
    except UsageError as error:
        raise Failure(str(error)) from None


def _stamp(ctx: Context) -> dict[str, Any]:
    from wardian.memory.records import Source

    source = Source("model", ctx.session_id, ctx.run_id, tuple(ctx.state.holdings.sources))
    return {"key": ctx.idempotency_key, "source": source}


def _report(ctx: Context, record: "Record") -> dict[str, Any]:
    changed = record.key == ctx.idempotency_key
    scope = record.scope if record.scope == ctx.state.options.memory_scope else record.scope.partition(":")[0]
    return {"id": record.id, "revision": record.revision, "changed": changed, "scope": scope}


async def _made_already(ctx: Context, memory: "Memory", reach: "Reach", id: str) -> "Record | None":
    versions = await memory.history(id)
    if made := next((version for version in versions if version.key == ctx.idempotency_key), None):
        return made
    if versions[-1].scope not in reach.reads:
        raise Failure(f"There is no memory {id!r}.")
    if versions[-1].scope not in reach.writes or versions[-1].type not in (reach.profile.types or [versions[-1].type]):
        raise Failure(f"This session may read memory {id}, but not change it.")
    return None


async def _take_back(ctx: Context, result: dict[str, Any] | None) -> None:
    if not (result and result["changed"]):
        return
    with _opened(ctx) as (memory, _):
        if not (versions := await memory.provider.history(memory.user, result["id"])):
            return  # It has been erased.
        made, latest = versions[result["revision"] - 1], versions[-1]
        # Undoing the run's later changes has added revisions, so the fields are compared.
        if replace(latest, revision=made.revision, updated=made.updated, reason=made.reason, key=made.key) != made:
            raise Failure("it has been changed since")
        before = versions[made.revision - 2] if made.revision > 1 else replace(made, status="deleted")
        await memory.supersede(latest, replace(before, reason="undone", key=None))


@builtin("idempotent", compensate=_take_back)
async def memory_add(ctx: Context, content: str, replaces: str | None = None) -> dict[str, Any]:
    """Remember a fact for later sessions; replaces is an outdated memory's id."""
    with _opened(ctx) as (memory, reach):
        if replaces:
            made = await _made_already(ctx, memory, reach, replaces)
            return _report(ctx, made or await memory.update(replaces, content=content, **_stamp(ctx)))
        types = reach.profile.read_types or reach.profile.types or ("semantic",)
        allowed = [kind for kind in types if kind in (reach.profile.types or types)] or reach.profile.types
        kind = "semantic" if "semantic" in allowed else allowed[0]
        return _report(ctx, await memory.add(content, type=kind, **_stamp(ctx)))


@builtin("idempotent", compensate=_take_back)
async def memory_delete(ctx: Context, id: str) -> dict[str, Any]:
    """Forget one."""
    with _opened(ctx) as (memory, reach):
        return _report(ctx, await _made_already(ctx, memory, reach, id) or await memory.delete(id, **_stamp(ctx)))


@builtin("read")
async def memory_search(ctx: Context, query: str) -> dict[str, Any]:
    """Find memories."""
    with _opened(ctx) as (memory, reach):
        notes: list[str] = []
        memory.stored.tell = notes.append
        records = [hit.record for hit in await reach.search(memory, query)]
    for place in (place for record in records for place in record.source.read):
        ctx.read_from(place)
    found = [{"id": record.id, "content": record.content, "saved": record.origin} for record in records]
    return {"memories": found} | ({"note": " ".join(notes)} if notes else {})


TOOLS = {tool.name: tool for tool in (memory_add, memory_search, memory_delete)}
