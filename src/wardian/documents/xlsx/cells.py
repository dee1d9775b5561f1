"""Writes a sheet's cells. XlsxWriter would first copy each into an object, for most of a large workbook's time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from xlsxwriter.utility import xl_col_to_name  # type: ignore[import-untyped]
from xlsxwriter.worksheet import Worksheet  # type: ignore[import-untyped]

from wardian.documents.xlsx.book import Area, Sheet, Unusable, cells_in


class CellWriter(Worksheet):  # type: ignore[misc]
    """Plain values go from the sheet straight into the file. Whatever is in XlsxWriter's `table` goes its usual way."""

    def fill(self, sheet: Sheet, formats: list[Any], general: Any, read_back: Iterable[Area]) -> None:
        """XlsxWriter looks up the cells of `read_back` in its table. Charts are given their own data."""
        self._sheet, self._formats = sheet, formats
        taken = [(row, col) for row, cells in self.table.items() for col in cells]  # By merges and links.
        for cell in (*taken, *(cell for area in read_back for cell in cells_in(area))):
            if cell[0] in sheet.values.get(cell[1], ()):
                self._write_value(*cell, formats[sheet.style(*cell)])
            else:
                sheet.put(*cell, None, 0)
        for (row, col), formula in sheet.formulas.items():
            value, look = sheet.values[col][row], formats[sheet.styles[col].get(row, 0)]
            if not formula.spill:
                self.write_formula(row, col, f"={formula.text}", look, value)
                continue
            self.write_dynamic_array_formula(*formula.spill, f"={formula.text}", look, value)
            for cell in list(cells_in(formula.spill))[1:]:  # It has just filled them with zeros.
                self._write_value(*cell, formats[sheet.style(*cell)] or general)
        self._strings: dict[str, int] = {}
        for col, values in sheet.values.items():
            self._check_dimensions(min(values), col)
            self._check_dimensions(max(values), col)
            for text in (value for value in values.values() if type(value) is str):
                self._strings[text] = self.str_table._get_shared_string_index(text)

    def _write_value(self, row: int, col: int, look: Any) -> None:
        """Never with `write`, which makes formulas and links of text."""
        match value := self._sheet.get(row, col):
            case None | Unusable(""):
                self.write_blank(row, col, None, look)
            case Unusable():
                self.write_error(row, col, value, look)
            case str():
                self.write_string(row, col, value, look)
            case _:
                (self.write_boolean if isinstance(value, bool) else self.write_number)(row, col, value, look)

    def _write_rows(self) -> None:
        sheet, write, strings = self._sheet, self.fh.write, self._strings
        used = sorted({style for styles in sheet.styles.values() for style in styles.values() if self._formats[style]})
        looks = defaultdict(str, {style: f' s="{self._formats[style]._get_xf_index()}"' for style in used})
        rows: defaultdict[int, list[Any]] = defaultdict(list, {row: [] for row in self.row_info})
        for col in sorted(sheet.values):
            column = col, f'<c r="{xl_col_to_name(col)}', sheet.values[col], sheet.styles[col]
            for row in sheet.values[col]:
                rows[row].append(column)
        for row in sorted(rows):
            self._write_row(row, None, self.row_info.get(row))
            theirs, number, cells = self.table.get(row, ()), f'{row + 1}"', list[str]()
            for col, start, values, styles in rows[row]:
                kind, look = type(value := values[row]), looks[styles.get(row, 0)]
                if col in theirs:
                    write("".join(cells))
                    cells.clear()
                    self._write_cell(row, col, theirs[col])
                elif kind is str:
                    cells.append(f'{start}{number}{look} t="s"><v>{strings[value]}</v></c>')
                elif kind is int or kind is float:
                    cells.append(f"{start}{number}{look}><v>{value:.16G}</v></c>")
                elif kind is bool:
                    cells.append(f'{start}{number}{look} t="b"><v>{value:d}</v></c>')
                elif look:
                    cells.append(f"{start}{number}{look}/>")
            write("".join(cells) + "</row>")
