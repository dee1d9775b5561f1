"""The messages between host and guest, the same for every engine. Each is a JSON header and a body of bytes."""

import hashlib
import struct
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from wardian.core.values import well_formed
from wardian.sandbox.job import HostCall, HostReply, Job

MAX_MESSAGE = 128 << 20
"""The most bytes that a guest may send at once. A result is bounded by the output buffer instead."""
PREFIX = struct.Struct(">II")
"""The sizes of the header and the body that follow."""
CONSOLE_ENTRIES = 2_000
CONSOLE_CHARACTERS = 262_144


class Breach(Exception):
    """The guest sent something that the protocol does not allow."""


class _Message(Struct, tag=str.lower):
    pass


class Ready(_Message):
    """The worker has started."""


class Import(_Message):
    """Answered with the module's source, or with null."""

    specifier: str
    referrer: str


class Console(_Message):
    text: str


class Localize(_Message):
    """From a micro-VM. Answered by `microvm.intl`."""

    request: str


class _Call(Struct):
    """`binary` gives the position and size of each argument that is in the body."""

    module: str
    function: str
    args: list[Any]
    binary: list[tuple[int, int]]


class Calls(_Message):
    """Answered with `replies_message`."""

    calls: list[_Call]


class Done(_Message):
    """The body is the result."""

    steady: bool = False


class Failed(_Message):
    kind: Literal["syntax", "import", "link", "no-handler", "thrown", "unsettled"]
    message: str = ""
    module: str = "handler"
    line: int | None = None
    stack: str = ""


Message = Ready | Import | Console | Localize | Calls | Done | Failed

_decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


def frame(header: bytes, body: bytes = b"") -> bytes:
    return b"".join((PREFIX.pack(len(header), len(body)), header, body))


def decode(header: bytes) -> Message:
    try:
        return _decoder.decode(header)
    except (ValueError, RecursionError) as error:
        raise Breach(f"a malformed message ({error})") from error


def host_calls(message: Calls, body: bytes) -> list[HostCall]:
    offset = 0
    for call in message.calls:
        for position, size in call.binary:
            if not (0 <= position < len(call.args) and 0 <= size <= len(body) - offset):
                raise Breach("a host call whose bytes are missing")
            call.args[position] = body[offset : offset + size]
            offset += size
    return [HostCall(call.module, call.function, call.args) for call in message.calls]


def checked_result(body: bytes) -> bytes:
    try:
        body.decode()
        msgspec.json.decode(body, type=Raw)
    except (ValueError, RecursionError) as error:
        raise Breach(f"a result that is not JSON or is nested too deeply ({error})") from error
    return body


def job_header(job: Job, *, check_only: bool) -> bytes:
    """The body that goes with it is the event."""
    settings = {
        "now": job.now_ms,
        "words": struct.unpack_from(">4i", hashlib.sha256(b"math" + job.seed).digest()),
        "key": list(hashlib.sha256(b"crypto" + job.seed).digest()),
        "consoleEntries": CONSOLE_ENTRIES,
        "consoleCharacters": CONSOLE_CHARACTERS,
    }
    code = well_formed(job.code)
    return msgspec.json.encode({"code": code, "checkOnly": check_only, "timezone": job.timezone, "settings": settings})


def replies_message(replies: Sequence[HostReply]) -> tuple[bytes, bytes]:
    entries: list[dict[str, object]] = []
    parts = []
    for reply in replies:
        if reply.error is not None:
            entries.append({"error": well_formed(reply.error)})
        elif reply.binary:
            entries.append({"bytes": len(reply.data)})
            parts.append(reply.data)
        else:
            entries.append({"value": Raw(reply.data)})
    now = max((reply.now_ms for reply in replies), default=0)
    return msgspec.json.encode({"now": now, "replies": entries}), b"".join(parts)
