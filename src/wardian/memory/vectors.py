"""One user's vectors, and the jobs that make them. A job is leased, so one that a killed process held is taken over."""

import math
import os
import time
from array import array
from dataclasses import dataclass

from wardian.core.failures import Failure
from wardian.memory.embedding import Embedder, dot
from wardian.memory.index import Index, Vector
from wardian.memory.records import decoded
from wardian.store.store import now_ms

BATCH = 32
ATTEMPTS = 5
LEASE_MS = 120_000
BACKOFF_MS = 5000
SAME_MODEL = 0.98
_IS_CURRENT = "EXISTS (SELECT 1 FROM memory_indexed WHERE user_id = ? AND space = ?)"
_STATE = """
    SELECT space, centre, (SELECT max(n) FROM memories), (SELECT 1 FROM memory_jobs WHERE user_id = ? LIMIT 1)
    FROM memory_indexed WHERE user_id = ?
"""


def _cosine(one: Vector, other: Vector) -> float:
    return dot(one, other) / (math.hypot(*one) * math.hypot(*other))


@dataclass
class Vectors:
    """`at_most` is no less than their number. `behind` says whether any job was waiting when they were opened."""

    index: Index
    embedder: Embedder
    model: str
    user: str
    space: str
    centre: Vector
    at_most: int
    behind: bool

    @classmethod
    async def open(cls, index: Index, embedder: Embedder, model: str, user: str) -> "Vectors":
        """Another model's vectors are dropped, but only once this one has been seen to work."""
        db, centre = index.db, await embedder.centre(model)
        await db.load_vectors()
        while True:
            ((space, kept, at_most, behind),) = await db.rows(_STATE, user, user)
            old = array("f", kept or b"")
            if old == centre or (len(old) == len(centre) and _cosine(old, centre) > SAME_MODEL):
                return cls(index, embedder, model, user, space, old, at_most or 0, bool(behind))
            async with db.transaction():
                sql = "UPDATE memory_indexed SET space = ?, centre = ? WHERE user_id = ? AND coalesce(space, '') = ?"
                new = os.urandom(6).hex(), centre.tobytes()
                if await db.rows(f"{sql} RETURNING 1", *new, user, space or ""):
                    await index.drop_space(space or "")
                    await db.rows("DELETE FROM memory_jobs WHERE user_id = ?", user)
                    active = "SELECT n, user_id FROM memories WHERE user_id = ? AND digest IS NOT NULL"
                    await db.rows(f"INSERT INTO memory_jobs (memory, user_id) {active}", user)

    async def of(self, text: str) -> bytes:
        return array("f", (await self.embedder.embed(self.model, [text]))[0]).tobytes()

    async def work(self, seconds: float) -> None:
        """Do jobs until none is due, the time is up or the model fails. A text that it refuses is raised last."""
        deadline, refusal, more = time.monotonic() + seconds, None, True
        while more:
            try:
                more = await self._batch()
            except Failure as failure:
                if failure.category not in ("validation", "context_overflow"):
                    raise
                refusal = failure
            more &= time.monotonic() < deadline
        if refusal and await self.waiting():
            raise refusal

    async def waiting(self) -> int:
        return int((await self.index.db.rows("SELECT count(*) FROM memory_jobs WHERE user_id = ?", self.user))[0][0])

    async def _batch(self) -> bool:
        db, user, now, lease = self.index.db, self.user, now_ms(), os.urandom(8).hex()
        free = f"attempts < {ATTEMPTS} AND due <= ?"
        sql = f"SELECT memory, attempts FROM memory_jobs WHERE user_id = ? AND {free} ORDER BY attempts, memory LIMIT ?"
        if not (due := await db.rows(sql, user, now, BATCH)):
            return False
        # A job that has failed goes alone, so that one text which the model refuses holds up no other.
        chosen = [memory for memory, attempts in due if not attempts] or [due[0][0]]
        these = f"memory IN ({', '.join(map(str, chosen))})"
        mine = f"{these} AND lease = ?"
        async with db.transaction():
            claim = "UPDATE memory_jobs SET lease = ?, due = ?, attempts = attempts + 1"
            sql = f"{claim} WHERE {these} AND user_id || '' = ? AND {free} AND {_IS_CURRENT}"
            await db.rows(sql, lease, now + LEASE_MS, user, now, user, self.space)
            rows = await db.rows(f"SELECT n, body FROM memory_jobs JOIN memories ON n = memory WHERE {mine}", lease)
        if not rows:
            return False
        try:
            texts = [decoded(body).content for _, body in rows]
            vectors = await self.embedder.embed(self.model, texts)
        except Failure:
            sql = f"UPDATE memory_jobs SET due = ? + {BACKOFF_MS} * (attempts - 1) * attempts WHERE {mine}"
            async with db.transaction():
                await db.rows(sql, now_ms(), lease)
            raise
        async with db.transaction():
            # A change to the memory or to the model has replaced the job, and so ended the lease.
            done = await db.rows(f"DELETE FROM memory_jobs WHERE {mine} RETURNING memory", lease)
            made = [(n, vector) for (n, _), vector in zip(rows, vectors, strict=True) if (n,) in done]
            await self.index.put_vectors(self.space, self.centre, made)
        return True
