"""`wardian memory`."""

import re
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from wardian.cli import show
from wardian.cli.options import client, read_text, store_flags
from wardian.core.failures import UsageError

if TYPE_CHECKING:
    from wardian.cli.protocols import AnyMemory
    from wardian.memory.ranking import Hit
    from wardian.memory.records import Record

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _do(
    work: Callable[["AnyMemory"], Awaitable[T]], text: Callable[[T], str], data: Callable[[T], Any] | None = None
) -> T:
    cli = client()
    result = cli.memory(work)
    if cli.json:
        show.out(show.as_json(data(result) if data else result))
    elif shown := text(result):
        show.out(shown)
    else:
        show.note("No memories.")
    return result


def _field_flags(command: F) -> F:
    for flag in (
        click.option("--immutable", is_flag=True, default=None, help="Refuse every change but a hard delete."),
        click.option("--expires", metavar="TIME", help="Erase it after this long, such as 12h or 30d; or never."),
        click.option("--confidence", type=float, metavar="0..1", help="Raises its rank. Default: 1."),
        click.option("--importance", type=float, metavar="0..1", help="Raises its rank. Default: 0.5."),
        click.option("--relate", metavar="[TYPE:]ID", multiple=True, help="Link it to that memory."),
        click.option("--tag", "tags", metavar="TAG", multiple=True, help="A label to filter by."),
        click.option("--type", metavar="TYPE", help="Such as semantic, episodic, procedural or preference."),
        click.option(
            "--scope", metavar="SCOPE", help="user, agent:NAME, session:ID or a --memory-scope. Default: user."
        ),
    ):
        command = flag(command)
    return command


def _filter_flags(command: F) -> F:
    for name in "tag", "type", "scope":
        flag = click.option(f"--{name}", f"{name}s", metavar=name.upper(), multiple=True, help="Only these.")
        command = flag(command)
    return command


def _fields(content: str | None, expires: str | None, relate: tuple[str, ...], **flags: Any) -> dict[str, Any]:
    links = (each.rpartition(":") for each in relate)
    flags["relations"] = tuple({"target": target, "type": kind or "related"} for kind, _, target in links)
    flags["content"] = read_text("-") if content == "-" else content
    fields = {name: value for name, value in flags.items() if value not in (None, ())}
    if expires is None:
        return fields
    if span := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", expires):
        return fields | {"ttl": float(span[1]) * _SECONDS[span[2]]}
    if expires != "never":
        raise UsageError(f"--expires is a number and s, m, h, d or w, such as 30d; or never. Not {expires!r}.")
    return fields | {"ttl": None}


def _when(ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(ms / 1000))


def _details(record: "Record") -> str:
    fields = msgspec.structs.asdict(record)
    fields |= {name: fields[name] and _when(fields[name]) for name in ("created", "updated", "expires")}
    given = {name: value for name, value in fields.items() if value or isinstance(value, float)}
    return show.table(
        [(name, value if isinstance(value, str) else show.as_json(value)) for name, value in given.items()]
    )


def _changed(record: "Record") -> str:
    return f"{record.id} is {record.status}, at revision {record.revision}."


@click.group()
def memory() -> None:
    """Add, find and delete what is remembered between sessions."""


@memory.command()
@click.argument("content", metavar="TEXT")
@_field_flags
@click.option("--key", metavar="KEY", help="An idempotency key: a repeat adds nothing.")
@store_flags
def add(key: str | None, **flags: Any) -> None:
    """Remember TEXT, or standard input for -, and print its id."""
    fields = _fields(**flags)
    _do(lambda memory: memory.add(key=key, **fields), lambda record: record.id)


@memory.command()
@click.argument("query")
@click.option("--limit", default=10, metavar="N", help="Default: 10.")
@click.option(
    "--mode",
    type=click.Choice(["hybrid", "keyword", "semantic", "graph"]),
    default="hybrid",
    help="Default: hybrid. graph adds related memories.",
)
@click.option("--explain", is_flag=True, help="Show what makes up each score.")
@_filter_flags
@store_flags
def search(query: str, explain: bool, **options: Any) -> None:
    """Find memories, best first."""

    def line(hit: "Hit") -> tuple[str, str, str]:
        parts = " + ".join(f"{name} {part:.2f}×{hit.weights[name]:.2f}" for name, part in hit.parts.items() if part)
        found = f"via: {hit.via}" if hit.via else f"words: {', '.join(hit.words) or 'none'}"
        why = f"\n= {parts}\n{found}" if explain else ""
        return hit.record.id, f"{hit.score:.2f}", show.one_line(hit.record.content, 300) + why

    def flat(hit: "Hit") -> dict[str, Any]:
        ranking = msgspec.structs.asdict(hit)
        return msgspec.structs.asdict(ranking.pop("record")) | ranking

    _do(
        lambda memory: memory.search(query, **options),
        lambda hits: show.table([*map(line, hits)]),
        lambda hits: [*map(flat, hits)],
    )


@memory.command("list")
@click.option("--limit", default=100, metavar="N", help="Default: 100.")
@click.option("--offset", default=0, metavar="N", help="Skip this many.")
@_filter_flags
@store_flags
def list_memories(**options: Any) -> None:
    """List memories, the most recently changed first."""
    _do(
        lambda memory: memory.list(**options),
        lambda all: show.table([(r.id, _when(r.updated), r.source.by, show.one_line(r.content, 300)) for r in all]),
    )


@memory.command("show")
@click.argument("id")
@store_flags
def show_memory(id: str) -> None:
    """Print a whole memory, with where it came from."""
    _do(lambda memory: memory.get(id), _details)


@memory.command()
@click.argument("id")
@store_flags
def history(id: str) -> None:
    """List a memory's versions."""

    def line(record: "Record") -> tuple[str, ...]:
        text = show.one_line(record.content, 300) if record.status == "active" else "[deleted]"
        why = f" ({show.one_line(record.reason, 100)})" if record.reason else ""
        return str(record.revision), _when(record.updated), record.source.by, text + why

    _do(lambda memory: memory.history(id), lambda versions: show.table([*map(line, versions)]))


@memory.command()
@click.argument("id")
@click.argument("content", metavar="[TEXT]", required=False)
@_field_flags
@click.option("--revision", type=int, metavar="N", help="Refuse unless this is still the latest revision.")
@click.option("--reason", default="", help="Kept in its history.")
@store_flags
def update(id: str, revision: int | None, reason: str, **flags: Any) -> None:
    """Make a new version of a memory."""
    if not (fields := _fields(**flags)):
        raise UsageError("There is nothing to change. Give the new text, or a flag such as --tag.")
    _do(lambda memory: memory.update(id, revision=revision, reason=reason, **fields), _changed)


@memory.command()
@click.argument("id")
@click.option("--hard", is_flag=True, help="Erase it and its history for good.")
@store_flags
def delete(id: str, hard: bool) -> None:
    """Stop a memory from being found. `restore` brings it back."""

    def erased(sessions: list[str]) -> str:
        still = "\nThese sessions still quote it; `wardian sessions delete ID` removes one:" if sessions else ""
        return "\n  ".join([f"Erased {id}.{still}", *sessions])

    if hard:
        _do(lambda memory: memory.erase(id), erased, lambda sessions: {"id": id, "sessions": sessions})
    else:
        _do(lambda memory: memory.delete(id), _changed)


@memory.command()
@click.argument("id")
@click.argument("revision", type=int, required=False)
@store_flags
def restore(id: str, revision: int | None) -> None:
    """Go back to an earlier version. Default: the one before the latest."""
    _do(lambda memory: memory.restore(id, revision), _changed)


@memory.command()
@store_flags
def reindex() -> int:
    """Embed every memory that --embedding-model has not seen."""
    return int(_do(lambda memory: memory.reindex(), "Left to embed: {}".format, lambda left: {"left": left}) > 0)
