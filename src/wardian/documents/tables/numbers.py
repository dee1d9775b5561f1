"""A column of text as numbers.

Every digit is replaced by a 9, which leaves a few shapes. Those are examined, and the column is converted whole.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache

MAX_EXACT = 2**53
SHAPES = bytes.maketrans(b"012345678", b"9" * 9)
_SPELLINGS = str.maketrans("−–\xa0\u202f\u2009’０１２３４５６７８９．，％￥", "--   '0123456789.,%¥")
_CODES = "USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|ZAR|KRW|RUB|TRY|SGD|HKD"
MONEY = rf"(?:US|CA?|AU?|NZ|HK|S|R|MX)?\$|[€£¥₹₩₽₺₪฿₫₴₦₱]|{_CODES}|zł|Kč|kr\.?|Ft|円|元"
_MONEY = f"{MONEY}|%"
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+] ?)?(?:(?P<before>{_MONEY}) ?)?(?P<inner>[-+(])?"
    r"(?P<digits>[9.,][9.,' ]{0,40}(?<=9)|9{1,40}\.?)(?P<power>[eE][-+]?9{1,3})?"
    rf"(?P<close>\))?(?: ?(?P<after>{_MONEY}|[^\W\d]{{1,4}}))?(?P<end>[-)])?"
)
# For each decimal mark: whole digits, bare or in groups of three (or, in India, of two), then a fraction.
_DIGITS = {
    ".": re.compile(r"(?:9*|9{1,3}([, '])999(?:(?:\1)999)*|9{1,2}(?:,99)+,999)(?:\.9*)?"),
    ",": re.compile(r"(?:9*|9{1,3}([. '])999(?:(?:\1)999)*)(?:,9+)?"),
}
_PADDED = re.compile(r"\n[^\d.,\n]*0 ?\d")
_IDENTIFIER = re.compile(r"\+9[9 ]{7,}|9{1,3}(\.9{1,3}){3}")
_BARE_POWER = re.compile(r"9+[eE]9+")


@dataclass(frozen=True)
class Shape:
    """`marks` are the decimal marks under which it is a number."""

    marks: frozenset[str]
    unit: str
    has_mark: bool


@lru_cache(4096)
def shape_of(shape: str) -> Shape | None:
    found = _NUMBER.fullmatch(shape)
    if not found or (found["before"] and found["after"]):
        return None
    signs = sum(bool(found[part]) for part in ("open", "sign", "inner")) + (found["end"] == "-")
    if signs > 1 or shape.count("(") != shape.count(")"):
        return None
    marks = frozenset(mark for mark, digits in _DIGITS.items() if digits.fullmatch(found["digits"]))
    has_mark = "." in found["digits"] or "," in found["digits"]
    return Shape(marks, found["before"] or found["after"] or "", has_mark) if marks else None


def shapes_of(text: str) -> list[str]:
    return text.encode().translate(SHAPES).decode().split("\n")


def respell(text: str) -> str:
    """Typographic and full-width characters as plain ones."""
    if not text.isascii():
        for code, plain in _SPELLINGS.items():  # On a long text this is many times faster than `translate`.
            text = text.replace(chr(code), chr(plain))
    return text


def is_unit(unit: str, name: str = "") -> bool:
    """A unit can be dropped if it is money, or if the column's name still gives it."""
    return not unit or bool(re.fullmatch(_MONEY, unit)) or unit.lower() in re.split(r"[\W_]+", name.lower())[1:]


@dataclass
class Numbers:
    """`text` holds a column's distinct values, one a line. `odd` are the shapes that are not numbers."""

    name: str
    text: str
    shapes: dict[str, Shape] = field(default_factory=dict)
    odd: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.text = respell(self.text)
        for shape in set(shapes_of(self.text)):
            found = shape_of(shape)
            if found and is_unit(found.unit, self.name):
                self.shapes[shape] = found
            else:
                self.odd.add(shape)
        self.units = {shape.unit for shape in self.shapes.values()}
        self.marks = {".", ","}.intersection(*(shape.marks for shape in self.shapes.values()))
        self.has_mark = any(shape.has_mark for shape in self.shapes.values())
        if len(self.marks) == 2 and self.has_mark:
            # No group of thousands follows a zero.
            self.marks = set(re.findall(r"\n[^\d\n]*0([.,])", "\n" + self.text)[:1]) or self.marks

    def are_identifiers(self) -> bool:
        """Digits that a number would spoil: 007, +4722334455, 555 123 456, 1E5, 10.100.100.100."""
        shapes = self.shapes.keys()
        bare = sum(bool(_BARE_POWER.fullmatch(shape)) for shape in shapes)
        plain = not self.has_mark and self.units == {""}
        return bool(
            _PADDED.search("\n" + self.text)
            or all(map(_IDENTIFIER.fullmatch, shapes))
            or (plain and any(map(_IDENTIFIER.fullmatch, shapes)))
            or (plain and shapes == {"999 999 999"})
            or (bare and not self.has_mark and not any(re.search("[eE][-+]", shape) for shape in shapes))
        )

    def may_have_thousands_points(self) -> bool:
        """Beside whole numbers, a program would have written 12.0 or 12, not 12.000."""
        whole = any(not shape.has_mark for shape in self.shapes.values())
        return whole and bool(re.search(r"\.\d\d0\b", self.text))

    def values(self, mark: str) -> list[float] | None:
        """None if a JavaScript number cannot hold one of them."""
        text, used = self.text, "".join(self.shapes)
        for unit in self.units - {""}:
            text = text.replace(unit, "")
        for character in " ')" + ("," if mark == "." else "."):
            if character in used:
                text = text.replace(character, "")
        text = text.replace("(", "-").replace(",", ".")
        if any(shape.endswith("-") for shape in self.shapes):
            text = re.sub(r"(?m)^(.*)-$", r"-\1", text)
        cells = text.split("\n")
        if "%" in self.units and not re.search(r"%|pct|percent", self.name, re.IGNORECASE):
            return [float(f"{float(cell) / 100:.15g}") for cell in cells]
        if mark not in used and "e" not in used.lower():
            values: list[float] = list(map(int, cells))
            return values if max(max(values), -min(values)) <= MAX_EXACT else None
        values = list(map(float, cells))
        if (largest := max(max(values), -min(values))) >= MAX_EXACT:
            return None if largest == float("inf") or re.search(r"(?m)^[-+]?\d{16}[\d.]*$", text) else values
        return values
