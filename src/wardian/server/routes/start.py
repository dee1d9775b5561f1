"""POST /runtime/runs: starting a run of any kind."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import Field

from wardian.runtime.settings import SETTINGS
from wardian.server.http import Body, Id, Line, Refusal, ok
from wardian.server.routes.chat import Effort
from wardian.server.routes.files import with_files
from wardian.server.routes.memories import MemoryScope
from wardian.server.routes.workflows import agent_for
from wardian.server.routing import Who, routes
from wardian.server.specs import Count

router = routes("chat", "/runtime")
Amount = Annotated[float, Field(ge=0, le=1e12)] | None
Part = Literal[
    "task", "workflow", "mcp_profile", "tool_profile", "reasoning_profile", "context_profile", "memory_profile",
    "session_profile",
]  # fmt: skip
_GOES_WITH = {
    "event": ["code"], "arguments": ["tool"], "choose": ["pack"], "attachments": ["prompt", "pack", "code"],
    "skills": ["prompt", "pack"], "metadata": ["prompt", "pack"],
}  # fmt: skip


class Terms(Body):
    """The settings that a caller may choose."""

    model: Line | None = None
    reasoning_effort: Effort | None = None
    no_cache: bool = False
    memory_scope: MemoryScope | None = None
    auto_approve: bool = False
    confirm_writes: bool = False
    max_steps: Count = None
    max_tokens: Count = None
    max_cost: Amount = None
    max_time: Amount = None


class Task(Body):
    prompt: str = Field(min_length=1, description="With code or a tool, only the run's title.")
    session_id: Id | None = None
    attachments: list[str] = Field([], max_length=100, description="Paths that were uploaded to the session.")
    skills: list[Line] = Field([], max_length=20)
    code: str | None = None
    event: Any = None
    tool: Line | None = None
    arguments: dict[str, Any] = Field({})
    pack: Line | dict[str, Any] | None = Field(None, description="A served pack's id, or a whole one.")
    choose: dict[Part, Line] = Field({})
    metadata: dict[str, Any] = Field({})
    terms: Terms = Terms()


@router.post("/runs", status_code=202)
async def start(body: Task, caller: Who) -> Response:
    """A request, a pack's task, a handler or one tool. All but a request need the permission of their area too."""
    session = body.session_id and await caller.session(body.session_id, new=True)
    if sum(each is not None for each in (body.code, body.tool, body.pack)) > 1:
        raise Refusal(400, "Give only one of code, tool and pack.")
    kind = "code" if body.code is not None else "tool" if body.tool else "pack" if body.pack is not None else "prompt"
    for key, kinds in _GOES_WITH.items():
        if getattr(body, key) and kind not in kinds:
            raise Refusal(400, f"A {kind} run takes no {key}. Leave that out.")
    if kind in ("code", "tool"):
        caller.need("tools:write")
    terms = body.terms.model_dump(exclude_defaults=True)
    terms["model"] = caller.model(body.terms.model)
    for name, value in terms.items():
        if name.startswith("max_") and (most := caller.runs.settings[name]) is not None and value > most:
            raise Refusal(403, f"This server allows {SETTINGS[name].flag} up to {most}.")
    prompt, attach = await with_files(caller, session, body.prompt, body.attachments, pack=body.pack is not None)
    async with caller.starting(**terms) as runs:
        if body.pack is not None:
            choose = dict[str, str](body.choose.items())
            runs = replace(runs, app=await agent_for(caller, runs.app, body.pack, None, **choose))
        if body.code is not None:
            posted = await runs.execute(body.code, body.event, body.prompt, session, caller.key, attach=attach)
        elif body.tool:
            posted = await runs.call(body.tool, body.arguments, body.prompt, session, caller.key)
        else:
            posted = await runs.start(
                prompt, session, caller.key, attach=attach, skills=body.skills, metadata=body.metadata
            )
    caller.touched = posted.session_id
    return ok({"runId": posted.run_id, "sessionId": posted.session_id}, 202)
