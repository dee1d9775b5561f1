"""`wardian artifacts` and `wardian workspaces`."""

import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from wardian.cli import show
from wardian.cli.options import client, new_file, store_flags
from wardian.core.failures import UsageError
from wardian.core.places import in_workspace

if TYPE_CHECKING:
    from wardian.cli.protocols import AnyArtifacts, AnyRuns
    from wardian.runtime.commands import Commands
    from wardian.store.artifacts import Artifact, Lineage
    from wardian.store.workspaces import Summary, Workspace

T = TypeVar("T")
force_flag = click.option("--force", is_flag=True, help="Replace FILE if it exists.")


def _artifacts(work: Callable[["AnyArtifacts"], Awaitable[T]]) -> T:
    return client().do(lambda runs: work(runs.artifacts))


@click.group()
def artifacts() -> None:
    """The versions of the files that runs have written."""


@artifacts.command("list")
@click.argument("path", required=False)
@click.option("--run", metavar="ID", help="Only this run's.")
@click.option("--session", metavar="ID", help="Only this session's.")
@click.option("--all", "every", is_flag=True, help="Also the versions that their own run replaced.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@store_flags
def list_artifacts(path: str | None, run: str | None, session: str | None, every: bool, limit: int) -> None:
    """List them, or those of one PATH, newest first."""

    async def find(runs: "AnyRuns") -> Sequence["Artifact"]:
        # One that is held outlives its run and its session, so an id that is not found is taken as it is.
        kept = runs.artifacts
        whole = await kept.list(run=run, session=session, every=True, limit=1)
        return await kept.list(
            run=run and (run if whole else (await runs.find(run)).id),
            session=session and (session if whole else await runs.session(session)),
            path=path and (path if in_workspace(path) else os.path.realpath(path)),
            every=every,
            limit=limit,
        )

    found = client().do(find)
    rows = [
        (
            a.id,
            show.clock(a.created),
            a.run,
            f"v{a.version}{' held' * a.held} {a.retired}".strip(),
            f"{a.size:,} B",
            show.one_line(a.path, 500),
        )
        for a in found
    ]
    show.listing(found, rows, "No artifacts.")


def _described(lineage: "Lineage") -> Iterator[tuple[str, str]]:
    it = lineage.artifact
    yield from [("Artifact", it.id), ("Path", it.path), ("Size", f"{it.size:,} B"), ("SHA-256", it.hash)]
    yield "Version", f"{it.version}{f', after {lineage.previous}' if lineage.previous else ''}"
    yield "Status", it.status
    yield "Made", f"{show.clock(it.created)}, by {it.tool} ({it.action})"
    yield "Run", f"{it.run}, call {it.call}, in session {it.session}"
    if it.held or it.keep_until:
        yield "Kept", "under legal hold" if it.held else f"until {show.clock(it.keep_until or 0)}"
    for each in lineage.inputs:
        yield "Read" if each.direct else "Read earlier", f"{each.path} ({each.artifact or each.hash[:12] or 'no hash'})"
    yield from (("Source", source) for source in lineage.sources)


@artifacts.command("show")
@click.argument("id")
@store_flags
def show_artifact(id: str) -> None:
    """Show one, with the run, code and inputs that made it."""
    lineage = _artifacts(lambda kept: kept.lineage(id))
    show.listing(lineage, list(_described(lineage)))
    if lineage.code and not click.get_current_context().meta.get("flags", {}).get("json"):
        show.out(f"\n{lineage.code.rstrip()}")


def _save(data: bytes, file: str | None, name: str, force: bool) -> None:
    with new_file(file := file or f"./{name}", force) as target:
        target.write(data)
    if file != "-":
        show.note(f"Wrote {file}")


@artifacts.command("get")
@click.argument("id")
@click.argument("file", required=False)
@force_flag
@store_flags
def get_artifact(id: str, file: str | None, force: bool) -> None:
    """Write its bytes to FILE, or to standard output for -. Default: its own name, here."""

    async def fetch(kept: "AnyArtifacts") -> None:
        artifact = await kept.get(id)
        _save(await kept.read(artifact.id), file, artifact.name, force)

    _artifacts(fetch)


@artifacts.command()
@click.argument("id")
@click.option("--release", is_flag=True, help="End the hold.")
@store_flags
def hold(id: str, release: bool) -> None:
    """Put it under legal hold: nothing removes it."""
    it = client().here(lambda runs: runs.artifacts.hold(id, not release))
    show.listing(it, [], f"{it.id} is {'under legal hold' if it.held else 'released'}.")


@artifacts.command()
@click.argument("id")
@click.argument("days", type=float, required=False)
@store_flags
def retain(id: str, days: float | None) -> None:
    """Keep it for DAYS from now. Without DAYS, --artifact-days applies again."""
    it = client().here(lambda runs: runs.artifacts.retain(id, days))
    show.listing(
        it, [], f"{it.id} is kept {f'until {show.clock(it.keep_until)}' if it.keep_until else 'as long as others'}."
    )


@artifacts.command()
@click.argument("id")
@click.argument("status", type=click.Choice(["final", "archived", "invalidated"]))
@store_flags
def mark(id: str, status: Any) -> None:
    """Move its status on. Only a final version is listed without --all."""
    it = client().here(lambda runs: runs.artifacts.mark(id, status))
    show.listing(it, [], f"{it.id} is {it.status}.")


@artifacts.command("delete")
@click.argument("id")
@store_flags
def delete_artifact(id: str) -> None:
    """Remove a version from the store. The file itself stays."""
    _artifacts(lambda kept: kept.delete(id))


def _workspace(name: str, work: Callable[["Workspace"], Awaitable[T]], *, may_be_new: bool = False) -> T:
    from wardian.store.workspaces import Workspace

    async def do(runs: "Commands") -> T:
        workspace = Workspace(runs.store, runs.user, name)
        if not (may_be_new or (await workspace.summary()).created):
            raise UsageError(f"There is no workspace {name!r}. `wardian workspaces list` shows what there is.")
        return await work(workspace)

    return client().here(do)


@click.group()
def workspaces() -> None:
    """Folders that live in the store. A run works in one with --workspace NAME."""


@workspaces.command("list")
@click.argument("name", required=False)
@store_flags
def list_workspaces(name: str | None) -> None:
    """List the workspaces, or the files in one."""
    from wardian.store.workspaces import workspaces

    if name is None:
        found = client().here(lambda runs: workspaces(runs.store, runs.user))
        show.listing(found, [(w.name, f"{w.entries:,} entries", f"{w.size:,} B") for w in found], "No workspaces.")
    else:
        nodes = _workspace(name, lambda workspace: workspace.files())
        rows = [
            (show.clock(n.modified), "" if n.is_folder else f"{n.size:,} B", n.path + "/" * n.is_folder) for n in nodes
        ]
        show.listing(nodes, rows, "It is empty.")


def _uploads(source: Path, path: str) -> Iterator[tuple[Path, str]]:
    if not source.is_dir():
        yield source, path
        return
    for each in sorted(source.iterdir()):
        if each.name.startswith(".") or each.is_symlink() or not (each.is_file() or each.is_dir()):
            show.note(f"Left out {each}: it is hidden, or is not a plain file.")
        else:
            yield from _uploads(each, f"{path}/{each.name}")


@workspaces.command()
@click.argument("name")
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.argument("path", required=False)
@store_flags
def put(name: str, source: Path, path: str | None) -> None:
    """Copy a file, or a folder's files, to PATH in it. Default: the same name."""

    async def upload(workspace: "Workspace") -> list[Any]:
        most, nodes = (await workspace.summary()).rules.max_file_bytes, []
        into = source.name if path is None else f"{path}/{source.name}" if path.endswith("/") else path
        for file, target in _uploads(source, into or "."):
            with file.open("rb") as opened:
                nodes.append(await workspace.write(target, opened.read(most + 1)))
        return nodes

    nodes = _workspace(name, upload, may_be_new=True)
    show.listing(nodes, [(f"{node.size:,} B", node.path) for node in nodes], "There was nothing to copy.")


@workspaces.command("get")
@click.argument("name")
@click.argument("path")
@click.argument("file", required=False)
@force_flag
@store_flags
def get_file(name: str, path: str, file: str | None, force: bool) -> None:
    """Write one of its files to FILE, or to standard output for -. Default: its own name, here."""
    _save(_workspace(name, lambda workspace: workspace.read(path)), file, Path(path).name, force)


@workspaces.command()
@click.argument("name")
@click.argument("path")
@store_flags
def remove(name: str, path: str) -> None:
    """Remove one of its files, or a folder with all that it holds."""
    _workspace(name, lambda workspace: workspace.remove(path))


@workspaces.command()
@click.argument("name")
@click.argument("changes", nargs=-1, metavar="[RULE=VALUE]...")
@store_flags
def rules(name: str, changes: tuple[str, ...]) -> None:
    """Show or set its quota and path policy. Lists take commas: read_only=inputs,*.db"""
    from wardian.store.workspaces import Rules

    given: dict[str, Any] = {}
    for rule, equals, value in (change.partition("=") for change in changes):
        if not equals:
            raise UsageError(f"Write a rule like max_files=100, not {rule!r}.")
        is_list = getattr(Rules(), rule := rule.replace("-", "_"), None) == ()
        given[rule] = [item.strip() for item in value.split(",") if item.strip()] if is_list else value

    async def change(workspace: "Workspace") -> "Summary":
        return await (workspace.configure(**given) if given else workspace.summary())

    now = msgspec.structs.asdict(_workspace(name, change, may_be_new=bool(given)).rules)
    show.listing(
        now,
        [(rule, ",".join(value) if isinstance(value, tuple) else str(value).lower()) for rule, value in now.items()],
    )


@workspaces.command()
@click.argument("name")
@click.argument("snapshot", required=False)
@click.option("--delete", is_flag=True, help="Delete SNAPSHOT instead.")
@store_flags
def snapshot(name: str, snapshot: str | None, delete: bool) -> None:
    """Keep its files as they are now under the name SNAPSHOT, and list its snapshots."""
    if delete:
        _workspace(name, lambda workspace: workspace.delete_snapshot(snapshot or ""))
    elif snapshot is not None:
        _workspace(name, lambda workspace: workspace.snapshot(snapshot))
    found = _workspace(name, lambda workspace: workspace.snapshots())
    show.listing(
        found,
        [(show.clock(s.created), f"{s.entries:,} entries", f"{s.size:,} B", s.name) for s in found],
        "No snapshots.",
    )


@workspaces.command()
@click.argument("name")
@click.argument("snapshot")
@store_flags
def restore(name: str, snapshot: str) -> None:
    """Make its files those of a snapshot."""
    replaced = _workspace(name, lambda workspace: workspace.restore(snapshot))
    show.note(f"Restored {snapshot}. What it replaced is in the snapshot {replaced}.")


@workspaces.command("delete")
@click.argument("name")
@store_flags
def delete_workspace(name: str) -> None:
    """Remove it, with its files and snapshots."""
    _workspace(name, lambda workspace: workspace.delete())
