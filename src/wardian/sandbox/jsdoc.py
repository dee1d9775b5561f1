"""Reads a JSDoc comment. Types are TypeScript, and are kept as text on one line."""

import re
from collections.abc import Iterable

from msgspec import Struct

_MARGIN = re.compile(r"^[ \t]*\*(?: |$)", re.MULTILINE)
_TAG = re.compile(r"(?:^[ \t]*|(?<=\s)(?=@(?:param|returns?|type|typedef|property|example)\s))@(\w+)", re.MULTILINE)
_NAME = re.compile(r"(?:\[([\w$.\[\]]+?)(?: ?= ?(.*?))?\](?= |$)|([\w$.\[\]]+))[ -]*(.*)")
_IMPORT = re.compile(r"""import\(["'][^"']*["']\)\.""")
_OBJECTS = ("", "object", "Object")
_MAX_DEPTH = 8


class Field(Struct, frozen=True, omit_defaults=True):
    """A parameter, a property or a result."""

    name: str
    type: str = ""
    optional: bool = False
    default: str = ""
    doc: str = ""

    def __str__(self) -> str:
        mark = "?" if self.optional and not self.default else ""
        return f"{self.name}{mark}{self.type and ': '}{self.type}{self.default and ' = '}{self.default}"


class Comment(Struct):
    """`types` maps the name of each @typedef or @callback to its declaration."""

    text: str = ""
    params: list[Field] = []
    returns: Field | None = None
    type: str = ""
    private: bool = False
    types: dict[str, str] = {}


def parse(source: str) -> Comment:
    text, *pieces = _TAG.split(_MARGIN.sub("", source.removeprefix("/**").removesuffix("*/")))
    groups: list[list[tuple[str, str]]] = [[]]
    for tag, body in zip(pieces[::2], pieces[1::2], strict=True):
        if tag in ("typedef", "callback"):
            groups.append([])
        groups[-1].append((tag, body))
    comment = _comment(text, groups[0])
    for (tag, body), *tags in groups[1:]:
        defined, members = _field(body), _comment("", tags)
        if tag == "callback":
            shape = f"({', '.join(map(str, members.params))}) => {members.returns.type if members.returns else 'void'}"
        else:
            shape = _object(members.params) if members.params else defined.type
        notes = [comment.text if len(groups) == 2 else "", defined.doc, *field_notes(members.params)]
        note = one_line(" ".join(notes))
        if defined.name and shape != defined.name:  # `@typedef {import("x").T} T` only borrows a name.
            comment.types[defined.name] = f"type {defined.name} = {shape}{note and ' // '}{note}"
    return comment


def field_notes(fields: Iterable[Field]) -> list[str]:
    return [f"{field.name}: {field.doc}" for field in fields if field.doc]


def one_line(text: str) -> str:
    return " ".join(text.split())


def _comment(text: str, tags: list[tuple[str, str]]) -> Comment:
    comment, said = Comment(), ["\n".join(map(one_line, re.split(r"\n\s*\n|\n(?=\s*- )", text.strip())))]
    for tag, body in tags:
        if tag in ("param", "arg", "property", "prop"):
            comment.params.append(_field(body))
        elif tag in ("returns", "return"):
            kind, rest = _type(body)
            comment.returns = Field("returns", kind, doc=one_line(rest))
        elif tag == "type":
            comment.type, rest = _type(body)
            said.append(f" {one_line(rest)}".rstrip())
        elif tag in ("example", "throws", "deprecated", "description"):
            label = "" if tag == "description" else f"{tag.capitalize()}: "
            said.append(f"\n{label}{body.strip()}".rstrip())
        comment.private |= tag in ("private", "internal")
    comment.text, comment.params = "".join(said).strip(), _nested(comment.params)
    return comment


def _type(body: str) -> tuple[str, str]:
    """The type between the braces that open a tag, and the text after them."""
    body, depth = body.lstrip(), 0
    for brace in re.finditer(r"[{}]", body) if body.startswith("{") else ():
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            kind = one_line(_IMPORT.sub("", body[1 : brace.start()]))
            return kind.replace("{ ", "{").replace(" }", "}").replace(",}", "}"), body[brace.end() :]
    return "", body


def _field(body: str) -> Field:
    kind, rest = _type(body)
    if not (match := _NAME.match(one_line(rest))):
        return Field("", kind)
    optional, default, required, doc = match.groups("")
    name = optional or required
    if kind.startswith("..."):
        name, kind = f"...{name}", f"({kind[3:]})[]" if "|" in kind and kind[3] != "(" else f"{kind[3:]}[]"
    return Field(name, kind.removesuffix("="), bool(optional) or kind.endswith("="), default, doc)


def _nested(fields: list[Field], depth: int = 0) -> list[Field]:
    """Folds `options.width` and `rows[].name` into the types of `options` and `rows`."""
    members: dict[str, list[Field]] = {}
    outer = []
    for field in fields:
        owner, _, member = field.name.partition(".")
        if owner and member and depth < _MAX_DEPTH:
            inner = Field(member, field.type, field.optional, field.default, field.doc)
            members.setdefault(owner.removesuffix("[]"), []).append(inner)
        else:
            outer.append(field)
    for index, field in enumerate(outer):
        if own := _nested(members.pop(field.name), depth + 1) if field.name in members else None:
            listed = field.type.endswith("[]") or field.type.startswith("Array")
            base = "" if listed or field.type in _OBJECTS else f"{field.type} & "
            doc = " ".join([field.doc, *field_notes(own)]).strip()
            outer[index] = Field(field.name, base + _object(own) + "[]" * listed, field.optional, field.default, doc)
    return outer


def _object(fields: list[Field]) -> str:
    return f"{{{', '.join(map(str, fields))}}}"
