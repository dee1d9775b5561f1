"""Undo, replay, fork and export."""

import pytest

from wardian import Agent, Context, UsageError, tool
from wardian.runtime.records.fork import branch
from wardian.testing import ScriptedModel, call, js

pytestmark = pytest.mark.usefixtures("location")

IMPORTS = 'import * as fs from "host:fs-write"; import { readFile } from "host:fs-read";'


def handler(body):
    return f"{IMPORTS} export default (event) => {{ {body} }}"


def contents(folder):
    return {str(p.relative_to(folder)): (p.is_file() and p.read_bytes(), p.stat().st_mode) for p in folder.rglob("*")}


def test_undo_restores_every_kind_of_change_and_can_be_undone(base):
    for name in "written", "appended", "removed", "renamed":
        (base / name).write_text(name)
    (base / "removed").chmod(0o751)
    before, agent = contents(base), Agent(base_dir=base)
    run = agent.execute(
        handler("""fs.writeFile("written", "new"); fs.appendFile("appended", "+"); fs.appendFile("appended", "+");
        fs.remove("removed"); fs.mkdir("d"); fs.rename("renamed", "d/moved"); fs.appendFile("d/log", "x")""")
    )
    after = contents(base)
    undone = agent.undo(run.run_id)
    assert (contents(base), undone.output["left"]) == (before, [])
    assert agent.undo(run.run_id).output["restored"] == []
    agent.undo(undone.run_id)
    assert contents(base) == after


def test_undo_names_and_keeps_what_a_person_changed(base):
    agent = Agent(base_dir=base)
    run = agent.execute(handler('fs.writeFile("a", "1"); fs.appendFile("b", "1"); fs.writeFile("c", "1")'))
    (base / "a").write_text("mine")
    (base / "b").write_text("1 and mine")
    left = agent.undo(run.run_id).output["left"]
    assert sorted(item["what"] for item in left) == [str(base / "a"), str(base / "b")]
    assert {p.name: p.read_text() for p in base.iterdir()} == {"a": "mine", "b": "1 and mine"}


def test_undo_compensates_in_reverse_once_and_names_what_it_cannot():
    refunds = []

    @tool(compensate=lambda amount, result: refunds.append((amount, result)))
    def pay(amount: int) -> str:
        return f"receipt {amount}"

    mail = tool(name="mail")(lambda: None)
    agent = Agent(ScriptedModel(call("pay", amount=1), call("mail"), call("pay", amount=2), "ok"), tools=[pay, mail])
    run = agent.run("go").run_id
    assert "--app" in Agent().undo(run).output["left"][0]["why"]
    for _ in range(2):
        assert agent.undo(run).output["left"] == [{"what": "mail({})", "why": "it has no compensator"}]
    assert refunds == [(2, "receipt 2"), (1, "receipt 1")]


def test_replay_runs_the_code_again_with_no_model_tools_or_effects(base):
    (base / "in").write_text("data")
    code = handler(
        'fs.writeFile("out", readFile("in").content); return [Math.random(), Date.now(), crypto.randomUUID()]'
    )
    steps = call("register_handler", name="h", code=code), call("execute_javascript", handler="h"), call("look"), "ok"
    look = tool(name="look", effect="read")(lambda: "seen")
    run = Agent(ScriptedModel(*steps), tools=[look], base_dir=base).run("go").run_id
    for path in base.iterdir():
        path.unlink()
    replay = Agent().replay(run)
    assert (replay.steps, replay.calls, replay.difference, list(base.iterdir())) == (4, 3, None, [])


def test_replay_reports_the_first_difference():
    answers = iter(["old", "new"])

    @tool(effect="composite")
    async def word(ctx: Context) -> str:
        return next(answers)

    agent = Agent(ScriptedModel(call("word"), "ok"), tools=[word])
    assert agent.replay(agent.run("go").run_id).difference == "call 1 (word) gave 'new', where the record has 'old'"


def test_a_recorded_time_out_is_not_run_again():
    agent = Agent(ScriptedModel(js("export default () => { for (;;); }"), "ok"), cpu_timeout=100)
    replay = agent.replay(agent.run("go").run_id)
    assert (replay.calls, replay.difference) == (0, None)


def test_a_fork_takes_the_state_of_its_step_and_names_what_changed_since(base):
    def count(n):
        return js(
            f'import {{ get, set }} from "ha:shared-state";'
            f'export default () => {{ set("n", (get("n") ?? 0) + {n}); return get("n") }}'
        )

    gated = tool(name="gated", approval=True)(lambda: None)
    model = ScriptedModel(count(1), count(10), js(handler('fs.writeFile("late", "x")')), call("gated"))
    other = ScriptedModel("", count(100), "forked", name="other")
    agent = Agent(model, fallback_model=other, tools=[gated], base_dir=base)
    original = agent.run("go")
    fork = agent.fork(original.run_id, step=1, model="other")
    assert fork.files == [str(base / "late")]
    assert agent.resume(fork.session_id).output == "forked"
    assert other.results == ['{"result":1}', '{"result":101}']
    assert agent.resume(original.session_id).status == "waiting"
    with pytest.raises(UsageError, match="step 0 to 3"):
        agent.fork(original.run_id, step=9)


def test_an_export_repeats_only_what_succeeded_on_new_data(base):
    (base / "in").write_text("one")
    shout = handler('fs.appendFile(event.to, readFile("in").content.toUpperCase() + `\n!`)')
    model = ScriptedModel(
        js(handler("throw new Error()")),
        call("register_handler", name="shout", code=shout),
        call("execute_javascript", handler="shout", event={"to": "a"}),
        call("execute_javascript", handler="shout", event={"to": "b"}),
        call("execute_bash", command="cat a b | wc -c > count"),
        call("write_output", path="notes/c", content="`${x}`"),
        "ok",
    )
    agent = Agent(model, base_dir=base)
    script = agent.export(agent.run("go\n@enable nothing\n*/ throw 1").run_id)
    fresh = base.with_name("fresh")
    fresh.mkdir()
    (fresh / "in").write_text("two")
    assert Agent(base_dir=fresh).execute(script).error is None
    assert [(fresh / name).read_text() for name in ("a", "b", "notes/c")] == ["TWO\n!", "TWO\n!", "`${x}`"]
    assert (fresh / "count").read_text() == "10\n"


def test_a_fork_of_an_imported_run_has_none_of_its_grants(cli, base):
    model = ScriptedModel(call("write_output", path="a", content="x"), "ok")
    run = Agent(model, base_dir=base).run("go")
    (base / "a").unlink()
    cli("sessions", "export", run.session_id, "moved.jsonl")
    cli("sessions", "import", "moved.jsonl", "--store", "other.db")
    agent = Agent(model, store="other.db")
    agent.resume(agent.fork(run.run_id).session_id)
    assert ("needs the fs-write plugin" in model.results[0], list(base.iterdir())) == (True, [])


def test_an_export_names_the_writes_of_a_call_that_it_leaves_out():
    code = 'import { mail } from "host:tools"; export default () => { mail(); throw 1 }'
    agent = Agent(ScriptedModel(js(code), "ok"), tools=[tool(name="mail")(lambda: None)])
    assert 'failed after it had done ["mail({})"]' in agent.export(agent.run("go").run_id)


def test_an_imported_run_carries_on_in_the_folder_that_is_named_again(cli, base):
    body = 'fs.appendFile("a", "1"); waitForSignal("go"); fs.appendFile("a", "2")'
    run = Agent(base_dir=base).execute(f'import {{ waitForSignal }} from "ha:runtime"; {handler(body)}')
    cli("sessions", "export", run.session_id, "moved.jsonl")
    cli("sessions", "import", "moved.jsonl", "--store", "other.db")
    agent = Agent(store="other.db", base_dir=base)
    assert (agent.signal(run.run_id, "go").status, (base / "a").read_text()) == ("completed", "12")
    assert agent.replay(run.run_id).difference is None


def test_a_calls_scratch_files_are_not_among_its_files(base):
    run = Agent(base_dir=base).execute(handler('fs.writeFile("draft", "x"); fs.rename("draft", "final")'))
    assert run.files == (str(base / "final"),)


async def test_a_branch_has_the_whole_conversation_and_goes_its_own_way():
    model = ScriptedModel("one", "two")
    agent = Agent(model)
    first = await agent.arun("a")
    async with agent.runs() as runs:
        copy = await branch(runs, first.session_id)
    for session in copy, first.session_id:
        assert (await agent.arun("b", session_id=session)).output == "two"
        assert [message.text for message in model.prompt.messages] == ["a", "one", "b"]


async def test_the_journal_keeps_no_copy_of_a_finished_append(base):
    agent = Agent(base_dir=base)
    run = agent.execute(handler('fs.appendFile("a", "x".repeat(1e5))'))
    async with agent.runs() as runs:
        (entry,) = await runs.store.journal(run.session_id, 1, 1, writes_only=True)
    assert [(change.length, change.head) for change in entry.changes] == [(100_000, b"")]


def test_an_export_asks_for_the_domains_of_all_its_steps():
    def enable(domain):
        return call("manage_plugin", action="enable", name="fetch", config={"allowedDomains": [domain]})

    step = js("export default () => 1")
    agent = Agent(ScriptedModel(enable("a.example"), step, enable("b.example"), step, "ok"), auto_approve=True)
    assert '"allowedDomains": ["a.example", "b.example"]' in agent.export(agent.run("go").run_id)


def test_an_exported_script_asks_for_the_limits_that_its_run_raised():
    hungry = js("export default () => new Uint8Array(100 << 20).fill(1).length >> 20")
    model = ScriptedModel(call("use_tool", name="configure_sandbox", arguments={"heap": 300}), hungry, "ok")
    agent = Agent(model, heap_size=32, auto_approve=True)
    script = agent.export(agent.run("go").run_id)
    assert Agent(heap_size=32).execute(script).status == "waiting"
    assert agent.execute(script).output == 100
