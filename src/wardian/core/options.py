"""What a run is started with. It is stored, so that whoever resumes the run carries on under the same terms."""

from typing import Any, Literal

from msgspec import Struct

from wardian.core.limits import Limits
from wardian.core.workflow.process import Process

Effect = Literal["composite", "read", "wait", "idempotent", "checkable", "write"]
WRITES: frozenset[Effect] = frozenset({"idempotent", "checkable", "write"})
SCOPE_PATTERN = r"\A[\w:.@-]+(?:/[\w:.@-]+){0,4}\Z"


class Contract(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]
    effect: Effect


class AgentSpec(Struct, frozen=True, omit_defaults=True):
    """An agent without its code. `output` is the JSON Schema of its answers."""

    name: str
    instructions: str = ""
    tools: tuple[Contract, ...] = ()
    output: dict[str, Any] | None = None
    notifies: bool = False
    process: Process | None = None

    def can_advance(self, recorded: "AgentSpec") -> bool:
        """Wording may have changed and tools may have been added; what the run relies on may not."""
        mine = [(tool.name, tool.parameters, tool.effect) for tool in self.tools]
        theirs = [(tool.name, tool.parameters, tool.effect) for tool in recorded.tools]
        same_agent = self.name == recorded.name or not theirs
        return same_agent and recorded.output in (None, self.output) and all(tool in mine for tool in theirs)


class Options(Struct, frozen=True):
    model: str = ""
    fallback_model: str | None = None
    reasoning_effort: Literal["low", "medium", "high", "xhigh"] | None = None
    context_window: int | None = None
    send_timeout_ms: int = 300_000
    max_steps: int = 50
    max_tokens: int | None = None
    max_cost: float | None = None
    max_time: float | None = None
    max_attempts: int = 4
    max_repeats: int = 3
    output_threshold: int = 20_480
    limits: Limits = Limits()
    auto_approve: bool = False
    confirm_writes: bool = False
    tune: bool = False
    no_cache: bool = False
    memory: Literal["user", "agent", "session", "off"] | None = None
    memory_scope: str | None = None
    approval_ttl: float = 86_400
    cwd: str = ""
    base_dir: str | None = None
    served: bool = False
    """A server has the run in its charge, and so carries it on after a crash."""
