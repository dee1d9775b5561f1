"""A reply while it arrives. Whatever the model sent, what comes out is safe to store and to send again."""

import codecs
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import astuple

from wardian.core.messages import AssistantMessage, Reasoning, ToolCall, Usage
from wardian.core.values import well_formed
from wardian.models.model import OnDelta, Reply

MAX_DEPTH = 200
MAX_COUNT = 2**32
_Utf16Decoder = codecs.getincrementaldecoder("utf-16-le")
_decode = json.JSONDecoder(strict=False).decode
_MARKS = re.compile(r'\\.|["{}]', re.DOTALL)


def read_json(text: str) -> Any:
    """Raises ValueError. What only just fits Python's stack here would overflow it in some later reader.

    msgspec refuses half a surrogate pair, which a delta may well end with, and the raw newlines that models leave.
    """
    with suppress(RecursionError):
        level = [value := _decode(text)]
        for _ in range(MAX_DEPTH):
            if len(text) < 2 * MAX_DEPTH or not (level := [each for each in level if isinstance(each, list | dict)]):
                return value
            level = [inner for each in level for inner in (each.values() if isinstance(each, dict) else each)]
    raise ValueError(f"values nest {MAX_DEPTH} deep or more")


class StreamedText:
    """Holds back the first half of a surrogate pair until the next piece shows whether the second follows."""

    def __init__(self) -> None:
        self._decoder = _Utf16Decoder("replace")
        self._pieces: list[str] = []
        self.length = 0

    def add(self, piece: str, *, last: bool = False) -> str:
        ready = self._decoder.decode(piece.encode("utf-16-le", "surrogatepass"), last)
        self._pieces.append(ready)
        self.length += len(ready)
        return ready

    def __str__(self) -> str:
        return "".join(self._pieces)


@dataclass
class DraftCall:
    name: str
    pieces: list[str] = field(default_factory=list)
    _read: int = 0
    _depth: int | None = None
    _quoted: bool = False

    def is_closed(self) -> bool:
        """Whether the braces so far have opened and closed. Each piece is read once."""
        for mark in _MARKS.findall("".join(self.pieces[self._read :])):
            self._quoted ^= mark == '"'
            if not self._quoted and mark in "{}":
                self._depth = (self._depth or 0) + (1 if mark == "{" else -1)
        self._read = len(self.pieces)
        return self._depth == 0

    def finish(self, *, cut_off: bool) -> ToolCall:
        name, text = well_formed(self.name), "".join(self.pieces).strip()
        try:
            value = read_json(text if text or cut_off else "{}")
            arguments = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        except ValueError as error:
            if cut_off:
                return ToolCall(name, "{}", "The output limit cut the arguments off. Do the work in smaller calls.")
            return ToolCall(name, "{}", f"The arguments are not valid JSON ({error}). Send one JSON object.")
        if not isinstance(value, dict):
            return ToolCall(name, "{}", f"The arguments must be a JSON object, not {well_formed(arguments[:80])}.")
        return ToolCall(name, well_formed(arguments))


@dataclass
class DraftReasoning:
    form: str
    after: tuple[int, int] = (0, 0)
    signature: list[str] = field(default_factory=list)
    text: StreamedText = field(default_factory=StreamedText)

    def finish(self) -> Reasoning:
        return Reasoning(self.form, str(self.text), well_formed("".join(self.signature)), self.after)


class Draft:
    """`complete` means that the server said why the reply ended; `closed`, that nothing more of use will follow.

    `may_drop_history` marks a server that answers a prompt longer than its window by leaving some of it out.
    """

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self.text = StreamedText()
        self.calls: list[DraftCall] = []
        self.reasoning: list[DraftReasoning] = []
        self.usage = Usage()
        self.truncated = False
        self.complete = False
        self.closed = False
        self.may_drop_history = False
        self.before_finish: Callable[[], None] = lambda: None

    def say(self, piece: str, *, last: bool = False) -> None:
        if ready := self.text.add(piece, last=last):
            self._on_delta("text", ready)

    def think(self, block: DraftReasoning, piece: str, *, last: bool = False) -> None:
        if ready := block.text.add(piece, last=last):
            self._on_delta("reasoning", ready)

    def begin_thought(self, form: str) -> DraftReasoning:
        self.reasoning.append(block := DraftReasoning(form, (self.text.length, len(self.calls))))
        return block

    def finish(self, model: str, prefix: tuple[str, ...] = ()) -> Reply:
        self.before_finish()
        for block in self.reasoning:
            self.think(block, "", last=True)
        self.say("", last=True)
        calls = tuple(call.finish(cut_off=self.truncated and call is self.calls[-1]) for call in self.calls)
        reasoning = tuple(block.finish() for block in self.reasoning)
        # A count that cannot be true would upset the budget and overflow the store.
        usage = Usage(*(count if 0 <= count < MAX_COUNT else 0 for count in astuple(self.usage)))
        return Reply(AssistantMessage(model, str(self.text), calls, reasoning), usage, self.truncated, prefix)
