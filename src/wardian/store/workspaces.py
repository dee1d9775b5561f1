"""Workspaces: folders whose truth is the store. Every change first locks the workspace's row."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import sha256
from posixpath import dirname, normpath
from typing import Annotated, Any
from unicodedata import normalize

import msgspec
from msgspec import Meta, Struct

from wardian.core.failures import UsageError, suggest
from wardian.core.journal import FOLDER
from wardian.core.places import MODULES, checked_name
from wardian.store import contents
from wardian.store.store import Store, now_ms

MAX_SNAPSHOTS = 100
BEFORE_RESTORE = "before-restore"
Amount = Annotated[int, Meta(ge=0, le=2**53)]
_HERE = "user_id = ? AND workspace = ? AND snapshot = ?"


class Refused(UsageError):
    """A workspace's quota, rules or contents do not allow the change."""


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    """The quota and the extensions bind everyone. `denied`, `read_only` and `allow_hidden` bind runs."""

    max_bytes: Amount = 1 << 30
    max_files: Amount = 10_000
    max_file_bytes: Annotated[int, Meta(ge=0, le=512 << 20)] = 256 << 20
    max_depth: Amount = 32
    denied: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    allow_hidden: bool = False
    allowed_extensions: tuple[str, ...] = ()
    denied_extensions: tuple[str, ...] = ()

    def hides(self, path: str) -> bool:
        return (not self.allow_hidden and "/." in f"/{path}") or _matches(path, self.denied)

    def locks(self, path: str) -> bool:
        return _matches(path, self.read_only)

    def admit(self, node: "Node") -> None:
        path, name = node.path, node.path.casefold().rstrip(". ")
        allowed, denied = (
            tuple(f".{each.lstrip('*.').casefold()}" for each in extensions)
            for extensions in (self.allowed_extensions, self.denied_extensions)
        )
        if path.count("/") >= self.max_depth:
            raise Refused(f"{path} lies deeper than the workspace's {self.max_depth} levels. Use a shorter path.")
        if node.size > self.max_file_bytes:
            raise Refused(f"{path} would be over the workspace's {self.max_file_bytes:,} bytes for one file. Split it.")
        if not node.is_folder and (name.endswith(denied) or (allowed and not name.endswith(allowed))):
            rule = f"no {', '.join(denied)}" if name.endswith(denied) else f"only {', '.join(allowed)}"
            raise Refused(f"{path} cannot be written: the workspace takes {rule} files.")


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern covers what is below it too. One without a slash at its start or inside applies at any depth."""
    for pattern in (normalize("NFC", each).casefold().rstrip("/") for each in patterns):
        anchored = "/" + pattern.removeprefix("./").lstrip("/") if "/" in pattern else f"*/{pattern}"
        if any(fnmatchcase(f"/{path.casefold()}/", f"{each}/*") for each in (anchored, anchored.replace("/**/", "/"))):
            return True
    return False


class Node(Struct, frozen=True):
    """A file, or a folder."""

    path: str
    hash: str
    size: int = 0
    modified: int = 0

    @property
    def is_folder(self) -> bool:
        return self.hash == FOLDER


class Summary(Struct, frozen=True):
    """`entries` counts files and folders."""

    name: str
    created: int
    size: int
    entries: int
    rules: Rules


class Snapshot(Struct, frozen=True):
    """Equal `tree` hashes mean equal paths and bytes."""

    name: str
    created: int
    size: int
    entries: int
    tree: str


Change = tuple[str, str | None, Node | None]
"""A path, the hash that must be there, and what takes its place."""


def clean(path: str) -> str:
    """A path as it is stored. The workspace itself is the empty one."""
    plain = normpath(normalize("NFC", path))
    if any(each < " " or "\ud800" <= each <= "\udfff" for each in plain) or len(plain.encode()) > 1024:
        raise Refused("Access denied: a path in a workspace has up to 1024 bytes of text, and no control characters.")
    if f"{plain}/".startswith(("/", "../")):
        raise Refused(f"Access denied: {path} is outside the workspace. Use a path relative to it.")
    return "" if plain == "." else plain


async def workspaces(store: Store, user: str, name: str | None = None) -> list[Summary]:
    sql = "SELECT name, created, size, entries, rules FROM workspaces WHERE user_id = ?"
    rows = await (store.db.rows(f"{sql} AND name = ?", user, name) if name else store.db.rows(sql, user))
    return [Summary(*row[:4], rules=msgspec.json.decode(row[4], type=Rules)) for row in sorted(rows)]  # type: ignore[misc]


@dataclass(frozen=True)
class Workspace:
    """One of a user's. It is empty, with the default rules, until something changes it."""

    store: Store
    user: str
    name: str

    def __post_init__(self) -> None:
        if self.name != MODULES:
            checked_name(self.name)

    async def _rows(self, sql: str, *values: Any) -> list[Any]:
        """The statement's first two values are the user and the workspace."""
        return await self.store.db.rows(sql, self.user, self.name, *values)

    async def summary(self) -> Summary:
        return next(iter(await workspaces(self.store, self.user, self.name)), Summary(self.name, 0, 0, 0, Rules()))

    async def _lock(self) -> Summary:
        sql = """
            INSERT INTO workspaces VALUES (?, ?, ?, 0, 0, '{}') ON CONFLICT (user_id, name)
            DO UPDATE SET size = workspaces.size RETURNING created, size, entries, rules
        """
        ((created, size, entries, rules),) = await self._rows(sql, now_ms())
        return Summary(self.name, created, size, entries, msgspec.json.decode(rules, type=Rules))

    async def _set(self, **columns: Any) -> None:
        sql = f"UPDATE workspaces SET {', '.join(f'{name} = ?' for name in columns)} WHERE user_id = ? AND name = ?"
        await self.store.db.rows(sql, *columns.values(), self.user, self.name)

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[Summary]:
        async with self.store.db.transaction(sync=True):
            yield await self._lock()

    async def configure(self, **rules: Any) -> Summary:
        """Set some of the `Rules`. Files that break them stay."""
        async with self._changing() as now:
            try:
                new = msgspec.convert(msgspec.structs.asdict(now.rules) | rules, Rules, strict=False)
            except msgspec.ValidationError as error:
                raise UsageError(f"Invalid rules: {error}. They are {', '.join(Rules.__struct_fields__)}.") from error
            await self._set(rules=msgspec.json.encode(new).decode())
        return await self.summary()

    async def node(self, path: str) -> Node | None:
        if not (path := clean(path)):
            return Node("", FOLDER)
        return next(iter(await self._nodes("", "AND folder = ? AND path = ?", dirname(path), path)), None)

    async def files(self, folder: str | None = None) -> list[Node]:
        """All files and folders, or those directly in one."""
        return await (self._nodes("") if folder is None else self._nodes("", "AND folder = ?", clean(folder)))

    async def _nodes(self, snapshot: str, where: str = "", *values: str) -> list[Node]:
        sql = f"SELECT path, hash, size, modified FROM workspace_files WHERE {_HERE} {where}"
        return [Node(*row) for row in sorted(await self._rows(sql, snapshot, *values))]

    async def read(self, path: str) -> bytes:
        """Checked against its hash."""
        node = await self.node(path)
        if node is None or node.is_folder:
            raise UsageError(f"The workspace {self.name} has no file {path!r}.")
        return await contents.read(self.store, self.user, node.hash, f"{node.path} in workspace {self.name}")

    async def write(self, path: str, data: bytes) -> Node:
        """Put a file there, with the folders that it needs."""
        new = Node(clean(path), sha256(data).hexdigest(), len(data), now_ms())
        (await self.summary()).rules.admit(new)
        await contents.mend(self.store, self.user, new.hash, data)
        staged = await self.store.blobs.stage(self.user, {new.hash: data})
        async with self._changing():
            old, folder = await self.node(new.path), dirname(new.path)
            if old and old.is_folder:
                raise Refused(f"{path!r} is a folder. Give the file's whole path.")
            changes: list[Change] = [(new.path, old.hash if old else None, new)]
            while await self.node(folder) is None:
                changes.insert(0, (folder, None, Node(folder, FOLDER, 0, new.modified)))
                folder = dirname(folder)
            await self.apply(changes)
            await self.store.blobs.save(staged)
            await contents.keep(self.store, self.user, contents.Content(new.hash, new.size))
        return new

    async def remove(self, path: str) -> None:
        """A file, or a folder with all that it holds."""
        async with self._changing():
            if not (top := await self.node(path)) or not top.path:
                raise UsageError(f"The workspace {self.name} has no file or folder {path!r}.")
            below = [node for node in await self.files() if node.path.startswith(f"{top.path}/")]
            await self.apply([(node.path, node.hash, None) for node in (top, *below)])

    async def apply(self, changes: Sequence[Change]) -> None:
        """Inside a transaction. A refusal comes before anything has changed."""
        now = await self._lock()
        size, entries, after = now.size, now.entries, {path: new for path, _, new in changes}
        for path, expected, new in changes:
            old = await self.node(path)
            if (old and old.hash) != expected:
                raise Refused(f"{path} has just been changed by someone else. Look at it, then try again.")
            if old and old.is_folder and not new and any(each.path not in after for each in await self.files(path)):
                raise Refused(f"Directory not empty: {path}")
            if new:
                now.rules.admit(new)
                parent = old or after.get(dirname(path)) or await self.node(dirname(path))
                if not (old or (parent and parent.is_folder)):
                    raise Refused(f"{path} cannot be written: {dirname(path)} is not a folder.")
            size += (new.size if new else 0) - (old.size if old else 0)
            entries += bool(new) - bool(old)
        if size > max(now.size, now.rules.max_bytes):
            raise Refused(f"The workspace is full: it may hold {now.rules.max_bytes:,} bytes. Remove some files.")
        if entries > max(now.entries, now.rules.max_files):
            raise Refused(f"The workspace is full: it may hold {now.rules.max_files:,} files and folders. Remove some.")
        for path, new in after.items():
            await self._rows(f"DELETE FROM workspace_files WHERE {_HERE} AND folder = ? AND path = ?", "", *_key(path))
            if new:
                sql = "INSERT INTO workspace_files VALUES (?, ?, '', ?, ?, ?, ?, ?)"
                await self._rows(sql, *_key(path), new.hash, new.size, new.modified)
        await self._set(size=size, entries=entries)

    async def snapshots(self) -> list[Snapshot]:
        sql = "SELECT name, created, size, entries, tree FROM workspace_snapshots WHERE user_id = ? AND workspace = ?"
        return [Snapshot(*row) for row in await self._rows(f"{sql} ORDER BY created, name")]

    async def snapshot(self, name: str) -> Snapshot:
        """Copies no bytes."""
        async with self._changing() as now:
            taken = [each.name for each in await self.snapshots()]
            if checked_name(name, "snapshot") in (*taken, BEFORE_RESTORE):
                raise Refused(f"The name {name} is taken. Choose another for the snapshot.")
            if len(taken) >= MAX_SNAPSHOTS:
                raise Refused(f"The workspace has {MAX_SNAPSHOTS} snapshots. Delete one first.")
            return await self._save(name, now)

    async def _save(self, name: str, now: Summary) -> Snapshot:
        nodes = await self.files()
        saved = Snapshot(name, now_ms(), now.size, now.entries, _tree(nodes))
        await self._drop(name)
        await self._fill(name, nodes)
        await self._rows(
            "INSERT INTO workspace_snapshots VALUES (?, ?, ?, ?, ?, ?, ?)", *msgspec.structs.astuple(saved)
        )
        return saved

    async def _fill(self, snapshot: str, nodes: list[Node]) -> None:
        rows = [(self.user, self.name, snapshot, *_key(n.path), n.hash, n.size, n.modified) for n in nodes]
        await self.store.db.many("INSERT INTO workspace_files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    async def _drop(self, snapshot: str) -> None:
        await self._rows(f"DELETE FROM workspace_files WHERE {_HERE}", snapshot)
        await self._rows("DELETE FROM workspace_snapshots WHERE user_id = ? AND workspace = ? AND name = ?", snapshot)

    async def _find(self, name: str) -> Snapshot:
        known = {each.name: each for each in await self.snapshots()}
        if name not in known:
            raise UsageError(f"The workspace {self.name} has no snapshot {name!r}. {suggest(name, known)}")
        return known[name]

    async def restore(self, name: str) -> str:
        """Returns the snapshot that has what it replaced: `before-restore`, unless another had just that already.

        So trying one snapshot after another does not lose the files from before the first.
        """
        async with self._changing() as now:
            wanted, nodes = await self._find(name), await self._nodes(name)
            known = {each.tree: each for each in await self.snapshots()}
            replaced = known.get(_tree(await self.files())) or await self._save(BEFORE_RESTORE, now)
            await self._drop("")
            await self._fill("", nodes)
            await self._set(size=wanted.size, entries=wanted.entries)
        return replaced.name

    async def delete_snapshot(self, name: str) -> None:
        async with self._changing():
            await self._drop((await self._find(name)).name)

    async def delete(self) -> None:
        """With its snapshots. Artifacts stay; the bytes that nothing else has go at the next collection."""
        async with self._changing():
            for table in "workspace_files", "workspace_snapshots":
                await self._rows(f"DELETE FROM {table} WHERE user_id = ? AND workspace = ?")
            await self._rows("DELETE FROM workspaces WHERE user_id = ? AND name = ?")


def _tree(nodes: list[Node]) -> str:
    return sha256(msgspec.json.encode([(node.path, node.hash) for node in nodes])).hexdigest()


def _key(path: str) -> tuple[str, str]:
    return dirname(path), path
