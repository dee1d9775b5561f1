"""The driver: it performs what `decide` says and appends what happened. There is no other loop."""

import asyncio
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from wardian.core import events as ev
from wardian.core.decide import (
    Abandon,
    AskModel,
    CheckAnswer,
    Compact,
    Invoke,
    Park,
    decide,
)  # fmt: skip
from wardian.core.state import Call
from wardian.gate.calls import abandon, run_call
from wardian.gate.gate import Gate
from wardian.gate.tool import Tool
from wardian.runtime.app import App
from wardian.runtime.driving.consultant import Consultant
from wardian.runtime.driving.watcher import Watcher
from wardian.runtime.records.spending import Allowance
from wardian.runtime.resources import Resources
from wardian.runtime.settings import Settings
from wardian.runtime.updates import Listener
from wardian.store.log import Log
from wardian.store.store import now_ms
from wardian.tools import of_packs
from wardian.tools.catalog import BUILT_IN, SCRIPTABLE
from wardian.tools.mcp import call_mcp
from wardian.tools.undo import undo

LINGER_MS = 60_000
"""A driver stays for a timer that is due this soon. For a later one the run is left `waiting`."""


class Driver:
    """Advances the session's current run as far as it will go."""

    def __init__(
        self, log: Log, resources: Resources, settings: Settings, app: App, context: Any, listener: Listener | None
    ) -> None:
        assert log.state.run
        self.log, self.state, self.run = log, log.state, log.state.run
        self._resources, self._app = resources, app
        agent, allowed = self.state.agent, self.run.brief.tools
        self._able = app.can_advance(self.run.kind, agent, self.state.options)
        if allowed:
            agent = replace(agent, tools=tuple(contract for contract in agent.tools if contract.name in allowed))
        own = {contract.name: app.tools[contract.name] for contract in agent.tools if contract.name in app.tools}
        if self.run.kind == "exec":
            own |= SCRIPTABLE
        self._tools: dict[str, Tool[..., Any]] = {"undo": undo} if self.run.kind == "undo" else BUILT_IN | own
        if self.run.kind == "exec":
            self._tools[call_mcp.name] = call_mcp
        config = settings.chosen
        if self.run.flow and (process := agent.process):
            own, self._tools = of_packs.bound(process, own, BUILT_IN)
            theirs = {name: entry for name, entry in process.servers.items() if entry}
            config = config | {"mcp_servers": theirs | config.get("mcp_servers", {})}
        self._consultant = Consultant(log, resources, settings, app, agent, listener)
        self._settings, self._config, self._own, self._context = settings, config, own, context
        self._allowance = Allowance(log.store, self.state.user, settings)
        self.linger_ms = LINGER_MS
        self._watcher = Watcher(log, resources)

    @cached_property
    def gate(self) -> Gate:
        """Many runs make no call, and finding what is protected reads the disk."""
        resources, settings = self._resources, self._settings
        self._watcher.gate = Gate(
            self.log,
            resources.pool,
            resources.children,
            settings.home,
            settings.protected,
            resources.services,
            self._config,
            self._consultant.ask_aside,
            self._own,
            self._context,
            leaving=self._watcher.leaving,
        )
        return self._watcher.gate

    async def drive(self) -> None:
        """If the task is cancelled, so is the run, cleanly."""
        watcher = asyncio.create_task(self._watcher.watch())
        try:
            await self.advance()
        except asyncio.CancelledError:
            watcher.cancel()
            if not self.run.end:
                self.log.append(ev.StopRequested("cancelled", "The run was cancelled."))
            await self.advance()
            raise
        finally:
            watcher.cancel()

    @property
    def _staying(self) -> bool:
        return self._able and not self._watcher.leaving

    async def advance(self) -> None:
        log = self.log
        while True:
            match command := decide(self.state):
                case ev.RunFinished() | ev.WaitOpened():
                    self.report(command)
                case (
                    ev.StopRequested()
                    | ev.StageEntered()
                    | ev.StageCompleted()
                    | ev.StageFailed()
                    | ev.AnswerRejected()
                ):
                    log.append(command)
                case Abandon(calls):
                    await log.commit()
                    for call in calls:
                        await abandon(self.gate, call)
                case Park() if self._staying and self._lingers(command):
                    await self._interruptibly(command)
                case AskModel() | Compact() | Invoke() | CheckAnswer() if self._staying:
                    await self._interruptibly(command)
                case _:
                    await log.commit(sync=True)
                    if decide(self.state) == command:  # Or else the watcher has applied a command meanwhile.
                        return

    def _lingers(self, park: Park) -> bool:
        """Never for a person, though their time may have run out."""
        patience = 0 if self.run.wait and self.run.wait.kind == "approval" else self.linger_ms
        return park.due is not None and park.due - now_ms() <= patience

    def report(self, event: ev.RunFinished | ev.WaitOpened) -> None:
        self.log.append(event)
        needs_a_person = isinstance(event, ev.WaitOpened) and event.wait.kind not in ("timer", "signal")
        if self.state.agent.notifies and (needs_a_person or self.run.end):
            self.log.notify()

    async def _interruptibly(self, command: AskModel | Compact | Invoke | CheckAnswer | Park) -> None:
        try:
            async with asyncio.timeout(None) as step:
                self._watcher.step = step
                match command:
                    case AskModel() | Compact():
                        await self.consult(command)
                    case Invoke(calls):
                        await self._invoke(calls)
                    case CheckAnswer(text):
                        self.check(text)
                    case Park(due):
                        self._watcher.parked = self.run.wait
                        await self._sleep_until(due or 0)
                        if self.run.wait:
                            self.log.append(ev.WaitResolved("due"))
        except TimeoutError:
            if not step.expired():
                raise
        finally:
            self._watcher.step = self._watcher.parked = None

    async def _sleep_until(self, due: int) -> None:
        await self.log.commit()
        if due > now_ms():
            await asyncio.sleep((due - now_ms()) / 1000)

    async def _invoke(self, calls: list[Call]) -> None:
        work = [(call, not call.started) for call in calls]
        for call, fresh in work:
            if fresh:
                self.log.append(ev.CallStarted(call.request.id))
        await self.log.commit()
        if len(work) == 1:
            waits = [await self.run_call(*work[0])]
        else:
            tasks = [asyncio.create_task(self.run_call(*item)) for item in work]
            try:
                waits = await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        # A run waits for one thing at a time. Any other call that waits will say so when it runs again.
        if (wait := next(filter(None, waits), None)) and not self.run.halted:
            self.report(ev.WaitOpened(wait))

    async def run_call(self, call: Call, fresh: bool) -> ev.Wait | None:
        return await run_call(self.gate, call, self._tools, fresh)

    def check(self, answer: str) -> None:
        try:
            self._app.parse(answer)
        except msgspec.MsgspecError as error:
            self.log.append(ev.AnswerRejected(f"That answer does not fit: {error}. Answer again, with only the JSON."))
        else:
            self.report(ev.RunFinished("completed", answer))

    async def consult(self, command: AskModel | Compact) -> None:
        await self._sleep_until(command.not_before)
        if self._allowance.most and not await self._allowance.left():
            self.log.append(ev.StopRequested("failed", self._allowance.spent))
        else:
            await self._consultant.perform(command)
