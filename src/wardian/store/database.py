"""The SQLite connection. Nothing here yields to the event loop, so tasks never interleave inside a transaction."""

import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from filelock import FileLock

from wardian.core.failures import StoreError
from wardian.store.schema import APPLICATION_ID, FORMAT, migration

BUSY_SECONDS = 10.0
_DAMAGED = "is damaged or is not a store. Move it aside, or restore it from a backup"
_REMEDIES = {
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. Free some space, then carry on with --resume",
    sqlite3.SQLITE_IOERR: "cannot be written or read. Check the disk and its free space, then carry on with --resume",
    sqlite3.SQLITE_BUSY: "is locked by another program. Close that program and try again",
    sqlite3.SQLITE_READONLY: "is read-only. Fix its permissions, or set WARDIAN_HOME",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check its folder's permissions and free space, or set WARDIAN_HOME",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
}


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._syncing = False
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Not touch(): closing any descriptor of the file drops the locks of this process's other connections.
            new = not path.exists()
            if not new and Path(f"{path}-wal").exists():
                # A connection that can write folds that file into the database as it closes, whosever it is.
                with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", BUSY_SECONDS, uri=True)) as reader:
                    self._format(reader)
            self._connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
            try:
                if new:
                    path.chmod(0o600)
                self._prepare()
            except BaseException:
                self.close()
                raise
        except OSError as error:
            raise StoreError(f"The store {path} cannot be opened: {error.strerror}. Set WARDIAN_HOME.") from error
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _format(self, connection: sqlite3.Connection) -> int:
        version, owner, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if tables and owner != APPLICATION_ID:
            raise StoreError(f"{self.path} is some other program's database. Name another file as the store.")
        if version > FORMAT:
            raise StoreError(
                f"The store {self.path} has format {version}, newer than this Wardian's {FORMAT}. Upgrade Wardian."
            )
        return int(version)

    def _prepare(self) -> None:
        execute = self._connection.execute
        if self._format(self._connection) < FORMAT:
            # Changing the journal mode does not wait for a rival as other statements do.
            with FileLock(f"{self.path}-setup"):
                if (version := self._format(self._connection)) < FORMAT:
                    self._connection.executescript(
                        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;"
                        f"{migration(version, 'sqlite')}"
                        f"PRAGMA user_version = {FORMAT}; PRAGMA application_id = {APPLICATION_ID}; COMMIT"
                    )
        for pragma in "synchronous = NORMAL", "fullfsync = ON", "secure_delete = ON", "journal_size_limit = 16777216":
            execute(f"PRAGMA {pragma}")

    def _explain(self, error: sqlite3.Error) -> StoreError:
        remedy = _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, f"refused an operation: {error}")
        return StoreError(f"The store {self.path} {remedy}.")

    async def rows(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from error

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        try:
            if rows:
                self._connection.executemany(sql, rows)
        except sqlite3.Error as error:
            raise self._explain(error) from error

    @asynccontextmanager
    async def transaction(self, *, sync: bool = False) -> AsyncIterator[None]:
        """Every commit survives a killed process. With `sync`, it and all before it survive a power cut too."""
        if sync != self._syncing:
            await self.rows(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncing = sync
        await self.rows("BEGIN IMMEDIATE")
        try:
            yield
            await self.rows("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._connection.rollback()

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        """Reads inside it see one moment, whatever others commit meanwhile."""
        await self.rows("BEGIN")
        try:
            yield
        finally:
            self._connection.rollback()

    async def shrink(self) -> None:
        """Give free pages back to the file system."""
        try:
            self._connection.executescript("PRAGMA incremental_vacuum")  # execute() would free a single page.
        except sqlite3.Error as error:
            raise self._explain(error) from error

    async def empty_wal(self) -> bool:
        """The write-ahead log holds old copies of pages. False if a reader still needs them."""
        return not (await self.rows("PRAGMA wal_checkpoint(TRUNCATE)"))[0][0]

    def close(self) -> None:
        self._connection.close()
