"""What runs spend: tokens, and US dollars at list prices.

A server counts each run into the `usage_*` tables once it rests. What it has not counted yet is read from the events.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from wardian.core import events as ev
from wardian.core.failures import UsageError
from wardian.core.messages import Usage
from wardian.core.options import Options
from wardian.models import facts
from wardian.runtime.settings import Settings
from wardian.store.store import END, Damaged, RunInfo, Store, now_ms
from wardian.store.upkeep import DAY_MS

HOUR_MS = 3_600_000
UNOBSERVED = "observed != updated AND status != 'running'"
"""Word for word the condition of an index."""
AMOUNTS = "requests", "input", "output", "cached", "unpriced", "cost"
"""The columns of a row of usage, after its model."""
Row = tuple[Any, ...]


class Paid(NamedTuple):
    """A request to a model that no cache of ours answered."""

    seq: int
    at: int
    model: str
    usage: Usage
    recorded: float

    def cost(self) -> float | None:
        """Ask in a thread, since the first question loads the tables."""
        return self.recorded or facts.cost(self.model, self.usage)

    def row(self) -> Row:
        usage, cost = self.usage, self.cost()
        return self.model, 1, usage.input_tokens, usage.output_tokens, usage.cached_tokens, int(cost is None), cost or 0


def with_prices(options: Options) -> Options:
    """Refuses a budget that could not be kept."""
    for model in filter(None, (options.model, options.fallback_model)) if options.max_cost is not None else ():
        if not facts.priced(model):
            raise UsageError(f"--max-cost cannot be kept: the price of {model} is not known. Use --max-tokens.")
    return options


async def _paid(store: Store, info: RunInfo, after: int = 0) -> list[Paid]:
    found = []
    await asyncio.sleep(0)  # Thousands of runs may be read in a row.
    async for stored in store.events(info.session, max(after, info.first_seq - 1)):
        if stored.run != info.id:
            break
        if isinstance(event := stored.event, ev.ModelConsulted | ev.Compacted):
            found.append(Paid(stored.seq, stored.at, event.model, event.usage, event.cost))
        elif isinstance(event, ev.ModelReplied) and event.paid:
            found.append(Paid(stored.seq, stored.at, event.message.model, event.usage, event.cost))
    return found


async def cost_of(store: Store, info: RunInfo) -> float | None:
    """None if the price of one of its requests is not known."""
    costs = await asyncio.to_thread(list, map(Paid.cost, await _paid(store, info)))
    return None if None in costs else sum(filter(None, costs), 0.0)


def amounts_view(
    requests: Any = 0, input: Any = 0, output: Any = 0, cached: Any = 0, unpriced: Any = 0, cost: Any = 0
) -> dict[str, Any]:
    """`cost` leaves out the requests whose price is not known."""
    return {
        "requests": int(requests), "inputTokens": int(input), "outputTokens": int(output),
        "totalTokens": int(input + output), "cacheHitTokens": int(cached), "cacheMissTokens": int(input - cached),
        "cost": round(cost, 9), "unpricedRequests": int(unpriced),
    }  # fmt: skip


def price_view(model: str) -> dict[str, float | None]:
    """For a short prompt, or None where it is not known."""
    read, both = facts.cost(model, Usage(1000)), facts.cost(model, Usage(1000, 1000))
    rates = (None, None) if read is None or both is None else (round(read * 1000, 6), round((both - read) * 1000, 6))
    return {"inputPerMillion": rates[0], "outputPerMillion": rates[1]}


def _totals(counted: list[Row], rest: list[Paid]) -> dict[str, Any]:
    """In all and by model."""

    def summed(some: Iterable[Row]) -> dict[str, Any]:
        return amounts_view(*map(sum, zip(*(row[1:] for row in some), strict=True)))

    by_model: dict[str, list[Row]] = {}
    for row in (every := sorted([*counted, *map(Paid.row, rest)])):
        by_model.setdefault(row[0], []).append(row)
    return summed(every) | {"byModel": {model: summed(some) | price_view(model) for model, some in by_model.items()}}


async def of_session(store: Store, session: str) -> dict[str, Any]:
    paid = [each for info in await store.runs("session = ?", session) for each in await _paid(store, info)]
    return await asyncio.to_thread(_totals, [], paid)


class Ledger:
    """One user's requests, in every run of the store, up to this moment. Asked again, it reads only newer events."""

    def __init__(self, store: Store, user: str) -> None:
        self._store, self._user = store, user
        self._read: dict[tuple[str, int], list[Paid]] = {}

    async def _counted(self, start: int, end: int) -> list[Row]:
        """Whole hours are summed already, so only the two ends are read request by request."""
        inner = min(end, start + -start % HOUR_MS)
        outer = max(inner, end - end % HOUR_MS)
        parts = ("usage_requests", start, inner), ("usage_hours", inner, outer), ("usage_requests", outer, end)
        select = f"SELECT model, {', '.join(AMOUNTS)} FROM %s WHERE user_id = ? AND at >= ? AND at < ?"
        sums, source = ", ".join(f"sum({name})" for name in AMOUNTS), " UNION ALL ".join(select % p[0] for p in parts)
        values = (value for _, *span in parts for value in (self._user, *span))
        return await self._store.db.rows(f"SELECT model, {sums} FROM ({source}) AS parts GROUP BY model", *values)

    async def _uncounted(self, start: int, end: int) -> list[Paid]:
        store, read, found = self._store, {}, list[Paid]()
        # The + keeps the planner on the index of what is uncounted.
        going = await store.runs("user_id = ? AND status = 'running'", self._user)
        for info in going + await store.runs(f"user_id = ? AND {UNOBSERVED} AND updated + 0 >= ?", self._user, start):
            if (key := (info.id, info.started)) not in read:
                ((mark,),) = await store.db.rows("SELECT max(seq) FROM counted WHERE run = ? AND started = ?", *key)
                known = [each for each in self._read.get(key, ()) if each.seq > (mark or 0)]
                with suppress(Damaged):  # One such log must not stop the user's other runs.
                    known += await _paid(store, info, known[-1].seq if known else mark or 0)
                read[key] = known
                found += [each for each in known if start <= each.at < end]
        self._read = read
        return found

    async def _both(self, start: int, end: int) -> tuple[list[Row], list[Paid]]:
        """A run that a server counts between the two reads would be in neither."""
        before = await self._counted(start, end)
        while True:
            rest, counted = await self._uncounted(start, end), await self._counted(start, end)
            if sum(row[1] for row in counted) == sum(row[1] for row in before):
                return counted, rest
            before = counted

    async def usage(self, start: int = 0, end: int = END) -> dict[str, Any]:
        return await asyncio.to_thread(_totals, *await self._both(start, end))

    async def tokens_today(self) -> int:
        """In the last 24 hours."""
        counted, rest = await self._both(now_ms() - DAY_MS, END)
        tokens = sum(input + output for _, _, input, output, *_ in counted)
        return int(tokens + sum(each.usage.input_tokens + each.usage.output_tokens for each in rest))


class Allowance:
    """--user-tokens. A run asks before each request to its model, so runs that go together share what is left."""

    def __init__(self, store: Store, user: str, settings: Settings) -> None:
        self.most: int | None = settings["user_tokens"] if settings.chosen.get("guest") else None
        self._ledger = Ledger(store, user)

    async def left(self) -> int | None:
        return self.most and max(0, self.most - await self._ledger.tokens_today())

    @property
    def spent(self) -> str:
        return f"You have spent your {self.most:,} tokens for 24 hours. Wait, or ask the owner to raise --user-tokens."
