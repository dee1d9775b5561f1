"""Whether the process that owns something is still there."""

import asyncio
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from wardian.core.failures import StoreError
from wardian.store.database import Database

if TYPE_CHECKING:
    from wardian.store.postgres.database import Postgres

# After a restart of the server, everybody has one lease in which to come back.
_ALIVE = "greatest(seen, pg_postmaster_start_time()) + lease > clock_timestamp()"
_RENEW = """
    INSERT INTO owners VALUES (?, clock_timestamp(), make_interval(secs => ?))
    ON CONFLICT (name) DO UPDATE SET seen = excluded.seen
"""


class LockFiles:
    """An owner keeps a lock file for as long as it lives. So a dead one is replaced at once, and a live one never."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._folder = Path(f"{db.path}-owners")
        self._lock = FileLock(self._folder / db.name, thread_local=False)

    async def assure(self) -> float:
        """Be seen to be alive. Returns the time until which nobody can think otherwise."""
        if not self._lock.is_locked:
            async with self._db.transaction():  # So that `forget_the_dead` meets no file before it is locked.
                try:
                    self._lock.acquire()
                except OSError as error:
                    raise StoreError(f"Cannot make a lock file in {self._folder}: {error.strerror}.") from error
        return math.inf

    async def alive(self, owner: str) -> bool:
        path = self._folder / owner
        with suppress(Timeout), FileLock(path, blocking=False):
            with suppress(OSError):
                path.unlink()
            return False
        return True

    async def forget_the_dead(self) -> None:
        async with self._db.transaction():
            for path in self._folder.glob("*"):
                await self.alive(path.name)

    def close(self) -> None:
        self._lock.release(force=True)
        with suppress(OSError):
            (self._folder / self._db.name).unlink()


class Heartbeats:
    """An owner renews one lease for all that it holds. It runs out by the database's clock."""

    def __init__(self, db: "Postgres") -> None:
        self._db = db
        self._renewing = asyncio.Lock()
        self._renewed = 0.0

    async def assure(self) -> float:
        self._db.keep_up(self._beat)
        await self._renew(self._db.lease / 2)
        return self._renewed + self._db.lease * 0.8

    async def _renew(self, age: float) -> None:
        # The wall clock, since the monotonic one stands still while a machine is suspended.
        if not 0 <= time.time() - self._renewed < age:
            async with self._renewing:
                if not 0 <= (began := time.time()) - self._renewed < age:
                    await self._db.aside(_RENEW, self._db.name, self._db.lease)
                    self._renewed = began

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(self._db.lease / 4)
            with suppress(StoreError):
                await self._renew(self._db.lease / 8)

    async def alive(self, owner: str) -> bool:
        return bool(await self._db.rows(f"SELECT 1 FROM owners WHERE name = ? AND {_ALIVE}", owner))

    async def forget_the_dead(self) -> None:
        await self._db.rows(f"DELETE FROM owners WHERE NOT {_ALIVE}")

    def close(self) -> None:
        """The database gives the lease up as it closes."""
