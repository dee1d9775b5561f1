"""A run's requests to its model: the next step, a summary, an aside, and what to do when one fails."""

import asyncio
from functools import lru_cache, partial
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from wardian.cache.caches import Caches
from wardian.core import events as ev
from wardian.core.compaction import CHARS_PER_TOKEN, estimate_tokens
from wardian.core.decide import (
    AskModel,
    Compact,
    can_compact,
    is_overflowing,
)  # fmt: skip
from wardian.core.failures import Failure
from wardian.core.messages import AssistantMessage, Message, ToolCall, ToolSpec, Usage, UserMessage
from wardian.core.options import AgentSpec
from wardian.core.recovery import Fault, Retry, Situation, choose
from wardian.core.values import encode, well_formed
from wardian.models import facts
from wardian.models.model import Model, Prompt, Reply
from wardian.plugins import mcp
from wardian.plugins.catalog import PLUGINS
from wardian.runtime.app import App
from wardian.runtime.driving import summary
from wardian.runtime.driving.caching import Caching, Front
from wardian.runtime.resources import Resources
from wardian.runtime.settings import Settings
from wardian.runtime.updates import Listener, Update
from wardian.store.log import Log
from wardian.store.store import now_ms
from wardian.tools import of_packs
from wardian.tools.catalog import BUILT_IN, READS, listed_tools, system_prompt

LOOK_UP_WINDOW_AT = 24_000
"""Tokens. The tables are slow to load, and the few hosted models with a smaller window say when it overflows."""
_shown = msgspec.json.Decoder(tuple[AgentSpec, tuple[str, ...], bool])


@lru_cache(32)
def _front_of(inputs: bytes) -> Front:
    """A server's runs have few agents between them."""
    agent, allowed, tune = _shown.decode(inputs)
    tools = of_packs.listed(agent, BUILT_IN) if agent.process else listed_tools(agent, allowed, tune)
    return system_prompt(agent), tools


class Consultant:
    """`agent` has only the tools that this run may use."""

    def __init__(
        self, log: Log, resources: Resources, settings: Settings, app: App, agent: AgentSpec, listener: Listener | None
    ) -> None:
        assert log.state.run
        self.log, self.state, self.run = log, log.state, log.state.run
        self._resources, self._listener = resources, listener
        self._caching = Caching(log, resources.services[Caches], settings.chosen)
        self._shown = agent, self.run.brief.tools, self.state.options.tune
        self._front: Front | None = None
        self._reads = READS | {contract.name for contract in agent.tools if contract.effect == "read"}
        self._audit_effort = settings["audit_effort"]
        self._has_mcp = bool(settings.chosen.get("mcp_servers"))
        self._models: dict[str, Model] = {model.name: model for model in app.models}
        self._thoughts: dict[int, Message] = {}
        self._looked_up = ""

    async def perform(self, command: AskModel | Compact) -> None:
        state, summaries = self.state, self._resources.summaries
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
            if not (self.run.flow and self.run.flow.timed_out):
                self._take_reply(reply, served)

    def _take_reply(self, reply: Reply, served: ev.Served) -> None:
        calls = tuple(map(self._numbered, reply.message.calls, range(1, len(reply.message.calls) + 1)))
        message, stage = replace(reply.message, calls=calls), self.state.stage
        if stage and not stage.keeps_thoughts:
            if calls and message.reasoning:
                self._thoughts[calls[0].id] = message
            message = replace(message, reasoning=())
        cost = 0 if served == "hit" else self._cost(reply)
        self.log.append(ev.ModelReplied(message, reply.usage, reply.truncated, reply.prefix, cost, served))

    def _with_thoughts(self, message: Message) -> Message:
        """Providers want them back after a call, though a pack may keep them out of the log."""
        called = isinstance(message, AssistantMessage) and message.calls
        return self._thoughts.get(called[0].id, message) if called else message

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

    async def ask_aside(self, system: str, text: str) -> str:
        if self.run.kind != "prompt":
            raise Failure("This run has no model.")
        prompt = self._prompt(system, (), [UserMessage(text)], reasoning_effort=self._audit_effort)
        reply = await self._model.reply(prompt, lambda *_: None)
        self.log.append(ev.ModelConsulted(reply.usage, self._cost(reply), reply.message.model))
        return reply.message.text

    async def _ask(self) -> tuple[Reply, ev.Served]:
        state, effort = self.state, self.state.options.reasoning_effort
        on_delta = partial(self._on_delta, self.log.position)
        process = state.agent.process
        if not self.run.steps and ("execute_javascript" in process.tools if process else not state.agent.tools):
            self._resources.pool.warm(state.user, state.limits)
        if self._has_mcp:
            mcp.warm()
        functions = "\n".join(plugin.api for name, plugin in PLUGINS.items() if name in state.holdings.usable)
        front = self._front = self._front or await self._caching.front(_front_of, encode(self._shown))
        messages = list(map(self._with_thoughts, state.messages)) if self._thoughts else state.messages
        prompt = self._prompt(*front, messages, functions=functions, reasoning_effort=effort)
        return await self._caching.reply(self._model, prompt, on_delta)

    def _summary_prompt(self, cut: int) -> Prompt:
        state, attempts = self.state, self.run.trouble.attempts if self.run.trouble else 0
        tokens = min(state.context_tokens, state.window or state.context_tokens) * 0.7
        text = summary.transcript(state.messages[:cut], int(max(tokens * CHARS_PER_TOKEN * 0.7**attempts, 2000)))
        return self._prompt(summary.SYSTEM, (), [UserMessage(text)])

    def _on_delta(self, after: int, kind: Literal["text", "reasoning"], text: str) -> None:
        if self._listener:
            self._listener(Update(kind, text, self.run.id, after=after))

    def _numbered(self, call: ToolCall, offset: int) -> ToolCall:
        return replace(call, id=self.state.holdings.last_call + offset, overlaps=call.name in self._reads)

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
