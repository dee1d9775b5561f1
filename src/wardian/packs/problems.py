"""What is wrong with a pack, and where."""

from collections.abc import Iterable

from wardian.core.failures import UsageError

Where = tuple[str | int, ...]
"""The keys, as they are written, and indexes that lead to a value."""
Problem = tuple[Where, str]


class Refused(UsageError):
    """For code that has a pack but not its file. `Loaded.located` adds files and lines."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__("\n".join(f"{dotted(where)}: {message}" for where, message in self.problems))


def dotted(where: Where) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in where).removeprefix(".") or "the pack"
