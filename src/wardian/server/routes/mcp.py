"""/mcp: the operator's MCP servers. A user sees those that --share names."""

import os
from typing import Annotated, Any

from fastapi import Path, Response
from pydantic import Field

from wardian.core.failures import Failure
from wardian.core.values import encode
from wardian.core.workflow.process import Level
from wardian.plugins.mcp import register
from wardian.plugins.mcp.config import Server, digest
from wardian.plugins.mcp.register import Capability
from wardian.server.callers import Caller
from wardian.server.http import Body, Id, Line, Refusal, ok
from wardian.server.routes.tools import invoke
from wardian.server.routing import Admin, Who, routes
from wardian.server.views import View
from wardian.tools.mcp import call_mcp

router = routes("tools", "/mcp")
ServerId = Annotated[Id, Path(alias="serverId")]
Name = Annotated[Line, Path()]
_WRITES = ("write", "external_effect", "irreversible")
_PARTS = {
    "description": "description", "inputSchema": "input_schema", "outputSchema": "output_schema",
    "annotations": "annotations",
}  # fmt: skip


def _configured(caller: Caller) -> dict[str, Any]:
    return dict(caller.runs.settings.chosen.get("mcp_servers", {}))


def _entry(caller: Caller, server: str) -> Any:
    if server not in (servers := _configured(caller)):
        raise Refusal(404, f"There is no MCP server {server!r}.", "MCP_SERVER_NOT_FOUND")
    return servers[server]


def _level(contract: register.Contract) -> str:
    hints = contract.get("annotations", {})
    return "read" if hints.get("readOnlyHint") and not hints.get("destructiveHint") else "external_effect"


def _capability(each: Capability) -> View:
    contract = each.seen or each.approved or {}
    return contract | {
        "id": f"{each.server}.{each.name}", "serverId": each.server, "capabilityId": each.name,
        "capabilityHash": digest(contract), "approvedHash": each.approved and digest(each.approved),
        "driftState": each.state, "sideEffectLevel": "external_effect" if each.distrusted else _level(contract),
    }  # fmt: skip


async def _all(caller: Caller) -> list[Capability]:
    return [each for server in _configured(caller) for each in await register.capabilities(caller.store.db, server)]


async def _server(caller: Caller, name: str) -> View:
    """Its command or address is the operator's business."""
    count = len(await register.capabilities(caller.store.db, name))
    return {"id": name, "status": await _status(caller, name), "capabilityCount": count}


def _usable(caller: Caller, name: str) -> Server | None:
    """None if its entry is disabled or faulty."""
    try:
        return Server(name, _entry(caller, name), os.getcwd())
    except Failure:
        return None


async def _status(caller: Caller, name: str) -> str:
    """One whose command or address has `changed` is another server, which the operator has not yet connected."""
    server, entry = _usable(caller, name), (await register.entries(caller.store.db)).get(name, "")
    if not entry:
        return "disconnected" if entry is None else "configured"
    return "connected" if server and server.approved == entry else "changed"


@router.get("/servers")
async def servers(caller: Who) -> Response:
    return ok([await _server(caller, name) for name in _configured(caller)])


@router.get("/capabilities")
async def capabilities(caller: Who) -> Response:
    """The tools of the servers that the operator has connected, as they were last listed."""
    return ok([*map(_capability, await _all(caller))])


@router.get("/drifts")
async def drifts(caller: Who) -> Response:
    """Tools that are not as they were approved. No run can use one until it is approved again."""
    found = []
    for each in await _all(caller):
        now, then = each.seen or {}, each.approved or {}
        changed = [f"{name}_changed" for key, name in _PARTS.items() if now.get(key) != then.get(key)]
        if types := changed if now and then else ["capability_added" if now else "capability_removed"]:
            found.append(_capability(each) | {"driftTypes": types, "approved": each.approved})
    return ok(found)


@router.post("/servers/{serverId}/connect")
async def connect(name: ServerId, caller: Admin) -> Response:
    """List its tools, and let sessions use it unasked. The first time, the tools are approved as they are."""
    from wardian.plugins.mcp.connection import Connections

    try:
        server, db = Server(name, _entry(caller, name), os.getcwd()), caller.store.db
    except Failure as failure:
        raise Refusal(409, str(failure)) from None
    connections = caller.server.resources.services[Connections]
    tools = (await connections.get(server, caller.server.settings.home, caller.user, None)).tools
    async with db.transaction(sync=True):
        await register.note(db, name, tools, approve=name not in await register.entries(db))
        await db.rows(_SET_ENTRY, name, server.approved)
    return ok(await _server(caller, name))


_SET_ENTRY = "INSERT INTO mcp_servers VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET entry = excluded.entry"


@router.post("/servers/{serverId}/disconnect")
async def disconnect(name: ServerId, caller: Admin) -> Response:
    """No run can send it anything until it is connected again."""
    from wardian.plugins.mcp.connection import Connections

    server, db = _usable(caller, name), caller.store.db
    async with db.transaction(sync=True):
        await db.rows(_SET_ENTRY, name, None)
    if server:
        for (user,) in await db.rows("SELECT id FROM users"):
            caller.server.resources.services[Connections].drop(server, user)
    return ok(await _server(caller, name))


async def _find(caller: Caller, server: str, name: str) -> Capability:
    """By its `capabilityId` or its `id`."""
    _entry(caller, server)
    known = {each.name: each for each in await register.capabilities(caller.store.db, server)}
    if found := known.get(name) or known.get(name.removeprefix(f"{server}.")):
        return found
    raise Refusal(404, f"{server} has no tool {name!r}. Connecting it lists its tools.", "MCP_CAPABILITY_NOT_FOUND")


async def _update(caller: Caller, tool: Capability, sql: str, *values: object) -> Response:
    db = caller.store.db
    async with db.transaction(sync=True):
        await db.rows(f"{sql} WHERE server = ? AND name = ?", *values, tool.server, tool.name)
    return ok(_capability(next(iter(await register.capabilities(db, tool.server, tool.name)), tool)))


class Approval(Body):
    capability_hash: Id
    side_effect_level: Level | None = Field(None, description="Above read, it counts as a write whatever it claims.")


@router.post("/servers/{serverId}/capabilities/{name:path}/approve")
async def approve_capability(server: ServerId, name: Name, body: Approval, caller: Admin) -> Response:
    """Approve one exact contract, and lift any quarantine. For a tool that has been removed, this forgets it."""
    tool, level = await _find(caller, server, name), body.side_effect_level
    if _capability(tool)["capabilityHash"] != body.capability_hash:
        raise Refusal(409, f"That is not the capabilityHash that {name} has now. Look at it again.")
    if not tool.seen:
        return await _update(caller, tool, "DELETE FROM mcp_tools")
    if level and level not in _WRITES and _level(tool.seen) != "read":
        raise Refusal(400, f"The server says that {name} writes, so its sideEffectLevel cannot be {level}.")
    distrusted = level in _WRITES if level else tool.distrusted
    sql = "UPDATE mcp_tools SET approved = ?, quarantined = 0, distrusted = ?"
    return await _update(caller, tool, sql, encode(tool.seen), int(distrusted))


@router.post("/servers/{serverId}/capabilities/{name:path}/quarantine")
async def quarantine_capability(server: ServerId, name: Name, caller: Admin) -> Response:
    """It holds at once, for runs that are under way too."""
    return await _update(caller, await _find(caller, server, name), "UPDATE mcp_tools SET quarantined = 1")


async def _ask(caller: Caller, server: str, function: str, session: str | None = None, **arguments: Any) -> Response:
    if await _status(caller, server) != "connected":
        raise Refusal(409, f"The operator has to connect {server} first.", "MCP_SERVER_NOT_CONNECTED")
    call = {"server": server, "name": function, "arguments": arguments, "tool": False}
    return await invoke(caller, call_mcp.name, call, f"{server}.{function}", session)


@router.get("/servers/{serverId}/resources")
async def resources(server: ServerId, caller: Who) -> Response:
    return await _ask(caller, server, "listResources")


@router.get("/servers/{serverId}/prompts")
async def prompts(server: ServerId, caller: Who) -> Response:
    return await _ask(caller, server, "listPrompts")


class Read(Body):
    uri: str = Field(min_length=1, max_length=8192)
    session_id: Id | None = None


@router.post("/servers/{serverId}/resources/read")
async def read_resource(server: ServerId, body: Read, caller: Who) -> Response:
    """Its contents, each with `text` or a base64 `blob`."""
    return await _ask(caller, server, "readResource", body.session_id, uri=body.uri)


class Render(Body):
    arguments: dict[str, str] = Field({})
    session_id: Id | None = None


@router.post("/servers/{serverId}/prompts/{name:path}/render")
async def render_prompt(server: ServerId, name: Name, body: Render, caller: Who) -> Response:
    return await _ask(caller, server, "getPrompt", body.session_id, name=name, arguments=body.arguments)
