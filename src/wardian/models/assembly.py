"""From the bytes of a response, however they are split, to a draft of the reply. No I/O."""

import msgspec

from wardian.models.draft import Draft, read_json
from wardian.models.endpoint import Endpoint
from wardian.models.errors import error_in
from wardian.models.ollama import OllamaChat
from wardian.models.sse import Event, EventParser
from wardian.models.wire import Wire


class Assembly:
    def __init__(self, wire: Wire, endpoint: Endpoint, draft: Draft) -> None:
        self._wire, self._endpoint, self._draft = wire, endpoint, draft
        self._parser, self._reader = EventParser(json_lines=isinstance(wire, OllamaChat)), wire.reader(draft)

    def feed(self, chunk: bytes) -> None:
        """An empty chunk ends the response. Raises `Failure`."""
        for event in self._parser.feed(chunk):
            self._take(event)
        if not chunk and not self._draft.complete:
            raise self._endpoint.broke_off()

    def _take(self, event: Event) -> None:
        draft, reader = self._draft, self._reader
        if draft.closed or event.text == "[DONE]":
            draft.complete = draft.closed = True
            return
        if event.kind == "error":
            raise self._endpoint.refusal(self._wire.name, event.text)
        try:
            data = read_json(event.text)
        except ValueError:
            cut = event.kind == "data" or event.text.lstrip().startswith("{")
            raise (self._endpoint.broke_off() if cut else self._endpoint.foreign(event.text)) from None
        if not isinstance(data, dict):
            raise self._endpoint.foreign(event.text)
        if error_in(data) or "error" in (data.get("object"), data.get("type")):
            raise self._endpoint.refusal(self._wire.name, event.text)
        try:
            (reader.whole if event.kind == "body" else reader.event)(data)
        except (msgspec.ValidationError, UnicodeEncodeError):  # The second is for a lone surrogate in a key.
            raise self._endpoint.foreign(event.text) from None
        if event.kind == "body" and not draft.complete:
            raise self._endpoint.foreign(event.text)
