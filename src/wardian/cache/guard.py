"""A store as the caches see it: one that fails is passed by, and what has been damaged in it is not there."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from zlib import crc32

import msgspec

from wardian.cache.policy import Policy, Shelf
from wardian.cache.stores import STORES, Key
from wardian.core.failures import Failure

T = TypeVar("T")


class CacheFailure(Failure):
    """Raised only in strict mode."""


def _seal(key: Key, body: bytes) -> bytes:
    """It covers the key too, so an entry under another's name is a damaged one."""
    return crc32(body, crc32("\0".join(key).encode())).to_bytes(4)


class Guard:
    """`flights` are the answers that somebody is fetching now, for others to wait on."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.store = STORES[policy.store](policy)
        self.flights: dict[Key, asyncio.Future[Any]] = {}
        self.failures = 0
        self._rests_until = 0.0

    async def get(self, key: Key, shelf: Shelf, shape: type[T]) -> T | None:
        data = await self._try(self.store.get, key, shelf) if shelf.ttl_ms else None
        if data is None:
            return None
        try:
            if data[:4] == _seal(key, body := data[4:]):
                return msgspec.msgpack.decode(body, type=shape)
        except (msgspec.DecodeError, RecursionError):
            pass
        await self._try(self.store.delete, key)
        return None

    async def put(self, key: Key, value: object, shelf: Shelf, most_bytes: int) -> bool:
        body = msgspec.msgpack.encode(value)
        if len(body) > most_bytes or not shelf.ttl_ms:
            return False
        await self._try(self.store.put, key, _seal(key, body) + body, shelf)
        return not self.failures

    async def _try(self, operation: Callable[..., Awaitable[T]], *arguments: Any) -> T | None:
        policy = self.policy
        if policy.failure_mode == "bypass" and time.monotonic() < self._rests_until:
            return None
        try:
            result = await operation(*arguments)
        except Exception as error:
            if policy.failure_mode == "strict":
                message = f"{self.trouble(error)}, or set its FAILURE_MODE to bypass."
                raise CacheFailure(message, "permanent_dependency") from None
            if not self.failures:
                logging.getLogger("wardian.cache").warning("%s. Going on without it.", self.trouble(error))
            self.failures += 1
            if self.failures >= policy.circuit_failure_threshold:
                self._rests_until = time.monotonic() + policy.circuit_reset_timeout_ms / 1000
            return None
        self.failures = 0
        return result

    def trouble(self, error: Exception) -> str:
        reason = str(error).rstrip(".") or "it did not answer in time"
        if self.policy.store == "redis":
            return f"The cache in Redis failed: {reason}. Check the server and REDIS_URL"
        return f"The cache {self.policy.sqlite_path} failed: {reason}. Check the file (a cache can be deleted)"
