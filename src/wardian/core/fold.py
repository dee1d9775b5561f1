"""`apply`: the one reducer behind live runs, recovery, replay and traces.

It changes the state in place, because a copy per event would make each step cost as much as the history.
"""

from copy import deepcopy
from typing import TypeVar
from zlib import crc32

from msgspec.structs import replace

from wardian.core import events as ev
from wardian.core.compaction import estimate_tokens
from wardian.core.conversation import attached, compact, request_of, say
from wardian.core.fsm import WORKING, IllegalEvent, Phase, walk
from wardian.core.messages import ToolCall, ToolResult, ToolResults, UserMessage
from wardian.core.state import Answer, Call, Run, State, Trouble, call_of, output_path
from wardian.core.workflow.checks import parsed
from wardian.core.workflow.process import Flow
from wardian.core.workflow.stages import apply_move, note_decision

FOLD_VERSION = 9
"""Raise it whenever the state or the fold changes: checkpoints of another version are ignored."""
KEPT_OUTPUTS = 200

P = Phase
Path = tuple[Phase, ...]
T = TypeVar("T")
_ENDINGS = {"completed": P.COMPLETED, "failed": P.FAILED, "cancelled": P.CANCELLED}


def apply(state: State, event: ev.Event, at: int) -> Path:
    """Fold one event in. Returns the FSM states that it took the run through."""
    if isinstance(event, ev.RunStarted):
        path = _start(state, event, at)
    elif _apply_to_session(state, event):
        return ()
    elif run := state.unfinished:
        if not (run.pending or isinstance(event, ev.RunResumed)):
            run.active_ms += max(0, at - run.last_at)
        run.last_at = at
        path = _apply_to_run(state, run, event, at)
    else:
        raise IllegalEvent(f"{type(event).__name__} needs a run")
    assert state.run
    state.run.phase = walk(state.run.phase, path)
    return path


def _apply_to_session(state: State, event: ev.Event) -> bool:
    held = state.holdings
    match event:
        case ev.SessionCreated():
            state.user = event.user
        case ev.SessionForked():
            state.messages, state.holdings = list(event.messages), deepcopy(event.holdings)
            state.holdings.allowed.clear()
            state.context_tokens = sum(map(estimate_tokens, state.messages))
        case ev.SessionImported():
            held.plugins.clear()
            held.limits.clear()
            held.allowed.clear()
            held.attached.clear()
            state.options = replace(state.options, auto_approve=False, served=False, base_dir=None, cwd=event.cwd)
            state.last_imported_call = held.last_call
            for call in state.run.calls if state.run else ():
                call.answers.clear()
        case ev.AgentSet():
            state.agent = event.agent
        case ev.OptionsSet():
            # A limit that the user has now set replaces the one that the model asked for.
            old, new = state.options.limits, event.options.limits
            held.limits = {key: value for key, value in held.limits.items() if getattr(old, key) == getattr(new, key)}
            state.options = event.options
        case ev.LimitsSet():
            held.limits |= event.limits
        case ev.PluginEnabled():
            held.plugins[event.name] = event.config
        case ev.PluginDisabled():
            held.plugins.pop(event.name, None)
            if event.name == "fs-read":
                held.attached.clear()
        case ev.WindowFound():
            state.found_window = event
        case ev.SourceRead():
            held.sources.append(event.source)
        case ev.Allowed():
            held.allowed[event.key] = len(held.sources)
        case ev.HandlerSet():
            _put(held.handlers, event.name, event.code)
        case ev.SharedStateSet():
            for key, blob in event.values.items():
                _put(held.shared, key, blob)
        case ev.Compensated():
            state.compensated.add(event.address)
        case ev.LateOutcome():
            if state.run:
                state.run.late[event.address] = event.text
        case _:
            return False
    return True


def _put(mapping: dict[str, T], key: str, value: T | None) -> None:
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def _start(state: State, event: ev.RunStarted, at: int) -> Path:
    if state.unfinished:
        raise IllegalEvent(f"run {state.unfinished.id} has not finished")
    brief, held = event.brief or ev.Brief(), state.holdings
    run = state.run = Run(event.run, event.kind, event.prompt, state.options.model, at, at, brief)
    if not event.forked:
        held.attached |= brief.files
    path = (P.RUN_INITIALIZED, P.CONTEXT_BUILT, P.REASONING)
    if event.calls:
        run.calls = [Call(request) for request in event.calls]
        state.holdings.last_call = event.calls[-1].id
        return (*path, P.ACTION_SELECTED)
    if not event.forked:
        run.request_index = len(state.messages)
        note = event.note if event.note != held.note else ""
        say(state, request_of(state, run, [note, attached(brief.files)], brief.skills | brief.hints))
        held.note = event.note
    if process := state.agent.process:
        run.flow = deepcopy(event.flow) or Flow(parsed(run.prompt), process.metadata | brief.metadata, process.initial)
        if run.connecting and any(tool.server for tool in process.tools.values()):
            held.last_call += 1
            run.calls = [Call(ToolCall("connect_servers", "{}", id=held.last_call))]
            return (*path, P.ACTION_SELECTED)
    return path


def _spend(run: Run, event: ev.ModelReplied | ev.ModelConsulted | ev.Compacted) -> None:
    run.usage += event.usage
    run.cost += event.cost


def _apply_to_run(state: State, run: Run, event: ev.Event, at: int) -> Path:
    match event:
        case ev.ModelReplied():
            return _replied(state, run, event)
        case ev.CallStarted():
            call = run.call(event.call)
            run.running += not (call.started or call.result)
            call.started = True
            return () if run.phase is P.ACTING else (P.POLICY_CHECKED, P.ACTING)
        case ev.CallFinished():
            return _finished(state, run, event)
        case ev.ModelConsulted():
            _spend(run, event)
        case ev.AnswerRejected():
            run.reply = None
            run.rejections += 1
            if run.flow:
                run.flow.decision, run.flow.review_due, run.flow.criticised = None, None, True
            say(state, UserMessage(event.reason))
            return (P.REASONING,)
        case ev.StageEntered() | ev.StageCompleted() | ev.StageFailed():
            return apply_move(state, run, event, at)
        case ev.StageTimedOut() if run.flow:
            run.flow.timed_out = True
        case ev.CompactionStarted():
            state.summarising = event.cut, at
            run.compactions += 1
        case ev.CompactionFailed():
            state.summarising, state.summary_failed = None, True
        case ev.Compacted():
            compact(state, run, event)
            _spend(run, event)
        case ev.RecoveryChosen():
            return _recovering(state, run, event, at)
        case ev.RunResumed():
            return (P.RECOVERING, run.phase) if run.phase in WORKING else ()
        case ev.WaitOpened(wait):
            run.wait = wait
            if wait.kind in ("timer", "signal"):
                if wait.kind == "signal" and any(signal.key == wait.subject for signal in run.signals):
                    run.wait = None  # It came while the call was being set aside.
                return ()
            if run.flow and not wait.address:
                run.flow.decision, run.flow.review_due = None, wait.due
                toward = {P.REASONING: (P.ACTION_SELECTED, P.HUMAN_REVIEW), P.HUMAN_REVIEW: ()}
                return toward.get(run.phase, (P.HUMAN_REVIEW,))
            return (P.QUARANTINED if wait.kind == "quarantine" else P.HUMAN_REVIEW,)
        case ev.WaitResolved():
            return _resolved(run, event, at)
        case ev.SignalReceived():
            run.signals.append(event)
            if run.wait and run.wait.kind == "signal" and run.wait.subject == event.key:
                run.wait = None
        case ev.SignalTaken():
            run.signals.remove(next(signal for signal in run.signals if signal.key == event.key))
        case ev.RunPaused():
            run.paused = event.paused
        case ev.StopRequested():
            run.stop = event
        case ev.RunFinished():
            if any(call.result is None for call in run.calls):
                raise IllegalEvent("a run cannot finish before its calls")
            run.end = event
            if run.kind == "undo" and state.messages and event.output:
                say(state, UserMessage(f"[The user undid an earlier run: {event.output[:2000]}]"))
            return (_ENDINGS[event.status],)
    return ()


def _replied(state: State, run: Run, event: ev.ModelReplied) -> Path:
    say(state, event.message)
    if event.usage.input_tokens:
        state.context_tokens = event.usage.input_tokens + estimate_tokens(event.message)
    run.steps += 1
    if run.flow:
        run.flow.steps += 1
    if event.paid:
        _spend(run, event)
    run.trouble, run.compactions, run.progress = None, 0, False
    run.calls, run.running, run.settled = [Call(request) for request in event.message.calls], 0, 0
    if not run.calls:
        run.reply = event
        return (P.ACTION_SELECTED, P.VERIFYING)
    state.holdings.last_call = run.calls[-1].request.id
    return (P.ACTION_SELECTED,)


def _finished(state: State, run: Run, event: ev.CallFinished) -> Path:
    call = run.call(event.call)
    if call.result or not (call.started or run.halted):
        raise IllegalEvent(f"call {event.call} is not running")
    call.result = ToolResult(event.call, event.text, event.failed)
    run.running -= call.started
    while run.settled < len(run.calls) and run.calls[run.settled].result:
        run.settled += 1
    run.files.update(dict.fromkeys(event.files))
    run.progress |= event.progress
    run.host_calls += event.host_calls
    run.journal_bytes += event.journal_bytes
    state.created_files += event.created
    if (event.failed or event.gave_up) and event.progress:
        run.failed_calls.append(event.call)
    if run.flow:
        run.flow.verdicts += event.verdicts
    if event.whole:
        outputs = state.holdings.outputs
        outputs[output_path(event.call)] = event.whole
        if len(outputs) > KEPT_OUTPUTS:
            del outputs[next(iter(outputs))]

    path: Path = (P.OBSERVATION_RECORDED, P.VERIFYING)
    if run.running:
        path = ()
    elif run.kind == "prompt" and not run.connecting and run.settled == len(run.calls):
        _end_step(state, run)
        path = (*path, P.MEMORY_SYNC, P.REASONING)
    if run.halted:
        return () if run.stop or run.calls else (P.RECOVERING, P.REASONING)
    return path


def _end_step(state: State, run: Run) -> None:
    say(state, ToolResults(tuple(call.result for call in run.calls if call.result)))
    step = crc32(repr([(c.request.name, c.request.arguments, c.result and c.result.text) for c in run.calls]).encode())
    failed = all(call.result and call.result.failed for call in run.calls)
    run.repeats = run.repeats + 1 if step == run.last_step and (failed or not run.progress) else 0
    run.last_step = step
    run.calls = []


def _recovering(state: State, run: Run, event: ev.RecoveryChosen, at: int) -> Path:
    if event.strategy == "fallback":
        run.model, run.trouble = state.options.fallback_model or run.model, None
    elif not event.address:
        run.trouble = Trouble(event, run.trouble.since, run.trouble.attempts) if run.trouble else Trouble(event, at)
        run.trouble.attempts += 1
    if event.strategy == "compensate":
        return (P.COMPENSATING, P.RECOVERING, run.phase)
    if event.strategy in ("retry", "wait", "reconcile", "fallback", "degrade"):
        return (P.RECOVERING, run.phase)
    return ()


def _resolved(run: Run, event: ev.WaitResolved, at: int) -> Path:
    wait, run.wait = run.wait, None
    if wait is None:
        raise IllegalEvent("the run is not waiting")
    expired = wait.kind == "approval" and wait.due is not None and at >= wait.due
    if expired and wait.address:
        event = ev.WaitResolved("deny", "Nobody reviewed it in time")
    if run.flow and not wait.address:
        if expired:
            note_decision(run.flow, "expire")
        elif event.decision != "due":
            note_decision(run.flow, "deny" if event.decision == "deny" else "approve", event.text)
        return ()
    if event.decision == "due":  # Nobody has decided anything: the call runs again, and finds out for itself.
        return () if wait.kind in ("timer", "signal") else (P.ACTING,)
    run.call(call_of(wait.address)).answers[wait.address] = Answer(wait.subject, event.decision, event.text, at)
    return (P.HUMAN_REVIEW, P.ACTING) if wait.kind == "quarantine" else (P.ACTING,)
