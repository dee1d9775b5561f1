"""A pack's say in a call: whether the stage has the tool, then its schema, scopes, business rules and policies."""

import posixpath
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from wardian.core.failures import EffectState, Failure
from wardian.core.options import WRITES, Effect
from wardian.core.schemas import misfit
from wardian.core.values import encode
from wardian.core.workflow.checks import broken
from wardian.core.workflow.policy import kinds_of, review_for, ruling, scope_of
from wardian.core.workflow.process import Capability, Level, McpAccess, Process, Review, Stage, Verdict, skill_folder
from wardian.gate import folders

if TYPE_CHECKING:
    from wardian.gate.context import Context, Output
    from wardian.gate.tool import Tool

OPEN_ENDED = ("execute_javascript", "execute_bash", "read_output")
"""Each thing that they do is judged by itself. What any other tool does is covered by its own verdict."""
KEPT_VERDICTS = 100
SCHEMA_INVALID = "TOOL_SCHEMA_INVALID"
_FILES = ("fs-read", "fs-write")
_SCALARS = (int, float, bool)
_LEVELS: dict[Effect, Level] = {"read": "read", "checkable": "write"}


@dataclass(frozen=True)
class Clearance:
    """A call that may go ahead, after any `review`. `scope` is what guards read of it."""

    capability: Capability
    review: Review | None
    scope: dict[str, Any]
    verdict: Verdict | None = None


def judge(ctx: "Context", process: Process, tool: "Tool[..., Any]", arguments: dict[str, Any]) -> Clearance | None:
    """None if the pack has no say. It depends on the log alone, so catching up and replay come to the same verdict."""
    stage = ctx.state.stage
    if stage is None:
        return None
    _keep_to_the_stage(ctx, stage, tool, arguments)
    if not (capability := _capability(ctx, process, stage, tool)):
        return None
    values = tool.check(arguments)
    meant = _as_meant(ctx, tool, arguments, values)
    if problem := _misfit(capability.input_schema, arguments, meant):
        raise Failure(f"{SCHEMA_INVALID}: {problem}.")
    if stage.scopes is not None and "*" not in stage.scopes:
        for missing in (name for name in capability.scopes if name not in stage.scopes):
            raise _refusal(ctx, capability.id, "the stage", f"it lacks the permission scope {missing}")
    if capability.implied:
        return Clearance(capability, None, {})

    scope = _scope(ctx, capability, tool.plugin or capability.server, meant)
    # A rename changes two files, and a rule about `path` is about both.
    renames = tool.plugin == "fs-write" and "to" in meant
    scopes = [scope, scope | {"input": meant | {"path": meant["to"]}}] if renames else [scope]
    verdict, why = ruling(process, capability, *scopes)
    if verdict.effect == "deny":
        raise _refusal(ctx, capability.id, verdict.by, why)
    _note(ctx, verdict)
    asked = review_for(process, verdict, f"Call {capability.id}?")
    return Clearance(capability, capability.review or asked, scope, verdict)


def completed(ctx: "Context") -> None:
    """The call has its result, which is what a `tool_trace` evaluation counts."""
    if ctx.cleared and (verdict := ctx.cleared.verdict) and verdict in ctx.frame.verdicts:
        ctx.frame.verdicts[verdict] += 1


def _capability(ctx: "Context", process: Process, stage: Stage, tool: "Tool[..., Any]") -> Capability | None:
    outer = ctx.within and ctx.within.capability
    if not (tool.camel and "." in ctx.address) and (capability := process.tools.get(tool.name)):
        if tool.name not in stage.tools:
            raise _refusal(ctx, capability.id, "the stage", f"it allows {', '.join(stage.tools) or 'no tools'}")
        return capability
    if not outer or (any(outer is process.tools.get(name) for name in OPEN_ENDED) and not outer.implied):
        provided_for = stage.policies or stage.scopes is not None
        if provided_for or not (outer and outer.level in ("none", "read") and tool.effect in WRITES):
            return _of_host(ctx, stage, tool)
    above = {"none": tool.effect in WRITES or bool(tool.plugin), "read": tool.effect in WRITES}
    if above.get(outer.level) and not outer.server:
        raise _refusal(ctx, outer.id, "the pack", f"its level is {outer.level}, so it cannot call {tool.name}")
    return None


def _misfit(schema: str, arguments: dict[str, Any], meant: dict[str, Any]) -> str:
    """A tool fills in its defaults and takes "5" for 5, and the schema's limits are on those too."""
    if problem := misfit(schema, arguments):
        return problem
    changed = {k: v for k, v in meant.items() if k not in arguments or (type(arguments[k]) is str) > (type(v) is str)}
    described = msgspec.json.decode(schema).get("properties", ()) if changed and schema else ()
    changed = {key: value for key, value in changed.items() if key in described}
    return misfit(schema, arguments | changed) if changed else ""


def _scope(ctx: "Context", capability: Capability, provider: str, arguments: dict[str, Any]) -> dict[str, Any]:
    process, flow = ctx.state.agent.process, ctx.run.flow
    assert process
    assert flow
    return scope_of(process, flow, capability, arguments, provider)


def _detour(ctx: "Context", capability: Capability, scope: dict[str, Any], key: str, place: str) -> None:
    """The log does not show where a link or a redirect leads. So this is part of the effect, and fails as that does."""
    assert ctx.state.agent.process
    verdict = ruling(ctx.state.agent.process, capability, scope | {"input": scope["input"] | {key: place}})[0]
    if verdict.effect != "allow":
        remedy = "which is denied" if verdict.effect == "deny" else "so ask for that. It needs a review,"
        raise Failure(f"TOOL_POLICY_DENIED: {scope['input'][key]} leads to {place}, {remedy} by {verdict.by}.")


async def check_links(ctx: "Context", tool: "Tool[..., Any]", values: dict[str, Any]) -> None:
    """Just before a file is read or changed."""
    clearance = ctx.cleared or ctx.within
    if not (clearance and tool.plugin in _FILES and "path" in clearance.scope.get("input", ())):
        return
    root = ctx.state.holdings.usable[tool.plugin].get("baseDir", "")
    for path in (values[key] for key in ("path", "to") if root and key in values):
        try:
            place = (await folders.resolve(ctx, root, path)).removeprefix(root).lstrip("/") or "."
        except Failure:  # It is an attached file, or the call is about to say why it is out of reach.
            continue
        if place != _plain_path(ctx, tool.plugin, path):
            _detour(ctx, clearance.capability, clearance.scope, "path", place)


def check_redirect(ctx: "Context", origin: str, method: str, address: str, headers: dict[str, str]) -> None:
    """Just before `host:fetch` follows one. The request that it makes is a read."""
    if ctx.state.stage:
        capability = Capability("fetch.fetch", "read", "", "", scopes=("fetch",))
        arguments = {"address": _plain_address(origin), "method": method, "headers": headers, "follow": True}
        _detour(ctx, capability, _scope(ctx, capability, "", arguments), "address", _plain_address(address))


def check_result(process: Process, clearance: Clearance, tool: "Tool[..., Any]", output: "Output") -> None:
    capability = clearance.capability
    if capability.implied:
        return
    checks = [check for kind in kinds_of(capability) for check in process.after_call.get(kind, ())]
    problem = ""
    if capability.max_output_bytes and len(output.data) > capability.max_output_bytes:
        problem = f"it is over {capability.max_output_bytes} bytes"
    elif (capability.output_schema or checks) and not (problem := misfit(capability.output_schema, output.value)):
        problem = (broken(checks, clearance.scope | {"output": output.value}) or ("", ""))[1]
    if problem:
        effect: EffectState = "committed" if tool.effect in WRITES else "none"
        raise Failure(f"TOOL_OUTPUT_INVALID: the result of {capability.id} is refused: {problem}", effect=effect)


def _note(ctx: "Context", verdict: Verdict) -> None:
    if len(ctx.frame.verdicts) < KEPT_VERDICTS:
        ctx.frame.verdicts.setdefault(verdict, 0)


def _refusal(ctx: "Context", tool: str, by: str, why: str) -> Failure:
    _note(ctx, Verdict(tool, "deny", by))
    return Failure(f"TOOL_POLICY_DENIED: {tool} is denied by {by}: {why}.")


def _of_host(ctx: "Context", stage: Stage, tool: "Tool[..., Any]") -> Capability | None:
    """A plugin's function is `PLUGIN.NAME`, and needs its plugin's name as a scope."""
    plugin = tool.plugin or tool.name.rpartition(".")[0]
    if tool.effect == "composite" or not (plugin or tool.effect in WRITES):
        return None  # It has no effect of its own, or it is the runtime's: a timer, a seed.
    if remote := getattr(tool, "remote", None):
        accesses = stage.servers.get(plugin, ())
        if not McpAccess.permit(accesses, remote):
            raise _refusal(ctx, tool.name, "the stage", "none of its MCP profiles allows that")
        if remote in accesses[0].declared:
            raise _refusal(ctx, tool.name, "the pack", "it is one of the pack's tools, so code has it in host:tools")
    name = f"{plugin}.{tool.name}" if tool.plugin else tool.name
    return Capability(name, _LEVELS.get(tool.effect, "external_effect"), "", "", scopes=(plugin or name,))


def _keep_to_the_stage(ctx: "Context", stage: Stage, tool: "Tool[..., Any]", arguments: dict[str, Any]) -> None:
    if tool.name in ("manage_mcp", "mcp_server_info", "mcp_tool_info") and "." not in ctx.address:
        if tool.name in stage.tools and tool.check(arguments)["name"] not in stage.servers:
            raise _refusal(ctx, tool.name, "the stage", f"its MCP servers are {', '.join(stage.servers) or 'none'}")
    elif tool.camel and tool.name == "readSkillFile":
        attached = [title.removeprefix("Skill ") for title in stage.guides if title.startswith("Skill ")]
        skills = [*map(skill_folder, (*attached, *stage.skills))]
        if tool.check(arguments)["skill"] not in skills:
            raise _refusal(ctx, tool.name, "the stage", f"its skills are {', '.join(skills) or 'none'}")


def _as_meant(ctx: "Context", tool: "Tool[..., Any]", arguments: dict[str, Any], values: dict[str, Any]) -> Any:
    """With defaults filled in and places made plain, so that no other spelling of a call slips past a rule."""
    if not tool.camel:
        return msgspec.json.decode(encode(tool.shown(values)))
    meant = arguments | {key: value for key, value in values.items() if key in arguments and type(value) in _SCALARS}
    if tool.plugin in _FILES:
        return meant | {key: _plain_path(ctx, tool.plugin, meant[key]) for key in ("path", "to") if key in meant}
    return meant | {"address": _plain_address(meant["address"])} if tool.plugin == "fetch" else meant


def _plain_path(ctx: "Context", plugin: str, path: str) -> str:
    base = ctx.state.holdings.usable.get(plugin, {}).get("baseDir") or ctx.state.options.cwd
    return posixpath.relpath(posixpath.join("/", base, path), posixpath.join("/", base))


def _plain_address(address: str) -> str:
    from yarl import URL

    try:
        url = URL(address.strip())
        return str(url.origin().with_host((url.host or "").rstrip("."))) + url.raw_path_qs
    except ValueError:  # It will not be sent.
        return address
