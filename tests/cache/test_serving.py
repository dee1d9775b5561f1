"""The serving cache, in runs."""

import asyncio

import pytest
from loopback import Loopback, error, say, think, together
from msgspec.structs import replace

from wardian import Agent, Failure
from wardian.cache.guard import Guard
from wardian.core.messages import UserMessage
from wardian.models import serving
from wardian.runtime.settings import Settings
from wardian.testing import Prompt, ScriptedModel, call, js


@pytest.fixture(autouse=True)
def _on(home, monkeypatch):
    monkeypatch.setenv("HYPHA_SERVING_CACHE", "memory")


def types(lines):
    return [line["type"].removeprefix("llm.cache.") for line in lines]


def test_a_hit_is_streamed_like_the_reply_and_costs_nothing(kind, loopback, trace):
    loopback.script(together(think("Hm."), say("Paris")))
    agent = Agent("openai:gpt-4o", max_cost=1)
    streams = [agent.stream("Capital?") for _ in range(2)]
    shown = [[(u.kind, u.text) for u in stream if u.kind in ("text", "reasoning")] for stream in streams]
    first, second = (stream.result for stream in streams)
    assert shown == [[("reasoning", "Hm."), ("text", "Paris")]] * 2
    assert (len(loopback.requests), second.output, second.usage.input_tokens) == (1, "Paris", 0)
    assert agent.cost(first.run_id) > agent.cost(second.run_id) == 0
    assert [types(trace(agent, run, "llm.cache")) for run in (first, second)] == [["miss", "write"], ["hit"]]
    assert agent.replay(second.run_id).difference is None


def test_hits_leave_the_budget_whole_and_their_calls_are_still_made(base):
    code = 'import { appendFile } from "host:fs-write"; export default () => appendFile("n", "x")'
    model = ScriptedModel(js(code), "ok")
    assert Agent(model, base_dir=base).run("go").status == "completed"
    assert Agent(model, base_dir=base, max_tokens=1).run("go").status == "completed"
    assert (model.requests, (base / "n").read_text()) == (2, "xx")


def test_any_difference_in_the_request_misses(loopback, monkeypatch):
    first = Agent().run("a")
    Agent().run("b")
    Agent().run("a", session_id=first.session_id)
    Agent(instructions="Be brief.").run("a")
    Agent(reasoning_effort="low").run("a")
    Agent("openai:other").run("a")
    Agent().run("a")
    assert len(loopback.requests) == 6
    elsewhere = Loopback()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{elsewhere.url}/v1")
    Agent().run("a")
    elsewhere.close()
    assert len(elsewhere.requests) == 1


async def test_one_user_never_gets_anothers_reply(kind):
    model = ScriptedModel(lambda prompt: f"for {prompt.user}")
    async with Agent(model).runs() as runs:
        for runs.user in "ann", "bob", "ann":
            assert (await runs.start("Who am I?")).output == f"for {runs.user}"
    assert model.requests == 2


def test_errors_are_not_kept(loopback):
    loopback.script(error(400, "no"))
    assert Agent().run("a").status == "failed"
    loopback.script(say("yes"))
    assert Agent().run("a").output == "yes"


@pytest.mark.parametrize(
    ("variables", "options", "seen"),
    [
        ({}, {"no_cache": True}, ["bypass", "bypass", "bypass"]),
        ({"RESPECT_NO_CACHE": "false"}, {"no_cache": True}, ["hit", "write", "hit"]),
        ({"MODE": "read"}, {}, ["hit", "miss", "miss"]),
        ({"MODE": "write"}, {}, ["write", "write", "write"]),
        ({"MAX_ENTRY_BYTES": "9"}, {}, ["hit", "miss", "miss"]),
        ({"SCOPE_REQUIREMENT": "session"}, {}, ["write", "write", "write"]),
    ],
)
def test_policies(variables, options, seen, monkeypatch, trace):
    monkeypatch.setenv("HYPHA_SERVING_CACHE", "sqlite")
    model = ScriptedModel("ok")
    Agent(model).run("old")
    for name, value in variables.items():
        monkeypatch.setenv(f"HYPHA_SERVING_CACHE_{name}", value)
    agent = Agent(model, **options)
    assert [types(trace(agent, agent.run(text), "llm.cache"))[-1] for text in ("old", "new", "new")] == seen


def test_a_failing_store_is_passed_by_unless_the_mode_is_strict(tmp_path, monkeypatch, trace):
    (tmp_path / "cache").write_text("not a database" * 100)
    monkeypatch.setenv("HYPHA_SERVING_CACHE_SQLITE_PATH", str(tmp_path / "cache"))
    agent = Agent(ScriptedModel("ok"), serving_cache="sqlite")
    result = agent.run("go")
    assert (result.output, types(trace(agent, result, "llm.cache"))) == ("ok", ["bypass"])
    monkeypatch.setenv("HYPHA_SERVING_CACHE_FAILURE_MODE", "strict")
    assert "FAILURE_MODE" in Agent(ScriptedModel("ok"), serving_cache="sqlite").run("go").error


def test_each_message_is_hashed_once(monkeypatch):
    encode, encoded = serving._encode, []
    monkeypatch.setattr(serving, "_encode", lambda value: encoded.append(value) or encode(value))
    steps = [call("use_tool", name="utility_hash", arguments={"text": str(n)}) for n in range(20)]
    model = ScriptedModel(*steps, "ok")
    assert Agent(model).run("go").status == "completed"
    assert len(encoded) == 1 + len(model.prompt.messages)


class Held(ScriptedModel):
    """Each request waits to be told what to do."""

    def __init__(self):
        super().__init__("ok")
        self.waiting = []

    async def reply(self, prompt, on_delta):
        self.waiting.append(asyncio.get_running_loop().create_future())
        await self.waiting[-1]
        return await super().reply(prompt, on_delta)


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


@pytest.fixture
async def crowd():
    """Three requests that are alike, all under way."""
    policy, model = Settings({}).chosen["caches"].serving, Held()
    guard, prompt = Guard(policy), Prompt("", (), [UserMessage("go")])
    caches = [serving.ServingCache(guard, policy, "") for _ in range(3)]
    tasks = [asyncio.create_task(cache.reply(model, replace(prompt), lambda *_: None)) for cache in caches]
    await settle()
    assert len(model.waiting) == 1
    yield model, tasks
    assert guard.flights == {}


async def test_a_cancelled_follower_disturbs_nobody(crowd):
    model, tasks = crowd
    tasks[1].cancel()
    await settle()
    model.waiting[0].set_result(None)
    assert ((await tasks[0])[1], (await tasks[2])[1], len(model.waiting)) == ("write", "hit", 1)


async def test_one_follower_takes_a_cancelled_leaders_place(crowd):
    model, tasks = crowd
    tasks[0].cancel()
    await settle()
    model.waiting[1].set_result(None)
    assert ((await tasks[1])[1], (await tasks[2])[1], len(model.waiting)) == ("write", "hit", 2)


async def test_when_the_leader_fails_each_follower_asks_for_itself_at_once(crowd):
    model, tasks = crowd
    model.waiting[0].set_exception(Failure("down"))
    await settle()
    for request in model.waiting[1:]:
        request.set_result(None)
    failed, *others = await asyncio.gather(*tasks, return_exceptions=True)
    assert (str(failed), [reply.message.text for reply, _ in others]) == ("down", ["ok", "ok"])
