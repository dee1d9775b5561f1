"""The server's parts, and a caller's view of them: every id that a request names is looked up through `Caller`."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import msgspec

from wardian.core.failures import UsageError
from wardian.core.places import OWNER
from wardian.models.providers import resolve
from wardian.runtime.app import App
from wardian.runtime.commands import Commands
from wardian.runtime.driving.carrier import Carrier
from wardian.runtime.equipped import Equipped, opener
from wardian.runtime.records.spending import Allowance
from wardian.runtime.resources import Resources
from wardian.runtime.runs import Runs
from wardian.runtime.settings import Settings
from wardian.runtime.users import changed, terms_of, without
from wardian.server.accounts import Accounts, Identity
from wardian.server.http import Refusal
from wardian.server.limits import Limits
from wardian.server.live import Live
from wardian.server.shelf import Shelf
from wardian.server.telemetry.observer import Observer
from wardian.server.views import View
from wardian.store import stalls
from wardian.store.store import RunInfo

HandOver = Callable[[str, str], None]


class Server:
    """Runs are carried on here, unless there is somebody to `hand_over(session, user)` to."""

    def __init__(self, resources: Resources, settings: Settings, app: App, hand_over: HandOver | None) -> None:
        self.resources, self.settings, self.app, self.store = resources, settings, app, resources.store
        self.accounts = Accounts(self.store, settings)
        self.limits = Limits(self.store, settings)
        self.live = Live(self.store)
        self.observer = Observer(self.store, app)
        self.shelf = Shelf(self.store)
        self.started, self.draining = time.monotonic(), False
        self.locks: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.url = ""
        self._hand_over, self._equipped = hand_over, Equipped(**vars(app), opens=opener(resources.models))
        self._carrier: Carrier | None = None

    def carry_on(self) -> None:
        if not self._hand_over:
            self._carrier = Carrier(self.resources, partial(self.runs_of, app=self._equipped), self.live.hear)
            self._hand_over = self._carrier.wake

    def runs_of(self, user: str, app: App | None = None) -> Commands:
        terms = terms_of(user, self.settings, app or self.app)
        return Commands(self.resources, *terms, user=user, hand_over=self._hand_over)

    async def stalled(self, info: RunInfo) -> View | None:
        """Why nothing moves a run that is running, if that is so."""
        if not info.finished and (why := await stalls.explain(self.store, info.session)):
            return {"message": why, "resumable": True}
        if info.status != "running" or not self._carrier:
            return None
        for (owner,) in await self.store.db.rows("SELECT owner FROM sessions WHERE id = ?", info.session):
            if owner and await self.store.leases.is_alive(owner):
                return None
        state = (await self.store.fold(info.session))[0]
        if not self.runs_of(info.user_id, self._equipped).app.can_advance(info.kind, state.agent, state.options):
            why = "This server lacks its tools, or a key for its model. Resume it where it was started."
            return {"message": why, "resumable": False}
        why = "It was broken off outside this server, which carries it on only if you say so."
        return None if state.options.served or info.kind == "undo" else {"message": why, "resumable": True}

    async def drain(self) -> None:
        self.draining = True
        if self._carrier:
            await self._carrier.close(self.settings["drain_time"])
        self.live.close()
        self.limits.storage.close()


@dataclass
class Caller:
    """`key` is the request's Idempotency-Key. `touched` is the session or memory that it is about, if known."""

    server: Server
    identity: Identity
    key: str | None = None
    touched: str | None = None

    def __post_init__(self) -> None:
        self.user, self.store = self.identity.user, self.server.store

    @cached_property
    def runs(self) -> Commands:
        """Its commands only post. `server.live.rest` waits for what comes of them."""
        return self.server.runs_of(self.user)

    def holds(self, permission: str) -> bool:
        return "*" in self.identity.permissions or permission in self.identity.permissions

    def may(self, permission: str) -> bool:
        return self.holds(permission) and (permission != "admin" or self.user == OWNER)

    def need(self, permission: str) -> None:
        if not self.may(permission):
            only_owner = "Only the owner may do that, with a key that has the admin permission."
            raise Refusal(403, only_owner if permission == "admin" else f"The key lacks {permission}.")

    async def run(self, run: str) -> RunInfo:
        found = await self.store.runs("id = ?", run)
        if not found or found[0].user_id != self.user:
            raise Refusal(404, f"There is no run {run!r}.", "RUN_NOT_FOUND")
        self.touched = found[0].session
        return found[0]

    async def session(self, session: str, *, new: bool = False) -> str:
        """With `new`, one that does not exist yet will do."""
        found = await self.store.db.rows("SELECT user_id FROM sessions WHERE id = ?", session)
        if found != [(self.user,)] and (found or not new):
            raise Refusal(404, f"You have no session {session!r}.{' Choose another id.' * new}", "SESSION_NOT_FOUND")
        self.touched = session
        return session

    def model(self, name: str | None) -> str | None:
        """A model's name can spend the operator's money, start a download or name a file, so few may choose freely."""
        settings = self.server.settings
        if not name or name == settings["model"] or name in [model.name for model in self.server.app.models]:
            return name or None
        full = resolve(name, os.environ)
        if not self.may("admin"):
            offered = (settings["user_models"] or "").replace(",", " ").split()
            names = [self.runs.model(settings["model"]), *(resolve(each, os.environ) for each in offered)]
            if full not in names:
                raise Refusal(403, f"This server offers {', '.join(names)}. Its owner can add to --user-models.")
        return full

    async def chosen_model(self) -> str | None:
        """What /models/switch has set, while the operator still allows it."""
        for (name,) in await self.store.db.rows("SELECT model FROM chosen_models WHERE user_id = ?", self.user):
            with suppress(Refusal, UsageError):
                return name if self.user == OWNER and self.server.app.has_model(name) else self.model(name)
        return None

    async def agent(self) -> App:
        """A served pack that names an approver keeps its tools to itself, or a user could pass the review by."""
        app = self.runs.app
        if self.user == OWNER or app.spec.process or not app.tools:
            return app
        return without(app, await self.server.shelf.reserved())

    async def check_quotas(self) -> int | None:
        """Asked before a run is started or set going again. Gives the tokens that are left, if they are limited."""
        await self.server.limits.check_stored(self.user)
        allowance = Allowance(self.store, self.user, self.runs.settings)
        if (left := await allowance.left()) == 0:
            raise Refusal(429, allowance.spent, "QUOTA_EXCEEDED")
        return left

    @asynccontextmanager
    async def starting(
        self, agent: str | None = None, instructions: str | None = None, **values: Any
    ) -> AsyncIterator[Runs]:
        """Start runs inside this, which holds the user to their limits.

        `instructions` follow the agent's own. `values` are settings for this request; they cannot raise a budget.
        """
        settings, app, limits = self.runs.settings, await self.agent(), self.server.limits
        if agent not in (None, "default", app.spec.name):
            raise Refusal(404, f"This server's agent is {app.spec.name!r}.", "AGENT_NOT_FOUND")
        values["model"] = values.get("model") or await self.chosen_model()
        if instructions:
            whole = "\n\n".join(filter(None, (app.spec.instructions, instructions)))
            app = replace(app, spec=msgspec.structs.replace(app.spec, instructions=whole))
        async with nullcontext() if self.user == OWNER else self.server.locks[self.user]:
            await limits.check_room(self.user)
            left = await self.check_quotas()
            if settings["temporal"]:  # The worker may not have been given --user-tokens.
                settings = _with(settings, {"max_tokens": left})
            yield replace(self.runs, app=app, settings=_with(settings, values))


def _with(settings: Settings, values: dict[str, Any]) -> Settings:
    budgets = [name for name in values if name.startswith("max_") and None not in (values[name], settings[name])]
    return changed(settings, **values | {name: min(values[name], settings[name]) for name in budgets})
