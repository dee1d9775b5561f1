"""What the first code that a model writes comes out as."""

import io
import json
import zipfile

import openpyxl
import pptx
import pypdfium2
import pytest
import typst

from wardian.documents import fonts
from wardian.documents.reading.read import read

IMPORTS = 'import * as fs from "host:fs-write"; import * as m from "ha:%s";'


def build(make, module, body, **settings):
    charts = f'import * as c from "ha:{module}-charts";' if module != "xlsx" else ""
    code = f"{IMPORTS % module}{charts} export default () => {{ {body}; return m.exportToFile(d, 'a.{module}', fs) }}"
    made = make(code, **settings)
    return made.error or made.files[f"a.{module}"]


def test_a_pdf_has_white_pages_and_its_chart_shows_the_unit(make):
    path = build(
        make,
        "pdf",
        """const d = m.createDocument(); m.addContent(d, [
          c.barChart({series: [{values: [1234.4, -20, 2500000]}], numberFormat: "$#,##0"}),
          c.lineChart({series: [{values: [0.001, 0.012]}], numberFormat: "0%"})])""",
    )
    with pypdfium2.PdfDocument(path) as document:
        assert document[0].render(scale=0.1).to_pil().getpixel((1, 1))[:3] == (255, 255, 255)
        words = document[0].get_textpage().get_text_range().split()
    assert {"$1,234", "−$20", "$2.5M", "0.2%", "1%"} <= set(words)


def test_a_slide_chart_shows_the_unit_but_not_on_a_second_axis(make):
    combo = """const d = m.createPresentation(); m.chartSlide(d, {title: "T", chart: c.comboChart({categories: ["a"],
      barSeries: [{values: [5000]}], lineSeries: [{values: [3]}], showValues: true, numberFormat: %s})})"""
    (shape,) = (
        each for each in pptx.Presentation(build(make, "pptx", combo % '"R&$#,##0"')).slides[0].shapes if each.has_chart
    )
    codes = shape.chart.element.xpath
    assert codes(".//c:valAx/c:numFmt/@formatCode") == ['"R&$"#,##0', "General"]
    assert codes(".//c:ser//c:dLbls/c:numFmt/@formatCode") == ['"R&$"#,##0', "#,##0"]
    assert 'must be like "$#,##0"' in build(make, "pptx", combo % '"currency"', fails=True)


def test_a_large_figure_has_room_for_a_wider_font(make):
    stats = json.dumps([{"value": "$481,144", "label": "Revenue"}] * 4)
    path = build(make, "pptx", f"const d = m.createPresentation(); m.statGridSlide(d, {{stats: {stats}}})")
    card = next(each for each in pptx.Presentation(path).slides[0].shapes if each.has_text_frame and "$" in each.text)
    size = card.text_frame.paragraphs[0].runs[0].font.size.pt
    assert fonts.metrics("Segoe UI", True).width("$481,144", size) * 1.2 < card.width.pt - 0.3 * 72


def test_a_sheet_prints_its_chart_whole_and_heads_figures_on_the_right(make):
    sheet = """const d = m.createWorkbook(), s = d.addSheet(); s.addRow(1, ["Region", "Revenue"], {bold: true});
      s.addData([["North", {formula: "1+2"}], ["South", 4]], "A2");
      s.addChart({categories: "A2:A3", series: [{values: "B2:B3"}]})"""
    data = build(make, "xlsx", sheet).read_bytes()
    found = openpyxl.load_workbook(io.BytesIO(data)).active
    assert (found.sheet_properties.pageSetUpPr.fitToPage, found.page_setup.fitToHeight) == (True, 0)
    assert [cell.alignment.horizontal for cell in found[1]] == [None, "right"]
    assert b"<c:legend>" not in zipfile.ZipFile(io.BytesIO(data)).read("xl/charts/chart1.xml")
    scaled = openpyxl.load_workbook(build(make, "xlsx", sheet + "; s.setPageSetup({scale: 80})")).active
    assert not (scaled.sheet_properties.pageSetUpPr and scaled.sheet_properties.pageSetUpPr.fitToPage)


@pytest.mark.parametrize("inset", [3, 4])
def test_the_figures_of_a_tight_pdf_table_keep_their_columns(inset):
    cells = "[Q1], [6,000,000], [6,210,000], [(210,000)], [Q2], [6,500,000], [6,320,000], [(180,000)]"
    source = f"#set text(size: 12pt)\n#table(columns: 4, inset: {inset}pt, {cells})\n\nIn 2025 2026 was far off."
    text = json.loads(read(typst.compile(source.encode()), "a.pdf"))["text"]
    assert "| Q2 | 6,500,000 | 6,320,000 | (180,000) |" in text
    assert text.endswith("\n\nIn 2025 2026 was far off.")
