"""Reading the store. A session is written through its `Log`."""

import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from zlib import crc32

import msgspec
from msgspec import Struct

from wardian.core.events import (
    LateOutcome,
    RunFinished,
    RunKind,
    Status,
    Stored,
    WaitKind,
    decode_event,
    event_version,
)
from wardian.core.failures import StoreError, UsageError, needs_extra
from wardian.core.fold import FOLD_VERSION, apply
from wardian.core.fsm import IllegalEvent
from wardian.core.journal import Entry
from wardian.core.options import Options
from wardian.core.result import Result
from wardian.core.state import State, call_of
from wardian.store.blobs import Blobs
from wardian.store.database import Damaged as Damaged
from wardian.store.database import Database
from wardian.store.leases import Leases
from wardian.store.location import Location, Url
from wardian.store.mailbox import Mailbox
from wardian.store.owners import Heartbeats, LockFiles
from wardian.store.sqlite import Sqlite

PAGE = 1000
LEASE_SECONDS = 15.0
END = 2**62
_LATE = f'{{"type":"{LateOutcome.__struct_config__.tag}"'.encode()
_options = msgspec.json.Decoder(Options)
_entries = msgspec.msgpack.Decoder(Entry)


class RunInfo(Struct, frozen=True):
    """A row of the `runs` projection. `expired` means that the run's journal and before-images are gone.

    `due` is when its wait ends by itself, unless it is paused. `(started, n)` is its place in a list.
    """

    id: str
    session: str
    user_id: str
    agent: str
    kind: RunKind
    status: Status
    title: str
    started: int
    updated: int
    first_seq: int
    first_call: int
    last_call: int
    journal_bytes: int
    expired: int = 0
    waits_for: WaitKind | None = None
    due: int | None = None
    n: int = 0

    @property
    def finished(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")


RUN_COLUMNS = ", ".join(RunInfo.__struct_fields__)
NEEDS_A_PERSON = "waits_for IN ('approval', 'question', 'review', 'quarantine')"
"""Word for word the condition of an index."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def _open(location: Location, lease: float) -> tuple[Database, LockFiles | Heartbeats]:
    if not isinstance(location, Url):
        return (file := Sqlite(location)), LockFiles(file)
    try:
        from wardian.store.postgres.database import Postgres
    except ImportError:
        raise UsageError(needs_extra("A store in PostgreSQL", "postgres")) from None
    return (server := Postgres(location, lease)), Heartbeats(server)


class Store:
    """Topics to `watch`: `log:SESSION` (a commit, or its owner let go), `status:SESSION` (a run's row changed, or a
    letter was settled), `runs:USER` and `runs` (a run's row changed), `mail:SESSION` and `mail` (a letter came).
    """

    def __init__(self, location: Location, bucket: str | None = None, lease: float = LEASE_SECONDS) -> None:
        self.db, owners = _open(location, lease)
        self.leases = Leases(self.db, owners)
        self.mail = Mailbox(self.db, self.leases)
        self.blobs = Blobs(self.db, self.leases, bucket)
        self.blob, self.watch, self.damaged = self.blobs.read, self.db.watch, self.db.damaged

    def close(self) -> None:
        self.leases.close()
        self.db.close()

    async def runs(
        self, where: str, *values: object, limit: int = END, after: tuple[int, int] | None = None
    ) -> list[RunInfo]:
        """Newest first. `after` is the `(started, n)` of the last run on the page before."""
        if after:
            where, values = f"({where}) AND (started, n) < (?, ?)", (*values, *after)
        sql = f"SELECT {RUN_COLUMNS} FROM runs WHERE {where} ORDER BY started DESC, n DESC LIMIT ?"
        return [RunInfo(*row) for row in await self.db.rows(sql, *values, limit)]

    async def find_run(self, user: str, name: str) -> RunInfo:
        return (await self.runs("id = ?", await self._complete("runs", "run", user, name)))[0]

    async def find_session(self, user: str, name: str) -> str:
        return await self._complete("sessions", "session", user, name)

    async def _complete(self, table: str, noun: str, user: str, name: str) -> str:
        # The || keeps the planner off the user's index, which would scan all their runs.
        sql = f"SELECT id FROM {table} WHERE id >= ? AND id < ? AND user_id || '' = ? ORDER BY id LIMIT 2"
        found: list[str] = [row[0] for row in await self.db.rows(sql, name, name + "\U0010ffff", user)]
        if not name or not found:
            raise UsageError(f"There is no {noun} {name!r}. `wardian runs list` shows what there is.")
        if len(found) > 1 and found[0] != name:
            raise UsageError(f"More than one {noun} begins with {name!r}. Give more of its id.")
        return found[0]

    async def result(self, run: str) -> Result:
        sql = "SELECT result, status, (SELECT owner FROM sessions WHERE id = session) FROM runs WHERE id = ?"
        ((body, status, owner),) = await self.db.rows(sql, run)
        if owner and status != "running":  # Its owner has committed that, and may not have synced it yet.
            await self.db.sync()
        return msgspec.json.decode(body, type=Result)

    async def events(self, session: str, after: int = 0, before: int = END) -> AsyncGenerator[Stored, None]:
        sql = """
            SELECT seq, at, run, version, crc, blob, coalesce(body, (
                SELECT data FROM blobs JOIN sessions USING (user_id) WHERE id = session AND hash = blob
            ))
            FROM events WHERE session = ? AND seq > ? AND seq < ? ORDER BY seq LIMIT ?
        """
        more = True
        while more:
            rows = await self.db.rows(sql, session, after, before, PAGE)
            more = len(rows) == PAGE
            for seq, at, run, version, crc, blob, body in rows:
                after += 1
                if version > event_version():
                    raise StoreError(f"Session {session} was written by a newer Wardian. Upgrade Wardian.")
                if body is None and blob:
                    for (user,) in await self.db.rows("SELECT user_id FROM sessions WHERE id = ?", session):
                        body = await self.blob(user, blob)
                if seq != after or not isinstance(body, bytes) or crc32(body) != crc:
                    raise self.damaged(f"event {after} of session {session} is missing or altered")
                yield Stored(seq, at, run, decode_event(body, version))

    async def run_events(self, run: RunInfo) -> AsyncIterator[Stored]:
        """With any outcome of its writes that came after it had finished."""
        async with aclosing(self.events(run.session, run.first_seq - 1)) as events:
            async for stored in events:
                yield stored
                if isinstance(stored.event, RunFinished):
                    break
        sql = "SELECT seq FROM events WHERE session = ? AND seq > ? AND substr(body, 1, ?) = ? ORDER BY seq"
        for (seq,) in await self.db.rows(sql, run.session, stored.seq, len(_LATE), _LATE):
            async for late in self.events(run.session, seq - 1, seq + 1):
                assert isinstance(late.event, LateOutcome)
                if run.first_call <= call_of(late.event.address) <= run.last_call:
                    yield late

    async def fold(self, session: str, before: int = END) -> tuple[State, int, int]:
        """The state just before event `before`, its position, and the position of the checkpoint that it began at."""
        state, start = State(), 0
        sql = "SELECT seq, crc, body FROM checkpoints WHERE session = ? AND version = ? AND seq < ?"
        for seq, crc, body in await self.db.rows(sql, session, FOLD_VERSION, before):
            if isinstance(body, bytes) and crc32(body, seq) == crc:
                with suppress(msgspec.DecodeError):
                    state, start = msgspec.json.decode(body, type=State), seq
        head = start
        async for stored in self.events(session, start, before):
            try:
                apply(state, stored.event, stored.at)
            except IllegalEvent as error:
                raise self.damaged(f"at event {stored.seq} of session {session}, {error}") from error
            head = stored.seq
        return state, head, start

    async def terms(self, session: str) -> State:
        """A state whose user and options are the session's. A request needs no more, so only the owner folds."""
        for user, options in await self.db.rows(
            "SELECT user_id, options FROM sessions WHERE id = ? AND head > 0", session
        ):
            with suppress(msgspec.DecodeError):
                return State(user, options=_options.decode(options or b""))
            return (await self.fold(session))[0]
        return State()

    async def journal(self, session: str, first: int, last: int, *, writes_only: bool = False) -> list[Entry]:
        """The entries of calls `first` to `last`, in the order in which they began."""
        sql = "SELECT crc, body FROM journal WHERE session = ? AND call BETWEEN ? AND ? AND writes >= ? ORDER BY n"
        rows = await self.db.rows(sql, session, first, last, writes_only)
        if not all(isinstance(body, bytes) and crc32(body) == crc for crc, body in rows):
            raise self.damaged(f"the journal of session {session} is altered")
        return [_entries.decode(body) for _, body in rows]
