"""The plugins that there are, and the `host:` modules that a session's grants give.

A built-in plugin's grant is its config. That of an MCP server or a custom plugin has a `kind`, and holds the contracts
that were approved, so its modules follow from the log alone.
"""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from wardian.core.failures import Failure, suggest
from wardian.gate.tool import Tool
from wardian.plugins import fs_read, fs_write
from wardian.plugins.fetch import functions as fetch
from wardian.plugins.plugin import Config, Plugin

Modules = Mapping[str, Mapping[str, Tool[..., Any]]]
PLUGINS = {plugin.name: plugin for plugin in (fs_read.PLUGIN, fs_write.PLUGIN, fetch.PLUGIN)}
_FUNCTIONS = {name: {function.name: function for function in plugin.functions} for name, plugin in PLUGINS.items()}
_KINDS = {"mcp": "wardian.plugins.mcp.functions", "custom": "wardian.plugins.custom.functions"}
"""Each has `modules(name, grant) -> Modules`, and is imported only by a session that needs it."""


def find_plugin(name: str) -> Plugin:
    if name not in PLUGINS:
        raise Failure(f"There is no plugin {name!r}. {suggest(name, PLUGINS)}")
    return PLUGINS[name]


def custom_names(config: Mapping[str, Any]) -> list[str]:
    if not os.path.isdir(folder := config["plugins_dir"]):  # Every run looks, and most people have none.
        return []
    return sorted(path.parent.name for path in Path(folder).glob("*/plugin.json"))


def granted_modules(grants: Mapping[str, Config]) -> Modules:
    modules: dict[str, Mapping[str, Tool[..., Any]]] = {}
    for name, grant in grants.items():
        modules |= (
            {name: _FUNCTIONS[name]} if name in PLUGINS else import_module(_KINDS[grant["kind"]]).modules(name, grant)
        )
    return modules


def state_of(name: str, grant: Config) -> str:
    return f"{name} is on {PLUGINS[name].scope(grant) if name in PLUGINS else ''}".rstrip()
