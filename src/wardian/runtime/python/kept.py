"""Artifacts and workspaces for code that is not async."""

from functools import partial

from wardian.core.places import OWNER
from wardian.runtime.python.blocking import Blocking, blocking
from wardian.runtime.resources import resources_for
from wardian.runtime.settings import Settings
from wardian.store.artifacts import Artifacts
from wardian.store.workspaces import Workspace


class BlockingArtifacts(Blocking):
    def __init__(self, settings: Settings) -> None:
        super().__init__(partial(resources_for, settings), lambda resources: Artifacts(resources.store, OWNER))

    list = blocking(Artifacts.list)
    get = blocking(Artifacts.get)
    read = blocking(Artifacts.read)
    lineage = blocking(Artifacts.lineage)
    hold = blocking(Artifacts.hold)
    mark = blocking(Artifacts.mark)
    retain = blocking(Artifacts.retain)
    delete = blocking(Artifacts.delete)


class BlockingWorkspace(Blocking):
    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__(partial(resources_for, settings), lambda resources: Workspace(resources.store, OWNER, name))

    write = blocking(Workspace.write)
    read = blocking(Workspace.read)
    files = blocking(Workspace.files)
    remove = blocking(Workspace.remove)
    summary = blocking(Workspace.summary)
    configure = blocking(Workspace.configure)  # type: ignore[arg-type]  # A rule could be named `self`.
    snapshot = blocking(Workspace.snapshot)
    snapshots = blocking(Workspace.snapshots)
    restore = blocking(Workspace.restore)
    delete_snapshot = blocking(Workspace.delete_snapshot)
    delete = blocking(Workspace.delete)
