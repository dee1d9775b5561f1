"""What decks, PDFs and Word files have in common."""

import io
import json
import re
import sys
import zipfile
from importlib import import_module
from types import SimpleNamespace

import pypdf
import pytest
from PIL import Image

from wardian.core.failures import Failure
from wardian.core.options import Options
from wardian.documents.markup import markdown_to_text
from wardian.sandbox.modules import builtin_modules
from wardian.tools.modules import module_info

TABLES = {
    "pptx": "const doc = m.createPresentation(); m.customSlide(doc, {shapes: m.table({rows})})",
    "pdf": "const doc = m.createDocument(); m.addContent(doc, [m.table({rows})])",
    "docx": "const doc = m.createDocument(); m.addContent(doc, [m.table({rows})])",
}


@pytest.fixture
def export(make):
    def run(kind, statements):
        code = f"""import * as m from "ha:{kind}"; import * as fsWrite from "host:fs-write";
          export default function () {{ {statements}; return m.exportToFile(doc, "out.{kind}", fsWrite); }}"""
        made = make(code)
        run.findings = made.output.get("findings", [])
        return made.files[f"out.{kind}"]

    return run


def xml(path, name=r"slides/slide1|document"):
    with zipfile.ZipFile(path) as file:
        return next(file.read(each).decode() for each in file.namelist() if re.search(rf"/({name})\.xml$", each))


def words(path):
    if path.suffix == ".pdf":
        return pypdf.PdfReader(path).pages[0].extract_text().split()
    return " ".join(re.findall(r"<[aw]:t\b[^>]*>([^<]*)</[aw]:t>", xml(path))).split()


@pytest.mark.parametrize("kind", TABLES)
def test_numbers_and_dates_are_written_as_a_person_would(export, monkeypatch, kind):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Tokyo")
    rows = """const rows = [[new Date(2027, 0, 31), 4426.000000000008, 15], [new Date("2027-02-01"), 50 / 3, 12.8],
      [new Date(2027, 1, 2, 9, 30), -122.33207081, 0.1 + 0.2], ["1.23456789012345678", 1 / 300, 7.25]]"""
    assert " ".join(words(export(kind, f"{rows}; {TABLES[kind]}"))) == (
        "2027-01-31 4426 15.00 2027-02-01 16.67 12.80 2027-02-02 09:30 -122.33207081 0.30 "
        "1.23456789012345678 0.00333 7.25"
    )


@pytest.mark.parametrize(("kind", "right"), [("pptx", 'algn="r"'), ("docx", 'w:val="right"')])
def test_only_columns_of_figures_align_right(export, kind, right):
    path = export(kind, f'const rows = [[2026, "$1,200", "a"], [2027, "n/a", "7"]]; {TABLES[kind]}')
    assert xml(path).count(right) == 2


@pytest.mark.parametrize(("form", "mode"), [("GIF", "P"), ("JPEG", "CMYK"), ("WEBP", "RGB")])
def test_a_pdf_shows_pictures_of_any_format(export, form, mode):
    Image.new("RGB", (8, 8), "red").convert(mode).save(file := io.BytesIO(), form)
    path = export(
        "pdf", f"const doc = m.createDocument(); m.addContent(doc, [m.image({{data: {list(file.getvalue())}}})])"
    )
    assert pypdf.PdfReader(path).pages[0].images[0].image.convert("RGB").getpixel((4, 4)) == pytest.approx(
        (255, 0, 0), abs=8
    )


@pytest.mark.parametrize("kind", TABLES)
def test_markdown_in_plain_text_is_reported_but_not_in_code(export, kind):
    parts = '[m.bulletList({items: ["**Rain** fell", "2**3**4"], %s}), m.codeBlock({code: "**x**", %s})]'
    deck = f"const doc = m.createPresentation(); doc.addBody({parts % ('h: 2', 'y: 4')})"
    export(kind, deck if kind == "pptx" else f"const doc = m.createDocument(); m.addContent(doc, {parts % ('', '')})")
    assert [re.findall("shows (.*) with its asterisks", each) for each in export.findings] == [["'**Rain**'"]]


@pytest.mark.slow
def test_a_table_that_ends_a_word_file_adds_no_blank_page(export, convert):
    table = 'm.table({rows: [["a"]]})'
    filled = f'm.paragraph({{text: "x", spaceAfter: 60}}), {table}'
    page = "{pageSize: {width: 300, height: 120}, margins: 10}"
    path = export("docx", f"const doc = m.createDocument({page}); m.addContent(doc, [{filled}])")
    assert len(pypdf.PdfReader(convert(path)).pages) == 1


def test_a_list_typed_with_dashes_gets_no_second_bullet(export):
    slide = 'const doc = m.createPresentation(); m.contentSlide(doc, {title: "T", items: %s})'
    assert words(export("pptx", slide % '"- a\\n- b"')) == ["T", "a", "b"]
    assert words(export("pptx", slide % '["- 5%", "+ 2%"]')) == ["T", "-", "5%", "+", "2%"]


def test_a_footnote_that_nothing_refers_to_is_kept():
    text = markdown_to_text("Rain[^b]\n\n[^a]: Unused\n[^b]: Used\n\n```\n[^c]: code\n```")
    assert text.split() == ["Rain1", "[^c]:", "code", "1.", "Used", "2.", "Unused"]
    assert markdown_to_text("```\n[^c]: never closed").strip() == "[^c]: never closed"


@pytest.mark.parametrize(
    ("kind", "library"), {"xlsx": "xlsxwriter", "pptx": "pptx", "pdf": "typst", "docx": "docx"}.items()
)
def test_without_the_extra_the_error_gives_the_install_command(monkeypatch, kind, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"wardian.documents.{kind}", raising=False)
    with pytest.raises(Failure, match=re.escape("pip install '.[documents]'")):
        import_module(f"wardian.documents.{kind}")


@pytest.mark.parametrize("name", [name for name in builtin_modules() if name.startswith("ha:")])
async def test_the_model_sees_all_of_what_a_module_offers(name, tmp_path):
    state = SimpleNamespace(holdings=SimpleNamespace(plugins={}))
    info = await module_info(SimpleNamespace(gate=SimpleNamespace(home=tmp_path), state=state), name)
    assert len(json.dumps(info).encode()) < Options().output_threshold
