"""/tools: one tool with no model. Each invocation is a run, and its id is the run's."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import Path, Response
from pydantic import Field

from wardian.core import events as ev
from wardian.core.failures import Failure, suggest
from wardian.core.messages import ToolCall
from wardian.gate.tool import Tool
from wardian.runtime.toolbox import callable_tools, tool_view
from wardian.server.callers import Caller
from wardian.server.decisions import decide
from wardian.server.http import Body, Id, Line, Refusal, RunId, ok
from wardian.server.routing import Who, routes
from wardian.server.tool_errors import ToolRefusal, error_of
from wardian.server.views import View, run_view
from wardian.store.store import RunInfo
from wardian.tools.catalog import BUILT_IN
from wardian.tools.mcp import call_mcp

router = routes("tools")


async def _offered(caller: Caller) -> dict[str, Tool[..., Any]]:
    return callable_tools(await caller.agent())


async def _find(caller: Caller, name: str) -> Tool[..., Any]:
    tools = await _offered(caller)
    if tool := tools.get(name.replace(".", "_")):
        return tool
    raise ToolRefusal("TOOL_NOT_FOUND", f"There is no tool {name!r}. {suggest(name, tools)}")


@router.get("/tools")
async def list_tools(caller: Who) -> Response:
    """Those of MCP servers are at /mcp/capabilities."""
    return ok([*map(tool_view, (await _offered(caller)).values())])


@router.get("/tools/{name}")
async def get_tool(name: Annotated[Id, Path()], caller: Who) -> Response:
    return ok(tool_view(await _find(caller, name)))


async def _invocation(caller: Caller, info: RunInfo) -> View:
    if info.kind != "exec":
        raise Refusal(404, f"Run {info.id} is not a tool's invocation.", "TOOL_INVOCATION_NOT_FOUND")
    call, value, asked, denied = ToolCall("", ""), dict[str, Any](), "", False
    async for stored in caller.store.run_events(info):
        match stored.event:
            case ev.RunStarted(calls=[*_, call]):
                pass
            case ev.WaitOpened(wait):
                asked = wait.kind
            case ev.WaitResolved(decision=decision):
                denied = (asked, decision) == ("approval", "deny")
            case ev.RunFinished("completed", output):
                value = msgspec.json.decode(output)
    run, name = await run_view(caller.store, info), call.name
    if name == call_mcp.name:
        name = "{server}.{name}".format_map(msgspec.json.decode(call.arguments))
    status = "denied" if denied and run["status"] == "failed" else run["status"]
    status = "conflict" if run["quarantined"] else "human_review_required" if status == "waiting_human" else status
    error, pending = None, run["pending"] or {}
    if status in ("failed", "denied", "cancelled", "conflict", "human_review_required"):
        journal = await caller.store.journal(info.session, info.first_call, info.last_call)
        message = pending.get("message") or run["error"] or "The call failed."
        error = error_of(pending.get("kind") or status, message, journal)
    return {
        "id": info.id, "toolId": name, "runId": info.id, "status": status, "error": error,
        "output": (value or None) if name in BUILT_IN else value.get("result", value or None),
        **{key: run[key] for key in ("sessionId", "files", "pending", "createdAt", "completedAt")},
    }  # fmt: skip


async def invoke(caller: Caller, tool: str, arguments: dict[str, Any], title: str, session: str | None) -> Response:
    session = session and await caller.session(session, new=True)
    async with caller.starting() as runs:
        posted = await runs.call(tool, arguments, title, session, caller.key)
    caller.touched = posted.session_id
    info = await caller.server.live.rest(posted.session_id, posted.run_id)
    view, ids = await _invocation(caller, info), {"runId": info.id, "invocationId": info.id, "sessionId": info.session}
    if view["status"] == "completed":
        return ok(view["output"], 200, **ids)
    if not info.finished:
        return ok(view, 202, **ids)
    raise ToolRefusal(**view["error"], ids=ids)


class Execute(Body):
    name: Line = Field(description="A tool, or SERVER.TOOL for one of an MCP server.")
    params: dict[str, Any] = Field({})
    session_id: Id | None = None


@router.post("/tools/execute")
async def execute(body: Execute, caller: Who) -> Response:
    """`data` is the tool's result. With 202 it is the invocation, which has to wait."""
    for server in caller.runs.settings.chosen.get("mcp_servers", {}):
        if body.name.startswith(f"{server}.") and body.name.replace(".", "_") not in await _offered(caller):
            arguments = {"server": server, "name": body.name[len(server) + 1 :], "arguments": body.params}
            return await invoke(caller, call_mcp.name, arguments, body.name, body.session_id)
    tool = await _find(caller, body.name)
    try:
        tool.check(body.params)
    except Failure as failure:
        raise ToolRefusal("TOOL_SCHEMA_INVALID", str(failure)) from None
    return await invoke(caller, tool.name, body.params, body.name, body.session_id)


@router.get("/tool-invocations/{runId}")
async def get_invocation(run: RunId, caller: Who) -> Response:
    return ok(await _invocation(caller, await caller.run(run)))


async def _at_rest(caller: Caller, info: RunInfo) -> Response:
    return ok(await _invocation(caller, await caller.server.live.rest(info.session, info.id)))


@router.post("/tool-invocations/{runId}/cancel")
async def cancel_invocation(run: RunId, caller: Who) -> Response:
    await _invocation(caller, info := await caller.run(run))
    await caller.runs.cancel(info.id)
    return await _at_rest(caller, info)


class Reason(Body):
    reason: str = Field(default="", max_length=10_000)
    subject_hash: Id | None = Field(default=None, description="That of the `pending` which was shown.")


async def _settle(caller: Caller, run: str, decision: Literal["once", "deny"], body: Reason | None) -> Response:
    if not (caller.may("admin") or caller.may("chat:write")):
        raise Refusal(403, "A key that only calls tools cannot decide on them. It needs admin or chat:write.")
    await _invocation(caller, info := await caller.run(run))
    body = body or Reason()
    await decide(caller, run, decision, body.reason, subject=body.subject_hash)
    return await _at_rest(caller, info)


@router.post("/tool-approvals/{runId}/approve")
async def approve(run: RunId, caller: Who, body: Reason | None = None) -> Response:
    """For this call alone. Answers when it has finished, or has to wait again."""
    return await _settle(caller, run, "once", body)


@router.post("/tool-approvals/{runId}/reject")
async def reject(run: RunId, caller: Who, body: Reason | None = None) -> Response:
    return await _settle(caller, run, "deny", body)
