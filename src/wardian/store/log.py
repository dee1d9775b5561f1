"""A session's log, as its owner writes it.

What is appended changes the state at once, and reaches the store, all or nothing, at the next `commit`.
Any task may append and commit at any time. A commit that is cancelled is either done, or left for the next one.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from typing import Any
from zlib import crc32

import msgspec
from msgspec.structs import astuple, replace

from wardian.core import events as ev
from wardian.core.failures import StoreError
from wardian.core.fold import FOLD_VERSION, apply
from wardian.core.journal import Entry
from wardian.core.options import WRITES, Options
from wardian.core.result import result_of
from wardian.core.state import State, call_of
from wardian.store.blobs import Staged
from wardian.store.leases import Fenced
from wardian.store.mailbox import Letter
from wardian.store.store import RunInfo, Store, now_ms

INLINE_BYTES = 4096
CHECKPOINT_EVENTS = 128
_BACKLOG_BYTES = 1 << 20
_STEP_EVENTS = (ev.ModelReplied, ev.CallStarted, ev.CallFinished, ev.RecoveryChosen, ev.Compacted)
_json = msgspec.json.Encoder()
_msgpack = msgspec.msgpack.Encoder()
_SAVED = RunInfo.__struct_fields__[:-1]
_ADVANCE = """
    UPDATE sessions SET head = ?, options = coalesce(?, options) WHERE id = ? AND head = ? AND token = ? AND owner = ?
"""
SAVE_RUN = f"""
    INSERT INTO runs ({", ".join(_SAVED)}, result) VALUES ({"?, " * len(_SAVED)}?)
    ON CONFLICT (id) DO UPDATE SET status = excluded.status, updated = excluded.updated,
        last_call = excluded.last_call, journal_bytes = excluded.journal_bytes, result = excluded.result,
        waits_for = excluded.waits_for, due = excluded.due
"""


class Batch(msgspec.Struct):
    events: list[tuple[Any, ...]] = []
    entries: list[tuple[Any, ...]] = []
    blobs: dict[str, bytes] = {}
    refs: set[tuple[str, str]] = set()
    runs: list[tuple[Any, ...]] = []
    expired: list[tuple[str, str]] = []
    settled: dict[int, str | None] = {}
    notices: dict[str, bytes] = {}
    steps: list[Callable[[], Awaitable[None]]] = []
    size: int = 0
    checkpoint: bytes = b""
    options: bytes | None = None

    def __bool__(self) -> bool:
        return bool(self.events or self.entries or self.blobs or self.settled or self.notices or self.steps)


def project(session: str, state: State, seq: int, event: ev.Event) -> tuple[Any, ...] | None:
    """The `runs` row after an event, if it may have changed. The columns about a run's start count only once."""
    run = state.run
    if run is None or isinstance(event, _STEP_EVENTS) or (run.end and run.end is not event):
        return None
    last_call, wait = state.holdings.last_call, run.pending
    first_call = run.calls[0].request.id if run.calls else last_call + 1
    info = RunInfo(
        run.id, session, state.user, state.agent.name, run.kind, run.status, run.prompt[:200],
        run.started_at, run.last_at, seq, first_call, last_call if run.end else 2**62, run.journal_bytes,
        waits_for=wait.kind if wait else None, due=wait.due if wait and not run.paused else None,
    )  # fmt: skip
    return (*astuple(info)[:-1], _json.encode(result_of(session, run)))


class Log:
    def __init__(self, store: Store, session: str, token: int, state: State, head: int = 0, checkpoint: int = 0):
        self.store = store
        self.session = session
        self.state = state
        self.listener: Callable[[ev.Event], None] | None = None
        self.mail = asyncio.Event()
        """Set while there may be letters that `inbox` has not given."""
        self._token = token
        self._options: Options | None = None
        self._head = self._seq = head
        self._checkpoint = checkpoint
        self._batch = Batch()
        self._sealed: Batch | None = None
        self._settled: set[int] = set()
        self._writing = asyncio.Lock()
        self._commits, self._synced = 0, -1  # The last owner may have died before it synced.
        self._safe_until = math.inf
        self._broken: Exception | None = None
        self._hashed = b"", sha256().hexdigest()

    def append(self, event: ev.Event, at: int | None = None) -> None:
        at = at or now_ms()
        body = _json.encode(event)
        state, batch = self.state, self._batch
        if self.listener:
            self.listener(event)
        apply(state, event, at)
        seq = self._seq = self._seq + 1
        run = state.run.id if state.run and (not state.run.end or state.run.end is event) else ""
        stored = (self.put(body).hash, None) if len(body) > INLINE_BYTES else (None, body)
        batch.events.append((self.session, seq, at, run, ev.event_version(), crc32(body), *stored))
        if row := project(self.session, state, seq, event):
            batch.runs.append(row)

    def record(self, entry: Entry) -> None:
        """Add to the journal, replacing what was recorded at the same address."""
        if len(entry.data) > INLINE_BYTES:
            entry = replace(entry, data=b"", blob=self.put(entry.data, expiring=True).hash)
        body = _msgpack.encode(entry)
        place = self.session, call_of(entry.address), entry.address
        self._batch.entries.append((*place, entry.effect in WRITES, crc32(body), body))
        self._batch.size += len(body)

    def put(self, data: bytes, *, expiring: bool = False) -> ev.Blob:
        """An `expiring` blob goes with the run's journal; any other stays as long as the session."""
        return self.keep(data, self.state.run.id if expiring and self.state.run else "")

    def digest(self, data: bytes) -> str:
        """A large value passes through several hands, so the latest is not hashed again."""
        if data is not self._hashed[0]:
            self._hashed = data, sha256(data).hexdigest()
        return self._hashed[1]

    def keep(self, data: bytes, expires_with: str | None) -> ev.Blob:
        """With None the session does not hold it: a step of the same commit must, or it is swept."""
        digest = self.digest(data)
        self._batch.blobs[digest] = data
        if expires_with is not None:
            self._batch.refs.add((expires_with, digest))
        self._batch.size += len(data)
        return ev.Blob(digest, len(data))

    async def get(self, digest: str) -> bytes:
        for batch in self._batch, self._sealed:
            if batch and digest in batch.blobs:
                return batch.blobs[digest]
        self._hashed = await self.store.blob(self.state.user, digest), digest
        return self._hashed[0]

    def include(self, step: Callable[[], Awaitable[None]]) -> None:
        """Run `step` inside the next commit's transaction, after its blobs are stored and only if it is not fenced."""
        self._batch.steps.append(step)

    def expire(self, run: str) -> None:
        """Note that a run has come without its journal."""
        self._batch.expired.append((run, self.session))

    async def inbox(self) -> list[Letter]:
        """The letters that wait. One that has been settled here is still queued in the store until the commit."""
        self.mail.clear()
        try:
            letters = await self.store.mail.queued(self.session, "in")
        except BaseException:
            self.mail.set()
            raise
        return [letter for letter in letters if letter.n not in self._settled]

    def settle(self, letter: int, refusal: str | None = None) -> None:
        self._settled.add(letter)
        self._batch.settled[letter] = refusal

    def notify(self) -> None:
        """Put how the run stands into the outbox."""
        assert self.state.run
        key = f"{self.session}:{self._seq}"
        self._batch.notices[key] = _json.encode(result_of(self.session, self.state.run))

    @property
    def position(self) -> int:
        """The number of the last event appended."""
        return self._seq

    @property
    def backlogged(self) -> bool:
        return self._batch.size > _BACKLOG_BYTES

    async def commit(self, *, sync: bool = False) -> None:
        """When it returns, all that came before the call is stored.

        With `sync` it also survives a power cut, and the session is still ours: an effect may begin.
        """
        db = self.store.db
        if self._batch or self._sealed is not None or self._broken:
            await db.uninterrupted(self._flush())
        if sync and self._synced < (commits := self._commits):
            try:
                await db.sync()
            except StoreError as error:
                self._broken = error
                raise
            self._synced = max(self._synced, commits)
        while sync and time.time() > self._safe_until:  # This process has stalled since it passed the fence.
            await db.uninterrupted(self._flush(always=True))

    async def _flush(self, always: bool = False) -> None:
        async with self._writing:
            if self._broken:  # The state is ahead of the store, so nothing that follows from it may be written.
                raise self._broken
            if self._sealed is not None:
                await self._store(self._sealed)
            if self._batch or always:
                self._sealed, self._batch = self._batch, Batch()
                if self._is_worth_a_checkpoint():
                    self._sealed.checkpoint, self._checkpoint = _json.encode(self.state), self._seq
                if self.state.options is not self._options and self._seq:
                    self._sealed.options, self._options = _json.encode(self.state.options), self.state.options
                await self._store(self._sealed)

    def _is_worth_a_checkpoint(self) -> bool:
        """It costs as much as the live conversation. Inside a run only a crash or a wait leads to a fold; but every
        request does, so between runs one is due sooner.
        """
        behind, messages, run = self._seq - self._checkpoint, len(self.state.messages), self.state.run
        if run and run.end:
            return behind >= max(CHECKPOINT_EVENTS // 4, messages // 8)
        return behind >= max(CHECKPOINT_EVENTS, 2 * messages)

    async def _store(self, batch: Batch) -> None:
        store, begun = self.store, False
        try:
            staged = await store.blobs.stage(self.state.user, batch.blobs)
            async with store.db.transaction():
                begun = True
                safe_until = await store.leases.owners.assure()
                await self._write(batch, staged)
        except Exception as error:
            self._broken = error
            raise
        except asyncio.CancelledError:
            if begun:  # The event loop is ending, and nobody knows whether it went through.
                self._broken = StoreError(f"A commit to session {self.session} was cut off.")
            raise
        self._head += len(batch.events)
        self._commits += 1
        self._sealed, self._safe_until = None, safe_until

    async def _write(self, batch: Batch, staged: Staged) -> None:
        db, session, user = self.store.db, self.session, self.state.user
        head = self._head + len(batch.events)
        fenced = Fenced(f"Another process has taken over session {session}.")
        values = head, batch.options, session, self._head, self._token, self.store.leases.me
        await db.require(_ADVANCE, *values, otherwise=fenced)
        if batch.blobs:
            await self.store.blobs.save(staged)
            refs = [(session, *ref, user) for ref in batch.refs]
            await db.many("INSERT INTO blob_refs VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", refs)
        await db.many("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", batch.events)
        await db.many(
            "INSERT INTO journal (session, call, address, writes, crc, body) VALUES (?, ?, ?, ?, ?, ?)"
            " ON CONFLICT (session, call, address) DO UPDATE SET crc = excluded.crc, body = excluded.body",
            batch.entries,
        )
        await db.many(SAVE_RUN, batch.runs)
        await db.many("UPDATE runs SET expired = 1 WHERE id = ? AND session = ?", batch.expired)
        for letter, refusal in batch.settled.items():
            await self.store.mail.settle(letter, refusal)
        for key, notice in batch.notices.items():
            await self.store.mail.post(session, "out", notice, key)
        for step in batch.steps:
            await step()
        if body := batch.checkpoint:
            await db.many("DELETE FROM checkpoints WHERE session = ?", [(session,)])
            row = session, head, FOLD_VERSION, crc32(body, head), body
            await db.many("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?)", [row])
        db.announce(f"log:{session}", *(("runs", f"runs:{user}") if batch.runs else ()))
        if batch.runs or batch.settled:
            db.announce(f"status:{session}")


@asynccontextmanager
async def own(store: Store, session: str, user: str) -> AsyncIterator[Log | None]:
    """The session's log, or None while someone else has it."""
    token = await store.leases.acquire(session, user)
    if token is None:
        yield None
        return
    try:
        ((last,),) = await store.db.rows("SELECT coalesce(max(head), 0) FROM sessions WHERE id = ?", session)
        state, head, checkpoint = await store.fold(session) if last else (State(), 0, 0)
        if head < last:
            raise store.damaged(f"session {session} has lost its last events")
        log = Log(store, session, token, state, head, checkpoint)
        with store.watch(f"mail:{session}") as log.mail:
            log.mail.set()
            yield log
    finally:
        with suppress(StoreError):  # It is tried again in the background.
            await store.leases.release(session, token)
