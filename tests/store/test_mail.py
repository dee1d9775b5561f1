import asyncio

import pytest

from wardian import Agent, Context, UsageError, tool
from wardian.runtime.driving import outbox
from wardian.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("location")


@tool(effect="composite")
async def gather(ctx: Context) -> list[int]:
    return [await ctx.wait_for_signal("n"), await ctx.wait_for_signal("n")]


@pytest.fixture
def model():
    return ScriptedModel(call("gather"), "done")


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(outbox, "BACKOFF_SECONDS", 0)


def test_a_signal_sent_again_under_its_key_counts_once(model):
    agent = Agent(model, tools=[gather])
    run = agent.run("Gather.").run_id
    assert [agent.signal(run, "n", 1, idempotency_key="k").status for _ in range(3)] == ["waiting"] * 3
    with pytest.raises(UsageError, match="belongs to another request"):
        agent.signal(run, "n", 5, idempotency_key="k")
    assert agent.signal(run, "n", 2).status == "completed"
    assert model.results == ["[1,2]"]
    assert agent.signal(run, "n", 1, idempotency_key="k").status == "completed"


async def test_rival_requests_with_one_key_make_one_run(sql):
    model = ScriptedModel("done")
    agent = Agent(model)
    blocking = asyncio.to_thread(agent.run, "Go.", idempotency_key="k")
    results = await asyncio.gather(blocking, *(agent.arun("Go.", idempotency_key="k") for _ in range(4)))
    assert {(result.run_id, result.output) for result in results} == {(results[0].run_id, "done")}
    assert model.requests == 1
    with pytest.raises(UsageError, match="belongs to another request"):
        await agent.arun("Stop.", idempotency_key="k")
    assert sql("SELECT * FROM mail") == []


async def test_a_dead_letter_is_kept_with_its_reason_and_holds_up_none(model, store, cli):
    agent = Agent(model, tools=[gather])
    waiting = agent.run("Gather.")
    async with store.db.transaction():
        await store.mail.post(waiting.session_id, "in", b'{"type": "unheard of"}')
    assert [agent.signal(waiting.run_id, "n", n).status for n in (1, 2)] == ["waiting", "completed"]
    with pytest.raises(UsageError, match="has finished"):
        agent.signal(waiting.run_id, "n", 3)
    unreadable, late = cli.json("store", "verify")["dead_letters"]
    assert "cannot be read" in unreadable
    assert "has finished" in late


async def test_the_key_of_a_dead_letter_can_be_used_again(store):
    async with store.db.transaction():
        await store.mail.settle(await store.mail.post("s", "in", b"first", "k"), "refused")
        await store.mail.post("s", "in", b"second", "k")
        await store.mail.post("s", "in", b"third", "k")
    assert [letter.body for letter in await store.mail.queued("s", "in")] == [b"second"]


def test_a_notice_is_tried_again_under_one_id_and_then_never_again():
    heard = []

    def notify(notice, result):
        heard.append((notice, result.status))
        if len(heard) == 1:
            raise ConnectionError

    agent = Agent(ScriptedModel("done"), notify=notify)
    agent.run("Go.")
    agent.resume()
    assert heard == [(heard[0][0], "completed")] * 2


def test_a_notice_that_cannot_be_delivered_dies_and_the_next_gets_through(sql):
    heard = []

    def notify(notice, result):
        if result.output == "first":
            raise ValueError("no such channel")
        heard.append(result.output)

    agent = Agent(ScriptedModel("first", "second"), notify=notify)
    first = agent.run("Go.")
    agent.run("Again.", session_id=first.session_id)
    assert (first.status, heard) == ("completed", ["second"])
    assert sql("SELECT attempts, note FROM mail WHERE state = 'dead'") == [
        (outbox.ATTEMPTS, "notify raised ValueError('no such channel')")
    ]


def test_a_notice_outlives_a_kill_during_its_delivery(elsewhere, cli):
    sender = elsewhere(
        "from wardian import Agent\nfrom wardian.testing import ScriptedModel\n"
        "Agent(ScriptedModel('done'), notify=lambda *_: (print(flush=True), input())).run('Go.')"
    )
    cli.kill(sender)
    heard = []
    Agent(ScriptedModel("done"), notify=lambda _, result: heard.append(result.output)).resume()
    assert heard == ["done"]
