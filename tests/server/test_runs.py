import asyncio
from contextlib import aclosing

import pytest
from packs.building import answer, pack, spec, stage

from wardian import Failure, tool
from wardian.testing import ScriptedModel, call, js

START = "/runtime/sessions/s/commands/start-run"
ASK = call("ask_user", question="Which?")
WAIT = js('import { waitForSignal } from "ha:runtime"; export default () => waitForSignal("go")')


@pytest.fixture
def paying():
    paid = []

    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    return paid, {"tools": [pay]}


async def test_a_human_task_is_decided_only_as_it_was_shown(serve, paying):
    paid, tools = paying
    api = await serve(call("pay", amount=1), call("pay", amount=2), "Done.", **tools)
    run = (await api.chat())["runId"]
    path = f"/runtime/runs/{run}/human-tasks"
    (task,) = await api.get(path)
    assert [each["id"] for each in await api.get("/runtime/runs?status=waiting_human")] == [run]
    verdict = {"decision": "approved", "expectedRevision": 1, "expectedSubjectHash": task["subjectHash"]}
    decision = f"{path}/{task['id']}/decision"
    assert await api.refusal("POST", decision, verdict) == (400, "VALIDATION_ERROR")
    wrong = verdict | {"expectedSubjectHash": "sha256:" + "0" * 64}
    assert await api.refusal("POST", decision, wrong, "a") == (409, "HUMAN_TASK_STALE")
    first = await api.post(decision, verdict, "b")
    second = (await api.until(run, "waiting_human"))["pending"]
    assert await api.post(decision, verdict, "b") == first
    assert await api.refusal("POST", decision, wrong, "b") == (409, "IDEMPOTENCY_CONFLICT")
    stale = {"decision": "approve", "subjectHash": task["subjectHash"]}
    assert await api.refusal("POST", f"/runtime/runs/{run}/decision", stale) == (409, "HUMAN_TASK_STALE")
    await api.post(f"/runtime/runs/{run}/decision", {"decision": "deny", "taskId": second["id"]})
    await api.until(run, "completed")
    assert (paid, [each["status"] for each in await api.get(path)]) == ([1], ["approved", "rejected"])


async def test_the_stream_resumes_from_any_event_with_nothing_lost_or_repeated(serve, paying):
    api = await serve(call("pay", amount=1), "Done.", **paying[1])
    run = (await api.chat())["runId"]
    path, live = f"/runtime/runs/{run}", []
    async for event in api.events(f"{path}/stream"):
        live.append(event)
        if event["type"] == "run" and event["run"]["pending"]:
            await api.post(f"{path}/decision", {"decision": "approve"})
    assert live[-1]["run"]["status"] == "completed"
    lines = [each for each in live if "seq" in each]
    trace = await api.get(f"{path}/events?trace=true")
    assert [(e["seq"], e["type"]) for e in lines] == [(e["seq"], e["type"]) for e in trace]
    for place, line in enumerate(lines):
        if "@" in line:
            rest = api.events(f"{path}/stream", headers={"Last-Event-ID": str(line["@"])})
            assert [each async for each in rest if "seq" in each] == lines[place + 1 :]


async def test_the_record_of_a_run(serve, paying):
    api = await serve(call("pay", amount=1), "Done.", auto_approve=True, **paying[1])
    path = f"/runtime/runs/{(await api.chat('Pay up'))['runId']}"
    run, record, fsm = await api.get(path), await api.get(f"{path}/replay"), await api.get(f"{path}/fsm")
    assert (run["input"], run["output"], run["terminalState"]) == ("Pay up", "Done.", "Completed")
    assert (record["statePath"], len(record["modelCalls"])) == (fsm["statePath"], 2)
    assert (await api.get(f"{path}/regression"))["toolCalls"] == [{"toolId": "pay", "status": "completed"}]
    assert (await api.get(f"{path}/audit"))["eventCount"] == len(record["events"])
    assert (await api.post(f"{path}/replay"))["difference"] is None
    assert paying[0] == [1]


async def test_a_quarantine_is_resolved_through_the_fsm(serve):
    @tool
    def send() -> None:
        """Send."""
        raise Failure("The line dropped.", effect="unknown")

    api = await serve(call("send"), "Sent.", tools=[send])
    run = (await api.chat())["runId"]
    fsm = await api.get(f"/runtime/runs/{run}/fsm")
    assert {edge["to"] for edge in fsm["allowedTransitions"]} == {"HumanReview", "Cancelled"}
    move = {key: fsm[key] for key in ("processId", "processVersion")} | {"reason": "I looked"}
    move |= {"expectedState": "Quarantined", "expectedRunRevision": fsm["runRevision"], "targetState": "HumanReview"}
    path = f"/runtime/runs/{run}/fsm/transitions"
    assert (await api.refusal("POST", path, move | {"targetState": "Completed"}, "k"))[0] == 409
    assert (await api.refusal("POST", path, move | {"expectedRunRevision": 0}, "k"))[0] == 409
    assert (await api.refusal("POST", path, move, "k"))[0] == 400
    await api.post(path, move | {"guardContext": {"outcome": "done"}}, "k")
    assert (await api.until(run, "completed"))["output"] == "Sent."


async def test_starts_wait_in_line_behind_a_waiting_run_and_can_be_cancelled_there(serve):
    api = await serve(ASK, "First.", "Third.")
    first, second, third = [(await api.post(START, {"input": name}, name))["runId"] for name in "abc"]
    await api.until(first, "waiting_human")
    assert (await api.get(f"/runtime/runs/{third}"))["status"] == "queued"
    assert (await api.post(f"/runtime/runs/{second}/cancel"))["status"] == "cancelled"
    await api.post(f"/runtime/runs/{first}/decision", {"decision": "answer", "text": "That"})
    assert (await api.until(third, "completed"))["output"] == "Third."
    commands = await api.get("/runtime/sessions/s/commands")
    assert {each["runId"]: each["status"] for each in commands} == {
        first: "applied", second: "rejected", third: "applied"
    }  # fmt: skip


async def test_a_run_is_paused_resumed_signalled_and_listed_as_it_changes(serve):
    api = await serve(model=(model := ScriptedModel(WAIT, "Off.")))
    async with aclosing(api.events("/runtime/stream")) as changes:
        heard = asyncio.ensure_future(anext(each["run"] async for each in changes if each["run"]["output"]))
        path = f"/runtime/runs/{(run := (await api.chat())['runId'])}"
        await api.post(f"{path}/pause")
        assert (await api.post(f"{path}/signal", {"key": "go", "payload": 41}))["status"] == "paused"
        await api.post(f"{path}/resume")
        assert (await heard)["id"] == run
    assert "41" in model.results[0]
    assert await api.refusal("POST", f"{path}/signal", {"key": "go"}) == (409, "CONFLICT")


async def test_cancelling_reaches_a_tool_that_is_running(serve):
    began = asyncio.Event()

    @tool(effect="read")
    async def hang() -> None:
        """Hang."""
        began.set()
        await asyncio.sleep(60)

    api = await serve(call("hang"), tools=[hang])
    run = (await api.post(START, {"input": "go"}, "k"))["runId"]
    await began.wait()
    assert await api.refusal("DELETE", "/chat/s") == (409, "CONFLICT")
    assert (await api.post(f"/runtime/runs/{run}/cancel"))["status"] == "cancelled"


async def test_runs_are_listed_a_page_at_a_time(serve):
    api = await serve("Hi.")
    runs = [(await api.chat())["runId"] for _ in range(3)][::-1]
    assert [each["id"] for each in await api.get("/runtime/runs?limit=2")] == runs[:2]
    assert [each["id"] for each in await api.get(f"/runtime/runs?before={runs[1]}&status=completed")] == runs[2:]


async def test_react_gives_instructions_and_can_only_lower_a_budget(serve):
    api = await serve(
        model=(model := ScriptedModel(*[call("read_output", path=str(n)) for n in range(9)])), max_steps=3
    )
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "go"}]
    for calls, steps in (2, 2), (8, 3):
        body = {"react": {"messages": messages, "budget": {"modelCalls": calls}}}
        run = (await api.post(f"/runtime/sessions/{calls}/commands/start-run", body, str(calls)))["runId"]
        assert (await api.until(run, "failed"))["steps"] == steps
    assert "Be brief." in model.prompt.system


async def test_an_attachment_leaves_a_packs_input_as_it_is(serve):
    model = ScriptedModel(call("read_input", path="/attached/a.txt"), answer(done=True))
    api = await serve(model=model, pack=pack(tools=[spec("read_input")]))
    await api.data("PUT", "/runtime/sessions/s/files/a.txt", content=b"ferns")
    assert (await api.chat("{}", sessionId="s", attachments=["a.txt"]))["status"] == "completed"
    assert "ferns" in model.results[0]


async def test_a_pack_that_is_sent_runs_and_its_review_is_the_owners_to_pass(serve):
    owner = await serve(answer(done=True), multi_user=True)
    ada = await owner.user("ada")
    review = {"required": True, "reason": "Money.", "approverRole": "finance"}
    body = {"input": {}, "domainPack": pack(stage("Pay", humanReviewPolicy=review))}
    run = (await ada.post(START, body, "k"))["runId"]
    await ada.until(run, "waiting_human")
    assert await ada.refusal("POST", f"/runtime/runs/{run}/decision", {"decision": "approve"}) == (403, "FORBIDDEN")
    assert [task["runId"] for task in await owner.get("/runtime/reviews")] == [run]
    await owner.post(f"/runtime/runs/{run}/decision", {"decision": "approve"})
    await ada.until(run, "completed")
