"""The parts of a pack that compile alone, whichever stage uses them."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from wardian.core.schema_effort import pointed_at
from wardian.core.values import encode
from wardian.core.workflow import process as p
from wardian.packs import format as f

_NO_DENIALS = '{"items":{"properties":{"effect":{"not":{"const":"deny"}}}}}'
_SHORTEST_PREVIEW = 1024
_OUR_MEMORY = ("memory.provider.native", "storage.", "wardian")


def text_of(schema: dict[str, Any] | None) -> str:
    return encode(schema).decode() if schema else ""


def keys_in(schema: Any, root: Any = None) -> Iterator[str]:
    """The keys that it names for the value itself."""
    if not isinstance(schema, dict):
        return
    root = root or schema
    yield from (*schema.get("properties", ()), *schema.get("required", ()))
    inner = [schema.get("then"), schema.get("else")]
    inner += (each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, ()))
    for each in (*inner, pointed_at(root, schema.get("$ref", ""))):
        yield from keys_in(each, root)


def wire_name(tool: str) -> str:
    return re.sub(r"\W", "_", tool, flags=re.ASCII)


def policy_of(policy: f.Policy) -> p.Policy:
    rules = (
        p.Rule(r.id, r.effect, r.side_effect_levels, r.scopes, r.expression, r.description.strip())
        for r in policy.rules
    )
    return p.Policy(tuple(rules), policy.default_effect)


def review_of(policy: f.HumanReviewPolicy | None, question: str) -> p.Review | None:
    if not (policy and policy.required):
        return None
    timeout = policy.timeout_policy
    limit = timeout.timeout_ms if timeout and timeout.on_timeout == "fail" else None  # Otherwise it goes on waiting.
    return p.Review(f"{question} {policy.reason}".strip(), policy.approver_role, limit)


def attempts_of(retry: f.RetryPolicy | None, timeout: f.TimeoutPolicy | None) -> p.Attempts | None:
    if not retry:
        return p.Attempts(3, codes=("STAGE_TIMEOUT",)) if timeout and timeout.on_timeout == "retry" else None
    longest = max(30_000, retry.backoff_ms) if retry.max_backoff_ms is None else retry.max_backoff_ms
    return p.Attempts(
        retry.max_attempts, retry.backoff_ms, longest, retry.jitter_ratio, retry.max_elapsed_ms, retry.retryable_codes
    )


def capability_of(tool: f.ToolSpec, servers: Collection[str]) -> p.Capability:
    """The long forms win over the short."""
    semantics, execution = tool.semantics or f.Semantics(), tool.execution or f.Execution()
    governance, ref = tool.governance or f.Governance(), tool.source_ref or f.SourceRef()
    timeout, (prefix, _, rest) = execution.timeout or tool.timeout_policy, tool.id.partition(".")
    server = ref.server_id or (prefix if tool.source == "mcp" or (rest and prefix in servers) else "")
    scopes, limit = governance.required_permission_scopes, execution.output_limit
    keyed = bool(tool.idempotency_policy and tool.idempotency_policy.mode == "required")
    return p.Capability(
        tool.id,
        semantics.side_effect_level or tool.side_effect_level,
        tool.description,
        text_of(tool.input_schema),
        text_of(tool.output_schema),
        limit.max_inline_bytes if limit and limit.overflow == "fail" else None,
        max(limit.max_inline_bytes, _SHORTEST_PREVIEW) if limit and limit.overflow != "fail" else None,
        tool.permission_scope if scopes is None else scopes,
        review_of(governance.approval_policy or tool.human_approval_policy, f"Call {tool.id}?"),
        timeout.timeout_ms if timeout else None,
        timeout.on_timeout if timeout else "fail",
        attempts_of(execution.retry or tool.retry_policy, timeout),
        keyed=semantics.idempotency != "none" if semantics.idempotency else keyed,
        server=server,
        remote=server and (ref.capability_id or tool.id.removeprefix(f"{server}.")),
        remote_hash=ref.capability_hash or "",
    )


def entry_of(server: f.McpServer) -> dict[str, Any]:
    """As in `mcpServers`. It is empty if the pack only names the server."""
    if server.mode == "remote":
        return {"url": server.endpoint} if server.endpoint else {}
    return {"command": server.command, "args": list(server.args)} if server.command else {}


def _title(kind: str, item: f.Item) -> str:
    about = (item.description or item.name).strip()
    return f"{kind} {item.id}{about and f' ({about})'}"


def checks_of_rule(pack: f.Pack, rule: f.BusinessRule) -> Iterator[p.Check]:
    name, final = _title("The rule", rule), rule.severity == "critical"
    if rule.expression or rule.input_schema:
        yield p.Check(name, "input", text_of(rule.input_schema), rule.expression, final=final)
    for contract in pack.output_contracts:
        if contract.id == rule.output_contract_ref:
            yield p.Check(name, "output", text_of(contract.schema), final=final)


def checks_of_evaluation(evaluation: f.Evaluation, contract: str) -> Iterator[p.Check]:
    """A `human` one is a review, and a `regression` one is for `pack test`."""
    name, rubric = _title("The evaluation", evaluation), text_of(evaluation.rubric)
    match evaluation.type:
        case "output_contract" | "schema":
            schemas = [contract] * (evaluation.type == "output_contract") + [rubric]
            yield from (p.Check(name, "output", schema) for schema in schemas if schema)
        case "tool_trace":
            yield p.Check(name, "tool_trace", rubric)
        case "policy" | "process" | "cost" | "latency":  # No other answer could change these.
            yield p.Check(name, evaluation.type, rubric or _NO_DENIALS, final=True)


def checks_of_metadata(session: f.SessionProfile, task: f.Task) -> Iterator[p.Check]:
    if session.metadata_schema:
        yield p.Check("The metadata's schema", "metadata", text_of(session.metadata_schema))
    if task.constraints_schema:
        yield p.Check("The schema of metadata.constraints", "constraints", text_of(task.constraints_schema))
    if task.acceptance_criteria_schema:
        name = "The schema of metadata.acceptanceCriteria"
        yield p.Check(name, "acceptanceCriteria", text_of(task.acceptance_criteria_schema))


def trust_in(context: f.ContextProfile | None, kind: str) -> list[f.Trust | None]:
    return [source.trust_level for source in context.sources if source.type == kind] if context else []


def outside_provider(memory: f.MemoryProfile) -> str:
    return next((each.provider_ref for each in memory.providers if not each.provider_ref.startswith(_OUR_MEMORY)), "")


def memory_of(memory: f.MemoryProfile | None, context: f.ContextProfile | None) -> p.MemoryProfile | None:
    budget = context.token_budget if context else None
    if context and (not trust_in(context, "memory") or context.instruction_boundary_policy == "strict"):
        budget = 0
    trusted_only = "trusted" in trust_in(context, "memory")
    if not memory:
        return p.MemoryProfile(budget=budget, trusted_only=trusted_only) if context else None
    retrieval, writing = memory.retrieval_policy or f.RetrievalPolicy(), memory.write_policy_config
    return p.MemoryProfile(
        memory.memory_types,
        retrieval.allowed_types or memory.memory_types,
        retrieval.default_top_k or p.MemoryProfile().top_k,
        retrieval.vector_weight,
        retrieval.text_weight,
        not (writing and writing.allow_long_term is False),
        budget,
        outside_provider(memory),
        memory.embedding_provider_ref or "",
        trusted_only,
    )


def guidance(pack: f.Pack, task: f.Task, memory: f.MemoryProfile | None, context: f.ContextProfile | None) -> str:
    """The pack's prose. A context profile cannot leave it out: rules that are enforced should be known."""
    lines = [pack.description, task.description]
    for rule in pack.business_rules:
        about = rule.description or rule.name
        when = "Of each call, where `input` is its arguments" if rule.scope in ("tool", "memory") else "Required"
        lines.append(" ".join(filter(None, [about, rule.expression and f"{when}: {rule.expression}"])))
    if memory and any(tool.id.startswith("memory") for tool in pack.tools):
        prose = memory.read_policy, memory.write_policy, memory.freshness_policy, memory.retention_policy
        lines += [f"Memory: {text}" for text in (*prose, memory.privacy_policy, memory.retrieval_strategy) if text]
    for mcp in pack.mcp_profiles:
        told = mcp.trust_policy, mcp.import_policy, mcp.resource_policy, mcp.tool_policy, mcp.prompt_policy
        lines += [f"MCP profile {mcp.id}: {'; '.join(filter(None, told))}"] * any(told)
    if context and context.provenance_policy == "required":
        lines.append("Say where each fact that you rely on came from, if your answer has room for it.")
    return "\n".join(line.strip() for line in lines if line)
