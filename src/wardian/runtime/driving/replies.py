"""The replies that models are writing, for those who follow a run: in this process, or through PostgreSQL in another.

A process says which runs it follows, and whoever has such a run sends it the text. None of that is stored, or sent
again. After a gap a follower takes no more, and gets the rest from the event that stores the reply.
"""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, cast

from wardian.runtime.updates import Update
from wardian.store.store import Store

if TYPE_CHECKING:
    from wardian.store.postgres.database import Postgres

GATHER_SECONDS = 0.05
RENEW_SECONDS = 5.0
_CHARACTERS = 600  # One may take 12 bytes as JSON, and a message has under 8,000.


@dataclass
class Reply:
    """The model was asked `after` that event. `size` counts the characters of both kinds of piece."""

    after: int
    pieces: list[Update] = field(default_factory=list)
    size: int = 0
    is_ours: bool = False

    def since(self, piece: int) -> Iterator[Update]:
        """With neighbours of one kind joined."""
        for kind, alike in groupby(self.pieces[piece:], attrgetter("kind")):
            yield Update(kind, "".join(each.text for each in alike), self.pieces[0].run_id)


class Replies:
    """`latest` has each run's last reply, if the run is moving here or has `readers` here. It may be stored by now."""

    def __init__(self, store: Store) -> None:
        self.latest: dict[str, Reply] = {}
        self.readers: dict[str, set[asyncio.Event]] = {}
        self._runs: dict[str, str] = {}
        self._peers = _Peers(self, cast("Postgres", store.db)) if store.db.dialect == "postgresql" else None

    def hear(self, session: str, update: Update | None) -> None:
        """What a run in this process does. None says that the session has stopped moving."""
        if (run := self._runs.get(session)) and (update is None or update.run_id != run):
            del self._runs[session]
            self.latest.pop(run, None)
        if update and update.kind in ("text", "reasoning"):
            self._runs[session] = update.run_id
            self.add(update).is_ours = True
            if self._peers:
                self._peers.pass_on(update.run_id)

    def add(self, piece: Update) -> Reply:
        reply = self.latest.get(piece.run_id)
        if not reply or reply.after != piece.after:
            reply = self.latest[piece.run_id] = Reply(piece.after)
        reply.pieces.append(piece)
        reply.size += len(piece.text)
        for reader in self.readers.get(piece.run_id, ()):
            reader.set()
        return reply

    @contextmanager
    def reading(self, run: str, grown: asyncio.Event) -> Iterator[None]:
        if self._peers and run not in self.readers:
            self._peers.ask_for(run)
        (readers := self.readers.setdefault(run, set())).add(grown)
        try:
            yield
        finally:
            readers.remove(grown)
            if not readers:
                del self.readers[run]
                if (reply := self.latest.get(run)) and not reply.is_ours:
                    del self.latest[run]


@dataclass
class _Follower:
    """Another process, which has been sent so many `pieces` and `characters` of the `reply`."""

    seen: float = 0
    reply: Reply | None = None
    pieces: int = 0
    characters: int = 0

    def messages(self, reply: Reply) -> Iterator[str]:
        if reply is not self.reply:
            self.reply, self.pieces, self.characters = reply, 0, 0
        for piece in reply.since(self.pieces):
            for start in range(0, len(piece.text), _CHARACTERS):
                text = piece.text[start : start + _CHARACTERS]
                yield json.dumps([piece.kind, piece.run_id, reply.after, self.characters, text])
                self.characters += len(text)
        self.pieces = len(reply.pieces)


class _Peers:
    def __init__(self, replies: Replies, db: "Postgres") -> None:
        self._replies, self._db = replies, db
        self._followers: dict[str, dict[str, _Follower]] = {}
        self._grown: set[str] = set()
        self._asks: dict[str, bool] = {}
        db.receive(self._receive)

    def ask_for(self, run: str, from_the_start: bool = True) -> None:
        self._asks[run] = from_the_start or self._asks.get(run, False)
        self._db.keep_up(self._send)
        self._db.keep_up(self._renew)

    def pass_on(self, run: str) -> None:
        if run in self._followers:
            self._grown.add(run)
            self._db.keep_up(self._send)

    async def _send(self) -> None:
        while self._asks or self._grown:
            messages = defaultdict[str, list[str]](list)
            messages[""] = [json.dumps(["follow", run, self._db.name, whole]) for run, whole in self._asks.items()]
            for run in self._grown:
                if (reply := self._replies.latest.get(run)) and reply.is_ours:
                    for name, follower in self._followers.get(run, {}).items():
                        messages[name] += follower.messages(reply)
            self._asks, self._grown = {}, set()
            await self._db.send(messages)
            await asyncio.sleep(GATHER_SECONDS)

    async def _renew(self) -> None:
        """Nobody says that they have stopped following, since a process that dies cannot."""
        while self._replies.readers or self._followers:
            await asyncio.sleep(RENEW_SECONDS)
            for run in self._replies.readers:
                self.ask_for(run, from_the_start=False)
            lately = time.monotonic() - 2 * RENEW_SECONDS
            self._followers = {
                run: still
                for run, followers in self._followers.items()
                if (still := {name: each for name, each in followers.items() if each.seen > lately})
            }

    def _receive(self, message: str) -> None:
        match json.loads(message):
            case ["follow", run, name, from_the_start] if name != self._db.name:
                followers = self._followers.setdefault(run, {})
                if from_the_start or name not in followers:
                    followers[name] = _Follower()
                followers[name].seen = time.monotonic()
                self._db.keep_up(self._renew)
                if run in self._replies.latest:
                    self.pass_on(run)
            case ["text" | "reasoning" as kind, run, after, start, text] if run in self._replies.readers:
                reply = self._replies.latest.get(run) or Reply(0)
                has = reply.size if reply.after == after else 0
                if after >= reply.after and start <= has < start + len(text):
                    self._replies.add(Update(kind, text[has - start :], run, after=after))
