"""One connection to one server, and what each of its failures says about whether a request took effect."""

import asyncio
import math
import shlex
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from wardian.core.failures import Failure
from wardian.plugins.mcp import transport
from wardian.plugins.mcp.config import Server, digest

START_SECONDS = 60
RELIST_SECONDS = 10
MAX_LISTED = 20_000
_CONTRACT = ("name", "description", "inputSchema", "outputSchema", "annotations")
_NO_ANSWER = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR, types.INVALID_REQUEST)
"""The SDK, and proxies that are built on one, use these for a reply that is missing or unreadable."""
_NOT_BEGUN = (types.METHOD_NOT_FOUND, types.INVALID_PARAMS)


class Broken(Failure):
    """The connection is of no more use. `effect` says whether the request may have arrived."""


def plain(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def every(page: Callable[..., Awaitable[Any]], field: str, key: str) -> list[Any]:
    """All the pages of a list. An empty cursor is a cursor, and one that comes round again is the end."""
    items: dict[str, Any] = {}
    cursor, seen = None, set[str | None]([None])
    while len(items) + len(seen) <= MAX_LISTED:
        result = await page(cursor=cursor)
        items |= {getattr(item, key): item for item in getattr(result, field)}
        if (cursor := result.next_cursor) in seen:
            return [plain(item) for item in items.values()]
        seen.add(cursor)
    raise MCPError(types.INTERNAL_ERROR, f"it lists over {MAX_LISTED:,} {field}")


class Connection:
    """A task of its own holds it open, because the SDK's contexts must be left by the task that entered them."""

    client: Client

    def __init__(self, server: Server, home: Path, user: str) -> None:
        self.server = server
        self.tools: dict[str, dict[str, Any]] = {}
        self.hashes: dict[str, str] = {}
        self._listed_for: deque[str] = deque(maxlen=1000)
        self._listing = asyncio.Lock()
        self._stderr = transport.Stderr()
        self._ready = asyncio.Event()
        self._refusal: Failure | None = None
        self._requests = 0
        self._retired = False
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self.task = asyncio.create_task(self._hold(home, user))

    @property
    def usable(self) -> bool:
        return not (self._retired or self._stderr.ended.is_set())

    def retire(self, now: bool = False) -> None:
        """It closes once the requests that are under way have their answers."""
        self._retired = True
        if now or not self._requests:
            self._scope.cancel()

    async def _hold(self, home: Path, user: str) -> None:
        server = self.server
        transport.exchange.set(exchange := transport.Exchange())
        link = transport.remote(server, home, user) if server.url else transport.local(server, home, self._stderr)
        identity = types.Implementation(name="wardian", version="1")
        client = Client(link, client_info=identity, message_handler=self._hear, cache=None, validate_tool_results=False)
        cause: Exception = TimeoutError(f"it did not start in {START_SECONDS} s")
        try:
            with self._scope:
                async with client:
                    self.client, self._scope.deadline = client, math.inf
                    self._ready.set()
                    with suppress(Exception):  # Before protocol 2026-07-28 a server sends these unasked.
                        async with client.listen(tools_list_changed=True) as changes:
                            async for _ in changes:
                                self._listed_for.clear()
                    await anyio.sleep_forever()
        except Exception as error:
            cause = error
        finally:
            self._retired = True
            if not self._ready.is_set():
                self._refusal = await self._explain(cause, exchange.status)
                self._ready.set()

    async def _hear(self, message: Any) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._listed_for.clear()

    async def refresh(self, run: str | None) -> None:
        """Learn the tools: once for each run, and whenever they may have changed. With no run, in any case."""
        await self._ready.wait()
        if self._refusal:
            raise Failure(str(self._refusal))
        async with self._listing:
            if run in self._listed_for or not self.client.server_capabilities.tools:
                return
            self._listed_for.append(run or "")
            try:
                listed = await self.request(
                    lambda client: every(client.list_tools, "tools", "name"),
                    RELIST_SECONDS if self.tools else START_SECONDS,
                )
            except Failure as failure:
                self.retire()
                raise Broken(str(failure)) from None
            tools = [{key: tool[key] for key in _CONTRACT if key in tool} for tool in self.server.hider.data(listed)]
            self.tools = {tool["name"]: tool for tool in tools if self.server.permits(tool["name"])}
            self.hashes = {name: digest(tool) for name, tool in self.tools.items()}

    async def request(self, send: Callable[[Client], Awaitable[Any]], seconds: float) -> Any:
        """A `Failure` has the effect "unknown" unless the server answered, or cannot have had the request."""
        if self._scope.cancel_called:
            raise Broken(f"The connection to the MCP server {self.server.name} has been closed.")
        token = transport.exchange.set(exchange := transport.Exchange())
        self._requests += 1
        try:
            async with asyncio.timeout(seconds):
                return await send(self.client)
        except asyncio.CancelledError:
            self._listed_for.clear()  # It may be stuck, which listing again will show.
            raise
        except TimeoutError:
            self._listed_for.clear()
            message = f"The MCP server {self.server.name} did not answer in {seconds:g} s. See its timeoutSeconds"
            raise Failure(message, effect="unknown") from None
        except Exception as error:
            failure = await self._explain(error, exchange.status)
            self._retired |= isinstance(failure, Broken)
            raise failure from None
        finally:
            transport.exchange.reset(token)
            self._requests -= 1
            if self._retired:
                self.retire()

    async def _explain(self, error: BaseException, status: int) -> Failure:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        closed = isinstance(error, ConnectionClosedError)
        cause = (closed and error.__cause__) or error
        server = self.server
        text = server.hider.error(str(cause) or type(cause).__name__)[:1000] + f" (HTTP {status})" * (status >= 300)
        who = f"The MCP server {server.name}"
        unsent = not 200 <= status < 300  # After a 2xx, it is the reply's stream that could not be taken up again.
        if isinstance(cause, OAuthError) and cause.reason == "insufficient_scope":
            return Broken(f"{who} wants more scopes. The user has to list them in its auth, and log in again.")
        if isinstance(cause, OAuthError) and not isinstance(cause, AuthorizationRequiredError):
            return Broken(f"{who} cannot be authorised: {text}. The user has to check its auth.")
        if isinstance(cause, OAuthError) or status == 401:
            remedy = (
                f"{'check its headers, or ' * bool(server.headers)}run `wardian mcp login {shlex.quote(server.name)}`"
            )
            return Broken(f"{who} needs authorisation. The user has to {remedy}.")
        if unsent and isinstance(cause, SessionNotFoundError | httpx2.ConnectError | httpx2.ConnectTimeout):
            return Broken(f"{who} cannot be reached: {text}.")
        if closed or not self._ready.is_set():
            if not server.url:
                await asyncio.to_thread(self._stderr.ended.wait, 0.5)
            tail = server.hider.error(self._stderr.tail.decode(errors="replace"))[-1000:].strip()
            if tail and not (server.cwd or self._ready.is_set()):
                tail += '\nIf its entry has a relative path, it also needs "cwd".'
            return Broken(f"{who} failed: {text}{tail and '. It printed: '}{tail}", effect="unknown")
        code = error.code if isinstance(error, MCPError) and status < 500 else None
        if code in _NOT_BEGUN or 300 <= status < 500:
            return Failure(f"{who} failed: {text}")
        return Failure(f"{who} failed: {text}", effect="unknown" if code in (None, *_NO_ANSWER) else "possible")


class Connections:
    """A user's sessions share one connection to each server."""

    def __init__(self) -> None:
        self._current: dict[tuple[str, str], Connection] = {}
        self._open: set[Connection] = set()

    async def get(self, server: Server, home: Path, user: str, run: str | None) -> Connection:
        if (connection := self._current.get((user, server.key))) and connection.usable:
            with suppress(Broken):
                await connection.refresh(run)
                if connection.usable:
                    return connection
        if not ((connection := self._current.get((user, server.key))) and connection.usable):
            if connection:
                connection.retire()
            connection = self._current[user, server.key] = Connection(server, home, user)
            self._open = {connection, *(other for other in self._open if not other.task.done())}
        await connection.refresh(run)
        return connection

    def drop(self, server: Server, user: str) -> None:
        if connection := self._current.pop((user, server.key), None):
            connection.retire()

    async def close(self) -> None:
        for connection in self._open:
            connection.retire(now=True)
        await asyncio.gather(*(connection.task for connection in self._open), return_exceptions=True)
