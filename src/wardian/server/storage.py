"""How much of the store a user's sessions and memories take. A request only looks at the last measurement."""

import asyncio
import math
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from wardian.core.failures import StoreError
from wardian.store.store import Store

FRESH_SECONDS = 30
FULL_SECONDS = 1
"""Whoever is near the limit is measured more often, so that they get little beyond it, and deleting helps at once."""
PAGE = 200
_MEMORIES = "SELECT coalesce(sum(length(body)), 0) FROM %s WHERE user_id = ?"
_OF_SESSIONS = (
    *(f"SELECT sum(length(body)) FROM {table} WHERE session IN (%s)" for table in ("events", "mail", "checkpoints")),
    """
        SELECT sum((SELECT length(data) FROM blobs b WHERE b.user_id = r.user_id AND b.hash = r.hash))
        FROM blob_refs r WHERE session IN (%s) AND expires_with = ''
    """,
)
"""Journals and artifacts are left out: they expire by limits of their own."""


@dataclass
class _Measured:
    """`moved` is the size of the large bodies of late, which may have been stored since or may be yet."""

    size: int = 0
    moved: int = 0
    moved_since: float = field(default_factory=time.monotonic)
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
        near = last.size + last.moved >= self._most
        if not last.task and time.monotonic() - last.at > (FULL_SECONDS if near else FRESH_SECONDS):
            last.task = asyncio.create_task(self._measure(user, last))
        if near and last.task:
            await asyncio.wait([last.task])
        return last.size >= self._most

    async def _measure(self, user: str, last: _Measured) -> None:
        db, size = self._db, 0
        with suppress(StoreError):  # The request that comes next reports it.
            for table in "memories", "memory_versions":
                size += (await db.rows(_MEMORIES % table, user))[0][0]
            sessions = [each for (each,) in await db.rows("SELECT DISTINCT session FROM runs WHERE user_id = ?", user)]
            for start in range(0, len(sessions), PAGE):
                marks = ", ".join("?" * len(some := sessions[start : start + PAGE]))
                for sql in _OF_SESSIONS:
                    size += (await db.rows(sql % marks, *some))[0][0] or 0
                await asyncio.sleep(0)
            last.size = int(size)
        last.at, last.task = time.monotonic(), None
        if last.at > last.moved_since + FRESH_SECONDS:
            last.moved, last.moved_since = 0, last.at

    def close(self) -> None:
        for last in self._users.values():
            if last.task:
                last.task.cancel()
