"""HTTP to a provider, and what to tell a person when it fails."""

import asyncio
import io
import os
import ssl
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import aiohttp
import msgspec
from yarl import URL

from wardian.core.failures import Category, Failure
from wardian.models.endpoint import MAX_QUOTE, Endpoint, tls_context
from wardian.models.errors import classify
from wardian.models.wire import Wire

CONNECT_SECONDS = 30
MAX_ERROR_BODY = 64 * 1024
MAX_MESSAGE = 800
LARGE_BODY = 1 << 20
"""aiohttp warns of more than this as bytes. A file costs it another task."""
LOST = (aiohttp.ClientError, TimeoutError)

T = TypeVar("T")


class Pool:
    """The connections that every model on one event loop shares."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._session: aiohttp.ClientSession | None = None

    @cached_property
    def tls(self) -> ssl.SSLContext:
        return tls_context(self._env)

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS),
            )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class Client:
    def __init__(self, wire: Wire, endpoint: Endpoint, pool: Pool) -> None:
        self._name, self._endpoint, self._pool = wire.name, endpoint, pool
        self._headers = {"Content-Type": "application/json", "User-Agent": "wardian"}
        self._headers |= wire.headers(endpoint.key) | endpoint.login()
        self._tls = pool.tls if any(url and url.scheme == "https" for url in (endpoint.base, endpoint.proxy)) else True

    async def explained(self, work: Awaitable[T], patience: float) -> T:
        """Turns what goes wrong into a failure that is fit for the log."""
        try:
            return await work
        except (Failure, *LOST) as error:
            # A variable that held the error would make a cycle with its traceback, which holds the conversation.
            message, category, retry_after = self._facts(error, patience)
        # Outside the handler, so that it has no cause: aiohttp's errors hold the request's headers.
        raise Failure(message, category, retry_after=retry_after)

    def _facts(self, error: Exception, patience: float) -> tuple[str, Category, float]:
        failure = error if isinstance(error, Failure) else self._network_failure(error, patience)
        return self._endpoint.quote(str(failure), MAX_MESSAGE), failure.category, failure.retry_after

    async def within(self, seconds: float, work: Awaitable[T]) -> T:
        return await self.explained(asyncio.wait_for(work, seconds), seconds)

    async def fetch(self, url: URL, shape: type[T], question: object = None) -> T:
        async with await self.send(url, msgspec.json.encode(question) if question else None) as response:
            body = await response.read()
        try:
            return msgspec.json.decode(body, type=shape)
        except (ValueError, RecursionError):
            raise self._endpoint.foreign(body[:MAX_ERROR_BODY].decode(errors="replace")) from None

    async def send(self, url: URL, body: bytes | None) -> aiohttp.ClientResponse:
        """Returns a successful response, before its body has been read."""
        try:
            response = await self._request(url, body)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
            # A kept connection can close just as it is used again. llama.cpp's do after most streams.
            response = await self._request(url, body)
        if response.status >= 300:
            async with response:
                raise await self._rejection(response)
        return response

    def _request(self, url: URL, body: bytes | None) -> Awaitable[aiohttp.ClientResponse]:
        return self._pool.session.request(
            "POST" if body else "GET",
            url,
            data=io.BytesIO(body) if body and len(body) > LARGE_BODY else body,
            headers=self._headers,
            proxy=self._endpoint.proxy,
            ssl=self._tls,
            allow_redirects=False,
        )

    async def _rejection(self, response: aiohttp.ClientResponse) -> Failure:
        if response.status < 400:
            target = self._endpoint.quote(response.headers.get("Location", "").partition("?")[0], MAX_QUOTE)
            return Failure(
                f"{self._endpoint} redirects to {target}, and keys do not follow redirects. "
                f"Set {self._endpoint.url_variable} to the final address.",
                "permanent_dependency",
            )
        body = b""
        with suppress(aiohttp.ClientError):
            while len(body) < MAX_ERROR_BODY and (chunk := await response.content.readany()):
                body += chunk
        return self._endpoint.refusal(self._name, body.decode(errors="replace"), response.status, response.headers)

    def _network_failure(self, error: Exception, patience: float) -> Failure:
        where, variable = self._endpoint, self._endpoint.url_variable
        match error:
            case aiohttp.ClientConnectorCertificateError():
                reason = getattr(error.certificate_error, "verify_message", error.certificate_error)
                return Failure(
                    f"The certificate of {where} is not trusted: {reason}. "
                    "Add its authority to the system's certificates, or name it in SSL_CERT_FILE.",
                    "permanent_dependency",
                )
            case aiohttp.ClientSSLError():
                return Failure(
                    f"TLS with {where} failed. Check the scheme and port in {variable}.", "permanent_dependency"
                )
            case aiohttp.ClientHttpProxyError(status=status):
                return Failure(
                    f"Cannot reach {where}: the proxy answered {status}. Check HTTPS_PROXY and NO_PROXY.",
                    classify(status, "", {})[0],
                )
            case aiohttp.ClientConnectorError(os_error=cause):
                known = cause.errno and cause.errno > 0 and not isinstance(error, aiohttp.ClientConnectorDNSError)
                reason = os.strerror(cause.errno or 0) if known else cause.strerror or "the connection failed"
                return Failure(
                    f"Cannot reach {where}: {reason}. Check the network and {variable}.", "transient_dependency"
                )
            case aiohttp.ConnectionTimeoutError():
                return Failure(
                    f"Cannot reach {where} in {CONNECT_SECONDS} s. Check the network and {variable}.", "timeout"
                )
            case TimeoutError():
                limit = where.patience_variable if where.patience else "--send-timeout"
                return Failure(f"{where} sent nothing for {patience:g} s. Try again, or raise {limit}.", "timeout")
            case aiohttp.ClientResponseError():
                return Failure(f"{where} does not speak HTTP. Check {variable}.", "permanent_dependency")
            case _:
                return self._endpoint.broke_off()
