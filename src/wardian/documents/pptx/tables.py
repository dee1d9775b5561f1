"""Sizes a table's columns and rows to their text, continues it under a repeated header, and writes it."""

from collections.abc import Callable
from itertools import zip_longest

from msgspec.structs import replace

from wardian.documents.blocks import column_widths, holds_figures
from wardian.documents.pptx.canvas import Canvas
from wardian.documents.pptx.deck import EMU, Frame, Paragraph, Run, Table
from wardian.documents.pptx.measure import Ruler, paginate, scaled

MAX_ROWS = 10_000
_ACROSS, _DOWN = 0.12, 0.05
_SCALES = (1, 0.9, 0.8, 0.75)
Row = list[Paragraph]


def fit(table: Table, later: Frame, canvas: Canvas) -> list[Table]:
    if len(table.rows) > MAX_ROWS:
        raise canvas.refusal(table, f"{len(table.rows):,} rows are over the limit of {MAX_ROWS:,}. Use ha:xlsx.")
    for index, row in enumerate(table.rows):
        heads = table.header and not index
        for cell in row:
            cell.runs = cell.runs or [Run("")]
            for run in cell.runs:
                run.size, run.bold = (heads and table.header_font_size) or table.font_size, heads or run.bold
    for at, column in enumerate(() if table.keyed else zip(*table.rows, strict=True)):
        if holds_figures(at, (cell.text for cell in column[table.header :])):
            for cell in column:
                cell.align = cell.align or "right"
    ruler = Ruler(canvas.theme)
    down_to_the_foot = max(table.h, canvas.look.area.y + canvas.look.area.h - table.y)
    for room in (table.h, down_to_the_foot) if len(table.rows) < 50 else ():
        for scale in _SCALES:
            sizing = _Sizing(table, ruler, scale)
            if sum(map(sizing.height, sizing.rows)) <= room + 1e-6 and (sizing.unbroken or scale == _SCALES[-1]):
                return [sizing.piece(sizing.rows, table, canvas, table.h if table.stretch else 0)]
    sizing = _Sizing(table, ruler, 0.875)
    if not sizing.unbroken:
        sizing = _Sizing(table, ruler, _SCALES[-1])
    head = sizing.rows[: table.header]
    if sum(map(sizing.height, head)) > later.h / 2:
        head, sizing.table = [], replace(table, header=False)
    first, rest = (room - sum(map(sizing.height, head)) for room in (down_to_the_foot, later.h))
    rows = [part for row in sizing.rows[len(head) :] for part in sizing.cut(row, max(min(first, rest), 1))]
    pages = paginate(rows, sizing.height, first, rest)
    return [sizing.piece(head + page, later if index else table, canvas) for index, page in enumerate(pages)]


class _Sizing:
    def __init__(self, table: Table, ruler: Ruler, scale: float) -> None:
        self.table, self.ruler = table, ruler
        self.rows = [[scaled(cell, scale) for cell in row] for row in table.rows]
        self.lowest = table.row_height or table.font_size * 0.032 * scale**2
        columns = list(zip(*self.rows, strict=True))
        least = [max(map(ruler.widest_word, column)) + 2 * _ACROSS + 0.02 for column in columns]
        most = [min(max(map(ruler.width, column)) + 2 * _ACROSS + 0.02, table.w) for column in columns]
        even = table.w / len(columns)
        self.unbroken = max(least) <= even if table.tiles else sum(least) <= table.w
        spare = table.w - sum(most)
        if table.tiles:
            self.widths = [even] * len(columns)
        elif spare >= 0 and table.keyed:
            self.widths = [most[0] + min(spare / 2, 0.6), most[1] + spare - min(spare / 2, 0.6)]
        else:
            self.widths = column_widths(table.w, least, most)

    def height(self, row: Row) -> float:
        cells = zip(row, self.widths, strict=True)
        text = max(self.ruler.height(cell, width - 2 * _ACROSS) for cell, width in cells)
        return max(self.lowest, text + 2 * _DOWN + 0.2 * self.table.tiles)

    def cut(self, row: Row, room: float) -> list[Row]:
        """A row that is taller than a slide becomes several."""
        cells = zip(row, self.widths, strict=True)
        parts = [self.ruler.cut(cell, width - 2 * _ACROSS, room - 2 * _DOWN) for cell, width in cells]
        return [[cell or Paragraph([Run("", 10)]) for cell in cells] for cells in zip_longest(*parts)]

    def piece(self, rows: list[Row], at: Frame, canvas: Canvas, fill: float = 0) -> Table:
        if not self.unbroken:
            canvas.note(self.table, "is too narrow for its columns, so words are broken. Use fewer columns.")
        heights = [self.height(row) for row in rows]
        if not self.table.row_height:
            heights = [height + min(max(fill - sum(heights), 0) / len(rows), 0.6) for height in heights]
        return replace(self.table, rows=rows, widths=self.widths, heights=heights, y=at.y, h=sum(heights))


def xml(table: Table, canvas: Canvas, backdrop: str, write: Callable[[Paragraph], str]) -> str:
    """The `a:tbl` element. `write` gives the XML of a paragraph."""
    inks = replace(canvas, theme=table.theme) if table.theme else canvas.on(backdrop)
    paper = inks.theme.bg if inks.theme.bg != backdrop else None
    rows = []
    for index, (row, height) in enumerate(zip(table.rows, table.heights, strict=True)):
        heads = table.header and not index
        banded = table.alt_rows and (index + table.header) % 2 == (0 if table.tiles else 1)
        own = (
            table.header_bg
            if heads and table.header_bg != "none"
            else table.alt_row_color
            if banded and not heads
            else None
        )
        colour = table.header_color if heads else table.text_color or (None if banded else table.theme_text_color)
        cells = []
        for cell in row:
            fill = inks.hex(paint) if (paint := cell.fill or own or paper) else None
            runs = [replace(run, color=run.color or colour or ("accent1" if run.url else None)) for run in cell.runs]
            runs = [replace(run, color=inks.text_colour(run, fill or backdrop, table)) for run in runs]
            underline = ("accent1", 1.5) if heads and not own else (table.border_color, 0.75)
            gap = (backdrop if table.border_color == "rule" else table.border_color, 6) if table.tiles else (None, 0)
            edges = {
                "L": gap,
                "R": gap,
                "T": (None, 0),
                "B": (None, 0) if table.tiles or (heads and own) else underline,
            }
            borders = "".join(
                f'<a:ln{side} w="{round(width * 12_700)}">{canvas.solid(paint and inks.hex(paint))}</a:ln{side}>'
                for side, (paint, width) in edges.items()
                if side != "T" or not index
            )
            across, down = round(_ACROSS * EMU), round(_DOWN * EMU)
            cells.append(
                f"<a:tc><a:txBody><a:bodyPr/><a:lstStyle/>{write(replace(cell, runs=runs))}</a:txBody><a:tcPr "
                f'marL="{across}" marR="{across}" marT="{down}" marB="{down}" anchor="ctr">{borders}'
                f"{canvas.solid(fill)}</a:tcPr></a:tc>"
            )
        rows.append(f'<a:tr h="{round(height * EMU)}">{"".join(cells)}</a:tr>')
    grid = "".join(f'<a:gridCol w="{round(width * EMU)}"/>' for width in table.widths)
    no_style = "<a:tableStyleId>{2D5ABB26-0587-4C30-8999-92F81FD0307C}</a:tableStyleId>"
    return (
        f'<a:tbl><a:tblPr firstRow="{int(table.header)}" bandRow="{int(table.alt_rows)}">{no_style}</a:tblPr>'
        f"<a:tblGrid>{grid}</a:tblGrid>{''.join(rows)}</a:tbl>"
    )
