"""/terminal: what `wardian --server` looks up. Records are sent as the command line has them, and nothing changes."""

from collections.abc import Awaitable
from typing import Annotated, TypeVar

from fastapi import Query, Response

from wardian.core.failures import UsageError
from wardian.server.http import Id, Line, Refusal, RunId, SessionId, ok
from wardian.server.routes.files import ArtifactId
from wardian.server.routes.runs import Position
from wardian.server.routes.sessions import Limit
from wardian.server.routing import Who, routes
from wardian.server.views import task_view

T = TypeVar("T")
router = routes("chat", "/terminal")


async def _found(lookup: Awaitable[T]) -> T:
    try:
        return await lookup
    except UsageError as error:
        raise Refusal(404, str(error)) from None


@router.get("/runs")
async def list_runs(
    caller: Who,
    session: Annotated[Id | None, Query(alias="sessionId")] = None,
    requests: bool = False,
    limit: Limit = 100,
    before: Annotated[Id | None, Query(description="The last id of the page before.")] = None,
) -> Response:
    return ok(await caller.runs.listed(session, requests, limit, await caller.run(before) if before else None))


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
