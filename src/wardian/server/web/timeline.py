"""A run as the page draws it: a list of items, which grows and changes as events are read."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import msgspec

from wardian.core import events as ev
from wardian.core.fold import apply
from wardian.core.journal import Entry
from wardian.core.messages import ToolCall
from wardian.core.state import State
from wardian.core.workflow.process import Process
from wardian.server.web.markdown import tree
from wardian.store.store import RunInfo, Store

MAX_EFFECTS = 200
_UPLOADED = re.compile(r"\n\n\[Uploaded to your folder: (.*)\]\Z")
Item = dict[str, Any]


async def said(text: str) -> list[Any] | None:
    """An answer that is JSON, as a pack's is, would be garbled as Markdown."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            return ["div", {}, ["pre", {"language": "json"}, msgspec.json.format(text)]]
    return await asyncio.to_thread(tree, text) if text.strip() else None


def graph(process: Process) -> Item:
    stages = [
        {"id": name, "goal": stage.goal, "ending": stage.ending, "review": bool(stage.review or stage.assessment)}
        for name, stage in process.stages.items()
    ]
    edges = [
        {"from": name, "to": target, "guard": guard}
        for name, stage in process.stages.items()
        for target, guard in [*((edge.target, edge.guard) for edge in stage.edges), (stage.on_failure, "on failure")]
        if target
    ]
    return {"pack": process.pack, "initial": process.initial, "stages": stages, "edges": edges}


def _asked(event: ev.RunStarted) -> Item:
    """The server names uploads at the end of the prompt."""
    brief, prompt, uploaded = event.brief or ev.Brief(), event.prompt, []
    if found := _UPLOADED.search(prompt, max(0, prompt.rfind("\n\n"))):
        with suppress(msgspec.DecodeError):
            uploaded, prompt = msgspec.json.decode(f"[{found[1]}]", type=list[str]), prompt[: found.start()]
    pictures = [f"Picture {number}" for number in range(1, len(brief.images) + 1)]
    return {"prompt": prompt, "attached": [*uploaded, *brief.files, *pictures]}


def _effect(entry: Entry) -> Item:
    took = entry.at - entry.began_at if entry.done else None
    shown = {"call": entry.shown, "tool": entry.tool, "path": entry.changes[-1].path if entry.changes else None}
    return shown | {"effect": entry.effect, "ms": took, "error": entry.error, "by": entry.approved_by}


def _remark(event: ev.Event) -> str | None:
    match event:
        case ev.RunResumed():
            return "Resumed after an interruption"
        case ev.RunPaused():
            return "Paused" if event.paused else "Resumed"
        case ev.RecoveryChosen() if event.strategy not in ("fail", "quarantine", "human_review"):
            return f"{event.source}: {event.message} ({event.strategy.replace('_', ' ')})"
        case ev.AnswerRejected():
            return f"The answer was rejected: {event.reason}"
        case ev.StageFailed():
            return f"{event.stage} failed: {event.message}"
        case ev.Compacted():
            return f"Summarised {event.cut} earlier messages"
        case ev.LateOutcome():
            return f"A call that had been given up on {event.text}"
        case ev.SignalReceived():
            return f"Received the signal {event.key}"
    return None


class Timeline:
    """Given the `state` before the run, each item also has the FSM's phases that it led through."""

    def __init__(self, store: Store, info: RunInfo, state: State | None = None) -> None:
        self.store, self.info, self.state = store, info, state
        self.items: list[Item] = []
        self.ended = False
        self._at = info.started
        self._requests: dict[int, ToolCall] = {}
        self._open: dict[int, Item] = {}
        self._wait: Item = {}
        self._changed: dict[int, Item] = {}

    async def take(self, stored: ev.Stored) -> None:
        await self._draw(stored.event, stored.at)
        if self.state and (phases := apply(self.state, stored.event, stored.at)):
            self._set(self.items[-1], phases=[*self.items[-1]["phases"], *phases])
        self._at = stored.at

    async def changes(self) -> list[Item]:
        """The items that have changed since it was last asked."""
        for call in self._open:
            await self._read_effects(call)
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def _set(self, item: Item, **fields: Any) -> Item:
        if any(name not in item or item[name] != value for name, value in fields.items()):
            item |= fields
            self._changed[item["n"]] = item
        return item

    def _add(self, kind: str, at: int, /, **fields: Any) -> Item:
        self.items.append({"n": len(self.items)})
        return self._set(self.items[-1], type=kind, at=at, phases=[], **fields)

    async def _draw(self, event: ev.Event, at: int) -> None:
        match event:
            case ev.RunStarted():
                self._requests |= {call.id: call for call in event.calls}
                self._add("start", at, **_asked(event))
            case ev.ModelReplied(message=message):
                self._requests |= {call.id: call for call in message.calls}
                reasoning = "\n\n".join(part.text for part in message.reasoning).strip()
                words = {"text": await said(message.text), "reasoning": reasoning}
                self._add("model", self._at, ms=at - self._at, model=message.model, usage=event.usage, **words)
            case ev.CallStarted() | ev.CallFinished():
                await self._call(event, at)
            case ev.WaitOpened(wait=wait):
                self._wait = self._add("wait", at, kind=wait.kind, message=wait.message, sessionId=self.info.session)
            case ev.WaitResolved() if self._wait:
                self._set(self._wait, ms=at - self._wait["at"], decision=event.decision, text=event.text)
                if event.by:
                    named = await self.store.db.rows("SELECT username FROM users WHERE id = ?", event.by)
                    self._set(self._wait, by=named[0][0] if named else event.by)
            case ev.StageEntered():
                self._add("stage", at, stage=event.stage, attempt=event.attempt)
            case ev.RunFinished():
                self.ended = True
                if self._wait and "ms" not in self._wait:
                    self._set(self._wait, ms=at - self._wait["at"])
                self._add("end", at, status=event.status)
            case _ if text := _remark(event):
                self._add("note", at, text=text)

    async def _call(self, event: ev.CallStarted | ev.CallFinished, at: int) -> None:
        if event.call not in self._open:
            request = self._requests[event.call]
            self._open[event.call] = self._add("call", at, tool=request.name, arguments=request.arguments)
        item = self._open[event.call]
        if isinstance(event, ev.CallFinished):
            await self._read_effects(event.call)
            self._set(self._open.pop(event.call), ms=at - item["at"], result=event.text, failed=event.failed)

    async def _read_effects(self, call: int) -> None:
        entries = [e for e in await self.store.journal(self.info.session, call, call) if e.tool != "begin"]
        writes = [e for e in entries if (e.committed or e.in_doubt) and not e.took]
        self._set(
            self._open[call],
            effects=[_effect(entry) for entry in entries[:MAX_EFFECTS]],
            effectCount=len(entries),
            paths=list({change.path: None for entry in writes for change in entry.changes}),
            outside=[entry.shown for entry in writes if entry.effect != "checkable"],
        )
