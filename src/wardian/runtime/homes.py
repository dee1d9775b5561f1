"""What every machine of a cluster does to its own home folder: taking in skills, and erasing users."""

import logging
import shutil
from contextlib import suppress

from wardian.cache.caches import Caches
from wardian.core.failures import StoreError
from wardian.core.places import OWNER
from wardian.runtime.driving.turns import changed
from wardian.runtime.resources import Resources
from wardian.runtime.settings import Settings
from wardian.runtime.users import own_folder
from wardian.skills import shared
from wardian.store.store import Store, now_ms
from wardian.store.upkeep import DAY_MS

RETRY_SECONDS = 60
CACHED_MS = 30 * DAY_MS
"""Caches are searched for a user who was erased this recently. Their entries last a day, unless told otherwise."""
_log = logging.getLogger("wardian")


async def erase_folder(store: Store, settings: Settings, user: str) -> None:
    """Here at once; on another machine when it hears of this, or next starts."""
    async with store.db.transaction(sync=True):
        await store.db.rows("DELETE FROM shared_skills WHERE user_id = ?", user)
        await store.db.rows("INSERT INTO erased_users VALUES (?, ?) ON CONFLICT DO NOTHING", user, now_ms())
        store.db.announce(shared.TOPIC)
    shutil.rmtree(own_folder(settings, user), ignore_errors=True)


class Home:
    def __init__(self, resources: Resources, settings: Settings) -> None:
        self._resources, self._settings, self._db = resources, settings, resources.store.db
        self._skills: set[tuple[str, str, int, str]] = set()
        self._erased: set[tuple[str, int]] = set()

    async def follow(self) -> None:
        with self._db.watch(shared.TOPIC) as change:
            while True:
                try:
                    await self.catch_up()
                except StoreError as error:
                    _log.error("%s", error)
                await changed(change, RETRY_SECONDS)

    async def catch_up(self) -> None:
        """Erasure comes last, so that it removes whatever has just been taken in."""
        skills = set(await self._db.rows("SELECT user_id, name, enabled, hash FROM shared_skills"))
        for user, name, *_ in skills - self._skills:
            await self._install(user, name)
        self._skills = skills
        for user, at in set(await self._db.rows("SELECT user_id, at FROM erased_users")) - self._erased:
            try:
                with suppress(FileNotFoundError):
                    shutil.rmtree(own_folder(self._settings, user))
                if now_ms() - at < CACHED_MS:
                    await self._resources.services[Caches].forget(self._settings.chosen, user)
                self._erased.add((user, at))
            except (OSError, StoreError) as error:
                _log.error("The user %s is not yet erased from this machine: %s", user, error)

    async def _install(self, user: str, name: str) -> None:
        folder = self._settings["skills_dir"] if user == OWNER else own_folder(self._settings, user) / "skills"
        sql = "SELECT enabled, body FROM shared_skills WHERE user_id = ? AND name = ?"
        for enabled, body in await self._db.rows(sql, user, name):
            try:
                shared.install(str(folder), name, enabled, body)
            except OSError as error:
                _log.error(
                    "The skill %s cannot be put in %s: %s. Mend that, and restart.", name, folder, error.strerror
                )
