"""The serving cache: a request that is exactly like an earlier one gets that one's reply."""

import asyncio
import os
from collections.abc import Sequence
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from wardian.cache.guard import Guard
from wardian.cache.policy import Serving, Shelf
from wardian.cache.stores import Key
from wardian.core.events import Served
from wardian.core.messages import Message
from wardian.models.catalog import PROVIDERS, address
from wardian.models.model import Model, OnDelta, Prompt, Reply

_encode = msgspec.json.Encoder().encode


def place_of(model: str) -> str:
    """The same name means another model at another address."""
    provider = PROVIDERS.get(model.partition(":")[0])
    return address(provider, os.environ)[1] if provider else ""


class ServingCache:
    """For one conversation. Each message is hashed once, so a key costs the same however long the history is."""

    def __init__(self, guard: Guard, policy: Serving, session: str) -> None:
        self._guard, self._policy = guard, policy
        self._shelf = Shelf(policy.ttl_ms, policy.sqlite_max_entries, policy.max_bytes)
        self._scope = session if policy.scope_requirement == "session" else ""
        self._head: tuple[object, bytes] = None, b""
        self._messages: Sequence[Message] = ()
        self._count, self._history = 0, sha256()

    def _key(self, model: str, prompt: Prompt) -> Key:
        # Everything but the history and the patience, so that a new field of a prompt cannot be forgotten here.
        head = model, replace(prompt, messages=(), inactivity_ms=0)
        if head != self._head[0]:
            self._head = head, sha256(_encode((head, place_of(model), self._scope))).digest()
        if prompt.messages is not self._messages:
            self._messages, self._count, self._history = prompt.messages, 0, sha256()
        for message in prompt.messages[self._count :]:
            self._history.update(_encode(message))
        self._count = len(prompt.messages)
        return Key(prompt.user, "llm", sha256(self._head[1] + self._history.digest()).hexdigest())

    async def reply(self, model: Model, prompt: Prompt, on_delta: OnDelta) -> tuple[Reply, Served]:
        key, flights = self._key(model.name, prompt), self._guard.flights
        shares = self._policy.singleflight and self._policy.mode == "readwrite"
        while shares and (flight := flights.get(key)):
            await asyncio.wait([flight])
            if flight.cancelled():  # Its run was stopped, which is nothing to this one: somebody takes its place.
                continue
            if reply := flight.result():
                return _streamed(reply, on_delta), "hit"
            shares = False  # It failed. If those who waited now went in turn, the last would wait for them all.
        if not shares:
            return await self._fetch(key, model, prompt, on_delta)
        flight = flights[key] = asyncio.get_running_loop().create_future()
        try:
            reply, served = await self._fetch(key, model, prompt, on_delta)
            flight.set_result(_is_whole(reply) and reply)
            return reply, served
        except Exception:
            flight.set_result(None)
            raise
        finally:
            del flights[key]
            flight.cancel()

    async def _fetch(self, key: Key, model: Model, prompt: Prompt, on_delta: OnDelta) -> tuple[Reply, Served]:
        guard, policy = self._guard, self._policy
        if policy.mode != "write" and (reply := await guard.get(key, self._shelf, Reply)):
            return _streamed(reply, on_delta), "hit"
        reply = await model.reply(prompt, on_delta)
        keeps = policy.mode != "read" and _is_whole(reply)
        if keeps and await guard.put(key, reply, self._shelf, policy.max_entry_bytes):
            return reply, "write"
        return reply, "bypass" if guard.failures else "miss"


def _is_whole(reply: Reply) -> bool:
    """A reply that went wrong may go right next time."""
    message = reply.message
    said = bool(message.text.strip() or message.calls)
    return said and not reply.truncated and not any(call.problem for call in message.calls)


def _streamed(reply: Reply, on_delta: OnDelta) -> Reply:
    for thought in reply.message.reasoning:
        if thought.text:
            on_delta("reasoning", thought.text)
    if reply.message.text:
        on_delta("text", reply.message.text)
    return reply
