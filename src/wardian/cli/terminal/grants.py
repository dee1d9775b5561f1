"""Slash commands for plugins, profiles and MCP servers. Each grant passes the gate, as the model's would."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from wardian.cli import show
from wardian.cli.commands.mcp import log_in_if_needed
from wardian.cli.commands.plugins import approve, audit, unapprove
from wardian.cli.terminal.commands import command
from wardian.cli.terminal.tuning import limits
from wardian.core.failures import UsageError, suggest
from wardian.core.profiles import PROFILES, stacked

if TYPE_CHECKING:
    from wardian.cli.terminal.conversation import Conversation


def _plugins(talk: "Conversation") -> list[str]:
    from wardian.plugins.catalog import PLUGINS, custom_names

    return [*PLUGINS, *([] if talk.client.remote else custom_names(talk.settings.chosen))]


def _servers(talk: "Conversation") -> Iterable[str]:
    return [] if talk.client.remote else list(talk.settings.chosen.get("mcp_servers", ()))


def _describe(talk: "Conversation", facts: dict[str, Any]) -> None:
    talk.table([(key, v if isinstance(v, str) else show.as_json(v)) for key, v in facts.items() if v or v is False])


def _config(pairs: Iterable[str], schema: dict[str, Any]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for pair in pairs:
        key, found, text = pair.partition("=")
        if not found:
            raise UsageError(f"Write {pair!r} as KEY=VALUE, with quotes around a value that has spaces.")
        if key not in schema:
            raise UsageError(f"There is no setting {key!r}. {suggest(key, schema)}")
        kinds = [each.get("type") for each in schema[key].get("anyOf", [schema[key]])]
        if "array" in kinds:
            config[key] = [item.strip() for item in text.removeprefix("[").removesuffix("]").split(",") if item.strip()]
        elif "boolean" in kinds:
            config[key] = _converted(click.BOOL, key, text)
        elif "integer" in kinds or "number" in kinds:
            config[key] = _converted(click.INT if text.isdecimal() else click.FLOAT, key, text)
        else:
            config[key] = text
    return config


def _completed(talk: "Conversation", info: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """At a terminal, it asks for the settings that a plugin needs, and if none was given, for those that it offers."""
    schema, given = info["configSchema"], bool(config)
    if not talk.prompt or info["currentConfig"]:
        return config
    for key, field in schema.items():
        default = field.get("default") if field.get("default") != [] else None
        needed = field.get("required") and default is None
        if key not in config and (needed or (field.get("promptKey") and not given)):
            if about := field.get("description"):
                show.note(about, dim=True)
            question = show.harmless(key if default is None else f"{key} [{show.as_json(default)}]")
            if text := click.prompt(question, "", show_default=False, err=True).strip():
                config = config | _config([f"{key}={text}"], schema)
    return config


def _converted(kind: "click.ParamType[Any]", key: str, text: str) -> Any:
    try:
        return kind.convert(text, None, None)
    except click.BadParameter:
        raise UsageError(f"{key} must be {'true or false' if kind is click.BOOL else 'a number'}.") from None


@command("/plugin list")
def plugin_list(talk: "Conversation") -> None:
    """List the plugins, with their state and risk."""
    rows = talk.call("list_plugins")["plugins"]
    talk.table(
        [
            (p["name"], p.get("status", "broken"), p.get("riskLevel", ""), p.get("error") or p["description"])
            for p in rows
        ]
    )


@command("/plugin info", "NAME", _plugins)
def plugin_info(talk: "Conversation", name: str) -> None:
    """Show a plugin's functions and settings."""
    info = talk.call("plugin_info", name=name)
    settings = (
        f"{key}={show.as_json(s['default']) if 'default' in s else '…'}" for key, s in info["configSchema"].items()
    )
    _describe(talk, info | {"configSchema": "\n".join(settings), "api": re.sub(r"; (?=\w+\()", "\n", info["api"])})


@command("/plugin enable", "NAME [KEY=VALUE…]", _plugins)
def plugin_enable(talk: "Conversation", name: str, *pairs: str) -> None:
    """Switch a plugin on. Files are those of the current folder, unless you give baseDir."""
    if name == "mcp":  # HyperAgent's gateway, which has no settings.
        return _manage(talk, name, action="enable")
    info = talk.call("plugin_info", name=name)
    config = _config(pairs, info["configSchema"])
    if info["riskLevel"] == "unaudited":
        if talk.client.remote:
            raise UsageError(f"{name} has not been audited. On the server's machine: wardian plugins approve {name}")
        plugin_audit(talk, name)
        if talk.prompt and not talk.settings["auto_approve"]:
            click.confirm("Enable it?", err=True, abort=True)
    return _manage(talk, name, action="enable", config=_completed(talk, info, config))


@command("/plugin disable", "NAME", _plugins)
def plugin_disable(talk: "Conversation", name: str) -> None:
    """Switch a plugin off."""
    _manage(talk, name, action="disable")


def _manage(talk: "Conversation", name: str, **arguments: Any) -> None:
    talk.say(talk.call("manage_plugin", 1, name=name, **arguments)["message"])
    if name in ("fs-read", "fs-write"):  # Or the next run would grant --base-dir afresh.
        talk.settings.chosen.pop("base_dir", None)


@command("/plugin audit", "NAME", _plugins)
def plugin_audit(talk: "Conversation", name: str) -> None:
    """Scan a custom plugin, and have the model read it."""
    audit(talk.client, name, talk.session)


@command("/plugin approve", "NAME", _plugins)
def plugin_approve(talk: "Conversation", name: str) -> None:
    """Audit a custom plugin, and keep the result until it changes."""
    approve(talk.client, name, talk.session)


@command("/plugin unapprove", "NAME", _plugins)
def plugin_unapprove(talk: "Conversation", name: str) -> None:
    """Forget that approval."""
    unapprove(talk.client, name)


@command("/profile list")
def profile_list(talk: "Conversation") -> None:
    """List the profiles."""
    rows = []
    for name, (use, most, plugins) in PROFILES.items():
        sizes = most and f": {most['heap_mb']} MB, {most['cpu_ms'] // 1000} s of CPU"
        rows.append((name, ", ".join([f"{use}{sizes or ''}", *plugins])))
    talk.table(rows)


@command("/profile apply", "NAME… [KEY=VALUE…]", lambda _: PROFILES)
def profile_apply(talk: "Conversation", name: str, *more: str) -> None:
    """Raise the limits and enable the plugins of profiles."""
    names, pairs = [name, *(word for word in more if "=" not in word)], [word for word in more if "=" in word]
    plugins = stacked(names).plugins
    infos = {each: talk.call("plugin_info", name=each) for each in plugins} if pairs or talk.prompt else {}
    given = _config(pairs, {key: field for info in infos.values() for key, field in info["configSchema"].items()})
    configs = {
        each: _completed(talk, info, {key: given[key] for key in given if key in info["configSchema"]})
        for each, info in infos.items()
    }
    done = talk.call("apply_profile", 1 + len(plugins), profiles=names, pluginConfig=configs)
    limits(talk)
    if enabled := [*done.get("enabledPlugins", ()), *done.get("alreadyEnabled", ())]:
        talk.say(f"On: {', '.join(enabled)}")
    for failure in done.get("failedPlugins", ()):
        show.note(f"{failure} Here, write settings as KEY=VALUE.", fg="yellow")


@command("/mcp list")
def mcp_list(talk: "Conversation") -> None:
    """List the MCP servers."""
    rows = [
        (s["name"], s["state"], s.get("lastError") or s["endpoint"]) for s in talk.call("list_mcp_servers")["servers"]
    ]
    talk.table(rows, "There are none. `wardian mcp add` sets one up.")


@command("/mcp approve", "NAME", _servers, "The same as /mcp enable.")
@command("/mcp enable", "NAME", _servers)
def mcp_enable(talk: "Conversation", name: str) -> None:
    """Log in to a server if need be, and connect it for this session."""
    if talk.prompt:
        log_in_if_needed(talk.client, name)
    # If it is connected already, what would be asked is about a change, which the user has not seen.
    fresh = not any(grant.get("server") == name for grant in talk.state().holdings.plugins.values())
    done = talk.call("manage_mcp", int(fresh), action="connect", name=name)
    talk.table([(done["message"], ", ".join(done["tools"]))])


@command("/mcp revoke", "NAME", _servers, "The same as /mcp disable.")
@command("/mcp disable", "NAME", _servers)
def mcp_disable(talk: "Conversation", name: str) -> None:
    """Disconnect a server, and withdraw its approval."""
    talk.say(talk.call("manage_mcp", action="disconnect", name=name)["message"])


@command("/mcp info", "NAME", _servers)
def mcp_info(talk: "Conversation", name: str) -> None:
    """Show a server and its tools."""
    info = talk.call("mcp_server_info", name=name, limit=50)
    _describe(talk, {key: info.get(key) for key in ("name", "state", "endpoint", "lastError", "tools", "declarations")})
