"""Bytes to text, for every reader of users' files. A code page is never guessed."""

import codecs
import json
import re

from wardian.core.code_pages import readings
from wardian.core.failures import Failure

ON_THE_WEB = dict.fromkeys(("iso-8859-1", "latin1", "us-ascii", "ascii"), "cp1252") | {"windows-874": "cp874"}
"""What a browser takes these names for: pages that give the first four use the quotes and dashes of Windows."""
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "undefined")
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")
_SAMPLE = 1 << 16


def as_utf8(data: bytes) -> str | None:
    """None if it is anything else. UTF-16 can pass for UTF-8, but for its many zero bytes."""
    try:
        return None if len(data) > 3 and data.count(0) * 4 > len(data) else data.decode()
    except UnicodeDecodeError:
        return None


def decode(data: bytes, named: str | None, remedy: str, errors: str = "strict") -> tuple[str, str]:
    """The text and its encoding. `remedy` says how to name an encoding here, with `%s` for the name."""
    encoding = named or json.detect_encoding(data)
    try:
        if codecs.lookup(encoding).name in _NOT_FOR_FILES:
            raise LookupError
        text = data.decode(encoding, errors)
    except (LookupError, ValueError) as error:
        if not isinstance(error, UnicodeDecodeError):
            raise Failure(f"There is no encoding {encoding}. {readings(data)}{remedy % 'cp1252'}") from None
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Failure(
            f"Line {line} is not {encoding} text: the file has another encoding, mixes several, is cut short or is not "
            f"text. {readings(data)}{remedy % 'cp1252'}"
        ) from None
    if not named and len(_CONTROL.findall(text, 0, _SAMPLE)) * 8 > len(text[:_SAMPLE]) > 3:
        raise Failure(f"It is not text, unless it is UTF-16. {remedy % 'utf-16-le'}")
    return text.removeprefix("\ufeff"), encoding


def for_text_decoder(data: bytes, label: str, fatal: bool) -> str:
    remedy = 'Name the encoding, as in new TextDecoder("%s").'
    return decode(data, ON_THE_WEB.get(label, label), remedy, "strict" if fatal else "replace")[0]


EXPORTS = (for_text_decoder,)
