import asyncio
import time

import pytest
from packs.building import answer, events, item, pack, path, said, spec, stage

from wardian import Agent, UsageError, tool
from wardian.core.messages import AssistantMessage, Reasoning
from wardian.testing import ScriptedModel, call

SCORE = {"type": "object", "required": ["score"], "properties": {"score": {"type": "number"}}}
REVIEW = {"required": True, "reason": "Money is at stake."}


@tool(effect="read")
def look() -> str:
    return "seen"


@tool(effect="read")
async def hang() -> None:
    await asyncio.sleep(60)


def run(given, *steps, input=None, metadata=None, **settings):
    """Every run must replay, however it ends."""
    model = ScriptedModel(*steps)
    agent = Agent(model, pack=given, tools=[look, hang], **settings)
    result = agent.run(input or {}, metadata=metadata)
    assert agent.replay(result.run_id).difference is None
    return agent, model, result


BRANCHING = pack(
    stage("Score"),
    stage("Check"),
    edges=[("Score", "Done", "score < 5 && !input.careful"), ("Score", "Check", "score < 100"), ("Check", "Done")],
)


@pytest.mark.parametrize(
    ("score", "careful", "stages"),
    [(1, False, ["Score"]), (1, True, ["Score", "Check"]), (7, False, ["Score", "Check"])],
)
def test_the_first_guard_that_holds_chooses_the_next_stage(score, careful, stages):
    agent, _, result = run(BRANCHING, answer(score=score), answer(checked=True), input={"careful": careful})
    assert path(agent, result) == [*stages, "Done"]
    assert result.output == ({"checked": True} if "Check" in stages else {"score": 1})


def test_a_run_fails_when_no_guard_holds():
    result = run(BRANCHING, answer(score=200))[2]
    assert result.status == "failed"
    assert "FSM_GUARD_REJECTED" in result.error
    assert "score < 100" in result.error


def test_prose_does_not_decide_a_branch():
    _, model, result = run(BRANCHING, "It scores well.", f"```json\n{answer(score=1)}\n```")
    assert result.output == {"score": 1}
    assert "must be one JSON object, with score" in said(model)


def test_the_output_is_repaired_and_otherwise_the_run_fails():
    _, model, result = run(pack(contract=SCORE), answer(score="7"), answer(score=7))
    assert result.output == {"score": 7}
    assert "/score" in model.prompt.messages[-1].text
    agent, _, result = run(pack(contract=SCORE), *["no"] * 4)
    assert (result.status, path(agent, result)) == ("failed", ["Work", "Failed"])
    assert "OUTPUT_INVALID" in result.error


def test_an_output_may_be_text():
    assert run(pack(contract={"type": "string"}), "Dear Ada")[2].output == "Dear Ada"


def test_bad_input_and_metadata_are_refused_before_anything_is_stored():
    profile = item("s", metadataSchema={"required": ["desk"], "properties": {"desk": {"type": "string"}}})
    rule = item("adults", scope="task", effect="precondition", expression="input.age >= 18")
    model = ScriptedModel()
    agent = Agent(model, pack=pack(schema={"required": ["age"]}, sessionProfiles=[profile], businessRules=[rule]))
    for given, metadata, named in (
        ({}, {"desk": "a"}, "age"),
        ({"age": 30}, {}, "desk"),
        ({"age": 3}, {"desk": "a"}, "adults"),
    ):
        with pytest.raises(UsageError, match=named):
            agent.run(given, metadata=metadata)
    with pytest.raises(UsageError, match="no session"):
        agent.resume()
    with pytest.raises(UsageError, match="nothing but its workflow"):
        agent.execute("export default () => 1")


def test_the_callers_metadata_wins_over_the_profiles():
    profiles = [item("s", defaultMetadata={"tier": "gold", "desk": "a"})]
    given = pack(edges=[("Work", "Done", "metadata.tier == gold && metadata.desk == b")], sessionProfiles=profiles)
    assert run(given, "ok", metadata={"desk": "b"})[2].status == "completed"
    assert run(given, "ok")[2].status == "failed"


def test_a_workflow_that_loops_stops_at_its_budget():
    given = pack(edges=[("Work", "Done", "ready"), ("Work", "Work")])
    _, model, result = run(given, *[answer(ready=False)] * 9, max_steps=5)
    assert (result.status, model.requests) == ("failed", 5)
    assert "--max-steps" in result.error


def test_a_stage_that_spends_its_steps_is_tried_again_after_its_backoff():
    reasoning = [item("short", thinkingMode="none", agenticMode="react", maxSteps=1)]
    retried = stage(retryPolicy={"maxAttempts": 2, "backoffMs": 150})
    given, began = pack(retried, tools=[spec("look")], reasoningProfiles=reasoning), time.monotonic()
    agent, model, result = run(given, call("look"), "fine")
    assert time.monotonic() - began > 0.15
    assert (result.output, path(agent, result)) == ("fine", ["Work", "Work", "Done"])
    assert "This is attempt 2. STAGE_BUDGET_EXHAUSTED" in said(model)
    assert run(given, call("look"), call("look"))[2].status == "failed"


@pytest.mark.parametrize(
    ("choice", "status"), [("fail", "failed"), ("retry", "completed"), ("human_review", "waiting")]
)
def test_a_time_out_interrupts_a_call(choice, status):
    given = pack(stage(timeoutPolicy={"timeoutMs": 800, "onTimeout": choice}), tools=[spec("hang")])
    agent, model, result = run(given, call("hang"), "fine")
    assert result.status == status
    if choice == "human_review":
        assert agent.approve(result.run_id).output == "fine"
        assert agent.replay(result.run_id).difference is None
    if choice != "fail":
        assert "ran out of time" in model.results[0]


def test_a_time_out_interrupts_the_model():
    class Slow(ScriptedModel):
        async def reply(self, prompt, on_delta):
            await asyncio.sleep(60)

    agent = Agent(Slow(), pack=pack(stage(timeoutMs=50)))
    result = agent.run({})
    assert "STAGE_TIMEOUT" in result.error
    assert agent.replay(result.run_id).difference is None


def test_a_review_blocks_entry_even_with_auto_approve_and_needs_no_pack_to_carry_on():
    given = pack(stage("Plan"), stage("Pay", humanReviewPolicy=REVIEW | {"approverRole": "finance"}, timeoutMs=5000))
    agent, model, result = run(given, answer(amount=5), "paid", auto_approve=True)
    assert "Money is at stake" in result.pending.message
    assert result.pending.detail["variables"] == {"amount": 5}
    assert result.pending.detail["approverRole"] == "finance"
    assert (agent.resume().status, model.requests) == ("waiting", 1)
    assert Agent(model).approve(result.run_id).output == "paid"
    assert agent.replay(result.run_id).difference is None
    states = [line["state"] for line in events(agent, result, derived=True) if line["type"] == "fsm.state.entered"]
    assert "HumanReview" in states
    assert states[-1] == "Completed"


@pytest.mark.parametrize("where", ["first", "last"])
def test_a_review_that_is_denied_fails_the_run(where):
    review = {"humanReviewPolicy": REVIEW}
    agent, _, result = run(pack(stage(**review)) if where == "first" else pack(done=review), "x")
    result = agent.deny(result.run_id, "Too much")
    assert result.status == "failed"
    assert "Too much" in result.error
    assert agent.replay(result.run_id).difference is None


def test_an_approval_that_comes_too_late_does_not_count():
    agent, model, result = run(pack(stage(humanReviewPolicy=REVIEW | {"timeoutPolicy": {"timeoutMs": 400}})), "x")
    assert result.status == "waiting"
    time.sleep(0.45)
    assert "HUMAN_REVIEW_EXPIRED" in agent.approve(result.run_id).error
    assert model.requests == 0
    assert agent.replay(result.run_id).difference is None


def test_each_visit_needs_its_own_review():
    given = pack(stage(humanReviewPolicy=REVIEW), edges=[("Work", "Done", "ready"), ("Work", "Work")])
    agent, _, result = run(given, answer(ready=False), answer(ready=True))
    assert agent.approve(result.run_id).status == "waiting"
    assert agent.approve(result.run_id).status == "completed"


def test_a_stages_contracts_are_kept():
    given = pack(stage("A", outputContract=SCORE), stage("B", inputContract={"required": ["score", "name"]}))
    assert run(given, "{}", answer(score=1), "ok", input={"name": "x"})[2].output == "ok"
    assert '"name" is a required' in run(given, answer(score=1))[2].error


@pytest.mark.parametrize(("severity", "status"), [("low", "completed"), ("critical", "failed")])
def test_a_constraint_holds_once_its_variables_are_set(severity, status):
    rule = item("cap", scope="workflow", effect="constraint", expression="total <= 100", severity=severity)
    given = pack(stage("A"), stage("B"), businessRules=[rule])
    assert run(given, "thinking", answer(total=500), answer(total=50))[2].status == status


@pytest.mark.parametrize(
    ("type", "rubric", "status"),
    [
        ("tool_trace", {"contains": {"const": "look"}}, "completed"),
        ("tool_trace", {"contains": {"const": "hang"}}, "failed"),
        ("process", {"const": ["Work"]}, "completed"),
        ("process", {"minItems": 2}, "failed"),
        ("cost", {"properties": {"totalTokens": {"maximum": 10_000}}}, "completed"),
        ("cost", {"properties": {"totalTokens": {"maximum": 10}}}, "failed"),
        ("latency", {"properties": {"ms": {"maximum": 60_000}}}, "completed"),
        ("latency", {"properties": {"ms": {"maximum": 10}}}, "failed"),
        ("schema", {"type": "string"}, "completed"),
        ("schema", {"type": "number"}, "failed"),
        ("policy", {"items": {"properties": {"effect": {"const": "allow"}}}, "minItems": 1}, "completed"),
        ("policy", {"maxItems": 0}, "failed"),
    ],
)
def test_an_evaluation_decides_a_stage(type, rubric, status):
    evaluations = [item("e", type=type, rubric=rubric)]
    given = pack(stage(evaluationRefs=["e"]), tools=[spec("look"), spec("hang")], evaluationProfiles=evaluations)
    result = run(given, lambda _: time.sleep(0.02) or call("look"), *["ok"] * 4)[2]
    assert result.status == status
    assert status == "completed" or "The evaluation e" in result.error
    assert (type, status) != ("tool_trace", "failed") or 'must fit {"contains":{"const":"hang"}}' in result.error


def test_a_human_evaluation_can_send_the_answer_back():
    given = pack(stage(evaluationRefs=["e"]), evaluationProfiles=[item("e", type="human", description="Is it kind?")])
    agent, model, result = run(given, "Go away", "Please go away")
    assert (result.pending.message, result.pending.detail["answer"]) == ("Is it kind?", "Go away")
    assert agent.deny(result.run_id, "Say please").pending.detail["answer"] == "Please go away"
    assert "Say please" in said(model)
    assert agent.approve(result.run_id).output == "Please go away"
    assert agent.replay(result.run_id).difference is None


def test_critique_asks_once_more():
    given = pack(reasoningProfiles=[item("r", thinkingMode="summary", agenticMode="critique")])
    assert run(given, "draft", "final")[2].output == "final"


def test_thoughts_go_back_to_the_model_but_are_not_kept(home):
    given = pack(
        tools=[spec("look")],
        reasoningProfiles=[item("r", thinkingMode="none", agenticMode="react", persist="events_only")],
    )
    thought = AssistantMessage("", calls=call("look").calls, reasoning=(Reasoning("thinking", "SECRET-THOUGHT"),))
    _, model, _ = run(given, thought, "ok")
    assert "SECRET-THOUGHT" in repr(model.prompt.messages)
    assert not [file for file in home.rglob("*") if file.is_file() and b"SECRET-THOUGHT" in file.read_bytes()]


def test_a_stage_survives_compaction():
    @tool(effect="read", name="look")
    def long(n: int) -> str:
        return "word " * 700

    numbers = iter(range(8))

    def step(prompt):
        return "a summary" if not prompt.tools else "ok" if (n := next(numbers, None)) is None else call("look", n=n)

    context = [item("c", sources=[item("u", type="user_input")], tokenBudget=3000)]
    model = ScriptedModel(*[step] * 10)
    agent = Agent(
        model, tools=[long], pack=pack(tools=[spec("look")], contextProfiles=context, description="Be brief.")
    )
    result = agent.run({})
    assert result.output == "ok"
    assert "context.compacted" in [line["type"] for line in events(agent, result)]
    assert "[Stage Work] Do Work." in said(model)
    assert "Be brief." in said(model)
    assert agent.replay(result.run_id).difference is None


def test_a_fork_takes_up_the_stage_and_its_variables():
    given = pack(stage("A"), stage("B"), edges=[("A", "B"), ("B", "Done", "score == 3")], tools=[spec("look")])
    agent, _, result = run(given, answer(score=3), call("look"), "ok")
    for step in 0, 1, 2:
        assert agent.resume(agent.fork(result.run_id, step).session_id).output == "ok"


def test_skills_and_prompts_come_from_the_home_and_a_missing_one_is_named(home):
    given = pack(
        stage(requiredSkills=["skill.tone"], requiredPromptRefs=[{"id": "house.style"}]),
        allowedSkills=[{"id": "skill.tone"}, {"id": "extra"}],
    )
    with pytest.raises(UsageError, match="skills/tone"):
        run(given)
    for name in "tone", "extra":
        (home / "skills" / name).mkdir(parents=True)
        (home / "skills" / name / "SKILL.md").write_text(f"---\ndescription: About {name}\n---\nBODY-{name}")
    with pytest.raises(UsageError, match="prompts/house"):
        run(given)
    (home / "prompts").mkdir()
    (home / "prompts" / "house.style.md").write_text("No adverbs.")
    _, model, _ = run(given, call("skill", name="extra"), call("skill", name="pptx-expert"), "ok")
    assert "BODY-tone" in said(model)
    assert "No adverbs." in said(model)
    assert "BODY-extra" not in said(model)
    assert "BODY-extra" in model.results[0]
    assert "no skill" in model.results[1]


def test_a_states_references_ask_for_a_review_and_for_retries():
    work = stage(humanReviewRef="review.default", retryPolicyRef="retry.default", outputContract={"type": "object"})
    agent = Agent(ScriptedModel(*["no"] * 4, "{}"), pack=pack(work))
    waiting = agent.run({})
    assert (waiting.status, agent.approve(waiting.run_id).status) == ("waiting", "completed")
    unreviewed = pack(work | {"humanReviewPolicy": {"required": False}})
    assert Agent(ScriptedModel("{}"), pack=unreviewed).run({}).status == "completed"


def test_the_hash_follows_what_a_run_would_do():
    def hash_of(given):
        return Agent(ScriptedModel(), pack=given).app.spec.process.hash

    assert hash_of(pack()) == hash_of(pack(owner="someone")) != hash_of(pack(stage(timeoutMs=5)))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"reasoningProfiles": [item("r", thinkingMode="none", agenticMode="tot")]}, "agenticMode"),
        ({"tools": [spec("look", auditPolicy={"redactPaths": ["a"]})]}, "auditPolicy"),
        ({"tools": [spec("look", retryPolicy={"maxAttempts": 2, "retryableCodes": ["EPIPE"]})]}, "fails with EPIPE"),
        ({"done": {"permissionScopes": ["money"]}}, "permissionScopes: Done is terminal"),
        ({"edges": [("Work", "Done", "call.id == x")]}, "no `call` here"),
        ({"tools": [spec("loook")]}, "loook is unbound.*Did you mean look"),
        (
            {
                "memoryProfiles": [
                    item("m", providers=[{"id": "p", "type": "hybrid", "providerRef": "mem0"}], memoryTypes=[])
                ]
            },
            "mem0",
        ),
    ],
)
def test_what_would_have_no_effect_is_refused_by_name(changes, named):
    with pytest.raises(UsageError, match=named):
        run(pack(**changes))
