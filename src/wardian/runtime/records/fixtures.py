"""A pack's run as one file that needs no store: what happened, and what a replay of it should show."""

import json
import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from wardian.core import events as ev
from wardian.core.failures import UsageError
from wardian.core.fold import apply
from wardian.core.fsm import IllegalEvent
from wardian.core.journal import Entry
from wardian.core.state import State, call_of
from wardian.core.values import encode
from wardian.core.workflow.checks import broken, parsed
from wardian.core.workflow.process import Process
from wardian.packs.format import Check
from wardian.runtime.records.replay import Replayed, replayed
from wardian.runtime.runs import Runs
from wardian.sandbox import engines

MAX_BYTES = 64 << 20
_SECRET = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)S?$")


class Effect(Struct, omit_defaults=True):
    """A result that is JSON stands beside its entry as text, for whoever reviews the file."""

    entry: Entry
    result: str = ""


class Fixture(Struct, rename="camel", forbid_unknown_fields=True):
    """`choose` picks the task, workflow and profiles. Each of `events` has its time."""

    pack: str
    version: str
    choose: dict[str, str]
    expected: dict[Check, list[str]]
    event_version: int
    events: list[tuple[int, Any]]
    effects: list[Effect]
    blobs: dict[str, bytes]

    def text(self) -> str:
        """A line for each item, so that a change makes a short diff."""

        def lines(value: Any, indent: str) -> str:
            if isinstance(value, dict) and value:
                items = (f"\n{indent}  {json.dumps(key)}: {lines(item, indent + '  ')}" for key, item in value.items())
                return f"{{{','.join(items)}\n{indent}}}"
            if isinstance(value, list) and value:
                return "[" + ",".join(f"\n{indent}  {encode(item).decode()}" for item in value) + f"\n{indent}]"
            return encode(value).decode()

        return lines(msgspec.to_builtins(self), "") + "\n"


def read_fixture(path: Path) -> Fixture:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 20} MB")
        fixture = msgspec.json.decode(data.decode("utf-8-sig"), type=Fixture)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"Cannot read {path}: {reason}. `wardian pack record` makes one from a run.") from error
    if not 0 < fixture.event_version <= ev.event_version():
        raise UsageError(f"{path} was recorded by a newer Wardian. Upgrade Wardian.")
    return fixture


class _Kept:
    """While recording, a blob that the replay asks for is copied in from the store."""

    def __init__(self, fixture: Fixture, recording: Runs | None) -> None:
        self.blobs, self.recording = fixture.blobs, recording
        self.calls: dict[int, list[Effect]] = {}
        for effect in fixture.effects:
            self.calls.setdefault(call_of(effect.entry.address), []).append(effect)

    async def journal(self, session: str, first: int, last: int) -> list[Entry]:
        effects = (effect for call in range(first, last + 1) for effect in self.calls.get(call, ()))
        return [replace(effect.entry, data=effect.result.encode() or effect.entry.data) for effect in effects]

    async def blob(self, user: str, digest: str) -> bytes:
        if self.recording:
            self.blobs[digest] = await self.recording.store.blob(self.recording.user, digest)
        if digest not in self.blobs:
            raise UsageError(f"The recording lacks the blob {digest}. Record it again.")
        return self.blobs[digest]


async def play(runs: Runs, fixture: Fixture, process: Process, recording: bool = False) -> Replayed:
    try:
        kept, before = _Kept(fixture, runs if recording else None), State()
        record = [
            ev.Stored(seq, at, "", ev.decode_event(encode(event), fixture.event_version))
            for seq, (at, event) in enumerate(fixture.events, 1)
        ]
        start = [isinstance(stored.event, ev.RunStarted) for stored in record].index(True)
        for stored in record[:start]:
            apply(before, stored.event, stored.at)
    except (ValueError, msgspec.DecodeError, IllegalEvent) as error:
        raise UsageError(f"The recording is damaged: {error}. Record it again.") from error
    # Its code may come from anybody, so it gets this user's isolation and not that of whoever recorded it.
    engine = engines.choose(runs.settings["sandbox"] or "auto", runs.settings.home)
    before.user, before.options = (
        runs.user,
        replace(before.options, limits=replace(before.options.limits, engine=engine)),
    )
    try:
        played = await replayed(runs, kept, "recording", before, record[start:], process)
    except (IllegalEvent, LookupError) as error:
        raise UsageError(f"The recording is damaged: {error}. Record it again.") from error
    assert played.state.run
    assert played.state.run.flow
    fault = broken(process.admission, played.state.run.flow.scope | {"variables": {}})
    return replace(played, halt=f"its input is now refused: {fault[1]}") if fault else played


def observed(played: Replayed) -> dict[Check, list[str]]:
    run = played.state.run
    assert run
    assert run.flow
    endings = {event.call: event for event in played.events if isinstance(event, ev.CallFinished)}
    calls, reviews = [], []
    for event in played.events:
        if isinstance(event, ev.WaitOpened):
            reviews.append(f"{event.wait.detail.get('stage')}: a person reviews the stage")
        for call in event.message.calls if isinstance(event, ev.ModelReplied) else ():
            outcome = "cut off" if call.id not in endings else "failed" if endings[call.id].failed else "done"
            calls.append(f"{call.name} {call.arguments[:120]}{'…' * (len(call.arguments) > 120)}: {outcome}")
    output = []
    if end := run.end:
        shown = json.dumps(parsed(end.output), indent=2, ensure_ascii=False).split("\n")
        output = [end.status, *(shown if end.status == "completed" else re.findall(r"^[A-Z_]+(?=:)", end.error or ""))]
    return {
        "state_path": run.flow.path,
        "tool_calls": calls,
        "policy_decisions": [*played.decisions, *reviews],
        "output_contract": output,
        "event_types": [str(event.__struct_config__.tag) for event in played.events],
    }


async def record(runs: Runs, run: str, pack: str, choose: dict[str, str], process: Process) -> tuple[Fixture, bool]:
    """Also says whether the names of this machine's folders had to stay in, as when a call's arguments hold one."""
    info = await runs.recorded(run, "recorded")
    before = (await runs.store.fold(info.session, before=info.first_seq))[0]
    opening = ev.SessionForked("", 0, before.messages, before.holdings), ev.AgentSet(before.agent)
    stored = [ev.Stored(0, 0, "", event) for event in (*opening, ev.OptionsSet(before.options))]
    stored += [each async for each in runs.store.run_events(info)]
    effects = []
    for entry in await runs.store.journal(info.session, info.first_call, info.last_call):
        data = await runs.store.blob(runs.user, entry.blob) if entry.blob else entry.data
        entry = replace(entry, blob=None, arguments=b"", data=data if entry.binary else b"")
        effects.append(Effect(entry, "" if entry.binary else data.decode()))
    events = [(each.at, _lean(each.event)) for each in stored if not isinstance(each.event, ev.WorkReused)]
    whole = msgspec.to_builtins(Fixture(pack, "1", choose, {}, ev.event_version(), events, effects, {}))

    secrets = {value: f"[{name}]" for name, value in os.environ.items() if _SECRET.search(name) and len(value) >= 12}
    options = before.options
    folders = {str(Path.home()): "/home", options.cwd: "/cwd", options.base_dir or "": "/base"}
    folders = {folder: name for folder, name in folders.items() if len(Path(folder).parts) > 2}
    for hidden in secrets | folders, secrets:
        fixture = msgspec.convert(_without(whole, hidden), Fixture)
        played = await play(runs, fixture, process, recording=True)
        if not (problem := played.halt or played.summary.difference):
            fixture.expected = observed(played)
            return fixture, hidden is secrets
    if named := [name for value, name in secrets.items() if _without(whole, {value: ""}) != whole]:
        raise UsageError(f"Run {info.id} does not replay without the value of {', '.join(named)}, which is secret.")
    raise UsageError(f"Run {info.id} does not replay under this pack: {problem}. Run the task again, and record that.")


def _lean(event: ev.Event) -> ev.Event:
    """Without what only the model reads: the pack has that."""
    if isinstance(event, ev.AgentSet) and (process := event.agent.process):
        remote = {name: tool for name, tool in process.tools.items() if tool.server}  # They make the run connect.
        process = replace(process, guides=dict.fromkeys(process.guides, ""), tools=remote, policies={}, servers={})
        return ev.AgentSet(replace(event.agent, instructions="", process=process))
    if isinstance(event, ev.RunStarted) and event.brief:
        return replace(event, note="", brief=replace(event.brief, recalled={}, hints={}))
    return replace(event, prefix=()) if isinstance(event, ev.ModelReplied) else event


def _without(value: Any, hidden: dict[str, str]) -> Any:
    # Results are JSON inside text, so each also has an escaped spelling.
    spellings = hidden | {encode(text).decode()[1:-1]: name for text, name in hidden.items()}
    pattern = re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or "(?!)")

    def scrubbed(value: Any) -> Any:
        if isinstance(value, dict):
            return {scrubbed(key): scrubbed(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [scrubbed(item) for item in value]
        return pattern.sub(lambda found: spellings[found[0]], value) if isinstance(value, str) else value

    return scrubbed(value)
