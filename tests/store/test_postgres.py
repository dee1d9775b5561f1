"""What only a database on a network can do: be wrong, be away, and outlast a frozen owner."""

import asyncio
import re
import signal
import traceback
from contextlib import closing, suppress
from pathlib import Path

import pytest
from psycopg import AsyncConnection
from services import PASSWORD, free_ports

from wardian import Agent, StoreError, UsageError, tool
from wardian.core import events as ev
from wardian.store.leases import Fenced
from wardian.store.location import locate
from wardian.store.log import own
from wardian.store.postgres import database as postgres
from wardian.store.postgres import pool as postgres_pool
from wardian.store.store import Store
from wardian.store.upkeep import verify
from wardian.testing import ScriptedModel, call

on_postgres = pytest.mark.parametrize(
    "location", [pytest.param("postgresql", marks=pytest.mark.cluster)], indirect=True
)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:s3cret@127.0.0.1:PORT/db",
        " postgres://me@127.0.0.1:PORT/db?password=s3cret\n",
        "postgresql://me:s3cret%@127.0.0.1:PORT/db",
        "postgresql://me:s3cret%ff@127.0.0.1:PORT/db",
        "postgresql://me:s3cret@s3cret@127.0.0.1:PORT/db",
        "postgresql://me:s3cret/s3cret@127.0.0.1:PORT/db",
        "postgresql://me:s3cret?s3cret@127.0.0.1:PORT/db",
        "postgresql://me@127.0.0.1:PORT/db?password=a&s3cret",
        "postgresql:/me:s3cret@127.0.0.1:PORT/db",
        "postgresql+psycopg://me:s3cret@127.0.0.1:PORT/db",
        "host=127.0.0.1 port=PORT password=s3cret",
    ],
)
def test_a_url_that_is_wrong_or_unreachable_is_refused_without_its_password(url):
    with pytest.raises((StoreError, UsageError), match="postgres") as refused:
        Agent(ScriptedModel(), store=url.replace("PORT", str(*free_ports(1)))).run("Go.")
    assert "s3cret" not in "".join(traceback.format_exception(refused.value))
    assert list(Path().iterdir()) == []


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda url, sql: url.replace(PASSWORD, f"{PASSWORD}s"), "password authentication failed"),
        (lambda url, sql: f"{url}x", "does not exist"),
        (lambda url, sql: sql("CREATE TABLE t (x int)"), "some other program's database"),
        (lambda url, sql: Store(locate(url)).close() or sql("UPDATE wardian SET format = 99"), "format 99.*Upgrade"),
    ],
    ids=["password", "name", "foreign", "newer"],
)
def test_the_command_names_a_bad_database_in_one_line(postgres_url, postgres_server, cli, spoil, message):
    url = spoil(postgres_url, lambda sql: postgres_server.sql(sql, postgres_url.rpartition("/")[2])) or postgres_url
    (line,) = cli("runs", "list", "--store", url, exits=1).stderr.splitlines()
    assert re.search(rf"postgresql://wardian@127\.0\.0\.1:\d+/\w+ .*{message}", line)
    assert PASSWORD not in line


@pytest.mark.cluster
def test_an_old_server_another_encoding_and_a_missing_privilege_are_named(postgres_server, postgres_url, monkeypatch):
    with pytest.raises(StoreError, match=r"in LATIN1\. Use 14 or later, in UTF8"):
        Store(locate(postgres_server.new_database("ENCODING LATIN1 TEMPLATE template0")))
    name = postgres_url.rpartition("/")[2]
    postgres_server.sql(f"CREATE USER {name} PASSWORD '{PASSWORD}'; ALTER DATABASE {name} OWNER TO {name}")
    plain = locate(postgres_url.replace("//wardian", f"//{name}"))
    with pytest.raises(StoreError, match="an administrator to CREATE EXTENSION vector"):
        Store(plain)
    postgres_server.sql("CREATE EXTENSION vector", name)
    assert Agent(ScriptedModel("done"), store=plain.secret).run("Go.").output == "done"
    monkeypatch.setattr(postgres, "OLDEST", 99)
    with pytest.raises(StoreError, match=r"is PostgreSQL \d+ .*Use 99 or later"):
        Store(plain)


@pytest.mark.cluster
async def test_processes_that_start_together_make_the_tables_once(postgres_url):
    for store in await asyncio.gather(*(asyncio.to_thread(Store, locate(postgres_url)) for _ in range(4))):
        with closing(store):
            assert await store.db.rows("SELECT format FROM wardian") == [(1,)]


@on_postgres
async def test_the_password_reaches_no_table_file_or_output(store, cli, home, loopback):
    Path("one.js").write_text("export default () => 1")
    said = [cli("exec", "one.js", "--debug"), cli("doctor"), cli("store", "verify"), cli(typed="/config\n")]
    tables = [await store.db.rows(f"SELECT * FROM {table}") for table in await store.db.tables()]
    files = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    assert str(store.db.path) in said[1].stdout
    assert PASSWORD not in repr([said, tables, files, Agent(ScriptedModel()).settings.chosen])


@on_postgres
async def test_a_commit_is_one_round_trip(store, monkeypatch):
    sent, execute = [], AsyncConnection.execute
    async with own(store, "s", "me") as log:
        await asyncio.sleep(0.1)
        monkeypatch.setattr(AsyncConnection, "execute", lambda self, sql: sent.append(sql) or execute(self, sql))
        for event in ev.SessionCreated("me"), ev.RunStarted("r", "Go. " * 5000):
            log.append(event)
        log.settle(1)
        await log.commit(sync=True)
        # Text sets up a connection, which the announcer may be opening.
        assert len([sql for sql in sent if isinstance(sql, bytes) and b"NOTIFY" not in sql]) == 1


@on_postgres
async def test_a_restart_costs_a_run_nothing_and_watchers_hear_again(store, rival, postgres_server):
    paid = []

    @tool
    async def pay() -> None:
        paid.append(1)
        await asyncio.to_thread(postgres_server.stop)
        paid.append(asyncio.get_running_loop().call_later(0.5, postgres_server.start))

    with rival.watch("mail") as changed:
        result = await Agent(ScriptedModel(call("pay"), "done"), tools=[pay]).arun("Pay.")
        assert (result.status, paid.count(1), await verify(store)) == ("completed", 1, [])
        await asyncio.sleep(1.5)
        changed.clear()
        await store.mail.post("s", "in", b"{}")
        await asyncio.wait_for(changed.wait(), 5)


@on_postgres
async def test_nobody_loses_a_lease_because_the_database_was_down(location, store, postgres_server, sql):
    with closing(Store(location, lease=600)) as owner:
        assert await owner.leases.acquire("s", "me")
        postgres_server.restart()
        sql("UPDATE owners SET seen = seen - interval '1 day'")
        assert await store.leases.acquire("s", "me") is None


@on_postgres
async def test_a_database_that_stays_away_is_named(store, postgres_server, monkeypatch):
    monkeypatch.setattr(postgres_pool, "RECONNECT_SECONDS", 0.1)
    postgres_server.stop()
    try:
        with pytest.raises(StoreError, match=r"wardian@127.* cannot be reached"):
            await store.runs("1 = 1")
    finally:
        postgres_server.start()
    assert await store.runs("1 = 1") == []


@pytest.mark.cluster
async def test_a_commit_whose_answer_is_lost_breaks_the_log(postgres_url, postgres_server):
    doomed = []

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", postgres_server.port)

        async def pipe(source, sink):
            with closing(sink), suppress(OSError):
                while (data := await source.read(1 << 16)) and sink not in doomed:
                    doomed.extend([writer] * (b"INSERT INTO events" in data))
                    sink.write(data)

        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        url = postgres_url.replace(f":{postgres_server.port}", f":{proxy.sockets[0].getsockname()[1]}")
        with closing(await asyncio.to_thread(Store, locate(url))) as store:
            async with own(store, "s", "me") as log:
                log.append(ev.SessionCreated("me"))
                for _ in range(2):
                    with pytest.raises(StoreError, match="broke off"):
                        await log.commit(sync=True)
            async with own(store, "s", "me") as log:
                assert log.state.user == "me"  # It had gone through.


FREEZES = """
import asyncio, os, signal
from wardian.core import events as ev
from wardian.runtime.settings import Settings
from wardian.store.log import own
from wardian.store.store import Store

async def freeze():
    print("freezing", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)

async def in_the_transaction(store, log):
    log.include(lambda: store.db.rows("SELECT 1"))
    log.include(freeze)

async def after_the_commit(store, log):
    store.db.sync = freeze

async def main():
    store = Store(Settings({}).store, lease=1)
    async with own(store, "s", "me") as log:
        log.append(ev.SessionCreated("me"))
        await WHEN(store, log)
        await log.commit(sync=True)
        print("writing")

asyncio.run(main())
"""


@on_postgres
@pytest.mark.parametrize(
    ("when", "error"), [("in_the_transaction", "broke off"), ("after_the_commit", Fenced.__name__)]
)
async def test_a_frozen_owner_loses_its_locks_and_begins_no_write_when_it_wakes(store, elsewhere, when, error):
    frozen = elsewhere(FREEZES.replace("WHEN", when))
    async with asyncio.timeout(20):
        while not await store.leases.acquire("s", "me"):
            await asyncio.sleep(0.05)
    frozen.send_signal(signal.SIGCONT)
    out, err = frozen.communicate()
    assert (out, error in err) == ("", True)


@on_postgres
async def test_an_owner_that_wakes_before_anybody_has_taken_over_carries_on(store, elsewhere):
    frozen = elsewhere(FREEZES.replace("WHEN", "after_the_commit"))
    await asyncio.sleep(1.5)
    frozen.send_signal(signal.SIGCONT)
    assert frozen.communicate() == ("writing\n", "")


@on_postgres
async def test_a_process_that_ends_at_once_still_announces_and_gives_its_lease_up(store, rival):
    with store.watch("mail") as changed:
        await asyncio.sleep(0.3)
        changed.clear()
        await rival.mail.post("s", "in", b"{}")
        rival.close()
        await asyncio.wait_for(changed.wait(), 5)
    assert not await store.leases.is_alive(rival.leases.me)
