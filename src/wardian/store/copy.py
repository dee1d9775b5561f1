"""Moving a whole store from SQLite to PostgreSQL."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import msgspec

from wardian.core.failures import StoreError, UsageError
from wardian.store.database import Database
from wardian.store.store import Store
from wardian.store.upkeep import verify

PAGE = 200
PAGE_BYTES = 16 << 20
# The first two are of running processes, blobs go their own way, and memory makes its indexes again on first use.
_LEFT = {"claims", "chores", "blobs", "objects", "memory_indexed", "memory_jobs", "memory_vectors", "memory_bits"}
_NUMBERED = """
    SELECT column_name FROM information_schema.columns
    WHERE table_schema = current_schema() AND table_name = ? AND is_identity = 'YES'
"""


async def copy_store(source: Store, target: Store) -> dict[str, int]:
    """How many rows each table has. The target gets all of them or none, and the source is left as it is."""
    tables = {name: columns for name, columns in (await source.db.tables()).items() if name not in _LEFT}
    if foreign := tables.keys() - (await target.db.tables()).keys():
        raise UsageError(f"{source.db.path} has tables that are not Wardian's. Drop {', '.join(sorted(foreign))}.")
    await _require_empty(target.db, tables)
    if problems := await verify(source):
        raise StoreError(f"Nothing was copied: {problems[0]}. Run `wardian store verify` on {source.db.path}.")
    async with source.db.transaction():  # It keeps writers out.
        for (owner,) in await source.db.rows("SELECT DISTINCT owner FROM sessions WHERE owner IS NOT NULL"):
            if await source.leases.is_alive(owner):
                raise UsageError(f"{source.db.path} is in use. Stop what runs on it first.")
        counts = {"blobs": await _copy_blobs(source, target)}
        async with target.db.transaction():
            await target.db.lock("copy")
            await _require_empty(target.db, tables)
            for name, columns in tables.items():
                counts[name] = await _copy_table(source.db, target.db, name, columns)
    if problems := await verify(target):
        raise StoreError(f"The copy in {target.db.path} is not sound: {problems[0]}. Drop it, and copy again.")
    return counts


async def _require_empty(db: Database, tables: Iterable[str]) -> None:
    for table in tables:
        if await db.rows(f"SELECT 1 FROM {table} LIMIT 1"):
            raise UsageError(f"{db.path} has {table} already. Copy into an empty database.")


async def _copy_blobs(source: Store, target: Store) -> int:
    """Ahead of the rest, since they may be uploaded. If the rest never comes, they are swept."""
    named = await source.db.rows("SELECT DISTINCT user_id, hash FROM blob_refs ORDER BY user_id")
    page: dict[str, bytes] = {}
    for index, (user, digest) in enumerate(named, 1):
        page[digest] = await source.blob(user, digest)
        last = index == len(named) or named[index][0] != user
        if last or len(page) == PAGE or sum(map(len, page.values())) > PAGE_BYTES:
            staged, page = await target.blobs.stage(user, page), {}
            async with target.db.transaction():
                await target.blobs.save(staged)
    return len(named)


def _sum(rows: Iterable[Any]) -> int:
    """A checksum that does not depend on their order."""
    return sum(int.from_bytes(sha256(msgspec.msgpack.encode(row)).digest()) for row in rows)


async def _copy_table(source: Database, target: Database, table: str, columns: list[str]) -> int:
    names, after, count, difference = ", ".join(columns), -(2**63), 0, 0
    read = f"SELECT rowid, {names} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    while page := await source.rows(read, after, PAGE):
        rows = [row[1:] for row in page]
        await target.many(f"INSERT INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})", rows)
        after, count, difference = page[-1][0], count + len(rows), difference + _sum(rows)
    await target.rows(f"DECLARE copied CURSOR FOR SELECT {names} FROM {table}")
    while rows := await target.rows("FETCH ? FROM copied", PAGE):
        difference -= _sum(rows)
    if difference:
        raise StoreError(f"Nothing was copied: the table {table} does not read back from {target.path} as written.")
    for (column,) in await target.rows(_NUMBERED, table):
        await target.rows(f"SELECT setval(pg_get_serial_sequence(?, ?), max({column})) FROM {table}", table, column)
    await target.rows(f"CLOSE copied; ANALYZE {table}")
    return count
