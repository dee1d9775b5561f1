"""The command line's hold on the runtime: it blocks, shows progress, and puts a run's questions to a person."""

import asyncio
import atexit
import gc
import os
import sys
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from importlib import import_module
from operator import methodcaller
from typing import TYPE_CHECKING, Any, TypeVar

import click

from wardian.cli import show
from wardian.cli.terminal.ask import ASKED, ask
from wardian.cli.terminal.view import View
from wardian.core.events import Decision, Wait
from wardian.core.failures import StoreError, UsageError, WardianError
from wardian.core.result import Result
from wardian.models.abilities import Abilities
from wardian.models.providers import configured, pending_download, resolve
from wardian.runtime.settings import Settings
from wardian.runtime.updates import Listener, Update
from wardian.skills.library import load

if TYPE_CHECKING:  # The runtime is imported when it is first used, so that the prompt need not wait for it.
    from wardian.cli.protocols import AnyMemory, AnyRuns
    from wardian.runtime.app import App
    from wardian.runtime.commands import Commands
    from wardian.runtime.python.agent import Agent

T = TypeVar("T")
Work = Callable[["AnyRuns"], Awaitable[T]]
AGENT = "wardian"


def at_a_terminal() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


class Client:
    remote = False

    def __init__(
        self,
        json: bool = False,
        app: str | None = None,
        config: str | None = None,
        env_file: str | None = None,
        **given: Any,
    ) -> None:
        agent = _load_agent(app) if app else None
        self.json = json
        self.settings = Settings((agent.settings.given if agent else {}) | given, config, env_file, flags=True)
        self._agent = agent
        # Python's last collections take a fifth of a short command. A user's code may need them to close its files.
        if not (agent or self.settings.chosen.get("memory_providers")):
            atexit.register(gc.freeze)
        self.view = View(self.settings, json, self.kept)
        self._watch: Listener = lambda _: None
        self._run: str | None = None

    @cached_property
    def app(self) -> "App":
        from wardian.runtime.app import App

        return self._agent.app if self._agent else App.of(AGENT, "", (), None, (), None, self.settings.chosen)

    def do(self, work: Work[T]) -> T:
        """On this machine, or with --server on that one."""
        return self.here(work)

    def here(self, work: Callable[["Commands"], Awaitable[T]]) -> T:
        """For work that needs the store or the runtime itself."""
        from wardian.runtime.commands import Commands
        from wardian.runtime.python import background
        from wardian.runtime.resources import resources_for

        async def opened() -> T:
            async with resources_for(self.settings) as resources:
                return await work(Commands(resources, self.settings, self.app, listener=self._hear))

        return background.wait(opened())

    def _hear(self, update: Update) -> None:
        self._run = update.run_id
        self._watch(update)

    def carry(self, work: Work[Result], watch: Listener | None = None, approvals: int = 0) -> Result:
        """See a run as far as it goes. Ctrl-C cancels it. The user has given the first `approvals` already."""
        self._run, self._watch = None, watch or self.view.watch
        self.view.reset()
        leg = partial(self._leg, shown=watch is None)
        try:
            result = leg(work)
            while result.pending and (decided := self._decide(result.pending, approved=approvals > 0)):
                self._run, (decision, text), approvals = result.run_id, decided, approvals - 1
                self.view.logs.write("transcript", f"? {result.pending.message} {decision} {text}\n")
                result = leg(methodcaller("decide", result.run_id, decision, text, result.pending))
        except (KeyboardInterrupt, click.Abort):
            if self._run is None:
                raise
            result = leg(methodcaller("cancel", self._run))
        except StoreError as error:
            if self._run is None:
                raise
            raise StoreError(f"{error} Then carry on with `{show.program()} --resume`.") from error
        return result

    def _leg(self, work: Work[Result], shown: bool) -> Result:
        async def followed(runs: "Commands") -> Result:
            async with self.view.logs.following(runs, lambda: self._run):
                result = await work(runs)
                self._run = result.run_id
                return result

        try:
            self.view.begin(shown)
            return self.do(work) if self.remote else self.here(followed)
        finally:
            self.view.rest()

    def latest(self, session: str | None) -> Result:
        """How the last run of a session, or of any, stands."""
        from wardian.cli.terminal.sessions import session_named

        async def find(runs: "AnyRuns") -> Result:
            return await runs.result((await runs.latest(session and await session_named(runs, session))).id)

        return self.do(find)

    def report(self, work: Work[Result], watch: Listener | None = None) -> int:
        return self.view.result(self.carry(work, watch))

    def _decide(self, wait: Wait, approved: bool) -> tuple[Decision, str] | None:
        if approved and wait.kind == "approval":
            return "once" if "lasts" in wait.detail else "approve", ""
        return ask(wait) if wait.kind in ASKED and at_a_terminal() and not self.json else None

    def kept(self, run: Result) -> dict[str, str]:
        """The artifact of each written file that is not on this machine."""
        return {}

    def model(self, name: str) -> str:
        """In full. No name means the default."""
        return resolve(name, os.environ)

    def check_model(self, name: str) -> str:
        return self.here(lambda runs: runs.resources.models.check(runs.model(name)))

    def memory(self, work: Callable[["AnyMemory"], Awaitable[T]]) -> T:
        from wardian.runtime.memory import memory_of

        return self.here(lambda runs: work(memory_of(runs, lambda warning: show.note(warning, fg="yellow"))))

    def _lists(self, provider: str) -> list[dict[str, Abilities] | BaseException]:
        chosen = resolve(self.settings["model"], os.environ).partition(":")[0]
        providers = [provider] if provider else dict.fromkeys([chosen, *configured(os.environ)])

        async def listed(runs: "Commands") -> list[dict[str, Abilities] | BaseException]:
            return await asyncio.gather(*map(runs.resources.models.described, providers), return_exceptions=True)

        return self.here(listed)

    def models(self, provider: str = "") -> dict[str, Abilities]:
        """One provider that fails does not hide the others."""
        lists = self._lists(provider)
        names = {name: can for each in lists if isinstance(each, dict) for name, can in each.items()}
        for error in (each for each in lists if isinstance(each, BaseException)):
            if not (names and isinstance(error, WardianError)):
                raise error
            show.note(str(error), fg="yellow")
        return names

    def use_pack(self, file: str, overlays: tuple[str, ...], name: str | None, choose: dict[str, str | None]) -> None:
        from wardian.packs.load import open_pack
        from wardian.runtime.binding import with_pack

        self.app = with_pack(self.app, open_pack(file, overlays, name), self.settings, choose)

    def name_broken_skills(self) -> None:
        for problem in load(self.settings["skills_dir"]).problems:
            show.note(problem, fg="yellow")

    def offer_download(self) -> None:
        """With no model named and no key set, the embedded one is used if the user agrees to fetch it."""
        if self.settings["model"] or not at_a_terminal():
            return
        name = resolve(None, os.environ)
        if (size := pending_download(name)) and click.confirm(f"No model is set. Download {size}?", err=True):
            self.settings.chosen["model"] = name


def _load_agent(target: str) -> "Agent":
    from wardian.runtime.python.agent import Agent

    module, _, name = target.partition(":")
    folder, module = os.path.split(module.removesuffix(".py"))
    sys.path[:0] = [os.path.abspath(folder), os.getcwd()]
    try:
        agent = getattr(import_module(module), name or "agent")
    except Exception as error:
        raise UsageError(f"Cannot load --app {target}: {type(error).__name__}: {error}") from error
    if not isinstance(agent, Agent):
        raise UsageError(f"--app {target} is a {type(agent).__name__}, not an Agent.")
    return agent
