"""Links ES modules into functions, since the QuickJS in Hyperlight cannot load them."""

import json
import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from wardian.sandbox import link
from wardian.sandbox.protocol import Failed
from wardian.sandbox.syntax import parse, text_of

_IMPORT = "$wardianImport"
_MODULE_SYNTAX = re.compile(
    r"""(?:^|(?<=[;}]))[ \t]*(?:import\b(?:(?!\bimport\b)[\w\s{},*$])*+["'][^"'\n]*["']"""
    r"""|export\s*\{[\w\s,$]*\}|export(\s+default)?\b)""",
    re.M,
)


class Unit(Struct):
    """`exports` is the source of the module's namespace object. A `broken` unit is only compiled, for its error."""

    name: str
    body: str
    exports: str = "{}"
    broken: Failed | None = None


class Refused(Exception):
    def __init__(self, failed: Failed) -> None:
        self.failed = failed


class Bundle:
    """`units` holds each module after those that it imports. `source_of` takes a specifier and its referrer."""

    def __init__(self, source_of: Callable[[str, str], str], loaded: dict[str, list[str]]) -> None:
        self.units: list[Unit] = []
        self.exported = dict(loaded)
        self._source_of = source_of
        self._entered: list[str] = []

    def add(self, name: str, source: str) -> None:
        """Raises `Refused`, unless a unit is broken: that is the first thing to report."""
        try:
            linked = _link(source)
        except link.Unparsable as error:
            failed = Failed("syntax", f"SyntaxError: {error.reason}", name, error.line)
            if "return" in error.reason:
                raise Refused(failed) from error
            self.units = [Unit(name, _MODULE_SYNTAX.sub(_blank, source), broken=failed)]
            return
        self._entered.append(name)
        for specifier in linked.imports:
            text = self._source_of(specifier, name)
            if specifier in self._entered:
                cycle = " -> ".join([*self._entered[self._entered.index(specifier) :], specifier])
                raise Refused(Failed("link", f"Modules cannot import each other in the micro-VM: {cycle}."))
            if specifier not in self.exported:
                self.add(specifier, text)
            if self.units and self.units[0].broken:
                return
        self._entered.pop()
        for specifier, wanted in linked.wanted:
            if wanted not in self.exported[specifier]:
                raise Refused(Failed("link", f"module '{specifier}' does not provide an export named '{wanted}'"))
        exports = {
            key: f"{_namespace(specifier)}[{json.dumps(key)}]"
            for specifier in linked.stars
            for key in self.exported[specifier]
            if key != "default"
        } | linked.exports
        if name == "handler" and "handler" in linked.names:
            exports["*handler"] = "handler"
        self.exported[name] = list(exports)
        getters = "".join(f", get {json.dumps(key)}() {{ return {exports[key]}; }}" for key in sorted(exports))
        self.units.append(Unit(name, linked.body, f"{{ __proto__: null{getters} }}"))

    def name_the_callee(self, failed: Failed) -> None:
        """QuickJS does not say what is not a function. Hyperlight's own globals are shadowed by undefined."""
        place = re.search(r"\(([\w:-]+):(\d{1,9}):(\d{1,9})\)", failed.stack)
        if failed.message != "TypeError: not a function" or not place:
            return
        body = next((unit.body for unit in self.units if unit.name == place[1]), "")
        callees = _called_at(body, int(place[2]), int(place[3]))
        if hidden := [callee for callee in callees if callee in ("fetch", "print", "require")]:
            failed.message = f"ReferenceError: {hidden[0]} is not defined"
        elif callees:
            failed.message = f"TypeError: {' or '.join(callees)} is not a function"


@lru_cache(maxsize=64)
def _link(source: str) -> link.Linked:
    return link.link(_watch_promises(source) if "async" in source else source, _namespace)


def _watch_promises(source: str) -> str:
    """Makes each async function a plain one that hands the promise of an async arrow to rejections.js."""
    data = source.encode()
    root = parse(data)
    if root.has_error:
        return source
    opening, closing = [], []
    pending = [root]
    while pending:
        node = pending.pop()
        pending += (child for child in node.named_children if data.find(b"async", *child.byte_range) >= 0)
        keyword = next((child for child in node.children if child.type == "async"), None)
        if not keyword or any(child.type == "*" for child in node.children):
            continue
        start = "(...$wardianArgs) {} {{ return $wardianWatch((async"
        if node.type == "arrow_function":
            opening.append((*keyword.byte_range, start.format("=>")))
        elif parameters := node.child_by_field_name("parameters"):
            first, last = parameters.byte_range
            opening += [(*keyword.byte_range, ""), (first, first, start.format("")), (last, last, " =>")]
        else:
            continue
        end = (node.child_by_field_name("body") or node).end_byte
        closing.append((end, end, ")(...$wardianArgs)); }"))
    return link.edited(data, closing + opening)


def _called_at(source: str, line: int, column: int) -> list[str]:
    """What may have been called. QuickJS gives the last place that it passed, which can be in a call's arguments."""
    point = (max(0, line - 1), max(0, column - 1))
    node = parse(source.encode()).descendant_for_point_range(point, point)
    callees: list[str] = []
    while node and not node.type.endswith(("statement", "function")):
        if node.type == "call_expression" and (callee := node.child_by_field_name("function")):
            if callees and callee.end_point > point:
                break
            callees.append("".join(map(str.strip, text_of(callee).split("\n")))[-100:])
        node = node.parent
    return callees


def _namespace(specifier: str) -> str:
    return f"{_IMPORT}({json.dumps(specifier)})"


def _blank(found: re.Match[str]) -> str:
    """Turns a module that does not parse into a script with the same fault on the same line."""
    return "\n" * found[0].count("\n") + ("this.x = " if found[1] else ";")
