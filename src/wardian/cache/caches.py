"""The stores that are open on one event loop."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from wardian.cache.guard import Guard
from wardian.cache.policy import Policies, Policy
from wardian.cache.work import NoWorkCache, WorkCache
from wardian.core.failures import StoreError


class Caches:
    """`config` is the chosen settings, in which `caches` holds the `Policies`."""

    def __init__(self) -> None:
        self._guards: dict[Policy, Guard] = {}

    def guard(self, policy: Policy) -> Guard:
        return self._guards.get(policy) or self._guards.setdefault(policy, Guard(policy))

    def work(self, config: Mapping[str, Any], user: str, session: str = "", run: str = "") -> WorkCache | NoWorkCache:
        policies: Policies | None = config.get("caches")
        if (
            not policies
            or policies.work.store == "off"
            or (policies.work.scope_requirement == "session" and not session)
        ):
            return NoWorkCache()
        return WorkCache(self.guard(policies.work), policies.work, user, session, run)

    async def forget(self, config: Mapping[str, Any], user: str) -> None:
        """Leaves no byte of this user's in either cache. Replies can quote anything, so nothing narrower would do."""
        policies: Policies | None = config.get("caches")
        for policy in (policies.serving, policies.work) if policies else ():
            if policy.store == "redis":
                self.guard(policy)
            if os.path.exists(policy.sqlite_path):  # Whether or not it is in use today.
                self.guard(replace(policy, store="sqlite"))
        troubles = []
        for guard in list(self._guards.values()):
            try:
                await guard.store.forget(user)
            except Exception as error:
                troubles.append(guard.trouble(error))
        if troubles:
            raise StoreError(f"Copies may be left in a cache. {'. '.join(troubles)}, then try again.")

    async def close(self) -> None:
        while self._guards:
            await self._guards.popitem()[1].store.close()
