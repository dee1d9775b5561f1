"""The server's parts, and a caller's view of them: every id that a request names is looked up through `Caller`."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec

from wardian.core.failures import UsageError
from wardian.core.places import OWNER
from wardian.models.providers import resolve
from wardian.packs.load import Loaded
from wardian.runtime.app import App
from wardian.runtime.carrier import Carrier
from wardian.runtime.resources import Resources
from wardian.runtime.runs import Runs
from wardian.runtime.settings import Settings
from wardian.runtime.users import changed, terms_of
from wardian.server.accounts import Accounts, Identity
from wardian.server.http import Refusal
from wardian.server.limits import Limits
from wardian.server.live import Live
from wardian.server.observer import Observer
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
        self.packs: dict[str, Loaded] = {}
        self.started, self.draining = time.monotonic(), False
        self.locks: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.url = ""
        self._hand_over = hand_over
        self._carrier: Carrier | None = None

    def carry_on(self) -> None:
        if not self._hand_over:
            self._carrier = Carrier(self.resources, self.runs_of, self.live.hear)
            self._hand_over = self._carrier.wake

    def runs_of(self, user: str) -> Runs:
        return Runs(self.resources, *terms_of(user, self.settings, self.app), user=user, hand_over=self._hand_over)

    async def drain(self) -> None:
        self.draining = True
        if self._carrier:
            await self._carrier.close(self.settings["drain_time"])
        self.live.close()


@dataclass
class Caller:
    """`key` is the request's Idempotency-Key. `touched` is the session that it is about, once that is known."""

    server: Server
    identity: Identity
    key: str | None = None
    touched: str | None = None

    def __post_init__(self) -> None:
        self.user, self.store = self.identity.user, self.server.store

    @cached_property
    def runs(self) -> Runs:
        """Its commands only post. `server.live.rest` waits for what comes of them."""
        return self.server.runs_of(self.user)

    def may(self, permission: str) -> bool:
        granted = "*" in self.identity.permissions or permission in self.identity.permissions
        return granted and (permission != "admin" or self.user == OWNER)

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

    @asynccontextmanager
    async def starting(
        self, agent: str | None = None, instructions: str | None = None, **values: Any
    ) -> AsyncIterator[Runs]:
        """Start runs inside this, which holds the user to their limits.

        `instructions` follow the agent's own. `values` are settings for this request; they cannot raise a budget.
        """
        settings, app, limits = self.runs.settings, self.runs.app, self.server.limits
        if agent not in (None, "default", app.spec.name):
            raise Refusal(404, f"This server's agent is {app.spec.name!r}.", "AGENT_NOT_FOUND")
        values["model"] = values.get("model") or await self.chosen_model()
        if instructions:
            whole = "\n\n".join(filter(None, (app.spec.instructions, instructions)))
            app = replace(app, spec=msgspec.structs.replace(app.spec, instructions=whole))
        async with nullcontext() if self.user == OWNER else self.server.locks[self.user]:
            await limits.check_room(self.user)
            if (left := await limits.tokens_left(self.user, self.server.observer)) == 0:
                raise Refusal(429, "You have spent your tokens for these 24 hours.", "QUOTA_EXCEEDED")
            yield replace(self.runs, app=app, settings=_with(_with(settings, {"max_tokens": left}), values))


def _with(settings: Settings, values: dict[str, Any]) -> Settings:
    budgets = {name: value for name, value in values.items() if name.startswith("max_") and value is not None}
    return changed(settings, **values | {name: min(value, settings[name] or value) for name, value in budgets.items()})
