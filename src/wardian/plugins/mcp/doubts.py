"""Writes that a server has answered with an error.

The protocol does not say whether such a write took effect: a time-out upstream looks just like a refused argument. So
the error is returned and the write stays in doubt. Code cannot send it again, and the model can only by a new approval.
"""

from dataclasses import dataclass, field

import msgspec

from wardian.core.failures import Failure
from wardian.core.journal import Entry
from wardian.core.state import call_of
from wardian.gate.context import Context

ADVICE = "The server does not say whether it took effect. Unless the error shows that, check before sending it again."
LOOK_BACK = 20
"""Calls. A limit keeps the cost of a step from growing with the session."""


@dataclass
class _Doubts:
    """By tool and arguments, those whose last sending is in doubt. `seen` counts this call's writes so far."""

    entries: dict[tuple[str, bytes], Entry] = field(default_factory=dict)
    seen: int = 0

    def note(self, writes: list[Entry]) -> None:
        for entry in writes:
            if entry.in_doubt:
                self.entries[entry.tool, entry.arguments] = entry
            elif entry.committed:
                self.entries.pop((entry.tool, entry.arguments), None)


async def warning(ctx: Context, tool: str, arguments: dict[str, object]) -> dict[str, str]:
    """What the approval of a write must say of an identical one before it."""
    frame, log, call = ctx.frame, ctx.gate.log, ctx.frame.call.request.id
    if not (doubts := frame.kept.get("mcp doubts")):
        doubts = _Doubts()
        doubts.note(await log.store.journal(log.session, call - LOOK_BACK, call - 1, writes_only=True))
        frame.kept["mcp doubts"] = doubts
    doubts.note(frame.writes[doubts.seen :])
    doubts.seen = len(frame.writes)
    if not (earlier := doubts.entries.get((tool, msgspec.json.encode(arguments, order="sorted")))):
        return {}
    if call_of(earlier.address) == call:
        raise Failure(f"It was not sent again, because this call has already sent it and got: {earlier.error}")
    said = (earlier.error or "").removesuffix(ADVICE).strip()[:500]
    return {"warning": f"The same write may already have taken effect. It got: {said}"}
