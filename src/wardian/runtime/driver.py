"""The driver: it performs what `decide` says and appends what happened. There is no other loop."""

import asyncio
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from wardian.cache.caches import Caches
from wardian.core import events as ev
from wardian.core import workflow
from wardian.core.compaction import CHARS_PER_TOKEN, estimate_tokens
from wardian.core.decide import (
    Abandon,
    AskModel,
    CheckAnswer,
    Compact,
    Invoke,
    Park,
    can_compact,
    decide,
    is_overflowing,
    out_of_time,
    time_left,
)  # fmt: skip
from wardian.core.failures import Failure, StoreError
from wardian.core.messages import Message, ToolCall, ToolSpec, Usage, UserMessage
from wardian.core.options import AgentSpec
from wardian.core.recovery import Fault, Retry, Situation, choose
from wardian.core.state import Call
from wardian.core.values import well_formed
from wardian.gate.calls import abandon, run_call
from wardian.gate.gate import Gate
from wardian.gate.tool import Tool
from wardian.models import facts
from wardian.models.model import Model, Prompt, Reply
from wardian.plugins.catalog import PLUGINS
from wardian.runtime import summary
from wardian.runtime.app import App
from wardian.runtime.caching import Caching, Front
from wardian.runtime.inbox import read_commands
from wardian.runtime.resources import Resources
from wardian.runtime.settings import Settings
from wardian.runtime.updates import Listener, Update
from wardian.store.log import Log
from wardian.store.store import now_ms
from wardian.tools import of_packs
from wardian.tools.catalog import BUILT_IN, READS, SCRIPTABLE, listed_tools, system_prompt
from wardian.tools.undo import undo

LINGER_MS = 60_000
"""A driver stays for a timer that is due this soon. For a later one the run is left `waiting`."""
POLL_SECONDS = 0.1
LOOK_UP_WINDOW_AT = 24_000
"""Tokens. The tables are slow to load, and the few hosted models with a smaller window say when it overflows."""


def _front_of(agent: AgentSpec, allowed: tuple[str, ...], tune: bool) -> Front:
    tools = of_packs.listed(agent, BUILT_IN) if agent.process else listed_tools(agent, allowed, tune)
    return system_prompt(agent), tools


class Driver:
    """Advances the session's current run as far as it will go."""

    def __init__(
        self, log: Log, resources: Resources, settings: Settings, app: App, context: Any, listener: Listener | None
    ) -> None:
        assert log.state.run
        self.log, self.state, self.run = log, log.state, log.state.run
        self._resources, self._app, self._listener = resources, app, listener
        agent, allowed = self.state.agent, self.run.brief.tools
        self._able = app.can_advance(self.run.kind, agent, self.state.options)
        if allowed:
            agent = replace(agent, tools=tuple(contract for contract in agent.tools if contract.name in allowed))
        own = {contract.name: app.tools[contract.name] for contract in agent.tools if contract.name in app.tools}
        if self.run.kind == "exec":
            own |= SCRIPTABLE
        self._tools: dict[str, Tool[..., Any]] = {"undo": undo} if self.run.kind == "undo" else BUILT_IN | own
        config = settings.chosen
        if self.run.flow and (process := agent.process):
            own, self._tools = of_packs.bound(process, own, BUILT_IN)
            theirs = {name: entry for name, entry in process.servers.items() if entry}
            config = config | {"mcp_servers": theirs | config.get("mcp_servers", {})}
        self.gate = Gate(
            log,
            resources.pool,
            resources.children,
            settings.home,
            settings.protected,
            resources.services,
            config,
            self._ask_aside,
            own,
            context,
        )
        self._caching = Caching(log, resources.services[Caches], settings.chosen)
        self._shown = agent, allowed, self.state.options.tune
        self.linger_ms = LINGER_MS
        self._thoughts: dict[int, Message] = {}
        self._looked_up = ""
        self._models: dict[str, Model] = {model.name: model for model in app.models}
        self._step: asyncio.Timeout | None = None
        self._parked: ev.Wait | None = None

    async def drive(self) -> None:
        """If the task is cancelled, so is the run, cleanly."""
        watcher = asyncio.create_task(self._watch())
        try:
            await self.advance()
        except asyncio.CancelledError:
            watcher.cancel()
            if not self.run.end:
                self.log.append(ev.StopRequested("cancelled", "The run was cancelled."))
            await self.advance()
            raise
        finally:
            watcher.cancel()
            del self.gate  # It refers back here, and the cycle would keep the conversation until a full collection.

    @property
    def _staying(self) -> bool:
        return self._able and self.log.session not in self._resources.leaving

    async def advance(self) -> None:
        log = self.log
        while True:
            match command := decide(self.state):
                case ev.RunFinished() | ev.WaitOpened():
                    self.report(command)
                case (
                    ev.StopRequested()
                    | ev.StageEntered()
                    | ev.StageCompleted()
                    | ev.StageFailed()
                    | ev.AnswerRejected()
                ):
                    log.append(command)
                case Abandon(calls):
                    await log.commit()
                    for call in calls:
                        await abandon(self.gate, call)
                case Park() if self._staying and self._lingers(command):
                    await self._interruptibly(command)
                case AskModel() | Compact() | Invoke() | CheckAnswer() if self._staying:
                    await self._interruptibly(command)
                case _:
                    await log.commit(sync=True)
                    if decide(self.state) == command:  # Or else the watcher has applied a command meanwhile.
                        return

    def _lingers(self, park: Park) -> bool:
        """Never for a person, though their time may have run out."""
        patience = 0 if self.run.wait and self.run.wait.kind == "approval" else self.linger_ms
        return park.due is not None and park.due - now_ms() <= patience

    def report(self, event: ev.RunFinished | ev.WaitOpened) -> None:
        self.log.append(event)
        needs_a_person = isinstance(event, ev.WaitOpened) and event.wait.kind not in ("timer", "signal")
        if self.state.agent.notifies and (needs_a_person or self.run.end):
            self.log.notify()

    async def _interruptibly(self, command: AskModel | Compact | Invoke | CheckAnswer | Park) -> None:
        try:
            async with asyncio.timeout(None) as step:
                self._step = step
                match command:
                    case AskModel() | Compact():
                        await self.consult(command)
                    case Invoke(calls):
                        await self._invoke(calls)
                    case CheckAnswer(text):
                        self.check(text)
                    case Park(due):
                        self._parked = self.run.wait
                        await self._sleep_until(due or 0)
                        if self.run.wait:
                            self.log.append(ev.WaitResolved("due"))
        except TimeoutError:
            if not step.expired():
                raise
        finally:
            self._step = self._parked = None

    async def _watch(self) -> None:
        """Takes commands, and the time budget, to a run that is in the middle of a step."""
        session, wakers = self.log.session, self._resources.wakers
        with self.log.store.watch(f"mail:{session}") as mail:
            wakers[session] = mail
            try:
                await self._follow(mail)
            finally:
                if wakers.get(session) is mail:
                    del wakers[session]

    async def _follow(self, mail: asyncio.Event) -> None:
        run, unread = self.run, True  # Some may have come before the watch began.
        while True:
            timed = unread or self.state.options.max_time is not None or run.flow or run.stop or self.gate.leaving
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS if timed else None):
                    await mail.wait()
            if unread := unread or mail.is_set():
                mail.clear()
                with suppress(StoreError):  # The step will meet the same error, and report it.
                    await read_commands(self.log)
                    unread = False
            left = time_left(self.state, run)
            if left is not None and run.status == "running" and not run.stop and now_ms() - run.last_at >= left * 1000:
                self.log.append(out_of_time(self.state))
            if (due := self._stage_due) and now_ms() >= due:
                self.log.append(ev.StageTimedOut(tuple(call.request.id for call in run.calls if not call.result)))
            self.gate.leaving = not self._staying
            # A cancel reaches a write in flight; a deadline does not.
            cancelled = run.stop and run.stop.status == "cancelled"
            stop = cancelled or ((run.halted or self.gate.leaving) and not self.gate.writes_in_flight)
            woken = self._parked is not None and (run.wait is not self._parked or run.paused)
            if (stop or woken) and self._step and not self._step.expired():
                self._step.reschedule(0)

    @property
    def _stage_due(self) -> int | None:
        run, process = self.run, self.state.agent.process
        if process and run.flow and run.status == "running" and not (run.stop or run.reply):
            left = workflow.time_left(process, run, run.flow)
            return None if left is None else run.last_at + left
        return None

    async def _sleep_until(self, due: int) -> None:
        await self.log.commit()
        if due > now_ms():
            await asyncio.sleep((due - now_ms()) / 1000)

    async def _invoke(self, calls: list[Call]) -> None:
        work = [(call, not call.started) for call in calls]
        for call, fresh in work:
            if fresh:
                self.log.append(ev.CallStarted(call.request.id))
        await self.log.commit()
        if len(work) == 1:
            waits = [await self.run_call(*work[0])]
        else:
            tasks = [asyncio.create_task(self.run_call(*item)) for item in work]
            try:
                waits = await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        # A run waits for one thing at a time. Any other call that waits will say so when it runs again.
        if (wait := next(filter(None, waits), None)) and not self.run.halted:
            self.report(ev.WaitOpened(wait))

    async def run_call(self, call: Call, fresh: bool) -> ev.Wait | None:
        return await run_call(self.gate, call, self._tools, fresh)

    def check(self, answer: str) -> None:
        try:
            self._app.parse(answer)
        except msgspec.MsgspecError as error:
            self.log.append(ev.AnswerRejected(f"That answer does not fit: {error}. Answer again, with only the JSON."))
        else:
            self.report(ev.RunFinished("completed", answer))

    async def consult(self, command: AskModel | Compact) -> None:
        state, summaries = self.state, self._resources.summaries
        await self._sleep_until(command.not_before)
        if found := await self._look_up_window():
            self.log.append(found)
        elif isinstance(command, Compact) and command.cut:
            self.log.append(ev.CompactionStarted(command.cut))
            summaries.begin((self.log.session, state.summarising), self._model, self._summary_prompt(command.cut))
        elif state.summarising and (isinstance(command, Compact) or not self._summary_is_coming()):
            await self._take_summary(state.summarising[0])
        else:
            try:
                reply, served = await self._ask()
            except Failure as failure:
                self._recover(failure)
                return
            if self.run.flow and self.run.flow.timed_out:
                return
            calls = tuple(map(self._numbered, reply.message.calls, range(1, len(reply.message.calls) + 1)))
            message = replace(reply.message, calls=calls)
            stage = state.stage
            if stage and not stage.keeps_thoughts:
                full, message = message, replace(message, reasoning=())
                if calls and full.reasoning:
                    self._thoughts[calls[0].id] = full
            cost = 0 if served == "hit" else self._cost(reply)
            self.log.append(ev.ModelReplied(message, reply.usage, reply.truncated, reply.prefix, cost, served))

    async def _look_up_window(self) -> ev.WindowFound | None:
        state, model = self.state, self.run.model
        if self._looked_up == model or state.window:
            return None
        if state.context_tokens < LOOK_UP_WINDOW_AT and not is_overflowing(self.run):
            return None
        self._looked_up = model
        tokens = await asyncio.to_thread(facts.context_window, model)
        return ev.WindowFound(model, tokens) if tokens else None

    def _summary_is_coming(self) -> bool:
        task = self._resources.summaries.tasks.get((self.log.session, self.state.summarising))
        return bool(task and not task.done())

    async def _take_summary(self, cut: int) -> None:
        task = self._resources.summaries.tasks.pop((self.log.session, self.state.summarising), None)
        reply = await (task or summary.ask(self._model, self._summary_prompt(cut)))
        if isinstance(reply, Reply):
            self.log.append(ev.Compacted(reply.message.text, cut, reply.usage, self._cost(reply), reply.message.model))
            return
        self.log.append(ev.CompactionFailed(well_formed(str(reply))))
        if is_overflowing(self.run):  # Otherwise the conversation may still fit.
            self._recover(reply)

    def _cost(self, reply: Reply) -> float:
        if self.state.options.max_cost is None and not (self.state.agent.process and self.state.agent.process.priced):
            return 0
        # A server that sends no counts must not make the budget endless.
        guess = Usage(self.state.context_tokens, estimate_tokens(reply.message))
        model = reply.message.model or self.run.model
        return facts.cost(model, reply.usage if reply.usage.input_tokens else guess) or 0

    @property
    def _model(self) -> Model:
        if self.run.model not in self._models:
            self._models[self.run.model] = self._resources.models.open(self.run.model)
        return self._models[self.run.model]

    def _prompt(self, system: str, tools: tuple[ToolSpec, ...], messages: list[Message], **more: Any) -> Prompt:
        options = self.state.options
        more |= {"inactivity_ms": options.send_timeout_ms, "context_window": options.context_window}
        return Prompt(system, tools, messages, user=self.state.user, **more)

    async def _ask_aside(self, system: str, text: str) -> str:
        if self.run.kind != "prompt":
            raise Failure("This run has no model.")
        prompt = self._prompt(system, (), [UserMessage(text)], reasoning_effort=self.gate.config.get("audit_effort"))
        reply = await self._model.reply(prompt, lambda *_: None)
        self.log.append(ev.ModelConsulted(reply.usage, self._cost(reply), reply.message.model))
        return reply.message.text

    async def _ask(self) -> tuple[Reply, ev.Served]:
        state, effort = self.state, self.state.options.reasoning_effort
        if not self.run.steps and "execute_javascript" in self._tools and (self.run.flow or not self._app.tools):
            self._resources.pool.warm(state.user, state.limits)
        functions = "\n".join(plugin.api for name, plugin in PLUGINS.items() if name in state.holdings.usable)
        front = await self._caching.front(_front_of, *self._shown)
        messages = state.messages
        if self._thoughts:  # Providers want them back after a call, though the pack keeps them out of the log.
            messages = [self._thoughts.get(m.calls[0].id, m) if getattr(m, "calls", ()) else m for m in messages]  # type: ignore[union-attr]
        prompt = self._prompt(*front, messages, functions=functions, reasoning_effort=effort)
        return await self._caching.reply(self._model, prompt, self._on_delta)

    def _summary_prompt(self, cut: int) -> Prompt:
        state, attempts = self.state, self.run.trouble.attempts if self.run.trouble else 0
        tokens = min(state.context_tokens, state.window or state.context_tokens) * 0.7
        text = summary.transcript(state.messages[:cut], int(max(tokens * CHARS_PER_TOKEN * 0.7**attempts, 2000)))
        return self._prompt(summary.SYSTEM, (), [UserMessage(text)])

    def _on_delta(self, kind: Literal["text", "reasoning"], text: str) -> None:
        if self._listener:
            self._listener(Update(kind, text, self.run.id))

    def _numbered(self, call: ToolCall, offset: int) -> ToolCall:
        tool = self.gate.tools.get(call.name)
        overlaps = call.name in READS or bool(tool and tool.effect == "read")
        return replace(call, id=self.state.holdings.last_call + offset, overlaps=overlaps)

    def _recover(self, failure: Failure) -> None:
        fault = replace(Fault.of(failure), message=well_formed(str(failure)))
        run, trouble, most = self.run, self.run.trouble, self.state.options.max_attempts
        attempts = trouble.attempts + 1 if trouble else 1
        situation = Situation(
            attempts,
            (now_ms() - trouble.since) / 1000 if trouble else 0,
            attempts,
            f"{run.id} {run.steps}",
            can_fall_back=self.state.options.fallback_model not in (None, run.model),
            can_degrade=attempts < max(most, 2) and can_compact(self.state, run),
        )
        strategy, delay = choose(fault, situation, Retry(most, backoff=0.5, circuit_after=5, exhausted="fail"))
        retry_at = now_ms() + round(delay * 1000)
        strategy = strategy if strategy in ("retry", "wait", "fallback", "degrade") else "fail"
        self.log.append(ev.RecoveryChosen(run.model, fault.category, fault.message, strategy, retry_at=retry_at))
