"""The part of the fold that follows a workflow from stage to stage."""

from typing import Literal

from wardian.core import events as ev
from wardian.core.conversation import briefing, say
from wardian.core.fsm import IllegalEvent, P
from wardian.core.messages import UserMessage
from wardian.core.state import Run, State
from wardian.core.workflow.checks import parsed
from wardian.core.workflow.process import Flow
from wardian.core.workflow.variables import set_by


def apply_move(
    state: State, run: Run, event: ev.StageEntered | ev.StageCompleted | ev.StageFailed, at: int
) -> tuple[P, ...]:
    process, flow = state.agent.process, run.flow
    if not (process and flow) or event.stage != (flow.stage or flow.next):
        raise IllegalEvent(f"the run is not at the stage {event.stage}")
    reply, run.reply, run.calls, run.trouble, run.rejections, run.repeats = run.reply, None, [], None, 0, 0
    forked, flow.owed = bool(flow.owed), []
    approved = bool(flow.decision and flow.decision[0] == "approve")
    flow.decision, flow.review_due, flow.timed_out, flow.criticised = None, None, False, False
    match event:
        case ev.StageEntered():
            if approved:
                flow.approved = [*flow.setters]
            flow.stage, flow.next, flow.steps = event.stage, "", 0
            flow.began, flow.not_before = run.active_ms + flow.delay, flow.delay and at + flow.delay
            if event.attempt == 1 and not forked:
                flow.path.append(event.stage)
                flow.first_began = flow.began
            if not process.stages[event.stage].ending:
                flow.message_index = len(state.messages)
                say(state, UserMessage(briefing(state, process, flow)))
                return () if run.phase is P.REASONING else (P.REASONING,)
        case ev.StageCompleted():
            assert reply
            values = set_by(process, flow, parsed(reply.message.text))
            flow.variables |= values
            flow.setters |= {name: flow.stage for name in values if name in process.decisive}
            if approved:
                flow.approved = [*flow.setters]
            flow.stage, flow.next, flow.attempt, flow.delay = "", event.to, 1, 0
            flow.answer, flow.error = reply.message.text, None
        case ev.StageFailed():
            again = event.to == flow.stage != ""
            flow.stage, flow.next, flow.delay = "", "" if event.to == flow.next else event.to, event.delay
            flow.attempt = flow.attempt + 1 if again else 1
            flow.error = f"{event.code}: the stage {event.stage} failed. {event.message.rstrip('.')}."
    return ()


def note_decision(flow: Flow, decision: Literal["approve", "deny", "expire"], text: str = "") -> None:
    """Of the reviews that are owed, only the last approval lets the stage be entered."""
    if decision == "approve" and flow.owed[1:]:
        flow.owed, flow.review_due = flow.owed[1:], None
    else:
        flow.decision = decision, text
