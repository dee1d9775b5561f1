"""A model behind HTTP: one streamed request for each reply."""

import asyncio
import io
import json
import os
import re
import ssl
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import aiohttp
import msgspec
from yarl import URL

from wardian.core.compaction import parts
from wardian.core.failures import Failure, suggest
from wardian.core.messages import Message
from wardian.models.abilities import Abilities, stated
from wardian.models.draft import Draft
from wardian.models.endpoint import Endpoint, tls_context
from wardian.models.errors import classify, error_in, read_error, retry_after
from wardian.models.model import OnDelta, Prompt, Reply
from wardian.models.ollama import OllamaChat
from wardian.models.sse import Event, EventParser
from wardian.models.wire import Reader, RequestEncoder, Wire

CONNECT_SECONDS = 30
DRAIN_SECONDS = 1
MAX_ERROR_BODY = 64 * 1024
MAX_QUOTE = 400
MAX_MESSAGE = 800
LIST_SECONDS = 15

NO_SUCH_MODEL = re.compile(r"answered 404: .*\bmodel|not a valid model|model .*not found", re.IGNORECASE)
ABOUT_IMAGES = re.compile(r"image|\bvision|multi-?modal", re.IGNORECASE)
WORD = re.compile(r"[^\W_]+")


T = TypeVar("T")


class _Shown(msgspec.Struct):
    capabilities: list[str] | None = None


class _Page(msgspec.Struct):
    data: list[dict[str, Any]] | None = None
    models: list[dict[str, Any]] | None = None
    has_more: bool | None = None
    last_id: str | None = None


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0  # Gemini leaves out a zero.


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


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


class RemoteModel:
    def __init__(self, wire: Wire, endpoint: Endpoint, pool: Pool) -> None:
        self.name = wire.name
        self._wire, self._endpoint, self._pool = wire, endpoint, pool
        # Questions on the side list no tools, and must not displace the conversation's encoded history.
        self._conversation, self._aside = (RequestEncoder(wire, endpoint.for_user, endpoint.mark) for _ in range(2))
        self._sees = None if isinstance(wire, OllamaChat) else True
        self._counted: tuple[Sequence[Message], int, int] = (), 0, 0
        self._url = endpoint.url(wire.path)
        self._headers = {"Content-Type": "application/json", "User-Agent": "wardian"}
        self._headers |= wire.headers(endpoint.key) | endpoint.login()
        self._tls = pool.tls if any(url and url.scheme == "https" for url in (self._url, endpoint.proxy)) else True

    async def reply(self, prompt: Prompt, on_delta: OnDelta) -> Reply:
        encoder = self._conversation if prompt.tools else self._aside
        try:
            return await self._attempt(encoder, prompt, on_delta)
        except Failure as error:
            failure = error
        said = str(failure).rpartition(". ")[0]  # Without our remedy.
        unnamed = re.sub(rf"\b{re.escape(self._model)}(?!\w)", "", said)  # A name may itself speak of images.
        if encoder.first_image is not None and failure.category != "rate_limit" and ABOUT_IMAGES.search(unnamed):
            if encoder.drop_earlier_images():  # Or one image would fail every later turn.
                return await self.reply(prompt, on_delta)
            raise Failure(f"{said}. Use a model that sees images, or go on without this one.", "validation")
        if NO_SUCH_MODEL.search(said):
            with suppress(Failure):
                if (known := await self.served()) and self._model not in known:
                    failure = Failure(f"{failure} {suggest(self._model, known)}", failure.category)
        raise failure

    @property
    def _model(self) -> str:
        return self.name.partition(":")[2]

    async def _attempt(self, encoder: RequestEncoder, prompt: Prompt, on_delta: OnDelta) -> Reply:
        draft, patience = Draft(on_delta), self._endpoint.patience or prompt.inactivity_ms / 1000
        body, prefix, failure = encoder.body(prompt), encoder.prefix(), None
        try:
            if encoder.first_image is not None and not await self._may_see():
                raise Failure(f"{self.name} cannot see images. Use another.", "validation")
            await self._exchange(body, draft, patience)
        except Failure as error:
            failure = error
        except (aiohttp.ClientError, TimeoutError) as error:
            if not draft.complete:  # Otherwise, at most the token counts were lost.
                failure = self._network_failure(error, patience)
        if failure:
            raise self._clean(failure)
        if draft.may_drop_history and 0 < (read := draft.usage.input_tokens) < (words := self._words(prompt)) * 0.9:
            remedy = self._endpoint.larger_window or "raise OLLAMA_CONTEXT_LENGTH on the server"
            raise Failure(
                f"{self.name} read only {read:,} tokens of a prompt of {words:,} words and dropped the rest. "
                f"Start a new session, or {remedy}.",
                "context_overflow",
            )
        return draft.finish(self.name, prefix)

    async def _may_see(self) -> bool:
        """Other servers refuse an image that the model cannot see. Ollama answers as if there were none."""
        if self._sees is None:
            async with asyncio.timeout(LIST_SECONDS):
                self._sees = (await self._shown(self._model)).get("vision", True)
        return self._sees

    async def _shown(self, model: str) -> Abilities:
        can = (await self._fetch(self._endpoint.url("api/show"), _Shown, {"model": model})).capabilities
        return {} if can is None else {"vision": "vision" in can, "reasoning": "thinking" in can}

    def _clean(self, failure: Failure) -> Failure:
        """Raise this outside the handler, so that it has no cause: aiohttp's errors hold the request's headers."""
        message = self._endpoint.quote(str(failure), MAX_MESSAGE)
        return Failure(message, failure.category, retry_after=failure.retry_after)

    def _words(self, prompt: Prompt) -> int:
        """A word takes at least a token, whatever the tokeniser. Each message is counted once."""
        _, count, words = self._counted if self._counted[0] is prompt.messages else ((), 0, 0)
        words += sum(len(WORD.findall(part)) for message in prompt.messages[count:] for part in parts(message))
        self._counted = prompt.messages, len(prompt.messages), words
        return words + len(WORD.findall(prompt.system))

    async def served(self) -> dict[str, Abilities]:
        """The models that the server lists, by name."""
        return await self._within(LIST_SECONDS, self._pages())

    async def embed(self, path: str, texts: Sequence[str]) -> list[list[float]]:
        question = {"model": self.name.partition(":")[2], "input": texts}
        reply = await self._within(30, self._fetch(self._endpoint.url(path), _Embeddings, question))
        return [each.embedding for each in sorted(reply.data, key=lambda each: each.index)]

    async def _within(self, seconds: float, work: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await work
        except Failure as error:
            failure = error
        except (aiohttp.ClientError, TimeoutError) as error:
            failure = self._network_failure(error, seconds)
        raise self._clean(failure)

    async def described(self) -> dict[str, Abilities]:
        """Ollama and llama.cpp tell what a model can do only when asked. Without an answer, the list still stands."""
        models = await self.served()
        with suppress(Failure, aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(LIST_SECONDS):
                for name in models if isinstance(self._wire, OllamaChat) else ():
                    with suppress(Failure):
                        models[name] = await self._shown(name)
                if self.name.startswith("llamacpp:") and len(models) == 1:
                    models[min(models)] |= stated(await self._fetch(self._endpoint.url("props"), dict[str, Any]))
        return models

    async def _pages(self) -> dict[str, Abilities]:
        models: dict[str, Abilities] = {}
        url = self._endpoint.url(self._endpoint.listing)
        while True:
            page = await self._fetch(url, _Page)
            before = len(models)
            for each in page.data or page.models or ():
                # Gemini puts a folder before each name.
                models[str(each.get("id") or each.get("name") or "").removeprefix("models/")] = stated(each)
            if not (len(models) > before and page.has_more and page.last_id):
                return {name: models[name] for name in sorted(models) if name and name.isprintable()}
            url = url.update_query(after_id=page.last_id)

    async def _fetch(self, url: URL, shape: type[T], question: object = None) -> T:
        async with await self._request(url, msgspec.json.encode(question) if question else None) as response:
            if response.status >= 300:
                raise await self._rejection(response)
            body = await response.read()
        try:
            return msgspec.json.decode(body, type=shape)
        except (msgspec.DecodeError, UnicodeError):
            raise self._foreign(body[:MAX_ERROR_BODY].decode(errors="replace")) from None

    async def _send(self, body: bytes) -> aiohttp.ClientResponse:
        try:
            return await self._request(self._url, body)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
            # A kept connection can close just as it is used again. llama.cpp's do after most streams.
            return await self._request(self._url, body)

    def _request(self, url: URL, body: bytes | None) -> Awaitable[aiohttp.ClientResponse]:
        return self._pool.session.request(
            "POST" if body else "GET",
            url,
            data=io.BytesIO(body) if body else None,  # aiohttp warns of a large body given as bytes.
            headers=self._headers,
            proxy=self._endpoint.proxy,
            ssl=self._tls,
            allow_redirects=False,
        )

    async def _exchange(self, body: bytes, draft: Draft, patience: float) -> None:
        now = asyncio.get_running_loop().time
        async with asyncio.timeout(patience) as silence, await self._send(body) as response:
            if response.status >= 300:
                raise await self._rejection(response)
            parser, reader = EventParser(json_lines=isinstance(self._wire, OllamaChat)), self._wire.reader(draft)
            while not draft.closed:
                chunk = await response.content.readany()
                for event in parser.feed(chunk):
                    self._take(event, reader, draft)
                if not chunk:
                    break
                if not response.content.is_eof():
                    silence.reschedule(now() + (DRAIN_SECONDS if draft.closed else patience))
            if not draft.complete:
                raise self._incomplete()
            # A connection is used again only if its response was read to the end.
            while await response.content.readany():
                pass

    def _take(self, event: Event, reader: Reader, draft: Draft) -> None:
        if draft.closed or event.text == "[DONE]":
            draft.complete = draft.closed = True
            return
        if event.kind == "error":
            raise self._server_failure(event.text, None, {})
        try:
            # msgspec's own decoder refuses half a surrogate pair, which a delta may well end with.
            data = json.loads(event.text)
        except (ValueError, RecursionError):
            cut = event.kind == "data" or event.text.lstrip().startswith("{")
            raise (self._incomplete() if cut else self._foreign(event.text)) from None
        if not isinstance(data, dict):
            raise self._foreign(event.text)
        if error_in(data) or "error" in (data.get("object"), data.get("type")):
            raise self._server_failure(event.text, None, {})
        try:
            (reader.whole if event.kind == "body" else reader.event)(data)
        except msgspec.ValidationError:
            raise self._foreign(event.text) from None
        if event.kind == "body" and not draft.complete:
            raise self._foreign(event.text)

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
        return self._server_failure(body.decode(errors="replace"), response.status, response.headers)

    def _server_failure(self, body: str, status: int | None, headers: Mapping[str, str]) -> Failure:
        words, implied_status = read_error(body)
        category, remedy = classify(status or implied_status, body, headers)
        words = self._endpoint.quote(words, MAX_QUOTE).rstrip(".") or "no reason was given"
        what = f"answered {status}" if status else "reported an error"
        window = self._endpoint.larger_window or "use a model with a larger context window"
        remedy = remedy.format(key=self._endpoint.key_variable, url=self._endpoint.url_variable, window=window)
        return Failure(f"{self.name} {what}: {words}. {remedy}", category, retry_after=retry_after(headers))

    def _incomplete(self) -> Failure:
        return Failure(f"The reply from {self._endpoint} broke off before its end. Try again.", "transient_dependency")

    def _foreign(self, body: str) -> Failure:
        words = self._endpoint.quote(read_error(body)[0], 200)
        return Failure(
            f"{self._endpoint} did not send a model's reply: {words}. Check {self._endpoint.url_variable}.",
            "permanent_dependency",
        )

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
                return self._incomplete()
