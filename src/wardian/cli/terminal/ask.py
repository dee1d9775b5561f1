"""Putting what a run waits for to the person at the terminal."""

import os
import sys
from contextlib import suppress
from select import select

import click

from wardian.cli import show
from wardian.core.events import Decision, Wait
from wardian.core.failures import UsageError

ASKED = ("approval", "question", "review", "quarantine")
PIPE_SECONDS = 0.5
_SETTLE: dict[str, Decision] = {"done": "done", "retry": "retry", "fail": "deny"}
_APPROVE: dict[str, Decision] = {"yes": "once", "always": "approve", "no": "deny"}


def ready_line() -> str | None:
    """None if no whole line comes soon, as from a pipe that is merely open. What follows the line is left unread."""
    data = bytearray()
    with suppress(OSError):
        while select([sys.stdin], [], [], PIPE_SECONDS)[0]:
            data += (byte := os.read(sys.stdin.fileno(), 1))
            if byte in (b"", b"\n"):
                return data.decode("utf-8-sig", "replace").strip() if data else None
    return None


def piped_reply(wait: Wait, line: str) -> tuple[Decision, str]:
    """Other text does not refuse an approval, as it does at a terminal: it may have been meant as a request."""
    if wait.kind == "question":
        return "answer", _chosen(wait, line)
    words = _APPROVE if wait.kind == "approval" else _SETTLE
    if decision := _meant(words, wait, line):
        return decision, ""
    raise UsageError(f"The run still waits. Begin with one of: {', '.join(words)}, /cancel.")


def _meant(words: dict[str, Decision], wait: Wait, reply: str) -> Decision | None:
    """A word's first letter will do."""
    decision = next((decision for word, decision in words.items() if reply.lower() in (word, word[0])), None)
    return "approve" if decision == "once" and "lasts" not in wait.detail else decision


def _chosen(wait: Wait, reply: str) -> str:
    choices = wait.detail.get("choices", [])
    return reply if reply in choices else {str(n): choice for n, choice in enumerate(choices, 1)}.get(reply, reply)


def _drop_typeahead() -> None:
    """What was typed before a question appeared is no answer to it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _read(question: str) -> str:
    return str(
        click.prompt(show.paint(question, bold=True), "", show_default=False, prompt_suffix=" ", err=True)
    ).strip()


def ask(wait: Wait) -> tuple[Decision, str] | None:
    """None leaves the run as it is."""
    _drop_typeahead()
    show.note("")
    show.wait(wait)
    if wait.kind == "question":
        return _answer(wait)
    if wait.kind != "approval":
        while True:
            reply = _read("[d]one: it took effect, [r]etry, [f]ail it, or decide [l]ater?")
            if reply.lower() in ("l", "later"):
                return None
            if decision := _meant(_SETTLE, wait, reply):
                return decision, ""
    reply = _read(f"Approve? [y]es, {'[a]lways, ' * ('lasts' in wait.detail)}[N]o, or say what to do instead:")
    return (decision, "") if (decision := _meant(_APPROVE, wait, reply)) else ("deny", reply)


def _answer(wait: Wait) -> tuple[Decision, str]:
    choices = wait.detail.get("choices", [])
    while reply := _read("Answer (Enter declines):"):
        reply = _chosen(wait, reply)
        if reply in choices or wait.detail.get("allow_freeform", True):
            return "answer", reply
        show.note(f"Type a number from 1 to {len(choices)}.", fg="red")
    return "deny", ""
