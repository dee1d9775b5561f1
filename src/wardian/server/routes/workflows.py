"""/workflows: the packs of --packs, and those that the owner has posted. Every user may run them."""

import asyncio
import re
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Body as Json
from fastapi import Path, Query, Response
from pydantic import Field

from wardian.core.failures import UsageError, suggest
from wardian.core.values import encode
from wardian.packs.graph import mermaid
from wardian.packs.load import Loaded, open_all
from wardian.runtime.app import App
from wardian.runtime.binding import process_of, with_pack, with_process
from wardian.runtime.settings import Settings
from wardian.runtime.users import changed, check_users
from wardian.server.callers import Caller
from wardian.server.http import Body, Id, Line, Refusal, RunId, ok
from wardian.server.prompts import prompt_home
from wardian.server.routes.history import History
from wardian.server.routes.runs import cancel_run, unbegun
from wardian.server.routing import Admin, Who, routes
from wardian.server.shelf import stored
from wardian.server.views import View, run_view, unbegun_view
from wardian.store.store import RunInfo

router = routes("workflows", "/workflows")
Name = Annotated[Id, Path(description="A pack's id, or ID@VERSION.")]
Version = Annotated[Line | None, Query(description="Default: the highest.")]


def _check(loaded: Loaded, settings: Settings, app: App) -> None:
    pack = loaded.pack
    if not re.fullmatch(r"[^\x00-\x1f\x7f/]{1,200}", f"{pack.id}@{pack.version}"):
        raise UsageError("To be served, a pack's id and version take 199 characters at most, and no slash.")
    choices = [*({"task": task.id} for task in pack.task_schemas), *({"workflow": w.id} for w in pack.workflows)]
    for choice in choices:
        check_users(with_pack(app, loaded, settings, choice), settings)


def from_folder(settings: Settings, app: App) -> dict[str, Loaded]:
    """A pack that could not run keeps the server from starting."""
    packs = open_all(settings["packs"]) if settings["packs"] else {}
    for loaded in packs.values():
        _check(loaded, settings, app)
    return packs


async def _find(caller: Caller, name: str, version: str | None) -> tuple[str, Loaded]:
    packs = await caller.server.shelf.packs()
    for key, loaded in reversed(packs.items()):
        if name in (key, loaded.pack.id) and version in (None, loaded.pack.version):
            return key, loaded
    wanted = f"{name}@{version}" if version else name
    raise Refusal(404, f"There is no workflow {wanted!r}. {suggest(wanted, packs)}", "WORKFLOW_NOT_FOUND")


async def agent_for(
    caller: Caller, app: App, pack: str | dict[str, Any], version: str | None = None, **choose: str | None
) -> App:
    """`app` following a served pack, or one that the caller has sent."""
    caller.need("workflows:write")
    if isinstance(pack, dict):
        return await _with_sent(caller, app, pack, choose)
    whole = caller.runs.app  # With the tools that only served packs have.
    whole = replace(whole, spec=msgspec.structs.replace(whole.spec, instructions=app.spec.instructions))
    return await _with_served(caller, whole, pack, version, choose)


async def _with_sent(caller: Caller, app: App, pack: dict[str, Any], choose: dict[str, str | None]) -> App:
    if (served := app.spec.process) and not caller.may("admin"):
        raise Refusal(403, f"This server follows the pack {served.pack}, and no other.")
    settings = changed(caller.runs.settings)
    settings.home = prompt_home(caller)
    app = await asyncio.to_thread(with_pack, app, pack, settings, choose)
    assert app.spec.process
    if any(app.spec.process.servers.values()):
        raise Refusal(403, "A pack that is sent may name the server's MCP servers, but give no command or URL.")
    check_users(app, settings)
    return app


async def _with_served(caller: Caller, app: App, name: str, version: str | None, choose: dict[str, str | None]) -> App:
    """The pack's prompts and skills are the operator's. Its tools and servers must be ones that this user has."""
    loaded, operator, settings = (await _find(caller, name, version))[1], caller.server.settings, caller.runs.settings
    guest = settings.chosen.get("guest")
    try:
        process = await asyncio.to_thread(process_of, loaded, operator, choose)
    except UsageError as error:
        if guest and any(str(folder) in str(error) for folder in (operator.home, operator["skills_dir"], loaded.path)):
            raise Refusal(409, f"The pack {name} lacks one of its files. Tell the server's owner.") from None
        raise
    shared = (operator["share"] or "").replace(",", " ").split()
    for server in sorted(process.servers.keys() - shared) if guest else ():
        raise Refusal(403, f"The pack {name} uses the MCP server {server}. The owner can add that to --share.")
    check_users(bound := with_process(app, process, settings), operator)
    return bound


def _described(loaded: Loaded) -> View:
    """Not the pack itself, which may hold commands and addresses."""
    pack = loaded.pack
    outputs = {contract.id: contract.schema for contract in pack.output_contracts}
    tasks = [
        {"id": task.id, "inputSchema": task.input_schema, "outputSchema": outputs[task.output_contract_ref]}
        for task in pack.task_schemas
    ]
    workflows = [
        {
            "id": each.id, "initialState": each.initial_state, "terminalStates": each.terminal_states,
            "stages": [{"id": state.id, "goal": state.goal} for state in each.states],
            "transitions": each.transitions, "mermaid": mermaid(each),
        }
        for each in pack.workflows
    ]  # fmt: skip
    about = {"name": pack.id, "version": pack.version, "title": pack.name, "description": pack.description}
    return about | {"source": "file" if loaded.path else "posted", "tasks": tasks, "workflows": workflows}


@router.get("")
async def list_workflows(caller: Who) -> Response:
    return ok([_described(loaded) for loaded in (await caller.server.shelf.packs()).values()])


@router.post("", status_code=201)
async def add_workflow(pack: Annotated[dict[str, Any], Json(description="A domain pack.")], caller: Admin) -> Response:
    """A version never changes: give another, or delete that one first."""
    server, body = caller.server, encode(pack)
    loaded = await asyncio.to_thread(stored, body)
    await asyncio.to_thread(_check, loaded, server.settings, server.app)
    key = f"{loaded.pack.id}@{loaded.pack.version}"
    sql = "INSERT INTO packs VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING body"
    async with caller.store.db.transaction(sync=True):
        ((kept,),) = await caller.store.db.rows(sql, key, body)
        if key in server.shelf.from_files or stored(kept).pack != loaded.pack:
            raise Refusal(409, f"There is a {key} already. Give this one another version.")
    return ok(_described(loaded), 201)


@router.get("/{name}")
async def get_workflow(name: Name, caller: Who, version: Version = None) -> Response:
    return ok(_described((await _find(caller, name, version))[1]))


@router.delete("/{name}")
async def delete_workflow(name: Name, caller: Admin, version: Version = None) -> Response:
    """One version. Runs that have begun carry on, since each holds its own copy."""
    key, loaded = await _find(caller, name, version)
    if loaded.path:
        raise Refusal(409, f"{key} comes from --packs. Remove its file, and start the server again.")
    async with caller.store.db.transaction(sync=True):
        await caller.store.db.rows("DELETE FROM packs WHERE name = ?", key)
    return ok({"name": loaded.pack.id, "version": loaded.pack.version})


class Context(Body):
    session_id: Id | None = None
    variables: dict[str, Any] | None = Field(default=None, description="The task's input, in place of `input`.")
    metadata: dict[str, Any] = Field(default={})
    messages: list[Any] = Field(default=[], description="They join the task's input, as `messages`.")


class Execution(Body):
    input: Any = None
    version: Line | None = None
    task: Line | None = None
    workflow: Line | None = None
    profiles: dict[Literal["session", "memory", "context", "reasoning", "tool", "mcp"], Line] = Field({})
    model: Line | None = None
    context: Context = Context()
    wait: bool = Field(True, description="False answers at once, with the ids.")


def task_input(given: Any, messages: list[Any]) -> str:
    given = {} if given is None else given
    if messages and (not isinstance(given, dict) or "messages" in given):
        raise Refusal(400, "The messages join the input as `messages`, so it must be an object without that key.")
    return encode(given | {"messages": messages} if messages else given).decode()


async def _execution(caller: Caller, info: RunInfo) -> View:
    if not (flow := (await History.of(caller.store, info)).run.flow):
        raise Refusal(404, f"Run {info.id} follows no workflow.", "EXECUTION_NOT_FOUND")
    where = {"runId": info.id, "currentStage": flow.stage, "stagePath": flow.path, "variables": flow.variables}
    return await run_view(caller.store, info) | where


@router.post("/{name}/execute")
async def execute_workflow(name: Name, body: Execution, caller: Who) -> Response:
    """Answers when the run has ended, well or not, or with 202 when it has to wait."""
    context = body.context
    if body.input is not None and context.variables is not None:
        raise Refusal(400, "Give input or context.variables, not both.")
    text = task_input(context.variables if body.input is None else body.input, context.messages)
    session = context.session_id and await caller.session(context.session_id, new=True)
    chosen = {f"{kind}_profile": profile for kind, profile in body.profiles.items()}
    async with caller.starting(model=caller.model(body.model)) as runs:
        app = await agent_for(caller, runs.app, name, body.version, task=body.task, workflow=body.workflow, **chosen)
        posted = await replace(runs, app=app).start(text, session, caller.key, metadata=context.metadata)
    caller.touched, ids = posted.session_id, {"runId": posted.run_id, "sessionId": posted.session_id}
    if not body.wait:
        return ok({"id": posted.run_id, "status": "queued"} | ids, 202)
    info = await caller.server.live.rest(posted.session_id, posted.run_id)
    return ok(await _execution(caller, info), 200 if info.finished else 202, runId=info.id)


@router.get("/executions/{runId}")
async def get_execution(run: RunId, caller: Who) -> Response:
    if (waiting := await unbegun(caller, run)) and waiting[1].agent.process:
        return ok(unbegun_view(caller.user, *waiting) | {"runId": run})
    return ok(await _execution(caller, await caller.run(run)))


@router.post("/executions/{runId}/cancel")
async def cancel_execution(run: RunId, caller: Who) -> Response:
    await get_execution(run, caller)
    await cancel_run(run, caller)
    return await get_execution(run, caller)
