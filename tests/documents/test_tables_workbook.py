import io
import json
import zipfile
from datetime import date, datetime, time, timedelta

import pytest
import xlsxwriter

from wardian.core.failures import Failure
from wardian.documents.reading.read import read as read_document
from wardian.documents.tables.read import read

FORMATS = {date: "dd/mm/yy", datetime: "yyyy-mm-dd hh:mm", time: "h:mm", timedelta: "[h]:mm"}
SALES = [["city", "amount"], ["Oslo", 1.234], ["Lima", 2]]
ROWS = [{"city": "Oslo", "amount": 1.234}, {"city": "Lima", "amount": 2}]


def workbook(sheets, edit=None, **settings):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"in_memory": True, **settings}) as book:
        formats = {kind: book.add_format({"num_format": code}) for kind, code in FORMATS.items()}
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for r, row in enumerate(rows):
                for c, cell in enumerate(row):
                    sheet.write(r, c, cell, formats.get(type(cell)))
        if edit:
            edit(sheet)
    return out.getvalue()


def table(data, **options):
    return json.loads(read(data, options))


def repacked(data, change):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(out, "w") as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)))
    return out.getvalue()


@pytest.mark.parametrize("date_1904", [False, True])
def test_cells_keep_their_types(date_1904):
    rows = [
        ["day", "at", "time", "took", "paid", "code", "ratio"],
        [date(2024, 2, 1), datetime(2024, 2, 1, 9, 30), time(9, 30), timedelta(hours=26), True, "007", 0.5],
        ["13/02/2024", datetime(2024, 2, 2), time(0, 5), timedelta(minutes=5), False, 12],
    ]
    data = workbook({"S": rows}, lambda sheet: sheet.write_formula("G3", "=1/0", None, "#DIV/0!"), date_1904=date_1904)
    assert [list(row.values()) for row in table(data)] == [
        ["2024-02-01", "2024-02-01T09:30:00", "09:30:00", "26:00:00", True, "007", 0.5],
        ["2024-02-13", "2024-02-02T00:00:00", "00:05:00", "00:05:00", False, "12", None],
    ]


def test_stored_numbers_are_never_read_again_as_text():
    data = workbook({"S": [*SALES, ["Rome", "1.234,5"], ["Kyiv", -999], ["Bern", "n/a"]]})
    assert [row["amount"] for row in table(data, missing=["-999"])] == [1.234, 2, 1234.5, None, None]
    with pytest.raises(Failure, match='"soon" in row 4'):
        table(workbook({"S": [*SALES, ["Rome", "soon"]]}))


def test_merged_titles_are_skipped_and_merged_labels_apply_to_each_row():
    def merge(sheet):
        sheet.merge_range("B1:D2", "Sales in 2024")
        sheet.merge_range("B5:B6", "North")

    rows = [[], [], [], [None, "region", *SALES[0]], *([None, None, *row] for row in SALES[1:])]
    assert table(workbook({"S": rows}, merge)) == [{"region": "North"} | row for row in ROWS]


def test_several_tables_need_a_sheet_to_be_chosen():
    data = workbook({"Jan": SALES[:2], "2024": SALES, "Old": SALES}, lambda sheet: sheet.hide())
    for options in ({}, {"sheet": "Feb"}, {"sheet": 0}):
        with pytest.raises(Failure, match=r'"Jan", "2024", "Old" \(hidden\)'):
            table(data, **options)
    assert table(data, sheet="jan") == ROWS[:1]
    assert table(data, sheet=2024) == ROWS


def test_notes_and_empty_or_hidden_sheets_do_not_compete_with_the_table():
    sheets = {"Read me": [["About"], ["Made on Monday"]], "Empty": [], "Data": SALES, "Lookup": SALES[:2]}
    assert table(workbook(sheets, lambda sheet: sheet.hide())) == ROWS
    assert table(workbook({"Empty": []})) == []


def test_a_formula_without_a_value_is_not_taken_for_an_empty_cell():
    data = workbook({"S": SALES}, lambda sheet: sheet.write_formula("B3", "=1+1", None, 2))
    assert table(data) == ROWS
    with pytest.raises(Failure, match='B3 of "S" has no stored value'):
        table(repacked(data, lambda xml: xml.replace(b"</f><v>2</v>", b"</f><v></v>")))


@pytest.mark.parametrize("far", ["XFD1048576", "L1000000"])
def test_a_vast_sheet_is_refused(far):
    with pytest.raises(Failure, match="limit of 10,000,000"):
        table(workbook({"S": SALES}, lambda sheet: sheet.write(far, 1)))


def test_a_zip_bomb_is_refused_before_it_is_unpacked():
    out = io.BytesIO(workbook({"S": SALES}))
    with zipfile.ZipFile(out, "a") as archive:
        archive.writestr("xl/filler.xml", "x")
        archive.getinfo("xl/filler.xml").file_size = 1 << 30
    with pytest.raises(Failure, match="unpacks to 1,024 MB"):
        table(out.getvalue())


def test_a_damaged_workbook_says_so():
    data = workbook({"S": SALES})
    for damaged in (data[:-200], repacked(data, lambda xml: xml.partition(b'<row r="3"')[0])):
        with pytest.raises(Failure, match="corrupt or cut short"):
            table(damaged)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["xls", "ods", "xlsx", "csv"])
def test_a_workbook_reads_the_same_after_libreoffice_saves_it(form, convert, base):
    (base / "t.xlsx").write_bytes(workbook({"S": [["day", "amount"], [date(2024, 1, 31), 1.5]]}))
    assert table(convert(base / "t.xlsx", form).read_bytes()) == [{"day": "2024-01-31", "amount": 1.5}]


def priced(*codes):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"in_memory": True}) as book:
        sheet = book.add_worksheet("S")
        sheet.write_row(0, 0, ["city", "amount"])
        for row, code in enumerate(codes, 1):
            sheet.write(row, 0, f"City {row}")
            sheet.write(row, 1, row + 0.5 if code else "€9.25", book.add_format({"num_format": code or "General"}))
    return out.getvalue()


@pytest.mark.parametrize(
    ("other", "shown"),
    [("[$£-809]#,##0.00", "£2.5"), ('#,##0.00\\ "€"', "€2.5"), ("[$CHF]\\ 0.00;[Red]-0.00", "CHF2.5"), (None, "€9.25")],
)
def test_currencies_that_only_formats_show_are_not_added_together(other, shown):
    data = priced('"$"#,##0.00', other)
    with pytest.raises(Failure, match="mixes units"):
        table(data)
    assert [row["amount"] for row in table(data, text=["amount"])] == ["$1.5", shown]
    assert f"| City 2 | {shown} |" in json.loads(read_document(data, "a.xlsx"))["text"]


def test_one_currency_stays_a_number():
    data = priced('"$"#,##0.00', "[$$-409]0.0", "[$-809]0.00_€")
    assert [row["amount"] for row in table(data)] == [1.5, 2.5, 3.5]


LEDGER = [
    ["region", "item", "units"],
    ["North", "Fern", 1],
    ["North", "Moss", 2],
    None,
    ["South", "Fern", 4],
    ["South", "Ivy", 5],
]


@pytest.mark.parametrize(
    "subtotal", [["North total", "", 3], ["North", "Subtotal", 3], ["Total", "", 3], ["Total North", "", 3]]
)
@pytest.mark.parametrize("last", [[], [[], ["Grand total", "", 12]], [["Total", "", 12]]])
def test_subtotals_are_asked_about_once_and_never_counted_unasked(subtotal, last):
    rows = [row or subtotal for row in LEDGER] + last
    for data in workbook({"S": rows}), "\n".join(",".join(map(str, row)) for row in rows).encode():
        with pytest.raises(Failure, match=r"may be totals of others: 4 .*\{totals: false\}"):
            table(data)
        assert [row["units"] for row in table(data, totals=False)] == [1, 2, 4, 5]
        assert len(table(data, totals=True)) == 5 + bool(last)


def test_a_name_that_begins_with_total_is_data_unless_it_adds_up():
    shops = [["shop", "spend"], ["Aldi", 1], ["Lidl", 2], ["Total Wine", 7], ["Spar", 4]]
    assert len(table(workbook({"S": shops}), totals=False)) == 4
    shops[3] = ["Total grocers", 3]
    assert len(table(workbook({"S": shops}), totals=False)) == 3


def test_totals_that_were_never_calculated_do_not_block_the_rest():
    rows = [row or ["North total", "", "=C2+C3"] for row in LEDGER] + [[], ["Grand total", "", "=C4+C5+C6"]]
    data = repacked(workbook({"S": rows}), lambda xml: xml.replace(b"</f><v>0</v>", b"</f><v/>"))
    assert [row["units"] for row in table(data, totals=False)] == [1, 2, 4, 5]
    with pytest.raises(Failure, match=r"C4 of .* no stored value"):
        table(data, totals=True)
