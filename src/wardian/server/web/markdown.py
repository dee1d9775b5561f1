"""Markdown as a tree of `[tag, attributes, *children]`, from which the page makes DOM nodes. HTML in it stays text."""

from collections.abc import Iterable
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

MAX_CHARS = 200_000
# A picture stays a link to it, since fetching it would tell its host whatever a model put in the address.
_PARSER = MarkdownIt("js-default", {"breaks": True, "maxNesting": 20}).disable(["image", "reference"])
_MAX_DEPTH = 60


def tree(text: str) -> list[Any]:
    stack: list[list[Any]] = [["div", {}]]
    if len(text) > MAX_CHARS:
        return [*stack[0], ["pre", {}, text]]
    _grow(stack, _PARSER.parse(text))
    return stack[0]


def _grow(stack: list[list[Any]], tokens: Iterable[Token]) -> None:
    for token in tokens:
        if token.hidden:
            continue
        if token.nesting > 0 and len(stack) > _MAX_DEPTH:  # The parser does not limit emphasis.
            stack.append(stack[-1])
        elif token.nesting > 0:
            stack[-1].append(node := [token.tag, token.attrs])
            stack.append(node)
        elif token.nesting < 0:
            stack.pop()
        elif token.children is not None:
            _grow(stack, token.children)
        elif token.type in ("fence", "code_block"):
            stack[-1].append(["pre", {"language": token.info.strip()}, token.content.removesuffix("\n")])
        else:
            stack[-1].append([token.tag, {}, token.content] if token.tag else token.content)
