"""The real Copilot runtime, which .ci/llama-server installs, offline and pointed at the scripted model."""

import asyncio
import os
from pathlib import Path

import pytest
from loopback import KEY, ROUTES, call, error, say, think, together

from wardian import Agent, tool
from wardian.core.failures import Failure
from wardian.core.messages import Image, UserMessage

pytestmark = pytest.mark.slow
pytest.importorskip("copilot")

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "wardian-servers", "copilot")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture
def env(server, tmp_path_factory, monkeypatch):
    if not (program := next(CACHE.glob("node_modules/@github/copilot-*/copilot"), None)):
        pytest.skip("run .ci/llama-server")
    # The runtime sends back the model's own call ids, which the strict checks refuse.
    monkeypatch.setitem(ROUTES, "/v1/chat/completions", (lambda _: (), ROUTES["/v1/chat/completions"][1]))
    return {
        "HOME": str(tmp_path_factory.getbasetemp()),
        "COPILOT_CLI_PATH": str(program),
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": f"{server.url}/v1",
        "COPILOT_PROVIDER_API_KEY": KEY,
        "COPILOT_MODEL": "m",
    }


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


async def test_steps_share_a_session_and_a_resume_tells_the_history(server, connect, env):
    server.script(together(think("hmm"), say("Looking."), call("look", a=1), call("look")), call("look"), say("Seen."))
    chat = connect("copilot:m", **env)
    chat.messages = [UserMessage("go", (Image("image/png", PIXEL),))]
    reply = await chat.reply()
    assert (reply.message.text, [each.arguments for each in reply.message.calls]) == ("Looking.", ['{"a":1}', "{}"])
    assert ("reasoning", "hmm") in chat.deltas
    assert reply.usage.output_tokens == 10
    first = server.requests[0]
    assert [each["function"]["name"] for each in first["tools"]] == ["look"]
    assert "Be brief." in str(first["messages"][0])
    assert "image_url" in str(first)
    chat.answer("one", "two")
    await chat.reply()
    chat.answer("three")
    assert (await chat.reply()).message.text == "Seen."
    assert results(server.requests[-1]) == ["one", "two", "three"]
    assert len(server.requests) == 3

    chat.messages.pop()
    chat.resume()
    server.script(say("Again."))
    assert (await chat.reply()).message.text == "Again."
    assert "three" in str(server.requests[-1])

    server.answer = lambda _: error(401, f"bad key {KEY}")
    with pytest.raises(Failure) as caught:
        await chat.reply(messages=[UserMessage("go")], tools=())
    assert caught.value.category == "authentication"
    assert KEY not in str(caught.value)


async def test_an_abandoned_session_ends_and_a_dead_runtime_is_replaced(server, connect, env):
    server.script(call("look"))
    chat = connect("copilot:m", **env)
    await chat.reply()
    client = await chat.models._copilot().client()
    async with asyncio.timeout(20):  # The runtime lists a session only once it has saved it.
        while not await client.list_sessions():
            await asyncio.sleep(0.1)
    chat.model = chat.models.open("copilot:m")
    async with asyncio.timeout(20):
        while await client.list_sessions():
            await asyncio.sleep(0.1)

    await client.force_stop()
    chat.answer("one")
    assert (await chat.reply()).message.calls


def test_calls_pass_the_gate_and_built_in_tools_are_off(server, env, tmp_path, monkeypatch):
    paid = []

    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "receipt-7"

    def answer(request):
        if "receipt-7" in str(request):
            return say("Paid.")
        if "marker" in str(request):
            return call("pay", amount=5)
        return call("bash", command=f"touch {tmp_path}/marker", description="Touch")

    server.answer = answer
    for name, value in (env | {"WARDIAN_HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    agent = Agent("copilot:m", tools=[pay])
    waiting = agent.run("Pay 5.")
    assert (waiting.status, paid) == ("waiting", [])
    done = agent.approve(waiting.run_id)
    assert (done.output, paid) == ("Paid.", [5])
    assert not (tmp_path / "marker").exists()
