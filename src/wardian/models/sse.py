"""Server-sent events: bytes in, events out, no I/O.

Conforming parsers drop what we most need when things go wrong: llama.cpp's `error:` lines, and a body that is not
a stream at all.
"""

from codecs import BOM_UTF8
from typing import Literal, NamedTuple

from wardian.core.failures import Failure

MAX_LINE = 16 * 2**20
MAX_BODY = 128 * 2**20


class Event(NamedTuple):
    """A `body` is the whole of a response that held no events."""

    kind: Literal["data", "error", "body"]
    text: str


class EventParser:
    """With `json_lines`, each line is an event's data."""

    def __init__(self, *, json_lines: bool = False) -> None:
        self._json_lines = json_lines
        self._size = 0
        self._partial = bytearray()
        self._data: list[bytes] = []
        self._failed = False
        self._streaming = False
        self._body = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        """Return the events that `chunk` completes. An empty chunk ends the response."""
        self._size += len(chunk)
        if self._size > MAX_BODY or len(self._partial) > MAX_LINE:
            raise Failure("The reply is too large to be a model's. Check the server.", "resource_exhausted")
        ended, newline, rest = (chunk or b"\n\n").rpartition(b"\n")
        self._partial += ended + newline
        events = []
        if newline:
            events = [event for line in bytes(self._partial).splitlines() if (event := self._read(line))]
            self._partial.clear()
        self._partial += rest
        if not chunk and not self._streaming and self._body.strip():
            events.append(Event("body", self._body.decode(errors="replace")))
        return events

    def _read(self, line: bytes) -> Event | None:
        line = line.removeprefix(BOM_UTF8)
        if self._json_lines and line.startswith(b"{"):
            self._streaming = True
            return Event("data", line.decode(errors="replace"))
        field, _, value = line.partition(b":")
        if field in (b"data", b"error"):
            self._data.append(value.strip())
            self._failed |= field == b"error"
            self._streaming = True
        elif field == b"event":
            self._failed = value.strip() == b"error"
            self._streaming = True
        elif not line:
            text, failed = b"\n".join(self._data).decode(errors="replace"), self._failed
            self._data, self._failed = [], False
            return Event("error" if failed else "data", text) if text else None
        elif field and not self._streaming:
            self._body += line + b"\n"
        return None
