"""Anthropic's Messages protocol."""

import json
import re
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from wardian.core.messages import (
    AssistantMessage,
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
    ToolResults,
    Usage,
    UserMessage,
)
from wardian.core.values import well_formed
from wardian.models.draft import Draft, DraftCall, DraftReasoning
from wardian.models.errors import refusal
from wardian.models.model import Prompt
from wardian.models.wire import NO_OUTPUT, NO_REPLY, NO_REQUEST, Json, call_id, content, in_order, tool_name

MAX_TOKENS = 32_000
CACHE = {"type": "ephemeral"}

# Models before 4.6 take a number of tokens to think in; later ones take an effort.
BUDGETED_MODELS = re.compile(r"claude-(3|[a-z]+-4(-[015])?(-\d{8})?$)")
BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576}

# The service has refused histories with calls when the request lists no tool.
NO_TOOLS = {"tools": [{"name": "none", "input_schema": {"type": "object"}}], "tool_choice": {"type": "none"}}


@dataclass
class Messages:
    name: str
    path: str = "v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def head(self, prompt: Prompt) -> Json:
        model = self.name.partition(":")[2]
        # At the top level, the cache mark follows the end of the history, so no message changes between steps.
        head: Json = {"model": model, "max_tokens": MAX_TOKENS, "stream": True, "cache_control": CACHE}
        if prompt.reasoning_effort and prompt.reasoning_effort != "none":
            head |= _thinking(model, prompt.reasoning_effort)
        if prompt.tools:
            head["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in prompt.tools
            ]
        elif any(isinstance(message, ToolResults) for message in prompt.messages):
            head |= NO_TOOLS
        if prompt.system.strip():
            # This second mark lets other sessions reuse the tools and the system prompt.
            head["system"] = [{"type": "text", "text": well_formed(prompt.system), "cache_control": CACHE}]
        return head | {"messages": []}

    def encode(self, message: Message) -> list[Json]:
        match message:
            case UserMessage(text, images) if images:
                sources = [{"type": "base64", "media_type": each.media_type, "data": each.data} for each in images]
                return [{"role": "user", "content": [*({"type": "image", "source": s} for s in sources), *_text(text)]}]
            case UserMessage(text):
                return [{"role": "user", "content": content(text, NO_REQUEST)}]
            case ToolResults(results):
                return [{"role": "user", "content": [_result(result) for result in results]}]
            case AssistantMessage():
                return [{"role": "assistant", "content": self._blocks(message)}]

    def _blocks(self, message: AssistantMessage) -> list[Json]:
        blocks = [_block(part) for part in in_order(message, self.name)]
        # A message may be neither empty nor end with thinking.
        return blocks if blocks and blocks[-1]["type"] in ("text", "tool_use") else blocks + _text(NO_REPLY)

    def reader(self, draft: Draft) -> "BlockReader":
        return BlockReader(draft)


def _thinking(model: str, effort: str) -> Json:
    if BUDGETED_MODELS.search(model):
        return {"thinking": {"type": "enabled", "budget_tokens": BUDGETS.get(effort, BUDGETS["high"])}}
    nearest = {"minimal": "low", "xhigh": "max" if "-4-6" in model else "xhigh"}.get(effort, effort)
    return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": nearest}}


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": well_formed(text)}] if text.strip() else []


def _block(part: str | ToolCall | Reasoning) -> Json:
    match part:
        case str():
            return {"type": "text", "text": part}
        case ToolCall(name, arguments):
            return {
                "type": "tool_use",
                "id": call_id(part.id),
                "name": tool_name(name),
                "input": msgspec.Raw(arguments),
            }
        case Reasoning("redacted_thinking"):
            return {"type": "redacted_thinking", "data": part.signature}
        case _:
            return {"type": "thinking", "thinking": part.text, "signature": part.signature}


def _result(result: ToolResult) -> Json:
    block = {"type": "tool_result", "tool_use_id": call_id(result.call), "content": content(result.text, NO_OUTPUT)}
    return block | {"is_error": True} if result.failed else block


class _StopDetails(Struct):
    explanation: str | None = None


class _Part(Struct):
    """A content block or a delta. One type for all, so that kinds added later are passed over."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(_Part):
    content: list[_Part] | None = None
    usage: _Usage | None = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    message: _Message | None = None
    content_block: _Part | None = None
    delta: _Part | None = None
    usage: _Usage | None = None


class BlockReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._open: dict[int, DraftCall | DraftReasoning] = {}
        self._counts = [0, 0, 0, 0]

    def event(self, data: Json) -> None:
        event = msgspec.convert(data, _Event)
        if event.type == "message_start" and event.message:
            self._count(event.message.usage)
        elif event.type == "content_block_start" and event.content_block:
            self._start(event.index, event.content_block)
        elif event.type == "content_block_delta" and event.delta:
            self._add(event.index, event.delta)
        elif event.type == "message_delta" and event.delta:
            self._count(event.usage)
            self._stop(event.delta)
        elif event.type == "message_stop":
            self._draft.complete = self._draft.closed = True

    def whole(self, data: Json) -> None:
        message = msgspec.convert(data, _Message)
        for index, block in enumerate(message.content or ()):
            self._start(index, block)
        self._count(message.usage)
        self._stop(message)

    def _start(self, index: int, block: _Part) -> None:
        draft = self._draft
        self._open.pop(index, None)
        if block.type == "tool_use":
            call = self._open[index] = DraftCall(block.name or "", [json.dumps(block.input)] if block.input else [])
            draft.calls.append(call)
        elif block.type in ("thinking", "redacted_thinking"):
            self._open[index] = draft.begin_thought(block.type)
        self._add(index, block)

    def _add(self, index: int, part: _Part) -> None:
        block = self._open.get(index)
        if isinstance(block, DraftCall):
            block.pieces.append(part.partial_json or "")
        elif isinstance(block, DraftReasoning):
            self._draft.think(block, part.thinking or "")
            block.signature.append(part.data or part.signature or "")
        elif part.text:
            self._draft.say(part.text)

    def _count(self, usage: _Usage | None) -> None:
        """Counts are running totals, and an event may leave any of them out."""
        if usage:
            self._counts = [new or old for new, old in zip(msgspec.structs.astuple(usage), self._counts, strict=True)]
            uncached, output, read, written = self._counts
            self._draft.usage = Usage(uncached + read + written, output, read, written)

    def _stop(self, part: _Part) -> None:
        if part.stop_reason == "refusal":
            raise refusal((part.stop_details and part.stop_details.explanation) or "no reason was given")
        self._draft.truncated |= part.stop_reason in ("max_tokens", "model_context_window_exceeded")
        self._draft.complete |= bool(part.stop_reason)
