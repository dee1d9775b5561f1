"""How well keyword recall chooses the memories that join a request: `recall.py [tuning|held_out]`.

A file in recall_cases/ has 40 short memories, each with two requests that need it, and then 60 requests that need none.
The examples are model-written and model-labelled. Every needed memory shares a word with its request, and so, on
purpose, do many of the unrelated ones. The rule was tuned on `tuning` alone.
"""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from wardian import Agent
from wardian.core.options import Options
from wardian.memory.recall import Reach, recall


async def main(name: str = "held_out") -> None:
    related, unrelated = (
        Path(__file__).with_name("recall_cases").joinpath(f"{name}.txt").read_text("utf-8").split("\n\n")
    )
    cases = [line.split(" | ") for line in related.splitlines()]
    with tempfile.TemporaryDirectory() as os.environ["WARDIAN_HOME"]:
        async with Agent(memory="user").runs() as runs:
            reach = Reach.of(Options(memory="user"), runs.app.spec, "session")

            async def joined(request: str) -> list[str]:
                return [record.content for record, _ in await recall(runs.memory, reach, request)]

            for content, *_ in cases:
                await runs.memory.add(content)
            needed = [(content, request) for content, *requests in cases for request in requests]
            missed = [request for content, request in needed if content not in await joined(request)]
            stray = [(request, found) for request in unrelated.splitlines() if (found := await joined(request))]
    print(*(f"missed: {request}" for request in missed), *(f"stray: {each}" for each in stray), sep="\n")
    print(f"Needed memories that joined: {len(needed) - len(missed)} of {len(needed)}")
    print(f"Unrelated requests that got one: {len(stray)} of {len(unrelated.splitlines())}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
