"""Where a server stands: behind a proxy, on IPv6, and beside another on one store."""

import asyncio
import socket

import pytest

from wardian import Agent
from wardian.server.app import serving
from wardian.testing import ScriptedModel, call

WRONG = {"email": "ada@example.com", "password": "not that one"}


async def test_a_proxy_on_a_port_of_its_own_is_let_in_and_told_not_to_buffer(serve):
    api = await serve("Hi.", allowed_hosts="agents.example.com:8443")
    for port, status in (8443, 200), (8444, 403):
        passed = {"Host": "agents.example.com", "Origin": f"https://agents.example.com:{port}"}
        reply = await api.send("POST", "/chat/stream", {"message": "go"}, passed)
        assert (reply.status_code, reply.headers.get("X-Accel-Buffering")) == (status, "no" if status == 200 else None)


async def test_sign_ins_are_limited_by_the_forwarded_address_and_on_ipv6_by_its_network(serve, monkeypatch):
    monkeypatch.setattr("wardian.server.limits.SIGN_INS_A_MINUTE", 1)
    api = await serve()
    named = "192.0.2.1", "192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8::2", "2001:db8:0:1::1", "::ffff:192.0.2.3"
    replies = [
        await api.send("POST", "/auth/login", WRONG, {"X-Forwarded-For": each}) for each in (*named, "192.0.2.3")
    ]
    assert [reply.status_code for reply in replies] == [401, 429, 401, 401, 429, 401, 401, 429]


@pytest.mark.parametrize("host", ["::1", "[::1]"])
async def test_it_serves_on_ipv6(serve, host):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("This machine has no IPv6.")
    api = await serve("Hi.", host=host)
    assert api.server.url.startswith("http://[::1]:")
    assert (await api.send("POST", "/chat", {"message": "go"}, {"Origin": api.server.url})).status_code == 200


async def test_two_servers_on_one_store_answer_for_each_other(serve):
    steps = call("ask_user", question="Which?"), "Done."
    one, agent = (
        await serve(*steps, multi_user=True),
        Agent(ScriptedModel(*steps), port=0, drain_time=0, multi_user=True),
    )
    async with serving(agent.settings, agent.app) as two:
        ada, other = await one.user("ada"), f"{two.url}/api/v1"
        first, second = await asyncio.gather(*(ada.post(f"{at}/chat", {"message": "go"}, "k") for at in ("", other)))
        run = first["runId"]
        assert second["runId"] == run
        await ada.post(f"{other}/runtime/runs/{run}/decision", {"decision": "answer", "text": "That."})
        assert (await ada.until(run, "completed"))["output"] == "Done."
        await asyncio.gather(one.server.observer.catch_up(), two.observer.catch_up())
        assert [(await ada.get(f"{at}/usage/stats"))["requests"] for at in ("", other)] == [2, 2]


async def test_the_secrets_in_hyphas_example_count_as_not_set(serve, monkeypatch, caplog, home):
    monkeypatch.setenv("JWT_SECRET", "change-me-local-access-secret")
    monkeypatch.setenv("HYPHA_OWNER_EMAIL", "owner@example.com")
    monkeypatch.setenv("HYPHA_OWNER_PASSWORD", "hypha_owner_2026")
    given = {"email": "owner@example.com", "password": "hypha_owner_2026"}
    assert (await (await serve()).refusal("POST", "/auth/login", given))[0] == 401
    assert "HYPHA_OWNER_PASSWORD is ignored" in caplog.text
    assert (home / "jwt.key").stat().st_mode & 0o777 == 0o600
