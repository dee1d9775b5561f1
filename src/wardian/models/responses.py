"""OpenAI's Responses protocol. The service stores nothing: each request carries the whole history."""

import re
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from wardian.core.messages import AssistantMessage, Message, ToolCall, ToolResults, Usage, UserMessage
from wardian.core.values import well_formed
from wardian.models.draft import Draft, DraftCall, DraftReasoning
from wardian.models.errors import refusal
from wardian.models.images import data_url
from wardian.models.model import Prompt
from wardian.models.openai import PromptDetails
from wardian.models.wire import NO_OUTPUT, NO_REPLY, NO_REQUEST, Json, bearer, call_id, content, in_order, tool_name

# Some have no Chat Completions; from gpt-5.4 on, it refuses tools together with reasoning.
NEEDED_BY = re.compile(r"gpt-(5\.([4-9]|\d\d)|[6-9])|(gpt|o\d).*-(pro|codex|deep-research)|codex-|computer-use")


@dataclass
class Responses:
    name: str
    path: str = "responses"
    headers = staticmethod(bearer)

    def head(self, prompt: Prompt) -> Json:
        model = self.name.partition(":")[2]
        head: Json = {"model": model, "stream": True, "store": False, "include": ["reasoning.encrypted_content"]}
        if prompt.reasoning_effort:
            head["reasoning"] = {"effort": prompt.reasoning_effort, "summary": "auto"}
        if prompt.tools:
            # Left to itself, the service makes every optional parameter a required one.
            head["tools"] = [{"type": "function", "strict": False} | msgspec.structs.asdict(t) for t in prompt.tools]
        if prompt.system.strip():
            head["instructions"] = well_formed(prompt.system)
        return head | {"input": []}

    def encode(self, message: Message) -> list[Json]:
        match message:
            case UserMessage(text, images):
                parts = [{"type": "input_image", "image_url": data_url(each), "detail": "auto"} for each in images]
                parts.append({"type": "input_text", "text": content(text, NO_REQUEST)})
                return [{"role": "user", "content": parts}]
            case ToolResults(results):
                return [
                    {"type": "function_call_output", "call_id": call_id(r.call), "output": content(r.text, NO_OUTPUT)}
                    for r in results
                ]
            case AssistantMessage():
                return self._items(message)

    def _items(self, message: AssistantMessage) -> list[Json]:
        items: list[Json] = []
        phase: Json = {}
        for part in in_order(message, self.name):
            if isinstance(part, str):
                items.append({"role": "assistant", "content": part} | phase)
            elif isinstance(part, ToolCall):
                call = {"call_id": call_id(part.id), "name": tool_name(part.name), "arguments": part.arguments}
                items.append({"type": "function_call"} | call)
            elif part.form == "phase":
                phase = {"phase": part.signature}
            elif part.form == "encrypted_content":
                # With its id, the service would ask for the ids of the items after it too.
                summary = [{"type": "summary_text", "text": part.text}] if part.text else []
                items.append({"type": "reasoning", "summary": summary, "encrypted_content": part.signature})
        if not items or items[-1].get("type") == "reasoning":
            items.append({"role": "assistant", "content": NO_REPLY})
        return items

    def reader(self, draft: Draft) -> "ItemReader":
        return ItemReader(draft)


class _Text(Struct):
    text: str = ""
    refusal: str = ""


class _Item(Struct):
    type: str = ""
    name: str = ""
    arguments: str = ""
    phase: str | None = None
    encrypted_content: str | None = None
    content: list[_Text] | None = None
    summary: list[_Text] | None = None


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_details: PromptDetails | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    status: str | None = None
    output: list[_Item] | None = None
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None


class _Event(Struct):
    type: str = ""
    delta: str = ""
    item: _Item | None = None
    response: _Response | None = None


class ItemReader:
    """Text is taken as it streams; calls and sealed reasoning, from the finished item."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._block: DraftReasoning | None = None
        self._streamed = False

    def event(self, data: Json) -> None:
        event, draft = msgspec.convert(data, _Event), self._draft
        match event.type.removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self._streamed = True
                draft.say(event.delta)
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._streamed = True
                draft.think(self._opened("encrypted_content"), event.delta)
            case "reasoning_summary_part.added" if self._streamed:
                draft.think(self._opened("encrypted_content"), "\n\n")
            case "output_item.added" if event.item:
                self._start(event.item)
            case "output_item.done" if event.item:
                self._end(event.item)
            case "completed" | "incomplete" if event.response:
                self._stop(event.response)

    def whole(self, data: Json) -> None:
        response = msgspec.convert(data, _Response)
        for item in response.output or ():
            self._start(item)
            self._end(item)
        if response.status in ("completed", "incomplete"):
            self._stop(response)

    def _opened(self, form: str) -> DraftReasoning:
        self._block = self._block or self._draft.begin_thought(form)
        return self._block

    def _start(self, item: _Item) -> None:
        if item.type == "message":
            if self._draft.text.length:
                self._draft.say("\n\n")
            self._opened("phase")

    def _end(self, item: _Item) -> None:
        draft = self._draft
        missed = "" if self._streamed else "\n\n".join(p.text or p.refusal for p in item.summary or item.content or ())
        if item.type == "function_call":
            draft.calls.append(DraftCall(item.name, [item.arguments]))
        elif item.type == "message":
            draft.say(missed)
            self._opened("phase").signature = [item.phase or ""]
        elif item.type == "reasoning":
            block = self._opened("encrypted_content")
            draft.think(block, missed)
            block.signature = [item.encrypted_content or ""]
        self._block, self._streamed = None, False

    def _stop(self, response: _Response) -> None:
        if response.incomplete_details and response.incomplete_details.reason == "content_filter":
            raise refusal("its content filter stopped the reply")
        if usage := response.usage:
            cache = usage.input_tokens_details or PromptDetails()
            cached = cache.cached_tokens or 0, cache.cache_write_tokens or 0
            self._draft.usage = Usage(usage.input_tokens, usage.output_tokens, *cached)
        self._draft.truncated = response.status == "incomplete"
        self._draft.complete = self._draft.closed = True
