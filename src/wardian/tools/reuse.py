"""A handler is a function of its job and its host's replies, so while those stay the same it need not run again.

To find out, the reads that it made are made again, through the gate and in the same order. Today's permissions
therefore apply, and the journal is the one that the handler itself would have left, for a replay or a resume to follow.
"""

import time
from collections import deque
from collections.abc import Sequence
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from wardian.cache.work import WorkCache, hit_on, since
from wardian.gate.context import Context
from wardian.gate.reuse import reused, unrepeatable_if_strict, work_cache
from wardian.sandbox.job import Host, HostCall, HostReply, Job, Outcome, Problem

MOST_READ = 64 << 20
"""Bytes. Replies are held while they are checked, in case the handler has to run after all."""
_LOCAL_READS = {"fs-read": None, "compute": None, "skills": {"readSkillFile"}, "shared-state": {"get", "sizes"}}


class Read(Struct, frozen=True, array_like=True):
    """One batch of calls, and the hash of its replies."""

    calls: list[HostCall]
    digest: bytes


class Worked(Struct, frozen=True):
    reads: list[Read]
    outcome: Outcome


def _only_read(calls: Sequence[HostCall]) -> bool:
    """Nothing outside this machine counts: it has no validator that is cheaper or surer than asking again."""
    for call in calls:
        functions = _LOCAL_READS.get(call.module, ())
        if functions is not None and call.function not in functions:
            return False
    return True


class _Witness:
    """Stands between a handler and its host. `reads` is None once the handler has done more than read."""

    def __init__(self, ctx: Context, host: Host, room: int) -> None:
        self.reads: list[Read] | None = []
        self._ctx, self._host, self._room, self._read = ctx, host, room, 0
        self._ahead: deque[tuple[Sequence[HostCall], Sequence[HostReply]]] = deque()

    async def confirms(self, reads: list[Read]) -> bool:
        """Up to and including the first reply that differs, the handler would ask just what it asked before."""
        if not all(_only_read(read.calls) for read in reads):
            return False
        for read in reads:
            replies = await self._host(read.calls)
            self._ahead.append((read.calls, replies))
            if self._digest(replies) != read.digest:
                return False
        return True

    async def __call__(self, calls: Sequence[HostCall]) -> Sequence[HostReply]:
        if self._ahead and self._ahead[0][0] == list(calls):
            replies = self._ahead.popleft()[1]
        else:
            self._ahead.clear()
            replies = await self._host(calls)
        if self.reads is not None and _only_read(calls) and self._fits(calls, replies):
            self.reads.append(Read(list(calls), self._digest(replies)))
        else:
            self.reads = None
        return replies

    def _digest(self, replies: Sequence[HostReply]) -> bytes:
        parts = [(self._ctx.gate.log.digest(reply.data), reply.binary, reply.error) for reply in replies]
        return sha256(msgspec.msgpack.encode(parts)).digest()

    def _fits(self, calls: Sequence[HostCall], replies: Sequence[HostReply]) -> bool:
        try:
            self._room -= len(msgspec.msgpack.encode(calls))
        except (OverflowError, UnicodeError, RecursionError):  # JSON has values that MessagePack has not.
            return False
        self._read += sum(len(reply.data) for reply in replies)
        return self._room >= 0 and self._read <= MOST_READ


async def _essence(ctx: Context, job: Job) -> tuple[str, Job]:
    return await ctx.gate.pool.version(job.limits.engine), replace(job, seed=b"", now_ms=0)


async def run_handler(ctx: Context, job: Job, host: Host) -> Outcome:
    work, pool, user = work_cache(ctx), ctx.gate.pool, ctx.state.user
    if not isinstance(work, WorkCache):
        return await pool.run(user, job, host)
    key = work.key("computation", (await _essence(ctx, job), work.installation))
    witness = _Witness(ctx, host, work.policy.max_block_bytes)
    with unrepeatable_if_strict(ctx):
        block = await work.get(key, Worked)
        if block and await witness.confirms(block.value.reads):
            ctx.gate.log.append(hit_on(key, block))
            return block.value.outcome
        began = time.monotonic()
        outcome = await pool.run(user, job, witness)
        if outcome.steady and witness.reads is not None and not ctx.frame.writes:
            await work.put(key, Worked(witness.reads, outcome), since(began))
    return outcome


async def check_handler(ctx: Context, job: Job) -> list[Problem]:
    """Only a clean check is kept: one that fails may have run out of time."""

    async def check() -> bytes:
        return msgspec.json.encode(await ctx.gate.pool.check(ctx.state.user, job))

    found = await reused(ctx, "plan", await _essence(ctx, job), check, lambda problems: problems == b"[]")
    return msgspec.json.decode(found, type=list[Problem])
