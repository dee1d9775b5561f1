"""An entry of `mcpServers`, as Wardian or another client spells it."""

import os
import re
import shlex
from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from wardian.core.failures import Failure, suggest
from wardian.plugins.hiding import Hider, inline_credentials

_SPELLINGS = {
    **dict.fromkeys(("transport", "transportType"), "type"),
    **dict.fromkeys(("serverUrl", "httpUrl"), "url"),
    **dict.fromkeys(("includeTools", "tools"), "allowTools"),
    **dict.fromkeys(("excludeTools", "disabledTools"), "denyTools"),
    "oauth": "auth",
}
_IGNORED = {"autoApprove", "alwaysAllow", "trust", "timeout", "description", "name", "source", "gallery", "version"}
"""Another client's approvals are not ours, and its `timeout` may be in seconds or in milliseconds."""
_TYPES = {"local": "stdio", "remote": "http", "streamablehttp": "http"}
_VARIABLE = re.compile(r"\$\{(?:env:)?([^}]*?)(?::-([^}]*))?\}")


class Auth(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    method: Literal["oauth", "client-credentials"] = "oauth"
    flow: Literal["browser", "device-code"] = "browser"
    client_id: str = ""
    client_secret_env: str = ""
    issuer: str = ""
    tenant_id: str = ""
    scopes: list[str] | str | None = None
    redirect_uri: str | None = None


class Entry(Struct, frozen=True, rename="camel"):
    type: Literal["stdio", "http", "sse"]
    command: str = ""
    args: list[str | int] = []
    env: dict[str, str | int | float | bool] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    auth: Auth | None = None
    allow_tools: list[str] = msgspec.field(default_factory=lambda: ["*"])
    deny_tools: list[str] = []
    timeout_seconds: Annotated[float, Meta(gt=0, le=86400)] = 300
    disabled: bool = False


def digest(value: Any) -> str:
    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


def slug(name: str) -> str:
    return "-".join(name.split())


def find(servers: Mapping[str, Any], name: str) -> str:
    """The key of a server, which may also be named by its module."""
    keys = {slug(key): key for key in servers} | {key: key for key in servers}
    if key := keys.get(name) or keys.get(name.removeprefix("host:").removeprefix("mcp-")):
        return key
    raise Failure(f"There is no MCP server {name!r}. {suggest(name, servers)} `wardian mcp add` sets one up.")


def parse(name: str, raw: Any) -> Entry:
    """No message quotes a value that could be a secret."""

    def refuse(problem: str) -> Failure:
        return Failure(f"The entry for the MCP server {name} cannot be used: {problem}")

    if not isinstance(raw, dict):
        raise refuse('it must be an object with "command" or "url".')
    given = {_SPELLINGS.get(k) or str(k): v for k, v in raw.items() if k not in _IGNORED and v is not None}
    for key in sorted(given.keys() - Entry.__struct_encode_fields__):
        raise refuse(f"{key!r} is not supported. {suggest(key, Entry.__struct_encode_fields__)}")
    kind = re.sub("[-_]", "", str(given.get("type") or ("http" if "url" in given else "stdio")).lower())
    given["type"] = kind = _TYPES.get(kind, kind)
    if kind not in ("stdio", "http", "sse"):
        raise refuse(f"the transport {kind!r} is not supported. Use stdio, http or sse.")
    if isinstance(given.get("auth"), dict) and given["auth"].get("method") == "workload-identity":
        raise refuse(
            "workload-identity is not supported. Use client-credentials, or give a token that your platform issues "
            'as "headers": {"Authorization": "Bearer ${TOKEN}"}.'
        )
    try:
        entry = msgspec.convert(given, Entry)
    except msgspec.ValidationError as error:
        hint = " The method is oauth or client-credentials, and the flow is browser or device-code."
        raise refuse(f"{error}.{hint * ('$.auth.' in str(error))}") from None
    if (bool(entry.command), bool(entry.url)) != (kind == "stdio", kind != "stdio"):
        raise refuse('give "command" for a stdio server or "url" for a remote one, and not both.')
    if auth := entry.auth:
        # Left to discovery, the server would choose who receives the secret.
        has_secret = auth.client_secret_env or auth.method == "client-credentials"
        if has_secret and not (auth.client_id and auth.client_secret_env and (auth.issuer or auth.tenant_id)):
            raise refuse("a client with a secret needs clientId, clientSecretEnv and issuer in its auth.")
    return entry


class Server:
    """An entry with its variables filled in. `shown` and `approved` hold no secret; `key` stays in memory."""

    def __init__(self, name: str, raw: Any, cwd: str) -> None:
        self.name, self.entry = name, parse(name, raw)
        entry = self.entry
        if entry.disabled:
            raise Failure(f'The MCP server {name} is disabled. The user can remove "disabled" from its entry.')
        self._values: list[tuple[str, str]] = []
        self._folders = {"workspaceFolder": cwd, "userHome": os.path.expanduser("~")}
        self.argv = [os.path.expanduser(self._expand(word)) for word in (entry.command.strip(), *entry.args)]
        # `npx` and `python -m` load code from the current folder, where the model may be able to write.
        here = entry.cwd or any(re.search(r"(^|=)\.\.?($|[/\\])", word) for word in self.argv)
        self.cwd = os.path.abspath(os.path.join(cwd, os.path.expanduser(self._expand(entry.cwd)))) if here else ""
        self.url = self._expand(entry.url).strip()
        self.env = {key: self._expand(value) for key, value in entry.env.items()}
        self.headers = {key: self._expand(value).strip() for key, value in entry.headers.items()}
        secret = entry.auth and entry.auth.client_secret_env
        self.client_secret = self._expand(f"${{{secret}}}") if secret else None
        if entry.url and not re.match(r"https?://[^\s/]+\S*$", self.url, re.IGNORECASE):
            raise Failure(f"The url of the MCP server {name} must begin with https:// or http://, and hold no space.")
        for key, value in self.headers.items():
            if not (value.isascii() and value.isprintable()):
                raise Failure(f"The header {key} of the MCP server {name} must be one line of ASCII.")

        target = self.url or shlex.join(self.argv)
        self.hider = Hider([*self._values, *self.env.items(), *self.headers.items(), *inline_credentials(target)])
        self.shown: dict[str, Any] = {"url" if self.url else "command": self.hider.data(target)}
        self.shown |= {"headers": sorted(self.headers)} if self.url else {"folder": self.cwd, "env": sorted(self.env)}
        self.approved = digest([self.shown, entry.auth, entry.allow_tools, entry.deny_tools])
        self.key = digest([name, entry, target, self.shown, self.env, self.headers, self.client_secret])

    def _expand(self, value: str | float) -> str:
        def fill(match: re.Match[str]) -> str:
            variable, default = match.groups()
            if variable in self._folders:
                return self._folders[variable]
            if not variable.isidentifier():
                raise Failure(
                    f"The MCP server {self.name} uses ${{{variable}}}, which is not supported. Use ${{NAME}}."
                )
            if (found := os.environ.get(variable) or default) is None:
                raise Failure(f"The MCP server {self.name} needs the variable {variable}. The user has to set it.")
            self._values.append((variable, found))
            return found

        return _VARIABLE.sub(fill, value if isinstance(value, str) else str(value).lower())

    def permits(self, tool: str) -> bool:
        allowed = self.entry.allow_tools
        return (tool in allowed or "*" in allowed) and not {tool, "*"}.intersection(self.entry.deny_tools)

    @property
    def has_login(self) -> bool:
        """Whether the entry says so. A server with no `auth` may still ask for one."""
        return bool(self.url and self.entry.auth and self.entry.auth.method == "oauth")

    @property
    def endpoint(self) -> str:
        """Enough for the model to tell what it is."""
        return urlsplit(self.url).netloc.rpartition("@")[2] if self.url else os.path.basename(self.argv[0])
