"""A run's trace with the further events that hypha stores, which all follow from it."""

from collections.abc import Iterable, Iterator
from typing import Any

from wardian.runtime.records.trace import Line

_MEMORY = {
    "memory_search": "memory.search.completed",
    "memory_add": "memory.write.committed",
    "memory_delete": "memory.delete.completed",
}
_WAITING = {
    "timer": ("runtime.timer.created", "run.waiting_timer"),
    "signal": ("run.waiting_signal",),
    "pause": (),
}
_REVIEWED = {"deny": "rejected", "due": "expired"}


def with_hyphas_events(trace: Iterable[Line]) -> Iterator[Line]:
    """Each has the `seq` and time of the line that it follows from."""
    calls: dict[int, Line] = {}
    wait: Line = {}
    for line in trace:
        if line["type"] in ("run.started", "model.call.completed"):
            for call in line.get("message", line).get("calls", ()):
                calls[call["id"]] = {"call": call["id"], "toolId": call["name"], "input": call["arguments"]}
        wait = line.get("wait", wait)
        yield from _expanded(line, calls.get(line.get("call", 0), {}), wait)


def _expanded(line: Line, call: Line, wait: Line) -> list[Line]:
    def named(*types: str, **fields: Any) -> list[Line]:
        return [{"seq": line["seq"], "at": line["at"], "type": each, **fields} for each in types]

    match line:
        case {"type": "run.started"}:
            brief = line.get("brief", {})
            skills = [title[6:] for title in brief.get("skills", {}) | brief.get("hints", {}) if title[:6] == "Skill "]
            loaded = [each for name in skills for each in named("skill.loaded", skillId=name)]
            read = named("memory.read.completed", ids=[*brief["recalled"]]) if "recalled" in brief else []
            return [*named("run.created"), line, *loaded, *read, *named("context.build.completed")]
        case {"type": "run.stop.requested", "status": "cancelled"}:
            return [line, *named("run.cancel.requested", reason=line["reason"])]
        case {"type": "run.finished", "status": status}:
            return [line, *named(f"run.{status}", output=line.get("output"), error=line.get("error"))]
        case {"type": "fsm.state.entered", "from": old, "state": new}:
            moved = named("fsm.transition.accepted", **{"from": old, "to": new})
            return [*named("fsm.state.exited", state=old), *moved, line]
        case {"type": "model.call.completed", "message": message}:
            chosen = named("agent.action.selected", toolIds=[each["name"] for each in message.get("calls", ())])
            return [line, *named("inference.completed", "agent.reasoning.completed"), *chosen]
        case {"type": "llm.cache.hit" | "llm.cache.miss"}:
            return [*named("llm.cache.lookup"), line]
        case {"type": "recovery.strategy.selected", "address": address, "strategy": "retry" | "wait"}:
            return [line, *named("tool.call.retrying", address=address)]
        case {"type": "recovery.strategy.selected"} if "address" not in line:
            return [*named("model.call.failed", "inference.failed", error=line["message"]), line]
        case {"type": "tool.call.started"}:
            return [*named("tool.call.requested", **call), line | {"toolId": call.get("toolId")}]
        case {"type": "tool.call.completed"}:
            return [line | {"toolId": call.get("toolId")} | ({"type": "tool.call.failed"} if "failed" in line else {})]
        case {"type": "effect.completed", "tool": tool} if tool in _MEMORY:
            return [line, *named(_MEMORY[tool], address=line["address"])]
        case {"type": "runtime.wait.created"}:
            return [line, *named(*_WAITING.get(wait["kind"], ("human.review.requested", "run.waiting_human")))]
        case {"type": "runtime.wait.resolved"} if wait.get("kind") == "timer":
            return [*named("runtime.timer.fired"), line]
        case {"type": "runtime.wait.resolved", "decision": decision} if wait and wait["kind"] not in _WAITING:
            outcome = _REVIEWED.get(decision, "approved")
            of_a_call = wait["kind"] == "approval" and "address" in wait and decision != "due"
            return [*named(f"human.review.{outcome}", *[f"tool.call.{outcome}"] * of_a_call), line]
    return [line]
