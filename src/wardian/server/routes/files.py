"""A session's files, and the artifacts that runs have written."""

import posixpath
from typing import Annotated
from urllib.parse import quote

from fastapi import Path, Query, Request, Response

from wardian.core import places
from wardian.core.failures import UsageError
from wardian.core.state import State
from wardian.core.values import encode
from wardian.models import images
from wardian.runtime.runs import MAX_INPUT_BYTES
from wardian.runtime.users import workspace_of
from wardian.server.callers import Caller
from wardian.server.http import Id, Refusal, SessionId, iso, ok
from wardian.server.routing import Who, routes
from wardian.server.views import View
from wardian.store.artifacts import Artifact
from wardian.store.store import Damaged
from wardian.store.workspaces import Workspace, clean

router = routes("chat")
FilePath = Annotated[str, Path(min_length=1, max_length=1024)]
ArtifactId = Annotated[Id, Path(alias="artifactId")]
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class Download(Response):
    """Never drawn by a browser, whatever it holds."""

    media_type = "application/octet-stream"

    def __init__(self, content: bytes, name: str, status_code: int = 200) -> None:
        super().__init__(content, status_code, {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"})


async def workspace(caller: Caller, session: str) -> Workspace:
    """Under --base-dir, runs do not work in it, and it only holds uploads."""
    named = caller.runs.settings["base_dir"]
    if places.in_workspace(named):
        return Workspace(caller.store, caller.user, places.split(named)[0])
    try:
        state = (await caller.store.fold(session))[0]
    except Damaged:  # Its files can still be fetched and deleted.
        state = State()
    return Workspace(caller.store, caller.user, workspace_of(session, state))


async def with_files(
    caller: Caller, session: str | None, message: str, paths: list[str], *, pack: bool = False
) -> tuple[str, list[tuple[str, bytes]]]:
    """The prompt, and what to attach: images, all for a pack, whose input is JSON, and all under --base-dir."""
    if not paths:
        return message, []
    if not session:
        raise Refusal(400, "attachments needs the sessionId to which they were uploaded.")
    files, folder = await workspace(caller, session), caller.runs.settings["base_dir"]
    every = pack or caller.runs.app.spec.process or (folder and not places.in_workspace(folder))
    named, attached, room = [], [], MAX_INPUT_BYTES
    for path in dict.fromkeys(map(clean, paths)):
        if (room := room - len(data := await files.read(path))) < 0:
            raise Refusal(413, f"Attachments may take {MAX_INPUT_BYTES >> 20} MB. Name the files in your message.")
        if every or images.media_type(data):
            attached.append((path, data))
        else:
            named.append(encode(path).decode())
    return message + (f"\n\n[Uploaded to your folder: {', '.join(named)}]" if named else ""), attached


@router.put("/runtime/sessions/{sessionId}/files/{path:path}", openapi_extra={"requestBody": {"content": _BYTES}})
async def upload(session: SessionId, path: FilePath, request: Request, caller: Who) -> Response:
    """The body is the file. The session need not exist yet."""
    files, data = await workspace(caller, await caller.session(session, new=True)), await request.body()
    await caller.server.limits.check_space(caller.user, len(data))
    node = await files.write(path, data)
    return ok({"path": node.path, "size": node.size, "contentHash": f"sha256:{node.hash}"})


@router.get("/runtime/sessions/{sessionId}/files")
async def list_files(session: SessionId, caller: Who) -> Response:
    nodes = await (await workspace(caller, await caller.session(session, new=True))).files()
    return ok([{"path": n.path, "size": n.size, "updatedAt": iso(n.modified)} for n in nodes if not n.is_folder])


async def _holding(caller: Caller, session: str, path: str) -> Workspace:
    files = await workspace(caller, await caller.session(session, new=True))
    if not (node := await files.node(path)) or node.is_folder:
        raise Refusal(404, f"The session has no file {path!r}.")
    return files


@router.get("/runtime/sessions/{sessionId}/files/{path:path}", response_class=Download)
async def download(session: SessionId, path: FilePath, caller: Who) -> Response:
    return Download(await (await _holding(caller, session, path)).read(path), posixpath.basename(path))


@router.delete("/runtime/sessions/{sessionId}/files/{path:path}")
async def delete_file(session: SessionId, path: FilePath, caller: Who) -> Response:
    await (await _holding(caller, session, path)).remove(path)
    return ok()


def artifact_view(artifact: Artifact) -> View:
    return {
        "id": artifact.id, "name": artifact.name, "path": artifact.path, "versionNumber": artifact.version,
        "mimeType": artifact.media_type, "sizeBytes": artifact.size, "contentHash": f"sha256:{artifact.hash}",
        "sessionId": artifact.session, "runId": artifact.run, "status": artifact.status,
        "createdAt": iso(artifact.created),
        "retention": {"expiresAt": iso(artifact.keep_until), "legalHold": artifact.held},
    }  # fmt: skip


async def find_artifact(caller: Caller, name: str) -> Artifact:
    try:
        if (found := await caller.runs.artifacts.get(name)).id == name:
            return found
    except UsageError:
        pass
    raise Refusal(404, f"There is no artifact {name!r}.")


@router.get("/artifacts")
async def list_artifacts(
    caller: Who,
    run: Annotated[Id | None, Query(alias="runId")] = None,
    session: Annotated[Id | None, Query(alias="sessionId")] = None,
    versions: Annotated[bool, Query(description="Every version, not only what each run left.")] = False,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[Id | None, Query(description="The last id of the page before.")] = None,
) -> Response:
    """Newest first."""
    last = (await find_artifact(caller, before)).n if before else None
    found = await caller.runs.artifacts.list(run=run, session=session, every=versions, limit=limit, before=last)
    return ok([artifact_view(artifact) for artifact in found])


@router.get("/artifacts/{artifactId}")
async def get_artifact(name: ArtifactId, caller: Who) -> Response:
    """With what it was made from."""
    made = await caller.runs.artifacts.lineage((await find_artifact(caller, name)).id)
    provenance = {"tool": made.artifact.tool, "code": made.code, "inputs": made.inputs, "sources": made.sources}
    return ok(artifact_view(made.artifact) | {"previousVersionId": made.previous, "provenance": provenance})


@router.get("/artifacts/{artifactId}/content", response_class=Download)
async def artifact_content(name: ArtifactId, caller: Who) -> Response:
    artifact = await find_artifact(caller, name)
    return Download(await caller.runs.artifacts.read(artifact.id), artifact.name)


@router.delete("/artifacts/{artifactId}")
async def delete_artifact(name: ArtifactId, caller: Who) -> Response:
    await caller.runs.artifacts.delete((await find_artifact(caller, name)).id)
    return ok()
