"""A model that follows a script, for testing your own agents. The tools, the sandbox and the store stay real."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from wardian.core.compaction import estimate_tokens
from wardian.core.failures import UsageError, suggest
from wardian.core.messages import AssistantMessage, ToolCall, ToolResults, Usage
from wardian.core.values import encode
from wardian.gate.tool import Tool
from wardian.models.model import OnDelta, Prompt, Reply

__all__ = ["Prompt", "ScriptedModel", "call", "js", "say", "together"]

Step = AssistantMessage | str | Callable[[Prompt], AssistantMessage | str]


def say(answer: Any) -> AssistantMessage:
    """Anything but text is said as JSON, as an agent with an output type expects."""
    return AssistantMessage("", answer if isinstance(answer, str) else encode(answer).decode())


def call(tool: str | Tool[..., Any], /, **arguments: Any) -> AssistantMessage:
    name = tool if isinstance(tool, str) else tool.name
    return AssistantMessage("", calls=(ToolCall(name, encode(arguments).decode()),))


def js(code: str, event: Any = None) -> AssistantMessage:
    return call("execute_javascript", code=code, **({} if event is None else {"event": event}))


def together(*steps: AssistantMessage | str) -> AssistantMessage:
    """Several calls, and any text, in one reply."""
    parts = list(map(_message, steps))
    calls = tuple(call for part in parts for call in part.calls)
    return AssistantMessage("", "".join(part.text for part in parts), calls=calls)


def _message(step: AssistantMessage | str) -> AssistantMessage:
    if not isinstance(step, AssistantMessage | str):
        raise UsageError(f"A step is text, call(…), js(…) or say(value), not a {type(step).__name__}.")
    return say(step) if isinstance(step, str) else step


class ScriptedModel:
    """Replies with the step whose index is the number of its replies in the conversation so far.

    So it keeps no place of its own, and a run that is resumed in another process finds it where it was. A step may be
    a function of the prompt; one that raises `Failure` plays a provider's error. `prompt` is the latest one.
    """

    prompt: Prompt

    def __init__(self, *steps: Step, name: str = "scripted") -> None:
        self.name = name
        self.steps = [step if callable(step) else _message(step) for step in steps]
        self.requests = 0

    @property
    def results(self) -> list[str]:
        """The results of the tool calls in the latest prompt."""
        messages = self.prompt.messages if self.requests else []
        return [result.text for m in messages if isinstance(m, ToolResults) for result in m.results]

    async def reply(self, prompt: Prompt, on_delta: OnDelta) -> Reply:
        await asyncio.sleep(0)
        self.prompt = replace(prompt, messages=list(prompt.messages))
        self.requests += 1
        turn = sum(isinstance(message, AssistantMessage) for message in prompt.messages)
        if turn >= len(self.steps):
            raise AssertionError(f"The script has no step {turn + 1}. The last message: {prompt.messages[-1]!r:.1000}")
        step = self.steps[turn]
        message = _message(step(self.prompt)) if callable(step) else step
        listed = [tool.name for tool in prompt.tools]
        for name in {call.name for call in message.calls} - set(listed):
            raise AssertionError(f"A real model could not call {name}: it is not listed. {suggest(name, listed)}")
        if message.text:
            on_delta("text", message.text)
        usage = Usage(sum(map(estimate_tokens, prompt.messages)), estimate_tokens(message))
        return Reply(replace(message, model=self.name), usage)
