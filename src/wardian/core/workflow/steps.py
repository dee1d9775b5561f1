"""What a workflow does next, between the model's steps."""

from typing import Any
from zlib import crc32

from wardian.core import events as ev
from wardian.core.state import Run
from wardian.core.values import encode
from wardian.core.workflow.checks import broken, parsed
from wardian.core.workflow.guards import holds
from wardian.core.workflow.policy import review_for, rule_on
from wardian.core.workflow.process import Check, Flow, Process, Review, Stage
from wardian.core.workflow.variables import deciding, may_set, set_by, settled

Move = ev.StageEntered | ev.StageCompleted | ev.StageFailed | ev.AnswerRejected | ev.WaitOpened | ev.RunFinished
MAX_REJECTIONS = 3
RETRIED = ("STAGE_BUDGET_EXHAUSTED", "OUTPUT_INVALID", "EVALUATION_FAILED")
"""The failures that a retry policy covers unless it names its own."""
CODES = (*RETRIED, "STAGE_TIMEOUT", "FSM_GUARD_REJECTED")
_CRITIQUE = "Before that counts, look for faults in it against the goal. Then give your answer again, corrected."


def time_left(process: Process, run: Run, flow: Flow) -> int | None:
    """Of the stage's time at the run's last event. Waiting for a person, a timer or a signal does not count."""
    limit = process.stages[flow.stage].timeout if flow.stage and not flow.timed_out else None
    return None if limit is None else flow.began + limit - run.active_ms


def move(process: Process, run: Run, flow: Flow) -> Move | None:
    """None while the stage needs the model."""
    if not flow.stage:
        return _enter(process, run, flow)
    stage = process.stages[flow.stage]
    if stage.ending == "completed":
        return ev.RunFinished("completed", encode(parsed(flow.answer)).decode())
    if stage.ending:
        return ev.RunFinished(stage.ending, error=flow.error or f"The workflow ended at {flow.stage}: {stage.goal}")
    if flow.timed_out:
        return _timed_out(stage, run, flow)
    if run.reply:
        return _answered(process, stage, run, flow)
    if stage.max_steps and flow.steps >= stage.max_steps:
        return _fail(stage, run, flow, "STAGE_BUDGET_EXHAUSTED", f"It used up its {stage.max_steps} steps (maxSteps)")
    return None


def _enter(process: Process, run: Run, flow: Flow) -> Move:
    if not flow.next:
        return ev.RunFinished("failed", error=flow.error)
    stage = process.stages[flow.next]
    if flow.owed:
        return _reviewed(flow.owed[0], stage, run, flow) or ev.StageEntered(flow.next, flow.attempt)
    if flow.attempt == 1:
        if fault := broken(stage.before, flow.scope):
            return _fail(stage, run, flow, "FSM_TRANSITION_NOT_ALLOWED", fault[1])
        if stage.review and (held := _reviewed(stage.review, stage, run, flow, flow.answer)):
            return held
    return ev.StageEntered(flow.next, flow.attempt)


def _reviewed(
    review: Review, stage: Stage, run: Run, flow: Flow, answer: str = "", variables: dict[str, Any] | None = None
) -> Move | None:
    """None once a person has approved. `variables` are what they would become."""
    decision, text = flow.decision or ("", "")
    if decision == "approve":
        return None
    if decision == "deny":
        return _fail(stage, run, flow, "HUMAN_REVIEW_REJECTED", f"A person rejected it{text and ': '}{text}")
    if decision == "expire":
        return _fail(stage, run, flow, "HUMAN_REVIEW_EXPIRED", f"Nobody reviewed it in {review.timeout} ms")
    name, value = flow.stage or flow.next, parsed(answer)
    detail: dict[str, Any] = {"stage": name, "goal": stage.goal, "input": flow.input}
    detail["variables"] = variables = variables or flow.variables
    among_them = isinstance(value, dict) and value.keys() <= variables.keys()
    detail |= {"answer": "" if among_them else answer, "approverRole": review.role}
    due = flow.review_due or (review.timeout and run.last_at + review.timeout)
    subject = f"{name} {len(flow.path)} {flow.attempt} {run.steps}" + "+" * len(flow.owed)
    shown = {key: value for key, value in detail.items() if value}
    return ev.WaitOpened(ev.Wait("approval", review.reason, "", subject, shown, due))


def _timed_out(stage: Stage, run: Run, flow: Flow) -> Move:
    message = f"It took over {stage.timeout} ms (timeoutMs)"
    if stage.on_timeout != "human_review":
        return _fail(stage, run, flow, "STAGE_TIMEOUT", message)
    review = Review(f"The stage {flow.stage} took over {stage.timeout} ms. Try it again?")
    return _reviewed(review, stage, run, flow) or ev.StageFailed(flow.stage, "STAGE_TIMEOUT", message, flow.stage)


def _answered(process: Process, stage: Stage, run: Run, flow: Flow) -> Move:
    assert run.reply
    text = run.reply.message.text
    answer = parsed(text)
    variables = flow.variables | set_by(process, flow, answer)
    scope = flow.scope | {"variables": variables, "output": answer}
    last_step = bool(stage.max_steps and flow.steps >= stage.max_steps)

    def repair(code: str, problem: str, final: bool = False) -> Move:
        if final or last_step or run.rejections >= MAX_REJECTIONS:
            return _fail(stage, run, flow, code, problem)
        return ev.AnswerRejected(f"That answer cannot be used. {problem}. Put that right, and answer again.")

    def check(checks: tuple[Check, ...]) -> Move | None:
        if not (fault := broken(checks, scope, run)):
            return None
        code = "OUTPUT_INVALID" if fault[0].subject in scope else "EVALUATION_FAILED"
        return repair(code, fault[1], fault[0].final)

    if run.reply.truncated:
        return repair("OUTPUT_INVALID", "It was cut off by the model's output limit")
    if stage.critique and not (flow.criticised or last_step):
        return ev.AnswerRejected(_CRITIQUE)
    if problem := _undecided(process, flow, answer):
        return repair("OUTPUT_INVALID", problem)
    if refused := check(stage.after):
        return refused
    edge = next((edge for edge in stage.edges if holds(edge.guard, scope)), None)
    if edge is None:
        guards = "; ".join(f"to {edge.target} if {edge.guard}" for edge in stage.edges)
        return _fail(stage, run, flow, "FSM_GUARD_REJECTED", f"No transition applies ({guards})")
    review = stage.assessment
    if (end := process.stages[edge.target]).ending == "completed":
        if refused := check(process.output + end.after):
            return refused
        call = {"id": "output", "level": "none", "scopes": (), "stage": flow.stage, "risk": process.risk}
        verdict = rule_on(process, process.output_policies, scope | {"call": call, "task": flow.input})
        if verdict.effect == "deny":
            return repair("FSM_POLICY_DENIED", f"It is denied by {verdict.by}")
        asked = review_for(process, verdict, "Accept the output?")
        review = review or end.assessment or process.output_review or asked
    if review and flow.decision and flow.decision[0] == "deny" and flow.decision[1]:
        return repair("HUMAN_REVIEW_REJECTED", f"A reviewer says: {flow.decision[1]}")
    held = review and _reviewed(review, stage, run, flow, text, variables)
    return held or ev.StageCompleted(flow.stage, edge.target)


def _undecided(process: Process, flow: Flow, answer: Any) -> str:
    """Why the answer cannot be left to choose an edge, if there is a reason."""
    if isinstance(answer, dict):
        for name, value in settled(process, flow).items():
            if answer.get(name, value) != value:
                return f"{flow.setters[name]} has settled {name} as {_short(value)}, and this stage cannot change it"
        return ""
    # Prose would take whichever edge holds for the old variables, though the model has decided nothing.
    due = [name for name in deciding(process.stages[flow.stage]) if flow.setters.get(name, flow.stage) == flow.stage]
    return f"It must be one JSON object, with {', '.join(due)}" if due else ""


def _short(value: Any) -> str:
    text = encode(value).decode()
    return text if len(text) <= 200 else f"{text[:200]}…"


def _fail(stage: Stage, run: Run, flow: Flow, code: str, message: str) -> ev.StageFailed:
    policy, name = stage.attempts, flow.stage or flow.next
    covered = code in (policy.codes or RETRIED) or (code == "STAGE_TIMEOUT" and stage.on_timeout == "retry")
    backoff = min(policy.backoff << min(flow.attempt - 1, 30), policy.max_backoff)
    delay = round(backoff * (1 + policy.jitter * (crc32(f"{run.id} {name} {flow.attempt}".encode()) / 2**31 - 1)))
    in_time = policy.max_elapsed is None or run.active_ms + delay - flow.first_began <= policy.max_elapsed
    if flow.stage and covered and in_time and flow.attempt < policy.most:
        return ev.StageFailed(name, code, message, name, delay)
    return ev.StageFailed(name, code, message, stage.on_failure)


def instructions(process: Process, flow: Flow) -> str:
    """What the model is told on entering a stage."""
    stage = process.stages[flow.stage]
    lines = [f"[Stage {flow.stage}] {stage.goal}"]
    if flow.attempt > 1:
        lines.append(f"This is attempt {flow.attempt}. {flow.error} Do not repeat what has been done.")
    if process.tools:
        lines.append(f"Tools for this stage: {', '.join(stage.tools) or 'none'}.")
    for name in stage.tools:
        if (tool := process.tools.get(name)) and not tool.listed:
            lines.append(f"Through use_tool, {name}: {tool.description} It takes {tool.input_schema}")
    if stage.servers:
        lines.append(f"MCP servers for this stage: {', '.join(stage.servers)}.")
    lines += [f"The skill tool can load {name}: {about}" for name, about in stage.skills.items()]
    if fixed := [f"{name} is {_short(value)}" for name, value in settled(process, flow).items()]:
        lines.append(f"Settled, and not for this stage to change: {'; '.join(fixed)}.")
    if names := [name for name in deciding(stage) if may_set(process, flow, name)]:
        ways = "; ".join(
            f"{edge.target} if {edge.guard}" if edge.guard else f"else {edge.target}" for edge in stage.edges
        )
        lines.append(f"Answer with one JSON object. Its {', '.join(names)} will decide what comes next: {ways}.")
    lines += [
        f"Your answer must be JSON that fits {c.schema}" for c in stage.after if c.schema and c.subject == "output"
    ]
    lines += [f"The list of the run's calls must fit {c.schema}" for c in stage.after if c.subject == "tool_trace"]
    last = [edge for edge in stage.edges if process.stages[edge.target].ending == "completed"]
    when = (
        ""
        if len(last) == len(stage.edges)
        else f"If {' or '.join(edge.guard or 'nothing else applies' for edge in last)}: "
    )
    for check in process.output if last else ():
        if check.schema and check.subject == "output" and check.schema not in [c.schema for c in stage.after]:
            lines.append(f"{when}Your answer is the task's output, and must be JSON that fits {check.schema}")
    for edge in last:
        for check in process.stages[edge.target].after:
            if check.schema and check.subject == "output":
                lines.append(f"If {edge.guard or 'nothing else applies'}: it must also fit {check.schema}")
    return "\n".join(lines)
