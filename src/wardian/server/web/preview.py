"""What the page shows of a file. This runs in a confined child, since the file may be anybody's."""

import io
from base64 import b64encode
from pathlib import PurePath
from typing import Any

import msgspec

from wardian.core.failures import Failure
from wardian.documents.extra import require
from wardian.documents.formats import WORKBOOKS, identify
from wardian.documents.reading import read
from wardian.documents.tables import delimited
from wardian.documents.tables.options import Options
from wardian.documents.tables.workbook import Workbook
from wardian.server.web.markdown import MAX_CHARS, tree

ROWS, COLUMNS, PAGES, PIXELS = 200, 50, 12, 1400
_PICTURES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp", "svg": "svg+xml"}
Preview = dict[str, Any]


def preview(data: bytes, name: str) -> Preview:
    """One of `images`, `sheets`, `slides`, `tree` and `text`; and `notes` on what is left out."""
    kind, suffix = identify(data), PurePath(name).suffix.lower()[1:]
    if suffix in _PICTURES and (kind == "image" or suffix == "svg"):
        return {"images": [_address(data, _PICTURES[suffix])]}
    if kind == "pdf":
        return _pages(data)
    if kind in WORKBOOKS:
        book = Workbook(data, kind)
        notes = [f"Formulas in {each} have no saved values." for each in book.names if book.uncalculated(each)]
        return {"sheets": [_sheet(each, book.rows(each, fill_merged=False)) for each in book.names], "notes": notes}
    if kind in ("docx", "pptx"):
        found = msgspec.json.decode(read.read(data, name))
        notes = ["This is its text and figures. Download it to see its design.", *found.get("warnings", ())]
        if kind == "docx":
            return {"tree": _document(found["text"]), "notes": notes}
        return {"slides": [slide | {"text": _document(slide["text"])} for slide in found["slides"]], "notes": notes}
    if kind not in ("text", "markup", "rtf"):
        raise Failure("It is empty." if kind == "empty" else "This kind of file has no preview.")
    text = read.text(data, None)[0]
    if suffix in ("csv", "tsv"):
        return {"sheets": [_sheet(name, delimited.split(text, Options())[0])]}
    notes = [f"The first {MAX_CHARS:,} of {len(text):,} characters."] if len(text) > MAX_CHARS else []
    shown = {"tree": tree(text[:MAX_CHARS])} if suffix == "md" else {"text": text[:MAX_CHARS], "language": suffix}
    return shown | {"notes": notes}


def _document(text: str) -> list[Any]:
    """The readers mark a new line in a cell with <br>."""
    return tree(text.replace("<br>", " "))


def _address(data: bytes, subtype: str) -> str:
    """A data: address has no origin, and an <img> runs no script, so even an SVG is only a picture."""
    return f"data:image/{subtype};base64,{b64encode(data).decode()}"


def _sheet(name: str, rows: list[list[Any]]) -> Preview:
    shown = [[cell[:500] if isinstance(cell, str) else f"{cell:.15g}" for cell in row[:COLUMNS]] for row in rows[:ROWS]]
    return {"name": name, "rows": shown, "height": len(rows), "width": max(map(len, rows), default=0)}


def _pages(data: bytes) -> Preview:
    require("pypdfium2", "PIL")
    import pypdfium2  # type: ignore[import-untyped]

    try:
        document, images = pypdfium2.PdfDocument(data), []
    except pypdfium2.PdfiumError as error:
        raise Failure("It is damaged, or needs a password.") from error
    with document:
        document.init_forms()
        for number in range(min(len(document), PAGES)):
            page = document[number]
            page.render(scale=PIXELS / max(page.get_size())).to_pil().save(file := io.BytesIO(), "webp", method=1)
            images.append(_address(file.getvalue(), "webp"))
        notes = [f"The first {PAGES} of {len(document):,} pages."] if len(document) > PAGES else []
    return {"images": images, "notes": notes}
