"""No file says which code page it has, so none is guessed: whoever reads it chooses among these."""

import re
from contextlib import suppress

# What Excel and Notepad save in each part of the world, then what older systems export.
_COMMON = (
    *(f"cp{number}" for number in (1252, 1250, 1251, *range(1253, 1258), 874, 932, 949, 950)),
    *("gb18030", "mac-roman", "cp850", "koi8-r"),
)
_SAMPLE = 1 << 16


def readings(data: bytes) -> str:
    """Sentences with the longest words outside ASCII, as each code page spells them."""
    lines = b" ".join(line for line in data.splitlines() if not line.isascii())[:_SAMPLE]
    words = dict.fromkeys(word for word in re.split(rb"[\x00-\x2f;]+", lines) if not word.isascii())
    sample = b" ".join(sorted(words, key=lambda word: -min(len(word), 12))[:4])
    spellings: dict[str, list[str]] = {}
    for name in _COMMON if sample and b"\0" not in data else ():
        with suppress(UnicodeDecodeError):
            spellings.setdefault(sample.decode(name)[:40], []).append(name)
    return "".join(f'{" or ".join(names)} gives "{text}". ' for text, names in spellings.items())
