"""From the store to Temporal. A queued letter is its own outbox entry, so its wake-up is committed with it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from temporalio.service import RPCError

from wardian.cluster.engine import PATIENCE_SECONDS, Engine, connect
from wardian.core.failures import StoreError
from wardian.runtime.driving.crew import is_served
from wardian.runtime.driving.turns import changed
from wardian.runtime.homes import Home
from wardian.runtime.resources import resources_for
from wardian.runtime.settings import Settings
from wardian.store import stalls
from wardian.store.store import Store, now_ms
from wardian.store.upkeep import claim_chore

AT_ONCE = 50
GATHER_SECONDS = 0.02
REMIND_SECONDS = 600
"""A letter that still waits is handed over again, in case Temporal has lost its data."""
_NOW = "(extract(epoch FROM now()) * 1000)::bigint"
_POSTPONE = f"""
    WITH found AS MATERIALIZED (SELECT n FROM mail WHERE state = 'queued' AND {{}} FOR UPDATE SKIP LOCKED)
    UPDATE mail SET wake_at = {_NOW} + ? FROM found WHERE mail.n = found.n RETURNING mail.n, session
"""
_TAKE = _POSTPONE.format(f"box = 'in' AND wake_at <= {_NOW} ORDER BY n LIMIT {AT_ONCE}")
_STRANDED = """
    SELECT session, coalesce(owner, '') FROM runs JOIN sessions ON sessions.id = session
    WHERE (status = 'running' AND updated < ?) OR due < ?
"""
_log = logging.getLogger("wardian")


async def _wake(engine: Engine, sessions: Collection[str]) -> set[str]:
    """Those that Temporal has taken."""
    faults: dict[str, RPCError] = {}

    async def wake(session: str) -> None:
        try:
            await engine.wake(session)
        except RPCError as error:
            faults[session] = error

    await asyncio.gather(*map(wake, sessions))
    if faults:
        _log.warning("Temporal missed %d wake-ups, which will be sent again: %s", len(faults), [*faults.values()][-1])
    return {*sessions} - faults.keys()


async def relay(store: Store, engine: Engine) -> None:
    """Every process does this. Letters that one has taken, and has not handed over in time, fall to the next."""
    with store.watch("mail") as posted:
        while True:
            taken = []
            try:
                taken = await store.db.rows(_TAKE, round(min(engine.lease, PATIENCE_SECONDS) * 1000))
                woken = await _wake(engine, {session for _, session in taken})
                if done := [number for number, session in taken if session in woken]:
                    these = f"n IN ({', '.join('?' * len(done))})"
                    await store.db.rows(_POSTPONE.format(these), *done, REMIND_SECONDS * 1000)
            except StoreError as error:
                _log.error("%s", error)
            if len(taken) < AT_ONCE:
                await asyncio.sleep(GATHER_SECONDS)
                await changed(posted, engine.lease / 5)


async def _is_left(store: Store, session: str) -> bool:
    try:
        return not await stalls.explain(store, session) and await is_served(store, session)
    except StoreError:  # A worker will meet the same error, and report it.
        return True


async def sweep(store: Store, engine: Engine) -> None:
    """For runs that have no workflow: those of a copied store, those that Temporal has lost, and terminals' timers."""
    period = round(engine.lease * 2000)
    while True:
        try:
            if await claim_chore(store, "sweep", now_ms() - period):
                found = await store.db.rows(_STRANDED, now_ms() - period, now_ms() - period)
                alive = {owner for owner in {owner for _, owner in found} if await store.leases.is_alive(owner)}
                left = [session for session, owner in found if owner not in alive and await _is_left(store, session)]
                for start in range(0, len(left), AT_ONCE):
                    await _wake(engine, left[start : start + AT_ONCE])
        except StoreError as error:
            _log.error("%s", error)
        await asyncio.sleep(engine.lease)


def hand_over(session: str, user: str) -> None:
    """It has nothing to do, since posting a letter wakes the relay."""


@asynccontextmanager
async def relaying(settings: Settings) -> AsyncIterator[Callable[[str, str], None]]:
    async with resources_for(settings) as resources:
        engine = await connect(settings, resources.store)
        tasks = [*map(asyncio.create_task, (relay(resources.store, engine), Home(resources, settings).follow()))]
        try:
            yield hand_over
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
