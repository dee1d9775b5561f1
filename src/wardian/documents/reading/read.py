"""`readDocument`, and `readFile` of anything but UTF-8, as they run in a confined child."""

from importlib import import_module
from pathlib import PurePath
from typing import Any

from wardian.core.failures import Failure
from wardian.core.values import encode
from wardian.documents.extra import require
from wardian.documents.formats import WORKBOOKS, damaged, identify, refusal
from wardian.documents.text import decode

_READERS = {"pdf": "pdf", "docx": "word", "pptx": "slides"} | dict.fromkeys(WORKBOOKS, "sheets")
_LIBRARIES = {"pdf": ("pypdfium2",), "docx": ("docx",), "pptx": ("pptx",)}
_SUFFIXES = {"docx": ("docm", "dotx"), "pptx": ("pptm", "ppsx", "potx"), "xlsx": ("xlsm", "xltx")}


def text(
    data: bytes, encoding: str | None, naming: str = 'readFile(path, "%s")', binary: str = "readFileBinary"
) -> tuple[str, str]:
    """`naming` is how the caller names an encoding, and `binary` is its function for bytes."""
    if not encoding and (kind := identify(data)) not in ("text", "markup", "rtf"):
        raise Failure(f"{refusal(kind)} For its bytes, use {binary}.")
    return decode(data, encoding, f"Name the encoding, as in {naming}, or use {binary}.")


def read(data: bytes, path: str) -> bytes:
    """JSON with `format` and `text`; `warnings` if something was not read; and what is particular to the format."""
    kind = identify(data)
    if kind not in _READERS:
        raise refusal(kind)
    require(*_LIBRARIES.get(kind, ()))
    reader = import_module(f"{__package__}.{_READERS[kind]}")
    warnings: list[str] = []
    suffix = PurePath(path).suffix.lower()[1:]
    if suffix not in (kind, "", *_SUFFIXES.get(kind, ())):
        warnings.append(f"It is named .{suffix}, but is really {kind.upper()}, and was read as that.")
    try:
        found: dict[str, Any] = reader.read(data, warnings)
    except (Failure, MemoryError):
        raise
    except Exception as error:  # These libraries have no one error for a malformed file.
        raise damaged(error) from error
    return encode({"format": kind} | found | ({"warnings": warnings} if warnings else {}))
