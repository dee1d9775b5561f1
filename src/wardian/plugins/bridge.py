"""Host calls from sandboxed code: each becomes a call through the gate."""

import asyncio
import time
from collections.abc import Sequence

from wardian.core.failures import Failure
from wardian.core.options import WRITES
from wardian.gate import waits
from wardian.gate.attempts import NO_DATA, OK
from wardian.gate.context import Abort, Context, Output
from wardian.plugins import shared_state, skill_files, utilities
from wardian.plugins.catalog import Modules, granted_modules
from wardian.sandbox.job import HostCall, HostReply

BATCH_WIDTH = 32
_INTERNAL = {
    module: {function.name: function for function in functions}
    for module, functions in (
        ("compute", (utilities.compute,)),
        ("runtime", (waits.sleep, waits.wait_for_signal, waits.signal)),
        ("shared-state", shared_state.FUNCTIONS),
    )
}


def host_modules(ctx: Context) -> Modules:
    """The `host:` modules that code can import now."""
    tools = {"tools": ctx.gate.tools} if ctx.gate.tools else {}
    return {"skills": skill_files.FUNCTIONS, **granted_modules(ctx.state.holdings.usable), **tools}


class Bridge:
    """`failed_writes` holds errors that were returned, not thrown: code tends not to look at them."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._modules = {**host_modules(ctx), **_INTERNAL}
        self.failed_writes: list[str] = []

    async def __call__(self, calls: Sequence[HostCall]) -> list[HostReply]:
        frame = self._ctx.frame
        if frame.host_seconds <= 0:
            frame.unrepeatable = True
            limit = self._ctx.state.options.limits.host_ms
            raise Abort(f"Execution timed out: host calls took over {limit} ms in all. Raise --host-timeout.")
        began, slept, replayed = time.monotonic(), frame.slept, frame.replayed
        work = [(self._ctx.child(), call) for call in calls]
        outcomes = [await self._answer(*work[0])] if len(work) == 1 else await self._batch(work)
        caught_up = frame.replayed > replayed
        if not caught_up:
            frame.host_seconds -= max(0, time.monotonic() - began - (frame.slept - slept))
        return [
            HostReply(error=outcome, now_ms=frame.now, replayed=caught_up)
            if isinstance(outcome, str)
            else HostReply(outcome.data, outcome.binary, None, frame.now, caught_up)
            for outcome in outcomes
        ]

    async def _batch(self, work: list[tuple[Context, HostCall]]) -> list[Output | str]:
        """If one item has to stop the handler, no more are begun, and those under way are left to finish."""
        outcomes: dict[int, Output | str] = {}
        stops: dict[int, BaseException] = {}
        queue = iter(enumerate(work))

        async def lane() -> None:
            while not stops and (item := next(queue, None)):
                try:
                    outcomes[item[0]] = await self._answer(*item[1])
                except asyncio.CancelledError:
                    raise
                except BaseException as stop:
                    stops[item[0]] = stop

        async with asyncio.TaskGroup() as lanes:
            for _ in work[:BATCH_WIDTH]:
                lanes.create_task(lane())
        if stops:
            raise stops[min(stops)]
        return [outcomes[index] for index in range(len(work))]

    async def _answer(self, ctx: Context, call: HostCall) -> Output | str:
        """The result, or the message to throw."""
        tool = self._modules.get(call.module, {}).get(call.function)
        if tool is None:
            return f"host:{call.module} has no function {call.function}."
        try:
            output = await ctx.gate.invoke(ctx, tool, tool.bind(call.args))
            # After `resolve --done`, code that checks `.ok` or `.error` must see a success, and not throw on null.
            return OK if tool.returns_errors and tool.effect in WRITES and output == NO_DATA else output
        except Failure as failure:
            if not tool.returns_errors:
                return str(failure)
            if (tool.effect in WRITES or tool.writes_within) and len(self.failed_writes) < 5:
                self.failed_writes.append(f"{tool.name}: {failure}")
            return Output.of(tool.error_value(str(failure)))
