"""The connection to a Wardian server: where a key may go, signing in, and what is tried again."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2
import msgspec

from wardian.cli import show
from wardian.cli.options import new_file
from wardian.core.failures import Failure, UsageError
from wardian.core.values import encode

NOTICE_SECONDS, PATIENCE_SECONDS = 2, 60
SILENCE_SECONDS = 45
"""Three of the server's keep-alives."""


class Dropped(Failure):
    """It is worth another try."""


class Expired(UsageError):
    """The access token has."""


_ENDINGS: dict[str, type[Exception]] = {"SERVICE_UNAVAILABLE": Dropped, "RUN_STALLED": Failure}


def _address(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise UsageError("--server is an address such as https://example.org or http://127.0.0.1:3000, with no key.")
    loopback = url.host == "localhost"
    with suppress(ValueError):
        loopback = ip_address(url.host).is_loopback
    if url.scheme == "http" and not loopback:
        raise UsageError(
            f"Anyone on the way to {url.host} could read your key. Use https://, or a tunnel to 127.0.0.1."
        )
    return url


def segment(name: str) -> str:
    """An id as one step of a path, whatever it holds."""
    if not name or "/" in name or not name.isprintable():
        raise UsageError(f"{name!r} is no id.")
    return quote(name, safe="").replace(".", "%2E")


class Link:
    def __init__(self, address: str, home: Path) -> None:
        self.url = str(_address(address)).rstrip("/").removesuffix("/api/v1")
        self.tokens = home / "logins" / f"{sha256(self.url.encode()).hexdigest()[:32]}.json"
        self.key = os.environ.get("WARDIAN_API_KEY", "").strip()
        self._failing = 0.0
        if not (self.key.isascii() and self.key.isprintable()):
            raise UsageError("WARDIAN_API_KEY holds characters that no key has. Copy it again.")

    @cached_property
    def _http(self) -> httpx2.Client:
        """Nothing secret is sent until the other end has said what it is. A proxy would see plain http."""
        secure, timeout = self.url.startswith("https:"), httpx2.Timeout(600, connect=10)
        try:
            http = httpx2.Client(base_url=f"{self.url}/api/v1", trust_env=secure, timeout=timeout)
            status = self._data(http.get("/status", timeout=10))
        except (httpx2.RequestError, Dropped) as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            remedy = "SSL_CERT_FILE can name its authority." if untrusted else "Is `wardian serve` running there?"
            raise Failure(f"Cannot reach {self.url}: {error}. {remedy}") from error
        if not isinstance(status, dict) or status.get("service") != "wardian":
            raise UsageError(f"{self.url} is not a Wardian server. Check --server.")
        return http

    def _data(self, reply: httpx2.Response) -> Any:
        status = reply.status_code
        if 300 <= status < 400:
            target = show.one_line(reply.headers.get("location", "elsewhere"), 200)
            raise UsageError(f"{self.url} redirects to {target}, where no key follows. Give --server its own address.")
        if reply.is_success and reply.headers.get("content-type") == "application/octet-stream":
            return reply.read()
        body = None
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            body = msgspec.json.decode(reply.read())
        match body:
            case {"success": True, "data": data}:
                return data
            case {"success": False, "error": {"code": code, "message": str(message)}}:
                wait = reply.headers.get("retry-after", "")
                if code == "SERVICE_UNAVAILABLE" or (code == "RATE_LIMIT_EXCEEDED" and wait.isdecimal()):
                    raise Dropped(message, retry_after=int(wait) if wait.isdecimal() else 0)
                if status == 401:
                    kind = Expired if code == "AUTH_TOKEN_EXPIRED" else UsageError
                    raise kind(f"{self.url} did not let you in. {message} {self._remedy}")
                raise UsageError(message) if status < 500 and status != 429 else Failure(message)
        if status in (502, 503, 504):
            raise Dropped(f"a gateway answered {status}")
        if status == 413:
            raise UsageError(f"A proxy at {self.url} refused the request as too large. Its owner can allow 32 MB.")
        raise UsageError(f"{self.url} does not answer as a Wardian server does (HTTP {status}). Check --server.")

    @property
    def _remedy(self) -> str:
        return "Check WARDIAN_API_KEY." if self.key else f"Run `{show.program()} login`, or set WARDIAN_API_KEY."

    def keep(self, tokens: dict[str, Any]) -> None:
        for folder in self.tokens.parents[1], self.tokens.parent:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with new_file(str(self.tokens), force=True) as file:
            file.write(encode([tokens["accessToken"], tokens["refreshToken"]]))

    def _kept(self) -> tuple[str, str]:
        try:
            return msgspec.json.decode(self.tokens.read_bytes(), type=tuple[str, str])
        except (FileNotFoundError, msgspec.DecodeError):
            raise UsageError(f"There is no key for {self.url}. {self._remedy}") from None

    def _refresh(self, expired: str) -> None:
        """A refresh token works once, so two commands must not both spend it."""
        from filelock import FileLock

        with FileLock(self.tokens.with_suffix(".lock")):
            access, refresh = self._kept()
            if access == expired:
                self.keep(self.send("POST", "/auth/refresh", {"refreshToken": refresh}, signed=False))

    @contextmanager
    def _attempt(self, signed: bool = True) -> Iterator[dict[str, str]]:
        """Gives the credentials. What is worth another try is waited out and swallowed, until patience runs out."""
        token = (self.key or self._kept()[0]) if signed else ""
        try:
            yield {"Authorization": f"Bearer {token}"} if signed else {}
        except (httpx2.RequestError, Dropped, Expired) as error:
            self._failing = self._failing or time.monotonic()
            waited = time.monotonic() - self._failing
            pause = max(getattr(error, "retry_after", 0), min(0.1 + waited / 2, 5))
            if waited + pause > PATIENCE_SECONDS:
                lost = f"Gave up on {self.url}: {str(error).rstrip('.') or 'it fell silent'}."
                raise Failure(f"{lost} `{show.program()} runs list` shows how things stand.") from error
            if not isinstance(error, Expired):
                if waited < NOTICE_SECONDS <= waited + pause:
                    show.note(f"Waiting for {self.url}: {error}", fg="yellow")
                time.sleep(pause)
            elif self.key:
                raise
            else:
                self._refresh(token)

    def send(
        self, method: str, path: str, body: Any = None, /, key: str | None = "", signed: bool = True, **query: Any
    ) -> Any:
        """Every try carries the same Idempotency-Key, so the command counts once. One is made unless `key` is None."""
        http, self._failing = self._http, 0
        headers = {} if key is None else {"Idempotency-Key": key or os.urandom(16).hex()}
        if not isinstance(body, bytes | None):
            body, headers["Content-Type"] = encode(body), "application/json"
        params = {name: value for name, value in query.items() if value is not None}
        while True:
            with self._attempt(signed) as credentials:
                return self._data(
                    http.request(method, path, content=body, params=params, headers=headers | credentials)
                )

    def get(self, path: str, /, **query: Any) -> Any:
        return self.send("GET", path, key=None, **query)

    def stream(self, path: str, after: int) -> Iterator[dict[str, Any]]:
        """Its events, for as long as they are read. An empty one marks each new connection."""
        http, self._failing = self._http, 0
        while True:
            with self._attempt() as credentials:
                headers = credentials | {"Last-Event-ID": str(after)}
                with http.stream("GET", path, headers=headers, timeout=SILENCE_SECONDS) as reply:
                    if not reply.headers.get("content-type", "").startswith("text/event-stream"):
                        self._data(reply)
                        raise UsageError(f"{self.url} sent no stream. Is it the same version of Wardian?")
                    self._failing = 0
                    yield {}
                    for event in httpx2.EventSource(reply, max_event_size=None):
                        if (data := msgspec.json.decode(event.data))["type"] == "error":
                            raise _ENDINGS.get(data["code"], UsageError)(data["error"])
                        after = int(event.id or after)
                        yield data
                raise Dropped("it closed the stream")
