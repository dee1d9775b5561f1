"""Three places to keep entries. Each is bounded, and lets go first of what has gone longest unused."""

import asyncio
import os
import re
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import apsw

from wardian.cache.policy import Policy, Shelf
from wardian.store.store import now_ms

if TYPE_CHECKING:
    from redis.asyncio import Redis

FORGET_SECONDS = 10


class Key(NamedTuple):
    """`group` is a tree, or the serving cache."""

    user: str
    group: str
    digest: str


class Store(Protocol):
    """Any of these may raise anything."""

    async def get(self, key: Key, shelf: Shelf) -> bytes | None: ...

    async def put(self, key: Key, value: bytes, shelf: Shelf) -> None: ...

    async def delete(self, key: Key) -> None: ...

    async def forget(self, user: str) -> None: ...

    async def close(self) -> None: ...


class InMemory:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._bytes = policy, 0
        self._entries: OrderedDict[Key, tuple[int, bytes]] = OrderedDict()
        self._groups: defaultdict[str, OrderedDict[Key, None]] = defaultdict(OrderedDict)

    async def get(self, key: Key, shelf: Shelf) -> bytes | None:
        expires, value = self._entries.get(key, (0, b""))
        if expires <= now_ms():
            await self.delete(key)
            return None
        self._entries.move_to_end(key)
        self._groups[key.group].move_to_end(key)
        return value

    async def put(self, key: Key, value: bytes, shelf: Shelf) -> None:
        await self.delete(key)
        group = self._groups[key.group]
        self._entries[key], group[key] = (now_ms() + shelf.ttl_ms, value), None
        self._bytes += len(value)
        while len(group) > shelf.max_entries:
            await self.delete(next(iter(group)))
        while len(self._entries) > self._policy.memory_max_entries or self._bytes > self._policy.memory_max_bytes:
            await self.delete(next(iter(self._entries)))

    async def delete(self, key: Key) -> None:
        if entry := self._entries.pop(key, None):
            self._bytes -= len(entry[1])
            del self._groups[key.group][key]

    async def forget(self, user: str) -> None:
        for key in [key for key in self._entries if key.user == user]:
            await self.delete(key)

    async def close(self) -> None:
        pass


_TABLE = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS wardian_cache (
        shelf TEXT, turn INTEGER, user_id TEXT, digest TEXT, expires INTEGER, value BLOB
    );
    CREATE UNIQUE INDEX IF NOT EXISTS wardian_cache_keys ON wardian_cache (digest, user_id, shelf);
    CREATE INDEX IF NOT EXISTS wardian_cache_turns ON wardian_cache (shelf, turn, expires);
"""
_LATEST = "(SELECT coalesce(max(turn), 0) FROM wardian_cache WHERE shelf = ?2)"
_THIS = "user_id = ?1 AND shelf = ?2 AND digest = ?3"


class InSqlite:
    """A group's entries take their `turns` as they come, and only its last `max_entries` turns are kept."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._swept: dict[str, int] = {}

    @cached_property
    def _db(self) -> apsw.Connection:
        path = Path(self._policy.sqlite_path)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        new = not path.exists()
        db = apsw.Connection(str(path))
        if new:
            os.chmod(path, 0o600)
        db.set_busy_timeout(min(self._policy.operation_timeout_ms, 2**31 - 1))
        db.execute(_TABLE).fetchall()
        return db

    async def get(self, key: Key, shelf: Shelf) -> bytes | None:
        sql = f"SELECT value, {_LATEST} - turn FROM wardian_cache WHERE {_THIS} AND expires > ?4"
        for value, age in self._db.execute(sql, (*key, now_ms())).fetchall():
            if not (isinstance(value, bytes) and isinstance(age, int)):
                return b""
            if age >= shelf.max_entries // 2:  # So that most hits write nothing.
                sql = f"UPDATE wardian_cache SET turn = {_LATEST} + ?4 WHERE {_THIS}"
                self._db.execute(sql, (*key, shelf.turns(len(value))))
            return value
        return None

    async def put(self, key: Key, value: bytes, shelf: Shelf) -> None:
        db, now = self._db, now_ms()
        with db:
            sql = f"INSERT OR REPLACE INTO wardian_cache VALUES (?2, {_LATEST} + ?6, ?1, ?3, ?4, ?5)"
            db.execute(sql, (*key, now + shelf.ttl_ms, value, shelf.turns(len(value))))
            sql = f"DELETE FROM wardian_cache WHERE shelf = ?2 AND turn <= {_LATEST} - ?1"
            db.execute(sql, (shelf.max_entries, key.group))
            if now > self._swept.get(key.group, 0) + 60_000:
                self._swept[key.group] = now
                db.execute("DELETE FROM wardian_cache WHERE shelf = ? AND expires <= ?", (key.group, now))

    async def delete(self, key: Key) -> None:
        self._db.execute(f"DELETE FROM wardian_cache WHERE {_THIS}", key)

    async def forget(self, user: str) -> None:
        await self.close()  # The file may have been replaced since it was opened.
        db = self._db
        db.set_busy_timeout(FORGET_SECONDS * 1000)
        try:
            db.execute("DELETE FROM wardian_cache WHERE user_id = ?", (user,))
            db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)  # The write-ahead log has old copies of pages.
        finally:
            await self.close()

    async def close(self) -> None:
        if db := vars(self).pop("_db", None):
            db.close()


_TURN = """
    local latest = tonumber(redis.call('ZRANGE', KEYS[2], -1, -1, 'WITHSCORES')[2]) or 0
    local function after(value) return latest + math.max(1, math.ceil(#value * ARGV[1] / ARGV[2])) end
"""
_PUT = f"""{_TURN}
    redis.call('SET', KEYS[1], ARGV[3], 'PX', ARGV[4])
    redis.call('ZADD', KEYS[2], after(ARGV[3]), KEYS[1])
    redis.call('PEXPIRE', KEYS[2], math.max(redis.call('PTTL', KEYS[2]), tonumber(ARGV[4])))
    for _ = 1, redis.call('ZCOUNT', KEYS[2], '-inf', after(ARGV[3]) - ARGV[1]) do
        redis.call('UNLINK', redis.call('ZPOPMIN', KEYS[2])[1])
    end
"""
_GET = f"""{_TURN}
    local value, turn = redis.call('GET', KEYS[1]), redis.call('ZSCORE', KEYS[2], KEYS[1])
    if value and turn and latest - turn >= math.floor(ARGV[1] / 2) then
        redis.call('ZADD', KEYS[2], after(value), KEYS[1])
    end
    return value
"""


class InRedis:
    """It counts turns as SQLite does. No process keeps a copy, so what one drops is gone for its peers at once."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    @cached_property
    def _redis(self) -> "Redis":
        from redis.asyncio import BlockingConnectionPool, Redis
        from redis.asyncio.retry import Retry
        from redis.backoff import NoBackoff

        # The default pool fails when it is full. The one more try is for a kept connection that the server has closed.
        pool = BlockingConnectionPool.from_url(self._policy.redis_url, retry=Retry(NoBackoff(), 1), timeout=None)
        return Redis.from_pool(pool)

    def _of(self, user: str) -> str:
        return f"{self._policy.redis_prefix}{sha256(user.encode()).hexdigest()[:32]}:"

    async def _run(self, script: str, key: Key, *values: bytes | int) -> bytes | None:
        names = f"{self._of(key.user)}{key.group}:{key.digest}", f"{self._policy.redis_prefix}order:{key.group}"
        redis = self._redis  # Its import must not count against the time.
        async with asyncio.timeout(self._policy.operation_timeout_ms / 1000):
            value: bytes | None = await redis.eval(script, 2, *names, *values)
        return value

    async def get(self, key: Key, shelf: Shelf) -> bytes | None:
        return await self._run(_GET, key, shelf.max_entries, shelf.max_bytes)

    async def put(self, key: Key, value: bytes, shelf: Shelf) -> None:
        await self._run(_PUT, key, shelf.max_entries, shelf.max_bytes, value, shelf.ttl_ms)

    async def delete(self, key: Key) -> None:
        await self._run("redis.call('UNLINK', KEYS[1])", key)

    async def forget(self, user: str) -> None:
        redis, cursor = self._redis, None
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", self._of(user)) + "*"
        while cursor != 0:
            async with asyncio.timeout(FORGET_SECONDS):
                cursor, names = await redis.scan(cursor or 0, pattern, 1000)
                if names:
                    await redis.delete(*names)

    async def close(self) -> None:
        if redis := vars(self).pop("_redis", None):
            await redis.aclose()


STORES: dict[str, Callable[[Policy], Store]] = {"memory": InMemory, "sqlite": InSqlite, "redis": InRedis}
