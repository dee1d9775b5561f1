"""A long-lived confined process, seen from its parent, and a stock of them to reuse."""

import asyncio
import os
import sys
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Hashable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from wardian.core.places import OWNER

if TYPE_CHECKING:
    import psutil

MB = 1 << 20
_STDERR_KEPT = 4096
"""Bytes at each end: V8 names a fatal error before its trace, and Python after."""


class Process(asyncio.SubprocessProtocol):
    """It needs no task, so it can still be stopped after a loop that is shutting down has cancelled them all."""

    def __init__(self) -> None:
        self._output = asyncio.StreamReader(MB)
        self._transport: asyncio.SubprocessTransport | None = None
        self._meter: psutil.Process | None = None
        self._stderr = b""
        self._killed = False
        self._ended = asyncio.Event()
        self._starter = threading.current_thread()

    async def _spawn(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        """Raises OSError."""
        spawning = asyncio.create_task(
            asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *command,
                env=environment,
                cwd=os.path.dirname(__file__),
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
        )
        try:
            await asyncio.wait([spawning])
        finally:
            # A loop that shuts down cancels the task that connects the pipes, and asyncio then waits for them for ever.
            while spawning.cancel():
                await asyncio.wait([spawning], timeout=0.1)
        spawning.result()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        import psutil

        self._transport = cast("asyncio.SubprocessTransport", transport)
        self._input = cast("asyncio.WriteTransport", self._transport.get_pipe_transport(0))
        self._output_pipe = cast("asyncio.ReadTransport", self._transport.get_pipe_transport(1))
        self._output.set_transport(self._output_pipe)
        self._gone = psutil.Error
        with suppress(self._gone):
            self._meter = psutil.Process(self._transport.get_pid())
        if self._killed:
            self._killed = False
            self.kill()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self._output.feed_data(data)
        else:
            said = self._stderr + data
            self._stderr = said[:_STDERR_KEPT] + said[_STDERR_KEPT:][-_STDERR_KEPT:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._output.feed_eof()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._transport:
            self._transport.close()
        self._ended.set()

    @property
    def alive(self) -> bool:
        """Or still to start."""
        exited = self._transport is not None and self._transport.get_returncode() is not None
        return not (self._killed or exited or self._output.at_eof())

    def survived(self) -> bool:
        """Linux kills it when the thread that started it ends, which the event loop may not yet have seen."""
        return self.alive and self._starter.is_alive()

    def _write(self, data: bytes) -> None:
        if self.alive:
            self._input.write(data)

    def cpu_seconds(self) -> float:
        """Zero once the process has gone."""
        if self._meter:
            with suppress(self._gone):
                return sum(self._meter.cpu_times()[:2])
        return 0.0

    def _resident(self) -> int:
        if self._meter:
            with suppress(self._gone):
                return self._meter.memory_info().rss
        return 0

    def _limit_data(self, most: int, *, beyond_present: bool = False) -> None:
        """Has the kernel refuse more memory, where it can."""
        if sys.platform == "linux" and self._meter:
            from resource import RLIMIT_DATA

            with suppress(self._gone):
                most += self._meter.memory_info().data if beyond_present else 0
                self._meter.rlimit(RLIMIT_DATA, (most, most))

    def kill(self) -> None:
        """What the process had already sent can still be received."""
        if not self._killed and self._transport and self._transport.get_returncode() is None:
            # Not the transport's kill, which may reap the child behind the back of asyncio's watcher.
            with suppress(OSError):
                os.kill(self._transport.get_pid(), 9)
        self._killed = True

    async def stop(self) -> tuple[int, str]:
        """Ends the process, and returns its exit status and what it wrote to standard error."""
        self.kill()
        if not self._transport:
            return 0, ""
        self._input.close()
        self._output_pipe.close()
        await self._ended.wait()
        return self._transport.get_returncode() or 0, self._stderr.decode(errors="replace")


P = TypeVar("P", bound=Process)


class Stock(Generic[P]):
    """Processes with the same key stand in for each other. `depth` counts the turns that the caller is inside."""

    def __init__(self, most_busy: int, most_idle: int) -> None:
        self.depth = ContextVar("depth", default=0)
        self._most_idle = most_idle
        self._all: set[P] = set()
        self._idle: dict[P, Hashable] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._slots: defaultdict[int, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(most_busy))
        share = max(1, most_busy // 4)
        self._shares: defaultdict[Hashable, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(share))

    @asynccontextmanager
    async def turn(self, user: str) -> AsyncIterator[None]:
        """Work that a host call starts has its own quota, or its parents could starve it. A server's user gets a
        quarter of the turns at most.
        """
        depth = self.depth.get()
        async with nullcontext() if user == OWNER else self._shares[user, depth], self._slots[depth]:
            token = self.depth.set(depth + 1)
            try:
                yield
            finally:
                self.depth.reset(token)

    def take(self, key: Hashable, make: Callable[[], P]) -> P:
        for process in [process for process in reversed(self._idle) if self._idle[process] == key]:
            del self._idle[process]
            if process.survived():
                return process
            self.discard(process)
        self._all.add(process := make())
        return process

    def has_idle(self, key: Hashable) -> bool:
        return key in self._idle.values()

    def shelve(self, key: Hashable, process: P) -> None:
        self._idle[process] = key
        if len(self._idle) > self._most_idle:
            self.discard(next(iter(self._idle)))

    def discard(self, process: P) -> None:
        self._idle.pop(process, None)
        process.kill()
        task = asyncio.create_task(self._stop(process))
        self._stopping.add(task)
        task.add_done_callback(self._stopping.discard)

    async def close(self) -> None:
        for process in self._all:
            self.discard(process)
        if self._stopping:
            await asyncio.wait(self._stopping)

    async def _stop(self, process: P) -> None:
        await process.stop()
        self._all.discard(process)
