"""A session's commands: runs that are put in line, each with its own agent, pack or process."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import AwareDatetime, Field

from wardian.core.failures import UsageError
from wardian.core.mail import Start
from wardian.packs.stages import THINKING
from wardian.runtime.app import App
from wardian.runtime.driving import inbox
from wardian.server.callers import Caller
from wardian.server.http import Body, Line, Refusal, SessionId, iso, ok
from wardian.server.prompts import instructions
from wardian.server.routes.memories import MemoryScope
from wardian.server.routes.workflows import agent_for, task_input
from wardian.server.routing import RequiredKey, Who, routes
from wardian.server.specs import AgentSpec, Count, Fsm, Json, Reference, pack_around
from wardian.server.views import View
from wardian.store.store import now_ms

router = routes("chat", "/runtime/sessions/{sessionId}/commands")
_STATUS = "(queued|claimed|applied|reused|rejected|expired|failed|dead_letter|dead_letter_resolved)"
Statuses = Annotated[str | None, Query(pattern=f"^{_STATUS}(,{_STATUS})*$", description="One, or several with commas.")]


class Said(Body):
    role: Literal["system", "user", "assistant"]
    content: str


class Budgets(Body):
    iterations: Count = None
    model_calls: Count = None
    tool_calls: Count = Field(default=None, description="Counted as replies that call tools.")
    total_tokens: Count = None


class React(Body):
    messages: list[Said] = Field(min_length=1)
    model_alias: Line | None = None
    system_prompt: str | None = None
    agent_spec: AgentSpec = AgentSpec()
    deadline_at: AwareDatetime | None = Field(None, description="The time until then becomes the run's working time.")
    budget: Budgets = Budgets()

    def prompt(self) -> str:
        turns = [said for said in self.messages if said.role != "system"]
        if not turns or turns[-1].role != "user":
            raise Refusal(400, "react.messages must end with the user's.")
        earlier = "".join(f"{said.role}: {said.content}\n\n" for said in turns[:-1])
        return (earlier and f"[Earlier]\n{earlier}[Now]\n") + turns[-1].content

    def system(self, caller: Caller) -> str:
        spec, said = self.agent_spec, (each.content for each in self.messages if each.role == "system")
        thinking = THINKING.get(spec.reasoning.thinking_mode)
        return instructions(caller, spec.prompt_refs, spec.system_instructions, thinking, self.system_prompt, *said)

    def settings(self, caller: Caller) -> Json:
        budget, spec = self.budget, self.agent_spec
        seconds = self.deadline_at.timestamp() - now_ms() / 1000 if self.deadline_at else None
        if seconds is not None and seconds <= 0:
            raise Refusal(400, "react.deadlineAt has passed.")
        rounds = (count + 1 for count in (budget.iterations, budget.tool_calls) if count)
        return {
            "model": caller.model(self.model_alias or spec.model_alias),
            "max_steps": min(filter(None, [budget.model_calls, spec.reasoning.max_steps, *rounds]), default=None),
            "max_tokens": budget.total_tokens,
            "max_time": seconds,
        }


class StartRun(Body):
    input: Any = None
    agent_id: Line | None = None
    workflow_ref: Line | Reference | None = None
    domain_pack: Json | None = None
    fsm: Fsm | None = None
    metadata: Json = Field({})
    react: React | None = None
    memory_scope: MemoryScope | None = None


def _servers(caller: Caller) -> list[str]:
    return [*caller.runs.settings.chosen.get("mcp_servers", {})]


def _workflows(pack: Json) -> list[Any]:
    """Of a pack that has not been checked yet."""
    return pack["workflows"] if isinstance(pack.get("workflows"), list) else []


async def _with_fsm(caller: Caller, app: App, fsm: Fsm, pack: Json | None) -> App:
    """In a pack, it takes the place of the pack's workflow of the same id, or else joins them."""
    workflow = fsm.as_workflow()
    if pack is None:
        pack = pack_around(workflow, app, _servers(caller))
    else:
        others = [each for each in _workflows(pack) if not (isinstance(each, dict) and each.get("id") == fsm.id)]
        pack = pack | {"workflows": [*others, workflow]}
    try:
        return await agent_for(caller, app, pack, workflow=fsm.id)
    except UsageError as error:
        raise UsageError(re.sub(rf"\S+ workflows\[{len(pack['workflows']) - 1}\]", "fsm", str(error))) from None


async def _with_process(caller: Caller, app: App, body: StartRun, spec: AgentSpec) -> App:
    served, wanted = app.spec.process, body.workflow_ref
    workflow, version = (wanted.id, wanted.version) if isinstance(wanted, Reference) else (wanted, None)
    if body.fsm:
        if body.react or workflow not in (None, body.fsm.id):
            raise Refusal(400, "An fsm is the run's workflow, so it takes neither react nor another workflowRef.")
        return await _with_fsm(caller, app, body.fsm, body.domain_pack)
    if not (served or workflow or body.domain_pack is not None):
        if spec.profiles:
            raise Refusal(400, "memoryProfileRef and contextSpecRef name a pack's profiles. Give a domainPack too.")
        staged = spec.reasoning.needs_a_stage
        return await agent_for(caller, app, spec.as_pack(app, _servers(caller))) if staged else app
    if spec.tool_refs is not None or spec.skill_refs or spec.reasoning.needs_a_stage:
        raise Refusal(400, "A pack's stages choose these: toolRefs, skillRefs, reasoning.persist and critique.")
    if body.domain_pack is not None:
        for each in (each for each in _workflows(body.domain_pack) if isinstance(each, dict)):
            if each.get("id") == workflow and version not in (None, str(each.get("version"))):
                raise Refusal(400, f"workflowRef: the pack has {workflow} at {each.get('version')}, not {version}.")
        return await agent_for(caller, app, body.domain_pack, workflow=workflow, **spec.profiles)
    if workflow and workflow != (served and served.workflow):
        return await agent_for(caller, app, workflow, version, **spec.profiles)
    if spec.profiles:
        raise Refusal(400, "This server's agent has its profiles. Leave out memoryProfileRef and contextSpecRef.")
    return app


def _prompt(body: StartRun, served: App) -> str:
    react, given = body.react, body.input
    if react and given is None:
        return react.prompt()
    if served.spec.process or body.domain_pack or body.workflow_ref or body.fsm:
        turns = [said.model_dump() for said in react.messages if said.role != "system"] if react else []
        return task_input(given, turns)
    if given is None:
        raise Refusal(400, "Give input, or react.messages.")
    text = given if isinstance(given, str) else task_input(given, [])
    return f"{react.prompt()}\n\n[Input]\n{text}" if react else text


@router.post("/start-run", status_code=202)
async def start_run(session: SessionId, body: StartRun, key: RequiredKey, caller: Who) -> Response:
    """Put a run in line. It is on disk by the answer, and starts when the session's earlier runs have finished."""
    await caller.session(session, new=True)
    react, spec = body.react, body.react.agent_spec if body.react else AgentSpec()
    system, settings = (react.system(caller), react.settings(caller)) if react else ("", {})
    async with caller.starting(body.agent_id, system, memory_scope=body.memory_scope, **settings) as runs:
        app = await _with_process(caller, runs.app, body, spec)
        prompt = _prompt(body, runs.app)
        skills, tools = ([], []) if app.spec.process else ([each.id for each in spec.skill_refs], spec.tools(app))
        runs = replace(runs, app=app, patient=True)
        posted = await runs.start(prompt, session, key, metadata=body.metadata, skills=skills, tools=tools)
    return ok(next(each for each in await _commands(caller, session) if each["runId"] == posted.run_id), 202)


async def _commands(caller: Caller, session: str) -> list[View]:
    """Letters are read first, since each becomes a run."""
    letters = await caller.store.mail.letters("session = ? AND box = 'in' AND state != 'done'", session)
    begun = await caller.store.runs("session = ?", session)
    found = {info.id: {"status": "applied", "completedAt": iso(info.started)} for info in reversed(begun)}
    for letter in sorted(letters, key=lambda letter: letter.state == "dead"):
        if isinstance(start := inbox.decode(letter.body), Start):
            status = "queued" if letter.state == "queued" else "rejected"
            found.setdefault(start.run, {"status": status, "error": letter.note})
    same = {"commandType": "start_run", "userId": caller.user, "sessionId": session}
    return [
        {"id": f"cmd_{run[4:]}", **same, "runId": run, "targetRunId": run, "enqueueSequence": number} | state
        for number, (run, state) in enumerate(found.items(), 1)
    ]


@router.get("")
async def list_commands(
    session: SessionId,
    caller: Who,
    status: Statuses = None,
    first: Annotated[int, Query(alias="fromSequence", ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """The session's starts, in the order in which they are taken. Each is queued, applied or rejected."""
    found = (await _commands(caller, await caller.session(session)))[max(first - 1, 0) :]
    return ok([each for each in found if not status or each["status"] in status.split(",")][:limit])
