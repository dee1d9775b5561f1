"""PostgreSQL. A transaction's statements travel together until one has to answer, so most take one round trip."""

import asyncio
import re
import select
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from zlib import crc32

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader, Transformer
from psycopg.conninfo import conninfo_to_dict

from wardian.core.failures import StoreError, UsageError
from wardian.store.database import Database
from wardian.store.location import Url
from wardian.store.schema import FORMAT, migration

OLDEST = 14
POOL_SIZE = 10
RECONNECT_SECONDS = 60.0
ANNOUNCE_SECONDS = 0.02
_QUEUE_BYTES = 4 << 20
_TOPICS = 600  # A notice is under 8,000 bytes.
_UNMET = "WD001"
_DEFAULTS: dict[str, Any] = {
    "connect_timeout": 10,
    "fallback_application_name": "wardian",
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
# The first two take a frozen process's locks away. A commit that a restart could lose would give a token out twice.
_SETTINGS = """
    SET idle_in_transaction_session_timeout = {ms}; SET tcp_user_timeout = {ms}; SET lock_timeout = {patience};
    SET default_transaction_isolation = 'read committed'; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_TABLES = """
    SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = current_schema() AND is_generated = 'NEVER' ORDER BY ordinal_position
"""
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|--.*|\?""")
# Text cannot hold NUL here, so it is stored as a pair that begins with one of Unicode's noncharacters.
_MARK = "\ufdd0"

Connection = psycopg.AsyncConnection[Any]


class _Text(Loader):
    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace(f"{_MARK}0", "\0").replace(f"{_MARK}1", _MARK)


class _Number(Loader):
    """A sum of integers is `numeric`."""

    def load(self, data: Buffer) -> float:
        return int(text) if (text := bytes(data)).lstrip(b"-").isdigit() else float(text)


_ADAPTERS = AdaptersMap(psycopg.adapters)
_ADAPTERS.register_loader("text", _Text)
_ADAPTERS.register_loader("numeric", _Number)


@lru_cache(512)
def _pieces(sql: str) -> list[bytes]:
    return _TOKENS.sub(lambda token: "\0" if token[0] == "?" else token[0], sql).encode().split(b"\0")


def _bound(sql: str, values: Sequence[Any], literal: Callable[[Any], bytes]) -> bytes:
    """psycopg quotes the values. Only statements that are bound on this side can share a message."""
    first, *rest = _pieces(sql)
    parts = [first]
    for value, piece in zip(values, rest, strict=True):
        if isinstance(value, str):
            value = value.replace(_MARK, f"{_MARK}1").replace("\0", f"{_MARK}0")
        parts += b"NULL" if value is None else literal(int(value) if isinstance(value, bool) else value), piece
    return b"".join(parts)


def _readable(connection: psycopg.BaseConnection[Any], ms: int) -> bool:
    waiting = select.poll()
    waiting.register(connection.pgconn.socket, select.POLLIN)
    return bool(waiting.poll(ms))


@dataclass
class _Exchange:
    """The statements that have yet to be sent on one connection."""

    queue: list[tuple[str, Sequence[Any]]]
    connection: Connection | None = None
    size: int = 0
    errors: list[Exception] = field(default_factory=list)


class Postgres(Database):
    dialect = "postgresql"

    def __init__(self, url: Url, lease: float) -> None:
        super().__init__(url)
        self.lease = lease
        self._idle: list[Connection] = []
        self._room = asyncio.Semaphore(POOL_SIZE)
        self._exchanges: dict[asyncio.Task[Any] | None, _Exchange] = {}
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._news: set[int] = set()
        self._sending: list[int] = []
        self._closed = False
        self._away_since = 0.0
        try:
            self._options = {**_DEFAULTS, **conninfo_to_dict(url.secret)}
        except (psycopg.Error, UnicodeError):  # The library's message would quote the password.
            raise UsageError(f"The URL of the store {url} is malformed. In a password write % as %25.") from None
        self._options |= {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
        try:
            with psycopg.connect(**self._options) as connection, connection.transaction():
                self._prepare(connection)
        except psycopg.Error as error:
            raise self._explain(error, "cannot be opened", "Check WARDIAN_STORE, and that PostgreSQL is up") from None

    def _prepare(self, connection: psycopg.Connection[Any]) -> None:
        release, encoding = (
            connection.info.server_version // 10_000,
            connection.info.parameter_status("server_encoding"),
        )
        if release < OLDEST or encoding != "UTF8":
            raise StoreError(
                f"The store {self.path} is PostgreSQL {release} in {encoding}. Use {OLDEST} or later, in UTF8."
            )
        connection.execute(self._settings)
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
                raise self._explain(error, "cannot be set up", f"{remedy} (pgvector)") from None

    @property
    def _settings(self) -> str:
        return _SETTINGS.format(ms=round(self.lease * 1000), patience=round((RECONNECT_SECONDS + self.lease) * 1000))

    def _explain(self, error: psycopg.Error, what: str = "refused an operation", remedy: str = "") -> StoreError:
        reason = (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")
        return StoreError(f"The store {self.path} {what}: {reason}.{remedy and f' {remedy}.'}")

    async def _take(self) -> Connection:
        """psycopg_pool would spend a round trip on each check. A connection that has been ended is simply readable."""
        pause = 0.02
        while True:
            while self._idle:
                if not _readable(connection := self._idle.pop(), 0):
                    self._away_since = 0.0
                    return connection
                connection.pgconn.finish()
            try:
                connection = await Connection.connect(context=_ADAPTERS, **self._options)
                try:
                    await connection.execute(self._settings)
                except BaseException:
                    connection.pgconn.finish()
                    raise
                self._away_since = 0.0
                return connection
            except psycopg.Error as error:
                self._away_since = self._away_since or time.monotonic()  # Shared, or each in line would wait anew.
                if time.monotonic() > self._away_since + RECONNECT_SECONDS:
                    raise self._explain(error, "cannot be reached", "When it is back, use --resume") from None
            await asyncio.sleep(pause := min(pause * 2, 1))

    @asynccontextmanager
    async def _exchange(self, *statements: tuple[str, Sequence[Any]]) -> AsyncIterator[_Exchange]:
        exchange = _Exchange(list(statements))
        try:
            yield exchange
        finally:
            if connection := exchange.connection:
                try:
                    if connection.info.transaction_status.name in ("INTRANS", "INERROR"):
                        with suppress(psycopg.Error):
                            await connection.execute("ROLLBACK")
                finally:
                    if connection.info.transaction_status.name == "IDLE" and not self._closed:
                        self._idle.append(connection)
                    else:
                        connection.pgconn.finish()

    async def _send(self, exchange: _Exchange) -> list[Any]:
        """The rows of the last statement."""
        connection = exchange.connection = exchange.connection or await self._take()
        try:
            literal = Transformer(connection).as_literal
            message = b"\n;".join(_bound(*statement, literal) for statement in exchange.queue)
            exchange.queue, exchange.size = [], 0
            cursor = await connection.execute(message)
            await cursor.set_result(-1)
            return [] if cursor.rownumber is None else await cursor.fetchall()
        except asyncio.CancelledError:
            connection.pgconn.finish()  # The request to cancel could still reach a later statement.
            raise
        except psycopg.Error as error:
            if error.sqlstate == _UNMET:
                raise exchange.errors[int(error.diag.message_primary or 0)] from None
            if connection.closed:
                raise self._explain(error, "broke off", "Nothing that it stored is lost: use --resume") from error
            raise self._explain(error) from error

    async def aside(self, sql: str, *values: Any) -> list[Any]:
        """Outside any transaction, and even if the pool is full. A read whose connection is lost is sent again."""
        retries = 2 if sql.lstrip().startswith("SELECT") else 0
        while True:
            async with self._exchange((sql, values)) as exchange:
                try:
                    return await self._send(exchange)
                except StoreError:
                    if not (retries and exchange.connection and exchange.connection.closed):
                        raise
                    retries -= 1

    async def rows(self, sql: str, *values: Any) -> list[Any]:
        if exchange := self._exchanges.get(asyncio.current_task()):
            exchange.queue.append((sql, values))
            return await self._send(exchange)
        async with self._room:
            return await self.aside(sql, *values)

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if exchange := self._exchanges.get(asyncio.current_task()):
            for row in rows:
                exchange.queue.append((sql, row))
                exchange.size += len(sql) + sum(len(value) for value in row if isinstance(value, bytes | str))
                if exchange.size > _QUEUE_BYTES:
                    await self._send(exchange)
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
        async with self._room, self._exchange((begin, ())) as exchange:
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
        if not self._closed and (chore not in self._tasks or self._tasks[chore].done()):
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

    def _listen(self) -> None:
        self.keep_up(self._hear)

    async def _hear(self) -> None:
        while True:
            with suppress(StoreError, psycopg.Error):
                connection = await self._take()
                try:
                    await connection.execute("LISTEN wardian")
                    while True:
                        self._wake(self._watchers)  # For what was missed, or what a process died before announcing.
                        async for notice in connection.notifies(timeout=self.lease):
                            sender, *topics = notice.payload.split()
                            self._wake(map(int, topics) if sender != self.name else ())
                finally:
                    connection.pgconn.finish()
            await asyncio.sleep(0.1)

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
        if self._tasks and not self._closed:
            news = self._notice([*self._sending, *self._news][:_TOPICS])
            with suppress(psycopg.Error):
                last = self._idle.pop() if self._idle else psycopg.connect(**{**self._options, "connect_timeout": 2})
                try:
                    last.pgconn.send_query(f"{news} DELETE FROM owners WHERE name = '{self.name}'".encode())
                    _readable(last, 1000)
                finally:
                    last.pgconn.finish()
        self._closed = True
        for task in self._tasks.values():
            task.cancel()
        while self._idle:
            self._idle.pop().pgconn.finish()
