import asyncio
import json
import sys
import time
from pathlib import Path

import pytest
from mcp_servers import bank as bank_server
from packs.building import answer, events, item, pack, policy, spec, stage
from packs.commands import wardian_pack

from wardian import Agent, UsageError, tool
from wardian.testing import ScriptedModel, call, js

READS = {"effect": "allow", "sideEffectLevels": ["none", "read"]}
CODE = spec("execute_javascript", "none")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def run(paid, base):
    @tool(compensate=lambda amount: paid.append(-amount))
    def pay(amount: int = 500) -> dict:
        paid.append(amount)
        return {"receipt": amount}

    def run(given, *steps, tools=(), **settings):
        model = ScriptedModel(*steps, "end")
        agent = Agent(model, pack=given, tools=[pay, *tools], **{"base_dir": base, "auto_approve": True} | settings)
        result = agent.run({"limit": 1})
        assert agent.replay(result.run_id).difference is None
        return agent, model, result

    return run


def governed(*policies, tools=None, **fields):
    tools = tools or [spec("pay", "external_effect"), CODE]
    return pack(stage(policyRefs=[each["id"] for each in policies], **fields), tools=tools, policies=list(policies))


def allow(**conditions):
    return {"effect": "allow", **conditions}


def deny(**conditions):
    return {"effect": "deny", **conditions}


REVIEW = {"effect": "require_human_review", "scopes": ["pay"]}


@pytest.mark.parametrize(
    ("policies", "outcome"),
    [
        ([], "denied"),
        ([policy("a", default="allow")], "paid"),
        ([policy("a", default="allow"), policy("b")], "denied"),
        ([policy("a", READS), policy("b", allow(scopes=["pay"]))], "paid"),
        ([policy("a", allow(), deny())], "paid"),
        ([policy("a", allow()), policy("b", deny(scopes=["pay"]))], "denied"),
        ([policy("a", allow()), policy("b", REVIEW)], "waiting"),
        ([policy("a", REVIEW), policy("b", deny())], "denied"),
        ([policy("a", deny(expression="input.amount > 100"), allow())], "denied"),
        ([policy("a", deny(expression="input.amount > 1000"), allow())], "paid"),
        ([policy("a", allow(expression="task.limit == 1 && call.stage == Work"))], "paid"),
    ],
)
def test_the_strictest_matching_rule_decides_and_defaults_count_last(run, paid, policies, outcome):
    _, model, result = run(governed(*policies), call("pay"))
    assert paid == ([500] if outcome == "paid" else [])
    assert result.status == ("waiting" if outcome == "waiting" else "completed")
    assert outcome != "denied" or "TOOL_POLICY_DENIED" in model.results[0]


def test_code_is_held_to_the_same_rules_as_the_model(run, paid, base):
    code = """
        import { pay } from "host:tools"
        import { writeFile } from "host:fs-write"
        const tried = (work) => { try { return work() } catch (error) { return error.message } }
        export default () => [
          tried(() => pay({amount: 5})), tried(() => pay({amount: 900})),
          writeFile("ok.md", "x"), writeFile("no.txt", "x"), writeFile("a.md/../no.sh", "x"),
        ]"""
    rules = READS, allow(scopes=["pay"], expression="input.amount < 10")
    markdown = allow(scopes=["fs-write"], expression=r'matches(input.path, "^[a-z]+\.md")')
    agent, model, result = run(governed(policy("p", *rules, markdown)), js(code))
    assert (paid, [file.name for file in base.iterdir()]) == ([5], ["ok.md"])
    assert "fs-write.writeFile is denied by the default of policy p" in model.results[0]
    checked = [(e["tool"], e["effect"]) for e in events(agent, result, True) if e["type"] == "tool.policy.checked"]
    assert {("pay", "allow"), ("pay", "deny"), ("fs-write.writeFile", "deny")} < set(checked)


def test_bash_is_held_to_them_too(run, base):
    (base / "secret.txt").write_text("SECRET")
    given = governed(
        policy("p", deny(expression='input.path == "secret.txt"'), READS), tools=[spec("execute_bash", "none")]
    )
    steps = [call("execute_bash", command=command) for command in ("cat secret.txt", "echo x > new.txt")]
    assert "SECRET" not in run(given, *steps)[1].results[0]
    assert not (base / "new.txt").exists()


def test_a_stage_has_only_its_own_tools(run, paid, base):
    (base / "a.txt").write_text("SECRET")
    tools = [spec("pay", "write"), CODE]
    given = pack(stage("Plan", allowedTools=["execute_javascript"]), stage("Pay"), tools=tools)
    from_code = js('import { pay } from "host:tools"; export default () => pay({amount: 2})')
    model = run(
        given, call("pay", amount=1), from_code, call("read_output", path="a.txt"), "next", call("pay", amount=3)
    )[1]
    assert paid == [3]
    assert "SECRET" not in model.results[2]
    assert "write_output" not in [listed.name for listed in model.prompt.tools]


def test_scopes_must_be_held(run, paid, base):
    tools = [spec("pay", "write", permissionScope=["money"]), CODE]
    write = js('import { writeFile } from "host:fs-write"; export default () => writeFile("a", "x")')
    run(governed(tools=tools, permissionScopes=["other"]), call("pay"), write)
    assert (paid, list(base.iterdir())) == ([], [])
    run(governed(tools=tools, permissionScopes=["money", "fs-write"]), call("pay"), write)
    assert (paid, (base / "a").exists()) == ([500], True)


def test_a_tool_cannot_do_more_than_the_pack_says(run, base):
    with pytest.raises(UsageError, match="only reads"):
        run(governed(tools=[spec("pay", "read")]))
    run(governed(tools=[spec("write_output", "read")]), call("write_output", path="a", content="x"))
    assert not (base / "a").exists()


def test_a_review_is_for_one_call_and_for_a_person(run, paid):
    agent, _, result = run(governed(policy("p", REVIEW)), call("pay", amount=1), call("pay", amount=2))
    assert (result.pending.detail["arguments"], agent.resume().status, paid) == ({"amount": 1}, "waiting", [])
    assert (agent.approve(result.run_id).status, paid) == ("waiting", [1])
    assert (agent.deny(result.run_id).status, paid) == ("completed", [1])
    assert agent.replay(result.run_id).difference is None


@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_a_composite_is_reviewed_once(run, base, decision):
    tools = [spec("write_output", "write", humanApprovalPolicy={"required": True})]
    agent, _, result = run(governed(tools=tools), call("write_output", path="new/a.txt", content="x"))
    assert result.pending.detail["arguments"]["path"] == "new/a.txt"
    assert getattr(agent, decision)(result.run_id).status == "completed"
    assert (base / "new/a.txt").exists() == (decision == "approve")
    assert agent.replay(result.run_id).difference is None


def test_a_calls_review_expires(run, paid):
    asked = {"required": True, "timeoutPolicy": {"timeoutMs": 400}}
    agent, model, result = run(governed(tools=[spec("pay", "write", humanApprovalPolicy=asked)]), call("pay"))
    time.sleep(0.45)
    assert (agent.approve(result.run_id).status, paid) == ("completed", [])
    assert "in time" in model.results[0]


def test_the_packs_schemas_hold_and_a_write_with_a_bad_result_is_compensated(run, paid):
    small = {"type": "object", "properties": {"amount": {"maximum": 10}}}
    tools = [spec("pay", "write", inputSchema=small, outputSchema={"properties": {"receipt": {"maximum": 5}}})]
    _, model, result = run(governed(tools=tools), call("pay", amount=11), call("pay", amount=7))
    assert "maximum of 10" in model.results[0]
    assert (result.pending.kind, paid) == ("review", [7, -7])


@pytest.mark.parametrize(("overflow", "words"), [("fail", "over 2000 bytes"), ("artifact", "read_output")])
def test_a_result_over_its_limit_is_refused_or_previewed(run, base, overflow, words):
    (base / "long.txt").write_text("A line.\n" * 1000)
    limited = spec("read_input", execution={"outputLimit": {"maxInlineBytes": 2000, "overflow": overflow}})
    (result,) = run(pack(tools=[limited]), call("read_input", path="long.txt"))[1].results
    assert (words in result, len(result) <= 2000) == (True, True)


def test_business_rules_guard_calls(run, paid):
    rule = item("cap", scope="tool", effect="precondition", expression="call.id != pay || approved == true")
    given = pack(stage("Plan"), stage("Pay"), tools=[spec("pay", "write")], businessRules=[rule])
    model = run(given, call("pay", amount=1), answer(approved=True), call("pay", amount=2))[1]
    assert paid == [2]
    assert "the rule cap" in model.results[0]


@pytest.mark.parametrize(("choice", "attempts"), [("fail", 1), ("retry", 2)])
def test_a_tools_time_out_and_retries(run, choice, attempts):
    tries = []

    @tool(effect="read")
    async def slow() -> None:
        tries.append(1)
        await asyncio.sleep(60)

    limits = {"timeoutPolicy": {"timeoutMs": 20, "onTimeout": choice}, "retryPolicy": {"maxAttempts": 2}}
    assert "did not finish" in run(governed(tools=[spec("slow", **limits)]), call("slow"), tools=[slow])[1].results[0]
    assert len(tries) == attempts


@pytest.mark.parametrize(
    ("codes", "error", "attempts"),
    [
        ([], ValueError, 1),
        ([], ConnectionError, 3),
        (["TOOL_EXECUTION_FAILED"], ValueError, 3),
        (["TOOL_EXECUTION_FAILED"], None, 1),
        (["TOOL_TIMEOUT"], ConnectionError, 1),
        (["TOOL_TIMEOUT"], None, 3),
    ],
)
def test_retryable_codes_say_which_failures_are_tried_again(run, codes, error, attempts):
    tries = []

    @tool(effect="read")
    async def flaky() -> None:
        tries.append(1)
        await asyncio.sleep(0 if error else 60)
        raise error

    terms = {"timeoutPolicy": {"timeoutMs": 5000 if error else 20}}
    terms["retryPolicy"] = {"maxAttempts": 3, "retryableCodes": codes}
    run(governed(tools=[spec("flaky", **terms)]), call("flaky"), tools=[flaky])
    assert len(tries) == attempts


def test_a_write_that_raised_is_reconciled_before_any_retry(run):
    sent = []

    @tool(reconcile=lambda: bool(sent))
    def send() -> None:
        sent.append(1)
        raise ValueError("The receipt is unreadable.")

    retry = {"maxAttempts": 3, "retryableCodes": ["TOOL_EXECUTION_FAILED"]}
    result = run(pack(tools=[spec("send", "write", retryPolicy=retry)]), call("send"), tools=[send])[2]
    assert (result.status, sent) == ("completed", [1])


def test_a_rules_schema_reads_a_path_as_text(run):
    @tool(effect="read")
    def look(path: str) -> str:
        return "seen"

    schema = {"properties": {"path": {"type": "string", "pattern": "^out/"}}}
    given = pack(tools=[spec("look")], businessRules=[item("r", scope="tool", effect="constraint", inputSchema=schema)])
    model = run(given, call("look", path="out/a"), call("look", path="in/a"), tools=[look])[1]
    assert (model.results[0], "DENIED" in model.results[1]) == ("seen", True)


def test_a_lazy_tool_is_described_in_its_stage(run, paid):
    profile = item("t", toolRefs=[{"id": "pay"}], lazyLoad=True)
    model = run(pack(tools=[spec("pay", "write")], toolProfiles=[profile]), call("use_tool", name="pay"))[1]
    assert "pay" not in [listed.name for listed in model.prompt.tools]
    assert "Through use_tool, pay: Does pay." in model.prompt.messages[1].text
    assert paid == [500]


class TestMcp:
    @pytest.fixture
    def bank(self, tmp_path):
        return bank_server.Bank(tmp_path)

    @pytest.fixture
    def with_bank(self, bank):
        arguments = ["-IS", str(Path(bank_server.__file__)), str(bank.folder)]
        server = {"id": "bank", "mode": "local", "command": sys.executable, "args": arguments}

        def build(*tools, version=None, **access):
            profile = item("m", servers=[server | ({"version": version} if version else {})], **access)
            return governed(policy("p", allow()), tools=list(tools)) | {"mcpProfiles": [profile]}

        return build

    def test_a_tool_binds_to_a_server_which_needs_an_approval_first(self, run, bank, with_bank):
        given = with_bank(spec("bank.pay", "external_effect", humanApprovalPolicy={"required": True}))
        agent, model, result = run(given, call("bank_pay", amount=3), auto_approve=False)
        assert ("MCP server bank" in result.pending.message, model.requests) == (True, 0)
        plain = Agent(model)
        assert "Call bank.pay?" in plain.approve(result.run_id).pending.message
        assert (plain.approve(result.run_id).status, bank.paid) == ("completed", [3])
        assert agent.replay(result.run_id).difference is None

    @pytest.mark.parametrize(("name", "version", "named"), [("bank.pai", None, "mean pay"), ("bank.pay", "99", "pins")])
    def test_what_the_server_lacks_fails_the_run_before_any_model_call(self, run, with_bank, name, version, named):
        _, model, result = run(with_bank(spec(name, "write"), version=version))
        assert (result.status, model.requests) == ("failed", 0)
        assert named in result.error

    def test_a_policy_can_ask_for_a_review_of_connecting(self, run, with_bank):
        asks = {"effect": "require_human_review", "scopes": ["manage_mcp"], "description": "It is the bank."}
        given = with_bank(CODE, spec("manage_mcp")) | {"policies": [policy("p", asks)]}
        agent, _, result = run(given, call("manage_mcp", action="connect", name="bank"))
        assert result.pending.message.endswith("rule r0: It is the bank.")
        assert agent.approve(result.run_id).status == "completed"

    def test_a_recorded_run_needs_no_server(self, run, bank, with_bank):
        given = with_bank(spec("bank.pay", "external_effect"))
        Path("bank.domain.json").write_text(json.dumps(given))
        wardian_pack("record", "bank.domain.json", run(given, call("bank_pay", amount=3))[2].run_id, "paid")
        given["mcpProfiles"][0]["servers"][0]["command"] = "no-such-program"
        Path("bank.domain.json").write_text(json.dumps(given))
        assert ("1 passed" in wardian_pack("test", "bank.domain.json"), bank.paid) == (True, [3])

    def test_code_gets_only_the_profiles_capabilities(self, run, bank, with_bank):
        code = 'import * as bank from "host:mcp-bank"; export default () => [bank.balance(), bank.pay({amount: 1})]'
        connect = call("manage_mcp", action="connect", name="bank")
        other = call("manage_mcp", action="connect", name="other")
        results = run(with_bank(CODE, deniedCapabilities=["pay"]), connect, js(code), other)[1].results
        assert ('"ok":true' in results[1], bank.paid) == (True, [])
        assert "denied by the stage" in results[2]
