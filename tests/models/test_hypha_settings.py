"""hypha's files name a provider and a back end at once, and give each an address."""

import os

import pytest
from loopback import KEY, Loopback, call, say

from wardian import Agent
from wardian.models.catalog import PROVIDERS
from wardian.models.endpoint import from_environment
from wardian.models.providers import resolve
from wardian.runtime.config_yaml import variables_of

BOTH = {
    "HYPHA_INFERENCE_RUNTIME_PROVIDER": "model-provider",
    "HYPHA_INFERENCE_DEFAULT_BACKEND": "sglang",
    "HYPHA_LLM_DEFAULT_PROVIDER": "openai",
    "HYPHA_LLM_DEFAULT_CHAT_TARGET": "openai:gpt-4o-mini",
}
BACK_END = BOTH | {"HYPHA_INFERENCE_RUNTIME_PROVIDER": "inference-backend"}
CONFIG = """
inference:
  runtimeProvider: inference-backend
  defaultBackend: {name}
  backends:
    sglang: {{baseUrl: "{own}", endpoint: /generate}}
    llamaCpp: {{baseUrl: "{own}", endpoint: /completion}}
    openaiApi: {{baseUrl: "{own}/v1", endpoint: /chat/completions}}
llm:
  defaultProvider: openai
  aliases: {{default-chat: "openai:gpt-4o-mini"}}
  providers:
    openai: {{apiKey: {key}, baseUrl: "{other}/v1"}}
"""


@pytest.mark.parametrize(
    ("name", "env", "full"),
    [
        (None, BOTH, "openai:gpt-4o-mini"),
        ("gpt-4o", BOTH, "openai:gpt-4o"),
        (None, BACK_END, "sglang:default"),
        ("qwen3", BACK_END, "sglang:qwen3"),
        (None, BACK_END | {"HYPHA_LLM_DEFAULT_CHAT_TARGET": "sglang:qwen3"}, "sglang:qwen3"),
        (None, {"HYPHA_LLM_DEFAULT_PROVIDER": "ollama", "HYPHA_LLM_DEFAULT_MODEL": "qwen3:4b"}, "ollama:qwen3:4b"),
        (None, {"HYPHA_LLM_DEFAULT_PROVIDER": "deepseek"}, "deepseek:deepseek-v4-flash"),
        ("google:gemini-2.0-flash", {}, "gemini:gemini-2.0-flash"),
    ],
)
def test_the_runtime_provider_says_which_is_meant(name, env, full):
    assert resolve(name, env) == full


def test_googles_key_serves_gemini():
    assert from_environment({"GOOGLE_API_KEY": "k"}, PROVIDERS["gemini"]).key == "k"


@pytest.mark.parametrize("path", ["", "/v1beta", "/v1beta/openai/"])
def test_googles_address_serves_gemini(path):
    base = from_environment({"GOOGLE_BASE_URL": f"https://gateway.example/google{path}"}, PROVIDERS["gemini"]).base
    assert str(base).rstrip("/") == "https://gateway.example/google/v1beta/openai"


@pytest.mark.parametrize("name", ["sglang", "llama.cpp", "openai-api"])
def test_a_back_end_gets_the_prompt_and_its_tools(server, tmp_path, monkeypatch, name):
    other = Loopback()
    (file := tmp_path / "config.yaml").write_text(CONFIG.format(name=name, own=server.url, other=other.url, key=KEY))
    monkeypatch.setattr(os, "environ", os.environ | variables_of(file))
    server.script(call("utility_hash", operation="sha256_text", text="a"), say("Done."))
    try:
        assert Agent().run("Hash a.").output == "Done."
    finally:
        other.close()
    assert ("ca978112" in server.results[0], other.requests) == (True, [])
