"""What a pack's business rules and policies say of a call."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from wardian.core.workflow.checks import broken, parsed
from wardian.core.workflow.guards import FileName, holds
from wardian.core.workflow.process import Capability, Flow, Level, Process, Review, Rule, Verdict

_STRENGTH = {"allow": 0, "require_human_review": 1, "deny": 2}
_RECALL = Capability("memory_search", "read", "", "", scopes=("memory.search",))


def _title(policy: str, rule: Rule) -> str:
    return f"policy {policy}, rule {rule.id}"


def review_for(process: Process, verdict: Verdict, question: str) -> Review | None:
    if verdict.effect != "require_human_review":
        return None
    rule = next(r for name, each in process.policies.items() for r in each.rules if _title(name, r) == verdict.by)
    why = rule.about or rule.expression
    return Review(f"{question} The pack asks, by {verdict.by}{why and ': '}{why.rstrip('.')}.")


def _matches(rule: Rule, level: Level, names: Collection[str], scope: Mapping[str, Any]) -> bool:
    return (
        (rule.levels is None or level in rule.levels)
        and (rule.scopes is None or any(name in names for name in rule.scopes))
        and holds(rule.expression, scope)
    )


def rule_on(process: Process, policies: Collection[str], scope: Mapping[str, Any]) -> Verdict:
    """Each policy offers its first matching rule, and the strictest wins. Defaults count only if none matches."""
    call = scope["call"]
    tool, level, names = call["id"], call["level"], (call["id"], *call["scopes"])
    offers = []
    for name in policies:
        if rule := next((r for r in process.policies[name].rules if _matches(r, level, names, scope)), None):
            offers.append(Verdict(tool, rule.effect, _title(name, rule)))
    if not offers:
        offers = [Verdict(tool, process.policies[name].default, f"the default of policy {name}") for name in policies]
    if not offers:
        return Verdict(tool, "deny" if level in ("external_effect", "irreversible") else "allow", "the fallback policy")
    return max(offers, key=lambda verdict: _STRENGTH[verdict.effect])


def kinds_of(capability: Capability) -> tuple[str, ...]:
    """The scopes of the business rules that govern it."""
    return ("tool", "memory") if capability.id.startswith(("memory_", "memory.")) else ("tool",)


def scope_of(process: Process, flow: Flow, capability: Capability, arguments: Any, provider: str) -> dict[str, Any]:
    """What guards read of a call. The `provider` is its plugin or MCP server, if it has one."""
    scopes = (*capability.scopes, provider) if provider else capability.scopes
    call = {"id": capability.id, "level": capability.level, "scopes": scopes, "stage": flow.stage, "risk": process.risk}
    return flow.scope | {"input": arguments, "task": flow.input, "call": call}


def ruling(process: Process, capability: Capability, *scopes: dict[str, Any]) -> tuple[Verdict, str]:
    """The strictest verdict on any of them, and what to tell the model if it is a refusal."""
    rulings = (_ruling(process, capability, each) for scope in scopes for each in _on_any_disk(scope))
    return max(rulings, key=lambda ruled: _STRENGTH[ruled[0].effect])


def _on_any_disk(scope: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """`Secret` is `secret` on some disks and not on others, and a verdict must not depend on the machine."""
    yield scope
    if isinstance(path := scope["input"].get("path"), str):
        yield scope | {"input": scope["input"] | {"path": FileName(path)}}


def _ruling(process: Process, capability: Capability, scope: dict[str, Any]) -> tuple[Verdict, str]:
    """Of the business rules, then the policies."""
    stage, kinds = process.stages[scope["call"]["stage"]], kinds_of(capability)
    checks = [check for kind in kinds for check in process.before_call.get(kind, ())]
    if isinstance(scope["input"].get("path"), FileName):  # A schema takes only plain text.
        checks = [replace(check, schema="") for check in checks]
    if fault := broken(checks, scope):
        name = fault[0].name
        return Verdict(capability.id, "deny", name[0].lower() + name[1:]), fault[1].replace(name, "it", 1)
    policies = stage.policies + stage.memory_policies if "memory" in kinds else stage.policies
    return rule_on(process, policies, scope), "nothing was done, and the same call would be denied again"


def may_recall(process: Process, request: str, metadata: dict[str, Any]) -> bool:
    """Recall is a search that nobody asked for, and every stage reads what it finds.

    So each stage that has terms on memory must allow that search outright.
    """
    search, task = process.tools.get(_RECALL.id, _RECALL), parsed(request)
    for name, stage in process.stages.items():
        if not stage.ending and (stage.memory_policies or process.before_call.get("memory")):
            flow = Flow(task, process.metadata | metadata, next="", stage=name)
            scope = scope_of(process, flow, search, {"query": request}, "")
            if ruling(process, search, scope)[0].effect != "allow":
                return False
    return True
