"""Blocks as Word's paragraphs and tables."""

import heapq
import io
import re
from collections.abc import Iterator, Sequence
from typing import Literal
from urllib.parse import quote, unquote

from docx.document import Document
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.shared import Pt
from msgspec import Struct

from wardian.core.failures import Failure
from wardian.documents import blocks, fonts
from wardian.documents.blocks import Run, column_widths, holds_figures, is_right_to_left, plain, stray_markdown
from wardian.documents.docx.styles import CELL_MARGIN, INDENT, LEVELS, PAPER, TABLE_POINTS, Styles
from wardian.documents.docx.wordml import CONTROL, TWIPS, mark, open_field, text, w
from wardian.documents.pictures import picture
from wardian.documents.theme import LARGE_CONTRAST, contrast

MAX_COLUMNS = 63
_END_OF_PAGE = w("p", w("pPr", w("spacing", before=0, after=0, line=1, lineRule="exact")))
"""A paragraph has to follow a table. One of any height could spill over, and leave a page blank."""
_RIGHT_TO_LEFT = re.compile("([\u0590-\u08ff](?:[^A-Za-z]*[\u0590-\u08ff])?)")


class Styled(blocks.Paragraph, tag="styled"):
    style: str = "Normal"
    space_before: float | None = None
    space_after: float | None = None


class Grid(blocks.Table, tag="grid"):
    """With `total`, the last row sums up the others."""

    widths: tuple[float, ...] = ()
    total: bool = False
    style: str = "Report Table"


class Figure(blocks.Image, tag="figure"):
    align: Literal["left", "center", "right"] | None = None


class Contents(Struct, tag="contents"):
    heading: str = "Contents"
    levels: int = 3


Element = blocks.Block | Styled | Grid | Figure | Contents


class Within(Struct, frozen=True):
    """What a block lies in. `number` marks it as the start of a list's item."""

    style: str = "Normal"
    depth: int = 0
    number: str = ""

    @property
    def indent(self) -> int:
        return self.depth and INDENT * self.depth + 100


class Body:
    """`width` and `height` are those of the text area, in twips."""

    def __init__(self, document: Document, styles: Styles, font: str, width: int, height: int) -> None:
        self.findings: dict[str, None] = {}
        self._document, self._styles, self._font, self._width, self._height = document, styles, font, width, height
        self._id, self._new_page = document.part.next_id + 1000, False
        self._headings: list[tuple[blocks.Heading, str]] = []
        self._bookmarks: dict[int, str] = {}
        self._anchors: dict[str, str] = {}

    def write(self, content: list[Element]) -> str:
        for block in content:
            if isinstance(block, blocks.Heading):
                self._bookmarks[id(block)] = name = f"_Toc{self._next_id()}"
                self._headings.append((block, name))
                self._anchors.setdefault(re.sub(r"[^\w-]", "", plain(block.runs).lower().replace(" ", "-")), name)
        parts: list[str] = []
        for index, block in enumerate(content, 1):
            if index > 1 and isinstance(block, blocks.List) and isinstance(content[index - 2], blocks.List):
                parts.append(self._paragraph("Gap", ""))
            try:
                parts += self._block(block, Within())
            except Failure as error:
                raise Failure(f"Element {index} of the document: {error}") from None
            if isinstance(block, blocks.Table) and content[index : index + 1] in ([], [blocks.PageBreak()]):
                parts[-1] = _END_OF_PAGE
        return "".join(parts)

    def _next_id(self) -> int:
        self._id += 1
        return self._id

    def _block(self, block: Element, within: Within) -> Iterator[str]:
        match block:
            case blocks.Heading():
                runs = self._runs(block.runs)
                if name := self._bookmarks.get(id(block)):
                    runs = w("bookmarkStart", id=name[4:], name=name) + runs + w("bookmarkEnd", id=name[4:])
                yield self._paragraph(f"heading {block.level}", runs, within, words=plain(block.runs))
            case Styled():
                given = {"before": block.space_before, "after": block.space_after}
                gaps = {side: round(points * TWIPS) for side, points in given.items() if points is not None}
                yield self._paragraph(block.style, self._runs(block.runs), within, block.align, plain(block.runs), gaps)
            case blocks.Paragraph():
                yield self._paragraph(within.style, self._runs(block.runs), within, block.align, plain(block.runs))
            case blocks.List():
                level = min(within.depth, LEVELS - 1)
                number = w("numPr", w("ilvl", val=level), w("numId", val=self._styles.new_list(block.start, level)))
                for item in block.items:
                    opens = item and isinstance(item[0], blocks.Paragraph | blocks.Heading)
                    for at, inner in enumerate(item if opens else [blocks.Paragraph([]), *item]):
                        yield from self._block(inner, Within("List Paragraph", level + 1, "" if at else number))
            case blocks.Quote():
                for inner in block.blocks:
                    yield from self._block(inner, Within("Quote", within.depth + (within.style == "Quote")))
            case blocks.Code():
                yield self._paragraph("Code", self._run(Run(block.text.expandtabs(4)), code=True), within)
            case blocks.Table():
                grid = block if isinstance(block, Grid) else Grid(block.header, block.rows, block.align)
                yield self._table(grid, within.indent)
                yield self._paragraph("Gap", "")  # Word gives a table no margin, and joins two that touch.
            case blocks.Image():
                align = block.align if isinstance(block, Figure) else None
                yield self._paragraph("Figure", self._picture(block, within), within, align, keep=bool(block.caption))
                if block.caption:
                    yield self._paragraph("caption", self._runs([Run(block.caption)]), within, align)
            case blocks.Rule():
                yield self._paragraph("Rule", "", within)
            case blocks.PageBreak():
                self._new_page = True  # A paragraph of its own for the break could spill over and leave a page blank.
            case Contents():
                yield from self._contents(block)

    def _paragraph(
        self,
        style: str,
        runs: str,
        within: Within | None = None,
        align: str | None = None,
        words: str = "",
        gaps: dict[str, int] | None = None,
        keep: bool = False,
    ) -> str:
        if leftwards := is_right_to_left(words):  # Word then reads left as the side where lines start.
            align = {"left": "right", "right": "left"}.get(align or "", align)
        properties = (
            w("pStyle", val=self._styles.id(style)),
            "<w:keepNext/>" * keep + "<w:pageBreakBefore/>" * self._new_page,
            (within.number if within else "") + "<w:bidi/>" * leftwards,
            w("spacing", **gaps) if gaps else "",
            w("ind", left=within.indent + 130 * (style == "Code"))
            if within and within.depth and not within.number
            else "",
            w("jc", val=align.replace("justify", "both")) if align else "",
        )
        self._new_page = False
        return w("p", w("pPr", *properties), runs)

    def _runs(self, runs: list[Run]) -> str:
        return "".join(map(self._run, runs))

    def _run(self, run: Run, code: bool = False) -> str:
        if CONTROL.search(run.text):
            self.findings[f"Control characters were left out of {run.text[:40]!r}: Word cannot hold them."] = None
        if run.color and contrast(run.color, PAPER) < LARGE_CONTRAST:
            self.findings[f"{run.color} is hard to read on white paper. Use a darker color."] = None
        for finding in () if run.code or code else stray_markdown(run.text):
            self.findings[f"The document {finding}"] = None
        target = self._target(run.link) if run.link else ""
        style = "Hyperlink" if target else "Inline Code" if run.code else ""
        look = (
            style and w("rStyle", val=self._styles.id(style, "character")),
            "<w:b/><w:bCs/>" * run.bold + "<w:i/><w:iCs/>" * run.italic + "<w:strike/>" * run.strike,
            w("color", val=run.color) if run.color else "",
            "".join(w(size, val=round(run.font_size * 2)) for size in ("sz", "szCs")) if run.font_size else "",
            '<w:u w:val="single"/>' * run.underline,
        )
        pieces = enumerate(_RIGHT_TO_LEFT.split(run.text))
        markup = "".join(w("r", w("rPr", *look, "<w:rtl/>" * (at % 2)), text(piece)) for at, piece in pieces if piece)
        return f"<w:hyperlink {target}>{markup}</w:hyperlink>" if target else markup

    def _target(self, link: str) -> str:
        if re.match("https?://|mailto:|tel:", link, re.I):
            relation, address = f"rLink{self._next_id()}", quote(link, safe="%/:?#[]@!$&'()*+,;=")
            self._document.part.rels.add_relationship(RELATIONSHIP_TYPE.HYPERLINK, address, relation, True)
            return f'r:id="{relation}"'
        if link.startswith("#") and (name := self._anchors.get(unquote(link[1:]).lower())):
            return f'w:anchor="{name}"'
        if not link.startswith("#fn"):
            self.findings[f"The link to {link[:80]!r} is plain text. Use http, https, mailto, tel or #a-heading."] = (
                None
            )
        return ""

    def _picture(self, block: blocks.Image, within: Within) -> str:
        """At 96 pixels an inch unless it is given a size, and never larger than the page or out of shape."""
        image = picture(block.data)
        asked = [size / pixels for size, pixels in ((block.width, image.width), (block.height, image.height)) if size]
        room = (self._width - within.indent) / TWIPS / image.width, (self._height / TWIPS - 48) / image.height
        scale = min(*(asked or [0.75]), *room)
        inline = self._document.part.new_pic_inline(
            io.BytesIO(image.data), Pt(image.width * scale), Pt(image.height * scale)
        )
        inline.docPr.attrib.update(
            {"id": str(self._next_id()), "descr": re.sub("[\0-\x1f]", " ", block.alt or block.caption)}
        )
        inline.attrib.update({f"dist{side}": "0" for side in "TBLR"})  # Or LibreOffice shifts it.
        return w("r", w("drawing", inline.xml))

    def _table(self, table: Grid, indent: int) -> str:
        rows = [table.header, *table.rows] if table.header else table.rows
        count = max(map(len, rows), default=0)
        if not 0 < count <= MAX_COLUMNS:
            raise Failure(f"The table has {count} columns, and Word takes from 1 to {MAX_COLUMNS}.")
        rows = [row + [[]] * (count - len(row)) for row in rows]
        columns = [[plain(row[at]) for row in rows] for at in range(count)]
        widths = self._widths(columns, table.widths, self._width - indent)
        aligns: list[str | None] = [*table.align, *[None] * (count - len(table.align))]
        for at, column in enumerate(columns):
            aligns[at] = aligns[at] or ("right" if holds_figures(at, column[bool(table.header) :]) else None)
        lines = []
        for index, row in enumerate(rows):
            heads, keep = bool(table.header) and not index, index == 0 or index == len(rows) - 2
            cells = [
                w(
                    "tc",
                    w("tcPr", w("tcW", w=width, type="dxa")),
                    self._paragraph("Table Text", self._runs(cell), None, align, plain(cell), keep=keep),
                )
                for cell, width, align in zip(row, widths, aligns, strict=True)
            ]
            short = all(len(column[index]) < 500 for column in columns)  # Word cuts off a row that outgrows a page.
            lines.append(w("tr", w("trPr", "<w:cantSplit/>" * short, "<w:tblHeader/>" * heads), *cells))
        first, last = int(bool(table.header)), int(table.total)
        properties = (
            w("tblStyle", val=self._styles.id(table.style, "table")),
            w("tblW", w=sum(widths), type="dxa") + w("tblInd", w=indent, type="dxa") + w("tblLayout", type="fixed"),
            w("tblLook", val=f"{0x400 + first * 0x20 + last * 0x40:04X}", firstRow=first, lastRow=last, noVBand=1),
        )
        return w("tbl", w("tblPr", *properties), w("tblGrid", *(w("gridCol", w=width) for width in widths)), *lines)

    def _widths(self, columns: list[list[str]], shares: Sequence[float], room: int) -> list[int]:
        metrics = fonts.metrics(self._font, bold=True)

        def widest(texts: list[str]) -> float:
            longest = (metrics.width(each[:200], TABLE_POINTS) for each in heapq.nlargest(5, texts, key=len))
            return max(longest, default=0) * TWIPS + 2 * CELL_MARGIN

        least = [min(widest(re.findall("[!-\u2e7f]+", " ".join(column))), room / 3) for column in columns]
        most = [max(widest(column), low) for column, low in zip(columns, least, strict=True)]
        shares = shares or column_widths(room, least, most)
        widths = [round(room * share / sum(shares)) for share in shares]
        if any(width < low * 0.9 for width, low in zip(widths, least, strict=True)):
            cure = 'Use fewer columns, other colWidths or orientation: "landscape"'
            self.findings[f"Words will break in the table that begins {columns[0][0][:40]!r}. {cure}."] = None
        return widths

    def _contents(self, block: Contents) -> Iterator[str]:
        """Only Word knows where its pages break, so the entries have no numbers until it updates them."""
        entries = [(heading, name) for heading, name in self._headings if heading.level <= block.levels]
        if not entries:
            raise Failure("tableOfContents lists the document's headings, and it has none.")
        yield self._paragraph("TOC Heading", self._runs([Run(block.heading)]))
        for at, (heading, name) in enumerate(entries):
            entry = w("hyperlink", w("r", text(plain(heading.runs))), anchor=name)
            entry = open_field(f'TOC \\o "1-{block.levels}" \\h \\z') * (not at) + entry
            yield self._paragraph(f"toc {heading.level}", entry + mark("end") * (at == len(entries) - 1))
