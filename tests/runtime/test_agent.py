import asyncio
import inspect
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Annotated

import pydantic
import pytest

from wardian import Agent, Context, Failure, Retry, UsageError, tool
from wardian.testing import ScriptedModel, call, js, together


@tool(effect="read")
def stock(sku: str) -> int:
    """Units in the warehouse."""
    return {"A": 7, "B": 9}[sku]


def test_a_tool_is_called_by_the_model_and_by_its_code():
    code = 'import { stock } from "host:tools"; export default () => stock({ sku: "A" }) + stock({ sku: "B" })'
    model = ScriptedModel(call("stock", sku="A"), js(code), "sixteen")
    result = Agent(model, tools=[stock], instructions="Be terse.").run("go")
    assert (result.status, result.output, result.steps) == ("completed", "sixteen", 3)
    assert model.results == ["7", '{"result":16}']
    assert "Be terse." in model.prompt.system
    assert stock("A") == 7


def test_wrong_arguments_and_exceptions_go_back_to_the_model():
    model = ScriptedModel(call("stock", code="A"), call("stock", sku="Z"), call("use_tool", name="stok"), "sorry")
    assert Agent(model, tools=[stock]).run("go").status == "completed"
    assert "stock takes sku" in model.results[0]
    assert "KeyError" in model.results[1]
    assert "Did you mean stock?" in model.results[2]


def test_the_scripted_model_can_call_only_listed_tools():
    with pytest.raises(AssertionError, match="not listed"):
        Agent(ScriptedModel(call("list_handlers"))).run("go")


@dataclass
class Plain:
    n: int
    day: date


class Checked(pydantic.BaseModel):
    n: int
    day: date


@pytest.mark.parametrize("kind", [Plain, Checked])
def test_an_answer_that_does_not_fit_the_output_type_is_asked_for_again(kind):
    model = ScriptedModel('{"n": "many"}', '```json\n{"n": 2, "day": "2024-02-29"}\n```')
    assert Agent(model, output=kind).run("go").output == kind(n=2, day=date(2024, 2, 29))
    assert "does not fit" in model.prompt.messages[-1].text


def test_an_answer_that_never_fits_fails_the_run():
    result = Agent(ScriptedModel(*["no"] * 9), output=int).run("go")
    assert (result.status, result.steps) == ("failed", 4)


def test_a_pydantic_model_can_be_an_argument():
    @tool(effect="read")
    def year(item: Checked) -> int:
        return item.day.year

    model = ScriptedModel(call("year", item={"n": 1, "day": "2031-01-01"}), call("year", item={"n": "x"}), "ok")
    Agent(model, tools=[year]).run("go")
    assert model.results[0] == "2031"
    assert "Invalid arguments" in model.results[1]


def test_reads_overlap_and_writes_keep_their_order():
    meeting, order = threading.Barrier(3, timeout=30), []

    @tool(effect="read")
    def meet(n: int) -> int:
        meeting.wait()
        return n

    @tool
    async def write(n: int) -> None:
        await asyncio.sleep(0.03 - n / 100)
        order.append(n)

    model = ScriptedModel(together(*(call(name, n=n) for name in ("meet", "write") for n in range(3))), "ok")
    Agent(model, tools=[meet, write]).run("go")
    assert (model.results[:3], order) == (["0", "1", "2"], [0, 1, 2])


def test_a_stream_tells_what_happens_in_order():
    stream = Agent(ScriptedModel(call("stock", sku="A"), "seven"), tools=[stock]).stream("go")
    seen = [(update.kind, update.text) for update in stream if update.kind != "notice"]
    assert seen == [("call", '{"sku":"A"}'), ("result", "7"), ("text", "seven")]
    assert stream.result.output == "seven"


async def test_one_agent_serves_concurrent_runs_each_with_its_context():
    @tool(effect="read")
    async def who(ctx: Context) -> str:
        await asyncio.sleep(0.01)
        return ctx.context

    agent = Agent(ScriptedModel(call("who"), lambda prompt: prompt.messages[-1].results[0].text), tools=[who])
    names = [f"user {n}" for n in range(20)]
    assert [r.output for r in await asyncio.gather(*(agent.arun("go", context=name) for name in names))] == names
    assert agent.run("blocking, inside a running loop", context="me").output == "me"
    assert [update.text async for update in agent.stream("go", context="you")][-1] == "you"


def test_requests_to_one_session_are_taken_in_turn():
    agent = Agent(ScriptedModel(*map(str, range(8))))
    with ThreadPoolExecutor(8) as threads:
        answers = threads.map(lambda n: agent.run(f"request {n}", session_id="chat").output, range(8))
    assert sorted(answers) == list("01234567")


def test_an_idempotency_key_gives_one_run_and_refuses_another_request():
    model = ScriptedModel("once")
    agent = Agent(model)
    with ThreadPoolExecutor(4) as threads:
        runs = set(threads.map(lambda _: agent.run("go", idempotency_key="k").run_id, range(4)))
    assert (len(runs), model.requests) == (1, 1)
    with pytest.raises(UsageError, match="another request"):
        agent.run("something else", idempotency_key="k")


def counting(count):
    return ScriptedModel(*(js(f"export default () => {n}") for n in range(count)), "done")


@pytest.mark.parametrize(
    ("budget", "flag"), [({"max_steps": 2}, "--max-steps"), ({"max_tokens": 50}, "--max-tokens")], ids=str
)
def test_a_spent_budget_stops_the_run_before_the_next_request(budget, flag):
    model = counting(5)
    result = Agent(model, **budget).run("go")
    assert (result.status, model.requests) == ("failed", 2)
    assert flag in result.error


def test_the_time_budget_interrupts_a_read_but_not_a_write():
    finished = []

    async def slow(seconds: float) -> None:
        await asyncio.sleep(seconds)
        finished.append(seconds)

    for effect, seconds in ("read", 60), ("write", 1):
        agent = Agent(ScriptedModel(call("slow", seconds=seconds)), tools=[tool(effect=effect)(slow)], max_time=0.5)
        assert "--max-time" in agent.run("go").error
    assert finished == [1]


def test_a_run_that_makes_no_progress_stops():
    result = Agent(ScriptedModel(*[call("stock", sku="A")] * 20), tools=[stock]).run("go")
    assert (result.status, result.steps) == ("failed", 4)
    assert "no progress" in result.error


def test_a_long_run_is_compacted_and_keeps_its_request(loopback):
    from loopback import js as remote_js
    from loopback import say

    left = iter(range(25))

    def answer(request):
        if not request.get("tools"):
            return say("A summary.")
        step = next(left, None)
        return say("finished") if step is None else remote_js(f'export default () => "{step} ferns ".repeat(400)')

    loopback.answer = answer
    assert Agent(context_window=12_000).run("Count the ferns").output == "finished"
    assert max(loopback.sizes) // 4 < 12_000
    assert "Count the ferns" in json.dumps(loopback.requests[-1])


def test_a_failing_model_is_replaced_by_the_fallback():
    def refuse(prompt):
        raise Failure("gone", "permanent_dependency")

    agent = Agent(ScriptedModel(refuse), fallback_model=ScriptedModel("from the spare", name="spare"))
    assert agent.run("go").output == "from the spare"


@tool
def capped(amount: Annotated[int, pydantic.Field(le=5)] | None = None) -> None:
    pass


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Agent(tools=[print]), "Decorate it"),
        (lambda: Agent(tools=[stock, stock]), "already"),
        (lambda: Agent(max_step=3), "Did you mean max_steps"),
        (lambda: Agent(system_prompt="Be brief."), "Use instructions="),
        (lambda: Agent([stock]), "A model is a name"),
        (lambda: Agent(tools=stock), "takes a list"),
        (lambda: Agent(instructions=print), "take text"),
        (lambda: Agent(notify="ops@example.org"), "takes a function"),
        (lambda: Agent().workspace(), "has no workspace"),
        (lambda: Agent(ScriptedModel()).stream("go").result, "read to its end"),
        (lambda: ScriptedModel({"refunded": 5}), r"say\(value\), not a dict"),
        (lambda: Agent(max_steps=0), "whole number"),
        (lambda: Agent(ScriptedModel()).run("  "), "empty"),
        (lambda: Agent(ScriptedModel()).resume(), "no session"),
        (lambda: Agent().approve("run_0"), "no run"),
        (lambda: tool(retry=Retry())(lambda: 1), "needs a name"),
        (lambda: tool(name="pay", retry=Retry())(lambda: 1), "could write twice"),
        (lambda: tool(name="look", effect="read", retry=3)(lambda: 1), "retry=Retry"),
        (lambda: tool(name="pay", compensate=lambda amt: 1)(lambda amount: 1), "no argument `amt`"),
        (lambda: Agent(ScriptedModel(), base_dir="caf\udce9").run("go"), "UTF-8"),
        (lambda: Agent(tools=[capped]), "would ignore the rules on `amount`"),
        (lambda: Agent(ScriptedModel()).run("go", idempotency_key=""), "key is empty"),
        (lambda: Agent(ScriptedModel()).run("go", session_id=5), "session id is text"),
    ],
)
def test_misuse_is_named(mistake, words):
    with pytest.raises(UsageError, match=words):
        mistake()


def test_text_and_calls_share_a_reply_and_another_agent_reads_the_result():
    model = ScriptedModel(together("Looking.", call(stock, sku="A")), "Seven.")
    assert model.results == []
    stream = Agent(model, tools=[stock]).stream("go")
    assert [update.text for update in stream if update.kind in ("text", "result")] == ["Looking.", "7", "Seven."]
    assert Agent().result(stream.result.run_id) == stream.result


def test_help_shows_the_parameters_of_a_request():
    for method in Agent().run, Agent().arun, Agent().stream:
        assert list(inspect.signature(method).parameters)[:2] == ["prompt", "session_id"]
    assert inspect.iscoroutinefunction(Agent.arun)


def test_a_session_id_of_the_users_never_stands_for_a_longer_one():
    agent = Agent(ScriptedModel("private"))
    agent.run("go", session_id="chat-12")
    for name in "chat-1", "":
        with pytest.raises(UsageError, match="no session"):
            agent.resume(name)
    assert agent.resume(agent.run("go").session_id[:8]).output == "private"


def rows():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    yield from db.execute("SELECT 1 AS n")
    db.close()


async def rows_in_time():
    yield {"n": 1}


@pytest.mark.parametrize("function", [rows, rows_in_time, partial(lambda row: {0: row}.values(), {"n": 1})])
def test_generators_rows_and_views_reach_the_model_as_their_data(function):
    model = ScriptedModel(call("rows"), "ok")
    Agent(model, tools=[tool(name="rows")(function)]).run("go")
    assert model.results == ['[{"n":1}]']


def test_an_event_that_comes_as_json_text_is_sent_back():
    model = ScriptedModel(js("export default (event) => event.n", '{"n": 1}'), "ok")
    Agent(model).run("go")
    assert "as an object" in model.results[0]


def test_the_model_is_still_told_of_its_folder_once_the_first_turn_is_summarised(loopback, base):
    from loopback import say

    answers = iter(["ferns " * 8000, "A summary.", "ok"])
    loopback.answer = lambda _: say(next(answers))
    agent = Agent(context_window=12_000, base_dir=base)
    assert agent.run("Again", session_id=agent.run("List the ferns").session_id).output == "ok"
    assert str(base) in json.dumps(loopback.requests[-1])


def test_a_composites_result_with_no_json_form_fails_only_its_call():
    @tool(effect="composite")
    async def circle() -> list:
        items = []
        items.append(items)
        return items

    model = ScriptedModel(call("circle"), "ok")
    assert (Agent(model, tools=[circle]).run("go").output, "no JSON form" in model.results[0]) == ("ok", True)


def test_a_request_names_its_user_and_the_window():
    model = ScriptedModel("ok")
    Agent(model, context_window=50_000).run("go")
    assert (model.prompt.user, model.prompt.context_window) == ("owner", 50_000)
