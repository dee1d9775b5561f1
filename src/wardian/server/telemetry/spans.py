"""A finished run as one OpenTelemetry trace, in the GenAI semantic conventions."""

import asyncio
import logging
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from threading import Thread
from typing import Any, Self

import msgspec
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

from wardian.core.failures import StoreError
from wardian.core.journal import Entry
from wardian.core.messages import ToolCall, Usage
from wardian.core.options import AgentSpec
from wardian.core.values import encode
from wardian.models.providers import PREFIXES
from wardian.server.telemetry.activity import Activity, Request, activity_of, tool_of
from wardian.store.store import RunInfo, Store

MAX_WAITING = 10_000
MAX_HOST_CALLS = 200
MAX_CONTENT = 16_000
FLUSH_EVERY = 512
"""Spans. The SDK drops what its queue cannot hold, and a run can bring thousands at once."""
CLOSE_SECONDS = 2
SCHEMA = "https://opentelemetry.io/schemas/1.41.0"
_PROVIDERS = {"azure": "azure.ai.openai", "gemini": "gcp.gemini"}
_USAGE = "input_tokens", "output_tokens", "cache_read.input_tokens", "cache_creation.input_tokens"
Attributes = dict[str, Any]
_log = logging.getLogger("wardian")


def _model(name: str) -> Attributes:
    provider, _, model = name.partition(":")
    provider, model = (provider, model) if provider in PREFIXES else ("python", name)
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": model}


def _usage(usage: Usage) -> Attributes:
    """A server that sends no counts has not used none."""
    counts = zip(_USAGE, msgspec.structs.astuple(usage), strict=True)
    return {f"gen_ai.usage.{name}": count for name, count in counts if count}


def _messages(role: str, text: str, *parts: Attributes, **more: str) -> str:
    said = [{"type": "text", "content": text[:MAX_CONTENT]}] if text else []
    return encode([{"role": role, "parts": [*said, *parts], **more}]).decode()


def _asked(call: ToolCall) -> Attributes:
    arguments = msgspec.Raw(call.arguments) if len(call.arguments) <= MAX_CONTENT else call.arguments[:MAX_CONTENT]
    return {"type": "tool_call", "id": str(call.id), "name": call.name, "arguments": arguments}


class _Ids(RandomIdGenerator):
    """A trace's id follows from its run's, so that either leads to the other."""

    run = ""

    def generate_trace_id(self) -> int:
        return int(sha256(self.run.encode()).hexdigest()[:32], 16)


class Exporter:
    """A collector that is slow or down holds up nothing but this."""

    def __init__(self, store: Store, console: bool, content: bool) -> None:
        self._store, self._content, self._ids, self._unflushed = store, content, _Ids(), 0
        ours = Resource.create({"service.name": "wardian", "service.version": version("wardian")})
        self._provider = TracerProvider(
            resource=ours.merge(OTELResourceDetector().detect()), id_generator=self._ids, shutdown_on_exit=False
        )
        self._provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter() if console else OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("wardian", version("wardian"), SCHEMA)
        self._waiting: asyncio.Queue[RunInfo] = asyncio.Queue(MAX_WAITING)

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._export())
        return self

    async def __aexit__(self, *_: object) -> None:
        """The SDK would wait 30 s for a silent collector, which is longer than a container is given to stop."""
        closing = Thread(target=self._provider.shutdown, daemon=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._waiting.join(), CLOSE_SECONDS)
        self._task.cancel()
        closing.start()
        await asyncio.to_thread(closing.join, CLOSE_SECONDS)

    def add(self, info: RunInfo) -> None:
        try:
            self._waiting.put_nowait(info)
        except asyncio.QueueFull:
            _log.warning("The trace of %s is dropped: the collector is behind.", info.id)

    async def _export(self) -> None:
        while True:
            info, effects = await self._waiting.get(), {}
            try:
                run = await activity_of(self._store, info)
                for call in (each.outcome for each in run.calls if 0 < each.outcome.host_calls <= MAX_HOST_CALLS):
                    effects[call.call] = await self._store.journal(info.session, call.call, call.call)
                if run.end:  # Or else it has been deleted.
                    agent = (await self._store.fold(info.session, before=info.first_seq))[0].agent
                    await asyncio.to_thread(self._trace, run, agent, effects)
            except Exception as error:
                _log.error("Run %s is not traced: %s", info.id, error, exc_info=not isinstance(error, StoreError))
            self._waiting.task_done()

    def _span(
        self,
        parent: Context,
        name: str,
        began: int,
        ended: int,
        attributes: Attributes,
        error: str = "",
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Context:
        """An error's message may quote anything, so only its type is sent."""
        attributes = attributes | ({"error.type": error} if error else {})
        span = self._tracer.start_span(name, parent, kind, attributes, start_time=began * 1_000_000)
        if error:
            span.set_status(StatusCode.ERROR)
        span.end(max(began, ended) * 1_000_000)
        self._unflushed += 1
        if self._unflushed >= FLUSH_EVERY:
            self._unflushed = 0
            self._provider.force_flush()
        return set_span_in_context(span, parent)

    def _root(self, run: Activity, agent: AgentSpec, shared: Attributes) -> Context:
        assert run.end
        info, status = run.info, run.end.status
        name, about = f"run {info.kind}", shared | {"user.id": info.user_id, "wardian.run.status": status}
        if info.kind == "prompt":
            what, called = ("workflow", agent.process.workflow) if agent.process else ("agent", info.agent)
            name = f"invoke_{what} {called}"
            about |= {"gen_ai.operation.name": f"invoke_{what}", f"gen_ai.{what}.name": called}
            about |= _model(run.requests[0].model) if run.requests else {}
            about |= _usage(sum((each.usage for each in run.requests if each.paid), Usage()))
            if self._content:
                reason = "stop" if status == "completed" else "error"
                about["gen_ai.input.messages"] = _messages("user", run.prompt)
                about["gen_ai.output.messages"] = _messages("assistant", run.end.output, finish_reason=reason)
        self._ids.run = info.id
        return self._span(Context(), name, info.started, run.ended, about, "run_failed" * (status == "failed"))

    def _trace(self, run: Activity, agent: AgentSpec, effects: dict[int, list[Entry]]) -> None:
        info, known = run.info, {tool.name for tool in agent.tools}
        shared = {"gen_ai.conversation.id": info.session, "gen_ai.agent.name": info.agent, "wardian.run.id": info.id}
        root = self._root(run, agent, shared)
        for request in run.requests:
            about = shared | self._chat(request)
            here = about["gen_ai.provider.name"] in ("local", "python") or about.get("wardian.cache") == "hit"
            name, kind = f"chat {about['gen_ai.request.model']}", SpanKind.INTERNAL if here else SpanKind.CLIENT
            self._span(root, name, request.began, request.ended, about, request.error, kind)
        for pause in run.pauses:
            self._span(root, f"wait {pause.kind}", pause.began, pause.ended, shared)
        for call in run.calls:
            name, id = tool_of(call.request, known), call.request.id
            about = shared | _tool(name, str(id)) | {"wardian.host_calls": call.outcome.host_calls}
            if self._content:
                about["gen_ai.tool.call.arguments"] = call.request.arguments[:MAX_CONTENT]
                about |= {} if call.outcome.failed else {"gen_ai.tool.call.result": call.outcome.text[:MAX_CONTENT]}
            error = "tool_error" * call.outcome.failed
            parent = self._span(root, f"execute_tool {name}", call.began, call.ended, about, error)
            for entry in effects.get(id, ()):
                if entry.done and entry.address != str(id) and entry.tool != "begin":
                    about = shared | _tool(entry.tool, entry.address) | {"wardian.effect": entry.effect}
                    error = "tool_error" * (entry.error is not None)
                    self._span(parent, f"execute_tool {entry.tool}", entry.began_at, entry.at, about, error)

    def _chat(self, request: Request) -> Attributes:
        about = {"gen_ai.operation.name": "chat", "wardian.purpose": request.purpose} | _model(request.model)
        about |= _usage(request.usage) if request.paid else {}
        if reply := request.reply:
            reason = "length" if reply.truncated else "tool_call" if reply.message.calls else "stop"
            about["gen_ai.response.finish_reasons"] = [reason]
            about |= {"wardian.cache": reply.cache} if reply.cache else {}
            if self._content:
                calls, text = map(_asked, reply.message.calls), reply.message.text
                about["gen_ai.output.messages"] = _messages("assistant", text, *calls, finish_reason=reason)
        return about


def _tool(name: str, call: str) -> Attributes:
    about = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.type": "function"}
    return about | {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call}
