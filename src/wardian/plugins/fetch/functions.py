"""`host:fetch`. Each function is a composite: all that it returns follows from responses in the journal."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from wardian.core.failures import Failure
from wardian.core.values import encode
from wardian.gate.context import Context, Output
from wardian.gate.tool import builtin
from wardian.plugins.fetch import requests
from wardian.plugins.fetch.config import Config, config_of, resolve, scope
from wardian.plugins.fetch.response import Response, as_json
from wardian.plugins.plugin import Plugin

MAX_BATCH = 1000


class Options(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    headers: dict[str, str | int | float] = {}

    @property
    def texts(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.headers.items()}


class ReadOptions(Struct, frozen=True, forbid_unknown_fields=True):
    encoding: str | None = None


class JsonOptions(Options, frozen=True):
    encoding: str | None = None


class TextOptions(JsonOptions, frozen=True):
    include_meta: bool = False


class BatchOptions(Options, frozen=True):
    max_retries: Annotated[int, Meta(ge=0, le=10)] = 1
    base_delay_ms: Annotated[int, Meta(ge=0, le=60_000)] = 1000


_PLAIN, _READ, _JSON, _TEXT, _BATCH = Options(), ReadOptions(), JsonOptions(), TextOptions(), BatchOptions()


@dataclass
class _Unread:
    """`text` is the rest of the body, once that is being read as text. The lock is held until the response comes."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    response: Response | None = None
    text: str | None = None
    offset: int = 0


async def _keep(ctx: Context, url: str, request: Awaitable[Response]) -> dict[str, Any]:
    # The latest is the last asked for, not the last to finish: a resumed handler has to agree.
    unread = ctx.frame.kept[f"fetch {url}"] = _Unread()
    async with unread.lock:
        unread.response = await request
    return unread.response.summary(config_of(ctx).return_x_request_id)


async def _unread(ctx: Context, url: str) -> tuple[_Unread, Response, int]:
    config, unread = config_of(ctx), ctx.frame.kept.get(f"fetch {url}") or _Unread()
    async with unread.lock:
        response = unread.response
    if not response:
        raise Failure("fetch failed: there is no response to read. Call get or post with this URL in the same handler.")
    if ctx.frame.now - response.at > config.response_cache_ttl_seconds * 1000:
        raise Failure("fetch failed: the response is older than responseCacheTtlSeconds. Read it sooner.")
    if response.problem:
        raise Failure(response.problem)
    return unread, response, config.read_size_kb * 1024


def _whole(response: Response, limit: int | None = None, setting: str = "") -> Response:
    if not response.ok:
        raise Failure(response.refusal())
    if limit and len(response.body) > limit:
        raise Failure(f"fetch blocked: the response has {len(response.body):,} bytes. Raise {setting}.")
    return response


def _binary(response: Response) -> bytes:
    if _whole(response).media_type == "text/html":
        raise Failure(f"fetch failed: {response.url} is a web page, not a file. To read the page, use fetchText.")
    return response.body


@builtin("composite", "fetchJSON", plugin="fetch")
async def fetch_json(ctx: Context, url: str, options: JsonOptions = _JSON) -> Output:
    """fetchJSON(url, {headers}?) -> value; fetch* throw unless 2xx"""
    response = await requests.read(ctx, url, options.texts)
    _whole(response, config_of(ctx).max_json_response_bytes, "maxJsonResponseBytes")
    text = await response.text(ctx, options.encoding, 'fetchJSON(url, {encoding: "%s"})')
    if value := as_json(text.strip() or "null"):
        return value
    raise Failure(f"fetch failed: the response is not JSON. It begins {text[:100]!r}. Use fetchText.")


@builtin("composite", "fetchText", plugin="fetch")
async def fetch_text(ctx: Context, url: str, options: TextOptions = _TEXT) -> Any:
    """fetchText(url, {headers, includeMeta}?) -> string"""
    response = await requests.read(ctx, url, options.texts)
    _whole(response, config_of(ctx).max_text_response_bytes, "maxTextResponseBytes")
    text = await response.text(ctx, options.encoding, 'fetchText(url, {encoding: "%s"})')
    meta = {"data": text, "contentType": response.media_type, "status": response.status}
    return meta if options.include_meta else text


@builtin("composite", "fetchBinary", plugin="fetch")
async def fetch_binary(ctx: Context, url: str, options: Options = _PLAIN) -> bytes:
    """fetchBinary(url, {headers}?) -> Uint8Array"""
    return _binary(await requests.read(ctx, url, options.texts))


async def _with_retries(ctx: Context, url: str, options: BatchOptions) -> bytes | str:
    """The body, or the error."""
    for retries in range(options.max_retries + 1):
        if retries:
            await ctx.sleep(options.base_delay_ms / 1000 * 2 ** (retries - 1))
        passing = None
        try:
            response = await requests.read(ctx, url, options.texts)
            passing = response.status == 429 or response.status >= 500
            return _binary(response)
        except Failure as failure:
            error = str(failure)
            if not (error.startswith("fetch failed") if passing is None else passing):
                break
    return error


@builtin("composite", "fetchBinaryBatch", plugin="fetch")
async def fetch_binary_batch(
    ctx: Context, urls: Annotated[list[str], Meta(max_length=MAX_BATCH)], options: BatchOptions = _BATCH
) -> bytes:
    """fetchBinaryBatch(urls, {headers, maxRetries, baseDelayMs}?) -> [{url, data|error}]"""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(_with_retries(ctx.child(), url, options)) for url in urls]
    items = [task.result() for task in tasks]
    # The guest unpacks this: a reply is JSON or bytes, not both.
    index = encode([item if isinstance(item, str) else len(item) for item in items])
    return b"".join([index, b"\n", *(item for item in items if isinstance(item, bytes))])


@builtin("composite", plugin="fetch", returns_errors=True)
async def get(ctx: Context, url: str, options: Options = _PLAIN) -> dict[str, Any]:
    """get(url, {headers}?) -> {status, ok, contentType, totalBytes, rateLimit, pagination: {next}} or {error}"""
    return await _keep(ctx, url, requests.read(ctx, url, options.texts))


@builtin("composite", plugin="fetch", returns_errors=True)
async def head(ctx: Context, url: str, options: Options = _PLAIN) -> dict[str, Any]:
    """head(url, {headers}?)"""
    return await _keep(ctx, url, requests.read(ctx, url, options.texts, "HEAD"))


@builtin("composite", plugin="fetch", returns_errors=True, writes_within=True)
async def post(ctx: Context, url: str, body: Any = "", options: Options = _PLAIN) -> dict[str, Any]:
    """post(url, text|object|bytes, {headers}?), as get; it needs allowPost"""
    data = body if isinstance(body, bytes) else body.encode() if isinstance(body, str) else encode(body)
    headers = options.texts
    if "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/octet-stream" if isinstance(body, bytes) else "application/json"
    return await _keep(ctx, url, requests.write(ctx, url, headers, data))


@builtin("composite", plugin="fetch", returns_errors=True)
async def read(ctx: Context, url: str, options: ReadOptions = _READ) -> dict[str, Any]:
    """read(url) -> {data, done}, the next piece of the body from get or post"""
    unread, response, size = await _unread(ctx, url)
    async with unread.lock:
        if unread.text is None:
            rest = msgspec.structs.replace(response, body=response.body[unread.offset :])
            unread.text, unread.offset = await rest.text(ctx, options.encoding, 'read(url, {encoding: "%s"})'), 0
        unread.offset += size
        return {"data": unread.text[unread.offset - size : unread.offset], "done": unread.offset >= len(unread.text)}


@builtin("composite", "readBinary", plugin="fetch")
async def read_binary(ctx: Context, url: str) -> bytes:
    """readBinary(url) -> Uint8Array, empty at the end"""
    unread, response, size = await _unread(ctx, url)
    if unread.text is not None:
        raise Failure("fetch failed: this response is being read as text. Go on with read, or get it again.")
    unread.offset += size
    return response.body[unread.offset - size : unread.offset]


PLUGIN = Plugin(
    "fetch",
    "Makes HTTPS requests to the domains that config {allowedDomains} names.",
    "The model can send whatever it knows to these domains, and use any secret that you have bound to them.",
    Config,
    (fetch_json, fetch_text, fetch_binary, fetch_binary_batch, get, head, post, read, read_binary),
    resolve=resolve,
    scope=scope,
)
