"""CPU time of a search of 100 to 100,000 memories, beside LangGraph's SQLite store: `memory.py [COUNT …]`.

Both get the same texts and the same 384-dimensional vectors, made beforehand, so no model's time is counted.
LangGraph's store has no keyword search; its one way to search by text is by vector. It runs under PEERS_PYTHON, or this
interpreter. Exits 1 if a search by vector is not twice as fast, or one by keyword takes over 10 ms.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

VOCABULARY, DIMENSIONS, QUERIES, TOP = 30_000, 384, 40, 10
SIZES = 100, 500, 2000, 10_000, 100_000
random = np.random.default_rng(7)
WORDS = [f"w{number}x" for number in range(VOCABULARY)]
MEANINGS = dict(zip(WORDS, random.standard_normal((VOCABULARY, DIMENSIONS), dtype=np.float32), strict=True))


def data(count):
    """Words follow Zipf's law, from below the rank of stop words. A query is four words of some memory."""
    random = np.random.default_rng(count)
    weights = 1 / (np.arange(VOCABULARY) + 20)
    drawn = random.choice(VOCABULARY, (count, 12), p=weights / weights.sum())
    texts = [f"The user said that {' '.join(WORDS[n] for n in row)}" for row in drawn]
    queries = [f"What about {' '.join(text.split()[4:8])}?" for text in texts[:: count // QUERIES]]
    return texts, queries


def embed(texts):
    def one(text):
        known = [MEANINGS[word] for word in text.rstrip("?").split() if word in MEANINGS]
        vector = np.sum(known or [MEANINGS[WORDS[len(text)]]], 0)
        return (vector / np.linalg.norm(vector)).tolist()

    return [one(text) for text in texts]


def langgraph(texts, queries, folder):
    import pysqlite3

    sys.modules["sqlite3"] = pysqlite3  # The store loads an extension, which many builds of Python cannot.
    from langgraph.store.base import PutOp
    from langgraph.store.sqlite import SqliteStore

    index = {"dims": DIMENSIONS, "embed": embed, "fields": ["text"]}
    with SqliteStore.from_conn_string(f"{folder}/peer.db", index=index) as store:
        store.setup()
        for start in range(0, len(texts), 1000):
            store.batch([PutOp(("u",), str(start + n), {"text": t}) for n, t in enumerate(texts[start : start + 1000])])
        times = []
        for query in queries if len(texts) <= 10_000 else queries[:8]:
            began = time.process_time()
            assert store.search(("u",), query=query, limit=TOP)
            times.append(time.process_time() - began)
    return median(times) * 1000


async def wardian(texts, queries, folder):
    from wardian import Agent
    from wardian.core.values import encode
    from wardian.memory.embedding import Embedder
    from wardian.memory.records import Record, Source
    from wardian.runtime.memory import memory_of

    async def precomputed(self, model, texts):
        return embed(texts)

    Embedder._embed = precomputed
    os.environ["WARDIAN_HOME"] = folder
    figures = {}
    async with Agent(embedding_model="bench:words", memory="user").runs() as runs:
        memory, db, now = memory_of(runs), runs.store.db, time.time_ns() // 10**6
        same = {"user": runs.user, "source": Source("user"), "created": now, "updated": now}
        rows = [
            (runs.user, str(n), str(n), now, encode(Record(id=str(n), content=t, **same))) for n, t in enumerate(texts)
        ]
        async with db.transaction():  # As `store copy` leaves them: the indexes are built by the code that is measured.
            columns = "user_id, id, digest, updated, body, revision, scope, kind, tags"
            await db.many(f"INSERT INTO memories ({columns}) VALUES (?, ?, ?, ?, ?, 1, 'user', 'semantic', '')", rows)
        assert await memory.reindex() == 0
        common = [f"user {query}" for query in queries]
        for name, mode, asked in (
            ("keyword", "keyword", queries),
            ("keyword, with a word that all have", "keyword", common),
            ("semantic", "semantic", queries),
            ("hybrid", "hybrid", queries),
        ):
            times, found = [], 0
            for query, text in zip(asked, texts[:: len(texts) // QUERIES], strict=True):
                began = time.process_time()
                hits = await memory.search(query, mode=mode, limit=TOP, scopes=["user"])
                times.append((time.process_time() - began) * 1000)
                found += text in [hit.record.content for hit in hits]
            figures[name] = median(times), max(times), found / len(asked)
        began = time.process_time()
        for query in queries:
            await memory.add(query)
        print(f"  add, with its vector: {(time.process_time() - began) / len(queries) * 1000:.1f} ms")
    return figures


def compare(count):
    print(f"{count:,} memories")
    with tempfile.TemporaryDirectory() as folder:
        figures = asyncio.run(wardian(*data(count), folder))
    command = [os.environ.get("PEERS_PYTHON", sys.executable), Path(__file__), "peer", str(count)]
    theirs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(f"  LangGraph, by vector: {theirs:.2f} ms")
    for name, (middle, worst, found) in figures.items():
        print(f"  {name}: {middle:.2f} ms (worst {worst:.1f}), {theirs / middle:.1f} times as fast; found {found:.0%}")
    by_keyword = max(middle for name, (middle, _, _) in figures.items() if name.startswith("keyword"))
    return theirs >= 2 * figures["semantic"][0] and by_keyword <= 10


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        with tempfile.TemporaryDirectory() as folder:
            print(langgraph(*data(int(sys.argv[2])), folder))
    else:
        met = [compare(int(count)) for count in sys.argv[1:] or SIZES]
        sys.exit(not all(met))
