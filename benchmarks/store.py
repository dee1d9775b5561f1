"""The store under a server's load: durable steps a second, and listing many runs.

    python benchmarks/store.py [URL of a PostgreSQL database that you can throw away]

A step is two commits, the second of them synced. The peer is a plain connection with `synchronous = FULL`.
"""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import apsw

from wardian.core import events as ev
from wardian.store.location import locate
from wardian.store.log import own
from wardian.store.store import NEEDS_A_PERSON, Store

STEPS = 3000


async def session(store, steps):
    async with own(store, os.urandom(8).hex(), "me") as log:
        log.append(ev.SessionCreated("me"))
        for n in range(steps * 2):
            log.append(ev.HandlerSet("a", "x" * 200))
            log.append(ev.HandlerSet("b", "x" * 200))
            await log.commit(sync=n % 2 == 1)


async def steps(store, sessions):
    began, cpu = time.perf_counter(), time.process_time()
    await asyncio.gather(*(session(store, STEPS // sessions) for _ in range(sessions)))
    rate, cost = STEPS / (time.perf_counter() - began), (time.process_time() - cpu) / STEPS * 1000
    print(f"{sessions} sessions: {rate:,.0f} steps a second (target 500), {cost:.2f} ms of CPU each")


def plain(path):
    with closing(apsw.Connection(str(path))) as db:
        db.execute("PRAGMA journal_mode = WAL; CREATE TABLE events (body)").fetchall()
        began = time.perf_counter()
        for n in range(STEPS * 2):
            db.pragma("synchronous", "FULL" if n % 2 else "NORMAL")
            db.execute("INSERT INTO events VALUES (?1), (?1)", ["x" * 200])
        print(f"one plain connection, one bare insert a commit: {STEPS / (time.perf_counter() - began):,.0f} a second")


async def listing(store):
    columns = "id, session, user_id, agent, kind, status, title, started, updated, first_seq, first_call, last_call"
    sql = f"""
        WITH RECURSIVE numbers (i) AS (SELECT 0 + ? UNION ALL SELECT i + 1 FROM numbers WHERE i + 1 < ?)
        INSERT INTO runs ({columns}, journal_bytes, result)
        SELECT 'r' || i, 's' || i, 'me', '', 'prompt', 'completed', '', i, i, 1, 1, 1, 0, ? FROM numbers
    """
    for first, count in (0, 1000), (1000, 100_000):
        await store.db.rows(sql, first, count, b"x" * 300)
        if store.db.dialect == "postgresql":
            await store.db.rows("ANALYZE runs")
        queries = {
            "first page": lambda: store.runs("user_id = ?", "me", limit=50),
            "last page": lambda: store.runs("user_id = ?", "me", limit=50, after=(60, 0)),
            "for a person": lambda: store.runs(f"user_id = ? AND {NEEDS_A_PERSON}", "me", limit=50),
            "running": lambda: store.runs("status = 'running'"),
            "earliest due": lambda: store.db.rows("SELECT min(due) FROM runs WHERE due IS NOT NULL"),
            "by id": lambda: store.find_run("me", "r999"),
        }
        times = [f"{name} {min([await timed(query) for _ in range(20)]):.2f}" for name, query in queries.items()]
        print(f"{count:,} runs, ms: {', '.join(times)}")


async def timed(query):
    began = time.perf_counter()
    await query()
    return (time.perf_counter() - began) * 1000


async def main(folder):
    with closing(Store(locate(sys.argv[1]) if sys.argv[1:] else folder / "wardian.db")) as store:
        for sessions in 1, 500:
            await steps(store, sessions)
        plain(folder / "plain.db")
        await listing(store)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
