"""A conversation: each line, typed or piped, is a request in one session or a slash command."""

import os
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
import msgspec

from wardian.cli import show
from wardian.cli.client import Client, Work, at_a_terminal
from wardian.cli.terminal import commands, grants, memory, modules, sessions, tuning  # noqa: F401 (each adds commands)
from wardian.cli.terminal.ask import ASKED, piped_reply, ready_line
from wardian.cli.terminal.view import duration
from wardian.core.events import Wait
from wardian.core.failures import Failure, UsageError, WardianError
from wardian.core.result import Result
from wardian.core.state import State
from wardian.runtime.updates import Update

if TYPE_CHECKING:
    from wardian.cli.terminal.prompt import Prompt
    from wardian.runtime.briefing import Attachment
    from wardian.store.store import RunInfo

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')
_SUGGESTED = re.compile(
    r"(?:^[ \t]*|`)(/(?:plugin enable|profile apply|mcp enable|timeout|buffer|set) [^`\n]{1,300})(?:`|$)", re.MULTILINE
)


def mentioned(text: str, remote: bool) -> list[str]:
    """A word such as `@param` that names no file stays a word."""
    paths = []
    for quoted, bare in _MENTION.findall(text):
        names = [quoted] if quoted else [bare, bare.rstrip(".,;:!?)'\"")]
        if found := next((name for name in names if os.path.isfile(os.path.expanduser(name))), None):
            paths.append(found)
        elif os.path.isdir(os.path.expanduser(names[-1])):
            advice = "Attach its files" if remote else f"To grant it: /plugin enable fs-read baseDir={names[-1]}"
            show.note(f"{names[-1]} is a folder. {advice}", fg="yellow")
        elif re.search(r"\.\w{1,5}$", names[-1]):
            show.note(f"There is no file {names[-1]}, so it is not attached.", fg="yellow")
    return list(dict.fromkeys(paths))


class Conversation:
    """`code` is the exit code so far. `attached` and `skills` go with the next request. `listed` are models.

    `failed` is the exit code of a command that went wrong, which no later line of a script makes good.
    """

    def __init__(self, client: Client, session: str | None, code: int, attached: "Sequence[Attachment]") -> None:
        self.client: Client = client
        self.settings, self.session, self.code = client.settings, session, code
        self.failed = 0
        self.attached = list(attached)
        self.skills: list[str] = []
        self.at_start = dict(self.settings.chosen)
        self.lines: list[str] = []
        self.listed: list[str] = []
        self.prompt: Prompt | None = None
        self._suggested: list[str] = []
        self._asked: Wait | None = None
        self._stuck = False

    def unstick(self, asked: Wait | None) -> int:
        """Let piped lines settle a run that still waits. They may answer only `asked`, which their writer could see."""
        self._asked, self._stuck = asked if asked and asked.kind in ASKED else None, True
        return self.code if not sys.stdin or sys.stdin.isatty() else self.hold()

    def hold(self) -> int:
        self.client.view.logs.open()
        if at_a_terminal():
            self._greet()
        self.client.name_broken_skills()
        while (line := self._read()) is not None and line not in ("exit", "/exit", "/quit"):
            if not line:
                continue
            self.lines.append(line)
            # A line such as `/tmp/a.csv is broken` is no command.
            command = re.match(r"/[\w-]*(\s|$)", line)
            try:
                if command:
                    self.client.view.logs.write("transcript", f"\nYou: {line}\n", bold=True)
                    commands.run(self, line)
                elif self._asked:
                    self._reply(self._asked, line)
                else:
                    self.request(line)
            except (KeyboardInterrupt, click.Abort):
                show.note("")
            except (WardianError, OSError) as error:
                if not (self.prompt or command or self.code == 3):
                    raise
                show.note(str(error), fg="red")
                if not (self.prompt or command):  # The last request needs a person, which is no misuse.
                    break
                self.failed = 2 if isinstance(error, UsageError) else 1
        return 0 if self.prompt and self.code != 3 else self.code or self.failed

    def _greet(self) -> None:
        from wardian.cli.terminal.prompt import Prompt

        self.settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.prompt = Prompt(self.settings.home / "history", lambda words: commands.choices(self, words))
        show.painted(f"{show.paint('Wardian', bold=True)}  {show.paint(self.model(), dim=True)}")
        show.note("/help lists the commands, @ attaches a file, Ctrl-D leaves.", dim=True)

    def _read(self) -> str | None:
        if not self.prompt:
            self._stuck &= self.code == 3
            try:
                if self._stuck:
                    return ready_line()
                return line.strip().removeprefix("\ufeff") if sys.stdin and (line := sys.stdin.readline()) else None
            except KeyboardInterrupt:
                return None
        show.note("")
        if suggested := self._suggested.pop(0) if self._suggested else "":
            show.note(f"Suggested: {suggested}", fg="cyan")
        for last_chance in False, True:
            try:
                if (line := self.prompt.read(suggested).strip()) != suggested:
                    self._suggested = []
                return line
            except KeyboardInterrupt:
                if not last_chance:
                    show.note("Ctrl-C again leaves.", dim=True)
            except EOFError:
                break
        return None

    def request(self, text: str) -> None:
        attach, skills = [*self.attached, *(paths := mentioned(text, self.client.remote))], self.skills
        for path in paths:
            show.note(f"Attaching {os.path.realpath(os.path.expanduser(path))}", dim=True)
        self.client.view.logs.write("transcript", f"\nYou: {text}\n", bold=True)
        try:
            run = self.client.carry(lambda runs: runs.start(text, self.session, attach=attach, skills=skills))
        except (WardianError, OSError) as error:
            if not (self.pending and (self.prompt or self.lines[-1].startswith("/"))):
                raise
            kept = f"{error}\nKept for the next request: {', '.join(self.pending)}. /detach drops that."
            raise (UsageError(kept) if isinstance(error, UsageError) else Failure(kept)) from error
        self.attached, self.skills = [], []
        self._report(run)

    @property
    def pending(self) -> list[str]:
        files = (each[0] if isinstance(each, tuple) else os.fspath(each) for each in self.attached)
        return [*files, *(f"/{name}" for name in self.skills)]

    def _reply(self, wait: Wait, line: str) -> None:
        decision, text = piped_reply(wait, line)
        self.client.view.logs.write("transcript", f"? {wait.message} {decision} {text}\n")
        if run := self.unfinished():
            self.carry(lambda runs: runs.decide(run.id, decision, text, wait))

    def carry(self, work: Work[Result]) -> None:
        self._report(self.client.carry(work))

    def _report(self, run: Result) -> None:
        self._asked = self._asked if self._asked == run.pending else None
        took = self.client.view.elapsed
        self.session, self.code = run.session_id, self.client.view.result(run)
        if not self.prompt or run.kind != "prompt":
            return
        if run.pending:
            show.note("Or here: /resume, /cancel")
        if run.steps:
            cost = self.client.do(lambda runs: runs.cost(run.run_id))
            show.note(f"{duration(took)} · {sessions.spent(run.usage, cost)}", dim=True)
        found = _SUGGESTED.findall(run.output) if isinstance(run.output, str) else ()
        self._suggested = [*dict.fromkeys(each.strip() for each in found if each.isprintable())]

    def call(self, tool: str, approvals: int = 0, **arguments: Any) -> dict[str, Any]:
        """Run a built-in tool through the gate. The typed command stands for that many `approvals`."""
        outcome: dict[str, Any] = {}

        def watch(update: Update) -> None:
            if update.kind in ("result", "error"):
                outcome.update(msgspec.json.decode(update.text))

        title = self.lines[-1]
        run = self.client.carry(lambda runs: runs.call(tool, arguments, title, self.session), watch, approvals)
        self.session = run.session_id
        if run.pending:
            self.code = show.result(run, False)
        if run.status != "completed":
            raise Failure(outcome.get("error") or run.error or f"The command is {run.status}.")
        return outcome

    def switch(self, session: str | None) -> None:
        self.session, self.code, self._asked = session, 0, None
        if "base_dir" in self.at_start:
            self.settings.chosen["base_dir"] = self.at_start["base_dir"]

    def state(self) -> State:
        session = self.session
        return self.client.here(lambda runs: runs.store.fold(session))[0] if session else State()

    def runs(self, requests: bool = False, limit: int = 2**31) -> "list[RunInfo]":
        """This session's, newest first."""
        found = self.client.do(lambda runs: runs.listed(self.session, limit=limit)) if self.session else []
        return [run for run in found if run.kind == "prompt" or not requests]

    def unfinished(self) -> "RunInfo | None":
        return next((run for run in self.runs(limit=1) if not run.finished), None)

    def standing(self) -> tuple[str, int]:
        return self.client.do(lambda runs: runs.standing(self.session)) if self.session else ("", 0)

    def model(self) -> str:
        name = self.settings["model"] or self.standing()[0]
        try:
            return self.client.model(name)
        except UsageError as error:
            return str(error)

    def say(self, text: str) -> None:
        self.client.view.logs.write("transcript", f"{text}\n")
        (show.note if self.client.json else show.out)(text)

    def table(self, rows: Sequence[Sequence[str]], empty: str = "There are none.") -> None:
        self.say(show.table(rows) or empty)
