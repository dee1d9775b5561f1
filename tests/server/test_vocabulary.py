from wardian import tool
from wardian.testing import call


@tool(approval=True)
def pay(amount: int) -> str:
    return "paid"


async def test_events_come_under_hyphas_names_too(serve):
    api = await serve(call("pay", amount=1), call("pay", amount=2), "Done.", tools=[pay])
    path = f"/runtime/runs/{(run := (await api.chat())['runId'])}"
    for decision, status in ("once", "waiting_human"), ("deny", "completed"):
        await api.post(f"{path}/decision", {"decision": decision})
        await api.until(run, status)
    events = await api.get(f"{path}/events")
    asking = ["tool.call.requested", "tool.call.started", "human.review.requested", "run.waiting_human"]
    assert [each["type"] for each in events if each["type"].startswith(("run.", "tool.", "human."))] == [
        *["run.created", "run.started"],
        *[*asking, "human.review.approved", "tool.call.approved", "tool.call.completed"],
        *[*asking, "human.review.rejected", "tool.call.rejected", "tool.call.failed"],
        *["run.finished", "run.completed"],
    ]
    payloads = {each["type"]: each["payload"] for each in events}
    assert (payloads["run.completed"]["output"], payloads["tool.call.failed"]["toolId"]) == ("Done.", "pay")
    assert payloads["fsm.transition.accepted"]["to"] == "Completed"
    assert "run.completed" not in str(await api.get(f"{path}/events?trace=true"))
