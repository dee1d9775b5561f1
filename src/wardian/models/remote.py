"""A model behind HTTP: one streamed request for each reply."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from yarl import URL

from wardian.core.compaction import parts
from wardian.core.failures import Failure, suggest
from wardian.core.messages import Message
from wardian.models.abilities import Abilities, stated
from wardian.models.assembly import Assembly
from wardian.models.client import LOST, Client, Pool
from wardian.models.draft import Draft
from wardian.models.endpoint import Endpoint
from wardian.models.model import OnDelta, Prompt, Reply
from wardian.models.ollama import OllamaChat
from wardian.models.wire import RequestEncoder, Wire

DRAIN_SECONDS = 1
LEEWAY = 1.01
"""On the limit to silence, so that its timer is not set again for every token."""
LIST_SECONDS = 15

NO_SUCH_MODEL = re.compile(r"answered 404: .*\bmodel|not a valid model|model .*not found", re.IGNORECASE)
ABOUT_IMAGES = re.compile(r"image|\bvision|multi-?modal", re.IGNORECASE)
WORD = re.compile(r"[^\W_]+")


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


class RemoteModel:
    def __init__(self, wire: Wire, endpoint: Endpoint, pool: Pool) -> None:
        self.name, self._model = wire.name, wire.name.partition(":")[2]
        self._wire, self._endpoint, self._client = wire, endpoint, Client(wire, endpoint, pool)
        # Questions on the side list no tools, and must not displace the conversation's encoded history.
        self._conversation, self._aside = (RequestEncoder(wire, endpoint.for_user, endpoint.mark) for _ in range(2))
        self._sees = None if isinstance(wire, OllamaChat) else True
        self._counted: tuple[Sequence[Message], int, int] = (), 0, 0

    @cached_property
    def _url(self) -> URL:
        return self._endpoint.url(self._wire.path)

    async def reply(self, prompt: Prompt, on_delta: OnDelta) -> Reply:
        encoder = self._conversation if prompt.tools else self._aside
        try:
            return await self._attempt(encoder, prompt, on_delta)
        except Failure as failure:
            said = str(failure).rpartition(". ")[0]  # Without our remedy.
            unnamed = re.sub(rf"\b{re.escape(self._model)}(?!\w)", "", said)  # A name may itself speak of images.
            if encoder.first_image is not None and failure.category != "rate_limit" and ABOUT_IMAGES.search(unnamed):
                if encoder.drop_earlier_images():  # Or one image would fail every later turn.
                    return await self.reply(prompt, on_delta)
                raise Failure(
                    f"{said}. Use a model that sees images, or go on without this one.", "validation"
                ) from None
            if NO_SUCH_MODEL.search(said) and (nearest := await self._nearest()):
                raise Failure(f"{failure} {nearest}", failure.category) from None
            raise

    async def _nearest(self) -> str:
        with suppress(Failure):
            if (known := await self.served()) and self._model not in known:
                return suggest(self._model, known)
        return ""

    async def _attempt(self, encoder: RequestEncoder, prompt: Prompt, on_delta: OnDelta) -> Reply:
        draft, patience = Draft(on_delta), self._endpoint.patience or prompt.inactivity_ms / 1000
        body, prefix = encoder.body(prompt), encoder.prefix()
        if encoder.first_image is not None and not await self._may_see():
            raise Failure(f"{self.name} cannot see images. Use another.", "validation")
        await self._client.explained(self._exchange(body, draft, patience), patience)
        if draft.may_drop_history and 0 < (read := draft.usage.input_tokens) < (words := self._words(prompt)) * 0.9:
            remedy = self._endpoint.larger_window or "raise OLLAMA_CONTEXT_LENGTH on the server"
            raise Failure(
                f"{self.name} read only {read:,} tokens of a prompt of {words:,} words and dropped the rest. "
                f"Start a new session, or {remedy}.",
                "context_overflow",
            )
        return draft.finish(self.name, prefix)

    async def _exchange(self, body: bytes, draft: Draft, patience: float) -> None:
        now, assembly = asyncio.get_running_loop().time, Assembly(self._wire, self._endpoint, draft)
        try:
            async with (
                asyncio.timeout(patience * LEEWAY) as silence,
                await self._client.send(self._url, body) as response,
            ):
                while not draft.closed:
                    assembly.feed(chunk := await response.content.readany())
                    if not chunk:
                        break
                    if draft.closed and not response.content.is_eof():
                        silence.reschedule(now() + DRAIN_SECONDS)
                    elif now() + patience > (silence.when() or 0):
                        silence.reschedule(now() + patience * LEEWAY)
                # A connection is used again only if its response was read to the end.
                while await response.content.readany():
                    pass
        except LOST:
            if not draft.complete:  # Otherwise, at most the token counts were lost.
                raise

    async def _may_see(self) -> bool:
        """Other servers refuse an image that the model cannot see. Ollama answers as if there were none."""
        if self._sees is None:
            self._sees = (await self._client.within(LIST_SECONDS, self._shown(self._model))).get("vision", True)
        return self._sees

    async def _shown(self, model: str) -> Abilities:
        can = (await self._client.fetch(self._endpoint.url("api/show"), _Shown, {"model": model})).capabilities
        return {} if can is None else {"vision": "vision" in can, "reasoning": "thinking" in can}

    def _words(self, prompt: Prompt) -> int:
        """A word takes at least a token, whatever the tokeniser. Each message is counted once."""
        _, count, words = self._counted if self._counted[0] is prompt.messages else ((), 0, 0)
        words += sum(len(WORD.findall(part)) for message in prompt.messages[count:] for part in parts(message))
        self._counted = prompt.messages, len(prompt.messages), words
        return words + len(WORD.findall(prompt.system))

    async def served(self) -> dict[str, Abilities]:
        """The models that the server lists, by name."""
        return await self._client.within(LIST_SECONDS, self._pages())

    async def embed(self, path: str, texts: Sequence[str]) -> list[list[float]]:
        question = {"model": self._model, "input": texts}
        reply = await self._client.within(30, self._client.fetch(self._endpoint.url(path), _Embeddings, question))
        return [each.embedding for each in sorted(reply.data, key=lambda each: each.index)]

    async def described(self) -> dict[str, Abilities]:
        """Ollama and llama.cpp tell what a model can do only when asked. Without an answer, the list still stands."""
        models = await self.served()
        with suppress(Failure, *LOST):
            async with asyncio.timeout(LIST_SECONDS):
                for name in models if isinstance(self._wire, OllamaChat) else ():
                    with suppress(Failure):
                        models[name] = await self._shown(name)
                if self.name.startswith("llamacpp:") and len(models) == 1:
                    models[min(models)] |= stated(await self._client.fetch(self._endpoint.url("props"), dict[str, Any]))
        return models

    async def _pages(self) -> dict[str, Abilities]:
        models: dict[str, Abilities] = {}
        url = self._endpoint.url(self._endpoint.listing)
        while True:
            page = await self._client.fetch(url, _Page)
            before = len(models)
            for each in page.data or page.models or ():
                # Gemini puts a folder before each name.
                models[str(each.get("id") or each.get("name") or "").removeprefix("models/")] = stated(each)
            if not (len(models) > before and page.has_more and page.last_id):
                return {name: models[name] for name in sorted(models) if name and name.isprintable()}
            url = url.update_query(after_id=page.last_id)
