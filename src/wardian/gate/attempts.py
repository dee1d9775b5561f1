"""One effect, from approval to outcome: claim, approve, record the intent, perform, and recover if that fails."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from wardian.core.events import Allowed, Compensated, LateOutcome, RecoveryChosen, StopRequested, Wait, WaitKind
from wardian.core.failures import Failure, StoreError
from wardian.core.journal import Entry
from wardian.core.mail import Late
from wardian.core.options import WRITES
from wardian.core.recovery import Fault, Situation, choose
from wardian.core.values import encode, well_formed
from wardian.gate import files, folders, rules
from wardian.gate.context import Abort, Context, Output, Suspend
from wardian.gate.tool import Tool
from wardian.gate.versions import versions_of
from wardian.gate.waits import wait_until
from wardian.store.late import report_late
from wardian.store.store import now_ms

CUT_OFF = Fault("the process stopped before the outcome was recorded", "interrupted", "unknown")
NO_DATA = Output(b"null")
OK = Output(b'{"ok":true}')
_RISKS = {
    "read": "It changes nothing.",
    "wait": "It changes nothing.",
    "checkable": "It changes a file. `runs undo` can put that back.",
    "idempotent": "It changes something outside.",
    "write": "It changes something outside.",
}


def checked_output(ctx: Context, tool: Tool[..., Any], value: Any) -> Output:
    try:
        output = Output.of(value)
    except (TypeError, ValueError, RecursionError) as error:
        message = f"{tool.name} returned something that has no JSON form: {error}"
        raise Failure(message, effect="committed" if tool.effect in WRITES else "none") from error
    if ctx.cleared and (process := ctx.state.agent.process):
        rules.check_result(process, ctx.cleared, tool, output)
    return output


@dataclass
class Attempts:
    ctx: Context
    tool: Tool[..., Any]
    values: dict[str, Any]
    entry: Entry

    async def run(self) -> Output:
        """Raises `Failure` once the recovery table has given up, and `Suspend` when it has to wait."""
        entry, streaks = self.entry, self.ctx.gate.failures_in_a_row
        while True:
            if entry.fault and (output := await self._recover(entry.fault)):
                return output
            before, in_doubt = entry.attempts, entry.in_doubt and self.tool.effect == "idempotent"
            try:
                output = await (self._edit() if self.tool.effect == "checkable" else self._perform())
                if in_doubt and output.refused:
                    raise Failure("the server turned the repeat away")
            except Failure as failure:
                if entry.attempts == before:
                    raise  # Refused before it began.
                streaks[self.tool.name] += failure.category != "unknown"
                if in_doubt and failure.effect == "none":  # A later refusal says nothing of an earlier attempt.
                    failure.effect = "unknown"
                self._note(replace(Fault.of(failure), message=well_formed(str(failure))))
            else:
                del streaks[self.tool.name]
                return output

    def _note(self, fault: Fault | None) -> None:
        self.entry.fault = fault
        self.ctx.gate.log.record(self.entry)

    async def _begin(self) -> None:
        """The intent says that the attempt was cut off, which stands unless its outcome replaces it."""
        self.entry.attempts += 1
        if self.tool.effect in WRITES:
            earlier = self.entry.fault
            self._note(CUT_OFF)
            try:
                await self.ctx.gate.log.commit(sync=True)
            except asyncio.CancelledError:  # Stopped while the intent was synced, so nothing is in doubt.
                self.entry.attempts -= 1
                self._note(earlier)
                raise
        elif self.tool.effect == "wait":
            self._note(None)

    async def _edit(self) -> Output:
        ctx, entry = self.ctx, self.entry
        edit: files.Edit = await self.tool.run(ctx, self.values)
        async with self._claim(folders.claims(ctx, edit.path, edit.to)):
            plan = await folders.plan(ctx, edit)
            if self.tool.approval or ctx.review or (ctx.state.options.confirm_writes and ctx.run.kind != "undo"):
                message = f"{edit.action.capitalize()} {edit.path}{edit.to and ' to '}{edit.to}"
                overwrites = edit.to and len(plan.images) > 1
                self._approve(
                    {"message": f"{message}{', replacing the file there' if overwrites else ''}?", "path": edit.path},
                    covers=plan.changes,
                    diff=lambda: files.diff(edit, plan),
                )
            entry.changes = plan.changes
            entry.size += sum(ctx.gate.log.put(image, expiring=True).size for image in plan.images)
            await folders.make(ctx, edit, plan, self._begin)
        return OK

    async def _perform(self) -> Output:
        ctx, tool = Context(self.ctx.gate, self.ctx.frame, self.ctx.address, self.entry.began_at), self.tool
        if (tool.approval or self.ctx.review) and not self.entry.attempts:
            asks = await tool.run(ctx, self.values, tool.approval) if callable(tool.approval) else tool.approval
            if asks or self.ctx.review:
                self._approve(asks if isinstance(asks, dict) else {})
        limit = tool.timeout
        if tool.effect == "read":  # A deadline that nobody asked for never interrupts a write.
            limit = min(limit or ctx.frame.host_seconds, ctx.frame.host_seconds)
        async with self._claim(await self._resources()):
            await self._begin()
            try:
                async with asyncio.timeout(limit):
                    value = await tool.run(ctx, self.values)
            except asyncio.CancelledError:
                self._let_go(ctx)
                raise
            except TimeoutError:
                self._let_go(ctx)
                cure = "Raise its timeout" if limit == tool.timeout else "Raise --host-timeout"
                message = f"{tool.name} did not finish in {limit:.3g} s. {cure}"
                raise Failure(message, "timeout", effect="unknown" if tool.effect in WRITES else "none") from None
        return checked_output(self.ctx, tool, value)

    def _let_go(self, ctx: Context) -> None:
        """A thread cannot be stopped, only asked to. If it writes, whatever it does later is put on record."""
        log = ctx.gate.log
        ctx.cancelled.set()

        def report(done: Future[Any]) -> None:
            text = f"failed: {done.exception()!r}" if done.exception() else f"returned {done.result()!r}"
            late = Late(ctx.run_id, LateOutcome(ctx.address, well_formed(text[:500])))
            with suppress(StoreError, RuntimeError):
                asyncio.run(report_late(log.store.db.path, log.state.user, log.session, late))

        if ctx.thread and self.tool.effect in WRITES:
            ctx.thread.add_done_callback(report)

    def _approve(self, detail: dict[str, Any], covers: Any = None, diff: Callable[[], str] | None = None) -> None:
        """It runs just before dispatch. If the consequence has changed or the approval is too old, it asks again."""
        ctx, tool, entry = self.ctx, self.tool, self.entry
        answer, options, held = ctx.answer, ctx.state.options, ctx.state.holdings
        review = ctx.review  # One that a pack demands is for this call alone, and for a person to give.
        standing = None if review or "warning" in detail else tool.standing
        if entry.attempts:
            return
        if answer and answer.decision == "deny":
            raise Failure(f"{answer.text}{answer.text and ': '}{tool.name} denied by user")
        subject = sha256(entry.fingerprint + encode([detail, covers, held.sources])).hexdigest()
        if answer and answer.subject == subject and now_ms() - answer.at <= options.approval_ttl * 1000:
            entry.approved_by = "user"
            if standing and answer.decision == "approve":
                ctx.gate.log.append(Allowed(standing))
        elif standing and held.allowed.get(standing) == len(held.sources):
            entry.approved_by = "user"
        elif options.auto_approve and not review:
            entry.approved_by = "auto-approve"
        else:
            risk = _RISKS[tool.effect]
            if tool.effect in ("write", "idempotent"):
                risk += " `runs undo` can compensate for it." if tool.compensate else " It cannot be undone."
            shown = {"diff": diff()} if diff else {"arguments": self._arguments()}
            detail = {"tool": tool.name, **shown, "risk": risk, **detail}
            if held.sources:
                detail["sources"] = list(held.sources)
            if standing:
                detail["lasts"] = "for this tool's later calls too, until the session reads from a new source"
            message, due = detail.pop("message", f"Call {tool.name}?"), None
            if review:
                message, due = review.reason, review.timeout and now_ms() + review.timeout
                detail |= {"approverRole": review.role} if review.role else {}
            raise Suspend(Wait("approval", message, ctx.address, subject, detail, due))

    def _arguments(self) -> Any:
        return msgspec.json.decode(encode(self.tool.shown(self.values)))

    async def _resources(self) -> dict[str, bool]:
        resources = {}
        for resource, exclusive in (self.tool.shared, False), (self.tool.exclusive, True):
            if resource:
                name = resource if isinstance(resource, str) else await self.tool.run(self.ctx, self.values, resource)
                resources[f"tool:{name}"] = exclusive
        return resources

    @asynccontextmanager
    async def _claim(self, resources: dict[str, bool]) -> AsyncIterator[None]:
        if not resources:
            yield
            return
        ctx, leases = self.ctx, self.ctx.gate.log.store.leases
        deadline = now_ms() + ctx.frame.host_seconds * 1000
        while not await leases.claim(resources, ctx.idempotency_key):
            if now_ms() > deadline:
                raise Failure(f"Another call holds {', '.join(resources)}. Try again later, or raise --host-timeout.")
            await asyncio.sleep(0.01)
        try:
            yield
        finally:
            with suppress(StoreError):  # It lapses with this process, and must not hide what the attempt did.
                await leases.unclaim(resources, ctx.idempotency_key)

    async def _recover(self, fault: Fault) -> Output | None:
        """Do as the recovery table says. Returns the outcome if that settles it, or None to try again."""
        ctx, tool, entry, log = self.ctx, self.tool, self.entry, self.ctx.gate.log
        if (answer := ctx.answer) and answer.subject == f"attempt {entry.attempts}":
            if answer.decision == "deny":
                message = f"{fault.message}. The user gave up on this call. {answer.text}".strip()
                if fault.effect == "none" or ctx.run.kind == "undo":
                    raise Failure(message)
                # Code that caught an error might just try again.
                ctx.frame.writes.append(entry)
                ctx.frame.unrepeatable = True
                raise Abort(message)
            if answer.decision == "done":
                await versions_of(ctx).found_on_disk(ctx, entry.changes)
            return NO_DATA if answer.decision == "done" else None
        can_reconcile = bool(tool.reconcile) or tool.effect == "checkable"
        while not fault.retry_at:
            situation = Situation(
                entry.attempts,
                (now_ms() - entry.began_at) / 1000,
                ctx.gate.failures_in_a_row[tool.name],
                ctx.idempotency_key,
                keyed=tool.effect == "idempotent",
                can_reconcile=can_reconcile,
                can_compensate=bool(tool.compensate),
                can_review=True,
            )
            strategy, delay = choose(fault, situation, tool.retry)
            retry_at = now_ms() + round(delay * 1000) if strategy in ("retry", "wait") else 0
            if strategy != "fail" or fault.category != "unknown":  # A plain error is on record in the journal.
                log.append(RecoveryChosen(tool.name, fault.category, fault.message, strategy, ctx.address, retry_at))
            match strategy:
                case "retry" | "wait":
                    fault = replace(fault, retry_at=retry_at)
                case "reconcile":
                    can_reconcile = False
                    happened = await self._reconcile(fault)
                    if isinstance(happened, Output):
                        return happened
                    if happened is False:
                        fault = replace(fault, effect="none")
                case "compensate":
                    fault = await self._compensate(fault)
                    raise self._ask("review", fault)
                case "human_review":
                    raise self._ask("review", fault)
                case "quarantine":
                    raise self._ask("quarantine", fault)
                case "cancel":
                    log.append(StopRequested("cancelled", fault.message))
                    raise Suspend(None)
                case _:
                    raise Failure(fault.message)
            self._note(fault)
        await wait_until(ctx, fault.retry_at, f"{tool.name} failed ({fault.message}); waiting")
        return None

    async def _reconcile(self, fault: Fault) -> Output | bool | None:
        ctx, tool, entry = self.ctx, self.tool, self.entry
        if tool.effect == "checkable":
            async with self._claim(folders.claims(ctx, *(change.path for change in entry.changes))):
                return await folders.reconcile(ctx, entry) and OK
        try:
            async with asyncio.timeout(ctx.frame.host_seconds):
                found = await tool.run(ctx, self.values, tool.reconcile)
        except (Failure, TimeoutError):
            return None
        if found is None or found is False:
            # After a time-out the write may still be on its way, so "not there" proves nothing.
            return None if fault.category == "timeout" else found
        return NO_DATA if found is True else Output.of(found)

    async def _compensate(self, fault: Fault) -> Fault:
        # If this is cut off, neither the write nor its compensation may be repeated unasked.
        self._note(replace(fault, message=f"{fault.message}; its compensation was cut off", effect="unknown"))
        await self.ctx.gate.log.commit(sync=True)
        try:
            await self.tool.run(self.ctx, {"result": None} | self.values, self.tool.compensate)
        except Failure as failure:
            fault = replace(fault, message=f"{fault.message}; its compensation failed: {failure}")
        else:
            self.ctx.gate.log.append(Compensated(self.ctx.address))
            fault = replace(fault, message=f"{fault.message}; it has been compensated", effect="none")
        self._note(fault)
        return fault

    def _ask(self, kind: WaitKind, fault: Fault) -> Suspend:
        entry = self.entry
        if fault.effect == "unknown":
            message = (
                f"Nobody knows whether {entry.shown} took effect: {fault.message}. It will not be repeated unasked."
            )
        else:
            message = f"{entry.shown} failed: {fault.message}."
        detail = (
            {"paths": [change.path for change in entry.changes]} if entry.changes else {"arguments": self._arguments()}
        )
        return Suspend(Wait(kind, message, entry.address, f"attempt {entry.attempts}", {"tool": entry.tool, **detail}))
