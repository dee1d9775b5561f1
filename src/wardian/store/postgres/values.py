"""Values on their way to and from PostgreSQL, so that they come back as SQLite would give them."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader

_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|--.*|\?""")
# Text cannot hold NUL here, so it is stored as a pair that begins with one of Unicode's noncharacters.
_MARK = "\ufdd0"


class _Text(Loader):
    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace(f"{_MARK}0", "\0").replace(f"{_MARK}1", _MARK)


class _Number(Loader):
    """A sum of integers is `numeric`."""

    def load(self, data: Buffer) -> float:
        return int(text) if (text := bytes(data)).lstrip(b"-").isdigit() else float(text)


ADAPTERS = AdaptersMap(psycopg.adapters)
ADAPTERS.register_loader("text", _Text)
ADAPTERS.register_loader("numeric", _Number)


@lru_cache(512)
def _pieces(sql: str) -> list[bytes]:
    return _TOKENS.sub(lambda token: "\0" if token[0] == "?" else token[0], sql).encode().split(b"\0")


def bound(sql: str, values: Sequence[Any], literal: Callable[[Any], bytes]) -> bytes:
    """psycopg quotes the values. Only statements that are bound on this side can share a message."""
    first, *rest = _pieces(sql)
    parts = [first]
    for value, piece in zip(values, rest, strict=True):
        if isinstance(value, str):
            value = value.replace(_MARK, f"{_MARK}1").replace("\0", f"{_MARK}0")
        parts += b"NULL" if value is None else literal(int(value) if isinstance(value, bool) else value), piece
    return b"".join(parts)
