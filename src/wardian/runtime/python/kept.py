"""Artifacts and workspaces for code that is not async."""

from collections.abc import Callable
from typing import Any

from wardian.core.places import OWNER
from wardian.runtime.python import background
from wardian.runtime.resources import resources_for
from wardian.runtime.settings import Settings


class Blocking:
    """Has the methods of `kind(store, owner, *names)`, and waits for each."""

    def __init__(self, settings: Settings, kind: Callable[..., Any], *names: str) -> None:
        self._settings, self._kind, self._names = settings, kind, names

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._kind, name)

        async def call(*args: Any, **options: Any) -> Any:
            async with resources_for(self._settings) as resources:
                return await method(self._kind(resources.store, OWNER, *self._names), *args, **options)

        return lambda *args, **options: background.wait(call(*args, **options))
