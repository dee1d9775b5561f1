"""How much work a JSON Schema could ask for."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

MAX_VISITS = 20_000
"""How many subschemas may come to be applied along one path into a value. References can double that at each level."""
MAX_STEPS = 500_000
"""For working that out."""
_REFS = ("$ref", "$dynamicRef", "$recursiveRef")
_LABELS = ("$id", "id", "$anchor", "$dynamicAnchor")
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_IN_PLACE_BY_NAME = ("dependentSchemas", "dependencies")
_ON_PARTS = ("items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames")
_SECOND_PASS = ("unevaluatedProperties", "unevaluatedItems")
Node = dict[str, Any]


def pointed_at(root: Any, ref: Any) -> Any:
    """What a reference such as `#/$defs/name` means, or None."""
    if not (isinstance(ref, str) and (ref == "#" or ref.startswith("#/"))):
        return None
    for part in unquote(ref).split("/")[1:]:
        if isinstance(root, list):
            root = root[int(part)] if part.isdecimal() and int(part) < len(root) else None
        else:
            root = root.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(root, dict) else None
    return root


def _parts(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()


def levels(value: Any) -> Iterator[list[Any]]:
    level = [value]
    while level:
        yield level
        level = [part for each in level for part in _parts(each)]


def _under(node: Node, keys: tuple[str, ...], by_name: tuple[str, ...] = ()) -> list[Node]:
    found = [node[key] for key in keys if key in node]
    found += (each for key in by_name for each in _parts(node.get(key)))
    return [one for each in found for one in (each if isinstance(each, list) else [each]) if isinstance(one, dict)]


class Effort:
    """An upper bound on the validator's work, which nothing could interrupt."""

    @classmethod
    def of(cls, schema: Any) -> "Effort | None":
        """None if the work can grow no faster than the schema's size."""
        nodes = [each for level in levels(schema) for each in level if isinstance(each, dict)]
        return cls(schema, nodes) if any(key in node for node in nodes for key in _REFS + _SECOND_PASS) else None

    def __init__(self, schema: Node, nodes: list[Node]) -> None:
        self._root = schema
        self._labelled = [schema, *(n for n in nodes if any(isinstance(n.get(key), str) for key in _LABELS))]
        self._known: dict[tuple[int, int], dict[Any, int]] = {}
        self._allowed, self._steps = -1, 0

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise ValueError("it has too many references")

    def _targets(self, ref: Any) -> list[Node]:
        """All that it could mean, since an `$id` changes what is relative to what."""
        if not isinstance(ref, str):
            return []
        self._spend(len(self._labelled))
        address, _, fragment = ref.partition("#")
        if fragment and not fragment.startswith("/"):
            names = fragment, f"#{fragment}"
            found = [n for n in self._labelled if any(n.get(key) in names for key in _LABELS)]
        else:
            name = address.rpartition("/")[2]
            bases = [n for n in self._labelled if str(n.get("$id", n.get("id", ""))).rstrip("#").endswith(name)]
            found = [pointed_at(base, f"#{fragment}") for base in bases]
        return [*{id(each): each for each in found if isinstance(each, dict)}.values()]

    def _visits(self, node: Node, depth: int) -> dict[Any, int]:
        """By the key that the path takes next. Those under None are made whichever it takes."""
        if known := self._known.get(key := (id(node), depth)):
            return known
        visits: dict[Any, int] = {None: 1}
        if depth:
            for name, part in node["properties"].items() if isinstance(node.get("properties"), dict) else ():
                visits[name] = self.total(part, depth - 1)
            for part in _under(node, _ON_PARTS + _SECOND_PASS, ("patternProperties",)):
                visits[None] += self.total(part, depth - 1)
        passes = 2 if node.keys() & _SECOND_PASS else 1
        referred = [target for ref in _REFS for target in self._targets(node.get(ref))]
        for part in (*_under(node, _IN_PLACE, _IN_PLACE_BY_NAME), *referred):
            self._spend(len(inner := self._visits(part, depth)))
            for name, count in inner.items():
                visits[name] = visits.get(name, 0) + count * passes
        self._known[key] = visits
        return visits

    def total(self, node: Any, depth: int) -> int:
        visits = self._visits(node, depth) if isinstance(node, dict) else {None: 1}
        self._spend(len(visits))
        return visits[None] + max((count for name, count in visits.items() if name is not None), default=0)

    def allow(self, depth: int) -> None:
        """Raises `ValueError`. Each level is worked out from the one before, so that the recursion stays shallow."""
        self._steps = 0
        try:
            for level in range(self._allowed + 1, depth + 1):
                if self.total(self._root, level) > MAX_VISITS:
                    where = f"a value {level} levels deep" if level else "any value"
                    raise ValueError(f"its references multiply, so {where} could take over {MAX_VISITS:,} checks")
                self._allowed = level
        except RecursionError:
            raise ValueError("its references go round in a circle, or too deep") from None
