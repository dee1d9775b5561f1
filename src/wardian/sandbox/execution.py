"""One job on one worker: answers the guest's messages until it has an outcome. Nothing that it sends is trusted."""

import msgspec

from wardian.core.values import well_formed
from wardian.sandbox import explain, modules, protocol
from wardian.sandbox.job import Host, HostCall, Job, Outcome, Problem
from wardian.sandbox.microvm.intl import Localizer
from wardian.sandbox.watchdog import Watchdog
from wardian.sandbox.worker import Ended, TooLarge, Worker

_CONSOLE_CUT = (
    f"[Console output stops here, at its limit of {protocol.CONSOLE_ENTRIES} entries "
    f"or {protocol.CONSOLE_CHARACTERS} characters.]"
)


class Execution:
    """Without a host, the code is compiled and linked but not run. The worker is left alive only if it is reusable."""

    def __init__(self, worker: Worker, job: Job, host: Host | None, localizer: Localizer) -> None:
        self.problem: Problem | None = None
        self._worker = worker
        self._job = job
        self._host = host
        self._localizer = localizer
        self._watchdog = Watchdog(worker, job.limits)
        self._imported: list[str] = []
        self._refused: dict[str, HostCall] = {}
        self._used: dict[tuple[str, str], None] = {}
        self._console: list[str] = []
        self._console_room = protocol.CONSOLE_CHARACTERS

    async def outcome(self) -> Outcome:
        limits = self._job.limits
        header = protocol.job_header(self._job, check_only=self._host is None)
        self._worker.send(header, self._job.event if self._host else b"")
        self._watchdog.resume()
        try:
            return await self._converse()
        except Ended:
            status, stderr = await self._worker.stop()
            return self._failure(self._watchdog.verdict or explain.crash(status, stderr, limits), exhausted=True)
        except TooLarge as error:
            self._worker.kill()
            if error.is_result:
                return self._failure(explain.output_limit(error.size, limits))
            return self._failure(explain.message_limit(error.size, protocol.MAX_MESSAGE))
        except protocol.Breach as error:
            self._worker.kill()
            return self._failure(f"Runtime error: the sandbox sent {error}.")
        finally:
            self._watchdog.stop()
            await self._localizer.close()

    async def _converse(self) -> Outcome:
        while True:
            message, body = await self._worker.receive(self._job.limits.output_kb * 1024)
            self._watchdog.check()
            if isinstance(message, protocol.Console):
                self._log(message.text)
            elif self._watchdog.verdict:
                raise Ended
            elif isinstance(message, protocol.Calls):
                await self._call(message, body)
            elif isinstance(message, protocol.Import):
                self._import(message)
            elif isinstance(message, protocol.Localize) and self._job.limits.engine == "microvm":
                answer = await self._localizer.answer(message.request)
                if isinstance(answer, Outcome):
                    return self._failure(str(answer.error), exhausted=True)
                self._worker.send(answer)
            elif isinstance(message, protocol.Done):
                result = protocol.checked_result(body or b"null")
                return Outcome(result, console=tuple(self._console), steady=message.steady)
            elif isinstance(message, protocol.Failed):
                return self._explain(message)
            else:
                raise protocol.Breach("a message out of turn")

    async def _call(self, message: protocol.Calls, body: bytes) -> None:
        calls = protocol.host_calls(message, body)
        if not self._host or not calls or not all(modules.allows(self._job, call) for call in calls):
            raise protocol.Breach("a call to a host function that it was not given")
        self._used |= {(call.module, call.function): None for call in calls}
        self._watchdog.pause()
        replies = await self._host(calls)
        answered = zip(calls, replies, strict=False)
        self._refused = {f"Error: {reply.error}": call for call, reply in answered if reply.error}
        if any(reply.replayed for reply in replies):
            self._watchdog.restart()
        self._worker.send(*protocol.replies_message(replies))
        self._watchdog.resume()

    def _import(self, message: protocol.Import) -> None:
        try:
            source = well_formed(modules.source_of(self._job, message.specifier, message.referrer))
        except modules.ImportRefused as refusal:
            self.problem = explain.refused_import(self._job, message.specifier, message.referrer, str(refusal))
            self._worker.send(b"null")
            return
        if message.specifier not in self._imported:
            self._imported.append(message.specifier)
        self._worker.send(msgspec.json.encode(source))

    def _log(self, text: str) -> None:
        if self._console_room < 0:
            return
        room = self._console_room if len(self._console) < protocol.CONSOLE_ENTRIES else 0
        if kept := text[:room]:
            self._console.append(kept)
        self._console_room = room - len(text)
        if self._console_room < 0:
            self._console.append(_CONSOLE_CUT)

    def _explain(self, failed: protocol.Failed) -> Outcome:
        if failed.kind in ("thrown", "unsettled"):
            refused = self._refused.get(failed.message)
            error = explain.runtime_error(self._job, failed, self._imported, refused, list(self._used))
            return self._failure(error, exhausted=explain.is_out_of_memory(failed))
        self.problem = self.problem or explain.compile_problem(self._job, failed, self._imported)
        return self._failure(f"Compilation error: {self.problem.message}")

    def _failure(self, error: str, *, exhausted: bool = False) -> Outcome:
        return Outcome(error=error, console=tuple(self._console), exhausted=exhausted)
