"""A pack's workflow with every reference resolved. It is stored, so a run resumes and replays without the pack's file.

Schemas are JSON text, which is cheap to look up a validator by. Times are in milliseconds.
"""

from typing import Any, Literal

from msgspec import Struct

Ending = Literal["completed", "failed", "cancelled"]
Level = Literal["none", "read", "write", "external_effect", "irreversible"]
Ruling = Literal["allow", "require_human_review", "deny"]
OnTimeout = Literal["fail", "retry", "human_review"]
Measure = Literal["tool_trace", "policy", "process", "cost", "latency"]
Subject = Literal["input", "metadata", "constraints", "acceptanceCriteria", "given", "output"] | Measure


def skill_folder(skill: str) -> str:
    return skill.removeprefix("skill.").replace(".", "-").replace("_", "-").lower()


class _Part(Struct, frozen=True, omit_defaults=True):
    pass


class Rule(_Part, frozen=True):
    id: str
    effect: Ruling
    levels: tuple[Level, ...] | None = None
    scopes: tuple[str, ...] | None = None
    expression: str = ""
    about: str = ""


class Policy(_Part, frozen=True):
    rules: tuple[Rule, ...]
    default: Literal["allow", "deny"]


class Check(_Part, frozen=True):
    """A contract, business rule or evaluation: `guard` must hold, and the `subject` must fit `schema`.

    One that is `lenient` waits until the variables that it reads are set. One that is `final` gets no second try.
    """

    name: str
    subject: Subject = "output"
    schema: str = ""
    guard: str = ""
    lenient: bool = False
    final: bool = False


class Attempts(_Part, frozen=True):
    most: int = 1
    backoff: int = 0
    max_backoff: int = 30_000
    jitter: float = 0
    max_elapsed: int | None = None
    codes: tuple[str, ...] = ()


class Review(_Part, frozen=True):
    reason: str
    role: str = ""
    timeout: int | None = None


class Capability(_Part, frozen=True):
    """One of the pack's tools. With a `server`, it is that MCP server's tool `remote`.

    A result over `max_output_bytes` is refused, and one over `max_shown_bytes` is previewed.
    An `implied` one has no effect, and comes with another: `module_info` with `execute_javascript`.
    """

    id: str
    level: Level
    description: str
    input_schema: str
    output_schema: str = ""
    max_output_bytes: int | None = None
    max_shown_bytes: int | None = None
    scopes: tuple[str, ...] = ()
    review: Review | None = None
    timeout: int | None = None
    on_timeout: OnTimeout = "fail"
    attempts: Attempts | None = None
    keyed: bool = False
    listed: bool = True
    implied: bool = False
    server: str = ""
    remote: str = ""
    remote_hash: str = ""


class McpAccess(_Part, frozen=True):
    """`declared` are among the pack's tools, and can be called only as those."""

    allowed: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()
    declared: tuple[str, ...] = ()

    @staticmethod
    def permit(accesses: "tuple[McpAccess, ...]", tool: str) -> bool:
        allowed = any(tool in access.allowed or not access.allowed for access in accesses)
        return allowed and not any(tool in access.denied for access in accesses)


class Edge(_Part, frozen=True):
    target: str
    guard: str = ""


class Stage(_Part, frozen=True):
    """A stage with an `ending` is terminal. `guides` are titles in `Process.guides`; the model may ask for `skills`.

    `before` is checked on entry, and `after` on the answer. `review` blocks entry; `assessment` is of the answer.
    `sets` are the variables that its output contract names.
    """

    goal: str
    ending: Ending | None = None
    edges: tuple[Edge, ...] = ()
    on_failure: str = ""
    tools: tuple[str, ...] = ()
    servers: dict[str, tuple[McpAccess, ...]] = {}
    scopes: tuple[str, ...] | None = None
    policies: tuple[str, ...] = ()
    memory_policies: tuple[str, ...] = ()
    guides: tuple[str, ...] = ()
    skills: dict[str, str] = {}
    before: tuple[Check, ...] = ()
    after: tuple[Check, ...] = ()
    sets: tuple[str, ...] = ()
    max_steps: int | None = None
    critique: bool = False
    keeps_thoughts: bool = True
    timeout: int | None = None
    on_timeout: OnTimeout = "fail"
    attempts: Attempts = Attempts()
    review: Review | None = None
    assessment: Review | None = None


class MemoryProfile(_Part, frozen=True):
    """`types` may be written and `read_types` read; none means any. With a `budget` of 0, nothing is recalled."""

    types: tuple[str, ...] = ()
    read_types: tuple[str, ...] = ()
    top_k: int = 5
    vector_weight: float | None = None
    text_weight: float | None = None
    long_term: bool = True
    budget: int | None = None
    provider: str = ""
    embedder: str = ""
    trusted_only: bool = False


class Process(_Part, frozen=True):
    """`tools` are by the name that the model calls. `servers` are `mcpServers` entries, and `versions` pin them.

    `admission` is checked before a run starts and `output` on its last answer. `before_call` and `after_call` are by
    what they govern, "tool" or "memory". `decisive` are the variables that choose an edge or clear a call, each with
    whether some stage `sets` it.
    """

    pack: str
    workflow: str
    hash: str
    initial: str
    stages: dict[str, Stage]
    admission: tuple[Check, ...] = ()
    output: tuple[Check, ...] = ()
    output_policies: tuple[str, ...] = ()
    output_review: Review | None = None
    before_call: dict[str, tuple[Check, ...]] = {}
    after_call: dict[str, tuple[Check, ...]] = {}
    decisive: dict[str, bool] = {}
    metadata: dict[str, Any] = {}
    risk: str = "low"
    tools: dict[str, Capability] = {}
    policies: dict[str, Policy] = {}
    guides: dict[str, str] = {}
    servers: dict[str, dict[str, Any]] = {}
    versions: dict[str, str] = {}
    memory: MemoryProfile | None = None
    token_budget: int | None = None
    priced: bool = False
    single_user: bool = False


class Verdict(_Part, frozen=True):
    """What the pack made of a call. `by` is a policy and its rule, or whatever else refused it.

    Code may make many calls with one verdict. `completed` of them went through, and did not fail.
    """

    tool: str
    effect: Ruling
    by: str
    completed: int = 0


class Flow(Struct, omit_defaults=True):
    """Where a run is in its workflow: at work on `stage`, or about to enter `next`, for attempt `attempt`.

    `answer` is the last one that a stage gave. `began` and `first_began` are the run's working time at the start of
    this attempt and of the first. `decision` is a person's, on the review that is due. `setters` has the stage that set
    each decisive variable, and `approved` those that a person has accepted. A fork has reviews `owed` at its start.
    """

    input: Any
    metadata: dict[str, Any]
    next: str
    stage: str = ""
    attempt: int = 1
    variables: dict[str, Any] = {}
    setters: dict[str, str] = {}
    approved: list[str] = []
    owed: list[Review] = []
    path: list[str] = []
    verdicts: list[Verdict] = []
    answer: str = ""
    error: str | None = None
    steps: int = 0
    message_index: int = 0
    began: int = 0
    first_began: int = 0
    delay: int = 0
    not_before: int = 0
    criticised: bool = False
    timed_out: bool = False
    review_due: int | None = None
    decision: tuple[Literal["approve", "deny", "expire"], str] | None = None

    @property
    def scope(self) -> dict[str, Any]:
        return {"input": self.input, "variables": self.variables, "metadata": self.metadata}
