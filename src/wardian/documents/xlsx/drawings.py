"""Charts and pictures, which float over a sheet's cells."""

import io
import re
from collections.abc import Callable
from typing import Any

import msgspec
from xlsxwriter.utility import xl_range, xl_rowcol_to_cell  # type: ignore[import-untyped]

from wardian.core.failures import Failure
from wardian.documents.charts import Chart
from wardian.documents.theme import LARGE_CONTRAST, Theme, contrast
from wardian.documents.xlsx.book import Area, Book, Options, Range, Sheet, Unusable, Value, cells_in
from wardian.documents.xlsx.widths import DEFAULT

ROW = 20
_LEGEND = {"r": "right", "l": "left", "t": "top", "b": "bottom"}


class Drawings:
    """`stash` stores a list in hidden cells, and gives the reference to them."""

    def __init__(
        self, book: Book, sheet: Sheet, widths: dict[int, int], stash: Callable[[list[Any]], str], findings: list[str]
    ) -> None:
        self._book, self._sheet, self._widths, self._stash, self._findings = book, sheet, widths, stash, findings
        self._taken: list[Area] = []

    def add_image(self, worksheet: Any, given: Options) -> None:
        from xlsxwriter.image import Image  # type: ignore[import-untyped]

        from wardian.documents.pictures import picture

        image = Image(io.BytesIO(picture(given["data"]).data))
        width, height = image.width * 96 / image.x_dpi, image.height * 96 / image.y_dpi
        shrink = min(1, 800 / max(width, height))
        row, col, room = self._place("picture", given, (width * shrink, height * shrink))
        scale = min(room[0] / width, room[1] / height)
        worksheet.insert_image(row, col, image, {"x_scale": scale, "y_scale": scale})

    def add_chart(self, workbook: Any, worksheet: Any, given: Options) -> None:
        chart, theme = msgspec.convert(given["chart"], Chart), self._book.theme
        ranges = msgspec.convert(given["ranges"], list[Range | None])
        kind = {"bar": "bar" if chart.horizontal else "column", "pie": "doughnut" if chart.hole_size else "pie"}
        stacking = "percent_stacked" if chart.percent_stacked else "stacked" if chart.stacked else None
        drawn = workbook.add_chart({"type": kind.get(chart.series[0].kind, chart.series[0].kind), "subtype": stacking})
        categories = self._data("categories", ranges[0], chart.categories)
        for index, series in enumerate(chart.series):
            values = self._data("values", ranges[index + 1], series.values)
            drawn.add_series({"name": _literal(series.name), **categories, **values, **_look(chart, index, theme)})
        scale = "0%" if chart.percent_stacked else self._scale(chart, ranges[1])
        _dress(drawn, chart, theme, scale, self._dates(ranges[0]))
        row, col, (width, height) = self._place("chart", given, (448, 260) if "from" in given else (576, 320))
        drawn.set_size({"width": width, "height": height})
        worksheet.insert_chart(row, col, drawn, {"description": chart.title or None})

    def extent(self) -> float:
        """How far right the cells and drawings reach, in pixels."""
        return sum(map(self._width, range(max([0, *self._sheet.values, *(area[3] for area in self._taken)]) + 1)))

    def _data(self, role: str, cells: Range | None, listed: list[Any]) -> Options:
        if cells is None:
            return {role: self._stash(listed), f"{role}_data": listed}
        sheet = self._book.sheet(cells.sheet or self._sheet.name)
        reference = sheet.reference(cells.area)
        data: list[Value] = [sheet.get(*cell) for cell in cells_in(cells.area)]
        if role == "categories":
            data = [re.sub("[\0-\x1f\ufffe\uffff]", " ", item) if isinstance(item, str) else item for item in data]
            return {role: reference, "categories_data": data}
        texts = [item for item in data if isinstance(item, str) and item and not isinstance(item, Unusable)]
        if texts or data.count(None) == len(data):
            holds = f"the text {texts[0][:40]!r}" if texts else "nothing"
            self._findings.append(f"A chart plots {reference[1:]}, which holds {holds}. Give it a range of numbers.")
        return {role: reference, "values_data": [None if isinstance(item, str | bool) else item for item in data]}

    def _dates(self, cells: Range | None) -> Options:
        """Unless told, an axis shows dates as the numbers that they are stored as."""
        code = cells and self._book.date_format(self._book.sheet(cells.sheet or self._sheet.name), *cells.area[:2])
        return {"num_format": code, "text_axis": True} if code else {}

    def _scale(self, chart: Chart, cells: Range | None) -> str | None:
        """The number format of the value axis."""
        if cells is None:
            return "#,##0" if any(abs(value or 0) >= 10_000 for value in chart.series[0].values) else None
        style = self._book.sheet(cells.sheet or self._sheet.name).style(*cells.area[:2])
        return self._book.styles[style].get("numFmt")

    def _width(self, col: int) -> float:
        line = self._sheet.column_lines.get(col)
        return 0 if line and line.hidden else self._widths.get(col, DEFAULT)

    def _height(self, row: int) -> float:
        line = self._sheet.row_lines.get(row)
        return 0 if line and line.hidden else ROW if not line or line.size is None else line.size * 4 / 3

    def _place(self, what: str, anchor: Options, size: tuple[float, float]) -> tuple[int, int, tuple[float, float]]:
        """With no anchor it goes at F2, or further right of the data and below what is there."""
        start = anchor.get("from")
        row = start["row"] - 1 if start else max((area[2] + 2 for area in self._taken), default=1)
        col = start["col"] - 1 if start else max(5, max(self._sheet.values, default=0) + 2)
        corner = xl_rowcol_to_cell(row, col)
        if end := anchor.get("to"):
            size = sum(map(self._width, range(col, end["col"] - 1))), sum(map(self._height, range(row, end["row"] - 1)))
            if not all(size):
                raise Failure(f"`to` must be below and to the right of `from`, which is {corner}.")
        area = row, col, _reach(row, size[1], self._height), _reach(col, size[0], self._width)
        if area[2] - row > 2000 or area[3] - col > 500:
            raise Failure(f"{xl_range(*area)} is too large for a {what}. Move `to` closer.")
        hidden = next(self._sheet.filled(area), None)
        other = next(
            (a for a in self._taken if a[0] <= area[2] and row <= a[2] and a[1] <= area[3] and col <= a[3]), None
        )
        if hidden or other:
            covered = (
                f"the chart or picture at {xl_range(*other)}" if other else f"cell {xl_rowcol_to_cell(*hidden or ())}"
            )
            self._findings.append(f"The {what} at {self._sheet.name}!{xl_range(*area)} covers {covered}. Move it.")
        self._taken.append(area)
        return row, col, size


def _reach(start: int, length: float, size_of: Callable[[int], float]) -> int:
    while (length := length - size_of(start)) > 0.5:
        start += 1
    return start


def _literal(text: str) -> str:
    """XlsxWriter takes a name such as "Wow!Q1" for a reference, unless something unseen breaks it up."""
    return re.sub(r"!(?=\$?[A-Z]+\$?\d)", "!\u2060", text)


def _font(colour: str, size: int = 9, bold: bool = False) -> Options:
    return {"color": f"#{colour}", "size": size, "bold": bold}


def _legible(fill: str) -> str:
    return "FFFFFF" if contrast("FFFFFF", fill) >= LARGE_CONTRAST else "000000"


def _look(chart: Chart, index: int, theme: Theme) -> Options:
    fills, kind = chart.fills(theme), chart.series[index].kind
    stacked = chart.stacked or chart.percent_stacked
    labels: Options = {"value": chart.show_values, "font": _font(theme.fg)}
    look: Options
    if kind == "pie":
        look = {"points": [{"fill": {"color": f"#{fill}"}, "border": {"color": f"#{theme.bg}"}} for fill in fills]}
        if chart.hole_size:
            labels["custom"] = [{"font": _font(_legible(fill), bold=True)} for fill in fills]
        else:
            labels["position"] = "outside_end"
    elif kind == "line":
        paint = {"color": f"#{fills[index]}"}
        marker = {"type": "circle", "size": 5, "fill": paint, "border": paint} if len(chart.categories) < 25 else None
        look, labels["position"] = {"line": paint | {"width": 2.25}, "marker": marker}, "above"
    else:
        see_through = kind == "area" and not stacked and len(chart.series) > 1
        look = {"fill": {"color": f"#{fills[index]}", "transparency": 40 * see_through}}
        look |= {"gap": 60} if kind == "bar" else {}
        if stacked:
            labels["font"] = _font(_legible(fills[index]))
    return look | ({"data_labels": labels} if chart.show_values else {})


def _dress(drawn: Any, chart: Chart, theme: Theme, scale: str | None, dates: Options) -> None:
    rule, font = {"color": f"#{theme.rule}"}, _font(theme.muted)
    drawn.set_title(
        {"name": _literal(chart.title), "font": _font(theme.fg, 13, True)} if chart.title else {"none": True}
    )
    drawn.set_legend({"position": _LEGEND[chart.legend_position], "font": font} if chart.has_legend else {"none": True})
    drawn.set_chartarea({"border": rule})
    drawn.show_hidden_data()
    if chart.hole_size:
        drawn.set_hole_size(round(chart.hole_size))
    if chart.is_pie:
        return
    categories = {"num_font": font, "line": rule, "major_tick_mark": "none", "label_position": "low"}
    categories |= dates | ({"num_font": font | {"rotation": -45}} if dates and not chart.horizontal else {})
    values: Options = {"num_font": font, "line": {"none": True}, "major_gridlines": {"visible": True, "line": rule}}
    values |= {"num_format": scale} if scale else {}
    if chart.horizontal:  # The first category goes on top, and the scale stays below.
        drawn.set_y_axis(categories | {"reverse": True, "crossing": "max"})
        drawn.set_x_axis(values)
    else:
        drawn.set_x_axis(categories)
        drawn.set_y_axis(values)
