"""Bytes to text, for every reader of users' files. No file says which code page it has, so none is guessed."""

import codecs
import json
import re
from contextlib import suppress

from wardian.core.failures import Failure

# What Excel and Notepad save in each part of the world, then what older systems export.
_COMMON = (
    *(f"cp{number}" for number in (1252, 1250, 1251, *range(1253, 1258), 874, 932, 949, 950)),
    *("gb18030", "mac-roman", "cp850", "koi8-r"),
)
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "undefined")
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")
_SAMPLE = 1 << 16


def as_utf8(data: bytes) -> str | None:
    """None if it is anything else. UTF-16 can pass for UTF-8, but for its many zero bytes."""
    try:
        return None if len(data) > 3 and data.count(0) * 4 > len(data) else data.decode()
    except UnicodeDecodeError:
        return None


def decode(data: bytes, named: str | None, remedy: str) -> tuple[str, str]:
    """The text and its encoding. `remedy` is how the caller names an encoding, with `%s` for the name."""
    encoding = named or json.detect_encoding(data)
    try:
        if codecs.lookup(encoding).name in _NOT_FOR_FILES:
            raise LookupError
        text = data.decode(encoding)
    except LookupError:
        raise Failure(f"There is no encoding {encoding}. Use a name such as utf-8, utf-16 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise Failure(
            f"Line {line} is not {encoding} text: the file has another encoding, mixes several, is cut short or is not "
            f"text. {_readings(data)}Name the right one, as in {remedy % _COMMON[0]}, or use readFileBinary."
        ) from None
    if not named and len(_CONTROL.findall(text, 0, _SAMPLE)) * 8 > len(text[:_SAMPLE]) > 3:
        raise Failure(f"It is not text, unless {remedy % 'utf-16-le'} reads it. Use readFileBinary.")
    return text.removeprefix("\ufeff"), encoding


def _readings(data: bytes) -> str:
    """The longest words outside ASCII as each code page spells them, for the reader to choose."""
    lines = b" ".join(line for line in data.splitlines() if not line.isascii())[:_SAMPLE]
    words = dict.fromkeys(word for word in re.split(rb"[\x00-\x2f;]+", lines) if not word.isascii())
    sample = b" ".join(sorted(words, key=lambda word: -min(len(word), 12))[:4])
    readings: dict[str, list[str]] = {}
    for name in () if b"\0" in data else _COMMON:
        with suppress(UnicodeDecodeError):
            readings.setdefault(sample.decode(name)[:40], []).append(name)
    return "".join(f'{" or ".join(names)} gives "{text}". ' for text, names in readings.items())
