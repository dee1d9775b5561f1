"""A workbook as one Markdown table a sheet."""

from typing import Any

from wardian.documents.formats import identify
from wardian.documents.reading import markdown
from wardian.documents.tables.options import Cell, check_size
from wardian.documents.tables.workbook import Workbook


def read(data: bytes, warnings: list[str]) -> dict[str, Any]:
    book = Workbook(data, identify(data))
    sheets: list[dict[str, Any]] = []
    blocks, cells = [], 0
    for name in book.names:
        found = book.rows(name, fill_merged=False)
        book.show_currencies(name, found, only_mixed=False)
        check_size(cells := cells + sum(map(len, found)))
        rows = [row for row in ([_shown(cell) for cell in row] for row in found) if any(row)]
        # Titles above the table are paragraphs, so that its real header heads it.
        top = next((at for at, row in enumerate(rows) if len(row) - row.count("") > 1), 0)
        text = markdown.join([*("".join(row) for row in rows[:top]), markdown.table(rows[top:])])
        hidden = name in book.hidden
        sheets.append({"name": name, "text": text} | ({"hidden": True} if hidden else {}))
        blocks += [markdown.heading(name + " (hidden)" * hidden, 2), text]
        if cell := book.uncalculated(name):
            warnings.append(f'Formulas in "{name}", from {cell}, were saved without values, and read as empty.')
    return {"text": markdown.join(blocks), "sheets": sheets}


def _shown(cell: Cell) -> str:
    """Spreadsheets show 15 digits."""
    return cell.strip() if isinstance(cell, str) else f"{cell:.15g}"
