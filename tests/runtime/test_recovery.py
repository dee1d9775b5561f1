import asyncio
import json
import socket
import threading
from dataclasses import replace

import httpx2
import pytest

from wardian import Agent, Context, Failure, Retry, tool
from wardian.gate.context import Output
from wardian.runtime.records.trace import events_of
from wardian.testing import ScriptedModel, call, js

pytestmark = pytest.mark.usefixtures("location")

QUICK = Retry(backoff=0.001, circuit_wait=0.01)


def strategies(agent, result):
    async def read():
        async with agent.runs() as runs:
            lines = events_of(runs.store, await runs.find(result.run_id), derived=False)
            return [line["strategy"] async for line in lines if "strategy" in line]

    return asyncio.run(read())


def flaky(failures, error=None, **traits):
    """An agent whose one tool fails so many times. Returns it, its model, and the key of each attempt."""
    keys = []

    def act(ctx: Context) -> str:
        keys.append(ctx.idempotency_key)
        if len(keys) <= failures:
            raise error or ConnectionResetError("reset")
        return "fine"

    model = ScriptedModel(call("act"), "done")
    return Agent(model, tools=[tool(**traits)(act)]), model, keys


def test_a_read_is_retried_then_waits_for_its_circuit():
    agent, model, _ = flaky(3, effect="read", retry=Retry(5, backoff=0.001, circuit_wait=0.01))
    assert strategies(agent, agent.run("go")) == ["retry", "retry", "wait"]
    assert model.results == ["fine"]


def test_spent_retries_go_to_a_person():
    agent, model, keys = flaky(3, effect="read", retry=QUICK)
    waiting = agent.run("go")
    assert (waiting.pending.kind, len(keys)) == ("review", 3)
    agent.resolve(waiting.run_id, "retry")
    assert model.results == ["fine"]


def test_an_idempotent_write_is_repeated_with_its_key():
    agent, _, keys = flaky(2, effect="idempotent", retry=QUICK)
    assert agent.run("go").status == "completed"
    assert (len(keys), len(set(keys))) == (3, 1)


@pytest.mark.parametrize(("outcome", "attempts", "seen"), [("done", 1, "null"), ("retry", 2, "fine")])
def test_a_write_whose_reply_is_lost_is_quarantined_even_under_auto_approve(outcome, attempts, seen, monkeypatch):
    monkeypatch.setenv("WARDIAN_AUTO_APPROVE", "1")
    agent, model, keys = flaky(1)
    stuck = agent.run("go")
    assert (stuck.status, agent.resume().status, len(keys)) == ("quarantined", "quarantined", 1)
    assert agent.resolve(stuck.run_id, outcome).status == "completed"
    assert (len(keys), model.results) == (attempts, [seen])


@pytest.mark.parametrize(
    ("found", "status", "attempts"), [("receipt", "completed", 1), (False, "completed", 2), (None, "quarantined", 1)]
)
def test_a_write_is_reconciled(found, status, attempts):
    agent, _, keys = flaky(1, reconcile=lambda: found, retry=QUICK)
    assert (agent.run("go").status, len(keys)) == (status, attempts)


def test_a_write_that_took_effect_and_then_failed_is_compensated():
    undone = []
    agent, _, _ = flaky(1, Failure("half", effect="committed"), compensate=lambda: undone.append(1))
    result = agent.run("go")
    assert (strategies(agent, result), undone, result.pending.kind) == (["compensate"], [1], "review")


@pytest.mark.parametrize(("listening", "status"), [(True, "quarantined"), (False, "completed")])
def test_a_librarys_time_out_leaves_a_write_in_doubt_and_a_refused_connection_does_not(listening, status):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()

        @tool
        def pay() -> None:
            try:
                httpx2.post(f"http://127.0.0.1:{server.getsockname()[1]}", timeout=0.5, trust_env=False)
            except httpx2.HTTPError as error:
                raise RuntimeError("The bank failed.") from error

        assert Agent(ScriptedModel(call("pay"), "done"), tools=[pay]).run("go").status == status


def test_a_tool_can_cancel_its_run():
    agent, _, _ = flaky(1, Failure("The customer left.", "cancellation"))
    result = agent.run("go")
    assert (result.status, result.error) == ("cancelled", "The customer left.")


def test_a_read_that_never_returns_times_out_and_the_next_call_works():
    release = threading.Event()

    @tool(effect="read")
    def stuck() -> None:
        release.wait()

    model = ScriptedModel(
        js('import { stuck } from "host:tools"; export default () => stuck()'), js("export default () => 1"), "ok"
    )
    Agent(model, tools=[stuck], host_timeout=200).run("go")
    release.set()
    assert "--host-timeout" in model.results[0]
    assert model.results[1] == '{"result":1}'


def test_a_write_that_times_out_is_quarantined_and_its_late_outcome_shown(until):
    release = threading.Event()

    @tool(timeout=0.05)
    def slow() -> str:
        release.wait()
        return "receipt 7"

    agent = Agent(ScriptedModel(call("slow")), tools=[slow])
    assert agent.run("go").status == "quarantined"
    release.set()
    assert "receipt 7" in until(lambda: agent.resume().pending.detail.get("late_outcome"))


def test_fixed_code_does_not_repeat_the_writes_of_the_call_that_failed(base):
    paid = []

    @tool
    def pay(amount: int) -> int:
        paid.append(amount)
        return len(paid)

    code = """import { pay } from "host:tools"; import { appendFile } from "host:fs-write";
    export default () => { const receipt = pay({ amount: 5 }); appendFile("log", "paid\\n"); return RESULT }"""
    fixed = js(code.replace("RESULT", "receipt"))
    model = ScriptedModel(js(code.replace("RESULT", "reciept")), fixed, fixed, "done")
    Agent(model, tools=[pay], base_dir=base).run("go")
    failed, second, third = map(json.loads, model.results)
    assert (len(failed["committed"]), len(second["notRepeated"])) == (2, 2)
    assert (second["result"], third) == (1, {"result": 2})
    assert (paid, (base / "log").read_text()) == ([5, 5], "paid\npaid\n")


def test_code_that_behaves_differently_on_resume_is_quarantined():
    paid, amounts = [], iter([1, 2])

    @tool
    def pay(amount: int) -> None:
        paid.append(amount)

    @tool(effect="composite")
    async def order(ctx: Context) -> None:
        await ctx.call(pay, amount=next(amounts))
        await ctx.wait_for_signal("go")

    model = ScriptedModel(call("order"), "done")
    agent = Agent(model, tools=[order])
    stuck = agent.signal(agent.run("go").run_id, "go")
    assert (stuck.status, paid) == ("quarantined", [1])
    assert 'pay({"amount":2})' in stuck.pending.message
    agent.resolve(stuck.run_id, "done")
    assert json.loads(model.results[0])["committed"] == ['pay({"amount":1})']


async def test_an_exclusive_claim_keeps_calls_apart_and_a_shared_one_does_not():
    async def peak(**claim):
        inside, most = [], []

        async def work(account: str) -> None:
            inside.append(1)
            await asyncio.sleep(0.2)
            most.append(len(inside))
            inside.pop()

        agent = Agent(ScriptedModel(call("work", account="a"), "ok"), tools=[replace(tool(work), **claim)])
        await asyncio.gather(*(agent.arun("go") for _ in range(3)))
        return max(most)

    assert await peak(exclusive=lambda account: account) == 1
    assert await peak(shared="a") > 1


@pytest.mark.parametrize(
    "error",
    [ExceptionGroup("both", [ConnectionRefusedError(), httpx2.ReadTimeout("")]), asyncio.CancelledError()],
    ids=["one of two servers refused", "a task of its own was cancelled"],
)
def test_a_write_that_may_have_been_sent_is_in_doubt(error):
    @tool
    async def pay() -> None:
        raise error

    assert Agent(ScriptedModel(call("pay"), "done"), tools=[pay]).run("go").status == "quarantined"


def test_a_write_that_was_turned_away_is_sent_again_by_fixed_code():
    answers = iter([Output(b"429", refused=True), 200])
    post = tool(name="post")(lambda: next(answers))
    code = js('import { post } from "host:tools"; export default () => { if (post() !== 200) throw 1; return "sent" }')
    model = ScriptedModel(code, code, "done")
    Agent(model, tools=[post]).run("go")
    assert ("committed" in model.results[0], model.results[1]) == (False, '{"result":"sent"}')


def test_code_that_catches_its_error_and_is_respelled_still_writes_once(base):
    paid = []

    @tool
    def pay(amount: int, memo: str | None = None) -> None:
        paid.append(amount)

    imports = 'import { pay } from "host:tools"; import { appendFile } from "host:fs-write"; export default () => '
    first = '{ try { pay({ amount: 5 }); appendFile("log", "x"); slip } catch (e) { return { error: e.message } } }'
    second = '[pay({ memo: null, amount: "5" }), appendFile("./log", "x"), appendFile("log", "y")]'
    model = ScriptedModel(js(imports + first), js(imports + second), "done")
    Agent(model, tools=[pay], base_dir=base).run("go")
    assert len(json.loads(model.results[0])["committed"]) == 2
    assert (paid, (base / "log").read_text()) == ([5], "xy")


def test_code_cannot_retry_a_write_that_the_user_gave_up_on():
    agent, _, keys = flaky(1)
    code = 'import { act } from "host:tools"; export default () => { try { act() } catch { act() } }'
    denied = agent.deny(agent.execute(code).run_id)
    assert (denied.status, len(keys)) == ("failed", 1)
