"""Following a run. A reader holds only its place in the log and in the reply, so a slow one costs nobody anything."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wardian.core import events as ev
from wardian.runtime.driving import turns
from wardian.runtime.driving.driver import LINGER_MS
from wardian.runtime.driving.replies import Replies, Reply
from wardian.runtime.updates import Update
from wardian.server.http import KEEP_ALIVE_SECONDS, Refusal
from wardian.store import stalls
from wardian.store.store import RunInfo, Store, now_ms

BATCH = 100
Batch = list[ev.Stored | Update]
_VOIDING = ev.RecoveryChosen, ev.RunResumed, ev.StageTimedOut


def at_rest(info: RunInfo) -> bool:
    """A short sleep is waited out."""
    napping = info.waits_for == "timer" and info.due is not None and info.due - now_ms() <= LINGER_MS
    return info.status != "running" and not napping


class Live:
    def __init__(self, store: Store) -> None:
        self._store, self._replies = store, Replies(store)
        self._watchers: set[asyncio.Event] = set()
        self.hear, self.closed = self._replies.hear, False

    def close(self) -> None:
        self.closed = True
        for change in self._watchers:
            change.set()

    @contextmanager
    def watch(self, *topics: str) -> Iterator[asyncio.Event]:
        """Set when one of the store's topics changes, and when the server closes."""
        with self._store.watch(*topics) as change:
            self._watchers.add(change)
            try:
                yield change
            finally:
                self._watchers.remove(change)

    async def _look(self, run: str) -> RunInfo | None:
        """None while it is in line. It may begin between any two reads."""
        if found := await self._store.runs("id = ?", run):
            return found[0]
        letters = await self._store.mail.letters("key = ? AND sender = ''", run)
        if letters and letters[0].state == "queued":
            return None
        if found := await self._store.runs("id = ?", run):
            return found[0]
        if letters:
            await turns.settled(self._store, letters[0].n)  # It raises the reason for a refusal.
        raise Refusal(404, f"Run {run} has been deleted.", "RUN_NOT_FOUND")

    def _check_open(self, run: str) -> None:
        if self.closed:
            raise Refusal(503, f"The server is stopping. Run {run} carries on when it is back.", details={"runId": run})

    async def _check_moving(self, session: str, run: str) -> None:
        if why := await stalls.explain(self._store, session):
            raise Refusal(503, why, "RUN_STALLED", details={"runId": run})

    async def rest(self, session: str, run: str) -> RunInfo:
        """Wait until the run has finished, or has to wait for something."""
        with self.watch(f"status:{session}") as change:
            while not ((info := await self._look(run)) and at_rest(info)):
                self._check_open(run)
                await self._check_moving(session, run)
                await turns.changed(change, KEEP_ALIVE_SECONDS)
            return info

    async def follow(
        self, session: str, run: str, after: int = 0, *, patient: bool = False
    ) -> AsyncGenerator[tuple[RunInfo | None, Batch], None]:
        """Its events beyond `after`, with the text of each reply ahead of the event that stores it, until it finishes.

        A batch comes with how the run stood before it was read, if that is known and nothing is left to read. Nothing
        at all is yielded now and then, so that the connection can be kept alive. A run that is set aside
        is refused, unless the reader is `patient`.
        """
        store, place, info = self._store, _Place(session, run, after, after), None
        log, status = f"log:{session}", f"status:{session}"
        with (
            self.watch(log, status) as change,
            self._replies.reading(run, change),
            store.watch(log) as unread,
            store.watch(status) as moved,
        ):
            moved.set()
            while True:
                batch = Batch()
                if looked := moved.is_set():
                    moved.clear()
                    info = await self._look(run)
                if info and (looked or unread.is_set()):
                    unread.clear()
                    batch = await place.events(store, info)
                if len(batch) >= BATCH:
                    moved.set()
                    yield None, batch
                    continue
                if info:
                    yield info, batch + place.text(self._replies.latest.get(run))
                    if info.finished:
                        return
                self._check_open(run)
                if looked and not patient:
                    await self._check_moving(session, run)
                if not await turns.changed(change, KEEP_ALIVE_SECONDS):
                    moved.set()
                    yield None, []


@dataclass
class _Place:
    """A reader has had the events up to `after`. A reply that was asked for before event `over` is stored or void.

    It has had `pieces` of the reply that it is `reading`, and `characters` of text that no event holds yet.
    """

    session: str
    run: str
    after: int
    over: int
    reading: Reply | None = None
    pieces: int = 0
    characters: int = 0

    async def events(self, store: Store, info: RunInfo) -> Batch:
        batch = Batch()
        async for stored in store.events(self.session, max(self.after, info.first_seq - 1)):
            if stored.run not in (self.run, "") or len(batch) >= BATCH:
                break
            self.after, event = stored.seq, stored.event
            if isinstance(event, ev.ModelReplied) and (rest := event.message.text[self.characters :]):
                batch.append(Update("text", rest, self.run))
            elif isinstance(event, _VOIDING) and self.characters:
                batch.append(Update("retry", "", self.run))
            if isinstance(event, (ev.ModelReplied, ev.RunFinished, *_VOIDING)):
                self.over, self.characters = stored.seq, 0
            if stored.run:
                batch.append(stored)
        return batch

    def text(self, reply: Reply | None) -> Batch:
        """Pieces from another process may come ahead of the events before them, or behind the one that stores them."""
        if not (reply and self.over <= reply.after <= self.after):
            return []
        new = [*reply.since(self.pieces if reply is self.reading else 0)]
        self.reading, self.pieces = reply, len(reply.pieces)
        self.characters += sum(len(update.text) for update in new if update.kind == "text")
        return [*new]
