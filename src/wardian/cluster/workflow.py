"""All that Temporal knows of a session: its id, that it was woken, and when to look again.

Temporal replays this code against histories that older workers wrote, so a change needs `workflow.patched`.
"""

from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ADVANCE = "wardian.advance"
AGAIN = -1.0
"""The activity returns this if work is left that it could not do, None if none is, or else the seconds to a timer."""
LONGEST_PAUSE_SECONDS = 30
LONGEST_TIMER_SECONDS = 365 * 86_400
HISTORY_EVENTS = 200
"""Far below Temporal's limit of 51,200, since a worker that takes over replays them all."""


@workflow.defn(name="wardian.session", sandboxed=False)
class Session:
    """Temporal refuses to end a workflow while a signal is unseen, so one that comes at the last moment counts."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, session: str, lease: float, pause: float) -> None:
        while workflow.info().get_current_history_length() < HISTORY_EVENTS:
            self._woken = False
            wait = await self._advance(session, lease)
            if wait is None and not self._woken:
                return
            pause = min(pause * 1.25 + 0.02, LONGEST_PAUSE_SECONDS) if wait == AGAIN else 0
            if wait:
                with suppress(TimeoutError):
                    timeout = pause or min(wait, LONGEST_TIMER_SECONDS)
                    await workflow.wait_condition(lambda: self._woken, timeout=timeout)
        workflow.continue_as_new(args=[session, lease, pause])

    async def _advance(self, session: str, lease: float) -> float | None:
        wait: float | None = await workflow.execute_activity(
            ADVANCE,
            session,
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=lease),
            retry_policy=RetryPolicy(timedelta(seconds=0.1), maximum_interval=timedelta(seconds=2)),
        )
        return wait
