"""Finding the candidates for a query in the store's indexes."""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator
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
"""Up to this many vectors, all are measured. Above it they are sifted, and at first no more than this are."""
COMMON = 5000
"""A term that more memories hold is at first looked for only beside the rarer ones, and counted only so far."""
UNRELATED = 0.15
_Rows = dict[int, tuple[int, bytes]]
"""The uses and the body of each memory."""


def tokens(user: str, terms: Iterable[str]) -> list[str]:
    """Terms as they are indexed. No two users share one, and none is query syntax."""
    return [blake2b(f"{user}\0{term}".encode(), digest_size=7).hexdigest() for term in terms]


def links(user: str, targets: Iterable[str]) -> list[str]:
    """Relations are indexed beside the words, none of which holds a control character."""
    return tokens(user, (f"\0{target}" for target in targets))


def where(within: Filter, *, by_user: bool) -> tuple[str, list[object]]:
    """The || keeps the planner off the user's index when there is a narrower way in."""
    sql = "user_id = ?" if by_user else "user_id || '' = ?"
    sql += " AND digest IS NOT NULL AND (expires IS NULL OR expires > ?)" + " AND tags LIKE ?" * len(within.tags)
    for column, values in ("scope", within.scopes), ("kind", within.types):
        sql += f" AND {column} IN ({', '.join('?' * len(values))})" if values else ""
    tags = [f"%{tag}%" for tag in tokens(within.user, within.tags)]
    return sql, [within.user, within.now, *tags, *within.scopes, *within.types]


class Keywords:
    """A memory scores the share of the query's terms that it holds, rare ones weighing more (BM25's weights)."""

    def __init__(self, holders: list[set[int]], counts: list[int], memories: int) -> None:
        """A set may lack some of its count. `unseen` is the most that a memory which is in no set can score."""
        memories = max(memories, min(sum(counts), 2 * max(counts, default=0)))
        terms = sorted((term for term in zip(counts, holders, strict=True) if term[0]), key=lambda term: term[0])
        weights = [math.log(1 + (memories - many + 0.5) / (many + 0.5)) for many, _ in terms]
        total = sum(weights) * len(holders) / max(1, len(weights))
        self._sets, self._weights = [held for _, held in terms], [weight / total for weight in weights]
        self.unseen = sum(
            weight / total for weight, (many, held) in zip(weights, terms, strict=True) if len(held) < many
        )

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


async def _admitted(index: Index, within: Filter, memories: Iterator[int], limit: int) -> _Rows:
    """The first that pass the filter, in their order."""
    (sql, values), size = where(within, by_user=False), limit
    found: _Rows = {}
    while len(found) < limit and (some := list(islice(memories, size))):
        rows = await index.db.rows(
            f"SELECT n, uses, body FROM memories WHERE {index.among} AND {sql}", listed(some), *values
        )
        passed = {memory: (uses, body) for memory, uses, body in rows}
        found |= {memory: passed[memory] for memory in some if memory in passed}
        size = min(size * 4, 5000)
    return dict(islice(found.items(), limit))


async def _by_keyword(index: Index, within: Filter, query: str, limit: int) -> tuple[Keywords, _Rows]:
    terms = tokens(within.user, words.sought(query))
    if len(terms) > MAX_TERMS:
        terms[MAX_TERMS // 2 : -MAX_TERMS // 2] = []
    # Counting further would cost more than the search, and hardly change the weights.
    sql = "SELECT count(*) FROM (SELECT 1 FROM memories WHERE user_id = ? LIMIT 5000) AS few"
    ((memories,),) = await index.db.rows(sql, within.user)
    holders = {term: await index.holders([term], most=COMMON) for term in terms}
    rare = [term for term in terms if len(holders[term]) < COMMON]
    counts = [len(holders[term]) if term in rare else await index.count(term, 6 * COMMON) for term in holders]
    for among in [rare, None] if rare else [None]:
        for term in holders.keys() - rare:
            holders[term] = await (index.holders(among, also=term) if among else index.holders([term]))
        keywords = Keywords([*holders.values()], counts, memories)
        found = await _admitted(index, within, keywords.best_first(), limit)
        if not keywords.unseen or (len(found) == limit and keywords.score([*found][-1]) > keywords.unseen):
            break
    return keywords, found


async def _cosines(
    vectors: Vectors, within: Filter, query: Vector, among: Collection[int] | None, limit: int
) -> dict[int, float]:
    (cosine, vector), (sql, values) = vectors.index.cosine(query), where(within, by_user=among is None)
    if among is not None:
        sql, values = f"{sql} AND {vectors.index.among}", [*values, listed(among)]
    sql = f"SELECT n, {cosine} FROM memories JOIN memory_vectors ON memory = n WHERE space = ? AND {sql}"
    return dict(await vectors.index.db.rows(f"{sql} ORDER BY 2 DESC LIMIT ?", vector, vectors.space, *values, limit))


async def _by_meaning(
    vectors: Vectors, within: Filter, query: Vector, also: Collection[int], limit: int
) -> tuple[dict[int, float], _Rows]:
    """How alike those that are found are, and those in `also`. 0 is as alike as unrelated texts under this model."""
    index, usual = vectors.index, min(dot(query, vectors.centre), 0.99)
    least, sift = usual + UNRELATED * (1 - usual), vectors.at_most > SIFTED
    first = max(4 * limit, min(SIFTED, 3 * math.isqrt(vectors.at_most)))
    for wanted in first, 4 * first, 0:  # The narrower the filter, the further it looks; at last at all that it admits.
        nearest = await index.nearest(vectors.space, vectors.centre, query, wanted, sift) if wanted else None
        cosines = await _cosines(vectors, within, query, None, limit) if nearest is None else nearest
        related = [memory for memory, cosine in cosines.items() if cosine > least]
        # The worse half of what was sifted is no better than much that was not.
        sure = wanted // 2 if nearest and len(nearest) == wanted else None
        found = await _admitted(index, within, iter(related[:sure]), limit)
        if sure is None or len(related) < sure or len(found) == limit:
            break
    if unmeasured := [memory for memory in also if memory not in cosines]:
        cosines |= await _cosines(vectors, within, query, unmeasured, limit)
    measured = (memory for memory in (*found, *also) if memory in cosines)
    return {memory: min(1, max(0, (cosines[memory] - usual) / (1 - usual))) for memory in measured}, found


async def search(
    index: Index, within: Filter, query: str | None, meaning: tuple[Vectors, Vector] | None, limit: int
) -> list[Match]:
    limit = max(CANDIDATES, 2 * limit)
    keywords, found = (None, {}) if query is None else await _by_keyword(index, within, query, limit)
    likeness, alike = await _by_meaning(meaning[0], within, meaning[1], found, limit) if meaning else ({}, {})
    matches = []
    for memory, (uses, body) in (found | alike).items():
        record = decoded(body)
        brevity = 0.8 + 0.2 * min(1, 200 / len(record.content))  # A long text holds many words by chance.
        keyword = keywords.score(memory) * brevity if keywords else None
        matches.append(Match(record, keyword, likeness.get(memory), uses))
    return matches
