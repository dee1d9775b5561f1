"""/chat: one request and its answer, whole or as it is written."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal

from fastapi import Response
from pydantic import Field

from wardian.core import events as ev
from wardian.core.failures import WardianError
from wardian.core.result import Result
from wardian.models.catalog import PROVIDERS
from wardian.models.providers import HYPHA_NAMES
from wardian.runtime.updates import Update
from wardian.server.callers import Caller
from wardian.server.http import KEEP_ALIVE, Body, EventStream, Id, Line, Refusal, frame, ok, refusal_of
from wardian.server.live import at_rest
from wardian.server.prompts import PromptRefs, instructions
from wardian.server.routes.files import with_files
from wardian.server.routes.memories import MemoryScope
from wardian.server.routing import Who, routes
from wardian.server.views import View, run_view
from wardian.store.store import RunInfo

router = routes("chat")
Effort = Literal["low", "medium", "high", "xhigh"]
Method = Literal["direct", "cot"]
"""hypha's. Its methods that search among several answers are refused."""
_EFFORTS = {"direct": None, "cot": "medium"}


class Reasoning(Body):
    effort: Effort | None = None
    method: Method = "direct"


class Cache(Body):
    enabled: bool = True


class Chat(Body):
    message: str = Field(min_length=1)
    session_id: Id | None = None
    model: Line | None = None
    provider: Line | None = None
    agent_id: Line | None = None
    system_prompt: str | None = None
    prompt_refs: PromptRefs = ()
    skills: list[Line] = Field([], max_length=20)
    attachments: list[str] = Field([], max_length=100, description="Paths that were uploaded to the session.")
    reasoning: Literal[Effort, Method] | Reasoning | None = None
    cache: bool | Cache = True
    memory_scope: MemoryScope | None = None


def _model(provider: str | None, model: str | None) -> str | None:
    if not provider:
        return model
    if model:
        return f"{provider}:{model.removeprefix(f'{provider}:')}"
    if known := PROVIDERS.get(HYPHA_NAMES.get(provider, provider)):
        return f"{provider}:{known.default_model}"
    raise Refusal(400, f"The provider {provider!r} has no default model. Name a model too.")


async def _start(caller: Caller, body: Chat) -> Result:
    session = body.session_id and await caller.session(body.session_id, new=True)
    how = body.reasoning
    effort = (how.effort or how.method if isinstance(how, Reasoning) else how) or "direct"
    settings = {
        "model": caller.model(_model(body.provider, body.model)),
        "reasoning_effort": _EFFORTS.get(effort, effort),
        "memory_scope": body.memory_scope,
        "no_cache": not (body.cache.enabled if isinstance(body.cache, Cache) else body.cache) or None,
    }
    prompt, images = await with_files(caller, session, body.message, body.attachments)
    system = instructions(caller, body.prompt_refs, body.system_prompt)
    async with caller.starting(body.agent_id, system, **settings) as runs:
        return await runs.start(prompt, session, caller.key, attach=images, skills=body.skills)


class Answer:
    """What a run's events add up to for a chat client."""

    def __init__(self) -> None:
        self.model, self.said = "", ""
        self.calls: dict[int, View] = {}

    def take(self, item: ev.Stored | Update) -> View | None:
        """What to tell a client that is listening."""
        match item if isinstance(item, Update) else item.event:
            case Update(kind="retry"):
                return {"type": "retry"}
            case Update(kind=kind, text=text):
                return {"type": "content" if kind == "text" else kind, "content": text}
            case ev.ModelReplied(message=message):
                self.model, self.said = message.model, message.text
                self.calls |= {c.id: {"id": c.id, "name": c.name, "arguments": c.arguments} for c in message.calls}
            case ev.AnswerRejected():
                return {"type": "retry"}
            case ev.CallStarted(call=call) if made := self.calls.get(call):
                return {"type": "call", "call": call, "tool": made["name"], "content": made["arguments"]}
            case ev.CallFinished(call=call, text=text, failed=failed) if made := self.calls.get(call):
                return {"type": "result", "call": call, "tool": made["name"], "content": text, "failed": failed}
        return None

    async def whole(self, caller: Caller, info: RunInfo) -> View:
        run = await run_view(caller.store, info)
        ids = {"sessionId": info.session, "runId": info.id}
        if run["status"] in ("failed", "cancelled"):
            status = 502 if run["status"] == "failed" else 409
            raise Refusal(status, run["error"], f"RUN_{run['status'].upper()}", ids | {"content": run["output"]})
        provider, _, model = self.model.partition(":") if ":" in self.model else ("", "", self.model)
        return ids | {
            "messageId": f"{info.id}:answer", "content": self.said if run["output"] is None else run["output"],
            "model": model, "provider": provider, "finishReason": "stop" if info.finished else run["status"],
            "toolCalls": [*self.calls.values()], **{key: run[key] for key in ("status", "pending", "usage", "files")},
        }  # fmt: skip


@router.post("/chat")
async def chat(body: Chat, caller: Who) -> Response:
    """Answers when the run has finished, or with 202 when it has to wait. Hanging up does not end the run."""
    posted, answer = await _start(caller, body), Answer()
    info = await caller.server.live.rest(posted.session_id, posted.run_id)
    async for stored in caller.store.run_events(info):
        answer.take(stored)
    return ok(await answer.whole(caller, info), 200 if info.finished else 202)


@router.post("/chat/stream", response_class=EventStream)
async def chat_stream(body: Chat, caller: Who) -> Response:
    """By `type`: start; then content, reasoning, call, result and retry; last, done or error."""
    return EventStream(_stream(caller, await _start(caller, body)))


async def _stream(caller: Caller, posted: Result) -> AsyncGenerator[bytes, None]:
    answer, ids = Answer(), {"sessionId": posted.session_id, "runId": posted.run_id}
    yield frame({"type": "start"} | ids)
    try:
        async with aclosing(caller.server.live.follow(posted.session_id, posted.run_id)) as batches:
            async for info, batch in batches:
                if told := b"".join(map(frame, filter(None, map(answer.take, batch)))):
                    yield told
                if info and at_rest(info):
                    yield frame({"type": "done"} | await answer.whole(caller, info))
                    return
                if not (info or batch):
                    yield KEEP_ALIVE
    except (Refusal, WardianError) as error:
        refusal = refusal_of(error)
        yield frame({"type": "error", "error": refusal.detail, "code": refusal.code} | ids)
