"""Following a run. A reader holds only its place in the log and in the reply, so a slow one costs nobody anything."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from wardian.core import events as ev
from wardian.runtime.driving import turns
from wardian.runtime.driving.driver import LINGER_MS
from wardian.runtime.updates import Update
from wardian.server.http import KEEP_ALIVE_SECONDS, Refusal
from wardian.store import stalls
from wardian.store.store import RunInfo, Store, now_ms

BATCH = 100
Batch = list[ev.Stored | Update]


def at_rest(info: RunInfo) -> bool:
    """A short sleep is waited out."""
    napping = info.waits_for == "timer" and info.due is not None and info.due - now_ms() <= LINGER_MS
    return info.status != "running" and not napping


class Live:
    """Holds the pieces of each reply that a model is writing in this process."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._replies: dict[str, list[Update]] = {}
        self._readers: dict[str, set[asyncio.Event]] = {}
        self.closed = False

    def hear(self, session: str, update: Update | None) -> None:
        """None says that the session has stopped moving."""
        if update and update.kind in ("text", "reasoning"):
            reply = self._replies.get(session)
            if not reply or reply[0].run_id != update.run_id:
                reply = self._replies[session] = []
            reply.append(update)
            for reader in self._readers.get(session, ()):
                reader.set()
        elif not (update and update.kind == "notice"):
            self._replies.pop(session, None)

    def close(self) -> None:
        self.closed = True
        for readers in self._readers.values():
            for reader in readers:
                reader.set()

    @contextmanager
    def watch(self, topic: str, session: str = "") -> Iterator[asyncio.Event]:
        """Set when the store's topic changes, when the session's reply grows, and when the server closes."""
        with self._store.watch(topic) as change:
            readers = self._readers.setdefault(session, set())
            readers.add(change)
            try:
                yield change
            finally:
                readers.remove(change)
                if not readers:
                    del self._readers[session]

    async def _look(self, run: str) -> RunInfo | None:
        """None while it is in line. It may begin between any two reads."""
        if found := await self._store.runs("id = ?", run):
            return found[0]
        letters = await self._store.mail.letters("key = ? AND sender = ''", run)
        if found := await self._store.runs("id = ?", run):
            return found[0]
        if not letters:
            raise Refusal(404, f"Run {run} has been deleted.", "RUN_NOT_FOUND")
        await turns.settled(self._store, letters[0].n)
        return None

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
        self, session: str, run: str, after: int = 0
    ) -> AsyncGenerator[tuple[RunInfo | None, Batch], None]:
        """Its events beyond `after`, with the text of each reply ahead of the event that stores it, until it finishes.

        A batch comes with how the run stood before it was read, if that is known and nothing is left to read. Nothing
        at all is yielded now and then, so that the connection can be kept alive.
        """
        place, info = _Place(session, run, after), None
        with self.watch(f"log:{session}", session) as change, self._store.watch(f"log:{session}") as unread:
            unread.set()
            while True:
                reply, batch = self._replies.get(session), Batch()
                if looked := unread.is_set():
                    unread.clear()
                    if info := await self._look(run):
                        batch = await place.events(self._store, info, reply)
                if len(batch) >= BATCH:
                    unread.set()
                    yield None, batch
                    continue
                # Whatever came before this reply was committed before it began, and so has been read.
                if reply and reply is self._replies.get(session):
                    batch += place.text(reply)
                if batch or info:
                    yield info, batch
                if info and info.finished:
                    return
                self._check_open(run)
                if looked:
                    await self._check_moving(session, run)
                if not await turns.changed(change, KEEP_ALIVE_SECONDS):
                    unread.set()
                    yield None, []


@dataclass
class _Place:
    """A reader has had `pieces` of the reply that it is `reading`, and `characters` of text that no event holds yet."""

    session: str
    run: str
    after: int
    reading: list[Update] | None = None
    stored: list[Update] | None = None
    pieces: int = 0
    characters: int = 0

    async def events(self, store: Store, info: RunInfo, reply: list[Update] | None) -> Batch:
        batch = Batch()
        async for stored in store.events(self.session, max(self.after, info.first_seq - 1)):
            if stored.run not in (self.run, "") or len(batch) >= BATCH:
                break
            self.after, event = stored.seq, stored.event
            if isinstance(event, ev.ModelReplied):
                if rest := event.message.text[self.characters :]:
                    batch.append(Update("text", rest, self.run))
                if reply and "".join(piece.text for piece in reply if piece.kind == "text") == event.message.text:
                    self.stored = reply
                self.characters = 0
            elif isinstance(event, ev.RecoveryChosen | ev.RunResumed) and self.characters:
                batch.append(Update("retry", "", self.run))
                self.characters = 0
            if stored.run:
                batch.append(stored)
        return batch

    def text(self, reply: list[Update]) -> list[Update]:
        if reply is self.stored or reply[0].run_id != self.run:
            return []
        new = groupby(reply[self.pieces if reply is self.reading else 0 :], attrgetter("kind"))
        joined = [Update(kind, "".join(piece.text for piece in alike), self.run) for kind, alike in new]
        self.reading, self.pieces = reply, len(reply)
        self.characters += sum(len(update.text) for update in joined if update.kind == "text")
        return joined
