"""Writes a workbook with XlsxWriter, and says what in it needs a look."""

import gc
import io
import re
from datetime import datetime
from itertools import islice
from typing import Any

import msgspec
import xlsxwriter  # type: ignore[import-untyped]
from xlsxwriter.utility import xl_col_to_name, xl_range  # type: ignore[import-untyped]

from wardian.core.failures import Failure
from wardian.documents.theme import LARGE_CONTRAST, contrast
from wardian.documents.xlsx import features, widths
from wardian.documents.xlsx.book import Book, Options, Sheet, at, listed
from wardian.documents.xlsx.cells import CellWriter
from wardian.documents.xlsx.drawings import Drawings
from wardian.documents.xlsx.pivots import Pivot, PivotTable
from wardian.documents.xlsx.styles import properties

MAX_MERGED = 100_000
HIDDEN_SHEET = "_lists"
_DAY = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")


def build(description: Options) -> Options:
    gc.disable()  # Looking for cycles among a million new cells would take a quarter of the time.
    try:
        book = msgspec.convert(description, Book, builtin_types=(bytes,), str_keys=True)
        description.clear()  # The caller would keep a second copy of every column alive.
        return _render(book)
    finally:
        gc.enable()


def _render(book: Book) -> Options:
    findings = [finding for sheet in book.sheets for finding in _check(book, sheet)]
    pivots = _compute(book, findings)
    file = io.BytesIO()
    writer = _Writer(book, xlsxwriter.Workbook(file, {"in_memory": True, "use_future_functions": True}), findings)
    with at("The workbook"):
        book.define_names(writer.workbook)
    for sheet in book.sheets:
        writer.write(sheet, [pivot for pivot in pivots if pivot.target is sheet])
    with at("The workbook"):
        writer.workbook.close()
    return {"bytes": file.getvalue(), "findings": findings}


def _compute(book: Book, findings: list[str]) -> list[PivotTable]:
    """A pivot table may sum up formulas, and formulas may read a pivot table."""
    calculator = None
    if any(sheet.formulas for sheet in book.sheets):
        from wardian.documents.xlsx.formulas import Calculator

        calculator = Calculator(book)
        calculator.compute()
    pivots = []
    for given in book.pivots:
        with at(f"The pivot table on {given['targetSheet']}"):
            pivots.append(pivot := PivotTable(book, msgspec.convert(given, Pivot)))
        findings += pivot.findings
        if calculator:
            calculator.update(pivot.target, pivot.area)
            calculator.compute()
    findings[:0] = calculator.findings if calculator else []
    return pivots


def _check(book: Book, sheet: Sheet) -> list[str]:
    findings, computes = [], any(each.formulas for each in book.sheets)
    typed = [
        sheet.place(row, col)
        for col, values in sheet.values.items()
        for row, value in values.items()
        if isinstance(value, str) and value.startswith("=")
    ]
    if typed:
        findings.append(
            f'Text that begins with = stays text in {listed(typed)}. For a formula, use the value {{formula: "A1*2"}}, '
            'or call setCell(ref, null, {formula: "A1*2"}).'
        )
    for col, values in sheet.values.items():
        days = (
            value for value in islice(reversed(values.values()), 20) if isinstance(value, str) and _DAY.fullmatch(value)
        )
        if computes and sum(1 for _ in days) > 1:
            findings.append(
                f"The dates in column {xl_col_to_name(col)} of {sheet.name} are text, so SUMIFS or MAX "
                "sees no dates there. Write new Date(text), or use tableToWorkbook."
            )
        for style, row in sorted({style: row for row, style in reversed(sheet.styles[col].items())}.items()):
            colour, fill = book.styles[style].get("color", "000000"), book.styles[style].get("fill", "FFFFFF")
            if contrast(colour, fill) < LARGE_CONTRAST - 0.5 and not any(colour in each for each in findings):
                place = sheet.place(row, col)
                findings.append(f"{colour} on {fill} is hard to read, as in {place}. Change color or fill.")
    for area in sheet.merges:
        if (area[2] - area[0] + 1) * (area[3] - area[1] + 1) > MAX_MERGED:
            raise Failure(f"{sheet.name}!{xl_range(*area)} merges over {MAX_MERGED:,} cells. Merge fewer.")
        if covered := [
            sheet.place(*cell) for cell in sheet.filled(area) if cell != area[:2] and sheet.get(*cell) != ""
        ]:
            findings.append(
                f"Merging {xl_range(*area)} hides the value in {listed(covered)}. Move it to the first cell."
            )
    return findings


class _Writer:
    def __init__(self, book: Book, workbook: Any, findings: list[str]) -> None:
        self.workbook = workbook
        self._book, self._findings = book, findings
        self._formats = [workbook.add_format(properties(style)) if style else None for style in book.styles]
        self._lists: Any = None
        self._stashed = 0
        workbook.set_properties({"created": datetime(1980, 1, 1)})  # The same description gives the same bytes.
        for sheet in book.sheets:
            workbook.add_worksheet(sheet.name, CellWriter)

    def write(self, sheet: Sheet, pivots: list[PivotTable]) -> None:
        book, worksheet = self._book, self.workbook.get_worksheet_by_name(sheet.name)
        pixels = widths.fit(book, sheet, self._findings)
        for col in sorted({*pixels, *sheet.column_lines}):
            outline = msgspec.structs.asdict(sheet.column_lines[col]) if col in sheet.column_lines else {}
            worksheet.set_column_pixels(col, col, pixels.get(col, widths.DEFAULT), None, outline)
        for row, line in sheet.row_lines.items():
            worksheet.set_row(row, line.size, None, msgspec.structs.asdict(line))
        for pivot in pivots:
            with at(f"The pivot table on {sheet.name}"):
                pivot.add_to(worksheet)
        with at(sheet.name):
            features.apply_settings(worksheet, sheet.settings)
            for area in sheet.merges:
                if area[:2] != area[2:]:
                    worksheet.merge_range(*area, "", self._formats[sheet.style(*area[:2])])
        drawings = Drawings(book, sheet, pixels, self._stash, self._findings)
        for method, given in sheet.features:
            where = xl_range(*given["area"]) if "area" in given else ""
            if "from" in given:
                where = xl_range(*[given["from"]["row"] - 1, given["from"]["col"] - 1] * 2)
            with at(f"{method} on {sheet.name}{where and '!'}{where}"):
                match method:
                    case "addChart":
                        drawings.add_chart(self.workbook, worksheet, given)
                    case "addImage":
                        drawings.add_image(worksheet, given)
                    case "addConditionalFormat":
                        features.conditional_format(book, self.workbook, worksheet, given)
                    case "addDataValidation":
                        features.validation(book, worksheet, given, self._stash)
                    case "addSparklines":
                        features.sparklines(book, sheet, worksheet, given)
                    case "addHyperlink":
                        features.hyperlink(book, worksheet, given)
                    case "protect":
                        features.protect(worksheet, given)
        features.fit_paper(worksheet, sheet.settings, drawings.extent())
        sources = [each["sourceRange"] for each in book.pivots if book.sheet(each["sourceSheet"]) is sheet]
        headers = [(top, left, top, right) for top, left, _, right in sources]
        worksheet.fill(sheet, self._formats, self.workbook.formats[0], headers)
        self._align_headings(sheet, worksheet)

    def _align_headings(self, sheet: Sheet, worksheet: Any) -> None:
        """Bold text that heads a column of figures stands on the right, as they do."""
        buttons = sheet.settings.get("autoFilter")
        for col, values in sheet.values.items():
            row = min((row for row, value in values.items() if type(value) in (int, float)), default=0) - 1
            if not isinstance(text := values.get(row), str) or (row, col) in sheet.formulas:
                continue
            style, below = (self._book.styles[sheet.style(at, col)] for at in (row, row + 1))
            beside = any(sheet.get(row, other) for other in (col - 1, col + 1))
            merged = any(top <= row <= bottom and left <= col <= right for top, left, bottom, right in sheet.merges)
            if style.get("bold") and beside and not merged and "align" not in style | below:
                indent = 2 if buttons and buttons[0] == row else 0  # Clear of the filter's button.
                look = self.workbook.add_format(properties(style | {"align": "right", "indent": indent}))
                worksheet.write_string(row, col, text, look)

    def _stash(self, values: list[Any]) -> str:
        """Charts and long drop-down lists read their data from cells."""
        if self._lists is None:
            name = HIDDEN_SHEET
            while any(sheet.name.lower() == name for sheet in self._book.sheets):
                name += "_"
            self._lists = self.workbook.add_worksheet(name)
            self._lists.hide()
        col, self._stashed = self._stashed, self._stashed + 1
        for row, value in enumerate(values):
            if value is not None:
                (self._lists.write_string if isinstance(value, str) else self._lists.write_number)(row, col, value)
        return Sheet(self._lists.name).reference((0, col, len(values) - 1, col))


EXPORTS = (build,)
