"""Connections to PostgreSQL: opening them, reusing them, and sending statements together."""

import asyncio
import select
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict

from wardian.core.failures import StoreError, UsageError
from wardian.store.location import Url
from wardian.store.postgres.values import ADAPTERS, bound
from wardian.store.stalls import Denied

RECONNECT_SECONDS = 60.0
_UNMET = "WD001"
_LASTING = "22", "42", "54", "XX"
"""SQLSTATE classes: bad data, a missing table or right, a fixed limit, and corruption."""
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

Connection = psycopg.AsyncConnection[Any]


def _readable(connection: psycopg.BaseConnection[Any], ms: int) -> bool:
    waiting = select.poll()
    waiting.register(connection.pgconn.socket, select.POLLIN)
    return bool(waiting.poll(ms))


@dataclass
class Exchange:
    """The statements that have yet to be sent on one connection."""

    queue: list[tuple[str, Sequence[Any]]]
    connection: Connection | None = None
    size: int = 0
    errors: list[Exception] = field(default_factory=list)


class Pool:
    def __init__(self, url: Url, lease: float) -> None:
        self.closed = False
        self.settings = _SETTINGS.format(ms=round(lease * 1000), patience=round((RECONNECT_SECONDS + lease) * 1000))
        self._url = url
        self._idle: list[Connection] = []
        self._away_since = 0.0
        try:
            self.options = {**_DEFAULTS, **conninfo_to_dict(url.secret)}
        except (psycopg.Error, UnicodeError):  # The library's message would quote the password.
            raise UsageError(f"The URL of the store {url} is malformed. In a password write % as %25.") from None
        self.options |= {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}

    def explain(self, error: psycopg.Error, what: str = "refused an operation", remedy: str = "") -> StoreError:
        reason = (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")
        kind = Denied if (error.sqlstate or "").startswith(_LASTING) else StoreError
        return kind(f"The store {self._url} {what}: {reason}.{remedy and f' {remedy}.'}")

    async def take(self) -> Connection:
        """psycopg_pool would spend a round trip on each check. A connection that has been ended is simply readable."""
        pause = 0.02
        while True:
            while self._idle:
                if not _readable(connection := self._idle.pop(), 0):
                    self._away_since = 0.0
                    return connection
                connection.pgconn.finish()
            try:
                connection = await Connection.connect(context=ADAPTERS, **self.options)
                try:
                    await connection.execute(self.settings)
                except BaseException:
                    connection.pgconn.finish()
                    raise
                self._away_since = 0.0
                return connection
            except psycopg.Error as error:
                self._away_since = self._away_since or time.monotonic()  # Shared, or each in line would wait anew.
                if time.monotonic() > self._away_since + RECONNECT_SECONDS:
                    raise self.explain(error, "cannot be reached", "Check that PostgreSQL is up") from None
            await asyncio.sleep(pause := min(pause * 2, 1))

    @asynccontextmanager
    async def exchange(self, *statements: tuple[str, Sequence[Any]]) -> AsyncIterator[Exchange]:
        exchange = Exchange(list(statements))
        try:
            yield exchange
        finally:
            if connection := exchange.connection:
                try:
                    if connection.info.transaction_status.name in ("INTRANS", "INERROR"):
                        with suppress(psycopg.Error):
                            await connection.execute("ROLLBACK")
                finally:
                    if connection.info.transaction_status.name == "IDLE" and not self.closed:
                        self._idle.append(connection)
                    else:
                        connection.pgconn.finish()

    async def send(self, exchange: Exchange) -> list[Any]:
        """The rows of the last statement."""
        connection = exchange.connection = exchange.connection or await self.take()
        try:
            literal = Transformer(connection).as_literal
            message = b"\n;".join(bound(*statement, literal) for statement in exchange.queue)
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
                raise self.explain(error, "broke off", "Nothing that it stored is lost") from error
            raise self.explain(error) from error

    def close(self, last_words: str) -> None:
        if last_words and not self.closed:
            with suppress(psycopg.Error):
                last = self._idle.pop() if self._idle else psycopg.connect(**{**self.options, "connect_timeout": 2})
                try:
                    last.pgconn.send_query(last_words.encode())
                    _readable(last, 1000)
                finally:
                    last.pgconn.finish()
        self.closed = True
        while self._idle:
            self._idle.pop().pgconn.finish()
