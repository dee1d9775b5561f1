"""Carrying on sessions for which nobody is waiting: a task for each that can move, and one for all the timers."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from wardian.core.failures import StoreError
from wardian.runtime.driving.crew import SIGNAL, Crew
from wardian.runtime.driving.turns import LOOK_AGAIN_SECONDS, changed
from wardian.runtime.resources import Resources
from wardian.runtime.runs import Runs
from wardian.runtime.updates import Update
from wardian.store.store import now_ms

SWEEP_MS = 30_000
"""How often to look for what other processes have left behind, and to try again what failed."""
GATHER_SECONDS = 0.05
WOKEN_AT_ONCE = 1000
_LEFT = """
    SELECT session, user_id FROM runs WHERE status = 'running' UNION
    SELECT id, user_id FROM mail JOIN sessions ON id = session WHERE state = 'queued' AND box = 'in'
"""
_READY = """
    SELECT session, user_id, due FROM runs WHERE due <= ? UNION ALL
    SELECT id, user_id, n FROM mail JOIN sessions ON id = session
    WHERE state = 'queued' AND box = 'in' AND sender != '' AND substr(body, 1, ?) = ?
"""
"""Timers, and the signals that runs send one another. Whoever posts any other command sees to it."""
_log = logging.getLogger("wardian")


class Carrier:
    """`hear(session, update)` is told what its runs do, and None when it stops carrying a session."""

    def __init__(
        self, resources: Resources, runs_of: Callable[[str], Runs], hear: Callable[[str, Update | None], None]
    ) -> None:
        self._store, self._runs_of, self._hear = resources.store, runs_of, hear
        self._crew = Crew[None](resources)
        self._asked: set[str] = set()
        self._clock = asyncio.create_task(self._keep_time())

    def wake(self, session: str, user: str, asked: bool = True) -> None:
        if asked:
            self._asked.add(session)
        if not (session in self._crew.tasks or self._crew.closing):
            self._crew.begin(session, self._carry(session, user))

    async def _carry(self, session: str, user: str) -> None:
        store, asked = self._store, False
        try:
            runs = replace(self._runs_of(user), listener=partial(self._hear, session))
            while not self._crew.closing:
                asked |= session in self._asked
                self._asked.discard(session)
                outcome = await self._crew.advance(runs, session, asked=asked)
                if outcome == "taken" and await store.mail.queued(session, "in"):  # Its owner may not take them.
                    with store.watch(f"log:{session}") as change:
                        await changed(change, LOOK_AGAIN_SECONDS)
                elif session not in self._asked:
                    break
        except StoreError as error:
            _log.error("%s", error)
        finally:
            self._hear(session, None)

    async def _keep_time(self) -> None:
        db, sweep_at = self._store.db, 0
        woken: set[tuple[str, str, int]] = set()
        with self._store.watch("runs", "mail") as change:
            while True:
                now, later = now_ms(), []
                try:
                    if now >= sweep_at:
                        sweep_at, woken = now + SWEEP_MS, set()
                        await self._wake_all(await db.rows(_LEFT), asked=False)
                    ready = set(await db.rows(_READY, now, len(SIGNAL), SIGNAL))
                    await self._wake_all(ready - woken, asked=True)
                    woken = ready
                    later = await db.rows("SELECT due FROM runs WHERE due > ? ORDER BY due LIMIT 1", now)
                except StoreError as error:
                    _log.error("%s", error)
                if await changed(change, (min([sweep_at, *(due for (due,) in later)]) - now_ms()) / 1000):
                    await asyncio.sleep(GATHER_SECONDS)

    async def _wake_all(self, rows: Iterable[tuple[Any, ...]], asked: bool) -> None:
        tasks = self._crew.tasks
        for session, user, *_ in rows:
            while len(tasks) >= WOKEN_AT_ONCE:
                await asyncio.wait(tasks.values(), return_when=asyncio.FIRST_COMPLETED)
            self.wake(session, user, asked)

    async def close(self, grace: float) -> None:
        self._clock.cancel()
        await self._crew.close(grace)
        await asyncio.wait([self._clock])
