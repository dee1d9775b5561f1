"""What keeps users, keys and the terminal apart, beyond each route's own checks."""

import asyncio

import pytest
from loopback import call as asks
from loopback import say
from packs.building import pack, spec, stage

from wardian import UsageError, tool
from wardian.testing import call

START = "/runtime/sessions/s/commands/start-run"


async def lose_replies(api):
    """As if the server had been killed between taking a command and keeping its answer."""
    await api.server.store.db.rows("DELETE FROM replies")


@pytest.fixture
def refund():
    @tool(approval=True)
    def refund(order: int) -> str:
        """Pay back."""
        paid.append(order)
        return "Paid."

    paid = []
    return refund, paid


@pytest.mark.parametrize(
    "task",
    [{"code": "export default () => 1"}, {"tool": "write_output", "arguments": {"path": "a.txt", "content": "a"}}],
)
async def test_code_or_a_tool_that_is_sent_again_after_a_crash_runs_once(serve, task):
    api = await serve()
    first = await api.post("/runtime/runs", {"prompt": "go"} | task, "k")
    await api.until(first["runId"], "completed")
    await lose_replies(api)
    assert (await api.post("/runtime/runs", {"prompt": "go"} | task, "k"))["runId"] == first["runId"]
    assert len(await api.get("/runtime/runs")) == 1


async def test_a_start_is_refused_if_part_of_it_would_be_ignored(serve):
    api, task = await serve(), {"prompt": "go", "tool": "ask_user", "sessionId": "s"}
    strays = {"code": "1", "pack": "test", "attachments": ["a"], "event": 1, "choose": {"task": "a"}, "skills": ["a"]}
    for key, value in strays.items():
        reply = await api.send("POST", "/runtime/runs", task | {key: value})
        assert (reply.status_code, key in reply.json()["error"]["message"]) == (400, True)


async def test_a_decision_that_is_sent_again_after_a_crash_does_not_settle_the_next_request(serve, refund):
    api = await serve(call("refund", order=1), call("refund", order=2), "Done.", tools=[refund[0]])
    run = (await api.chat())["runId"]
    await api.post(path := f"/runtime/runs/{run}/decision", {"decision": "once"}, "k")
    await api.until(run, "waiting_human")
    await lose_replies(api)
    assert (await api.refusal("POST", path, {"decision": "once"}, "k"))[0] == 409
    assert refund[1] == [1]


async def test_a_run_that_the_terminal_broke_off_is_left_until_the_server_is_told_to_resume_it(serve):
    began = asyncio.Event()

    @tool(effect="read")
    async def look() -> None:
        """Look."""
        began.set()
        await asyncio.sleep(patience)

    patience, steps = 60, (call("look"), "Seen.")
    api = await serve(*steps, tools=[look])
    terminal = api.server.runs_of("owner")
    terminal.hand_over = None
    starting = asyncio.create_task(terminal.start("go", "s"))
    await began.wait()
    api.server.resources.leave("s")
    run = (await starting).run_id
    api.server.resources.leaving.clear()

    began.clear()
    api = await serve(*steps, tools=[look])
    await asyncio.sleep(0.3)
    assert not began.is_set()
    assert (await api.get(f"/runtime/runs/{run}"))["stalled"]["resumable"]
    resuming = asyncio.create_task(api.send("POST", f"/runtime/runs/{run}/resume"))
    await began.wait()
    await resuming
    patience = 0
    api = await serve(*steps, tools=[look])
    await api.until(run, "completed")


async def test_a_server_without_the_models_key_stores_a_decision_and_does_not_fail_the_run(
    serve, refund, loopback, monkeypatch
):
    loopback.script(asks("refund", order=1), say("Paid."))
    run = (await (await serve(model="openai:small", tools=[refund[0]])).chat())["runId"]
    await serve.stop()

    def no_key(*_):
        raise UsageError("Set OPENAI_API_KEY.")

    monkeypatch.setattr("wardian.models.providers.Models._remote", no_key)
    api = await serve(tools=[refund[0]])
    await api.post(f"/runtime/runs/{run}/decision", {"decision": "approve"})
    await asyncio.sleep(0.2)
    found = await api.get(f"/runtime/runs/{run}")
    assert (found["status"], found["stalled"]["resumable"], refund[1]) == ("running", False, [])


async def test_a_pack_that_names_an_approver_keeps_its_tools_from_users(serve, refund):
    owner = await serve(call("refund", order=1), "{}", tools=[refund[0]], multi_user=True)
    review = {"required": True, "approverRole": "finance"}
    await owner.post("/workflows", pack(stage("Pay", humanReviewPolicy=review), tools=[spec("refund", "write")]))
    ada = await owner.user("ada")
    direct = {"name": "refund", "params": {"order": 1}}
    assert await ada.refusal("POST", "/tools/execute", direct) == (404, "TOOL_NOT_FOUND")
    own = pack(tools=[spec("refund", "write")])
    assert (await ada.refusal("POST", START, {"input": {}, "domainPack": own}, "k"))[0] == 400
    for task in {}, {"tool": "refund", "arguments": {"order": 1}}:
        run = await ada.post("/runtime/runs", {"prompt": "go", "terms": {"autoApprove": True}} | task)
        await ada.server.live.rest(run["sessionId"], run["runId"])
    assert refund[1] == []

    run = (await ada.post("/workflows/test/execute", {"input": {}}))["id"]
    await owner.post(f"/runtime/runs/{run}/decision", {"decision": "approve"})
    await ada.until(run, "waiting_human")
    await ada.post(f"/runtime/runs/{run}/decision", {"decision": "once"})
    await ada.until(run, "completed")
    assert refund[1] == [1]


async def test_a_key_for_chat_starts_no_workflow_by_any_route(serve):
    owner = await serve()
    await owner.post("/workflows", pack())
    chatter = owner.using((await owner.post("/auth/api-key", {}))["apiKey"])
    for path, body in (
        (START, {"input": {}, "workflowRef": "test"}),
        (START, {"input": {}, "domainPack": pack()}),
        ("/runtime/runs", {"prompt": "{}", "pack": "test"}),
        ("/workflows/test/execute", {}),
    ):
        assert await chatter.refusal("POST", path, body, "k") == (403, "FORBIDDEN")


async def test_an_attachment_leaves_the_input_of_a_chosen_pack_whole(serve):
    api = await serve("{}")
    await api.post("/workflows", pack(schema={"type": "object"}))
    await api.data("PUT", "/runtime/sessions/s/files/a.txt", content=b"ferns")
    task = {"prompt": "{}", "pack": "test", "sessionId": "s", "attachments": ["a.txt"]}
    assert (await api.until((await api.post("/runtime/runs", task))["runId"], "completed"))["input"] == "{}"


async def test_a_stream_ends_with_its_key(serve, monkeypatch):
    monkeypatch.setattr("wardian.server.routing.RECHECK_SECONDS", 0)
    owner = await serve("Hi.")
    made = await owner.post("/auth/api-key", {})
    async with owner.http.stream("GET", "/runtime/stream", headers={"X-API-Key": made["apiKey"]}) as reply:
        lines = reply.aiter_lines()
        await anext(lines)
        await owner.data("DELETE", f"/auth/api-key/{made['keyId']}")
        await owner.chat()
        async with asyncio.timeout(10):
            assert "data:" not in "".join([line async for line in lines])


async def test_an_erased_memory_leaves_no_kept_answer(serve):
    api = await serve()
    made = await api.post("/memory/records", {"content": "Ada likes Zanzibar."}, "a")
    await api.data("PATCH", f"/memory/records/{made['id']}", {"expectedRevision": 1, "tags": ["x"]}, "b")
    await api.data("DELETE", f"/memory/records/{made['id']}?mode=hard", once="c")
    assert "Zanzibar" not in repr(await api.server.store.db.rows("SELECT body FROM replies"))


async def test_unread_downloads_are_counted_and_dropped(serve, monkeypatch):
    monkeypatch.setattr("wardian.server.limits.MAX_MOVING_BYTES", 1 << 20)
    monkeypatch.setattr("wardian.server.http.SILENCE_SECONDS", 0.5)
    ada = await (await serve(multi_user=True)).user("ada")
    await ada.data("PUT", path := "/runtime/sessions/s/files/a.bin", content=(data := b"ab" * (8 << 20)))
    async with ada.http.stream("GET", path, headers={"Authorization": f"Bearer {ada.key}"}):
        assert (await ada.refusal("GET", path))[0] == 429
        assert (await ada.refusal("PUT", path, content=data[: 1 << 19]))[0] == 429
        assert (await ada.get("/auth/me"))["username"] == "ada"
        await asyncio.sleep(0.8)
        assert (await ada.send("GET", path)).content == data


async def test_runs_that_wait_and_forks_count_against_a_user(serve, monkeypatch):
    monkeypatch.setattr("wardian.server.limits.MAX_WAITING", 2)
    ada = await (await serve(call("ask_user", question="Which?"), multi_user=True, user_runs=1)).user("ada")
    await ada.post(fork := f"/runtime/runs/{(await ada.chat())['runId']}/fork")
    assert await ada.refusal("POST", fork) == (429, "TOO_MANY_RUNS")
    assert await ada.refusal("POST", "/chat", {"message": "go"}) == (429, "TOO_MANY_RUNS")


async def test_runs_that_wait_cannot_be_set_going_once_the_tokens_are_spent(serve):
    ada = await (await serve(call("ask_user", question="Which?"), multi_user=True, user_tokens=1_000_000)).user("ada")
    run = (await ada.chat())["runId"]
    ada.server.settings.chosen["user_tokens"] = 1
    for verb, body in ("decision", {"decision": "deny"}), ("signal", {"key": "go"}), ("resume", None):
        assert await ada.refusal("POST", f"/runtime/runs/{run}/{verb}", body) == (429, "QUOTA_EXCEEDED")
    assert (await ada.post(f"/runtime/runs/{run}/cancel"))["status"] == "cancelled"


@pytest.mark.slow
async def test_a_stuck_reader_does_not_trouble_the_stop(serve, caplog, capfd):
    api = await serve()
    await api.data("PUT", "/runtime/sessions/s/files/a", content=b"a" * (16 << 20))
    reader, writer = await asyncio.open_connection("127.0.0.1", api.http.base_url.port)
    head = f"GET /api/v1/runtime/sessions/s/files/a HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {api.key}\r\n\r\n"
    writer.write(head.encode())
    await reader.readline()
    await serve.stop()
    writer.close()
    assert "Traceback" not in caplog.text + capfd.readouterr().err


async def test_one_user_cannot_hold_every_child():
    from wardian.sandbox.process import Stock

    stock, inside = Stock(8, 0), []

    async def hold(user):
        async with stock.turn(user):
            inside.append(user)
            await asyncio.sleep(60)

    tasks = [asyncio.create_task(hold(user)) for user in ["ada"] * 20 + ["bob"]]
    await asyncio.sleep(0)
    assert inside == ["ada", "ada", "bob"]
    for task in tasks:
        task.cancel()


async def test_a_command_is_on_disk_before_it_is_acknowledged(serve, monkeypatch):
    api = await serve()
    db, synced = api.server.store.db, []

    async def sync():
        synced.append(await db.rows("SELECT name FROM api_keys"))

    monkeypatch.setattr(db, "sync", sync)
    await api.post("/auth/api-key", {"name": "deploy"})
    assert synced[-1] == [("deploy",)]
