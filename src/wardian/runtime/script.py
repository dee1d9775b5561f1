"""A script for `wardian exec`: a handler, led by lines such as `// @enable fetch {"allowedDomains": ["a.org"]}`.

`// @enable limits {"heap": 1024}` asks for the arguments of `configure_sandbox`.
"""

import json
import re
from typing import Any

from wardian.core.failures import UsageError
from wardian.core.messages import ToolCall
from wardian.core.values import encode
from wardian.models.draft import read_json

_HEADER = re.compile(r"(?:\s*//.*)*+")
_ENABLE = re.compile(r"^// @enable +(\S+)(.*)", re.MULTILINE)


def enable_line(name: str, config: dict[str, Any]) -> str:
    return f"// @enable {name} {json.dumps(config) if config else ''}".rstrip()


def calls_of(code: str, event: Any) -> tuple[ToolCall, ...]:
    """Each grant is asked for as the model would ask, so it needs the same approval."""
    calls: list[tuple[str, dict[str, Any]]] = []
    header = _HEADER.match(code)
    for name, text in _ENABLE.findall(header[0] if header else ""):
        try:
            config = read_json(text.strip() or "{}")
        except ValueError as error:
            raise UsageError(f"The config after `// @enable {name}` is not JSON: {error}.") from error
        if not isinstance(config, dict):
            raise UsageError(f"The config after `// @enable {name}` must be a JSON object, in braces.")
        if name == "limits":
            calls.append(("configure_sandbox", config))
        elif name.startswith("mcp-"):
            calls.append(("manage_mcp", {"action": "connect", "name": name.removeprefix("mcp-")}))
        else:
            calls.append(("manage_plugin", {"action": "enable", "name": name, "config": config}))
    calls.append(("execute_javascript", {"code": code, "event": event}))
    return tuple(ToolCall(name, encode(arguments).decode()) for name, arguments in calls)
