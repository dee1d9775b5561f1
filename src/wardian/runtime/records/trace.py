"""A run's events for people and scripts, with what can be derived from them."""

from collections.abc import AsyncIterator
from itertools import pairwise
from typing import Any

import msgspec

from wardian.core import events as ev
from wardian.core.fold import apply
from wardian.core.fsm import Phase
from wardian.core.journal import Entry
from wardian.core.state import State
from wardian.store.store import RunInfo, Store

Line = dict[str, Any]


def _line(stored: ev.Stored) -> Line:
    fields = msgspec.to_builtins(stored.event)
    return {"seq": stored.seq, "at": stored.at, "type": fields.pop("type"), **fields}


def _effect(seq: int, entry: Entry) -> Line:
    outcome = "started" if not entry.done else "failed" if entry.error is not None else "completed"
    fields = {
        "address": entry.address, "tool": entry.tool, "effect": entry.effect, "call": entry.shown,
        "ms": entry.done and entry.at - entry.began_at, "attempts": entry.attempts, "approved_by": entry.approved_by,
        "error": entry.error, "reused": entry.took, "paths": [change.path for change in entry.changes],
    }  # fmt: skip
    return {"seq": seq, "at": entry.began_at, "type": f"effect.{outcome}"} | {k: v for k, v in fields.items() if v}


def _cache(stored: ev.Stored, reply: ev.ModelReplied) -> Line:
    hit = reply.usage.cached_tokens
    fields = {"hit_tokens": hit, "miss_tokens": max(0, reply.usage.input_tokens - hit)}
    hashes = dict(zip(("prefix_hash", "request_hash"), reply.prefix, strict=False))
    return {"seq": stored.seq, "at": stored.at, "type": "model.cache", **hashes, **fields}


class Tracer:
    """Turns each event into its lines. `state` is the one before the first, and follows along."""

    def __init__(self, store: Store, session: str, state: State) -> None:
        self._store, self._session, self.state = store, session, state

    async def effects(self, seq: int, call: int) -> list[Line]:
        return [_effect(seq, entry) for entry in await self._store.journal(self._session, call, call)]

    async def lines(self, stored: ev.Stored) -> list[Line]:
        """Derived lines (`fsm.state.entered`, `*.cache*`, `effect.*`) carry the `seq` of the event beside them."""
        event, run = stored.event, self.state.unfinished
        lines, place = [], {"seq": stored.seq, "at": stored.at}
        if isinstance(event, ev.CallFinished):
            lines += await self.effects(stored.seq, event.call)
            lines += [place | {"type": "tool.policy.checked"} | msgspec.structs.asdict(each) for each in event.verdicts]
        lines.append(_line(stored))
        if isinstance(event, ev.ModelReplied):
            served = ("miss", "write") if event.cache == "write" else (event.cache,)
            lines += [place | {"type": f"llm.cache.{step}"} for step in served if step]
            lines += [_cache(stored, event)] if event.paid else []
        path = (run.phase if run else Phase.IDLE, *apply(self.state, event, stored.at))
        entered = place | {"type": "fsm.state.entered"}
        return lines + [entered | {"from": old, "state": new} for old, new in pairwise(path)]


async def events_of(store: Store, run: RunInfo, derived: bool) -> AsyncIterator[Line]:
    tracer = Tracer(store, run.session, (await store.fold(run.session, before=run.first_seq))[0])
    async for stored in store.run_events(run):
        for line in await tracer.lines(stored) if derived else [_line(stored)]:
            yield line
    for call in tracer.state.run.calls if derived and tracer.state.run else ():
        for line in await tracer.effects(stored.seq, call.request.id) if not call.result else ():
            yield line
