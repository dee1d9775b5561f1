"""A PDF as Markdown.

A PDF has only placed characters. PDFium gives them in lines, in the order in which they were written, which keeps
columns apart. Headings are told by their size, paragraphs by the space above them, and tables by gaps that line up.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import pypdfium2  # type: ignore[import-untyped]
from pypdfium2 import raw

from wardian.core.failures import Failure
from wardian.documents.formats import refusal
from wardian.documents.reading import markdown

MAX_PAGES = 5_000
STAMP_CHARS = 80
HEADING_RATIO = 1.12
CELL_GAP = 0.8
"""In font sizes. The widest spaces of justified text come near it, but do not line up."""
TIGHT_GAP = 0.45
"""Enough to part two figures that have no space character between them."""
_BULLET = re.compile(r"[•◦▪▫■●○‣⁃·\uf0b7\uf0a7\uf0d8]\s*|[–-]\s+")
_FIGURES = re.compile(r"\d[%)]? [-−($€£]*\d\S*$")
_NUMBERED = re.compile(r"\d{1,3}\.\s")


@dataclass
class Span:
    text: str
    left: float
    right: float


@dataclass
class Line:
    spans: list[Span]
    y: float
    size: float

    @property
    def text(self) -> str:
        return " ".join(span.text for span in self.spans)


def read(data: bytes, warnings: list[str]) -> dict[str, Any]:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise refusal("encrypted") from error
        raise
    with document:
        if len(document) > MAX_PAGES:
            raise Failure(f"It has {len(document):,} pages, over the limit of {MAX_PAGES:,}. Split it.")
        pages, scanned, filled = [], [], []
        for number, page in enumerate(document, 1):
            pages.append(list(_lines(page.get_textpage())))
            if _is_scanned(page, pages[-1]):
                scanned.append(str(number))
            filled.append(list(_fields(page)))
            page.close()
    if scanned and not any(pages):
        raise Failure("It has no text layer: its pages are scanned images or drawings. It needs OCR.")
    if scanned:
        warnings.append(f"These pages are pictures with little or no text layer, and need OCR: {', '.join(scanned)}.")

    sizes = Counter[float]()
    for lines in pages:
        for line in lines:
            # Tables and the figures on a chart's axis are often set smaller.
            sizes[line.size] += sum(map(str.isalpha, line.text)) if len(line.spans) == 1 else 0
    body = max(sizes, key=sizes.__getitem__, default=0)
    levels = sorted((size for size in sizes if size > body * HEADING_RATIO), reverse=True)
    texts = [markdown.join([*_blocks(lines, levels), *fields]) for lines, fields in zip(pages, filled, strict=True)]
    text = "\n\n".join(filter(None, texts))
    if lost := len(re.findall("[\x00-\x08\x0e-\x1f\ufffd]", text)):
        warnings.append(f"Its fonts do not say what {lost:,} of its characters are. Those need OCR.")
    return {"text": text, "pages": texts}


def _is_scanned(page: Any, lines: list[Line]) -> bool:
    """A scanner may stamp a few words of real text on its picture."""
    if not lines:
        return bool(raw.FPDFPage_CountObjects(page))
    if sum(len(line.text) for line in lines) > STAMP_CHARS:
        return False
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    return any((right - left) * (top - bottom) > math.prod(page.get_size()) * 0.7 for left, bottom, right, top in boxes)


def _fields(page: Any) -> Iterator[str]:
    """What was typed into a form is not part of the page's text."""

    def string(annotation: Any, key: bytes) -> str:
        size = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
        buffer = (raw.FPDF_WCHAR * (size // 2))()
        raw.FPDFAnnot_GetStringValue(annotation, key, buffer, size)
        return bytes(buffer)[:-2].decode("utf-16-le", "replace")

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET and (value := string(annotation, b"V")):
            yield markdown.item(f"{string(annotation, b'TU') or string(annotation, b'T') or 'Field'}: {value}", 0)
        raw.FPDFPage_CloseAnnot(annotation)


def _lines(page: Any) -> Iterator[Line]:
    handle, box, matrix = page.raw, raw.FS_RECTF(), raw.FS_MATRIX()
    text = "".join(chr(raw.FPDFText_GetUnicode(handle, index) or 0xFFFD) for index in range(page.count_chars()))
    line = None
    # PDFium ends a line that was hyphenated with U+0002, and no break.
    for word in re.finditer(r"[^\s\x02]+\x02?", text):
        first, last = word.start(), word.end() - 1
        raw.FPDFText_GetLooseCharBox(handle, last, box)
        right = box.right
        raw.FPDFText_GetLooseCharBox(handle, first, box)
        raw.FPDFText_GetMatrix(handle, first, matrix)
        size = round(raw.FPDFText_GetFontSize(handle, first) * math.hypot(matrix.c, matrix.d) * 2) / 2
        span, y = Span(word[0].replace("\x02", "-"), box.left, right), (box.top + box.bottom) / 2
        upright = abs(matrix.b) < abs(matrix.a)
        if line is None or (abs(y - line.y) > max(size, line.size) / 2 if upright else text[first - 1] in "\n\x02"):
            if line:
                yield line
            line = Line([span], y, size)
            continue
        before = line.spans[-1]
        gap = (span.left - before.right) / (size or 1)
        tight = gap > TIGHT_GAP and _FIGURES.search(f"{before.text[-3:]} {span.text}")
        apart = gap > CELL_GAP or (tight and raw.FPDFText_IsGenerated(handle, first - 1))
        if upright and apart and not _BULLET.fullmatch(before.text + " "):
            line.spans.append(span)
        else:
            before.text += f" {span.text}"
            before.left, before.right = min(before.left, span.left), max(before.right, right)
        if len(span.text) > 2:  # Not a footnote's mark.
            line.size = min(line.size, size)
    if line:
        yield line


def _blocks(lines: list[Line], levels: list[float]) -> Iterator[str]:
    at = 0
    indents: list[float] = []
    while at < len(lines):
        rows, taken = _table(lines, at)
        if rows:
            yield markdown.table(rows)
            at += taken
            continue
        first, text = lines[at], lines[at].text
        at += 1
        while at < len(lines) and _continues(lines[at - 1], lines[at]) and not _table(lines, at)[0]:
            text += "\n" + lines[at].text
            at += 1
        left = first.spans[0].left
        if first.size in levels and len(text) < 200:
            yield markdown.heading(text, levels.index(first.size) + 1)
        elif marker := _BULLET.match(text) or _NUMBERED.match(text):
            indents = [*(indent for indent in indents if indent < left - 3), left]
            yield markdown.item(text[marker.end() :], len(indents) - 1, marker[0].strip() if text[0].isdigit() else "-")
        else:
            indents = []
            yield text


def _continues(above: Line, line: Line) -> bool:
    near = 0 < above.y - line.y < line.size * 1.6 and abs(above.size - line.size) < 1
    return near and not _BULLET.match(line.text) and not _NUMBERED.match(line.text)


def _table(lines: list[Line], start: int) -> tuple[list[list[str]], int]:
    """The table that starts at this line, if one does, and how many lines it takes."""
    first = lines[start]
    if len(first.spans) < 2 or re.fullmatch(r"\d{1,3}\.", first.spans[0].text):
        return [], 0
    columns = [(span.left, span.right) for span in first.spans]
    end, floor = start + 1, first.y
    while end < len(lines):
        above, line = lines[end - 1], lines[end]
        near = floor - line.size * 5 < line.y < first.y + line.size
        new_row = line.y < above.y and (len(line.spans) > 1 or _starts_row(lines[end : end + 8]))
        if not near or not (new_row or _wraps(above, line) or _beside(above, line)):
            break
        merged = _merge([*columns, *((span.left, span.right) for span in line.spans)])
        if len(merged) > len(columns) and len(line.spans) == 1 and line.y < floor - line.size:
            break  # A page number.
        if any(sum(span.left < right and span.right > left for left, right in columns) > 1 for span in line.spans):
            break
        columns, end, floor = merged, end + 1, min(floor, line.y)

    rows: list[list[str]] = []
    last = 0
    for index in range(start, end):
        line = lines[index]
        places = [next(at for at, (_, right) in enumerate(columns) if span.left <= right) for span in line.spans]
        if index == start or (places[0] <= last and not _wraps(lines[index - 1], line)):
            rows.append([""] * len(columns))
        for place, span in zip(places, line.spans, strict=True):
            rows[-1][place] = f"{rows[-1][place]} {span.text}".strip()
        last = places[-1]
    full = sum(len(row) - row.count("") > 1 for row in rows)
    return (rows, end - start) if full > 1 and len(columns) > 1 else ([], 0)


def _wraps(above: Line, line: Line) -> bool:
    """Whether it carries on the last cell of the line above. A cell is written whole before the next."""
    cell, start = above.spans[-1], line.spans[0]
    return 0 < above.y - line.y < line.size * 1.45 and start.left < cell.right and start.right > cell.left


def _beside(above: Line, line: Line) -> bool:
    return line.spans[0].left > above.spans[-1].right and line.y > above.y - line.size * 3


def _starts_row(lines: list[Line]) -> bool:
    """Whether the first of these lines is a cell: it may wrap, and then the text goes on to its right."""
    ends = ((above, line) for above, line in pairwise(lines) if not _wraps(above, line))
    return any(_beside(above, line) and line.y < lines[0].y + line.size * 4 for above, line in islice(ends, 1))


def _merge(ranges: list[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for left, right in sorted(ranges):
        if merged and left <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(right, merged[-1][1]))
        else:
            merged.append((left, max(left, right)))
    return merged
