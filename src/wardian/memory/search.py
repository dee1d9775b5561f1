"""Finding the candidates for a query in the store's indexes."""

import heapq
import math
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import count, islice

from wardian.memory import words
from wardian.memory.embedding import dot
from wardian.memory.index import Index, Vector, listed
from wardian.memory.records import Filter, Match, decoded
from wardian.memory.vectors import Vectors

MAX_TERMS = 64
CANDIDATES = 40
SIFTED = 600
UNRELATED = 0.15


def tokens(user: str, terms: Iterable[str]) -> list[str]:
    """Terms as they are indexed. No two users share one, and none is query syntax."""
    return [blake2b(f"{user}\0{term}".encode(), digest_size=7).hexdigest() for term in terms]


def links(user: str, targets: Iterable[str]) -> list[str]:
    """Relations are indexed beside the tags, none of which holds a control character."""
    return tokens(user, (f"\0{target}" for target in targets))


def where(within: Filter, *, by_user: bool) -> tuple[str, list[object]]:
    """The || keeps the planner off the user's index when there is a narrower way in."""
    sql = "user_id = ?" if by_user else "user_id || '' = ?"
    sql += " AND digest IS NOT NULL AND (expires IS NULL OR expires > ?)" + " AND tags LIKE ?" * len(within.tags)
    for column, values in ("scope", within.scopes), ("kind", within.types):
        sql += f" AND {column} IN ({', '.join('?' * len(values))})" if values else ""
    tags = [f"%{tag}%" for tag in tokens(within.user, within.tags)]
    if targets := [f"%{link}%" for link in links(within.user, within.targets)]:
        sql += f" AND tags != '' AND ({' OR '.join(['tags LIKE ?'] * len(targets))})"
    return sql, [within.user, within.now, *tags, *within.scopes, *within.types, *targets]


class Keywords:
    """A memory scores the share of the query's terms that it holds, rare ones weighing more (BM25's weights)."""

    def __init__(self, holders: list[set[int]], memories: int) -> None:
        self._sets = sorted(filter(None, holders), key=len)
        weights = [math.log(1 + (memories - len(held) + 0.5) / (len(held) + 0.5)) for held in self._sets]
        total = sum(weights) * len(holders) / max(1, len(weights))
        self._weights = [weight / total for weight in weights]

    def score(self, memory: int) -> float:
        return sum(weight for weight, held in zip(self._weights, self._sets, strict=True) if memory in held)

    def best_first(self) -> Iterator[int]:
        """Splits the most promising group by the next term, so that no time goes on the many poor matches.

        A group is kept under the weight that it has lost. None stands for all that have no term so far.
        """
        order = count()
        heap: list[tuple[float, int, int, set[int] | None]] = [(0, 0, 0, None)]
        while heap:
            lost, _, term, group = heapq.heappop(heap)
            if term == len(self._sets):
                yield from sorted(group or (), reverse=True)
                continue
            held = self._sets[term]
            having = held.difference(*self._sets[:term]) if group is None else group & held
            for part, loss in (having, 0), (group and group - held, self._weights[term]):
                if part is None or part:
                    heapq.heappush(heap, (lost + loss, next(order), term + 1, part))


async def _keywords(index: Index, user: str, query: str) -> Keywords:
    terms = list(words.sought(query))
    if len(terms) > MAX_TERMS:
        terms[MAX_TERMS // 2 : -MAX_TERMS // 2] = []
    holders = [await index.holders(token) for token in tokens(user, terms)]
    # Counting further would cost more than the search, and hardly change the weights.
    sql = "SELECT count(*) FROM (SELECT 1 FROM memories WHERE user_id = ? LIMIT 5000) AS few"
    ((memories,),) = await index.db.rows(sql, user)
    return Keywords(holders, max(memories, min(sum(map(len, holders)), 2 * max(map(len, holders), default=0))))


async def _admitted(index: Index, within: Filter, memories: Iterator[int], limit: int) -> list[int]:
    (sql, values), found, size = where(within, by_user=False), list[int](), limit
    while len(found) < limit and (some := list(islice(memories, size))):
        rows = set(await index.db.rows(f"SELECT n FROM memories WHERE n IN {listed(some)} AND {sql}", *values))
        found += [memory for memory in some if (memory,) in rows]
        size = min(size * 4, 5000)
    return found[:limit]


async def _cosines(
    vectors: Vectors, within: Filter, query: Vector, among: list[int] | None, limit: int
) -> dict[int, float]:
    (cosine, vector), (sql, values) = vectors.index.cosine(query), where(within, by_user=among is None)
    sql += "" if among is None else f" AND n IN {listed(among)}"
    sql = f"SELECT n, {cosine} FROM memories JOIN memory_vectors ON memory = n WHERE space = ? AND {sql}"
    return dict(await vectors.index.db.rows(f"{sql} ORDER BY 2 DESC LIMIT ?", vector, vectors.space, *values, limit))


async def _meanings(vectors: Vectors, within: Filter, query: Vector, also: list[int], limit: int) -> dict[int, float]:
    """0 is as alike as unrelated texts are under this model, and 1 is the same."""
    among = await vectors.index.sift(vectors.space, vectors.centre, query, wanted := max(SIFTED, 4 * limit))
    if among and len(among) == wanted:
        among = await _admitted(vectors.index, within, iter(among), wanted)
        among = among if len(among) > wanted // 3 else None  # A narrow filter: measure all that it admits.
    cosines = await _cosines(vectors, within, query, among, limit)
    cosines |= await _cosines(vectors, within, query, also, limit)
    usual = min(dot(query, vectors.centre), 0.99)
    return {memory: min(1, max(0, (cosine - usual) / (1 - usual))) for memory, cosine in cosines.items()}


async def search(
    index: Index, within: Filter, query: str | None, meaning: tuple[Vectors, Vector] | None, limit: int
) -> list[Match]:
    limit = max(CANDIDATES, 2 * limit)
    keywords = None if query is None else await _keywords(index, within.user, query)
    found = await _admitted(index, within, keywords.best_first(), limit) if keywords else []
    meanings = await _meanings(meaning[0], within, meaning[1], found, limit) if meaning else {}
    found += [memory for memory, likeness in meanings.items() if likeness > UNRELATED]
    rows = await index.db.rows(f"SELECT n, uses, body FROM memories WHERE n IN {listed(found)}")
    matches = []
    for memory, uses, body in rows:
        record = decoded(body)
        brevity = 0.8 + 0.2 * min(1, 200 / len(record.content))  # A long text holds many words by chance.
        keyword = keywords.score(memory) * brevity if keywords else None
        matches.append(Match(record, keyword, meanings.get(memory), uses))
    return matches
