"""Who may write a session, and who holds a resource."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from wardian.core.failures import StoreError, UsageError
from wardian.store.database import Database, indexable
from wardian.store.owners import Heartbeats, LockFiles

RETRY_SECONDS = 1.0
# It locks the row even if it changes nothing, so an owner that is then found dead cannot commit in between.
_TAKE = """
    INSERT INTO sessions (id, user_id, owner, token) VALUES (?, ?, ?, 1)
    ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, token = sessions.token + 1
    WHERE sessions.user_id = excluded.user_id AND coalesce(sessions.owner, '') IN ('', ?) RETURNING token
"""
_UNUSED = "head = 0 AND NOT EXISTS (SELECT 1 FROM mail WHERE session = sessions.id AND state = 'queued')"


class Fenced(StoreError):
    """Another process has taken the session over."""


class Leases:
    def __init__(self, db: Database, owners: LockFiles | Heartbeats) -> None:
        self._db = db
        self.owners = owners
        self.me = db.name
        self._held: dict[str, str] = {}
        self._retries: dict[tuple[str, ...], asyncio.Task[None]] = {}

    async def is_alive(self, owner: str) -> bool:
        return owner == self.me or await self.owners.alive(owner)

    def close(self) -> None:
        for task in self._retries.values():
            task.cancel()
        self.owners.close()

    async def acquire(self, session: str, user: str) -> int | None:
        """A fencing token, or None while a live owner has the session. A session that is new gets its row here."""
        if self._held.get(session) == user:
            return None
        mine = session not in self._held
        self._held.setdefault(session, user)
        db, found = self._db, []
        try:
            await self.owners.assure()
            await self._finish(("session", session))
            async with db.transaction():
                if not (mine and (found := await db.rows(_TAKE, session, user, self.me, self.me))):
                    for owner, holder in await db.rows("SELECT owner, user_id FROM sessions WHERE id = ?", session):
                        if holder != user:
                            raise UsageError(f"The session id {session!r} is taken. Choose another.")
                        if mine and not await self.is_alive(owner):
                            found = await db.rows(_TAKE, session, user, self.me, owner)
        except BaseException:
            if found:  # The commit may have gone through.
                self._retry(("session", session), partial(self._release, session, found[0][0]))
            found = []
            raise
        finally:
            if mine and not found:
                del self._held[session]
        return int(found[0][0]) if found else None

    async def release(self, session: str, token: int) -> None:
        self._held.pop(session, None)
        await self._insist(("session", session), partial(self._release, session, token))

    async def _release(self, session: str, token: int) -> None:
        db, ours = self._db, "id = ? AND token = ?"
        let_go = f"UPDATE sessions SET owner = nullif(owner, ?) WHERE {ours}"
        if not await db.rows(f"{let_go} AND head > 0 RETURNING head", self.me, session, token):
            async with db.transaction():
                await db.many(let_go, [(self.me, session, token)])
                # Only a row that has just been locked: a DELETE that waits for a poster's lock would miss its letter.
                await db.many(f"DELETE FROM sessions WHERE {ours} AND owner IS NULL AND {_UNUSED}", [(session, token)])
        db.announce(f"log:{session}")

    async def claim(self, resources: dict[str, bool], holder: str) -> bool:
        """Take all of `resources` (name: exclusive) or none, so that two claimants cannot deadlock."""
        db = self._db
        rows = sorted((indexable(resource), holder, self.me, exclusive) for resource, exclusive in resources.items())
        await self.owners.assure()
        await self._finish(("claim", holder))
        try:
            async with db.transaction():
                for resource, _, _, exclusive in rows:
                    await db.lock(f"claim:{resource}")
                    sql = "SELECT DISTINCT owner FROM claims WHERE resource = ? AND holder != ? AND exclusive + ? > 0"
                    for (owner,) in await db.rows(sql, resource, holder, exclusive):
                        if await self.is_alive(owner):
                            return False
                        await db.many("DELETE FROM claims WHERE resource = ? AND owner = ?", [(resource, owner)])
                await db.many(
                    "INSERT INTO claims VALUES (?, ?, ?, ?)"
                    " ON CONFLICT (resource, holder) DO UPDATE SET owner = excluded.owner",
                    rows,
                )
        except BaseException:
            self._retry(("claim", holder), partial(self._unclaim, resources, holder))
            raise
        return True

    async def unclaim(self, resources: dict[str, bool], holder: str) -> None:
        await self._insist(("claim", holder), partial(self._unclaim, resources, holder))

    async def _unclaim(self, resources: dict[str, bool], holder: str) -> None:
        sql = "DELETE FROM claims WHERE resource = ? AND holder = ? AND owner = ?"
        await self._db.many(sql, [(indexable(resource), holder, self.me) for resource in resources])

    async def _insist(self, key: tuple[str, ...], let_go: Callable[[], Awaitable[None]]) -> None:
        try:
            await let_go()
        except BaseException:
            self._retry(key, let_go)
            raise

    def _retry(self, key: tuple[str, ...], let_go: Callable[[], Awaitable[None]]) -> None:
        """Otherwise what this process failed to give back would stay taken for as long as it lives."""

        async def keep_trying() -> None:
            while True:
                with suppress(StoreError):
                    await let_go()
                    del self._retries[key]
                    return
                await asyncio.sleep(RETRY_SECONDS)

        if key not in self._retries:
            self._retries[key] = asyncio.create_task(keep_trying())

    async def _finish(self, key: tuple[str, ...]) -> None:
        """A retry must not give back what is about to be taken afresh."""
        if (task := self._retries.get(key)) and not (await asyncio.wait([task], timeout=RETRY_SECONDS * 2))[0]:
            raise StoreError(f"The store {self._db.path} is not taking writes. Check it.")
