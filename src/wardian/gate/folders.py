"""Looking at files and changing them, on this machine or in a workspace. A place (see `core.places`) says which."""

import errno
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from posixpath import dirname

from msgspec.structs import replace

from wardian.core.failures import Failure
from wardian.core.journal import FOLDER, Entry, FileChange
from wardian.core.places import in_workspace, split
from wardian.gate import files
from wardian.gate.context import Context
from wardian.gate.files import Edit, Plan
from wardian.gate.jail import Jail, explained
from wardian.gate.versions import versions_of, write_id
from wardian.store import contents
from wardian.store.artifacts import Artifacts
from wardian.store.database import Damaged
from wardian.store.store import now_ms
from wardian.store.workspaces import Change, Node, Refused, Workspace, clean


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except (Refused, Damaged) as error:
        raise Failure(str(error)) from error


def _open(ctx: Context, place: str) -> tuple[Workspace, str]:
    name, path = split(place)
    return Workspace(ctx.gate.log.store, ctx.state.user, name), path


async def resolve(ctx: Context, root: str, path: str, *, writing: bool = False) -> str:
    """The place that a path below `root` means, if it may be reached."""
    if not in_workspace(root):
        return Jail(root, ctx.gate.protected).resolve(path)
    with _as_failure():
        inner = clean("." + path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path)
    rules = (await _open(ctx, root)[0].summary()).rules
    if inner and rules.hides(inner):
        raise Failure(f"Access denied: {path} is hidden, or the workspace's rules deny it. Use another path.")
    if writing and rules.locks(inner):
        raise Failure(f"Access denied: {path} is read-only in this workspace. Write to another path.")
    return f"{root}/{inner}".rstrip("/")


async def node(ctx: Context, place: str) -> Node | None:
    """For a workspace."""
    workspace, path = _open(ctx, place)
    return await workspace.node(path)


async def children(ctx: Context, place: str) -> tuple[dict[str, Node], bool]:
    """What a run may see in a workspace's folder, by name, and whether there is more. Raises `OSError`."""
    workspace, path = _open(ctx, place)
    if not ((found := await workspace.node(path)) and found.is_folder):
        raise OSError(errno.ENOTDIR if found else errno.ENOENT, "")
    rules, nodes = (await workspace.summary()).rules, await workspace.files(path)
    shown = {each.path.rpartition("/")[2]: each for each in nodes if not rules.hides(each.path)}
    return shown, len(shown) < len(nodes)


async def content(ctx: Context, place: str, digest: str) -> bytes:
    """The latest is remembered, since a large file is read in chunks."""
    versions = versions_of(ctx)
    if versions.last_read[0] != digest:
        with _as_failure():
            versions.last_read = digest, await contents.read(ctx.gate.log.store, ctx.state.user, digest, place)
    return versions.last_read[1]


async def read(ctx: Context, place: str) -> tuple[files.Content, int | None]:
    """What is there, and its mode. Raises `OSError`."""
    if not in_workspace(place):
        return files.read(place)
    if found := await node(ctx, place):
        return "folder" if found.is_folder else await content(ctx, place, found.hash), None
    return None, None


async def look(ctx: Context, change: FileChange) -> files.Look:
    if not in_workspace(change.path):
        return files.look(change)
    found, start = await node(ctx, change.path), change.size or 0
    if change.kind == "append" and found and not found.is_folder:
        data = await content(ctx, change.path, found.hash)
        return files.look_at_tail(change, found.size, data[start : start + change.length])
    return "after" if (found and found.hash) == change.after else "neither"


def claims(ctx: Context, *places: str) -> dict[str, bool]:
    return {f"{place} of {ctx.state.user}" if in_workspace(place) else place: True for place in places if place}


async def plan(ctx: Context, edit: Edit) -> Plan:
    if not in_workspace(edit.path):
        return files.plan(edit)
    workspace, path = _open(ctx, edit.to or edit.path)
    if edit.action != "remove" and not ((parent := await workspace.node(dirname(path))) and parent.is_folder):
        raise files.no_parent(edit)
    with explained(edit.name):
        if edit.action != "append":
            there = {place: await read(ctx, place) for place in (edit.path, edit.to) if place}
            planned = files.plan_replace(edit, there.__getitem__)
        elif (old := await workspace.node(path)) and old.is_folder:
            raise Failure(f"Not a regular file: {edit.name}")
        else:
            planned = replace(files.plan_append(edit, old.size if old else None), base=old.hash if old else None)
    if edit.check:
        edit.check(planned.changes)
    return planned


async def make(ctx: Context, edit: Edit, planned: Plan, begin: Callable[[], Awaitable[None]]) -> None:
    """`begin` commits the intent. A workspace changes in that same fenced commit, and a disk after it."""
    if not planned.changes:
        await begin()
    elif in_workspace(edit.path):
        await _make_in_store(ctx, edit, planned, begin)
    else:
        await begin()
        versions = versions_of(ctx)
        known = versions.before_append(edit.path) if edit.action == "append" else None
        files.act(edit, planned.changes, ctx.idempotency_key)
        await versions.made_on_disk(ctx, edit, planned, known)


async def _make_in_store(ctx: Context, edit: Edit, planned: Plan, begin: Callable[[], Awaitable[None]]) -> None:
    versions, workspace = versions_of(ctx), _open(ctx, edit.path)[0]
    if base := planned.base:
        new = versions.grown(base, planned.changes[0].size or 0, edit.data)
        if new is None:
            new = versions.extended(await content(ctx, edit.path, base), edit.data)
    else:
        new = versions.written(ctx, edit, planned)
    changes: list[Change] = []
    for change in planned.changes:
        path = split(change.path)[1]
        left = Node(path, new.hash if new else FOLDER, new.size if new else 0, now_ms()) if change.after else None
        changes.append((path, base or change.before, left))
    record = versions.recorder(ctx, edit.action, planned.changes, new)
    refusals: list[str] = []

    async def step() -> None:
        refusals.clear()
        try:
            await workspace.apply(changes)
        except Refused as refusal:  # The rest of the commit still has to be stored.
            refusals.append(str(refusal))
        else:
            await record()

    ctx.gate.log.include(step)
    await begin()
    if refusals:
        raise Failure(refusals[0])


async def reconcile(ctx: Context, entry: Entry) -> bool | None:
    """Whether an edit that was cut off happened, or None if nobody can tell. A workspace always can."""
    if entry.changes and in_workspace(entry.changes[0].path):
        return await Artifacts(ctx.gate.log.store, ctx.state.user).exists(write_id(ctx))
    if happened := files.reconcile(entry.changes, ctx.idempotency_key):
        await versions_of(ctx).found_on_disk(ctx, entry.changes)
    return happened
