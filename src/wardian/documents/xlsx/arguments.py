"""Reads arguments as an English Excel does, for the engine, which calls back here. functions.py explains the letters.

Left alone, the engine compares and prints numbers to 17 digits, changes the case of ASCII only, often refuses "2" for
a number, and uses just the first cell where a function of single values is given a range.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import Any

import formualizer
import msgspec
from xlsxwriter.utility import xl_range_abs, xl_rowcol_to_cell  # type: ignore[import-untyped]

from wardian.documents.xlsx.functions import WHOLE, kinds

Cell = tuple[str, int, int]

VALUE_ERROR, NOT_FOUND = ({"type": "Error", "kind": kind} for kind in ("Value", "Na"))
_AMOUNT = re.compile(
    r" *(?:([-+])|(\())?\$?((?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))\.?\d*(?:e[-+]?\d+)?)(%?)(?(2)\)) *", re.I
)
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MAY_BE_NUMBER = re.compile(rf"(?=.*\d)(?:[\d\s,./:%$€£¥()+-]|(?:{_MONTHS})[a-z]*|[ap]m\b)++", re.I)
_CRITERION = re.compile(r"(<>|[<>]?=?)(.*)", re.S)
_QUOTED = re.compile(r'"[^"]*"|\\.')
_SECTION = r"(?:\[(?:red|blue|green)\])?[-+($€£ ]*(?:[#0][#0,]*(?:\.[#0]*)?,*)?[%)x€ ]*"
_FORMAT = re.compile(rf"{_SECTION}(?:;{_SECTION}){{0,2}}|(?:[ymdhs ,./:-]|\[h\]|am/pm|(?<=s\.)0+)+|general|@", re.I)


class DoubtError(Exception):
    """Says why Excel's answer is not known."""


def digits(value: Any) -> Any:
    return float(f"{value:.15g}") if type(value) is float else value


@lru_cache(maxsize=1 << 16)
def _read(text: str) -> float | None:
    """The number, date or time that text spells."""
    if amount := _AMOUNT.fullmatch(text):
        sign, bracket, figure, percent = amount.groups()
        return float(figure.replace(",", "")) / (100 if percent else 1) * (-1 if bracket or sign == "-" else 1)
    found = _each(msgspec.json.encode(["VALUE", text])) if _MAY_BE_NUMBER.fullmatch(text) else None
    return found if isinstance(found, float) else None


def _number(value: Any) -> Any:
    if not isinstance(value, str):
        return float(value or 0)
    if (number := _read(value)) is None and _MAY_BE_NUMBER.fullmatch(value):
        raise DoubtError("it takes text for a number or a date, which Excel may read by its own settings")
    return VALUE_ERROR if number is None else number


def _then(change: Callable[[float], Any]) -> Callable[[Any], Any]:
    return lambda value: number if (number := _number(value)) is VALUE_ERROR else change(number)


def _positive(number: float) -> float:
    if number <= 0:
        raise DoubtError("an argument is zero or negative, which is not supported here")
    return number


def _text(value: Any) -> str:
    if value is None or isinstance(value, str | bool):
        return str(value).upper() if isinstance(value, bool) else value or ""
    if len(text := f"{Decimal(f'{value + 0:.15g}'):f}") > 20:
        raise DoubtError("it makes text of a very large or small number")
    return text


def _format(value: Any) -> str:
    if not _FORMAT.fullmatch(_QUOTED.sub("", code := _text(value))):
        raise DoubtError(f"the number format {code} is unknown here")
    return code


def _figure(value: Any) -> Any:
    if isinstance(value, str | bool | dict):
        raise DoubtError("a range that needs numbers holds something else")
    return value


def _whole(value: Any) -> Any:
    if not isinstance(value, float | bool) or value % 1:
        raise DoubtError("an argument is not a whole number")
    return float(value)


def _order(value: Any) -> Any:
    """Text that sorts as in Excel: accents, hyphens and apostrophes only break ties, and signs come before digits."""
    if not isinstance(value, str) or not value:
        return digits(value)
    bare = re.sub("[\u0300-\u036f'-]", "", unicodedata.normalize("NFKD", value.casefold()))
    return re.sub(r"[^\w ]|_", r"!\g<0>", bare) + f"\1{value.lower()}"


def _first_spelling() -> Callable[[Any], Any]:
    seen: dict[str, str] = {}
    return lambda value: seen.setdefault(value.lower(), value) if isinstance(value, str) else value


def _tested(value: Any) -> Any:
    """A criterion finds equal text that spells its number, but the engine only if that is in plain digits."""
    return repr(number) if isinstance(value, str) and (number := _read(value)) is not None else digits(value)


_READERS: dict[str, Callable[[Any], Any]] = {
    "n": _number,
    "i": _then(int),
    "h": _whole,
    "d": _then(digits),
    "p": _then(_positive),
    "b": lambda value: (
        {"true": True, "false": False}.get(value.lower(), VALUE_ERROR) if type(value) is str else bool(value)
    ),
    "e": lambda value: _then(lambda _: value)(value),
    "f": _format,
    "t": _text,
    "j": _text,
    "u": lambda value: "ß".join(part.upper() for part in _text(value).split("ß")),
    "l": lambda value: _text(value).lower(),
    "w": lambda value: _text(value).title(),
    "k": lambda value: value.lower() if isinstance(value, str) else digits(value),
    "v": lambda value: value,
    "o": _order,
    "m": _tested,
    "a": _figure,
    "z": lambda value: value if type(value) is float else 0,
}


class Callbacks:
    """Each takes the place of its formula last, to note the `doubts` about it and the `criteria` that it tests for."""

    def __init__(self, engine: formualizer.Workbook, sheets: list[str]) -> None:
        self.doubts: dict[Cell, str] = {}
        self.criteria: defaultdict[float | str, set[Cell]] = defaultdict(set)
        self._sheets = sheets
        for name, function in ("AS", self._as), ("BAND", _band), ("NEAREST", _nearest), ("DOUBT", _doubt):
            engine.register_function(f"WARDIAN.{name}", self._placed(function), min_args=4)
        engine.register_function("WARDIAN.EACH", lambda *given: _each(msgspec.json.encode(given)), min_args=2)

    def _placed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*given: Any) -> Any:
            self._cell = self._sheets[int(given[-3])], int(given[-2]) - 1, int(given[-1]) - 1
            try:
                return function(*given[:-3])
            except DoubtError as doubt:
                self.doubts[self._cell] = str(doubt)
                return NOT_FOUND

        return call

    def _as(self, value: Any, kind: str) -> Any:
        """The letter is a capital if an array is expected."""
        read = _first_spelling() if kind == "Q" else _READERS.get(kind.lower(), self._criterion)
        passed = () if kind in "AhH" else dict  # An error stays, unless the engine would then pass over it.
        if not isinstance(value, list):
            return value if isinstance(value, passed) else read(value)
        if kind.islower():
            raise DoubtError("a lookup gives several cells where one is expected")
        return [[cell if isinstance(cell, passed) else read(cell) for cell in row] for row in value]

    def _criterion(self, value: Any) -> Any:
        if type(value) is float:
            self.criteria[value].add(self._cell)
        if not isinstance(value, str):
            return value
        operator, operand = _CRITERION.findall(value)[0]
        ordered = operator not in ("", "=", "<>")
        if (number := _read(operand)) is None:
            if ordered and operand:
                raise DoubtError("a criterion compares text by its order")
            return value
        self.criteria[number].add(self._cell)
        if not ordered and not operand.isdecimal():
            self.criteria[operand].add(self._cell)
        return number if operator in ("", "=") else f"{operator}{number!r}"


def _doubt(why: str) -> None:
    raise DoubtError(why)


def _band(key: Any, keys: Any, sign: float) -> Any:
    """Where an approximate lookup ends. Among unsorted keys that depends on the path of Excel's search."""
    if isinstance(key, list):
        return [[_band(each, keys, sign) for each in row] for row in key]
    if isinstance(key, dict):
        return key
    grid = keys if isinstance(keys, list) else [[keys]]
    if key is None or (len(grid) > 1 and len(grid[0]) > 1):
        raise DoubtError("an approximate lookup has an empty key, or keys in several rows and columns")
    alike = [(at, each) for at, each in enumerate(chain.from_iterable(grid), 1) if type(each) is type(key)]
    if isinstance(key, str):
        key, alike = _order(key), [(at, _order(each)) for at, each in alike]
    passed = [at for at, each in alike if (each <= key if sign > 0 else each >= key)]
    if passed and passed[-1] != alike[len(passed) - 1][0]:
        raise DoubtError("an approximate lookup has unsorted keys (for an exact match, end it with 0)")
    return passed[-1] if passed else NOT_FOUND


def _nearest(key: Any, keys: Any, sign: float) -> Any:
    """The key itself, or the next larger or smaller."""
    if type(key) is not float or not isinstance(keys, list):
        raise DoubtError("an approximate lookup is not of one number")
    found = [each for each in chain.from_iterable(keys) if type(each) is float and (each - key) * sign >= 0]
    return min(found, key=lambda each: each * sign, default=key)


@lru_cache(maxsize=16)
def _each(call: bytes) -> Any:
    """Calls a function for each cell of its arrays, in a workbook of its own, once for each distinct value."""
    name, *given = msgspec.json.decode(call)
    grids = [each if isinstance(each, list) else [[each]] for each in given]
    singles = {at: grids[at] for at, kind in enumerate(kinds(name, len(grids))) if kind not in WHOLE}
    height, width = max(map(len, singles.values())), max(len(grid[0]) for grid in singles.values())
    cases = [[[_at(grid, row, col) for grid in singles.values()] for col in range(width)] for row in range(height)]
    distinct = {repr(case): case for row in cases for case in row}
    scratch = formualizer.Workbook()
    scratch.set_temporal_egress("serial")
    scratch.add_sheet("Cases")
    scratch.set_values_batch("Cases", 1, 2, list(distinct.values()))
    wholes = {}
    for at, grid in enumerate(grids):
        if at not in singles:
            scratch.add_sheet(f"Whole_{at}")
            scratch.set_values_batch(f"Whole_{at}", 1, 1, grid)
            wholes[at] = f"Whole_{at}!{xl_range_abs(0, 0, len(grid) - 1, len(grid[0]) - 1)}"
    for row in range(len(distinct)):
        cells = wholes | {at: xl_rowcol_to_cell(row, col) for col, at in enumerate(singles, 1)}
        scratch.set_formula("Cases", row + 1, 1, f"={name}({','.join(cells[at] for at in sorted(cells))})")
    scratch.evaluate_all()
    results = {key: scratch.get_value("Cases", row, 1) for row, key in enumerate(distinct, 1)}
    found = [[results[repr(case)] for case in row] for row in cases]
    return found if height * width > 1 else found[0][0]


def _at(grid: list[list[Any]], row: int, col: int) -> Any:
    """A single row or column repeats, and past the end of a longer one there is #N/A."""
    with suppress(IndexError):
        return grid[row if len(grid) > 1 else 0][col if len(grid[0]) > 1 else 0]
    return NOT_FOUND
