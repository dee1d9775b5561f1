"""PostgreSQL. A transaction's statements travel together until one has to answer, so most take one round trip."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any
from zlib import crc32

import psycopg

from wardian.core.failures import StoreError
from wardian.store.database import Database
from wardian.store.location import Url
from wardian.store.postgres.pool import Exchange, Pool
from wardian.store.schema import FORMAT, migration

OLDEST = 14
POOL_SIZE = 10
ANNOUNCE_SECONDS = 0.02
_QUEUE_BYTES = 4 << 20
_NOTICE_BYTES = 7999
_TOPICS = 600  # As many as fit in a notice.
_TABLES = """
    SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = current_schema() AND is_generated = 'NEVER' ORDER BY ordinal_position
"""


def _channel(name: str) -> str:
    return f"wardian:{name}"


class Postgres(Database):
    dialect = "postgresql"

    def __init__(self, url: Url, lease: float) -> None:
        super().__init__(url)
        self.lease = lease
        self._pool = Pool(url, lease)
        self._room = asyncio.Semaphore(POOL_SIZE)
        self._exchanges: dict[asyncio.Task[Any] | None, Exchange] = {}
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._news: set[int] = set()
        self._sending: list[int] = []
        self._receivers: list[Callable[[str], None]] = []
        try:
            with psycopg.connect(**self._pool.options) as connection, connection.transaction():
                self._prepare(connection)
        except psycopg.Error as error:
            remedy = "Check WARDIAN_STORE, and that PostgreSQL is up"
            raise self._pool.explain(error, "cannot be opened", remedy) from None

    def _prepare(self, connection: psycopg.Connection[Any]) -> None:
        release = connection.info.server_version // 10_000
        encoding = connection.info.parameter_status("server_encoding")
        if release < OLDEST or encoding != "UTF8":
            raise StoreError(
                f"The store {self.path} is PostgreSQL {release} in {encoding}. Use {OLDEST} or later, in UTF8."
            )
        connection.execute(self._pool.settings)
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [crc32(b"setup")])
        version, tables = 0, {table for table, _ in connection.execute(_TABLES)}
        if "wardian" in tables:
            ((version,),) = connection.execute("SELECT format FROM wardian")
        elif connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = current_schema()").fetchone():
            raise StoreError(f"{self.path} is some other program's database. Name an empty one as the store.")
        if self._known(version) < FORMAT:
            try:
                connection.execute(f"{migration(version, self.dialect)}UPDATE wardian SET format = {FORMAT}")
            except psycopg.Error as error:
                remedy = "Its user must be able to create tables, and an administrator to CREATE EXTENSION vector"
                raise self._pool.explain(error, "cannot be set up", f"{remedy} (pgvector)") from None

    async def aside(self, sql: str, *values: Any) -> list[Any]:
        """Outside any transaction, and even if the pool is full. A read whose connection is lost is sent again."""
        retries = 2 if sql.lstrip().startswith("SELECT") else 0
        while True:
            async with self._pool.exchange((sql, values)) as exchange:
                try:
                    return await self._pool.send(exchange)
                except StoreError:
                    if not (retries and exchange.connection and exchange.connection.closed):
                        raise
                    retries -= 1

    async def rows(self, sql: str, *values: Any) -> list[Any]:
        if exchange := self._exchanges.get(asyncio.current_task()):
            exchange.queue.append((sql, values))
            return await self._pool.send(exchange)
        async with self._room:
            return await self.aside(sql, *values)

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if exchange := self._exchanges.get(asyncio.current_task()):
            for row in rows:
                exchange.queue.append((sql, row))
                exchange.size += len(sql) + sum(len(value) for value in row if isinstance(value, bytes | str))
                if exchange.size > _QUEUE_BYTES:
                    await self._pool.send(exchange)
        elif rows:
            async with self.transaction():
                await self.many(sql, rows)

    async def require(self, sql: str, *values: Any, otherwise: Exception) -> None:
        errors = self._exchanges[asyncio.current_task()].errors
        errors.append(otherwise)
        check = f"WITH found AS ({sql} RETURNING 1) SELECT unmet({len(errors) - 1}) WHERE NOT EXISTS (TABLE found)"
        await self.many(check, [values])

    async def lock(self, name: str, *, shared: bool = False) -> None:
        await self.many(f"SELECT pg_advisory_xact_lock{'_shared' * shared}(?)", [(crc32(name.encode()),)])

    def _transaction(self) -> AbstractAsyncContextManager[None]:
        return self._begun("BEGIN")

    def snapshot(self) -> AbstractAsyncContextManager[None]:
        patient = "SET LOCAL idle_in_transaction_session_timeout = 0"  # It locks no row.
        return self._begun(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {patient}")

    @asynccontextmanager
    async def _begun(self, begin: str) -> AsyncIterator[None]:
        task = asyncio.current_task()
        async with self._room, self._pool.exchange((begin, ())) as exchange:
            self._exchanges[task] = exchange
            try:
                yield
                # After an error that somebody caught, a bare COMMIT would roll back and say nothing.
                await self.rows("SELECT; COMMIT")
            finally:
                del self._exchanges[task]

    async def uninterrupted(self, work: Coroutine[Any, Any, None]) -> None:
        task, cancel = asyncio.create_task(work), None
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancel = error
        try:
            task.result()
        finally:
            if cancel:
                raise cancel

    async def sync(self) -> None:
        """Every commit has been synced, and the server groups them."""

    def keep_up(self, chore: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Have `chore` running in the background, once, until it returns or the store is closed."""
        if not self._pool.closed and (chore not in self._tasks or self._tasks[chore].done()):
            self._tasks[chore] = asyncio.create_task(chore())

    def _tell(self, topics: set[int]) -> None:
        self._wake(topics)
        if topics:
            self._news |= topics
            self.keep_up(self._broadcast)

    def _notice(self, topics: list[int]) -> str:
        return f"NOTIFY wardian, '{' '.join(map(str, [self.name, *topics]))}';"

    async def _broadcast(self) -> None:
        """Apart from the commits, because those that NOTIFY take turns across the whole server."""
        while self._news:
            self._sending = [self._news.pop() for _ in range(min(len(self._news), _TOPICS))]
            with suppress(StoreError):
                await self.aside(self._notice(self._sending))
            self._sending = []
            await asyncio.sleep(ANNOUNCE_SECONDS if len(self._news) < _TOPICS else 0)

    async def send(self, messages: Mapping[str, Iterable[str]]) -> None:
        """Lines of ASCII, by the name of the process that they are for, or "" for all. They may be lost."""
        notices: list[list[str]] = []
        for name, lines in messages.items():
            for line in lines:
                if notices and notices[-1][0] == _channel(name) and len(notices[-1][1]) + len(line) < _NOTICE_BYTES:
                    notices[-1][1] += f"\n{line}"
                else:
                    notices.append([_channel(name), line])
        with suppress(StoreError):
            await self.many("SELECT pg_notify(?, ?)", notices)

    def receive(self, receiver: Callable[[str], None]) -> None:
        self._receivers.append(receiver)
        self._listen()

    def _listen(self) -> None:
        self.keep_up(self._hear)

    async def _hear(self) -> None:
        while True:
            with suppress(StoreError, psycopg.Error):
                connection = await self._pool.take()
                try:
                    await connection.execute(f'LISTEN wardian; LISTEN "{_channel("")}"; LISTEN "{_channel(self.name)}"')
                    while True:
                        self._wake(self._watchers)  # For what was missed, or what a process died before announcing.
                        async for notice in connection.notifies(timeout=self.lease):
                            self._take(notice)
                finally:
                    connection.pgconn.finish()
            await asyncio.sleep(0.1)

    def _take(self, notice: psycopg.Notify) -> None:
        if notice.channel == "wardian":
            sender, *topics = notice.payload.split()
            self._wake(map(int, topics) if sender != self.name else ())
            return
        for receiver in self._receivers:
            for line in notice.payload.split("\n"):
                receiver(line)

    async def tables(self) -> dict[str, list[str]]:
        tables: dict[str, list[str]] = {}
        for table, column in await self.rows(_TABLES):
            tables.setdefault(table, []).append(column)
        return tables

    async def faults(self) -> list[str]:
        return []

    async def shrink(self) -> None:
        """That is for autovacuum."""

    async def empty_wal(self) -> bool:
        """The server's log is its administrator's."""
        return True

    async def load_vectors(self) -> None:
        """The tables were made with pgvector."""

    def close(self) -> None:
        """Nothing depends on the last words: without them, others find out when the lease has run out."""
        news = self._notice([*self._sending, *self._news][:_TOPICS])
        self._pool.close(f"{news} DELETE FROM owners WHERE name = '{self.name}'" if self._tasks else "")
        for task in self._tasks.values():
            task.cancel()
