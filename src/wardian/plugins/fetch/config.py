"""The settings that `host:fetch` is enabled with. The model proposes them and the user approves."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from wardian.core.failures import Failure
from wardian.gate.context import Context

Count = Annotated[int, Meta(ge=0, le=2**40)]
Positive = Annotated[int, Meta(ge=1, le=2**40)]
Milliseconds = Annotated[int, Meta(ge=1000, le=3_600_000)]
Kilobytes = Annotated[int, Meta(ge=1, le=204_800)]
"""A body is held in memory, and has to fit in one message to the shell."""
Domains = Annotated[
    tuple[str, ...], Meta(description="Such as example.com,*.example.org", extra_json_schema={"required": True})
]

DOMAIN = re.compile(r"(?:[a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{1,62}")
_TEXT = ("application/json", "application/xml", "application/x-ndjson", "application/javascript", "text/")
_PRESETS = {"text-only": _TEXT, "media-friendly": (*_TEXT, "image/", "application/pdf"), "permissive": ("",)}


class Config(Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    allowed_domains: Domains = ()
    allow_post: bool = False
    allowed_request_headers: tuple[str, ...] = ("*",)
    allowed_content_types: tuple[str, ...] = ("permissive",)
    user_agent: Annotated[str, Meta(pattern=r"^[ -~]+\Z")] = "wardian-fetch/1.0"
    connect_timeout_ms: Milliseconds = 10_000
    read_timeout_ms: Milliseconds = 60_000
    max_response_size_kb: Kilobytes = 32_768
    max_json_response_bytes: Positive | None = None
    max_text_response_bytes: Positive | None = None
    max_request_body_size_kb: Kilobytes = 4096
    read_size_kb: Annotated[int, Meta(ge=8, le=204_800)] = 1024
    response_cache_ttl_seconds: Annotated[int, Meta(ge=30)] = 3600
    max_requests_per_minute: Positive = 1200
    max_requests_per_hour: Positive = 20_000
    max_domains_per_session: Positive = 50
    max_data_received_kb: Positive = 1_048_576
    max_parallel_fetches: Annotated[int, Meta(ge=1, le=256)] = 20
    max_redirects: Annotated[int, Meta(ge=0, le=30)] = 10
    return_x_request_id: bool = False
    auto_retry_on_429: bool = False
    auto_retry_max_wait_seconds: Annotated[int, Meta(ge=0, le=3600)] = 30
    auto_retry_max_attempts: Annotated[int, Meta(ge=0, le=10)] = 3
    conditional_cache_max_entries: Annotated[int, Meta(ge=0, le=10_000)] = 200
    conditional_cache_ttl_seconds: Annotated[int, Meta(ge=60)] = 3600
    disk_cache_max_mb: Count = 100

    def admits_host(self, host: str) -> bool:
        parent = host.partition(".")[2]
        return any(f".{host}".endswith(f".{domain}") or domain == f"*.{parent}" for domain in self.allowed_domains)

    def admits_type(self, media_type: str) -> bool:
        """`application/ld+json` also counts as `application/json`."""
        prefixes = tuple(each for name in self.allowed_content_types for each in _PRESETS.get(name, (name.lower(),)))
        return media_type.startswith(prefixes) or re.sub(r"/.*\+", "/", media_type).startswith(prefixes)


def config_of(ctx: Context) -> Config:
    return msgspec.convert(ctx.state.holdings.plugins["fetch"], Config)


def _domain(text: str) -> str:
    """In ASCII, so that the user is not shown one name in the guise of another."""
    from yarl import URL

    name = text.strip().removeprefix("*.")
    try:
        host = URL.build(host=name.removesuffix(".")).raw_host or ""
    except ValueError:
        host = ""
    if not DOMAIN.fullmatch(host):
        raise Failure(
            f"{text!r} cannot be in allowedDomains. Give a public name such as example.com or *.example.com, "
            "with no scheme, port or path. A local or private service needs the user to declare it under httpTools "
            "in config.json."
        )
    return text.strip().removesuffix(name) + host


def resolve(ctx: Context, config: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
    if not config.get("allowedDomains"):
        raise Failure('fetch needs config {"allowedDomains": ["example.com"]}. Add "allowPost": true to send data.')
    for name in config.get("allowedContentTypes", ()):
        if "/" not in name and name not in _PRESETS:
            raise Failure(f"{name!r} cannot be in allowedContentTypes. Give a prefix such as text/, or {[*_PRESETS]}.")
    # Lists, as the log gives them back: a grant that is asked for again is compared with that.
    lists = {key: list(value) for key, value in config.items() if isinstance(value, tuple)}
    return config | lists | {"allowedDomains": sorted(set(map(_domain, config["allowedDomains"])))}


def scope(config: dict[str, Any]) -> str:
    return f"for {'GET and POST' if config.get('allowPost') else 'GET'} to {', '.join(config['allowedDomains'])}"
