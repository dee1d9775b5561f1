"""The command line as a client of `wardian serve`. Commands are handed these in place of the runtime's objects."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar
from urllib.parse import quote

from msgspec import Struct, convert

from wardian.cli.client import AGENT, Client, Work
from wardian.cli.options import read_bytes
from wardian.cli.remote.link import Link, segment
from wardian.core.events import Decision, Wait
from wardian.core.failures import UsageError, WardianError
from wardian.core.options import AgentSpec, Options
from wardian.core.result import Result
from wardian.core.values import encode
from wardian.gate.jail import Jail
from wardian.models.abilities import Abilities
from wardian.runtime.settings import DISPLAY_SETTINGS, SETTINGS, Settings
from wardian.runtime.updates import Listener, Update
from wardian.store.artifacts import Artifact, Lineage
from wardian.store.store import RunInfo

if TYPE_CHECKING:
    from wardian.cli.protocols import AnyMemory
    from wardian.runtime.briefing import Attachment
    from wardian.runtime.records.fork import Fork
    from wardian.runtime.records.replay import Replay

T = TypeVar("T")
PAGE = 1000
_TERMS = (
    "model", "reasoning_effort", "no_cache", "memory_scope", "auto_approve", "confirm_writes",
    "max_steps", "max_tokens", "max_cost", "max_time",
)  # fmt: skip
"""The settings that go with a request. The server's operator chooses the rest."""
_ALLOWED = {*_TERMS, "skill", "json", "config", "env_file", *(setting.name for setting in DISPLAY_SETTINGS)} - {"debug"}


def _refuse(names: Sequence[str], why: str) -> None:
    if names:
        raise UsageError(f"{', '.join('--' + name.replace('_', '-') for name in names)} cannot be used {why}")


def _finish(work: Awaitable[T]) -> T:
    """Each request blocks, so nothing is ever awaited: no loop is needed, and Ctrl-C arrives at once."""
    try:
        next(work.__await__())
    except StopIteration as done:
        value: T = done.value
        return value
    raise AssertionError("A remote command waited for a loop.")


class RemoteClient(Client):
    remote = True

    def __init__(self, server: str, **flags: Any) -> None:
        _refuse(
            [name for name in flags if name not in _ALLOWED],
            "with --server: that is set on `wardian serve`. --attach sends a file, and `artifacts get` fetches one.",
        )
        super().__init__(**flags)
        self.settings.chosen.pop("debug", None)
        self.link = Link(server, self.settings.home)
        self._pack: dict[str, Any] = {}

    def do(self, work: Work[T]) -> T:
        return _finish(work(RemoteRuns(self.link, self.settings, self._hear, self._follow, self._pack)))

    def here(self, work: object) -> NoReturn:
        raise UsageError("That does not work with --server. Run it on the server's machine.")

    def _follow(self, run: str) -> None:
        self._run = run

    def memory(self, work: Callable[["AnyMemory"], Awaitable[T]]) -> T:
        from wardian.cli.remote.memory import RemoteMemory

        scopes: Sequence[str] = ()
        if named := self.settings["memory_scope"]:
            from wardian.memory.recall import Reach

            reach = Reach.of(Options(memory_scope=named), AgentSpec(AGENT), "")
            scopes = reach.reads if reach else [named]
        return _finish(work(RemoteMemory(self.link, scopes)))

    def kept(self, run: Result) -> dict[str, str]:
        found = self.do(lambda runs: runs.artifacts.list(run=run.run_id, limit=2**31)) if run.files else []
        return {artifact.path: artifact.id for artifact in found}

    def model(self, name: str) -> str:
        return name or self.link.get("/terminal/model")

    def check_model(self, name: str) -> str:
        return str(self.link.get("/terminal/model", name=name))

    def _lists(self, provider: str) -> list[dict[str, Abilities] | BaseException]:
        def listed(provider: str) -> dict[str, Abilities] | BaseException:
            try:
                return {each["id"]: each.get("abilities", {}) for each in self.link.get("/models", provider=provider)}
            except WardianError as error:
                return error

        if provider:
            return [listed(provider)]
        chosen = self.model(self.settings["model"]).partition(":")[0]
        return [*map(listed, sorted(self.link.get("/models/providers/list"), key=chosen.__ne__))]

    def use_pack(self, file: str, overlays: tuple[str, ...], name: str | None, choose: dict[str, str | None]) -> None:
        """A FILE that is not on this machine is the id of a pack that the server has."""
        pack: Any = file
        if overlays or name or "/" in file or os.path.exists(file):
            from wardian.packs.load import open_pack

            pack = open_pack(file, overlays, name).pack
        self._pack = {"pack": pack, "choose": {part: chosen for part, chosen in choose.items() if chosen}}

    def name_broken_skills(self) -> None:
        """The server names its own."""

    def offer_download(self) -> None:
        """The server has the model."""


def _pages(link: Link, path: str, place: str, limit: int, /, **query: Any) -> Iterator[Any]:
    before = None
    while limit > 0:
        yield from (page := link.get(path, limit=min(limit, PAGE), before=before, **query))
        before, limit = (page[-1][place], limit - PAGE) if len(page) == PAGE else (None, 0)


@dataclass
class RemoteArtifacts:
    link: Link

    async def lineage(self, id: str) -> Lineage:
        return convert(self.link.get(f"/terminal/artifacts/{segment(id)}"), Lineage)

    async def get(self, id: str) -> Artifact:
        return (await self.lineage(id)).artifact

    async def read(self, id: str) -> bytes:
        return bytes(self.link.get(f"/artifacts/{segment(id)}/content"))

    async def delete(self, id: str) -> None:
        self.link.send("DELETE", f"/artifacts/{segment((await self.get(id)).id)}")

    async def list(self, *, limit: int, **only: Any) -> Sequence[Artifact]:
        return [convert(row, Artifact) for row in _pages(self.link, "/terminal/artifacts", "n", limit, **only)]


class _Look(Struct):
    info: RunInfo
    result: Result
    subject: str | None
    position: int
    cost: float | None


@dataclass
class RemoteRuns:
    """`following` is told of a run as soon as Ctrl-C should cancel it."""

    link: Link
    settings: Settings
    listener: Listener
    following: Callable[[str], None]
    pack: dict[str, Any]

    @property
    def artifacts(self) -> RemoteArtifacts:
        return RemoteArtifacts(self.link)

    def _look(self, run: str) -> _Look:
        return convert(self.link.get(f"/terminal/runs/{segment(run)}"), _Look)

    def _post(self, run: str, verb: str, body: Any = None, key: str = "") -> Any:
        return self.link.send("POST", f"/runtime/runs/{segment(run)}/{verb}", body, key=key)

    async def find(self, run: str) -> RunInfo:
        return self._look(run).info

    async def result(self, run: str) -> Result:
        return self._look(run).result

    async def cost(self, run: str) -> float | None:
        return self._look(run).cost

    async def session(self, name: str) -> str:
        return str(self.link.get(f"/terminal/sessions/{segment(name)}")["id"])

    async def standing(self, session: str | None) -> tuple[str, int]:
        if not session:
            return "", 0
        return convert(self.link.get(f"/terminal/sessions/{segment(session)}")["standing"], tuple[str, int])

    async def last_writer(self, session: str) -> str:
        return str(self.link.get(f"/terminal/sessions/{segment(session)}/last-writer"))

    async def latest(self, session: str | None = None) -> RunInfo:
        return convert(self.link.get("/terminal/latest", sessionId=session), RunInfo)

    async def listed(self, session: str | None = None, requests: bool = False, limit: int = 2**31) -> list[RunInfo]:
        rows = _pages(self.link, "/terminal/runs", "id", limit, sessionId=session, requests=requests)
        return [convert(row, RunInfo) for row in rows]

    async def events(self, run: str, derived: bool) -> AsyncIterator[dict[str, Any]]:
        for line in self.link.get(f"/runtime/runs/{segment(self._look(run).info.id)}/events", trace=derived):
            yield {name: value for name, value in line.items() if name not in ("id", "runId", "sessionId", "timestamp")}

    async def delete(self, session: str) -> None:
        self.link.send("DELETE", f"/chat/{segment(session)}")

    async def tools(self) -> list[dict[str, Any]]:
        return list(self.link.get("/tools"))

    async def usage(self, since: int) -> dict[str, Any]:
        return dict(self.link.get("/usage/stats", startDate=datetime.fromtimestamp(since / 1000, UTC).isoformat()))

    async def export(self, run: str) -> str:
        return str(self.link.get(f"/terminal/runs/{segment(run)}/script"))

    async def replay(self, run: str) -> "Replay":
        from wardian.runtime.records.replay import Replay

        done = self._post(self._look(run).info.id, "replay")
        return Replay(done["runId"], done["steps"], done["calls"], done["difference"])

    async def fork(self, run: str, step: int, model: str | None) -> "Fork":
        from wardian.runtime.records.fork import Fork

        _refuse([name for name in _TERMS[1:] if name in self.settings.given], "on a server's fork. Leave that out.")
        made = self._post(self._look(run).info.id, "fork", {"step": step, "model": model})
        return Fork(made["sessionId"], made["runId"], made["files"], made["writes"])

    def _watch(self, run: str, after: int = 0) -> Result:
        """A reply that was under way comes again after a dropped connection, so what has been shown is passed over."""
        self.following(run)
        shown, come = Counter[str](), Counter[str]()
        for event in self.link.stream(f"/runtime/runs/{segment(run)}/stream", after):
            match event:
                case {"type": "delta", "kind": "text" | "reasoning" as kind, "content": text}:
                    if new := text[shown[kind] - come[kind] :]:
                        self.listener(Update(kind, new, run))
                    come[kind] += len(text)
                    shown |= come
                case {"update": update}:
                    self.listener(convert(update, Update))
                case {"atRest": True} if (result := self._look(run).result).status != "running":
                    break
            if event.get("replied"):
                shown.clear()
            if event.get("replied") or not event:
                come.clear()
        return result

    def _start(
        self, prompt: str, session: str | None, attach: "Sequence[Attachment]" = (), key: str = "", **more: Any
    ) -> Result:
        if not prompt.strip():
            raise UsageError("The prompt is empty, or is not text. Say what you want done.")
        files: dict[str, bytes] = {}
        for name, data in (item if isinstance(item, tuple) else self._read(os.fspath(item)) for item in attach):
            if files.setdefault(name, data) != data:
                raise UsageError(f"Two attachments are called {name}. Rename one of them.")
        for name, data in files.items():
            session = session or f"ses_{os.urandom(8).hex()}"
            self.link.send("PUT", f"/runtime/sessions/{segment(session)}/files/{segment(name)}", data)
        terms = {SETTINGS[name].key: self.settings.chosen[name] for name in _TERMS if name in self.settings.chosen}
        body = {"prompt": prompt, "sessionId": session, "attachments": [*files], "terms": terms, **more}
        post = partial(self.link.send, "POST", "/runtime/runs", body, key=key or os.urandom(16).hex())
        try:
            posted = post()
        except KeyboardInterrupt:  # It may have arrived. The same key tells which run there is to cancel.
            self.following(post()["runId"])
            raise
        return self._watch(posted["runId"])

    def _read(self, path: str) -> tuple[str, bytes]:
        if Jail("/", self.settings.protected).protects(real := os.path.realpath(os.path.expanduser(path))):
            raise UsageError(f"Cannot attach {path}: it belongs to Wardian itself. Attach a copy.")
        return os.path.basename(path), read_bytes(real)

    async def start(
        self,
        prompt: str,
        session: str | None = None,
        key: str | None = None,
        *,
        attach: "Sequence[Attachment]" = (),
        skills: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
    ) -> Result:
        if key == "":
            raise UsageError("The idempotency key is empty. Leave it out for a request that has none.")
        skills = [*(self.settings["skill"] or "").replace(",", " ").split(), *skills]
        return self._start(
            prompt, session, attach, quote(key or ""), skills=skills, metadata=metadata or {}, **self.pack
        )

    async def execute(self, code: str, event: Any, title: str, *, attach: "Sequence[Attachment]" = ()) -> Result:
        return self._start(title, None, attach, code=code, event=event)

    async def call(self, tool: str, arguments: dict[str, Any], title: str, session: str | None) -> Result:
        return self._start(title, session, tool=tool, arguments=arguments)

    def _steer(self, before: _Look, verb: str, body: Any = None, key: str = "") -> Result:
        self._post(before.info.id, verb, body, key)
        return self._watch(before.info.id, before.position)

    async def resume(self, session: str | None) -> Result:
        if (last := self._look((await self.latest(session)).id)).info.finished:
            return last.result
        given = [name for name in ("auto_approve", "confirm_writes") if name in self.settings.given]
        _refuse(given, "on a run that a server has begun: it keeps its terms. Resume it without.")
        return self._steer(last, "resume")

    async def decide(self, run: str, decision: Decision, text: str = "", seen: Wait | None = None) -> Result:
        now = self._look(run)
        wait = now.result.pending
        if seen and not (wait and (wait.address, wait.subject) == (seen.address, seen.subject)):
            raise UsageError(f"Run {run} no longer waits for that. Look at it again.")
        return self._steer(now, "decision", {"decision": decision, "text": text, "subjectHash": now.subject})

    async def signal(self, run: str, key: str, payload: Any, idempotency_key: str | None) -> Result:
        now = self._look(run)
        once = sha256(encode([now.info.id, idempotency_key])).hexdigest() if idempotency_key else ""
        return self._steer(now, "signal", {"key": key, "payload": payload}, once)

    async def pause(self, run: str) -> Result:
        return self._steer(self._look(run), "pause")

    async def cancel(self, run: str) -> Result:
        try:
            before = self._look(run)
        except UsageError as unknown:  # It may be in line still.
            with suppress(UsageError):
                if (ended := self._post(run, "cancel"))["startedAt"]:
                    return self._watch(run)
                return Result(ended["sessionId"], run, "cancelled", error=ended["error"])
            raise unknown
        return self._steer(before, "cancel")

    async def undo(self, run: str) -> Result:
        return self._look(self._post(self._look(run).info.id, "undo")["id"]).result
