"""The SQLite connection. Nothing here yields to the event loop, so tasks never interleave inside a transaction."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import apsw
from filelock import FileLock

from wardian.core.failures import StoreError
from wardian.store.schema import APPLICATION_ID, FORMAT, migration

BUSY_SECONDS = 10.0
_DAMAGED = "is damaged or is not a store. Move it aside, or restore it from a backup"
_REMEDIES = {
    apsw.SQLITE_FULL: "cannot grow: the disk is full. Free some space, then carry on with --resume",
    apsw.SQLITE_IOERR: "cannot be written or read. Check the disk and its free space, then carry on with --resume",
    apsw.SQLITE_BUSY: "is locked by another program. Close that program and try again",
    apsw.SQLITE_READONLY: "is read-only. Fix its permissions, or set WARDIAN_HOME",
    apsw.SQLITE_CANTOPEN: "cannot be opened. Check its folder's permissions and free space, or set WARDIAN_HOME",
    apsw.SQLITE_CORRUPT: _DAMAGED,
    apsw.SQLITE_NOTADB: _DAMAGED,
}


def _connect(path: Path, mode: str) -> apsw.Connection:
    flags = apsw.SQLITE_OPEN_URI | apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
    connection = apsw.Connection(f"{path.absolute().as_uri()}?mode={mode}", flags, statementcachesize=256)
    connection.set_busy_timeout(round(BUSY_SECONDS * 1000))
    return connection


class Database:
    dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        self.path = path
        self._syncing = self._vectors = False
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Not touch(): closing any descriptor of the file drops the locks of this process's other connections.
            new = not path.exists()
            if not new and Path(f"{path}-wal").exists():
                # A connection that can write folds that file into the database as it closes, whosever it is.
                with closing(_connect(path, "ro")) as reader:
                    self._format(reader)
            self._connection = _connect(path, "rwc")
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
                    execute(
                        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;"
                        f"{migration(version, 'sqlite')}"
                        f"PRAGMA user_version = {FORMAT}; PRAGMA application_id = {APPLICATION_ID}; COMMIT"
                    ).fetchall()
        for pragma in "synchronous = NORMAL", "fullfsync = ON", "secure_delete = ON", "journal_size_limit = 16777216":
            execute(f"PRAGMA {pragma}").fetchall()

    def _explain(self, error: apsw.Error) -> StoreError:
        remedy = _REMEDIES.get(getattr(error, "result", 0), f"refused an operation: {error}")
        return StoreError(f"The store {self.path} {remedy}.")

    async def rows(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except apsw.Error as error:
            raise self._explain(error) from error

    async def many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        try:
            if rows:
                self._connection.executemany(sql, rows).fetchall()
        except apsw.Error as error:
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
                self._connection.execute("ROLLBACK")

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        """Reads inside it see one moment, whatever others commit meanwhile."""
        await self.rows("BEGIN")
        try:
            yield
        finally:
            self._connection.execute("ROLLBACK")

    async def shrink(self) -> None:
        """Give free pages back to the file system."""
        await self.rows("PRAGMA incremental_vacuum")

    async def load_vectors(self) -> None:
        """Make sqlite-vec's tables and functions available. Importing its package would import NumPy."""
        if not self._vectors:
            spec = find_spec("sqlite_vec")
            assert spec
            self._connection.enable_load_extension(True)
            self._connection.load_extension(str(Path(spec.origin or "").with_name("vec0")))
            self._connection.enable_load_extension(False)
            self._vectors = True

    async def empty_wal(self) -> bool:
        """The write-ahead log holds old copies of pages. False if a reader still needs them."""
        return not (await self.rows("PRAGMA wal_checkpoint(TRUNCATE)"))[0][0]

    def close(self) -> None:
        self._connection.close()
