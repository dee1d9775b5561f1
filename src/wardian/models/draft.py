"""A reply while it arrives. Whatever the model sent, what comes out is safe to store and to send again."""

import codecs
import json
from dataclasses import dataclass, field

from wardian.core.messages import AssistantMessage, Reasoning, ToolCall, Usage
from wardian.core.values import well_formed
from wardian.models.model import OnDelta, Reply

_Utf16Decoder = codecs.getincrementaldecoder("utf-16-le")


class StreamedText:
    """Holds back the first half of a surrogate pair until the next piece shows whether the second follows."""

    def __init__(self) -> None:
        self._decoder = _Utf16Decoder("replace")
        self._pieces: list[str] = []

    def add(self, piece: str, *, last: bool = False) -> str:
        ready = self._decoder.decode(piece.encode("utf-16-le", "surrogatepass"), last)
        self._pieces.append(ready)
        return ready

    def __str__(self) -> str:
        return "".join(self._pieces)


@dataclass
class DraftCall:
    name: str
    pieces: list[str] = field(default_factory=list)

    def finish(self, *, cut_off: bool) -> ToolCall:
        name, text = well_formed(self.name), "".join(self.pieces).strip()
        try:
            # Models often leave raw newlines in strings, and what they mean by it is plain.
            value = json.loads(text if text or cut_off else "{}", strict=False)
            arguments = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        except (ValueError, RecursionError) as error:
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
    signature: str = ""
    text: StreamedText = field(default_factory=StreamedText)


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

    def say(self, piece: str, *, last: bool = False) -> None:
        if ready := self.text.add(piece, last=last):
            self._on_delta("text", ready)

    def think(self, block: DraftReasoning, piece: str, *, last: bool = False) -> None:
        if ready := block.text.add(piece, last=last):
            self._on_delta("reasoning", ready)

    def finish(self, model: str, prefix: tuple[str, ...] = ()) -> Reply:
        for block in self.reasoning:
            self.think(block, "", last=True)
        self.say("", last=True)
        calls = tuple(call.finish(cut_off=self.truncated and call is self.calls[-1]) for call in self.calls)
        reasoning = tuple(Reasoning(b.form, str(b.text), well_formed(b.signature), b.after) for b in self.reasoning)
        return Reply(AssistantMessage(model, str(self.text), calls, reasoning), self.usage, self.truncated, prefix)
