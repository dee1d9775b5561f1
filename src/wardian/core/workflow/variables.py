"""Whose answer may set a variable. Otherwise any stage could write `approved: true` for a later guard to read."""

from typing import Any

from wardian.core.workflow.checks import variables_in
from wardian.core.workflow.process import Flow, Process, Stage


def deciding(stage: Stage) -> list[str]:
    """The variables that its edges read."""
    return [*dict.fromkeys(name for edge in stage.edges for name in variables_in(edge.guard))]


def may_set(process: Process, flow: Flow, name: str) -> bool:
    stage, setter = process.stages[flow.stage], flow.setters.get(name)
    if name not in process.decisive or name in stage.sets or setter == flow.stage:
        return True
    if setter is None:
        return name in deciding(stage) or not process.decisive[name]
    return name in deciding(stage) and name not in flow.approved and name not in process.stages[setter].sets


def settled(process: Process, flow: Flow) -> dict[str, Any]:
    """What the stage at work has to leave as it is."""
    return {name: flow.variables[name] for name in flow.setters if not may_set(process, flow, name)}


def set_by(process: Process, flow: Flow, answer: Any) -> dict[str, Any]:
    """The part of an answer that joins the variables."""
    return {k: v for k, v in answer.items() if may_set(process, flow, k)} if isinstance(answer, dict) else {}
