"""The full-text and vector indexes: all of memory that differs between SQLite and PostgreSQL.

A memory is known here by its row's number. A `space` holds one user's vectors from one embedding model.
"""

from array import array
from collections.abc import Iterable, Sequence

import msgspec

from wardian.core.failures import StoreError
from wardian.store.database import Database

Vector = Sequence[float]
_SIGNS = "vec_quantize_binary(vec_sub(?, ?))"
"""Of a vector, about the centre."""


def listed(numbers: Iterable[int]) -> str:
    return str([*numbers])


class SQLite:
    """FTS5 and sqlite-vec. Vectors are sifted by their signs, which are 32 times smaller, and then measured."""

    holds = "instr({}, ?) > 0"
    among = "n IN (SELECT value FROM json_each(?))"
    """For `listed` numbers. As a value, they leave the statement the same, so that it is prepared once."""

    def __init__(self, db: Database) -> None:
        self.db = db

    async def put_words(self, rows: list[tuple[int, str]]) -> None:
        await self.db.many("INSERT INTO memory_words (rowid, terms) VALUES (?, ?)", rows)

    async def holders(self, any_of: Sequence[str], also: str = "", most: int = 2**62) -> set[int]:
        sql = "SELECT json_group_array(rowid) FROM (SELECT rowid FROM memory_words(?) LIMIT ?)"
        ((found,),) = await self.db.rows(sql, f"({' OR '.join(any_of)})" + (also and f" AND {also}"), most)
        return msgspec.json.decode(found, type=set[int])

    async def count(self, term: str, most: int) -> int:
        sql = "SELECT count(*) FROM (SELECT 1 FROM memory_words(?) LIMIT ?)"
        return int((await self.db.rows(sql, term, most))[0][0])

    async def put_vectors(self, space: str, centre: Vector, vectors: list[tuple[int, Vector]]) -> None:
        rows = [(memory, space, _packed(vector)) for memory, vector in vectors]
        await self.db.many("INSERT INTO memory_vectors VALUES (?, ?, ?)", rows)
        sql = f"INSERT INTO memory_bits (memory, space, bits) VALUES (?, ?, {_SIGNS})"
        await self.db.many(sql, [(*row, _packed(centre)) for row in rows])

    async def nearest(
        self, space: str, centre: Vector, vector: Vector, limit: int, sift: bool
    ) -> dict[int, float] | None:
        """Cosines, the best first. With `sift`, of those whose signs are nearest; else it reads every user's rows."""
        sql, packed = "SELECT memory, 1 - vec_distance_cosine(embedding, ?) FROM memory_vectors", _packed(vector)
        if not sift:
            return dict(await self.db.rows(f"{sql} WHERE space = ? ORDER BY 2 DESC LIMIT ?", packed, space, limit))
        order = f"vec_distance_hamming(vec_bit(bits), {_SIGNS})"
        sql += f" WHERE memory IN (SELECT memory FROM memory_bits WHERE space = ? ORDER BY {order} LIMIT ?)"
        return dict(await self.db.rows(f"{sql} ORDER BY 2 DESC", packed, space, packed, _packed(centre), limit))

    def cosine(self, vector: Vector) -> tuple[str, object]:
        return "1 - vec_distance_cosine(embedding, ?)", _packed(vector)

    async def drop(self, memory: int, space: str | None) -> None:
        await self.db.rows("DELETE FROM memory_words WHERE rowid = ?", memory)
        await self.db.rows("DELETE FROM memory_vectors WHERE memory = ?", memory)
        await self.db.rows("DELETE FROM memory_bits WHERE space = ? AND memory = ?", space, memory)

    async def drop_space(self, space: str) -> None:
        sql = "DELETE FROM memory_vectors WHERE memory IN (SELECT memory FROM memory_bits WHERE space = ?)"
        await self.db.rows(sql, space)
        await self.db.rows("DELETE FROM memory_bits WHERE space = ?", space)

    async def scrub(self) -> None:
        """Deleted rows have been overwritten already."""
        if not await self.db.empty_wal():
            raise StoreError(
                "The memory is deleted, but a busy reader keeps old copies in the store's write-ahead log. "
                "Run `wardian store gc` when it has finished."
            )


def _packed(vector: Vector) -> bytes:
    """Padded with zeros, since sqlite-vec takes signs a word at a time."""
    return array("f", vector).tobytes() + bytes(-len(vector) % 64 * 4)


class PostgreSQL:
    """GIN and pgvector."""

    holds = "position(? IN {}) > 0"
    among = "n = ANY (CAST(translate(?, '[]', '{}') AS bigint[]))"
    _HOLDING = "FROM memory_words WHERE terms @@ CAST(? AS tsquery)"

    def __init__(self, db: Database) -> None:
        self.db = db

    async def put_words(self, rows: list[tuple[int, str]]) -> None:
        await self.db.many("INSERT INTO memory_words VALUES (?, CAST(? AS tsvector))", rows)

    async def holders(self, any_of: Sequence[str], also: str = "", most: int = 2**62) -> set[int]:
        sql = f"SELECT array_agg(memory) FROM (SELECT memory {self._HOLDING} LIMIT ?) AS holding"
        return set((await self.db.rows(sql, f"({' | '.join(any_of)})" + (also and f" & {also}"), most))[0][0] or ())

    async def count(self, term: str, most: int) -> int:
        sql = f"SELECT count(*) FROM (SELECT 1 {self._HOLDING} LIMIT ?) AS holding"
        return int((await self.db.rows(sql, term, most))[0][0])

    async def put_vectors(self, space: str, centre: Vector, vectors: list[tuple[int, Vector]]) -> None:
        rows = [(memory, space, str(list(vector))) for memory, vector in vectors]
        await self.db.many("INSERT INTO memory_vectors VALUES (?, ?, CAST(? AS vector))", rows)

    async def nearest(
        self, space: str, centre: Vector, vector: Vector, limit: int, sift: bool
    ) -> dict[int, float] | None:
        """None, since it has no quicker way than to measure all that a filter admits."""
        return None

    def cosine(self, vector: Vector) -> tuple[str, object]:
        return "1 - (embedding <=> CAST(? AS vector))", str(list(vector))

    async def drop(self, memory: int, space: str | None) -> None:
        await self.db.rows("DELETE FROM memory_words WHERE memory = ?", memory)
        await self.db.rows("DELETE FROM memory_vectors WHERE memory = ?", memory)

    async def drop_space(self, space: str) -> None:
        await self.db.rows("DELETE FROM memory_vectors WHERE space = ?", space)

    async def scrub(self) -> None:
        """A plain VACUUM would leave the bytes in the pages' free space."""
        await self.db.rows("VACUUM FULL memories, memory_versions, memory_words, memory_vectors")


Index = SQLite | PostgreSQL


def index_of(db: Database) -> Index:
    return SQLite(db) if db.dialect == "sqlite" else PostgreSQL(db)
