"""What runs cost, in US dollars at list prices."""

import asyncio

from wardian.core import events as ev
from wardian.core.failures import UsageError
from wardian.core.options import Options
from wardian.models import facts
from wardian.store.store import RunInfo, Store


def with_prices(options: Options) -> Options:
    """Refuses a budget that could not be kept."""
    for model in filter(None, (options.model, options.fallback_model)) if options.max_cost is not None else ():
        if not facts.priced(model):
            raise UsageError(f"--max-cost cannot be kept: the price of {model} is not known. Use --max-tokens.")
    return options


async def cost_of(store: Store, info: RunInfo) -> float | None:
    """None if the price of one of its requests is not known."""
    requests = [
        (event.message.model if isinstance(event, ev.ModelReplied) else event.model, event)
        async for stored in store.run_events(info)
        if isinstance(event := stored.event, ev.ModelReplied | ev.ModelConsulted | ev.Compacted)
        and (not isinstance(event, ev.ModelReplied) or event.paid)
    ]
    # In a thread, since the first question loads the tables.
    costs = await asyncio.to_thread(lambda: [event.cost or facts.cost(model, event.usage) for model, event in requests])
    return None if None in costs else sum(filter(None, costs), 0.0)
