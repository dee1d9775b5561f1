"""Prompts, agents and processes that a request describes."""

from hashlib import sha256

import pytest
from mcp_servers.bank import Bank, Web
from mcp_servers.kit import code
from packs.building import item, pack, policy, said, spec, stage

from wardian import tool
from wardian.testing import ScriptedModel, call, js

START = "/runtime/sessions/s/commands/start-run"
FSM = item(
    "desk",
    initialState="Triage",
    terminalStates=["Completed", "Failed"],
    states=[
        {"id": "Triage", "description": "Say whether it is urgent.", "traceEvents": ["fsm.state.entered"]},
        {"id": "Escalate", "kind": "human_review"},
        {"id": "Completed", "kind": "completed"},
        {"id": "Failed", "kind": "failed"},
    ],
    transitions=[
        {"from": "Triage", "to": "Escalate", "guard": "urgent == true", "traceEvent": "fsm.transition.accepted"},
        {"from": "Triage", "to": "Completed"},
        {"from": "Escalate", "to": "Completed"},
    ],
)


@tool(effect="read")
def stock(sku: str) -> int:
    """Units in the warehouse."""
    return 7


@tool
def order(sku: str) -> str:
    return "ordered"


@pytest.fixture
def prompts(home):
    (home / "prompts").mkdir()
    for name in "first", "second":
        (home / f"prompts/{name}.md").write_text(f"The {name} prompt.")


def react(**agent):
    return {"react": {"messages": [{"role": "user", "content": "go"}], "agentSpec": agent}}


def with_triage(**fields):
    return {"fsm": FSM | {"states": [FSM["states"][0] | fields, *FSM["states"][1:]]}}


async def finish(api, body, status="completed"):
    return await api.until((await api.post(START, body, "key"))["targetRunId"], status)


async def test_prompts_join_a_chat_by_priority(serve, prompts):
    api = await serve(model=(model := ScriptedModel("ok")))
    await api.chat(promptRefs=[{"id": "second", "priority": 2}, {"id": "absent"}, {"id": "first", "version": "1"}])
    assert model.prompt.system.endswith("The first prompt.\n\nThe second prompt.")
    for name in "absent", "../prompts/first":
        body = {"message": "go", "promptRefs": [{"id": name, "required": True}]}
        assert await api.refusal("POST", "/chat", body) == (404, "PROMPT_NOT_FOUND")


async def test_a_prompts_variables_are_filled_or_refused(serve, prompts, home):
    (home / "prompts/desk.md").write_text(r"Serve {{ customer }} at {{tier}}. Write \{{name}}.")
    api = await serve(model=(model := ScriptedModel("ok")))
    await api.chat(promptRefs=[{"id": "desk", "variables": {"customer": "{{tier}}", "tier": 2}}])
    assert model.prompt.system.endswith("Serve {{tier}} at 2. Write {{name}}.")
    for path, body in (
        ("/chat", {"message": "go", "promptRefs": [{"id": "desk"}]}),
        (START, {"domainPack": pack(defaultPromptRefs=[{"id": "desk"}])}),
    ):
        assert "{{ customer }}, which has no" in (await api.send("POST", path, body, {"Idempotency-Key": "k"})).text


async def test_an_input_beside_messages_reaches_the_model(serve):
    api = await serve(model=(model := ScriptedModel("ok")))
    await finish(api, react() | {"input": {"order": 7}})
    assert 'go\n\n[Input]\n{"order":7}' in said(model)


async def test_messages_join_a_workflows_input(serve):
    api, given = await serve(model=(model := ScriptedModel("ok"))), pack(schema={"required": ["order"]})
    await api.post("/workflows", given)
    messages = [{"role": "user", "content": "go"}]
    await api.post("/workflows/test/execute", {"context": {"variables": {"order": 7}, "messages": messages}})
    assert '{"order":7,"messages":[{"role":"user","content":"go"}]}' in said(model)
    run = await finish(api, react() | {"input": {"order": 8}, "domainPack": given})
    assert run["input"] == '{"order":8,"messages":[{"role":"user","content":"go"}]}'
    assert (await api.refusal("POST", "/workflows/test/execute", {"input": 1, "context": {"messages": messages}}))[
        0
    ] == 400


async def test_a_run_has_a_correlation_id_and_hashes(serve):
    api = await serve('{"b": 1, "a": 2}')
    run = await finish(api, {"input": {"y": 1, "x": 2}, "domainPack": pack(), "metadata": {"correlationId": "t-7"}})
    hashes = [f"sha256:{sha256(text).hexdigest()}" for text in (b'{"x":2,"y":1}', b'{"a":2,"b":1}')]
    assert [run["correlationId"], run["inputHash"], run["outputHash"]] == ["t-7", *hashes]


@pytest.mark.parametrize(("share", "status"), [("prompts", 200), (None, 404)])
async def test_a_user_has_the_owners_prompts_only_if_they_are_shared(serve, prompts, share, status):
    ada = await (await serve("ok", multi_user=True, share=share)).user("ada")
    body = {"message": "go", "promptRefs": [{"id": "first", "required": True}]}
    assert (await ada.send("POST", "/chat", body)).status_code == status


async def test_an_agent_has_its_own_instructions_skills_and_tools(serve, prompts, home):
    (home / "skills/terse").mkdir(parents=True)
    (home / "skills/terse/SKILL.md").write_text("---\nname: terse\n---\nUse few words.")
    model = ScriptedModel(call("stock", sku="a"), "Seven.")
    api = await serve(model=model, tools=[stock, order])
    body = react(
        id="clerk",
        systemInstructions="Be kind.",
        promptRefs=[{"id": "first"}],
        skillRefs=[{"id": "terse"}],
        toolRefs=["stock", "utility.hash"],
    )
    assert (await finish(api, body))["output"] == "Seven."
    assert model.prompt.system.endswith("The first prompt.\n\nBe kind.")
    assert "Use few words." in said(model)
    assert {each.name for each in model.prompt.tools} == {"stock", "utility_hash", "read_output", "skill"}


async def test_an_agents_code_has_only_its_tools(serve):
    ordering = js('import { order } from "host:tools"; export default () => order({ sku: "a" })')
    api = await serve(model=(model := ScriptedModel(ordering, "No.")), tools=[stock, order])
    await finish(api, react(toolRefs=["stock", "execute_javascript"]))
    assert "ordered" not in model.results[0]


async def test_an_agent_can_review_its_own_answer(serve):
    api = await serve(call("stock", sku="a"), "Six.", "Seven.", tools=[stock])
    assert (await finish(api, react(toolRefs=["stock"], reasoning={"agenticMode": "critique"})))["output"] == "Seven."


async def test_an_agent_picks_a_packs_profile(serve):
    api, profiles = await serve(model=(model := ScriptedModel("ok"))), [item("plain", sources=[])]
    profiles.append(item("cited", sources=[], provenancePolicy="required"))
    await finish(api, react(contextSpecRef={"id": "cited"}) | {"domainPack": pack(contextProfiles=profiles)})
    assert "where each fact" in said(model)


async def test_an_fsm_runs_as_a_workflow_with_the_agents_tools(serve):
    model = ScriptedModel(call("order", sku="a"), '{"urgent": true}', '{"sent": 1}')
    api = await serve(model=model, tools=[order])
    run = (await finish(api, {"input": {"message": "Help."}, "fsm": FSM}, "waiting_human"))["id"]
    await api.post(f"/runtime/runs/{run}/decision", {"decision": "approve"})
    assert (await api.until(run, "completed"))["output"] == {"sent": 1}
    assert (await api.get(f"/workflows/executions/{run}"))["stagePath"] == ["Triage", "Escalate", "Completed"]
    assert ("ordered" in model.results[0], "Say whether it is urgent." in said(model)) == (True, True)


async def test_an_fsms_writes_need_the_usual_approvals(serve, tmp_path):
    with Web(bank := Bank(tmp_path)) as web:
        connect = call("manage_mcp", action="connect", name="bank")
        api = await serve(connect, js(code("bank.pay({amount: 5})")), mcp={"bank": {"url": web.url}})
        await api.post("/mcp/servers/bank/connect")
        assert "pay" in (await finish(api, {"fsm": FSM}, "waiting_human"))["pending"]["message"]
    assert bank.paid == []


async def test_an_fsm_takes_tools_and_policies_from_a_pack(serve):
    api = await serve(model=(model := ScriptedModel(call("stock", sku="a"), '{"urgent": false}')), tools=[stock])
    profiles = [item("all", toolRefs=[{"id": "stock"}])]
    given = pack(stage(), tools=[spec("stock")], toolProfiles=profiles, policies=[policy("closed")])
    await finish(api, with_triage(policyRefs=["closed"]) | {"domainPack": given})
    assert "policy closed" in model.results[0]


async def test_what_can_have_no_effect_is_refused_by_name(serve):
    api = await serve()
    for body, named in (
        (with_triage(entryAction="notify"), "entryAction"),
        (with_triage(kind="acting"), "kind"),
        (with_triage(kind="failed"), "Triage would be a stage"),
        (with_triage(policyRefs=["closed"]), "fsm.states[0].policyRefs[0]: closed is not in policies"),
        (with_triage(retryPolicy={"maxAttempt": 2}), "fsm.states[0].retryPolicy"),
        ({"fsm": FSM | {"recoveryPolicy": {"maxTotalAttempts": 3}}}, "recoveryPolicy"),
        ({"fsm": FSM} | react(), "neither react"),
        (react(policyRefs=["closed"]), "policyRefs"),
        (react(memoryProfileRef="notes"), "memoryProfileRef"),
        (react(reasoning={"agenticMode": "tot"}), "agenticMode"),
        (react(toolRefs=["utility.hush"]), "utility_hash"),
        (react(skillRefs=[{"id": "absent"}]), "absent"),
        (react(skillRefs=[{"id": "absent"}], reasoning={"agenticMode": "critique"}), "absent"),
        ({"workflowRef": {"id": "flow", "version": "9"}, "domainPack": pack()}, "flow at 1, not 9"),
        (react(toolRefs=[]) | {"domainPack": pack()}, "toolRefs"),
    ):
        reply = await api.send("POST", START, body, {"Idempotency-Key": "key"})
        assert named in reply.json()["error"]["message"]


async def test_priority_orders_the_skills_that_are_suggested(serve):
    api = await serve(model=(model := ScriptedModel("ok")))
    for name in "one", "two":
        content = f"---\nname: {name}\npriority: 1\ntriggers: [zebra]\n---\nGuide {name}.\npriority: high"
        await api.post("/skills/install", {"source": "inline", "content": content})
    assert (await api.data("PATCH", "/skills/two", {"priority": 5}))["priority"] == 5
    await api.chat("A zebra")
    assert said(model).index("Guide two.\npriority: high") < said(model).index("Guide one.")
