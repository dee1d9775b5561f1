"""A pack's contracts, business rules and evaluations, against a run."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from wardian.core.schemas import misfit
from wardian.core.state import Run
from wardian.core.workflow.guards import holds, paths
from wardian.core.workflow.process import Check, Subject

_FENCED = re.compile(r"```(?:json)?\s*(.*)```", re.DOTALL)


def unfenced(answer: str) -> str:
    fenced = _FENCED.search(answer) if not answer.lstrip().startswith(("{", "[", '"')) else None
    return fenced[1] if fenced else answer


def parsed(answer: str) -> Any:
    """An answer that is not JSON is text."""
    try:
        return msgspec.json.decode(unfenced(answer))
    except (msgspec.DecodeError, RecursionError):
        return answer


def variables_in(guard: str) -> list[str]:
    return [path[1] for path in paths(guard) if path[0] == "variables"]


def _subject(subject: Subject, scope: Mapping[str, Any], run: Run | None) -> Any:
    """What a schema is checked against. A stage is `given` the task's input and the variables, as one object."""
    if subject in scope:
        return scope[subject]
    if subject in ("constraints", "acceptanceCriteria"):
        return scope["metadata"].get(subject, {})
    if subject == "given":
        return scope["input"] | scope["variables"] if isinstance(scope["input"], dict) else scope["variables"]
    assert run
    assert run.flow
    match subject:
        case "tool_trace":
            return [verdict.tool for verdict in run.flow.verdicts for _ in range(verdict.completed)]
        case "policy":
            return [{"tool": each.tool, "effect": each.effect, "by": each.by} for each in run.flow.verdicts]
        case "process":
            return run.flow.path
        case "cost":
            used = {"inputTokens": run.usage.input_tokens, "outputTokens": run.usage.output_tokens}
            return used | {"totalTokens": sum(used.values()), "usd": run.cost, "steps": run.steps}
    return {"ms": run.active_ms}


def broken(checks: Iterable[Check], scope: Mapping[str, Any], run: Run | None = None) -> tuple[Check, str] | None:
    """The first check that fails, and why."""
    for check in checks:
        if check.lenient and not all(name in scope["variables"] for name in variables_in(check.guard)):
            continue
        if not holds(check.guard, scope):
            return check, f"{check.name} does not hold: {check.guard}"
        if check.schema and (problem := misfit(check.schema, _subject(check.subject, scope, run))):
            wanted = f". The list of the run's calls must fit {check.schema}" * (check.subject == "tool_trace")
            return check, f"{check.name} is not met: {problem}{wanted}"
    return None
