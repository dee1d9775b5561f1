"""A server's grant, and the functions that follow from it.

A grant holds the hash of the entry that was approved, the folder that it ran in, and the contracts that it offered.
"""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from wardian.core.failures import EffectState, Failure
from wardian.core.schemas import misfits, validator_for
from wardian.core.values import encode
from wardian.gate.context import Context
from wardian.gate.declared import Declared
from wardian.plugins.mcp import doubts, register
from wardian.plugins.mcp.config import Server, digest, find
from wardian.plugins.mcp.declarations import comment, type_of

if TYPE_CHECKING:
    from wardian.core.schemas import Validator
    from wardian.plugins.mcp.connection import Connection

Grant = dict[str, Any]
KEPT_MODULES = 64
_TEXT = {"type": "string"}
_EXTRAS: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    "resources": {
        "listResources": ("The server's resources. data: {resources, resourceTemplates}", {}),
        "readResource": ("Read a resource. A binary one is in raw[0].blob, as base64.", {"uri": _TEXT}),
    },
    "prompts": {
        "listPrompts": ("The server's prompts, with their arguments.", {}),
        "getPrompt": (
            "Fill in a prompt. data: {description, messages}",
            {"name": _TEXT, "arguments": {"type": "object", "additionalProperties": _TEXT}},
        ),
    },
}
_modules: dict[str, dict[str, "Function"]] = {}


def server_of(ctx: Context, name: str, cwd: str) -> Server:
    servers = ctx.gate.config.get("mcp_servers", {})
    key = name if name in servers else find(servers, name)
    return _server(key, encode(servers[key]), cwd or ctx.state.options.cwd, ctx.run_id)


@lru_cache(64)
def _server(name: str, entry: bytes, cwd: str, run: str) -> Server:
    """Variables are read once in each run."""
    return Server(name, msgspec.json.decode(entry), cwd)


async def connect(ctx: Context, server: Server, afresh: bool = False) -> "Connection":
    from wardian.plugins.mcp.connection import Connections

    ctx.read_from(f"mcp:{server.name}")
    try:
        return await ctx.gate.services[Connections].get(
            server, ctx.gate.home, ctx.state.user, None if afresh else ctx.run_id
        )
    except Failure as failure:
        raise _for_user(ctx, server, failure) from None


def _for_user(ctx: Context, server: Server, failure: Failure) -> Failure:
    """Why a connection failed may quote its command, its address or what it printed, which are the operator's."""
    if not ctx.gate.config.get("guest"):
        return failure
    logging.getLogger("wardian").warning("%s", failure)
    return Failure(f"The connection to the MCP server {server.name} failed. The operator's log says why.")


def grant_for(connection: "Connection", cwd: str, tools: dict[str, Any]) -> Grant:
    client, server = connection.client, connection.server
    grant = {
        "kind": "mcp",
        "server": server.name,
        "approved": server.approved,
        "cwd": cwd,
        "version": client.server_info.version if client.server_info else "",
        "tools": tools,
        "hashes": {name: connection.hashes[name] for name in tools},
        "extras": [kind for kind in _EXTRAS if getattr(client.server_capabilities, kind) is not None],
        "instructions": server.hider.data(client.instructions or "")[:2000],
    }
    return grant | {"id": digest(grant)}


def drift(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [name for name, contract in before.items() if now.get(name) != contract]


async def _granted(ctx: Context, grant: Grant) -> "Connection":
    """Connects again if need be, but only to what was approved."""
    server = server_of(ctx, grant["server"], grant["cwd"])
    if server.approved == grant["approved"]:
        connection = await connect(ctx, server)
        if grant["hashes"].items() <= connection.hashes.items():
            return connection
        what = f"has changed or removed {', '.join(drift(grant['hashes'], connection.hashes)[:10])}"
    else:
        what = "has been configured differently"
    raise Failure(f"The MCP server {server.name} {what} since it was approved, so nothing was sent. Connect it again.")


def _failure(message: str, effect: EffectState) -> Failure:
    return Failure(f"{message}\n{doubts.ADVICE}" if effect == "possible" else message, effect=effect)


async def _send(ctx: Context, grant: Grant, send: Callable[[Any], Any], writes: bool) -> tuple[Server, Any]:
    """A broken connection gets one more try, unless that could write twice."""
    from wardian.plugins.mcp.connection import Broken

    for last in False, True:
        connection = await _granted(ctx, grant)
        server = connection.server
        try:
            return server, server.hider.data(await connection.request(send, server.entry.timeout_seconds))
        except Failure as failure:
            effect = failure.effect if writes else "none"
            if last or effect == "unknown" or not isinstance(failure, Broken):
                told = _for_user(ctx, server, failure) if isinstance(failure, Broken) else failure
                raise _failure(str(told), effect) from None
    raise AssertionError


def as_data(text: str) -> Any:
    try:
        return msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return text


def _result(ctx: Context, blocks: list[dict[str, Any]], structured: Any = None) -> dict[str, Any]:
    """The sandbox fills in the `data` and `raw` that would only repeat the text. A pack's rules see all of it."""
    texts = [inner["text"] for block in blocks if "text" in (inner := block.get("resource", block))]
    text, whole = "\n".join(map(str, texts)), ctx.state.agent.process
    result: dict[str, Any] = {"ok": True, "text": text}
    if whole or structured is not None:
        result["data"] = as_data(text) if structured is None else structured
    if whole or blocks != [{"type": "text", "text": text}]:
        result["raw"] = blocks
    return result


def _usable(schema: Any) -> "Validator | None":
    """A faulty schema does not put its tool out of reach: the server checks for itself."""
    try:
        return None if schema is None else validator_for(schema)
    except Failure:
        return None


@dataclass(frozen=True)
class Function(Declared):
    """`offered` is the contract as the server gave it, and `export` is its name in JavaScript."""

    export: str = ""
    offered: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def signature(self) -> str:
        return f"{self.export}(input: {type_of(self.schema, docs=False)})"

    @property
    def remote(self) -> str:
        return str(self.offered.get("name", self.export))

    @property
    def declaration(self) -> str:
        about = comment(f"{'' if self.effect == 'read' else '[write] '}{self.description}", 1500)
        returned = type_of(self.offered.get("outputSchema"), docs=False)
        return f"{about}function {self.export}(input: {type_of(self.schema)}): Result<{returned}>"

    @cached_property
    def validators(self) -> tuple["Validator | None", "Validator | None"]:
        return _usable(self.schema), _usable(self.offered.get("outputSchema"))

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return super().check(arguments) if self.validators[0] else {"arguments": arguments}

    def error_value(self, message: str) -> dict[str, Any]:
        return {"ok": False, "error": message}


def _tool(grant: Grant, export: str, offered: dict[str, Any]) -> Function:
    hints, name = offered.get("annotations", {}), offered["name"]
    writes = not hints.get("readOnlyHint") or bool(hints.get("destructiveHint"))

    async def call(ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        async def send(client: Any) -> Any:
            from wardian.plugins.mcp.connection import plain

            result = await client.call_tool(name, arguments)
            return [[plain(block) for block in result.content], result.structured_content, result.is_error]

        await register.check(ctx, grant["server"], name, grant["hashes"][name], writes)
        server, (blocks, structured, failed) = await _send(ctx, grant, send, writes)
        result = _result(ctx, blocks, structured)
        if failed:
            said = server.hider.error(result["text"] or encode(structured).decode())[:4000]
            raise _failure(said, "possible" if writes else "none")
        if (validator := declared.validators[1]) and (problems := misfits(validator, structured, 3)):
            message = f"{declared.name} returned something that its own schema forbids: {'; '.join(problems)}"
            raise Failure(message, effect="committed" if writes else "none")
        return result

    async def ask(ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        """It connects first, so that nobody approves a void call, and no crash puts an unsent one in doubt."""
        await register.check(ctx, grant["server"], name, grant["hashes"][name])
        await _granted(ctx, grant)
        warning = {} if hints.get("idempotentHint") else await doubts.warning(ctx, declared.name, arguments)
        return {"description": declared.description[:500], **warning}

    declared = Function(
        call,
        f"{grant['server']}.{export}",
        "write" if writes else "read",
        approval=writes and ask,
        standing=f"mcp {grant['server']} {grant['approved']} {grant['hashes'][name]}" if writes else None,
        returns_errors=True,
        description=offered.get("description", ""),
        schema=offered["inputSchema"],
        export=export,
        offered=offered,
    )
    return declared


def _extra(grant: Grant, export: str, kind: str, description: str, properties: dict[str, Any]) -> Function:
    async def call(ctx: Context, arguments: dict[str, Any]) -> dict[str, Any]:
        from mcp import MCPError

        from wardian.plugins.mcp.connection import every, plain

        async def send(client: Any) -> Any:
            if kind == "listPrompts":
                return await every(client.list_prompts, "prompts", "name")
            if kind == "getPrompt":
                return plain(await client.get_prompt(**arguments))
            if kind == "readResource":
                return plain(await client.read_resource(**arguments))["contents"]
            templates = []
            with suppress(MCPError):  # Many servers that have resources lack this method.
                templates = await every(client.list_resource_templates, "resource_templates", "uri_template")
            return {"resources": await every(client.list_resources, "resources", "uri"), "resourceTemplates": templates}

        await register.check(ctx, grant["server"])
        data = (await _send(ctx, grant, send, writes=False))[1]
        return _result(ctx, data) if kind == "readResource" else {"ok": True, "data": data}

    schema = {"type": "object", "properties": properties, "required": [*properties][:1], "additionalProperties": False}
    name = f"{grant['server']}.{export}"
    return Function(call, name, "read", returns_errors=True, description=description, schema=schema, export=export)


def functions_of(grant: Grant) -> dict[str, Function]:
    if grant["id"] in _modules:
        return _modules[grant["id"]]
    functions: dict[str, Function] = {}

    def free(name: str) -> str:
        export = re.sub(r"[^\w$]|^(?=\d|$)", "_", name, flags=re.ASCII)
        while export in functions or export == "default" or (export != name and export in grant["tools"]):
            export += "_"
        return export

    for name, offered in grant["tools"].items():
        export = free(name)
        functions[export] = _tool(grant, export, offered)
    for kind in grant["extras"]:
        for name, about in _EXTRAS[kind].items():
            export = free(name)
            functions[export] = _extra(grant, export, name, *about)
    if len(_modules) >= KEPT_MODULES:
        _modules.clear()
    _modules[grant["id"]] = functions
    return functions


def modules(name: str, grant: Grant) -> dict[str, dict[str, Function]]:
    return {name: functions_of(grant)}
