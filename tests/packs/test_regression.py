import json
import shutil
from copy import deepcopy
from pathlib import Path
from xml.etree import ElementTree

import pytest
from loopback import say
from packs.building import answer, item, pack, policy, spec, stage
from packs.commands import wardian_pack

from wardian import Agent, UsageError, tool
from wardian.sandbox.job import Outcome
from wardian.testing import ScriptedModel, call, js

FILE, FIXTURE = Path("shop.domain.json"), Path("fixtures/good.json")
SMALL = {"effect": "allow", "scopes": ["pay"], "expression": "input.amount <= 100"}
READS = {"effect": "allow", "sideEffectLevels": ["none", "read"]}
SHOP = pack(
    stage("Look", policyRefs=["limits"]),
    stage("Pay", policyRefs=["limits"], humanReviewPolicy={"required": True}),
    tools=[spec("price"), spec("pay", "external_effect"), spec("execute_javascript", "none")],
    policies=[policy("limits", SMALL, READS)],
)
PAY = 'import { pay, price } from "host:tools"; export default () => pay({ amount: price({}) })'
STEPS = call("price"), answer(due=80), call("pay", amount=80), answer(paid=80)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def start(paid, base):
    @tool(effect="read")
    def price() -> int:
        return 80

    @tool
    def pay(amount: int) -> dict:
        paid.append(amount)
        return {"receipt": amount}

    def start(steps=STEPS, given=SHOP, session=None, **settings):
        FILE.write_text(json.dumps(given))
        agent = Agent(ScriptedModel(*steps), pack=FILE, tools=[price, pay], base_dir=base, **settings)
        return agent, agent.run({"order": 7}, session_id=session)

    return start


@pytest.fixture
def record(start):
    def record(*args, **named):
        agent, run = start(*args, **named)
        if run.pending:
            agent.approve(run.run_id)
        return wardian_pack("record", FILE, run.run_id, "good")

    return record


def failure(**overlay):
    Path("overlay.json").write_text(json.dumps(overlay))
    return wardian_pack("test", FILE, "--overlay", "overlay.json", exits=1)


def workflow(stage_number, **fields):
    changed = deepcopy(SHOP["workflows"])
    changed[0]["states"][stage_number] |= fields
    return {"workflows": changed}


def test_a_case_passes_in_another_home_with_no_model_tools_or_effects(record, paid, monkeypatch, tmp_path):
    record()
    monkeypatch.setenv("WARDIAN_HOME", str(tmp_path / "elsewhere"))
    FIXTURE.write_text(json.dumps(json.loads(FIXTURE.read_text()), indent=4), "utf-8-sig", newline="\r\n")
    assert wardian_pack("test", FILE) == "ok   good\n1 passed, 0 failed.\n"
    assert paid == [80]


def test_changing_a_policy_breaks_a_recorded_case(record):
    record()
    shown = failure(policies=[policy("limits", SMALL | {"expression": "input.amount <= 50"}, READS)])
    assert "- Pay, call 2: allow pay, by policy limits, rule r0\n" in shown
    assert "+ Pay, call 2: deny pay, by the default of policy limits\n" in shown


@pytest.mark.parametrize(
    ("overlay", "words"),
    [
        (workflow(1, humanReviewPolicy=None), "- Pay: a person reviews the stage"),
        (workflow(0, humanReviewPolicy={"required": True}), "it asked for a review"),
        (workflow(0, allowedTools=["pay"]), "+ Look, call 1: deny price, by the stage"),
        (workflow(0, outputContract={"required": ["why"]}), "the answer in Look is now sent back"),
        ({"tools": [spec("pay", "write", humanApprovalPolicy={"required": True})]}, "+ Pay, call 2: a person reviews"),
        ({"tools": [spec("pay", "write", outputSchema={"required": ["id"]})]}, "the result of pay is refused"),
        ({"outputContracts": [item("out", schema={"required": ["note"]})]}, '"note" is a required property'),
        ({"taskSchemas": pack(schema={"required": ["who"]})["taskSchemas"]}, "its input is now refused"),
        ({"evaluationProfiles": [item("brief", type="process", rubric={"maxItems": 2})]}, "evaluation brief"),
    ],
)
def test_other_changes_of_behaviour_break_it_too(record, overlay, words):
    record()
    assert words in failure(**overlay)


def test_only_the_required_checks_count(record):
    record()
    renamed = json.loads(json.dumps(SHOP).replace("Look", "Inspect"))
    for checks, exits in (["tool_calls", "output_contract"], 0), (["state_path"], 1):
        case = item("case", fixtureRefs=[{"id": "good"}], requiredChecks=checks)
        FILE.write_text(json.dumps(renamed | {"regressionCases": [case]}))
        shown = wardian_pack("test", FILE, exits=exits)
    assert "- Look\n       + Inspect\n" in shown


def test_a_refusal_may_be_reworded_but_not_lifted(record):
    record([call("pay", amount="lots"), call("pay", amount=500), *STEPS])
    Path("words.json").write_text(json.dumps({"tools": [spec("pay", "irreversible")]}))
    wardian_pack("test", FILE, "--overlay", "words.json")
    assert "+ Look, call 2: allow pay" in failure(policies=[policy("limits", {"effect": "allow"})])


def test_a_run_that_failed_as_it_should_is_a_case_too(start):
    agent, run = start()
    agent.deny(run.run_id)
    wardian_pack("record", FILE, run.run_id, "good")
    assert json.loads(FIXTURE.read_text())["expected"]["output_contract"] == ["failed", "HUMAN_REVIEW_REJECTED"]
    wardian_pack("test", FILE)


def test_the_task_that_a_run_did_is_remembered(record):
    other = item("other", taskType="other", outputContractRef="out", inputSchema={"required": ["nothing"]})
    record(given=SHOP | {"taskSchemas": [other, *SHOP["taskSchemas"]]}, choose={"task": "task"})
    wardian_pack("test", FILE)


def test_a_regression_evaluation_asks_for_a_case_through_its_states(record):
    given = deepcopy(SHOP) | {"evaluationProfiles": [item("covered", type="regression")]}
    record(given=given)
    assert "ok   covered" in wardian_pack("test", FILE)
    given["workflows"][0]["states"][-1]["evaluationRefs"] = ["covered"]
    assert "No passing case goes through Failed." in failure(workflows=given["workflows"])


def test_a_budget_that_is_added_later_prices_the_recorded_replies(record):
    record()
    FIXTURE.write_text(FIXTURE.read_text().replace('"scripted"', '"openai:gpt-4o"'))
    assert "/usd" in failure(
        evaluationProfiles=[item("free", type="cost", rubric={"properties": {"usd": {"const": 0}}})]
    )


@pytest.mark.parametrize(
    ("given", "path"), [({"ok": True, "receipt": 1}, "Done"), ({"ok": False, "why": "x"}, "Declined")]
)
def test_each_way_to_complete_has_its_own_contract(start, given, path):
    two = pack(edges=[("Work", "Done", "ok"), ("Work", "Declined")], done={"outputContract": {"required": ["receipt"]}})
    two["workflows"][0]["states"].append(stage("Declined", outputContract={"required": ["why"]}))
    two["workflows"][0]["terminalStates"].append("Declined")
    _, run = start([answer(ok=given["ok"]), answer(**given)], two)
    assert (run.output, run.steps) == (given, 2)
    wardian_pack("record", FILE, run.run_id, "good")
    assert json.loads(FIXTURE.read_text())["expected"]["state_path"] == ["Work", path]


READ = 'import { readFile } from "host:fs-read"; export default (event) => readFile(event.path).content'


def test_a_recording_holds_no_secret_and_no_folder_of_this_machine(record, base, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", 'sk-"0123456789')
    (base / "notes.txt").write_text(f'sk-"0123456789 is in {base}. {"x" * 9000}')
    record([js(READ, {"path": "notes.txt"}), *STEPS])
    assert "[SHOP_API_KEY] is in /base" in (text := FIXTURE.read_text())
    assert not any(private in text for private in ("0123456789", str(base), str(Path.cwd())))
    shutil.rmtree(base)
    wardian_pack("test", FILE)


def test_a_case_fails_if_todays_sandbox_cannot_run_its_code(record, monkeypatch):
    async def refuse(self):
        return Outcome(error="Link error: there is no host:tools.")

    record([js(PAY), answer(), answer()])
    monkeypatch.setattr("wardian.sandbox.execution.Execution.outcome", refuse)
    assert "without calling pay" in failure()


def test_the_calls_of_recorded_code_meet_todays_policy(record):
    record([js(PAY), answer(), answer()])
    shown = failure(policies=[policy("limits", SMALL | {"expression": "input.amount <= 50"}, READS)])
    assert "+ Look, call 1: deny pay, by the default of policy limits\n" in shown


def test_a_folder_that_the_calls_name_stays_and_the_user_is_told(record, base):
    (base / "notes.txt").write_text("x" * 50_000)
    assert "names folders of this machine" in record([js(READ, {"path": str(base / "notes.txt")}), *STEPS])
    shutil.rmtree(base)
    wardian_pack("test", FILE)


def test_a_later_run_of_a_session_is_a_case_with_the_state_that_it_found(start):
    count = js("""import { get, set } from "ha:shared-state"
        export default () => { set("n", (get("n") ?? 0) + 1); return get("n") }""")
    agent, first = start([count, "one", count, "two"], pack(tools=[spec("execute_javascript", "none")]))
    wardian_pack("record", FILE, agent.run({}, session_id=first.session_id).run_id, "good")
    assert r"\"result\":2" in FIXTURE.read_text()
    assert "1 passed" in wardian_pack("test", FILE)


def test_a_schema_that_now_admits_a_refused_call_breaks_the_case(record):
    small = {"type": "object", "properties": {"amount": {"maximum": 10}}}
    record([call("pay", amount=80), "end"], pack(tools=[spec("pay", "write", inputSchema=small)]))
    assert "1 passed" in wardian_pack("test", FILE)
    assert 'pay({"amount":80}), which is not in the record' in failure(tools=[spec("pay", "write")])


def test_what_cannot_be_a_case_is_refused(start):
    agent, run = start([*STEPS, *STEPS])
    with pytest.raises(UsageError, match="has no cases"):
        wardian_pack("test", FILE)
    with pytest.raises(UsageError, match="is waiting"):
        wardian_pack("record", FILE, run.run_id, "good")
    agent.approve(run.run_id)
    with pytest.raises(UsageError, match="cannot name a recording"):
        wardian_pack("record", FILE, run.run_id, "../good")
    FILE.write_text(json.dumps(SHOP | {"policies": [policy("limits", READS)]}))
    with pytest.raises(UsageError, match="does not replay under this pack"):
        wardian_pack("record", FILE, run.run_id, "good")
    assert not FIXTURE.exists()


def test_junit_has_each_case_and_a_broken_recording_fails_alone(record):
    record()
    whole = json.loads(FIXTURE.read_text())
    Path("fixtures/cut.json").write_text(FIXTURE.read_text()[:500])
    Path("fixtures/edited.json").write_text(json.dumps(whole | {"events": whole["events"][:1] + whole["events"][2:]}))
    Path("fixtures/empty.json").write_text(json.dumps(whole | {"expected": {}}))
    case = item("<lost> \x07", fixtureRefs=[{"id": "lost"}], requiredChecks=["state_path"])
    FILE.write_text(json.dumps(SHOP | {"regressionCases": [case]}))
    wardian_pack("test", FILE, "--junit", "out/junit.xml", exits=1)
    [suite] = ElementTree.parse("out/junit.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("5", "4")
    assert [case.get("name") for case in suite if len(case)] == ["<lost> \ufffd", "cut", "edited", "empty"]
    assert "wardian pack record" in suite[0][0].text


def test_a_pass_is_reused_until_the_pack_changes(record, monkeypatch):
    record()
    monkeypatch.setenv("HYPHA_WORKCACHE", "sqlite")
    assert ["(reused)" in wardian_pack("test", FILE) for _ in range(2)] == [False, True]
    assert "deny pay" in failure(policies=[policy("limits", READS)])


def test_the_starter_pack_runs_as_it_is(loopback):
    wardian_pack("init")
    with pytest.raises(UsageError, match="message"):
        wardian_pack("run", "starter.domain.yaml")
    loopback.script(say(answer(urgent=True)), say(answer(reply="Hello.")))
    Path("input.json").write_text('{"message": "Help!"}', "utf-8-sig")
    shown = wardian_pack("run", "starter.domain.yaml", "--input-file", "input.json", "--metadata", '{"team": "north"}')
    assert json.loads(shown) == {"reply": "Hello."}
    assert all(words in json.dumps(loopback.requests[-1]) for words in ("north", "[Stage Escalate]"))
