"""What a pack's policies say of a call."""

from collections.abc import Collection, Mapping
from typing import Any

from wardian.core.workflow.guards import holds
from wardian.core.workflow.process import Level, Process, Review, Rule, Verdict

_STRENGTH = {"allow": 0, "require_human_review": 1, "deny": 2}


def strength(verdict: Verdict) -> int:
    return _STRENGTH[verdict.effect]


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
    return max(offers, key=strength)
