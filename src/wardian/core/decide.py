"""`decide`: what a session should do next, from its state alone."""

from itertools import takewhile

import msgspec
from msgspec import Struct

from wardian.core.compaction import choose_cut
from wardian.core.events import RunFinished, StopRequested
from wardian.core.state import Call, Run, State
from wardian.core.workflow import steps as workflow

MAX_COMPACTIONS = 3
COMPACT_AT = 0.8
BLOCK_AT = 0.95


class AskModel(Struct, frozen=True):
    not_before: int = 0


class Compact(Struct, frozen=True):
    """Begin a summary of the first `cut` messages or, with no cut, wait for the one that is under way."""

    cut: int = 0
    not_before: int = 0


class Invoke(Struct, frozen=True):
    """These calls may run side by side."""

    calls: list[Call]


class Abandon(Struct, frozen=True):
    """Give these calls a result without running them any further."""

    calls: list[Call]


class CheckAnswer(Struct, frozen=True):
    text: str


class Park(Struct, frozen=True):
    """Nothing can be done until `due`, or until a command arrives."""

    due: int | None = None


Command = AskModel | Compact | Invoke | Abandon | CheckAnswer | Park | StopRequested | workflow.Move


def decide(state: State) -> Command:
    run = state.unfinished
    if run is None:
        return Park()
    upcoming = next(run.open_calls(), None)
    if run.stop:
        return Abandon([*run.open_calls()]) if upcoming else RunFinished(run.stop.status, error=run.stop.reason)
    if pending := run.pending:
        return Park(None if run.paused else pending.due)
    if upcoming and run.halted:
        return Abandon([*run.open_calls()])
    if (run.kind != "prompt" or run.connecting) and (
        failed := next((c.result for c in run.calls if c.result and c.result.failed), None)
    ):
        if upcoming or run.flow:
            return StopRequested("failed", msgspec.json.decode(failed.text)["error"])
        return RunFinished("failed", failed.text)
    if upcoming:
        return Invoke([*takewhile(lambda call: call.request.overlaps, run.open_calls())] or [upcoming])
    if run.flow and state.agent.process and (move := workflow.move(state.agent.process, run, run.flow)):
        return move
    if run.calls and (result := run.calls[-1].result):
        return RunFinished("completed", result.text)
    if run.reply:
        text = run.reply.message.text
        if run.reply.truncated:
            return RunFinished("failed", text, "The answer was cut off by the model's output limit. Ask for the rest.")
        return CheckAnswer(text) if state.agent.output else RunFinished("completed", text)
    if reason := _reason_to_stop(state, run):
        return RunFinished("failed", error=reason)
    if (left := time_left(state, run)) is not None and left <= 0:
        return out_of_time(state)

    not_before = run.trouble.last.retry_at if run.trouble else run.flow.not_before if run.flow else 0
    window = state.window
    fill = state.context_tokens / window if window else 0
    overflowed = is_overflowing(run)
    if state.summarising:
        return Compact(0, not_before) if overflowed or fill >= BLOCK_AT else AskModel(not_before)
    full = fill >= (BLOCK_AT if state.summary_failed else COMPACT_AT)
    if overflowed or (full and not run.compactions and can_compact(state, run)):
        return Compact(choose_cut(state.messages, min(state.context_tokens, window or 10**9) // 4), not_before)
    return AskModel(not_before)


def is_overflowing(run: Run) -> bool:
    return bool(run.trouble and run.trouble.last.strategy == "degrade")


def can_compact(state: State, run: Run) -> bool:
    return len(state.messages) > 1 and run.compactions < MAX_COMPACTIONS


def time_left(state: State, run: Run) -> float | None:
    """Seconds of the time budget that were left at the run's last event."""
    return None if state.options.max_time is None else state.options.max_time - run.active_ms / 1000


def out_of_time(state: State) -> StopRequested:
    return StopRequested("failed", f"The run used up its {state.options.max_time:g} seconds. Raise --max-time.")


def _reason_to_stop(state: State, run: Run) -> str | None:
    options = state.options
    if run.trouble and run.trouble.last.strategy == "fail":
        return run.trouble.last.message
    if run.rejections > workflow.MAX_REJECTIONS:
        return f"The model's answer did not fit the output type in {run.rejections} tries. Simplify the type."
    if run.repeats >= options.max_repeats:
        return (
            f"The run makes no progress: the model made the same calls with the same results {run.repeats + 1} times."
            " Reword the request, or raise --max-repeats."
        )
    if run.steps >= options.max_steps:
        return f"The run used up its {options.max_steps} steps. Raise --max-steps."
    if options.max_tokens and run.usage.input_tokens + run.usage.output_tokens >= options.max_tokens:
        return f"The run used up its {options.max_tokens} tokens. Raise --max-tokens."
    if options.max_cost is not None and run.cost >= options.max_cost:
        return f"The run used up its ${options.max_cost:g}: it has cost ${run.cost:.4f}. Raise --max-cost."
    return None
