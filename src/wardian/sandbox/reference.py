"""What a module offers, read from its own source: exports, signatures and JSDoc. No code is run.

reference = describe(modules.builtin_modules()["ha:html"])
reference.description, list(reference.exports), render(reference.exports.values())
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from wardian.core.failures import Failure
from wardian.core.values import well_formed
from wardian.sandbox import jsdoc, modules
from wardian.sandbox.jsdoc import Comment, Field, one_line
from wardian.sandbox.syntax import children_of, declared_names, name_of, parse, renaming, text_of

if TYPE_CHECKING:
    from tree_sitter import Node

_MENTION = re.compile(r"""(?:\bfrom\s*|\bimport\()["']((?:ha|wardian):[^"']+)["']""")
_TYPE_NAME = re.compile(r"\b[A-Z][\w$]*")
_LITERALS = ("number", "string", "true", "false")
_MAX_LITERAL = 40
_MAX_TYPES = 100
"""For one export. Without a bound, a long chain of types would take quadratic time."""


class Export(Struct, frozen=True):
    """`shape` is what follows the name in its signature. `params` is None unless it is a function.

    `types` holds the declarations of the named types that the signature uses, directly or through each other.
    """

    name: str
    shape: str = ""
    doc: str = ""
    params: tuple[Field, ...] | None = None
    returns: str = ""
    types: tuple[str, ...] = ()

    @property
    def signature(self) -> str:
        return self.name + self.shape


class Reference(Struct, frozen=True):
    """`description` is the first paragraph of the comment that opens the module, and `notes` is the rest of it."""

    description: str
    notes: str
    exports: dict[str, Export]


def describe(source: str, user_modules: Mapping[str, str] | None = None) -> Reference:
    """`user_modules` maps `ha:` names to source, as in a `Job`. Statements with syntax errors are passed over."""
    sources = {f"ha:{name}": text for name, text in (user_modules or {}).items()}
    library = _Library({**sources, **modules.builtin_modules(), **modules.private_modules()})
    try:
        description, _, notes = _read(source).header.partition("\n")
        return Reference(description, notes, library.exports(source))
    except RecursionError as error:
        raise Failure("The module's re-exports are nested hundreds deep. Flatten them.") from error


def render(exports: Iterable[Export], *, docs: bool = True) -> str:
    """Text for a model to read: each signature with its doc, then each type that they use, once."""
    lines: list[str] = []
    types: dict[str, None] = {}
    for export in exports:
        doc = export.doc.replace("\n", "\n  ") if docs else ""
        lines.append(f"{export.signature}{doc and ' // '}{doc}")
        types |= dict.fromkeys(export.types)
    return "\n".join([*lines, *(text if docs else re.sub(" // .*", "", text) for text in types)])


class _Module(Struct):
    """`exported` maps each exported name to a top-level one, and `borrowed` a top-level one to (specifier, name)."""

    header: str = ""
    declared: dict[str, Export] = {}
    borrowed: dict[str, tuple[str, str]] = {}
    exported: dict[str, str] = {}
    stars: list[str] = []
    types: dict[str, str] = {}
    mentions: list[str] = []


class _Library:
    """Follows re-exports and type names from one module to the next."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._exports: dict[str, dict[str, Export]] = {}

    def exports(self, source: str) -> dict[str, Export]:
        if source in self._exports:
            return self._exports[source]
        found = self._exports[source] = {}  # Entered before it is filled, which ends a cycle.
        module = _read(source)
        types = self._types_in_reach(module)
        for name, local in module.exported.items():
            if local in module.borrowed:
                specifier, original = module.borrowed[local]
                export = self.exports(self._sources.get(specifier, "")).get(original, Export(name))
            else:
                export = module.declared.get(local, Export(name))
                export = replace(export, types=_used(export.shape, types))
            found[name] = replace(export, name=name)
        for specifier in module.stars:
            others = self.exports(self._sources.get(specifier, ""))
            found |= {name: export for name, export in others.items() if name not in found and name != "default"}
        return found

    def _types_in_reach(self, module: _Module) -> dict[str, str]:
        """Of two types with one name, the nearer wins, and only so many modules are searched."""
        types, specifiers = module.types, list(module.mentions)
        for specifier in islice(specifiers, _MAX_TYPES):
            other = _read(self._sources.get(specifier, ""))
            types = other.types | types
            specifiers += [mention for mention in other.mentions if mention not in specifiers]
        return types


def _used(shape: str, types: dict[str, str]) -> tuple[str, ...]:
    texts, names = [shape], set()
    for text in texts:
        for name in _type_names(text):
            if name in types and name not in names:
                names.add(name)
                texts.append(types[name])
                if len(names) == _MAX_TYPES:
                    return tuple(texts[1:])
    return tuple(texts[1:])


@lru_cache(maxsize=1024)
def _type_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_TYPE_NAME.findall(re.sub(r' // .*|"[^"\n]*"', "", text))))


@lru_cache(maxsize=128)
def _read(source: str) -> _Module:
    module = _Module(mentions=list(dict.fromkeys(_MENTION.findall(source))))
    root = parse(well_formed(source).encode())
    module.header = _header(root)
    for statement, comment in _documented(root, module.types):
        if statement.type == "import_statement":
            _import(module, statement)
        elif statement.type == "export_statement":
            _export(module, statement, comment)
        else:
            _declare(module, statement, comment)
    return module


def _header(root: "Node") -> str:
    """The opening comment, unless it belongs to the declaration right below it."""
    comments: list[Node] = []
    for node in root.named_children:
        if node.type != "comment" or (comments and not text_of(node).startswith("//")):
            break
        comments.append(node)
        if text_of(node).startswith("/*"):
            below = node.next_named_sibling
            if below and below.type not in ("comment", "import_statement") and _touch(node, below):
                return ""
            comment = jsdoc.parse("/**" + text_of(node).lstrip("/*"))
            return "" if comment.types else comment.text
    return jsdoc.parse("\n".join(text_of(node).lstrip("/") for node in comments)).text


def _touch(above: "Node", below: "Node") -> bool:
    return below.start_point.row - above.end_point.row <= 1


def _documented(parent: "Node", types: dict[str, str]) -> Iterator[tuple["Node", Comment]]:
    """Each child with the JSDoc right above it. The types that comments define are added to `types`."""
    comment, above = Comment(), None
    for node in parent.named_children:
        if node.type != "comment":
            if not node.has_error:
                yield node, comment if above and _touch(above, node) and not comment.types else Comment()
            comment = Comment()
        elif text_of(node).startswith("/**"):
            comment = jsdoc.parse(text_of(node))
            types |= comment.types
        above = node


def _import(module: _Module, statement: "Node") -> None:
    specifier = name_of(children_of(statement, "string")[0])
    for clause in children_of(statement, "import_clause"):
        for part in clause.named_children:
            pairs = [("default", text_of(part))] if part.type == "identifier" else []
            for name, local in [*pairs, *map(renaming, children_of(part, "import_specifier"))]:
                module.borrowed[local] = (specifier, name)


def _export(module: _Module, statement: "Node", comment: Comment) -> None:
    if declaration := statement.child_by_field_name("declaration"):
        default = bool(children_of(statement, "default"))
        module.exported |= {"default" if default else name: name for name in _declare(module, declaration, comment)}
    elif value := statement.child_by_field_name("value"):
        module.exported["default"] = text_of(value) if value.type == "identifier" else "default"
        module.declared["default"] = _entry("default", value, comment)
    origin = statement.child_by_field_name("source")
    for clause in children_of(statement, "export_clause"):
        for name, alias in map(renaming, children_of(clause, "export_specifier")):
            module.exported[alias] = f"*{alias}" if origin else name
            if origin:
                module.borrowed[f"*{alias}"] = (name_of(origin), name)
    for namespace in children_of(statement, "namespace_export"):
        alias = name_of(namespace.children[-1])
        module.exported[alias] = f"*{alias}"
        module.declared[f"*{alias}"] = Export(alias, f": typeof import({text_of(origin or namespace)})", comment.text)
    if origin and children_of(statement, "*"):
        module.stars.append(name_of(origin))


def _declare(module: _Module, declaration: "Node", comment: Comment) -> list[str]:
    names = []
    for node in children_of(declaration, "variable_declarator") or [declaration]:
        bound = declared_names(node)
        value = node.child_by_field_name("value") or node
        for name in bound:
            module.declared[name] = _entry(name, value if len(bound) == 1 else node, comment)
            if value.type in ("class", "class_declaration"):
                module.types[name] = _class(name, value, comment)
        names += bound
    return names


def _entry(name: str, node: "Node", comment: Comment) -> Export:
    doc = comment.text
    if node.type in ("class", "class_declaration"):
        return Export(name, f": typeof {name}", doc)
    listed = node.child_by_field_name("parameters") or node.child_by_field_name("parameter")
    if comment.type or not (listed or comment.params or comment.returns):
        literal = node.type in _LITERALS and node.end_byte - node.start_byte <= _MAX_LITERAL
        return Export(name, f" = {text_of(node)}" if literal else comment.type and f": {comment.type}", doc)
    params = _parameters(listed, comment.params) if listed else comment.params
    returns = comment.returns.type if comment.returns else "Promise" if children_of(node, "async") else ""
    notes = jsdoc.field_notes([*params, *filter(None, [comment.returns])])
    shape = f"({', '.join(map(str, params))}){returns and ': '}{returns}"
    return Export(name, shape, "\n".join(filter(None, [doc, *notes])), tuple(params), returns)


def _parameters(listed: "Node", documented: list[Field]) -> list[Field]:
    """The code says which there are. JSDoc is matched to them by name, or by position for a pattern."""
    nodes = [listed] if listed.type == "identifier" else [n for n in listed.named_children if n.type != "comment"]
    by_name = {field.name.lstrip("."): field for field in documented}
    fields = []
    for index, node in enumerate(nodes):
        target, default = node.child_by_field_name("left") or node, node.child_by_field_name("right")
        name = one_line(text_of(target))
        if target.type in ("object_pattern", "array_pattern") and index < len(documented):
            field = documented[index]
        else:
            field = replace(by_name.get(name.lstrip("."), Field(name)), name=name)
        if default:
            field = replace(
                field, optional=True, default=text_of(default) if default.type in _LITERALS else field.default
            )
        fields.append(field)
    return fields


def _class(name: str, node: "Node", comment: Comment) -> str:
    heritage = "".join(f" {one_line(text_of(part))}" for part in children_of(node, "class_heritage"))
    lines = [f"class {name}{heritage} {{{comment.text and ' // '}{one_line(comment.text)}"]
    for member, doc in _documented(children_of(node, "class_body")[0], {}):
        key = member.child_by_field_name("name") or member.child_by_field_name("property")
        if key and not doc.private and not text_of(key).startswith(("#", "_", "[")):
            entry = _entry(text_of(key), member.child_by_field_name("value") or member, doc)
            prefix = "".join(f"{part.type} " for part in member.children if part.type in ("static", "get", "set"))
            lines.append(f"  {prefix}{entry.signature}{entry.doc and ' // '}{one_line(entry.doc)}")
    return "\n".join([*lines, "}"])
