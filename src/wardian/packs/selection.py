"""The parts of a pack that one run uses: a task, a workflow and one of each profile."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import msgspec

from wardian.core.failures import UsageError, suggest
from wardian.core.workflow import process as p
from wardian.packs import format as f
from wardian.packs import parts
from wardian.packs.parts import text_of

T = TypeVar("T", bound=f.Item)
WHOLE = ("domain", "task", "workflow")
"""The scopes of the business rules that are about a whole run."""


class Choice(msgspec.Struct, frozen=True):
    """Ids in the pack. A task may also be named by its type."""

    task: str | None = None
    workflow: str | None = None
    session_profile: str | None = None
    memory_profile: str | None = None
    context_profile: str | None = None
    reasoning_profile: str | None = None
    tool_profile: str | None = None
    mcp_profile: str | None = None


def pick(items: Sequence[T], noun: str, *wanted: str | None) -> T | None:
    known = {item.id: item for item in items}
    if (name := next(filter(None, wanted), None)) and name not in known:
        raise UsageError(f"The pack has no {noun} {name!r}. {suggest(name, known)}")
    return known[name] if name else next(iter(items), None)


def named(items: Iterable[T], refs: Iterable[f.Ref | str | None]) -> list[T]:
    known = {item.id: item for item in items}
    return [known[name] for name in ids(refs)]


def ids(refs: Iterable[f.Ref | str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(ref if isinstance(ref, str) else ref.id for ref in refs if ref))


class Selection:
    def __init__(self, pack: f.Pack, choice: Choice) -> None:
        self.pack = pack
        by_type = next((task.id for task in pack.task_schemas if task.task_type == choice.task), choice.task)
        task = pick(pack.task_schemas, "task", by_type)
        assert task
        workflow = pick(pack.workflows, "workflow", choice.workflow, task.default_workflow_ref, pack.default_workflow)
        assert workflow
        self.task, self.workflow = task, workflow
        session = pick(pack.session_profiles, "session profile", choice.session_profile) or f.SessionProfile("", "")
        self.session = session
        self.memory = pick(
            pack.memory_profiles, "memory profile", choice.memory_profile, session.default_memory_profile_ref
        )
        self.context = pick(
            pack.context_profiles, "context profile", choice.context_profile, session.default_context_profile_ref
        )
        defaults = session.default_reasoning_profile_ref, pack.default_reasoning_profile
        self.reasoning = pick(pack.reasoning_profiles, "reasoning profile", choice.reasoning_profile, *defaults)
        self.toolset = pick(pack.tool_profiles, "tool profile", choice.tool_profile, session.default_tool_profile_ref)
        self.mcp = pick(pack.mcp_profiles, "MCP profile", choice.mcp_profile, session.default_mcp_profile_ref)
        self.contract = text_of(named(pack.output_contracts, [task.output_contract_ref])[0].schema)
        self.rules = [rule for rule in pack.business_rules if rule.effect != "guidance"]

    def rule_checks(self, scopes: Iterable[str], effects: Iterable[str]) -> tuple[p.Check, ...]:
        chosen = [rule for rule in self.rules if rule.scope in scopes and rule.effect in effects]
        return tuple(check for rule in chosen for check in parts.checks_of_rule(self.pack, rule))

    def evaluations(self, refs: Iterable[str]) -> tuple[tuple[p.Check, ...], p.Review | None]:
        found = named(self.pack.evaluation_profiles, refs)
        checks = (check for each in found for check in parts.checks_of_evaluation(each, self.contract))
        asked = [
            each.description or each.name or f"Evaluate the answer ({each.id})."
            for each in found
            if each.type == "human"
        ]
        return tuple(checks), p.Review(" ".join(asked)) if asked else None

    def of_rules(self, scopes: Iterable[str], key: Callable[[f.BusinessRule], Iterable[str]]) -> list[str]:
        return [name for rule in self.pack.business_rules if rule.scope in scopes for name in key(rule)]
