"""What can be watched while a run goes on."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from wardian.core import events as ev
from wardian.core.state import State


class Update(Struct, frozen=True):
    """A piece of the model's `text` or `reasoning`; a `call` with its arguments, then its `result` or `error`; or a
    `notice`. After a `retry`, the pieces since the last call are void and come again. `call` pairs a
    result with its call, since reads overlap. A result has the `arguments` too, for whoever missed the call.
    """

    kind: Literal["text", "reasoning", "call", "result", "error", "retry", "notice"]
    text: str
    run_id: str
    tool: str = ""
    call: int = 0
    arguments: str = ""
    after: int = 0
    """For a piece of a reply: the number of the last event before the model was asked."""


Listener = Callable[[Update], None]


def relay(state: State, listener: Listener) -> Callable[[ev.Event], None]:
    def tell(event: ev.Event) -> None:
        if update := _update_for(state, event):
            listener(update)

    return tell


def _update_for(state: State, event: ev.Event) -> Update | None:
    """`state` is the one before the event."""
    if isinstance(event, ev.RunStarted):
        return Update("notice", f"Started {event.run} in the {state.limits.engine} sandbox", event.run)
    run = state.run
    if run is None:
        return None
    match event:
        case ev.RunResumed():
            return Update("notice", f"Resumed {run.id}", run.id)
        case ev.CallStarted():
            request = run.call(event.call).request
            return Update("call", request.arguments, run.id, request.name, event.call)
        case ev.CallFinished():
            request = run.call(event.call).request
            name, arguments = request.name, request.arguments
            return Update("error" if event.failed else "result", event.text, run.id, name, event.call, arguments)
        case ev.RecoveryChosen() if event.strategy in ("retry", "wait", "fallback", "degrade", "reconcile"):
            kind: Literal["notice", "retry"] = "notice" if event.address else "retry"
            return Update(kind, f"{event.source}: {event.message} [{event.strategy}]", run.id)
        case ev.AnswerRejected():
            return Update("retry", event.reason, run.id)
        case ev.CompactionStarted():
            return Update("notice", f"Summarising {event.cut} earlier messages", run.id)
        case ev.CompactionFailed():
            return Update("notice", f"Could not summarise, so the history is kept whole: {event.message}", run.id)
        case ev.Compacted():
            return Update("notice", f"Summarised {event.cut} earlier messages", run.id)
        case ev.WaitOpened() if event.wait.due:
            return Update("notice", event.wait.message, run.id)
    return None
