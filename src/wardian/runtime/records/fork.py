"""A new session that begins where a run stood after one of its steps."""

import dataclasses
from collections.abc import Awaitable, Callable

from msgspec import Struct
from msgspec.structs import replace

from wardian.core import events as ev
from wardian.core.failures import UsageError
from wardian.core.fold import apply
from wardian.core.fsm import Phase
from wardian.core.options import Options
from wardian.core.places import in_workspace, root_of, split
from wardian.core.state import State
from wardian.core.workflow.process import Flow, Process
from wardian.runtime.driving import inbox
from wardian.runtime.driving.turns import Conflict
from wardian.runtime.records.spending import with_prices
from wardian.runtime.runs import Runs, new_id
from wardian.runtime.users import changed
from wardian.store.log import Log, own
from wardian.store.store import END
from wardian.store.workspaces import Workspace

Room = Callable[[int], Awaitable[None]]


class Fork(Struct, frozen=True):
    """The fork is paused, since the world is not as it was at that step: the original session went on to change
    `files`, and to make the outside `writes`, which the fork may make again.
    """

    session_id: str
    run_id: str
    files: list[str]
    writes: list[str]


async def _copy(log: Log, user: str, state: State, options: Options) -> None:
    assert state.run
    log.append(ev.SessionCreated(user))
    for blob in state.holdings.blobs:
        log.put(await log.store.blob(user, blob.hash))
    log.append(ev.SessionForked(state.run.id, state.run.steps, state.messages, state.holdings))
    log.append(ev.AgentSet(state.agent))
    log.append(ev.OptionsSet(options))


def _taken_up(process: Process, flow: Flow) -> Flow:
    """An approval was for one run. The fork could do again what it allowed, so it is asked for again."""
    flow = replace(flow, began=0, first_began=0, not_before=0, delay=0)
    stages = [process.stages[name] for name in flow.path]
    reviews = [stage.review for stage in stages] + [stage.assessment for stage in stages[:-1]]
    owed = [replace(each, reason=f"This is a fork. {each.reason}") for each in dict.fromkeys(reviews) if each]
    return replace(flow, stage="", next=flow.stage, owed=owed) if owed else flow


async def branch(runs: Runs, session: str) -> str:
    """A new session that has all of this one's conversation, grants and state."""
    state, copy = (await runs.store.fold(await runs.session(session)))[0], new_id("ses")
    if not state.run or state.unfinished:
        raise UsageError("Only a session whose last run has ended can be forked whole.")
    async with own(runs.store, copy, runs.user) as log:
        assert log
        await _copy(log, runs.user, state, replace(state.options, auto_approve=False))
        await log.commit(sync=True)
    return copy


async def _copy_files(runs: Runs, origin: str, session: str, room: Room | None) -> None:
    """As they are today. They come before the session, so that a crash leaves no fork that lacks them."""
    target, folder = Workspace(runs.store, runs.user, session), (await runs.store.fold(origin))[0].options.base_dir
    if folder and in_workspace(folder):
        await target.delete()  # What an earlier try has left.
        source = Workspace(runs.store, runs.user, split(folder)[0])
        files = [node for node in await source.files() if not node.is_folder]
        if room:
            await room(sum(node.size for node in files))
        for node in files:
            await target.write(node.path, await source.read(node.path))


async def fork(
    runs: Runs, run: str, step: int, model: str | None = None, key: str | None = None, room: Room | None = None
) -> Fork:
    """The same request with the same `key` gives the same fork. On a server that has no --base-dir it gets a copy of
    the workspace, if `room(bytes)` raises nothing.
    """
    store, info = runs.store, await runs.find(run)
    if info.kind != "prompt":
        raise UsageError(f"Run {info.id} had no model, so it has no steps to fork from.")
    state = (await store.fold(info.session, before=info.first_seq))[0]
    async for stored in store.run_events(info):
        apply(state, stored.event, stored.at)
        assert state.run
        if state.run.steps == step and state.run.phase is Phase.REASONING and (state.stage or not state.run.flow):
            break
    else:
        assert state.run
        raise UsageError(f"Run {info.id} can be forked after step 0 to {max(0, state.run.steps - 1)}, not {step}.")

    paths: set[str] = set()
    async for after in store.events(info.session, stored.seq):
        if isinstance(after.event, ev.CallFinished):
            paths.update(after.event.files)  # These outlast the journal.
        elif isinstance(after.event, ev.SessionImported):
            apply(state, after.event, after.at)  # What was granted at that step was granted elsewhere.

    if not (model or runs.app.has_model(state.options.model)):
        raise UsageError(f"The model of run {info.id} is a Python object. Pass --app MODULE:AGENT, or --model.")
    seed = key and f"{info.id}\0fork\0{step}\0{model}\0{key}"
    session, new_run, held = new_id("ses", seed), new_id("run", seed and f"{seed}\0run"), state.holdings
    if own_files := runs.hand_over and not runs.settings["base_dir"]:
        runs = dataclasses.replace(runs, settings=changed(runs.settings, base_dir=root_of(session)))
    options = runs.options(replace(state.options, auto_approve=False), state.limits.engine, needs_model=False)
    fallback = options.fallback_model if runs.app.has_model(options.fallback_model or "") else None
    fallback = runs.model(named) if (named := runs.settings["fallback_model"]) else fallback
    options = with_prices(replace(options, model=runs.model(model or options.model), fallback_model=fallback))
    process = state.agent.process
    flow = _taken_up(process, state.run.flow) if process and state.run.flow else None
    async with own(store, session, runs.user) as log:
        if log and not log.state.user:
            if own_files:
                await _copy_files(runs, info.session, session, room)
            await _copy(log, runs.user, state, options)
            inbox.grant(log, runs.settings.folder())
            log.append(ev.RunStarted(new_run, state.run.prompt, forked=True, brief=state.run.brief, flow=flow))
            log.append(ev.RunPaused(True))
            await log.commit(sync=True)
        elif not await store.runs("id = ?", new_run):
            raise Conflict("That fork is being made. Send the request again shortly.")

    later = await store.journal(info.session, held.last_call + 1, END, writes_only=True)
    later = [entry for entry in later if (entry.committed or entry.in_doubt) and not entry.took]
    paths.update(change.path for entry in later for change in entry.changes)
    return Fork(session, new_run, sorted(paths), [entry.shown for entry in later if entry.effect != "checkable"])
