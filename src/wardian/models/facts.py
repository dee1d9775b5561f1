"""What a model holds and costs, from the tables that `genai-prices` ships. The first question takes 0.3 s."""

from functools import lru_cache
from typing import TYPE_CHECKING

from wardian.core.messages import Usage
from wardian.models.local.names import CONTEXT_TOKENS

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

SELLERS = {
    "anthropic": "anthropic",
    "azure": "azure",
    "copilot": "github-copilot",
    "deepseek": "deepseek",
    "gemini": "google",
    "openai": "openai",
    "openrouter": "openrouter",
}


@lru_cache(256)
def _find(name: str) -> "tuple[Provider, ModelInfo] | None":
    prefix, _, model = name.partition(":")
    if prefix not in SELLERS:
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, SELLERS[prefix], None)
    except LookupError:
        return None


def context_window(name: str) -> int | None:
    """In tokens. A server of one's own has the window that it was started with, which no table knows."""
    if name.startswith("local:"):
        return CONTEXT_TOKENS
    found = _find(name)
    return found[1].context_window if found else None


def cost(name: str, usage: Usage) -> float | None:
    """US dollars at list prices, for one request: long prompts have higher rates, so add costs, not usages."""
    if name.startswith("local:"):
        return 0.0
    if not usage.input_tokens or not (found := _find(name)):
        return None
    from genai_prices import Usage as Tokens

    tokens = Tokens(
        input_tokens=max(usage.input_tokens, usage.cached_tokens + usage.cache_write_tokens),
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    dollars = float(found[1].calc_price(tokens, found[0]).total_price)
    # The tables give a model whose price they lack no rates at all.
    return dollars if dollars or name.endswith(":free") else None


def priced(name: str) -> bool:
    """Whether a cost budget can be kept."""
    return cost(name, Usage(1, 1)) is not None
