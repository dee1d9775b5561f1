"""Looking up `ha:` modules, and keeping the user's own."""

import os
from typing import Any

from wardian.core.failures import Failure, suggest
from wardian.core.places import in_workspace
from wardian.gate.context import Context
from wardian.gate.files import Edit
from wardian.gate.jail import explained
from wardian.gate.tool import builtin
from wardian.gate.waits import iso
from wardian.sandbox import reference
from wardian.sandbox.modules import builtin_modules
from wardian.tools import user_modules
from wardian.tools.handlers import validate
from wardian.tools.mcp import mcp_server_info

SHOWN_SOURCE = 10 << 10


async def _find(ctx: Context, name: str) -> tuple[dict[str, Any], str, reference.Reference]:
    """The facts that every answer about a module has, its source, and what that offers."""
    name = name.removeprefix("ha:")
    if source := builtin_modules().get(f"ha:{name}"):
        header = {"author": "system", "mutable": "false"}
    elif name in await user_modules.names_for(ctx):
        header, source = user_modules.split(await user_modules.text_for(ctx, name))
    else:
        hint = "plugin_info describes host: modules." if name.startswith("host:") else suggest(name, await _names(ctx))
        if name.removeprefix("host:").startswith("mcp-"):
            hint = "mcp_server_info describes an MCP server's tools."
        raise Failure(f"There is no module {name!r}. {hint}")
    described = reference.describe(source, await user_modules.sources(ctx, user_modules.mentioned(source)))
    facts: dict[str, Any] = {"description": described.description, "author": "user", **header}
    facts.pop("module", None)
    facts |= {"mutable": header.get("mutable") != "false", "sizeBytes": len(source.encode())}
    return {"name": name, **facts, "importAs": f"ha:{name}"}, source, described


async def _names(ctx: Context) -> list[str]:
    return [*(name.removeprefix("ha:") for name in builtin_modules()), *await user_modules.names_for(ctx)]


@builtin("read")
async def list_modules(ctx: Context) -> dict[str, Any]:
    """The ha: modules, the user's too."""
    modules = []
    for name in await _names(ctx):
        try:
            facts, _, described = await _find(ctx, name)
            modules.append(facts | {"exports": ", ".join(described.exports)})
        except Failure as failure:
            modules.append({"name": name, "error": str(failure)})
    servers = (name for name, grant in ctx.state.holdings.plugins.items() if grant.get("kind") == "mcp")
    modules += [{"name": name, "importAs": f"host:{name}"} for name in servers]
    return {"modules": modules, "count": len(modules)}


@builtin("read")
async def module_info(
    ctx: Context,
    name: str,
    function_name: str | list[str] | None = None,
    signatures: bool = False,
    compact: bool = False,
) -> dict[str, Any]:
    """The exports of an ha: module, or only those in functionName, with their types."""
    if ctx.state.holdings.plugins.get(server := name.removeprefix("host:"), {}).get("kind") == "mcp":
        tools = function_name.replace(",", " ").split() if isinstance(function_name, str) else function_name
        return await mcp_server_info(ctx, server, tools)
    facts, source, described = await _find(ctx, name)
    exports, brief = described.exports, {"name": facts["name"], "importAs": facts["importAs"]}
    if function_name:
        asked = function_name if isinstance(function_name, str) else ",".join(function_name)
        wanted = asked.replace(",", " ").split()
        found = [_function(exports[each]) for each in wanted if each in exports]
        missing = [f"{each}: {suggest(each, exports)}" for each in wanted if each not in exports]
        if not found:
            raise Failure(f"{facts['importAs']} does not export {'; '.join(missing) or repr(asked)}")
        if len(wanted) == 1:
            return brief | found[0]
        return brief | {"functions": found} | ({"notFound": missing} if missing else {})
    if compact:
        return brief | {"exportCount": len(exports), "exports": list(exports)}
    if signatures:
        return brief | {"signatures": reference.render(exports.values(), docs=False)}
    facts |= {"exports": reference.render(exports.values())} | ({"hints": described.notes} if described.notes else {})
    shown = facts["author"] != "system" and facts["sizeBytes"] <= SHOWN_SOURCE
    return facts | ({"source": source} if shown else {"sourceOmitted": True})


def _function(export: reference.Export) -> dict[str, Any]:
    params = [str(field) for field in export.params or ()]
    signature = reference.render([export])
    return {"functionName": export.name, "signature": signature, "params": params, "returns": export.returns}


async def replaceable(ctx: Context, name: str) -> tuple[str, str | None]:
    """A module's place, and its text if there is one."""
    if f"ha:{name}" in builtin_modules():
        raise Failure(f"ha:{name} is built in, so it cannot be replaced or deleted. Choose another name.")
    place = user_modules.place_for(ctx, name)
    text = await user_modules.text_for(ctx, name) if name in await user_modules.names_for(ctx) else None
    if user_modules.split(text or "")[0].get("mutable") == "false":
        raise Failure(f"The user has locked ha:{name}. Choose another name.")
    return place, text


@builtin("checkable", "register_module", approval=True)
async def save(ctx: Context, name: str, source: str, description: str, at: str) -> Edit:
    place, old = await replaceable(ctx, name)
    if not in_workspace(place):
        with explained(place):
            os.makedirs(os.path.dirname(place), exist_ok=True)
        place = os.path.realpath(place)
    created = user_modules.split(old or "")[0].get("created", at)
    fields = {"module": name, "description": description, "created": created, "modified": at}
    text = user_modules.joined(fields | {"mutable": "true", "author": "user"}, source)
    return Edit("write", place, f"{name}.js", text.encode())


async def check(ctx: Context, name: str, source: str, description: str) -> None:
    if len(source.encode()) + len(description) > user_modules.MAX_BYTES:
        raise Failure(f"A module may take {user_modules.MAX_BYTES >> 10} KB. Split it, or keep its data in a file.")
    user_modules.path_of(ctx.gate.home, name)
    await validate(ctx, f'import "ha:{name}"; export default () => {{}};', {name: source})


@builtin("composite", success_key=True)
async def register_module(ctx: Context, name: str, source: str, description: str) -> dict[str, Any]:
    """Keep an ES module as ha:name, for every later session too."""
    await check(ctx, name, source, description)
    size = len(source.encode())
    await ctx.call(save, name=name, source=source, description=description, at=iso(ctx.frame.now))
    exports = list(reference.describe(source).exports)
    return {"name": name, "description": description, "exports": exports, "sourceSize": size, "importAs": f"ha:{name}"}


@builtin("checkable", "delete_module", approval=True)
async def _delete(ctx: Context, name: str) -> Edit:
    place, text = await replaceable(ctx, name)
    if text is None:
        known = await user_modules.names_for(ctx)
        raise Failure(f"There is no module {name!r} of the user's. {suggest(name, known)}")
    folder, file = os.path.split(place)
    return Edit("remove", place if in_workspace(place) else os.path.join(os.path.realpath(folder), file), file)


@builtin("composite", success_key=True)
async def delete_module(ctx: Context, name: str) -> dict[str, Any]:
    """Remove one of the user's modules."""
    await ctx.call(_delete, name=name)
    return {"message": f"Deleted ha:{name}."}
