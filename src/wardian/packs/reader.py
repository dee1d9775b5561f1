"""YAML 1.2 and JSON, read into values that remember their file and line."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from msgspec import Struct

from wardian.core.failures import UsageError
from wardian.core.values import well_formed

MAX_BYTES = 4 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 64

_WORDS = {
    spelt: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelt in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"([-+]?\d+)|(0o[0-7]+|0x[\da-fA-F]+)|[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?", re.ASCII)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}]+')
# What a line that cannot be parsed often holds, and what to do about it.
_CURES = {
    r"^```": "Delete the Markdown fence around the pack.",
    r"^ *\t": "Indent with spaces, not tabs.",
    "\xa0": "Replace the no-break space with a plain one.",
    r'"[^"]*\\': "Use single quotes around text that holds a backslash.",
    r": [^'\"{\[]*: |: [@`%|>&*]": "Put text that holds `: ` or begins with a sign in quotes.",
    "": "Check the indentation, quotes and brackets.",
}


class Node(Struct):
    """`value` is a scalar, a list of nodes or a dict of them. `text` is a scalar as typed: 1.10 is not 1.1."""

    value: Any
    file: str
    line: int
    text: str = ""
    values: int = 1
    chars: int = 0
    height: int = 0

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value


class _Token(NamedTuple):
    """`kind` is `{`, `[`, `end`, `alias`, `bare` or `quoted`."""

    kind: str
    line: int
    text: str = ""
    anchor: str | None = None


def read(data: bytes, file: str) -> Node:
    if len(data) > MAX_BYTES:
        raise UsageError(f"{file} is over {MAX_BYTES >> 20} MB, which is too large for a pack.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        _fail(file, data.count(b"\n", 0, error.start) + 1, "This is not UTF-8 text. Save the file as UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _build(_json(text, file) if file.lower().endswith(".json") and text.strip() else _yaml(text, file), file)


def from_values(values: Any, name: str) -> Node:
    try:
        text = json.dumps(values, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"{name}: A pack holds only what JSON can: {error}.") from error
    return _build((token._replace(line=0) for token in _json(text, name)), name)


def _fail(file: str, line: int, message: str) -> NoReturn:
    raise UsageError(f"{Node(None, file, line).place}: {message}") from None


def _json(text: str, file: str) -> Iterator[_Token]:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        hint = "JSON has no comments, trailing commas or Markdown fences."
        _fail(file, error.lineno, f"This is not JSON, at column {error.colno}: {error.msg}. {hint}")
    except RecursionError:
        pass  # The limit on depth is met below, with its line.
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        if (token := match[0]) == "\n":
            line += 1
        elif token[0] == '"':
            yield _Token("quoted", line, well_formed(json.loads(token)) if "\\" in token else token[1:-1])
        else:
            yield _Token("end" if token in "]}" else token if token in "[{" else "bare", line, token)


def _yaml(text: str, file: str) -> Iterator[_Token]:
    """libyaml only parses. PyYAML's own values follow YAML 1.1, in which `on` is true and `010` is 8."""
    import yaml

    kinds = {
        yaml.MappingStartEvent: "{",
        yaml.SequenceStartEvent: "[",
        yaml.MappingEndEvent: "end",
        yaml.SequenceEndEvent: "end",
        yaml.AliasEvent: "alias",
    }
    try:
        for event in iter(yaml.CSafeLoader(text).get_event, None):
            line, tag = event.start_mark.line + 1 if event.start_mark else 0, getattr(event, "tag", None)
            if tag not in (None, "tag:yaml.org,2002:str"):
                _fail(file, line, "YAML reads a leading ! as a tag, and packs have none. Put the text in quotes.")
            if type(event) is yaml.ScalarEvent:
                yield _Token("quoted" if event.style or tag else "bare", line, event.value, event.anchor)
            elif kind := kinds.get(type(event)):
                yield _Token(kind, line, "", getattr(event, "anchor", None))
    except yaml.MarkedYAMLError as error:
        mark, begun = error.problem_mark, error.context_mark
        context = f" {error.context} from line {begun.line + 1}" if begun else ""
        line = mark.line + 1 if mark else 0
        nearby = [each[:200] for each in text.split("\n")[max(0, line - 2) : line]]
        cure = next(cure for sign, cure in _CURES.items() if not sign or any(re.search(sign, each) for each in nearby))
        _fail(file, line, f"This is not YAML: {error.problem}{context}. {cure}")
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        _fail(file, line, f"YAML does not allow the control character U+{error.character:04X}. Delete it.")


def _build(tokens: Iterator[_Token], file: str) -> Node:
    anchors: dict[str, Node] = {}
    values = chars = 0

    def node(token: _Token, depth: int) -> Node:
        nonlocal values, chars
        kind, line, text, anchor = token
        if kind == "alias":
            if (found := anchors.get(anchor or "")) is None:
                _fail(file, line, f"*{anchor} needs an &{anchor} that ends before it. A value cannot hold itself.")
            made = Node(found.value, file, line, found.text, found.values, found.chars, found.height)
        else:
            made = Node(_scalar(text) if kind == "bare" else text, file, line, text, 1, len(text))
        values, chars = values + made.values, chars + made.chars
        if values > MAX_VALUES or chars > MAX_BYTES:
            limit = f"{MAX_VALUES:,} values or {MAX_BYTES >> 20} MB"
            _fail(file, line, f"With its aliases written out, the pack is over {limit}. Make it smaller.")
        if depth + made.height > MAX_DEPTH:
            _fail(file, line, f"Values nest more than {MAX_DEPTH} deep. Flatten them.")
        if kind in "[{":
            anchors.pop(anchor or "", None)
            before, items = (values, chars), []
            while (token := next(tokens)).kind != "end":
                items.append(node(token, depth + 1))
            made.value, made.text = items if kind == "[" else _mapping(items), ""
            made.values, made.chars = 1 + values - before[0], chars - before[1]
            made.height = 1 + max([item.height for item in items], default=0)
        if anchor and kind != "alias":
            anchors[anchor] = made
        return made

    documents = [made for token in tokens if (made := node(token, 0)).value is not None]
    if not documents:
        raise UsageError(f"{file} is empty. `wardian pack init` writes a pack to start from.")
    if len(documents) > 1:
        _fail(file, documents[1].line, "A second document begins here. Keep one pack in a file.")
    return documents[0]


def _mapping(items: list[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    for key, item in zip(items[::2], items[1::2], strict=True):
        if key.height:
            _fail(key.file, key.line, "A key must be text. Put text that begins with { or [ in quotes.")
        if key.text in own:
            first = own[key.text].line
            _fail(key.file, key.line, f"The key {key.text} is here twice{f', first on line {first}' if first else ''}.")
        own[key.text], item.line = item, key.line
    if merge := own.pop("<<", None):
        for other in merge.value if isinstance(merge.value, list) else [merge]:
            if not isinstance(other.value, dict):
                _fail(merge.file, merge.line, "<< merges mappings, as in `<<: *name`.")
            for name, item in other.value.items():
                own.setdefault(name, item)
    return own


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > 100 or not (number := _NUMBER.fullmatch(text)):
        return text
    if number[1] or number[2]:
        return int(text, 10 if number[1] else 0)
    return value if math.isfinite(value := float(text)) else text
