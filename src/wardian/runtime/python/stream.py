"""A run's updates, for `for` or `async for`."""

import asyncio
import queue
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Generic

from wardian.core.failures import UsageError
from wardian.core.result import Output, Result
from wardian.runtime.python import background
from wardian.runtime.updates import Listener, Update

Start = Callable[[Listener | None], Coroutine[Any, Any, Result]]


class Stream(Generic[Output]):
    """The run begins with the loop. Leaving the loop early cancels it."""

    def __init__(self, start: Start) -> None:
        self._starts = [start]
        self._result: Result[Output] | None = None

    @property
    def result(self) -> Result[Output]:
        if self._result is None:
            raise UsageError("A stream has a result once it has been read to its end, with `for` or `async for`.")
        return self._result

    def _start(self, listener: Listener) -> Coroutine[Any, Any, Result]:
        if not self._starts:
            raise UsageError("A stream can be read once. Its `result` holds the outcome.")
        return self._starts.pop()(listener)

    def __iter__(self) -> Iterator[Update]:
        updates: queue.SimpleQueue[Update | None] = queue.SimpleQueue()
        task: background.Task[Result[Output]] = background.Task(self._start(updates.put))
        task.add_done_callback(lambda _: updates.put(None))
        try:
            yield from iter(updates.get, None)
        finally:
            task.stop()
        self._result = task.result()

    async def __aiter__(self) -> AsyncIterator[Update]:
        updates: asyncio.Queue[Update | None] = asyncio.Queue()
        task = asyncio.create_task(self._start(updates.put_nowait))
        task.add_done_callback(lambda _: updates.put_nowait(None))
        try:
            while update := await updates.get():
                yield update
        finally:
            task.cancel()
            await asyncio.wait([task])
        self._result = task.result()
