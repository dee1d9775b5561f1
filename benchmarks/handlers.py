"""Handlers beside QuickJS-ng, the cost of a warm call and of a cold start, and the speed of large values.

Times are CPU, of this process and its workers together. Exits 1 if a target is missed. Needs `quickjs-ng`.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

import psutil
import quickjs

from wardian import Agent
from wardian.core.limits import Engine, Limits
from wardian.core.messages import AssistantMessage
from wardian.sandbox.job import HostCall, HostReply, Job
from wardian.sandbox.pool import Pool
from wardian.testing import ScriptedModel, js, together

ROWS = """const rows = Array.from({ length: 100000 }, (_, i) =>
  ({ id: i, city: "city" + (i * 7919) % 500, amount: (i * 104729) % 100003 / 100 }));"""
WORK = {
    "sieve": """const out = new Uint8Array(3e6); let count = 0;
        for (let i = 2; i < out.length; i++) if (!out[i]) { count++; for (let j = i * i; j < 3e6; j += i) out[j] = 1; }
        return count;""",
    "recursion": "const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2)); return fib(30);",
    "floating point": "let sum = 0; for (let i = 1; i < 2e6; i++) sum += Math.sqrt(i) / i; return Math.round(sum);",
    "edit distance": """const a = "kitten sitting ".repeat(70), b = "sitting mitten ".repeat(70);
        let row = Array.from({ length: b.length + 1 }, (_, i) => i);
        for (let i = 1; i <= a.length; i++) {
          const next = [i];
          for (let j = 1; j <= b.length; j++)
            next[j] = Math.min(row[j] + 1, next[j - 1] + 1, row[j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1));
          row = next;
        }
        return row.at(-1);""",
    "sort": ROWS + "return rows.sort((a, b) => a.amount - b.amount || a.id - b.id)[5000].id;",
    "group by": ROWS
    + """const totals = new Map();
        for (const { city, amount } of rows) totals.set(city, (totals.get(city) ?? 0) + amount);
        return Math.round(Math.max(...totals.values()));""",
    "CSV": ROWS
    + """const text = rows.map((row) => Object.values(row).join()).join("\\n");
        return text.split("\\n").map((line) => line.split(",")).filter((cells) => Number(cells[2]) > 500).length;""",
    "JSON": ROWS + "return JSON.parse(JSON.stringify(rows)).length;",
    "regex": r"""const log = "2024-05-17 GET /api/items/1234 200 ann@example.org took 35 ms\n".repeat(20000);
        return [...log.matchAll(/(\w+)@(\w+)\.org/g)].length + log.replace(/\d+/g, "#").length;""",
    "BigInt": "let n = 1n; for (let i = 2n; i < 12000n; i++) n *= i; return n.toString().length;",
}
MB = 10
CALLS = 100


def cpu() -> float:
    """A child's times come in ticks of 10 ms, so whatever is measured is repeated."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


async def cost(work: Callable[[], Awaitable[object]], times: int, clock: Callable[[], float] = cpu) -> float:
    """Milliseconds. Workers that have been replaced count too."""
    await work()
    ended = lambda: sum(os.times()[2:4]) if clock is cpu else 0  # noqa: E731
    began = clock() + ended()
    for _ in range(times):
        await work()
    return (clock() + ended() - began) / times * 1000


class Bench:
    def __init__(self, home: Path, engine: Engine) -> None:
        self.home = home
        self.pool = Pool(home)
        self.limits = Limits(engine, cpu_ms=60_000, wall_ms=120_000)
        self.reply = HostReply()

    async def run(self, body: str) -> object:
        async def host(_: Sequence[HostCall]) -> list[HostReply]:
            return [self.reply]

        code = f'import {{ call }} from "host:bench"; export default () => {{ {body} }}'
        outcome = await self.pool.run("", Job(code, limits=self.limits, host_modules={"bench": ["call"]}), host)
        assert outcome.error is None, outcome.error
        return json.loads(outcome.result)

    async def against_quickjs(self) -> bool:
        async def peer(body: str) -> object:
            return quickjs.Context().eval(f"(() => {{ {body} }})()")

        print(f"{'ms':16}{'QuickJS-ng':>12}{'Wardian':>10}{'ratio':>8}")
        ratios = []
        for name, body in WORK.items():
            assert await self.run(body) == await peer(body), name
            theirs, ours = await cost(partial(peer, body), 2), await cost(partial(self.run, body), 8)
            ratios.append(theirs / ours)
            print(f"{name:16}{theirs:12.0f}{ours:10.0f}{ratios[-1]:8.1f}")
        mean = statistics.geometric_mean(ratios)
        print(f"Geometric mean: {mean:.1f} times as fast (target 4)")
        return mean >= 4

    async def warm_call(self) -> bool:
        bare = await cost(partial(self.run, "return 1"), 500)
        steps = [js("export default (event) => event.a + 1", {"a": n}) for n in range(CALLS)]

        async def each(*script: AssistantMessage) -> float:
            model = ScriptedModel(*script, "Done.")
            agent = Agent(model, sandbox=self.limits.engine, max_steps=CALLS + 1)

            async def run() -> None:
                assert (await agent.arun("Add.")).status == "completed"

            spent = await cost(run, 5) / CALLS
            assert [json.loads(text)["result"] for text in model.results] == list(range(1, CALLS + 1))
            return spent

        # The calls of one reply run one after another, each through gate and log, with no model step between them.
        alone, stepped = await each(together(*steps)), await each(*steps)
        print(f"Warm call: {alone:.2f} ms through gate and log (target 3), {bare:.2f} of them in the sandbox")
        print(f"With a scripted model's step for each: {stepped:.2f} ms")
        return alone <= 3

    async def large_values(self) -> bool:
        size = MB * 10**6
        ways = {
            "bytes in": (HostReply(os.urandom(size), binary=True), "call()"),
            "text in": (HostReply(json.dumps(os.urandom(size // 2).hex()).encode()), "call()"),
            "bytes out": (HostReply(), f"call(new Uint8Array({size}))"),
            "text out": (HostReply(), f"call('0123456789'.repeat({size // 10}))"),
        }
        speeds = {}
        for name, (self.reply, body) in ways.items():
            speeds[name] = MB * 1000 / await cost(partial(self.run, body), 10)
        print(f"{MB} MB, in MB/s (target 100):", ", ".join(f"{name} {speed:.0f}" for name, speed in speeds.items()))
        return min(speeds.values()) >= 100

    async def cold_start(self) -> None:
        async def once() -> None:
            await self.pool.close()
            await self.run("return 1")

        print(f"Cold start: {await cost(once, 10):.0f} ms; {await cost(once, 10, time.monotonic):.0f} ms of wall time")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandbox", choices=["process", "microvm"], default="process")
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"WARDIAN_HOME": home, "WARDIAN_WORKCACHE": "off"}
        bench = Bench(Path(home), parser.parse_args().sandbox)
        met = [await bench.against_quickjs(), await bench.warm_call(), await bench.large_values()]
        await bench.cold_start()
        await bench.pool.close()
    sys.exit(not all(met))


if __name__ == "__main__":
    asyncio.run(main())
