"""Switching plugins on and off."""

import os
from typing import Any, Literal

from wardian.core.events import PluginDisabled, PluginEnabled
from wardian.core.failures import Failure, suggest
from wardian.core.places import in_workspace
from wardian.core.values import schema_of
from wardian.gate.context import Context
from wardian.gate.jail import explained
from wardian.gate.tool import builtin
from wardian.plugins.catalog import PLUGINS, custom_names, find_plugin
from wardian.plugins.plugin import Plugin

IN_THE_PROMPT = ("fs-read", "fs-write")
"""The system prompt has these plugins' functions."""
_DETAILS = ("configSchema", "permissions", "hints")
_NO_GATEWAY = "MCP is always on: connect a server with manage_mcp, or /mcp enable NAME."


def _resolved(ctx: Context, name: str, config: dict[str, Any]) -> dict[str, Any]:
    plugin, current = find_plugin(name), ctx.state.holdings.plugins.get(name, {})
    return plugin.resolve(ctx, plugin.check(current | config), current)


async def describe_grant(ctx: Context, name: str, config: dict[str, Any]) -> dict[str, Any] | None:
    """What the user is asked, or None if it is granted already."""
    resolved, plugin = _resolved(ctx, name, config), PLUGINS[name]
    if resolved == ctx.state.holdings.plugins.get(name):
        return None
    asked = {"message": f"Enable {name} {plugin.scope(resolved)}?", "tool": "manage_plugin", "risk": plugin.risk}
    return asked | {"arguments": resolved} | ({"path": resolved["baseDir"]} if "baseDir" in resolved else {})


@builtin("read", approval=describe_grant)
async def grant(ctx: Context, name: str, config: dict[str, Any]) -> dict[str, Any]:
    resolved = _resolved(ctx, name, config)
    if (folder := resolved.get("baseDir")) and not in_workspace(folder):
        with explained(folder):
            os.makedirs(folder, exist_ok=True)
    return resolved


def enabling(enabled: dict[str, dict[str, Any]], name: str, config: dict[str, Any]) -> list[PluginEnabled]:
    """The events that enable a plugin and its companions, without those that would change nothing."""
    configs = {other: enabled.get(other, {}) | {"baseDir": config["baseDir"]} for other in PLUGINS[name].companions}
    return [PluginEnabled(key, value) for key, value in (configs | {name: config}).items() if enabled.get(key) != value]


async def enable(ctx: Context, name: str, config: dict[str, Any]) -> dict[str, Any]:
    granted: dict[str, Any] = await ctx.call(grant, name=name, config=config)
    ctx.frame.changes += enabling(ctx.state.holdings.plugins, name, granted)
    return granted


async def _enable_with_companions(ctx: Context, name: str, config: dict[str, Any], done: dict[str, Any]) -> None:
    """Fills `done` with the grants. A companion inherits those of the settings that it knows."""
    if name in PLUGINS:
        done[name] = await enable(ctx, name, config)
        return
    from wardian.plugins.custom.enabling import review, start

    others = {other: held for other, held in (ctx.state.holdings.plugins | done).items() if other != name}
    taken = {module: other for other, held in others.items() if _is_custom(held) for module in held["modules"]}
    reviewed = await ctx.call(review, name=name, config=config, taken=taken)
    done[name] = granted = await ctx.call(start, name=name, review=reviewed)
    if granted != ctx.state.holdings.plugins.get(name):
        ctx.frame.changes.append(PluginEnabled(name, granted))
    for companion in granted["companions"]:
        if companion not in done:
            known = (await _info(ctx, companion))["configSchema"]
            inherited = {key: value for key, value in (config | granted["config"]).items() if key in known}
            await _enable_with_companions(ctx, companion, inherited, done)


def _is_custom(granted: dict[str, Any]) -> bool:
    return granted.get("kind") == "custom"


def _api(name: str, granted: dict[str, Any]) -> str:
    if name in PLUGINS:
        return PLUGINS[name].api
    return "\n".join(
        f"host:{module}: " + "; ".join(function["signature"] for function in functions.values())
        for module, functions in granted["modules"].items()
    )


@builtin("composite", success_key=True)
async def manage_plugin(
    ctx: Context, action: Literal["enable", "disable"], name: str, config: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Switch a plugin on (the user approves) or off. Config: fs-read and fs-write take {baseDir}, fetch takes
    {allowedDomains, allowPost}.
    """
    if (action, name) == ("enable", "mcp"):
        return {"message": _NO_GATEWAY}
    if action == "disable":
        if not _is_custom(ctx.state.holdings.plugins.get(name, {})):
            await _info(ctx, name)
        elif not ctx.gate.replaying:
            from wardian.plugins.custom.process import Processes

            await ctx.gate.services[Processes].stop(ctx.session_id, name)
        ctx.frame.changes.append(PluginDisabled(name))
        return {"message": f"{name} is off."}
    done: dict[str, Any] = {}
    await _enable_with_companions(ctx, name, config or {}, done)
    states = [
        f"{' and '.join((each, *PLUGINS[each].companions))}: on {PLUGINS[each].scope(granted)}"
        if each in PLUGINS
        else f"{each}: on"
        for each, granted in done.items()
    ]
    answer = {
        "message": "; ".join(states),
        "api": "\n".join(_api(each, granted) for each, granted in done.items() if each not in IN_THE_PROMPT),
        "hints": {each: granted["hints"] for each, granted in done.items() if granted.get("hints")},
    }
    return {key: value for key, value in answer.items() if value}


def _entry(ctx: Context, plugin: Plugin) -> dict[str, Any]:
    return {
        "name": plugin.name,
        "version": "1.0.0",
        "description": plugin.description,
        "status": "enabled" if plugin.name in ctx.state.holdings.plugins else "available",
        "riskLevel": "MEDIUM",
        "hostModules": [plugin.name],
        "companions": plugin.companions,
    }


@builtin("read")
def installed(ctx: Context, only: str | None = None) -> list[dict[str, Any]]:
    names = custom_names(ctx.gate.config)
    if only is not None and only not in names:
        hint = _NO_GATEWAY if only.partition("-")[0] == "mcp" else suggest(only, [*PLUGINS, *names])
        raise Failure(f"There is no plugin {only!r}. {hint}")
    if not names:
        return []
    from wardian.plugins.custom.enabling import entry

    entries = [entry(ctx.gate.config, ctx.gate.home, name) for name in names if only in (None, name)]
    for each in entries:
        if _is_custom(granted := ctx.state.holdings.plugins.get(each["name"], {})):
            each |= {"status": "enabled", "riskLevel": granted["audit"]["risk"]}
    return entries


@builtin("composite")
async def list_plugins(ctx: Context) -> dict[str, Any]:
    """The plugins, and which are on."""
    custom = [{key: each[key] for key in each if key not in _DETAILS} for each in await ctx.call(installed)]
    plugins = [*(_entry(ctx, plugin) for plugin in PLUGINS.values()), *custom]
    return {"plugins": plugins, "total": len(plugins)}


async def _info(ctx: Context, name: str) -> dict[str, Any]:
    granted = ctx.state.holdings.plugins.get(name)
    if plugin := PLUGINS.get(name):
        return _entry(ctx, plugin) | {
            "configSchema": schema_of(plugin.config)["properties"],
            "currentConfig": granted,
            "api": plugin.api,
            "importPattern": f'import {{ {plugin.functions[0].name} }} from "host:{name}";',
        }
    info: dict[str, Any] = (await ctx.call(installed, only=name))[0]
    if "error" in info:
        raise Failure(info["error"])
    return info | {
        "currentConfig": granted and granted["config"],
        "api": _api(name, granted) if granted else "Enabling it returns its functions.",
        "importPattern": f'import * as plugin from "host:{info["hostModules"][0]}";',
    }


@builtin("composite")
async def plugin_info(ctx: Context, name: str) -> dict[str, Any]:
    """A plugin's functions and settings."""
    return await _info(ctx, name)
