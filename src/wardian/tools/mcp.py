"""Connecting MCP servers, and finding out what they offer."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from wardian.core.events import PluginDisabled, PluginEnabled
from wardian.core.failures import Failure, suggest
from wardian.gate.context import Context
from wardian.gate.tool import builtin
from wardian.plugins.mcp import register
from wardian.plugins.mcp.config import Server, find, slug
from wardian.plugins.mcp.declarations import search
from wardian.plugins.mcp.functions import Function, Grant, as_data, connect, drift, functions_of, grant_for, server_of

Limit = Annotated[int, Meta(ge=1, le=50)]
LISTED_NAMES = 60
DECLARED_BYTES = 6000
"""A server whose declarations are this short shows them on connecting, which saves a step."""
_RESULT = (
    "// Calls block, and do not throw. data is the structured result, else the text as JSON, else the text.\n"
    "type Result<T> = {ok: true; data: T; text: string; raw: object[]} | {ok: false; error: string}"
)


def _held(ctx: Context, name: str) -> Grant:
    return ctx.state.holdings.plugins.get(f"mcp-{slug(name)}", {})


def _wanted(ctx: Context, name: str) -> Server:
    return server_of(ctx, name, ctx.state.options.cwd)


async def _ask_to_connect(ctx: Context, name: str) -> dict[str, Any] | None:
    server = _wanted(ctx, name)
    if await register.vouches(ctx, server) or _held(ctx, server.name).get("approved") == server.approved:
        return None
    risk = "It sees what code sends it." if server.url else "It runs outside the sandbox, with your permissions."
    shown = {"entry": server.approved} if ctx.gate.config.get("guest") else server.shown
    return {
        "message": f"{'Connect to' if server.url else 'Start'} the MCP server {server.name}?",
        "tool": "manage_mcp",
        "risk": f"{risk} Tools that it marks read-only run unasked; each of the others needs an approval.",
    } | {key: value for key, value in shown.items() if value}


@builtin("read", approval=_ask_to_connect)
async def connect_mcp(ctx: Context, name: str) -> Grant:
    connection = await connect(ctx, _wanted(ctx, name), afresh=True)
    tools = await register.admitted(ctx, connection.server.name, connection.tools)
    return grant_for(connection, "" if ctx.gate.config.get("guest") else ctx.state.options.cwd, tools)


async def _ask_to_accept(name: str) -> dict[str, Any]:
    risk = "The model will follow the new descriptions, and tools that are now marked read-only will run unasked."
    return {"message": f"The MCP server {name} has changed its tools. Accept them?", "tool": "manage_mcp", "risk": risk}


@builtin("read", approval=_ask_to_accept)
async def accept_mcp(name: str, tools: dict[str, Any]) -> None:
    pass


@builtin("read")
async def disconnect_mcp(ctx: Context, name: str, cwd: str) -> None:
    from wardian.plugins.mcp.connection import Connections

    try:
        server = server_of(ctx, name, cwd)
    except Failure:
        return  # Its entry has gone, and the grant can go all the same.
    ctx.gate.services[Connections].drop(server, ctx.state.user)


def _declarations(functions: list[Function]) -> str:
    return "\n".join([_RESULT, *(function.declaration for function in functions)])


def _overview(grant: Grant) -> dict[str, Any]:
    names = list(functions_of(grant))
    module = f"host:mcp-{slug(grant['server'])}"
    return {"module": module, "toolCount": len(names), "tools": names[:LISTED_NAMES]}


async def granted(ctx: Context, name: str) -> Grant:
    """Connect, with whatever approvals that takes. The session gets the grant if the call succeeds."""
    grant: Grant = await ctx.call(connect_mcp, name=name)
    name, process = grant["server"], ctx.state.agent.process
    if process and (pinned := process.versions.get(name, grant["version"])) != grant["version"]:
        raise Failure(f"The pack pins {name} at {pinned}, and it is {grant['version'] or 'of no stated version'}.")
    held = _held(ctx, name)
    if held.get("approved") == grant["approved"] and held["hashes"] != grant["hashes"]:
        changed = sorted({*drift(held["hashes"], grant["hashes"]), *drift(grant["hashes"], held["hashes"])})
        await ctx.call(accept_mcp, name=name, tools={tool: grant["tools"].get(tool, "removed") for tool in changed})
    if held != grant:
        ctx.frame.changes.append(PluginEnabled(f"mcp-{slug(name)}", grant))
    return grant


@builtin("composite", success_key=True)
async def manage_mcp(ctx: Context, action: Literal["connect", "disconnect"], name: str) -> dict[str, Any]:
    """connect or disconnect an MCP server. Code then imports its tools from host:mcp-NAME."""
    if action == "disconnect":
        if not (held := _held(ctx, name) or _held(ctx, name.removeprefix("host:").removeprefix("mcp-"))):
            raise Failure(f"The MCP server {name} is not connected.")
        await ctx.call(disconnect_mcp, name=held["server"], cwd=held["cwd"])
        ctx.frame.changes.append(PluginDisabled(f"mcp-{slug(held['server'])}"))
        return {"message": f"{name} is disconnected."}
    grant = await granted(ctx, name)
    name = grant["server"]
    answer = {"message": f"{name} is connected.", **_overview(grant)}
    if grant["instructions"]:
        answer["instructions"] = grant["instructions"]
    functions = list(functions_of(grant).values())
    if len(functions) <= LISTED_NAMES and len(text := _declarations(functions)) <= DECLARED_BYTES:
        return answer | {"declarations": text}
    return answer | {"nextStep": "mcp_server_info with `query` or `tools` gives the declarations that you need."}


@builtin("composite")
async def call_mcp(ctx: Context, server: str, name: str, arguments: dict[str, Any], tool: bool = True) -> Any:
    """For a run with no model: connect, and call a tool or else a function such as readResource."""
    functions = functions_of(await granted(ctx, server)).values()
    known = {each.remote if tool else each.export.rstrip("_"): each for each in functions if bool(each.offered) == tool}
    if name not in known:
        raise Failure(f"The MCP server {server} has no {name} that may be used. {suggest(name, known)}")
    answer = await ctx.call(known[name], **arguments)
    part = "raw" if not tool and name == "readResource" else "data"
    return {"result": answer[part] if part in answer else as_data(answer["text"])}


def _entry(ctx: Context, name: str) -> dict[str, Any]:
    grant = _held(ctx, name)
    try:
        server = server_of(ctx, name, grant.get("cwd", ctx.state.options.cwd))
    except Failure as failure:
        return {"name": name, "state": "error", "lastError": str(failure)}
    entry = {"name": name, "state": "idle", "transport": server.entry.type, "endpoint": server.endpoint}
    return entry | {"state": "connected", **_overview(grant)} if grant.get("approved") == server.approved else entry


@builtin("read")
async def list_mcp_servers(ctx: Context) -> dict[str, Any]:
    """Which are connected."""
    servers = [_entry(ctx, name) for name in ctx.gate.config.get("mcp_servers", ())]
    hint = "manage_mcp connects one." if servers else "The user can set one up with `wardian mcp add`."
    return {"servers": servers, "total": len(servers), "hint": hint}


def _select(ctx: Context, name: str, tools: list[str] | None, query: str, limit: int) -> tuple[dict[str, Any], Any]:
    entry = _entry(ctx, find(ctx.gate.config.get("mcp_servers", {}), name))
    if entry["state"] != "connected":
        return entry | {"hint": "Its tools are known once manage_mcp has connected it."}, []
    functions = functions_of(_held(ctx, entry["name"]))
    known = {function.offered.get("name"): export for export, function in functions.items()} | {e: e for e in functions}
    names = [known[tool] for tool in tools or () if tool in known] if tools or query else list(functions)
    if query:
        names += search({e: f"{f.description} {' '.join(f.parameters)}" for e, f in functions.items()}, query)
    names = list(dict.fromkeys(names))
    chosen = [functions[export] for export in names[: max(limit, min(len(tools or ()), 50))]]
    return entry | {
        "returnedToolCount": len(chosen),
        "totalMatches": len(names),
        "missingTools": [tool for tool in tools or () if tool not in known],
        "importPattern": f'import * as server from "{entry["module"]}";',
        "declarations": _declarations(chosen),
    }, chosen


@builtin("read")
async def mcp_server_info(
    ctx: Context, name: str, tools: list[str] | None = None, query: str = "", limit: Limit = 8
) -> dict[str, Any]:
    """Search a server's tools, and see their types."""
    info, chosen = _select(ctx, name, tools, query, limit)
    return info | {"tools": [function.export for function in chosen]} if tools or query else info


@builtin("read")
async def mcp_tool_info(
    ctx: Context, name: str, tools: list[str] | None = None, query: str = "", limit: Limit = 8
) -> dict[str, Any]:
    """The same, with whole schemas."""
    info, chosen = _select(ctx, name, tools, query, limit)
    if pattern := info.pop("importPattern", None):
        info |= {"handlerImportPattern": pattern, "handlerCallPattern": "const { ok, data, error } = server.NAME({…});"}
    return info | {"tools": [_described(function) for function in chosen]}


def _described(function: Function) -> dict[str, Any]:
    hints, reads = function.offered.get("annotations", {}), function.effect == "read"
    safety = "destructive" if hints.get("destructiveHint") else "write" if "readOnlyHint" in hints else "unknown"
    return {
        "name": function.export,
        "originalName": function.remote,
        "description": function.description,
        "parameters": function.schema,
        "annotations": hints,
        "inferredReadOnly": reads,
        "safety": "read" if reads else safety,
    }
