"""Charts, drawn as shapes and text so that they stay sharp and searchable."""

import math
from collections.abc import Callable, Sequence

from wardian.core.failures import Failure
from wardian.documents.blocks import is_right_to_left
from wardian.documents.charts import NumberFormat, Series
from wardian.documents.pdf.description import SizedChart
from wardian.documents.pdf.frame import Frame, Node, clean

_HEIGHT, _SIZE, _LINE = 250, 8.5, 10.5
_LEAST_PLOT = 40
Point = tuple[float, float]
Locate = Callable[[float, float], Point]
"""Gives the point for a category and a share of the scale."""


def chart(part: SizedChart, frame: Frame) -> Node:
    frame = frame.but(size=_SIZE, color=part.text_color, bold=False, italic=False)
    frame = frame.narrowed(min(part.width * frame.scale, frame.width))
    count = len(part.categories)
    # Horizontal bars that are too many for a page continue on the next, at the same scale.
    for pieces in range(1, (count if part.horizontal else 1) + 1):
        each = math.ceil(count / pieces)
        canvases = [_Canvas(part, frame, slice(first, first + each)) for first in range(0, count, each)]
        height = max(canvas.height for canvas in canvases)
        if height <= frame.height:
            break
    else:
        raise Failure("The chart is taller than a page. Give it fewer categories or shorter labels.")
    if part.height and height > part.height * frame.scale + 1:
        frame.book.findings.append(f"{frame.place}: the chart was made {height:.0f} pt high to fit its labels.")
    return {"is": "chart", "width": frame.width, "parts": [(canvas.height, canvas.shapes) for canvas in canvases]}


def _step(span: float, count: int, factors: Sequence[float] = (1, 2, 2.5, 5, 10)) -> float:
    """The least round step of which `count` cover the span."""
    unit = 10.0 ** math.floor(math.log10(span / count))
    return next(unit * factor for factor in factors if unit * factor * count >= span * (1 - 1e-9))


def _ticks(values: Sequence[float], from_zero: bool, count: int) -> list[float]:
    low, high = min(values, default=0), max(values, default=0)
    if max(-low, high) > 1e100 or 0 < max(-low, high) < 1e-100:
        raise Failure("The chart's values are too large or too small to draw. Change their unit.")
    if from_zero or high - low <= abs(high) * 1e-9 or 0 < low < high * 0.6:
        low, high = min(low, 0), max(high, 0)
    step = _step(high - low or 1, count)
    if all(value % 1 == 0 for value in values):  # Counts have no halves.
        step = 2 if step == 2.5 else max(step, 1)
    first = math.floor(low / step + 1e-9)
    return [at * step for at in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


def _figure(value: float, largest: float, digits: int = 10) -> str:
    """In the unit that suits the largest figure beside it."""
    unit, suffix = next((pair for pair in ((1e12, "T"), (1e9, "B"), (1e6, "M")) if 1e18 > largest >= pair[0]), (1, ""))
    digits = max(digits, len(f"{abs(value / unit):.0f}")) if largest < 1e18 else 4
    return f"{value / unit:,.{digits}g}{suffix}".replace("-", "−") if value else "0"


def _dressed(value: float, largest: float, form: NumberFormat | None, digits: int = 10) -> str:
    """Millions stay short, and the marks of a scale keep every digit."""
    if not form:
        return _figure(value, largest, digits)
    amount = abs(value) * form.scale
    exact = largest < 1e6 and (digits < 10 or abs(round(amount, form.places) - amount) < 1e-9)
    figure = f"{amount:{',' * form.grouped}.{form.places}f}" if exact else _figure(amount, largest, digits)
    return f"{'−' * (value < 0)}{clean(form.before)}{figure}{clean(form.after)}"


class _Canvas:
    def __init__(self, part: SizedChart, frame: Frame, shown: slice) -> None:
        self.chart, self.frame, self.quiet = part, frame, frame.but(color=part.text_color or "muted")
        self.width, self.height = frame.width, min((part.height or _HEIGHT) * frame.scale, frame.height)
        self.all_names = [" ".join(clean(name).split()) for name in part.categories]
        self.shown, self.names = shown, self.all_names[shown]
        self.fills = part.fills(frame.theme)
        self.shapes: list[Node] = []
        self.top = 0.0
        self.heading(part.title, frame.but(size=12, bold=True))
        self.heading(part.subtitle, self.quiet.but(size=9.5))
        if part.is_pie:
            self.pie()
        else:
            self.axes()

    def fill(self, points: list[Point], fill: str, stroke: str | None = None) -> None:
        self.shapes.append({"is": "shape", "points": points, "fill": fill, "stroke": stroke, "thickness": 1.2})

    def rect(self, a: Point, b: Point, fill: str) -> None:
        self.fill([a, (b[0], a[1]), b, (a[0], b[1])], fill)

    def path(self, points: list[Point], stroke: str, thickness: float) -> None:
        self.shapes.append({"is": "path", "points": points, "stroke": stroke, "thickness": thickness})

    def dot(self, centre: Point, radius: float, fill: str) -> None:
        self.shapes.append({"is": "dot", "x": centre[0], "y": centre[1], "radius": radius, "fill": fill})

    def write(self, frame: Frame, lines: list[str], x: float, middle: float, align: str = "left") -> None:
        for at, line in enumerate(lines):
            y = middle + (at - (len(lines) - 1) / 2) * _LINE + frame.size * 0.35
            self.shapes.append(frame.label(line, x, y, align))

    def wrap(self, text: str, width: float) -> list[str]:
        return self.frame.metrics().wrap(text, _SIZE, width)

    def heading(self, text: str, frame: Frame) -> None:
        x, align = (self.width, "right") if is_right_to_left(text) else (0, "left")
        for line in frame.metrics().wrap(clean(text), frame.size, self.width) if text else ():
            self.write(frame, [line], x, self.top + frame.size * 0.6, align)
            self.top += frame.size * 1.35

    def legend(self, names: list[str]) -> None:
        x, self.top = 0.0, self.top + 3
        for name, fill in zip(names, self.fills, strict=True):
            lines = self.wrap(clean(name), self.width - 12)
            width = self.width if len(lines) > 1 else self.frame.measure(lines[0]) + 12
            if x and x + width > self.width:
                x, self.top = 0, self.top + 13
            self.rect((x, self.top + 2), (x + 8, self.top + 10), fill)
            self.write(self.frame, lines, x + 12, self.top + 6 + (len(lines) - 1) * _LINE / 2)
            x, self.top = x + width + 14, self.top + (len(lines) - 1) * _LINE
        self.top += 13

    def pie(self) -> None:
        values, ground = [value or 0 for value in self.chart.series[0].values], self.frame.background
        total, self.top = sum(values), self.top + 8
        decimals = int(any(0 < value / total < 0.02 for value in values))
        shares = [f"{value / total:.{decimals}%}" for value in values]
        across = min(self.height - self.top - 2, self.width * (0.48 if self.chart.height else 0.42))
        radius = max(across, _LEAST_PLOT) / 2
        left, count = 2 * radius + min(28, self.width * 0.05), 2 if len(values) > 50 else 1
        column = min((self.width - left) / count, max(map(self.frame.measure, self.names)) + 64)
        entries = [self.wrap(name, max(column - 48, 10)) for name in self.names]
        each = math.ceil(len(entries) / count)
        gap = 6 if each <= 12 else 1
        heights = [len(lines) * _LINE + gap for lines in entries]
        needed = max(sum(heights[at : at + each]) for at in range(0, len(entries), each))
        self.height = max(self.top + max(needed, 2 * radius + 2), self.height if self.chart.height else 0)
        x, y = radius, (self.top + self.height) / 2

        def at(share: float, distance: float) -> Point:
            return x + distance * math.sin(share * math.tau), y - distance * math.cos(share * math.tau)

        starts = [sum(values[:index]) / total for index in range(len(values))]
        for start, value, fill in zip(starts, values, self.fills, strict=True):
            steps = math.ceil(value / total * 180)
            arc = [at(start + value / total * step / steps, radius) for step in range(steps + 1)] if value else []
            self.fill(arc if value == total else [(x, y), *arc], fill, ground)
        hole = radius * self.chart.hole_size / 100
        if hole:
            self.dot((x, y), hole, ground)
        middle = (radius + hole) / 2 if hole else radius * 0.66
        for start, value, fill, share in zip(starts, values, self.fills, shares, strict=True):
            if value / total * math.tau * middle > 32 and radius - hole > 30:
                across, down = at(start + value / total / 2, middle)
                # The check of contrast knows a shape only by its bounds, so this tells it what lies under the text.
                self.rect((across - 5, down - 5), (across + 5, down + 5), fill)
                self.write(self.frame.but(background=fill, color="fg", bold=True), [share], across, down, "center")
        for index, lines in enumerate(entries):
            across = left + index // each * column
            down = y - needed / 2 + sum(heights[index - index % each : index]) + heights[index] / 2
            self.rect((across, down - 4), (across + 8, down + 4), self.fills[index])
            self.write(self.frame, lines, across + 13, down)
            self.write(self.quiet, [shares[index]], across + column - 6, down, "right")

    def axes(self) -> None:
        part, frame = self.chart, self.frame
        bars = [each for each in part.series if each.kind == "bar"]
        lines = [each for each in part.series if each.kind != "bar"]
        spans = _spans(bars, part.stacked)
        of_bars = [end for each in spans for span in each if span for end in span]
        of_lines = [value for each in lines for value in each.values if value is not None]
        second = part.has_second_axis and min(of_bars + of_lines) >= 0
        count = max(2, min(6, int(self.width / 90 if part.horizontal else self.height / 40)))
        ticks = _ticks(of_bars + of_lines * (not second), any(each.kind != "line" for each in part.series), count)
        step = _step(max(of_lines), len(ticks) - 1, (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)) if second else 0
        others = [at * step for at in range(len(ticks))] if second else ticks
        if part.has_legend:
            self.legend([each.name + " (right axis)" * (second and each.kind != "bar") for each in part.series])
        largest = max(-ticks[0], ticks[-1])
        marks = [_dressed(tick, largest, part.number_format) for tick in ticks]
        other_marks = [_figure(tick, others[-1]) for tick in others] * second
        figures = [[_dressed(v or 0, abs(v or 0), part.number_format, 3) for v in each.values] for each in bars]
        widest = max((frame.measure(figure) for each in figures for figure in each), default=0)
        point, slot = self._sideways(marks, widest) if part.horizontal else self._upright(marks, other_marks)

        def share(value: float, scale: list[float] | None = None) -> float:
            low, *_, high = scale or ticks
            return (value - low) / (high - low)

        lanes = 1 if part.stacked else len(bars) or 1
        lane = min(0.72 / lanes, 56 / slot)
        labelled = not part.stacked and not lines and lane * slot > (9 if part.horizontal else widest + 1)
        if labelled:  # Bars that show their values need no scale, and so no round end to it.
            ticks = [min([*of_bars, 0]), max([*of_bars, 0])] if any(of_bars) else ticks
        else:
            self._grid(point, marks, other_marks)
        for index, each in enumerate(spans):
            for category, span in enumerate(each[self.shown]):
                if span is None:
                    continue
                start = category + 0.5 + (index % lanes - lanes / 2) * lane
                ends = point(start + lane * 0.03, share(span[0])), point(start + lane * 0.97, share(span[1]))
                self.rect(*ends, self.fills[index])
                if labelled:
                    x, y = point(start + lane / 2, share(max(span)))
                    spot = (x + 4, y, "left") if part.horizontal else (x, y - 7, "center")
                    self.write(frame, [figures[index][self.shown][category]], *spot)
        if ticks[0] <= 0:
            self.path([point(0, share(0)), point(len(self.names), share(0))], frame.ink("muted"), 0.7)
        for series, fill in zip(lines, self.fills[len(bars) :], strict=True):
            stretches: list[list[Point]] = [[]]
            for category, value in enumerate(series.values):
                if value is None:
                    stretches.append([])
                else:
                    stretches[-1].append(point(category + 0.5, share(value, others)))
            for points in filter(None, stretches):
                if series.kind == "area":
                    floor = point(0, share(0))[1]
                    self.fill([(points[0][0], floor), *points, (points[-1][0], floor)], fill + "38")
                self.path(points, fill, 1.8)
                for centre in points if slot > 12 or len(points) == 1 else ():
                    self.dot(centre, 2.5, fill)

    def _grid(self, point: Locate, marks: list[str], other_marks: list[str]) -> None:
        every = math.ceil(
            (max(map(self.frame.measure, marks)) + 4) * (len(marks) - 1) / math.dist(point(0, 0), point(0, 1))
        )
        for index, mark in enumerate(marks):
            start, end = (point(category, index / (len(marks) - 1)) for category in (0, len(self.names)))
            self.path([start, end], self.frame.theme.rule, 0.4)
            if not self.chart.horizontal:
                self.write(self.quiet, [mark], start[0] - 5, start[1], "right")
                self.write(self.quiet, other_marks[index : index + 1], end[0] + 5, end[1])
            elif index % every == 0:
                self.write(self.quiet, [mark], end[0], end[1] + 9, "center")

    def _upright(self, marks: list[str], other_marks: list[str]) -> tuple[Locate, float]:
        """Writes the categories. The number is the room that each has."""
        measure, count = self.frame.measure, len(self.names)
        left = max(map(measure, marks)) + 6
        right = self.width - max((measure(mark) + 6 for mark in other_marks), default=0)
        slot = self.frame.narrowed(right - left).width / count
        labels = [self.wrap(name, slot - 4) for name in self.names]
        whole = all(measure(word) <= slot - 4 for name in self.names for word in name.split() if word.isascii())
        level = slot > 14 and whole and max(map(len, labels)) <= 5
        if not level:
            longest = max(map(measure, self.names))
            labels = [self.wrap(name, max(90, longest / max(1, slot * 0.7 // _LINE) * 1.3)) for name in self.names]
        rows = max(map(len, labels))
        longest = max(measure(line) for lines in labels for line in lines)
        angle = 45 if slot * 0.7 >= rows * _LINE else 90
        if not level and angle == 45:
            left = max(left, max(map(measure, labels[0])) * 0.71 + _LINE * rows / 2 - slot / 2)
            slot = self.frame.narrowed(right - left).width / count
        below = 6 + (rows * _LINE if level else longest if angle == 90 else (longest + rows * _LINE) * 0.71)
        top = self.top + 16
        self.height = max(self.height, top + max(_LEAST_PLOT, _LINE * len(marks)) + below)
        bottom = self.height - below
        every = 1 if level else math.ceil(rows * _LINE * 0.85 / slot)
        if every > 1 and self.chart.series[0].kind == "bar":  # Along a line, some labels are enough.
            self.frame.book.findings.append(
                f"{self.frame.place}: only one category in {every} has room for its label. Widen the chart to show all."
            )
        for index in range(0, count, every):
            x, lines = left + (index + 0.5) * slot, labels[index]
            if level:
                self.write(self.quiet, lines, x, bottom + 4 + len(lines) * _LINE / 2, "center")
            for at, line in enumerate(() if level else lines):
                across = x + 3 + (at - (len(lines) - 1) / 2) * _LINE / math.sin(math.radians(angle))
                self.shapes.append(self.quiet.label(line, across, bottom + 5 + 4 * (angle == 45), "right", angle=angle))
        return lambda category, share: (left + category * slot, bottom - share * (bottom - top)), slot

    def _sideways(self, marks: list[str], widest: float) -> tuple[Locate, float]:
        measure, count = self.frame.measure, len(self.names)
        labels = [self.wrap(name, self.width * 0.35) for name in self.all_names]
        left = max(measure(marks[0]) / 2, *(measure(line) + 7 for lines in labels for line in lines))
        right = self.width - max(measure(marks[-1]) / 2, 0 if self.chart.stacked else widest + 5)
        span, top = self.frame.narrowed(right - left).width, self.top + 8
        self.height = max(self.height, top + 16 + count * (max(map(len, labels)) * _LINE + 1))
        slot = (self.height - 16 - top) / count
        for index, lines in enumerate(labels[self.shown]):
            self.write(self.frame, lines, left - 6, top + (index + 0.5) * slot, "right")
        return lambda category, share: (left + share * span, top + category * slot), slot


def _spans(bars: list[Series], stacked: bool) -> list[list[Point | None]]:
    """Where each bar starts and ends. Stacks grow up and down from zero separately."""
    reached: dict[tuple[int, bool], float] = {}

    def span(category: int, value: float) -> Point:
        start = reached.get((category, value < 0), 0) if stacked else 0
        reached[category, value < 0] = start + value
        return start, start + value

    return [[None if value is None else span(at, value) for at, value in enumerate(each.values)] for each in bars]
