"""From nodes to the format's types. It carries on past each mistake, so that one reading reports them all."""

from difflib import get_close_matches
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect as types

from wardian.core.failures import Failure, suggest
from wardian.core.schemas import validator_for
from wardian.core.values import encode
from wardian.core.workflow import guards
from wardian.packs.format import Pack
from wardian.packs.problems import Problem, Where
from wardian.packs.reader import Node

MAX_PROBLEMS = 50
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_SCHEMAS = (
    "items",
    "prefixItems",
    "contains",
    "additionalProperties",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
)
_KEYWORDS = {
    *_NAMED_SCHEMAS,
    *_SCHEMAS,
    *("type", "enum", "const", "required", "pattern", "format", "multipleOf", "uniqueItems", "$ref", "additionalItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "dependentRequired", "propertyNames"),
    *(bound + what for bound in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")),
}


@cache
def _pack_type() -> types.Type:
    return types.type_info(Pack)


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Pack)
    top: dict[str, Any] = schema["$defs"].pop("Pack")
    top["properties"]["$schema"] = {"type": "string"}
    for name, part in (schema["$defs"] | {"Pack": top}).items():
        if "version" in part["properties"]:  # Editors read `version: 1.0` as a number.
            part["properties"]["version"] = {"type": ["string", "number"]}
        if name in schema["$defs"]:
            del part["title"]
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | top | {"title": "Wardian domain pack", "$defs": schema["$defs"]}


def shaped(root: Node) -> tuple[Pack, list[Problem]]:
    """Where there are problems, blanks stand in the pack for what could not be read."""
    shaper = _Shaper()
    return shaper.value(root, _pack_type(), ()), shaper.problems


class _Shaper:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.fields: dict[type, dict[str, types.Field]] = {}
        self.schemas: set[bytes] = set()

    def wrong(self, node: Node, kind: types.Type, where: Where, wanted: str) -> Any:
        shapes = {dict: "a mapping", list: "a list", type(None): "nothing"}
        found = shapes.get(type(node.value)) or repr(node.text[:60])
        self.problems.append((where, f"Expected {wanted}, but found {found}."))
        return _blank(kind)

    def value(self, node: Node, kind: Any, where: Where) -> Any:
        value = node.value
        match kind:
            case types.StrType():
                if node.height or value is None or (kind.min_length and not node.text):
                    return self.wrong(node, kind, where, "text")
                return node.text
            case types.StructType():
                if isinstance(value, dict):
                    return self.struct(value, kind, where)
                needed = ", ".join(f"{field.encode_name}: …" for field in kind.fields if field.required)
                return self.wrong(node, kind, where, f"a mapping such as {{{needed}}}" if needed else "a mapping")
            case types.VarTupleType():
                if not isinstance(value, list):
                    return self.wrong(node, kind, where, "a list, with a dash before each item")
                if kind.min_length and not value:
                    self.problems.append((where, "It needs at least one item."))
                return tuple([self.value(item, kind.item_type, (*where, at)) for at, item in enumerate(value)])
            case types.UnionType():
                return self.value(node, kind.types[0], where)
            case types.Metadata():
                return self.parsed(self.value(node, kind.type, where), where)
            case types.DictType():
                return node.plain() if isinstance(value, dict) else self.wrong(node, kind, where, "a mapping")
            case types.LiteralType():
                if node.text not in kind.values:
                    self.problems.append(
                        (where, f"{node.text[:60]!r} is not known. {self.near(node.text, kind.values)}")
                    )
                return node.text
            case types.BoolType():
                switch = _SWITCHES.get(node.text.lower())
                return self.wrong(node, kind, where, "true or false") if switch is None else switch
        whole = isinstance(kind, types.IntType)
        low, high = -(2**53) if kind.ge is None else kind.ge, 2**53 if kind.le is None else kind.le
        try:
            if low <= (number := msgspec.convert(value, int if whole else float, strict=False)) <= high:
                return number
        except msgspec.ValidationError:
            pass
        bounds = "" if kind.ge is None else f" from {low}" + ("" if kind.le is None else f" to {high}")
        return self.wrong(node, kind, where, ("a whole number" if whole else "a number") + bounds)

    def near(self, name: str, known: Any) -> str:
        return suggest(name[:100], known) if len(self.problems) < MAX_PROBLEMS else ""

    def struct(self, given: dict[str, Node], kind: types.StructType, where: Where) -> Any:
        if not (fields := self.fields.get(kind.cls)):
            fields = self.fields[kind.cls] = {field.encode_name: field for field in kind.fields}
        values, line = {}, -1
        for key, node in given.items():
            field = fields.get(key)
            if field is None and (where or key != "$schema"):
                cut = node.value is None and node.line == line
                cure = "Inside { }, put text that holds a comma in quotes." if cut else self.near(key, fields)
                self.problems.append(((*where, key), f"There is no key {key[:60]!r}. {cure}"))
                # It is read as the key that was meant, so that one slip is one problem.
                meant = len(self.problems) <= MAX_PROBLEMS and get_close_matches(key[:100], fields, 1, 0.7)
                field = fields[meant[0]] if meant and meant[0] not in given else None
            if field and (node.value is not None or field.required):
                values[field.name] = self.value(node, field.type, (*where, key))
            line = node.line or -1
        for field in kind.fields:
            if field.required and field.name not in values:
                self.problems.append((where, f"The key {field.encode_name} is missing."))
                values[field.name] = _blank(field.type)
        return kind.cls(**values)

    def parsed(self, value: Any, where: Where) -> Any:
        """A guard or a JSON Schema."""
        try:
            if isinstance(value, str):
                guards.parse(value)
            elif (text := encode(value)) not in self.schemas:
                validator_for(value)
                self.schemas.add(text)
                self.misspelt(value, where)
        except (guards.GuardError, Failure) as error:
            inside = getattr(error.__cause__, "instance_path", ())
            self.problems.append(((*where, *inside), str(error)))
        return value

    def misspelt(self, schema: Any, where: Where) -> None:
        """JSON Schema ignores a keyword that it does not know, so a slip would switch a constraint off."""
        for key, value in schema.items() if isinstance(schema, dict) else ():
            if key not in _KEYWORDS and len(self.problems) < MAX_PROBLEMS:
                for meant in get_close_matches(key[:100], _KEYWORDS, 1, 0.85):
                    self.problems.append(((*where, key), f"JSON Schema has no keyword {key}. Did you mean {meant}?"))
            elif key in _NAMED_SCHEMAS and isinstance(value, dict):
                for name, inner in value.items():
                    self.misspelt(inner, (*where, key, name))
            elif key in _SCHEMAS:
                for at, inner in enumerate(value if isinstance(value, list) else [value]):
                    self.misspelt(inner, (*where, key, at) if inner is not value else (*where, key))


def _blank(kind: types.Type) -> Any:
    if isinstance(kind, types.StructType):
        return kind.cls(**{field.name: _blank(field.type) for field in kind.fields if field.required})
    return {types.VarTupleType: (), types.DictType: {}, types.Metadata: {}}.get(type(kind), "")
