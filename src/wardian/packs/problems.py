"""What is wrong with a pack, and where."""

Where = tuple[str | int, ...]
"""The keys, as they are written, and indexes that lead to a value."""
Problem = tuple[Where, str]


def dotted(where: Where) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in where).removeprefix(".") or "the pack"
