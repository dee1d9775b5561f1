"""Ways round a pack's rules that a model could otherwise find."""

import sys
from pathlib import Path

import pytest
from mcp_servers import bank as bank_server
from packs.building import answer, item, pack, path, policy, said, spec, stage

from wardian import Agent, UsageError, tool
from wardian.testing import ScriptedModel, call, js

CODE = spec("execute_javascript", "none")
DECIDES = {"required": ["approved"]}
REVIEWED = {"humanReviewPolicy": {"required": True}}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def run(paid, base):
    @tool
    def pay(amount: int = 500) -> None:
        paid.append(amount)

    def run(given, *steps):
        model = ScriptedModel(*steps, "end")
        agent = Agent(model, pack=given, tools=[pay], base_dir=base, auto_approve=True)
        result = agent.run({})
        assert agent.replay(result.run_id).difference is None
        return agent, model, result

    return run


def denying(*stages, tools, **conditions):
    stages = [each | {"policyRefs": ["p"]} for each in stages or [stage()]]
    return pack(*stages, tools=tools, policies=[policy("p", {"effect": "deny", **conditions}, default="allow")])


def paying(*stages):
    return denying(*stages, tools=[spec("pay", "write")], expression="approved != true")


@pytest.mark.parametrize("contract", [{}, {"outputContract": DECIDES}])
def test_a_later_stage_cannot_overturn_a_decision(run, paid, contract):
    given = paying(stage("Judge", **contract), stage("Draft"), stage("Pay"))
    _, model, result = run(given, answer(approved=False), answer(approved=True), answer(approved=False), call("pay"))
    assert (paid, result.status) == ([], "completed")
    assert "not for this stage to change: approved is false" in said(model)
    assert "Judge has settled approved as false" in said(model)


def test_an_earlier_stage_cannot_take_a_decision_for_a_later_one(run, paid):
    judge = stage("Judge", outputContract={"properties": {"approved": {"type": "boolean"}}})
    run(paying(stage("Draft"), judge, stage("Pay")), answer(approved=True), "{}", call("pay"))
    assert paid == []


def test_a_stage_whose_contract_names_a_variable_may_change_it(run, paid):
    appeal = stage("Appeal", outputContract={"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [DECIDES]}}})
    given = paying(stage("Judge", outputContract=DECIDES), appeal, stage("Pay"))
    run(given, answer(approved=False), answer(approved=True), call("pay"))
    assert paid == [500]


@pytest.mark.parametrize(("review", "stages"), [({}, "ABC"), (REVIEWED, "AB")])
def test_a_stage_decides_its_own_edges_unless_a_person_has_accepted_the_value(run, review, stages):
    edges = [("A", "B"), ("B", "C", "amount > 100"), ("B", "Done"), ("C", "Done")]
    given = pack(stage("A"), stage("B", **review), stage("C"), edges=edges)
    agent, _, result = run(given, answer(amount=5), answer(amount=900))
    result = agent.approve(result.run_id) if review else result
    assert path(agent, result) == [*stages, "Done"]


def test_prose_does_not_repeat_a_stages_last_decision(run):
    given = pack(edges=[("Work", "Done", "ready"), ("Work", "Work")])
    agent, _, result = run(given, answer(ready=False), "It is ready now.", answer(ready=True))
    assert path(agent, result) == ["Work", "Work", "Done"]


def test_a_fork_needs_each_review_again(run, paid):
    finance = {"humanReviewPolicy": {"required": True, "approverRole": "finance"}}
    given = pack(stage("Plan", **REVIEWED), stage("Pay", **finance), tools=[spec("pay", "write")])
    agent, _, result = run(given, "planned", call("pay"))
    agent.approve(result.run_id)
    assert agent.approve(result.run_id).status == "completed"
    refused, fork = (agent.resume(agent.fork(result.run_id, 1).session_id) for _ in "ab")
    assert (agent.deny(refused.run_id).status, paid) == ("failed", [500])
    assert (agent.approve(fork.run_id).pending.detail["approverRole"], paid) == ("finance", [500])
    assert (agent.approve(fork.run_id).status, paid) == ("completed", [500, 500])
    assert [agent.replay(each.run_id).difference for each in (refused, fork)] == [None, None]


def test_a_packs_session_takes_no_run_without_a_pack(run):
    agent, model, result = run(pack())
    for plain in Agent(model).run, Agent(model).execute:
        with pytest.raises(UsageError, match="follows the pack"):
            plain("export default () => 1", session_id=result.session_id)
    assert agent.undo(result.run_id).status == "completed"


@pytest.mark.parametrize("arguments", [{}, {"amount": "900"}])
def test_a_schemas_limit_holds_for_a_default_and_a_quoted_number(run, paid, arguments):
    small = {"type": "object", "properties": {"amount": {"maximum": 10}}}
    run(pack(tools=[spec("pay", "write", inputSchema=small)]), call("pay", **arguments), call("pay", amount="7"))
    assert paid == [7]


def files(expression):
    return js(
        f'import * as r from "host:fs-read"; import * as w from "host:fs-write";export default () => {expression}'
    )


@pytest.mark.parametrize(
    "step",
    [
        files('[r.readFile("link"), r.readFile("inner/../pay.txt"), w.writeFile("link", "x")]'),
        files('w.rename("other.txt", "hr/pay.txt")'),
        call("read_input", path="link"),
        call("read_output", path="./hr/pay.txt"),
        call("write_output", path="link", content="x"),
        call("execute_bash", command="cat link inner/../pay.txt; mv other.txt hr/pay.txt"),
    ],
)
def test_a_rule_about_a_file_holds_by_any_way_to_it(run, base, step):
    (base / "hr/inner").mkdir(parents=True)
    (base / "hr/pay.txt").write_text("SECRET")
    (base / "other.txt").write_text("PLAIN")
    (base / "link").symlink_to("hr/pay.txt")
    (base / "inner").symlink_to("hr/inner")
    (base / "fine").symlink_to("other.txt")
    tools = [CODE, *map(spec, ("execute_bash", "read_input", "read_output")), spec("write_output", "write")]
    given = denying(tools=tools, expression='input.path == "hr/pay.txt"')
    allowed, refused = run(given, call("read_input", path="fine"), step)[1].results
    assert ("PLAIN" in allowed, "SECRET" in refused, (base / "hr/pay.txt").read_text()) == (True, False, "SECRET")


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ('input.path == "pay.txt"', "PAY.txt"),
        ('matches(input.path, "^Pay\\.")', "pay.txt"),
        ('input.path == "caf\u00e9.txt"', "CAFE\u0301.txt"),
        ('matches(input.path, "^cafe\u0301")', "caf\u00e9.txt"),
        ('matches(input.path, "^stra\u00dfe")', "STRASSE.txt"),
        ('input.path == "pay.txt"', "p\u200cay.txt"),
        ('!matches(input.path, "^plain")', "PLAIN.TXT.bak"),
    ],
)
def test_a_rule_about_a_file_holds_however_a_disk_may_spell_it(run, base, expression, name):
    (base / name).write_text("SECRET")
    (base / "plain.txt").write_text("PLAIN")
    given = denying(tools=[spec("read_input")], expression=expression)
    allowed, refused = run(given, call("read_input", path="plain.txt"), call("read_input", path=name))[1].results
    assert ("PLAIN" in allowed, "TOOL_POLICY_DENIED" in refused) == (True, True)


def traced(rubric, tools, **fields):
    evaluations = [item("e", type="tool_trace", rubric=rubric)]
    return pack(stage(evaluationRefs=["e"], **fields), tools=tools, evaluationProfiles=evaluations)


def test_a_trace_holds_no_call_that_failed(run, base):
    given = traced({"contains": {"const": "read_input"}}, [spec("read_input")])
    assert run(given, call("read_input", path="a.txt"), "1", "2", "3")[2].error.startswith("EVALUATION_FAILED")
    (base / "a.txt").write_text("A")
    assert run(given, call("read_input", path="a.txt"))[2].status == "completed"


def test_a_trace_holds_no_call_that_a_person_denied(run, paid):
    given = traced({"contains": {"const": "pay"}}, [spec("pay", "write", humanApprovalPolicy={"required": True})])
    agent, _, waiting = run(given, call("pay"), "1", "2", "3")
    assert (agent.deny(waiting.run_id).error[:17], paid) == ("EVALUATION_FAILED", [])


@pytest.mark.parametrize(("times", "status"), [(1, "completed"), (2, "failed")])
def test_a_trace_counts_each_call_that_code_makes(run, times, status):
    given = traced({"contains": {"const": "pay"}, "maxContains": 1}, [CODE, spec("pay", "write")])
    code = f'import {{ pay }} from "host:tools"; export default () => {{ {"pay({});" * times} return 1 }}'
    assert run(given, js(code), "1", "2", "3")[2].status == status


@pytest.mark.parametrize(
    ("rules", "recalled"),
    [
        ([], False),
        ([{"effect": "allow", "sideEffectLevels": ["write"]}], False),
        ([{"effect": "require_human_review"}], False),
        ([{"effect": "allow", "expression": "task.vip"}], False),
        ([{"effect": "allow", "scopes": ["memory_search"]}], True),
    ],
)
def test_nothing_is_recalled_unless_every_stages_memory_policy_allows_a_search(rules, recalled):
    Agent(memory="user").memory.add("Invoices go to Grace")
    given = pack(stage("Open"), stage("Closed", memoryPolicyRef="p"), policies=[policy("p", *rules)])
    Agent(model := ScriptedModel("1", "2"), pack=given, memory="user").run({"about": "invoices"})
    assert ("Grace" in said(model)) == recalled


def test_code_is_judged_however_its_tool_is_spelled(run, base):
    run(denying(tools=[spec("execute.javascript", "write")], scopes=["fs-write"]), files('w.writeFile("a", "x")'))
    assert list(base.iterdir()) == []


@pytest.mark.parametrize("level", ["none", "read", "write"])
def test_with_no_policy_code_writes_only_if_its_level_says_so(run, base, level):
    given = pack(tools=[spec("execute_javascript", level), spec("execute_bash", level)])
    run(given, files('w.writeFile("a", "x")'), call("execute_bash", command="echo x > b"))
    assert sorted(file.name for file in base.iterdir()) == (["a", "b"] if level == "write" else [])


def test_code_reads_only_the_stages_skills(run, home):
    for name in "tone", "private":
        (home / "skills" / name).mkdir(parents=True)
        (home / "skills" / name / "SKILL.md").write_text("---\ndescription: About\n---\nBody")
    code = 'import { readSkillFile } from "host:skills"; export default (e) => readSkillFile(e.name, "SKILL.md").length'
    given = pack(stage(requiredSkills=["skill.tone"]), tools=[CODE])
    results = run(given, js(code, {"name": "tone"}), js(code, {"name": "private"}))[1].results
    assert ["TOOL_POLICY_DENIED" in result for result in results] == [False, True]


class TestMcp:
    @pytest.fixture
    def bank(self, tmp_path):
        return bank_server.Bank(tmp_path)

    @pytest.fixture
    def profiles(self, bank):
        arguments = ["-IS", str(Path(bank_server.__file__)), str(bank.folder)]
        server = {"id": "bank", "mode": "local", "command": sys.executable, "args": arguments}
        return {"mcpProfiles": [item("m", servers=[server])]}

    def test_code_cannot_call_the_server_behind_a_tools_review(self, run, bank, profiles):
        tools = [CODE, spec("bank.pay", "external_effect", humanApprovalPolicy={"required": True})]
        steps = [
            js('import { pay } from "host:mcp-bank"; export default () => pay({amount: 1})'),
            js('import { bank_pay } from "host:tools"; export default () => bank_pay({amount: 2})'),
        ]
        agent, model, result = run(denying(tools=tools, expression="never") | profiles, *steps)
        assert ("host:tools" in model.results[0], bank.paid) == (True, [])
        assert (agent.approve(result.run_id).status, bank.paid) == ("completed", [2])

    def test_a_rule_about_a_server_covers_its_declared_tools(self, run, bank, profiles):
        run(denying(tools=[spec("bank.pay", "write")], scopes=["bank"]) | profiles, call("bank_pay", amount=1))
        assert bank.paid == []
