"""The description of a workbook. guest/ha/xlsx.js builds it and checks each value. Indexes count from 0."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from itertools import compress
from typing import Any

from msgspec import Struct
from xlsxwriter.exceptions import XlsxWriterException  # type: ignore[import-untyped]
from xlsxwriter.utility import quote_sheetname, xl_range_abs, xl_rowcol_to_cell  # type: ignore[import-untyped]

from wardian.core.failures import Failure, suggest
from wardian.documents.theme import Theme

Area = tuple[int, int, int, int]
"""Top, left, bottom and right, inclusive."""
Options = dict[str, Any]
Value = str | int | float | bool | None


class Unusable(str):
    """What a formula gives in place of a value: an error such as #DIV/0!, or nothing if it could not be computed."""


class Stretch(Struct):
    """Cells of a column, with no gap between them. `formulas` are by row."""

    col: int
    top: int
    values: list[Value]
    styles: list[int]
    formulas: dict[int, str]


class Line(Struct):
    """A row or a column. `size` is in points or in characters."""

    size: float | None = None
    level: int = 0
    hidden: bool = False
    collapsed: bool = False


class Formula(Struct):
    """`spill` is the area of its result, if it works on arrays."""

    text: str
    spill: Area | None = None


class Sheet(Struct, rename="camel", dict=True):
    name: str
    stretches: list[Stretch] = []
    row_lines: dict[int, Line] = {}
    column_lines: dict[int, Line] = {}
    settings: Options = {}
    features: list[tuple[str, Options]] = []

    def __post_init__(self) -> None:
        self.values: dict[int, dict[int, Value]] = {}
        """By column, then row. Formulas and pivot tables put their results here."""
        self.styles: dict[int, dict[int, int]] = {}
        self.formulas: dict[tuple[int, int], Formula] = {}
        rows = list(range(max((each.top + len(each.values) for each in self.stretches), default=0)))  # Shared keys.
        for each in self.stretches:
            own = rows[each.top : each.top + len(each.values)]
            self.values.setdefault(each.col, {}).update(zip(own, each.values, strict=True))
            self.styles.setdefault(each.col, {}).update(compress(zip(own, each.styles, strict=True), each.styles))
            self.formulas |= {(rows[row], each.col): Formula(text) for row, text in each.formulas.items()}
        self.stretches = []

    @cached_property
    def merges(self) -> list[Area]:
        return list(dict.fromkeys(tuple(given["area"]) for method, given in self.features if method == "mergeCells"))

    def get(self, row: int, col: int) -> Value:
        return self.values.get(col, {}).get(row)

    def style(self, row: int, col: int) -> int:
        return self.styles.get(col, {}).get(row, 0)

    def put(self, row: int, col: int, value: Value, style: int) -> None:
        self.values.setdefault(col, {})[row] = value
        self.styles.setdefault(col, {})[row] = style

    def filled(self, area: Area) -> Iterator[tuple[int, int]]:
        return (cell for cell in cells_in(area) if self.get(*cell) is not None or cell in self.formulas)

    def place(self, row: int, col: int) -> str:
        return f"{self.name}!{xl_rowcol_to_cell(row, col)}"

    def reference(self, area: Area) -> str:
        return f"={quote_sheetname(self.name)}!{xl_range_abs(*area)}"


class Range(Struct):
    area: Area
    sheet: str | None = None


class Name(Struct):
    name: str
    range: Range
    scope: str | None = None


class Book(Struct):
    """`now` is the local time, marked as UTC."""

    sheets: list[Sheet]
    styles: list[Options]
    names: list[Name]
    pivots: list[Options]
    theme: Theme
    now: datetime

    def sheet(self, name: str | None) -> Sheet:
        for sheet in self.sheets:
            if sheet.name.lower() == str(name).lower():
                return sheet
        raise Failure(f"There is no sheet {name!r}. {suggest(str(name), [sheet.name for sheet in self.sheets])}")

    def date_format(self, sheet: Sheet, row: int, col: int) -> str | None:
        code: str = self.styles[sheet.style(row, col)].get("numFmt", "")
        return code if re.search("yy|dd|mmm", code, re.I) else None

    def style_id(self, style: Options) -> int:
        if style not in self.styles:
            self.styles.append(style)
        return self.styles.index(style)

    def define_names(self, workbook: Any) -> None:
        seen = set()
        for name in self.names:
            with at(f"addNamedRange({name.name!r})"):
                full = f"{quote_sheetname(self.sheet(name.scope).name)}!{name.name}" if name.scope else name.name
                if full.lower() in seen:
                    raise Failure("That name is taken, ignoring case. Use another.")
                if re.fullmatch(r"[A-Z]{1,3}\d+", name.name, re.I):
                    raise Failure("That looks like the address of a cell. Put _ before the number.")
                seen.add(full.lower())
                workbook.define_name(full, self.sheet(name.range.sheet).reference(name.range.area))


def cells_in(area: Area) -> Iterator[tuple[int, int]]:
    return ((row, col) for row in range(area[0], area[2] + 1) for col in range(area[1], area[3] + 1))


def listed(places: list[str]) -> str:
    return ", ".join(places[:3]) + (f" and {len(places) - 3:,} more" if len(places) > 3 else "")


@contextmanager
def at(place: str) -> Iterator[None]:
    """Names the place in an error. XlsxWriter only warns of what it leaves out, so its warnings are errors too."""
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):
            yield
    except (Failure, UserWarning, XlsxWriterException) as error:
        raise Failure(f"{place}: {error}") from None
