"""The providers behind HTTP, as data: where each is, which protocol it speaks, and how it differs."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from wardian.core.failures import UsageError
from wardian.models.anthropic import CACHE, Messages
from wardian.models.ollama import OllamaChat
from wardian.models.openai import SERVED, ChatCompletions
from wardian.models.responses import NEEDED_BY, Responses
from wardian.models.wire import Wire, up_to_high


class Provider(NamedTuple):
    """`url_variables` are tried in order. The protocol's paths lie below `root`, which an address may include or not.

    `family` begins its `_ENABLED`, `_ENDPOINT` and `_TIMEOUT_MS` variables. `cache_field` is the request field that
    keeps users' cached prefixes apart. `larger_window` tells how to get one from a server of one's own.
    """

    wire: Callable[[str], Wire]
    key_variable: str
    url_variables: tuple[str, ...]
    default_url: str
    default_model: str = SERVED
    root: str = ""
    listing: str = "models"
    family: str = ""
    cache_field: str = ""
    larger_window: str = ""


def _own_server(wire: Callable[[str], Wire], family: str, port: int, larger_window: str, salt: str = "") -> Provider:
    where = (f"{family}_BASE_URL",), f"http://localhost:{port}"
    return Provider(
        wire, f"{family}_API_KEY", *where, root="v1/", family=family, cache_field=salt, larger_window=larger_window
    )


def _openrouter(name: str) -> Wire:
    """Claude caches only when asked to."""
    return ChatCompletions(name, options={"cache_control": CACHE} if "anthropic/" in name else {})


_three_efforts = partial(ChatCompletions, effort=lambda level: {"reasoning_effort": up_to_high(level)})
_template_effort = partial(
    ChatCompletions, effort=lambda level: {"chat_template_kwargs": {"reasoning_effort": up_to_high(level)}}
)

PROVIDERS = {
    "anthropic": Provider(
        Messages,
        "ANTHROPIC_API_KEY",
        ("ANTHROPIC_BASE_URL",),
        "https://api.anthropic.com",
        "claude-opus-4-6",
        listing="v1/models",
    ),
    "openai": Provider(
        ChatCompletions,
        "OPENAI_API_KEY",
        ("OPENAI_BASE_URL", "OPENAI_INFERENCE_BASE_URL"),
        "https://api.openai.com/v1",
        "gpt-5.2",
        family="OPENAI_INFERENCE",
        cache_field="prompt_cache_key",
    ),
    "azure": Provider(
        ChatCompletions,
        "AZURE_OPENAI_API_KEY",
        ("AZURE_OPENAI_ENDPOINT",),
        "",
        "gpt-5.2",
        root="openai/v1/",
        cache_field="prompt_cache_key",
    ),
    "gemini": Provider(
        partial(_three_efforts, signs_calls=True),
        "GEMINI_API_KEY",
        ("GEMINI_BASE_URL", "GOOGLE_BASE_URL"),
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "gemini-3.5-flash",
    ),
    "openrouter": Provider(
        _openrouter,
        "OPENROUTER_API_KEY",
        ("OPENROUTER_BASE_URL",),
        "https://openrouter.ai/api/v1",
        "anthropic/claude-opus-4.6",
        cache_field="prompt_cache_key",
    ),
    "deepseek": Provider(
        ChatCompletions, "DEEPSEEK_API_KEY", ("DEEPSEEK_BASE_URL",), "https://api.deepseek.com/v1", "deepseek-v4-flash"
    ),
    "sglang": _own_server(_three_efforts, "SGLANG", 30000, "raise SGLang's --context-length", "cache_salt"),
    "vllm": _own_server(_three_efforts, "VLLM", 8000, "raise vLLM's --max-model-len", "cache_salt"),
    "llamacpp": _own_server(_template_effort, "LLAMA_CPP", 8080, "raise llama-server's --ctx-size"),
    "ollama": Provider(
        OllamaChat,
        "OLLAMA_API_KEY",
        ("OLLAMA_BASE_URL", "OLLAMA_INFERENCE_BASE_URL", "OLLAMA_HOST"),
        "http://localhost:11434",
        listing="api/tags",
        family="OLLAMA_INFERENCE",
        larger_window="raise Ollama's window with --context-window or the server's OLLAMA_CONTEXT_LENGTH",
    ),
}
# Such as hypha's defaults. They take a bare prompt and so can carry no tools, but their servers have a chat path too.
_BARE_PROMPT = re.compile(r"(^|(?<=/))(v1/|api/)?(generate|(?<!chat/)completions?)$")


def uses_back_ends(env: Mapping[str, str]) -> bool:
    """hypha's settings describe both its providers and its inference back ends. This one says which are meant."""
    return env.get("HYPHA_INFERENCE_RUNTIME_PROVIDER", "").strip() not in ("", "model-provider")


def enabled(provider: Provider, env: Mapping[str, str]) -> bool:
    return env.get(f"{provider.family}_ENABLED", "").strip().lower() not in ("0", "false", "no", "off")


def address(provider: Provider, env: Mapping[str, str]) -> tuple[str, str]:
    """The variable that gives the address, and its value, which is empty if none is set."""
    names = [f"{provider.family}_BASE_URL"] * uses_back_ends(env) + [*provider.url_variables]
    variable = next((name for name in names if env.get(name, "").strip()), provider.url_variables[0])
    url = env.get(variable, "").strip()
    if variable == "OLLAMA_HOST" and "://" not in url:
        host, port = (found[1], found[2]) if (found := re.fullmatch(r"(.*):(\d+)/?", url)) else (url, 11434)
        url = f"http://{host or 'localhost'}:{port}"
    if variable == "GOOGLE_BASE_URL":  # hypha's, for the native protocol. Chat Completions lies below it.
        url = re.sub(r"(/v1(beta)?)?(/openai)?/*$", "", url) + "/v1beta/openai"
    if provider.root or provider.wire is OllamaChat:
        url = re.sub(r"(/openai)?(/v1)?/*$" if "openai" in provider.root else r"(/v1)?/*$", "", url)
    return variable, url


def wire_for(name: str, env: Mapping[str, str]) -> Wire:
    prefix, _, model = name.partition(":")
    provider = PROVIDERS[prefix]
    wire = provider.wire(name)
    if prefix in ("openai", "azure"):
        api = env.get("WARDIAN_OPENAI_API", "").strip() or ("responses" if NEEDED_BY.match(model) else "chat")
        if api not in ("chat", "responses"):
            raise UsageError(f"WARDIAN_OPENAI_API must be chat or responses, not {api!r}.")
        wire = Responses(name) if api == "responses" else wire
    usual, named = provider.root + wire.path, env.get(f"{provider.family}_ENDPOINT", "").strip().strip("/")
    wire.path = _BARE_PROMPT.sub(usual, named) if named and not isinstance(wire, Responses) else usual
    return wire
