"""Expiry, deletion and checking."""

from contextlib import suppress
from functools import partial

from msgspec import Struct

from wardian.core.failures import StoreError, UsageError
from wardian.core.fold import apply
from wardian.core.fsm import IllegalEvent
from wardian.core.state import State
from wardian.store import artifacts, contents
from wardian.store.leases import Fenced
from wardian.store.log import SAVE_RUN, own, project
from wardian.store.store import END, Damaged, Store, now_ms

DAY_MS = 86_400_000
SPARED_MS = 3_600_000
EXPIRED_AT_ONCE = 100
_FINISHED = "status IN ('completed', 'failed', 'cancelled')"
_EXPIRABLE = f"""
    expired = 0 AND {_FINISHED} AND session NOT IN (SELECT session FROM runs WHERE kind = 'undo' AND NOT {_FINISHED})
"""
_SESSION_TABLES = "events", "journal", "blob_refs", "mail", "runs", "checkpoints", "conversations", "replies", "stalls"


class Retention(Struct, frozen=True):
    """How long, and up to what size in all, finished runs keep their journals and before-images, and artifacts stay."""

    days: float = 30
    mb: float = 2048
    artifact_days: float = 90
    artifact_mb: float = 2048


async def collect(store: Store, keep: Retention) -> int:
    """Returns how many runs expired. The size cap spares the last hour, so that a large run can still be undone."""
    db, now = store.db, now_ms()
    await claim_chore(store, "collect", END)
    await artifacts.collect(store, keep.artifact_days, keep.artifact_mb)
    sql = f"SELECT id, session, first_call, last_call, updated, journal_bytes FROM runs WHERE {_EXPIRABLE}"
    due, total = [], 0
    for *run, updated, size in await db.rows(f"{sql} ORDER BY started DESC, n DESC"):
        total += size
        if now - updated >= keep.days * DAY_MS or (total > keep.mb * 2**20 and now - updated > SPARED_MS):
            due.append(run)
    for start in range(0, len(due), EXPIRED_AT_ONCE):
        async with db.transaction(sync=True):
            for run, session, first, last in due[start : start + EXPIRED_AT_ONCE]:
                if await db.rows(f"UPDATE runs SET expired = 1 WHERE id = ? AND {_EXPIRABLE} RETURNING id", run):
                    await db.many(
                        "DELETE FROM journal WHERE session = ? AND call BETWEEN ? AND ?", [(session, first, last)]
                    )
                    await db.many("DELETE FROM blob_refs WHERE session = ? AND expires_with = ?", [(session, run)])
    await _forget_the_dead(store)
    await store.blobs.sweep()
    await db.shrink()
    return len(due)


async def _forget_the_dead(store: Store) -> None:
    """Drop what killed processes left: claims, and requests that began no session."""
    db = store.db
    unbegun = "sender != '' AND NOT EXISTS (SELECT 1 FROM sessions WHERE id = session AND head > 0)"
    for (owner,) in await db.rows(f"SELECT owner FROM claims UNION SELECT sender FROM mail WHERE {unbegun}"):
        if not await store.leases.is_alive(owner):
            await db.rows("DELETE FROM claims WHERE owner = ?", owner)
            await db.rows(f"DELETE FROM mail WHERE sender = ? AND {unbegun}", owner)
    await store.leases.owners.forget_the_dead()


async def claim_chore(store: Store, name: str, unless_after: int) -> bool:
    """Whether it falls to this process, because nobody has done it since then."""
    sql = """
        INSERT INTO chores VALUES (?, ?)
        ON CONFLICT (name) DO UPDATE SET done_at = excluded.done_at WHERE chores.done_at <= ? RETURNING name
    """
    return bool(await store.db.rows(sql, name, now_ms(), unless_after))


async def collect_daily(store: Store, keep: Retention) -> None:
    yesterday = now_ms() - DAY_MS
    done = await store.db.rows("SELECT 1 FROM chores WHERE name = 'collect' AND done_at > ?", yesterday)
    if not done and await claim_chore(store, "collect", yesterday):
        with suppress(StoreError):  # A bucket that is down must not stop a run. `wardian store gc` says what is wrong.
            await collect(store, keep)


async def delete_session(store: Store, user: str, session: str) -> None:
    """SQLite overwrites the session's bytes too, except those of blobs that another session also holds."""
    db = store.db
    token = await store.leases.acquire(session, user)
    if token is None:
        raise UsageError(f"Session {session} is in use. Cancel its run first.")
    try:
        async with db.transaction(sync=True):
            await db.rows("DELETE FROM sessions WHERE id = ?", session)
            for table in _SESSION_TABLES:
                await db.rows(f"DELETE FROM {table} WHERE session = ?", session)
            await artifacts.Artifacts(store, user).forget(session)
            db.announce("runs", f"runs:{user}", f"status:{session}")
    finally:
        await store.leases.release(session, token)
    await _forget_the_dead(store)
    await contents.release(store, user)
    await store.blobs.sweep(user)
    await db.shrink()
    if not await db.empty_wal():
        raise StoreError(
            f"Session {session} is deleted, but a busy reader keeps old copies in {db.path}-wal. "
            "Run `wardian store gc` when it has finished."
        )


async def verify(store: Store) -> list[str]:
    """What is wrong with the store. It changes nothing."""
    db = store.db
    problems = await db.faults() + await contents.verify(store)
    for user, digest in await db.rows("SELECT DISTINCT user_id, hash FROM blob_refs"):
        try:
            await store.blob(user, digest)
        except Damaged:
            if await db.rows("SELECT 1 FROM blob_refs WHERE user_id = ? AND hash = ?", user, digest):  # Not expired.
                problems.append(f"blob {digest} is missing or altered")
    for (session,) in await db.rows("SELECT id FROM sessions"):
        try:
            async with db.snapshot():
                problems += await _verify_session(store, session)
        except (StoreError, IllegalEvent) as error:
            problems.append(f"session {session}: {error}")
    return problems


async def _verify_session(store: Store, session: str) -> list[str]:
    state, head, rows = await _refold(store, session)
    await store.journal(session, 0, END)
    problems = []
    if await store.db.rows("SELECT 1 FROM sessions WHERE id = ? AND head != ?", session, head):
        problems.append(f"session {session} has lost its last events")
    listed = dict(await store.db.rows("SELECT id, result FROM runs WHERE session = ?", session))
    derived = listed, (await store.fold(session))[0], (await store.terms(session)).options
    if derived != ({row[0]: row[-1] for row in rows}, state, state.options):
        problems.append(f"session {session}: its run list or checkpoint disagrees with its events; use --rebuild")
    return problems


async def _refold(store: Store, session: str) -> tuple[State, int, list[tuple[object, ...]]]:
    state, head, rows = State(), 0, []
    async for stored in store.events(session):
        apply(state, stored.event, stored.at)
        head = stored.seq
        if row := project(session, state, head, stored.event):
            rows.append(row)
    return state, head, rows


async def rebuild(store: Store) -> None:
    """Work out the run list again from the events, and drop the checkpoints. Sessions in use are passed over."""
    db = store.db
    for session, user in await db.rows("SELECT id, user_id FROM sessions"):
        await db.rows("DELETE FROM checkpoints WHERE session = ?", session)
        async with own(store, session, user) as log:
            if log:
                log.include(partial(_list_again, store, session, (await _refold(store, session))[2]))
                with suppress(Fenced):  # Whoever has taken it over has written newer rows.
                    await log.commit(sync=True)


async def _list_again(store: Store, session: str, rows: list[tuple[object, ...]]) -> None:
    db = store.db
    dropped = await db.rows("DELETE FROM runs WHERE session = ? RETURNING id, expired", session)
    await db.many(SAVE_RUN, rows)
    await db.many("UPDATE runs SET expired = 1 WHERE id = ?", [(run,) for run, expired in dropped if expired])
