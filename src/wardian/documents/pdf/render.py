"""What `ha:pdf` calls."""

import io
import math
import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import typst

from wardian.core.failures import Failure
from wardian.documents import fonts
from wardian.documents.pdf import description as d
from wardian.documents.pdf.checks import check
from wardian.documents.pdf.flow import drawing, element
from wardian.documents.pdf.frame import Book, Frame, Node, clean
from wardian.documents.pdf.typefaces import typeface

_TEMPLATE = Path(__file__).with_name("template")
"""Also typst's root, so that there is nothing else for it to read."""
_SHRINK_STEP, _SMALLEST_SCALE = 0.05, 0.7
_MARGIN = 72
_LONG_ROWS = 15
"""From here it pays to tell the template the least room that a heading and the first rows need."""


def build(description: Any) -> dict[str, Any]:
    document = _read(description)
    compiler, book = _typeset(document, marked=False)
    data = _run(compiler.compile, format="pdf", pretty=document.debug)
    pages, faults, findings = check(data)
    if document.creator:
        data = _with_creator(data, clean(document.creator))
    if missing := fonts.missing(book.characters):
        names = [f"{each} ({' '.join(f'U+{ord(part):04X}' for part in each)})" for each in missing[:20]]
        more = f" and {len(missing) - 20} more" * (len(missing) > 20)
        faults.insert(
            0,
            f"No font can draw {', '.join(names)}{more}; see {book.characters[missing[0]]}. "
            "Replace them, or set them in a font given to registerCustomFont.",
        )
    return {"bytes": data, "pages": pages, "faults": faults, "findings": list(dict.fromkeys(book.findings)) + findings}


def locate(description: Any) -> dict[str, float]:
    """The number of pages, and how far down its page the last flow ends."""
    compiler, _ = _typeset(_read(description), marked=True)
    marks = _marks(compiler)
    ends = msgspec.json.decode(_run(compiler.query, selector="<end>", field="value"))
    return {"pages": ends[-1], "y": round(marks[-1][2], 2) if marks else 0}


def advances(characters: list[str], font: str, own_fonts: dict[str, bytes]) -> list[float]:
    metrics = typeface(font, own_fonts).metrics()
    return [metrics[character] for character in characters]


def wrap(text: str, font: str, size: float, width: float, own_fonts: dict[str, bytes]) -> list[str]:
    return typeface(font, own_fonts).metrics().wrap(clean(text), size, width)


def _read(description: Any) -> d.Document:
    try:
        return msgspec.convert(description, d.Document, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        raise Failure(f"The document holds something that ha:pdf did not make: {error}.") from None


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=[*fonts.folders()])


def _run(action: Any, **options: Any) -> Any:
    try:
        return action(**options)
    except RuntimeError as error:
        raise Failure(f"The PDF could not be laid out: {str(error)[:500]}. Simplify the content.") from None


def _marks(compiler: typst.Compiler) -> list[tuple[int, int, float]]:
    """The call, page and y at the start and at the end of each marked flow."""
    marks = _run(compiler.query, selector="<mark>", field="value")
    return msgspec.json.decode(marks, type=list[tuple[int, int, float]])


def _typeset(document: d.Document, marked: bool) -> tuple[typst.Compiler, Book]:
    """Content that is over its maxPages is made smaller, step by step, and the earliest first."""
    flows = (part for section in document.sections for part in section.parts if isinstance(part, d.Flow))
    limits = {flow.call: flow.max_pages for flow in flows if flow.max_pages}
    scales: dict[int, float] = {}
    notes: dict[int, str] = {}
    while True:
        book = Book(document.fonts)
        sections = [_section(section, document, book, scales, marked) for section in document.sections]
        compiler = _compiler(document, book, sections, marked)
        pages: dict[int, list[int]] = {}
        for call, page, _ in _marks(compiler) if limits else ():
            pages.setdefault(call, []).append(page)
        over = next((call for call, most in limits.items() if pages[call][-1] - pages[call][0] >= most), None)
        if over is None:
            book.findings += notes.values()
            return compiler, book
        scales[over] = round(scales.get(over, 1) - _SHRINK_STEP, 2)
        notes[over] = f"Content {over} was shrunk to {scales[over]:.0%} to fit maxPages."
        if scales[over] < _SMALLEST_SCALE:
            notes[over] = (
                f"Content {over} does not fit maxPages: {limits.pop(over)} even at {_SMALLEST_SCALE:.0%}, so it "
                "is full size and takes more pages. Shorten it."
            )
            del scales[over]


def _compiler(document: d.Document, book: Book, sections: list[Node], marked: bool) -> typst.Compiler:
    used = "".join(book.characters)
    # Han characters have different shapes in each language, and only the kana or hangul beside them tell which.
    region = "JP" if re.search("[\u3040-\u30ff]", used) else "KR" if re.search("[\uac00-\ud7af]", used) else "SC"
    # Noto's Arabic draws dots apart from their letters, so text copied from it would have those letters twice.
    preferred = ("Noto Sans", "IBM Plex Sans Arabic", "Source Sans 3", f"Noto Sans CJK {region}")
    data = {
        "sections": sections,
        "marked": marked,
        "styles": list(book.styles),
        "pictures": len(book.pictures),
        "fallbacks": [*preferred, *sorted(_fonts().families())] if used else [],
        "title": document.title and clean(document.title),
        "author": [clean(document.author)] if document.author else [],
        "subject": document.subject and clean(document.subject),
    }
    inputs = {f"picture{index}": svg for index, svg, _, _ in book.pictures.values()}
    inputs["data"] = msgspec.json.encode(data).decode()
    return typst.Compiler(_TEMPLATE / "main.typ", root=_TEMPLATE, font_paths=_fonts(), sys_inputs=inputs)


def _section(section: d.Section, document: d.Document, book: Book, scales: dict[int, float], marked: bool) -> Node:
    theme, height = section.theme, section.height - section.top - section.bottom
    page = Frame(book, theme, "a footer or watermark", section.width, height, theme.bg, document.font)
    flows = [part for part in section.parts if isinstance(part, d.Flow)]
    left = min((flow.left for flow in flows), default=min(_MARGIN, section.width / 8))
    right = min((flow.right for flow in flows), default=left)
    parts: list[Node] = []
    place = ""
    try:
        for part in section.parts:
            if not isinstance(part, d.Flow):
                place = f"the drawn {type(part).__name__.lower()}"
                parts += drawing(part, page.but(place=place))
                continue
            scale, elements = scales.get(part.call, 1), []
            frame = page.but(width=section.width - part.left - part.right, scale=scale, size=page.size * scale)
            for index, each in enumerate(part.elements, part.first):
                place = f"Content {part.call}, element {index} ({each.builder})"
                elements.append(element(each, frame.but(place=place)))
            for heading, table in pairwise(elements):
                if heading["is"] == "text" and heading["sticky"] and len(table.get("fills", ())) > _LONG_ROWS:
                    rows = 1 + bool(table["header"])
                    lines = book.line_height(heading["style"]) + rows * book.line_height(table["style"])
                    heading["needs"] = lines + max(heading["below"], table["above"]) + rows * 2 * table["inset"][1]
            parts.append(
                {"is": "flow", "elements": elements, "left": part.left - left, "right": part.right - right}
                | {"call": part.call, "marked": marked or bool(part.max_pages), "center": part.vertical_center}
            )
    except Failure as failure:
        raise Failure(f"{place[0].upper()}{place[1:]}: {failure}") from None
    edge = max(left, 24), section.width - max(right, 24)
    return {
        "width": section.width,
        "height": section.height,
        "margin": {"top": section.top, "bottom": section.bottom, "left": left, "right": right},
        "fill": None if theme.bg == "FFFFFF" else theme.bg,
        "parts": parts,
        "footers": _footers(document, page, *edge, min(30, max(section.bottom / 2 - 6, 6))),
        "watermarks": [_watermark(each, page, section) for each in document.watermarks],
    }


def _footers(document: d.Document, page: Frame, start: float, end: float, y: float) -> list[Node]:
    """Those with the same alignment share a slot, which is as wide as its neighbours allow."""
    page, room = page.but(color="muted", line_height=1.25), end - start
    footers, cover = document.footers, int(document.sections[0].cover)
    slots = {align: [each for each in footers if each.align == align] for align in ("left", "center", "right")}
    left, centre, right = (
        min(room / 3, sum(page.but(size=each.font_size).measure(each.text or "000") + 12 for each in slot))
        for slot in slots.values()
    )
    half = (room - centre) / 2
    widths = half if centre else room - right, room - 2 * max(left, right), half if centre else room - left
    nodes = []
    for (align, slot), width, share in zip(slots.items(), widths, (0, 0.5, 1), strict=True):
        parts = [
            {"words": each.text and frame.words(each.text), "style": frame.style()}
            | {"skip": cover if each.skip_pages is None else each.skip_pages, "start": each.start_number}
            for each in slot
            for frame in [page.but(size=each.font_size, width=width)]
        ]
        nodes.append({"parts": parts, "align": align, "x": start + (room - width) * share, "y": y, "width": width})
    return [node for node in nodes if node["parts"]]


def _watermark(mark: d.Watermark, page: Frame, section: d.Section) -> Node:
    text, turn = " ".join(clean(mark.text).split()), math.radians(mark.angle)
    sin, cos = math.sin(turn), math.cos(turn)
    room = 0.8 * min(section.width / max(abs(cos), 0.01), section.height / max(abs(sin), 0.01))
    frame = page.but(bold=True, size=1, color=page.paint(mark.color) + f"{round(mark.opacity * 255):02X}")
    largest = room / max(frame.measure(text), 1)
    size = min(mark.font_size or 72, largest)
    if mark.font_size and size < mark.font_size:
        page.book.findings.append(f"The watermark was made {size:.0f} pt to fit the page.")
    x, y = section.width / 2 + sin * size * 0.35, section.height / 2 + cos * size * 0.35
    return frame.but(size=size).label(text, x, y, "center", angle=mark.angle, skip=mark.skip_pages)


def _with_creator(data: bytes, creator: str) -> bytes:
    """typst always names itself."""
    import pypdf

    writer, saved = pypdf.PdfWriter(clone_from=io.BytesIO(data)), io.BytesIO()
    writer.pdf_header = data[:8].decode()
    writer.add_metadata({"/Creator": creator})
    if xmp := writer.xmp_metadata:
        xmp.xmp_creator_tool = creator
        writer.xmp_metadata = xmp
    writer.write(saved)
    return saved.getvalue()


EXPORTS = (build, locate, advances, wrap)
