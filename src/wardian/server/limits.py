"""How often and how much one caller may ask."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from wardian.core.places import OWNER
from wardian.runtime.settings import Settings
from wardian.server.http import Refusal
from wardian.server.storage import Storage
from wardian.store.store import Store
from wardian.store.workspaces import workspaces

SIGN_INS_A_MINUTE = 30
MAX_OPEN = 100
MAX_MOVING_BYTES = 64 << 20
MAX_WAITING = 500
MAX_FILE_BYTES = 5 << 30
MAX_BUCKETS = 100_000
_SOFTLY_DELETED = "SELECT id FROM memories WHERE user_id = ? AND digest IS NULL LIMIT 1000"
"""No list shows them, so a user who is full has no other way to learn their ids."""


class Buckets:
    """Each name may take a minute's worth at once, and then as fast as it refills."""

    def __init__(self, a_minute: int) -> None:
        self._a_minute = a_minute
        self._full_at: dict[str, float] = {}

    def take(self, name: str) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(name, now), now) + 60 / self._a_minute
        if (early := full_at - now - 60) > 1e-6:
            message = f"The limit is {self._a_minute} such requests a minute. Try again in {math.ceil(early)} s."
            raise Refusal(429, message, headers={"Retry-After": str(math.ceil(early))})
        if len(self._full_at) >= MAX_BUCKETS:
            self._full_at = dict(sorted(self._full_at.items(), key=lambda item: item[1])[MAX_BUCKETS // 2 :])
        self._full_at[name] = full_at


class Limits:
    """The owner is held to none of them, unless --rate-limit is given."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self.storage = Storage(store, settings["user_mb"] * 2**20)
        self.strangers = Buckets(SIGN_INS_A_MINUTE)
        self._requests = Buckets(settings["rate_limit"])
        self._open: Counter[str] = Counter()
        self._moving: Counter[str] = Counter()

    def count_request(self, user: str) -> None:
        if user != OWNER or "rate_limit" in self._settings.chosen:
            self._requests.take(user)

    @contextmanager
    def open(self, user: str) -> Iterator[None]:
        """For as long as a request is being answered, or a stream is open."""
        if user != OWNER and self._open[user] >= MAX_OPEN:
            raise Refusal(429, f"You have {MAX_OPEN} requests and streams open. Close some.")
        self._open[user] += 1
        try:
            yield
        finally:
            self._open[user] -= 1

    @contextmanager
    def moving(self, user: str, size: int, *, refuse: bool = True) -> Iterator[None]:
        """For as long as a large body or answer is in memory."""
        if refuse and user != OWNER and self._moving[user] >= MAX_MOVING_BYTES:
            message = f"You have {MAX_MOVING_BYTES >> 20} MB of requests and answers under way. Let some finish."
            raise Refusal(429, message, headers={"Retry-After": "2"})
        self._moving[user] += size
        self.storage.expect(user, size)
        try:
            yield
        finally:
            self._moving[user] -= size

    async def check_stored(self, user: str) -> None:
        if user != OWNER and await self.storage.is_full(user):
            message = (
                f"Your sessions and memories have filled your {self._settings['user_mb']:g} MB. "
                "Delete some sessions, erase some memories, or ask the owner to raise --user-mb."
            )
            if unlisted := [memory for (memory,) in await self._store.db.rows(_SOFTLY_DELETED, user)]:
                message += f" Deleted memories count until they are erased too, such as {', '.join(unlisted[:3])}."
            raise Refusal(429, message, "QUOTA_EXCEEDED", details={"deletedMemories": unlisted})

    async def check_space(self, user: str, more: int) -> None:
        if user != OWNER and more + sum(each.size for each in await workspaces(self._store, user)) > MAX_FILE_BYTES:
            raise Refusal(
                413, f"Your sessions' files may take {MAX_FILE_BYTES >> 30} GB. Delete some.", "QUOTA_EXCEEDED"
            )

    async def check_room(self, user: str) -> None:
        sql = """
            SELECT (SELECT count(*) FROM runs WHERE status = 'running' AND user_id || '' = ?) + (
                SELECT count(*) FROM mail JOIN sessions ON id = session
                WHERE state = 'queued' AND box = 'in' AND user_id || '' = ?
            )
        """
        most = self._settings["user_runs"]
        if user == OWNER:
            return
        if (await self._store.db.rows(sql, user, user))[0][0] >= most:
            raise Refusal(429, f"You have {most} runs queued or running. Wait for one, or cancel it.", "TOO_MANY_RUNS")
        # Those that wait could all be woken at once.
        sql = "SELECT count(*) FROM runs WHERE user_id = ? AND status IN ('waiting', 'quarantined')"
        if (await self._store.db.rows(sql, user))[0][0] >= (most := max(most, MAX_WAITING)):
            raise Refusal(429, f"You have {most} runs that wait. Settle or cancel some.", "TOO_MANY_RUNS")
