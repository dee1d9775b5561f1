"""What the wire protocols have in common."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import msgspec

from wardian.core.messages import AssistantMessage, Message, Reasoning, ToolCall, UserMessage
from wardian.core.values import well_formed
from wardian.models.draft import Draft
from wardian.models.images import unseen
from wardian.models.model import Prompt

Json = dict[str, Any]

# Services refuse blank content, and leaving the message out would break the order of turns.
NO_REQUEST = "(empty message)"
NO_REPLY = "(no reply)"
NO_OUTPUT = "(no output)"


class Reader(Protocol):
    """Fills a draft from one response. Raises `msgspec.ValidationError` at JSON of the wrong shape."""

    def event(self, data: Json) -> None: ...

    def whole(self, data: Json) -> None:
        """Read the reply of a server that does not stream."""


class Wire(Protocol):
    """One protocol, as spoken to the model whose full name is `name`."""

    name: str
    path: str

    def headers(self, key: str) -> dict[str, str]: ...

    def head(self, prompt: Prompt) -> Json:
        """The request without its history. The last field is the list that the history joins."""

    def encode(self, message: Message) -> list[Json]: ...

    def reader(self, draft: Draft) -> Reader: ...


class RequestEncoder:
    """Encodes each message once, so a step costs the same however long the history is, and the prefix never varies.

    `for_user` gives the fields that keep a user's cached prefixes apart, and `mark` the text that does.
    """

    def __init__(self, wire: Wire, for_user: Callable[[str], Json], mark: Callable[[str], str]) -> None:
        self._wire, self._for_user, self._mark = wire, for_user, mark
        self._settings: object = None
        self._head = self._head_hash = b""
        self._restart((), 0)

    def _restart(self, messages: Sequence[Message], blind_before: int) -> None:
        self._messages, self._blind_before = messages, blind_before
        self._count, self._history, self._hash = 0, bytearray(), hashlib.sha256()
        self.first_image: int | None = None

    def body(self, prompt: Prompt) -> bytes:
        settings = (prompt.system, prompt.tools, prompt.reasoning_effort, prompt.user, prompt.context_window)
        # With no tools, a head may depend on whether the history has calls.
        if settings != self._settings or not prompt.tools:
            marked = msgspec.structs.replace(prompt, system=self._mark(prompt.user) + prompt.system)
            head = msgspec.json.encode(self._for_user(prompt.user) | self._wire.head(marked)).removesuffix(b"]}")
            self._head = head if head.endswith(b"[") else head + b","
            self._settings, self._head_hash = settings, hashlib.sha256(head).digest()
        if prompt.messages is not self._messages:
            self._restart(prompt.messages, 0)
        for message in prompt.messages[self._count :]:
            if isinstance(message, UserMessage) and message.images:
                if self._count < self._blind_before:
                    message = unseen(message)
                elif self.first_image is None:
                    self.first_image = self._count
            for item in self._wire.encode(message):
                encoded = (b"," if self._history else b"") + msgspec.json.encode(item)
                self._history += encoded
                self._hash.update(encoded)
            self._count += 1
        return b"".join((self._head, self._history, b"]}"))

    def prefix(self) -> tuple[str, str]:
        """Hashes of the last request: without its history, and whole."""
        return self._head_hash.hex()[:16], hashlib.sha256(self._head_hash + self._hash.digest()).hexdigest()[:16]

    def drop_earlier_images(self) -> bool:
        """Put a note in place of each image before the last message. Returns whether there were any."""
        earlier = self.first_image is not None and self.first_image < self._count - 1
        if earlier:
            self._restart(self._messages, self._count - 1)
        return earlier


def in_order(message: AssistantMessage, model: str) -> Iterator[str | ToolCall | Reasoning]:
    """Reasoning is accepted only with its signature, from the same model, and in the place where it was."""
    said = used = 0
    for thought in (*(each for each in message.reasoning if each.signature and message.model == model), None):
        characters, calls = thought.after if thought else (len(message.text), len(message.calls))
        if (text := message.text[said:characters]).strip():
            yield well_formed(text)
        yield from message.calls[used:calls]
        if thought:
            yield thought
        said, used = characters, calls


def bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def up_to_high(effort: str) -> str:
    """The nearest of low, medium and high."""
    return {"minimal": "low", "xhigh": "high", "max": "high"}.get(effort, effort)


def call_id(number: int) -> str:
    """Nine letters and digits, which is all that the strictest servers take."""
    return f"c{number:08d}"


def tool_name(name: str) -> str:
    """A name that the model invented goes back too, and must not get the request refused."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name[:64]) or "unnamed"


def content(text: str, if_blank: str) -> str:
    return well_formed(text) if text.strip() else if_blank
