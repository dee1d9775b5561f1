import msgspec
import pytest
from loopback import Loopback
from msgspec.structs import replace

from wardian.core.messages import Message, ToolResult, ToolResults, ToolSpec, UserMessage
from wardian.models.model import Prompt
from wardian.models.providers import Models

TOOLS = (ToolSpec("look", "Look at something.", {"type": "object", "properties": {}}),)


class Chat:
    """Does the driver's part: numbers the calls and keeps the history."""

    def __init__(self, models, name):
        self.models, self.model = models, models.open(name)
        self.messages = [UserMessage("go")]
        self.deltas = []
        self._calls = 0

    async def reply(self, **fields):
        prompt = Prompt(**{"system": "Be brief.", "tools": TOOLS, "messages": self.messages} | fields)
        reply = await self.model.reply(prompt, lambda *delta: self.deltas.append(delta))
        calls = tuple(replace(call, id=self._calls + n) for n, call in enumerate(reply.message.calls, 1))
        self._calls += len(calls)
        self.messages.append(replace(reply.message, calls=calls))
        return reply

    def answer(self, *texts, failed=False):
        pairs = zip(self.messages[-1].calls, texts, strict=True)
        self.messages.append(ToolResults(tuple(ToolResult(call.id, text, failed) for call, text in pairs)))

    def resume(self, name=None):
        """Carry on from the stored form of the history, as a new process would."""
        self.messages = msgspec.json.decode(msgspec.json.encode(self.messages), type=list[Message])
        self.model = self.models.open(name or self.model.name)


@pytest.fixture
def server():
    server = Loopback()
    yield server
    server.close()


@pytest.fixture
async def connect(server):
    opened = []

    def connect(name, **env):
        deepseek = {"DEEPSEEK_BASE_URL": f"{server.url}/v1"}
        opened.append(Models(server.env | server.back_ends | deepseek | env))
        return Chat(opened[-1], name)

    yield connect
    for models in opened:
        await models.close()


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture
def chat(connect, provider):
    return connect(f"{provider}:m")


@pytest.fixture
def openai(connect):
    return connect("openai:m")


@pytest.fixture
def anthropic(connect):
    return connect("anthropic:m")
