"""One of the model's calls, from its arguments to the events that end it."""

import asyncio
import base64
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from wardian.core import events as ev
from wardian.core.failures import Failure, suggest
from wardian.core.journal import FOLDER, Entry
from wardian.core.options import WRITES
from wardian.core.state import Call, output_path
from wardian.gate import files
from wardian.gate.context import Abort, CallFailure, Context, Frame, Output, Suspend
from wardian.gate.gate import Diverged, Gate
from wardian.gate.preview import pageable, preview
from wardian.gate.tool import Tool
from wardian.gate.upgrade import engine_change

LISTED_EFFECTS = 20
DIVERGED = "diverged"
Tools = Mapping[str, Tool[..., Any]]


def unwrap(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The call that is meant. Listed or not, any tool can be reached through `use_tool`."""
    if name == "use_tool":
        name, arguments = str(arguments.get("name")), arguments.get("arguments") or {}
        if not isinstance(arguments, dict):
            raise Failure("use_tool takes `arguments` as an object.")
    return name.replace(".", "_"), arguments


async def _open(gate: Gate, call: Call, fresh: bool) -> Context:
    log, call_id = gate.log, call.request.id
    entries = [] if fresh else await log.store.journal(log.session, call_id, call_id)
    frame = Frame(call, {entry.address: entry for entry in entries}, log.state.limits.host_ms / 1000)
    return Context(gate, frame, str(call_id))


async def _invoke(ctx: Context, tool: Tool[..., Any], arguments: dict[str, Any]) -> Output:
    """However the call ends, none of its writes outlives it."""
    try:
        return await ctx.gate.invoke(ctx, tool, arguments)
    except asyncio.CancelledError:
        for task in ctx.frame.under_way:
            task.cancel()
        raise
    finally:
        ctx.frame.ended = True
        await asyncio.gather(*ctx.frame.under_way, return_exceptions=True)


async def run_call(gate: Gate, call: Call, tools: Tools, fresh: bool) -> ev.Wait | None:
    """Run a call to its end, or as far as it can go; then it returns what it waits for, if that is news.

    A call that is not `fresh` has been started before, and catches up with its journal first.
    """
    ctx = await _open(gate, call, fresh)
    frame, request, tool = ctx.frame, call.request, None
    outcome: Output | dict[str, Any]
    try:
        if (answer := ctx.answer) and answer.subject == DIVERGED:
            frame.unrepeatable = True
            raise Abort("The code behaved differently when it was resumed, so it was stopped.")
        try:
            if request.problem:
                raise Failure(request.problem)
            name, arguments = unwrap(request.name, msgspec.json.decode(request.arguments))
            if (allowed := ctx.run.brief.tools) and name not in allowed:
                raise Failure(f"This run does not allow {name}. It allows: {', '.join(allowed)}.")
            if not (tool := tools.get(name)):
                raise Failure(f"There is no tool {name!r}. {suggest(name, tools)}")
            outcome = await _invoke(ctx, tool, arguments)
            own = ctx.run.kind == "exec" and any(each.name == name for each in ctx.state.agent.tools)
            if ctx.run.kind == "exec" and not outcome.binary and (own or not outcome.data.startswith(b"{")):
                outcome = Output.of({"result": outcome.value})  # Its text becomes the run's result.
        except Failure as failure:
            outcome = {"error": str(failure), **(failure.fields if isinstance(failure, CallFailure) else {})}
        for entry in frame.recorded.values():
            if entry.effect in WRITES and not frame.unrepeatable:
                raise Diverged(f"it ended without calling {entry.shown}")
    except Suspend as suspended:
        return suspended.wait
    except Abort as aborted:
        outcome = {"error": str(aborted)}
    except Diverged as difference:
        why = f"{difference}{await engine_change(ctx)}"
        if gate.replaying:
            raise Diverged(why) from None
        message = f"The resumed code does not follow its record: {why}. Resolving this fails the call."
        return ev.Wait("quarantine", message, ctx.address, DIVERGED, {"tool": request.name})
    _finish(ctx, outcome, bool(tool and tool.success_key))
    return None


async def abandon(gate: Gate, call: Call) -> None:
    """Only a call that is known to have done nothing is described as not run."""
    ctx = await _open(gate, call, fresh=not call.started)
    wait, reason = ctx.run.wait, ctx.run.halted or ""
    unapproved = wait is not None and wait.kind == "approval" and wait.address == ctx.address
    ran = call.started and not unapproved
    ctx.frame.unrepeatable = True
    text = "The call was interrupted and may have had effects." if ran else "The call was not run."
    _finish(ctx, {"error": f"{text} {reason}"}, success_key=False)


def _listed(entries: Iterable[Entry]) -> list[str]:
    shown = [entry.shown for entry in entries]
    more = len(shown) - LISTED_EFFECTS
    return [*shown[:LISTED_EFFECTS], f"and {more:,} more"] if more > 0 else shown


def _reports_failure(outcome: Output) -> bool:
    """Code that catches its own error and says so is fixed and run again, just like code that throws."""
    match outcome.value:
        case {"result": {"ok": False} | {"success": False}}:
            return True
        case {"result": {"error": trouble}} | {"exitCode": trouble}:
            return bool(trouble)
    return False


def _finish(ctx: Context, outcome: Output | dict[str, Any], success_key: bool) -> None:
    """`outcome` is a dict if the call failed."""
    frame, log = ctx.frame, ctx.gate.log
    failed = isinstance(outcome, dict)
    unreached = [entry for entry in frame.recorded.values() if entry.committed or entry.in_doubt]
    for entry in unreached if not ctx.gate.replaying else ():
        if entry.in_doubt:
            files.tidy(entry.changes, Context(ctx.gate, frame, entry.address).idempotency_key)
    # In the order of asking, which a replay shares, and not of finishing.
    writes = sorted(frame.writes + unreached, key=lambda entry: [*map(int, entry.address.split("."))])
    done = [entry for entry in writes if entry.committed]
    gave_up = isinstance(outcome, Output) and bool(done) and frame.host_calls > 1 and _reports_failure(outcome)

    notes: dict[str, Any] = {
        "committed": (failed or gave_up) and _listed(done),
        "mayHaveHappened": _listed(entry for entry in writes if entry.in_doubt),
        "notRepeated": not failed and _listed(entry for entry in done if entry.took),
    }
    notes = {key: value for key, value in notes.items() if value}
    if "committed" in notes:
        notes["note"] = (
            "If fixed code makes an identical write or append, it gets the earlier result and is not repeated."
        )
    if success_key:
        notes["success"] = not failed

    text, whole = _render(ctx, outcome, notes)
    changes = [] if failed else [*frame.changes, *_shared_changes(ctx)]
    for change in changes:
        log.append(change)
    left = {change.path: change.after for entry in done for change in entry.changes}
    log.append(
        ev.CallFinished(
            frame.call.request.id,
            text,
            failed,
            frame.unrepeatable,
            whole,
            files=tuple(path for path, after in left.items() if after not in (None, FOLDER)),
            created=frame.created,
            gave_up=gave_up,
            progress=bool(done or frame.waited or changes),
            host_calls=max(0, frame.host_calls - 1),
            journal_bytes=frame.journal_bytes + sum(entry.size for entry in frame.recorded.values()),
            verdicts=tuple(msgspec.structs.replace(each, completed=n) for each, n in frame.verdicts.items()),
        )
    )


def _shared_changes(ctx: Context) -> list[ev.SharedStateSet]:
    before, after = ctx.state.holdings.shared, ctx.frame.shared
    if after is None:
        return []
    values: dict[str, ev.Blob | None] = {key: None for key in before if key not in after}
    for key, value in after.items():
        if isinstance(value, bytes) and (blob := ctx.gate.log.put(value)) != before.get(key):
            values[key] = blob
    return [ev.SharedStateSet(values)] if values else []


def _render(ctx: Context, outcome: Output | dict[str, Any], notes: dict[str, Any]) -> tuple[str, ev.Blob | None]:
    if isinstance(outcome, Output) and outcome.binary:
        outcome = Output.of({"base64": base64.b64encode(outcome.data).decode()})
    if isinstance(outcome, dict) or notes:
        value = outcome if isinstance(outcome, dict) else outcome.value
        outcome = Output.of((value if isinstance(value, dict) else {"result": value}) | notes)
    limit = ctx.state.options.output_threshold
    limit = min(limit, (ctx.cleared and ctx.cleared.capability.max_shown_bytes) or limit)
    if len(outcome.data) <= limit or ctx.run.kind != "prompt":
        return outcome.value if outcome.data.startswith(b'"') else outcome.data.decode(), None
    value = outcome.value
    lines = pageable(value, limit)
    whole = ctx.gate.log.put("\n".join(lines).encode())
    return preview(value, output_path(ctx.frame.call.request.id), len(lines), limit), whole
