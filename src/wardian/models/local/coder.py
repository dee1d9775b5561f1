"""Drives a model that cannot call tools: it writes one function, and the sandbox's result is the answer."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from wardian.core.failures import Failure
from wardian.core.messages import AssistantMessage, Message, ToolCall, ToolResult, ToolResults, Usage, UserMessage
from wardian.core.values import well_formed
from wardian.models.client import Pool
from wardian.models.endpoint import Endpoint
from wardian.models.model import OnDelta, Prompt, Reply
from wardian.models.openai import ChatCompletions
from wardian.models.remote import RemoteModel

ATTEMPTS = 3
MAX_TOKENS = 400

# A small model does best at what it has seen most: a general function, then one call that prints the result.
SYSTEM = "You are an expert JavaScript programmer."
TASK = "Write a JavaScript function for this task, then call it: {}"
FENCE, PRINT = "```javascript\n", "console.log("
EXAMPLES = {
    "What is 48 * 17 - 5?": """\
function calculate() {
  return 48 * 17 - 5;
}

console.log(calculate());""",
    "Write 'good morning' in upper case.": """\
function toUpper(text) {
  return text.toUpperCase();
}

console.log(toUpper('good morning'));""",
    "Multiply the numbers from 3 to 9.": """\
function productOfRange(start, end) {
  let product = 1;
  for (let i = start; i <= end; i++) {
    product *= i;
  }
  return product;
}

console.log(productOfRange(3, 9));""",
}
GRAMMAR = r"""
root ::= "```javascript\n" imports function "console.log(" ([^\n;0-9] | number)+ ");"
function ::= "function " [a-zA-Z]+ "(" [a-zA-Z0-9_, ]* ") {\n" line{1,24} "}\n\n"
line ::= "  " [^\n]+ "\n" | "\n"
import ::= "import { " [a-zA-Z0-9_, ]+ " } from \"" [a-z:-]+ "\";\n"
"""


class Attempt(NamedTuple):
    code: str
    outcome: ToolResult


class Coder:
    def __init__(self, name: str, endpoint: Endpoint, pool: Pool) -> None:
        self.name = name
        self._endpoint, self._pool = endpoint, pool

    async def reply(self, prompt: Prompt, on_delta: OnDelta) -> Reply:
        if isinstance(last := prompt.messages[-1], UserMessage) and last.images:
            raise Failure(f"{self.name} cannot see images. Use a model that does, or go on without.", "validation")
        request, attempts = _latest_request(prompt.messages)
        if attempts and not attempts[-1].outcome.failed:
            answer = _show(attempts[-1])
            on_delta("text", answer)
            return Reply(AssistantMessage(self.name, answer), Usage())
        if len(attempts) >= ATTEMPTS:
            raise Failure(
                f"{self.name} wrote no working code in {ATTEMPTS} tries. Reword the request, or use a larger model. "
                f"Its last try:\n\n{_show(attempts[-1])}",
                "validation",
            )
        # Greedy at first. Later tries sample, or they would give the same code again.
        sampling = {"temperature": 0.7 if attempts else 0, "seed": len(attempts), "max_tokens": MAX_TOKENS}
        wire = ChatCompletions(self.name, options=sampling | {"grammar": _grammar(request, prompt.functions)})
        written = await RemoteModel(wire, self._endpoint, self._pool).reply(self._ask(request, prompt), lambda *_: None)
        call = ToolCall("execute_javascript", json.dumps({"code": _module(written)}, ensure_ascii=False))
        return Reply(AssistantMessage(self.name, calls=(call,)), written.usage)

    def _ask(self, request: str, prompt: Prompt) -> Prompt:
        messages: list[Message] = []
        for task, code in EXAMPLES.items():
            messages += [UserMessage(TASK.format(task)), AssistantMessage(self.name, f"{FENCE}{code}\n```")]
        system = f"{SYSTEM} You may import:\n{prompt.functions}" if prompt.functions else SYSTEM
        return Prompt(system, (), [*messages, UserMessage(TASK.format(request))], inactivity_ms=prompt.inactivity_ms)


def _grammar(request: str, functions: str) -> str:
    """The call may hold only the request's own numbers: left free, a small model passes an example of its own."""
    numbers = " | ".join(f'"{number}"' for number in sorted(set(re.findall(r"[0-9]+", request)))) or "[0-9]"
    return f"{GRAMMAR}number ::= {numbers}\nimports ::= " + ("import{0,3}" if functions else '""')


def _module(written: Reply) -> str:
    """What the model would print, the handler returns. Code that was cut off fails in the sandbox like any other."""
    script = written.message.text.removeprefix(FENCE)
    definitions, found, printed = script.rpartition(f"\n{PRINT}")
    if written.truncated or not found:
        return script
    return f"{definitions}\nfunction handler(event) {{\n  return {printed.removesuffix(');')};\n}}"


def _latest_request(messages: Sequence[Message]) -> tuple[str, list[Attempt]]:
    attempts: list[Attempt] = []
    for index in reversed(range(len(messages))):
        match messages[index], messages[index - 1]:
            case UserMessage(text), _:
                return text, attempts
            case ToolResults(results), AssistantMessage(calls=calls):
                attempts.insert(0, Attempt(str(json.loads(calls[-1].arguments).get("code", "")), results[-1]))
    return "", attempts


def _show(attempt: Attempt) -> str:
    label, field = ("Error", "error") if attempt.outcome.failed else ("Result", "result")
    try:
        outcome = json.loads(attempt.outcome.text)
        value = outcome[field] if isinstance(outcome[field], str) else json.dumps(outcome[field], ensure_ascii=False)
        lines = [*map(str, outcome.get("consoleOutput", ())), f"{label}: {value}"]
    except (ValueError, LookupError, TypeError):  # A long result arrives as a preview.
        lines = [f"{label}: {attempt.outcome.text}"]
    return well_formed("\n".join((f"```js\n{attempt.code}\n```\n", *lines)))
