"""Turning a session's commands into events, as its owner. Each is settled in the commit that holds its events."""

import msgspec

from wardian.core import events as ev
from wardian.core.failures import UsageError
from wardian.core.mail import Cancel, Decide, Late, Mail, Pause, Signal, Start
from wardian.gate.waits import unexpected
from wardian.runtime.settings import Settings
from wardian.store.log import Log
from wardian.store.mailbox import Letter
from wardian.tools.catalog import note_on
from wardian.tools.grants import enabling

MAX_SIGNALS = 1000
CANCELLED_IN_LINE = "The run was cancelled before it began."
_decoder: msgspec.json.Decoder[Mail] = msgspec.json.Decoder(Mail)
decode = _decoder.decode


async def read_commands(log: Log) -> list[tuple[Letter, Start]]:
    """Apply the commands for the current run. Requests for new runs have to wait their turn, so they are returned."""
    starts: list[tuple[Letter, Start]] = []
    letters = await log.inbox()
    for letter in letters:
        try:
            command = decode(letter.body)
        except msgspec.DecodeError as error:
            log.settle(letter.n, f"The command cannot be read: {error}.")
            continue
        if isinstance(command, Start):
            starts.append((letter, command))
            continue
        log.settle(letter.n, _apply(log, command))
        if isinstance(command, Cancel) and not (log.state.run and log.state.run.id == command.run):
            for queued in [each for each in starts if each[1].run == command.run]:
                log.settle(queued[0].n, CANCELLED_IN_LINE)
                starts.remove(queued)
    if len(starts) < len(letters):
        await log.commit(sync=True)
    return starts


def _apply(log: Log, command: Decide | Signal | Cancel | Pause | Late) -> str | None:
    """Returns the reason if it is refused."""
    run = log.state.unfinished
    if isinstance(command, Late):
        log.append(command.outcome)
        return None
    if run is None or run.id != command.run:
        moot = isinstance(command, Cancel) or command == Pause(command.run, False)
        return None if moot else f"Run {command.run} has finished."
    match command:
        case Decide():
            if run.stop or not run.wait or (run.wait.address, run.wait.subject) != (command.address, command.subject):
                return f"Run {run.id} no longer waits for that. `wardian runs show {run.id}` says how it stands."
            log.append(ev.WaitResolved(command.decision, command.text, command.by))
        case Signal():
            if len(run.signals) >= MAX_SIGNALS:
                return f"Run {run.id} has {MAX_SIGNALS} signals that it has not taken. Send more once it has."
            if refusal := unexpected(run.wait, command):
                return refusal
            log.append(ev.SignalReceived(command.key, command.payload))
        case Cancel() if not (run.stop and run.stop.status == "cancelled"):
            log.append(ev.StopRequested("cancelled", "The run was cancelled."))
        case Pause() if command.paused != run.paused:
            log.append(ev.RunPaused(command.paused))
    return None


def start(log: Log, user: str, command: Start) -> None:
    state, options = log.state, command.options
    if not state.user:
        log.append(ev.SessionCreated(user))
    if command.kind != "undo":
        if command.agent != state.agent:
            log.append(ev.AgentSet(command.agent))
        if options != state.options:
            log.append(ev.OptionsSet(options))
    grant(log, command.grant)
    numbered = enumerate(command.calls, state.holdings.last_call + 1)
    calls = tuple(msgspec.structs.replace(call, id=number) for number, call in numbered)
    note = "" if calls else note_on(state.holdings.plugins, command.offers)
    for data in command.data:
        log.put(data)
    log.append(ev.RunStarted(command.run, command.prompt, command.kind, calls, note, brief=command.brief))
    for event in command.recall:
        if not (isinstance(event, ev.SourceRead) and event.source in state.holdings.sources):
            log.append(event)


def take_over(log: Log, settings: Settings) -> None:
    """A run keeps the terms that it started with, but for who approves. An imported one needs a folder again."""
    state, run, old = log.state, log.state.unfinished, log.state.options
    if run is None or run.stop or run.paused:
        return
    if settings["sandbox"] not in (None, "auto", old.limits.engine):
        raise UsageError(f"Run {run.id} began in the {old.limits.engine} sandbox. Resume it without --sandbox.")
    new = msgspec.structs.replace(
        old,
        auto_approve=old.auto_approve or settings["auto_approve"],
        confirm_writes=old.confirm_writes or settings["confirm_writes"],
        base_dir=old.base_dir or settings["base_dir"],
    )
    if state.last_imported_call and new.base_dir != old.base_dir:
        grant(log, settings.folder())
    if new != old:
        log.append(ev.OptionsSet(new))
    if new.auto_approve and run.wait and run.wait.kind in ("approval", "question"):
        log.append(ev.WaitResolved("due"))  # Back to the gate, which knows what --auto-approve may not grant.


def grant(log: Log, folder: str | None) -> None:
    if folder:
        plugins = log.state.holdings.plugins
        for event in enabling(plugins, "fs-write", plugins.get("fs-write", {}) | {"baseDir": folder}):
            log.append(event)
