"""Blocking calls into async code, on a loop of our own. So they work where a loop is running already, as in Jupyter."""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from wardian.core.failures import UsageError
from wardian.runtime.resources import close_all

T = TypeVar("T")
_THREAD = "wardian"
_starting = threading.Lock()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD, daemon=True).start()
    return loop


@atexit.register
def _close() -> None:
    if _loop.cache_info().currsize:
        with suppress(TimeoutError, KeyboardInterrupt):
            asyncio.run_coroutine_threadsafe(close_all(), _loop()).result(10)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loop.cache_clear)


class Task(Future[T]):
    """Unlike the future of `run_coroutine_threadsafe`, it is done only when the work has wound down."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        super().__init__()
        if threading.current_thread().name == _THREAD:
            work.close()
            raise UsageError("An async tool cannot block on an agent. Use `await agent.arun(…)`.")
        with _starting:
            self._loop = _loop()
        self._loop.call_soon_threadsafe(self._begin, work)

    def _begin(self, work: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(work)
        self._task.add_done_callback(self._end)

    def _end(self, task: "asyncio.Task[T]") -> None:
        try:
            self.set_result(task.result())
        except BaseException as error:
            self.set_exception(error)

    def stop(self) -> None:
        """Cancel the work, and wait while it cleans up."""
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())
        self.exception()


def wait(work: Coroutine[Any, Any, T]) -> T:
    task = Task(work)
    try:
        return task.result()
    except KeyboardInterrupt:
        task.stop()
        raise
