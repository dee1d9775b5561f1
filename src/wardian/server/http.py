"""Envelopes, errors, request bodies and event streams."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import AbstractContextManager, aclosing, nullcontext, suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from fastapi import HTTPException, Path, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel
from starlette.exceptions import HTTPException as StarletteException
from starlette.types import Receive, Scope, Send

from wardian.core.failures import Failure, StoreError, UsageError
from wardian.runtime.driving.turns import Conflict

PREFIX = "/api/v1"
SMALL = 256 << 10
SILENCE_SECONDS = 30
KEEP_ALIVE_SECONDS = 15
KEEP_ALIVE = b": still here\n\n"
_ID = r"^[^\x00-\x1f\x7f/]+$"
_CODES = {
    400: "VALIDATION_ERROR", 401: "UNAUTHORIZED", 403: "FORBIDDEN", 404: "NOT_FOUND", 405: "METHOD_NOT_ALLOWED",
    408: "REQUEST_TIMEOUT", 409: "CONFLICT", 413: "PAYLOAD_TOO_LARGE", 415: "UNSUPPORTED_MEDIA_TYPE",
    429: "RATE_LIMIT_EXCEEDED", 503: "SERVICE_UNAVAILABLE",
}  # fmt: skip
_encode = msgspec.json.Encoder().encode

Id = Annotated[str, Field(max_length=200, pattern=_ID)]
Line = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$")]
RunId = Annotated[str, Path(alias="runId", max_length=200, pattern=_ID)]
SessionId = Annotated[str, Path(alias="sessionId", max_length=200, pattern=_ID)]
PathId = Annotated[str, Path(max_length=200, pattern=_ID)]


class Body(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")


class Refusal(HTTPException):
    def __init__(
        self, status: int, message: str, code: str = "", details: Any = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status, message, headers)
        self.code, self.details = code or _CODES.get(status, "INTERNAL_ERROR"), details

    def response(self) -> Response:
        error = {"code": self.code, "message": self.detail} | ({"details": self.details} if self.details else {})
        return Response(_encode({"success": False, "error": error}), self.status_code, self.headers, "application/json")


def refusal_of(error: Exception) -> Refusal:
    """The operator's paths and our own faults are for the log, not for the caller."""
    match error:
        case Refusal():
            return error
        case RequestValidationError():
            details = [{"field": ".".join(map(str, e["loc"]))[:200], "message": e["msg"][:200]} for e in error.errors()]
            return Refusal(400, "; ".join(f"{d['field']}: {d['message']}" for d in details[:3]), details=details[:20])
        case StarletteException():
            return Refusal(error.status_code, error.detail, headers=error.headers)
        case Conflict():
            return Refusal(409, str(error))
        case UsageError():
            return Refusal(400, str(error))
        case Failure():
            return Refusal(502, str(error), "UPSTREAM_ERROR")
        case StoreError():
            logging.getLogger("wardian").error("%s", error)
            return Refusal(503, "The store cannot be used. The server's log says why.")
    return Refusal(500, "Something went wrong. The server's log says what.")


def ok(data: Any = None, status: int = 200, **beside: Any) -> Response:
    return Response(_encode({"success": True, "data": data, **beside}), status, media_type="application/json")


def iso(time_ms: int | None) -> str | None:
    if time_ms is None:
        return None
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def frame(data: Any, number: int | None = None) -> bytes:
    """One server-sent event. JSON has no raw line breaks, so no text can end it early."""
    return (b"" if number is None else b"id: %d\n" % number) + b"data: " + _encode(data) + b"\n\n"


class Paced(Response):
    """Sent as fast as it is read, and dropped if it is not. Sent whole, it would stay in memory regardless."""

    def __init__(self, whole: Response, held: AbstractContextManager[None]) -> None:
        super().__init__(whole.body, whole.status_code)
        self.raw_headers, self._held = whole.raw_headers, held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._held, suppress(TimeoutError):
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            size = len(self.body)
            for at in range(0, size, SMALL):
                piece = {"body": self.body[at : at + SMALL], "more_body": at + SMALL < size}
                async with asyncio.timeout(SILENCE_SECONDS):
                    await send({"type": "http.response.body", **piece})


class EventStream(StreamingResponse):
    """`held` lasts for as long as it is open."""

    media_type = "text/event-stream"
    held: AbstractContextManager[None] = nullcontext()

    def __init__(self, content: AsyncGenerator[bytes, None], status_code: int = 200) -> None:
        super().__init__(content, status_code, {"X-Accel-Buffering": "no"})
        self._content = content

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Frames are sent from a task of their own: to wake this one is to resume every middleware above it."""
        with self.held:
            async with aclosing(self._content), asyncio.TaskGroup() as group:
                sending = group.create_task(self.stream_response(send))
                while (await receive())["type"] != "http.disconnect":  # It also comes once all has been sent.
                    pass
                sending.cancel()
