"""An agent's code, which a log cannot hold: its tools, its output type, and any model that is a Python object."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from wardian.core.events import RunKind
from wardian.core.failures import UsageError
from wardian.core.options import AgentSpec, Options
from wardian.core.result import Result
from wardian.core.values import convert, schema_of
from wardian.core.workflow.checks import broken, parsed, unfenced
from wardian.gate.tool import Tool
from wardian.models.model import Model
from wardian.models.providers import PREFIXES
from wardian.plugins.http_tools import http_tools
from wardian.tools.catalog import BUILT_IN

Notify = Callable[[str, Result], Any]


@dataclass(frozen=True)
class App:
    spec: AgentSpec
    tools: dict[str, Tool[..., Any]]
    output: Any = None
    models: tuple[Model, ...] = ()
    notify: Notify | None = None

    @classmethod
    def of(
        cls,
        name: str | None,
        instructions: str,
        tools: Iterable[Tool[..., Any]],
        output: Any,
        models: tuple[Model, ...],
        notify: Notify | None,
        config: Mapping[str, Any],
    ) -> "App":
        """The HTTP tools in `config` join the agent's own, and have no part in its name."""
        named: dict[str, Tool[..., Any]] = {}
        declared = {tool.name: tool for tool in http_tools(config)}
        for tool in *tools, *declared.values():
            if not isinstance(tool, Tool):
                raise UsageError(f"{getattr(tool, '__name__', tool)} is not a tool. Decorate it with @tool.")
            if tool.name in named or tool.name in BUILT_IN or tool.name == "use_tool":
                raise UsageError(f"There is a tool called {tool.name} already. Use @tool(name=…).")
            named[tool.name] = tool
        named = dict(sorted(named.items()))
        output = None if output is str else output
        try:
            schema = None if output is None else schema_of(output) or None
        except TypeError as error:
            raise UsageError(f"The output type has no JSON form: {error}") from error
        contracts = tuple(tool.contract for tool in named.values())
        name = name or "-".join(["agent", *(own for own in named if own not in declared)])
        spec = AgentSpec(name, instructions, contracts, schema, bool(notify))
        return cls(spec, named, output, models, notify)

    def has_model(self, name: str) -> bool:
        """A stored name with no provider is a Python object's. Its conversation must not go to a provider instead."""
        return name.partition(":")[0] in PREFIXES or name in [model.name for model in self.models]

    def can_advance(self, kind: RunKind, agent: AgentSpec, options: Options) -> bool:
        models = filter(None, (options.model, options.fallback_model)) if kind == "prompt" else ()
        return kind == "undo" or (self.spec.can_advance(agent) and all(map(self.has_model, models)))

    def admit(self, prompt: str, metadata: Mapping[str, Any], needs_model: bool) -> None:
        """A pack's input is checked before anything is stored."""
        if not (process := self.spec.process):
            return
        if not needs_model:
            raise UsageError(f"This agent follows the pack {process.pack}, so it runs nothing but its workflow.")
        scope = {"input": parsed(prompt), "variables": {}, "metadata": process.metadata | dict(metadata)}
        if fault := broken(process.admission, scope):
            raise UsageError(f"The pack {process.pack} refuses that. {fault[1]}")

    def parse(self, answer: str) -> Any:
        """Raises `msgspec.MsgspecError`."""
        return convert(msgspec.json.decode(unfenced(answer)), self.output)
