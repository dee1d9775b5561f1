"""The WorkCache: results of work, each under a hash of everything that it depends on."""

import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from wardian.cache.guard import Guard
from wardian.cache.policy import Tree, Work
from wardian.cache.stores import Key
from wardian.core.events import WorkReused

T = TypeVar("T")


class Block(Struct, Generic[T], frozen=True, array_like=True):
    """`source` is the run that did the work, if one did, and `ms` how long it took."""

    value: T
    source: str
    ms: int


def hit_on(key: Key, block: Block[Any]) -> WorkReused:
    return WorkReused(key.group, key.digest[:16], block.source, block.ms)


def since(began: float) -> int:
    return round((time.monotonic() - began) * 1000)


class WorkCache:
    """One user's view of it. `run` is noted as the source of what is put in."""

    def __init__(self, guard: Guard, policy: Work, user: str, session: str, run: str) -> None:
        self.policy, self._guard, self._user, self._run = policy, guard, user, run
        self._scope = session if policy.scope_requirement == "session" else ""
        self._shelves: dict[Any, Any] = dict(policy.trees)

    @property
    def installation(self) -> bytes:
        """A part of the key of whatever Wardian's own code works out, if the store outlasts the process."""
        return b"" if self.policy.store == "memory" else _installation()

    def key(self, tree: Tree, parts: object) -> Key:
        return Key(self._user, tree, sha256(msgspec.msgpack.encode((self._scope, parts))).hexdigest())

    async def get(self, key: Key, shape: type[T]) -> Block[T] | None:
        return await self._guard.get(key, self._shelves[key.group], Block[shape])  # type: ignore[valid-type]

    async def put(self, key: Key, value: object, ms: int) -> None:
        await self._guard.put(key, Block(value, self._run, ms), self._shelves[key.group], self.policy.max_block_bytes)

    async def reuse(
        self,
        tree: Tree,
        parts: object,
        produce: Callable[[], Awaitable[bytes]],
        keep: Callable[[bytes], bool] = lambda _: True,
    ) -> tuple[bytes, WorkReused | None]:
        """What `produce` gives, or gave before for the same `parts`; and in that case the event that says so."""
        key = self.key(tree, (parts, self.installation))
        if block := await self.get(key, bytes):
            return block.value, hit_on(key, block)
        began = time.monotonic()
        value = await produce()
        if len(value) <= self.policy.max_block_bytes and keep(value):
            await self.put(key, value, since(began))
        return value, None


class NoWorkCache:
    """Stands in when it is off."""

    async def reuse(
        self, tree: Tree, parts: object, produce: Callable[[], Awaitable[bytes]], keep: object = None
    ) -> tuple[bytes, WorkReused | None]:
        return await produce(), None


@cache
def _installation() -> bytes:
    """Changes with Wardian's code or a library's version, and is the same on machines that have the same."""
    libraries = sorted(name for name in os.listdir(Path(msgspec.__file__).parents[1]) if name.endswith(".dist-info"))
    digest = sha256(os.fsencode(" ".join(libraries)))
    for folder, folders, names in os.walk(Path(__file__).parents[1]):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(names):
            with suppress(OSError), open(f"{folder}/{name}", "rb", buffering=0) as file:
                digest.update(os.fsencode(name) + file.read())
    return digest.digest()
