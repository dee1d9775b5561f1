"""OpenAI's Chat Completions protocol, with the liberties that compatible servers take."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from wardian.core.failures import Failure
from wardian.core.messages import AssistantMessage, Message, Reasoning, ToolCall, ToolResults, Usage, UserMessage
from wardian.core.values import well_formed
from wardian.models.draft import Draft, DraftCall, DraftReasoning
from wardian.models.errors import refusal
from wardian.models.images import data_url
from wardian.models.model import Prompt
from wardian.models.wire import NO_OUTPUT, NO_REPLY, NO_REQUEST, Json, bearer, call_id, content, tool_name

REASONING_FIELDS = ("reasoning_content", "reasoning")
DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}
ABORTED = ("error", "abort", "insufficient_system_resource")
SERVED = "default"
"""The name for whichever model a server of one's own has loaded."""
# Gemini refuses a call that it did not sign, unless it bears this.
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@dataclass
class ChatCompletions:
    """`options` join each request, and so do the fields that `effort` gives for a level of reasoning."""

    name: str
    options: Json = field(default_factory=dict)
    effort: Callable[[str], Json] = lambda level: {"reasoning_effort": level}
    signs_calls: bool = False
    resend_reasoning: bool = True
    path: str = "chat/completions"
    headers = staticmethod(bearer)

    def head(self, prompt: Prompt) -> Json:
        model = self.name.partition(":")[2]
        head: Json = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
        if model == SERVED and self.name.startswith("vllm:"):
            del head["model"]  # The others take any name.
        if prompt.reasoning_effort:
            head |= self.effort(prompt.reasoning_effort)
        if prompt.tools:
            head["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        system = [{"role": "system", "content": well_formed(prompt.system)}] if prompt.system.strip() else []
        return head | self.options | {"messages": system}

    def encode(self, message: Message) -> list[Json]:
        match message:
            case UserMessage(text, images) if images:
                parts = [{"type": "image_url", "image_url": {"url": data_url(each)}} for each in images]
                return [{"role": "user", "content": [*parts, {"type": "text", "text": content(text, NO_REQUEST)}]}]
            case UserMessage(text):
                return [{"role": "user", "content": content(text, NO_REQUEST)}]
            case ToolResults(results):
                return [
                    {"role": "tool", "tool_call_id": call_id(result.call), "content": content(result.text, NO_OUTPUT)}
                    for result in results
                ]
            case AssistantMessage():
                return [self._assistant(message)]

    def _assistant(self, message: AssistantMessage) -> Json:
        text = content(message.text, "" if message.calls else NO_REPLY)
        encoded: Json = {"role": "assistant", "content": text or None}
        own = message.reasoning if message.model == self.name else ()
        if self.resend_reasoning:
            encoded |= {block.form: block.text for block in own if block.form in REASONING_FIELDS}
        if details := [_detail(block, message.calls) for block in own if block.form == "reasoning_details"]:
            encoded["reasoning_details"] = details
        extras = {block.after[1]: json.loads(block.signature) for block in own if block.form == "extra_content"}
        if self.signs_calls:
            extras.setdefault(1, UNSIGNED)
        if message.calls:
            encoded["tool_calls"] = [_call(call, extras.get(number)) for number, call in enumerate(message.calls, 1)]
        return encoded

    def reader(self, draft: Draft) -> "ChunkReader":
        return ChunkReader(draft)


def _call(call: ToolCall, extra: Json | None) -> Json:
    function = {"name": tool_name(call.name), "arguments": call.arguments}
    encoded: Json = {"id": call_id(call.id), "type": "function", "function": function}
    return encoded | {"extra_content": extra} if extra else encoded


def _detail(block: Reasoning, calls: tuple[ToolCall, ...]) -> Json:
    """One of OpenRouter's reasoning details. If it names a call, it must do so by the id that we gave the call."""
    detail: Json = json.loads(block.signature)
    if text_field := DETAIL_TEXT.get(str(detail.get("type"))):
        detail[text_field] = block.text
    return detail | {"id": call_id(calls[block.after[1] - 1].id)} if block.after[1] else detail


class _Function(Struct, frozen=True):
    name: str | None = None
    arguments: Any = None


class _CallPiece(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _Delta(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_CallPiece] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class PromptDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: PromptDetails | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    system_fingerprint: Any = None


class ChunkReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        # These three give a call's number, from 1.
        self._by_index: dict[int | None, int] = {}
        self._by_id: dict[tuple[int | None, str | None], int] = {}
        self._numbers: dict[str, int] = {}
        self._details: list[tuple[Json, DraftReasoning]] = []
        # Not a method: the cycle would keep the whole session until it was collected.
        draft.before_finish = partial(_seal, self._details, self._numbers)

    def event(self, data: Json) -> None:
        chunk = msgspec.convert(data, _Chunk)
        if usage := chunk.usage:
            cache, prompt = usage.prompt_tokens_details or PromptDetails(), usage.prompt_tokens or 0
            # Gemini counts reasoning only in the total.
            output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - prompt)
            cached = cache.cached_tokens or usage.prompt_cache_hit_tokens or 0
            self._draft.usage = Usage(prompt, output, cached, cache.cache_write_tokens or 0)
            self._draft.may_drop_history = chunk.system_fingerprint == "fp_ollama"
        for choice in chunk.choices or ():
            if delta := choice.delta or choice.message:
                self._add(delta)
            if choice.finish_reason:
                self._finish(choice.finish_reason)

    def whole(self, data: Json) -> None:
        self.event(data)
        self._draft.complete = bool(data.get("choices"))

    def _add(self, delta: _Delta) -> None:
        draft = self._draft
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)
        for form in () if delta.reasoning_details else REASONING_FIELDS:
            if piece := getattr(delta, form):
                if not draft.reasoning or draft.reasoning[0].form not in REASONING_FIELDS:
                    draft.reasoning.insert(0, DraftReasoning(form))
                draft.think(draft.reasoning[0], piece)
                break  # Some servers send the same text in both.
        if text := delta.content or delta.refusal:
            draft.say(text)
        for call in delta.tool_calls or ():
            self._add_call(call)

    def _add_detail(self, piece: Json) -> None:
        """A block of text comes in pieces, and its signature with the last. It is valid only when joined again."""
        text_field = DETAIL_TEXT.get(str(piece.get("type")))
        last = self._details[-1][0] if self._details else {}
        if not text_field or last.get("signature") or any(last.get(key) != piece.get(key) for key in ("type", "index")):
            self._details.append(({}, DraftReasoning("reasoning_details")))
            self._draft.reasoning.append(self._details[-1][1])
        fields, block = self._details[-1]
        fields |= {key: value for key, value in piece.items() if key != text_field and value not in (None, "")}
        if text_field:
            self._draft.think(block, str(piece.get(text_field) or ""))

    def _add_call(self, piece: _CallPiece) -> None:
        """Servers repeat or leave out indexes, ids and names, so no one of them tells where a call begins."""
        function = piece.function or _Function()
        name, arguments = function.name or "", function.arguments
        text = arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)
        calls = self._draft.calls
        number = self._by_id.get((piece.index, piece.id)) if piece.id else None
        if not number and not (piece.id and name):
            number = self._by_index.get(piece.index)
        if not number or _is_another(calls[number - 1], name, text):
            calls.append(DraftCall(name))
            number = len(calls)
        call = calls[number - 1]
        call.name = call.name or name
        call.pieces.append(text)
        self._by_index[piece.index] = self._by_id[piece.index, piece.id] = number
        if piece.id:
            self._numbers.setdefault(piece.id, number)
        if piece.extra_content:
            extra = json.dumps(piece.extra_content, ensure_ascii=False)
            self._draft.reasoning.append(DraftReasoning("extra_content", (0, number), [extra]))

    def _finish(self, reason: str) -> None:
        if reason.startswith("content_filter"):
            raise refusal("its content filter stopped the reply")
        if reason in ABORTED or "MALFORMED_FUNCTION_CALL" in reason:
            raise Failure(f"The server gave up on the reply ({reason}). Try again.", "transient_dependency")
        self._draft.truncated |= reason == "length"
        self._draft.complete = True


def _seal(details: list[tuple[Json, DraftReasoning]], numbers: dict[str, int]) -> None:
    for fields, block in details:
        block.after = 0, numbers.get(str(fields.get("id")), 0)
        block.signature = [json.dumps(fields, ensure_ascii=False)]


def _is_another(call: DraftCall, name: str, text: str) -> bool:
    return bool(name and call.name) and (name != call.name or (text.startswith("{") and call.is_closed()))
