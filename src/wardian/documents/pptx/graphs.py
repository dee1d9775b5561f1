"""Charts that PowerPoint can edit, each with the workbook that holds its data."""

import io
from copy import deepcopy
from datetime import datetime
from typing import Any
from xml.sax.saxutils import quoteattr

from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE, XL_LEGEND_POSITION, XL_MARKER_STYLE, XL_TICK_LABEL_POSITION, XL_TICK_MARK
from pptx.enum.dml import MSO_THEME_COLOR
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls
from pptx.util import Pt
from xlsxwriter import Workbook  # type: ignore[import-untyped]

from wardian.documents.charts import Chart, Series
from wardian.documents.pptx.canvas import Canvas
from wardian.documents.pptx.deck import Graph, Run
from wardian.documents.theme import LARGE_CONTRAST, readable


class _Data(CategoryChartData):
    """python-pptx's own workbook carries the time of day, and takes text that starts with = for a formula."""

    def __init__(self, chart: Chart) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._described = chart
        self.categories = chart.categories
        for series in chart.series:
            self.add_series(series.name, series.values)  # type: ignore[no-untyped-call]

    @property
    def xlsx_blob(self) -> bytes:
        options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
        with Workbook(output := io.BytesIO(), options) as book:
            book.set_properties({"created": datetime(2000, 1, 1)})
            sheet = book.add_worksheet()
            for row, category in enumerate(self._described.categories, 1):
                sheet.write_string(row, 0, category)
            for column, series in enumerate(self._described.series, 1):
                sheet.write_string(0, column, series.name)
                sheet.write_column(1, column, series.values)
        return output.getvalue()


def add(slide: Any, graph: Graph, canvas: Canvas) -> str:
    """Gives the id of the slide's relation to the chart."""
    chart, data = graph.chart, _Data(graph.chart)
    bars = f"{'BAR' if chart.horizontal else 'COLUMN'}_{'STACKED' if chart.stacked else 'CLUSTERED'}"
    kinds = {"bar": bars, "line": "LINE_MARKERS", "area": "AREA", "pie": "DOUGHNUT" if chart.hole_size else "PIE"}
    relation: str = slide.part.add_chart_part(XL_CHART_TYPE[kinds[chart.series[0].kind]], data)
    drawn = slide.part.related_part(relation).chart
    space = drawn.element
    size = 14 if min(graph.w / 2, graph.h) > 3.2 else 12 if graph.h > 2.2 else 10
    ink = canvas.text_colour(Run("chart", size, chart.text_color), canvas.theme.bg, graph)
    drawn.font.size = Pt(size)
    _paint(drawn.font.color, ink, canvas)
    drawn.has_title, drawn.has_legend = bool(chart.title), chart.has_legend
    if chart.title:
        drawn.chart_title.text_frame.text = chart.title
        for run in (run for paragraph in drawn.chart_title.text_frame.paragraphs for run in paragraph.runs):
            run.font.size, run.font.bold = Pt(size + 2), True
            _paint(run.font.color, ink, canvas)
    if chart.has_legend:
        beside = chart.is_pie and graph.w > graph.h
        drawn.legend.position = XL_LEGEND_POSITION.RIGHT if beside else XL_LEGEND_POSITION.BOTTOM
        drawn.legend.include_in_layout = False
    # The template's fifth and sixth accents come before hues of our own.
    more = dict(zip(canvas.theme.palette(6)[4:], (canvas.look.scheme[f"accent{n}"] for n in (5, 6)), strict=True))
    fills = [more.get(colour, colour) for colour in chart.fills(canvas.theme)]
    if chart.is_pie:
        _slices(drawn, chart, fills, ink, size, canvas)
    else:
        _axes(drawn, chart, chart.text_color or canvas.theme.muted, canvas)
        _add_lines(space, chart, data, fills, canvas)
        _series(drawn, chart, fills, ink, size, canvas)
        if chart.series[0].kind == "bar" and len(chart.categories) * size / 55 > (
            graph.h if chart.horizontal else graph.w
        ):
            canvas.note(graph, "has too many categories for all of their labels to show. Group or split them.")
    for element in space.xpath(".//c:axId | .//c:crossAx"):  # python-pptx writes negative ones, which are not valid.
        element.set("val", element.get("val").lstrip("-"))
    for element in space.xpath("c:roundedCorners | c:date1904"):
        space.remove(element)
    space.insert(0, _xml('<c:roundedCorners val="0"/>'))
    space.xpath("c:chart")[0].addnext(_xml("<c:spPr><a:noFill/><a:ln><a:noFill/></a:ln></c:spPr>"))
    return relation


def _xml(text: str) -> Any:
    return parse_xml(f"<c:chart {nsdecls('c', 'a')}>{text}</c:chart>")[0]


def _paint(target: Any, colour: str, canvas: Canvas) -> None:
    if name := canvas.scheme_name(colour):
        target.theme_color = MSO_THEME_COLOR.from_xml(name)
    else:
        target.rgb = RGBColor.from_string(colour)  # type: ignore[no-untyped-call]


def _fill(target: Any, colour: str, canvas: Canvas) -> None:
    target.format.fill.solid()
    _paint(target.format.fill.fore_color, colour, canvas)


def _values(series: list[Series]) -> list[float]:
    return [value for each in series for value in each.values if value is not None] or [0]


def _axes(drawn: Any, chart: Chart, colour: str, canvas: Canvas) -> None:
    categories, values = drawn.category_axis, drawn.value_axis
    all_bars = all(each.kind == "bar" for each in chart.series)
    categories.major_tick_mark = values.major_tick_mark = XL_TICK_MARK.NONE
    categories.tick_label_position = XL_TICK_LABEL_POSITION.LOW
    categories.reverse_order = chart.horizontal
    _paint(categories.format.line.color, canvas.theme.muted, canvas)
    values.format.line.fill.background()
    _paint(values.tick_labels.font.color, colour, canvas)
    plain = "#,##0" if max(map(abs, _values(chart.series))) >= 1000 else "General"
    values.tick_labels.number_format = chart.number_format.code if chart.number_format else plain
    values.visible = values.has_major_gridlines = not (chart.show_values and all_bars and not chart.stacked)
    if values.has_major_gridlines:
        _paint(values.major_gridlines.format.line.color, canvas.theme.rule, canvas)
    if chart.series[0].kind != "line" and min(_values(chart.series)) >= 0:
        values.minimum_scale = 0  # Left to itself, PowerPoint cuts the foot off bars of similar length.
    if chart.horizontal:
        drawn.element.xpath(".//c:valAx/c:crosses")[0].set("val", "max")


def _add_lines(space: Any, chart: Chart, data: Any, fills: list[str], canvas: Canvas) -> None:
    """python-pptx has no combined charts: the lines are moved in from a line chart of the same data."""
    count = sum(each.kind == "bar" for each in chart.series)
    if count in (0, len(chart.series)):
        return
    bars = space.xpath(".//c:barChart")[0]
    lines = parse_xml(data.xml_bytes(XL_CHART_TYPE.LINE_MARKERS)).xpath(".//c:lineChart")[0]
    for element in [*bars.xpath("c:ser")[count:], *lines.xpath("c:ser")[:count]]:
        element.getparent().remove(element)
    bars.addnext(lines)
    ids = [each.get("val") for each in bars.xpath("c:axId")]
    if chart.has_second_axis:
        ids, originals = ["1", "2"], space.xpath(".//c:catAx | .//c:valAx")
        categories, values = map(deepcopy, originals)
        for axis, own, other in ((categories, *ids), (values, *ids[::-1])):
            axis.xpath("c:axId")[0].set("val", own)
            axis.xpath("c:crossAx")[0].set("val", other)
        categories.get_or_add_delete_().val = True
        values.remove(values.majorGridlines)
        for path, name, value in (
            ("c:axPos", "val", "r"),
            ("c:crosses", "val", "max"),
            ("c:numFmt", "formatCode", "General"),
        ):
            values.xpath(path)[0].set(name, value)
        label = values.xpath("c:txPr//a:solidFill")[0]
        label.getparent().replace(label, _xml(canvas.solid(readable(fills[count], canvas.theme.bg))))
        originals[-1].addnext(categories)
        categories.addnext(values)
    for element, value in zip(lines.xpath("c:axId"), ids, strict=True):
        element.set("val", value)


def _series(drawn: Any, chart: Chart, fills: list[str], ink: str, size: int, canvas: Canvas) -> None:
    if chart.series[0].kind == "bar":
        drawn.plots[0].gap_width, drawn.plots[0].overlap = 60, 100 if chart.stacked else -8
    lines = [each for each in chart.series if each.kind == "line"]
    for series, own, colour in zip(drawn.series, chart.series, fills, strict=True):
        if own.kind == "line":
            series.smooth, series.format.line.width = chart.smooth, Pt(2.75)
            _paint(series.format.line.color, colour, canvas)
            series.marker.style = XL_MARKER_STYLE.CIRCLE if chart.show_markers else XL_MARKER_STYLE.NONE
            if chart.show_markers:
                series.marker.size = 7 if len(own.values) < 25 else 4
                _fill(series.marker, colour, canvas)
                _paint(series.marker.format.line.color, colour, canvas)
        else:
            opacity = 0.8 if own.kind == "area" and len(fills) > 1 else 1
            series._element.get_or_add_spPr().append(_xml(canvas.solid(colour, opacity)))
        if own.kind == "bar":
            series.invert_if_negative = False
        if chart.show_values:
            values = _values([own])
            rounded = min(2, max(0, 3 - len(f"{max(map(abs, values)):.0f}")))
            places = next((n for n in range(3) if all(abs(round(each, n) - each) < 1e-9 for each in values)), rounded)
            pattern = f"#,##0.{'0' * places}".rstrip(".") if max(map(abs, values)) >= 0.1 else "General"
            if chart.number_format and not (own.kind == "line" and chart.has_second_axis):
                pattern = chart.number_format.code
            side = "b" if len(lines) > 1 and own is min(lines, key=lambda each: sum(_values([each]))) else "t"
            position = {"line": side, "area": "", "bar": "ctr" if chart.stacked else "outEnd"}[own.kind]
            text = canvas.ink(colour, LARGE_CONTRAST) if position == "ctr" else ink
            over_bars = own.kind == "line" and chart.series[0].kind == "bar"
            _label(series, _labels("Val", pattern, position, text, size, canvas, over_bars))


def _slices(drawn: Any, chart: Chart, fills: list[str], ink: str, size: int, canvas: Canvas) -> None:
    series, values = drawn.series[0], [value or 0 for value in chart.series[0].values]
    for hole in drawn.element.xpath(".//c:holeSize"):
        hole.set("val", str(round(chart.hole_size)))
    for labels in drawn.element.xpath(".//c:dLbls"):
        labels.getparent().remove(labels)
    threshold = 3 if chart.label_threshold is None else chart.label_threshold
    own = []
    for index, colour in enumerate(fills):
        point = series.points[index]
        _fill(point, colour, canvas)
        point.format.line.width = Pt(1.5)
        _paint(point.format.line.color, canvas.theme.bg, canvas)
        if values[index] * 100 < threshold * sum(values):
            own.append(f'<c:dLbl><c:idx val="{index}"/><c:delete val="1"/></c:dLbl>')
        elif chart.hole_size:
            label = _labels("Percent", "0%", "", canvas.ink(colour, LARGE_CONTRAST), size, canvas)
            own.append(f'<c:dLbl><c:idx val="{index}"/>{label}</c:dLbl>')
    if chart.show_percent:
        _label(series, "".join(own) + _labels("Percent", "0%", "" if chart.hole_size else "outEnd", ink, size, canvas))


def _label(series: Any, xml: str) -> None:
    series._element.xpath("c:cat")[0].addprevious(_xml(f"<c:dLbls>{xml}</c:dLbls>"))


def _labels(
    shown: str, pattern: str, position: str, colour: str, size: int, canvas: Canvas, backed: bool = False
) -> str:
    ground = canvas.solid(canvas.theme.bg if backed else None)
    switches = ("LegendKey", "Val", "CatName", "SerName", "Percent", "BubbleSize")
    return (
        f'<c:numFmt formatCode={quoteattr(pattern)} sourceLinked="0"/><c:spPr>{ground}</c:spPr><c:txPr>'
        f'<a:bodyPr wrap="none"/><a:p><a:pPr><a:defRPr sz="{size}00" b="1">{canvas.solid(colour)}</a:defRPr>'
        "</a:pPr></a:p></c:txPr>"
        + (position and f'<c:dLblPos val="{position}"/>')
        + "".join(f'<c:show{name} val="{int(name == shown)}"/>' for name in switches)
    )
