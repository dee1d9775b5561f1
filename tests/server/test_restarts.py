import asyncio
import re
import signal
import time

import httpx2
import msgspec
import pytest
from loopback import js as loopback_js
from loopback import say

from wardian import tool
from wardian.core.mail import Signal
from wardian.testing import ScriptedModel, call, js

START = "/runtime/sessions/s/commands/start-run"


async def test_starts_that_were_only_posted_run_at_the_next_start(serve):
    told = []
    api = await serve(hand_over=lambda *whose: told.append(whose))
    runs = [(await api.post(START, {"input": key}, key))["runId"] for key in "ab"]
    assert told == [("s", "owner")] * 2
    api = await serve("One.", "Two.")
    assert [(await api.until(run, "completed"))["output"] for run in runs] == ["One.", "Two."]


async def test_stopping_waits_for_a_write_in_flight_and_leaves_the_run_for_the_next_start(serve):
    began, paid = asyncio.Event(), []

    @tool
    async def pay() -> None:
        """Pay."""
        began.set()
        await asyncio.sleep(0.3)
        paid.append(1)

    api = await serve(model=(model := ScriptedModel(call("pay"), "Paid.")), tools=[pay])
    chat = asyncio.create_task(api.send("POST", "/chat", {"message": "go"}))
    await began.wait()
    await api.server.drain()
    assert (paid, model.requests, (await chat).status_code) == ([1], 1, 503)
    assert [(await api.send(*ask)).status_code for ask in (("GET", "/ready"), ("POST", "/chat"))] == [503, 503]
    api = await serve(model=model, tools=[pay])
    await api.until((await chat).json()["error"]["details"]["runId"], "completed")
    assert paid == [1]


async def test_stopping_interrupts_a_read_and_cancels_nothing(serve):
    began = asyncio.Event()

    @tool(effect="read")
    async def look() -> None:
        """Look."""
        if not began.is_set():
            began.set()
            await asyncio.sleep(60)

    api = await serve(call("look"), "Seen.", tools=[look])
    run = (await api.post(START, {"input": "go"}, "k"))["runId"]
    await began.wait()
    api = await serve(call("look"), "Seen.", tools=[look])
    await api.until(run, "completed")


@pytest.mark.parametrize("restart", [False, True])
async def test_a_timer_holds_no_task_and_fires_when_it_is_due(serve, monkeypatch, restart):
    monkeypatch.setattr("wardian.gate.waits.IN_PLACE_MS", 0)
    steps = js('import { sleep } from "ha:runtime"; export default () => sleep(700)'), "Awake."
    api = await serve(*steps)
    run = (await api.post(START, {"input": "go"}, "k"))["runId"]
    await api.until(run, "waiting_timer")
    await asyncio.sleep(0.1)
    assert not [task for task in asyncio.all_tasks() if "Carrier._carry" in repr(task)]
    api, since = await serve(*steps) if restart else api, time.monotonic()
    await api.until(run, "completed")
    assert time.monotonic() - since < 20  # A sweep would take 30 s.


async def test_another_agents_run_is_left_alone(serve):
    @tool(effect="read")
    def own() -> None:
        """Own."""

    api = await serve(tools=[own], hand_over=lambda *_: None)
    run = (await api.post(START, {"input": "go"}, "k"))["runId"]
    api = await serve("Hi.")
    await api.chat()
    assert (await api.get(f"/runtime/runs/{run}"))["status"] == "queued"


async def test_a_signal_that_is_only_posted_wakes_its_run(serve):
    api = await serve()
    runs = api.server.runs_of("owner")
    code = 'import { waitForSignal } from "ha:runtime"; export default () => waitForSignal("go")'
    waiting = await runs.execute(code, None, "wait")
    await api.until(waiting.run_id, "waiting_signal")
    letter = msgspec.json.encode(Signal(waiting.run_id, "go", 5))
    async with runs.store.db.transaction():
        await runs.store.mail.post(waiting.session_id, "in", letter)
    async with asyncio.timeout(20):  # A sweep would take 30 s.
        assert (await api.until(waiting.run_id, "completed"))["output"] == 5


@pytest.mark.slow
def test_kills_lose_no_accepted_start_and_repeat_no_write(cli, loopback, monkeypatch, base, until):
    monkeypatch.setenv("WARDIAN_API_KEY", key := "a-key-for-the-command")
    # A file for each session: an append in doubt is rightly quarantined if another session has written since.
    code = 'import { appendFile } from "host:fs-write"; export default () => appendFile("%d.txt", "n%d\\n")'

    def answer(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return say("Done.")
        n = int(re.search(r"n(\d+)", str(last["content"]))[1])
        return loopback_js(code % (n % 4, n))

    loopback.answer, runs = answer, []
    for life in range(5):
        process = cli.start("serve", "--port", 0, "--base-dir", base)
        url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
        with httpx2.Client(base_url=f"{url}/api/v1", headers={"X-API-Key": key}, trust_env=False, timeout=60) as http:
            for n in range(life * 10, life * 10 + 10):
                path, once = f"/runtime/sessions/s{n % 4}/commands/start-run", {"Idempotency-Key": str(n)}
                runs.append(http.post(path, json={"input": f"n{n}"}, headers=once).json()["data"]["runId"])
            done = len(runs) if life == 4 else life * 10 + 2
            until(lambda: len(http.get("/runtime/runs?status=completed").json()["data"]) >= done)  # noqa: B023
        cli.kill(process)
    for session in range(4):
        assert (base / f"{session}.txt").read_text().split() == [f"n{n}" for n in range(session, 50, 4)]


@pytest.mark.slow
def test_the_command_makes_a_key_and_drains_on_sigterm(cli, loopback, home):
    loopback.script(say("Hello."))
    process = cli.start("serve", "--port", 0)
    url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
    assert (home / "server.key").stat().st_mode & 0o777 == 0o600
    headers = {"X-API-Key": (home / "server.key").read_text()}
    with httpx2.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False, timeout=60) as http:
        assert "Change --port" in cli("serve", "--port", url.rpartition(":")[2], exits=2).stderr
        with http.stream("POST", "/chat/stream", json={"message": "go"}) as reply:
            process.send_signal(signal.SIGTERM)
            assert '"type":"done"' in reply.read().decode()
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 0
