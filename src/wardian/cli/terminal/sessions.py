"""Slash commands about sessions and their runs."""

import os
import re
import time
from typing import TYPE_CHECKING

import click

from wardian.cli import show
from wardian.cli.options import new_file
from wardian.cli.terminal.commands import command
from wardian.core.failures import UsageError
from wardian.core.messages import Usage
from wardian.core.result import Result

if TYPE_CHECKING:
    from wardian.cli.client import Client
    from wardian.cli.protocols import AnyRuns
    from wardian.cli.terminal.conversation import Conversation
    from wardian.store.store import RunInfo

LISTED = 15


def spent(usage: Usage, cost: float | None) -> str:
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    dollars = "" if cost is None else f" · ${cost:.{2 if cost >= 1 else 4}f}"
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{dollars}"


def _results(talk: "Conversation") -> list[Result]:
    found = [info for info in talk.runs() if info.kind != "undo"]

    async def results(runs: "AnyRuns") -> list[Result]:
        return [await runs.result(info.id) for info in reversed(found)]

    return talk.client.do(results)


def _last_request(talk: "Conversation") -> str:
    if not (found := talk.runs(requests=True)):
        raise UsageError("This session has had no request yet.")
    return found[0].id


def overview(client: "Client") -> "dict[str, tuple[RunInfo, RunInfo]]":
    """The first and last request of each, the latest first."""
    found: dict[str, tuple[RunInfo, RunInfo]] = {}
    for run in client.do(lambda runs: runs.listed(requests=True)):
        found[run.session] = run, found.get(run.session, (run, run))[1]
    return found


def summary(first: "RunInfo", last: "RunInfo") -> tuple[str, str]:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(last.updated / 1000))
    return when, f"{'' if last.finished else f'[{last.status}] '}{show.one_line(first.title, 80)}"


@command("/new")
def new(talk: "Conversation") -> None:
    """Start a new session, without this one's conversation or grants."""
    if model := talk.standing()[0]:
        talk.settings.chosen.setdefault("model", model)
    talk.switch(None)
    talk.say("This is a new session.")


@command("/clear")
def clear(talk: "Conversation") -> None:
    """Clear the screen, and start a new session."""
    click.clear()
    new(talk)


@command("/sessions", "[--all]", lambda _: ["--all"])
def sessions(talk: "Conversation", everything: str = "") -> None:
    """List the latest sessions."""
    rows = [
        (f"{'*' if name == talk.session else ' '} {name}", *summary(*ends))
        for name, ends in overview(talk.client).items()
    ]
    talk.table(rows if everything else rows[:LISTED])
    if rows[LISTED:] and not everything:
        talk.say(f"/sessions --all shows {len(rows) - LISTED} more.")


async def session_named(runs: "AnyRuns", name: str) -> str:
    """The start of an id will do, with or without `ses_`."""
    try:
        return await runs.session(name)
    except UsageError:
        if not re.fullmatch("[0-9a-f]{1,16}", name):
            raise
    return await runs.session(f"ses_{name}")


@command("/resume", "[ID]", lambda talk: list(overview(talk.client))[:LISTED])
def resume(talk: "Conversation", name: str = "") -> None:
    """Carry on this session's unfinished run, or go to another session: by default, the latest."""
    if not name and not (name := talk.session or "" if talk.unfinished() else ""):
        name = next((other for other in overview(talk.client) if other != talk.session), "")
        if not name:
            raise UsageError("There is no other session.")
    talk.switch(talk.client.do(lambda runs: session_named(runs, name)))
    talk.say(f"Resumed {talk.session}, with {talk.model()}.")
    if talk.unfinished():
        talk.carry(lambda runs: runs.resume(talk.session))
    elif requests := talk.runs(requests=True):
        talk.say(f"Last request: {show.one_line(requests[0].title, 200)}")


@command("/cancel")
def cancel(talk: "Conversation") -> None:
    """Give up a run that is waiting."""
    if not (run := talk.unfinished()):
        raise UsageError("No run is waiting.")
    talk.carry(lambda runs: runs.cancel(run.id))


@command("/undo", "[RUN]")
def undo(talk: "Conversation", run: str = "") -> None:
    """Put back what the last run that wrote something changed. Again goes further back."""
    if not (run or talk.session):
        raise UsageError("There is nothing to undo in this session.")
    target = run or talk.client.do(lambda runs: runs.last_writer(talk.session or ""))
    code = talk.client.view.result(talk.client.carry(lambda runs: runs.undo(target), lambda _: None))
    talk.failed = code or talk.failed


@command("/fork")
def fork(talk: "Conversation") -> None:
    """Go on in a copy of this session, and leave it as it is."""
    from wardian.runtime.records.fork import branch

    if not (origin := talk.session):
        raise UsageError("This session is still empty.")
    talk.session = talk.client.here(lambda runs: branch(runs, origin))
    talk.say(f"This is now {talk.session}. Files are not copied.\nTo go back: /resume {origin}")


@command("/export", "FILE.js [--force]")
def export(talk: "Conversation", file: str, force: str = "") -> None:
    """Write the last request's code as a script for `wardian exec`."""
    if file.startswith("--") or force not in ("", "--force"):
        raise UsageError("Write it as: /export FILE.js [--force]")
    run, path = _last_request(talk), os.path.realpath(os.path.expanduser(file))
    script = talk.client.do(lambda runs: runs.export(run))
    with new_file(path, bool(force)) as target:
        target.write(script.encode())
    talk.say(f"Wrote {path}")


@command("/tokens")
def tokens(talk: "Conversation") -> None:
    """Show this session's tokens and cost."""
    used = [result for result in _results(talk) if result.kind == "prompt"]

    async def costs(runs: "AnyRuns") -> list[float | None]:
        return [await runs.cost(result.run_id) for result in used]

    each = talk.client.do(costs)
    total = None if None in each else sum(filter(None, each))
    rows = [("session", spent(sum((result.usage for result in used), Usage()), total))]
    rows += [("last request", spent(used[-1].usage, each[-1]))] if used else []
    rows += [("cost", "unknown: no price is known for the model")] if total is None else []
    talk.table([*rows, ("context", f"about {talk.standing()[1]:,} tokens")])


def _files(talk: "Conversation") -> dict[str, str]:
    paths = dict.fromkeys(path for result in _results(talk) for path in result.files)
    return {str(number): path for number, path in enumerate(paths, 1)}


@command("/files")
def files(talk: "Conversation") -> None:
    """List the files that this session wrote."""
    talk.say("\n".join(f"{number}  {path}" for number, path in _files(talk).items()) or "There are none.")


@command("/open", "N")
def open_file(talk: "Conversation", number: str) -> None:
    """Open one of them in its application."""
    if not (path := _files(talk).get(number)):
        raise UsageError(f"There is no file {number}. /files numbers them.")
    if click.launch(path):
        raise UsageError(f"No application here opens {path}.")
    talk.say(f"Opened {path}")
