"""Taking commands and deadlines to a run that is in the middle of a step."""

import asyncio
from contextlib import suppress

from wardian.core import events as ev
from wardian.core.decide import out_of_time, time_left
from wardian.core.failures import StoreError
from wardian.core.workflow import steps as workflow
from wardian.gate.gate import Gate
from wardian.runtime.driving.inbox import read_commands
from wardian.runtime.resources import Resources
from wardian.store.log import Log
from wardian.store.store import now_ms

POLL_SECONDS = 0.1


class Watcher:
    """The driver says which `step` is under way, the wait that it is `parked` on, if that is all it does, and its
    `gate`, once it has one.
    """

    def __init__(self, log: Log, resources: Resources) -> None:
        assert log.state.run
        self._log, self._run, self._resources = log, log.state.run, resources
        self.step: asyncio.Timeout | None = None
        self.parked: ev.Wait | None = None
        self.gate: Gate | None = None

    @property
    def leaving(self) -> bool:
        return self._log.session in self._resources.leaving

    async def watch(self) -> None:
        run, state, mail, unread = self._run, self._log.state, self._log.mail, False
        while True:
            if unread:  # The store has failed. The step will meet the same error, and report it.
                await asyncio.sleep(POLL_SECONDS)
            elif state.options.max_time is not None or run.flow or run.stop or self.leaving:
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await mail.wait()
            else:
                await mail.wait()
            if unread := unread or mail.is_set():
                with suppress(StoreError):
                    await read_commands(self._log)
                    unread = False
            if run.status == "running" and not run.stop:
                self._keep_deadlines()
            if self.gate:
                self.gate.leaving = self.leaving
            if self._interrupts() and self.step and not self.step.expired():
                self.step.reschedule(0)

    def _keep_deadlines(self) -> None:
        run, state, since = self._run, self._log.state, now_ms() - self._run.last_at
        if (seconds := time_left(state, run)) is not None and since >= seconds * 1000:
            self._log.append(out_of_time(state))
        elif state.agent.process and run.flow and not run.reply:
            left = workflow.time_left(state.agent.process, run, run.flow)
            if left is not None and since >= left:
                self._log.append(ev.StageTimedOut(tuple(call.request.id for call in run.calls if not call.result)))

    def _interrupts(self) -> bool:
        """A cancel reaches a write in flight; a deadline does not."""
        run = self._run
        if run.stop and run.stop.status == "cancelled":
            return True
        if (run.halted or self.leaving) and not (self.gate and self.gate.writes_in_flight):
            return True
        return self.parked is not None and (run.wait is not self.parked or run.paused)
