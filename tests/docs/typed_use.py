"""What a user's type checker sees. mypy checks this file; nothing runs it."""

from dataclasses import dataclass
from typing import assert_type

from wardian import Agent


@dataclass
class Verdict:
    refunded: float


async def use() -> None:
    agent = Agent(output=Verdict)
    assert_type(agent.run("Go.").output, Verdict | None)
    assert_type((await agent.arun("Go.", session_id="one")).output, Verdict | None)
    assert_type(agent.stream("Go.").result.output, Verdict | None)
    assert_type(agent.approve("run").output, Verdict | None)
    assert_type(Agent(output=list[int]).run("Go.").output, list[int] | None)
    assert_type(agent.workspace("sales").read("a.csv"), bytes)
    agent.run("Go.", session="one")  # type: ignore[call-arg]
