import io
import json
import re
import sys

import docx
import pptx
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from fpdf import FPDF
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches

from wardian.core.failures import Failure
from wardian.documents.reading.read import read, text

GRID = [
    ["Item", "Note", "Sum"],
    ["Bolts", "a note that is long enough to wrap over two lines", "12"],
    ["Nuts", "", "3"],
]
TABLE = "| Item | Note | Sum |\n| --- | --- | --- |\n" + "\n".join(f"| {' | '.join(row)} |" for row in GRID[1:])


def document(data, name="file"):
    return json.loads(read(data, name))


def saved(file):
    file.save(out := io.BytesIO())
    return out.getvalue()


def word():
    file = docx.Document()
    file.add_heading("Łódź", 1)
    file.add_paragraph("Opening words.")
    for words, style in (("one", "Bullet"), ("inner", "Bullet 2"), ("first", "Number"), ("second", "Number")):
        file.add_paragraph(words, f"List {style}")
    for row, cells in zip(file.add_table(3, 3).rows, GRID, strict=True):
        for cell, words in zip(row.cells, cells, strict=True):
            cell.text = words
    file.add_heading("End", 2)
    return file


def pdf(*, text_page=True, scan=False, stamp=None, password=None):
    file = FPDF()
    if password:
        file.set_encryption(owner_password="owner", user_password=password)
    if text_page:
        file.add_page()
        for size, words in ((22, "Report"), (11, "Opening words, which are the body of the page."), (11, "- one")):
            file.set_font("helvetica", size=size)
            file.cell(0, 12, words, new_x="LMARGIN", new_y="NEXT")
        with file.table(GRID, line_height=5, text_align="LEFT"):
            pass
        file.cell(0, 12, "Closing words.")
    if scan:
        file.add_page()
        file.image(Image.new("L", (8, 8)), 0, 0, file.w, file.h)
        if stamp:
            file.text(10, 10, stamp)
    return bytes(file.output())


def deck():
    file = pptx.Presentation()
    slide = file.slides.add_slide(file.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Plan", "Grow\nSlowly"
    slide.placeholders[1].text_frame.paragraphs[1].level = 1
    slide.notes_slide.notes_text_frame.text = "Pause here"
    shapes = file.slides.add_slide(file.slide_layouts[6]).shapes
    figures = CategoryChartData()
    figures.categories = ["Q1", "Q2"]
    figures.add_series("Sales", (None, 4))
    shapes.add_chart(XL_CHART_TYPE.LINE, 0, Inches(5), 9, 9, figures)
    grid = shapes.add_table(3, 3, 0, Inches(2), Inches(6), Inches(1)).table
    for at, cell in enumerate(grid.iter_cells()):
        cell.text = GRID[at // 3][at % 3]
    shapes.add_textbox(Inches(4), 0, 9, 9).text = "right"
    shapes.add_group_shape().shapes.add_textbox(0, 100, 9, 9).text = "left"
    return saved(file)


def book():
    with xlsxwriter.Workbook(out := io.BytesIO()) as file:
        sheet = file.add_worksheet("Stock")
        for at, row in enumerate([["In March"], [], ["Item", "Sum"], ["a|b\nc", 0.1 + 0.2]]):
            sheet.write_row(at, 1, row)
        file.add_worksheet("Old").hide()
    return out.getvalue()


def test_word_keeps_headings_lists_and_tables_in_order():
    assert document(saved(word())) == {
        "format": "docx",
        "text": f"# Łódź\n\nOpening words.\n\n- one\n   - inner\n1. first\n2. second\n\n{TABLE}\n\n## End",
    }


def test_word_gives_the_text_that_lies_outside_plain_runs():
    file = docx.Document()
    paragraph = file.add_paragraph("Pay ")
    w = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    for xml in (
        f"<w:del {w}><w:r><w:delText>10</w:delText></w:r></w:del>",
        f"<w:ins {w}><w:r><w:t>20</w:t></w:r></w:ins>",
        f'<w:sdt {w}><w:sdtContent><w:r><w:t xml:space="preserve"> euros</w:t></w:r></w:sdtContent></w:sdt>',
        f"<w:r {w}><w:pict><w:txbxContent><w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>",
    ):
        paragraph._p.append(parse_xml(xml))
    file.add_comment(file.add_paragraph("Soon").runs, text="When?", author="Editor")
    file.sections[0].footer.paragraphs[0].text = "Confidential"
    found = document(saved(file))
    assert found["text"] == "Pay 20 euros\n\nBoxed\n\nSoon[^comment0]\n\n[^comment0]: Editor: When?"
    assert found["footers"] == ["Confidential"]
    assert "tracked changes" in found["warnings"][0]


def test_a_pdf_keeps_headings_lists_and_tables():
    expected = f"# Report\n\nOpening words, which are the body of the page.\n\n- one\n\n{TABLE}\n\nClosing words."
    assert document(pdf()) == {"format": "pdf", "text": expected, "pages": [expected]}


@pytest.mark.parametrize("stamp", [None, "Scanned with a phone"])
def test_a_scanned_page_among_others_is_pointed_out(stamp):
    found = document(pdf(scan=True, stamp=stamp))
    assert found["pages"][1] == (stamp or "")
    assert found["warnings"][0].endswith("need OCR: 2.")


def test_slides_are_read_from_the_top_left_with_their_notes():
    found = document(deck())
    chart = "Chart:\n\n|  | Sales |\n| --- | --- |\n| Q1 |  |\n| Q2 | 4 |"
    assert found["slides"] == [
        {"title": "Plan", "text": "- Grow\n   - Slowly", "notes": "Pause here"},
        {"title": "", "text": f"left\n\nright\n\n{TABLE}\n\n{chart}", "notes": ""},
    ]
    assert found["text"].startswith("## Slide 1: Plan\n\n- Grow\n   - Slowly\n\nNotes: Pause here\n\n## Slide 2\n")


def test_a_workbook_gives_every_sheet():
    assert document(book())["sheets"] == [
        {"name": "Stock", "text": "In March\n\n| Item | Sum |\n| --- | --- |\n| a\\|b<br>c | 0.3 |"},
        {"name": "Old", "text": "", "hidden": True},
    ]


def test_a_misnamed_document_is_read_as_what_it_is():
    found = document(saved(word()), "report.pdf")
    assert found["text"].startswith("# Łódź")
    assert found["warnings"] == ["It is named .pdf, but is really DOCX, and was read as that."]


def compound(stream):
    return b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(640, b"\0") + stream.encode("utf-16-le").ljust(128, b"\0")


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (lambda: pdf(password="secret"), "encrypted"),
        (lambda: compound("EncryptedPackage"), "encrypted"),
        (lambda: pdf(text_page=False, scan=True), "no text layer"),
        (lambda: pdf()[:300], "corrupt"),
        (lambda: deck()[:5000], "corrupt"),
        (lambda: compound("WordDocument"), "legacy Word"),
        (lambda: compound("PowerPoint Document"), "legacy PowerPoint"),
        (lambda: b"\n<!DOCTYPE html><title>Sign in</title>", "HTML"),
        (lambda: b"{\\rtf1 hello}", "RTF"),
        (lambda: b"\x89PNG\r\n", "image"),
        (lambda: b"just words", "plain text"),
        (bytes, "empty"),
    ],
)
def test_what_cannot_be_read_gets_its_cause(made, cause):
    with pytest.raises(Failure, match=cause):
        read(made(), "report.pdf")


def test_a_missing_library_gives_the_command_that_adds_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "wardian.documents.reading.pdf", raising=False)
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(Failure, match=r"pip install '.\[documents\]'"):
        read(pdf(), "report.pdf")


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Zürich, São Paulo – it’s “fine”", "cp1252"),
        ("£5.20, €7, 12°C", "cp1252"),
        ("Zażółć gęślą jaźń, proszę państwa, życzę miłego dnia", "cp1250"),
        ("Москва, столица России", "cp1251"),
        ("東京タワー", "cp932"),
        ("서울특별시 강남구", "cp949"),
    ],
)
def test_a_code_page_is_never_guessed_but_shown_among_the_choices(words, encoding):
    whole = "order,total\n" + "1234,56.78\n" * 30_000 + words
    with pytest.raises(Failure, match="Line 30002 is not utf-8") as refused:
        text(whole.encode(encoding), None)
    shown = re.search(f'{encoding}[^"]* gives "(.*?)"', str(refused.value))[1]
    assert all(word in words for word in shown.split())
    assert text(whole.encode(encoding), encoding)[0] == whole


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_needs_no_name(encoding):
    assert text("In Łódź 😀".encode(encoding), None)[0] == "In Łódź 😀"


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        ("Città".encode("cp1252"), None, 'cp1252.* gives "Città"'),
        ("Zürich Köln café\n".encode() + "Müller".encode("cp1252"), None, "Line 2"),
        ("a\nZürich é".encode()[:-1], None, "Line 2"),
        ("text".encode("utf-16")[:-1], None, "cut short"),
        (b"%PDF-1.7\n\xe2", None, "readDocument"),
        ("Łodz, Poland".encode("utf-16-le"), None, "utf-16-le"),
        (b"a", "klingon", "no encoding klingon"),
        (b"a", "zlib", "no encoding zlib"),
    ],
)
def test_doubtful_text_is_refused_with_its_cause(data, encoding, cause):
    with pytest.raises(Failure, match=cause):
        text(data, encoding)


def test_a_handler_reads_all_of_these_through_the_jail(make, base):
    files = {"a.docx": saved(word()), "a.pdf": pdf(), "a.pptx": deck(), "a.xlsx": book()}
    files |= {"t.csv": "a;b\nZürich;01/02/2024\n".encode("cp1252"), "w.txt": "Łódź".encode("utf-16")}
    for name, data in files.items():
        (base / name).write_bytes(data)
    (base.parent / "outside.csv").write_text("a\n1\n")
    found = make("""
        import * as fs from "host:fs-read";
        const thrown = (call) => { try { call(); } catch (error) { return error.message; } };
        export default () => ({
          starts: ["docx", "pdf", "pptx", "xlsx"].map((kind) => fs.readDocument(`a.${kind}`).text.split("\\n")[0]),
          rows: [...fs.readTable("t.csv", { dateOrder: "dmy", encoding: "cp1252" }),
            ...fs.readTable("a.xlsx", { text: ["Item"] })],
          text: [fs.readFile("w.txt", "utf8"), fs.readFile("t.csv", "latin-1").content.slice(4, 10)],
          chunk: fs.readFileChunk("w.txt", 2, 8).error,
          unclear: thrown(() => fs.readTable("t.csv", { encoding: "cp1252" })),
          option: thrown(() => fs.readTable("t.csv", { separator: ";" })),
          outside: thrown(() => fs.readTable("../outside.csv")),
        });""").output
    assert found["starts"] == ["# Łódź", "# Report", "## Slide 1: Plan", "## Stock"]
    assert found["rows"] == [{"a": "Zürich", "b": "2024-02-01"}, {"Item": "a|b\nc", "Sum": pytest.approx(0.3)}]
    assert found["text"] == [{"content": "Łódź", "encoding": "utf-16"}, "Zürich"]
    assert "not UTF-8" in found["chunk"]
    assert found["unclear"].startswith('t.csv: Column "b" has "01/02/2024" in row 2')
    assert "delimiter" in found["option"]
    assert "outside" in found["outside"]


def test_the_figures_of_a_chart_do_not_make_headings_of_a_little_prose():
    file = FPDF()
    file.add_page()
    for size, words in [(22, "Report"), (11, "Sales grew this year."), *((8, f"${n}0,000") for n in range(1, 9))]:
        file.set_font("helvetica", size=size)
        file.cell(0, 12, words, new_x="LMARGIN", new_y="NEXT")
    assert document(bytes(file.output()))["text"].startswith("# Report\n\nSales grew this year.")


def test_text_decoder_reads_any_encoding(make):
    code = """export default () => {
      const read = (label, ...bytes) => new TextDecoder(label).decode(Uint8Array.from(bytes));
      const thrown = (call) => { try { call(); } catch (error) { return error.message; } };
      const pieces = new TextDecoder("Shift_JIS"), strict = new TextDecoder("cp932", { fatal: true });
      return [read("latin1", 0x93, 0xe9), read("windows-1251", 0xdf), read("utf-16le", 0xff, 0xfe, 65, 1),
        pieces.decode(Uint8Array.of(0x82), { stream: true }) + pieces.decode(Uint8Array.of(0xb2)), read("cp850"),
        thrown(() => read("klingon", 65)), thrown(() => strict.decode(Uint8Array.of(0x82)))];
    }"""
    *texts, unknown, cut = make(code).output
    assert texts == ["“é", "Я", "Ł", "ご", ""]
    assert unknown.startswith("There is no encoding klingon. Name the encoding")
    assert cut.startswith("Line 1 is not cp932")


@pytest.mark.slow
def test_files_that_libreoffice_saves(convert, base):
    (base / "a.docx").write_bytes(saved(word()))
    assert TABLE in document(convert(base / "a.docx").read_bytes())["text"]
    with pytest.raises(Failure, match="legacy Word"):
        read(convert(base / "a.docx", "doc").read_bytes(), "a.doc")
