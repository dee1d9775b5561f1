"""GitHub Copilot, through its SDK.

Its runtime has a loop of its own. We give it only our tools, and their handlers do nothing but wait: a call comes out
as a reply like any other, passes the gate, and its result goes in with the next prompt. The runtime keeps nothing that
the log lacks, so whenever its session is gone, a new one is told the history as text.
"""

import asyncio
import json
import tempfile
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from copilot import CopilotClient, CopilotSession, ToolSet, tools
from copilot import session_events as events

from wardian.core.failures import Failure
from wardian.core.messages import AssistantMessage, Message, ToolResults, Usage, UserMessage
from wardian.core.values import well_formed
from wardian.models.abilities import Abilities
from wardian.models.draft import Draft, DraftCall, DraftReasoning
from wardian.models.endpoint import without
from wardian.models.errors import classify
from wardian.models.model import OnDelta, Prompt, Reply
from wardian.models.wire import NO_OUTPUT, NO_REQUEST, content

SIGN_IN = "Sign in with `gh auth login`, or set COPILOT_GITHUB_TOKEN."
SECRETS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "COPILOT_PROVIDER_API_KEY")
CALLS_ARE_WAITING = object()


class Runtime:
    """Copilot's process, started on first use and shared by its sessions. Its files go to a temporary folder."""

    def __init__(self, env: Mapping[str, str]) -> None:
        url, key = env.get("COPILOT_PROVIDER_BASE_URL"), env.get("COPILOT_PROVIDER_API_KEY", "")
        kind = env.get("COPILOT_PROVIDER_TYPE", "openai")
        self.provider: Any = {"type": kind, "base_url": url, "api_key": key} if url else None
        self._env = env
        self._folder = tempfile.TemporaryDirectory(prefix="wardian-copilot-", ignore_cleanup_errors=True)
        self._client: CopilotClient | None = None
        self._starting = asyncio.Lock()
        self._ending: set[asyncio.Task[None]] = set()

    async def client(self) -> CopilotClient:
        async with self._starting:
            if self._client:
                try:
                    await self._client.ping()
                except Exception:
                    await self._client.force_stop()
                    self._client = None
            if self._client is None:
                # In a thread, since the first use downloads the runtime. "empty" turns off all that it would find
                # for itself: tools, hooks, instructions and MCP servers.
                self._client = await asyncio.to_thread(
                    CopilotClient,
                    mode="empty",
                    env=dict(self._env),
                    base_directory=self._folder.name,
                    working_directory=self._folder.name,
                    use_logged_in_user=not self.provider,
                    log_level="error",
                )
                await self._client.start()
            return self._client

    @asynccontextmanager
    async def explained(self, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        """Turns whatever goes wrong into a failure that is fit for the log."""
        try:
            async with asyncio.timeout(seconds) as silence:
                yield silence
            return
        except Failure as error:
            failure = error
        except TimeoutError:
            failure = Failure(f"Copilot sent nothing for {seconds:g} s. Try again, or raise --send-timeout.", "timeout")
        except Exception as error:  # The SDK's errors have no common base.
            remedy = f"Check the model's name and COPILOT_CLI_PATH. {SIGN_IN}"
            failure = Failure(f"Copilot failed: {str(error).rstrip('.')}. {remedy}", "permanent_dependency")
        secrets = [self._env.get(name, "") for name in SECRETS]
        raise Failure(without(secrets, str(failure), 800), failure.category)

    async def described(self) -> dict[str, Abilities]:
        async with self.explained(120):
            models = {model.id: model.capabilities.supports for model in await (await self.client()).list_models()}
        return {name: {"vision": can.vision, "reasoning": can.reasoning_effort} for name, can in models.items()}

    def end(self, session: CopilotSession) -> None:
        async def end(client: CopilotClient) -> None:
            with suppress(Exception):
                await session.abort()
                await session.disconnect()
                await client.delete_session(session.session_id)

        if self._client:
            self._ending.add(task := asyncio.create_task(end(self._client)))
            task.add_done_callback(self._ending.discard)

    async def close(self) -> None:
        client, self._client = self._client, None
        for task in self._ending:
            task.cancel()
        if client:
            with suppress(RuntimeError):  # As Python exits, it kills the process but gets no thread to wait in.
                await client.force_stop()
        self._folder.cleanup()


class _Turn:
    """A session of Copilot's, from a request to its answer."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt, self.length = prompt, 0
        self.events: asyncio.Queue[object] = asyncio.Queue()
        self.calls: list[str] = []
        self.results: defaultdict[str, asyncio.Queue[str]] = defaultdict(asyncio.Queue)

    def resume(self, prompt: Prompt) -> bool:
        """Hand over the results, if they are all that is new."""
        before, last = self.prompt, prompt.messages[-1]
        same = prompt.messages is before.messages and (prompt.system, prompt.tools) == (before.system, before.tools)
        if not (same and len(prompt.messages) == self.length + 2 and isinstance(last, ToolResults)):
            return False
        for call, result in zip(self.calls, last.results, strict=True):
            self.results[call].put_nowait(content(result.text, NO_OUTPUT))
        self.calls = []
        return True

    async def handle(self, invocation: tools.ToolInvocation) -> tools.ToolResult:
        self.events.put_nowait(CALLS_ARE_WAITING)
        return tools.ToolResult(await self.results[invocation.tool_call_id].get())

    async def read(self, draft: Draft, silence: asyncio.Timeout) -> bool:
        """Fill in the next reply. Returns whether the session waits for the results of its calls."""
        listed, now = {tool.name for tool in self.prompt.tools}, asyncio.get_running_loop().time
        while True:
            event = await self.events.get()
            silence.reschedule(now() + self.prompt.inactivity_ms / 1000)
            match event:
                case events.AssistantMessageDeltaData():
                    draft.say(event.delta_content)
                case events.AssistantReasoningDeltaData():
                    draft.reasoning = draft.reasoning or [DraftReasoning("reasoning")]
                    draft.think(draft.reasoning[0], event.delta_content)
                case events.AssistantUsageData():
                    counts = event.input_tokens, event.output_tokens, event.cache_read_tokens, event.cache_write_tokens
                    draft.usage += Usage(*(count or 0 for count in counts))
                    draft.truncated = event.finish_reason == "length"
                case events.AssistantMessageData():
                    draft.say("" if draft.text.length else event.content)
                    requests = event.tool_requests or []
                    for request in requests:
                        value = request.arguments
                        text = value if isinstance(value, str) else json.dumps(value or {})
                        draft.calls.append(DraftCall(request.name, [text]))
                        self.calls.append(request.tool_call_id)
                    # The runtime would answer these itself, and the model would not hear what the gate did.
                    if any(each.name not in listed or not isinstance(each.arguments, dict) for each in requests):
                        return False
                case events.SessionErrorData():
                    status = event.status_code or (401 if event.error_type == "authentication" else 400)
                    category, remedy = classify(status, f"{event.message} {event.error_code}", {})
                    window = "use a model with a larger context window"
                    remedy = remedy.format(key="COPILOT_GITHUB_TOKEN", url="your Copilot plan", window=window)
                    words = event.message.rstrip(".")
                    raise Failure(f"Copilot reported: {words}. {SIGN_IN if status == 401 else remedy}", category)
                case events.SessionIdleData():
                    return False
                case _ if event is CALLS_ARE_WAITING and self.calls:
                    return True


class CopilotModel:
    def __init__(self, name: str, runtime: Runtime) -> None:
        self.name, self._runtime = name, runtime
        self._waiting: tuple[_Turn, weakref.finalize[..., CopilotModel]] | None = None

    async def reply(self, prompt: Prompt, on_delta: OnDelta) -> Reply:
        draft, waiting = Draft(on_delta), None
        if prompt.tools:  # A question on the side leaves the waiting session alone.
            waiting, self._waiting = self._waiting, None
        if waiting and not waiting[0].resume(prompt):
            waiting[1]()
            waiting = None
        try:
            async with self._runtime.explained(prompt.inactivity_ms / 1000) as silence:
                if not waiting:
                    turn = _Turn(prompt)
                    session = await self._open(turn)
                    # A run that stops between a call and its result just lets go of its model.
                    loop = asyncio.get_running_loop()
                    waiting = turn, weakref.finalize(self, _end_soon, loop, self._runtime, session)
                    await _send(session, prompt.messages)
                waiting[0].length = len(prompt.messages)
                if await waiting[0].read(draft, silence):
                    self._waiting, waiting = waiting, None
        finally:
            if waiting:
                waiting[1]()
        return draft.finish(self.name)

    async def _open(self, turn: _Turn) -> CopilotSession:
        prompt = turn.prompt
        effort: Any = prompt.reasoning_effort
        own = [
            tools.Tool(t.name, t.description, turn.handle, t.parameters, True, skip_permission=True, defer="never")
            for t in prompt.tools
        ]
        return await (await self._runtime.client()).create_session(
            model=self.name.partition(":")[2],
            provider=self._runtime.provider,
            reasoning_effort=effort,
            system_message={"mode": "replace", "content": well_formed(prompt.system)},
            tools=own,
            available_tools=ToolSet().add_custom("*"),
            streaming=True,
            infinite_sessions={"enabled": False},
            large_output={"enabled": False},
            on_event=lambda event: turn.events.put_nowait(event.data),
        )


def _end_soon(loop: asyncio.AbstractEventLoop, runtime: Runtime, session: CopilotSession) -> None:
    if not loop.is_closed():
        loop.call_soon_threadsafe(runtime.end, session)


async def _send(session: CopilotSession, messages: Sequence[Message]) -> None:
    """As JSON Lines, so that a tool's output cannot pass for the user's words."""
    *earlier, last = messages
    if isinstance(last, UserMessage):
        text = content(last.text, NO_REQUEST)
    else:
        earlier, text = [*messages], "Carry on from the last results. Those calls have run: do not repeat them."
    if earlier:
        history = "\n".join(json.dumps(_told(message), ensure_ascii=False) for message in earlier)
        text = f"Our conversation so far, one message a line:\n{well_formed(history)}\n\n{text}"
    images = [each for message in messages if isinstance(message, UserMessage) for each in message.images]
    await session.send(text, attachments=[{"type": "blob", "data": i.data, "mimeType": i.media_type} for i in images])


def _told(message: Message) -> dict[str, object]:
    match message:
        case UserMessage():
            return {"user": message.text}
        case AssistantMessage():
            return {"you": message.text, "calls": [{call.name: json.loads(call.arguments)} for call in message.calls]}
        case ToolResults():
            return {"results": [result.text for result in message.results]}
