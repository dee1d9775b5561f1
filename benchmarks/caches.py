"""What a miss adds to a step, and what a hit saves. Redis is measured too if REDIS_URL names a server of yours."""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path
from uuid import uuid4

from wardian import Agent
from wardian.core.messages import AssistantMessage, Usage
from wardian.models.model import Reply
from wardian.testing import js

STORES = ("memory", "sqlite", *(["redis"] if os.environ.get("REDIS_URL") else []))
STEPS = 50
ROUNDS = 15
ANALYSES = {
    "bootstrap of 2,000 rows": (
        2000,
        """const values = readTable("sales.csv").map((row) => row.amount), means = [];
        let state = 1;
        for (let i = 0; i < event.rounds; i++) {
          const sample = values.map(() => values[(state = (state * 48271) % 2147483647) % values.length]);
          means.push(sample.sort((a, b) => a - b)[1000]);
        }
        return means.sort((a, b) => a - b)[means.length >> 1];""",
    ),
    **{
        f"totals of {rows:,} rows": (
            rows,
            """const totals = {};
            for (const row of readTable("sales.csv")) totals[row.region] = (totals[row.region] ?? 0) + row.amount;
            return totals;""",
        )
        for rows in (200_000, 600_000)
    },
}


class Novel:
    """A model that never repeats itself, so that every lookup in both caches misses."""

    name = "novel"

    async def reply(self, prompt, on_delta):
        more = len(prompt.messages) < 2 * STEPS
        message = js(f"export default () => '{uuid4()}'") if more else AssistantMessage("", "done")
        return Reply(message, Usage(100, 10))


async def step_ms(**caches):
    """This process's CPU. The sandbox does the same work either way."""
    agent, began = Agent(Novel(), max_steps=STEPS + 1, **caches), time.process_time()
    assert (await agent.arun(str(uuid4()))).status == "completed"
    return (time.process_time() - began) * 1000 / STEPS


async def misses():
    setups = [("off", "off"), *(pair for store in STORES for pair in ((store, "off"), ("off", store)))]
    times = {setup: [] for setup in setups}
    for _ in range(ROUNDS):
        for serving, work in setups:
            times[serving, work].append(await step_ms(serving_cache=serving, workcache=work))
    plain = times.pop(("off", "off"))
    print(f"a step that runs a handler, with no cache: {statistics.median(plain):.2f} ms")
    for (serving, work), each in times.items():
        name = f"serving cache in {serving}" if work == "off" else f"WorkCache in {work}"
        added = statistics.median(cached - bare for cached, bare in zip(each, plain, strict=True))
        print(f"  a miss of the {name} adds {added:.3f} ms (target 0.2)")


def hits(base):
    for name, (rows, body) in ANALYSES.items():
        code = f'import {{ readTable }} from "host:fs-read"; export default (event) => {{ {body} }}'
        for store in STORES:
            lines = "".join(
                f"{n},region {n % 17},2026-{n % 12 + 1:02}-11,{n * 7919 % 100_003 / 100}\n" for n in range(rows)
            )
            agent, times = Agent(base_dir=base, workcache=store), []
            for salt in uuid4(), uuid4():  # The first pass starts the workers.
                Path(base, "sales.csv").write_text(f"{salt},region,day,amount\n{lines}")
                times.clear()
                for _ in range(6):
                    began = time.perf_counter()
                    result = agent.execute(code, {"rounds": 2000})
                    times.append((time.perf_counter() - began) * 1000)
                    assert result.status == "completed", result.error
            first, again = times[0], statistics.median(times[1:])
            print(f"{name}, {store}: {first:.0f} ms, then {again:.1f} ms: {first / again:.0f} times sooner (target 20)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as base:
        os.environ["WARDIAN_HOME"] = home
        asyncio.run(misses())
        hits(base)
