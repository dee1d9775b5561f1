"""A worker: one activity, which advances a session with the ordinary driver."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from importlib.metadata import version
from typing import Any

from msgspec.structs import replace
from temporalio import activity
from temporalio.worker import Worker

from wardian.cluster.engine import Engine, connect
from wardian.cluster.relay import hand_over, relay, sweep
from wardian.cluster.workflow import ADVANCE, AGAIN, Session
from wardian.core.events import OptionsSet, RunKind
from wardian.core.failures import WardianError
from wardian.core.mail import Start
from wardian.core.options import AgentSpec, Options
from wardian.core.places import in_workspace
from wardian.runtime.app import App
from wardian.runtime.driving import inbox
from wardian.runtime.driving.crew import Crew, is_served
from wardian.runtime.driving.replies import Replies
from wardian.runtime.equipped import Equipped, opener
from wardian.runtime.homes import Home
from wardian.runtime.resources import Resources, resources_for
from wardian.runtime.runs import Runs
from wardian.runtime.settings import Settings
from wardian.runtime.users import terms_of
from wardian.sandbox import engines
from wardian.store.log import own
from wardian.store.store import now_ms

GOODBYE_SECONDS = 5
_log = logging.getLogger("wardian")


@dataclass(frozen=True, kw_only=True)
class _Equipped(Equipped):
    """A run's server checked only its own machine. What this one lacks, another worker may have."""

    sandboxes: frozenset[str]

    def can_advance(self, kind: RunKind, agent: AgentSpec, options: Options) -> bool:
        folder = options.base_dir
        if folder and not in_workspace(folder) and not os.path.isdir(folder):
            return False
        return super().can_advance(kind, agent, options) and options.limits.engine in self.sandboxes


class _Advancer:
    def __init__(self, resources: Resources, settings: Settings, app: App, engine: Engine) -> None:
        self._resources, self._settings, self._engine = resources, settings, engine
        names: list[Any] = ["auto", "process"] if settings["sandbox"] in (None, "auto") else [settings["sandbox"]]
        sandboxes = frozenset(engines.choose(name, settings.home) for name in names)
        self._app = _Equipped(**vars(app), opens=opener(resources.models), sandboxes=sandboxes)
        self._replies = Replies(resources.store)
        self.crew = Crew[float | None](resources)
        self._owned = min(engine.lease / 3, 5)  # When to look again at a session that somebody has, dead or alive.

    @activity.defn(name=ADVANCE)
    async def advance(self, session: str) -> float | None:
        """The lease says who owns a session. So the run goes on if Temporal cancels this, or gives it up for dead."""
        if self.crew.closing:
            return AGAIN
        if session in self.crew.tasks:
            return self._owned
        task = self.crew.begin(session, self._advance(session))
        while not task.done():
            with suppress(asyncio.CancelledError):
                if not (await asyncio.wait([task], timeout=self._engine.lease / 2))[0]:
                    activity.heartbeat()
        return task.result()

    async def _advance(self, session: str) -> float | None:
        """It raises nothing, since an error's text would enter Temporal's history."""
        store, hear = self._resources.store, partial(self._replies.hear, session)
        try:
            for (user,) in await store.db.rows("SELECT user_id FROM sessions WHERE id = ?", session):
                settings, app = terms_of(user, self._settings, self._app)
                runs = Runs(self._resources, settings, app, listener=hear, user=user, hand_over=hand_over)
                match await self.crew.advance(runs, session):
                    case "advanced":
                        return await self._what_is_left(session, app)
                    case "taken":
                        return self._owned
                    case "failed":
                        return AGAIN
            return None
        except Exception as error:
            _log.error("Session %s will be retried: %s", session, error, exc_info=not isinstance(error, WardianError))
            return AGAIN
        finally:
            hear(None)

    async def _what_is_left(self, session: str, app: App) -> float | None:
        store = self._resources.store
        run = next((run for run in await store.runs("session = ?", session, limit=1) if not run.finished), None)
        letters = await store.mail.letters("session = ? AND state = 'queued'", session)
        commands = [inbox.decode(letter.body) for letter in letters if letter.box == "in"]
        starts = [command for command in commands if isinstance(command, Start)]
        lacking = (
            run.status == "running" if run else not all(app.can_advance(s.kind, s.agent, s.options) for s in starts)
        )
        if lacking and not self.crew.closing:
            _log.warning("Session %s is left for a worker with its tools, model, sandbox and folder.", session)
            if run:
                await self._keep_on_offer(session, run.user_id)
        # Only a patient request has a reason to wait, and only behind a run.
        if lacking or len(letters) > (sum(start.patient for start in starts) if run else 0):
            return AGAIN
        if run is None or run.due is None:
            return None
        return (run.due - now_ms()) / 1000 if run.due > now_ms() else AGAIN

    async def _keep_on_offer(self, session: str, user: str) -> None:
        """This worker may have used up the one letter that asked for a terminal's run to be carried on."""
        if not await is_served(store := self._resources.store, session):
            async with own(store, session, user) as log:
                if log:
                    log.append(OptionsSet(replace(log.state.options, served=True)))
                    await log.commit(sync=True)


@asynccontextmanager
async def working(settings: Settings, app: App, stop: asyncio.Event) -> AsyncIterator[str]:
    """Work, and on leaving drain. It gives the name of the queue, and sets `stop` if Temporal turns it away."""
    async with resources_for(settings) as resources:
        engine = await connect(settings, resources.store)
        await resources.store.blobs.check()
        advancer = _Advancer(resources, settings, app, engine)
        worker = Worker(
            engine.client,
            task_queue=engine.queue,
            workflows=[Session],
            activities=[advancer.advance],
            build_id=version("wardian"),
            max_concurrent_activities=settings["worker_sessions"],
            max_cached_workflows=0,  # Otherwise a wake-up would first wait for the worker that had it, dead or not.
            max_heartbeat_throttle_interval=timedelta(seconds=engine.lease / 4),
        )
        polling = asyncio.create_task(worker.run())
        chores = [asyncio.create_task(chore(resources.store, engine)) for chore in (relay, sweep)]
        chores.append(asyncio.create_task(Home(resources, settings).follow()))
        for task in polling, *chores:
            task.add_done_callback(lambda _: stop.set())
        try:
            yield engine.queue
        finally:
            ended = [task for task in (polling, *chores) if task.done()]
            for task in chores:
                task.cancel()
            goodbye = asyncio.create_task(worker.shutdown())
            await advancer.crew.close(settings["drain_time"])
            await asyncio.wait([goodbye, *chores], timeout=GOODBYE_SECONDS)  # Temporal may be down.
        for task in ended:
            raise WardianError(f"The worker cannot go on: {task.exception()}") from task.exception()
