"""Keeps what a server or a plugin was given out of what it says back."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from html.entities import codepoint2name
from typing import Any
from urllib.parse import unquote

from wardian.core.values import encode

SHORTEST = 8
"""Hiding a shorter secret would damage ordinary text."""
_NAME = r"(?:key|token|secret|pass|password|passwd|passphrase|pwd|auth|authorization|credentials?|cookie|(?<![a-z])pat)"
_SECRET_NAME = re.compile(rf"(?i){_NAME}[_\d]*$|secret|password")
_INLINE = re.compile(
    rf"(?i)(?<![\w-])(?:(-[\w-]*{_NAME}) (?!-)|([\w-]*{_NAME})(?:=|: ?))'?(?:Bearer |Basic )?([^\s&;']+)"
    r"|://[^/:@\s]*:([^/\s]+)@"
)
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) +(\S+)")
_GENERATED = re.compile(r"[A-Za-z]{24}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{12}")
_ESCAPED_LETTER = re.compile(r"\\u00(?i:3\d|[46][1-9a-f]|[57][\da])")
_IDENTIFIER = re.compile(r"(?i)(?<!session)(?<!key)[_-]ids?$")


class Secrets:
    """Replaces each value with its label: as it is, escaped in any way, or somewhere inside base64."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self.labels = labels
        longest_first = sorted(labels, key=len, reverse=True)  # One may hold another.
        self._spellings = [(*each, labels[value]) for value in longest_first for each in _spellings(value)]

    def text(self, text: str) -> str:
        if self.labels and _ESCAPED_LETTER.search(text):  # JSON allows it, and parsing would bring the secret back.
            plain = re.sub(rf"(?<!\\)(\\*){_ESCAPED_LETTER.pattern}", _unescaped, text)
            if (hidden := self._replaced(plain)) != plain:
                return hidden
        return self._replaced(text)

    def _replaced(self, text: str) -> str:
        for sign, pattern, label in self._spellings:
            if sign in text:
                text = label.join(re.split(pattern, text))
        return text

    def may_be_in(self, value: Any) -> bool:
        """One pass over its JSON is much quicker than a look at each of its strings."""
        text = encode(value) if self.labels else b""
        return rb"\\u00" in text or any(encode(sign)[1:-1] in text for sign, _, _ in self._spellings)

    def binary(self, data: bytes) -> bytes:
        return self.text(data.decode("latin-1")).encode("latin-1", "replace") if self.labels else data


def _unescaped(found: re.Match[str]) -> str:
    """An odd number of backslashes before the escape means JSON inside JSON."""
    return ("" if len(found[1]) % 2 else found[1]) + chr(int(found[0][-2:], 16))


@lru_cache(256)
def _spellings(value: str) -> list[tuple[str, str]]:
    """Patterns, each after some text that every match holds, which is much quicker to look for."""
    found = [
        (max(re.split("[^A-Za-z0-9]", form), key=len), "".join(map(_escapes, form)))
        for form in dict.fromkeys((value, unquote(value)))
    ]
    if len(value) < SHORTEST:
        return found
    raw = value.encode(errors="replace")
    forms = [value.encode(encoding, "replace") for encoding in ("utf-16-le", "utf-16-be")]
    for lead in range(3):
        whole = base64.b64encode(bytes(lead) + raw)[(lead * 4 + 2) // 3 : (lead + len(raw)) * 4 // 3]
        forms += whole, whole.replace(b"+", b"-").replace(b"/", b"_")
    for text in dict.fromkeys(form.decode("latin-1") for form in forms):
        pieces = re.split("[+/]", text)
        found.append((max(pieces, key=len), "".join(_escapes(c) if c in "+/" else re.escape(c) for c in text)))
    return found


def _escapes(character: str) -> str:
    """Encoders disagree about what to escape: .NET writes + as \\u002B in JSON, and Gson writes = as \\u003d."""
    if character.isascii() and character.isalnum():
        return character
    code, raw = ord(character), character.encode(errors="replace")
    forms = [re.escape(form) for form in (json.dumps(character)[1:-1], character, raw.decode("latin-1"))]
    forms += [rf"\\u{code:04x}", "".join(f"%(?:25)?{byte:02x}" for byte in raw), f"&#0*{code};", f"&#x0*{code:x};"]
    forms += [f"&{codepoint2name.get(code, 'apos')};", *[r"\+"] * (character == " ")]
    # JSON inside JSON doubles the backslashes.
    return rf"\\{{0,3}}(?i:{'|'.join(dict.fromkeys(forms))})"


def inline_credentials(text: str) -> Iterator[tuple[str, str]]:
    """Those in a command or a URL: `--api-key X`, `?token=X`, `user:X@host`."""
    for flag, name, value, password in _INLINE.findall(text):
        yield (flag or name or "password").lstrip("-"), value or password


def _is_credential(name: str, value: str) -> bool:
    """The id of a team or a database looks generated too, but code has to be able to pass it back."""
    seems = _SECRET_NAME.search(name) or (_GENERATED.search(value) and not _IDENTIFIER.search(name))
    return len(value) >= SHORTEST and bool(seems) and not os.path.exists(value)


class Hider:
    """An error loses every value. Data loses credentials only: hiding `production` or a folder would falsify it."""

    def __init__(self, values: Iterable[tuple[str, str]]) -> None:
        self._all = self.credentials = Secrets({})
        self.add(values)

    def add(self, values: Iterable[tuple[str, str]]) -> None:
        named = list(values)
        named += [inner for _, value in named for inner in inline_credentials(value)]
        named += [(name, token[1]) for name, value in named if (token := _SCHEME.match(value))]
        labels = [(name, value, f"[hidden {name}]") for name, value in named if len(value) >= 4]
        self._all = Secrets({**self._all.labels, **{value: label for _, value, label in labels}})
        secret = {value: label for name, value, label in labels if _is_credential(name, value)}
        self.credentials = Secrets({**self.credentials.labels, **secret})

    def error(self, text: str) -> str:
        return self._all.text(text)

    def data(self, value: Any) -> Any:
        return self._cleaned(value) if self.credentials.may_be_in(value) else value

    def _cleaned(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._cleaned(key): self._cleaned(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._cleaned(item) for item in value]
        return self.credentials.text(value) if isinstance(value, str) else value
