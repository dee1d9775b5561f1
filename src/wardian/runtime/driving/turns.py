"""Posting a command to a session, and, apart from that, carrying out what has been posted."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from wardian.core import events as ev
from wardian.core.failures import StoreError, UsageError
from wardian.core.mail import Mail, Start
from wardian.core.state import State
from wardian.runtime.driving import inbox, outbox
from wardian.runtime.driving.driver import Driver
from wardian.runtime.updates import relay
from wardian.store.log import Log, own
from wardian.store.store import END, Store

if TYPE_CHECKING:
    from wardian.runtime.runs import Runs

MAX_QUEUED = 100
LOOK_AGAIN_SECONDS = 0.25
"""An owner that dies says nothing, so whoever waits for one looks this often."""
KEY_REUSED = "That idempotency key belongs to another request. Use a new key."
_STILL_QUEUED = "SELECT (SELECT count(*) FROM runs WHERE id = ?) FROM mail WHERE n = ? AND state = 'queued'"


class Conflict(UsageError):
    """The command is sound, but the run or session is in no state to take it."""


def taken(session: str) -> str:
    return f"The session id {session!r} is taken. Choose another."


async def changed(event: asyncio.Event, seconds: float) -> bool:
    """Wait for it to be set, and clear it. False if the time ran out first."""
    if not event.is_set():  # A stream waits here for every token, and `asyncio.timeout` costs twice as much.
        timer = asyncio.get_running_loop().call_later(seconds, _nudge, event)
        try:
            await event.wait()
        finally:
            timer.cancel()
    happened = event.is_set()
    event.clear()
    return happened


def _nudge(event: asyncio.Event) -> None:
    """Wake whoever waits, and leave it as it is."""
    if not event.is_set():
        event.set()
        event.clear()


async def post(runs: "Runs", session: str, command: Mail, key: str | None = None) -> int:
    """The letter's number. One that is handed over outlives this process; a start then has its run's id for a key."""
    db, mail, body = runs.store.db, runs.store.mail, msgspec.json.encode(command)
    kept, starts = runs.hand_over is not None, isinstance(command, Start)
    async with db.transaction(sync=isinstance(command, Start) and command.patient):
        if starts:
            await _make_room(runs, session)
        number = await mail.post(session, "in", body, command.run if kept and starts else key, kept=kept)
    for letter in await mail.letters("n = ?", number) if key else ():
        if _request(inbox.decode(letter.body)) != _request(command):
            raise Conflict(KEY_REUSED)
    return number


async def _make_room(runs: "Runs", session: str) -> None:
    """The update locks the row, so that nobody can drop it as unused."""
    sql = """
        INSERT INTO sessions (id, user_id) VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET head = sessions.head
        RETURNING user_id, (SELECT count(*) FROM mail WHERE session = ? AND box = 'in' AND state = 'queued')
    """
    ((user, queued),) = await runs.store.db.rows(sql, session, runs.user, session)
    if user != runs.user:
        raise Conflict(taken(session))
    if runs.hand_over and queued >= MAX_QUEUED:
        raise Conflict(f"Session {session} has {MAX_QUEUED} requests in line. Send more once it has taken some.")


def _request(command: Mail | ev.RunStarted) -> object:
    """What must be the same when a request is repeated."""
    if isinstance(command, Start | ev.RunStarted):
        brief = command.brief or ev.Brief()
        return command.prompt, [(call.name, call.arguments) for call in command.calls], brief.files, brief.images
    return command


async def clash(store: Store, session: str, command: Start) -> str | None:
    """An idempotency key that has been used stands for the same request, or for none."""
    for info in await store.runs("id = ?", command.run):
        async for stored in store.events(info.session, info.first_seq - 1, info.first_seq + 1):
            assert isinstance(stored.event, ev.RunStarted)
            if info.session != session or _request(stored.event) != _request(command):
                return f"That idempotency key belongs to another request, run {info.id}. Use a new key."
    elsewhere = await store.mail.letters("key = ? AND state = 'queued' AND session != ?", command.run, session)
    return KEY_REUSED if elsewhere else None


async def settled(store: Store, letter: int | None) -> bool:
    """Raises the reason if it was refused."""
    for found in await store.mail.letters("n = ?", letter) if letter else ():
        if found.state == "dead":
            raise Conflict(found.note or "")
        return found.state == "done"
    return True


async def carry(runs: "Runs", session: str, run: str, command: Mail | None, key: str | None) -> None:
    """Post the command, then see its run as far as it goes: by driving it, or by waiting for whoever does."""
    store, letter = runs.store, await post(runs, session, command, key) if command else None
    try:
        with store.watch(f"log:{session}") as change:
            while True:
                owned = await _own(runs, session, run, letter)
                if await settled(store, letter) and (owned or (await runs.find(run)).finished):
                    return
                if owned:  # Another request is ahead, and our own letting go is no news.
                    change.clear()
                await changed(change, LOOK_AGAIN_SECONDS)
                while isinstance(command, Start) and await _behind(store, session, letter):
                    await changed(change, LOOK_AGAIN_SECONDS)
    except BaseException:
        if letter and isinstance(command, Start):
            with suppress(StoreError):
                await store.mail.withdraw(letter)
        raise


async def _behind(store: Store, session: str, mine: int | None) -> bool:
    """Those who wait in line must leave the session alone, or they keep it from the one whose turn it is."""
    earlier = "session = ? AND box = 'in' AND state = 'queued' AND sender != '' AND n < ?"
    for letter in await store.mail.letters(earlier, session, mine or END):
        with suppress(msgspec.DecodeError):
            if isinstance(inbox.decode(letter.body), Start) and await store.leases.is_alive(letter.sender):
                return mine is None or not await settled(store, mine)
    return False


async def advance(runs: "Runs", session: str) -> bool:
    """Take a session as far as it goes: commands, its run, then the requests in line. False if another has the turn.

    It waits for nothing, not even a timer: the run's `due` says when to come back. `Resources.leave` makes it return
    early, with the run still running. Cancelling the task cancels the run.
    """
    try:
        return await _own(runs, session, None, None) and not await _behind(runs.store, session, None)
    finally:
        runs.resources.leaving.discard(session)


async def _own(runs: "Runs", session: str, run: str | None, letter: int | None) -> bool:
    async with own(runs.store, session, runs.user) as log:
        if log:
            await _work(runs, log, run, letter)
    if log and runs.app.notify:
        await outbox.deliver(runs.store, session, runs.app.notify)
    return bool(log)


async def _work(runs: "Runs", log: Log, run: str | None, mine: int | None) -> None:
    """A caller that has a `run` in mind does only as much as it takes to reach that."""
    state, store = log.state, log.store
    log.listener = runs.listener and relay(state, runs.listener)
    if (left := state.unfinished) and left.status == "running" and (run or _able(runs, left.kind, state)):
        log.append(ev.RunResumed())
    if left and runs.hand_over and not state.options.served and _able(runs, left.kind, state):
        log.append(ev.OptionsSet(msgspec.structs.replace(state.options, served=True)))
    starts = await inbox.read_commands(log)
    in_line = run is None or mine in [letter.n for letter, _ in starts]
    if state.unfinished and state.unfinished.id == run:
        inbox.take_over(log, runs.settings)
    if state.unfinished and (in_line or state.unfinished.id == run):
        await _drive(runs, log, attended=bool(run))
    for letter, command in starts if in_line else ():
        if log.session in runs.resources.leaving:
            break
        if not (queued := await store.db.rows(_STILL_QUEUED, command.run, letter.n)):
            continue
        if letter.n != mine and letter.sender and await store.leases.is_alive(letter.sender):
            break  # Its sender has the tools, the context and the person who is watching.
        if (command.patient and state.unfinished) or not (letter.sender or _able(runs, command.kind, command)):
            continue
        repeated = queued[0][0]
        refusal = await clash(store, log.session, command) if repeated else _refusal(runs, state, command)
        if refusal:
            log.settle(letter.n, refusal)
        else:
            log.include(partial(store.mail.withdraw, letter.n))
        if not (repeated or refusal):
            inbox.start(log, runs.user, command)
            await _drive(runs, log, attended=bool(run))
        if letter.n == mine:
            break
    await log.commit(sync=True)


def _able(runs: "Runs", kind: ev.RunKind, terms: State | Start) -> bool:
    return runs.app.can_advance(kind, terms.agent, terms.options)


def _refusal(runs: "Runs", state: State, command: Start) -> str | None:
    if run := state.unfinished:
        why = f"is {run.status}. {run.pending.message}" if run.pending else "needs another agent."
        return f"Run {run.id} of this session {why} Settle or cancel it first."
    if (process := state.agent.process) and not command.agent.process:
        return f"This session follows the pack {process.pack}, whose policies would not hold. Start a new session."
    if not _able(runs, command.kind, command):
        return f"Whoever asked for this run has gone, and nobody here has the tools of {command.agent.name!r}."
    return None


async def _drive(runs: "Runs", log: Log, attended: bool) -> None:
    """With nobody to raise it to, an error that no one foresaw fails the run. Left running, it would recur for ever."""
    driver = partial(Driver, log, runs.resources, runs.settings, runs.app, runs.context, runs.listener)
    try:
        first = driver()
        first.linger_ms *= attended
        await first.drive()
    except Exception as error:
        if attended or isinstance(error, StoreError) or not log.state.unfinished:
            raise
        logging.getLogger("wardian").exception("A run of session %s broke down", log.session)
        log.append(ev.StopRequested("failed", f"The run broke down with {type(error).__name__}. Its cause is logged."))
        await driver().drive()
