"""The order of search results: a weighted mean, of which each hit shows the parts."""

from collections.abc import Iterable, Mapping
from operator import mul

from msgspec import Struct

from wardian.memory import words
from wardian.memory.records import Match, Record

WEIGHTS = {
    "semantic": 0.35,
    "exact": 0.2,
    "keyword": 0.2,
    "recency": 0.1,
    "confidence": 0.1,
    "importance": 0.05,
    "reinforcement": 0.05,
}
ALIKE = 0.3
HALF_LIFE_MS = 30 * 86_400_000


class Hit(Struct, frozen=True):
    """`score` is the sum of `parts`, each times its entry in `weights`. `words` are those shared with the query.

    `via` is the memory whose relation led to it, if one did.
    """

    record: Record
    score: float
    parts: dict[str, float]
    weights: dict[str, float]
    words: tuple[str, ...]
    via: str | None = None

    def place(self) -> tuple[float, int, str]:
        return -self.score, -self.record.updated, self.record.id


def _exact(phrase: list[str], content: str) -> float:
    folded = words.folded(content)
    for piece in phrase:
        if piece.strip() not in folded:  # Most end here, without being taken apart.
            return 0
    wanted, text = "".join(phrase), "".join(words.pieces(content))
    return (1 if wanted == text else 0.8) if wanted and wanted in text else 0


def ranked(matches: Iterable[Match], query: str, now: int, weights: Mapping[str, float], limit: int) -> list[Hit]:
    phrase, telling, scored = words.pieces(query), words.telling(query), []
    for match in matches:
        record = match.record
        measured = {
            "semantic": match.semantic,
            "exact": _exact(phrase, record.content),
            "keyword": match.keyword,
            "recency": 0.5 ** (max(0, now - record.updated) / HALF_LIFE_MS),
            "confidence": record.confidence,
            "importance": record.importance,
            "reinforcement": match.uses / (match.uses + 5),
        }
        if telling or measured["exact"] or (match.semantic or 0) >= ALIKE:
            parts = {name: value for name, value in measured.items() if value is not None}
            shares = [weights[name] for name in parts]
            scored.append((round(sum(map(mul, shares, parts.values())) / sum(shares), 4), record, parts, sum(shares)))
    scored.sort(key=lambda each: (-each[0], -each[1].updated, each[1].id))
    sought, hits = telling or words.terms(query), []
    for score, record, parts, total in scored[:limit]:
        held = words.terms(record.content)
        shared = tuple(word for term, word in sought.items() if term in held)
        hits.append(Hit(record, score, parts, {name: weights[name] / total for name in parts}, shared))
    return hits
