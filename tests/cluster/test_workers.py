import base64
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(400)]

DONE = {"say": "done"}
NEVER_SWEPT = {"WARDIAN_LEASE_SECONDS": "3600"}
"""Then no wake-up that is lost can be made good in the test's time."""
LAST_SWEEP = "SELECT done_at FROM chores WHERE name = 'sweep'"


def use(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def history(cluster, session):
    name = f"{cluster.queue}/{session}"
    return cluster.ask_temporal("workflow", "show", "--workflow-id", name)["events"]


def payloads(value):
    if isinstance(value, dict) and "metadata" in value:
        yield json.loads(base64.b64decode(value["data"])) if "data" in value else None
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from payloads(part)


def test_an_approval_on_one_server_continues_on_another_worker_and_temporal_sees_only_ids(cluster):
    (first,), here, there = cluster.workers(1), cluster.server(), cluster.server()
    session = "ses_0123456789abcdef"
    run = here.start(session, use("charge", order="orchid-1"), use("refund", order="orchid-2"), {"say": "orchid-3"})
    there.reaches(run, "waiting_human")
    first.kill()
    (second,) = cluster.workers(1)
    with here.http.stream("GET", f"/runtime/runs/{run}/stream") as stream:
        lines = stream.iter_lines()
        next(line for line in lines if "waiting_human" in line)
        there.ask("POST", f"/runtime/runs/{run}/decision", {"decision": "approve"})
        told = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    assert [each["content"] for each in told if each["type"] == "delta"] == ["orchid-3"]
    assert told[-1]["run"]["status"] == "completed"
    assert cluster.book("ledger") == [("orchid-1", first.pid), ("orchid-2", second.pid)]

    cluster.eventually(lambda: "EXECUTION_COMPLETED" in history(cluster, session)[-1]["eventType"])
    query = f"WorkflowId = '{cluster.queue}/{session}'"
    found = cluster.eventually(lambda: cluster.ask_temporal("workflow", "list", "--query", query))
    ids = [("--workflow-id", each["execution"]["workflowId"], "--run-id", each["execution"]["runId"]) for each in found]
    everything = [cluster.ask_temporal("workflow", "show", *each) for each in ids]
    assert {value for value in payloads(everything) if not isinstance(value, int | float | None)} == {session}
    assert "orchid" not in json.dumps(everything)


def test_text_reaches_every_server_as_it_is_written_and_is_void_if_its_worker_dies(cluster):
    (first,), here, there = cluster.workers(1), cluster.server(), cluster.server()
    session, step = "ses_00000000000000dd", {"first": "orchid", "then": "go", "say": " house"}
    with here.http.stream("POST", "/chat/stream", json={"sessionId": session, "message": json.dumps([step])}) as chat:
        told = (json.loads(line[5:]) for line in chat.iter_lines() if line.startswith("data:"))
        run = next(told)["runId"]
        assert next(told) == {"type": "content", "content": "orchid"}
        with there.http.stream("GET", f"/runtime/runs/{run}/stream") as late:
            assert '"content":"orchid"' in next(line for line in late.iter_lines() if '"delta"' in line)
        first.kill()
        cluster.workers(1)
        assert [next(told)["type"], next(told)["content"]] == ["retry", "orchid"]
        cluster.open("go")
        assert [each["content"] for each in told] == [" house", "orchid house"]
    assert {each for each in payloads(history(cluster, session)) if isinstance(each, str)} == {session}


def test_a_users_skill_reaches_every_machine_and_is_erased_from_all(cluster):
    cluster.workers(1)
    here, there = cluster.server("--multi-user"), cluster.server("--multi-user")
    account = {"email": "fern@example.com", "username": "fern", "password": "a-long-enough-password"}
    token = here.ask("POST", "/auth/register", account)["accessToken"]
    skill = {"name": "moss", "description": "On moss", "triggers": ["moss"], "guidance": "Damp."}
    run = here.start("s", use("use_tool", name="generate_skill", arguments=skill), DONE, key=token)
    here.reaches(run, "waiting_human", token)
    here.ask("POST", f"/runtime/runs/{run}/decision", {"decision": "approve"}, token)
    cluster.eventually(lambda: len([*cluster.folder.glob("home-*/users/*/skills/moss/SKILL.md")]) == 3)
    there.ask("DELETE", f"/auth/users/{here.ask('GET', '/auth/me', key=token)['id']}")
    cluster.eventually(lambda: not [*cluster.folder.glob("home-*/users/*")])


def test_a_timer_fires_after_its_worker_has_died(cluster):
    (first,), server = cluster.workers(1), cluster.server()
    code = 'import { sleep } from "ha:runtime"; export function handler() { sleep(8000); }'
    session = "ses_00000000000000aa"
    run = server.start(session, use("execute_javascript", code=code), use("charge", order="late"), DONE)
    server.reaches(run, "waiting_timer")
    cluster.eventually(lambda: "TIMER_STARTED" in str(history(cluster, session)))
    first.kill()
    cluster.eventually(lambda: "TIMER_FIRED" in str(history(cluster, session)))
    (second,) = cluster.workers(1, **NEVER_SWEPT)
    server.reaches(run, "completed")
    assert cluster.book("ledger") == [("late", second.pid)]


def test_a_server_that_dies_between_a_commit_and_its_wake_up_loses_nothing(cluster):
    server = cluster.server()
    cluster.temporal.stop()
    try:
        server.start("s", use("charge", order="one"), DONE)
        cluster.eventually(lambda: cluster.sql("SELECT 1 FROM mail WHERE wake_at > 0"))
        server.kill()
    finally:
        cluster.temporal.start()
    cluster.workers(1)
    cluster.eventually(lambda: cluster.sql("SELECT status FROM runs") == [("completed",)])
    assert len(cluster.book("ledger")) == 1


def test_a_request_that_comes_as_the_workflow_ends_is_not_lost(cluster):
    cluster.workers(2, **NEVER_SWEPT)
    server = cluster.server(**NEVER_SWEPT)

    def talk(session):
        ask = {"sessionId": session}
        return [server.ask("POST", "/chat", ask | {"message": json.dumps([{"say": str(n)}])}) for n in range(20)]

    with ThreadPoolExecutor() as pool:
        for answers in pool.map(talk, ["a", "b", "é" * 200]):
            assert [answer["content"] for answer in answers] == [str(n) for n in range(20)]


def test_a_worker_without_the_tools_leaves_the_run_to_one_that_has_them(cluster):
    (unable,), server = cluster.workers(1, app="toolless"), cluster.server()
    run = server.start("s", use("refund", order="one"), DONE)
    unable.hear("Session s is left for a worker")
    assert server.run(run)["status"] == "queued"
    (first,) = cluster.workers(1)
    server.reaches(run, "waiting_human")
    first.kill()
    server.ask("POST", f"/runtime/runs/{run}/decision", {"decision": "approve"})
    server.reaches(run, "running")
    (second,) = cluster.workers(1)
    server.reaches(run, "completed")
    assert cluster.book("ledger") == [("one", second.pid)]


def test_a_worker_without_the_models_key_leaves_the_run_to_one_that_has_it(cluster, loopback):
    server = cluster.server("--model", "azure:scripted", app=None, **loopback.back_ends)
    (unable,) = cluster.workers(1, app=None)
    run = server.start("s", "hello")
    unable.hear("Session s is left for a worker")
    cluster.workers(1, app=None, **loopback.back_ends)
    assert server.reaches(run, "completed")["output"] == "done"


@pytest.mark.parametrize("verb", ["cancel", "terminate"])
def test_what_temporal_does_to_a_workflow_never_cancels_the_run(cluster, verb):
    cluster.workers(2)
    server, session = cluster.server(), "ses_00000000000000bb"
    run = server.start(session, use("charge", order="one", gate="go"), {"say": "done", "think": 4})
    cluster.author("ledger", "one")
    name = f"{cluster.queue}/{session}"
    ended = cluster.temporal.spawn("temporal", "workflow", verb, "-w", name, "--address", cluster.temporal.address)
    assert ended.wait() == 0
    cluster.eventually(lambda: verb.upper() in history(cluster, session)[-1]["eventType"])
    cluster.open("go")
    assert server.reaches(run, "completed")["output"] == "done"
    assert len(cluster.book("ledger")) == 1


def test_an_error_on_a_worker_stays_out_of_temporal(cluster):
    (worker,), server, session = cluster.workers(1), cluster.server(), "ses_00000000000000cc"
    server.reaches(server.start(session, DONE), "completed")
    cluster.sql("UPDATE events SET crc = 0")
    cluster.sql("INSERT INTO mail (session, box, sender, body) SELECT id, 'in', '', '{}' FROM sessions")
    worker.hear("is set aside until it is resumed: The store .* is damaged")
    events = cluster.eventually(lambda: "EXECUTION_COMPLETED" in (text := str(history(cluster, session))) and text)
    assert "damaged" not in events
    assert "ACTIVITY_TASK_FAILED" not in events


def test_a_run_that_meets_a_damaged_blob_is_set_aside_until_it_is_resumed(cluster):
    (worker,), server = cluster.workers(1), cluster.server()
    code = 'import { get, set } from "ha:shared-state"; export default () => { %s }'
    keep, read = (use("execute_javascript", code=code % body) for body in ('set("k", "x".repeat(9000))', 'get("k")'))
    server.reaches(server.start("s", keep, DONE), "completed")
    cluster.sql("UPDATE blobs SET data = data || '!' WHERE length(data) BETWEEN 9000 AND 9100")
    error = server.http.post("/chat", json={"sessionId": "s", "message": json.dumps([read, DONE])}).json()["error"]
    assert "missing or altered" in error["message"]
    head = cluster.sql("SELECT head FROM sessions")
    for _ in range(3):
        swept = cluster.sql(LAST_SWEEP)
        cluster.eventually(lambda swept=swept: cluster.sql(LAST_SWEEP) != swept)
    assert (cluster.sql("SELECT head FROM sessions"), worker.said.count("damaged")) == (head, 1)
    cluster.sql("UPDATE blobs SET data = rtrim(data, '!')")
    server.ask("POST", f"/runtime/runs/{error['details']['runId']}/resume")
    server.reaches(error["details"]["runId"], "completed")


def test_a_users_cancel_reaches_the_worker(cluster):
    cluster.workers(1)
    server = cluster.server()
    run = server.start("s", DONE | {"gate": "never"})
    cluster.author("asked", "never")
    assert server.ask("POST", f"/runtime/runs/{run}/cancel")["status"] == "cancelled"


def test_a_run_that_is_paused_while_no_worker_is_up_does_nothing_more(cluster):
    (first,), server = cluster.workers(1), cluster.server()
    run = server.start("s", use("charge", order="one") | {"gate": "go"}, DONE)
    cluster.author("asked", "go")
    first.kill()
    cluster.open("go")
    with ThreadPoolExecutor() as pool:
        pool.submit(server.ask, "POST", f"/runtime/runs/{run}/pause")
        cluster.eventually(lambda: cluster.sql("SELECT 1 FROM mail WHERE state = 'queued'"))
        cluster.workers(1)
    server.reaches(run, "paused")
    assert cluster.book("ledger") == []


def test_sigterm_finishes_the_write_in_flight_and_hands_the_run_on(cluster):
    (first,), server = cluster.workers(1, "--drain-time", 0, **NEVER_SWEPT), cluster.server(**NEVER_SWEPT)
    writing = server.start("a", use("charge", order="one", gate="go"), use("charge", order="two"), DONE)
    asking = server.start("b", DONE | {"gate": "later"})
    cluster.author("ledger", "one"), cluster.author("asked", "later")
    (second,) = cluster.workers(1, **NEVER_SWEPT)
    first.send(signal.SIGTERM)
    cluster.eventually(lambda: ("later", second.pid) in cluster.book("asked"))
    assert first.process.poll() is None
    cluster.open("go"), cluster.open("later")
    assert first.process.wait(100) == 0
    server.reaches(writing, "completed"), server.reaches(asking, "completed")
    assert cluster.book("ledger") == [("one", first.pid), ("two", second.pid)]


def test_a_run_goes_on_and_its_worker_can_stop_while_temporal_is_down(cluster):
    (worker,), server = cluster.workers(1, "--drain-time", 0), cluster.server()
    run = server.start("a", use("charge", order="one", gate="go"), {"say": "done", "think": 5})
    left = server.start("b", DONE | {"gate": "later"})
    cluster.author("ledger", "one"), cluster.author("asked", "later")
    cluster.temporal.stop()
    try:
        cluster.open("go")
        server.reaches(run, "completed")
        worker.send(signal.SIGTERM)
        assert worker.process.wait(100) == 0
    finally:
        cluster.temporal.start()
    assert server.run(left)["status"] == "running"


def test_a_run_that_a_terminal_broke_off_is_left_until_a_server_is_told_to_carry_it_on(cluster):
    (first,), server = cluster.workers(1), cluster.server()
    steps = [use("charge", order="one"), use("charge", order="two") | {"gate": "go"}, DONE | {"gate": "last"}]
    command = cluster.node(type(first), "--workspace=w", "--prompt", json.dumps(steps))
    cluster.author("asked", "go").kill()
    cluster.open("go")
    for _ in range(3):  # By then one sweep has found it stranded, and has finished.
        swept = cluster.sql(LAST_SWEEP)
        cluster.eventually(lambda swept=swept: cluster.sql(LAST_SWEEP) != swept)
    ((run, session),) = cluster.sql("SELECT id, session FROM runs")
    wake = "--type", "wardian.session", "--task-queue", cluster.queue, "-w", "by-hand"
    assert cluster.ask_temporal("workflow", "execute", *wake, "-i", f'"{session}"', "-i", "3", "-i", "0")
    assert cluster.book("ledger") == [("one", command.pid)]

    server.ask("POST", f"/runtime/runs/{run}/resume")
    cluster.author("asked", "last").kill()
    cluster.open("last")
    cluster.workers(1)
    server.reaches(run, "completed")
    assert cluster.book("ledger") == [("one", command.pid), ("two", first.pid)]


def test_a_terminals_run_that_is_approved_on_a_server_waits_for_a_worker_with_its_tools(cluster):
    (unable,), server = cluster.workers(1, app="toolless"), cluster.server()
    command = cluster.node(type(unable), "--workspace=w", "--prompt", json.dumps([use("refund", order="one"), DONE]))
    assert command.process.wait(100) == 3
    ((run,),) = cluster.sql("SELECT id FROM runs")
    server.ask("POST", f"/runtime/runs/{run}/decision", {"decision": "approve"})
    unable.hear("is left for a worker")
    (able,) = cluster.workers(1)
    server.reaches(run, "completed")
    assert cluster.book("ledger") == [("one", able.pid)]


def test_a_run_that_breaks_down_fails_and_is_not_tried_again(cluster):
    (worker,), server = cluster.workers(1), cluster.server()
    run = server.start("s", {"neither": "a tool nor a word"})
    assert "broke down with KeyError" in str(server.reaches(run, "failed"))
    server.reaches(server.start("s", DONE), "completed")
    assert worker.said.count("Traceback") == 1
    worker.output.write_text("")


def test_a_users_limits_hold_on_a_worker(cluster):
    cluster.workers(1)
    server = cluster.server("--multi-user", "--auto-approve")
    account = {"email": "fern@example.com", "username": "fern", "password": "a-long-enough-password"}
    token = server.ask("POST", "/auth/register", account)["accessToken"]
    steps = use("use_tool", name="configure_sandbox", arguments={"heap": 1024}), DONE

    def result(session, **key):
        run = server.start(session, *steps, **key)
        server.reaches(run, "completed", **key)
        return str(server.ask("GET", f"/runtime/runs/{run}/events", **key))

    assert "This server allows" in result("theirs", key=token)
    assert "This server allows" not in result("mine")


def test_a_worker_holds_a_user_to_their_tokens(cluster):
    cluster.workers(1, "--user-tokens", 1)
    server = cluster.server("--multi-user")
    account = {"email": "fern@example.com", "username": "fern", "password": "a-long-enough-password"}
    token, steps = server.ask("POST", "/auth/register", account)["accessToken"], (use("charge", order="a"), DONE)
    for session, asked in ("first", 1), ("second", 0):
        ended = server.reaches(server.start(session, *steps, key=token), "failed", token)
        assert ("--user-tokens" in ended["error"], ended["steps"]) == (True, asked)
    assert server.ask("GET", "/usage/stats", key=token)["requests"] == 1
    server.reaches(server.start("mine", *steps), "completed")
