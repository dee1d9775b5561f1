"""The tools that a person can call by name, with no model."""

from typing import Any

from wardian.gate.tool import Tool
from wardian.plugins.mcp.config import digest
from wardian.runtime.app import App
from wardian.tools.catalog import BUILT_IN, LISTED, RARE, READS

_LEVELS = {"read": "read", "wait": "none", "checkable": "write", "composite": None}


def callable_tools(app: App) -> dict[str, Tool[..., Any]]:
    """A pack's agent runs nothing but its workflow."""
    return {} if app.spec.process else {tool.name: tool for tool in (*LISTED, *RARE)} | app.tools


def tool_view(tool: Tool[..., Any]) -> dict[str, Any]:
    """A composite has no level of its own: each tool that it calls passes the gate."""
    contract, level = tool.contract, "read" if tool.name in READS else _LEVELS.get(tool.effect, "external_effect")
    return {
        "id": tool.name, "name": tool.name, "description": contract.description, "revision": digest(contract),
        "inputSchema": contract.parameters, "sideEffectLevel": level,
        "effect": tool.effect, "source": "local" if tool.name in BUILT_IN else "custom",
    }  # fmt: skip
