"""The tools of a run that follows a pack. They derive from its stored process, so any process can carry it on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec

from wardian.core.failures import Failure, suggest
from wardian.core.messages import ToolSpec
from wardian.core.options import AgentSpec
from wardian.core.recovery import Retry
from wardian.core.workflow.process import Capability, Process
from wardian.gate.context import Context
from wardian.gate.declared import Declared
from wardian.gate.tool import Tool, builtin
from wardian.plugins.mcp.config import slug
from wardian.plugins.mcp.functions import Function, Grant, functions_of
from wardian.tools.catalog import use_tool
from wardian.tools.mcp import granted

Tools = dict[str, Tool[..., Any]]


@builtin("composite")
async def skill(ctx: Context, name: str) -> str:
    """Load a skill's guidance."""
    process, stage = ctx.state.agent.process, ctx.state.stage
    assert process
    if not stage or name not in stage.skills:
        raise Failure(f"This stage has no skill {name!r} to load. {suggest(name, stage.skills if stage else ())}")
    return process.guides[f"Skill {name}"]


@builtin("composite")
async def connect_servers(ctx: Context) -> None:
    """The first thing that a run does, so that a tool that is missing costs no model call."""
    process = ctx.state.agent.process
    assert process
    for server in sorted({tool.server for tool in process.tools.values()} - {""}):
        grant = await granted(ctx, server)
        for tool in process.tools.values():
            if tool.server == server:
                _function(grant, tool)


def _function(grant: Grant, tool: Capability) -> Function:
    known = {function.remote: function for function in functions_of(grant).values()}
    if tool.remote not in known:
        raise Failure(
            f"The tool {tool.id} is unbound: {tool.server} has no {tool.remote}. {suggest(tool.remote, known)}"
        )
    if tool.remote_hash and tool.remote_hash != (found := grant["hashes"].get(tool.remote)):
        raise Failure(f"The tool {tool.id} now has the capabilityHash {found}. Review it, then put that in the pack.")
    return known[tool.remote]


def _remote(name: str, tool: Capability) -> Tool[..., Any]:
    async def call(ctx: Context, arguments: dict[str, Any]) -> Any:
        if not (grant := ctx.state.holdings.plugins.get(f"mcp-{slug(tool.server)}")):
            raise Failure(f"The MCP server {tool.server} is not connected.")
        function = _limited(_function(grant, tool), tool)
        if ctx.review:  # A person has just approved this very call.
            function = replace(function, approval=False)
        return (await ctx.call(function, **arguments))["data"]

    schema = msgspec.json.decode(tool.input_schema or "{}")
    return Declared(call, name, "composite", description=tool.description, schema=schema)


def _limited(tool: Tool[..., Any], by: Capability) -> Tool[..., Any]:
    if by.timeout:
        tool = replace(tool, timeout=by.timeout / 1000)
    if by.attempts or by.on_timeout == "human_review":
        retry = Retry(1, tool.retry.on, exhausted="human_review" if by.on_timeout == "human_review" else "fail")
        if policy := by.attempts:
            retry = msgspec.structs.replace(
                retry,
                attempts=policy.most,
                backoff=policy.backoff / 1000,
                max_backoff=policy.max_backoff / 1000,
                max_elapsed=(policy.max_elapsed or retry.max_elapsed * 1000) / 1000,
                circuit_after=max(policy.most, retry.circuit_after),
                timeouts=by.on_timeout == "retry" or "TOOL_TIMEOUT" in policy.codes,
                errors="none" if "TOOL_TIMEOUT" in policy.codes else "passing",
            )
            if "TOOL_EXECUTION_FAILED" in policy.codes:  # A write that raises is then reconciled before it is repeated.
                retry = msgspec.structs.replace(retry, errors="all", on=(Exception,))
        tool = replace(tool, retry=retry)
    return tool


def bound(process: Process, own: Mapping[str, Tool[..., Any]], built_in: Tools) -> tuple[Tools, Tools]:
    """The pack's tools that code can call too, and all of them."""
    callable_by_code = {name: _remote(name, tool) for name, tool in process.tools.items() if tool.server}
    callable_by_code |= {name: _limited(own[name], tool) for name, tool in process.tools.items() if name in own}
    ours = built_in | {"skill": skill}
    rest = {name: _limited(ours[name], tool) for name, tool in process.tools.items() if name in ours}
    return callable_by_code, rest | callable_by_code | {connect_servers.name: connect_servers}


def listed(agent: AgentSpec, built_in: Tools) -> tuple[ToolSpec, ...]:
    """Those of every stage, since a list that changed would spoil the provider's cache of the prompt."""
    process, tools, specs = agent.process, built_in | {"skill": skill}, []
    assert process
    contracts = {contract.name: contract.parameters for contract in agent.tools}
    for name, tool in process.tools.items():
        if tool.listed and name in tools:
            spec = tools[name].spec
            specs.append(ToolSpec(name, f"{spec.description} {tool.description}".strip(), spec.parameters))
        elif tool.listed:
            schema = {"type": "object"} | msgspec.json.decode(tool.input_schema or "{}")
            specs.append(
                ToolSpec(name, tool.description, schema if "properties" in schema else contracts.get(name, schema))
            )
    if not all(tool.listed for tool in process.tools.values()):
        specs.append(use_tool("Call a tool that a stage describes."))
    return tuple(specs)
