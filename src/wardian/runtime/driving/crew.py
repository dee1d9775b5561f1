"""What a server and a cluster's worker have in common: advancing sessions for which nobody is waiting."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Generic, Literal, TypeVar

from wardian.core.failures import StoreError, WardianError
from wardian.core.mail import Signal
from wardian.runtime.driving import turns
from wardian.runtime.resources import Resources
from wardian.runtime.runs import Runs
from wardian.store import stalls
from wardian.store.store import Store, now_ms

T = TypeVar("T")
Outcome = Literal["advanced", "taken", "failed", "stalled"]
"""`taken`: somebody else has the turn. `failed`: worth another try. `stalled`: set aside."""
SIGNAL = f'{{"type":"{Signal.__struct_config__.tag}"'.encode()
"""How the letter of a signal begins."""
_ASKED_FOR = """
    SELECT 1 FROM mail WHERE session = ? AND box = 'in' AND state = 'queued' AND (sender = '' OR substr(body, 1, ?) = ?)
    UNION ALL SELECT 1 FROM runs WHERE session = ? AND (due <= ? OR (kind = 'undo' AND status = 'running')) LIMIT 1
"""
_log = logging.getLogger("wardian")


async def is_served(store: Store, session: str) -> bool:
    """What a server began or was told, timers and signals; but not what a terminal or a program broke off. Whoever
    started that may have meant it to stop, and it would go on with other keys and servers than it had.
    """
    asked_for = await store.db.rows(_ASKED_FOR, session, len(SIGNAL), SIGNAL, session, now_ms())
    return bool(asked_for) or (await store.fold(session))[0].options.served


class Crew(Generic[T]):
    """At most one task for each session."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._failed: set[str] = set()
        self.tasks: dict[str, asyncio.Task[T]] = {}
        self.closing = False

    def begin(self, session: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        async def listed() -> T:
            try:
                return await work
            finally:
                del self.tasks[session]

        task = self.tasks[session] = asyncio.create_task(listed())
        return task

    async def advance(self, runs: Runs, session: str, *, asked: bool = False) -> Outcome | None:
        """None if it is not for a server to advance; with `asked` that is known. An error is logged, not raised."""
        store, letter = runs.store, None
        try:
            if (letter := await stalls.attempt(store, session)) is None:
                return "stalled"
            if not (asked or await is_served(store, session)):
                return None
            if session in self._failed:  # Or each try would add an event, and pay for a reply that it cannot store.
                await store.blobs.check()
                self._failed.discard(session)
            return "advanced" if await turns.advance(runs, session) else "taken"
        except Exception as error:
            foreseen = isinstance(error, WardianError)
            if letter is not None and not stalls.is_passing(error):
                reason = str(error) if foreseen else f"It broke down with {type(error).__name__}, which is logged."
                with suppress(StoreError):
                    await stalls.note(store, session, letter, reason)
                    _log.error("Session %s is set aside until it is resumed: %s", session, error, exc_info=not foreseen)
                    return "stalled"
            self._failed.add(session)
            _log.error("Session %s will be retried: %s", session, error, exc_info=not foreseen)
            return "failed"

    async def close(self, grace: float) -> None:
        """Runs that have not come to rest in `grace` seconds are left, after any write in flight, for the next."""
        self.closing = True
        if self.tasks:
            await asyncio.wait(self.tasks.values(), timeout=grace)
        for session in self.tasks:
            self._resources.leave(session)
        if self.tasks:
            await asyncio.wait(self.tasks.values())
