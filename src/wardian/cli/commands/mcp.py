"""`wardian mcp`: the servers that Wardian can use, and Wardian as a server."""

import json
import os
import shlex
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from wardian.cli import show
from wardian.cli.options import client, new_file, parse_json, read_text, run_flags, store_flags
from wardian.core.failures import Failure, UsageError

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth

    from wardian.cli.client import Client
    from wardian.plugins.mcp.config import Server
    from wardian.runtime.runs import Runs

T = TypeVar("T")
FLOWS = click.Choice(["browser", "device-code"])


@click.group()
def mcp() -> None:
    """Set up MCP servers, or be one."""


@contextmanager
def _as_usage() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise UsageError(str(failure)) from None


@contextmanager
def _editing(path: Path) -> Iterator[dict[str, Any]]:
    """The file's servers. It is replaced whole or not at all, and only its owner can read it: it may hold keys."""
    from filelock import FileLock

    home = client().settings.home
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(home / "config.lock"), _as_usage():
        config = json.loads((path.exists() and path.read_bytes().strip()) or "{}")
        config["mcpServers"] = config.get("mcpServers") or {}
        yield config["mcpServers"]
        with new_file(str(path), force=True) as file:
            file.write(json.dumps(config, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")


def _pairs(items: tuple[str, ...], separator: str, form: str) -> dict[str, str]:
    pairs = [item.partition(separator) for item in items]
    if not all(key.strip() and found for key, found, _ in pairs):
        raise UsageError(f"Write it as {form}.")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _pasted(source: str) -> dict[str, Any]:
    text = read_text(source).strip()
    block = parse_json(f"{{{text.rstrip(',')}}}" if text.startswith('"') else text, source)
    for key in "mcp", "mcpServers", "servers":
        if isinstance(block, dict) and isinstance(inner := block.get(key), dict) and not {"command", "url"} & {*inner}:
            block = inner
    if not (block and isinstance(block, dict) and all(isinstance(entry, dict) for entry in block.values())):
        raise UsageError(f'{source} names no server. It should hold {{"mcpServers": {{"NAME": {{"command": …}}}}}}.')
    return block


@mcp.command()
@click.argument("name", required=False)
@click.argument("target", nargs=-1, metavar="[URL | -- COMMAND…]")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="A variable for the command.")
@click.option("-H", "--header", multiple=True, metavar="'NAME: VALUE'", help="A header for the URL.")
@click.option("--client-id", "clientId", metavar="ID", help="An OAuth client that you have registered.")
@click.option("--tenant-id", "tenantId", metavar="ID", help="Its tenant at Microsoft Entra.")
@click.option("--scopes", metavar="A,B", help="The OAuth scopes to ask for.")
@click.option("--flow", type=FLOWS, help="How to log in. Default: browser.")
@click.option("--from", "source", metavar="PATH", help="Take the servers from another client's file, or from - .")
@click.option("--force", is_flag=True, help="Replace a server of the same name.")
@store_flags
def add(
    name: str | None,
    target: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    source: str | None,
    force: bool,
    **oauth: str | None,
) -> None:
    """Add a server to config.json. A value may hold ${VARIABLE}, which is filled in when it connects."""
    from wardian.plugins.mcp.config import Server, parse

    auth = {key: value for key, value in oauth.items() if value}
    if source and not (name or env or header or auth):
        new = _pasted(source)
    elif name and name.strip() and target and not source:
        remote = "://" in target[0]
        if (env or target[1:]) if remote else (header or auth):
            raise UsageError("A URL takes --header and the flags of OAuth, and a command takes --env and arguments.")
        entry: dict[str, Any] = {"type": "http", "url": target[0]} if remote else {"command": target[0]}
        entry |= {"args": list(target[1:]), "env": _pairs(env, "=", "--env NAME=VALUE")}
        entry |= {"headers": _pairs(header, ":", "--header 'NAME: VALUE'"), "auth": auth}
        paths = target if os.sep in target[0] else target[1:]
        if not remote and any(os.path.exists(path) and not os.path.isabs(path) for path in paths):
            entry["cwd"] = os.getcwd()
        new = {name: {key: value for key, value in entry.items() if value}}
    else:
        raise UsageError("Give NAME URL, or NAME -- COMMAND…, or --from PATH.")
    path = client().settings.file
    with _editing(path) as servers:
        for key, entry in new.items():
            parse(key, entry)
            if servers.get(key, entry) != entry and not force:
                raise UsageError(f"There is already an MCP server {key}. Choose another name, or pass --force.")
        servers |= new
    show.note(f"Added {', '.join(new)} to {path}")
    for key, entry in new.items():
        try:
            if Server(key, entry, os.getcwd()).has_login:
                show.note(f"Next: wardian mcp login {shlex.quote(key)}")
        except Failure as failure:
            show.note(str(failure), fg="yellow")


@mcp.command("list")
@store_flags
def list_servers() -> None:
    """Show the servers, and any fault in their entries. None is started."""
    from wardian.plugins.mcp.config import Server

    cli = client()
    rows: list[dict[str, Any]] = []
    for name, raw in cli.settings.chosen.get("mcp_servers", {}).items():
        try:
            server = Server(name, raw, os.getcwd())
            rows.append({"name": name, "transport": server.entry.type, **server.shown})
        except Failure as failure:
            rows.append({"name": name, "error": str(failure)})
    width = max((len(row["name"]) for row in rows), default=0)
    lines = [f"{row['name']:{width}}  {row.get('error') or row.get('url') or row['command']}" for row in rows]
    show.out(show.as_json(rows) if cli.json else "\n".join(lines) or "There are none. `wardian mcp add` sets one up.")


@mcp.command()
@click.argument("name")
@store_flags
def remove(name: str) -> None:
    """Take a server out of config.json."""
    from wardian.plugins.mcp.config import find

    with _editing(client().settings.file) as servers:
        del servers[find(servers, name)]
    show.note(f"Removed {name}")


def _server(cli: "Client", name: str) -> "Server":
    from wardian.plugins.mcp.config import Server, find

    servers = cli.settings.chosen.get("mcp_servers", {})
    with _as_usage():
        return Server(key := find(servers, name), servers[key], os.getcwd())


def _with_auth(cli: "Client", server: "Server", use: "Callable[[UserAuth], Awaitable[T]]") -> T:
    from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

    from wardian.plugins.mcp.oauth import auth_for

    name = server.name
    if not server.url or (server.entry.auth and not server.has_login):
        raise UsageError(f"{name} has no login: it takes its credentials from its entry.")

    async def work(runs: "Runs") -> T:
        try:
            return await use(await auth_for(server, cli.settings.home, runs.user))
        except PreRegistrationRequiredError as error:
            remedy = 'and put "auth": {"clientId": …} in its entry, with the "redirectUri" if it has one'
            raise Failure(
                f"{name} does not register clients by itself. Register one at {error.issuer}, {remedy}."
            ) from None
        except (OAuthError, ValueError, Failure) as error:
            said = f"{error}. {getattr(error, 'description', None) or ''}"[:1000].strip()
            raise Failure(f"Cannot authorise with {name}: {server.hider.error(said)}") from None

    return cli.here(work)


def _log_in(cli: "Client", server: "Server", flow: str | None = None) -> None:
    from wardian.plugins.mcp.oauth import log_in

    chosen = flow or (server.entry.auth.flow if server.entry.auth else "browser")
    _with_auth(cli, server, lambda auth: log_in(auth, chosen, show.note))
    show.note(f"Logged in to {server.name}")


def log_in_if_needed(cli: "Client", name: str) -> None:
    server = _server(cli, name)
    if server.has_login and _with_auth(cli, server, lambda auth: auth.status()).state != "authorized":
        _log_in(cli, server)


@mcp.command()
@click.argument("name")
@click.option("--flow", type=FLOWS, help="device-code needs no browser on this machine. Default: the entry's.")
@store_flags
def login(name: str, flow: str | None) -> None:
    """Authorise Wardian with a server."""
    _log_in(cli := client(), _server(cli, name), flow)


@mcp.command()
@click.argument("name")
@store_flags
def logout(name: str) -> None:
    """Revoke and forget a server's tokens."""
    _with_auth(cli := client(), _server(cli, name), lambda auth: auth.delete_tokens())
    show.note(f"Logged out of {name}")


@mcp.command()
@click.option("--session", metavar="ID", help="Keep state and grants under this id. Default: a new session.")
@run_flags
def serve(session: str | None) -> None:
    """Offer the sandbox to another agent, as an MCP server on standard input and output."""
    from wardian.cli.commands.mcp_server import Service

    client().here(lambda runs: Service(runs, session).serve())
