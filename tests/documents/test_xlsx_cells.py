"""The fast cell writer gives the files that XlsxWriter's own would."""

import hashlib
import inspect
import io
import random
import re
import zipfile

import pytest
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.sharedstrings import SharedStringTable
from xlsxwriter.worksheet import Worksheet

from wardian.documents.xlsx import render
from wardian.documents.xlsx.book import Unusable, cells_in

VALUES = [
    *("a", "", " lead", "trail ", "a\nb", "\t", "a\rb", "\0\x01\x1f\ufffe\uffff", "_x000D_", "_x005F_x0041_", "é😀"),
    *("<r>&\"'</r>", "=1+1", "{=A1}", "http://a.example/", "mailto:a@a.example", "#N/A", "007", "NaN", "x" * 32_767),
    *(0, -0.0, 1, -7, 0.1 + 0.2, 1e-300, 1.5e300, 2**53, 46053, 46053.57, True, False, None, None),
]
FORMULAS = ["1+1", '"a"&CHAR(1)', '""', "1/0", "1>0", "BESSELJ(1,1)", "1E308*10", '{1,"a";TRUE,2}', "1/{0;1}"]
FORMULAS += ['{"_x0041_","b"}&CHAR(1)']
STYLES = [{}, {"bold": True}, {"numFmt": "yyyy-mm-dd"}, {"fill": "FFEEDD", "align": "center"}, {"locked": False}]
COLOURS = dict.fromkeys(["fg", "accent1", "accent2", "accent3", "accent4", "subtle"], "333333")
THEME = COLOURS | {"bg": "FFFFFF", "titleFont": "Arial", "bodyFont": "Arial", "isDark": False}


class Ordinary(Worksheet):
    """Only XlsxWriter's public methods."""

    def fill(self, sheet, formats, general, _):
        spilled = {cell for each in sheet.formulas.values() if each.spill for cell in cells_in(each.spill)}
        for (row, col), formula in sheet.formulas.items():
            value, look = sheet.get(row, col), formats[sheet.style(row, col)]
            if not formula.spill:
                self.write_formula(row, col, f"={formula.text}", look, value)
            else:
                self.write_dynamic_array_formula(*formula.spill, f"={formula.text}", look, value)
        for col, values in sheet.values.items():
            for row, value in values.items():
                look = formats[sheet.style(row, col)] or (general if (row, col) in spilled else None)
                if (row, col) in sheet.formulas:
                    continue
                if value is None or (isinstance(value, Unusable) and not value):
                    self.write_blank(row, col, None, look)
                else:
                    writers = {Unusable: self.write_error, str: self.write_string, bool: self.write_boolean}
                    writers.get(type(value), self.write_number)(row, col, value, look)


def describe(seed):
    pick, stretches, features = random.Random(seed), [], []
    for col in pick.sample([*range(8), 26, 702], 6):
        for top in (pick.randrange(4), pick.randrange(14, 30)):
            values = pick.choices(VALUES, k=pick.randrange(1, 10))
            formulas = {top + at: pick.choice(FORMULAS) for at in range(len(values)) if pick.random() < 0.15}
            values = [None if row in formulas else value for row, value in enumerate(values, top)]
            styles = pick.choices(range(len(STYLES)), k=len(values))
            stretches.append({"col": col, "top": top, "values": values, "styles": styles, "formulas": formulas})
    for row in pick.sample(range(0, 45, 3), 3):
        col = pick.randrange(8)
        features.append(("mergeCells", {"area": [row, col, row + pick.randrange(2), col + 1]}))
    for each in pick.sample(stretches, 2):
        features.append(("addHyperlink", {"area": [each["top"], each["col"]] * 2, "url": "https://a.example/"}))
    series = [{"name": "Data!A1", "values": [1], "kind": "bar"}]
    ranges = [{"area": [0, col, 20, col]} for col in (0, 1)]
    features.append(("addChart", {"chart": {"categories": [], "series": series, "title": "Data!B1"}, "ranges": ranges}))
    rows = {row: {"size": 30, "level": 1} for row in pick.sample(range(60), 3)}
    source = [
        {"col": col, "top": 0, "values": values, "styles": [1, 0, 0], "formulas": {}}
        for col, values in enumerate([["Kind", "a", None], ["Sum", 1, 2.5]])
    ]
    pivot = {"sourceSheet": "Source", "targetSheet": "Pivot", "sourceRange": [0, 0, 2, 1], "rows": ["Kind"]}
    return {
        "sheets": [
            {"name": "Data", "stretches": stretches, "features": features, "rowLines": rows},
            {"name": "Source", "stretches": source},
            {"name": "Pivot"},
            {"name": "Empty", "rowLines": rows if seed % 2 else {}},
        ],
        "styles": list(STYLES),
        "names": [],
        "pivots": [pivot | {"values": [{"field": "Sum"}]}],
        "theme": THEME,
        "now": "2027-01-31T00:00:00Z",
    }


def parts(description):
    """With each cell's text spelt out, since its number follows the order of writing."""
    with zipfile.ZipFile(io.BytesIO(render.build(description)["bytes"])) as file:
        found = {name: file.read(name).decode() for name in file.namelist()}
    texts = re.findall("<si>(.*?)</si>", found.pop("xl/sharedStrings.xml"), re.S)
    for name, xml in found.items():
        xml = re.sub(r' spans="\d+:\d+"', "", xml)  # An optional hint.
        xml = re.sub(r'<row r="\d+"/>', "", re.sub(r"(<row [^>]*)></row>", r"\1/>", xml))
        found[name] = re.sub(r't="s"><v>(\d+)', lambda cell: f't="s"><v>{texts[int(cell[1])]}', xml).split("<row")
    return found


@pytest.mark.parametrize("seed", range(8))
def test_every_kind_of_cell_is_written_as_xlsxwriter_would(seed, monkeypatch):
    add_format = Workbook.add_format

    def numbered_at_once(*given):
        (look := add_format(*given))._get_xf_index()
        return look

    monkeypatch.setattr(Workbook, "add_format", numbered_at_once)
    ours = parts(describe(seed))
    monkeypatch.setattr(render, "CellWriter", Ordinary)
    assert ours == parts(describe(seed))


def test_xlsxwriter_has_not_changed_the_private_methods_that_are_replaced_or_called():
    """If this fails, read what has changed in them, make xlsx/cells.py agree, and put the new digest here."""
    names = "_write_sheet_data _write_rows _write_row _write_cell _check_dimensions _xml_number_element"
    names += " _xml_string_element _write_string _write_number _write_blank _get_pivot_table_headers"
    methods = [getattr(Worksheet, name) for name in names.split()]
    methods += [SharedStringTable._get_shared_string_index, Format._get_xf_index]
    assert hashlib.sha256("".join(map(inspect.getsource, methods)).encode()).hexdigest()[:16] == "2c258dd269bcc65a"
