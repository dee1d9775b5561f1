"""What is costly to open, shared by all the agents on one event loop that use the same store."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from pathlib import Path

from wardian.core.failures import StoreError
from wardian.gate.services import Services
from wardian.models.providers import Models
from wardian.runtime.driving.summary import Summaries
from wardian.runtime.settings import Settings
from wardian.sandbox import engines
from wardian.sandbox.children import Children
from wardian.sandbox.pool import Pool
from wardian.store.location import Location
from wardian.store.store import LEASE_SECONDS, Store

MAX_IDLE = 2


class Resources:
    """The driver of a session in `leaving` stops at the next safe point, and leaves its run for somebody else."""

    def __init__(self, settings: Settings) -> None:
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"Cannot make {settings.home}: {error.strerror}. Set WARDIAN_HOME.") from error
        self.store = Store(
            settings.store, settings.chosen.get("blobs"), settings.chosen.get("lease_seconds", LEASE_SECONDS)
        )
        self.pool = Pool(settings.home)
        self.children = Children()
        self.services = Services()
        self.models = Models(os.environ)
        self.leaving: set[str] = set()
        self.engine = cache(partial(engines.choose, home=settings.home))
        self.summaries = Summaries()
        self.users = 0

    def leave(self, session: str) -> None:
        self.leaving.add(session)
        self.store.db.announce(f"mail:{session}")

    async def close(self) -> None:
        await self.summaries.close()
        await self.pool.close()
        await self.children.close()
        await self.services.close()
        await self.models.close()
        self.store.close()


_Open = dict[tuple[Path, Location, str | None], Resources]
_loops: dict[asyncio.AbstractEventLoop, tuple[_Open, AsyncIterator[None]]] = {}


async def _until_the_loop_ends(opened: _Open) -> AsyncIterator[None]:
    """A loop that shuts down closes its async generators, after it has cancelled its tasks."""
    loop = asyncio.get_running_loop()
    try:
        yield
    finally:
        del _loops[loop]
        for resources in opened.values():
            await resources.close()


async def close_all() -> None:
    """For a loop that is about to end. Its own shutdown would close the generators inside connections first."""
    if entry := _loops.get(asyncio.get_running_loop()):
        await anext(entry[1], None)


@asynccontextmanager
async def resources_for(settings: Settings) -> AsyncIterator[Resources]:
    loop, key = asyncio.get_running_loop(), (settings.home, settings.store, settings.chosen.get("blobs"))
    if loop not in _loops:
        opened: _Open = {}
        _loops[loop] = opened, _until_the_loop_ends(opened)
        await anext(_loops[loop][1])
    opened = _loops[loop][0]
    stale = []
    resources = opened.pop(key, None)
    if resources and not resources.users and isinstance(settings.store, Path) and not settings.store.exists():
        stale, resources = [resources], None
    resources = opened[key] = resources or Resources(settings)
    resources.users += 1
    try:
        stale += [opened.pop(other) for other in [k for k, r in opened.items() if not r.users][:-MAX_IDLE]]
        for unused in stale:
            with suppress(StoreError):
                await unused.close()
        yield resources
    finally:
        resources.users -= 1
