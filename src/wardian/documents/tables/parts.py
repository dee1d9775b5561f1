"""What calamine does not tell of an XLSX sheet, read from its XML."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from wardian.documents.tables.numbers import MONEY

_NO_VALUE = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_REFERENCE = re.compile(rb' r="([A-Z]+)(\d+)"')


def sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    try:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
        sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
        link = next(value for key, value in sheet.attrib.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        return archive.read(posixpath.normpath(posixpath.join("/xl", target))[1:])
    except (KeyError, StopIteration):
        return b""


def uncalculated(xml: bytes) -> Iterator[tuple[str, int]]:
    """The name and row index of each formula that was saved without a value, as scripts save them."""
    for found in _NO_VALUE.finditer(xml):
        tag = xml[xml.rfind(b"<c", 0, found.start()) : found.start()].partition(b">")[0]
        if b't="str"' not in tag:  # That is a formula whose value is the empty string.
            cell = _REFERENCE.search(tag)
            yield ((cell[1] + cell[2]).decode(), int(cell[2]) - 1) if cell else ("a cell", -1)


def currency_styles(archive: zipfile.ZipFile) -> dict[bytes, str]:
    """The sign that each style shows beside a number. Built-in formats name none: theirs is the reader's own."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    signs = {each.get("numFmtId"): _sign(each.get("formatCode", "")) for each in styles.iterfind("{*}numFmts/*")}
    used = (signs.get(each.get("numFmtId")) for each in styles.iterfind("{*}cellXfs/*"))
    return {b"%d" % index: sign for index, sign in enumerate(used) if sign}


def _sign(code: str) -> str:
    """[$£-809] is a pound sign, [$-809] only a language, and _€ a space as wide as a euro sign."""
    shown = re.sub(r'\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|["\\]', r"\1", code.partition(";")[0])
    return found[0] if (found := re.search(MONEY, shown)) else ""


def currencies(xml: bytes, styles: dict[bytes, str]) -> dict[int, dict[int, str]]:
    """The sign of each cell that has one of these styles, by column and row index."""
    found: dict[bytes, dict[int, str]] = {}
    cells = rb'<(?:\w+:)?c (?=[^>]*?\bs="(%b)")[^>]*?\br="([A-Z]+)(\d+)"' % b"|".join(styles)
    for style, letters, number in re.findall(cells, xml):
        found.setdefault(letters, {})[int(number) - 1] = styles[style]
    return {_index(letters): signs for letters, signs in found.items()}


def _index(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1
