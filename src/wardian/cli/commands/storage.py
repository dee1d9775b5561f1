"""`wardian sessions` and `wardian store`."""

import os
from typing import TYPE_CHECKING, BinaryIO

import click

from wardian.cli import show
from wardian.cli.options import client, new_file, store_flags

if TYPE_CHECKING:
    from wardian.cli.protocols import AnyRuns
    from wardian.runtime.runs import Runs


@click.group()
def sessions() -> None:
    """List, read, move or delete sessions."""


@sessions.command("list")
@store_flags
def list_sessions() -> None:
    """The sessions that have had a request, the latest first."""
    from wardian.cli.terminal.sessions import overview, summary

    cli = client()
    found = overview(cli)
    if cli.json:
        rows = [
            {"session_id": name, "title": first.title, "status": last.status, "updated": last.updated}
            for name, (first, last) in found.items()
        ]
        show.out(show.as_json(rows))
    elif found:
        show.out(show.table([(name, *summary(*ends)) for name, ends in found.items()]))


@sessions.command("show")
@click.argument("session")
@store_flags
def show_session(session: str) -> None:
    """Print a session's requests and answers, with what each used."""
    from wardian.cli.terminal.sessions import session_named, spent

    cli = client()

    async def read(runs: "AnyRuns") -> None:
        turns = []
        for info in reversed(await runs.listed(await session_named(runs, session))):
            if info.kind == "prompt":
                prompts = [
                    line["prompt"] async for line in runs.events(info.id, False) if line["type"] == "run.started"
                ]
                turns.append((prompts[0], await runs.result(info.id), await runs.cost(info.id)))
        if cli.json:
            show.out(show.as_json([{"prompt": text, "result": result, "cost": cost} for text, result, cost in turns]))
        for text, result, cost in () if cli.json else turns:
            answer = result.output or result.error or ""
            show.out(f"> {text}\n{answer if isinstance(answer, str) else show.as_json(answer)}")
            show.out(f"{result.run_id} {result.status} · {spent(result.usage, cost)}\n")

    cli.do(read)


@sessions.command("export")
@click.argument("session")
@click.argument("file")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@store_flags
def export_session(session: str, file: str, force: bool) -> None:
    """Write a whole session to a file, with the copies of files that it holds."""
    from wardian.store.transfer import export_session

    async def write(runs: "Runs") -> None:
        found = await runs.session(session)
        with new_file(file, force) as target:
            await export_session(runs.store, runs.user, found, target)

    client().here(write)


@sessions.command("import")
@click.argument("file", type=click.File("rb"))
@store_flags
def import_session(file: BinaryIO) -> None:
    """Add an exported session, without its grants, and print its id."""
    from wardian.store.transfer import import_session

    cli = client()
    session = cli.here(lambda runs: import_session(runs.store, runs.user, file, os.getcwd()))
    show.out(show.as_json({"session_id": session}) if cli.json else session)


@sessions.command()
@click.argument("session")
@store_flags
def delete(session: str) -> None:
    """Remove a session's bytes from the store."""

    async def remove(runs: "AnyRuns") -> None:
        await runs.delete(found := await runs.session(session))
        show.note(f"Deleted {found}")

    client().do(remove)


@click.group()
def store() -> None:
    """Check, tidy or move the store."""


@store.command()
@click.option("--rebuild", is_flag=True, help="First work out the run list again from the events.")
@store_flags
def verify(rebuild: bool) -> int:
    """Check every event, blob and projection, and list dead letters. Exits 1 on damage."""
    from wardian.store import upkeep

    async def check(runs: "Runs") -> tuple[list[str], list[str]]:
        if rebuild:
            await upkeep.rebuild(runs.store)
        dead = await runs.store.mail.letters("state = 'dead'")
        return await upkeep.verify(runs.store), [f"{d.session} {d.box}box: {d.note}" for d in dead]

    cli = client()
    problems, dead = cli.here(check)
    lines = [*(f"Dead letter in {letter}" for letter in dead), *(problems or [f"{cli.settings.store} is sound."])]
    show.out(show.as_json({"problems": problems, "dead_letters": dead}) if cli.json else "\n".join(lines))
    return int(bool(problems))


@store.command()
@store_flags
def gc() -> None:
    """Drop the journals and before-images that are past --journal-days or --journal-mb."""
    from wardian.store.upkeep import collect

    async def tidy(runs: "Runs") -> int:
        expired = await collect(runs.store, runs.retention)
        await runs.store.db.empty_wal()
        return expired

    cli = client()
    expired = cli.here(tidy)
    show.out(show.as_json({"expired": expired}) if cli.json else f"Journals expired: {expired}")


@store.command()
@click.argument("source")
@click.argument("target", required=False)
@store_flags
def copy(source: str, target: str | None) -> None:
    """Copy the SQLite store SOURCE into an empty PostgreSQL database, TARGET or else WARDIAN_STORE, and verify it."""
    from contextlib import closing

    from wardian.core.failures import UsageError
    from wardian.runtime.python import background
    from wardian.store.copy import copy_store
    from wardian.store.location import Url, locate
    from wardian.store.store import Store

    cli = client()
    file, url = locate(source), locate(target) if target else cli.settings.store
    if isinstance(file, Url) or not isinstance(url, Url):
        raise UsageError("Name a SQLite file, then a postgresql:// URL unless WARDIAN_STORE is one.")
    if not file.is_file():
        raise UsageError(f"There is no store {file}. The usual one is {cli.settings.home / 'wardian.db'}.")

    async def move() -> dict[str, int]:
        with closing(Store(file)) as old, closing(Store(url, cli.settings.chosen.get("blobs"))) as new:
            return await copy_store(old, new)

    rows = background.wait(move())
    copied = ", ".join(f"{table} {count:,}" for table, count in sorted(rows.items()) if count) or "nothing"
    show.out(show.as_json({"rows": rows}) if cli.json else f"Copied to {url} and verified: {copied}.")
