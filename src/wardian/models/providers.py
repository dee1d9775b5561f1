"""Model names, and the models that they stand for. Nothing heavy is imported until one is opened."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from wardian.core.failures import Failure, UsageError, needs_extra, suggest
from wardian.models.abilities import Abilities
from wardian.models.catalog import PROVIDERS, address, enabled, uses_back_ends, wire_for
from wardian.models.local import names
from wardian.models.model import Model
from wardian.models.openai import SERVED

if TYPE_CHECKING:
    from wardian.models.client import Pool
    from wardian.models.copilot import Runtime
    from wardian.models.endpoint import Endpoint
    from wardian.models.local.engine import Engine
    from wardian.models.remote import RemoteModel

PREFIXES = (*PROVIDERS, "copilot", "local")
MAKERS = {"anthropic": "claude", "gemini": "gemini", "openai": r"gpt-(?!oss)|o\d"}
HYPHA_NAMES = {"llama.cpp": "llamacpp", "openai-api": "openai", "google": "gemini"}
ALIASES = ("default-chat", "default-fast", "default-reasoning")
LOCAL_EXTRA = ("gguf", "huggingface_hub", "numpy", "xllamacpp")
CHOICES = f"PROVIDER:NAME, with one of {', '.join(f'{prefix}:' for prefix in PREFIXES)}"


def configured(env: Mapping[str, str]) -> list[str]:
    """The providers that the environment sets up: the one that it names, those with a key, those with an address."""
    on = {prefix: provider for prefix, provider in PROVIDERS.items() if enabled(provider, env)}
    keyed = [prefix for prefix, provider in on.items() if env.get(provider.key_variable, "").strip()]
    placed = [prefix for prefix, provider in on.items() if address(provider, env)[1]]
    # COPILOT_MODEL is HyperAgent's, whose users have no key.
    bare = re.fullmatch(r"[^:]+", env.get("COPILOT_MODEL", ""))
    copilot = ["copilot"] if bare or env.get("COPILOT_GITHUB_TOKEN") else []
    return [*dict.fromkeys([*_named(env), *keyed, *placed, *copilot])]


def _named(env: Mapping[str, str]) -> list[str]:
    variables = "HYPHA_PROVIDER", "HYPHA_LLM_DEFAULT_PROVIDER", "HYPHA_INFERENCE_DEFAULT_BACKEND"
    chosen, provider, back_end = (env.get(name, "").strip() for name in variables)
    named = [chosen, back_end or "sglang"] if uses_back_ends(env) else [chosen, provider, back_end]
    return [_prefix(name) for name in named if name]


def _aliased(alias: str, env: Mapping[str, str]) -> str:
    """Whoever has chosen a back end does not want the prompt sent to the provider that hypha's files also name."""
    target = env.get(f"HYPHA_LLM_{alias.upper().replace('-', '_')}_TARGET", "").strip()
    provider, model = (env.get(f"HYPHA_LLM_DEFAULT_{part}", "").strip() for part in ("PROVIDER", "MODEL"))
    target = target or (f"{provider}:{model}" if provider and model else model)
    prefix = target.partition(":")[0]
    elsewhere = uses_back_ends(env) and ":" in target and HYPHA_NAMES.get(prefix, prefix) != _named(env)[0]
    return target if target and not elsewhere else _default(env)


def _prefix(name: str) -> str:
    if (prefix := HYPHA_NAMES.get(name, name)) not in PREFIXES:
        near = suggest(prefix.lower(), PREFIXES)
        hint = f" {near}" if near.endswith("?") else ""
        raise UsageError(f"There is no model provider {name!r}.{hint} Use {CHOICES}")
    return prefix


def _default(env: Mapping[str, str]) -> str:
    """An address alone picks only a server that has one model loaded."""
    for prefix in configured(env):
        if prefix == "copilot":
            return "copilot:claude-opus-4.6"
        if (provider := PROVIDERS.get(prefix)) is None:
            break
        asked_for = prefix in _named(env) or (env.get(provider.key_variable, "").strip() and prefix != "ollama")
        if asked_for or prefix in ("sglang", "vllm", "llamacpp"):
            return f"{prefix}:{provider.default_model}"
    return f"local:{names.DEFAULT}"


def _provider_of(name: str, env: Mapping[str, str]) -> str:
    if not (choices := configured(env)):
        raise UsageError(f"No provider's key is set, so {name!r} needs a prefix. Use {CHOICES}")
    if _named(env):
        return choices[0]
    maker = next((prefix for prefix, pattern in MAKERS.items() if re.match(pattern, name)), "")
    if (maker or "openai") in choices:
        return maker or "openai"
    if maker and name == env.get("COPILOT_MODEL") and not (maker == "openai" and "azure" in choices):
        return "copilot"
    for prefix in choices:
        # At its own address, a maker serves no other maker's models.
        if not (maker and prefix in MAKERS and not address(PROVIDERS[prefix], env)[1]):
            return prefix
    raise UsageError(f"{name} needs {PROVIDERS[maker].key_variable}, or a provider that serves it. Use {CHOICES}")


def resolve(name: str | None, env: Mapping[str, str]) -> str:
    """Return the full `provider:name`."""
    if not name or name in ALIASES:
        name = _aliased(name or ALIASES[0], env)
    if not name.isprintable():
        raise UsageError(f"The model name {name!r} holds unprintable characters. Use {CHOICES}")
    prefix, colon, model = name.partition(":")
    if not colon:
        prefix, model = _provider_of(name, env), name
    prefix = _prefix(prefix)
    if not model.strip():
        raise UsageError(f"{name!r} names no model. Use {CHOICES}")
    if prefix == "anthropic" and model.startswith("claude-"):
        model = model.replace(".", "-")  # HyperAgent writes claude-opus-4.6.
    return f"{prefix}:{names.canonical(model) if prefix == 'local' else model}"


def pending_download(name: str) -> str | None:
    """Say what opening this model would download, if anything, without touching the network."""
    prefix, _, model = name.partition(":")
    if prefix != "local" or names.is_file(model):
        return None
    if find_spec("huggingface_hub"):
        from wardian.models.local.weights import on_disk

        if on_disk(model):
            return None
    return names.DOWNLOADS.get(model, f"{model} (size unknown)")


class Models:
    """Opens models, and owns what they share. It belongs to one event loop."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._pool: Pool | None = None
        self._engines: dict[str, Engine] = {}
        self._runtime: Runtime | None = None
        self._endpoint: Callable[[str], Endpoint] = self._read_endpoint

    def pin(self) -> None:
        """Read each provider's address and key once. A program may change them between runs, but a server does not."""
        self._endpoint = cache(self._read_endpoint)

    def open(self, name: str) -> Model:
        """Return a model for one session: it keeps that session's encoded history."""
        name = resolve(name, self._env)
        prefix, _, model = name.partition(":")
        if prefix == "local":
            _check_local(model)
            from wardian.models.local.engine import Engine, LocalModel

            return LocalModel(name, self._engines.setdefault(model, Engine(model)), self._connections())
        if prefix == "copilot":
            runtime = self._copilot()
            from wardian.models.copilot import CopilotModel

            return CopilotModel(name, runtime)
        return self._remote(name)

    async def embed(self, name: str, texts: list[str]) -> list[list[float]]:
        """Through OpenAI's embeddings protocol, which the other providers speak too."""
        prefix = _prefix(name.partition(":")[0])
        if prefix not in PROVIDERS or prefix == "anthropic":
            raise UsageError(f"{prefix}: has no embedding models. Try openai:text-embedding-3-small.")
        root = "v1/" if prefix == "ollama" else PROVIDERS[prefix].root
        return await self._remote(f"{prefix}:{name.partition(':')[2]}").embed(f"{root}embeddings", texts)

    async def list(self, provider: str) -> list[str]:
        return [*await self.described(provider)]

    async def described(self, provider: str) -> dict[str, Abilities]:
        """A provider's models by their full names, sorted."""
        prefix = _prefix(provider.removesuffix(":"))
        if prefix == "local":
            return {f"local:{model}": {} for model in sorted(names.DOWNLOADS)}
        server = self._copilot() if prefix == "copilot" else self._remote(f"{prefix}:{SERVED}")
        return {f"{prefix}:{model}": can for model, can in sorted((await server.described()).items())}

    async def check(self, name: str) -> str:
        """Return the full name, unless the provider lists its models and this is not among them."""
        name = self.open(name).name
        prefix, _, model = name.partition(":")
        if prefix in ("local", "azure") or model == SERVED:  # Azure lists models, but is asked by deployment.
            return name
        try:
            known = [each.partition(":")[2] for each in await self.list(prefix)]
        except Failure:
            return name
        # A name may leave out a date or `:latest`, and OpenRouter's may add a variant.
        accepted = {*known, *(re.sub(r"-\d{8}$|:latest$", "", each) for each in known)}
        if known and model not in accepted and not (prefix == "openrouter" and model.partition(":")[0] in accepted):
            raise UsageError(f"{prefix}: has no model {model!r}. {suggest(model, known)}")
        return name

    def _remote(self, name: str) -> "RemoteModel":
        from wardian.models.remote import RemoteModel

        endpoint = self._endpoint(name.partition(":")[0])
        return RemoteModel(wire_for(name, self._env), endpoint, self._connections())

    def _read_endpoint(self, prefix: str) -> "Endpoint":
        from wardian.models.endpoint import from_environment

        return from_environment(self._env, PROVIDERS[prefix])

    def _copilot(self) -> "Runtime":
        if not find_spec("copilot"):
            raise UsageError(needs_extra("A copilot: model", "copilot"))
        from wardian.models.copilot import Runtime

        self._runtime = self._runtime or Runtime(self._env)
        return self._runtime

    def _connections(self) -> "Pool":
        if not self._pool:
            from wardian.models.client import Pool

            self._pool = Pool(self._env)
        return self._pool

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()
        if self._runtime:
            await self._runtime.close()
        for engine in self._engines.values():
            engine.close()


def _check_local(model: str) -> None:
    if not all(map(find_spec, LOCAL_EXTRA)):
        raise UsageError(needs_extra("A local: model", "local"))
    if names.is_file(model) and not os.path.isfile(model):
        raise UsageError(f"There is no file {model}. Check the path after local:.")
