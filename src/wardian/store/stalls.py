"""Sessions that are set aside after an error that would only recur. The note is beside the log, which may be unusable.

A stall ends when the session gets a new command, when its log grows, or when the process that noted it has gone.
"""

from wardian.core.failures import StoreError
from wardian.core.places import OWNER
from wardian.store.database import Damaged
from wardian.store.store import Store

_LAST_LETTER = "SELECT coalesce(max(n), 0) FROM mail WHERE session = ? AND box = 'in' AND state = 'queued'"
_STANDING = f"""
    SELECT noted_by, reason, stalls.user_id FROM stalls JOIN sessions ON id = session
    WHERE session = ? AND stalls.head = sessions.head AND letter >= ({_LAST_LETTER})
"""
_NOTE = """
    INSERT INTO stalls SELECT id, user_id, head, ?, ?, ? FROM sessions WHERE id = ? ON CONFLICT (session) DO UPDATE
    SET head = excluded.head, letter = excluded.letter, noted_by = excluded.noted_by, reason = excluded.reason
"""


class Denied(StoreError):
    """The database or the bucket answered, and would give the same answer again."""


def is_passing(error: Exception) -> bool:
    return isinstance(error, StoreError) and not isinstance(error, Damaged | Denied)


async def explain(store: Store, session: str) -> str | None:
    """Why the session is set aside, if it is. The cause names the operator's paths, so only the owner is told it."""
    for noted_by, reason, user in await store.db.rows(_STANDING, session, session):
        if await store.leases.is_alive(noted_by):
            cause = reason if user == OWNER else "The store has a fault. The server's operator will find it in the log."
            return f"The run cannot go on. {cause} Once that is put right, resume the run."
    return None


async def attempt(store: Store, session: str) -> int | None:
    """None if the session is set aside. Otherwise the last command that this attempt will have seen, for `note`."""
    sql = f"SELECT ({_LAST_LETTER}), EXISTS (SELECT 1 FROM stalls WHERE session = ?)"
    ((letter, noted),) = await store.db.rows(sql, session, session)
    if noted:
        if await explain(store, session):
            return None
        await store.db.rows("DELETE FROM stalls WHERE session = ?", session)
    return int(letter)


async def note(store: Store, session: str, letter: int, reason: str) -> None:
    await store.leases.owners.assure()
    await store.db.rows(_NOTE, letter, store.leases.me, reason, session)
    store.db.announce(f"log:{session}", f"status:{session}")
