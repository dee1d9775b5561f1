"""Timers and signals. They wait in the log, not in a process."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from wardian.core.events import SignalTaken, Wait
from wardian.core.failures import Failure
from wardian.core.mail import Signal
from wardian.core.schemas import misfit, validator_for
from wardian.core.values import encode
from wardian.gate.context import Context, Suspend
from wardian.gate.tool import builtin
from wardian.store.store import now_ms

IN_PLACE_MS = 2000
"""A shorter wait keeps its sandbox, since catching up again would cost more than it frees."""
Duration = Annotated[float, Meta(ge=0, le=100 * 365 * 86_400_000)]


def iso(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


async def wait_until(ctx: Context, due: int, reason: str) -> None:
    left = due - now_ms()
    if left > IN_PLACE_MS:
        raise Suspend(Wait("timer", f"{reason} until {iso(due)}.", ctx.address, due=due))
    if left > 0:
        await asyncio.sleep(left / 1000)
        ctx.frame.slept += left / 1000


@builtin("wait")
async def sleep(ctx: Context, ms: Duration) -> None:
    await wait_until(ctx, ctx.began_at + round(ms), "Sleeping")


class SignalOptions(Struct, rename="camel", forbid_unknown_fields=True):
    timeout_ms: Duration | None = None
    expected_schema: dict[str, Any] | None = None


@builtin("wait", "waitForSignal")
async def wait_for_signal(ctx: Context, key: str, options: SignalOptions | None = None) -> Any:
    options, passed_over = options or SignalOptions(), ""
    if schema := options.expected_schema:
        validator_for(schema)
    for received in [each for each in ctx.run.signals if each.key == key]:
        ctx.gate.log.append(SignalTaken(key))
        if not (problem := _misfit(schema, received.payload)):
            return received.payload
        passed_over = f" One that came early did not fit: {problem}."
    due = None if options.timeout_ms is None else ctx.began_at + round(options.timeout_ms)
    if due is not None and now_ms() >= due:
        raise Failure(f"No signal {key!r} came by {iso(due)}.{passed_over}")
    detail = {"expectedSchema": schema} if schema else {}
    raise Suspend(Wait("signal", f"Waiting for the signal {key!r}.{passed_over}", ctx.address, key, detail, due))


def _misfit(schema: dict[str, Any] | None, payload: Any) -> str:
    return misfit(encode(schema).decode(), payload) if schema else ""


def unexpected(wait: Wait | None, sent: Signal) -> str:
    """Why the open wait turns a signal away, if it does."""
    schema = wait.detail.get("expectedSchema") if wait and (wait.kind, wait.subject) == ("signal", sent.key) else None
    problem = _misfit(schema, sent.payload)
    return problem and f"The signal {sent.key!r} does not fit the schema that run {sent.run} expects: {problem}."


@builtin("idempotent")
async def signal(ctx: Context, run_id: str, key: str, payload: Any = None) -> None:
    store = ctx.gate.log.store
    found = await store.runs("id = ? AND user_id = ?", run_id, ctx.state.user)
    if not found or found[0].finished:
        raise Failure(f"There is no unfinished run {run_id!r}.")
    async with store.db.transaction():
        await store.mail.post(
            found[0].session, "in", msgspec.json.encode(Signal(run_id, key, payload)), ctx.idempotency_key
        )
