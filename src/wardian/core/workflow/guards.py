"""Guards: the conditions on a workflow's edges and a policy's rules. Each is parsed once, into closures."""

import math
import operator
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from wardian.core.failures import UsageError, suggest

Scope = Mapping[str, Any]
Test = Callable[[Scope], bool]

ROOTS = ("input", "variables", "metadata", "call", "task", "output")
MAX_LENGTH, MAX_DEPTH, MAX_PATTERN = 1024, 32, 128
_MISSING: Any = object()
_LISTS = (list, tuple)
_CONSTANTS = {"true": True, "always": True, "default": True, "false": False, "never": False}
_LITERALS = {"true": True, "false": False, "null": None}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TOKEN = re.compile(r"""&&|\|\||[=!]==?|[<>]=?|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s()!,&|=<>"']+|\S""")
_PATH = re.compile(r"(?!\d)[\w$][\w$-]*(?:\.[\w$-]+)*")
_DECIMAL = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_REGEX_PART = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\(\?|\{\d[\d,]*\}|.", re.DOTALL)


class GuardError(UsageError):
    pass


class FileName(str):
    """Text that `==` and `matches` compare as a disk does that ignores case and Unicode form."""


def _folded(text: str) -> str:
    """HFS+ also passes over invisible characters."""
    if text.isascii():
        return text.lower()
    visible = "".join(each for each in text if unicodedata.category(each) != "Cf")
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", visible).casefold())


def holds(text: str, scope: Scope) -> bool:
    return parse(text)(scope)


@lru_cache(maxsize=4096)
def parse(text: str) -> Test:
    return _Parser(text).guard()


@lru_cache(maxsize=4096)
def paths(text: str) -> tuple[tuple[str, ...], ...]:
    """The keys of each path that the guard reads."""
    (parser := _Parser(text)).guard()
    return tuple(parser.paths)


class _Token(NamedTuple):
    text: str
    column: int


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise GuardError(f"The guard has {len(text)} characters, and the limit is {MAX_LENGTH}. Split it in two.")
        self.text = text
        self.paths: list[tuple[str, ...]] = []
        self.negated = text.lstrip().startswith("else:")
        found = _TOKEN.finditer(text, text.index(":") + 1 if self.negated else 0)
        self.tokens = [_Token("", len(text) + 1), *reversed([_Token(each[0], each.start() + 1) for each in found])]

    def fail(self, token: _Token, problem: str) -> NoReturn:
        raise GuardError(f"In the guard `{self.text}`, at column {token.column}: {problem}")

    def expected(self, token: _Token, wanted: str) -> NoReturn:
        cures = {"and": "&&", "&": "&&", "or": "||", "|": "||", "=": "=="}
        cure = f" Write {cures[token.text.lower()]}." if token.text.lower() in cures else ""
        found = "a quote that is never closed" if token.text in ("'", '"') else token.text or "the end"
        self.fail(token, f"expected {wanted}, but found {found}.{cure}")

    def skip(self, *texts: str) -> str:
        return self.tokens.pop().text if self.tokens[-1].text in texts else ""

    def need(self, text: str) -> None:
        if not self.skip(text):
            self.expected(self.tokens[-1], f"`{text}`")

    def guard(self) -> Test:
        test = self.either(0) if len(self.tokens) > 1 else _constant(True)
        if len(self.tokens) > 1:
            self.expected(self.tokens[-1], "&&, || or the end")
        return _not(test) if self.negated else test

    def either(self, depth: int) -> Test:
        test = self.both(depth)
        while self.skip("||"):
            test = _or(test, self.both(depth))
        return test

    def both(self, depth: int) -> Test:
        test = self.term(depth)
        while self.skip("&&"):
            test = _and(test, self.term(depth))
        return test

    def term(self, depth: int) -> Test:
        if depth > MAX_DEPTH:
            self.fail(self.tokens[-1], f"it nests more than {MAX_DEPTH} deep. Simplify it.")
        if self.skip("!"):
            return _not(self.term(depth + 1))
        if self.skip("("):
            test = self.either(depth + 1)
            self.need(")")
            return test
        if word := self.skip(*_CONSTANTS):
            return _constant(_CONSTANTS[word])
        if len(self.tokens) > 1 and self.tokens[-2].text == "(" and _PATH.fullmatch(self.tokens[-1].text):
            return self.function()
        get = self.path()
        if sign := self.skip(*_ORDERS):
            token, order, bound = self.tokens[-1], _ORDERS[sign], _number(self.literal())
            if bound != bound:
                self.fail(token, f"{sign} compares numbers, and {token.text} is not one.")
            return lambda scope: order(_number(get(scope)), bound)
        if sign := self.skip("==", "===", "!=", "!=="):
            test = _equals(get, self.literal())
            return _not(test) if sign[0] == "!" else test
        return lambda scope: _truthy(get(scope))

    def function(self) -> Test:
        name = self.tokens.pop()
        if name.text not in ("exists", "matches"):
            self.fail(name, f"there is no function {name.text}. {suggest(name.text, ['exists', 'matches'])}")
        self.need("(")
        get = self.path()
        if name.text == "exists":
            self.need(")")
            return lambda scope: get(scope) is not _MISSING
        self.need(",")
        found_in = self.pattern()
        self.need(")")
        return lambda scope: isinstance(text := get(scope), str) and found_in(text)

    def path(self) -> Callable[[Scope], Any]:
        token = self.tokens.pop()
        if not _PATH.fullmatch(token.text):
            self.expected(token, "a path such as score or input.items.0")
        keys = token.text.split(".") if "." in token.text else ["variables", token.text]
        if keys[0] not in ROOTS:
            self.fail(token, f"a path cannot begin with {keys[0]}. Begin it with one of: {', '.join(ROOTS)}.")
        self.paths.append(tuple(keys))

        def get(value: Any) -> Any:
            for key in keys:
                value = value.get(key, _MISSING) if isinstance(value, dict) else _property(value, key)
            return value

        return get

    def literal(self) -> Any:
        token = self.tokens.pop()
        if (quoted := _unquoted(token.text)) is not None:
            return quoted
        if token.text in _LITERALS:
            return _LITERALS[token.text]
        if _DECIMAL.fullmatch(token.text):
            return _number(token.text)
        if not token.text or token.text[0] in "()!,&|=<>\"'":
            self.expected(token, "a number, true, false, null or text")
        if token.text[0] in "“”„‘’«`":
            self.fail(token, "text goes in straight quotes.")
        if "." in token.text and _PATH.fullmatch(token.text):
            self.fail(token, f'two paths cannot be compared. If you mean text, write "{token.text}".')
        return token.text

    def pattern(self) -> Callable[[str], bool]:
        """RE2 takes linear time, so the whole subject is searched: padding cannot slip text past a deny rule."""
        import re2  # type: ignore[import-untyped]

        token = self.tokens.pop()
        if (pattern := _unquoted(token.text)) is None:
            self.expected(token, "a pattern in quotes")
        if len(pattern) > MAX_PATTERN:
            self.fail(token, f"the pattern has {len(pattern)} characters, and the limit is {MAX_PATTERN}.")
        if _repeats_a_choice(pattern):
            self.fail(token, "a repeated group may hold no quantifier and no |. Use a class, such as [ab]+.")
        # A class keeps its letters: RE2 folds those itself, though never one into two, as ß into ss.
        parts = _REGEX_PART.findall(unicodedata.normalize("NFC", pattern))
        caseless = "(?i)" + "".join(p if p.isascii() or len(p) > 1 else f"(?:{_folded(p)})" for p in parts)
        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        try:
            exact, loose = (re2.compile(each.encode(errors="replace"), options) for each in (pattern, caseless))
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")
            self.fail(token, f"the pattern cannot be used ({reason}). Lookarounds and backreferences are not allowed.")

        def found_in(text: str) -> bool:
            regex, text = (loose, _folded(text)) if isinstance(text, FileName) else (exact, text)
            return bool(regex.search(text.encode(errors="replace")))

        return found_in


def _unquoted(text: str) -> str | None:
    """A backslash escapes only the quote, so that a pattern reads as it does anywhere else."""
    return text[1:-1].replace("\\" + text[0], text[0]) if len(text) > 1 and text[0] in "\"'" else None


def _repeats_a_choice(pattern: str) -> bool:
    groups, closed = [False], False
    for part in _REGEX_PART.findall(pattern):
        repeats = part in "*+" or (part[0] == "{" and len(part) > 1)
        if repeats and closed:
            return True
        closed = part == ")" and len(groups) > 1 and groups.pop()
        if part[0] == "(":
            groups.append(False)
        elif repeats or closed or part in "|?":
            groups[-1] = True
    return False


def _constant(value: bool) -> Test:
    return lambda scope: value


def _not(test: Test) -> Test:
    return lambda scope: not test(scope)


def _or(left: Test, right: Test) -> Test:
    return lambda scope: left(scope) or right(scope)


def _and(left: Test, right: Test) -> Test:
    return lambda scope: left(scope) and right(scope)


def _equals(get: Callable[[Scope], Any], literal: Any) -> Test:
    if literal is None or isinstance(literal, bool):
        return lambda scope: get(scope) is literal
    if isinstance(literal, str):
        name = _folded(literal)
        return lambda scope: _folded(value) == name if isinstance(value := get(scope), FileName) else value == literal
    return lambda scope: (value := get(scope)) == literal and not isinstance(value, bool)


def _property(value: Any, key: str) -> Any:
    if value is _MISSING:
        return value
    if isinstance(value, _LISTS) and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    return len(value) if key == "length" and isinstance(value, (*_LISTS, str)) else _MISSING


def _truthy(value: Any) -> bool:
    """As in JavaScript: an empty list or object is true."""
    return value is not _MISSING and ((bool(value) and value == value) or isinstance(value, (*_LISTS, dict)))


def _number(value: Any) -> float:
    """As JavaScript's `Number`, but whole numbers stay exact."""
    if isinstance(value, (int, float)):
        return value
    if value is _MISSING:
        return math.nan
    if isinstance(value, str):
        if not _DECIMAL.fullmatch(text := value.strip() or "0"):
            return math.nan
        return int(text) if len(text) < 100 and text.lstrip("+-").isdigit() else float(text)
    if isinstance(value, _LISTS) and len(value) < 2:
        return _number(value[0]) if value else 0
    return 0 if value is None else math.nan
