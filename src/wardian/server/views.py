"""Our records in the API's words."""

from hashlib import sha256
from typing import Any

from wardian.core.events import Wait
from wardian.core.mail import Start
from wardian.core.messages import Usage
from wardian.core.result import Result
from wardian.core.values import encode
from wardian.runtime.driving.inbox import CANCELLED_IN_LINE
from wardian.runtime.runs import DECISIONS
from wardian.server.http import iso
from wardian.store.mailbox import Letter
from wardian.store.store import RunInfo, Store

View = dict[str, Any]
_WAITS = {"timer": "waiting_timer", "signal": "waiting_signal", "pause": "paused"}


def status_of(info: RunInfo) -> str:
    return _WAITS.get(info.waits_for, "waiting_human") if info.waits_for else info.status


def usage_view(usage: Usage) -> View:
    return {
        "inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens,
        "totalTokens": usage.input_tokens + usage.output_tokens, "cacheHitTokens": usage.cached_tokens,
        "cacheMissTokens": usage.input_tokens - usage.cached_tokens,
    }  # fmt: skip


def task_view(info: RunInfo, wait: Wait) -> View:
    """The hash covers what is asked and where, so a decision can never settle anything else."""
    subject = sha256(encode([info.id, wait.kind, wait.address, wait.subject])).hexdigest()
    return {
        "id": f"task_{subject[:16]}", "runId": info.id, "sessionId": info.session, "kind": wait.kind,
        "message": wait.message, "detail": wait.detail, "subjectHash": f"sha256:{subject}", "dueAt": iso(wait.due),
        "decisions": DECISIONS[wait.kind][0] if wait.kind in DECISIONS else (),
        "signalKey": wait.subject if wait.kind == "signal" else None,
    }  # fmt: skip


def summary(info: RunInfo, result: Result) -> View:
    """The result may be newer than the row, so the status is taken from it."""
    wait = result.pending
    return {
        "id": info.id, "sessionId": info.session, "userId": info.user_id, "agentId": info.agent, "kind": info.kind,
        "title": info.title, "status": _WAITS.get(wait.kind, "waiting_human") if wait else result.status,
        "quarantined": result.status == "quarantined", "output": result.output, "error": result.error,
        "files": result.files, "usage": usage_view(result.usage), "steps": result.steps, "expired": bool(info.expired),
        "pending": wait and task_view(info, wait), "createdAt": iso(info.started), "startedAt": iso(info.started),
        "updatedAt": iso(info.updated), "completedAt": iso(info.updated) if info.finished else None,
    }  # fmt: skip


def line_view(line: View) -> View:
    """The folder that the server runs in is nobody's business."""
    for name in "options", "config":
        if "cwd" in line.get(name, ()):
            line[name] = {key: value for key, value in line[name].items() if key != "cwd"}
    return line


async def run_view(store: Store, info: RunInfo) -> View:
    return summary(info, await store.result(info.id))


def unbegun_view(user: str, letter: Letter, start: Start) -> View:
    """A run that is in line, or was turned away before it began."""
    status = "queued" if letter.state == "queued" else "cancelled" if letter.note == CANCELLED_IN_LINE else "failed"
    title, agent = start.prompt[:200], start.agent.name
    info = RunInfo(start.run, letter.session, user, agent, start.kind, "running", title, 0, 0, 0, 0, 0, 0)
    view = summary(info, Result(letter.session, start.run, "running", error=letter.note))
    return view | {"status": status, "input": start.prompt, "createdAt": None, "startedAt": None, "updatedAt": None}
