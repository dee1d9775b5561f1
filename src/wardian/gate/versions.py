"""Putting what a run reads and writes on record as artifacts, in the commits that it makes anyway."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import file_digest, sha256
from typing import Any, Literal, TypeVar
from weakref import WeakKeyDictionary

import msgspec

from wardian.core.failures import Failure
from wardian.core.journal import FOLDER, FileChange
from wardian.core.values import well_formed
from wardian.gate import files
from wardian.gate.context import Context
from wardian.gate.jail import open_file, status_of
from wardian.store import contents
from wardian.store.artifacts import Artifact, Artifacts
from wardian.store.contents import Content
from wardian.store.log import Log
from wardian.store.store import now_ms

REMEMBERED = 4096
T = TypeVar("T")
Stamp = tuple[int, ...]


def write_id(ctx: Context) -> str:
    return f"art_{ctx.idempotency_key[:20]}"


def _stamp(status: os.stat_result | None) -> Stamp:
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if status else ()


def _remember(known: dict[Any, T], key: Any, value: T) -> T:
    known.pop(key, None)
    known[key] = value
    if len(known) > REMEMBERED:
        del known[next(iter(known))]
    return value


def _artifacts(ctx: Context) -> Artifacts:
    return Artifacts(ctx.gate.log.store, ctx.state.user)


class Versions:
    """It keeps the hash of a growing file open, so that an append costs only its own bytes."""

    def __init__(self) -> None:
        self.last_read = "", b""
        self._open_hashes: dict[str, Any] = {}
        self._appended: dict[str, tuple[Stamp, Content]] = {}
        self._hashed: dict[Stamp, str] = {}
        self._inputs: set[tuple[int, str, str]] = set()
        self._sources: dict[str, int] = {}

    def read(self, ctx: Context, place: str, digest: str) -> None:
        if (key := (ctx.frame.call.request.id, place, digest)) not in self._inputs:
            self._inputs.add(key)
            self._input(ctx, "file", place, digest)

    def _input(self, ctx: Context, kind: Literal["file", "source"], name: str, digest: str = "") -> None:
        call, name = ctx.frame.call.request.id, well_formed(name)
        ctx.gate.log.include(partial(_artifacts(ctx).add_input, ctx.session_id, ctx.run_id, call, kind, name, digest))

    def hash_on_disk(self, real: str) -> str:
        """For a file that is read in chunks. Empty if it is too large to be worth it."""
        with open_file(real) as file:
            stamp = _stamp(status := os.fstat(file.fileno()))
            if status.st_size > files.MAX_IMAGE_BYTES:
                return ""
            return self._hashed.get(stamp) or _remember(self._hashed, stamp, file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]

    def written(self, ctx: Context, edit: files.Edit, planned: files.Plan) -> Content | None:
        """The file that an edit leaves, unless it adds to one that was there."""
        if edit.action in ("mkdir", "remove"):
            return None
        return self._whole(ctx, planned.images[0] if edit.action in ("rename", "chmod") else edit.data)

    def _whole(self, ctx: Context, data: bytes) -> Content:
        """Only its version holds it, so that the space is free once that has gone."""
        return Content(ctx.gate.log.keep(data, None).hash, len(data))

    def grown(self, base: str, size: int, tail: bytes) -> Content | None:
        """None if the hash of `base` is not open."""
        if (hasher := self._open_hashes.pop(base, None)) is None:
            return None
        hasher.update(tail)
        _remember(self._open_hashes, digest := hasher.hexdigest(), hasher)
        return Content(digest, size + len(tail), base, tail)

    def extended(self, old: bytes, tail: bytes) -> Content:
        hasher = sha256(old)
        _remember(self._open_hashes, base := hasher.hexdigest(), hasher)
        grown = self.grown(base, len(old), tail)
        assert grown
        return grown

    def before_append(self, real: str) -> Content | None:
        """What this log's last append left there, if nobody has touched it since."""
        stamp, left = self._appended.get(real, ((), None))
        with suppress(OSError):
            return left if left and stamp == _stamp(status_of(real)) else None
        return None

    async def made_on_disk(self, ctx: Context, edit: files.Edit, planned: files.Plan, known: Content | None) -> None:
        if edit.action != "append":
            new = self.written(ctx, edit, planned) if planned.changes[-1].after != FOLDER else None
            ctx.gate.log.include(self.recorder(ctx, edit.action, planned.changes, new))
            return
        with suppress(OSError):
            status = status_of(edit.path)
            new = known and self.grown(known.hash, known.size, edit.data)
            if new and status and status.st_size == new.size:
                _remember(self._appended, edit.path, (_stamp(status), msgspec.structs.replace(new, tail=b"")))
                ctx.gate.log.include(self.recorder(ctx, "append", planned.changes, new))
                return
        await self.found_on_disk(ctx, planned.changes)

    async def found_on_disk(self, ctx: Context, changes: Sequence[FileChange]) -> None:
        """Record what is there now. Of a file that has only grown since its last version, only the rest is stored."""
        if not changes or await _artifacts(ctx).exists(write_id(ctx)):
            return
        last, new = changes[-1], None
        earlier = await _artifacts(ctx).list(path=last.path, every=True, limit=1) if last.kind == "append" else []
        with suppress(OSError, Failure):  # It may be too large to keep, or writable only.
            stamp, data = _stamp(status_of(last.path)), files.read(last.path)[0]
            if isinstance(data, bytes):
                cut = earlier[0].size if earlier else 0
                new = self.extended(data[:cut], data[cut:])
                if not (earlier and new.base == earlier[0].hash):
                    new = self._whole(ctx, data)
                _remember(self._appended, last.path, (stamp, msgspec.structs.replace(new, tail=b"")))
        action = "append" if last.kind == "append" else "rename" if len(changes) > 1 else "write"
        ctx.gate.log.include(self.recorder(ctx, action, changes, new))

    def recorder(
        self, ctx: Context, action: str, changes: Sequence[FileChange], new: Content | None
    ) -> Callable[[], Awaitable[None]]:
        """The step that stores a version. A write that leaves no file gets a row with no hash."""
        artifacts, request, sources = _artifacts(ctx), ctx.frame.call.request, ctx.state.holdings.sources
        for source in sources[self._sources.get(ctx.run_id, 0) :]:
            self._input(ctx, "source", source)
        self._sources = {ctx.run_id: len(sources)}
        gone = changes[0].path if len(changes) > 1 else ""
        if gone:
            self.read(ctx, gone, changes[0].before or "")
        if "author" not in ctx.frame.kept:
            tool, text = _author(ctx)
            blob = ctx.gate.log.put(text.encode(), expiring=True) if text else None  # This write may yet be refused.
            ctx.frame.kept["author"] = tool, blob and Content(blob.hash, blob.size)
        tool, code = ctx.frame.kept["author"]
        left = new or Content("", 0)
        version = Artifact(
            write_id(ctx), changes[-1].path, 0, left.hash, left.size, action,
            ctx.session_id, ctx.run_id, request.id, tool, code.hash if code else "", now_ms(),
        )  # fmt: skip

        async def record() -> None:
            if code:
                await contents.keep(artifacts.store, artifacts.user, code)
            if not new or await contents.keep(artifacts.store, artifacts.user, new):
                await artifacts.add(version, len(left.tail) if left.base else left.size, gone)

        return record


def _author(ctx: Context) -> tuple[str, str]:
    """The tool that the model called, and the code or command that it gave."""
    request = ctx.frame.call.request
    tool, arguments = request.name, msgspec.json.decode(request.arguments)
    if tool == "use_tool":
        tool, arguments = arguments["name"], arguments.get("arguments") or {}
    tool = tool.replace(".", "_")
    if tool == "execute_javascript":
        return tool, arguments.get("code") or ctx.state.holdings.handlers[arguments["handler"]]
    return tool, arguments["command"] if tool == "execute_bash" else ""


_by_log: WeakKeyDictionary[Log, Versions] = WeakKeyDictionary()


def versions_of(ctx: Context) -> Versions:
    """It lasts as long as this process owns the session."""
    return _by_log.get(ctx.gate.log) or _by_log.setdefault(ctx.gate.log, Versions())
