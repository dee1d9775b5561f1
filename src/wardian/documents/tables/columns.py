"""Each column gets one type. Work is done on its distinct values, and whatever is ambiguous is reported together."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wardian.core.failures import Failure, suggest
from wardian.documents.tables import dates
from wardian.documents.tables.numbers import MAX_EXACT, Numbers, is_unit, respell, shape_of, shapes_of
from wardian.documents.tables.options import Cell, Options, quote

SAMPLE = 40
_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#NV", "#WERT!"}
_NEVER_TEXT = {"", "N/A", "n/a", "N/a", "<NA>", "NaN", "nan", "NaT", "null", "NULL", "NA", "\\N", *_ERRORS}
# These could be somebody's words, so they mean nothing only among numbers, dates or booleans.
_MISSING = _NEVER_TEXT | {
    *("na", "Na", "n.a.", "N.A.", "NAN", "Null", "None", "none", "NONE", "nil", "Nil", "NIL", "(null)", "(blank)"),
    *("-", "--", "---", "–", "—", ".", "..", "...", "?", "0000-00-00", "0000-00-00 00:00:00"),
}
_BOOLEANS = {spell(word): word == "true" for word in ("true", "false") for spell in (str.lower, str.upper, str.title)}
_IDENTIFIERS = re.compile(
    r"(?:^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))(?:(?:tele)?phone|tel|fax|zip|post(?:al)?[\W_]?code|plz|sku|isbn|ean|upc|ssn"
    r"|(?:account|card|mobile|part|serial)[\W_]?(?:no|number))(?:[\W_]?(?:no|number|code))?\.?$",
    re.IGNORECASE,
)
_RATE = re.compile(r"(?:[\W_](?i:per|by)[\W_]|[a-z](?:Per|By)[A-Z])")
_PRICE = re.compile(r"[$€£]?\d{1,4}[.,]\d\d?")
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z\d_-]+|\d+(?:-\d+)+|\d+(?:\.\d+){2,}")
_LOOSE_ACCENT = re.compile("[\u0300-\u036f\u1160-\u11ff\u3099\u309a]")


@dataclass
class Table:
    """`numbers` gives each row's number in the file. `totals` are the indexes there of rows left out as such."""

    names: list[str]
    columns: list[Sequence[Cell]]
    numbers: Sequence[int]
    totals: Sequence[int] = ()


def text_of(cell: Cell) -> str:
    return cell.strip() if isinstance(cell, str) else repr(cell).removesuffix(".0")


def kind_of(text: str, name: str = "") -> str:
    """Either "number", "date" or "missing"; or nothing for other text."""
    if text in _MISSING:
        return "missing"
    if len(text) > 60 or "9" not in (shape := shapes_of(respell(text))[0]):
        return ""
    if (number := shape_of(shape)) and is_unit(number.unit, name):
        return "number"
    return "date" if dates.is_date(text) else ""


class Doubt(Exception):
    """The end of a sentence that begins with the column's name."""


class Column:
    """`values` are its distinct texts that are not blank, and `stored` the numbers that the file holds as such."""

    def __init__(self, name: str, cells: Sequence[Cell], rows: Sequence[int], options: Options, quoted: bool) -> None:
        self.name, self.cells, self.rows, self.options, self.quoted = name, cells, rows, options, quoted
        if options.missing:
            self.cells = cells = ["" if text_of(cell) in options.missing else cell for cell in cells]
        self.as_text = f'{{text: ["{name}"]}}'
        # Finding the repeats costs more than it saves where there are few.
        varied = len(cells) > 5000 and len(set(cells[:2000])) > 1950
        self.distinct: list[Any] = list(cells if varied else dict.fromkeys(cells))
        self.stored: list[float] = []
        if set(map(type, self.distinct)) - {str}:
            self.stored = [cell for cell in self.distinct if not isinstance(cell, str)]
            self.distinct = [cell for cell in self.distinct if isinstance(cell, str)]
        self.texts = list(map(str.strip, self.distinct))
        self.blanks = _MISSING.intersection(self.texts)
        self.values = [text for text in self.texts if text not in self.blanks] if self.blanks else self.texts
        self.numbers: Numbers | None = None
        self.dates: dates.Dates | None = None
        self.settled: list[Any] | None = None
        self.raw = options.text if isinstance(options.text, bool) else name in options.text
        if not self.raw:
            self._examine()

    def _examine(self) -> None:
        values = self.values
        if not values:
            self.settled = [] if self.stored and not self._named_as_code() else None
            return
        if not self.stored and all(value in _BOOLEANS for value in values):
            self.settled = None if self.quoted else [_BOOLEANS[value] for value in values]
            return
        sample = values[:: len(values) // SAMPLE + 1]
        kinds = Counter(kind_of(value, self.name) for value in sample)
        if not (self.stored or kinds["number"] or kinds["date"]):
            times = any(value.count(":") > 1 or value[-1] in "mM." for value in sample)
            if times and not self.quoted and all(map(dates.clock, values)):
                self.settled = list(map(dates.clock, values))
            return
        text = "\n".join(values)
        if text.count("\n") >= len(values):
            text = "\n".join(value.replace("\n", "¶") for value in values)
        if kinds["date"] > kinds["number"]:
            self.settled = None if self.stored else dates.already_iso(values, text)
            self.dates = None if self.settled else dates.Dates(values, text)
        elif not self.quoted and not self._named_as_code():
            numbers = Numbers(self.name, text)
            version = numbers.has_mark and self.name.lower().endswith("version")
            self.numbers = None if version or (numbers.shapes and numbers.are_identifiers()) else numbers

    def _named_as_code(self) -> bool:
        """Not "cost per SKU", nor a budget's column for the phone."""
        found = _IDENTIFIERS.search(self.name)
        if not found or _RATE.search(self.name):
            return False
        bill = any(map(_PRICE.fullmatch, self.values[:SAMPLE])) or any(cell % 1 for cell in self.stored)
        return not (bill and found[0].lower().endswith("phone"))

    def convert(self, marks: set[str], orders: set[str]) -> Sequence[Any]:
        """`marks` and `orders` are what the file as a whole leaves possible."""
        values = self.settled
        if self.numbers:
            values = self._numbers(self.numbers, marks)
        elif self.dates:
            values = self._dates(self.dates, orders)
        if values is None:
            return self._text()
        stored: list[Any] = self.stored
        if (self.numbers or stored) and (days := dates.from_numbers(self.name, values + stored)):
            values, stored = days[: len(values)], days[len(values) :]
        if self.blanks:
            each = iter(values)
            values = [None if text in self.blanks else next(each) for text in self.texts]
        return self._spread(values, stored)

    def _spread(self, values: list[Any], stored: list[Any]) -> Sequence[Any]:
        if len(values) == len(self.cells):
            return values
        if values == self.distinct and stored is self.stored:
            return self.cells
        meaning = dict(zip(self.distinct, values, strict=True))
        meaning.update(zip(self.stored, stored, strict=True))
        return list(map(meaning.__getitem__, self.cells))

    def _text(self) -> Sequence[Any]:
        texts: list[Any] = self.distinct if self.raw or self.quoted else self.texts
        blanks = {""}
        if not (self.raw or self.quoted):
            blanks |= _NEVER_TEXT - self._words_in_earnest()
            joined = "\n".join(texts)
            if not joined.isascii() and _LOOSE_ACCENT.search(joined):
                texts = [unicodedata.normalize("NFC", text) for text in texts]
            if '="' in joined:  # How exports keep a spreadsheet from dropping leading zeros.
                texts = [text[2:-1] if re.fullmatch(r'="[^"]*"', text) else text for text in texts]
            if "\r" in joined:
                texts = [text.replace("\r\n", "\n") for text in texts]
        if not blanks.isdisjoint(texts):
            texts = [None if text in blanks else text for text in texts]
        return self._spread(texts, list(map(text_of, self.stored)) or self.stored)

    def _words_in_earnest(self) -> set[str]:
        """NA is Namibia or North America among codes, and NULL is a surname among names in capitals."""
        capitals = [value for value in self.values[:SAMPLE] if value.isalpha() and value.isupper()]
        mostly = len(capitals) * 2 > len(self.values[:SAMPLE])
        if mostly and "name" in self.name.lower():
            return {"NA", "NULL"}
        codes = mostly and any(1 < len(value) < 6 for value in capitals)
        places = re.search("region|continent" if self.values else "region|continent|country|iso", self.name.lower())
        return {"NA"} if codes or places else set()

    def _where(self, text: str) -> str:
        at = next(at for at, cell in enumerate(self.cells) if text_of(cell) == text)
        return f"{quote(text)} in row {self.rows[at]}"

    def _strays(self, odd: list[str], kind: str) -> None:
        """A few cells of another type are a fault to report. More than a few make it a column of text."""
        counts = Counter(map(text_of, self.cells))
        strays = sum(counts[text] for text in set(odd))
        others = len(self.cells) - strays - sum(counts[text] for text in self.blanks)
        if others >= strays * 4 or (others >= 2 and len(set(odd)) == 1 and others > strays):
            shown = ", ".join(map(quote, list(dict.fromkeys(odd))[:8]))
            more = f" and {strays - 1:,} more" if strays > 1 else ""
            raise Doubt(
                f"holds {kind}, but for {self._where(odd[0])}{more}. Pass {{missing: [{shown}]}} to read "
                f"such cells as null, or {self.as_text} to keep the column as text"
            )

    def _numbers(self, numbers: Numbers, marks: set[str]) -> list[Any] | None:
        def having(shapes: Collection[str]) -> list[str]:
            return [value for value, shape in zip(self.values, shapes_of(numbers.text), strict=True) if shape in shapes]

        if numbers.odd:
            odd = having(numbers.odd)
            if numbers.has_mark or any(cell % 1 for cell in self.stored) or not all(map(_CODE.fullmatch, odd)):
                self._strays(odd, "numbers")
            return None
        units = numbers.units if "%" in numbers.units else numbers.units - {""}
        if len(units) > 1:
            one, other = (
                having({s for s in numbers.shapes if numbers.shapes[s].unit == u})[0] for u in sorted(units)[:2]
            )
            raise Doubt(f"mixes units: {self._where(one)} and {self._where(other)}. Pass {self.as_text} and convert it")
        possible = numbers.marks & {self.options.decimal} or numbers.marks
        if not possible:
            mark = self.options.decimal or "."
            stray = having({shape for shape, each in numbers.shapes.items() if mark not in each.marks})[0]
            raise Doubt(f"has {self._where(stray)}, and so mixes decimal marks. Pass {self.as_text} and convert it")
        if len(possible) > 1 and numbers.has_mark:
            point = "." in numbers.text.replace("kr.", "") and not numbers.may_have_thousands_points()
            possible = {"."} if point and not marks else marks
            if len(possible) != 1:
                doubtful = having({shape for shape, each in numbers.shapes.items() if each.has_mark})[0]
                raise Doubt(
                    f"has {self._where(doubtful)}, which could hold thousands or decimals. Give the decimal mark: "
                    '{decimal: "."} or {decimal: ","}'
                )
        values = numbers.values(max(possible))
        return values if values and max(map(abs, self.stored), default=0) <= MAX_EXACT else None

    def _dates(self, found: dates.Dates, orders: set[str]) -> list[Any] | None:
        if found.odd or self.stored:
            odd = [value for value in self.values if value in found.odd] + list(map(text_of, self.stored))
            if not self.quoted:
                self._strays(odd, "dates")
            return None
        asked = self.options.date_order
        possible = found.orders & {asked} if asked else found.likely & orders or found.likely
        if not possible:
            order = asked or "dmy"
            stray = next(value for value in self.values if order not in dates.readings(dates.split(value)[0]))
            raise Doubt(f"has {self._where(stray)}, which does not fit the date order {order}. Pass {self.as_text}")
        if day := found.doubtful(possible):
            choices = " or ".join(f'{{dateOrder: "{order}"}}' for order in sorted(possible))
            value = next(value for value in self.values if value.startswith(day))
            raise Doubt(f"has {self._where(value)}, whose day and month are unclear. Pass {choices}")
        if day := found.without_century(min(possible)):
            value = next(value for value in self.values if value.startswith(day))
            raise Doubt(f"has {self._where(value)}, whose century is unclear. Pass {self.as_text} and convert it")
        return found.values(min(possible))


def convert(table: Table, options: Options, delimiter: str = "", quoted: Collection[str] = ()) -> list[Sequence[Any]]:
    """The columns named in `quoted` were typed as text by their file, so they can only become dates."""
    for name in () if isinstance(options.text, bool) or not table.names else options.text:
        if name not in table.names:
            raise Failure(f'It has no column "{name}". {suggest(name, table.names)}')
    columns = [
        Column(name, cells, table.numbers, options, name in quoted)
        for name, cells in zip(table.names, table.columns, strict=True)
    ]
    # One column that is clear settles those that are not. Semicolons suggest decimal commas, without proving them.
    marks = {
        mark
        for c in columns
        if c.numbers and not c.numbers.odd and len(c.numbers.marks) == 1
        for mark in c.numbers.marks
    }
    marks = marks or ({".", ","} if delimiter == ";" else set())
    orders = {
        order for c in columns if c.dates and not c.dates.odd and len(c.dates.likely) == 1 for order in c.dates.likely
    }

    converted, doubts = [], []
    for column in columns:
        try:
            converted.append(column.convert(marks, orders))
        except Doubt as doubt:
            doubts.append(f'Column "{column.name}" {doubt}.')
    if doubts:
        more = [f"{len(doubts) - 5} more columns are in doubt; {{text: true}} keeps all as text."] * (len(doubts) > 5)
        raise Failure("\n".join(doubts[:5] + more))
    return converted
