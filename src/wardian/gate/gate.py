"""The gate: journal, schema, permission, then the attempt; and whatever came of it goes into the journal."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from wardian.core.events import LateOutcome
from wardian.core.failures import Failure
from wardian.core.journal import Entry
from wardian.core.mail import Late
from wardian.core.options import WRITES
from wardian.core.values import encode, well_formed
from wardian.gate import rules
from wardian.gate.attempts import Attempts, checked_output
from wardian.gate.context import Abort, Context, Output, Suspend
from wardian.gate.orphans import Orphans
from wardian.gate.services import Services
from wardian.gate.tool import Tool, builtin
from wardian.sandbox.children import Children
from wardian.sandbox.pool import Pool
from wardian.store.late import report_late
from wardian.store.leases import Fenced
from wardian.store.log import Log
from wardian.store.store import now_ms

MAX_HOST_CALLS = 100_000
MAX_JOURNAL_BYTES = 1 << 30
CALLS_PER_RUN = 10
"""A run may journal as much as this many calls that each reach the two limits above."""
SHOWN_BYTES = 200
_canonical = msgspec.json.Encoder(order="sorted")


class Diverged(BaseException):
    """Code that is catching up with its journal asked for something else."""


async def _about(arguments: Any) -> dict[str, Any]:
    return {"arguments": arguments, "risk": "The pack asks for a review of this call, with all that it does."}


@builtin("read", approval=_about)
async def _reviewed(arguments: Any) -> None:
    pass


@dataclass
class Gate:
    """One session's gate. `tools` are the agent's own; `protected` are paths that no jail opens.

    `config` holds the user's settings, which never enter the log. `consult(system, text)` asks the run's model.
    When `replaying`, the journal answers everything and nothing is performed.
    """

    log: Log
    pool: Pool
    children: Children
    home: Path
    protected: tuple[str, ...]
    services: Services
    config: Mapping[str, Any]
    consult: Callable[[str, str], Awaitable[str]]
    tools: Mapping[str, Tool[..., Any]]
    context: Any = None
    replaying: bool = False
    leaving: bool = False
    writes_in_flight: int = 0
    failures_in_a_row: Counter[str] = field(default_factory=Counter)
    _orphans: Orphans | None = None

    async def invoke(self, ctx: Context, tool: Tool[..., Any], arguments: dict[str, Any]) -> Output:
        frame = ctx.frame
        self._count(ctx)
        if process := ctx.state.agent.process:
            ctx.cleared = rules.judge(ctx, process, tool, arguments)
            ctx.review = ctx.cleared.review if ctx.cleared else ctx.review
        if tool.effect == "composite":
            values = self._admit(tool, arguments)
            if ctx.review:
                await self._review(ctx, tool, values)
            output = checked_output(ctx, tool, await tool.run(ctx, values))
            rules.completed(ctx)
            return output

        text = _canonical.encode(arguments)
        fingerprint = sha256(tool.name.encode() + text).digest()[:16]
        shown = f"{tool.name}({text[:SHOWN_BYTES].decode(errors='ignore')}{'…' * (len(text) > SHOWN_BYTES)})"
        entry = frame.recorded.get(ctx.address)
        if entry and entry.fingerprint != fingerprint:
            raise Diverged(f"it called {shown} where it had called {entry.shown}")
        if entry and entry.done:
            del frame.recorded[ctx.address]
            frame.replayed += 1
            if entry.blob:
                entry.data = await self.log.get(entry.blob)
        elif self.replaying:
            raise Diverged(f"it called {shown}, which is not in the record")
        elif ctx.run.paused or ctx.run.halted or self.leaving:
            raise Suspend(None)
        else:
            kept = text if tool.effect in ("write", "idempotent") else b""
            entry = entry or Entry(ctx.address, tool.name, tool.effect, fingerprint, shown, now_ms(), arguments=kept)
            frame.recorded.pop(ctx.address, None)
            await self._settle(ctx, tool, arguments, entry)

        frame.now = max(frame.now, entry.at)
        frame.waited |= entry.effect == "wait"
        frame.journal_bytes += entry.size
        if entry.committed or entry.in_doubt:
            frame.writes.append(entry)
            frame.created += sum(change.creates for change in entry.changes if not entry.took)
        if entry.error is not None:
            raise Failure(entry.error)
        if not (entry.refused or entry.took):
            rules.completed(ctx)
        data, entry.data = entry.data, b""
        return Output(data, entry.binary)

    async def _review(self, ctx: Context, tool: Tool[..., Any], values: dict[str, Any]) -> None:
        """A composite has no entry of its own, so its review gets one."""
        child, shown = ctx.child(), msgspec.json.decode(encode(tool.shown(values)))
        child.review = ctx.review
        await self.invoke(child, replace(_reviewed, name=tool.name), {"arguments": shown})

    def _count(self, ctx: Context) -> None:
        frame, run = ctx.frame, ctx.run
        frame.host_calls += 1
        if frame.host_calls > MAX_HOST_CALLS or frame.journal_bytes > MAX_JOURNAL_BYTES:
            raise Abort(
                f"Host call limit: one call may make {MAX_HOST_CALLS:,} host calls and move "
                f"{MAX_JOURNAL_BYTES >> 20:,} MB. Make fewer, larger ones, or split the work."
            )
        spent = max(run.host_calls / MAX_HOST_CALLS, run.journal_bytes / MAX_JOURNAL_BYTES)
        if spent >= CALLS_PER_RUN:
            raise Abort(
                "Host call limit: this run's journal is full. Say what is left; the next request starts afresh."
            )

    def _admit(self, tool: Tool[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
        values = tool.check(arguments)
        if tool.plugin and tool.plugin not in self.log.state.holdings.usable:
            raise Failure(f"{tool.name} needs the {tool.plugin} plugin. Enable it with manage_plugin.")
        return values

    async def _settle(self, ctx: Context, tool: Tool[..., Any], arguments: dict[str, Any], entry: Entry) -> None:
        log = self.log
        ctx.began_at = entry.began_at
        orphans = await self._load_orphans(ctx) if tool.effect in WRITES else None
        self.writes_in_flight += tool.effect in WRITES
        try:
            values = self._admit(tool, arguments)
            await rules.check_links(ctx, tool, values)
            if orphans and not entry.attempts and (earlier := await orphans.take(ctx, tool, values, entry)):
                entry.took, entry.changes = earlier.address, earlier.changes
                output = Output(await log.get(earlier.blob) if earlier.blob else earlier.data, earlier.binary)
            else:
                output = await Attempts(ctx, tool, values, entry).run()
            entry.data, entry.binary, entry.refused, entry.fault = output.data, output.binary, output.refused, None
        except Failure as failure:
            entry.error = well_formed(str(failure))
        finally:
            self.writes_in_flight -= tool.effect in WRITES
        entry.done, entry.at = True, now_ms()
        if not entry.in_doubt:
            entry.changes = tuple(msgspec.structs.replace(change, head=b"") for change in entry.changes)
        entry.size += len(entry.data) + len(entry.shown) + len(entry.arguments)
        log.record(entry)
        if orphans:
            orphans.notice(entry)
        # A read that is lost is simply done again, so it can wait for the next commit.
        if tool.effect in WRITES or log.backlogged:
            try:
                await log.commit(sync=tool.effect == "write")  # Nothing could find out that outcome again.
            except Fenced:
                if tool.effect in WRITES and entry.attempts:
                    text = (
                        f"failed: {entry.error}"
                        if entry.error
                        else f"returned {entry.data[:SHOWN_BYTES].decode(errors='replace')}"
                    )
                    late = Late(ctx.run_id, LateOutcome(ctx.address, text))
                    await report_late(log.store.db.path, log.state.user, log.session, late)
                raise

    async def _load_orphans(self, ctx: Context) -> Orphans | None:
        failed = ctx.run.failed_calls
        if failed and not (self._orphans and self._orphans.failed_calls == set(failed)):
            writes = await self.log.store.journal(
                self.log.session, failed[0], ctx.frame.call.request.id, writes_only=True
            )
            self._orphans = Orphans(writes, failed)
        return self._orphans if failed else None
