import json

import pytest
from loopback import Response, error

from wardian.core.failures import Failure, UsageError
from wardian.models.providers import resolve

NAMES = ["qwen3:latest", "claude-haiku-4-5-20251001", "alpha", "gamma", "beta"]


@pytest.fixture
def models(server, openai):
    server.models = NAMES
    return openai.models


@pytest.mark.parametrize("prefix", ["anthropic", "openai", "azure", "vllm", "ollama"])
async def test_every_page_is_listed(models, prefix):
    assert await models.list(prefix) == [f"{prefix}:{name}" for name in sorted(NAMES)]


async def test_a_cursor_that_never_advances_ends_the_list(server, models):
    listing = server.listing
    server.listing = lambda path, paged: listing("/v1/models", paged)
    assert len(await models.list("anthropic")) == 2


async def test_a_refused_list_names_the_key(server, models):
    server.listing = lambda *_: error(401, "no")
    with pytest.raises(Failure, match="OPENAI_API_KEY"):
        await models.list("openai")
    assert await models.check("openai:any") == "openai:any"


@pytest.mark.parametrize("name", ["ollama:qwen3", "anthropic:claude-haiku-4-5", "openrouter:beta:nitro", "azure:mine"])
async def test_other_names_of_a_listed_model_pass(models, name):
    assert await models.check(name) == name


async def test_an_unknown_name_gets_the_nearest(server, models, connect):
    with pytest.raises(UsageError, match="Did you mean ollama"):
        resolve("olama:x", {})
    with pytest.raises(UsageError, match="Did you mean gamma"):
        await models.check("openai:gama")
    server.script(error(404, "model: gama", type="not_found_error"))
    with pytest.raises(Failure, match="Did you mean gamma"):
        await connect("anthropic:gama").reply()


@pytest.mark.parametrize(
    ("prefix", "entry", "can"),
    [
        (
            "anthropic",
            {"capabilities": {"image_input": {"supported": True}, "thinking": {"supported": False}}},
            {"vision": True, "reasoning": False},
        ),
        (
            "openrouter",
            {"architecture": {"input_modalities": ["text"]}, "supported_parameters": ["tools", "reasoning"]},
            {"vision": False, "reasoning": True},
        ),
        ("anthropic", {"capabilities": None}, {}),
        ("azure", {"capabilities": {"chat_completion": True}}, {}),
        ("llamacpp", {"capabilities": ["completion"]}, {}),
    ],
)
async def test_abilities_are_those_that_the_list_states(server, models, prefix, entry, can):
    server.listing = lambda *_: Response(json.dumps({"data": [{"id": "vision-thinking"} | entry]}).encode())
    assert await models.described(prefix) == {f"{prefix}:vision-thinking": can}
