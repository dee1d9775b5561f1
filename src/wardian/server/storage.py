"""How much of the store a user's sessions and memories take. A request only looks at the last measurement."""

import asyncio
import math
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from wardian.core.failures import StoreError
from wardian.store.store import Store

FRESH_SECONDS = 30
FULL_SECONDS = 1
"""Whoever is at the limit is measured more often, so that deleting helps at once."""
PAGE = 200
_MEMORIES = "SELECT coalesce(sum(length(body)), 0) FROM %s WHERE user_id = ?"
_SESSIONS = """
    SELECT (SELECT coalesce(sum(length(body)), 0) FROM events WHERE session IN (%s)) + (
        SELECT coalesce(sum((SELECT length(data) FROM blobs b WHERE b.user_id = r.user_id AND b.hash = r.hash)), 0)
        FROM blob_refs r WHERE session IN (%s) AND expires_with = ''
    )
"""
"""Journals and artifacts are left out: they expire by limits of their own."""


@dataclass
class _Measured:
    """`moved` is the size of the large bodies since."""

    size: int = 0
    moved: int = 0
    at: float = -math.inf
    task: asyncio.Task[None] | None = None


class Storage:
    def __init__(self, store: Store, most: float) -> None:
        self._db, self._most = store.db, most
        self._users = defaultdict[str, _Measured](_Measured)

    def expect(self, user: str, size: int) -> None:
        self._users[user].moved += size

    async def is_full(self, user: str) -> bool:
        """It waits for a measurement only if the answer may be yes."""
        last = self._users[user]
        near, age = last.size + last.moved >= self._most, time.monotonic() - last.at
        if not last.task and (age > FRESH_SECONDS or (near and (last.moved or age > FULL_SECONDS))):
            last.task = asyncio.create_task(self._measure(user, last))
        if near and last.task:
            await asyncio.wait([last.task])
        return last.size >= self._most

    async def _measure(self, user: str, last: _Measured) -> None:
        db, moved, size = self._db, last.moved, 0
        with suppress(StoreError):  # The request that comes next reports it.
            for table in "memories", "memory_versions":
                size += (await db.rows(_MEMORIES % table, user))[0][0]
            sessions = [each for (each,) in await db.rows("SELECT DISTINCT session FROM runs WHERE user_id = ?", user)]
            for start in range(0, len(sessions), PAGE):
                marks = ", ".join("?" * len(some := sessions[start : start + PAGE]))
                size += (await db.rows(_SESSIONS % (marks, marks), *some, *some))[0][0]
                await asyncio.sleep(0)
            last.size, last.moved = int(size), last.moved - moved
        last.at, last.task = time.monotonic(), None

    def close(self) -> None:
        for last in self._users.values():
            if last.task:
                last.task.cancel()
