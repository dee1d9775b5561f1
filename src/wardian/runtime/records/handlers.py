"""What a recorded case's handlers did, so that replaying it seldom needs the sandbox.

A handler is a function of its job and its host's replies. While the job is the same, its calls are put to the gate as
recorded, under today's rules. At the first reply that differs, the code really runs.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from wardian.core.values import encode
from wardian.sandbox.growth import Recording
from wardian.sandbox.job import Host, HostCall, HostReply, Job, Outcome
from wardian.sandbox.pool import Pool

MOST_BYTES = 64 << 10
"""Of one handler's calls and replies. A larger one is run every time, and does not swell the file."""


class Handled(Struct, frozen=True, omit_defaults=True):
    """`job` is a hash, which covers the engine's version. Each batch of `calls` has the hash of its replies."""

    job: str
    calls: list[tuple[list[HostCall], str]]
    result: str
    console: tuple[str, ...] = ()


def _digest(value: Any) -> str:
    return sha256(encode(value)).hexdigest()[:32]


class Handlers:
    """Stands in for the pool. With `learning`, the code always runs, and what it did joins `known`."""

    def __init__(self, pool: Pool, known: Sequence[Handled], learning: bool) -> None:
        self.known = {each.job: each for each in known}
        self.version, self.check = pool.version, pool.check
        self._pool, self._learning = pool, learning

    async def run(self, user: str, job: Job, host: Host) -> Outcome:
        key = _digest([await self.version(job.limits.engine), job])
        if self._learning:
            return await self._learn(key, user, job, host)
        answered = Recording(host)
        if before := self.known.get(key):
            for calls, replies in before.calls:
                if _digest(await answered.record(calls)) != replies:
                    break
            else:
                return Outcome(before.result.encode(), console=before.console)
        return await self._pool.run(user, job, answered.replay)

    async def _learn(self, key: str, user: str, job: Job, host: Host) -> Outcome:
        batches: list[tuple[list[HostCall], str]] = []
        size = 0

        async def noting(calls: Sequence[HostCall]) -> Sequence[HostReply]:
            nonlocal size
            asked = encode(calls)
            stored = msgspec.json.decode(asked, type=list[HostCall])
            size += len(asked) if stored == list(calls) else MOST_BYTES  # Bytes would come back as text.
            replies = await host(calls)
            size += sum(len(reply.data) for reply in replies)
            if size < MOST_BYTES:
                batches.append((stored, _digest(replies)))
            return replies

        outcome = await self._pool.run(user, job, noting)
        if outcome.error is None and size + len(outcome.result) < MOST_BYTES:
            self.known[key] = Handled(key, batches, outcome.result.decode(), outcome.console)
        return outcome
