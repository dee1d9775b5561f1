"""A model writes JavaScript, a sandbox runs it, and every effect passes one gate into one log."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wardian.core.failures import Failure, StoreError, UsageError, WardianError
    from wardian.core.recovery import Retry
    from wardian.core.result import Result
    from wardian.gate.context import Context
    from wardian.gate.tool import tool
    from wardian.runtime.python.agent import Agent
    from wardian.runtime.updates import Update

__all__ = [
    "Agent",
    "Context",
    "Failure",
    "Result",
    "Retry",
    "StoreError",
    "Update",
    "UsageError",
    "WardianError",
    "tool",
]

_HOMES = {
    "Agent": "runtime.python.agent",
    "Context": "gate.context",
    "Result": "core.result",
    "Retry": "core.recovery",
    "Update": "runtime.updates",
    "tool": "gate.tool",
}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `wardian --help` and the child processes load none of it."""
    if name not in __all__:
        raise AttributeError(f"module 'wardian' has no attribute {name!r}")
    return getattr(import_module(f"wardian.{_HOMES.get(name, 'core.failures')}"), name)
