import time

import pytest
from loopback import chunk, raw, say

from wardian import Agent, UsageError, tool
from wardian.testing import ScriptedModel, call, js, together

pytestmark = pytest.mark.usefixtures("location")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(approval=lambda amount: amount > 10)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    return pay


def test_an_approval_shows_its_call_covers_only_that_and_is_used_once(pay, paid):
    agent = Agent(ScriptedModel(together(*(call("pay", amount=n) for n in (5, 50, 50))), "done"), tools=[pay])
    first = agent.run("go")
    assert (first.status, first.pending.detail["arguments"], paid) == ("waiting", {"amount": 50}, [5])
    assert "cannot be undone" in first.pending.detail["risk"]
    assert (agent.approve(first.run_id).status, paid) == ("waiting", [5, 50])
    assert (agent.deny(first.run_id, "Once is enough").output, paid) == ("done", [5, 50])
    with pytest.raises(UsageError, match="not waiting"):
        agent.approve(first.run_id)


def test_two_calls_with_one_id_need_two_approvals(loopback, pay, paid):
    def twin(index, amount):
        function = {"name": "pay", "arguments": f'{{"amount": {amount}}}'}
        return chunk(tool_calls=[{"index": index, "id": "same", "function": function}])

    loopback.script(raw(twin(0, 20), twin(1, 30), chunk("tool_calls"), "[DONE]"), say("done"))
    agent = Agent(tools=[pay])
    assert agent.approve(agent.run("go").run_id).status == "waiting"
    assert paid == [20]


def test_work_before_a_gate_is_not_repeated(base, pay, paid):
    code = """import { appendFile } from "host:fs-write"; import { pay } from "host:tools";
    export default () => { appendFile("log", "line\\n");
      return pay({ amount: 20 + Math.floor(Math.random() * 1e6) }) }"""
    waiting = Agent(ScriptedModel(js(code)), tools=[pay], base_dir=base).run("go")
    assert Agent(ScriptedModel("", "done"), tools=[pay]).approve(waiting.run_id).output == "done"
    assert ((base / "log").read_text(), paid) == ("line\n", [waiting.pending.detail["arguments"]["amount"]])


def test_an_agent_without_the_tools_only_stores_the_decision(pay, paid):
    agent = Agent(ScriptedModel(call("pay", amount=50), "done"), tools=[pay])
    stored = Agent().approve(agent.run("go").run_id)
    assert (stored.status, paid) == ("running", [])
    assert "--app" in stored.error
    assert (agent.resume().output, paid) == ("done", [50])


def test_an_approval_expires(pay, paid):
    agent = Agent(ScriptedModel(call("pay", amount=50), "done"), tools=[pay], approval_ttl=0.05)
    Agent().approve(agent.run("go").run_id)
    time.sleep(0.1)
    assert (agent.resume().status, paid) == ("waiting", [])


def test_a_write_is_shown_as_a_diff_of_the_real_file_and_asked_again_if_that_changes(base):
    (base / "real.txt").write_text("old\n")
    (base / "link.txt").symlink_to("real.txt")
    model = ScriptedModel(call("write_output", path="link.txt", content="new\n"), "done")
    agent = Agent(model, base_dir=base, confirm_writes=True)
    waiting = agent.run("go")
    assert waiting.pending.detail["path"] == str(base / "real.txt")
    assert waiting.pending.detail["diff"].endswith("-old\n+new")
    (base / "real.txt").write_text("mine\n")
    assert "-mine" in agent.approve(waiting.run_id).pending.detail["diff"]
    assert agent.approve(waiting.run_id).files == (str(base / "real.txt"),)
    assert (base / "link.txt").is_symlink()


def test_enabling_a_plugin_is_one_approval_that_lasts_the_session(base):
    enable = call("manage_plugin", action="enable", name="fs-write", config={"baseDir": str(base)})
    model = ScriptedModel(enable, call("write_output", path="a/b.txt", content="x"), "one", enable, "two")
    agent = Agent(model)
    waiting = agent.run("go")
    assert waiting.pending.detail["path"] == str(base)
    assert agent.approve(waiting.run_id).output == "one"
    assert agent.run("again", session_id=waiting.session_id).output == "two"
    assert (base / "a/b.txt").read_text() == "x"


@pytest.mark.parametrize("bounded", [True, False])
def test_auto_approve_never_widens_the_folder(base, bounded):
    model = ScriptedModel(call("manage_plugin", action="enable", name="fs-read", config={"baseDir": str(base)}), "ok")
    Agent(model, auto_approve=True, base_dir=base / "inner" if bounded else None).run("go")
    assert "grants nothing outside" in model.results[0]


def test_a_question_waits_in_the_log():
    model = ScriptedModel(call("ask_user", question="Which?", choices=["a", "b"], allowFreeform=False), "done")
    agent = Agent(model)
    waiting = agent.run("go")
    assert (waiting.pending.kind, waiting.pending.message) == ("question", "Which?")
    for wrong in (lambda: agent.answer(waiting.run_id, "c"), lambda: agent.approve(waiting.run_id)):
        with pytest.raises(UsageError):
            wrong()
    with pytest.raises(UsageError, match="Settle or cancel"):
        agent.run("never mind", session_id=waiting.session_id)
    agent.answer(waiting.run_id, "b")
    assert model.results == ['{"answer":"b","wasFreeform":false}']


def test_notices_tell_of_waits_and_endings(pay):
    told = []
    model = ScriptedModel(call("pay", amount=50), "done")
    agent = Agent(model, tools=[pay], notify=lambda key, result: told.append(result.status))
    agent.approve(agent.run("go").run_id)
    assert told == ["waiting", "completed"]


def test_a_script_asks_for_its_grants_and_does_not_run_without_them(base):
    code = f"""// Lists a folder.\n// @enable fs-read {{"baseDir": "{base}"}}
    import {{ listDir }} from "host:fs-read"; export default () => listDir(".")"""
    agent = Agent()
    assert agent.approve(agent.execute(code).run_id).output == []
    denied = agent.deny(agent.execute(code).run_id)
    assert (denied.status, denied.error[-14:], agent.replay(denied.run_id).difference) == (
        "failed",
        "denied by user",
        None,
    )


def test_auto_approve_on_resume_keeps_to_the_same_bounds(base):
    def enable(folder):
        return call("manage_plugin", action="enable", name="fs-read", config={"baseDir": str(folder)})

    model = ScriptedModel(enable(base), enable("inner"), "ok")
    assert Agent(model).run("go").status == "waiting"
    done = Agent(model, auto_approve=True).resume()
    assert (done.output, Agent().replay(done.run_id).difference) == ("ok", None)
    assert ["grants nothing outside" in text for text in model.results] == [True, False]


def test_a_model_objects_conversation_never_goes_to_a_provider(loopback):
    agent = Agent(ScriptedModel(call("ask_user", question="Which?"), "private"))
    waiting = agent.run("go")
    assert Agent().answer(waiting.run_id, "a").status == "running"
    with pytest.raises(UsageError, match="Python object"):
        Agent().fork(waiting.run_id)
    assert (agent.resume().output, loopback.requests) == ("private", [])


def test_the_approval_of_a_rename_says_if_it_replaces_a_file(base):
    for name in "ab":
        (base / name).write_text(name)
    code = 'import { rename } from "host:fs-write"; export default (event) => rename("a", event.to)'
    agent = Agent(base_dir=base, confirm_writes=True)
    assert ["replacing" in agent.execute(code, {"to": to}).pending.message for to in "bc"] == [True, False]


def test_confirm_writes_can_join_a_run_and_lasts_as_long_as_the_grant(base):
    write = call("write_output", path="a", content="x")
    model = ScriptedModel(call("ask_user", question="Go?"), write, "one", write)
    run = Agent(model, base_dir=base).run("go")
    assert Agent(model, confirm_writes=True).answer(run.run_id, "yes").pending.kind == "approval"
    assert Agent(model).deny(run.run_id).output == "one"
    assert Agent(model).run("again", session_id=run.session_id).pending.kind == "approval"


def test_a_run_is_not_resumed_in_another_engine_than_the_one_named():
    model = ScriptedModel(call("ask_user", question="Go?"), "done")
    run = Agent(model).run("go")
    with pytest.raises(UsageError, match="began in the process sandbox"):
        Agent(model, sandbox="microvm").answer(run.run_id, "yes")
    assert Agent(model).resume().output == "done"
