"""What the store asks of a database. SQL has `?` placeholders, and a transaction belongs to the task that began it."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from hashlib import sha256
from typing import Any, Literal
from zlib import crc32

from wardian.core.failures import StoreError
from wardian.store.location import Location
from wardian.store.schema import FORMAT


class Damaged(StoreError):
    """Something is missing from the store, or is not as it was written."""


def indexable(name: str) -> str:
    """PostgreSQL cannot index a value of a few KB."""
    return name if len(name) <= 250 else sha256(name.encode()).hexdigest()


class Database(ABC):
    dialect: Literal["sqlite", "postgresql"]

    def __init__(self, path: Location) -> None:
        self.path = path
        self.name = f"{os.getpid()}-{os.urandom(6).hex()}"
        self._transactions: dict[asyncio.Task[Any] | None, set[int]] = {}
        self._watchers: dict[int, set[asyncio.Event]] = {}

    def damaged(self, what: str) -> Damaged:
        return Damaged(f"The store {self.path} is damaged: {what}. Run `wardian store verify`.")

    def _known(self, version: int) -> int:
        if version > FORMAT:
            raise StoreError(
                f"The store {self.path} has format {version}, newer than this Wardian's {FORMAT}. Upgrade Wardian."
            )
        return version

    @abstractmethod
    async def rows(self, sql: str, *values: Any) -> list[Any]: ...

    @abstractmethod
    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """All or none. In a transaction it may be put off until the next `rows` or the commit, and fail there."""

    @abstractmethod
    async def require(self, sql: str, *values: Any, otherwise: Exception) -> None:
        """Fail the transaction unless this UPDATE finds a row. It may be put off, like `many`."""

    @abstractmethod
    async def lock(self, name: str, *, shared: bool = False) -> None:
        """Transactions that lock one name take turns, and each sees what the one before committed."""

    @asynccontextmanager
    async def transaction(self, *, sync: bool = False) -> AsyncIterator[None]:
        """Every commit survives a killed process. With `sync`, it and all before it survive a power cut too."""
        task = asyncio.current_task()
        if task in self._transactions:
            assert not sync, "Only the outermost transaction commits."
            yield
            return
        topics = self._transactions[task] = set()
        try:
            async with self._transaction():
                yield
        finally:
            del self._transactions[task]
            self._tell(topics)  # Even after an error, since the commit may have gone through.
        if sync:
            await self.sync()

    @abstractmethod
    def _transaction(self) -> AbstractAsyncContextManager[None]: ...

    @abstractmethod
    def snapshot(self) -> AbstractAsyncContextManager[None]:
        """Reads inside it see one moment, whatever others commit meanwhile."""

    @abstractmethod
    def uninterrupted(self, work: Coroutine[Any, Any, None]) -> Awaitable[None]:
        """A cancel reaches `work` before a transaction of its has begun, or else waits until it has finished."""

    @abstractmethod
    async def sync(self) -> None:
        """Make all that has been committed survive a power cut."""

    def announce(self, *topics: str) -> None:
        """Wake those who watch these topics, in any process; in a transaction, once it has ended."""
        numbers = {crc32(topic.encode()) for topic in topics}
        if (later := self._transactions.get(asyncio.current_task())) is None:
            self._tell(numbers)
        else:
            later |= numbers

    @contextmanager
    def watch(self, *topics: str) -> Iterator[asyncio.Event]:
        """The event is set after each announcement from now on, and sometimes for nothing. Clear it, then read."""
        changed, numbers = asyncio.Event(), {crc32(topic.encode()) for topic in topics}
        for number in numbers:
            self._watchers.setdefault(number, set()).add(changed)
        try:
            self._listen()
            yield changed
        finally:
            for number in numbers:
                self._watchers[number].remove(changed)
                if not self._watchers[number]:
                    del self._watchers[number]

    def _tell(self, topics: set[int]) -> None:
        self._wake(topics)

    def _wake(self, topics: Iterable[int]) -> None:
        for topic in topics:
            for changed in self._watchers.get(topic, ()):
                changed.set()

    @abstractmethod
    def _listen(self) -> None:
        """See to it that watchers hear of other processes' commits."""

    @abstractmethod
    async def tables(self) -> dict[str, list[str]]:
        """The ordinary tables, with the columns that can be written."""

    @abstractmethod
    async def faults(self) -> list[str]:
        """What the database finds wrong with its own files."""

    @abstractmethod
    async def shrink(self) -> None:
        """Give free pages back to the file system."""

    @abstractmethod
    async def empty_wal(self) -> bool:
        """The write-ahead log holds old copies of pages. False if a reader still needs them."""

    @abstractmethod
    async def load_vectors(self) -> None:
        """Make sqlite-vec or pgvector available. Only outside a transaction."""

    @abstractmethod
    def close(self) -> None: ...
