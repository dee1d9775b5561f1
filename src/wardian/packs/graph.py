"""A workflow as a Mermaid flowchart."""

import re

from wardian.packs.checks import is_failure_edge
from wardian.packs.format import Workflow


def _label(text: str) -> str:
    """Mermaid reads markup, Markdown and directives even inside quotes, so every sign becomes a character code."""
    return '"' + re.sub(r"[^\w .,=!?/+-]|_", lambda sign: f"#{ord(sign[0])};", " ".join(text.split())) + '"'


def mermaid(workflow: Workflow) -> str:
    names = {state.id: f"s{number}" for number, state in enumerate(workflow.states)}
    lines = [f'start((" ")) --> {names[workflow.initial_state]}']
    for state in workflow.states:
        reviewed = state.review and state.review.required
        form = "([%s])" if state.id in workflow.terminal_states else "{{%s}}" if reviewed else "[%s]"
        lines.append(names[state.id] + form % _label(state.id + (", after review" if reviewed else "")))
    for edge in workflow.transitions:
        arrow = f"-->|{_label(edge.guard)}|" if edge.guard.strip() else "-->"
        lines.append(
            f"{names[edge.source]} {'-.->' if is_failure_edge(workflow, edge) else arrow} {names[edge.target]}"
        )
    return "\n  ".join(["flowchart TD", *lines])
