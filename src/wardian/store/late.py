"""Reporting the outcome of a write to a session that has moved on without it."""

from contextlib import closing

import msgspec

from wardian.core.mail import Late
from wardian.store.location import Location
from wardian.store.log import own
from wardian.store.store import Store


async def report_late(path: Location, user: str, session: str, late: Late) -> None:
    """It has a connection of its own, because it may be called from the thread of an abandoned tool."""
    with closing(Store(path)) as store:
        async with store.db.transaction(sync=True):
            letter = await store.mail.post(session, "in", msgspec.json.encode(late))
        async with own(store, session, user) as log:
            if log and await store.mail.letters("n = ? AND state = 'queued'", letter):
                log.append(late.outcome)
                log.settle(letter)
                await log.commit(sync=True)
