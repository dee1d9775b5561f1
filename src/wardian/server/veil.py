"""A user's skills lie in the operator's home folder. The log needs their real paths, to undo; the user gets `~/…`."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from fastapi import Response

from wardian.core.places import OWNER
from wardian.core.values import encode
from wardian.runtime.users import own_folder
from wardian.server.callers import Caller
from wardian.server.http import EventStream


async def _frames(frames: AsyncIterable[Any], folder: bytes) -> AsyncIterator[bytes]:
    async for frame in frames:
        yield frame.replace(folder, b"~")


def veiled(caller: Caller | None, response: Response) -> Response:
    """Only envelopes and event streams: a download stays as it is."""
    if caller and caller.user != OWNER:
        folder = encode(str(own_folder(caller.server.settings, caller.user)))[1:-1]
        if isinstance(response, EventStream):
            response.body_iterator = _frames(response.body_iterator, folder)
        elif (body := getattr(response, "body", b""))[:11] == b'{"success":' and folder in body:
            response.body = body.replace(folder, b"~")
            response.headers["content-length"] = str(len(response.body))
    return response
