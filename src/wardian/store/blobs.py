"""Large values, by user and hash: in the database, or in a bucket with a row that says where.

A blob stays while a row of `blob_refs` names it. Every upload has a key of its own and is noted in `objects` before
it begins, so a sweep never removes what somebody is about to name, and a crash leaves nothing that it cannot find.
"""

import asyncio
import os
from collections.abc import Iterable
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from wardian.core.failures import StoreError
from wardian.store.database import Database
from wardian.store.leases import Leases

if TYPE_CHECKING:
    from wardian.store.bucket import Buckets

SWEEP_ROWS = 500
WORTH_ASKING = 256 << 10
"""Bytes. To send more than this to a database that may have them already costs more than to ask it."""
_UNNAMED = "NOT EXISTS (SELECT 1 FROM blob_refs r WHERE r.user_id = blobs.user_id AND r.hash = blobs.hash)"


class Staged(NamedTuple):
    user: str
    data: dict[str, bytes]
    uploads: dict[str, str]


class Blobs:
    def __init__(self, db: Database, leases: Leases, bucket: str | None) -> None:
        self._db, self._leases = db, leases
        self._bucket = bucket and bucket.strip().rstrip("/")
        self._client: Buckets | None = None
        if self._bucket:
            self._buckets.open(self._bucket)

    @property
    def _buckets(self) -> "Buckets":
        from wardian.store.bucket import Buckets

        self._client = self._client or Buckets()
        return self._client

    async def check(self) -> None:
        """For a process that would otherwise learn of a bad bucket in the middle of somebody's run."""
        if self._bucket:
            url = f"{self._bucket}/{os.urandom(16).hex()}"
            await self._buckets.put({url: b""})
            await self._buckets.get(url)
            await self._buckets.delete([url])

    async def read(self, user: str, digest: str) -> bytes:
        sql = "SELECT data, object FROM blobs WHERE user_id = ? AND hash = ?"
        for data, url in await self._db.rows(sql, user, digest):
            data = await self._buckets.get(url) if url else data
            if isinstance(data, bytes) and sha256(data).hexdigest() == digest:
                return data
        raise self._db.damaged(f"blob {digest} is missing or altered")

    async def _missing(self, user: str, digests: Iterable[str]) -> list[str]:
        wanted, there = sorted(digests), set()
        for start in range(0, len(wanted), SWEEP_ROWS):
            some = wanted[start : start + SWEEP_ROWS]
            sql = f"SELECT hash FROM blobs WHERE user_id = ? AND hash IN ({', '.join('?' * len(some))})"
            there |= {digest for (digest,) in await self._db.rows(sql, user, *some)}
        return [digest for digest in wanted if digest not in there]

    async def stage(self, user: str, data: dict[str, bytes]) -> Staged:
        """The part of storing blobs that comes before the transaction. `data` is by hash."""
        uploads = {}
        if self._bucket and data:
            uploads = {digest: f"{self._bucket}/{os.urandom(16).hex()}" for digest in await self._missing(user, data)}
            await self._leases.owners.assure()
            await self._db.many("INSERT INTO objects VALUES (?, ?)", [(u, self._leases.me) for u in uploads.values()])
            try:
                await self._buckets.put({url: data[digest] for digest, url in uploads.items()})
            except StoreError:
                await self._db.many("UPDATE objects SET owner = NULL WHERE url = ?", [(u,) for u in uploads.values()])
                raise
        return Staged(user, data, uploads)

    async def save(self, staged: Staged) -> None:
        """In the transaction that names them."""
        db, (user, data, uploads) = self._db, staged
        await db.lock(f"blobs:{user}", shared=True)
        for url in uploads.values():
            swept = StoreError(f"This process stalled, and its upload to {self._bucket} was removed.")
            sql = "UPDATE objects SET owner = NULL WHERE url = ? AND owner = ?"
            await db.require(sql, url, self._leases.me, otherwise=swept)
        # One that was there when it was staged, and has been swept since, goes into the database.
        asks = self._bucket or sum(map(len, data.values())) > WORTH_ASKING
        digests = await self._missing(user, data) if asks else sorted(data)
        rows = [(user, h, uploads.get(h), None if h in uploads else data[h]) for h in digests]
        await db.many("INSERT INTO blobs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)

    async def hold(self, user: str, holder: str, digest: str) -> None:
        """Keep a stored blob apart from any session, until `drop`. No session's id has a tab."""
        async with self._db.transaction():
            await self._db.lock(f"blobs:{user}", shared=True)
            if await self._missing(user, [digest]):
                raise self._db.damaged(f"blob {digest} is missing or altered")
            sql = "INSERT INTO blob_refs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
            await self._db.many(sql, [(f"\t{user}", holder, digest, user)])

    async def drop(self, user: str, holder: str, digest: str | None = None) -> None:
        sql = "DELETE FROM blob_refs WHERE session = ? AND expires_with = ? AND hash = coalesce(?, hash)"
        await self._db.many(sql, [(f"\t{user}", holder, digest)])

    async def sweep(self, user: str | None = None) -> None:
        """Remove the blobs that nothing names, of one user or of all. Only outside a transaction."""
        db = self._db
        for (each,) in [(user,)] if user else await db.rows("SELECT DISTINCT user_id FROM blobs"):
            found = await db.rows(f"SELECT user_id, hash FROM blobs WHERE user_id = ? AND {_UNNAMED}", each)
            for start in range(0, len(found), SWEEP_ROWS):
                async with db.transaction(sync=True):  # A power cut must not bring back a row whose object has gone.
                    await db.lock(f"blobs:{each}")
                    sql = f"DELETE FROM blobs WHERE user_id = ? AND hash = ? AND {_UNNAMED}"
                    await db.many(sql, found[start : start + SWEEP_ROWS])
            await asyncio.sleep(0)
        for (owner,) in await db.rows("SELECT DISTINCT owner FROM objects WHERE owner IS NOT NULL"):
            if not await self._leases.is_alive(owner):
                await db.rows("UPDATE objects SET owner = NULL WHERE owner = ?", owner)
        sql = "SELECT url FROM objects WHERE owner IS NULL AND NOT EXISTS (SELECT 1 FROM blobs WHERE object = url)"
        while urls := await db.rows(f"{sql} LIMIT ?", SWEEP_ROWS):
            await self._buckets.delete([url for (url,) in urls])
            await db.many("DELETE FROM objects WHERE url = ?", urls)
