"""Markdown as a tree of `[tag, attributes, *children]`, from which the page makes DOM nodes. HTML in it stays text."""

from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

MAX_CHARS = 200_000
MAX_DEPTH = 40
# A picture stays a link to it, since fetching it would tell its host whatever a model put in the address.
_PARSER = MarkdownIt("js-default", {"breaks": True, "maxNesting": MAX_DEPTH + 2}).disable(["image", "reference"])


def tree(text: str) -> list[Any]:
    """Text that is too long, or so deep that the parser would drop some, is shown as it is."""
    stack: list[list[Any]] = [["div", {}]]
    if len(text) > MAX_CHARS:
        return ["div", {}, ["pre", {}, text]]
    for block in _PARSER.parse(text):
        for token in [block] if block.children is None else block.children:
            _grow(stack, token)
            if len(stack) > MAX_DEPTH:
                return ["div", {}, ["pre", {}, text]]
    return stack[0]


def _grow(stack: list[list[Any]], token: Token) -> None:
    if token.hidden:
        return
    if token.nesting > 0:
        stack[-1].append(node := [token.tag, token.attrs])
        stack.append(node)
    elif token.nesting < 0:
        stack.pop()
    elif token.type in ("fence", "code_block"):
        stack[-1].append(["pre", {"language": token.info.strip()}, token.content.removesuffix("\n")])
    elif token.tag or token.content:
        stack[-1].append([token.tag, {}, token.content] if token.tag else token.content)
