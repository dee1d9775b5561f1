"""Artifacts: each version of each file that a run has written, and what it was made from."""

import builtins
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec import Struct

from wardian.core.failures import UsageError
from wardian.store import contents
from wardian.store.store import END, Store, now_ms

DAY_MS = 86_400_000
SPARED_MS = 3_600_000
_STATUSES = ("draft", "final", "archived", "invalidated")
_AT_REST = "run NOT IN (SELECT id FROM runs WHERE user_id = ? AND status NOT IN ('completed', 'failed', 'cancelled'))"


class Artifact(Struct, frozen=True):
    """`path` is a real path or `workspace:NAME/path`. `hash` and `code` are SHA-256, of the file and of the code that
    wrote it. A `final` version is what its run left at that path. Times are in milliseconds since 1970.
    """

    id: str
    path: str
    version: int
    hash: str
    size: int
    action: str
    session: str
    run: str
    call: int
    tool: str
    code: str
    created: int
    final: bool = True
    held: bool = False
    keep_until: int | None = None
    n: int = 0
    retired: str = ""

    @property
    def status(self) -> str:
        return self.retired or ("final" if self.final else "draft")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def media_type(self) -> str:
        from mimetypes import guess_type

        kind, packing = guess_type(f"/{self.name}")
        return kind if kind and not packing else "application/octet-stream"


class Input(Struct, frozen=True):
    """`artifact` is the version that a file was, if a run had written it. `direct` if the writing call read it."""

    path: str
    hash: str
    artifact: str | None
    direct: bool


class Lineage(Struct, frozen=True):
    """`inputs` are the files that the run had read by then, and `sources` the outside places that its session had."""

    artifact: Artifact
    previous: str | None
    code: str | None
    inputs: list[Input]
    sources: list[str]


_COLUMNS = ", ".join(Artifact.__struct_fields__)


@dataclass(frozen=True)
class Artifacts:
    """One user's. An id may be cut short."""

    store: Store
    user: str

    async def _select(self, where: str, *values: Any, limit: int = 1) -> builtins.list[Artifact]:
        sql = f"SELECT {_COLUMNS} FROM artifacts WHERE user_id = ? AND hash != '' AND {where} ORDER BY n DESC LIMIT ?"
        rows = await self.store.db.rows(sql, self.user, *values, limit)
        fields = Artifact.__struct_fields__
        return [msgspec.convert(dict(zip(fields, row, strict=True)), Artifact, strict=False) for row in rows]

    async def list(
        self,
        *,
        run: str | None = None,
        session: str | None = None,
        path: str | None = None,
        every: bool = False,
        limit: int = 100,
        before: int | None = None,
    ) -> builtins.list[Artifact]:
        """Newest first: the final versions, or `every` one. `before` is the `n` of the last on the page before."""
        given = {"run": run, "session": session, "path": path, "final": None if every else 1}
        given = {column: value for column, value in given.items() if value is not None}
        if not all(map(_storable, given.values())):
            return []
        where = "".join(f"{column} = ? AND " for column in given)
        page = END if before is None else max(0, min(before, END))
        return await self._select(f"{where} n < ?", *given.values(), page, limit=max(0, min(limit, END)))

    async def get(self, id: str) -> Artifact:
        found = await self._select("id >= ? AND id < ?", id, f"{id}z", limit=2) if id and _storable(id) else []
        if not found or not found[0].id.startswith(id):
            raise UsageError(f"There is no artifact {id!r}. `wardian artifacts list` shows what there is.")
        if len(found) > 1:
            raise UsageError(f"More than one artifact begins with {id!r}. Give more of its id.")
        return found[0]

    async def read(self, id: str) -> bytes:
        """Checked against its hash."""
        found = await self.get(id)
        return await contents.read(self.store, self.user, found.hash, f"artifact {found.id}, {found.path}")

    async def lineage(self, id: str) -> Lineage:
        found, user = await self.get(id), self.user
        sql = """
            SELECT kind, name, hash, max(call) FROM artifact_inputs WHERE user_id = ? AND run = ?
            AND n <= (SELECT inputs FROM artifacts WHERE user_id = ? AND id = ?)
            GROUP BY kind, name, hash ORDER BY min(n)
        """
        inputs, sources = [], []
        for kind, name, digest, call in await self.store.db.rows(sql, user, found.run, user, found.id):
            if kind == "source":
                sources.append(name)
            else:
                made = await self._select("path = ? AND hash = ? AND n < ?", name, digest, found.n)
                inputs.append(Input(name, digest, made[0].id if made else None, call == found.call))
        previous = await self.list(path=found.path, every=True, before=found.n, limit=1)
        code = await contents.read(self.store, user, found.code, f"the code of {found.id}") if found.code else None
        return Lineage(found, previous[0].id if previous else None, code.decode() if code else None, inputs, sources)

    async def hold(self, id: str, held: bool = True) -> Artifact:
        """While it is held, nothing removes it or its lineage: not age, size, `delete` or deleting its session."""
        return await self._set(id, "held", int(held))

    async def retain(self, id: str, days: float | None) -> Artifact:
        """Keep it for that long from now, whatever the store's retention is. None goes back to that."""
        if days is not None and not 0 <= days <= 1e6:
            raise UsageError(f"An artifact can be kept for 0 to 1,000,000 days, not {days}.")
        return await self._set(id, "keep_until", None if days is None else now_ms() + round(days * DAY_MS))

    async def mark(self, id: str, status: Literal["final", "archived", "invalidated"]) -> Artifact:
        """A status only moves on, in that order. Only a final version is listed by default."""
        if status not in _STATUSES[1:]:
            raise UsageError(f"An artifact can be marked {', '.join(_STATUSES[1:])}, not {status!r}.")
        found, final = await self.get(id), status == "final"
        if _STATUSES.index(status) < _STATUSES.index(found.status):
            raise UsageError(f"Artifact {found.id} is {found.status}, so it cannot become {status}.")
        sql = f"UPDATE artifacts SET final = ?, retired = ? WHERE user_id = ? AND id = ? AND retired = ? AND {_AT_REST}"
        values = int(final), "" if final else status, self.user, found.id, found.retired, self.user
        async with self.store.db.transaction(sync=True):
            if not await self.store.db.rows(f"{sql} RETURNING 1", *values):
                raise UsageError(f"Artifact {found.id} is changing. Let run {found.run} end, and try again.")
        return await self.get(found.id)

    async def _set(self, id: str, column: str, value: int | None) -> Artifact:
        id = (await self.get(id)).id
        async with self.store.db.transaction(sync=True):
            await self.store.db.rows(
                f"UPDATE artifacts SET {column} = ? WHERE user_id = ? AND id = ?", value, self.user, id
            )
        return await self.get(id)

    async def delete(self, id: str) -> None:
        """The file itself stays. The copy's bytes go at the next collection, unless something else has them."""
        found = await self.get(id)
        sql = f"DELETE FROM artifacts WHERE user_id = ? AND id = ? AND held = 0 AND {_AT_REST} RETURNING 1"
        async with self.store.db.transaction(sync=True):
            if not await self.store.db.rows(sql, self.user, found.id, self.user):
                why = "is under legal hold. Release it" if found.held else f"belongs to run {found.run}. Let that end"
                raise UsageError(f"Artifact {found.id} {why} first.")

    async def exists(self, id: str) -> bool:
        """Whether the write with this id is on record, even one that left no file."""
        return bool(await self.store.db.rows("SELECT 1 FROM artifacts WHERE user_id = ? AND id = ?", self.user, id))

    async def add(self, new: Artifact, added: int, gone: str = "") -> None:
        """In the session's commit. `added` is the space that it takes; `gone` is a path that the write has emptied."""
        db, user, version = self.store.db, self.user, 1
        for path in filter(None, (gone, new.path)):
            sql = "SELECT n, version, run FROM artifacts WHERE user_id = ? AND path = ? ORDER BY n DESC LIMIT 1"
            for n, number, run in await db.rows(sql, user, path):
                version = number + bool(new.hash) if path == new.path else version
                if run == new.run:
                    await db.rows("UPDATE artifacts SET final = 0 WHERE user_id = ? AND n = ?", user, n)
        sql = """
            INSERT INTO artifacts (
                user_id, id, path, version, hash, size, action, session, run, call, tool, code, created, added, inputs
            ) VALUES (
                ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,
                (SELECT coalesce(max(n), 0) FROM artifact_inputs WHERE user_id = ? AND run = ?)
            )
        """
        rest = msgspec.structs.astuple(new)[3:12]
        await db.rows(sql, user, new.id, new.path, version, *rest, added, user, new.run)

    async def add_input(
        self, session: str, run: str, call: int, kind: Literal["file", "source"], name: str, digest: str
    ) -> None:
        """In the session's commit."""
        sql = """
            INSERT INTO artifact_inputs VALUES (
                ?, ?, (SELECT coalesce(max(n), 0) + 1 FROM artifact_inputs WHERE user_id = ? AND run = ?), ?, ?, ?, ?, ?
            )
        """
        await self.store.db.rows(sql, self.user, run, self.user, run, session, call, kind, name, digest)

    async def forget(self, session: str) -> None:
        """In the transaction that deletes the session. `contents.release` follows it."""
        db, user = self.store.db, self.user
        await db.rows("DELETE FROM artifacts WHERE user_id = ? AND session = ? AND held = 0", user, session)
        await self._drop_inputs()

    async def _drop_inputs(self) -> None:
        unused = "NOT EXISTS (SELECT 1 FROM artifacts a WHERE a.user_id = ? AND a.run = artifact_inputs.run)"
        sql = f"DELETE FROM artifact_inputs WHERE user_id = ? AND {_AT_REST} AND {unused}"
        await self.store.db.rows(sql, *[self.user] * 3)

    async def expire(self, days: float, mb: float) -> int:
        """Returns how many went. The size cap takes the oldest, and spares the last hour's."""
        db, user, now = self.store.db, self.user, now_ms()
        sql = f"SELECT n, hash, added, created, keep_until FROM artifacts WHERE user_id = ? AND held = 0 AND {_AT_REST}"
        old, total, counted = [], 0, set()
        for n, digest, added, created, until in await db.rows(f"{sql} ORDER BY n DESC", user, user):
            total += 0 if digest in counted or until is not None else added
            counted.add(digest)
            by_default = now - created >= days * DAY_MS or (total > mb * 2**20 and now - created > SPARED_MS)
            if by_default if until is None else until <= now:
                old.append((n, until or 0))
        expired = 0
        sql = "DELETE FROM artifacts WHERE user_id = ? AND n = ? AND held = 0 AND coalesce(keep_until, 0) = ?"
        async with db.transaction():
            for n, until in old:
                expired += sum(bool(digest) for (digest,) in await db.rows(f"{sql} RETURNING hash", user, n, until))
            await self._drop_inputs()
        await contents.release(self.store, user)
        return expired


def _storable(value: object) -> bool:
    return not isinstance(value, str) or ("\0" not in value and value == value.encode(errors="replace").decode())


async def collect(store: Store, days: float, mb: float) -> int:
    """For every user. The sweep of blobs follows it."""
    sql = "SELECT user_id FROM contents UNION SELECT user_id FROM artifacts UNION SELECT user_id FROM artifact_inputs"
    return sum([await Artifacts(store, user).expire(days, mb) for (user,) in await store.db.rows(sql)])
