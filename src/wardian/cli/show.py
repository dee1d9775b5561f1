"""What the command line prints. Text from a model, a tool or a file is shown, never obeyed."""

import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from json import dumps
from typing import TYPE_CHECKING, Any

import click
import msgspec

if TYPE_CHECKING:
    from wardian.core.events import Wait
    from wardian.core.result import Result

_INVISIBLE = "\x7f-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f"
_CONTROLS = re.compile(f"[\0-\x08\x0b\x0c\x0e-\x1f{_INVISIBLE}]|\r(?!\n)")
_UNESCAPED = re.compile(f"[{_INVISIBLE}]")
_REVIEW = "resolve {0} --done | resolve {0} --retry | deny {0}"
_NEXT = {
    "approval": "approve {0} | deny {0}",
    "question": "answer {0} TEXT | deny {0}",
    "review": _REVIEW,
    "quarantine": _REVIEW,
    "signal": "signal {0} KEY [JSON]",
}


def harmless(text: str) -> str:
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def out(text: str) -> None:
    click.echo(harmless(text))


def paint(text: str, **style: Any) -> str:
    return harmless(text) if os.environ.get("NO_COLOR") or not style else click.style(harmless(text), **style)


def painted(text: str) -> None:
    """For text that has been through `paint`."""
    click.echo(text, err=True)


def note(text: str, **style: Any) -> None:
    painted(paint(text, **style))


def as_json(value: Any) -> str:
    return _UNESCAPED.sub(lambda match: dumps(match[0])[1:-1], msgspec.json.encode(value).decode())


def one_line(text: str, width: int) -> str:
    text = harmless(" ".join(text[: 4 * width].split()))
    return text if len(text) <= width else f"{text[: width - 1]}…"


def table(rows: Sequence[Sequence[str]]) -> str:
    """At a terminal the last column wraps, and in a narrow one it goes below the others."""
    from textwrap import wrap

    columns = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else sys.maxsize
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for *keys, text in rows:
        head = "".join(f"{key:{width}}  " for key, width in zip(keys, widths, strict=False))
        if columns - len(head) < 24:
            lines.append(head.rstrip())
            head = "    "
        room = max(10, columns - len(head))
        for part in (part for line in text.split("\n") for part in wrap(line, room, break_on_hyphens=False) or [""]):
            lines.append((head + part).rstrip())
            head = " " * len(head)
    return "\n".join(lines)


def listing(value: Any, rows: Sequence[Sequence[str]], if_none: str = "") -> None:
    """`value` with --json, or else the rows."""
    if click.get_current_context().meta.get("flags", {}).get("json"):
        out(as_json(value))
    elif rows:
        out(table(rows))
    elif if_none:
        note(if_none)


def clock(time_ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(time_ms / 1000))


def program() -> str:
    """How a command that is suggested must begin, so that it goes where this one went."""
    ctx = click.get_current_context(silent=True)
    flags, words = ctx.meta.get("flags", {}) if ctx else {}, ["wardian"]
    for name in "server", "app", "store", "config", "env_file":
        if name in flags:
            secret = name == "store" and "://" in flags[name]  # Its URL may hold a password.
            words += f"--{name.replace('_', '-')}", "YOUR_URL" if secret else flags[name]
    return shlex.join(words)


def wait(pending: "Wait") -> None:
    note(pending.message, bold=True)
    for name, value in pending.detail.items():
        text = value if isinstance(value, str) else as_json(value)
        if name == "diff":
            for line in text.split("\n"):
                note(f"  {line}", fg={"+": "green", "-": "red"}.get(line[:1]))
        elif name == "choices":
            note("\n".join(f"  {number}. {choice}" for number, choice in enumerate(value, 1)))
        elif name == "sources":
            note(f"  this session has read from: {', '.join(value)}")
        elif name != "allow_freeform":
            note(f"  {name.replace('_', ' ')}: " + text.replace("\n", "\n    "))


def result(run: "Result", json: bool, drawn: bool = False, kept: Mapping[str, str] | None = None) -> int:
    """Returns the exit code. `drawn`: the answer is on the screen already. `kept`: far files' artifacts, by path."""
    if json:
        out(as_json({k: v for k, v in msgspec.structs.asdict(run).items() if v is not None or k == "output"}))
    elif run.kind == "undo" and run.output:
        _undone(run.output)
    elif not drawn and (run.status == "completed" or run.output):
        out(run.output if run.kind == "prompt" and isinstance(run.output, str) else as_json(run.output))
    for path in run.files if run.kind != "undo" else ():
        note(f"Wrote {path}", dim=True)
        if kept and path in kept:
            note(f"  {program()} artifacts get {kept[path]}", dim=True)
    if run.error:
        note(run.error, fg="red")
    if run.pending:
        wait(run.pending)
        commands = _NEXT.get(run.pending.kind, "").format(run.run_id).split(" | ")
        ways = [f"runs {command}" for command in commands if command] or [f"--resume {run.session_id}"]
        note(f"The run is {run.status}. To go on:" + "".join(f"\n  {program()} {way}" for way in ways))
    if run.status == "completed":
        return int(run.kind == "undo" and bool(run.output["left"]))
    return 1 if run.status in ("failed", "cancelled") else 3


def _undone(report: dict[str, Any]) -> None:
    lines = [f"Restored {path}" for path in report["restored"]]
    lines += [f"Compensated {call}" for call in report["compensated"]]
    lines += [f"Left alone {item['what']}: {item['why']}" for item in report["left"]]
    out("\n".join(lines) or "There was nothing to undo.")
