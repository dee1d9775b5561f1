"""Carrying on sessions for which nobody is waiting: a task for each that can move, and one for all the timers."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from wardian.core.failures import WardianError
from wardian.core.mail import Signal
from wardian.runtime.driving.turns import LOOK_AGAIN_SECONDS, advance, changed
from wardian.runtime.resources import Resources
from wardian.runtime.runs import Runs
from wardian.runtime.updates import Update
from wardian.store.store import now_ms

SWEEP_MS = 30_000
"""How often to look for what other processes have left behind, and to try again what failed."""
GATHER_SECONDS = 0.05
WOKEN_AT_ONCE = 1000
_LEFT = """
    SELECT session, user_id, kind = 'undo' FROM runs WHERE status = 'running' UNION
    SELECT id, user_id, sender = '' FROM mail JOIN sessions ON id = session WHERE state = 'queued' AND box = 'in'
"""
_READY = """
    SELECT session, user_id, due FROM runs WHERE due <= ? UNION ALL
    SELECT id, user_id, n FROM mail JOIN sessions ON id = session
    WHERE state = 'queued' AND box = 'in' AND sender != '' AND substr(body, 1, ?) = ?
"""
"""Timers, and the signals that runs send one another. Whoever posts any other command sees to it."""
_SIGNAL = f'{{"type":"{Signal.__struct_config__.tag}"'.encode()
_log = logging.getLogger("wardian")


class Carrier:
    """`hear(session, update)` is told what its runs do, and None when it stops carrying a session."""

    def __init__(
        self, resources: Resources, runs_of: Callable[[str], Runs], hear: Callable[[str, Update | None], None]
    ) -> None:
        self._resources, self._runs_of, self._hear = resources, runs_of, hear
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._again: set[str] = set()
        self._closing = False
        self._clock = asyncio.create_task(self._keep_time())

    def wake(self, session: str, user: str) -> None:
        if session in self._tasks:
            self._again.add(session)
        elif not self._closing:
            self._tasks[session] = asyncio.create_task(self._carry(session, user))

    async def _carry(self, session: str, user: str) -> None:
        store = self._resources.store
        try:
            runs = replace(self._runs_of(user), listener=partial(self._hear, session))
            while not self._closing:
                self._again.discard(session)
                if await advance(runs, session):
                    if session not in self._again:
                        break
                elif await store.mail.queued(session, "in"):  # Its owner may let go without taking them.
                    with store.watch(f"log:{session}") as change:
                        await changed(change, LOOK_AGAIN_SECONDS)
                else:
                    break
        except Exception as error:
            _log.error("Session %s stopped: %s", session, error, exc_info=not isinstance(error, WardianError))
        finally:
            del self._tasks[session]
            self._again.discard(session)
            self._hear(session, None)

    async def _keep_time(self) -> None:
        db, sweep_at = self._resources.store.db, 0
        woken: set[tuple[str, str, int]] = set()
        with self._resources.store.watch("runs", "mail") as change:
            while True:
                now, later = now_ms(), []
                try:
                    if now >= sweep_at:
                        sweep_at, woken = now + SWEEP_MS, set()
                        await self._wake_all(await self._left())
                    ready = set(await db.rows(_READY, now, len(_SIGNAL), _SIGNAL))
                    await self._wake_all(ready - woken)
                    woken = ready
                    later = await db.rows("SELECT due FROM runs WHERE due > ? ORDER BY due LIMIT 1", now)
                except WardianError as error:
                    _log.error("%s", error)
                if await changed(change, (min([sweep_at, *(due for (due,) in later)]) - now_ms()) / 1000):
                    await asyncio.sleep(GATHER_SECONDS)

    async def _left(self) -> list[tuple[str, str]]:
        """Not what a terminal or a program broke off. Whoever started that may have meant it to stop, and it would go
        on with other keys and servers than it had.
        """
        store, found = self._resources.store, []
        for session, user, asked_for in await store.db.rows(_LEFT):
            try:
                if asked_for or (session not in self._tasks and (await store.fold(session))[0].options.served):
                    found.append((session, user))
            except WardianError as error:
                _log.error("Session %s cannot be read: %s", session, error)
        return found

    async def _wake_all(self, rows: Iterable[tuple[Any, ...]]) -> None:
        for session, user, *_ in rows:
            while len(self._tasks) >= WOKEN_AT_ONCE:
                await asyncio.wait(self._tasks.values(), return_when=asyncio.FIRST_COMPLETED)
            self.wake(session, user)

    async def close(self, grace: float) -> None:
        """Runs that have not come to rest in `grace` seconds are left, after any write in flight, for the next."""
        self._closing = True
        self._clock.cancel()
        await asyncio.wait([self._clock, *self._tasks.values()], timeout=grace)
        for session in self._tasks:
            self._resources.leave(session)
        await asyncio.wait([self._clock, *self._tasks.values()])
