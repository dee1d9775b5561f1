"""Commits that yield: several tasks on one Log, cancels, shared syncs, and watching."""

import asyncio
import threading
from contextlib import closing, suppress
from random import Random

import apsw
import msgspec
import pytest

from wardian import Agent, Context, StoreError, tool
from wardian.core import events as ev
from wardian.core.mail import Signal
from wardian.store import sqlite
from wardian.store.log import own
from wardian.store.store import NEEDS_A_PERSON, Store
from wardian.store.upkeep import verify
from wardian.testing import ScriptedModel, call

on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


@pytest.fixture
async def log(store):
    async with own(store, "s", "me") as log:
        log.append(ev.SessionCreated("me"))
        await log.commit()
        yield log


@pytest.fixture
def slow_disk(monkeypatch):
    """Each sync is noted, and then waits for `slow_disk.set()`."""
    free, sync_data = threading.Event(), sqlite.sync_data
    free.syncs = []
    monkeypatch.setattr(sqlite, "sync_data", lambda fd: (free.syncs.append(fd), free.wait(30), sync_data(fd)))
    yield free
    free.set()


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


async def test_tasks_that_commit_on_one_log_and_are_cancelled_lose_and_repeat_nothing(store, log):
    random, appended = Random(0), []

    async def write(name):
        for n in range(60):
            appended.append(ev.HandlerSet(name, f"{n} " * random.choice([1, 3000])))
            log.append(appended[-1])
            blob = log.put(f"{name} {n}".encode())
            commit = asyncio.create_task(log.commit(sync=n % 2))
            for _ in range(random.randrange(12)):
                await asyncio.sleep(0)
            assert await log.get(blob.hash) == f"{name} {n}".encode()
            if random.random() < 0.5:
                commit.cancel()
            with suppress(asyncio.CancelledError):
                await commit

    await asyncio.gather(*map(write, "abcde"))
    await log.commit()
    assert [stored.event async for stored in store.events("s", 1)] == appended
    state, _, checkpoint = await store.fold("s")
    assert (state, checkpoint > 0, await verify(store)) == (log.state, True, [])


async def test_a_commit_waits_for_another_tasks_that_has_taken_its_events(store, rival, log):
    log.append(ev.HandlerSet("h", "code"))
    first = asyncio.create_task(log.commit())
    for _ in range(2):
        await asyncio.sleep(0)
    await log.commit(sync=True)
    assert (await rival.fold("s"))[1] == 2
    await first


async def test_a_letter_that_is_settled_is_not_offered_again_before_the_commit(store, log):
    first, second = [await store.mail.post("s", "in", b"{}") for _ in range(2)]
    log.settle(first)
    assert [letter.n for letter in await log.inbox()] == [second]


async def test_a_step_that_fails_stores_nothing_and_breaks_the_log(store, log):
    log.append(ev.HandlerSet("h", "code"))
    log.include(lambda: store.db.many("INSERT INTO sessions (id, user_id) VALUES (?, ?)", [("s", "me")]))
    for _ in range(2):
        with pytest.raises(StoreError, match="refused an operation"):
            await log.commit()
    assert (await store.fold("s"))[1] == 1


async def test_a_transaction_belongs_to_its_task(store):
    with suppress(KeyError):
        async with store.db.transaction():
            await store.db.rows("INSERT INTO chores VALUES ('undone', 1)")
            other = asyncio.create_task(store.db.rows("INSERT INTO chores VALUES ('done', 1)"))
            await asyncio.sleep(0.01)
            raise KeyError
    await other
    assert await store.db.rows("SELECT name FROM chores") == [("done",)]


@pytest.mark.parametrize("text", ["a\0b", "\ufdd00\ufdd0\0", "it's ? -- \\' %s", "\U0010ffff"])
async def test_any_text_comes_back_as_it_was(store, text):
    await store.db.many("INSERT INTO chores VALUES (?, 0 -?)", [(text, -1), ("a", True)])
    sql = "SELECT name, '?', sum(done_at), ?, ? FROM chores WHERE name = ? GROUP BY name -- Why?"
    assert await store.db.rows(sql, text.encode(), 0.5, text) == [(text, "?", 1, text.encode(), 0.5)]


@on_sqlite
async def test_syncs_that_come_together_are_one_and_the_loop_runs_meanwhile(store, slow_disk):
    async def write(n):
        async with store.db.transaction(sync=True):
            await store.db.rows("INSERT INTO chores VALUES (?, 1)", str(n))

    writes = [asyncio.create_task(write(0))]
    await eventually(lambda: slow_disk.syncs)
    writes += [asyncio.create_task(write(n)) for n in range(1, 100)]
    await asyncio.sleep(0.01)
    assert not any(task.done() for task in writes)
    writes.pop().cancel()
    slow_disk.set()
    await asyncio.gather(*writes)
    assert len(slow_disk.syncs) == 2  # Those that came after the first had begun cannot count on it.


@on_sqlite
async def test_nobody_is_told_that_a_run_has_finished_before_that_is_synced(store, slow_disk, sql):
    run = asyncio.create_task(Agent(ScriptedModel("done")).arun("Go."))
    await eventually(lambda: sql("SELECT 1 FROM runs WHERE status = 'completed'"))
    asked = asyncio.create_task(store.result(sql("SELECT id FROM runs")[0][0]))
    await asyncio.sleep(0.01)
    assert (run.done(), asked.done()) == (False, False)
    slow_disk.set()
    assert (await asked).output == (await run).output == "done"


@on_sqlite
async def test_a_write_that_is_cancelled_while_its_intent_is_synced_is_not_in_doubt(store, slow_disk):
    paid = []

    @tool
    async def pay() -> None:
        paid.append(1)

    run = asyncio.create_task(Agent(ScriptedModel(call("pay"), "done"), tools=[pay]).arun("Pay.", session_id="s"))
    await eventually(lambda: slow_disk.syncs)
    run.cancel()
    await asyncio.sleep(0.01)
    slow_disk.set()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert (paid, [entry.in_doubt for entry in await store.journal("s", 1, 1)]) == ([], [False])


@on_sqlite
async def test_a_signal_that_comes_while_a_run_is_being_set_aside_is_taken_once_and_carried_on(store, slow_disk, sql):
    @tool(effect="composite")
    async def listen(ctx: Context) -> int:
        return await ctx.wait_for_signal("n")

    run = asyncio.create_task(Agent(ScriptedModel(call("listen"), "done"), tools=[listen]).arun("Go.", session_id="s"))
    await eventually(lambda: sql("SELECT 1 FROM runs WHERE status = 'waiting'"))
    await store.mail.post("s", "in", msgspec.json.encode(Signal(sql("SELECT id FROM runs")[0][0], "n", 1)))
    await eventually(lambda: not sql("SELECT 1 FROM mail"))
    slow_disk.set()
    assert (await run).output == "done"
    assert sum([isinstance(stored.event, ev.SignalReceived) async for stored in store.events("s")]) == 1


@on_sqlite
async def test_a_sync_that_fails_breaks_the_log(log, monkeypatch):
    def fail(fd):
        raise OSError

    with monkeypatch.context() as patch:
        patch.setattr(sqlite, "sync_data", fail)
        with pytest.raises(StoreError, match="Check the disk"):
            await log.commit(sync=True)
    with pytest.raises(StoreError, match="Check the disk"):
        await log.commit(sync=True)


@on_sqlite
async def test_the_loop_runs_while_a_commit_waits_for_a_lock_and_a_cancel_loses_nothing(store, log, path):
    log.append(ev.HandlerSet("h", "code"))
    with closing(apsw.Connection(str(path))) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(log.commit(), 0.02)
        commit = asyncio.create_task(log.commit())
        await asyncio.sleep(0.01)
    await commit
    assert (await store.fold("s"))[1] == 2


@on_sqlite
async def test_the_write_ahead_log_stays_small_and_emptying_it_wakes_nobody(store, path, monkeypatch):
    monkeypatch.setattr(sqlite, "CHECKPOINT_PAGES", 20)
    monkeypatch.setattr(sqlite, "POLL_SECONDS", 0.005)
    with store.watch("quiet") as changed:
        for n in range(600):
            async with store.db.transaction(sync=True):
                await store.db.rows("INSERT INTO blobs VALUES ('me', ?, NULL, zeroblob(20000))", str(n))
    assert path.with_name("wardian.db-wal").stat().st_size < 600 * 20_000 / 2
    assert not changed.is_set()


async def test_a_store_that_was_restored_from_a_backup_syncs_too(path, tmp_path):
    with closing(Store(path)) as store:
        await store.db.rows("VACUUM INTO ?", str(tmp_path / "backup.db"))
    assert (await Agent(ScriptedModel("done"), store=tmp_path / "backup.db").arun("Go.")).output == "done"


async def test_a_watcher_hears_of_its_topic_after_the_commit_here_and_elsewhere(store, rival):
    with store.watch("mail:s") as here, rival.watch("mail:s") as there, store.watch("mail:other") as other:
        await asyncio.sleep(0.3 * (store.db.dialect == "postgresql"))  # Beginning to listen wakes everybody.
        for event in here, there, other:
            event.clear()
        async with store.db.transaction():
            await store.mail.post("s", "in", b"{}")
            assert not here.is_set()
        assert here.is_set()
        await asyncio.wait_for(there.wait(), 5)
        assert await rival.mail.queued("s", "in")
        assert not other.is_set()


async def test_a_cancel_from_elsewhere_reaches_a_run_that_polls_for_nothing(location):
    begun = asyncio.Event()

    @tool(effect="read")
    async def look() -> None:
        begun.set()
        await asyncio.Future()

    agent = Agent(ScriptedModel(call("look")), tools=[look])
    running = asyncio.create_task(agent.arun("Look."))
    await begun.wait()
    await asyncio.sleep(0.15)
    async with agent.runs() as runs:
        run = await runs.latest()
    await asyncio.wait_for(asyncio.to_thread(agent.cancel, run.id), 5)  # Blocking calls have a store of their own.
    assert (await running).status == "cancelled"


async def test_the_run_list_says_what_a_run_waits_for_and_until_when(store):
    @tool(effect="composite")
    async def nap(ctx: Context) -> None:
        await ctx.sleep(3600)

    async with Agent(ScriptedModel(call("nap")), tools=[nap]).runs() as runs:
        napping = await runs.start("Nap.")
        due = "SELECT min(due) FROM runs WHERE due IS NOT NULL"
        assert await store.db.rows(due) == [(napping.pending.due,)]
        await runs.pause(napping.run_id)
        assert await store.db.rows(due) == [(None,)]
    asking = await Agent(ScriptedModel(call("ask_user", question="Well?"))).arun("Ask.")
    assert [run.id for run in await store.runs(f"user_id = ? AND {NEEDS_A_PERSON}", "owner")] == [asking.run_id]


async def test_pages_of_runs_miss_none_that_began_in_the_same_millisecond(store):
    async with own(store, "s", "me") as log:
        log.append(ev.SessionCreated("me"))
        for n in range(5):
            log.append(ev.RunStarted(f"r{n}", "Go."), at=1)
            log.append(ev.RunFinished("cancelled"), at=1)
        await log.commit()
    listed, after = [], None
    while page := await store.runs("user_id = ?", "me", limit=2, after=after):
        listed, after = listed + page, (page[-1].started, page[-1].n)
    assert [run.id for run in listed] == ["r4", "r3", "r2", "r1", "r0"]


@on_sqlite
@pytest.mark.parametrize(
    "query",
    [
        "user_id = 'me' AND (started, n) < (1, 1) ORDER BY started DESC, n DESC",
        f"user_id = 'me' AND {NEEDS_A_PERSON} ORDER BY started DESC, n DESC",
        "status = 'running' ORDER BY started DESC, n DESC",
        "due <= 1 ORDER BY due",
    ],
)
async def test_a_servers_lists_read_only_the_rows_that_they_return(store, query):
    ((*_, plan),) = await store.db.rows(f"EXPLAIN QUERY PLAN SELECT * FROM runs WHERE {query}")
    wanted = {"(started, n) <": "by_time", "waits_for": "waiting", "status": "running", "due": "due"}
    assert f"INDEX runs_{next(index for words, index in wanted.items() if words in query)}" in plan
