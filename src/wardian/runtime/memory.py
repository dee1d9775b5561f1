"""Memory for those who hold a `Runs` or an `Agent`."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from wardian.core.options import Options
from wardian.memory.memory import Memory
from wardian.memory.recall import Reach

if TYPE_CHECKING:
    from wardian.runtime.runs import Runs

P = ParamSpec("P")
T = TypeVar("T")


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


def _blocking(method: Callable[Concatenate[Memory, P], Awaitable[T]]) -> Callable[Concatenate["BlockingMemory", P], T]:
    @wraps(method)
    def call(self: "BlockingMemory", /, *args: P.args, **kwargs: P.kwargs) -> T:
        from wardian.runtime.python import background

        async def work() -> T:
            async with self.runs() as runs:
                return await method(memory_of(runs), *args, **kwargs)

        return background.wait(work())

    return call


class BlockingMemory:
    """`Agent.memory`. Async code has the same methods at `runs.memory`."""

    def __init__(self, runs: Callable[[], AbstractAsyncContextManager[Any]]) -> None:
        self.runs = runs

    add = _blocking(Memory.add)
    get = _blocking(Memory.get)
    list = _blocking(Memory.list)
    search = _blocking(Memory.search)
    update = _blocking(Memory.update)
    history = _blocking(Memory.history)
    delete = _blocking(Memory.delete)
    restore = _blocking(Memory.restore)
    erase = _blocking(Memory.erase)
    reindex = _blocking(Memory.reindex)
