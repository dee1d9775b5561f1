"""A run as one script that needs no model: the calls that succeeded, in order."""

import json
from typing import Any

import msgspec

from wardian.core import events as ev
from wardian.core.failures import Failure, UsageError
from wardian.core.fold import apply
from wardian.core.messages import ToolCall
from wardian.core.state import State
from wardian.gate.calls import unwrap
from wardian.runtime.runs import Runs
from wardian.runtime.script import enable_line
from wardian.sandbox.link import inline
from wardian.tools.catalog import SCRIPTABLE
from wardian.tools.limits import arguments_for


def _literal(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return f"JSON.parse({json.dumps(text)})" if '"__proto__"' in text else text


def _comment(text: str) -> str:
    return "\n".join(f"// {line}".replace("// @", "//  @").rstrip() for line in text.splitlines())


class _Script:
    def __init__(self) -> None:
        self.imports: dict[str, str] = {}
        self.functions: dict[str, str] = {}
        self.lines: list[str] = []
        self.grants: dict[str, str] = {}
        self.limits: dict[str, int] = {}
        self.fetch: dict[str, Any] = {}

    def module(self, specifier: str) -> str:
        name = "$" + "".join(c if c.isalnum() else "_" for c in specifier)
        return self.imports.setdefault(specifier, name)

    def add(self, state: State, request: ToolCall) -> None:
        name, arguments = unwrap(request.name, msgspec.json.decode(request.arguments))
        if name == "execute_javascript":
            self._handler(
                arguments.get("code") or state.holdings.handlers[arguments["handler"]], arguments.get("event")
            )
        elif name in (*SCRIPTABLE, *(contract.name for contract in state.agent.tools)):
            if name == "write_output":
                self.lines.append("// The model wrote this text itself, so it does not follow new data.")
            self.lines.append(f"result = {self.module('host:tools')}.{name}({_literal(arguments)});")
        for key, value in state.holdings.limits.items():
            self.limits[key] = max(value, self.limits.get(key, 0))
        if self.limits:
            self.grants["limits"] = enable_line("limits", arguments_for(self.limits))
        for plugin, grant in state.holdings.plugins.items():
            if plugin == "fetch":  # One grant has to serve every step.
                domains = sorted({*self.fetch.get("allowedDomains", ()), *grant["allowedDomains"]})
                grant = self.fetch = self.fetch | grant | {"allowedDomains": domains}
            if "baseDir" not in grant:  # The folder is for --base-dir to say.
                self.grants[plugin] = enable_line(plugin, grant.get("config", {}) if "kind" in grant else grant)

    def _handler(self, code: str, event: Any) -> None:
        body = inline(code, self.module)[1]
        # Not indented: that would change the text of template literals.
        step = self.functions.setdefault(body, f"$step{len(self.functions) + 1}")
        given = _literal({} if event is None else event)
        argument = (
            given if not isinstance(event, dict | None) else f"{{ ...{given}, ...event }}" if event else "{ ...event }"
        )
        self.lines.append(f"result = await (await {step}())({argument});")

    def text(self, title: str) -> str:
        imports = "".join(f'import * as {name} from "{specifier}";\n' for specifier, name in self.imports.items())
        functions = "".join(
            f"\nasync function {name}() {{\n{body.strip()}\n}}\n" for body, name in self.functions.items()
        )
        steps = "".join(f"  {line}\n" for line in self.lines)
        main = f"\nexport default async function (event) {{\n  let result = null;\n{steps}  return result;\n}}\n"
        header = "\n".join([_comment(title), *self.grants.values()])
        return f"{header}\n{imports}{functions}{main}"


async def export(runs: Runs, run: str) -> str:
    info = await runs.find(run)
    if info.kind == "undo":
        raise UsageError(f"Run {info.id} is an undo, which has no code to export.")
    state = (await runs.store.fold(info.session, before=info.first_seq))[0]
    inherited = list(state.holdings.shared)
    script = _Script()
    async for stored in runs.store.run_events(info):
        if isinstance(event := stored.event, ev.CallFinished):
            assert state.run
            if not event.failed:
                try:
                    script.add(state, state.run.call(event.call).request)
                except (ValueError, Failure) as error:
                    raise UsageError(f"Call {event.call} of run {info.id} cannot be exported: {error}") from error
            elif done := event.progress and msgspec.json.decode(event.text).get("committed", event.files[:20]):
                script.lines.append(f"// Left out: a call that failed after it had done {json.dumps(done)}.")
        apply(state, stored.event, stored.at)
    assert state.run
    usage = "Run it with `wardian exec`; --event overrides the fields of each step's event."
    title = f"{state.run.prompt[:2000]}\n\nExported from {info.id}. {usage}"
    if inherited and "ha:shared-state" in script.imports:
        title += f"\nEarlier runs had set shared state, which this script does not: {', '.join(inherited[:20])}."
    return script.text(title)
