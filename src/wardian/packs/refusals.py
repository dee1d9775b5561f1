"""Values that the format allows and that would have no effect. They are refused, so that nobody relies on one."""

from collections.abc import Iterator

from msgspec.structs import replace

from wardian.core.workflow.guards import paths
from wardian.core.workflow.steps import CODES
from wardian.packs import format as f
from wardian.packs.checks import ending, fields_of
from wardian.packs.parts import outside_provider
from wardian.packs.problems import Problem, Where

_OF_A_RUN = ("input", "variables", "metadata")
_OF_A_CALL = (*_OF_A_RUN, "call", "task")
_TOOL_CODES = ("TOOL_TIMEOUT", "TOOL_EXECUTION_FAILED")
_OF_ANY_STATE = (*f.Described.__struct_fields__, "id", "goal", "version", "input_contract", "human_review_policy")


def _roots(where: Where, guard: str, known: tuple[str, ...]) -> Iterator[Problem]:
    for root in {path[0] for path in paths(guard)}.difference(known):
        yield where, f"There is no `{root}` here. This guard can read {', '.join(known)}."


def refusals(pack: f.Pack) -> Iterator[Problem]:
    of_answers = {each.id for each in pack.evaluation_profiles if each.type != "regression"}
    for n, workflow in enumerate(pack.workflows):
        yield from _workflow(workflow, ("workflows", n), of_answers)
    for n, tool in enumerate(pack.tools):
        yield from _tool(tool, ("tools", n))
    for n, policy in enumerate(pack.policies):
        for m, rule in enumerate(policy.rules):
            yield from _roots(("policies", n, "rules", m, "expression"), rule.expression, (*_OF_A_CALL, "output"))
    for n, business in enumerate(pack.business_rules):
        yield from _business_rule(business, ("businessRules", n))
    for n, tools in enumerate(pack.tool_profiles):
        if tools.contract_snapshot_mode != "run":
            yield ("toolProfiles", n, "contractSnapshotMode"), "Contracts are frozen when a run starts. Write `run`."
    for n, mcp in enumerate(pack.mcp_profiles):
        if mcp.capability_hashing is False or mcp.drift_policy == "accept":
            key = "driftPolicy" if mcp.drift_policy == "accept" else "capabilityHashing"
            yield ("mcpProfiles", n, key), "A tool that has changed always needs an approval. Delete this."
        for m, server in enumerate(mcp.servers):
            if (server.command or server.args) if server.mode == "remote" else server.endpoint:
                yield ("mcpProfiles", n, "servers", m), "A local server has a command, and a remote one an endpoint."
    for n, reasoning in enumerate(pack.reasoning_profiles):
        if reasoning.agentic_mode == "tot":
            yield ("reasoningProfiles", n, "agenticMode"), "`tot` is not supported. Use react, fsm_react or critique."
        for key, value in ("plannerRef", reasoning.planner_ref), ("reasonerRef", reasoning.reasoner_ref):
            if value:
                yield ("reasoningProfiles", n, key), "The run's model does all the reasoning. Delete this."
    for n, memory in enumerate(pack.memory_profiles):
        for m, provider in enumerate(memory.providers):
            if outside_provider(replace(memory, providers=(provider,))) not in ("", outside_provider(memory)):
                yield ("memoryProfiles", n, "providers", m), "A profile has one outside provider. Give this its own."
            if provider.config_schema:
                where = ("memoryProfiles", n, "providers", m, "configSchema")
                yield where, "A provider checks its own settings. Delete this."
    for n, evaluation in enumerate(pack.evaluation_profiles):
        if evaluation.type in ("cost", "latency", "tool_trace", "process", "schema") and not evaluation.rubric:
            yield ("evaluationProfiles", n), f"A {evaluation.type} evaluation needs a JSON Schema as its rubric."
        if evaluation.type in ("human", "regression") and evaluation.rubric:
            yield ("evaluationProfiles", n, "rubric"), f"A {evaluation.type} evaluation has none. Use `description`."
        if evaluation.type == "human" and evaluation.deterministic:
            yield ("evaluationProfiles", n, "deterministic"), "A person may decide otherwise next time. Delete this."
    if pack.deployment_profile and pack.deployment_profile.mode == "managed":
        yield ("deploymentProfile", "mode"), "There is no managed service. Write local or self_hosted."
    if pack.deployment_profile and pack.deployment_profile.config_refs:
        yield ("deploymentProfile", "configRefs"), "A pack brings no settings. Delete this, and pass --config."
    revised = {tool.id for tool in pack.tools if tool.revision}
    for place, value in fields_of(pack):
        for ref in value if isinstance(value, tuple) else [value]:
            if isinstance(ref, f.Ref) and ref.revision and ref.id not in revised:
                yield place, f"{ref.id} declares no revision to compare with. Pin its version instead."


def _workflow(workflow: f.Workflow, where: Where, of_answers: set[str]) -> Iterator[Problem]:
    if workflow.initial_state in workflow.terminal_states:
        yield (*where, "initialState"), "A terminal state runs no model, so a workflow cannot begin at one."
    for n, edge in enumerate(workflow.transitions):
        yield from _roots((*where, "transitions", n, "guard"), edge.guard, _OF_A_RUN)
    for n, state in enumerate(workflow.states):
        here = (*where, "states", n)
        for code in state.retry_policy.retryable_codes if state.retry_policy else ():
            if code not in CODES:
                yield (*here, "retryPolicy", "retryableCodes"), f"No stage fails with {code}. Use {', '.join(CODES)}."
        for key in _idle(state, of_answers) if state.id in workflow.terminal_states else ():
            yield (*here, key), f"{state.id} is terminal, so no model works in it. Move this to a stage before it."


def _idle(terminal: f.State, of_answers: set[str]) -> Iterator[str]:
    """Its keys that only a stage could use. One that completes the run also checks the output."""
    used = {*_OF_ANY_STATE, "human_review_ref", "retry_policy_ref"}
    if ending(terminal.id) == "completed":
        used |= {"output_contract", "evaluation_refs"}
    elif of_answers.isdisjoint(terminal.evaluation_refs):
        used.add("evaluation_refs")
    for name, key in zip(terminal.__struct_fields__, terminal.__struct_encode_fields__, strict=True):
        if name not in used and getattr(terminal, name):
            yield key


def _tool(tool: f.ToolSpec, where: Where) -> Iterator[Problem]:
    execution, governance = tool.execution or f.Execution(), tool.governance or f.Governance()
    if (governance.audit_policy or tool.audit_policy) not in (None, f.AuditPolicy()):
        key = "governance" if governance.audit_policy else "auditPolicy"
        yield (*where, key), "Every call is recorded whole, or no run could resume. Delete the auditPolicy."
    if tool.cache and tool.cache.mode != "disabled":
        yield (*where, "cache"), "An outside read is never reused, as nothing shows that it still holds. Delete this."
    if execution.late_result and execution.late_result.mode != "quarantine":
        yield (*where, "execution", "lateResult"), "A write that outlasts its time always goes to a person."
    if tool.source in ("hosted", "plugin"):
        yield (*where, "source"), "Tools bind to built-in, Python, HTTP or MCP tools. Code can import a plugin."
    retry = execution.retry or tool.retry_policy
    if retry and retry.jitter_ratio not in (0, 0.2):
        yield (*where, "retryPolicy"), "A tool's retries have 20 % jitter. Leave jitterRatio out."
    for code in (code for code in (retry.retryable_codes if retry else ()) if code not in _TOOL_CODES):
        yield (*where, "retryPolicy"), f"No attempt at a call fails with {code}. Use {' or '.join(_TOOL_CODES)}."
    ref = tool.source_ref
    if ref and (ref.adapter_id or ref.handler_id or ref.endpoint_ref):
        yield (*where, "sourceRef"), "A tool binds by its id. Keep only serverId, capabilityId and capabilityHash."


def _business_rule(rule: f.BusinessRule, where: Where) -> Iterator[Problem]:
    of_calls = rule.scope in ("tool", "memory")
    late = rule.effect == "postcondition" or rule.scope == "output"
    if rule.effect != "guidance":
        known = (*(_OF_A_CALL if of_calls else _OF_A_RUN), *["output"] * late)
        yield from _roots((*where, "expression"), rule.expression, known)
    if rule.effect == "precondition" and rule.scope in ("domain", "task", "workflow"):
        yield from _roots((*where, "expression"), rule.expression, ("input", "metadata"))
    if rule.output_contract_ref and not late and rule.effect != "guidance":
        yield (*where, "outputContractRef"), "There is no output yet. Make the rule a postcondition."
    if rule.evaluation_refs and of_calls:
        yield (*where, "evaluationRefs"), "An evaluation is of a stage or a run. Give the rule another scope."
