"""What the two caches are set to do. Each field is a variable of the cache's family: `HYPHA_WORKCACHE_SQLITE_PATH`."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Meta, Struct

from wardian.core.failures import UsageError, needs_extra

Kind = Literal["off", "memory", "sqlite", "redis"]
Tree = Literal["plan", "computation", "tool", "observation", "verification", "memory", "recovery", "prompt_prefix"]
Count = Annotated[int, Meta(ge=1, le=2**48)]
Span = Annotated[int, Meta(ge=0, le=2**48)]
HOUR = 3_600_000
MAX_BYTES = 256 << 20
_HOURS: dict[Tree, int] = {
    "plan": 24, "computation": 6, "tool": 1, "observation": 1,
    "verification": 1, "memory": 24, "recovery": 6, "prompt_prefix": 24,
}  # fmt: skip


class Shelf(Struct, frozen=True):
    """How long entries of one kind last, and how much room they have. With no time, none is kept."""

    ttl_ms: Span
    max_entries: Count
    max_bytes: Count = MAX_BYTES

    def turns(self, size: int) -> int:
        """A large entry counts as several, so that one bound on their number also bounds their bytes."""
        return max(1, -(-size * self.max_entries // self.max_bytes))


class Policy(Struct, frozen=True, kw_only=True):
    store: Kind
    sqlite_path: str
    redis_url: str
    redis_prefix: str
    failure_mode: Literal["bypass", "strict"] = "bypass"
    scope_requirement: Literal["none", "user", "session"] = "user"
    operation_timeout_ms: Count = 250
    circuit_failure_threshold: Count = 3
    circuit_reset_timeout_ms: Count = 30_000
    memory_max_entries: Count = 5000
    memory_max_bytes: Count = 64 << 20
    max_bytes: Count = MAX_BYTES


class Serving(Policy, frozen=True, kw_only=True):
    mode: Literal["off", "read", "write", "readwrite"] = "readwrite"
    ttl_ms: Span = 24 * HOUR
    respect_no_cache: bool = True
    singleflight: bool = True
    max_entry_bytes: Count = 1 << 20
    sqlite_max_entries: Count = 50_000


class Work(Policy, frozen=True, kw_only=True):
    operation_timeout_ms: Count = 500
    memory_max_entries: Count = 8000
    max_block_bytes: Count = 2 << 20
    prompt_budget_tokens: Span = 4096
    unknown_event_policy: Literal["ignore"] = "ignore"
    trees: tuple[tuple[Tree, Shelf], ...]


class Policies(Struct, frozen=True):
    serving: Serving
    work: Work

    @property
    def files(self) -> list[str]:
        """Whoever could write these could put words in a model's mouth."""
        paths = self.serving.sqlite_path, self.work.sqlite_path
        return [f"{path}{suffix}" for path in paths for suffix in ("", "-wal", "-shm", "-journal")]


P = TypeVar("P", bound=Struct)


def policies(env: Mapping[str, str], home: Path, serving: Kind, work: Kind) -> Policies:
    ours = {name: env[name].strip() for name in env if name.startswith(("HYPHA_", "WARDIAN_", "REDIS_"))}
    url = _redis_url(ours) if "redis" in (serving, work) else ""

    def place(family: str, store: Kind, name: str) -> dict[str, Any]:
        path = _variable(ours, f"{family}_SQLITE_PATH")[1] or home / "cache" / f"{name}.db"
        prefix = _variable(ours, f"{family}_REDIS_PREFIX")[1] or f"wardian:{name}:"
        real = os.path.realpath(os.path.expanduser(path))
        return {"store": store, "sqlite_path": real, "redis_url": url, "redis_prefix": prefix}

    trees, size = [], _number(ours, "WORKCACHE_MAX_BYTES", Count, MAX_BYTES)
    for tree, hours in _HOURS.items():
        # WORKCACHE_MEMORY_MAX_ENTRIES is the memory store's, so a tree's count has TREE in its name.
        ttl = _number(ours, f"WORKCACHE_{tree.upper()}_TTL_MS", Span, hours * HOUR)
        entries = _number(ours, f"WORKCACHE_{tree.upper()}_TREE_MAX_ENTRIES", Count, 1000)
        trees.append((tree, Shelf(ttl, entries, size)))
    return Policies(
        _family(Serving, ours, "SERVING_CACHE", place("SERVING_CACHE", serving, "serving")),
        _family(Work, ours, "WORKCACHE", place("WORKCACHE", work, "work") | {"trees": tuple(trees)}),
    )


def _variable(env: Mapping[str, str], name: str) -> tuple[str, str]:
    variable = f"WARDIAN_{name}" if env.get(f"WARDIAN_{name}") else f"HYPHA_{name}"
    return variable, env.get(variable, "")


def _number(env: Mapping[str, str], name: str, shape: Any, default: int) -> int:
    variable, text = _variable(env, name)
    return int(_parse(variable, text, shape)) if text else default


def _parse(variable: str, text: str, shape: Any) -> Any:
    try:
        return msgspec.convert(text.lower(), shape, strict=False)
    except msgspec.ValidationError:
        kind = msgspec.inspect.type_info(shape)
        wanted = f"a whole number from {kind.ge}" if isinstance(kind, msgspec.inspect.IntType) else "true or false"
        if isinstance(kind, msgspec.inspect.LiteralType):
            wanted = "one of " * (len(kind.values) > 1) + ", ".join(map(str, kind.values))
        raise UsageError(f"{variable} must be {wanted}, not {text!r}.") from None


def _family(shape: type[P], env: Mapping[str, str], family: str, known: dict[str, Any]) -> P:
    for name in shape.__struct_fields__:
        variable, text = _variable(env, f"{family}_{name.upper()}")
        if text and name not in known:
            known[name] = _parse(variable, text, next(f.type for f in msgspec.structs.fields(shape) if f.name == name))
    return shape(**known)


def _redis_url(env: Mapping[str, str]) -> str:
    if not find_spec("redis"):
        raise UsageError(needs_extra("A cache in Redis", "redis"))
    url = env.get("WARDIAN_REDIS_URL") or env.get("REDIS_URL", "")
    if not url and (host := env.get("REDIS_HOST")):
        scheme = "rediss" if _parse("REDIS_TLS", env.get("REDIS_TLS") or "false", bool) else "redis"
        login = f":{quote(env['REDIS_PASSWORD'], safe='')}@" if env.get("REDIS_PASSWORD") else ""
        url = f"{scheme}://{login}{host}:{env.get('REDIS_PORT') or 6379}/{env.get('REDIS_DB') or 0}"
    if not url.startswith(("redis://", "rediss://", "unix://")):  # The value is not shown: it may hold a password.
        raise UsageError("A cache in Redis needs its address. Set REDIS_URL to one like redis://HOST:6379/0.")
    return url
