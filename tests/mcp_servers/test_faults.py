import sys
import time
from pathlib import Path

import psutil
import pytest
from mcp_servers.bank import Web
from mcp_servers.kit import CONNECT, code, execute, pausing, results, script

from wardian import Agent
from wardian.plugins.mcp import connection
from wardian.testing import ScriptedModel, js

PAY = "bank.pay({amount: 5})"
TIMED_OUT = {"isError": True, "content": [{"type": "text", "text": "upstream timed out"}]}


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_lost_reply_to_a_write_is_quarantined_and_not_sent_again(bank, entry):
    bank.behave(die="pay")
    agent = Agent(mcp={"bank": entry}, auto_approve=True)
    run = agent.execute(script(f"[{PAY}, bank.balance().data]"))
    assert (run.status, bank.paid) == ("quarantined", [5])
    assert "MCP server bank" in run.pending.message
    assert agent.resume(run.session_id).status == "quarantined"
    assert agent.resolve(run.run_id, "done").output == [{"ok": True}, 5]


@pytest.mark.parametrize(
    "quirks",
    [
        {"status": 502},
        {"status": 202},
        {"die": "pay", "stream": "text/event-stream"},
        {"die": "pay", "stream": "application/json"},
        {"die": "pay", "stream": "text/html"},
        {"results": {"pay": {"content": 7}}},
    ],
    ids=str,
)
def test_so_is_a_write_whose_reply_says_nothing(bank, http, quirks):
    bank.behave(**quirks)
    assert (execute(http, PAY).status, bank.paid) == ("quarantined", [5])


@pytest.mark.parametrize(
    ("quirks", "error"),
    [({"refuse": 429}, "HTTP 429"), ({"refuse": 401}, "wardian mcp login bank"), ({"error": -32602}, "till is shut")],
)
def test_a_write_that_is_refused_just_fails(bank, http, quirks, error):
    bank.behave(**quirks)
    for outcome in execute(http, f"[{PAY}, {PAY}]").output:
        assert error in outcome["error"]
        assert "took effect" not in outcome["error"]
        assert "not sent" not in outcome["error"]


@pytest.mark.parametrize("quirks", [{"results": {"pay": TIMED_OUT}}, {"error": -32603}], ids=["isError", "internal"])
def test_a_write_that_gets_an_error_may_have_happened_and_code_cannot_repeat_it(bank, http, quirks):
    bank.behave(**quirks)
    told = results({"bank": http}, CONNECT, js(code(f"[{PAY}, {PAY}, bank.pay({{amount: 6}})].map(r => r.error)")))[1]
    first, again, other = told["result"]
    assert "check before sending it again" in first
    assert (again.startswith("It was not sent again"), other) == (True, first)
    assert [each.partition("(")[0] for each in told["mayHaveHappened"]] == ["bank.pay"] * 2
    assert bank.paid == ([5, 6] if "results" in quirks else [])


def test_the_model_repeats_such_a_write_only_by_a_new_approval(bank, http):
    bank.behave(results={"pay": TIMED_OUT})
    agent = Agent(ScriptedModel(CONNECT, *[js(code(f"{PAY}, {n}")) for n in range(3)], "ok"), mcp={"bank": http})
    run = agent.approve(agent.approve(agent.run("go").run_id).run_id)
    assert ("upstream timed out" in run.pending.detail["warning"], bank.paid) == (True, [5])
    bank.behave()
    assert (agent.approve(run.run_id).status, bank.paid) == ("completed", [5, 5, 5])


def test_a_write_that_is_marked_idempotent_can_be_repeated(bank, http):
    put = {"name": "put", "inputSchema": {"type": "object"}, "annotations": {"idempotentHint": True}}
    bank.behave(more=[put], results={"put": TIMED_OUT})
    assert execute(http, "[bank.put(), bank.put()]").output[1]["error"].startswith("upstream timed out")


def test_a_write_to_a_server_that_has_gone_just_fails(bank):
    with Web(bank) as web:
        agent = Agent(mcp={"bank": {"url": web.url}}, auto_approve=True)
        session = agent.execute(script("1")).session_id
    assert "bank cannot be reached" in agent.execute(code(PAY), session_id=session).output["error"]


def test_a_server_that_dies_fails_every_pending_read_at_once(bank, entry):
    bank.behave(die="echo")
    source = 'import {all} from "ha:runtime";\n' + code("[all(Array(4).fill([bank.echo])), bank.balance().ok]")
    began = time.monotonic()
    failed, recovered = Agent(mcp={"bank": entry}, auto_approve=True).execute(f"// @enable mcp-bank\n{source}").output
    assert time.monotonic() - began < 30, "the limit for a call is 300 s"
    assert all("MCP server bank" in each["error"] for each in failed)
    assert "command" not in entry or "Out of coins" in failed[0]["error"]
    assert recovered


def test_a_server_that_ended_or_forgot_the_session_between_calls_is_connected_again(bank, entry, until):
    agent = Agent(mcp={"bank": entry}, auto_approve=True)
    run = agent.execute(pausing(f"{PAY}.ok, pause(), {PAY}.ok"))
    bank.behave(session=2)
    for pid in bank.notes("started"):
        tether = psutil.Process(pid).ppid()
        psutil.Process(pid).kill()
        until(lambda tether=tether: not psutil.pid_exists(tether))
    assert (agent.signal(run.run_id, "go").output, bank.paid) == ([True, None, True], [5, 5])


def test_loud_stderr_neither_blocks_nor_fills_an_error(bank, stdio):
    bank.behave(loud="echo")
    assert execute(stdio, "bank.echo().ok").output is True
    bank.behave(loud="echo", die="echo")
    error = execute(stdio, "bank.echo().error").output
    assert "xxxOut of coins" in error
    assert len(error) < 1200


@pytest.mark.parametrize("stuck", [False, True], ids=["empty cursor", "cursor that never advances"])
def test_every_page_of_tools_is_listed_once(bank, stdio, stuck):
    bank.behave(stuck_cursor=stuck)
    assert execute(stdio, "Object.keys(bank.default)").output == ["pay", "get_refund", "balance", "echo"]


@pytest.mark.slow
def test_a_stuck_server_is_given_up_and_replaced(bank, stdio, monkeypatch, until):
    monkeypatch.setattr(connection, "RELIST_SECONDS", 0.2)
    bank.behave(hang="echo")
    error, recovered = execute(stdio | {"timeoutSeconds": 1}, "[bank.echo().error, bank.balance().ok]").output
    assert ("did not answer in 1 s" in error, recovered) == (True, True)
    until(lambda: gone(bank.notes("started")[0]), 30)


def test_a_write_that_times_out_is_quarantined(bank, http):
    bank.behave(hang="pay")
    assert (execute(http | {"timeoutSeconds": 0.5}, PAY).status, bank.paid) == ("quarantined", [5])


@pytest.mark.slow
def test_an_endless_reply_stops_at_the_limit(bank, http):
    bank.behave(stream="application/json", endless=True)
    assert "over 32 MB" in execute(http, "bank.echo().error").output


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ({"command": "no-such-server"}, "Cannot run no-such-server"),
        ({"command": sys.executable, "args": ["-c", "exit('No licence')"]}, "No licence"),
        ({"command": sys.executable, "cwd": "no-such-folder"}, "no-such-folder"),
        ({"command": "sleep", "args": [60]}, "did not start in"),
    ],
)
@pytest.mark.slow
def test_a_server_that_cannot_start_says_why(entry, error, monkeypatch):
    if entry["command"] == "sleep":
        monkeypatch.setattr(connection, "START_SECONDS", 0.2)
    assert error in execute(entry, "1").error


@pytest.mark.slow
def test_a_busy_server_dies_with_us_and_the_resumed_run_starts_it_again(bank, stdio, configure, cli, until):
    bank.behave(hang="pay")
    configure(bank={"command": "sh", "args": ["-c", '"$@"; true', "sh", stdio["command"], *stdio["args"]]})
    Path("pay.js").write_text(script(f"[{PAY}, bank.balance().data]"))
    process = cli.start("exec", "pay.js", "--auto-approve")
    until(lambda: bank.paid)
    process.kill()
    until(lambda: gone(bank.notes("started")[0]), 30)
    run = cli.json("--resume", exits=3)
    assert run["status"] == "quarantined"
    assert cli.json("runs", "resolve", run["run_id"], "--done")["output"] == [{"ok": True}, 5]
