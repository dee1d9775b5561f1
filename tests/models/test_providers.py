import subprocess
import sys

import pytest

from wardian.core.failures import UsageError
from wardian.models.providers import Models, resolve

OPENAI, ANTHROPIC = {"OPENAI_API_KEY": "k"}, {"ANTHROPIC_API_KEY": "k"}


@pytest.mark.parametrize(
    ("name", "env", "full"),
    [
        (None, OPENAI, "openai:gpt-5.2"),
        (None, OPENAI | ANTHROPIC, "anthropic:claude-opus-4-6"),
        (None, {"OPENAI_API_KEY": ""}, "local:unsloth/Qwen3.5-4B-GGUF:Q4_K_M"),
        ("claude-opus-4.6", OPENAI | ANTHROPIC, "anthropic:claude-opus-4-6"),
        ("claude-opus-4.6", OPENAI | {"OPENAI_BASE_URL": "http://gateway.example"}, "openai:claude-opus-4.6"),
        ("claude-opus-4.6", OPENAI | {"COPILOT_MODEL": "claude-opus-4.6"}, "copilot:claude-opus-4.6"),
        ("claude-opus-4.6", ANTHROPIC | {"COPILOT_MODEL": "claude-opus-4.6"}, "anthropic:claude-opus-4-6"),
        ("gpt-5.1", ANTHROPIC | {"COPILOT_MODEL": "gpt-5.1"}, "copilot:gpt-5.1"),
        ("gpt-5.1", OPENAI | ANTHROPIC, "openai:gpt-5.1"),
        ("llama", {"OPENAI_BASE_URL": "http://models.example/v1"}, "openai:llama"),
        ("openai:qwen3:4b", {}, "openai:qwen3:4b"),
        ("local:tiny", OPENAI, "local:tiny"),
        (None, {"SGLANG_BASE_URL": "http://gpu.example"}, "sglang:default"),
        (None, OPENAI | {"SGLANG_BASE_URL": "http://gpu.example"}, "openai:gpt-5.2"),
        (None, OPENAI | {"HYPHA_INFERENCE_DEFAULT_BACKEND": "llama.cpp"}, "llamacpp:default"),
        (None, OPENAI | {"HYPHA_LLM_DEFAULT_CHAT_TARGET": "ollama:qwen3"}, "ollama:qwen3"),
        (None, {"HYPHA_LLM_DEFAULT_PROVIDER": "openai"}, "openai:gpt-5.2"),
        ("gpt-5.1", {"COPILOT_MODEL": "gpt-5.1"}, "copilot:gpt-5.1"),
        ("gpt-5.1", OPENAI | {"COPILOT_MODEL": "gpt-5.1"}, "openai:gpt-5.1"),
        ("default-fast", {"HYPHA_LLM_DEFAULT_FAST_TARGET": "vllm:small"}, "vllm:small"),
        ("qwen3", {"OLLAMA_HOST": "gpu.example"}, "ollama:qwen3"),
        ("gemini-3.5-flash", OPENAI | {"GEMINI_API_KEY": "k"}, "gemini:gemini-3.5-flash"),
    ],
)
def test_resolve(name, env, full):
    assert resolve(name, env) == full


def test_a_bare_name_is_not_sent_to_another_maker():
    with pytest.raises(UsageError, match="needs ANTHROPIC_API_KEY"):
        resolve("claude-opus-4.6", OPENAI)


def test_a_model_file_is_named_by_its_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert resolve("local:x.gguf", {}) == f"local:{tmp_path / 'x.gguf'}"


@pytest.mark.parametrize("name", ["nope:x", "openai:", "bare", "openai:\udcff", "local:huge", "local:../x"])
def test_a_bad_name_gets_the_choices(name):
    with pytest.raises(UsageError, match=r"Use .*local:"):
        resolve(name, {})


@pytest.mark.parametrize(
    ("env", "variable"),
    [
        ({}, "OPENAI_API_KEY"),
        ({"OPENAI_API_KEY": "secret\nsecret"}, "OPENAI_API_KEY"),
        (OPENAI | {"OPENAI_BASE_URL": "secret:80/v1"}, "OPENAI_BASE_URL"),
        (OPENAI | {"OPENAI_BASE_URL": "http://a:secret@host:port"}, "OPENAI_BASE_URL"),
        (OPENAI | {"OPENAI_BASE_URL": "http://a..b"}, "OPENAI_BASE_URL"),
        (OPENAI | {"HTTPS_PROXY": "socks5://a:secret@host"}, "HTTPS_PROXY"),
        (OPENAI | {"OPENAI_INFERENCE_ENABLED": "false"}, "OPENAI_INFERENCE_ENABLED"),
        (OPENAI | {"OPENAI_INFERENCE_TIMEOUT_MS": "1m"}, "OPENAI_INFERENCE_TIMEOUT_MS"),
        (OPENAI | {"WARDIAN_OPENAI_API": "rest"}, "WARDIAN_OPENAI_API"),
    ],
)
def test_a_bad_setting_is_named(env, variable):
    with pytest.raises(UsageError, match=variable) as caught:
        Models(env).open("openai:m")
    assert "secret" not in str(caught.value)


async def test_a_server_of_ones_own_needs_no_key(server, connect):
    await connect("openai:m", OPENAI_API_KEY="").reply()
    assert "Authorization" not in server.headers


def test_a_missing_extra_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UsageError, match=r"pip install '\.\[local\]'"):
        Models({}).open("local:tiny")


def test_nothing_heavy_is_imported_until_a_model_is_opened():
    code = "import sys, wardian.models.facts, wardian.models.providers as p\n"
    code += "p.Models({}); p.resolve(None, {}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"aiohttp", "copilot", "genai_prices", "huggingface_hub", "numpy", "xllamacpp"} & set(loaded)
