"""Workbooks, written by real handlers and read back with openpyxl."""

import io
import re
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pypdf
import pytest
from PIL import Image
from python_calamine import CalamineWorkbook

pytestmark = pytest.mark.filterwarnings("ignore:.*(extension is not supported|load_merged_cells)")

EXAMPLE = Path(__file__).parents[2] / "examples/workbook.js"
SALES = """sheet.addData([["Region", "Product", "Year", "Units"], ["West", "Fern", 2026, 1], ["east", "Palm", 2026, 2],
  ["East", "Fern", 2027, 4], ["West", "Fern", 2027, {formula: "D4*2"}], [null, "Palm", 2027, 16]]);
  const source = {sourceSheet: "Data", sourceRange: "A1:D6", targetSheet: "Pivot", targetCell: "A1"};"""


@pytest.fixture
def build(make):
    """Runs statements that have `book` and its `sheet`, called Data, and exports the book."""

    def run(statements, **options):
        code = f"""
import * as x from "ha:xlsx";
import {{ readFileBinary }} from "host:fs-read";
import {{ writeFileBinary }} from "host:fs-write";
export default function () {{
  let book = x.createWorkbook();
  const sheet = book.addSheet("Data");
  {statements};
  return x.exportToFile(book, "out.xlsx", writeFileBinary);
}}"""
        made = make(code, **options)
        made.path, made.said = made.files.get("out.xlsx"), "\n".join(made.findings)
        return made

    return run


def opened(made, sheet="Data", data_only=True):
    return openpyxl.load_workbook(made.path, data_only=data_only)[sheet]


def rows(made, sheet="Data"):
    return [list(row) for row in opened(made, sheet).values]


def part(made, name):
    return zipfile.ZipFile(made.path).read(name).decode()


def test_a_table_takes_a_number_format_for_each_column(build):
    table = 'book = x.tableToWorkbook({sheetName: "Data", data: [["A", "B"], [1, 2], [3, 3]], numFmts: %s})'
    sheet = opened(build(table % '{B: "0.0%"}'))
    assert [(cell.value, cell.number_format) for cell in sheet[3]] == [(3, "General"), (3, "0.0%")]
    assert sheet["B3"].fill.fgColor.rgb == sheet["A3"].fill.fgColor.rgb != sheet["B2"].fill.fgColor.rgb
    assert "none of A, B" in build(table % '{C: "0"}', fails=True).error


def test_text_stays_text_and_the_model_is_told_how_to_ask_for_a_formula(build):
    texts = ["=1+1", "007", "http://example.com", "{=A1}", "<r>&</r>", " a ", "_x0041_", "a\a\0b", "#N/A", "😀"]
    made = build(f"sheet.addRow(1, {texts!r})")
    assert CalamineWorkbook.from_path(made.path).get_sheet_by_index(0).to_python() == [texts]
    assert {cell.data_type for cell in opened(made)[1]} == {"s"}
    assert re.search(r"stays text in Data!A1\. .*\{formula", made.said)
    assert made.output["findings"][0] in made.said


def test_ragged_rows_and_every_kind_of_value(build):
    made = build('sheet.addData([[1.5, true, 7n, 2n ** 63n], [], [undefined, "b"], [123456789012]])')
    assert rows(made) == [[1.5, True, 7, str(2**63)], [None] * 4, [None, "b", None, None], [123456789012, *[None] * 3]]
    assert (opened(made)["A4"].number_format, made.findings) == ("0", [])


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_days_stay_on_their_day_and_times_are_local(build, monkeypatch, zone):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: zone)
    made = build("""sheet.addData([[new Date("2027-01-31"), new Date("2027-01-31T00:00Z"), new Date("1900-02-28")],
      [new Date(2027, 6, 1), new Date("2027-01-31T01:00Z"), null]])""")
    first = datetime(2027, 1, 30, 19) if zone.startswith("America") else datetime(2027, 1, 31, 9)
    assert rows(made) == [
        [datetime(2027, 1, 31), first, datetime(1900, 2, 28)],
        [datetime(2027, 7, 1), first.replace(hour=first.hour + 1), None],
    ]
    assert [cell.number_format for cell in opened(made)[1][:2]] == ["yyyy-mm-dd", "yyyy-mm-dd hh:mm"]


def test_a_table_gets_real_dates_for_a_column_of_iso_text(build, monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Tokyo")
    made = build("""book = x.tableToWorkbook({sheetName: "Data", data: [["Day", "At", "Code", "n"],
      ["2026-12-31", "2027-01-31T09:00:00", "2027-01-31", 1], [null, "2027-02-01 09:00", "2027-02-30", 2],
      ["2027-01-01", null, null, 4]]});
      book.sheets[0].setCell("E1", {formula: 'SUMIFS(D:D,A:A,">="&DATE(2027,1,1))'})""")
    assert [row[:3] for row in rows(made)[1:]] == [
        [datetime(2026, 12, 31), datetime(2027, 1, 31, 9), "2027-01-31"],
        [None, datetime(2027, 2, 1, 9), "2027-02-30"],
        [datetime(2027, 1, 1), None, None],
    ]
    assert rows(made)[0][4] == 4
    assert re.findall("dates in column (.) of Data are text", made.said) == ["C"]


def test_dates_stay_dates_on_an_axis_and_are_not_cut_up_unnoticed(build):
    made = build("""sheet.addData([[new Date("2027-01-01"), 1, {formula: "LEFT(A1,4)"}],
        [new Date("2027-01-02"), 2, {formula: "SUM(--(MID(Data!A:A,1,4)=B2))"}], [null, 3, {formula: "LEFT(B1,1)"}]])
      .addChart({categories: "A1:A2", series: [{values: "B1:B2"}]})""")
    assert 'formatCode="yyyy-mm-dd" sourceLinked="0"' in part(made, "xl/charts/chart1.xml")
    assert "reads a date in Data!C1, Data!C2, and" in made.said


def test_a_formula_that_gives_a_date_shows_one(build):
    days = ["MAX(A:A)", "INDEX(A2:A3,MATCH(2,B2:B3,0))", "A2+1", "EDATE(A3,0)", "VLOOKUP(A3,A2:B3,1,0)", "MAX(Day)"]
    numbers = ["A3-A2", "VLOOKUP(A2,A2:B3,2,0)", "INDEX(A2:B3,1,2)", "DAY(A2)"]
    made = build(f"""sheet.addData([["Day"], [new Date("2027-01-01"), 1], [new Date("2027-01-02"), 2]]);
      book.addNamedRange("Day", "A2:A3");
      book.addSheet("More").setCell("A1", {{formula: "Data!A3"}});
      sheet.addData([{days + numbers!r}.map((formula) => ({{formula}}))], "C1")""")
    assert rows(made)[0][2:] == [datetime(2027, 1, 2)] * len(days) + [1] * len(numbers)
    assert rows(made, "More") == [[datetime(2027, 1, 2)]]


AS_IN_EXCEL = {
    "0.1+0.2=0.3": True,
    'IF(SUM(A1:A3)>0.6,"over","within")': "within",
    "SUM(A1:A3)-0.6": 0,
    "A3-A1-A1": pytest.approx(0.1),
    '1/3&""': "0.333333333333333",
    'CONCATENATE(A1+A2," mm")': "0.3 mm",
    'TEXTJOIN(",",TRUE,A1:A2*3)': "0.3,0.6",
    "INT(4.35*100)": 435,
    "CEILING(A1+A2,0.1)": pytest.approx(0.3),
    'YEAR("2026-01-31")': 2026,
    "SUMPRODUCT((YEAR(C1:C3)=2026)*A1:A3)": pytest.approx(0.3),
    'SUMPRODUCT(--(LEFT(B1:B3,1)="f"))': 2,
    'SUMPRODUCT(--(TEXT(C1:C3,"yyyy")="2026"))': 2,
    'SUMPRODUCT(--ISNUMBER(SEARCH("al",B1:B3)))': 1,
    "SUMPRODUCT(--ISBLANK(A1:A4))": 1,
    "SUMPRODUCT(1/COUNTIF(B1:B3,B1:B3))": 2,
    'SUMPRODUCT(SUMIFS(A1:A3,B1:B3,{"fern","palm"}))': pytest.approx(0.6),
    "SUMPRODUCT(ROUND(A1:A3*{7,14},0))": 12,
    "SUMPRODUCT(MOD(ROW(A1:A3),2))": 2,
}
FORMULAS = f"""sheet.addData([[0.1, "fern", 46053], [0.2, "palm", 46086], [0.3, "Fern", 46569]]);
  sheet.addRow(5, {list(AS_IN_EXCEL)!r}.map((formula) => ({{formula}})))"""


def test_formulas_use_15_digits_and_every_cell_of_a_range(build):
    made = build(FORMULAS)
    assert (dict(zip(AS_IN_EXCEL, rows(made)[4], strict=True)), made.findings) == (AS_IN_EXCEL, [])
    assert "WARDIAN" not in part(made, "xl/worksheets/sheet1.xml")


@pytest.mark.slow
def test_libreoffice_computes_the_same_figures(build, convert):
    made = build(FORMULAS)
    openpyxl.load_workbook(made.path).save(made.path)  # Without the stored values.
    made.path = convert(made.path, "xlsx")
    assert dict(zip(AS_IN_EXCEL, rows(made)[4], strict=True)) == AS_IN_EXCEL


@pytest.mark.parametrize("formula", ['TEXT(A1,"0.00E+00")', 'TEXT(A1,"000-0000")'])
def test_what_would_be_computed_wrongly_gets_no_value(build, formula):
    made = build(f"sheet.addData([[1, {{formula: {formula!r}}}], [2]])")
    assert rows(made)[0][1] is None
    assert "No value is stored for Data!B1" in made.said


def test_formulas_hold_their_values(build):
    formulas = {
        "=sum(A1:A3)*Rate": 3,
        "A1&'It''s 2'!A1": "3x",
        "A1>A2": True,
        "SUM(A1:A3*2)": 12,
        "MAX(IF(A1:A3<3,A1:A3))": 2,
        "LET(n, A1, n*n)": 9,
        "XLOOKUP(2,A1:A3,A1:A3)": 2,
        "DATE(2027,1,31)": datetime(2027, 1, 31),
        "SUM(C1#)": 6,
    }
    made = build(f"""sheet.addData([[3], [1], [2]]).setCell("C1", 0, {{formula: "SORT(A1:A3)"}});
      book.addSheet("It's 2").addRow(1, ["x", 0.5]);
      book.addNamedRange("Rate", "B1", "It's 2");
      sheet.addRow(5, {list(formulas)!r}.map((formula) => ({{formula}})))""")
    assert (rows(made)[4], made.findings) == (list(formulas.values()), [])
    assert [row[2] for row in rows(made)[:3]] == [1, 2, 3]
    stored = re.findall(r"<f( t=\"array\")?[^>]*>(.*?)</f>", part(made, "xl/worksheets/sheet1.xml"))
    assert {text for array, text in stored if not array} == {
        "SUM(A1:A3)*Rate",
        "A1&amp;'It''s 2'!A1",
        "A1&gt;A2",
        "_xlfn.LET(_xlpm.n, A1, _xlpm.n*_xlpm.n)",
        "DATE(2027,1,31)",
    }
    assert "SUM(_xlfn.ANCHORARRAY(C1))" in [text for _, text in stored]


def test_formula_errors_are_findings(build):
    made = build('sheet.addRow(1, ["1/0", "Nope!A1", "nope", "A1+1"].map((formula) => ({formula})))')
    assert rows(made) == [["#DIV/0!", "#REF!", "#NAME?", "#DIV/0!"]]
    assert [each.split(":")[0] for each in made.output["findings"]] == [
        "#DIV/0! in Data!A1, Data!D1",
        "#REF! in Data!B1",
        "#NAME? in Data!C1",
    ]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("IFERROR(SUMM(1),0)", "SUMM is unknown"),
        ("A1+1", "circle"),
        ("B1", "circle"),
        ("SEQUENCE(1,3)", "in the way"),
    ],
)
def test_what_cannot_be_computed_stores_no_false_number(build, formula, cause):
    made = build(f"""sheet.addRow(1, [{formula!r}, "IFERROR(A1,0)", "1+1"].map((formula) => ({{formula}})));
      book.addSheet("It's far").addRow(1, [{{formula: "COUNT(Data!A:B)"}}, {{formula: "A1+1"}}])""")
    assert rows(made) + rows(made, "It's far") == [[None, None, 2], [None, None]]
    assert re.search(f"No value is stored for Data!A1.*{cause}", made.said)


def test_a_long_chain_that_cannot_be_computed_is_not_traced_to_its_end(build):
    made = build("""sheet.addData(Array.from({length: 5000}, (_, n) =>
      [{formula: n ? `IFERROR(A${n},0)` : "NOPE()"}, {formula: `COUNT(A$1:A${n + 1})`}]))""")
    assert rows(made) == [[None, None]] * 5000
    assert "NOPE is unknown" in made.said


def test_a_pivot_table_shows_its_cells_without_a_refresh(build):
    made = build(f"""{SALES} book.addPivotTable({{...source, rows: ["Region", "Product"], columns: ["Year"],
      values: [{{field: "Units"}}]}})""")
    assert rows(made, "Pivot") == [
        ["Sum of Units", None, "Year", None, None],
        ["Region", "Product", 2026, 2027, "Grand Total"],
        ["east", "Fern", None, 4, 4],
        [None, "Palm", 2, None, 2],
        ["east Total", None, 2, 4, 6],
        ["West", "Fern", 1, 8, 9],
        ["West Total", None, 1, 8, 9],
        ["(blank)", "Palm", None, 16, 16],
        ["(blank) Total", None, None, 16, 16],
        ["Grand Total", None, 3, 28, 31],
    ]
    assert opened(made, "Pivot")._pivots[0].location.ref == "A1:E10"


def test_a_pivot_table_with_filters_and_several_values_feeds_formulas(build):
    made = build(f"""{SALES} book.addPivotTable({{...source, rows: ["Product"], filters: ["Year"],
      values: ["count", "average", "min", "max"].map((func) => ({{field: "Units", func, label: func}}))}});
      sheet.setCell("F1", {{formula: "Pivot!B7/Pivot!D6"}})""")
    assert rows(made, "Pivot")[0][:2] == ["Year", "(All)"]
    assert rows(made, "Pivot")[3:] == [
        ["Product", "count", "average", "min", "max"],
        ["Fern", 3, pytest.approx(13 / 3), 1, 8],
        ["Palm", 2, 9, 2, 16],
        ["Grand Total", 5, 6.2, 1, 16],
    ]
    assert (rows(made)[0][5], made.findings) == (2.5, [])


def test_a_table_of_objects_with_different_keys(build):
    made = build("""book = x.tableToWorkbook({data: [{a: 1}, {b: "two", a: 2}], sheetName: "Data", columnWidths: [30],
      headerStyle: {fill: "FFFF00"}, rowStyle: (at, row) => row.b && {italic: true}})""")
    sheet = opened(made)
    assert rows(made) == [["a", "b"], [1, None], [2, "two"]]
    assert (sheet.freeze_panes, sheet.auto_filter.ref, int(sheet.column_dimensions["A"].width)) == ("A2", "A1:B3", 30)
    assert (sheet["A1"].font.color.rgb, sheet["A2"].font.i, sheet["A3"].font.i) == ("FF000000", False, True)
    assert sheet["A2"].fill != sheet["A3"].fill


def test_columns_fit_their_figures_but_not_a_title(build):
    made = build("""sheet.setCell("A1", "A long title that runs on over the empty cells beside it");
      sheet.addRow(2, [1, 1234567890.5], {numFmt: "$#,##0.00"})""")
    widths = opened(made).column_dimensions
    assert widths["A"].width < 10
    assert widths["B"].width > len("$1,234,567,890.50") - 2


CHART = "series: [{values: [1, 2]}]"


@pytest.mark.parametrize(
    ("statements", "finding"),
    [
        ('sheet.setCell("A1", new Date(0)).setColumnWidth("A", 5)', "Column A of Data is too narrow"),
        ('sheet.setCell("B2", "a", {color: "FFFFFF"})', "hard to read, as in Data!B2"),
        ('sheet.addRow(1, [1, 2]).mergeCells("A1", "B1")', "hides the value in Data!B1"),
        (f'sheet.setCell("C3", 1).addChart({{{CHART}, anchor: {{from: "B2"}}}})', "covers cell C3"),
        (f'sheet.addChart({{{CHART}}}).addChart({{{CHART}, anchor: {{from: "G5"}}}})', "covers the chart"),
        ('sheet.addRow(1, ["1", "2"]).addChart({series: [{values: "A1:B1"}]})', "holds the text '1'"),
        (f'{SALES} book.addPivotTable({{...source, values: [{{field: "Region"}}]}})', "leaves out 4 cells"),
    ],
)
def test_what_would_look_wrong_is_a_finding(build, statements, finding):
    assert finding in build(statements).said


def test_charts_with_no_anchor_keep_clear_of_data_and_each_other(build):
    made = build(f"sheet.addRow(3, Array(9).fill(1)).addChart({{{CHART}}}).addChart({{{CHART}}})")
    assert [(each.anchor._from.col, each.anchor._from.row) for each in opened(made)._charts] == [(10, 1), (10, 18)]
    assert made.findings == []


@pytest.mark.parametrize(
    ("statements", "error"),
    [
        ("sheet.addData([[1], [2, NaN]])", "Data!B2 is NaN"),
        ('sheet.setCell("C9", "x".repeat(40000))', "Data!C9 has 40000 characters"),
        ('sheet.setCell("A1", new Date("no"))', "Data!A1 is Invalid Date"),
        ('sheet.setCell("A1", new Date("1850-01-01"))', "run from 1900"),
        ('sheet.setCell("A1", {a: 1})', "Data!A1 is an object"),
        ('sheet.setCell("A0", 1)', "row"),
        ('sheet.addData([[1, 2]], "XFD1")', "goes past XFD1048576"),
        ('sheet.setCell("A1", 1, {colour: "FF0000"})', "Did you mean color?"),
        ('sheet.setCell("B2", {formula: "SUM(A1;A2)"})', "Data!B2: The formula"),
        ('sheet.setCell("B2", {formula: "[a.xlsx]S!A1"})', "another file"),
        ('book.addSheet("Q1/Q2")', 'refuses the name "Q1/Q2"'),
        ('book.addSheet("x".repeat(32))', "1 to 31 characters"),
        ('book.addSheet("DATA")', "already"),
        ('book.addNamedRange("TAX2027", "Data!A1")', "addNamedRange('TAX2027')"),
        ('book.addNamedRange("a b", "Data!A1")', "addNamedRange('a b')"),
        ('sheet.setCell("A1", 1, {numFmt: "[Red0"})', "The style of Data!A1: numFmt"),
        ('book.addNamedRange("n", "Dta!A1")', "no sheet 'Dta'"),
        ('x.tableToWorkbook({headers: ["a"], data: [[1], [1, 2]]})', "row 3 has 2 values"),
        ('x.tableToWorkbook({headers: ["Name"], data: [{name: 1}]})', "Use name"),
        ('sheet.addImage(new Uint8Array(99), {from: "B2"})', "addImage on Data!B2: The picture"),
        ('sheet.addImage(readFileBinary("a.png").slice(0, 60), {from: "B2"})', "damaged"),
        ('sheet.mergeCells("A1", "B2").mergeCells("B2", "C3")', "overlaps"),
        ('sheet.addHyperlink("A1", "file:///a")', "addHyperlink on Data!A1"),
        ('sheet.addDataValidation("A1", {values: ["a"], errorTitle: "x".repeat(33)})', "addDataValidation on Data!A1"),
        ('sheet.addDataValidation("A1", {type: "whole", operator: "equal", min: 1, max: 2})', "compares with 1"),
        ('sheet.addConditionalFormat("A1", {type: "dataBar", rank: 1})', "no option rank"),
        ('sheet.addSparklines({dataRange: "A1:C2", locationRange: "D1:D5"})', "one for each row"),
        (f'sheet.addChart({{{CHART}, title: "a\\u0007"}})', "control character"),
        (f'sheet.addChart({{{CHART}, categories: ["a"]}})', "2 values for 1 categories"),
        (f'{SALES} book.addPivotTable({{...source, values: [{{field: "Unit"}}]}})', "no field 'Unit'"),
        (f'{SALES} book.addPivotTable({{...source, targetSheet: sheet, values: [{{field: "Units"}}]}})', "in use"),
    ],
)
def test_bad_input_is_refused_with_its_place(build, base, statements, error):
    Image.effect_noise((50, 50), 50).save(base / "a.png")
    made = build(statements, fails=True)
    assert error in made.error
    assert made.files == {}


EVERYTHING = f"""{SALES}
  const looks = book.addSheet("Looks"), charts = book.addSheet("R&D's charts");
  looks.setCell("A1", "Every feature", {{fontSize: 16, fontFamily: "Arial", bold: true, italic: true, underline: true,
    fill: "#1B2A4A", align: "center", valign: "middle", border: {{bottom: {{style: "thick", color: "FF5722"}}}}}});
  looks.mergeCells("A1", "H1").setRowHeight(1, 30).freezeRows(1).freezeColumns(1).setTabColor("009688");
  looks.addData([1, 2, 3, 4, 5].map((n) => [n, n * 2, 3 - n, n % 3, n * n, 6 - n, n % 2 ? "Done" : "Open"]), "A2",
    {{border: "thin", locked: false}});
  [{{type: "dataBar", color: "FFAA00"}}, {{type: "colorScale", midColor: "FFFFFF"}},
    {{type: "iconSet", iconSet: "3Arrows"}}, {{type: "duplicateValues"}},
    {{type: "top10", rank: 20, percent: true, bottom: true}}, {{type: "aboveAverage", below: true}},
    {{type: "cellIs", operator: "equal", formula: "Done", style: {{color: "006100", fill: "C6EFCE"}}}},
  ].forEach((rule, at) => looks.addConditionalFormat(`${{x.cellRef(2, at + 1)}}:${{x.cellRef(6, at + 1)}}`, rule));
  looks.addConditionalFormat("A2:A6", {{type: "expression", formula: '=$G2="Open"', style: {{bold: true}}}});
  looks.addConditionalFormat("B2:B6", {{type: "cellIs", formula: 2, formula2: "=$A$5", style: {{numFmt: "0.0"}}}});
  looks.addSparklines({{dataRange: "A2:F6", locationRange: "H2:H6", markers: true, showLow: true, lineWeight: 2}});
  looks.addSparklines({{dataRange: "A2:C6", locationRange: "A7:C7", type: "winLoss", negativeColor: "FF0000"}});
  looks.addDataValidation("G2:G6", {{values: ["Done", "Open"], promptTitle: "Is", prompt: "Pick", allowBlank: false}});
  looks.addDataValidation("A9", {{type: "list", values: ["Smith, A", 'The "B"']}});
  looks.addDataValidation("A2:A6", {{type: "whole", min: 1, max: 9, errorTitle: "No", error: "1 to 9"}});
  looks.addDataValidation("B2:B6", {{type: "decimal", min: 0}}).addDataValidation("B9", {{type: "textLength", max: 5}});
  looks.addDataValidation("C9", {{type: "custom", formula: "ISNUMBER(C9)"}});
  looks.setCell("A10", 42).addHyperlink("A10", "https://example.com/?a=1&b=2", {{tooltip: "Out"}});
  looks.addHyperlink("B10", {{sheet: "R&D's charts", cell: "B2"}}, {{display: "=Charts"}});
  looks.addImage(readFileBinary("a.webp"), {{from: "D9", to: "H16"}}).addRow(17, ["bell\\u0007", 1, "two\\nlines"]);
  looks.groupRows(20, 21, {{collapsed: true}}).groupColumns("B", "C", {{level: 2}}).setPrintArea("A1:H18");
  looks.protect({{password: "p", allowSort: true, allowFilter: true, allowInsertRows: true}});
  looks.setPageSetup({{orientation: "landscape", paperSize: "A4", scale: 140}});
  looks.setPageMargins({{left: 1, footer: 0.5}});
  looks.setHeaderFooter({{header: "R&D and P&L", footer: "Page &P of &N"}});
  const series = [{{name: "Wow!Q1", values: [12000, null, 31000]}}, {{name: "=B", values: [20000, 9000, 14000]}}];
  [{{}}, {{type: "bar", stacked: true}}, {{type: "line", legendPosition: "r"}}, {{type: "area", percentStacked: true}},
    {{type: "pie", series: [series[1]]}}, {{type: "doughnut", holeSize: 60, series: [series[1]], legend: false}},
  ].forEach((kind, at) => charts.addChart({{title: "Up!Q1 & <on>", categories: ["a", "b", "c"], series,
    dataLabels: true, ...kind, anchor: {{from: {{row: 1 + 17 * (at >> 1), col: 1 + 10 * (at % 2)}}}}}}));
  charts.setPageSetup({{fitToWidth: 1, fitToHeight: 1}});
  charts.addChart({{categories: "Looks!A17", series: [{{values: "Looks!B17"}}]}});
  sheet.setCell("A8", {{formula: 'UNIQUE(B2:B6&CHAR(7))'}}).setAutoFilter("A1:D6");
  book.addNamedRange("Units", "Data!D2:D6").addNamedRange("Units", "Data!D2", "Looks");
  book.addPivotTable(new x.PivotConfig({{...source, rows: ["Product"], columns: ["Year"], filters: ["Region"],
    values: [{{field: "Units"}}, {{name: "Units", func: "max"}}]}}))"""


@pytest.fixture
def everything(build, base):
    Image.radial_gradient("L").resize((300, 150)).save(base / "a.webp")
    return lambda: build(EVERYTHING)


def test_every_option_reaches_the_file_and_the_bytes_repeat(everything):
    made = everything()
    first, sheet = made.path.read_bytes(), opened(made, "Looks")
    assert everything().path.read_bytes() == first
    title, setup, guard = sheet["A1"], sheet.page_setup, sheet.protection
    assert (title.font.name, title.font.sz, title.font.u, title.font.color.rgb) == ("Arial", 16, "single", "FFFFFFFF")
    assert (title.alignment.vertical, title.border.bottom.style, sheet["A2"].protection.locked) == (
        "center",
        "thick",
        False,
    )
    assert (str(sheet.merged_cells), sheet.freeze_panes, sheet.row_dimensions[1].height) == ("A1:H1", "B2", 30)
    assert (setup.orientation, setup.paperSize, setup.scale, sheet.page_margins.footer) == ("landscape", 9, 140, 0.5)
    assert (guard.sheet, guard.sort, guard.autoFilter, guard.insertRows, guard.deleteRows) == (1, 0, 0, 0, 1)
    assert (sheet.row_dimensions[21].hidden, sheet.row_dimensions[22].collapsed) == (True, True)
    assert sheet.column_dimensions["B"].outlineLevel == 2
    assert (sheet["A10"].value, sheet["A10"].hyperlink.target) == (42, "https://example.com/?a=1&b=2")
    assert (sheet["B10"].data_type, sheet["B10"].hyperlink.location) == ("s", "'R&D''s charts'!B2")
    rules = {rule.type + (rule.operator or ""): rule for each in sheet.conditional_formatting for rule in each.rules}
    assert len(rules) == 9
    assert (rules["cellIsequal"].formula, rules["cellIsbetween"].formula) == (['"Done"'], ["2", "$A$5"])
    checks = {str(each.sqref): each for each in sheet.data_validations.dataValidation}
    assert (checks["G2:G6"].formula1, checks["B9"].operator) == ('"Done,Open"', "lessThanOrEqual")
    assert checks["A9"].formula1 == "_lists!$A$1:$A$2"
    assert [row[0] for row in rows(made, "_lists")[:2]] == ["Smith, A", 'The "B"']
    assert Image.open(io.BytesIO(sheet._images[0]._data())).format == "PNG"
    assert len(opened(made, "R&D's charts")._charts) == 7
    assert part(made, "xl/worksheets/sheet2.xml").count("<x14:sparkline>") == 8


def test_the_example_runs_without_findings(cli, base):
    assert "findings" not in cli.json("exec", EXAMPLE, "--base-dir", base)["output"]
    book = openpyxl.load_workbook(base / "sales.xlsx", data_only=True)
    assert book["Summary"]["F8"].value == book["By product"]["F6"].value == 170132.5


@pytest.mark.slow
def test_a_workbook_with_every_feature_is_valid_and_opens(everything, validate, convert):
    made = everything()
    validate(made.path)
    text = " ".join(page.extract_text() for page in pypdf.PdfReader(convert(made.path)).pages)
    assert [each for each in ("R&D and P&L", "Page 2 of ", "Every feature", "Q1 & <on>") if each not in text] == []


@pytest.mark.slow
def test_libreoffice_refreshes_a_pivot_table_to_the_figures_that_were_stored(build, convert):
    made = build(f"""{SALES} book.addPivotTable({{...source, rows: ["Region", "Product"], columns: ["Year"],
      values: [{{field: "Units", func: "average"}}]}})""")
    stored = [row[2:] for row in rows(made, "Pivot")[2:]]
    made.path = convert(made.path, "xlsx")
    assert "Grand Total" not in rows(made, "Pivot")[1], "it was not refreshed"
    assert [row[2:] for row in rows(made, "Pivot")[2:]] == [pytest.approx(row) for row in stored]
