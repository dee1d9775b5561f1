"""hypha's `config.yaml`. Its inference and cache settings each have a variable, so it is read as those."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from wardian.core.failures import UsageError

if TYPE_CHECKING:
    from wardian.packs.reader import Node

_PLACEHOLDER = re.compile(r"\$\{(\w+)(?::([^}]*))?\}")
_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_VARIABLES = (
    (r"INFERENCE\.(DEFAULT_BACKEND|RUNTIME_PROVIDER)", r"HYPHA_INFERENCE_\1"),
    (r"INFERENCE\.BACKENDS\.(SGLANG|VLLM|LLAMA_CPP)\.(ENABLED|BASE_URL|ENDPOINT|TIMEOUT_MS)", r"\1_\2"),
    (r"INFERENCE\.BACKENDS\.(OLLAMA|OPENAI)(?:_API)?\.(ENABLED|BASE_URL|ENDPOINT|TIMEOUT_MS)", r"\1_INFERENCE_\2"),
    (r"LLM\.DEFAULT_(PROVIDER|MODEL)", r"HYPHA_LLM_DEFAULT_\1"),
    (r"LLM\.PROVIDERS\.(ANTHROPIC|OPENAI|GOOGLE|OLLAMA|DEEPSEEK)\.(API_KEY|BASE_URL)", r"\1_\2"),
    (r"LLM\.ALIASES\.DEFAULT-(CHAT|FAST|REASONING)", r"HYPHA_LLM_DEFAULT_\1_TARGET"),
    (r"STORAGE\.MESSAGING\.REDIS\.(URL|HOST|PORT|PASSWORD|DB|TLS)", r"REDIS_\1"),
    (r"SERVING_CACHE\.STORE", "HYPHA_SERVING_CACHE"),
    (r"SERVING_CACHE\.(.+)", r"HYPHA_SERVING_CACHE_\1"),
    (r"WORK_CACHE\.STORE", "HYPHA_WORKCACHE"),
    (r"WORK_CACHE\.TREES\.(\w+)_TREE\.TTL_MS", r"HYPHA_WORKCACHE_\1_TTL_MS"),
    (r"WORK_CACHE\.(?:TREES\.)?(.+)", r"HYPHA_WORKCACHE_\1"),
)


def variables_of(path: Path) -> dict[str, str]:
    from wardian.packs.reader import MAX_BYTES, read

    try:
        with path.open("rb") as file:
            config = read(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if not isinstance(config.value, dict):
        raise UsageError(f"{path} must hold sections, such as `servingCache:` and `inference:`.")
    found = {}
    for place, text in _leaves("", config):
        value = _PLACEHOLDER.sub(lambda name: os.environ.get(name[1]) or name[2] or "", text)
        names = (match.expand(name) for pattern, name in _VARIABLES if (match := re.fullmatch(pattern, place)))
        if value and "\0" not in value and (variable := next(names, "").replace(".", "_")).isidentifier():
            found[variable] = value
    for variable in [name for name in found if name.endswith(("_TREE_ENABLED", "CACHE_ENABLED"))]:
        switched = variable.removesuffix("_ENABLED")
        if (value := found.pop(variable).lower()) not in _SWITCH:
            raise UsageError(f"In {path}, a cache's `enabled` must be true or false, not {value!r}.")
        if switched.endswith("_TREE"):
            found |= {} if _SWITCH[value] else {switched.replace("_TREE", "_TTL_MS"): "0"}
        else:
            found[switched] = found.get(switched, "memory") if _SWITCH[value] else "off"
    return found


def _leaves(place: str, node: "Node") -> Iterator[tuple[str, str]]:
    """Places are spelt as variables are: `SERVING_CACHE.SQLITE.PATH`."""
    if isinstance(node.value, dict):
        for key, inner in node.value.items():
            yield from _leaves(f"{place}{place and '.'}{re.sub('(?<=[a-z])(?=[A-Z])', '_', key).upper()}", inner)
    elif not isinstance(node.value, list | None):
        yield place, node.text
