"""Search that goes on along relations, in either direction."""

from msgspec.structs import replace

from wardian.memory.ranking import Hit
from wardian.memory.records import Filter, Provider

HOPS = 2
DECAY = 0.8
FOLLOWED = 100
"""At each hop: the best hits that are left from, and the memories that are read in each direction."""


async def widened(provider: Provider, within: Filter, hits: list[Hit], limit: int) -> list[Hit]:
    """A path never leads through a memory that `within` does not admit."""
    best = {hit.record.id: hit for hit in hits}
    for _ in range(HOPS):
        if not (starts := {hit.record.id: hit for hit in hits[:FOLLOWED]}):
            break
        pointing = replace(within, targets=tuple(starts))
        steps = [
            (starts[relation.target], record)
            for record in await provider.latest(pointing, max(limit, FOLLOWED), 0)
            for relation in record.relations
            if relation.target in starts
        ]
        onward: dict[str, Hit] = {}
        for hit in starts.values():
            for relation in hit.record.relations:
                onward.setdefault(relation.target, hit)
        for target, hit in list(onward.items())[:FOLLOWED]:
            steps += [(hit, record) for record in (await provider.history(within.user, target))[-1:]]
        reached = {}
        for start, record in steps:
            score = round(start.score * DECAY, 4)
            if within.admits(record) and (record.id not in best or score > best[record.id].score):
                hit = Hit(record, score, {"related": start.score}, {"related": DECAY}, (), start.record.id)
                best[record.id] = reached[record.id] = hit
        hits = sorted(reached.values(), key=Hit.place)
    return sorted(best.values(), key=Hit.place)[:limit]
