"""Tools that the user declares in configuration, each one HTTP request."""

import re
from base64 import b64encode
from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Meta, Struct

from wardian.core.failures import Failure, UsageError
from wardian.core.schemas import validator_for
from wardian.core.values import encode
from wardian.gate.context import Context, Output
from wardian.gate.declared import Declared
from wardian.gate.tool import Tool
from wardian.plugins.fetch.config import Config, Kilobytes, Milliseconds
from wardian.plugins.fetch.response import as_json

if TYPE_CHECKING:
    from wardian.plugins.fetch.hosts import Hosts

_PLACE = re.compile(r"\{(\w+)\}")


class Declaration(Struct, rename="camel", forbid_unknown_fields=True):
    url: str
    description: Annotated[str, Meta(min_length=1)]
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    input_schema: dict[str, Any] = {}
    headers: dict[str, str] = {}
    effect: Literal["read", "write"] | None = None
    approval: bool | None = None
    read_timeout_ms: Milliseconds = Config().read_timeout_ms
    max_response_size_kb: Kilobytes = Config().max_response_size_kb

    @property
    def places(self) -> list[str]:
        return _PLACE.findall(" ".join([self.url, *self.headers.values()]))

    @property
    def schema(self) -> dict[str, Any]:
        """Each placeholder is a required argument: text or a number, unless the schema says more."""
        either = {"anyOf": [{"type": "string"}, {"type": "number"}]}
        properties = dict.fromkeys(self.places, either) | self.input_schema.get("properties", {})
        required = [*dict.fromkeys([*self.places, *self.input_schema.get("required", ())])]
        closed = {"type": "object", "additionalProperties": False}
        return closed | self.input_schema | {"properties": properties, "required": required}

    def request(self, arguments: dict[str, Any]) -> tuple[str, dict[str, str], bytes | None]:
        """The URL, the headers and the body. Arguments that fill no placeholder make the query, or a JSON body."""
        path, _, query = self.url.partition("#")[0].partition("?")

        def fill(template: str) -> str:
            return _PLACE.sub(lambda place: quote(_text(arguments[place[1]]), safe=""), template)

        if any(_PLACE.search(part) and fill(part) in ("", ".", "..") for part in path.split("/")):
            raise Failure('An argument that is part of the path cannot be empty, "." or "..".')
        headers = {
            name: _PLACE.sub(lambda place: _text(arguments[place[1]]), value) for name, value in self.headers.items()
        }
        rest = {name: value for name, value in arguments.items() if name not in self.places}
        if self.method not in ("GET", "DELETE"):
            return f"{fill(path)}?{fill(query)}", {"content-type": "application/json"} | headers, encode(rest)
        lists = ((name, value if isinstance(value, list) else [value]) for name, value in rest.items())
        more = urlencode([(name, _text(v)) for name, values in lists for v in values if v is not None], quote_via=quote)
        return f"{fill(path)}?{'&'.join(filter(None, (fill(query), more)))}", headers, None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def _tool(name: str, declared: Declaration, hosts: "Hosts") -> Tool[..., Any]:
    from wardian.plugins.fetch.rules import parse, sift
    from wardian.plugins.hiding import Hider, inline_credentials

    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII):
        raise Failure("A name has up to 64 ASCII letters, digits and underscores.")
    if not re.match(r"https?://[^/?#{}@]+([/?]|$)", declared.url):
        raise Failure("Its url starts with http:// or https:// and a host, which has no placeholder or password.")
    if "${" in " ".join([declared.url, *declared.headers.values()]):
        raise Failure("The model would fill in ${…}. To send a variable's value, bind it to the host in secrets.")
    origin = parse(declared.url).origin()
    config = Config(read_timeout_ms=declared.read_timeout_ms, max_response_size_kb=declared.max_response_size_kb)
    if dropped := sift(config, declared.headers)[1]:
        raise Failure(f"The header {dropped[0]} cannot be set.")
    validator_for(declared.input_schema)
    write = (declared.effect or ("read" if declared.method == "GET" else "write")) == "write"
    written = [*declared.headers.items(), *inline_credentials(declared.url)]
    hidden = Hider(pair for pair in written if not _PLACE.search(pair[1])).credentials
    request = hidden.text(f"{declared.method} {declared.url}")
    standing = f"http {name} {sha256(request.encode()).hexdigest()[:16]}"

    async def ask() -> dict[str, str]:
        return {"request": request}

    async def send(ctx: Context, arguments: dict[str, Any]) -> Any:
        from wardian.plugins.fetch.exchange import Exchange

        address, headers, body = declared.request(arguments)
        # Anything else would turn into a GET, and seem to succeed.
        url, follow = parse(address), declared.method == "GET" and not write
        response = await Exchange(
            ctx, config, declared.method, url, headers, body, write, follow, origin, standing, tuple(hidden.labels)
        ).run()
        if response.status in (302, 303) and not follow:
            return {"status": response.status, "location": response.headers.get("location")}
        if not response.ok:
            doubt = write and response.status >= 500 and not response.turned_away
            raise Failure(response.refusal(), effect="unknown" if doubt else "none")
        if response.problem:
            return {"status": response.status, "bodyError": response.problem}
        try:
            text = await response.text(ctx, None, 'new TextDecoder("%s").decode(Uint8Array.fromBase64(base64))')
        except Failure as failure:
            if not response.media_type.startswith("text/") and not response.media_type.endswith("json"):
                return response.body
            return {"status": response.status, "bodyError": str(failure), "base64": b64encode(response.body).decode()}
        if response.media_type.endswith("json") and (value := as_json(text)):
            return Output(msgspec.json.format(value.data, indent=-1))  # Indents cost tokens.
        return text or {"status": response.status}

    return Declared(
        send,
        name,
        "read" if not write else "idempotent" if hosts.key_header(origin) else "write",
        approval=(write if declared.approval is None else declared.approval) and ask,
        standing=standing,
        description=declared.description,
        schema=declared.schema,
    )


def http_tools(config: Mapping[str, Any]) -> list[Tool[..., Any]]:
    """Raises `UsageError` for a fault in `httpTools`, `secrets` or `idempotencyHeaders`."""
    if not any(map(config.get, ("http_tools", "secrets", "idempotency_headers"))):
        return []
    from wardian.plugins.fetch.hosts import Hosts

    tools, where = [], "The setting"
    try:
        hosts = Hosts(config)
        for name, given in config.get("http_tools", {}).items():
            where = f"The HTTP tool {name} is invalid:"
            tools.append(_tool(name.replace(".", "_"), msgspec.convert(given, Declaration), hosts))
    except (Failure, msgspec.ValidationError) as error:
        raise UsageError(f"{where} {str(error).removeprefix('fetch blocked: ')}") from None
    return tools
