"""Workbooks, read as rows of cells."""

import io
import re
import zipfile
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum, SheetVisibleEnum

from wardian.core.failures import Failure
from wardian.documents.formats import damaged, refusal
from wardian.documents.tables import parts, totals
from wardian.documents.tables.columns import kind_of
from wardian.documents.tables.numbers import MONEY
from wardian.documents.tables.options import MAX_CELLS, Cell, check_size

Rows = list[list[Cell]]
_PLAIN = {str, float}


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except PasswordError as error:
        raise refusal("encrypted") from error
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        if "Cell limit" in str(error):
            raise Failure(f"A sheet spans more than the limit of {MAX_CELLS:,} cells. Is one far astray?") from error
        raise damaged(error) from error


class Workbook:
    def __init__(self, data: bytes, kind: str) -> None:
        self._kind, self._unpacked = kind, ("", b"")
        with _explained():
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            self._archive = zipfile.ZipFile(io.BytesIO(data)) if kind == "xlsx" else None
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.names = [sheet.name for sheet in sheets]
        self.hidden = {sheet.name for sheet in sheets if sheet.visible != SheetVisibleEnum.Visible}

    def table(self, sheet: str | int | None, keep_totals: bool | None) -> Rows:
        """The sheet that was named, or else the only visible one that holds a table."""
        listed = ", ".join(f'"{name}"' + " (hidden)" * (name in self.hidden) for name in self.names)
        if sheet is None:
            name, rows = self._only_table(listed)
        else:
            loosely = [name for name in self.names if name.strip().casefold() == str(sheet).strip().casefold()]
            if not loosely:
                raise Failure(f'It has no sheet named "{sheet}". Its sheets are {listed}.')
            name = str(sheet) if sheet in loosely else loosely[0]
            rows = self.rows(name)
        if (cell := self.uncalculated(name)) and not keep_totals:
            cell = self.uncalculated(name, set(totals.find(rows, list(zip(*rows, strict=True)))))
        if cell:
            raise Failure(
                f'The formula in {cell} of "{name}" has no stored value: the workbook was never calculated. '
                "Ask for it to be opened and saved in a spreadsheet program. readDocument gives the other cells."
            )
        self.show_currencies(name, rows, only_mixed=True)
        return rows

    def _only_table(self, listed: str) -> tuple[str, Rows]:
        tables: list[tuple[str, Rows]] = []
        notes: list[tuple[str, Rows]] = []
        for name in self.names:
            if len(tables) < 2 and name not in self.hidden and (rows := self.rows(name)):
                wide = any(len(row) - row.count("") > 1 for row in rows)
                (tables if wide else notes).append((name, rows))
        # One column beside a table is taken for notes, unless it is long or has figures.
        lists = [note for note in notes if len(note[1]) > 30 or any(type(row[-1]) is float for row in note[1])]
        found = tables + lists if tables else notes
        if len(found) > 1 or not self.names:
            raise Failure(f"It has several sheets: {listed}. Choose one with {{sheet}}.")
        return found[0] if found else (self.names[0], [])

    def rows(self, name: str, *, fill_merged: bool = True) -> Rows:
        """From A1. Dates, times, booleans and errors become text that can be read in only one way."""
        fill_merged &= self._kind != "ods"
        with _explained():
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=fill_merged)
            if sheet.end is None:
                return []
            check_size((sheet.end[0] + 1) * (sheet.end[1] + 1))
            found: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = [[cell if type(cell) in _PLAIN else _plain(cell) for cell in row] for row in found]
        # A label merged down several rows applies to each. A number does not: it would be added up twice.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if fill_merged else ():
            if top < len(rows) and left < len(rows[top]) and isinstance(rows[top][left], str):
                for row in rows[top + 1 : bottom + 1]:
                    row[left] = rows[top][left]
        return rows

    def uncalculated(self, name: str, ignored: Container[int] = ()) -> str | None:
        """The first formula without a value, outside those rows. It would pass for an empty cell."""
        return next((cell for cell, row in parts.uncalculated(self._xml(name)) if row not in ignored), None)

    def show_currencies(self, name: str, rows: Rows, *, only_mixed: bool) -> None:
        """A number becomes text with the sign of its format. Or else euros would be added to pounds unseen."""
        if not self._archive:
            return
        with _explained():
            styles = parts.currency_styles(self._archive)
        columns = list(zip(*rows, strict=True)) if styles else []
        typed = [_typed_signs(cells) for cells in columns]
        if not columns or (only_mixed and len(set(styles.values()).union(*typed)) < 2):
            return
        for column, signs in parts.currencies(self._xml(name), styles).items():
            cells = columns[column] if column < len(columns) else ()
            amounts = {at: sign for at, sign in signs.items() if at < len(cells) and type(cells[at]) is float}
            if amounts and (not only_mixed or len(typed[column].union(amounts.values())) > 1):
                for at, sign in amounts.items():
                    rows[at][column] = f"{sign}{cells[at]:.15g}"

    def _xml(self, name: str) -> bytes:
        if self._archive and name != self._unpacked[0]:
            with _explained():
                self._unpacked = name, parts.sheet_xml(self._archive, name)
        return self._unpacked[1]


def _typed_signs(cells: Sequence[Cell]) -> set[str]:
    """Those of amounts that were typed as text among stored numbers."""
    texts = {cell for cell in cells if isinstance(cell, str)} if float in map(type, cells) else ()
    return {sign for text in texts if kind_of(text.strip()) == "number" for sign in re.findall(MONEY, text)}


def _plain(cell: int | date | time | timedelta | CellError) -> Cell:
    match cell:
        case datetime() | time():
            return cell.isoformat(timespec="milliseconds" if cell.microsecond else "seconds")
        case date():
            return cell.isoformat()
        case bool():
            return "TRUE" if cell else "FALSE"
        case int():
            return float(cell)
        case timedelta():
            seconds, millis = divmod(round(abs(cell.total_seconds()) * 1000), 1000)
            clock = f"{'-' * (cell.days < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
            return f"{clock}.{millis:03}" if millis else clock
    return cell.value
