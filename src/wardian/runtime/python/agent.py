"""The Python API."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, TypeVar

import msgspec

from wardian.core.failures import UsageError
from wardian.core.result import Output, Result
from wardian.core.values import encode
from wardian.gate.tool import Tool
from wardian.models.model import Model
from wardian.runtime.app import App, Notify
from wardian.runtime.briefing import Attachment
from wardian.runtime.python import background
from wardian.runtime.python.kept import BlockingArtifacts, BlockingWorkspace
from wardian.runtime.python.stream import Start, Stream
from wardian.runtime.records.export import export
from wardian.runtime.records.fork import Fork, fork
from wardian.runtime.records.replay import Replay, replay
from wardian.runtime.resources import resources_for
from wardian.runtime.runs import Runs
from wardian.runtime.settings import Settings
from wardian.runtime.updates import Listener

if TYPE_CHECKING:
    from types import UnionType

    from typing_extensions import TypeForm

    from wardian.packs.load import Loaded, Source
    from wardian.runtime.memory import BlockingMemory

P = ParamSpec("P")
T = TypeVar("T")
_TEXT: Any = None
"""As a plain None, Pyright would take it for the type of the output."""
_ELSEWHERE = {"system_prompt": "instructions", "output_type": "output", "response_format": "output"}
"""What other libraries call our arguments."""


def _takes(source: Callable[P, Any]) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """Gives a method the parameters of `source`, for type checkers and for `help()`."""

    def declare(method: Any) -> Any:
        returned = method.__annotations__["return"]
        method.__signature__ = inspect.signature(source).replace(return_annotation=returned)
        return method

    return declare


class Agent(Generic[Output]):
    """A model with tools. One agent serves any number of runs at once, from any thread or event loop.

    `output` is a type that answers must fit. `notify(id, result)` is called when a run finishes or needs a person.
    `mcp` is an `mcpServers` block. Runs follow the `pack`, a path or a dict, and `choose` picks its task, workflow or
    profiles. Any other keyword is a setting, named like its flag: `max_steps`, `auto_approve`.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        tools: Iterable[Tool[..., Any]] = (),
        name: str | None = None,
        instructions: str = "",
        output: "TypeForm[Output] | UnionType | None" = _TEXT,
        store: str | PathLike[str] | None = None,
        base_dir: str | PathLike[str] | None = None,
        fallback_model: str | Model | None = None,
        notify: Notify | None = None,
        mcp: dict[str, Any] | None = None,
        pack: "Source | Loaded | None" = None,
        choose: dict[str, str] | None = None,
        **settings: Any,
    ) -> None:
        models = {"model": model, "fallback_model": fallback_model}
        objects = {key: value for key, value in models.items() if not isinstance(value, str | None)}
        for key in settings.keys() & _ELSEWHERE:
            raise UsageError(f"An agent has no {key}=. Use {_ELSEWHERE[key]}=.")
        for fits, rule in (
            (all(hasattr(each, "reply") for each in objects.values()), "A model is a name, or an object with reply()"),
            (isinstance(tools, Iterable), "tools= takes a list"),
            (isinstance(name, str | None) and isinstance(instructions, str), "name= and instructions= take text"),
            (notify is None or callable(notify), "notify= takes a function of an id and a result"),
        ):
            if not fits:
                raise UsageError(f"{rule}.")
        names = models | {key: value.name for key, value in objects.items()}
        self.settings = Settings(settings | names | {"store": store, "base_dir": base_dir, "mcp_servers": mcp})
        self.app = App.of(name, instructions, tools, output, tuple(objects.values()), notify, self.settings.chosen)
        if pack is not None:
            from wardian.runtime.binding import with_pack

            self.app = with_pack(self.app, pack, self.settings, choose)

    @asynccontextmanager
    async def runs(self, context: Any = None, listener: Listener | None = None) -> AsyncIterator[Runs]:
        """For async code: `async with agent.runs() as runs: await runs.decide(run_id, "approve")`."""
        async with resources_for(self.settings) as resources:
            yield Runs(resources, self.settings, self.app, context, listener)

    @property
    def memory(self) -> "BlockingMemory":
        """What is remembered between sessions: `add`, `search`, `update`, `delete` and more."""
        from wardian.runtime.memory import BlockingMemory

        return BlockingMemory(self.runs)

    async def _do(
        self, work: Callable[[Runs], Awaitable[T]], context: Any = None, listener: Listener | None = None
    ) -> T:
        async with self.runs(context, listener) as runs:
            return await work(runs)

    def _wait(self, work: Callable[[Runs], Awaitable[T]], context: Any = None) -> T:
        return background.wait(self._do(work, context))

    def _request(
        self,
        prompt: Any,
        *,
        session_id: str | None = None,
        idempotency_key: str | None = None,
        context: Any = None,
        attach: Sequence[Attachment] = (),
        skills: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
    ) -> Start:
        """The parameters of `run`, `arun` and `stream`."""
        try:
            if self.app.spec.process and not isinstance(prompt, str):
                prompt = encode(prompt).decode()
            plain = metadata and msgspec.json.decode(encode(metadata), type=dict[str, Any])
        except (TypeError, ValueError, msgspec.ValidationError) as error:
            raise UsageError(f"The input and the metadata must have a JSON form: {error}") from error

        def start(runs: Runs) -> Awaitable[Result]:
            return runs.start(prompt, session_id, idempotency_key, attach=attach, skills=skills, metadata=plain)

        return partial(self._do, start, context)

    @_takes(_request)
    def run(self, *args: Any, **options: Any) -> Result[Output | None]:
        """Run until the answer, or until something has to be waited for. A failed run is a result, not an exception.

        `session_id` continues that conversation, or begins one under that id. A request that is repeated with the same
        `idempotency_key` gets the first one's run. Tools see `context` as `Context.context`. `attach` takes paths, or
        pairs of a name and bytes: the model may read them, and is shown those that are images. For an agent
        with a pack, `prompt` is the task's input, and guards read `metadata`.
        """
        return background.wait(self._request(*args, **options)(None))

    @_takes(_request)
    async def arun(self, *args: Any, **options: Any) -> Result[Output | None]:
        """`run` for async code. Async tools run on the caller's loop, and cancelling the task cancels the run."""
        return await self._request(*args, **options)(None)

    @_takes(_request)
    def stream(self, *args: Any, **options: Any) -> Stream[Output | None]:
        """`run`, as updates for `for` or `async for`."""
        return Stream(self._request(*args, **options))

    def execute(self, code: str, event: Any = None, *, session_id: str | None = None, context: Any = None) -> Result:
        """Run a handler with no model. `output` is what it returns."""
        return self._wait(lambda runs: runs.execute(code, event, "execute", session_id), context)

    def result(self, run_id: str) -> Result[Output | None]:
        """How a run stands now, whichever process started it."""
        return self._wait(lambda runs: runs.result(run_id))

    def resume(self, session_id: str | None = None, *, context: Any = None) -> Result[Output | None]:
        """Carry on the session's last run. The default is this agent's latest session."""
        result = self._wait(lambda runs: runs.resume(session_id), context)
        if result.status == "running":
            raise UsageError(result.error or "")
        return result

    def approve(self, run_id: str, *, once: bool = False, context: Any = None) -> Result[Output | None]:
        """`once` keeps an approval that says it `lasts` to this one call."""
        return self._wait(lambda runs: runs.decide(run_id, "once" if once else "approve"), context)

    def deny(self, run_id: str, reason: str = "", *, context: Any = None) -> Result[Output | None]:
        """The call that waits fails, and the model is told why."""
        return self._wait(lambda runs: runs.decide(run_id, "deny", reason), context)

    def answer(self, run_id: str, text: str, *, context: Any = None) -> Result[Output | None]:
        return self._wait(lambda runs: runs.decide(run_id, "answer", text), context)

    def resolve(self, run_id: str, outcome: Literal["done", "retry"], *, context: Any = None) -> Result[Output | None]:
        """Settle a quarantine or review: the call did take effect, or it should be made again."""
        if outcome not in ("done", "retry"):
            raise UsageError(f'The outcome is "done" or "retry", not {outcome!r}.')
        return self._wait(lambda runs: runs.decide(run_id, outcome), context)

    def signal(
        self, run_id: str, key: str, payload: Any = None, *, idempotency_key: str | None = None, context: Any = None
    ) -> Result[Output | None]:
        return self._wait(lambda runs: runs.signal(run_id, key, payload, idempotency_key), context)

    def pause(self, run_id: str) -> Result[Output | None]:
        """The run stops before its next effect or model request, until `resume`."""
        return self._wait(lambda runs: runs.pause(run_id))

    def cancel(self, run_id: str) -> Result[Output | None]:
        return self._wait(lambda runs: runs.cancel(run_id))

    def undo(self, run_id: str, *, context: Any = None) -> Result:
        """`output` lists what was `restored`, `compensated` and `left`."""
        return self._wait(lambda runs: runs.undo(run_id), context)

    def replay(self, run_id: str, *, context: Any = None) -> Replay:
        return self._wait(lambda runs: replay(runs, run_id), context)

    def fork(self, run_id: str, step: int = 0, model: str | None = None) -> Fork:
        """A paused copy of the run as it stood after `step` steps. `resume(fork.session_id)` sets it going."""
        return self._wait(lambda runs: fork(runs, run_id, step, model))

    @property
    def artifacts(self) -> BlockingArtifacts:
        """The versions of the files that runs wrote."""
        return BlockingArtifacts(self.settings)

    def workspace(self, name: str | None = None) -> BlockingWorkspace:
        """A folder in the store. The default is this agent's own."""
        if not (name := name or self.settings["workspace"]):
            raise UsageError("This agent has no workspace. Name one here, or with Agent(workspace=…).")
        return BlockingWorkspace(self.settings, name)

    def cost(self, run_id: str) -> float | None:
        """In US dollars at list prices, or None if a price is not known."""
        return self._wait(lambda runs: runs.cost(run_id))

    def export(self, run_id: str) -> str:
        return self._wait(lambda runs: export(runs, run_id))
