"""One confined process of either engine: starting it, exchanging messages with it, measuring it and ending it."""

import asyncio
from collections.abc import Callable

from wardian.core.failures import WardianError
from wardian.sandbox import protocol
from wardian.sandbox.process import MB, Process
from wardian.sandbox.protocol import PREFIX
from wardian.sandbox.recipes import Recipe

_START_SECONDS = 120
_UNCOLLECTED_MB = 96
_BLOATED_MB = 128


class Ended(Exception):
    """The process has gone."""


class TooLarge(Exception):
    def __init__(self, size: int, *, is_result: bool) -> None:
        self.size = size
        self.is_result = is_result


class Worker(Process):
    """It starts at once, in the background."""

    def __init__(self, prepare: Callable[[], Recipe]) -> None:
        super().__init__()
        self._allowance = self._idle_rss = 0
        self._starting = asyncio.create_task(self._start(prepare))

    async def started(self) -> None:
        if reason := await asyncio.shield(self._starting):
            advice = "Run `wardian doctor` to see what this machine offers."
            raise WardianError(f"The sandbox could not start: {reason}. {advice}")

    async def _start(self, prepare: Callable[[], Recipe]) -> str | None:
        """Returns why it failed."""
        try:
            recipe = prepare()
            async with asyncio.timeout(_START_SECONDS):
                await self._spawn(recipe.command, recipe.environment)
                self.send(recipe.greeting)
                await self.receive()
        except (OSError, Ended, TooLarge, protocol.Breach) as error:
            status, stderr = await super().stop()
            if isinstance(error, TimeoutError):
                return f"no answer in {_START_SECONDS} s"
            return str(error) if isinstance(error, OSError) else stderr.strip()[-500:] or f"exit status {status}"
        except BaseException:
            self.kill()
            raise
        self._allowance, self._idle_rss = recipe.growth_mb * MB, self._resident()
        if recipe.limit_data:
            # V8's own limit leaves out ArrayBuffers. Refused memory, it collects garbage and tries again.
            self._limit_data(self._allowance, beyond_present=True)
        return None

    def send(self, header: bytes, body: bytes = b"") -> None:
        if len(body) < MB:
            self._write(protocol.frame(header, body))
        else:  # Joining them would copy it once more.
            self._write(PREFIX.pack(len(header), len(body)) + header)
            self._write(body)

    async def receive(self, most_result: int = 0) -> tuple[protocol.Message, bytes]:
        """Raises `Ended`, `TooLarge` or `protocol.Breach`."""
        try:
            header_size, body_size = PREFIX.unpack(await self._output.readexactly(PREFIX.size))
            if header_size > protocol.MAX_MESSAGE:
                raise TooLarge(header_size + body_size, is_result=False)
            message = protocol.decode(await self._output.readexactly(header_size))
            if isinstance(message, protocol.Done):
                if body_size > most_result:
                    raise TooLarge(body_size, is_result=True)
            elif header_size + body_size > protocol.MAX_MESSAGE:
                raise TooLarge(header_size + body_size, is_result=False)
            return message, await self._output.readexactly(body_size)
        except asyncio.IncompleteReadError as error:
            raise Ended from error

    def over_heap(self) -> bool:
        """The fallback where the kernel does not enforce the limit. It leaves room for buffers not yet collected."""
        return self._resident() - self._idle_rss > self._allowance + _UNCOLLECTED_MB * MB

    def bloated(self) -> bool:
        """V8 gives nothing back while it waits for a job, so a worker that has grown is better replaced."""
        return self._resident() - self._idle_rss > _BLOATED_MB * MB

    async def stop(self) -> tuple[int, str]:
        self.kill()
        await asyncio.wait([self._starting])
        return await super().stop()
