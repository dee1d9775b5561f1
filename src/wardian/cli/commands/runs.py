"""`wardian runs`. A run id may be cut short, as long as it names one run."""

from typing import TYPE_CHECKING

import click

from wardian.cli import show
from wardian.cli.options import client, new_file, parse_json, run_flags, store_flags
from wardian.core.failures import UsageError

if TYPE_CHECKING:
    from wardian.cli.protocols import AnyRuns

run_id = click.argument("run")


@click.group()
def runs() -> None:
    """Look at, steer, undo, replay, fork and export runs."""


@runs.command("list")
@click.option("--limit", type=click.IntRange(1, 2**31), help="Only the newest so many.")
@store_flags
def list_runs(limit: int | None) -> None:
    """Newest first."""
    cli = client()
    found = cli.do(lambda runs: runs.listed(limit=limit or 2**31))
    if cli.json:
        fields = ("agent", "kind", "status", "title", "started", "updated")
        rows = [{"run_id": r.id, "session_id": r.session} | {name: getattr(r, name) for name in fields} for r in found]
        show.out(show.as_json(rows))
        return
    for run in found:
        show.out(
            f"{run.id}  {run.session:20}  {show.clock(run.started)}  {run.status:11}  {show.one_line(run.title, 45)}"
        )


@runs.command("show")
@run_id
@store_flags
def show_run(run: str) -> None:
    """How a run stands, and what it did."""
    cli = client()

    async def describe(runs: "AnyRuns") -> None:
        info, result = await runs.find(run), await runs.result(run)
        if not cli.json:
            usage = f"{result.steps} steps, {result.usage.input_tokens:,} tokens in, {result.usage.output_tokens:,} out"
            show.out(f"{info.id} of {info.session}: {info.status}\n{show.clock(info.started)}, {usage}\n{info.title}\n")
            async for line in runs.events(info.id, derived=True):
                if text := _summary(line):
                    show.out(show.one_line(text, 160) if text[0] != " " else f"    {show.one_line(text, 156)}")
            show.out("")
        show.result(result, cli.json, kept=cli.kept(result))

    cli.do(describe)


def _summary(line: dict[str, object]) -> str:
    match line:
        case {"type": "model.call.completed", "message": {"calls": [*calls]}}:
            return "; ".join(f"> {call['name']} {call['arguments']}" for call in calls)
        case {"type": str(kind), "call": str(call), "tool": tool} if kind.startswith("effect.") and tool != "begin":
            return f" {call} {kind.removeprefix('effect.')} {line.get('error', '')}"
        case {"type": "tool.call.completed", "text": text}:
            return f"{'!' if line.get('failed') else '<'} {text}"
        case {"type": "recovery.strategy.selected", "strategy": strategy, "message": message}:
            return f"{strategy}: {message}"
        case {"type": "run.resumed"}:
            return "resumed"
        case {"type": "runtime.wait.resolved", "decision": decision} if decision != "due":
            return f"decided: {decision} {line.get('text', '')}"
        case {"type": "tool.call.late_result", "text": text}:
            return f"late outcome: {text}"
    return ""


@runs.command()
@run_id
@click.option("--trace", is_flag=True, help="Add the states and effects that follow from the events.")
@store_flags
def events(run: str, trace: bool) -> None:
    """A run's events, as JSON Lines."""

    async def print_events(runs: "AnyRuns") -> None:
        async for line in runs.events(run, trace):
            show.out(show.as_json(line))

    client().do(print_events)


@runs.command()
@run_id
@click.option("--once", is_flag=True, help="Only this call, even if the approval would last.")
@store_flags
def approve(run: str, once: bool) -> int:
    """Approve what a run waits for, and carry it on."""
    return client().report(lambda runs: runs.decide(run, "once" if once else "approve"))


@runs.command()
@run_id
@click.argument("reason", default="")
@store_flags
def deny(run: str, reason: str) -> int:
    """Fail the call that waits, and carry the run on. The model is told the reason."""
    return client().report(lambda runs: runs.decide(run, "deny", reason))


@runs.command()
@run_id
@click.argument("text")
@store_flags
def answer(run: str, text: str) -> int:
    """Answer the model's question."""
    return client().report(lambda runs: runs.decide(run, "answer", text))


@runs.command()
@run_id
@click.option("--done", is_flag=True, help="It did take effect. The call succeeds, with no data.")
@click.option("--retry", is_flag=True, help="It did not. Make the call again.")
@store_flags
def resolve(run: str, done: bool, retry: bool) -> int:
    """Settle a quarantine or a review."""
    if done == retry:
        raise UsageError("Give either --done or --retry.")
    return client().report(lambda runs: runs.decide(run, "done" if done else "retry"))


@runs.command()
@run_id
@click.argument("key")
@click.argument("payload", metavar="[JSON]", required=False)
@click.option("--idempotency-key", metavar="KEY", help="A signal sent again under this key counts once.")
@store_flags
def signal(run: str, key: str, payload: str | None, idempotency_key: str | None) -> int:
    """Send a run a signal."""
    value = parse_json(payload, "The payload")
    return client().report(lambda runs: runs.signal(run, key, value, idempotency_key))


@runs.command()
@run_id
@store_flags
def cancel(run: str) -> int:
    """Stop a run, in whichever process it is."""
    return client().report(lambda runs: runs.cancel(run))


@runs.command()
@run_id
@store_flags
def pause(run: str) -> int:
    """Hold a run before its next effect, until --resume."""
    return client().report(lambda runs: runs.pause(run))


@runs.command()
@run_id
@store_flags
def undo(run: str) -> int:
    """Put back what a run changed. Exits 1 if anything is left."""
    return client().report(lambda runs: runs.undo(run), lambda _: None)


@runs.command()
@run_id
@store_flags
def replay(run: str) -> int:
    """Run it again against its record, with no model and no effects. Exits 1 at a difference."""
    cli = client()
    done = cli.do(lambda runs: runs.replay(run))
    fields = {name: getattr(done, name) for name in ("run_id", "steps", "calls", "difference")}
    verdict = f"First difference: {done.difference}" if done.difference else "No difference."
    show.out(show.as_json(fields) if cli.json else f"Replayed {done.steps} steps and {done.calls} calls. {verdict}")
    return int(bool(done.difference))


@runs.command()
@run_id
@click.option("--step", type=click.IntRange(0), default=0, help="Keep this many of its steps. Default: 0.")
@click.option("--paused", is_flag=True, help="Leave the fork for --resume, so that you can look first.")
@run_flags
def fork(run: str, step: int, paused: bool) -> int:
    """Begin a new session from a step of a run."""
    cli = client()
    forked = cli.do(lambda runs: runs.fork(run, step, cli.settings.given.get("model")))
    for path in forked.files:
        show.note(f"Changed since that step: {path}")
    for call in forked.writes:
        show.note(f"Done since that step, and may be done again: {call}")
    return cli.report(lambda runs: runs.result(forked.run_id) if paused else runs.resume(forked.session_id))


@runs.command()
@run_id
@click.argument("file")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@store_flags
def export(run: str, file: str, force: bool) -> None:
    """Write the calls that succeeded as one script for `wardian exec`."""
    script = client().do(lambda runs: runs.export(run))
    with new_file(file, force) as target:
        target.write(script.encode())
