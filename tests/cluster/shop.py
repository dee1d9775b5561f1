"""The agent of the cluster tests. A request is its own script, and files in $SHOP are the outside world."""

import asyncio
import json
import os
from pathlib import Path

from wardian import Agent, tool
from wardian.core.messages import AssistantMessage, Usage, UserMessage
from wardian.models.model import Reply
from wardian.testing import ScriptedModel, call, say

OUTSIDE = Path(os.environ["SHOP"])


def note(book, entry):
    with open(OUTSIDE / book, "a") as file:
        file.write(f"{entry} {os.getpid()}\n")


async def pass_through(gate):
    while gate and not (OUTSIDE / gate).exists():
        await asyncio.sleep(0.1)


@tool
async def charge(order: str, gate: str = "", before: str = "") -> str:
    """Add to the ledger, between the two gates."""
    note("begun", order)
    await pass_through(before)
    await asyncio.sleep(0.05)
    note("ledger", order)
    await asyncio.sleep(0.05)
    await pass_through(gate)
    return "charged"


@tool(approval=True)
def refund(order: str) -> str:
    """Add to the ledger, if a person agrees."""
    note("ledger", order)
    return "refunded"


class Clerk:
    """Each step is a `tool` with `arguments`, or something to `say`. It may wait for a `gate` first, or
    write its `first` words and `then` wait.
    """

    name = "clerk"

    async def reply(self, prompt, on_delta):
        start = max(n for n, message in enumerate(prompt.messages) if isinstance(message, UserMessage))
        text = prompt.messages[start].text
        steps = json.JSONDecoder().raw_decode(text, text.index("[{"))[0]
        step = steps[sum(isinstance(message, AssistantMessage) for message in prompt.messages[start:])]
        if "gate" in step:
            note("asked", step["gate"])
        await pass_through(step.get("gate"))
        await asyncio.sleep(step.get("think", 0))
        if "first" in step:
            on_delta("text", step["first"])
            await pass_through(step["then"])
            on_delta("text", step["say"])
            return Reply(AssistantMessage("", step["first"] + step["say"]), Usage())
        message = say(step["say"]) if "say" in step else call(step["tool"], **step["arguments"])
        return await ScriptedModel(*[message] * len(prompt.messages), name=self.name).reply(prompt, on_delta)


agent = Agent(Clerk(), name="shop", tools=[charge, refund])
toolless = Agent(Clerk(), name="shop")
