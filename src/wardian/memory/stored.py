"""The built-in provider: memories in the store. A change, its keywords and its embedding job are one transaction."""

import math
from array import array
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from hashlib import sha256

from wardian.core.failures import Failure, UsageError
from wardian.core.values import encode
from wardian.gate.services import Services
from wardian.memory import search, words
from wardian.memory.embedding import Embedder
from wardian.memory.index import index_of, listed
from wardian.memory.records import Filter, Match, Mode, Record, decoded
from wardian.memory.vectors import Vectors
from wardian.store.database import Database
from wardian.store.store import Store, now_ms

CATCH_UP_SECONDS = 1


def _digest(record: Record) -> str | None:
    """A deleted memory has none."""
    same = encode([record.scope, record.type, record.content])
    return sha256(same).hexdigest()[:32] if record.status == "active" else None


def _indexed(record: Record) -> str:
    links = search.links(record.user, (relation.target for relation in record.relations))
    return " ".join(search.tokens(record.user, words.terms(record.content)) + links)


@dataclass
class Stored:
    """`tell` hears when a search is poorer than it should be. `reuse` is a run's WorkCache."""

    db: Database
    services: Services
    model: str | None
    tell: Callable[[str], None] = lambda _: None
    reuse: Callable[[object, Callable[[], Awaitable[bytes]]], Awaitable[bytes]] = lambda _, produce: produce()

    def __post_init__(self) -> None:
        self.index = index_of(self.db)

    async def save(self, record: Record) -> bool:
        db, user = self.db, record.user
        tags = " ".join(search.tokens(user, record.tags))
        values = record.scope, record.type, tags, _digest(record), record.updated, record.expires, encode(record)
        async with db.transaction(sync=True):
            space = await self._begin(user)
            if record.revision == 1:
                columns = "scope, kind, tags, digest, updated, expires, body, user_id, id, revision"
                sql = f"INSERT INTO memories ({columns}) VALUES ({'?, ' * 9}1) ON CONFLICT DO NOTHING RETURNING n"
                saved = await db.rows(sql, *values, user, record.id)
            else:
                before = user, record.id, record.revision - 1
                old = "SELECT user_id, id, revision, body FROM memories WHERE user_id = ? AND id = ? AND revision = ?"
                await db.rows(f"INSERT INTO memory_versions {old}", *before)
                sql = """
                    UPDATE memories SET scope = ?, kind = ?, tags = ?, digest = ?, updated = ?, expires = ?, body = ?,
                        revision = revision + 1
                    WHERE user_id = ? AND id = ? AND revision = ? RETURNING n
                """
                for (memory,) in (saved := await db.rows(sql, *values, *before)):
                    await self._unindex(memory, space)
            if saved and record.status == "active":
                await self._index(user, [(saved[0][0], record)])
        if saved and self.model:
            try:
                await (await self._vectors(user)).work(0)
            except (Failure, UsageError) as error:
                self.tell(f"The memory is stored, but so far only keywords find it. {error}")
        return bool(saved)

    async def _begin(self, user: str) -> str | None:
        """Begins each change: makes the user's changes take turns, and erases what has expired. Returns the space."""
        db = self.db
        if await db.rows("INSERT INTO memory_indexed (user_id) VALUES (?) ON CONFLICT DO NOTHING RETURNING 1", user):
            # A store that has been copied has the records alone.
            rows = await db.rows("SELECT n, body FROM memories WHERE user_id = ? AND digest IS NOT NULL", user)
            await self._index(user, [(memory, decoded(body)) for memory, body in rows])
        ((space,),) = await db.rows("UPDATE memory_indexed SET space = space WHERE user_id = ? RETURNING space", user)
        await self._remove(user, space, "expires <= ?", now_ms())
        return str(space) if space else None

    async def _index(self, user: str, records: list[tuple[int, Record]]) -> None:
        await self.index.put_words([(n, _indexed(record)) for n, record in records])
        await self.db.many("INSERT INTO memory_jobs (memory, user_id) VALUES (?, ?)", [(n, user) for n, _ in records])

    async def _unindex(self, memory: int, space: str | None) -> None:
        await self.db.rows("DELETE FROM memory_jobs WHERE memory = ?", memory)
        await self.index.drop(memory, space)

    async def _remove(self, user: str, space: str | None, which: str, value: object) -> None:
        sql = f"DELETE FROM memories WHERE user_id = ? AND {which} RETURNING n, id"
        for memory, id in await self.db.rows(sql, user, value):
            await self.db.rows("DELETE FROM memory_versions WHERE user_id = ? AND id = ?", user, id)
            await self._unindex(memory, space)

    async def erase(self, user: str, id: str) -> None:
        async with self.db.transaction(sync=True):
            await self._remove(user, await self._begin(user), "id = ?", id)
        await self.index.scrub()

    async def _read(self, sql: str, *values: object) -> list[Record]:
        return [decoded(row[0]) for row in await self.db.rows(sql, *values)]

    async def history(self, user: str, id: str) -> list[Record]:
        sql = "SELECT body, revision FROM {} WHERE user_id = ? AND id = ?"
        both = f"{sql.format('memory_versions')} UNION ALL {sql.format('memories')} ORDER BY revision"
        return await self._read(both, user, id, user, id)

    async def twin(self, record: Record) -> Record | None:
        sql = "SELECT body FROM memories WHERE user_id = ? AND digest = ?"
        return next(iter(await self._read(sql, record.user, _digest(record))), None)

    async def latest(self, within: Filter, limit: int, offset: int) -> list[Record]:
        sql, values = search.where(within, by_user=not within.targets)
        if within.targets:
            pointing = await self.index.holders(search.links(within.user, within.targets))
            sql, values = f"{sql} AND {self.index.among}", [*values, listed(pointing)]
        sql = f"SELECT body FROM memories WHERE {sql} ORDER BY updated DESC, n DESC LIMIT ? OFFSET ?"
        return await self._read(sql, *values, limit, offset)

    async def _has_any(self, user: str) -> bool:
        sql = """
            SELECT EXISTS (SELECT 1 FROM memory_indexed WHERE user_id = ?)
                AND NOT EXISTS (SELECT 1 FROM memories WHERE user_id = ? AND expires <= ?)
            FROM memories WHERE user_id = ? LIMIT 1
        """
        if (found := await self.db.rows(sql, user, user, now_ms(), user)) and not found[0][0]:
            async with self.db.transaction():
                await self._begin(user)
        return bool(found)

    async def search(self, within: Filter, query: str, mode: Mode, limit: int) -> list[Match]:
        meaning = None
        if mode == "semantic":
            self._model()
        if not await self._has_any(within.user):
            return []
        if self.model and mode != "keyword":
            try:
                vectors = await self._vectors(within.user)
                meaning = vectors, array("f", await self.reuse((vectors.space, query), partial(vectors.of, query)))
                if vectors.behind:
                    await vectors.work(CATCH_UP_SECONDS)
            except (Failure, UsageError) as error:
                if mode == "semantic" and not meaning:
                    raise
                self.tell(str(error) if meaning else f"Memory was searched by keyword alone. {error}")
            if meaning and vectors.behind and (waiting := await vectors.waiting()):
                self.tell(f"Memories that only keywords find so far: {waiting:,}. Run `wardian memory reindex`.")
        return await search.search(self.index, within, None if mode == "semantic" else query, meaning, limit)

    def _model(self) -> str:
        if not self.model:
            raise UsageError("Search by meaning needs --embedding-model, such as local:Xenova/all-MiniLM-L6-v2.")
        return self.model

    async def _vectors(self, user: str) -> Vectors:
        return await Vectors.open(self.index, self.services[Embedder], self._model(), user)

    async def reindex(self, user: str) -> int:
        """Every job gets its attempts again. Returns how many are left."""
        self._model()
        if not await self._has_any(user):
            return 0
        vectors = await self._vectors(user)
        async with self.db.transaction():
            await self.db.rows("UPDATE memory_jobs SET attempts = 0, due = 0, lease = NULL WHERE user_id = ?", user)
        await vectors.work(math.inf)
        return await vectors.waiting()

    async def used(self, user: str, ids: list[str]) -> None:
        async with self.db.transaction():
            sql = "UPDATE memories SET uses = uses + 1 WHERE user_id = ? AND id = ?"
            await self.db.many(sql, [(user, id) for id in sorted(ids)])

    async def close(self) -> None:
        pass


async def sessions_quoting(store: Store, user: str, texts: list[str]) -> list[str]:
    """Read from the logs themselves, so that forks and imports count too."""
    needles, holds = [encode(text)[1:-1] for text in texts], index_of(store.db).holds
    body, data = (" OR ".join([holds.format(column)] * len(needles)) for column in ("body", "data"))
    blobs = "blob_refs JOIN blobs USING (user_id, hash) WHERE user_id = ? AND expires_with = ''"
    sql = f"""
        SELECT session FROM events WHERE session IN (SELECT id FROM sessions WHERE user_id = ?) AND ({body})
        UNION SELECT session FROM {blobs} AND ({data})
    """
    found = {session for (session,) in await store.db.rows(sql, user, *needles, user, *needles)}
    for session, digest in await store.db.rows(f"SELECT session, hash FROM {blobs} AND object IS NOT NULL", user):
        if session not in found and any(map((await store.blob(user, digest)).__contains__, needles)):
            found.add(session)
    return sorted(found)
