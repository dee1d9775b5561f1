"""Tables. Columns get their widths here, from the text in them, so that none is wider than the page."""

import re
from functools import cache
from typing import Any

from msgspec.structs import replace

from wardian.core.failures import Failure
from wardian.documents import fonts
from wardian.documents.blocks import column_widths, holds_figures, is_right_to_left, plain
from wardian.documents.pdf.description import Cell, Table
from wardian.documents.pdf.frame import Frame, Node, clean

MAX_CELLS = 100_000
_SHORT_ROWS = 8
_SMALLEST_SIZE = 7
_LONGEST_WORD_EMS = 12
"""A longer word does not widen its column at the cost of the others: it is cut."""
_WORD = re.compile(rf"[{fonts.UNSPACED}]{{1,2}}|[^ \n{fonts.UNSPACED}]+")


def table(part: Table, frame: Frame) -> Node:
    style, count = part.style, len(part.header or part.rows[0])
    if count * len(part.rows) > MAX_CELLS:
        raise Failure(f"The table has over {MAX_CELLS:,} cells. Summarise it, or write a workbook with ha:xlsx.")
    room = min(part.max_width or frame.width, frame.width)
    body = frame.but(font=style.body_font, color=style.body_fg, background=style.body_bg and frame.paint(style.body_bg))
    head = frame.but(font=style.header_font, color=style.header_fg, bold=bool(style.header_bg) or not part.key_column)
    head = head.but(background=style.header_bg and frame.paint(style.header_bg))
    rows = [(part.header, head)] if part.header else []
    band = body.but(background=style.alt_row_bg and frame.paint(style.alt_row_bg))
    rows += [(row, band if at % 2 else body) for at, row in enumerate(part.rows)]
    rows += [(part.footer, body.but(bold=True))] if part.footer else []

    padding = 0.45 if part.compact or count > 7 else 0.75
    extents, around = [_extents(rows, at) for at in range(count)], (2 * padding + 0.1) * frame.size
    least = [min(word, _LONGEST_WORD_EMS * frame.size) + around for word, _ in extents]
    most = [line + around for _, line in extents]
    size = min(frame.size, max(_SMALLEST_SIZE, frame.size * room / sum(least)))
    if sum(least) * size / frame.size > room + 1 and count > 2 and not any(part.widths):
        frame.book.findings.append(f"{frame.place} is too wide, so it is in parts that repeat its first column.")
        halves = [[0, *range(1, (count + 1) // 2)], [0, *range((count + 1) // 2, count)]]
        parts = [table(_only(part, half), frame) | {"above": 0, "below": 14, "sticky": False} for half in halves]
        return {"is": "columns", "cols": [parts], "widths": [frame.width], "gap": 0, "cards": False}
    if size < frame.size * 0.8:
        frame.book.findings.append(f"{frame.place} has small text so that it fits. Drop columns, or use a wider page.")
    least, most = ([width * size / frame.size for width in widths] for widths in (least, most))
    widths = _widths(part.widths or [None] * count, least, most, room)
    if narrow := [at for at, width in enumerate(widths) if width < least[at] - 1]:
        frame.book.findings.append(f"{frame.place}: column {narrow[0]} is so narrow that words are cut. Widen it.")

    base = body.but(size=size)

    @cache
    def columns(kind: Frame) -> list[tuple[Frame, int | None, bool]]:
        kinds = [kind] * count
        if part.key_column:
            kinds[0] = head if style.header_bg else head.but(background=kind.background)
        frames = [each.but(size=size).narrowed(widths[at] - 2 * padding * size) for at, each in enumerate(kinds)]
        own_font = any(each.book.typeface(each.font).own for each in (kind, head))
        return [
            (
                each,
                None if each.style() == base.style() else each.style(),
                word * size / frame.size <= each.width and not own_font,
            )
            for each, (word, _) in zip(frames, extents, strict=True)
        ]

    cells = [[_cell(cell, *column) for cell, column in zip(row, columns(kind), strict=True)] for row, kind in rows]
    # A row stays in one piece, unless it might not fit on a page.
    lines = frame.height / 3 / (size * frame.line_height)
    tall = [any(_lines(cell, size, width) > lines for cell, width in zip(row, widths, strict=True)) for row, _ in rows]
    first, last = bool(part.header), len(rows)
    heavy = [first + at for at in part.rules] + [last - 1] * bool(part.footer) + [1] * (first and not style.header_bg)
    repeated = first and not tall[0]
    aligns = [
        align or ("right" if holds_figures(at, (_plain(row[at]) for row in part.rows)) else None)
        for at, align in enumerate(part.column_align or [None] * count)
    ]
    return {
        "is": "table",
        "header": cells[0] if repeated else None,
        "cells": [cell for row in cells[repeated:] for cell in row],
        "keep": len(rows) <= _SHORT_ROWS,
        "breakable": any(tall),
        "widths": widths,
        "aligns": aligns,
        "fills": [None if kind.background == frame.background else kind.background for _, kind in rows],
        "keys": head.background if part.key_column and style.header_bg else None,
        "heavy": heavy,
        "strong": frame.ink("muted"),
        "border": (style.border_width, frame.paint(style.border_color)),
        "inset": (padding * size, size * (0.2 if part.compact else 0.42)),
        "style": base.style(),
        "align": part.align,
        "rtl": is_right_to_left(" ".join(map(_plain, rows[0][0]))),
    }


def _only(part: Table, columns: list[int]) -> Table:
    def pick(row: list[Any]) -> list[Any]:
        return row and [row[at] for at in columns]

    rows, align = [pick(row) for row in part.rows], pick(part.column_align)
    return replace(part, header=pick(part.header), rows=rows, footer=pick(part.footer), column_align=align, widths=[])


def _plain(cell: Cell) -> str:
    return cell if isinstance(cell, str) else plain(cell)


def _lines(cell: Cell, size: float, width: float) -> float:
    """No fewer than it takes."""
    text = _plain(cell)
    return len(text) * size * 1.5 / width + (0 if text.isprintable() else clean(text).count("\n"))


def _cell(cell: Cell, frame: Frame, style: int | None, as_is: bool) -> Any:
    if as_is and isinstance(cell, str) and cell.isascii() and cell.isprintable():  # Most cells, so it is kept quick.
        return cell if style is None else {"runs": [cell], "style": style, "rtl": False}
    runs = [frame.words(cell)] if isinstance(cell, str) else frame.runs(cell)
    rtl = is_right_to_left(_plain(cell))
    return {"runs": runs, "style": style, "rtl": rtl}


def _extents(rows: list[tuple[list[Cell], Frame]], column: int) -> tuple[float, float]:
    """The widths of a column's longest word and of its longest line."""
    word = line = rows[0][1].size
    for row, frame in rows:
        cell, whole = row[column], 0.0
        for text, own in [(cell, frame)] if isinstance(cell, str) else [(run.text, frame.of_run(run)) for run in cell]:
            measure, size = own.metrics().width, own.size
            width = max(measure(part, size) for part in text.split("\n")) if "\n" in text else measure(text, size)
            if width > word:
                word = max([word, *(measure(each, size) for each in _WORD.findall(text))])
            whole += width
        line = max(line, whole)
    return word, line


def _widths(given: list[float | None], least: list[float], most: list[float], room: float) -> list[float]:
    """Given widths are kept if others can take up the rest, and otherwise are proportions."""
    fixed = [width and (width * room if width <= 1 else width) for width in given]
    if all(given):
        numbers = [width or 0 for width in (fixed if max(filter(None, given)) >= 20 else given)]
        total = sum(numbers)
        return numbers if min(numbers) >= 20 and total <= room else [room * width / total for width in numbers]
    free = [at for at, width in enumerate(given) if not width]
    left = max(room - sum(filter(None, fixed)), sum(least[at] for at in free))
    widths = iter(column_widths(left, [least[at] for at in free], [most[at] for at in free]))
    chosen = [width or next(widths) for width in fixed]
    return [width * room / sum(chosen) for width in chosen]
