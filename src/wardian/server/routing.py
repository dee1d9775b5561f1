"""What every route does first: who is calling, whether they may, how much they have sent, and if it is a repeat.

router = routes("tools")

@router.get("/tools")
async def list_tools(caller: Who) -> Response:
    return ok([...])
"""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine
from contextlib import nullcontext, suppress
from hashlib import sha256
from ipaddress import IPv6Network
from typing import Annotated, Any, Literal, get_args
from weakref import WeakValueDictionary

import msgspec
from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.routing import APIRoute
from starlette.types import Message

from wardian.server.accounts import Identity
from wardian.server.callers import Caller, Server
from wardian.server.http import SILENCE_SECONDS, SMALL, EventStream, Paced, Refusal
from wardian.server.veil import veiled
from wardian.store.store import now_ms
from wardian.store.upkeep import DAY_MS

Area = Literal["chat", "memory", "tools", "models", "usage", "skills", "workflows", "account"]
PERMISSIONS = ("*", "admin", *(f"{area}:{verb}" for area in get_args(Area) for verb in ("read", "write")))
MAX_JSON, MAX_UPLOAD, MAX_UNSIGNED = 10 << 20, 32 << 20, 16 << 10
MAX_DEPTH = 64
RECHECK_SECONDS = 5
Handler = Callable[[Request], Coroutine[Any, Any, Response]]
_repeating: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()


class BoundedRequest(Request):
    limit = MAX_UNSIGNED
    _read: bytes | None = None

    @property
    def size(self) -> int:
        """The most that its body can come to."""
        unknown = self.limit * ("transfer-encoding" in self.headers)
        return min(self.limit, unknown or int(self.headers.get("content-length", 0)))

    async def body(self) -> bytes:
        if self._read is None:
            data, more, declared = bytearray(), True, int(self.headers.get("content-length", 0))
            while more and max(declared, len(data)) <= self.limit:
                message = await self._next()
                data += message.get("body", b"")
                more = message.get("more_body", False)
            if max(declared, len(data)) > self.limit:
                raise Refusal(413, f"The body may take {self.limit:,} bytes.", headers={"Connection": "close"})
            self._read = bytes(data)
        return self._read

    async def _next(self) -> Message:
        with suppress(TimeoutError):
            async with asyncio.timeout(SILENCE_SECONDS):
                if (message := await self.receive())["type"] == "http.request":
                    return message
        raise Refusal(408, "The body stopped coming.", headers={"Connection": "close"})

    async def json(self) -> Any:
        try:
            value = msgspec.json.decode(await self.body())
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Refusal(400, f"The body is not valid JSON: {error}.") from None
        level = [value]
        for _ in range(MAX_DEPTH):
            nested = (each.values() if isinstance(each, dict) else each for each in level if type(each) in (dict, list))
            if not (level := [item for items in nested for item in items]):
                return value
        raise Refusal(400, f"The body nests more than {MAX_DEPTH} deep.")


async def _identify(server: Server, request: Request) -> Identity:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    try:
        if key := request.headers.get("x-api-key"):
            return await server.accounts.of_key(key)
        if scheme.lower() == "bearer":
            return await server.accounts.of_bearer(token.strip())
    except Refusal:
        server.limits.strangers.take(f"key {address_of(request)}")
        raise
    raise Refusal(401, "Send X-API-Key: KEY, or Authorization: Bearer TOKEN.", "AUTH_TOKEN_MISSING")


def address_of(request: Request) -> str:
    """Whoever has one IPv6 address has its whole /64."""
    host = (request.client.host if request.client else "").removeprefix("::ffff:")
    with suppress(ValueError):
        return str(IPv6Network((host, 64), strict=False))
    return host


async def admit(request: Request, permission: str | None) -> Caller:
    server: Server = request.app.state.server
    caller = Caller(server, await _identify(server, request), request.headers.get("idempotency-key"))
    server.limits.count_request(caller.user)
    if permission:
        caller.need(permission)
    return caller


class Route(APIRoute):
    """Its tag is its area. Any key may use `self`, and nobody needs one for `open`."""

    def get_route_handler(self) -> Handler:
        handle, area = super().get_route_handler(), str(self.tags[0])
        reads = "GET" in (self.methods or ())
        permission = None if area == "self" else f"{area}:{'read' if reads else 'write'}"
        remembered = not reads and area not in ("self", "account") and not self.path.endswith(("/chat", "/chat/stream"))

        async def admitted(plain: Request) -> Response:
            request = BoundedRequest(plain.scope, plain.receive)
            if area == "open":
                return await handle(request)
            caller = request.scope["caller"] = await admit(request, permission)
            request.limit = MAX_JSON if self.body_field else MAX_UPLOAD
            if caller.server.draining and not reads:
                raise Refusal(503, "The server is stopping. Try again shortly.", headers={"Retry-After": "5"})
            if caller.key is not None and not (0 < len(caller.key) <= 200 and caller.key.isprintable()):
                raise Refusal(400, "An Idempotency-Key has 1 to 200 printable characters.")
            limits, size = caller.server.limits, request.size
            with limits.open(caller.user), limits.moving(caller.user, size) if size > SMALL else nullcontext():
                if self.body_field and "json" not in request.headers.get("content-type", "") and await request.body():
                    raise Refusal(415, "Send the body with Content-Type: application/json.")
                response = await (_once(caller, request, handle) if caller.key and remembered else handle(request))
            if isinstance(response, EventStream):
                response.held = limits.open(caller.user)
                response.body_iterator = _while_admitted(response.body_iterator, caller.server, request)
            elif not reads:  # What has been acknowledged survives a power cut.
                await caller.store.db.sync()
            response = veiled(caller, response)
            if (size := len(getattr(response, "body", b""))) > SMALL:
                return Paced(response, limits.moving(caller.user, size, refuse=reads))
            return response

        return admitted


async def _while_admitted(frames: AsyncIterable[Any], server: Server, request: Request) -> AsyncIterator[Any]:
    """A stream ends with the key or sign-in that opened it. A client that has a new token connects again."""
    checked = time.monotonic()
    async for each in frames:
        if time.monotonic() - checked > RECHECK_SECONDS:
            try:
                await _identify(server, request)
            except Refusal:
                return
            checked = time.monotonic()
        yield each


async def _once(caller: Caller, request: Request, handle: Handler) -> Response:
    """A success is kept for a day. Should the server die before that, the runtime knows the key too."""
    db, key = caller.store.db, (caller.user, caller.key or "")
    line = f"{request.method} {request.scope['path']} {request.scope['query_string']}\n".encode(errors="replace")
    fingerprint = sha256(line + await request.body()).hexdigest()
    async with _repeating.setdefault(key, asyncio.Lock()):
        sql = "SELECT request, status, body FROM replies WHERE user_id = ? AND key = ? AND at > ?"
        for earlier, status, body in await db.rows(sql, *key, now_ms() - DAY_MS):
            if earlier != fingerprint:
                raise Refusal(409, "That key belongs to another request. Use a new one.", "IDEMPOTENCY_CONFLICT")
            return Response(body, status, {"Idempotent-Replayed": "true"}, "application/json")
        response = await handle(request)
        if response.status_code < 300 and response.media_type == "application/json":
            row = *key, fingerprint, caller.touched, response.status_code, response.body, now_ms()
            async with db.transaction():
                await db.rows("DELETE FROM replies WHERE at <= ?", now_ms() - DAY_MS)
                await db.rows("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *row)
        return response


def routes(area: Area | Literal["self", "open"], prefix: str = "") -> APIRouter:
    """A key needs `AREA:read` for its GET routes, and `AREA:write` for the others."""
    return APIRouter(prefix=prefix, tags=[area], route_class=Route)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


async def _admin(request: Request) -> Caller:
    (caller := await _caller(request)).need("admin")
    return caller


async def _server(request: Request) -> Server:
    server: Server = request.app.state.server
    return server


Who = Annotated[Caller, Depends(_caller)]
Admin = Annotated[Caller, Depends(_admin)]
Here = Annotated[Server, Depends(_server)]
RequiredKey = Annotated[str, Header(alias="Idempotency-Key", min_length=1, max_length=200)]
