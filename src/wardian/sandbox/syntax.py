"""JavaScript's syntax tree, from tree-sitter, and the questions that its readers share."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_NAMING_FIELDS = {
    "function_declaration": "name",
    "generator_function_declaration": "name",
    "class_declaration": "name",
    "variable_declarator": "name",
    "pair_pattern": "value",
    "assignment_pattern": "left",
    "object_assignment_pattern": "left",
}


@cache
def _language() -> "Language":
    import tree_sitter
    import tree_sitter_javascript

    return tree_sitter.Language(tree_sitter_javascript.language())


def parse(data: bytes) -> "Node":
    import tree_sitter

    return tree_sitter.Parser(_language()).parse(data).root_node


def declared_names(node: "Node") -> list[str]:
    """The names that a declaration or a destructuring pattern binds."""
    names, pending = [], [node]
    while pending:
        node = pending.pop()
        if node.type in ("identifier", "shorthand_property_identifier_pattern"):
            names.append(text_of(node))
        elif node.type in _NAMING_FIELDS:
            pending.append(field_of(node, _NAMING_FIELDS[node.type]))
        elif node.type.endswith(("_declaration", "_pattern")):
            pending += reversed(node.named_children)
    return names


def renaming(specifier: "Node") -> tuple[str, str]:
    """The two sides of `a as b`."""
    return name_of(specifier.children[0]), name_of(specifier.children[-1])


def children_of(node: "Node", kind: str) -> "list[Node]":
    return [child for child in node.children if child.type == kind]


def field_of(node: "Node", name: str) -> "Node":
    child = node.child_by_field_name(name)
    assert child is not None
    return child


def name_of(node: "Node") -> str:
    return text_of(node)[1:-1] if node.type == "string" else text_of(node)


def text_of(node: "Node") -> str:
    return (node.text or b"").decode()
