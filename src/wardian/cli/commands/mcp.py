"""`wardian mcp`: the servers that Wardian can use, and Wardian as a server."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wardian.cli import show
from wardian.cli.options import client, parse_json, read_text, run_flags, store_flags
from wardian.core.failures import Failure, UsageError

if TYPE_CHECKING:
    from wardian.runtime.runs import Runs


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
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            with open(os.open(draft := Path(folder, path.name), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(json.dumps(config, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)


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
) -> None:
    """Add a server to config.json. A value may hold ${VARIABLE}, which is filled in when it connects."""
    from wardian.plugins.mcp.config import parse

    if source and not (name or env or header):
        new = _pasted(source)
    elif name and name.strip() and target and not source:
        remote = "://" in target[0]
        if (env or target[1:]) if remote else header:
            raise UsageError("A URL takes --header, and a command takes --env and arguments.")
        entry: dict[str, Any] = {"type": "http", "url": target[0]} if remote else {"command": target[0]}
        entry |= {"args": list(target[1:]), "env": _pairs(env, "=", "--env NAME=VALUE")}
        entry["headers"] = _pairs(header, ":", "--header 'NAME: VALUE'")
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


def _with_tokens(name: str, log_in: bool) -> None:
    from mcp.client.oauth import OAuthError, PreRegistrationRequiredError, authorize_in_browser

    from wardian.plugins.mcp.config import Server, find
    from wardian.plugins.mcp.oauth import auth_for

    cli = client()
    servers = cli.settings.chosen.get("mcp_servers", {})
    with _as_usage():
        server = Server(key := find(servers, name), servers[key], os.getcwd())
    if not server.url or (server.entry.auth and server.entry.auth.method != "oauth"):
        raise UsageError(f"{name} has no login: it takes its credentials from its entry.")

    async def work(runs: "Runs") -> None:
        try:
            auth = await auth_for(server, cli.settings.home, runs.user)
            await (authorize_in_browser(auth) if log_in else auth.delete_tokens())
        except PreRegistrationRequiredError as error:
            remedy = 'and put "auth": {"clientId": …, "redirectUri": …} in its entry'
            raise Failure(
                f"{name} does not register clients by itself. Register one at {error.issuer}, {remedy}."
            ) from None
        except (OAuthError, ValueError) as error:
            raise Failure(f"Cannot authorise with {name}: {server.hider.error(str(error))}") from None

    cli.do(work)
    show.note(f"Logged {'in to' if log_in else 'out of'} {name}")


@mcp.command()
@click.argument("name")
@store_flags
def login(name: str) -> None:
    """Authorise Wardian with a server, in the browser."""
    _with_tokens(name, log_in=True)


@mcp.command()
@click.argument("name")
@store_flags
def logout(name: str) -> None:
    """Revoke and forget a server's tokens."""
    _with_tokens(name, log_in=False)


@mcp.command()
@click.option("--session", metavar="ID", help="Keep state and grants under this id. Default: a new session.")
@run_flags
def serve(session: str | None) -> None:
    """Offer the sandbox to another agent, as an MCP server on standard input and output."""
    from wardian.cli.commands.mcp_server import Service

    client().do(lambda runs: Service(runs, session).serve())
