"""A response, as the journal keeps it."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

import msgspec
from msgspec import Struct

from wardian.core.failures import Failure
from wardian.core.values import encode
from wardian.documents.text import ON_THE_WEB, as_utf8
from wardian.gate.context import Context, Output

_LINK = re.compile(r'<([^<>]*)>[^<]*?\brel="?([\w ]+)')
_DECLARED = re.compile(rb"""<(?:meta|\?xml)[^>]+(?:charset|encoding)=["']?([\w-]+)""")
_PAGES = ("next", "prev", "first", "last")
_RATE_LIMIT = {
    "limit": "x-ratelimit-limit",
    "remaining": "x-ratelimit-remaining",
    "used": "x-ratelimit-used",
    "resetAt": "x-ratelimit-reset",
    "retryAfterSecs": "retry-after",
}


def as_json(text: str) -> Output | None:
    with suppress(ValueError, RecursionError):
        try:
            return Output(bytes(msgspec.json.decode(text, type=msgspec.Raw)))
        except msgspec.DecodeError:  # It refuses half an emoji, which servers leave when they shorten text.
            return Output(encode(json.loads(text)))
    return None


class Response(Struct, omit_defaults=True):
    """`at` is when it came. Header names are in lower case. `dropped` are the request's headers that were not sent.

    A write that the server has answered is never an error, which would invite another. If its body or its redirect
    then fails, `problem` says why. Status 0 is a write that a person has resolved as done.
    """

    url: str
    at: int
    status: int = 0
    headers: dict[str, str] = {}
    body: bytes = b""
    cached: bool = False
    redirected: bool = False
    problem: str = ""
    dropped: list[str] = []

    @property
    def ok(self) -> bool:
        return self.status // 100 in (0, 2)

    @property
    def turned_away(self) -> bool:
        """A write did nothing. After any other status from 500 up, it may have taken effect."""
        return not self.redirected and (self.status // 100 == 4 or self.status in (307, 308, 501, 503))

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    def number(self, header: str) -> int | None:
        value = self.headers.get(header, "")
        return int(value) if re.fullmatch(r"[0-9]{1,15}", value) else None

    def summary(self, with_request_id: bool) -> dict[str, Any]:
        pages: dict[str, str] = {}
        for link, relations in _LINK.findall(self.headers.get("link", "")):
            with suppress(ValueError):
                pages |= {name: urljoin(self.url, link) for name in relations.lower().split() if name in _PAGES}
        extras = {
            "cached": self.cached,
            "xRequestId": with_request_id and self.headers.get("x-request-id"),
            "rateLimit": {key: n for key, name in _RATE_LIMIT.items() if (n := self.number(name)) is not None},
            "pagination": pages,
            "redirectedTo": self.redirected and self.url,
            "location": self.headers.get("location"),
            "bodyError": self.problem,
            "droppedHeaders": self.dropped,
        }
        told = {"status": self.status, "ok": self.ok, "contentType": self.media_type, "totalBytes": len(self.body)}
        if (length := self.number("content-length")) is not None:
            told["contentLength"] = length
        return told | {key: value for key, value in extras.items() if value}

    def refusal(self) -> str:
        """Servers explain themselves in the body."""
        said = " ".join(self.body[:500].decode(errors="replace").split())
        dropped = f" These headers were not sent: {', '.join(self.dropped)}." * bool(self.dropped)
        return f"fetch failed: HTTP {self.status} from {self.url.partition('?')[0]}.{dropped} {said}".strip()

    async def text(self, ctx: Context, encoding: str | None, naming: str) -> str:
        """`encoding` overrules the server, and `naming` is how the caller gives one."""
        named = re.search(r'charset="?([\w-]+)', self.headers.get("content-type", "").lower())
        charset = named[1] if named else "utf-8" if self.media_type.endswith("json") else None
        if (charset := encoding.lower() if encoding else charset) in ("utf-8", "utf8"):
            text = self.body.decode("utf-8-sig", "replace")
            if encoding or self.media_type == "text/html" or not self._is_legacy(text):
                return text
            charset = None  # Many servers say UTF-8 of every file.
        if (not charset or self.body.isascii()) and not encoding and (plain := as_utf8(self.body)) is not None:
            return plain.removeprefix("\ufeff")
        if not charset and (declared := _DECLARED.search(self.body[:1024].lower())):
            charset = declared[1].decode()
        given = self.body, charset and ON_THE_WEB.get(charset, charset), naming, "fetchBinary"
        try:
            decoded: list[str] = await ctx.gate.children.call(
                ctx.state.user, "wardian.documents.reading.read:text", *given
            )
        except Failure as failure:
            kind = self.headers.get("content-type", "no content type")
            raise Failure(f"fetch failed: the body ({kind}) cannot be read as text. {failure}") from failure
        return decoded[0]

    def _is_legacy(self, as_read: str) -> bool:
        """Most of what lies outside ASCII is not UTF-8, which is more than a character that was cut short."""
        if "\ufffd" not in as_read:
            return False
        good = self.body.decode("utf-8-sig", "ignore")
        return len(as_read) - len(good) > len(good) - len(good.encode("ascii", "ignore"))
