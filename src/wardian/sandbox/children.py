"""Python functions that handle untrusted data, run in confined child processes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wardian.core.failures import Failure
from wardian.sandbox.process import Stock

if TYPE_CHECKING:
    from wardian.sandbox.child import Child

MAX_BUSY = 8
MAX_IDLE = 4
MEMORY_MB = 2048
_WARM_SECONDS = 30


class Children:
    """A pool of long-lived Python processes, each serving one user and one call at a time.

        rows = await children.call(user, "wardian.documents.tables:read", data, {"sheet": 1})

    A child can read the interpreter, the installed packages, Wardian's own package and the time zones. It has no other
    files (not even temporary ones), no network and no environment, and cannot start processes. Modules stay imported
    between calls, so a function must keep nothing of one call for the next.

    Arguments and results are MessagePack values, bytes included: a tuple arrives as a list, and a struct or dataclass
    as a dict. A `Failure` that the function raises reaches the caller with its message and category. Any other
    exception or a crash becomes a `Failure` too, as do the deadline ("timeout") and running out of memory or sending
    more than 256 MB at once ("resource_exhausted").

    With `host`, the function gets a blocking callback as its keyword `host`, which the async function answers:

        def total(names, *, host):
            return sum(host("size", name) for name in names)

    Time in `host` does not count towards `seconds`. A `Failure` that it raises is raised by the callback in the
    child. Anything else that it raises abandons the call and reaches the caller.
    """

    def __init__(self, memory_mb: int = MEMORY_MB) -> None:
        self._memory_mb = memory_mb
        self._children: Stock[Child] = Stock(MAX_BUSY, MAX_IDLE)
        self._warming: dict[str, asyncio.Task[None]] = {}

    def warm(self, user: str, modules: list[str]) -> None:
        """Starts a child that imports them, unless one is idle or starting. The user's next call waits for it."""

        async def load() -> None:
            with suppress(Failure):  # The call that needs them will say what is wrong.
                await self._call(user, "wardian.sandbox.child_main:load", modules, None, _WARM_SECONDS)

        if user not in self._warming and not self._children.has_idle(user):
            task = self._warming[user] = asyncio.create_task(load())
            task.add_done_callback(lambda _: self._warming.pop(user))

    async def call(
        self, user: str, target: str, *args: Any, host: Callable[..., Awaitable[Any]] | None = None, seconds: float = 60
    ) -> Any:
        """Runs `module:function` in a child. Cancelling the call kills the child."""
        # Not from inside another call, whose turn the new child may be waiting for.
        if user in self._warming and not self._children.depth.get():
            await asyncio.wait([self._warming[user]])
        return await self._call(user, target, args, host, seconds)

    async def _call(
        self, user: str, target: str, args: Sequence[Any], host: Callable[..., Awaitable[Any]] | None, seconds: float
    ) -> Any:
        from wardian.sandbox.child import Child

        async with self._children.turn(user):
            child = self._children.take(user, lambda: Child(self._memory_mb))
            try:
                return await child.call(target, args, host, seconds)
            finally:
                if child.reusable():
                    self._children.shelve(user, child)
                else:
                    self._children.discard(child)

    async def close(self) -> None:
        """Ends every child. A call in progress fails."""
        if warming := [task for task in self._warming.values() if task.cancel()]:
            await asyncio.wait(warming)
        await self._children.close()
