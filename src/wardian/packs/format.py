"""The pack format. Reading, checking and the editors' JSON Schema all derive from these types."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from wardian.core.workflow.process import Level

Id = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]
Millis = Annotated[int, Meta(ge=0)]
Ratio = Annotated[float, Meta(ge=0, le=1)]
SOME = Meta(min_length=1)
Guard = Annotated[str, Meta(title="Guard", description="A condition, such as: score > 5 && input.vip == true")]
Schema = Annotated[dict[str, Any], Meta(title="JSON Schema")]
Ids = tuple[Id, ...]

Risk = Literal["low", "medium", "high", "critical"]
Trust = Literal["trusted", "reviewed", "untrusted"]
MemoryType = Literal["working", "episodic", "semantic", "procedural", "artifact", "governance"]
Check = Literal["event_types", "state_path", "tool_calls", "policy_decisions", "output_contract"]


class Part(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    pass


class Described(Part, kw_only=True, frozen=True):
    name: str = ""
    description: str = ""
    owner: str = ""
    tags: tuple[str, ...] = ()
    created_at: str = ""
    updated_at: str = ""


class Item(Described, frozen=True):
    id: Id
    version: Id


class Ref(Part, frozen=True):
    id: Id
    version: str | None = None
    revision: str | None = None


class PromptRef(Ref, frozen=True):
    required: bool = False
    priority: int = 0


Refs = tuple[Ref, ...]


class TimeoutPolicy(Part, frozen=True):
    timeout_ms: Count
    on_timeout: Literal["fail", "retry", "human_review"] = "fail"


class RetryPolicy(Part, frozen=True):
    max_attempts: Count
    backoff_ms: Millis = 0
    max_backoff_ms: Millis | None = None
    jitter_ratio: Ratio = 0.0
    max_elapsed_ms: Count | None = None
    retryable_codes: Ids = ()


class HumanReviewPolicy(Part, frozen=True):
    required: bool
    reason: str = ""
    approver_role: str = ""
    timeout_policy: TimeoutPolicy | None = None


class RiskProfile(Part, frozen=True):
    default_risk_level: Risk
    escalation_policy_ref: Id | None = None


class Task(Item, frozen=True):
    task_type: Id
    input_schema: Schema
    output_contract_ref: Id
    constraints_schema: Schema | None = None
    acceptance_criteria_schema: Schema | None = None
    risk_profile: RiskProfile | None = None
    default_workflow_ref: Id | None = None
    default_skill_refs: Refs = ()


class OutputContract(Item, frozen=True):
    schema: Schema


class State(Described, frozen=True):
    id: Id
    goal: Id
    version: str | None = None
    input_contract: Schema | None = None
    output_contract: Schema | None = None
    allowed_tools: Ids = ()
    allowed_tool_refs: Refs = ()
    tool_profile_refs: Refs = ()
    denied_tool_refs: Refs = ()
    allowed_mcp_profiles: Ids = field(default=(), name="allowedMCPProfiles")
    allowed_mcp_profile_refs: Refs = field(default=(), name="allowedMCPProfileRefs")
    permission_scopes: Ids | None = None
    allowed_skills: Ids | None = None
    required_skills: Ids = ()
    allowed_prompt_refs: tuple[PromptRef, ...] | None = None
    required_prompt_refs: tuple[PromptRef, ...] = ()
    capability_load_policy: Literal["eager", "lazy", "model_selected"] | None = None
    policy_refs: Ids = ()
    memory_policy_ref: Id | None = None
    human_approval_policy_ref: Ref | None = None
    reasoning_profile_ref: Id | None = None
    evaluation_refs: Ids = ()
    timeout_ms: Count | None = None
    timeout_policy: TimeoutPolicy | None = None
    retry_policy: RetryPolicy | None = None
    human_review_policy: HumanReviewPolicy | None = None
    human_review_ref: str | None = None
    retry_policy_ref: str | None = None

    # Those two references lead nowhere, but they do say that the author wants a review, or retries.
    @property
    def review(self) -> HumanReviewPolicy | None:
        return self.human_review_policy or (HumanReviewPolicy(True) if self.human_review_ref else None)

    @property
    def retry(self) -> RetryPolicy | None:
        return self.retry_policy or (RetryPolicy(3) if self.retry_policy_ref else None)


class Transition(Part, frozen=True):
    source: Id = field(name="from")
    target: Id = field(name="to")
    guard: Guard = ""
    description: str = ""


class Workflow(Item, frozen=True):
    initial_state: Id
    terminal_states: Annotated[Ids, SOME]
    states: Annotated[tuple[State, ...], SOME]
    transitions: tuple[Transition, ...]


class SessionProfile(Item, frozen=True):
    metadata_schema: Schema | None = None
    default_metadata: dict[str, Any] = {}
    default_memory_profile_ref: Id | None = None
    default_context_profile_ref: Id | None = None
    default_reasoning_profile_ref: Id | None = None
    default_tool_profile_ref: Id | None = None
    default_mcp_profile_ref: Id | None = field(default=None, name="defaultMCPProfileRef")
    default_skill_policy_ref: Id | None = None
    default_policy_refs: Ids = ()


class SkillPolicy(Item, frozen=True):
    skill_ref: Ref
    policy_refs: Ids = ()
    allowed_tools: Ids | None = None
    required_tools: Ids = ()
    trust_level: Trust | None = None


class SourceRef(Part, frozen=True):
    server_id: str | None = None
    capability_id: str | None = None
    capability_hash: str | None = None
    adapter_id: str | None = None
    handler_id: str | None = None
    endpoint_ref: str | None = None


class IdempotencyPolicy(Part, frozen=True):
    mode: Literal["none", "optional", "required"]


class AuditPolicy(Part, frozen=True):
    enabled: bool = True
    include_input: bool = True
    include_output: bool = True
    redact_paths: Ids = ()


class CachePolicy(Part, frozen=True):
    mode: Literal["disabled", "result", "observation_ref"] = "disabled"
    ttl_seconds: Count | None = None
    scope: Literal["run", "session", "workspace", "tenant"] | None = None


class Semantics(Part, frozen=True):
    side_effect_level: Level | None = None
    idempotency: Literal["none", "caller_key", "derived_key", "provider_key", "intrinsic"] | None = None


class OutputLimit(Part, frozen=True):
    max_inline_bytes: Count = 262_144
    overflow: Literal["fail", "truncate", "artifact"] = "fail"


class LateResult(Part, frozen=True):
    mode: Literal["discard", "accept", "quarantine", "reconcile"] = "quarantine"


class Execution(Part, frozen=True):
    timeout: TimeoutPolicy | None = None
    retry: RetryPolicy | None = None
    output_limit: OutputLimit | None = None
    late_result: LateResult | None = None


class Governance(Part, frozen=True):
    required_permission_scopes: Ids | None = None
    approval_policy: HumanReviewPolicy | None = None
    audit_policy: AuditPolicy | None = None


class ToolSpec(Item, frozen=True):
    input_schema: Schema
    side_effect_level: Level
    output_schema: Schema | None = None
    revision: str | None = None
    enabled: bool = True
    source: Literal["local", "mcp", "http", "plugin", "hosted", "execution", "custom"] = "local"
    source_ref: SourceRef | None = None
    permission_scope: Ids = ()
    timeout_policy: TimeoutPolicy | None = None
    retry_policy: RetryPolicy | None = None
    human_approval_policy: HumanReviewPolicy | None = None
    idempotency_policy: IdempotencyPolicy | None = None
    audit_policy: AuditPolicy | None = None
    cache: CachePolicy | None = None
    semantics: Semantics | None = None
    execution: Execution | None = None
    governance: Governance | None = None


class ToolProfile(Item, frozen=True):
    tool_refs: Refs
    mcp_profile_refs: Refs = ()
    policy_refs: Refs = ()
    default_permission_scopes: Ids = ()
    contract_snapshot_mode: Literal["run", "state"] = "run"
    lazy_load: bool = False
    max_loaded_tools: Count | None = None


class McpServer(Described, frozen=True):
    id: Id
    mode: Literal["local", "remote"]
    command: str | None = None
    args: tuple[str, ...] = ()
    endpoint: str | None = None
    version: str | None = None


class McpProfile(Item, frozen=True):
    servers: Annotated[tuple[McpServer, ...], SOME]
    allowed_capabilities: Ids = ()
    denied_capabilities: Ids = ()
    version_pinning: bool | None = None
    capability_hashing: bool | None = None
    drift_policy: Literal["quarantine", "accept"] | None = None
    trust_policy: str = ""
    import_policy: str = ""
    resource_policy: str = ""
    tool_policy: str = ""
    prompt_policy: str = ""


class MemoryProvider(Described, frozen=True):
    id: Id
    type: Literal["structured", "vector", "artifact", "hybrid"]
    provider_ref: Id
    config_schema: Schema | None = None
    version: str | None = None


class RetrievalPolicy(Part, frozen=True):
    default_top_k: Count | None = None
    vector_weight: Annotated[float, Meta(ge=0)] | None = None
    text_weight: Annotated[float, Meta(ge=0)] | None = None
    require_scope: bool | None = None
    allowed_types: tuple[MemoryType, ...] = ()


class WritePolicyConfig(Part, frozen=True):
    allow_long_term: bool | None = None
    require_provenance: bool | None = None


class MemoryProfile(Item, frozen=True):
    providers: tuple[MemoryProvider, ...]
    memory_types: tuple[MemoryType, ...]
    structured_store_ref: str | None = None
    vector_index_ref: str | None = None
    artifact_store_ref: str | None = None
    embedding_provider_ref: str | None = None
    provenance_policy: Literal["required", "best_effort"] | None = None
    retrieval_policy: RetrievalPolicy | None = None
    write_policy_config: WritePolicyConfig | None = None
    read_policy: str = ""
    write_policy: str = ""
    freshness_policy: str = ""
    retention_policy: str = ""
    privacy_policy: str = ""
    retrieval_strategy: str = ""


class ContextSource(Item, frozen=True):
    type: Literal["memory", "artifact", "skill", "domain", "mcp", "user_input", "system"]
    provenance_required: bool = False
    trust_level: Trust | None = None


class ContextProfile(Item, frozen=True):
    sources: tuple[ContextSource, ...]
    token_budget: Count | None = None
    provenance_policy: Literal["required", "best_effort", "none"] | None = None
    instruction_boundary_policy: Literal["strict", "tagged", "none"] | None = None


class ReasoningProfile(Item, frozen=True):
    thinking_mode: Literal["none", "summary", "structured"]
    agentic_mode: Literal["react", "fsm_react", "tot", "critique"]
    max_steps: Count | None = None
    persist: Literal["summary_only", "events_only"] | None = None
    planner_ref: str | None = None
    reasoner_ref: str | None = None
    metadata_schema: Schema | None = None


class BusinessRule(Item, frozen=True):
    scope: Literal["domain", "task", "workflow", "state", "tool", "memory", "output"]
    effect: Literal["constraint", "precondition", "postcondition", "guidance"]
    expression: Guard = ""
    input_schema: Schema | None = None
    output_contract_ref: Id | None = None
    policy_refs: Ids = ()
    evaluation_refs: Ids = ()
    severity: Risk | None = None


class Rule(Item, frozen=True):
    effect: Literal["allow", "deny", "require_human_review"]
    side_effect_levels: tuple[Level, ...] | None = None
    scopes: Ids | None = None
    expression: Guard = ""


class Policy(Item, frozen=True):
    rules: tuple[Rule, ...]
    default_effect: Literal["allow", "deny"] = "deny"


class Evaluation(Item, frozen=True):
    type: Literal[
        "schema", "output_contract", "tool_trace", "policy", "process", "cost", "latency", "regression", "human"
    ]
    rubric: Schema | None = None
    deterministic: bool | None = None


class RegressionCase(Item, frozen=True):
    fixture_refs: Annotated[Refs, SOME]
    required_checks: Annotated[tuple[Check, ...], SOME]


class DeploymentProfile(Item, frozen=True):
    mode: Literal["local", "self_hosted", "managed"]
    runtime_mode: Literal["single-user", "multi-user"] | None = None
    config_refs: Ids = ()


class Pack(Item, frozen=True):
    name: Id = field()
    task_schemas: Annotated[tuple[Task, ...], SOME]
    output_contracts: Annotated[tuple[OutputContract, ...], SOME]
    workflows: Annotated[tuple[Workflow, ...], SOME]
    default_workflow: Id | None = None
    metadata: dict[str, Any] = {}
    session_profiles: tuple[SessionProfile, ...] = ()
    allowed_skills: Refs = ()
    default_skills: Refs = ()
    skill_policies: tuple[SkillPolicy, ...] = ()
    allowed_prompt_refs: tuple[PromptRef, ...] = ()
    default_prompt_refs: tuple[PromptRef, ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    tool_profiles: tuple[ToolProfile, ...] = ()
    mcp_profiles: tuple[McpProfile, ...] = ()
    memory_profiles: tuple[MemoryProfile, ...] = ()
    context_profiles: tuple[ContextProfile, ...] = ()
    reasoning_profiles: tuple[ReasoningProfile, ...] = ()
    default_reasoning_profile: Id | None = None
    business_rules: tuple[BusinessRule, ...] = ()
    policies: tuple[Policy, ...] = ()
    evaluation_profiles: tuple[Evaluation, ...] = ()
    regression_cases: tuple[RegressionCase, ...] = ()
    deployment_profile: DeploymentProfile | None = None
