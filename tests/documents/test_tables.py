import json
import re

import pytest

from wardian.core.failures import Failure
from wardian.documents.tables.read import read

CLEAN = "city,when,amount\nŁódź,2024-01-31,1234.5\nOslo,2024-02-01,\nLima,2024-03-05,-7\n"
ROWS = [
    {"city": "Łódź", "when": "2024-01-31", "amount": 1234.5},
    {"city": "Oslo", "when": "2024-02-01", "amount": None},
    {"city": "Lima", "when": "2024-03-05", "amount": -7},
]


def table(text, /, **options):
    return json.loads(read(text if isinstance(text, bytes) else text.encode(), options))


def column(*cells, name="x", **options):
    text = f"n,{name}\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))
    return [row[name] for row in table(text, **options)]


def refused(*phrases):
    return pytest.raises(Failure, match="(?s)" + ".*".join(map(re.escape, phrases)))


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace("1234.5", "1.234,50"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "dos end": CLEAN + "\x1a",
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "loose accents": CLEAN.replace("ó", "o\u0301"),
    "quoted and aligned": re.sub(r"([^,\n]+)", r'  "\1"  ', CLEAN),
    "title": "Sales report\n\n" + CLEAN,
    "title touching": "Sales report\n" + CLEAN,
    "title with commas": "Sales, north, 2024\n\n" + CLEAN.replace(",", ";"),
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "details": "Account:,12345\nPeriod:,2024-01-01\nOwner:,Ann\nBranch:,East\n\n" + CLEAN,
    "comments": "# made by a script, on Monday, twice\n" + CLEAN.replace("Oslo", "# checked\nOslo"),
    "footnotes": CLEAN + "\nSource: the ledger, 2024\n* provisional\n",
    "footnote in prose": CLEAN + ",,\nAll figures are provisional until audited.,,\n",
    "row count": CLEAN + "(3 rows)\n",
    "blank rows": "\n \n" + CLEAN.replace("Oslo", "\n,,\n  \nOslo") + ",,\n\n",
    "blank columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "short row": CLEAN.replace("01,\n", "01\n"),
    "joined files": CLEAN.replace("Lima", "\ufeffcity,when,amount\nLima"),
    "fenced": f"```csv\n{CLEAN}```\n",
    "json lines": "".join(json.dumps({k: v for k, v in row.items() if v}) + "\r\n\r\n" for row in ROWS),
    "json array": json.dumps(ROWS, indent=2).encode("utf-16"),
    "json from python": json.dumps(ROWS).replace("null", "NaN"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert table(text) == ROWS


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "0,25"], [1234.5, 0.25]),
        (["1\xa0234,5", "2\u202f000"], [1234.5, 2000]),
        (["1'234.50", "1’000"], [1234.5, 1000]),
        (["12,34,567", "1,000"], [1234567, 1000]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "$ (6)", "7"], [1200.5, -3, -4, -5, -6, 7]),
        (["12,50 €", "-3 €", "0 €"], [12.5, -3, 0]),
        (["kr. 12,50", "kr. 3"], [12.5, 3]),
        (["5 EUR", "EUR 6"], [5, 6]),
        (["12.3%", "-7 %", "100%"], [0.123, -0.07, 1]),
        (["−5", "(6)", "7-", "+8", "- 9"], [-5, -6, -7, 8, -9]),
        (["1.5E+03", "2e-2", "1E5"], [1500, 0.02, 1e5]),
        (["１２．５", ".5", "3."], [12.5, 0.5, 3]),
        (["9007199254740992", "0"], [2**53, 0]),
        (["1", "NA", "n/a", "-", "NULL", "None", "#DIV/0!", " "], [1, *[None] * 7]),
        (["TRUE", "false", ""], [True, False, None]),
        (["31/01/2024", "1/2/2024"], ["2024-01-31", "2024-02-01"]),
        (["1/31/24", "2/1/99"], ["2024-01-31", "1999-02-01"]),
        (["01.02.2024", "3. 4. 2024"], ["2024-02-01", "2024-04-03"]),
        (["2024/1/2", "2024年1月3日", "2024-01-04"], ["2024-01-02", "2024-01-03", "2024-01-04"]),
        (["2 Jan 2024", "Tue, January 2nd, 2024", "02-JAN-24", "02JAN2024", "2. Januar 2024"], ["2024-01-02"] * 5),
        (["2024-01-02 03:04:05", "2024-01-02T00:00:00"], ["2024-01-02T03:04:05", "2024-01-02T00:00:00"]),
        (["1/13/2024 12:05 AM", "1/13/2024 1:05:09 pm"], ["2024-01-13T00:05:00", "2024-01-13T13:05:09"]),
        (
            ["2024-01-02 03:04+0100", "2024-01-02T03:04:05.5+00:00"],
            ["2024-01-02T03:04:00+01:00", "2024-01-02T03:04:05.500Z"],
        ),
        (["2024-01-02 00:00:00", "0000-00-00"], ["2024-01-02", None]),
        (["9:30 PM", "9:30 AM"], ["21:30:00", "09:30:00"]),
        (['=""007""', '=""12""'], ["007", "12"]),
        (["red", "NA", "N/A", "NULL", "#N/A"], ["red", None, None, None, None]),
    ],
)
def test_spellings_of_a_value_are_understood(cells, values):
    assert column(*cells) == values


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["007", "12", "130"]),
        ("x", ["+4722334455", "22334455"]),
        ("x", ["555 123 456", "601 000 111"]),
        ("x", ["555-1234", "(212) 555-0100"]),
        ("x", ["1E5", "22E10", "300"]),
        ("x", ["9007199254740993", "1"]),
        ("x", ["9,007,199,254,740,993.00", "1.5"]),
        ("x", ["1.0e999", "1"]),
        ("x", ["192.168.100.200", "172.160.100.100"]),
        ("x", ["1.2.10", "1.3.11"]),
        ("x", ["536365", "536366", "536367", "536368", "536369", "C536379"]),
        ("x", ["12 kg", "3 kg"]),
        ("x", ["3:45", "4:02"]),
        ("x", ["yes", "no"]),
        ("x", ["DE", "NA", "ZA"]),
        ("x", ["Smith", "Null", "None", "Nan", "Na", "-"]),
        ("surname", ["SMITH", "NULL", "JONES"]),
        ("region", ["Europe", "NA", "Asia"]),
        ("country", ["NA", "NA"]),
        ("zip", ["90210", "10001"]),
        ("homePhone", ["2125550100"]),
        ("version", ["1.10", "1.1"]),
    ],
)
def test_what_only_looks_like_a_number_or_a_gap_stays_text(name, cells):
    assert column(*cells, name=name) == cells


def test_a_columns_name_says_what_its_numbers_are():
    assert column("12%", "7.5%", name="growth_pct") == [12, 7.5]
    assert column("12 kg", "3kg", name="weight (kg)") == [12, 3]
    assert column("45322", "45323", name="order date") == ["2024-01-31", "2024-02-01"]
    assert column("20240131", name="Date") == ["2024-01-31"]
    assert column("45322", name="update") == [45322]
    for name in ("Spend to date", "year_to_date", "salesToDate", "cost per SKU", "unitsPerSku", "sales by zip"):
        assert column("45322", "35000", name=name) == [45322, 35000], name
    assert column("45.99", "50", name="Phone") == [45.99, 50]
    assert column("555.1234", "5551235", name="Phone") == ["555.1234", "5551235"]


@pytest.mark.parametrize(
    ("text", "phrases", "options", "last"),
    [
        ("a\n01/02/2024\n", ['"01/02/2024" in row 2', "dateOrder"], {"dateOrder": "mdy"}, {"a": "2024-01-02"}),
        ("a\n24-01-05\n", ['"ymd"'], {"dateOrder": "ymd"}, {"a": "2024-01-05"}),
        ("a\n13/01/45\n", ["century", "text"], {"text": ["a"]}, {"a": "13/01/45"}),
        ("a\n13/01/2024\n01/13/2024\n", ["row 3", "date order"], {"text": True}, {"a": "01/13/2024"}),
        ('a,b\nx,"1,234"\n', ['"1,234" in row 2', "decimal"], {"decimal": "."}, {"a": "x", "b": 1234}),
        ("a;b\nx;1.234\n", ["decimal"], {"decimal": ","}, {"a": "x", "b": 1234}),
        ("a\tb\nx\t567\ny\t12.000\n", ["decimal"], {"decimal": ","}, {"a": "y", "b": 12000}),
        ("a;b\nx;1.5\ny;2,5\n", ["row 3", "decimal marks"], {"text": ["b"]}, {"a": "y", "b": "2,5"}),
        ("a\n$1\n€2\n", ["mixes units"], {"text": ["a"]}, {"a": "€2"}),
        ("a\n5%\n0.5\n", ["mixes units"], {"text": ["a"]}, {"a": "0.5"}),
        ("a\n1\n2\n\nabout 3\n", ['"about 3" in row 5', "missing"], {"missing": ["about 3"]}, {"a": None}),
        ("a\n2024-01-01\n2024-01-02\n2024-02-31\n", ["holds dates", "row 4"], {"text": True}, {"a": "2024-02-31"}),
        ("x,1\ny,2\n", ["Row 1", "{header: false}"], {"header": False}, {"column1": "y", "column2": 2}),
        ("a,1,2\nx,5,6\n", ["{header: 1}"], {"header": 1}, {"a": "x", "1": 5, "2": 6}),
        ("a,,c\nx,y,z\nu,v,w\n", ["row 1", "row 2"], {"header": 1}, {"a": "u", "column2": "v", "c": "w"}),
        ("a,b\nx,1\ny,2\nTotal,3\n", ["Row 4", "{footer: 1}"], {"footer": 1}, {"a": "y", "b": 2}),
        ("a,b\nx,1\n\nOslo\n", ["Row 4", "{footer: 0}"], {"footer": 0}, {"a": "Oslo", "b": None}),
        ("a,b,c\n" + "x,1,2\n" * 6 + "y,1", ["Row 8", "cut short"], {"footer": 0}, {"a": "y", "b": 1, "c": None}),
        ("x,1\n" * 20 + "a,b,c\n" + "x,1,2\n" * 20, ["above the header"], {"header": 21}, {"a": "x", "b": 1, "c": 2}),
        ("a,b\n,kg\nx,1\ny,2\n", ['"kg" in row 2'], {"header": [1, 2]}, {"a": "y", "b kg": 2}),
        (
            "a,b\nx,1\nu,2\ny,z,3\n",
            ["Row 4", "3 cells"],
            {"header": False, "text": True},
            {"column1": "y", "column2": "z", "column3": "3"},
        ),
        (
            "a\nTromsø\n".encode("cp1252"),
            ['gives "Tromsø"', "encoding"],
            {"encoding": "cp1252"},
            {"a": "Tromsø"},
        ),
    ],
)
def test_an_ambiguity_is_named_with_the_option_that_settles_it(text, phrases, options, last):
    with refused(*phrases):
        table(text)
    assert table(text, **options)[-1] == last


def test_every_doubt_is_reported_at_once():
    with refused('Column "a"', 'Column "b"'):
        table("a;b\n01/02/2024;1.234\n")


def test_a_clear_column_settles_an_unclear_one():
    assert table("a;b;c;d\n1,5;1.234;31/01/2024;01/02/2024\n") == [
        {"a": 1.5, "b": 1234, "c": "2024-01-31", "d": "2024-02-01"}
    ]


def test_every_column_gets_a_name_of_its_own():
    assert list(table(',a,a,a_2,"two\nlines","say ""x""",__proto__\n0,1,2,3,4,5,6\n')[0]) == [
        *("column1", "a", "a_3", "a_2", "two lines", 'say "x"', "__proto__")
    ]
    assert table("Region,2023,,2024,\n,Q1,Q2,Q1,Q2\nNorth,1,2,3,4\n") == [
        {"Region": "North", "2023 Q1": 1, "2023 Q2": 2, "2024 Q1": 3, "2024 Q2": 4}
    ]
    assert table("country,2020,2021\nPeru,5,6\n") == [{"country": "Peru", "2020": 5, "2021": 6}]

    assert table(",name,town\n0,Ann,\n1,Bo,Oslo\n2,Cy,Lima\n")[0] == {"column1": 0, "name": "Ann", "town": None}
    assert table("# of cats,owner\n2,Ann\n") == [{"# of cats": 2, "owner": "Ann"}]


def test_rows_that_resemble_notes_are_data():
    assert len(table("tag,n\n#1,5\n# of cats,6\nSource: tap,7\nTotal,1\nx,2\nTotal,2\n")) == 6
    assert len(table("todo\n* eggs\n* milk\n")) == len(table("todo\neggs\nNote: milk\n")) == 2
    assert table("a,b\nx,1\n*Oslo,\n")[-1] == {"a": "*Oslo", "b": None}
    assert table("a,b\nx,1\ny,\n")[-1] == {"a": "y", "b": None}
    assert table("a,b,c,d\nx,,,\ny,1,,\nz,,,\n")[0] == {"a": "x", "b": None, "c": None, "d": None}


def test_quotes_protect_what_is_in_them():
    long = "word, " * 40_000
    assert table(f'a;b\r\n"x;\r\n""y""";"{long}."\r\n5" nail;z\r\n') == [
        {"a": 'x;\n"y"', "b": long + "."},
        {"a": '5" nail', "b": "z"},
    ]
    assert table('a\tb\n"Heroes" (live)\t1\n"open\t2\n')[1] == {"a": '"open', "b": 2}
    with refused("Row 3", "quote"):
        table('a,b\nx,1\n"y,2\nz,3\n')


def test_one_column_is_not_split():
    assert table("amount\n1,5\n22,25\n") == [{"amount": 1.5}, {"amount": 22.25}]
    assert table('name\n"Smith, J"\nDoe\n') == [{"name": "Smith, J"}, {"name": "Doe"}]
    with refused("delimiter"):
        table("name\nSmith, J\nDoe, K\n")


@pytest.mark.parametrize("text", ["", "\n\n", "a,b\n", "a,b\n\n,\n", "[]"])
def test_no_data_is_no_rows(text):
    assert table(text) == []


def test_text_keeps_cells_as_they_were_written():
    assert table("a,b,c\n1.50,NA,\n", text=True) == [{"a": "1.50", "b": "NA", "c": None}]
    with refused('no column "amout"', "amount"):
        table(CLEAN, text=["amout"])


def test_json_keeps_its_own_types():
    records = [
        {"id": "12", "s": " NA", "big": 2**60, "mixed": 1, "deep": {"x": [1]}, "day": "31/01/2024"},
        {"id": "13", "s": "", "big": 1, "mixed": "2.5", "late": True},
    ]
    assert table(json.dumps(records)) == [
        {"id": "12", "s": " NA", "big": str(2**60), "mixed": 1, "deep": {"x": [1]}, "day": "2024-01-31", "late": None},
        {"id": "13", "s": None, "big": "1", "mixed": 2.5, "deep": None, "day": None, "late": True},
    ]


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        ('{"a": 1}\n{"a": \n', "Line 3"),
        ('{"data": [{"a": 1}]}', 'under "data"'),
        ("[[1, 2]]", "Record 1"),
        ("[1, 2]", "Record 1"),
        ("[" * 100_000, "nested"),
        ("<html><table>", "HTML"),
        (b"%PDF-1.7\n", "readDocument"),
        (b"\x1f\x8b\x08", "gzip"),
        (bytes(range(256)) * 8, "not text"),
        ("a,b\n" + "," * 10_000_001, "limit of 10,000,000"),
        ("a,b\n" + "x,1\n" * 5000 + "," * 5000 + "x\n", "limit of 10,000,000"),
        (json.dumps([{f"k{n}": 1} for n in range(4000)]), "limit of 10,000,000"),
        ("a" * 100_000 + "\n" + "1\n" * 3000, "250 MB"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_what_is_no_table_or_too_large_is_refused(data, phrase):
    with refused(phrase):
        table(data)


def test_stray_quotes_in_tabbed_text_swallow_no_rows():
    assert [row["said"] for row in table('said\tn\n"Hello\t1\nand\t2\nbye"\t3\n')] == ['"Hello', "and", 'bye"']
    assert table('said\tn\n"a\tb\nc"\t1\n"d\te"\t2\n') == [{"said": "a\tb\nc", "n": 1}, {"said": "d\te", "n": 2}]
