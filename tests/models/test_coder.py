"""The path for models without tools, with the loopback in llama.cpp's place."""

import json

import pytest
from loopback import say

from wardian.core.failures import Failure
from wardian.core.messages import UserMessage
from wardian.models.catalog import PROVIDERS
from wardian.models.client import Pool
from wardian.models.endpoint import from_environment
from wardian.models.local.coder import Coder

SCRIPT = "```javascript\nfunction twice(n) {\n  console.log(n);\n  return 2 * n;\n}\n\nconsole.log(twice(21));"
MODULE = (
    "function twice(n) {\n  console.log(n);\n  return 2 * n;\n}\n\nfunction handler(event) {\n  return twice(21);\n}"
)


@pytest.fixture
async def coder(server, openai):
    server.answer = lambda _: say(SCRIPT)
    pool = Pool({})
    openai.model = Coder("local:m", from_environment(server.env, PROVIDERS["openai"]), pool)
    openai.messages = [UserMessage("Double 21.")]
    yield openai
    await pool.close()


async def test_the_script_becomes_a_call_and_the_result_the_answer(server, coder):
    [call] = (await coder.reply()).message.calls
    assert (call.name, json.loads(call.arguments), coder.deltas) == ("execute_javascript", {"code": MODULE}, [])
    assert "Be brief." not in str(server.requests)
    assert 'number ::= "21"\n' in server.requests[0]["grammar"]
    coder.answer('{"result":42,"consoleOutput":["21"]}')
    assert (await coder.reply()).message.text == f"```js\n{MODULE}\n```\n\n21\nResult: 42"
    assert len(server.requests) == 1


async def test_a_preview_of_a_long_result_is_shown_as_it_is(coder):
    await coder.reply()
    coder.answer('{"result":[1,2,…')
    assert (await coder.reply()).message.text.endswith('Result: {"result":[1,2,…')


async def test_each_request_gets_three_tries(server, coder):
    for _ in range(3):
        await coder.reply()
        coder.answer('{"error":"n is not defined"}', failed=True)
    with pytest.raises(Failure, match=r"(?s)twice\(21\).*Error: n is not defined"):
        await coder.reply()
    coder.messages.append(UserMessage("Once more."))
    assert (await coder.reply()).message.calls
    assert [request["temperature"] > 0 for request in server.requests] == [False, True, True, False]
