"""The page's files, and runs and artifacts in the form in which it draws them."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Response

from wardian.core import events as ev
from wardian.core.failures import Failure, UsageError
from wardian.runtime.records.spending import cost_of
from wardian.server.callers import Caller
from wardian.server.http import KEEP_ALIVE, EventStream, Id, PathId, Refusal, RunId, SessionId, frame, ok
from wardian.server.routes.files import ArtifactId, artifact_view, find_artifact
from wardian.server.routes.models import offered
from wardian.server.routes.workflows import agent_for
from wardian.server.routing import Who, routes
from wardian.server.views import View, run_view, usage_view
from wardian.server.web.timeline import Timeline, graph, said
from wardian.store.store import RunInfo

TURNS = 20
MAX_PREVIEW_BYTES = 32 << 20
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {"Content-Security-Policy": POLICY, "Cache-Control": "no-cache", "Cross-Origin-Opener-Policy": "same-origin"}
# Not the system's table, which may give .js a type that browsers refuse for modules.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _TYPES}

page = APIRouter(include_in_schema=False)
router = routes("chat", "/web")
router.include_in_schema = False


@page.get("/")
async def index() -> Response:
    return await static("index.html")


@page.get("/web/{name}")
async def static(name: str) -> Response:
    if not (path := _FILES.get(name)):
        raise Refusal(404, "The page has no such file.")
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_TYPES[path.suffix])


@router.get("/agent")
async def agent(caller: Who) -> Response:
    """With what else the caller may choose."""
    process, models = caller.runs.app.spec.process, []
    with suppress(UsageError):  # A model that is misnamed is reported when it is used.
        models = await offered(caller)
    packs = [*await caller.server.shelf.packs()] if caller.may("workflows:write") else []
    return ok({"graph": process and graph(process), "models": models, "packs": packs})


@router.get("/packs/{name}")
async def pack(name: PathId, caller: Who) -> Response:
    process = (await agent_for(caller, caller.runs.app, name)).spec.process
    return ok({"graph": process and graph(process)})


async def _standing(caller: Caller, timeline: Timeline) -> View:
    """Beside the items. A run is not shown as finished before its last item has been."""
    store, info, state = caller.store, timeline.info, timeline.state
    run = await run_view(store, now := (await store.runs("id = ?", info.id) or [info])[0])
    if not timeline.ended and run["status"] in ("completed", "failed", "cancelled"):
        run |= {"status": "running", "output": None, "error": None}
    if state and state.run and state.run.id == info.id:  # The row has these only as of the last change of status.
        run |= {"steps": state.run.steps, "usage": usage_view(state.run.usage)}
    files = await caller.runs.artifacts.list(run=info.id)
    view: View = {"run": run, "files": [artifact_view(file) for file in reversed(files)]}
    view["stalled"] = await caller.server.stalled(now)
    if state and state.agent.process and state.run and state.run.flow:
        view |= {"graph": graph(state.agent.process), "path": list(state.run.flow.path)}
    return view | ({"cost": await cost_of(store, info)} if state and timeline.ended else {})


async def _traced(caller: Caller, info: RunInfo) -> Timeline:
    return Timeline(caller.store, info, (await caller.store.fold(info.session, before=info.first_seq))[0])


async def _whole(caller: Caller, timeline: Timeline) -> View:
    async for stored in caller.store.run_events(timeline.info):
        await timeline.take(stored)
    return {"items": await timeline.changes()} | await _standing(caller, timeline)


@router.get("/runs/{runId}")
async def get_run(run: RunId, caller: Who) -> Response:
    return ok(await _whole(caller, await _traced(caller, await caller.run(run))))


@router.get("/sessions/{sessionId}")
async def get_turns(session: SessionId, caller: Who, before: Annotated[Id | None, Query()] = None) -> Response:
    """The latest runs, or those `before` one, oldest first."""
    last = await caller.run(before) if before else None
    found = await caller.runs.listed(await caller.session(session), limit=TURNS + 1, last=last)
    views = [await _whole(caller, Timeline(caller.store, info)) for info in reversed(found[:TURNS])]
    state = (await caller.store.fold(session))[0]
    chosen = {"model": state.options.model, "pack": state.agent.process and state.agent.process.pack}
    return ok({"views": views, "more": len(found) > TURNS, "chosen": chosen})


@router.get("/runs/{runId}/stream", response_class=EventStream)
async def stream_run(run: RunId, caller: Who) -> Response:
    return EventStream(_changes(caller, await _traced(caller, await caller.run(run))))


async def _changes(caller: Caller, timeline: Timeline) -> AsyncGenerator[bytes, None]:
    """The whole view, then the items and fields that have changed."""
    sent, draft = View(), ""
    async with aclosing(caller.server.live.follow(timeline.info.session, timeline.info.id, patient=True)) as batches:
        try:
            async for info, batch in batches:
                began = time.monotonic()
                for each in batch:
                    if isinstance(each, ev.Stored):
                        await timeline.take(each)
                        draft = "" if isinstance(each.event, ev.ModelReplied | ev.RunFinished) else draft
                    elif each.kind != "reasoning":
                        draft = draft + each.text if each.kind == "text" else ""
                if not info:
                    yield KEEP_ALIVE
                    continue
                now = await _standing(caller, timeline) | {"draft": await said(draft)}
                changed = {name: value for name, value in now.items() if name not in sent or sent[name] != value}
                sent = now
                yield frame(changed | {"items": await timeline.changes()})
                if not timeline.ended:  # A long draft is parsed less often, so a watcher's share of the CPU is bounded.
                    await asyncio.sleep(min(2, max(0.05, 5 * (time.monotonic() - began))))
        except Refusal:
            return  # The server is stopping, or the run is deleted. The page finds out which when it reconnects.


@router.get("/files/{artifactId}")
async def preview(name: ArtifactId, caller: Who) -> Response:
    file = await find_artifact(caller, name)
    try:
        if file.size > MAX_PREVIEW_BYTES:
            raise Failure(f"It is over {MAX_PREVIEW_BYTES >> 20} MB.")
        data, children = await caller.runs.artifacts.read(file.id), caller.server.resources.children
        shown = await children.call(caller.user, "wardian.server.web.preview:preview", data, file.name, seconds=30)
    except Failure as failure:
        shown = {"problem": str(failure)}
    return ok({"file": artifact_view(file), "shown": shown})
