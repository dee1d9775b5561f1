"""A run as it goes: on a screen at a terminal, as plain lines on stderr elsewhere, and in the logs."""

import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from wardian.cli import show
from wardian.cli.logs import Logs
from wardian.core.failures import Failure
from wardian.core.result import Result
from wardian.runtime.settings import Settings
from wardian.runtime.updates import Update

if TYPE_CHECKING:
    from wardian.cli.terminal.screen import Screen

_SANDBOXED = ("execute_javascript", "execute_bash")
_CODE = ("code", "source", "command", "newString", "replacement")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _request(update: Update) -> tuple[str, dict[str, Any]]:
    from wardian.gate.calls import unwrap

    try:
        return unwrap(update.tool, msgspec.json.decode(update.arguments or update.text))
    except Failure:
        return update.tool, {}


def _gist(values: dict[str, Any]) -> str:
    """Code is told by what it does, not by what it imports."""
    text = " ".join(value if isinstance(value, str) else show.as_json(value) for value in values.values())
    return text.partition("export default")[2] or text


def _error(text: str) -> str:
    with suppress(msgspec.DecodeError, KeyError, TypeError):
        return str(msgspec.json.decode(text)["error"])
    return text


class View:
    """Its clock stops between `begin`s, so a time never includes that of a person who was asked something."""

    def __init__(self, settings: Settings, json: bool, kept: Callable[[Result], dict[str, str]]) -> None:
        self.logs = Logs(settings)
        self._settings, self._json, self._kept = settings, json, kept
        self._terminal = not json and all(s and s.isatty() for s in (sys.stdout, sys.stderr))
        self._terminal &= os.environ.get("TERM") not in ("dumb", "unknown")
        self._live = False
        self._calls: dict[int, tuple[str, dict[str, Any], float]] = {}
        self._thought: list[str] = []
        self._streamed = self._introduced = False
        self._turn = 0
        self._began: float | None = None
        self._worked = self._in_tools = self._tools_since = 0.0

    @cached_property
    def _screen(self) -> "Screen":
        from wardian.cli.terminal.screen import Screen

        return Screen()

    @property
    def markdown(self) -> bool:
        return bool(self._settings.chosen.get("markdown", self._terminal))

    @property
    def elapsed(self) -> float:
        return self._worked + (time.monotonic() - self._began if self._began else 0)

    def reset(self) -> None:
        self.logs.open()
        self._calls.clear()
        self._turn += 1
        self._worked, self._in_tools, self._streamed = 0, 0, False

    def begin(self, shown: bool) -> None:
        self._began, self._live = time.monotonic(), shown and self._terminal
        if self._live:
            self._show_status()
            self._screen.start()

    def rest(self) -> None:
        self._end_thought()
        self._worked, self._began = self.elapsed, None
        if self._live:
            self._screen.stop()

    def _line(self, styled: str, indent: int = 0) -> None:
        if self._live and self._began:
            self._screen.line(styled, indent)
        else:
            show.painted(" " * indent + styled.replace("\n", "\n" + " " * indent))

    def _indented(self, text: str, **style: Any) -> None:
        self._line(show.paint(text.rstrip().replace("\r\n", "\n"), **style), 4)

    def watch(self, update: Update, quietly: bool = False) -> None:
        """`quietly` leaves out a finished call's line."""
        if update.kind != "reasoning":
            self._end_thought()
        match update.kind:
            case "reasoning":
                self._thought.append(update.text)
                if self._live and self._verbosity:
                    self._screen.plain(update.text, "dim italic")
            case "text":
                self.logs.write("transcript", update.text if self._streamed else f"\nWardian: {update.text}")
                self._streamed = True
                if self._live:
                    (self._screen.markdown if self.markdown else self._screen.plain)(update.text)
            case "call":
                self._called(update)
            case "result" | "error":
                self._finished(update, quietly)
            case _:
                self._streamed &= update.kind != "retry"
                self.logs.write("transcript", f"\n[{update.text}]\n", dim=True)
                opening = update.text.startswith("Started ")
                if not (opening and self._introduced and self._live):
                    self._line(show.paint(update.text, dim=True))
                self._introduced |= opening
        if self._live:
            self._show_status()

    def _show_status(self) -> None:
        doing = ", ".join(tool for tool, _, _ in self._calls.values())
        self._screen.status = show.one_line(doing, 200) or ("Thinking" if self._thought else "")

    @property
    def _verbosity(self) -> int:
        return 2 if self._settings["very_verbose"] else int(bool(self._settings["verbose"]))

    def _end_thought(self) -> None:
        if thought := "".join(self._thought):
            self._thought.clear()
            self.logs.record("tune", {"turn": self._turn, "category": "reasoning", "message": thought})
            if self._verbosity and not self._live:
                show.note(thought, dim=True)

    def _called(self, update: Update) -> None:
        tool, arguments = _request(update)
        if not self._calls:
            self._tools_since = self.elapsed
        self._calls[update.call], self._streamed = (tool, arguments, self.elapsed), False
        self.logs.write("transcript", f"\n> {update.tool} {update.text}\n", fg="cyan")
        if tool == "llm_thought":
            self.logs.record("tune", {"turn": self._turn} | {k: arguments.get(k) for k in ("category", "message")})
        for code in (arguments[name] for name in _CODE if isinstance(arguments.get(name), str)):
            self.logs.write("code", f"// {time.strftime('%F %T')} {update.run_id} {tool}\n{code}\n\n")
            if self._settings["show_code"]:
                self._indented(code, fg="cyan")
        if self._live:
            self._screen.flush()

    def _finished(self, update: Update, quietly: bool) -> None:
        failed, now = update.kind == "error", self.elapsed
        # A call that another process began has no start here.
        started = self._calls.pop(update.call, None)
        tool, arguments, since = started or (*_request(update), self._tools_since)
        if not self._calls:
            self._in_tools += now - self._tools_since
            self._tools_since = now
        self.logs.write("transcript", f"{'!' if failed else '<'} {update.text}\n", fg="red" if failed else "green")
        self.logs.record("timing", {"run": update.run_id, "tool": tool, "ms": round((now - since) * 1000, 1)})
        if quietly:
            return
        width = min(shutil.get_terminal_size((120, 0)).columns, 160) - 1
        name, took = show.one_line(tool, 40), duration(now - since)
        room = width - len(name) - len(took) - 6
        gist = show.one_line(_gist(arguments), room) if room > 5 else ""
        mark = show.paint("✗", fg="red") if failed else show.paint("✓", fg="green")
        self._line(f"{mark} {name}  {show.paint(took, dim=True)}  {show.paint(gist, dim=True)}")
        if self._verbosity > (tool not in _SANDBOXED):
            self._indented(update.text, dim=True)
        elif failed:
            self._indented(show.one_line(_error(update.text), max(2 * width, 160)), fg="yellow")

    def result(self, run: Result) -> int:
        """Returns the exit code."""
        answer = run.output if run.kind == "prompt" and isinstance(run.output, str) and not self._json else ""
        drawn = bool(answer) and self._live and self._streamed
        if answer and self.markdown and not drawn:
            self._screen.markdown(answer)
            self._screen.flush()
            drawn = True
        ending = [*(f"Wrote {path}" for path in run.files), *filter(None, [run.error]), f"[{run.status}]"]
        self.logs.write("transcript", "\n" + "\n".join(ending) + "\n", dim=True)
        total, tools = self.elapsed, self._in_tools
        times = {"ms": total, "toolsMs": tools, "modelMs": total - tools}
        self.logs.record("timing", {"run": run.run_id} | {name: round(s * 1000, 1) for name, s in times.items()})
        if self._settings["show_timing"]:
            show.note(f"Tools took {duration(tools)}, the model {duration(total - tools)}", dim=True)
        return show.result(run, self._json, drawn, self._kept(run))
