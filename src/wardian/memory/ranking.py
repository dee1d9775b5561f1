"""The order of search results: a weighted mean, of which each hit shows the parts."""

from collections.abc import Iterable, Mapping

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


def ranked(matches: Iterable[Match], query: str, now: int, weights: Mapping[str, float], limit: int) -> list[Hit]:
    phrase, telling, scored = words.plain(query), words.telling(query), []
    for match in matches:
        record, text = match.record, words.plain(match.record.content)
        measured = {
            "semantic": match.semantic,
            "exact": (1 if phrase == text else 0.8) if phrase and phrase in text else 0,
            "keyword": match.keyword,
            "recency": 0.5 ** (max(0, now - record.updated) / HALF_LIFE_MS),
            "confidence": record.confidence,
            "importance": record.importance,
            "reinforcement": match.uses / (match.uses + 5),
        }
        parts = {name: round(value, 4) for name, value in measured.items() if value is not None}
        if not (telling or parts["exact"] or parts.get("semantic", 0) >= ALIKE):
            continue
        total = sum(weights[name] for name in parts)
        scored.append((round(sum(weights[name] * parts[name] for name in parts) / total, 4), record, parts, total))
    scored.sort(key=lambda each: (-each[0], -each[1].updated, each[1].id))
    sought, hits = words.sought(query), []
    for score, record, parts, total in scored[:limit]:
        held = words.terms(record.content)
        shared = tuple(word for term, word in sought.items() if term in held)
        hits.append(Hit(record, score, parts, {name: round(weights[name] / total, 4) for name in parts}, shared))
    return hits
