"""A request from its first hop to its last. Every hop is checked, counted and given its own host's secrets."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import lru_cache
from urllib.parse import urljoin
from weakref import WeakValueDictionary

import aiohttp
from msgspec.structs import replace
from yarl import URL

from wardian.core.events import Allowed
from wardian.core.failures import Failure
from wardian.gate.context import Context
from wardian.gate.rules import check_redirect
from wardian.plugins.fetch.cache import Shelf, conditions
from wardian.plugins.fetch.client import ERRORS, Client, explain
from wardian.plugins.fetch.config import Config
from wardian.plugins.fetch.hosts import Hosts
from wardian.plugins.fetch.response import Response
from wardian.plugins.fetch.rules import blocked, check_url, parse, sift
from wardian.store.store import now_ms

_TO_GET, _AS_IT_WAS = (301, 302, 303), (307, 308)


@dataclass
class _Usage:
    minute: deque[float] = field(default_factory=deque)
    hour: deque[float] = field(default_factory=deque)
    hosts: set[str] = field(default_factory=set)
    received: int = 0

    def admit(self, config: Config, host: str, sources: list[str]) -> None:
        if host not in self.hosts:
            self.hosts.update(filter(config.admits_host, sources))
            if len(self.hosts | {host}) > config.max_domains_per_session:
                raise blocked(f"this session has reached {len(self.hosts)} hosts. Raise maxDomainsPerSession.")
        now = time.monotonic()
        for times, span, most, setting in (
            (self.minute, 60, config.max_requests_per_minute, "maxRequestsPerMinute"),
            (self.hour, 3600, config.max_requests_per_hour, "maxRequestsPerHour"),
        ):
            while times and times[0] <= now - span:
                times.popleft()
            if len(times) >= most:
                raise blocked(f"{most:,} requests are {setting}. Wait {times[0] + span - now:.0f} s, or raise it.")
        self.hosts.add(host)
        self.minute.append(now)
        self.hour.append(now)


class _Meters:
    """What the latest sessions have used in this process."""

    def __init__(self) -> None:
        self.usage_of = lru_cache(4096)(lambda session: _Usage())
        self.lanes: WeakValueDictionary[tuple[str, int], asyncio.Semaphore] = WeakValueDictionary()

    async def close(self) -> None:
        self.usage_of.cache_clear()


def _seconds_to_wait(response: Response, retries: int) -> float:
    if (seconds := response.number("retry-after")) is not None:
        return seconds
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(response.headers.get("retry-after", "")).timestamp() - time.time()
    return float(1 << retries)


@dataclass
class Exchange:
    """`origin` is that of a tool which the user declared: it may be private, and is the only one in reach.

    `standing` is the key of the approval that a write goes under. `secrets` are those in the declaration itself.
    """

    ctx: Context
    config: Config
    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | None = None
    write: bool = False
    follow: bool = True
    origin: URL | None = None
    standing: str | None = None
    secrets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._hosts = Hosts(self.ctx.gate.config, self.secrets)
        self._meters = self.ctx.gate.services[_Meters]
        self._usage = _Usage() if self.origin else self._meters.usage_of(self.ctx.session_id)

    async def run(self) -> Response:
        self.headers, dropped = sift(self.config, self.headers)
        width = self.config.max_parallel_fetches
        async with self._meters.lanes.setdefault((self.ctx.session_id, width), asyncio.Semaphore(width)):
            response = await self._patiently()
            answered = response if self.write else None
            try:
                response = await self._follow(response)
            except Failure as failure:
                if not answered:
                    raise
                response = replace(answered, problem=str(failure))
        return replace(response, at=now_ms(), dropped=dropped)

    async def _follow(self, response: Response) -> Response:
        hops = 0
        while self.follow and "location" in response.headers and response.status in _TO_GET + _AS_IT_WAS:
            if self.write and response.status in _AS_IT_WAS:
                raise blocked(f"a {self.method} is not sent again after a redirect. See its location.")
            if (hops := hops + 1) > self.config.max_redirects:
                raise blocked(f"{self.url.raw_host} redirects over {hops - 1} times (maxRedirects).")
            try:
                url = parse(urljoin(str(self.url), response.headers["location"]))
            except ValueError:
                raise blocked(f"{self.url.raw_host} redirects to something that is not a URL.") from None
            if url.origin() != self.url.origin():
                self.headers = {name: value for name, value in self.headers.items() if name.startswith("accept")}
            if response.status in _TO_GET and self.method != "HEAD":
                self.method, self.body, self.write = "GET", None, False
                self.headers.pop("content-type", None)
            if not self.origin:
                check_redirect(self.ctx, str(self.url), self.method, str(url), self.headers)
            self.url = url
            response = replace(await self._patiently(), redirected=True)
        return response

    async def _patiently(self) -> Response:
        config, retries = self.config, 0
        repeatable = config.auto_retry_on_429 and (not self.write or self._hosts.key_header(self.url))
        response = await self._hop()
        while repeatable and response.status == 429 and retries < config.auto_retry_max_attempts:
            if (seconds := _seconds_to_wait(response, retries)) > config.auto_retry_max_wait_seconds:
                break
            await asyncio.sleep(seconds)
            response, retries = await self._hop(), retries + 1
        return response

    async def _hop(self) -> Response:
        ctx, config, url = self.ctx, self.config, self.url
        if not self.origin:
            check_url(config, url)
        elif url.origin() != self.origin:
            raise blocked(f"{self.origin} redirects to {url.origin()}, and this tool stays on its own host.")
        self._usage.admit(config, url.raw_host or "", ctx.state.holdings.sources)
        self._count(0, 0)
        headers = {"user-agent": config.user_agent} | self.headers
        if self.write and (name := self._hosts.key_header(url)):
            headers.setdefault(name, ctx.idempotency_key)
        if credentials := self._hosts.credentials(url):
            headers.pop("range", None)  # An echo that came in pieces could not be hidden.
            headers |= credentials
        if self.method != "GET" or self.write or any(name.startswith(("if-", "range")) for name in headers):
            return await self._send(headers)
        shelf = Shelf(ctx.gate.home, config, ctx.state.user, str(url), headers)
        earlier = shelf.take()
        response = await self._send(headers | (conditions(earlier) if earlier else {}))
        if earlier and response.status == 304:
            news = {name: value for name, value in response.headers.items() if not name.startswith("content-")}
            response = replace(
                earlier, headers=earlier.headers | news, body=self._hosts.hide(earlier.body), cached=True
            )
            self._check_type(response)
            self._count(0, len(response.body))
        else:
            shelf.put(response)
        return response

    async def _send(self, headers: dict[str, str]) -> Response:
        client = self.ctx.gate.services[Client]
        sent = client.send(self.method, self.url, headers, self.body, self.config, not self.origin, self.write)
        async with await sent as reply:
            self._note_source()
            response = Response(self._hosts.hide(str(self.url).encode()).decode(), 0, reply.status, {})
            for pair in reply.raw_headers:
                name, value = (self._hosts.hide(part).decode(errors="replace") for part in pair)
                if (name := name.lower()) != "set-cookie":
                    earlier = response.headers.get(name, value)
                    response.headers[name] = value if earlier == value else f"{earlier}, {value}"
            try:
                response.body = self._hosts.hide(await self._body(reply, response))
            except Failure as failure:
                if not self.write and response.ok:
                    raise
                response.problem = str(failure)
        return response

    async def _body(self, reply: aiohttp.ClientResponse, response: Response) -> bytes:
        """aiohttp inflates a piece at a time, so a compressed body stops at the limit too."""
        if self.method == "HEAD":
            return b""
        self._count(0, reply.content_length or 0)
        pieces, size = list[bytes](), 0
        try:
            async for piece in reply.content.iter_any():
                if not pieces:
                    self._check_type(response)
                self._count(len(piece), size := size + len(piece))
                pieces.append(piece)
        except ERRORS as error:
            raise explain(error, self.url, self.config, write=False) from None
        return b"".join(pieces)

    def _check_type(self, response: Response) -> None:
        if not self.config.admits_type(response.media_type):
            raise blocked(f"{response.media_type[:100] or 'A body with no type'} is not in allowedContentTypes.")

    def _count(self, received: int, size: int) -> None:
        self._usage.received += received
        if size > (most := self.config.max_response_size_kb) * 1024:
            raise blocked(f"the response of {self.url.raw_host} is over {most:,} KB. Raise maxResponseSizeKb.")
        if self._usage.received > (most := self.config.max_data_received_kb) * 1024:
            raise blocked(f"this session has received over {most:,} KB. Raise maxDataReceivedKb.")

    def _note_source(self) -> None:
        """Whoever approves writes to a host expects its answers, so those alone do not void the approval."""
        held = self.ctx.state.holdings
        known = len(held.sources)
        self.ctx.read_from(self.url.host_port_subcomponent or "")
        if self.write and self.standing and held.allowed.get(self.standing) == known < len(held.sources):
            self.ctx.gate.log.append(Allowed(self.standing))
