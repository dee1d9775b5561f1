"""Flowing content, whatever the format, and how Markdown becomes it. guest/lib/blocks.js is the other end."""

import base64
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, Literal
from urllib.parse import unquote

import turbohtml
from msgspec import Struct
from turbohtml import Element, Node

from wardian.core.failures import Failure
from wardian.documents.markup import markdown_to_html

MAX_NESTING = 30
"""Of HTML elements; a list in a list takes two."""

Align = Literal["left", "center", "right", "justify"]


class Run(Struct, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    """A line feed in the text is a line break."""

    text: str
    bold: bool = False
    italic: bool = False
    underline: bool = False
    strike: bool = False
    code: bool = False
    link: str | None = None
    color: str | None = None
    font_size: float | None = None


class _Block(Struct, tag=str.lower, omit_defaults=True, forbid_unknown_fields=True, rename="camel"):
    pass


class Heading(_Block):
    runs: list[Run]
    level: int


class Paragraph(_Block):
    runs: list[Run]
    align: Align | None = None


class List(_Block):
    items: "list[list[Block]]"
    """Each item is blocks: as a rule a paragraph, and perhaps a list below it."""
    start: int | None = None
    """The first number; None for bullets."""


class Table(_Block):
    header: list[list[Run]]
    rows: list[list[list[Run]]]
    align: list[Align | None] = []


class Code(_Block):
    text: str
    language: str = ""


class Quote(_Block):
    blocks: "list[Block]"


class Image(_Block):
    data: bytes
    alt: str = ""
    caption: str = ""
    width: float | None = None
    height: float | None = None


class Rule(_Block):
    pass


class PageBreak(_Block, tag="pageBreak"):
    pass


Block = Heading | Paragraph | List | Table | Code | Quote | Image | Rule | PageBreak

_FIGURE = re.compile(r"[-+−(~<>]?[$€£¥₹]?[-+−]?\.?\d[\d,. \xa0\u202f]*(%|[kKMBx×]|bn| ?[€$£]| ?pp)?\)?")
_NO_FIGURE = ("", "-", "–", "—", "n/a", "N/A")
_LETTER = re.compile(r"[^\W\d_]")
_STARRED = re.compile(r"(?<![\w*])\*\*[^\s*][^*\n]{0,200}\*\*(?![\w*])")
_MARKS = {"strong": "bold", "em": "italic", "del": "strike", "code": "code"}
_BREAK = re.compile(r"<br ?/?>", re.I)
_CELL_EDGE = re.compile(r"(?<!\\)\|")


def from_markdown(markdown: str, images: dict[str, bytes]) -> list[Block]:
    """Markdown as `ha:markdown` reads it. HTML stays text, except for <br>."""
    markdown = markdown.removeprefix("\ufeff")
    page = turbohtml.parse(markdown_to_html(markdown), positions=False)
    if page.select_one("body" + " > *" * (MAX_NESTING + 1)) is not None:
        raise Failure(f"The Markdown's lists or quotes are nested more than {MAX_NESTING // 2} deep. Flatten them.")
    if page.select_one("table") is not None:
        _refuse_surplus_cells(markdown)
    page.remove("a.footnote-backref")
    for box in page.select("li > input:has(+ p)"):
        box.parent.select_one("p").insert(0, box.extract())  # type: ignore[union-attr]
    return list(_blocks(page.select("body")[0], images))


def plain(runs: list[Run]) -> str:
    return "".join(run.text for run in runs)


def is_right_to_left(text: str) -> bool:
    """By its first letter, as in Unicode's bidirectional algorithm."""
    letter = None if text.isascii() else _LETTER.search(text)
    return letter is not None and unicodedata.bidirectional(letter[0]) in ("R", "AL")


def stray_markdown(text: str) -> list[str]:
    """A finding for text that was written as if it were Markdown."""
    found = "**" in text and _STARRED.search(text)
    return [f"shows {found[0][:40]!r} with its asterisks. For bold text, use richText or Markdown."] if found else []


def holds_figures(column: int, cells: Iterable[str]) -> bool:
    """Whether a table's column aligns right. The first one names its row, even with a year or a number."""
    texts = [text for text in map(str.strip, cells) if text not in _NO_FIGURE] if column else []
    return bool(texts) and all(len(text) <= 40 and _FIGURE.fullmatch(text) for text in texts)


def column_widths(room: float, least: list[float], most: list[float]) -> list[float]:
    """Widths that fill the room, from each column's longest word and longest line.

    Short columns get all that they want first, so that only long text wraps.
    """
    widths, spare = list(least), max(room - sum(least), 0)
    for done, at in enumerate(sorted(range(len(least)), key=lambda at: most[at] - least[at])):
        extra = min(most[at] - least[at], spare / (len(least) - done))
        widths[at], spare = widths[at] + extra, spare - extra
    return [width * room / sum(widths) for width in widths]


def _refuse_surplus_cells(markdown: str) -> None:
    """Markdown's rule is to drop them, which would lose text."""
    columns, fenced = 0, False
    for number, line in enumerate(markdown.split("\n"), 1):
        row = line.strip(" \t\r>")
        fenced ^= row.startswith(("```", "~~~"))
        cells = _CELL_EDGE.split(row.removeprefix("|").rstrip("| "))
        if fenced or not row or row.startswith("#"):
            columns = 0
        elif not columns and "|" in row and "-" in row and not row.strip("|:- \t"):
            columns = len(cells)
        elif 0 < columns < len(cells):
            raise Failure(
                f"Line {number} of the Markdown has {len(cells)} cells, but its table has {columns} columns. "
                "Add a column, or write \\| for a | inside a cell."
            )


def _blocks(parent: Element, images: dict[str, bytes]) -> Iterator[Block]:
    loose: list[Run] = []
    for part in _inline(parent.children, {}):
        if isinstance(part, Run):
            loose.append(part)
        else:
            yield from _paragraph(loose)
            loose = []
            yield from _block(part, images)
    yield from _paragraph(loose)


def _paragraph(runs: list[Run]) -> Iterator[Paragraph]:
    if plain(runs).strip():
        runs[0].text = runs[0].text.lstrip(" ")
        runs[-1].text = runs[-1].text.rstrip(" ")
        yield Paragraph([run for run in runs if run.text])


def _block(node: Element, images: dict[str, bytes]) -> Iterator[Block]:
    match node.tag:
        case "h1" | "h2" | "h3" | "h4" | "h5" | "h6":
            yield Heading(_runs(node), int(node.tag[1]))
        case "ul" | "ol":
            items = [list(_blocks(item, images)) for item in node.children if isinstance(item, Element)]
            yield List(items, int(node.attr("start") or 1) if node.tag == "ol" else None)
        case "table":
            header, *rows = [[cell for cell in row.children if isinstance(cell, Element)] for row in node.select("tr")]
            align: list[Any] = [cell.attr("align") for cell in header]
            yield Table([_runs(cell) for cell in header], [[_runs(cell) for cell in row] for row in rows], align)
        case "pre":
            language = node.select("code")[0].attr("class") or ""
            yield Code(node.text.removesuffix("\n"), language.removeprefix("language-"))
        case "blockquote":
            yield Quote(list(_blocks(node, images)))
        case "img":
            yield Image(_picture(node.attr("src") or "", images), node.attr("alt") or "", node.attr("title") or "")
        case "hr":
            yield Rule()
        case "section":  # The footnotes.
            yield from (Rule(), *_blocks(node, images))
        case _:
            yield from _blocks(node, images)


def _runs(node: Element) -> list[Run]:
    """Where only text can stand, a picture gives its description."""
    return [part if isinstance(part, Run) else Run(part.attr("alt") or "") for part in _inline(node.children, {})]


def _inline(nodes: Iterable[Node], marks: dict[str, Any]) -> Iterator[Run | Element]:
    """Pictures and blocks pass through."""
    after_break = False
    for node in nodes:
        if not isinstance(node, Element):
            text = (node.text.lstrip("\n ") if after_break else node.text).replace("\n", " ")
            yield Run(text if "code" in marks else _BREAK.sub("\n", text), **marks)
        elif node.tag == "input":
            yield Run("☑ " if node.checked else "☐ ")
        elif node.tag == "sup":
            yield Run(f"[{node.text}]", **marks)
        elif node.tag == "a":
            yield from _inline(node.children, marks | {"link": node.attr("href") or None})
        elif node.tag in _MARKS:
            yield from _inline(node.children, marks | {_MARKS[node.tag]: True})
        else:
            yield Run("\n", **marks) if node.tag == "br" else node
        after_break = isinstance(node, Element) and node.tag in ("br", "input")


def _picture(source: str, images: dict[str, bytes]) -> bytes:
    if data := images.get(source) or images.get(unquote(source)):
        return data
    if source.startswith("data:"):
        try:
            return base64.b64decode(unquote(source.partition(",")[2]))
        except ValueError:
            raise Failure(f"The Markdown's picture {source[:60]}… is not valid base64. Encode it again.") from None
    raise Failure(
        f"The Markdown shows the picture {unquote(source)[:200]!r}, which was not given. "
        "Pass its bytes under that name in the option images: {name: bytes}, or remove it."
    )


EXPORTS = (from_markdown,)
