"""The ASGI application, and running it."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from importlib.metadata import version
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.utils import get_openapi
from fastapi_offline import FastAPIOffline
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wardian.core.failures import UsageError, WardianError
from wardian.runtime.app import App
from wardian.runtime.resources import resources_for
from wardian.runtime.settings import Settings
from wardian.runtime.users import check_users
from wardian.server.callers import HandOver, Server
from wardian.server.http import PREFIX, Refusal, iso, ok, refusal_of
from wardian.server.routes import (
    auth,
    chat,
    commands,
    files,
    history,
    mcp,
    memories,
    models,
    runs,
    sessions,
    skills,
    start,
    terminal,
    tools,
    usage,
    workflows,
)
from wardian.server.routing import Here, routes
from wardian.server.veil import veiled
from wardian.server.web import routes as web
from wardian.store.store import now_ms

probes = routes("open")
ROUTERS = [
    chat.router, probes, auth.unsigned, auth.own, auth.account, sessions.router, runs.router, history.router,
    commands.router, files.router, web.router, start.router, terminal.router,
    workflows.router, tools.router, mcp.router, models.router, usage.router, skills.router, memories.router,
]  # fmt: skip
"""Everything under /api/v1."""
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"referrer-policy", b"no-referrer")]
_API_HEADERS = [*_HEADERS, (b"cache-control", b"no-store"), (b"x-frame-options", b"DENY")]
_UVICORN: dict[str, Any] = {"lifespan": "off", "ws": "none", "log_level": "warning", "access_log": False}
_UVICORN |= {"server_header": False, "timeout_graceful_shutdown": 3}
_VERSION = version("wardian")


@probes.get("/health")
async def health(server: Here) -> Response:
    return ok({"status": "healthy", "timestamp": iso(now_ms()), "uptime": round(time.monotonic() - server.started, 3)})


@probes.get("/ready")
async def ready(server: Here) -> Response:
    """503 while the store cannot be read, and once the server is stopping."""
    if server.draining:
        raise Refusal(503, "The server is stopping.")
    await server.store.db.rows("SELECT 1 FROM sessions LIMIT 1")
    return ok({"status": "ready"})


@probes.get("/status")
async def status(server: Here) -> Response:
    many = bool(server.settings["multi_user"])
    registration = many and bool(server.settings["open_registration"])
    return ok({"service": "wardian", "version": _VERSION, "multiUser": many, "registration": registration})


def _names(text: str | None) -> list[str]:
    return [name.lower().rstrip("/") for name in (text or "").replace(",", " ").split()]


class Doorway:
    """Keeps out other sites' pages: by Host, against DNS rebinding, and by Origin."""

    def __init__(self, app: ASGIApp, settings: Settings, answered: dict[int, int]) -> None:
        self._app, self._origins = app, _names(settings["allowed_origins"])
        self._public, self._answered = _names(settings["allowed_hosts"]), answered
        self._hosts = {"localhost", "127.0.0.1", settings["host"].lower(), *(n.partition(":")[0] for n in self._public)}

    def _refusal(self, headers: Headers) -> Refusal | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        try:
            if (name := urlsplit(f"//{host}").hostname or "") not in self._hosts:
                ip_address(name)  # An address cannot be rebound.
        except ValueError:
            return Refusal(403, f"This server is not known as {host[:100]!r}. Add the name to --allowed-hosts.")
        site = origin.partition("://")[2]
        if origin and site != host and site not in self._public and origin not in self._origins:
            return Refusal(403, f"Pages of {origin[:100]!r} may not call this server. Add it to --allowed-origins.")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._answered[message["status"]] += 1
                added = _API_HEADERS if scope["path"].startswith(PREFIX) else _HEADERS
                had = {name for name, _ in message["headers"]}
                message["headers"] = [*message["headers"], *(header for header in added if header[0] not in had)]
            await send(message)

        refusal = self._refusal(Headers(scope=scope))
        try:
            await (refusal.response() if refusal else self._app)(scope, receive, guarded)
        except Exception:  # It is answered further out.
            self._answered[500] += 1
            raise


async def _refuse(request: Request, error: Exception) -> Response:
    return veiled(request.scope.get("caller"), refusal_of(error).response())


def _envelope(success: bool, name: str, schema: dict[str, Any]) -> dict[str, Any]:
    fields = {"success": {"const": success}, name: schema}
    return {"application/json": {"schema": {"type": "object", "properties": fields, "required": [*fields]}}}


def _document(api: FastAPI) -> dict[str, Any]:
    """Routes share their envelopes, credentials and Idempotency-Key, so those are written in here."""
    if api.openapi_schema:
        return api.openapi_schema
    api.openapi_schema = document = get_openapi(title=api.title, version=api.version, routes=api.routes)
    fields = {"code": {"type": "string"}, "message": {"type": "string"}, "details": {}}
    error = _envelope(False, "error", {"type": "object", "properties": fields, "required": ["code", "message"]})
    document["components"]["responses"] = {"Failure": {"description": "It was refused, or failed.", "content": error}}
    document["components"]["securitySchemes"] = {
        "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        "bearer": {"type": "http", "scheme": "bearer"},
    }
    for name in "HTTPValidationError", "ValidationError":
        del document["components"]["schemas"][name]
    repeat = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": 200}}
    for method, operation in (pair for path in document["paths"].values() for pair in path.items()):
        kinds = next(iter(operation["responses"].values())).get("content", {})
        content = _envelope(True, "data", {}) if "application/json" in kinds else {kind: {} for kind in kinds}
        failures = {status: {"$ref": "#/components/responses/Failure"} for status in ("4XX", "5XX")}
        operation["responses"] = {"2XX": {"description": "Done, or accepted.", "content": content}} | failures
        if operation["tags"] != ["open"]:
            operation["security"] = [{"key": []}, {"bearer": []}]
            named = [parameter["name"] for parameter in operation.setdefault("parameters", [])]
            if method != "get" and operation["tags"][0] not in ("self", "account") and repeat["name"] not in named:
                operation["parameters"].append(repeat)
    return document


def _application(server: Server) -> FastAPI:
    api: FastAPI = FastAPIOffline(
        f"{PREFIX}/docs",
        None,
        title="Wardian",
        version=_VERSION,
        openapi_url=f"{PREFIX}/openapi.json",
        static_url=f"{PREFIX}/docs-files",
        swagger_ui_oauth2_redirect_url=f"{PREFIX}/docs/redirect",
        swagger_ui_parameters={"validatorUrl": None},  # Or the page would call a public service.
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Ours come from the log.
        exception_handlers=dict.fromkeys((HTTPException, RequestValidationError, WardianError, Exception), _refuse),
    )
    api.state.server = server
    api.openapi = lambda: _document(api)  # type: ignore[method-assign]
    for router in ROUTERS:
        api.include_router(router, prefix=PREFIX)
    api.include_router(web.page)
    if origins := _names(server.settings["allowed_origins"]):
        api.add_middleware(CORSMiddleware, allow_origins=origins, allow_methods=["*"], allow_headers=["*"])
    api.add_middleware(Doorway, settings=server.settings, answered=server.observer.metrics.answered)
    return api


class _Listener(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Whoever runs the server says when it stops.

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """A reader that is stuck is cut off. Left to uvicorn, each would end in a traceback."""
        closing = asyncio.create_task(super().shutdown(sockets))
        await asyncio.wait([closing], timeout=1.5)
        for connection in [*self.server_state.connections]:
            connection.transport.abort()
        await closing


@asynccontextmanager
async def serving(settings: Settings, app: App, hand_over: HandOver | None = None) -> AsyncIterator[Server]:
    """Listen, and on leaving drain. `Server.url` says where."""
    check_users(app, settings)
    if settings["open_registration"] and not settings["multi_user"]:
        raise UsageError("--open-registration needs --multi-user.")
    host, port = settings["host"].strip("[]"), settings["port"]
    try:
        door = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --port or --host.") from error
    with door:
        door.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        async with resources_for(settings) as resources, AsyncExitStack() as stack:
            await resources.store.blobs.check()
            resources.models.pin()
            server = Server(resources, settings, app, hand_over)
            server.shelf.from_files = workflows.from_folder(settings, app)
            await stack.enter_async_context(server.observer.observing())
            shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
            server.url = f"http://{shown}:{door.getsockname()[1]}"
            await server.accounts.prepare_owner()
            listener = _Listener(uvicorn.Config(_application(server), **_UVICORN))
            server.carry_on()
            task = asyncio.create_task(listener.serve([door]))
            try:
                yield server
            finally:
                await server.drain()  # Still answering, so that callers get what their runs come to.
                listener.should_exit = True
                await task
