"""The bytes of artifacts and workspace files, by hash. An appended file is its earlier content and a tail."""

from contextlib import suppress
from hashlib import sha256

from msgspec import Struct

from wardian.store.blobs import Staged
from wardian.store.database import Damaged
from wardian.store.store import Store

_KNOWN = "SELECT 1 FROM contents WHERE user_id = ? AND hash = ?"
_CHAIN = """
    WITH RECURSIVE chain (hash, base, tail) AS (
        SELECT hash, base, tail FROM contents WHERE user_id = ? AND hash = ?
        UNION SELECT c.hash, c.base, c.tail FROM chain JOIN contents c ON c.user_id = ? AND c.hash = chain.base
    )
    SELECT hash, base, tail FROM chain
"""
_UNUSED = """
    WITH RECURSIVE used (hash) AS (
        SELECT hash FROM (
            SELECT hash FROM artifacts WHERE user_id = ? UNION SELECT code FROM artifacts WHERE user_id = ?
            UNION SELECT hash FROM workspace_files WHERE user_id = ?
        ) roots
        UNION SELECT c.base FROM used JOIN contents c ON c.user_id = ? AND c.hash = used.hash
    )
    SELECT hash FROM contents WHERE user_id = ? EXCEPT SELECT hash FROM used
"""


class Content(Struct, frozen=True):
    """Without a `base`, the blob of the same hash holds it."""

    hash: str
    size: int
    base: str = ""
    tail: bytes = b""


async def keep(store: Store, user: str, content: Content) -> bool:
    """In the transaction that stores its blob and names it. False if its base has been collected."""
    db = store.db
    await db.lock(f"contents:{user}", shared=True)
    if content.base and not await db.rows(_KNOWN, user, content.base):
        return False
    sql = "INSERT INTO contents VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    if await db.rows(sql, user, content.hash, content.base, content.tail) and not content.base:
        await store.blobs.hold(user, f"file:{content.hash}", content.hash)
    return True


async def read(store: Store, user: str, digest: str, name: str) -> bytes:
    chain = {row[0]: row[1:] for row in await store.db.rows(_CHAIN, user, digest, user)}
    pieces, at = [], digest
    while (link := chain.pop(at, None)) and link[0]:
        at = link[0]
        pieces.append(link[1])
    with suppress(Damaged, TypeError):
        data = b"".join([await store.blob(user, at), *pieces[::-1]])
        if not pieces or sha256(data).hexdigest() == digest:
            return data
    raise store.damaged(f"the bytes of {name} ({digest}) are missing or altered")


async def mend(store: Store, user: str, digest: str, data: bytes) -> None:
    """Equal bytes are stored once, so a damaged copy would otherwise stand for the sound one that has just come."""
    db, this = store.db, "WHERE user_id = ? AND hash = ?"
    if not await db.rows(f"{_KNOWN} UNION SELECT 1 FROM blobs {this}", user, digest, user, digest):
        return
    with suppress(Damaged):
        await read(store, user, digest, "")
        return
    async with db.transaction(sync=True):
        await db.lock(f"contents:{user}", shared=True)
        await store.blobs.save(Staged(user, {digest: data}, {}))
        await db.rows(f"UPDATE blobs SET data = ?, object = NULL {this}", data, user, digest)
        if await db.rows(f"UPDATE contents SET base = '', tail = ? {this} RETURNING 1", b"", user, digest):
            await store.blobs.hold(user, f"file:{digest}", digest)


async def release(store: Store, user: str) -> None:
    """Let go of what nothing names, so that the sweep takes its blobs."""
    db = store.db
    async with db.transaction():
        await db.lock(f"contents:{user}")
        for (digest,) in await db.rows(_UNUSED, *[user] * 5):
            await db.rows("DELETE FROM contents WHERE user_id = ? AND hash = ?", user, digest)
            await store.blobs.drop(user, f"file:{digest}")


async def verify(store: Store) -> list[str]:
    """Whole blobs are checked with all others. The end of a chain of appends vouches for all of it."""
    problems = []
    sql = "SELECT user_id, hash FROM contents WHERE base != '' EXCEPT SELECT user_id, base FROM contents"
    for user, digest in await store.db.rows(sql):
        try:
            await read(store, user, digest, "an appended file")
        except Damaged as error:
            if await store.db.rows(_KNOWN, user, digest):
                problems.append(str(error))
    return problems
