"""A pool of confined workers, for both engines."""

import hashlib
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from wardian.core.limits import Engine, Limits
from wardian.sandbox.growth import SMALL_HEAP_MB, Outgrown, Recording
from wardian.sandbox.job import Host, Job, Outcome, Problem
from wardian.sandbox.process import Stock

if TYPE_CHECKING:
    from wardian.sandbox.worker import Worker

MAX_BUSY = 32
MAX_DEPTH = 8
MAX_IDLE = 8

_Key = tuple[str, Engine, int, int]


class Pool:
    """Workers hold no session state. One serves a single user, engine and size of memory, and one job at a time."""

    def __init__(self, home: Path) -> None:
        self._cache = home.absolute() / "cache" / "deno"
        self._workers: Stock[Worker] = Stock(MAX_BUSY, MAX_IDLE)

    def warm(self, user: str, limits: Limits) -> None:
        """Starts a worker in the background, unless one is idle or already starting."""
        key, _ = _keys(user, limits)
        self._workers.shelve(key, self._take(key))

    async def run(self, user: str, job: Job, host: Host) -> Outcome:
        if len(job.event) > job.limits.input_kb * 1024:
            from wardian.sandbox import explain

            return Outcome(error=explain.input_limit(len(job.event), job.limits))
        outcome, _ = await self._execute(user, job, host)
        return outcome

    async def check(self, user: str, job: Job) -> list[Problem]:
        """What would stop the code from starting. None of it is run."""
        outcome, problem = await self._execute(user, job, None)
        return [problem or Problem("compatibility", outcome.error)] if outcome.error else []

    async def version(self, engine: Engine) -> str:
        return _version(engine)

    async def close(self) -> None:
        """Ends every worker. A job in progress fails."""
        await self._workers.close()

    async def _execute(self, user: str, job: Job, host: Host | None) -> tuple[Outcome, Problem | None]:
        if self._workers.depth.get() >= MAX_DEPTH:
            error = f"Runtime error: handlers are nested {MAX_DEPTH} deep through host calls, which is the limit."
            return Outcome(error=error), None
        first, full = _keys(user, job.limits)
        async with self._workers.turn(user):
            if first == full:
                return await self._attempt(full, job, host, keep=True)
            recording = Recording(host) if host else None
            with suppress(Outgrown):
                recorder = recording.record if recording else None
                outcome, problem = await self._attempt(first, job, recorder, keep=True)
                if not (outcome.error or "").startswith("Memory error"):
                    return outcome, problem
            return await self._attempt(full, job, recording.replay if recording else None, keep=False)

    async def _attempt(self, key: _Key, job: Job, host: Host | None, *, keep: bool) -> tuple[Outcome, Problem | None]:
        from wardian.sandbox.execution import Execution
        from wardian.sandbox.microvm.intl import Localizer

        async def beside(other: Job, its_host: Host) -> Outcome:
            return (await self._attempt(_keys(key[0], other.limits)[1], other, its_host, keep=True))[0]

        worker = self._take(key)
        reusable = False
        try:
            await worker.started()
            execution = Execution(worker, job, host, Localizer(job, beside))
            outcome = await execution.outcome()
            reusable = keep and worker.alive and not outcome.exhausted and not worker.bloated()
            return outcome, execution.problem
        finally:
            if reusable:
                self._workers.shelve(key, worker)
            else:
                self._workers.discard(worker)

    def _take(self, key: _Key) -> "Worker":
        return self._workers.take(key, partial(self._start, *key[1:]))

    def _start(self, engine: Engine, heap_mb: int, scratch_mb: int) -> "Worker":
        from wardian.sandbox import recipes
        from wardian.sandbox.worker import Worker

        if engine == "microvm":
            return Worker(partial(recipes.microvm, heap_mb, scratch_mb))
        return Worker(partial(recipes.deno, heap_mb, self._cache))


def _keys(user: str, limits: Limits) -> tuple[_Key, _Key]:
    """The worker that a job starts on, and the one that has all its memory."""
    first_mb = min(limits.heap_mb, SMALL_HEAP_MB) if limits.engine == "microvm" else limits.heap_mb
    return (user, limits.engine, first_mb, limits.scratch_mb), (user, limits.engine, limits.heap_mb, limits.scratch_mb)


@cache
def _version(engine: Engine) -> str:
    from importlib.metadata import version

    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.js")):
        digest.update(path.name.encode() + b"\0" + path.read_bytes())
    package = "hyperlight-sandbox" if engine == "microvm" else "deno"
    return f"{engine} {package}-{version(package)} guest-{digest.hexdigest()[:12]}"
