"""CPU time to count runs, and to answer /usage, in a store of many: `python benchmarks/usage.py [RUNS]`."""

import asyncio
import os
import sys
import tempfile
import time

import httpx2

from wardian import Agent
from wardian.server.app import serving
from wardian.server.telemetry.observer import Observer
from wardian.store.store import RUN_COLUMNS
from wardian.testing import ScriptedModel

TARGET_MS = 50
MINUTES_APART = 5


async def fill(store, count):
    """Copies of the one real run that is there, going back in time."""
    ((*run, _, result),) = await store.db.rows(f"SELECT {RUN_COLUMNS}, result FROM runs")
    events = await store.db.rows("SELECT seq, at, run, version, crc, blob, body FROM events")
    columns = RUN_COLUMNS.removesuffix(", n")
    async with store.db.transaction():
        for n in range(1, count):
            ids, ago = (f"run_{n}", f"ses_{n}"), n * MINUTES_APART * 60_000
            row = (*ids, *run[2:7], run[7] - ago, run[8] - ago, *run[9:], result)
            await store.db.rows(f"INSERT INTO runs ({columns}, result) VALUES ({', '.join('?' * len(row))})", *row)
            copies = [(ids[1], seq, at - ago, of and ids[0], *rest) for seq, at, of, *rest in events]
            await store.db.many("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", copies)


async def main(count):
    agent = Agent(ScriptedModel("Hi."), port=0)
    session = (await agent.arun("go")).session_id
    async with serving(agent.settings, agent.app) as server:
        await fill(server.store, count)
        began = time.process_time()
        await Observer(server.store, agent.app).catch_up(batches=count)
        print(f"counting: {(time.process_time() - began) / count * 1000:.2f} ms a run")
        headers = {"X-API-Key": server.accounts.owner_key}
        async with httpx2.AsyncClient(base_url=f"{server.url}/api/v1", headers=headers, trust_env=False) as http:
            assert (await http.get("/usage/stats")).json()["data"]["requests"] == count
            for path in (
                "usage/stats",
                "usage/recent",
                "usage/page?page=100",
                f"usage/conversation/{session}",
                "metrics",
            ):
                began = time.process_time()
                for _ in range(10):
                    (await http.get(path)).raise_for_status()
                print(f"{path[:20]:22} {(time.process_time() - began) * 100:.1f} ms (target {TARGET_MS})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"WARDIAN_HOME": home, "OTEL_SDK_DISABLED": "true"}
        asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
