"""SQLite. Statements run on the event loop, and whatever would wait for the disk or for a lock does not."""

import asyncio
import os
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import apsw
from filelock import FileLock

from wardian.core.failures import StoreError
from wardian.store.database import Damaged, Database
from wardian.store.schema import APPLICATION_ID, FORMAT, migration

T = TypeVar("T")
BUSY_SECONDS = 10.0
POLL_SECONDS = 0.1
CHECKPOINT_PAGES = 2000
_SETTINGS = (
    "PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;PRAGMA journal_size_limit = 16777216"
)
_DAMAGED = "is damaged or is not a store. Move it aside, or restore it from a backup"
_REMEDIES = {
    apsw.SQLITE_FULL: "cannot grow: the disk is full. Free some space",
    apsw.SQLITE_IOERR: "cannot be written or read. Check the disk and its free space",
    apsw.SQLITE_BUSY: "is locked by another program. Close that program and try again",
    apsw.SQLITE_READONLY: "is read-only. Fix its permissions, or set WARDIAN_HOME",
    apsw.SQLITE_CANTOPEN: "cannot be opened. Check its folder's permissions and free space, or set WARDIAN_HOME",
    apsw.SQLITE_CORRUPT: _DAMAGED,
    apsw.SQLITE_NOTADB: _DAMAGED,
}


def _connect(path: Path, mode: str, patience: float) -> apsw.Connection:
    flags = apsw.SQLITE_OPEN_URI | apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
    connection = apsw.Connection(f"{path.absolute().as_uri()}?mode={mode}", flags, statementcachesize=256)
    connection.set_busy_timeout(round(patience * 1000))
    # Or SQLite plans a statement anew at each run if a bound value could change the plan, as that of any LIMIT can.
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, True)
    return connection


def sync_data(fd: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):  # Not every file system has it.
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    getattr(os, "fdatasync", os.fsync)(fd)


def _submit(thread: ThreadPoolExecutor, work: Callable[[], T]) -> Future[T]:
    try:
        return thread.submit(work)
    except RuntimeError:  # Python is exiting, and starts no more threads.
        done: Future[T] = Future()
        done.set_result(work())
        return done


def _answer(waiters: list[asyncio.Future[bool]], synced: bool) -> None:
    for waiter in waiters:
        if not waiter.cancelled():
            waiter.set_result(synced)


class Sqlite(Database):
    dialect = "sqlite"
    path: Path

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._holder: asyncio.Task[Any] | None = None
        self._vectors = False
        self._wal: int | None = None
        self._syncer, self._chores = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._syncing: Future[None] | None = None
        self._unsynced: deque[asyncio.Future[bool]] = deque()
        self._checkpointed = self._version = 0
        self._polling: asyncio.AbstractEventLoop | None = None
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Not touch(): closing any descriptor of the file drops the locks of this process's other connections.
            new = not path.exists()
            if not new and Path(f"{path}-wal").exists():
                # A connection that can write folds that file into the database as it closes, whosever it is.
                with closing(_connect(path, "ro", BUSY_SECONDS)) as reader:
                    self._format(reader)
            self._connection = _connect(path, "rwc", BUSY_SECONDS)
            try:
                if new:
                    path.chmod(0o600)
                self._prepare()
            except BaseException:
                self.close()
                raise
        except OSError as error:
            raise StoreError(f"The store {path} cannot be opened: {error.strerror}. Set WARDIAN_HOME.") from error
        except apsw.Error as error:
            raise self._explain(error) from error

    def _format(self, connection: apsw.Connection) -> int:
        version, owner, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id"
        ).get
        if tables and owner != APPLICATION_ID:
            raise StoreError(f"{self.path} is some other program's database. Name another file as the store.")
        return self._known(version)

    def _prepare(self) -> None:
        connection = self._connection
        if self._format(connection) < FORMAT or connection.pragma("journal_mode") != "wal":
            # Changing the journal mode does not wait for a rival as other statements do.
            with FileLock(f"{self.path}-setup"):
                connection.execute(
                    "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;"
                    f"{migration(self._format(connection), self.dialect)}"
                    f"PRAGMA user_version = {FORMAT}; PRAGMA application_id = {APPLICATION_ID}; COMMIT"
                ).fetchall()
        connection.execute(_SETTINGS).fetchall()
        self._version = connection.pragma("data_version")
        connection.set_busy_timeout(0)
        connection.set_wal_hook(self._committed)

    def _explain(self, error: apsw.Error) -> StoreError:
        remedy = _REMEDIES.get(getattr(error, "result", 0), f"refused an operation: {error}")
        return (Damaged if remedy == _DAMAGED else StoreError)(f"The store {self.path} {remedy}.")

    async def rows(self, sql: str, *values: Any) -> list[Any]:
        """It yields only while another process, or another task's transaction, is in the way."""
        pause, deadline = 0.0005, 0.0
        while True:
            try:
                if self._holder is None or self._holder is asyncio.current_task():
                    return self._connection.execute(sql, values).fetchall()
            except apsw.Error as error:
                deadline = deadline or time.monotonic() + BUSY_SECONDS
                if not isinstance(error, apsw.BusyError) or time.monotonic() > deadline:
                    raise self._explain(error) from error
            await asyncio.sleep(pause := min(pause * 1.5, 0.05))

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        if rows and self._holder is not asyncio.current_task():
            async with self.transaction():
                await self.many(sql, rows)
        elif rows:
            try:
                self._connection.executemany(sql, rows).fetchall()
            except apsw.Error as error:
                raise self._explain(error) from error

    async def require(self, sql: str, *values: Any, otherwise: Exception) -> None:
        await self.rows(sql, *values)
        if not self._connection.changes():
            raise otherwise

    async def lock(self, name: str, *, shared: bool = False) -> None:
        """There is one writer at a time already."""

    def _transaction(self) -> AbstractAsyncContextManager[None]:
        return self._begun("BEGIN IMMEDIATE", "COMMIT")

    def snapshot(self) -> AbstractAsyncContextManager[None]:
        return self._begun("BEGIN", "ROLLBACK")

    @asynccontextmanager
    async def _begun(self, begin: str, end: str) -> AsyncIterator[None]:
        await self.rows(begin)
        self._holder = asyncio.current_task()
        try:
            yield
            await self.rows(end)
        finally:
            self._holder = None
            if self._connection.in_transaction:
                self._connection.execute("ROLLBACK")

    def uninterrupted(self, work: Coroutine[Any, Any, None]) -> Awaitable[None]:
        return work  # Nothing yields between BEGIN IMMEDIATE and COMMIT.

    async def sync(self) -> None:
        """`synchronous = FULL` would only add a sync of the write-ahead log. Callers share one that has not begun."""
        loop = asyncio.get_running_loop()
        self._unsynced.append(synced := loop.create_future())
        loop.call_soon(self._begin_sync)  # After those whom the commit has woken, since they may want one too.
        if not await synced:
            raise StoreError(f"The store {self.path} {_REMEDIES[apsw.SQLITE_IOERR]}.")

    def _begin_sync(self) -> None:
        if self._unsynced and (not self._syncing or self._syncing.running() or self._syncing.done()):
            self._syncing = _submit(self._syncer, self._sync_for_all)

    def _sync_for_all(self) -> None:
        waiters, synced = [self._unsynced.popleft() for _ in range(len(self._unsynced))], False
        try:
            synced = bool(waiters) and self._sync_wal()
        finally:
            for loop, theirs in groupby(waiters, asyncio.Future.get_loop):
                with suppress(RuntimeError):  # It has closed.
                    loop.call_soon_threadsafe(_answer, [*theirs], synced)

    def _sync_wal(self) -> bool:
        with suppress(OSError):
            if self._wal is None:  # SQLite keeps no lock on this file, so a descriptor of our own does no harm.
                self._wal = os.open(f"{os.path.realpath(self.path)}-wal", os.O_RDWR)
            sync_data(self._wal)
            return True
        return False

    def _committed(self, connection: apsw.Connection, name: str, pages: int) -> int:
        """Stands in for SQLite's automatic checkpoint, which would copy and sync on the event loop."""
        if pages >= self._checkpointed + CHECKPOINT_PAGES:
            self._checkpointed = pages
            _submit(self._chores, self._checkpoint)
        self._checkpointed *= pages >= self._checkpointed
        return apsw.SQLITE_OK

    def _checkpoint(self) -> None:
        with suppress(StoreError):  # Only the second pass keeps writers out.
            self._aside("PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(RESTART)", 0.05)

    def _aside(self, sql: str, patience: float) -> list[Any]:
        try:
            with closing(_connect(self.path, "rw", patience)) as connection:
                connection.execute(_SETTINGS).fetchall()
                return connection.execute(sql).fetchall()
        except apsw.Error as error:
            raise self._explain(error) from error

    async def _chore(self, sql: str) -> list[Any]:
        return await asyncio.wrap_future(_submit(self._chores, lambda: self._aside(sql, BUSY_SECONDS / 2)))

    def _listen(self) -> None:
        if self._polling is not (loop := asyncio.get_running_loop()):
            self._polling = loop
            loop.call_later(POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        """The version moves when another connection has committed, and does not say what."""
        self._polling = None
        if self._watchers:
            with suppress(apsw.Error):
                if not self._holder and self._version != (version := self._connection.pragma("data_version")):
                    self._version = version
                    self._wake(self._watchers)
            self._listen()

    async def tables(self) -> dict[str, list[str]]:
        sql = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite%'"
        columns = "SELECT name FROM pragma_table_info(?)"
        return {table: [name for (name,) in await self.rows(columns, table)] for (table,) in await self.rows(sql)}

    async def faults(self) -> list[str]:
        return [line for (line,) in await self.rows("PRAGMA integrity_check") if line != "ok"]

    async def shrink(self) -> None:
        await self._chore("PRAGMA incremental_vacuum")

    async def empty_wal(self) -> bool:
        return not (await self._chore("PRAGMA wal_checkpoint(TRUNCATE)"))[0][0]

    async def load_vectors(self) -> None:
        if not self._vectors:
            spec = find_spec("sqlite_vec")  # Importing it would import NumPy.
            assert spec
            self._connection.enable_load_extension(True)
            self._connection.load_extension(str(Path(spec.origin or "").with_name("vec0")))
            self._connection.enable_load_extension(False)
            self._vectors = True

    def close(self) -> None:
        self._begin_sync()
        self._syncer.shutdown()
        self._chores.shutdown()
        if self._wal is not None:
            os.close(self._wal)
            self._wal = None
        self._connection.close()
