"""Each session's inbox of commands and outbox of notices.

A letter is `queued`, then `done` or `dead`. One with a key is posted once, however often it is sent. A dead letter
is kept with the reason, and holds up none behind it. One that is `kept` has no sender, and outlives every process.
"""

from typing import Literal

from msgspec import Struct

from wardian.store.database import Database, indexable
from wardian.store.leases import Leases

Box = Literal["in", "out"]


class Letter(Struct, frozen=True):
    n: int
    session: str
    box: Box
    key: str | None
    sender: str
    state: Literal["queued", "done", "dead"]
    attempts: int
    note: str | None
    body: bytes
    wake_at: int = 0
    """When a cluster is next to be told of it."""


class Mailbox:
    """Methods that write run inside the caller's transaction, so that mail moves together with the log."""

    def __init__(self, db: Database, leases: Leases) -> None:
        self._db = db
        self._leases = leases

    async def post(self, session: str, box: Box, body: bytes, key: str | None = None, *, kept: bool = False) -> int:
        """The letter's number: that of the earlier one, if the key has been used and that letter is not dead."""
        db, key = self._db, key and indexable(key)
        await self._leases.owners.assure()
        sql = """
            INSERT INTO mail (session, box, key, sender, body) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (session, box, key) DO UPDATE SET key = excluded.key RETURNING n, state
        """
        ((number, state),) = await db.rows(sql, session, box, key, "" if kept else self._leases.me, body)
        if state == "dead":
            await db.many("DELETE FROM mail WHERE n = ?", [(number,)])
            return await self.post(session, box, body, key, kept=kept)
        db.announce("mail", f"mail:{session}")
        return int(number)

    async def letters(self, where: str, *values: object) -> list[Letter]:
        return [Letter(*row) for row in await self._db.rows(f"SELECT * FROM mail WHERE {where} ORDER BY n", *values)]

    async def queued(self, session: str, box: Box) -> list[Letter]:
        return await self.letters("session = ? AND box = ? AND state = 'queued'", session, box)

    async def settle(self, number: int, refusal: str | None) -> None:
        if refusal:
            await self._db.many("UPDATE mail SET state = 'dead', note = ? WHERE n = ?", [(refusal, number)])
        else:
            await self._db.many("DELETE FROM mail WHERE n = ? AND key IS NULL", [(number,)])
            await self._db.many("UPDATE mail SET state = 'done' WHERE n = ?", [(number,)])

    async def count_attempt(self, number: int) -> None:
        await self._db.rows("UPDATE mail SET attempts = attempts + 1 WHERE n = ?", number)

    async def withdraw(self, number: int) -> None:
        await self._db.rows("DELETE FROM mail WHERE n = ? AND state = 'queued'", number)
