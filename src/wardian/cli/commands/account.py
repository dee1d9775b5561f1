"""`wardian login`, `logout` and `whoami`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from wardian.cli import show
from wardian.cli.options import client, store_flags
from wardian.core.failures import UsageError, WardianError

if TYPE_CHECKING:
    from wardian.cli.remote.runs import RemoteClient


def remote() -> "RemoteClient":
    from wardian.cli.remote.runs import RemoteClient

    if not isinstance(cli := client(), RemoteClient):
        raise UsageError("Name the server with --server URL, or with WARDIAN_SERVER.")
    return cli


def _introduce(cli: "RemoteClient", user: dict[str, Any]) -> None:
    email = f" <{user['email']}>" if user["email"] else ""
    show.out(show.as_json(user) if cli.json else f"{user['username']}{email} at {cli.link.url}")


@click.command()
@click.option("--email", metavar="ADDRESS", help="Asked for at a terminal.")
@store_flags
def login(email: str | None) -> None:
    """Sign in to a server. The password is asked for, or is the first line of standard input."""
    cli = remote()
    if sys.stdin.isatty():
        email = email or click.prompt("Email", err=True)
        password = click.prompt("Password", hide_input=True, err=True)
    elif not (email and (password := sys.stdin.readline().rstrip("\r\n"))):
        raise UsageError("Without a terminal, give --email, and the password on standard input.")
    tokens = cli.link.send("POST", "/auth/login", {"email": email, "password": password}, signed=False)
    cli.link.keep(tokens)
    _introduce(cli, tokens["user"])
    if cli.link.key:
        show.note("WARDIAN_API_KEY is set, and is used in place of this sign-in until you unset it.", fg="yellow")


@click.command()
@store_flags
def logout() -> int:
    """End the sign-in, here and on the server."""
    link = remote().link
    if not link.tokens.exists():
        show.note(f"You are not signed in to {link.url}.")
        return 0
    try:
        link.key = ""
        link.send("POST", "/auth/logout")
    except WardianError as error:
        show.note(f"The tokens are deleted here, but the server did not end them. {error}", fg="yellow")
        return 1
    finally:
        link.tokens.unlink(missing_ok=True)
    show.note(f"Signed out of {link.url}.")
    return 0


@click.command()
@store_flags
def whoami() -> None:
    """Say who the server takes you for."""
    cli = remote()
    _introduce(cli, cli.link.get("/auth/me"))
