"""What a pack's parts must agree on, and what it needs from outside."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from wardian.core.failures import suggest
from wardian.core.workflow.process import Ending
from wardian.packs.format import Evaluation, Pack, Part, Ref, State, Transition, Workflow
from wardian.packs.parts import outside_provider
from wardian.packs.problems import Problem, Where

# Each list, with the keys that point into it from anywhere in the pack.
_POINTERS = {
    "workflows": "defaultWorkflow defaultWorkflowRef",
    "outputContracts": "outputContractRef",
    "tools": "allowedTools requiredTools allowedToolRefs deniedToolRefs toolRefs",
    "toolProfiles": "toolProfileRefs defaultToolProfileRef",
    "mcpProfiles": "allowedMCPProfiles allowedMCPProfileRefs mcpProfileRefs defaultMCPProfileRef",
    "memoryProfiles": "defaultMemoryProfileRef",
    "contextProfiles": "defaultContextProfileRef",
    "reasoningProfiles": "reasoningProfileRef defaultReasoningProfile defaultReasoningProfileRef",
    "skillPolicies": "defaultSkillPolicyRef",
    "policies": "policyRefs defaultPolicyRefs escalationPolicyRef memoryPolicyRef humanApprovalPolicyRef",
    "evaluationProfiles": "evaluationRefs",
    "allowedSkills": "allowedSkills defaultSkills defaultSkillRefs requiredSkills skillRef",
    "allowedPromptRefs": "allowedPromptRefs defaultPromptRefs requiredPromptRefs",
}
_TARGETS = {key: target for target, keys in _POINTERS.items() for key in keys.split()}
_OUTSIDE = {"allowedSkills": "skills", "allowedPromptRefs": "prompts"}


def fields_of(part: Part, where: Where = ()) -> Iterator[tuple[Where, Any]]:
    """Every field that is set, at any depth."""
    for name, key in zip(part.__struct_fields__, part.__struct_encode_fields__, strict=True):
        if value := getattr(part, name):
            yield (*where, key), value
            for place, item in _each((*where, key), value):
                if isinstance(item, Part) and not isinstance(item, Ref):
                    yield from fields_of(item, place)


def _each(where: Where, value: Any) -> list[tuple[Where, Any]]:
    return [((*where, at), item) for at, item in enumerate(value)] if isinstance(value, tuple) else [(where, value)]


def _id(ref: Ref | str) -> str:
    return ref if isinstance(ref, str) else ref.id


def faults(pack: Pack) -> Iterator[Problem]:
    fields = list(fields_of(pack))
    lists: dict[Any, dict[str, list[Any]]] = {}
    for where, items in fields:
        if isinstance(items, tuple) and hasattr(items[0], "id"):
            by_id = lists.setdefault(where, {})
            for at, item in enumerate(items):
                if item.id and item.id in by_id and not isinstance(item, Ref):
                    yield (*where, at, "id"), f"The id {item.id} is in {where[-1]} twice. Rename or delete one."
                by_id.setdefault(item.id, []).append(item)
    for where, value in fields:
        target = _TARGETS.get(str(where[-1]))
        if target and ((target,) in lists or target not in _OUTSIDE):
            for place, ref in _each(where, value):
                yield from _resolve(place, ref, lists.get((target,), {}), target)
    for at, workflow in enumerate(pack.workflows):
        yield from _workflow(workflow, ("workflows", at))
        for number, state in enumerate(workflow.states):
            yield from _state(state, lists.get(("tools",), {}), ("workflows", at, "states", number))


def _resolve(where: Where, ref: Ref | str, known: dict[str, list[Any]], target: str) -> Iterator[Problem]:
    if not (name := _id(ref)):
        return
    if name not in known:
        yield where, f"{name} is not in {target}. {suggest(name, known)}"
    elif isinstance(ref, Ref):
        for key in "version", "revision":
            wanted, held = getattr(ref, key), [getattr(item, key, "") for item in known[name]]
            if wanted and all(held) and wanted not in held:
                yield (*where, key), f"{name} has the {key} {' or '.join(held)} in {target}, not {wanted}."


def _state(state: State, tools: dict[str, list[Any]], where: Where) -> Iterator[Problem]:
    for key, required, allowed in (
        ("requiredSkills", state.required_skills, state.allowed_skills),
        ("requiredPromptRefs", state.required_prompt_refs, state.allowed_prompt_refs),
    ):
        names = {_id(ref) for ref in allowed or ()}
        for place, ref in _each((*where, key), required):
            if allowed is not None and _id(ref) not in names:
                yield place, f"{_id(ref)} is required, so add it to this state's {key.replace('required', 'allowed')}."
    if state.permission_scopes is not None and "*" not in state.permission_scopes:
        for tool in (tool for ref in state.allowed_tool_refs for tool in tools.get(ref.id, ())):
            if lacking := [scope for scope in tool.permission_scope if scope not in state.permission_scopes]:
                yield (*where, "permissionScopes"), f"The tool {tool.id} needs {', '.join(lacking)}. Add that here."


def _workflow(workflow: Workflow, where: Where) -> Iterator[Problem]:
    states, ends = {state.id for state in workflow.states}, set(workflow.terminal_states)
    named = [
        ((*where, "initialState"), workflow.initial_state),
        *_each((*where, "terminalStates"), workflow.terminal_states),
    ]
    for place, edge in _each((*where, "transitions"), workflow.transitions):
        named += [((*place, "from"), edge.source), ((*place, "to"), edge.target)]
    unknown = [(place, name) for place, name in named if name not in states]
    for place, name in unknown:
        if name and states:
            yield place, f"There is no state {name}. {suggest(name, states)}"
    if unknown or not ends:
        return
    edges = [edge for edge in workflow.transitions if edge.source not in ends]
    stuck = _reach([workflow.initial_state], edges) - _reach(ends, [Transition(e.target, e.source) for e in edges])
    # A state with no edge at all is the cause, and those before it are only its victims.
    stuck = (stuck - {edge.source for edge in edges}) or stuck
    for place, state in _each((*where, "states"), workflow.states):
        if state.id in stuck:
            yield place, f"{state.id} is a dead end: no path leads from it to a terminal state. Add a transition."


def _reach(starts: Iterable[str], edges: Collection[Transition]) -> set[str]:
    onward: dict[str, list[str]] = {}
    for edge in edges:
        onward.setdefault(edge.source, []).append(edge.target)
    seen, todo = set(), list(starts)
    while todo:
        seen.add(state := todo.pop())
        todo += onward.pop(state, ())
    return seen


def ending(terminal: str) -> Ending:
    return "failed" if "fail" in terminal.lower() else "cancelled" if "cancel" in terminal.lower() else "completed"


def is_failure_edge(workflow: Workflow, edge: Transition) -> bool:
    return not edge.guard.strip() and edge.target in workflow.terminal_states and ending(edge.target) == "failed"


def waste(pack: Pack) -> Iterator[Problem]:
    """What no run can ever reach. It does a run no harm, so only `pack check` minds it."""
    for evaluation in (each for each in unused_evaluations(pack) if each.type == "human"):
        place: Where = ("evaluationProfiles", pack.evaluation_profiles.index(evaluation))
        yield place, f"Nobody is ever asked for {evaluation.id}. Add it to a state's evaluationRefs."
    for where, workflow in _each(("workflows",), pack.workflows):
        live, settled = [], set()
        for place, edge in _each((*where, "transitions"), workflow.transitions):
            failure = is_failure_edge(workflow, edge)
            if edge.source in workflow.terminal_states:
                yield place, f"A run ends at {edge.source}, so this transition is never taken. Delete it."
                continue
            if (edge.source, failure) in settled:
                yield place, f"An earlier transition from {edge.source} always holds. Give that one a guard."
            elif edge.guard.strip() in ("", "true", "always", "default"):
                settled.add((edge.source, failure))
            live.append(edge)
        reached = _reach([workflow.initial_state], live)
        for place, state in _each((*where, "states"), workflow.states):
            # Any stage can fail or be cancelled, with or without an edge.
            if state.id not in reached and (
                state.id not in workflow.terminal_states or ending(state.id) == "completed"
            ):
                yield place, f"{state.id} is unreachable from {workflow.initial_state}. Add a transition to it."


def unused_evaluations(pack: Pack) -> list[Evaluation]:
    used = {name for where, names in fields_of(pack) if where[-1] == "evaluationRefs" for name in names}
    return [evaluation for evaluation in pack.evaluation_profiles if evaluation.id not in used]


def needs(pack: Pack) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {"skills": [], "prompts": []}
    for where, value in fields_of(pack):
        if kind := _OUTSIDE.get(_TARGETS.get(str(where[-1]), "")):
            found[kind] += [_id(ref) for _, ref in _each(where, value)]
    found["tools"] = [tool.id for tool in pack.tools if tool.enabled]
    found["MCP servers"] = [server.id for profile in pack.mcp_profiles for server in profile.servers]
    found["memory providers, if chosen"] = list(filter(None, map(outside_provider, pack.memory_profiles)))
    found["embedding models"] = [name for each in pack.memory_profiles if (name := each.embedding_provider_ref)]
    return {kind: list(dict.fromkeys(names)) for kind, names in found.items() if names}
