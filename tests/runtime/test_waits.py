import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from wardian import Agent, Context, UsageError, tool
from wardian.testing import ScriptedModel, call, js, together

pytestmark = pytest.mark.usefixtures("location")


def handler(body):
    return f"""import {{ sleep, waitForSignal, signal }} from "ha:runtime";
    import {{ appendFile }} from "host:fs-write";
    export default (event) => {{ {body} }}"""


def test_a_long_timer_holds_no_process_and_fires_once_it_is_due(base, monkeypatch):
    agent = Agent(base_dir=base)
    waiting = agent.execute(handler('const t = Date.now(); appendFile("a", "x"); sleep(864e5); return Date.now() - t'))
    assert (waiting.pending.kind, agent.resume().status) == ("timer", "waiting")
    clock = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: clock() + 86_400 * 10**9)
    assert agent.resume().output >= 864e5
    assert (base / "a").read_text() == "x"


def test_a_short_timer_is_waited_out_and_is_not_wall_time(base):
    code = handler("const t = Date.now(); sleep(2100); return Date.now() - t")
    assert Agent(base_dir=base, wall_timeout=2000).execute(code).output >= 2100


def test_signals_are_kept_until_taken_and_a_key_counts_once(base):
    agent = Agent(base_dir=base)
    run = agent.execute(handler('return [waitForSignal("a"), waitForSignal("b"), waitForSignal("b")]')).run_id
    for _ in range(2):
        agent.signal(run, "b", {"n": 1}, idempotency_key="first")
    with pytest.raises(UsageError, match="another request"):
        agent.signal(run, "b", {"n": 9}, idempotency_key="first")
    assert agent.signal(run, "a").status == "waiting"
    assert agent.signal(run, "b", 2).output == [None, {"n": 1}, 2]
    with pytest.raises(UsageError, match="finished"):
        agent.signal(run, "b")


def test_a_wait_takes_only_a_signal_that_fits_its_schema(base):
    agent, wait = Agent(base_dir=base), 'waitForSignal("b", { expectedSchema: { type: "integer" } })'
    run = agent.execute(handler(f'waitForSignal("a"); return {wait}')).run_id
    agent.signal(run, "b", "early")
    assert '"early" is not of type "integer"' in agent.signal(run, "a").pending.message
    with pytest.raises(UsageError, match="does not fit"):
        agent.signal(run, "b", "late")
    assert agent.signal(run, "b", 2).output == 2
    assert agent.replay(run).difference is None
    assert "cannot be used" in agent.execute(handler(f"return {wait.replace('integer', 'whole')}")).error


def test_one_run_signals_another(base):
    agent = Agent(base_dir=base)
    waiting = agent.execute(handler('return waitForSignal("go")'))
    agent.execute(handler('signal(event.run, "go", 5)'), {"run": waiting.run_id})
    assert agent.resume(waiting.session_id).output == 5


def test_a_wait_for_a_signal_can_time_out(base):
    assert "No signal" in Agent(base_dir=base).execute(handler('waitForSignal("a", { timeoutMs: 50 })')).error


class Held:
    """A run that has got as far as the middle of its first tool call, in another thread."""

    def __init__(self, effect, *later):
        self.began, self.release, self.calls = threading.Event(), threading.Event(), []

        def hold(ctx: Context) -> None:
            self.calls.append(ctx)
            self.began.set()
            self.release.wait(60)

        self.model = ScriptedModel(together(call("hold"), call("hold")), *later)
        self.agent = Agent(self.model, tools=[tool(effect=effect)(hold)])
        self.running = ThreadPoolExecutor(1).submit(self.agent.run, "go")
        assert self.began.wait(60)
        self.run = self.calls[0].run_id


def test_cancel_reaches_a_running_tool_and_interrupted_is_not_denied():
    held = Held("write", "next")
    cancelled = held.agent.cancel(held.run)
    assert (cancelled.status, held.running.result().status) == ("cancelled", "cancelled")
    assert held.calls[0].cancelled.is_set()
    held.release.set()
    assert held.agent.run("and now?", session_id=cancelled.session_id).output == "next"
    interrupted, unstarted = map(json.loads, held.model.results)
    assert "may have had effects" in interrupted["error"]
    assert interrupted["mayHaveHappened"] == ["hold({})"]
    assert "not run" in unstarted["error"]


def test_pause_lets_a_write_finish_and_holds_the_next(until):
    held = Held("write", "done")
    pausing = ThreadPoolExecutor(1).submit(held.agent.pause, held.run)
    until(lambda: held.calls[0].run.paused)
    held.release.set()
    assert (pausing.result().pending.kind, held.running.result().status, len(held.calls)) == ("pause", "waiting", 1)
    assert (held.agent.resume().output, len(held.calls)) == ("done", 2)


async def test_cancelling_the_task_stops_spinning_code_and_leaves_a_usable_session():
    model = ScriptedModel(js("export default () => { for (;;); }"), js("export default () => 1"), "ok")
    agent = Agent(model, cpu_timeout=600_000, wall_timeout=600_000)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(agent.arun("go", session_id="s"), 1)
    assert (await agent.arun("again", session_id="s")).output == "ok"
    assert "interrupted" in model.results[0]


def test_a_cancelled_approval_is_reported_as_not_run():
    model = ScriptedModel(call("gated"), "ok")
    agent = Agent(model, tools=[tool(name="gated", approval=True)(lambda: None)])
    cancelled = agent.cancel(agent.run("go").run_id)
    agent.run("again", session_id=cancelled.session_id)
    assert "not run" in model.results[0]


def test_a_run_that_is_paused_in_its_sleep_can_be_resumed(base, monkeypatch):
    agent = Agent(base_dir=base)
    agent.pause(agent.execute(handler('sleep(864e5); return "awake"')).run_id)
    clock = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: clock() + 86_400 * 10**9)
    assert agent.resume().output == "awake"
