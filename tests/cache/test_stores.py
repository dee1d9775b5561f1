"""What holds for all three stores."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager

import apsw
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wardian.cache.caches import Caches
from wardian.cache.guard import CacheFailure
from wardian.cache.policy import Shelf
from wardian.cache.stores import Key
from wardian.core.failures import StoreError
from wardian.runtime.settings import Settings

SHELF = Shelf(60_000, 100)


@asynccontextmanager
async def process():
    """What one process has open."""
    caches = Caches()
    try:
        yield caches, Settings({}).chosen
    finally:
        await caches.close()


async def ask(caches, config, user, parts, answer, session=""):
    async def produce():
        return answer

    return (await caches.work(config, user, session).reuse("tool", parts, produce))[0]


async def test_the_longest_unused_entries_go_first(kind):
    async with process() as (caches, config):
        guard, shelf = caches.guard(config["caches"].work), Shelf(60_000, 4)
        await guard.put(Key("u", "memory", "other tree"), 0, shelf, 99)
        for n in range(10):
            await guard.put(Key("u", "tool", str(n)), n, shelf, 99)
            assert await guard.get(Key("u", "tool", "0"), shelf, int) == 0
        kept = [n for n in range(10) if await guard.store.get(Key("u", "tool", str(n)), SHELF)]
        assert {0, 8, 9} <= set(kept) <= {0, 7, 8, 9}
        assert await guard.get(Key("u", "memory", "other tree"), shelf, int) == 0


async def test_an_entry_expires_and_a_large_one_is_not_kept(kind):
    async with process() as (caches, config):
        guard, key = caches.guard(config["caches"].work), Key("u", "tool", "k")
        assert not await guard.put(key, b"x" * 100, SHELF, 99)
        assert await guard.put(key, b"x", Shelf(5, 9), 99)
        await asyncio.sleep(0.02)
        assert await guard.get(key, SHELF, bytes) is None


async def test_the_memory_store_keeps_to_its_bytes(monkeypatch):
    monkeypatch.setenv("HYPHA_WORKCACHE_MEMORY_MAX_BYTES", "2500")
    async with process() as (caches, config):
        for n in range(5):
            await ask(caches, config, "u", n, bytes(1000))
        assert [len(await ask(caches, config, "u", n, b"")) for n in (4, 3, 2)] == [1000, 1000, 0]


async def test_a_damaged_entry_is_a_miss_and_is_dropped(kind):
    async with process() as (caches, config):
        guard, key, other = caches.guard(config["caches"].work), Key("u", "tool", "k"), Key("v", "tool", "k")
        await guard.put(other, "theirs", SHELF, 99)
        await guard.put(key, "mine", SHELF, 99)
        whole = await guard.store.get(key, SHELF)
        flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
        for damaged in *flipped, whole[:-1], b"", await guard.store.get(other, SHELF):
            await guard.store.put(key, damaged, SHELF)
            assert await guard.get(key, SHELF, str) is None
            assert await guard.store.get(key, SHELF) is None
        await guard.put(key, ["of another shape"], SHELF, 99)
        assert await guard.get(key, SHELF, str) is None


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(users=st.lists(st.text("ab:*?%\0é", max_size=3), min_size=2, max_size=4, unique=True))
def test_no_entry_crosses_users(kind, users):
    async def check():
        async with process() as (caches, config):
            parts = os.urandom(8)
            for user in users:
                assert await ask(caches, config, user, parts, user.encode()) == user.encode()
            await caches.forget(config, users[0])
            again = [await ask(caches, config, user, parts, b"afresh") for user in users]
            assert again == [b"afresh", *(user.encode() for user in users[1:])]

    asyncio.run(check())


async def test_entries_can_be_kept_to_their_session(monkeypatch):
    monkeypatch.setenv("HYPHA_WORKCACHE_SCOPE_REQUIREMENT", "session")
    async with process() as (caches, config):
        asked = [await ask(caches, config, "u", 0, b"%d" % n, session) for n, session in enumerate([*"aba", "", ""])]
        assert asked == [b"0", b"1", b"0", b"3", b"4"]


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("redis", marks=pytest.mark.cluster)], indirect=True)
async def test_peers_share_entries_and_their_invalidation(kind):
    async with process() as one, process() as peer:
        await ask(*one, "u", 0, b"first")
        assert await ask(*peer, "u", 0, b"second") == b"first"
        await one[0].forget(one[1], "u")
        assert await ask(*peer, "u", 0, b"second") == b"second"


async def test_forgetting_leaves_no_bytes_though_the_cache_is_now_off_and_open_elsewhere(home, monkeypatch):
    def holders():
        return [path for path in home.rglob("*") if path.is_file() and b"quokka" in path.read_bytes()]

    monkeypatch.setenv("HYPHA_WORKCACHE", "sqlite")
    async with process() as server:
        await ask(*server, "u", 0, b"quokka")
        await ask(*server, "u", 1, b"quokka" * 5000)
        assert {path.stat().st_mode & 0o777 for path in holders()} == {0o600}
        monkeypatch.setenv("HYPHA_WORKCACHE", "off")
        async with process() as (caches, config):
            await caches.forget(config, "u")
        assert holders() == []


async def test_forgetting_says_when_it_could_not(home):
    (home / "cache").mkdir()
    (home / "cache" / "serving.db").write_bytes(b"quokka" * 1000)
    async with process() as (caches, config):
        with pytest.raises(StoreError, match=r"Copies may be left.*serving\.db"):
            await caches.forget(config, "u")


async def test_a_locked_file_is_passed_by_then_left_alone_then_tried_again(home, monkeypatch, caplog):
    for name, value in {"": "sqlite", "_OPERATION_TIMEOUT_MS": "1", "_CIRCUIT_FAILURE_THRESHOLD": "1"}.items():
        monkeypatch.setenv(f"HYPHA_WORKCACHE{name}", value)
    async with process() as here:
        await ask(*here, "u", 0, b"kept")
        rival = apsw.Connection(str(home / "cache" / "work.db"))
        rival.execute("BEGIN IMMEDIATE")
        assert await ask(*here, "u", 1, b"new") == b"new"
        rival.close()
        assert await ask(*here, "u", 0, b"passed by") == b"passed by"
        here[0].guard(here[1]["caches"].work)._rests_until = 0
        assert await ask(*here, "u", 0, b"passed by") == b"kept"
    assert ["work.db failed" in message for message in caplog.messages] == [True]


@pytest.mark.cluster
@pytest.mark.parametrize("mode", ["bypass", "strict"])
async def test_a_redis_that_never_answers_is_given_up_on(mode, monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("REDIS_URL", f"redis://:hunter2@127.0.0.1:{silent.getsockname()[1]}")
        for name, value in {"": "redis", "_OPERATION_TIMEOUT_MS": "20", "_FAILURE_MODE": mode}.items():
            monkeypatch.setenv(f"HYPHA_WORKCACHE{name}", value)
        async with process() as here:
            try:
                said = (await ask(*here, "u", 0, b"done")).decode() + caplog.text
            except CacheFailure as failure:
                said = str(failure)
    assert "did not answer in time" in said
    assert "hunter2" not in said
    assert said.startswith("done") == (mode == "bypass")


@pytest.mark.cluster
@pytest.mark.parametrize("kind", ["redis"], indirect=True)
async def test_a_connection_that_redis_has_closed_is_opened_again(kind, redis_server):
    from redis.asyncio import Redis

    async with process() as here, Redis.from_url(redis_server.url) as admin:
        await ask(*here, "u", 0, b"kept")
        assert await admin.client_kill_filter(_type="normal", skipme=True)
        assert await ask(*here, "u", 0, b"afresh") == b"kept"


@pytest.mark.cluster
@pytest.mark.parametrize("kind", ["redis"], indirect=True)
async def test_redis_serves_as_many_sessions_at_once_as_a_worker_has(kind, caplog):
    async with process() as here:
        for value in b"first", b"second":
            assert set(await asyncio.gather(*(ask(*here, "u", n, value) for n in range(200)))) == {b"first"}
    assert caplog.messages == []


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("redis", marks=pytest.mark.cluster)], indirect=True)
async def test_a_shared_store_keeps_to_its_bytes(kind, monkeypatch):
    monkeypatch.setenv("HYPHA_WORKCACHE_MAX_BYTES", "50000")
    async with process() as here:
        for n in range(20):
            await ask(*here, "u", n, bytes(9900))
        kept = [n for n in range(19, -1, -1) if await ask(*here, "u", n, b"")]
    assert kept[:3] == [19, 18, 17]
    assert len(kept) * 9900 <= 50_000 + 9900
