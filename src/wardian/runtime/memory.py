"""Memory for those who hold a `Runs` or an `Agent`."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from wardian.core.options import Options
from wardian.memory.memory import Memory
from wardian.memory.recall import Reach
from wardian.runtime.python.blocking import Blocking, blocking

if TYPE_CHECKING:
    from wardian.runtime.runs import Runs


def memory_of(runs: "Runs", tell: Callable[[str], None] | None = None) -> Memory:
    """The memory of `runs.user`. With a `memory_scope`, it finds only what a run with that scope would."""
    config = runs.settings.chosen
    memory = Memory(runs.store, runs.resources.services, config, runs.user)
    options = Options(memory=config.get("memory"), memory_scope=config.get("memory_scope"))
    if reach := Reach.of(options, runs.app.spec, ""):
        memory.scope, memory.provider_name = reach.reads[0], reach.profile.provider
    if named := options.memory_scope:
        memory.scope, memory.scopes = named, reach.reads if reach else (named,)
    memory.stored.tell = tell or memory.stored.tell
    return memory


class BlockingMemory(Blocking):
    """`Agent.memory`. Async code has the same methods at `runs.memory`."""

    def __init__(self, runs: Callable[[], AbstractAsyncContextManager["Runs"]]) -> None:
        super().__init__(runs, memory_of)

    add = blocking(Memory.add)
    get = blocking(Memory.get)
    list = blocking(Memory.list)
    search = blocking(Memory.search)
    update = blocking(Memory.update)
    history = blocking(Memory.history)
    delete = blocking(Memory.delete)
    restore = blocking(Memory.restore)
    erase = blocking(Memory.erase)
    reindex = blocking(Memory.reindex)
