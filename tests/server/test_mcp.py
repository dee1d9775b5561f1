"""What the operator says of an MCP server, and what runs can then do."""

import pytest
from mcp_servers.bank import READ, Bank, Web
from mcp_servers.kit import CONNECT, code

from wardian.testing import ScriptedModel, js

BANK = "/mcp/servers/bank"
SLASHED = {"name": "loans/list", "inputSchema": {"type": "object"}, "annotations": READ}


@pytest.fixture
def bank(tmp_path):
    with Web(bank := Bank(tmp_path)) as web:
        bank.entry = {"url": web.url}
        yield bank


async def approve(api, name, **more):
    (tool,) = [each for each in await api.get("/mcp/capabilities") if each["capabilityId"] == name]
    body = {"capabilityHash": tool["capabilityHash"], **more}
    return await api.send("POST", f"{BANK}/capabilities/{tool['id']}/approve", body)


async def status_of(api, name):
    return (await api.send("POST", "/tools/execute", {"name": f"bank.{name}"})).status_code


async def test_a_tool_that_claims_only_to_read_can_be_counted_as_a_write(serve, bank):
    reading = js(code("bank.balance({})"))
    model = ScriptedModel(CONNECT, reading, "Read.", reading, "Refused.")
    api = await serve(model=model, mcp={"bank": bank.entry})
    await api.post(f"{BANK}/connect")
    await api.chat(sessionId="s")
    raised = await approve(api, "balance", sideEffectLevel="write")
    assert raised.json()["data"]["sideEffectLevel"] == "external_effect"
    await api.chat(sessionId="s")
    assert "as a write" in model.results[-1]
    await approve(api, "balance")
    assert await status_of(api, "balance") == 202
    await approve(api, "balance", sideEffectLevel="read")
    assert await status_of(api, "balance") == 200
    assert (await approve(api, "pay", sideEffectLevel="read")).status_code == 400


async def test_a_tool_with_a_slash_can_be_approved_and_its_removal_accepted(serve, bank):
    api = await serve(mcp={"bank": bank.entry})
    await api.post(f"{BANK}/connect")
    for more, state in ([SLASHED], "new"), ([], "removed"):
        bank.behave(more=more)
        await api.post(f"{BANK}/connect")
        assert [each["driftState"] for each in await api.get("/mcp/drifts")] == [state]
        await approve(api, "loans/list")
        assert await api.get("/mcp/drifts") == []


async def test_only_the_first_connection_approves_tools(serve, bank, monkeypatch):
    api = await serve(mcp={"bank": bank.entry})
    with monkeypatch.context() as patch:
        patch.setattr(bank, "tools", list)
        await api.post(f"{BANK}/connect")
    await api.post(f"{BANK}/connect")
    assert {each["driftState"] for each in await api.get("/mcp/capabilities")} == {"new"}


async def test_a_server_with_another_entry_is_not_connected(serve, bank):
    await (await serve(mcp={"bank": bank.entry})).post(f"{BANK}/connect")
    for change in {"url": f"{bank.entry['url']}?other"}, {"disabled": True}:
        api = await serve(mcp={"bank": bank.entry | change})
        assert (await api.get("/mcp/servers"))[0]["status"] == "changed"
        assert await api.refusal("GET", f"{BANK}/prompts") == (409, "MCP_SERVER_NOT_CONNECTED")
    assert (await api.refusal("POST", f"{BANK}/connect"))[0] == 409
    assert (await api.post(f"{BANK}/disconnect"))["status"] == "disconnected"
