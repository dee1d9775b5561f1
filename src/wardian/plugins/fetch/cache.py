"""Responses that have a validator, kept on disk. The server is asked every time, so none is ever stale."""

import os
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from wardian.plugins.fetch.config import Config
from wardian.plugins.fetch.response import Response

_DIGEST = 32


def conditions(response: Response) -> dict[str, str]:
    """Last-Modified counts in seconds, so until that second is over it cannot tell one version from the next."""
    headers = response.headers
    if "etag" in headers:
        return {"if-none-match": headers["etag"]}
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        if parsedate_to_datetime(headers["last-modified"]) < parsedate_to_datetime(headers["date"]):
            return {"if-modified-since": headers["last-modified"]}
    return {}


class Shelf:
    """One request's place in the cache. A file that is missing, torn or cannot be written only costs a download."""

    def __init__(self, home: Path, config: Config, *request: Any) -> None:
        self._path = home / "fetch-cache" / sha256(msgspec.json.encode(request)).hexdigest()
        self._entries, self._bytes = config.conditional_cache_max_entries, config.disk_cache_max_mb << 20
        self._oldest = time.time() - config.conditional_cache_ttl_seconds

    def take(self) -> Response | None:
        with suppress(OSError):
            if self._entries and self._bytes and self._path.stat().st_mtime > self._oldest:
                data = memoryview(self._path.read_bytes())
                if sha256(data[_DIGEST:]).digest() == data[:_DIGEST]:
                    return msgspec.msgpack.decode(data[_DIGEST:], type=Response)
        return None

    def put(self, response: Response) -> None:
        storable = response.status == 200 and "no-store" not in response.headers.get("cache-control", "").lower()
        if not (storable and conditions(response) and self._entries and len(response.body) < self._bytes):
            return
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            data = msgspec.msgpack.encode(response)
            with self._path.open("wb") as stored:
                stored.writelines([sha256(data).digest(), data])
            size = 0
            newest_first = sorted(os.scandir(self._path.parent), key=lambda file: -file.stat().st_mtime_ns)
            for count, file in enumerate(newest_first, 1):
                size += file.stat().st_size
                if count > self._entries or size > self._bytes or file.stat().st_mtime < self._oldest:
                    os.unlink(file)
