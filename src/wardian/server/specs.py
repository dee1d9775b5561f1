"""The agent and the process that a request to start a run may describe. What they enforce, a pack enforces."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from wardian.core.failures import suggest
from wardian.packs.checks import ending
from wardian.runtime.app import App
from wardian.server.http import Body, Line, Refusal
from wardian.server.prompts import PromptRefs
from wardian.tools.catalog import BUILT_IN, HARMLESS, LISTED

Json = dict[str, Any]
Count = Annotated[int, Field(ge=1, le=2**31)] | None
TraceEvent = Annotated[Line, Field(pattern=r"^(fsm|workflow)\.", description="Every run's trace has those two kinds.")]


def _refused(why: str) -> BeforeValidator:
    def check(value: Any) -> None:
        if value:
            raise ValueError(f"it would have no effect. {why}")

    return BeforeValidator(check)


class Reference(Body):
    id: Line
    version: Line | None = None


class Described(Body):
    name: str = ""
    description: str = ""
    owner: str = ""
    tags: list[str] = Field(default=[])
    created_at: str = ""
    updated_at: str = ""


class Reasoning(Body):
    thinking_mode: Literal["none", "summary", "structured"] = "none"
    agentic_mode: Literal["react", "fsm_react", "critique"] = "react"
    max_steps: Count = None
    persist: Literal["summary_only", "events_only"] | None = None
    planner_ref: Annotated[None, _refused("The run's model does all the reasoning.")] = None
    reasoner_ref: Annotated[None, _refused("The run's model does all the reasoning.")] = None
    metadata: Json = Field(default={})

    @property
    def needs_a_stage(self) -> bool:
        return bool(self.persist) or self.agentic_mode == "critique"


class AgentSpec(Described):
    id: Line | None = None
    version: Line | None = None
    model_alias: Line | None = None
    system_instructions: str | None = None
    prompt_refs: PromptRefs = ()
    skill_refs: list[Reference] = Field(default=[], max_length=20)
    tool_refs: list[Line] | None = Field(default=None, description="The only tools that it has.")
    reasoning: Reasoning = Reasoning()
    memory_profile_ref: Line | None = Field(default=None, description="One of the pack's.")
    context_spec_ref: Reference | None = Field(default=None, description="One of the pack's context profiles.")
    policy_refs: Annotated[None, _refused("A pack's states name their policies.")] = None

    @property
    def profiles(self) -> dict[str, str]:
        context = self.context_spec_ref.id if self.context_spec_ref else None
        named = {"memory_profile": self.memory_profile_ref, "context_profile": context}
        return {kind: name for kind, name in named.items() if name}

    def tools(self, app: App) -> list[str]:
        """Those that the run is held to, if any."""
        if self.tool_refs is None:
            return []
        known, names = {*BUILT_IN, *app.tools}, [name.replace(".", "_") for name in self.tool_refs]
        for name in (name for name in names if name not in known):
            raise Refusal(404, f"toolRefs: there is no tool {name!r}. {suggest(name, known)}", "TOOL_NOT_FOUND")
        return sorted({*names, *HARMLESS, *["read_output"] * bool(names)})

    def as_pack(self, app: App, servers: list[str]) -> Json:
        """One stage, which is what reviews its own answer and keeps its thoughts out of the log."""
        states = [{"id": "Answer", "goal": "Answer the user's message."}, {"id": "Done", "goal": "Done."}]
        workflow = _item("agent", initialState="Answer", terminalStates=["Done"], states=states)
        workflow["transitions"] = [{"from": "Answer", "to": "Done"}]
        tools = None if self.tool_refs is None else [name for name in self.tools(app) if name not in HARMLESS]
        modes = self.reasoning.model_dump(by_alias=True, include={"agentic_mode", "persist"})
        connects = tools is None or "manage_mcp" in tools
        return pack_around(workflow, app, servers * connects, tools) | {
            "reasoningProfiles": [_item("reasoning", thinkingMode="none", **modes)],
            "defaultSkills": [{"id": skill.id} for skill in self.skill_refs],
        }


class FsmState(Described):
    id: Line
    kind: Literal["domain", "human_review", "completed", "failed", "cancelled"] = Field(
        "domain", description="hypha's other kinds are the runtime's own states, which every run goes through."
    )
    timeout_policy: Json | None = None
    retry_policy: Json | None = None
    human_review_policy: Json | None = None
    policy_refs: list[Line] = Field([], description="Policies of the domainPack.")
    trace_events: list[TraceEvent] = Field([])
    entry_action: Annotated[None, _refused("Say in the state's description what is to be done.")] = None
    exit_action: Annotated[None, _refused("Say in the state's description what is to be done.")] = None

    def as_state(self, terminal: bool) -> Json:
        meant = ending(self.id) if terminal else "a stage"
        if self.kind not in ("domain", "human_review", meant):
            why = "One of terminalStates fails if its id has `fail` in it, and cancels if it has `cancel`."
            raise Refusal(400, f"fsm: the state {self.id} would be {meant}, not {self.kind}. {why}")
        implied = {"humanReviewPolicy": {"required": True}} if self.kind == "human_review" else {}
        terms = {"timeout_policy", "retry_policy", "human_review_policy", "policy_refs"}
        given = self.model_dump(by_alias=True, include=terms, exclude_none=True)
        return {"id": self.id, "goal": self.description or self.name or self.id} | implied | given


class FsmTransition(Body):
    source: Line = Field(alias="from")
    to: Line
    guard: str = ""
    description: str = ""
    trace_event: TraceEvent | None = Field(None, exclude=True)


class Fsm(Described):
    """It runs as a pack's workflow. A state's description is its goal."""

    id: Line
    version: Line
    initial_state: Line
    terminal_states: list[Line]
    states: list[FsmState]
    transitions: list[FsmTransition]
    recovery_policy: Annotated[None, _refused("Give its states a retryPolicy.")] = None

    def as_workflow(self) -> Json:
        same = {"id", "version", "initial_state", "terminal_states", "transitions"}
        ends = set(self.terminal_states)
        states = [state.as_state(state.id in ends) for state in self.states]
        return self.model_dump(by_alias=True, include=same) | {"states": states}


def _item(name: str, **fields: Any) -> Json:
    return {"id": name, "version": "1", **fields}


def pack_around(workflow: Json, app: App, servers: list[str], tools: list[str] | None = None) -> Json:
    """It takes any input and forbids nothing, so its calls need the approvals that a chat's would."""
    names = [*app.tools, *(tool.name for tool in LISTED)] if tools is None else tools
    about = {name: tool.contract.description for name, tool in app.tools.items()}
    declared = [
        _item(name, description=about.get(name, ""), inputSchema={}, sideEffectLevel="external_effect")
        for name in names
    ]
    return {
        "id": workflow["id"], "version": workflow["version"], "name": workflow["id"], "workflows": [workflow],
        "taskSchemas": [_item("task", taskType="any", inputSchema={}, outputContractRef="any")],
        "outputContracts": [_item("any", schema={})],
        "tools": declared,
        "toolProfiles": [_item("all", toolRefs=[{"id": name} for name in names], policyRefs=[{"id": "open"}])],
        "mcpProfiles": [_item("all", servers=[{"id": name, "mode": "local"} for name in servers])] * bool(servers),
        "policies": [_item("open", rules=[], defaultEffect="allow")],
    }  # fmt: skip
