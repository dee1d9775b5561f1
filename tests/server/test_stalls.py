"""What a server does about errors of the store in mid-run."""

import asyncio

import pytest

from wardian import StoreError, tool
from wardian.runtime import resources
from wardian.runtime.driving import carrier
from wardian.store.blobs import Blobs
from wardian.testing import ScriptedModel, call, js

KEEP = js('import { set } from "ha:shared-state"; export default () => { set("k", "fern ".repeat(2000)) }')
READ = js('import { get } from "ha:shared-state"; export default () => get("k").length')
SHARED = "SELECT data FROM blobs WHERE length(data) BETWEEN 10000 AND 10100"
GO = {"message": "go", "sessionId": "s"}


@pytest.fixture(autouse=True)
def quick_sweeps(monkeypatch):
    monkeypatch.setattr(carrier, "SWEEP_MS", 10)


async def head(api):
    return await api.server.store.db.rows("SELECT head FROM sessions")


async def damaged(api):
    """Session s has run into an altered blob. Returns the refusal, and what mends the blob."""
    await api.chat(sessionId="s")
    db = api.server.store.db
    ((data,),) = await db.rows(SHARED)
    await db.rows("UPDATE blobs SET data = ? WHERE data = ?", b"altered", data)
    async with asyncio.timeout(10):
        reply = await api.send("POST", "/chat", GO)
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "RUN_STALLED")
    return reply.json()["error"], lambda: db.rows("UPDATE blobs SET data = ? WHERE data = ?", data, b"altered")


async def test_a_damaged_blob_sets_the_run_aside_until_it_is_resumed(serve, caplog):
    api = await serve(KEEP, "Kept.", READ, "Read.")
    error, mend = await damaged(api)
    run, before = error["details"]["runId"], await head(api)
    assert "missing or altered. Run `wardian store verify`. Once that is put right, resume" in error["message"]
    await asyncio.sleep(0.2)
    assert (await head(api), len(caplog.records)) == (before, 1)
    assert [each async for each in api.events(f"/runtime/runs/{run}/stream")][-1]["error"] == error["message"]
    assert (await api.get(f"/runtime/runs/{run}"))["stalled"] == {"message": error["message"], "resumable": True}
    assert "wardian_stalled_sessions 1.0" in (await api.send("GET", "/metrics")).text
    await mend()
    await api.post(f"/runtime/runs/{run}/resume")
    assert (await api.until(run, "completed"))["output"] == "Read."
    assert "wardian_stalled_sessions 0.0" in (await api.send("GET", "/metrics")).text


async def test_a_run_that_is_set_aside_can_be_cancelled_and_a_user_is_not_told_the_stores_path(serve):
    api = await (await serve(KEEP, "Kept.", READ, multi_user=True)).user("ada")
    error = (await damaged(api))[0]
    assert "operator" in error["message"]
    assert str(api.server.store.db.path) not in error["message"]
    assert (await api.post(f"/runtime/runs/{error['details']['runId']}/cancel"))["status"] == "cancelled"


async def test_a_restart_tries_a_run_that_was_set_aside(serve):
    model = ScriptedModel(KEEP, "Kept.", READ, "Read.")
    error, mend = await damaged(await serve(model=model))
    await mend()
    await serve.stop()
    await resources.close_all()
    await (await serve(model=model)).until(error["details"]["runId"], "completed")


async def test_a_log_that_cannot_be_read_is_reported_once_and_its_requests_are_kept(serve, caplog):
    api = await serve("One.", hand_over=lambda *_: None)
    runs = api.server.runs_of("owner")
    posted = await runs.start("go", "s")
    await runs.store.db.rows("UPDATE sessions SET head = 5")
    api = await serve("One.")
    told = [each async for each in api.events(f"/runtime/runs/{posted.run_id}/stream")]
    assert "has lost its last events" in told[-1]["error"]
    await asyncio.sleep(0.1)
    assert (len(caplog.records), len(await runs.store.mail.queued("s", "in"))) == (1, 1)
    path = f"/runtime/runs/{posted.run_id}"
    assert (await api.get(path))["stalled"]["message"] == told[-1]["error"]
    await runs.store.db.rows("UPDATE sessions SET head = 0")
    await api.post(f"{path}/resume")
    await api.until(posted.run_id, "completed")


async def test_a_passing_error_is_tried_again_but_not_while_the_bucket_is_down(serve, monkeypatch):
    down, checks = False, []

    @tool(effect="read")
    def look() -> None:
        """Look."""
        nonlocal down
        if down := not checks:
            raise StoreError("The bucket is down.")

    async def check(_):
        if down:
            checks.append(await head(api))
            if len(checks) < 4:
                raise StoreError("The bucket is down.")

    monkeypatch.setattr(Blobs, "check", check)
    api = await serve(call("look"), "Seen.", tools=[look])
    assert (await api.chat())["content"] == "Seen."
    assert checks == [checks[0]] * 4


async def unreadable(api):
    """Session s has a run that is running, and one of its events is altered."""
    run = (await api.post("/runtime/runs", {"prompt": "go", "sessionId": "s"}))["runId"]
    await api.until(run, "completed")
    db = api.server.store.db
    await db.rows("UPDATE events SET crc = crc + 1 WHERE seq > 3")
    await db.rows("DELETE FROM checkpoints")
    await db.rows("UPDATE runs SET status = 'running'")
    assert await api.refusal("POST", f"/runtime/runs/{run}/cancel") == (503, "RUN_STALLED")


async def test_a_log_that_cannot_be_read_stops_no_other_run_of_its_user(serve):
    ada = await (await serve("One.", multi_user=True, user_tokens=10**6)).user("ada")
    await unreadable(ada)
    assert (await ada.chat())["content"] == "One."
    assert (await ada.get("/usage/stats"))["requests"] >= 1


@pytest.mark.parametrize("whole", [False, True])
async def test_a_log_that_cannot_be_read_can_be_deleted_and_so_can_its_user(serve, whole):
    ada = await (owner := await serve("One.", multi_user=True)).user("ada")
    await unreadable(ada)
    if whole:
        await owner.data("DELETE", f"/auth/users/{(await ada.get('/auth/me'))['id']}")
    else:
        await ada.data("DELETE", "/chat/s")
    assert await head(ada) == []


async def test_a_user_with_no_room_for_another_run_can_resume_one_that_is_set_aside(serve):
    ada = await (await serve(KEEP, "Kept.", READ, "Read.", multi_user=True, user_runs=1)).user("ada")
    error, mend = await damaged(ada)
    await mend()
    await ada.post(f"/runtime/runs/{error['details']['runId']}/resume")
    await ada.until(error["details"]["runId"], "completed")
