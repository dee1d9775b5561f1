"""One description of a chart for every format. guest/lib/charts.js builds it and checks its data."""

from typing import Literal

from msgspec import Struct

from wardian.documents.theme import Colour, Theme


class Series(Struct, frozen=True):
    """A value of None is a gap."""

    name: str
    values: list[float | None]
    kind: Literal["bar", "line", "area", "pie"]
    color: Colour | None = None


class NumberFormat(Struct, frozen=True):
    before: str = ""
    grouped: bool = False
    places: int = 0
    after: str = ""

    @property
    def scale(self) -> int:
        return 100 if self.after.strip() == "%" else 1

    @property
    def code(self) -> str:
        """As Excel writes it."""
        digits = f"{'#,##' * self.grouped}0.{'0' * self.places}".rstrip(".")
        after = self.after if self.scale > 1 else f'"{self.after}"'
        return f'"{self.before}"{digits}{after}'.replace('""', "")


class Chart(Struct, frozen=True, rename="camel"):
    """Each series says how it is drawn: a combo has bars and then lines, and a pie has one series.

    `colors` are those of a pie's slices, and a `hole_size` (percent) makes it a doughnut. Slices below
    `label_threshold` percent get no label; None leaves that to the renderer. Lines on an axis of their own do not take
    the `number_format`.
    """

    categories: list[str]
    series: list[Series]
    title: str = ""
    subtitle: str = ""
    text_color: Colour | None = None
    horizontal: bool = False
    stacked: bool = False
    percent_stacked: bool = False
    smooth: bool = False
    show_markers: bool = True
    show_values: bool = False
    show_percent: bool = True
    show_legend: bool | None = None
    legend_position: Literal["r", "l", "t", "b"] = "b"
    label_threshold: float | None = None
    hole_size: float = 0
    colors: list[Colour] = []
    number_format: NumberFormat | None = None

    @property
    def is_pie(self) -> bool:
        return self.series[0].kind == "pie"

    @property
    def has_legend(self) -> bool:
        return self.is_pie or len(self.series) > 1 if self.show_legend is None else self.show_legend

    @property
    def has_second_axis(self) -> bool:
        """Beside much larger or smaller bars, a line would be flat, or flatten them."""
        low, high = sorted(
            max((abs(value or 0) for each in self.series if each.kind == kind for value in each.values), default=0)
            for kind in ("bar", "line")
        )
        return 0 < 5 * low < high

    def fills(self, theme: Theme) -> list[str]:
        """The colour of each slice of a pie, or else of each series."""
        if self.is_pie:
            return [*self.colors, *theme.palette(len(self.categories))[len(self.colors) :]][: len(self.categories)]
        return [each.color or own for each, own in zip(self.series, theme.palette(len(self.series)), strict=True)]
