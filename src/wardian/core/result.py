"""How a run stands, for the person who started it."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import msgspec
from msgspec import Struct

from wardian.core.events import RunKind, Status, Wait
from wardian.core.messages import Usage
from wardian.core.state import Run

if TYPE_CHECKING:  # A default needs Python 3.13, and only type checkers read it.
    import typing_extensions

    Output = typing_extensions.TypeVar("Output", covariant=True, default=Any)
else:
    Output = TypeVar("Output", covariant=True)


class Result(Struct, Generic[Output], frozen=True):
    """`output` is the answer: text, an instance of the agent's output type, or what a handler returned.

    `files` holds the real paths that the run wrote. `pending` says what a waiting or quarantined run needs.
    """

    session_id: str
    run_id: str
    status: Status
    output: Output = cast(Any, None)
    files: tuple[str, ...] = ()
    usage: Usage = Usage()
    error: str | None = None
    pending: Wait | None = None
    steps: int = 0
    kind: RunKind = "prompt"


def result_of(session: str, run: Run) -> Result:
    output: Any = run.end.output if run.end and (run.end.output or run.end.status == "completed") else None
    error = run.end.error if run.end else None
    if output and run.flow:
        output = msgspec.json.decode(output)
    elif output and run.kind != "prompt":
        value = msgspec.json.decode(output)
        output, error = value.get("result"), value.get("error")
        if value.get("committed"):
            error = f"{error}\nAlready done: {'; '.join(value['committed'])}"
    pending = run.pending
    if pending and pending.address in run.late:
        pending = msgspec.structs.replace(pending, detail=pending.detail | {"late_outcome": run.late[pending.address]})
    return Result(session, run.id, run.status, output, tuple(run.files), run.usage, error, pending, run.steps, run.kind)
