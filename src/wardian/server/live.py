"""Following a run. A reader holds only its place in the log and in the reply, so a slow one costs nobody anything."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import attrgetter

from wardian.core import events as ev
from wardian.runtime import turns
from wardian.runtime.driver import LINGER_MS
from wardian.runtime.updates import Update
from wardian.server.http import KEEP_ALIVE_SECONDS, Refusal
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

    async def rest(self, session: str, run: str) -> RunInfo:
        """Wait until the run has finished, or has to wait for something."""
        with self.watch(f"log:{session}") as change:
            while not ((info := await self._look(run)) and at_rest(info)):
                self._check_open(run)
                await turns.changed(change, KEEP_ALIVE_SECONDS)
            return info

    async def follow(
        self, session: str, run: str, after: int = 0
    ) -> AsyncGenerator[tuple[RunInfo | None, Batch], None]:
        """Its events beyond `after`, with the text of each reply ahead of the event that stores it, until it finishes.

        A batch comes with how the run stood before it was read, if that is known and nothing is left to read. Nothing
        at all is yielded now and then, so that the connection can be kept alive.
        """
        reading: list[Update] | None = None
        pieces = characters = 0
        spent = None
        with self.watch(f"log:{session}", session) as change:
            while True:
                reply, batch, ended = self._replies.get(session), Batch(), False
                if info := await self._look(run):
                    async for stored in self._store.events(session, after := max(after, info.first_seq - 1)):
                        if ended := stored.run not in (run, ""):
                            break
                        after, event = stored.seq, stored.event
                        if isinstance(event, ev.ModelReplied):
                            if rest := event.message.text[characters:]:
                                batch.append(Update("text", rest, run))
                            if reply and "".join(u.text for u in reply if u.kind == "text") == event.message.text:
                                spent = reply
                            characters = 0
                        elif isinstance(event, ev.RecoveryChosen | ev.RunResumed) and characters:
                            batch.append(Update("retry", "", run))
                            characters = 0
                        batch += [stored] * (stored.run == run)
                        if (ended := isinstance(event, ev.RunFinished)) or len(batch) >= BATCH:
                            break
                if len(batch) >= BATCH and not ended:
                    yield None, batch
                    continue
                if reply and reply is self._replies.get(session) and reply is not spent and reply[0].run_id == run:
                    new, reading, pieces = reply[pieces if reply is reading else 0 :], reply, len(reply)
                    for kind, alike in groupby(new, attrgetter("kind")):
                        batch.append(Update(kind, text := "".join(update.text for update in alike), run))
                        characters += len(text) * (kind == "text")
                if batch or info:
                    yield info, batch
                if info and info.finished:
                    return
                self._check_open(run)
                if not await turns.changed(change, KEEP_ALIVE_SECONDS):
                    yield None, []
