"""Ollama's own protocol. Its OpenAI-compatible one can neither set the window nor refuse a prompt that outgrows it."""

import json
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from wardian.core.messages import AssistantMessage, Message, ToolResults, Usage, UserMessage
from wardian.core.values import well_formed
from wardian.models.draft import Draft, DraftCall, DraftReasoning
from wardian.models.model import Prompt
from wardian.models.wire import NO_OUTPUT, NO_REPLY, NO_REQUEST, Json, bearer, call_id, content, tool_name, up_to_high


@dataclass
class OllamaChat:
    name: str
    path: str = "api/chat"
    headers = staticmethod(bearer)
    _called: dict[int, str] = field(default_factory=dict)

    def head(self, prompt: Prompt) -> Json:
        head: Json = {"model": self.name.partition(":")[2], "stream": True, "truncate": False, "shift": False}
        if prompt.context_window:
            head["options"] = {"num_ctx": prompt.context_window}
        if effort := prompt.reasoning_effort:
            head["think"] = effort != "none" and up_to_high(effort)
        if prompt.tools:
            head["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        system = [{"role": "system", "content": well_formed(prompt.system)}] if prompt.system.strip() else []
        return head | {"messages": system}

    def encode(self, message: Message) -> list[Json]:
        match message:
            case UserMessage(text, images):
                user: Json = {"role": "user", "content": content(text, NO_REQUEST)}
                return [user | {"images": [each.data for each in images]} if images else user]
            case ToolResults(results):
                return [
                    {"role": "tool", "content": content(result.text, NO_OUTPUT)}
                    | {"tool_call_id": call_id(result.call), "tool_name": self._called.get(result.call, "")}
                    for result in results
                ]
            case AssistantMessage(model, text, calls, reasoning):
                self._called = {call.id: tool_name(call.name) for call in calls}
                encoded: Json = {"role": "assistant", "content": content(text, "" if calls else NO_REPLY)}
                if reasoning and model == self.name:
                    encoded["thinking"] = reasoning[0].text
                if calls:
                    encoded["tool_calls"] = [
                        {
                            "id": call_id(call.id),
                            "function": {"name": tool_name(call.name), "arguments": msgspec.Raw(call.arguments)},
                        }
                        for call in calls
                    ]
                return [encoded]

    def reader(self, draft: Draft) -> "LineReader":
        return LineReader(draft)


class _Function(Struct):
    name: str = ""
    arguments: Any = None


class _Call(Struct):
    function: _Function


class _Message(Struct):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None


class _Line(Struct):
    done: bool
    message: _Message = msgspec.field(default_factory=_Message)
    done_reason: str | None = None
    prompt_eval_count: int = 0
    prompt_eval_cached_count: int = 0
    eval_count: int = 0


class LineReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        draft.may_drop_history = True

    def event(self, data: Json) -> None:
        line, draft = msgspec.convert(data, _Line), self._draft
        if line.message.thinking:
            draft.reasoning = draft.reasoning or [DraftReasoning("thinking")]
            draft.think(draft.reasoning[0], line.message.thinking)
        draft.say(line.message.content or "")
        for call in line.message.tool_calls or ():
            draft.calls.append(DraftCall(call.function.name, [json.dumps(call.function.arguments or {})]))
        if line.done:
            draft.usage = Usage(line.prompt_eval_count, line.eval_count, line.prompt_eval_cached_count)
            draft.truncated = line.done_reason == "length"
            draft.complete = draft.closed = True

    whole = event
