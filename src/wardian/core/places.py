"""Where a file is: a real path on this machine, or `workspace:NAME/path`, which means the same on every machine."""

import re

from wardian.core.failures import UsageError

OWNER = "owner"
"""The user whose machine this is."""
SCHEME = "workspace:"
MODULES = ".modules"
"""The workspace that holds a user's modules. No session can have it as its folder."""


def checked_name(name: str, noun: str = "workspace") -> str:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name)):
        raise UsageError(
            f"A {noun}'s name has up to 100 letters, digits and ._- and starts with a letter or digit; "
            f"{name!r:.120} does not."
        )
    return name


def root_of(workspace: str) -> str:
    """What stands for a session's base folder."""
    return SCHEME + checked_name(workspace)


def in_workspace(place: str | None) -> bool:
    return bool(place and place.startswith(SCHEME))


def split(place: str) -> tuple[str, str]:
    """The workspace's name, and the path in it."""
    name, _, path = place.removeprefix(SCHEME).partition("/")
    return name, path
