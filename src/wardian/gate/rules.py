"""A pack's say in a call: whether the stage has the tool, then its schema, scopes, business rules and policies."""

import posixpath
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from wardian.core.checks import broken
from wardian.core.failures import EffectState, Failure
from wardian.core.options import WRITES, Effect
from wardian.core.policy import rule_on
from wardian.core.process import Capability, Level, McpAccess, Process, Review, Stage, Verdict
from wardian.core.schemas import misfit
from wardian.core.values import encode

if TYPE_CHECKING:
    from wardian.gate.context import Context, Output
    from wardian.gate.tool import Tool

RUNS_CODE = ("execute_javascript", "execute_bash")
"""Each thing that their code does is judged by itself. What any other tool does is covered by its own verdict."""
KEPT_VERDICTS = 100
_LEVELS: dict[Effect, Level] = {"read": "read", "checkable": "write"}


@dataclass(frozen=True)
class Clearance:
    """A call that may go ahead, after any `review`. `scope` is what guards read of it."""

    capability: Capability
    review: Review | None
    scope: dict[str, Any]


def judge(ctx: "Context", process: Process, tool: "Tool[..., Any]", arguments: dict[str, Any]) -> Clearance | None:
    """None if the pack has no say. It depends on the log alone, so catching up and replay come to the same verdict."""
    stage, outer = ctx.state.stage, ctx.within and ctx.within.capability
    if stage is None:
        return None
    capability = process.tools.get(tool.name) if not (tool.camel and "." in ctx.address) else None
    if capability:
        if tool.name not in stage.tools:
            raise _refusal(ctx, capability.id, "the stage", f"it allows {', '.join(stage.tools) or 'no tools'}")
    elif outer and outer.id not in RUNS_CODE:
        above = {"none": tool.effect in WRITES or bool(tool.plugin), "read": tool.effect in WRITES}
        if above.get(outer.level) and not outer.server:
            raise _refusal(ctx, outer.id, "the pack", f"its level is {outer.level}, and it called {tool.name}")
        return None
    elif not (capability := _of_host(ctx, stage, tool)):
        return None

    values = tool.check(arguments)
    if problem := misfit(capability.input_schema, arguments):
        raise Failure(f"Invalid arguments: {problem}.")
    if stage.scopes is not None and "*" not in stage.scopes:
        for missing in (name for name in capability.scopes if name not in stage.scopes):
            raise _refusal(ctx, capability.id, "the stage", f"it lacks the permission scope {missing}")
    _keep_to_the_stage(ctx, stage, tool.name, arguments)
    flow = ctx.run.flow
    assert flow
    if capability.implied:
        return Clearance(capability, None, {})
    scopes = (*capability.scopes, tool.plugin) if tool.plugin else capability.scopes
    call = {"id": capability.id, "level": capability.level, "scopes": scopes, "stage": flow.stage, "risk": process.risk}
    scope = flow.scope | {"input": _as_meant(ctx, tool, arguments, values), "task": flow.input, "call": call}
    for kind in _kinds(capability):
        if fault := broken(process.before_call.get(kind, ()), scope):
            raise _refusal(
                ctx,
                capability.id,
                fault[0].name[0].lower() + fault[0].name[1:],
                fault[1].removeprefix(fault[0].name + " "),
            )
    policies = stage.policies + stage.memory_policies if "memory" in _kinds(capability) else stage.policies
    verdict = rule_on(process, policies, scope)
    if verdict.effect == "deny":
        raise _refusal(ctx, capability.id, verdict.by, f"its level is {capability.level}")
    _note(ctx, verdict)
    asked = Review(f"Call {capability.id}? The pack asks, by {verdict.by}.") if verdict.effect != "allow" else None
    return Clearance(capability, capability.review or asked, scope)


def check_result(process: Process, clearance: Clearance, tool: "Tool[..., Any]", output: "Output") -> None:
    capability = clearance.capability
    if capability.implied:
        return
    checks = [check for kind in _kinds(capability) for check in process.after_call.get(kind, ())]
    problem = ""
    if capability.max_output_bytes and len(output.data) > capability.max_output_bytes:
        problem = f"it is over {capability.max_output_bytes} bytes"
    elif (capability.output_schema or checks) and not (problem := misfit(capability.output_schema, output.value)):
        problem = (broken(checks, clearance.scope | {"output": output.value}) or ("", ""))[1]
    if problem:
        effect: EffectState = "committed" if tool.effect in WRITES else "none"
        raise Failure(f"TOOL_OUTPUT_INVALID: the result of {capability.id} is refused: {problem}", effect=effect)


def _kinds(capability: Capability) -> tuple[str, ...]:
    return ("tool", "memory") if capability.id.startswith(("memory_", "memory.")) else ("tool",)


def _note(ctx: "Context", verdict: Verdict) -> None:
    if len(ctx.frame.verdicts) < KEPT_VERDICTS:
        ctx.frame.verdicts[verdict] = None


def _refusal(ctx: "Context", tool: str, by: str, why: str) -> Failure:
    _note(ctx, Verdict(tool, "deny", by))
    return Failure(f"TOOL_POLICY_DENIED: {tool} is denied by {by}: {why}.")


def _of_host(ctx: "Context", stage: Stage, tool: "Tool[..., Any]") -> Capability | None:
    """A plugin's function is `PLUGIN.NAME`, and needs its plugin's name as a scope."""
    plugin = tool.plugin or tool.name.rpartition(".")[0]
    if tool.effect == "composite" or not (plugin or tool.effect in WRITES):
        return None  # It has no effect of its own, or it is the runtime's: a timer, a seed.
    if (remote := getattr(tool, "remote", None)) and not McpAccess.permit(stage.servers.get(plugin, ()), remote):
        raise _refusal(ctx, tool.name, "the stage", "none of its MCP profiles allows that")
    name = f"{plugin}.{tool.name}" if tool.plugin else tool.name
    return Capability(name, _LEVELS.get(tool.effect, "external_effect"), "", "", scopes=(plugin or name,))


def _keep_to_the_stage(ctx: "Context", stage: Stage, name: str, arguments: dict[str, Any]) -> None:
    if name in ("manage_mcp", "mcp_server_info", "mcp_tool_info") and arguments["name"] not in stage.servers:
        raise _refusal(ctx, name, "the stage", f"its MCP servers are {', '.join(stage.servers) or 'none'}")


def _as_meant(ctx: "Context", tool: "Tool[..., Any]", arguments: dict[str, Any], values: dict[str, Any]) -> Any:
    """With defaults filled in and paths made plain, so that no other spelling of a call slips past a rule."""
    if not tool.camel:
        return msgspec.json.decode(encode(tool.shown(values)))
    if tool.plugin not in ("fs-read", "fs-write"):
        return arguments
    base = ctx.state.holdings.usable.get(tool.plugin, {}).get("baseDir", "/")
    paths = {key: value for key, value in arguments.items() if key in ("path", "from", "to") and isinstance(value, str)}
    return arguments | {key: posixpath.relpath(posixpath.join(base, path), base) for key, path in paths.items()}
