"""Artifacts and workspaces for code that is not async."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from wardian.core.places import OWNER
from wardian.runtime.python import background
from wardian.runtime.resources import resources_for
from wardian.runtime.settings import Settings
from wardian.store.artifacts import Artifacts
from wardian.store.workspaces import Workspace

P = ParamSpec("P")
T = TypeVar("T")


class _Kept:
    kind: Callable[..., Any]

    def __init__(self, settings: Settings, *names: str) -> None:
        self._settings, self._names = settings, names


def _blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[_Kept, P], T]:
    @wraps(method)
    def call(self: _Kept, /, *args: P.args, **kwargs: P.kwargs) -> T:
        async def work() -> T:
            async with resources_for(self._settings) as resources:
                return await method(self.kind(resources.store, OWNER, *self._names), *args, **kwargs)

        return background.wait(work())

    return call


class BlockingArtifacts(_Kept):
    kind = Artifacts
    list = _blocking(Artifacts.list)
    get = _blocking(Artifacts.get)
    read = _blocking(Artifacts.read)
    lineage = _blocking(Artifacts.lineage)
    hold = _blocking(Artifacts.hold)
    mark = _blocking(Artifacts.mark)
    retain = _blocking(Artifacts.retain)
    delete = _blocking(Artifacts.delete)


class BlockingWorkspace(_Kept):
    kind = Workspace
    write = _blocking(Workspace.write)
    read = _blocking(Workspace.read)
    files = _blocking(Workspace.files)
    remove = _blocking(Workspace.remove)
    summary = _blocking(Workspace.summary)
    configure = _blocking(Workspace.configure)  # type: ignore[arg-type]  # A rule could be named `self`.
    snapshot = _blocking(Workspace.snapshot)
    snapshots = _blocking(Workspace.snapshots)
    restore = _blocking(Workspace.restore)
    delete_snapshot = _blocking(Workspace.delete_snapshot)
    delete = _blocking(Workspace.delete)
