"""Computes formulas, so that readers which do not recalculate see their values."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count, takewhile
from typing import Any

import formualizer
import xlsxwriter  # type: ignore[import-untyped]
from xlsxwriter.utility import quote_sheetname, xl_cell_to_rowcol, xl_rowcol_to_cell  # type: ignore[import-untyped]

from wardian.core.failures import Failure
from wardian.documents.xlsx import dates
from wardian.documents.xlsx.arguments import Callbacks, Cell, digits
from wardian.documents.xlsx.book import Area, Book, Sheet, Unusable, Value, at, cells_in, listed
from wardian.documents.xlsx.rewriting import Rewriter
from wardian.documents.xlsx.syntax import Parsed, parse

MAX_TRACED = 500
"""Finding what depends on a cell takes a search of all formulas, so past this many none gets a value."""
MAX_REREAD = 5_000_000
"""The most cells, summed over formulas, that are rounded to 15 digits for a criterion's sake."""
MAX_WHOLE_COLUMNS = 1_000_000
"""The most rows, summed over formulas, for which whole columns are worked on cell by cell."""
_WHOLE_COLUMN = re.compile(r"[A-Z]:\$?[A-Z]+\b(?!\$)", re.I)
_ROW = re.compile(r"(\b[A-Z]{1,2})([1-9]\d{0,6})\b")
_RANGE = re.compile(r"""'[^']*'|"[^"]*"|\$?\b([A-Z]{1,3})\$?(\d+):\$?([A-Z]{1,3})\$?(\d+)\b""", re.I)
_SLOT = 1_000_000
_HIDDEN_ROWS_MATTER = re.compile(r"SUBTOTAL\( *(?!\d\d? *,)|AGGREGATE\(")
_ERRORS = {
    "Div": ("#DIV/0!", "it divides by zero or by an empty cell"),
    "Na": ("#N/A", "a lookup found nothing"),
    "Name": ("#NAME?", "a name is not defined, or text lacks its double quotes"),
    "Null": ("#NULL!", "two ranges do not meet"),
    "Num": ("#NUM!", "a number is out of range"),
    "Ref": ("#REF!", "it refers to a sheet or cell that does not exist"),
    "Value": ("#VALUE!", "an argument is missing or of the wrong kind, such as text for a number"),
}
_UNCOMPUTED = {
    "Circ": "the references go round in a circle",
    "Spill": "other cells are in the way of the results, or there are over 10,000 of them",
    "Calc": "the result is an empty array",
}


class Calculator:
    def __init__(self, book: Book) -> None:
        self.findings: list[str] = []
        self._book = book
        self._slices_of_dates: dict[Cell, str] = {}
        self._engine = _empty_engine(book)
        self._callbacks = Callbacks(self._engine, [sheet.name for sheet in book.sheets])
        self._single = {name.name.upper() for name in book.names if name.range.area[:2] == name.range.area[2:]}
        self._careful: set[Cell] = set()
        self._read: set[tuple[str, int]] | None = set()
        height = 1 + max(max(column) for sheet in book.sheets for column in sheet.values.values())
        texts = (each.text for sheet in book.sheets for each in sheet.formulas.values() if ":" in each.text)
        work = height * max(2, sum(1 for text in texts if _WHOLE_COLUMN.search(text)))
        self._height = height if work <= MAX_WHOLE_COLUMNS else None
        for sheet in book.sheets:
            self._parse(sheet)
            self._enter(sheet, sheet.formulas, careful=False)
            self._mind_dates(sheet)
        for sheet in book.sheets:
            for col, values in sheet.values.items():
                if self._read is None or (sheet.name.lower(), col) in self._read:
                    for top, run in _runs({row: value for row, value in values.items() if value is not None}):
                        self._engine.set_values_batch(sheet.name, top + 1, col + 1, run)

    def _parse(self, sheet: Sheet) -> None:
        as_typed: dict[str, Parsed] = {}  # A formula that is filled down a column is parsed once.
        for (row, col), formula in sheet.formulas.items():
            text = formula.text.removeprefix("=")
            if not (parsed := as_typed.get(shape := _shape(text)[0])):
                with at(sheet.place(row, col)):
                    parsed = parse(text, self._single)
                if parsed.text == text:
                    as_typed[shape] = parsed
                text = parsed.text
            formula.text, formula.spill = text, (row, col, row, col) if parsed.arrays else None

    def _enter(self, sheet: Sheet, cells: Iterable[tuple[int, int]], careful: bool) -> None:
        """Formulas that differ only in their rows are rewritten once, with slots for the rows."""
        templates: dict[str, tuple[str, str]] = {}
        columns: defaultdict[int, dict[int, str]] = defaultdict(dict)
        for row, col in cells:
            text = sheet.formulas[row, col].text
            shape, rows = _shape(text)
            if shape not in templates:
                templates[shape] = self._template(sheet, text, careful)
            template, doubt = templates[shape]
            text = template.format(*rows)
            columns[col][row] = _RANGE.sub(_top_left_first, text) if ":" in text else text
            if doubt:
                self._callbacks.doubts[sheet.name, row, col] = doubt
        for col, formulas in columns.items():
            for top, run in _runs(formulas):
                try:
                    self._engine.set_formulas_batch(sheet.name, top + 1, col + 1, run)
                except (RuntimeError, formualizer.ExcelEvaluationError) as error:
                    raise Failure(f"{sheet.place(top, col)}{' or below' * (len(run) > 1)}: {error}") from None

    def _template(self, sheet: Sheet, text: str, careful: bool) -> tuple[str, str]:
        slots, sheets = count(_SLOT), self._book.sheets
        slotted = _ROW.sub(lambda found: f"{found[1]}{next(slots)}", text)
        number = [each.name for each in sheets].index(sheet.name)
        rewritten = Rewriter(slotted, number, self._single, careful, self._height)
        if rewritten.columns is None or any(_ROW.search(name or "") for name, _ in rewritten.columns):
            self._read = None
        elif self._read is not None:
            self._read |= {((name or sheet.name).lower(), col) for name, col in rewritten.columns}
        doubt = rewritten.doubt
        if _HIDDEN_ROWS_MATTER.search(text) and any(row.hidden for each in sheets for row in each.row_lines.values()):
            doubt = "it may leave out hidden rows"
        escaped = rewritten.text.replace("{", "{{").replace("}", "}}")
        return "=" + _ROW.sub(lambda found: f"{found[1]}{{{int(found[2]) - _SLOT}}}", escaped), doubt

    def _mind_dates(self, sheet: Sheet) -> None:
        book, dateless = self._book, set[str]()
        for (row, col), formula in sheet.formulas.items():
            if (shape := formula.text.replace(str(row + 1), "#")) in dateless:  # It is filled down a column.
                continue
            root = formualizer.parse(f"={formula.text}")
            if code := dates.format_of(root, book, sheet):
                sheet.styles[col][row] = book.style_id({"numFmt": code} | book.styles[sheet.style(row, col)])
            if dates.is_cut_up(root, book, sheet):
                self._slices_of_dates[sheet.name, row, col] = (
                    "LEFT, MID or RIGHT reads a date in %s, and a date is a number such as 46418. Use YEAR or TEXT."
                )
            elif not code and row > 100:
                dateless.add(shape)

    def update(self, sheet: Sheet, area: Area) -> None:
        for row, col in sheet.filled(area):
            self._engine.set_value(sheet.name, row + 1, col + 1, sheet.get(row, col))

    def compute(self) -> None:
        """Puts the results into the sheets."""
        while True:
            failed = self._evaluate()
            refused = {
                (sheet.name, *cell)
                for sheet in self._book.sheets
                for cell, formula in (sheet.formulas.items() if "Value" in failed.values() else ())
                if any(failed.get((sheet.name, *each)) == "Value" for each in cells_in(formula.spill or cell * 2))
            }
            again = (refused | self._near_misses()) - self._careful
            if not again:
                break
            self._careful |= again
            for sheet in self._book.sheets:
                self._enter(sheet, [cell for cell in sheet.formulas if (sheet.name, *cell) in again], careful=True)
        uncomputed = {cell: f"{why}; Excel computes it" for cell, why in self._callbacks.doubts.items()}
        for cell, kind in failed.items():
            if kind not in _ERRORS:
                uncomputed.setdefault(cell, _UNCOMPUTED.get(kind, "this use is not supported here"))
        self._blank(uncomputed)
        errors = {cell: "{} in %s: {}.".format(*_ERRORS[kind]) for cell, kind in failed.items() if kind in _ERRORS}
        blanks = {cell: f"No value is stored for %s: {why}." for cell, why in uncomputed.items()}
        places = defaultdict(list)
        for cell, text in chain(self._slices_of_dates.items(), (errors | blanks).items()):
            places[text].append(f"{cell[0]}!{xl_rowcol_to_cell(*cell[1:])}")
        self.findings = [text.replace("%s", listed(cells), 1) for text, cells in places.items()]

    def _evaluate(self) -> dict[Cell, str]:
        """Gives the kind of each error."""
        self._engine.evaluate_all()
        failed = {}
        for sheet in self._book.sheets:
            for (row, col), formula in sheet.formulas.items():
                if self._read is None:
                    for cell in cells_in(formula.spill) if formula.spill else ():  # It may now spill less far.
                        sheet.put(*cell, None, sheet.style(*cell))
                    spill = self._engine.inspect_cell(_address(sheet.name, row, col), include_values=False).cell.spill
                    if spill and spill.extent:
                        formula.spill = (row, col, *_cell(spill.extent)[1:])
                for down, across in cells_in(formula.spill) if formula.spill else [(row, col)]:
                    value: Any = self._engine.get_value(sheet.name, down + 1, across + 1)
                    if isinstance(value, dict):
                        kind = failed[sheet.name, down, across] = value.get("kind", "")
                        value = Unusable(_ERRORS[kind][0] if kind in _ERRORS else "")
                    if formula.spill:
                        sheet.put(down, across, _tidy(value), sheet.style(down, across) or sheet.style(row, col))
                    else:
                        sheet.values[col][row] = _tidy(value)
        return failed

    def _near_misses(self) -> set[Cell]:
        """Formulas with a criterion that some cell meets only to 15 digits, or as text that spells its number."""
        if not (criteria := self._callbacks.criteria):
            return set()
        columns = [column for sheet in self._book.sheets for column in sheet.values.values()]
        values = {value for column in columns for value in column.values()}
        alike = Counter(map(digits, values))
        found = {
            cell
            for wanted, cells in criteria.items()
            if (wanted in values if isinstance(wanted, str) else alike[digits(wanted)] > (wanted in values))
            for cell in cells
        }
        if len(found) * max(map(len, columns)) <= MAX_REREAD:
            return found
        self._callbacks.doubts |= dict.fromkeys(found, "too many criteria would need every cell rounded or converted")
        return set()

    def _blank(self, uncomputed: dict[Cell, str]) -> None:
        """Also what depends on those cells: IFERROR or COUNT would make a false number of them."""
        for sheet in self._book.sheets if uncomputed else ():
            for cell, each in sheet.formulas.items():
                if re.search(r"\b(INDIRECT|OFFSET)\(", each.text):
                    uncomputed.setdefault((sheet.name, *cell), "it may read a formula that could not be computed")
        waiting = list(uncomputed)
        for name, row, col in waiting:
            if len(waiting) > MAX_TRACED:
                why = f"they may depend on the more than {MAX_TRACED} formulas that could not be computed"
                for sheet in self._book.sheets:
                    for cell, each in sheet.formulas.items():
                        for place in cells_in(each.spill or cell * 2):
                            uncomputed.setdefault((sheet.name, *place), why)
                break
            sheet = self._book.sheet(name)
            report = self._engine.dependents(_address(name, row, col), max_results=1 << 24, max_work=1 << 30)
            following = [_cell(dependent.cell) for dependent in report.dependents]
            if (formula := sheet.formulas.get((row, col))) and formula.spill:
                following += [(name, *cell) for cell in cells_in(formula.spill)]
            for other in following:
                if other not in uncomputed:
                    uncomputed[other] = uncomputed[name, row, col]
                    waiting.append(other)
        for name, row, col in uncomputed:
            self._book.sheet(name).values[col][row] = Unusable()


def _empty_engine(book: Book) -> formualizer.Workbook:
    """The engine takes defined names only from a file."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as outline:
        for sheet in book.sheets:
            outline.add_worksheet(sheet.name)
        book.define_names(outline)
    settings = formualizer.EvaluationConfig()
    settings.enable_parallel = False
    config = formualizer.WorkbookConfig(eval_config=settings, enable_changelog=False)
    engine = formualizer.Workbook.from_bytes(file.getvalue(), config=config)
    engine.set_temporal_egress("serial")
    engine.set_deterministic_clock(book.now)
    return engine


def _shape(formula: str) -> tuple[str, list[str]]:
    """The formula without the numbers of its rows, and those."""
    parts = _ROW.split(formula)
    rows = parts[2::3]
    del parts[2::3]
    return "\0".join(parts), rows


def _top_left_first(found: re.Match[str]) -> str:
    """Excel takes a range's corners in any order, and the engine does not."""
    if not found[1]:
        return found[0]
    cols = sorted((found[1].upper(), found[3].upper()), key=lambda letters: (len(letters), letters))
    rows = sorted((int(found[2]), int(found[4])))
    return found[0] if (cols[0], rows[0]) == (found[1], int(found[2])) else f"{cols[0]}{rows[0]}:{cols[1]}{rows[1]}"


def _runs(column: dict[int, Any]) -> Iterator[tuple[int, list[list[Any]]]]:
    """The first row and the cells of each unbroken stretch."""
    for top in [row for row in column if row - 1 not in column]:
        yield top, [[column[row]] for row in takewhile(column.__contains__, count(top))]


def _tidy(value: Value) -> Value:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value


def _address(sheet: str, row: int, col: int) -> str:
    return f"{quote_sheetname(sheet)}!{xl_rowcol_to_cell(row, col)}"


def _cell(address: str) -> Cell:
    """The last cell of a range."""
    sheet, _, cells = address.rpartition("!")
    row, col = xl_cell_to_rowcol(cells.rpartition(":")[2])
    return sheet[1:-1].replace("''", "'") if sheet.startswith("'") else sheet, row, col
