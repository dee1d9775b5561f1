import asyncio
import os
import signal
import threading
import time

import pytest

from wardian import Agent, StoreError, UsageError, tool
from wardian.core.events import HandlerSet, SessionCreated
from wardian.store.leases import Fenced
from wardian.store.log import own
from wardian.store.upkeep import Retention, collect
from wardian.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("location")
HOLDER = """
import asyncio
from wardian.runtime.settings import Settings
from wardian.store.store import Store

async def hold():
    store = Store(Settings({}).store, lease=1)
    assert await store.leases.acquire("s", "me")
    assert await store.leases.claim({"printer": True, "catalogue": False}, "theirs")
    print("held", flush=True)
    await asyncio.Future()

asyncio.run(hold())
"""


async def soon(store, attempt):
    """At once on SQLite, and when the lease has run out on PostgreSQL."""
    deadline = time.monotonic() + 10 * (store.db.dialect == "postgresql")
    while not (result := await attempt()) and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    return result


async def test_a_live_owner_is_never_replaced_and_a_dead_one_is(store, elsewhere, cli):
    owner = elsewhere(HOLDER)
    if store.db.dialect == "sqlite":
        owner.send_signal(signal.SIGSTOP)  # However long it is silent, it may wake up and write.
    else:
        await asyncio.sleep(2)
    await collect(store, Retention())
    assert await store.leases.acquire("s", "me") is None
    cli.kill(owner)
    assert await soon(store, lambda: store.leases.acquire("s", "me")) == 2


async def test_claims_hold_across_processes_and_lapse_with_their_owner(store, elsewhere, cli):
    owner, claim = elsewhere(HOLDER), store.leases.claim
    assert not await claim({"printer": False}, "mine")
    assert not await claim({"catalogue": True}, "mine")
    assert await claim({"catalogue": False}, "mine")
    cli.kill(owner)
    assert await soon(store, lambda: claim({"printer": True}, "mine"))
    assert not await claim({"catalogue": True}, "another of mine")


async def test_of_many_rivals_one_gets_a_session_or_a_resource(store, rival):
    rivals = [store.leases, rival.leases] * 5
    long = os.urandom(5000).hex()
    tokens = await asyncio.gather(*(each.acquire("s", "me") for each in rivals))
    claims = await asyncio.gather(*(each.claim({long: True}, str(n)) for n, each in enumerate(rivals)))
    assert ([token for token in tokens if token], claims.count(True)) == ([1], 1)


async def test_a_session_that_could_not_be_given_back_is_given_back_later(store, rival, monkeypatch):
    async def refuse(*_):
        raise StoreError("The store is away.")

    with monkeypatch.context() as patch:
        async with own(store, "s", "me"):
            patch.setattr(store.db, "many", refuse)
    await asyncio.sleep(0)
    assert await soon(store, lambda: rival.leases.acquire("s", "me"))


async def test_a_claim_takes_all_of_its_resources_or_none(store, rival):
    assert await rival.leases.claim({"b": True}, "first")
    assert not await store.leases.claim({"a": True, "b": True}, "second")
    assert await rival.leases.claim({"a": True}, "third")
    await store.leases.unclaim({"b": True}, "first")
    assert not await store.leases.claim({"b": True}, "second")
    await rival.leases.unclaim({"b": True}, "first")
    assert await store.leases.claim({"b": True}, "second")


@pytest.mark.parametrize(("kind", "most"), [("exclusive", 1), ("shared", 4)])
async def test_runs_take_turns_only_at_an_exclusive_resource(kind, most):
    inside, peaks, crowd = [], [], asyncio.Event()

    @tool(**{kind: "printer"})
    async def print_page() -> None:
        inside.append(1)
        peaks.append(len(inside))
        if len(inside) == most:
            crowd.set()
        await crowd.wait()
        await asyncio.sleep(0.03)
        inside.pop()

    agent = Agent(ScriptedModel(call("print_page"), "done"), tools=[print_page])
    await asyncio.gather(*(agent.arun("Print.") for _ in range(4)))
    assert (len(peaks), max(peaks)) == (4, most)


async def test_a_session_has_one_owner_even_within_a_process(store, rival):
    async with own(store, "s", "me") as log:
        log.append(SessionCreated("me"))
        await log.commit()
        for other in store, rival:
            async with own(other, "s", "me") as refused:
                assert refused is None
    async with own(rival, "s", "me") as log:
        assert log.state.user == "me"
    with pytest.raises(UsageError, match="is taken"):
        await store.leases.acquire("s", "someone else")


async def test_a_stale_owner_cannot_append_or_release(store, rival, seem_dead, sql):
    async with own(store, "s", "me") as stale:
        stale.append(SessionCreated("me"))
        await stale.commit()
        seem_dead()
        assert await rival.leases.acquire("s", "me")
        for _ in range(2):
            stale.append(HandlerSet("late", "x" * 10_000))
            with pytest.raises(Fenced, match="taken over session s"):
                await stale.commit()
    assert sql("SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM blobs)") == [(1, 0)]
    assert await store.leases.acquire("s", "me") is None


@pytest.mark.parametrize("reconciles", [False, True])
async def test_a_write_that_a_stale_owner_had_begun_is_not_repeated_and_its_outcome_is_shown(
    seem_dead, cli, reconciles
):
    paid, begun, go_on = [], threading.Event(), threading.Event()

    def was_paid() -> bool:
        return bool(paid)

    @tool(reconcile=was_paid if reconciles else None)
    def pay() -> str:
        paid.append(1)
        begun.set()
        go_on.wait(60)
        return "receipt 17"

    # Blocking calls have a loop of their own, and with it another connection and lock file.
    agent = Agent(ScriptedModel(call("pay"), "done"), tools=[pay])
    stale = asyncio.create_task(agent.arun("Pay."))
    await asyncio.to_thread(begun.wait, 60)
    seem_dead()
    taken = agent.resume()
    assert taken.status == ("completed" if reconciles else "quarantined")
    go_on.set()
    with pytest.raises(StoreError, match="taken over"):
        await stale
    shown = cli("runs", "show", taken.run_id)
    assert 'returned "receipt 17"' in shown.stdout + shown.stderr
    if not reconciles:
        assert agent.resume().pending.detail["late_outcome"] == 'returned "receipt 17"'
        assert agent.resolve(taken.run_id, "done").status == "completed"
    assert paid == [1]


def test_the_outcome_of_a_write_that_outlasts_its_timeout_is_shown(until):
    go_on = threading.Event()

    @tool(timeout=0.05)
    def pay() -> str:
        go_on.wait(60)
        return "receipt 18"

    agent = Agent(ScriptedModel(call("pay"), "done"), tools=[pay])
    assert agent.run("Pay.").status == "quarantined"
    go_on.set()
    assert until(lambda: agent.resume().pending.detail.get("late_outcome")) == "returned 'receipt 18'"
