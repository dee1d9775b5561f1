"""Column widths in pixels, from the content. Excel shows #### for a number that does not fit."""

import heapq
import re
import unicodedata
from collections import Counter, defaultdict
from itertools import chain
from typing import Any

from xlsxwriter.utility import xl_col_to_name, xl_pixel_width  # type: ignore[import-untyped]

from wardian.documents.xlsx.book import Book, Options, Sheet

DEFAULT, WIDEST, DIGIT, PADDING, FILTER_BUTTON = 64, 425, 7, 5, 18
_UNSHOWN = re.compile(r'\[(?!\$)[^\]]*\]|\[\$|-\w+\]|[\]"\\*]|_(?=.)')


def fit(book: Book, sheet: Sheet, findings: list[str]) -> dict[int, int]:
    crowd = Counter(chain.from_iterable(sheet.values.values()))
    merged = {area[:2] for area in sheet.merges}
    buttons = sheet.settings.get("autoFilter")
    widths = {col: _pixels(line.size) for col, line in sheet.column_lines.items() if line.size is not None}
    for col, values in sheet.values.items():
        texts: defaultdict[int, list[str]] = defaultdict(list)
        numbers: defaultdict[int, list[Any]] = defaultdict(list)
        styles = sheet.styles[col]
        for row, value in values.items():
            if value is None or (merged and (row, col) in merged):
                continue
            if not isinstance(value, str):
                numbers[styles.get(row, 0)].append(value)
            elif crowd[row] > 1 or len(sheet.values) == 1:  # A title or a note runs on over its empty neighbours.
                texts[styles.get(row, 0)].append(value)
        figures = [
            _width(_shown(number, book.styles[style].get("numFmt", "General")), book.styles[style])
            for style, group in numbers.items()
            for number in (min(group), max(group), *group[:20])
        ]
        if col in widths:
            formatted = any("numFmt" in book.styles[style] for style in numbers)
            if formatted and 0 < widths[col] < max(figures):
                findings.append(
                    f"Column {xl_col_to_name(col)} of {sheet.name} is too narrow and will show ####. "
                    f"Make it {max(figures) // DIGIT + 2} wide, or leave its width out."
                )
            continue
        words = [
            _width(text, book.styles[style])
            for style, group in texts.items()
            for text in heapq.nlargest(20, group, key=len)
        ]
        if buttons and buttons[1] <= col <= buttons[3]:
            heading = book.styles[sheet.style(buttons[0], col)] | {"indent": 0}
            words.append(_width(str(values.get(buttons[0], "")), heading) + FILTER_BUTTON)
        widths[col] = max(DEFAULT, min(WIDEST, round(max([0, *figures, *words]) * 1.08) + 2 * PADDING))
    return widths


def _pixels(characters: float) -> int:
    return round(characters * DIGIT) + PADDING if characters else 0


def _width(text: str, style: Options) -> int:
    line = max(text[:400].split("\n"), key=len)
    pixels: float = xl_pixel_width(line) + 7 * sum(unicodedata.east_asian_width(letter) in "WF" for letter in line)
    scale: float = style.get("fontSize", 11) / 11 * (1.06 if style.get("bold") else 1)
    return int(pixels * scale + 9 * style.get("indent", 0))


def _shown(number: float, code: str) -> str:
    """Text about as wide as the number in that format."""
    if isinstance(number, bool) or code == "General":
        return str(number) if isinstance(number, int) else f"{number:.10g}"
    sections = code.split(";")
    pattern = _UNSHOWN.sub("", sections[number < 0 and len(sections) > 1])
    digits = re.search(r"[#0?][#0?,]*(\.[#0?]*)?,*", pattern)
    if not digits or re.search("yy|mm|dd|ss|E[+-]", pattern):
        return re.sub("[ymdhs]", "0", re.sub("mmmm|dddd", "0" * 9, pattern))
    whole, _, decimals = digits[0].rstrip(",").partition(".")
    scaled = number * (100 if "%" in pattern else 1) / 1000 ** (len(digits[0]) - len(digits[0].rstrip(",")))
    return pattern.replace(digits[0], f"{scaled:0{whole.count('0')}{',' * (',' in whole)}.{len(decimals)}f}", 1)
