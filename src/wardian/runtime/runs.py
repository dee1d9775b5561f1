"""Everything that can be done to a run. `Agent` and the command line are both clients of this."""

import asyncio
import dataclasses
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec.structs import replace

from wardian.core import events as ev
from wardian.core.failures import UsageError
from wardian.core.limits import Engine
from wardian.core.mail import Cancel, Decide, Mail, Pause, Signal, Start
from wardian.core.messages import ToolCall
from wardian.core.options import Options
from wardian.core.places import OWNER, root_of
from wardian.core.result import Result
from wardian.core.state import State
from wardian.core.values import encode, well_formed
from wardian.models.providers import CHOICES, pending_download, resolve
from wardian.runtime import briefing, script
from wardian.runtime.app import App
from wardian.runtime.briefing import Attachment
from wardian.runtime.driving import turns
from wardian.runtime.driving.turns import Conflict
from wardian.runtime.records import spending
from wardian.runtime.resources import Resources
from wardian.runtime.settings import Settings
from wardian.runtime.updates import Listener, Update
from wardian.runtime.users import changed, workspace_of
from wardian.store.store import RunInfo
from wardian.store.upkeep import Retention, collect_daily
from wardian.tools.catalog import offers

if TYPE_CHECKING:
    from wardian.memory.memory import Memory

MAX_INPUT_BYTES = 32 << 20
TAKEN_WITHIN_SECONDS = 10
DECISIONS: dict[ev.WaitKind, tuple[tuple[ev.Decision, ...], str]] = {
    "approval": (("approve", "once", "deny"), "approve or deny it"),
    "question": (("answer", "deny"), "answer or deny it"),
    "review": (("done", "retry", "deny"), "resolve it as done or to be retried, or deny it"),
    "quarantine": (("done", "retry", "deny"), "resolve it as done or to be retried, or deny it"),
}


def new_id(prefix: str, seed: str | None = None) -> str:
    return f"{prefix}_{(os.urandom(8) if seed is None else sha256(encode(seed)).digest()).hex()[:16]}"


@dataclass
class Runs:
    """Each command returns when its run has come to rest, unless there is a `hand_over(session, user)`. Then it is only
    posted, and whoever is told calls `turns.advance`. With `patient`, a start stays in line behind a run that waits.
    """

    resources: Resources
    settings: Settings
    app: App
    context: Any = None
    listener: Listener | None = None
    user: str = OWNER
    hand_over: Callable[[str, str], None] | None = None
    patient: bool = False

    def __post_init__(self) -> None:
        self.store = self.resources.store

    @property
    def retention(self) -> Retention:
        settings = self.settings
        return Retention(*(settings[name] for name in ("journal_days", "journal_mb", "artifact_days", "artifact_mb")))

    @property
    def memory(self) -> "Memory":
        from wardian.runtime.memory import memory_of

        return memory_of(self)

    async def find(self, run: str) -> RunInfo:
        if not isinstance(run, str):
            raise UsageError(f"Name a run by its id, such as result.run_id, not by a {type(run).__name__}.")
        return await self.store.find_run(self.user, run)

    async def session(self, name: str) -> str:
        """Only the ids that Wardian makes can be cut short: the user's `chat-1` must never stand for `chat-12`."""
        if not isinstance(name, str):
            raise UsageError(f"Name a session by its id, such as result.session_id, not by a {type(name).__name__}.")
        if name.startswith("run_") and (runs := await self.store.runs("user_id = ? AND id = ?", self.user, name)):
            raise UsageError(f"{name} is a run. Name its session: {runs[0].session}.")
        found = await self.store.find_session(self.user, name)
        if found != name and not re.fullmatch("ses_[0-9a-f]{16}", found):
            raise UsageError(f"There is no session {name!r}. `wardian runs list` shows what there is.")
        return found

    async def result(self, run: str) -> Result:
        info = await self.find(run)
        result = await self.store.result(info.id)
        if result.status == "completed" and result.kind == "prompt" and self.app.output is not None:
            with suppress(msgspec.MsgspecError):  # It may be another agent's run.
                return replace(result, output=self.app.parse(result.output))
        return result

    async def cost(self, run: str) -> float | None:
        """In US dollars at list prices, or None if a price is not known."""
        return await spending.cost_of(self.store, await self.find(run))

    async def latest(self, session: str | None = None) -> RunInfo:
        """The session's last run, or this agent's. A finished undo is passed over: there is nothing to carry on."""
        wanted = "(kind != 'undo' OR status IN ('running', 'waiting', 'quarantined'))"
        if session is not None:
            found = await self.store.runs(f"session = ? AND {wanted}", await self.session(session), limit=1)
        else:
            found = await self.store.runs(
                f"user_id = ? AND agent = ? AND {wanted}", self.user, self.app.spec.name, limit=1
            )
        if not found:
            raise UsageError(f"The agent {self.app.spec.name!r} has no session to resume. Start one first.")
        return found[0]

    async def start(
        self,
        prompt: str,
        session: str | None = None,
        key: str | None = None,
        *,
        attach: Sequence[Attachment] = (),
        skills: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        tools: Sequence[str] = (),
    ) -> Result:
        """For an agent with a pack, `prompt` is the task's input as JSON. Any `tools` are the only ones allowed."""
        if not isinstance(prompt, str) or not prompt.strip():
            raise UsageError("The prompt is empty, or is not text. Say what you want done.")
        return await self._start(well_formed(prompt), (), session, key, attach, skills, metadata, tools)

    async def execute(
        self,
        code: str,
        event: Any,
        title: str,
        session: str | None = None,
        key: str | None = None,
        *,
        attach: Sequence[Attachment] = (),
    ) -> Result:
        """Run a handler with no model."""
        return await self._start(well_formed(title), script.calls_of(code, event), session, key, attach)

    async def call(
        self, tool: str, arguments: dict[str, Any], title: str, session: str | None = None, key: str | None = None
    ) -> Result:
        """Run one tool with no model."""
        return await self._start(well_formed(title), (ToolCall(tool, encode(arguments).decode()),), session, key)

    async def _start(
        self,
        prompt: str,
        calls: tuple[ToolCall, ...],
        session: str | None,
        key: str | None,
        attach: Sequence[Attachment] = (),
        skills: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        tools: Sequence[str] = (),
    ) -> Result:
        self.app.admit(prompt, metadata or {}, needs_model=not calls)
        files, images, data = briefing.attached(self.settings, attach, shown=not calls)
        if len(prompt) + sum(len(call.arguments) for call in calls) + sum(map(len, data)) > MAX_INPUT_BYTES:
            raise UsageError(f"The input is over {MAX_INPUT_BYTES >> 20} MB. Put the data in a file under --base-dir.")
        if session is not None and not (isinstance(session, str) and 0 < len(session) <= 200 and session.isprintable()):
            raise UsageError("A session id is text of 1 to 200 printable characters.")
        if key == "":
            raise UsageError("The idempotency key is empty. Pass None for a request that has none.")
        # Ids that follow from the key make rival requests meet in one session, where they are taken in turn.
        seed = None if key is None else f"{self.user}\0{self.app.spec.name}\0{key}"
        run, target = new_id("run", seed), session or new_id("ses", seed and f"{seed}\0session")
        state = await self.store.terms(target) if session else State()
        if state.user not in ("", self.user):
            raise Conflict(turns.taken(target))
        if self.hand_over and not self.settings["base_dir"]:  # Whoever takes it up may share no disk with us.
            self = dataclasses.replace(
                self, settings=changed(self.settings, base_dir=root_of(workspace_of(target, state)))
            )
        model = state.options.model if self.app.has_model(state.options.model) else ""
        earlier = Options(model, base_dir=state.options.base_dir, confirm_writes=state.options.confirm_writes)
        earlier = replace(earlier, memory=state.options.memory, memory_scope=state.options.memory_scope)
        options = self.options(earlier, state.options.limits.engine if state.user else "auto", needs_model=not calls)

        def tell(text: str) -> None:
            if self.listener:
                self.listener(Update("notice", text, run))

        brief = ev.Brief(tools=tuple(tools), files=files, images=images, metadata=metadata or {})
        recall: briefing.Recall = []
        if not calls:
            brief = await briefing.for_model(self, target, run, options, prompt, skills, brief, tell, recall)
        command = Start(
            run,
            prompt,
            self.app.spec,
            options,
            "exec" if calls else "prompt",
            calls,
            self.settings.folder(),
            offers(self.settings.chosen),
            None if brief == ev.Brief() else brief,
            data,
            self.patient,
            tuple(recall),
        )
        await collect_daily(self.store, self.retention)
        if key is not None and (clash := await turns.clash(self.store, target, command)):
            raise Conflict(clash)
        if key is not None and self.hand_over and await self.store.runs("id = ?", run):
            return await self.result(run)
        return await self._carry(target, run, command, key)

    def options(self, base: Options, engine: Engine | Literal["auto"], needs_model: bool) -> Options:
        """Checks what it can before anything is stored. `engine` holds unless the user names one."""
        options, named = self.settings.options(base), self.settings["sandbox"]
        chosen = self.resources.engine(engine if named in (None, "auto") else named)
        limits = replace(options.limits, engine=chosen)
        options = replace(options, cwd=os.getcwd(), limits=limits, served=bool(self.hand_over))
        for folder in options.cwd, self.settings.folder() or "":
            if well_formed(folder) != folder:
                raise UsageError(f"The name of the folder {folder!a} is not UTF-8. Rename it, or use another.")
        if not needs_model:
            return options
        fallback = options.fallback_model and self.model(options.fallback_model)
        return spending.with_prices(replace(options, model=self.model(options.model), fallback_model=fallback))

    def model(self, name: str) -> str:
        if name in [model.name for model in self.app.models]:
            return name
        full = resolve(name, os.environ)
        if not name and (download := pending_download(full)):
            raise UsageError(
                f"No model is chosen. Set ANTHROPIC_API_KEY or OPENAI_API_KEY; or pass --model {full} to download "
                f"{download}, --model local:tiny for a small first try, or any of {CHOICES}."
            )
        self.resources.models.open(full)
        return full

    async def resume(self, session: str | None = None) -> Result:
        info = await self.latest(session)
        at_rest = info.status in ("waiting", "quarantined")  # Whatever it waits for, it may be paused as well.
        return await self._carry(info.session, info.id, Pause(info.id, False) if at_rest else None)

    async def decide(
        self,
        run: str,
        decision: ev.Decision,
        text: str = "",
        seen: ev.Wait | None = None,
        key: str | None = None,
        by: str = "",
    ) -> Result:
        """`seen` is the wait that the person was shown; without it the decision is for the one that is open now."""
        info = await self.find(run)
        wait = seen or (await self.store.result(info.id)).pending
        if wait is None or wait.kind not in DECISIONS:
            why = wait.message if wait else f"It is {info.status}."
            raise Conflict(f"Run {info.id} is not waiting for a decision. {why}")
        allowed, remedy = DECISIONS[wait.kind]
        if decision not in allowed:
            raise Conflict(f"Run {info.id} has an open {wait.kind}: {remedy}.")
        choices = wait.detail.get("choices", ())
        if decision == "answer" and not wait.detail.get("allow_freeform", True) and text not in choices:
            raise UsageError(f"The answer must be one of: {', '.join(choices)}.")
        command = Decide(info.id, wait.address, wait.subject, decision, well_formed(text), by)
        return await self._carry(info.session, info.id, command, key and f"{info.id} {key}")

    async def signal(self, run: str, key: str, payload: Any = None, idempotency_key: str | None = None) -> Result:
        info, data = await self.find(run), encode(payload)
        if len(data) > MAX_INPUT_BYTES // 32:
            raise UsageError("A signal's payload may take 1 MB. Put the data in a file, and send its path.")
        command = Signal(info.id, well_formed(key), msgspec.json.decode(data))
        return await self._carry(info.session, info.id, command, idempotency_key and f"{info.id} {idempotency_key}")

    async def cancel(self, run: str) -> Result:
        info = await self.find(run)
        return await self._carry(info.session, info.id, Cancel(info.id))

    async def pause(self, run: str) -> Result:
        info = await self.find(run)
        return await self._carry(info.session, info.id, Pause(info.id, True))

    async def undo(self, run: str, key: str | None = None) -> Result:
        info = await self.recorded(run, "undone")
        state = (await self.store.fold(info.session))[0]
        if state.unfinished:
            other = state.unfinished.id
            raise Conflict(f"Run {other} of that session has not finished. First: wardian runs cancel {other}")
        if info.first_call <= state.last_imported_call:
            raise Conflict(f"Run {info.id} was imported, so its paths are not this machine's. Undo it where it ran.")
        call = ToolCall("undo", encode({"run": info.id}).decode())
        undoing = new_id("run", key and f"{info.id}\0undo\0{key}")
        command = Start(undoing, f"undo {info.id}", state.agent, state.options, "undo", (call,))
        return await self._carry(info.session, command.run, command)

    async def recorded(self, run: str, verb: str) -> RunInfo:
        info = await self.find(run)
        if info.expired:
            raise Conflict(
                f"Run {info.id} cannot be {verb}: its journal has expired. "
                "--journal-days and --journal-mb keep later ones for longer."
            )
        return info

    async def _carry(self, session: str, run: str, command: Mail | None, key: str | None = None) -> Result:
        if self.hand_over:
            await self.send(session, command, key)
            starts = isinstance(command, Start)
            return Result(session, run, "running") if starts else await self.result(run)
        await turns.carry(self, session, run, command, None if isinstance(command, Start) else key)
        result = await self.result(run)
        if result.status == "running":
            agent = (await self.find(run)).agent
            lacking = (
                f"Run {run} needs the agent {agent!r}, with the tools and model that it started with. Any decision is "
                "stored. Carry on with that agent's resume(), or with --app MODULE:AGENT."
            )
            return replace(result, error=lacking)
        return result

    async def send(self, session: str, command: Mail | None, key: str | None = None) -> None:
        """Post and hand over. Any command but a start is taken within moments, so its refusal is waited for."""
        assert self.hand_over
        letter = await turns.post(self, session, command, key) if command else None
        self.hand_over(session, self.user)
        if not isinstance(command, Start):
            with self.store.watch(f"log:{session}") as change, suppress(TimeoutError):
                async with asyncio.timeout(TAKEN_WITHIN_SECONDS):
                    while not await turns.settled(self.store, letter):
                        await turns.changed(change, TAKEN_WITHIN_SECONDS)
