"""Delivering notices to an agent's `notify`. Each was stored with the event that it tells of, so none is lost."""

import asyncio
import inspect

import msgspec

from wardian.core.result import Result
from wardian.runtime.app import Notify
from wardian.store.store import Store

ATTEMPTS = 3
BACKOFF_SECONDS = 0.25
TIMEOUT_SECONDS = 30


async def deliver(store: Store, session: str, notify: Notify) -> None:
    """At least once: a process that dies just after delivering delivers again, under the same id."""
    for letter in await store.mail.queued(session, "out"):
        notice = (letter.key or "", msgspec.json.decode(letter.body, type=Result))
        refusal: str | None = "Its delivery was cut off every time."
        for attempt in range(letter.attempts, ATTEMPTS):
            await asyncio.sleep(BACKOFF_SECONDS * attempt)
            await store.mail.count_attempt(letter.n)
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    if inspect.isawaitable(pending := await asyncio.to_thread(notify, *notice)):
                        await pending
            except Exception as error:
                refusal = f"notify raised {error!r}"
            else:
                refusal = None
                break
        await store.mail.settle(letter.n, refusal)
