"""What a provider says that its models can do. Nothing is guessed from a name."""

from typing import Any

Abilities = dict[str, bool]
"""`vision` and `reasoning`, each only if the provider says one way or the other."""


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _has(listed: Any, word: str) -> bool | None:
    return word in listed if isinstance(listed, list) else None


def stated(model: dict[str, Any]) -> Abilities:
    """From an entry of Anthropic's or OpenRouter's list, or from llama.cpp's /props."""
    claims = (
        ("vision", _at(model, "capabilities", "image_input", "supported")),
        ("reasoning", _at(model, "capabilities", "thinking", "supported")),
        ("vision", _has(_at(model, "architecture", "input_modalities"), "image")),
        ("reasoning", _has(model.get("supported_parameters"), "reasoning")),
        ("vision", _at(model, "modalities", "vision")),
    )
    return {ability: claim for ability, claim in claims if isinstance(claim, bool)}
