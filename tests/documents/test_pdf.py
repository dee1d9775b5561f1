"""`ha:pdf` through real runs. Files are read back with pypdf, which neither wrote nor checked them."""

import io
import re
from pathlib import Path

import pypdf
import pypdfium2
import pytest
from PIL import Image

from wardian.documents import fonts

HERE = Path(__file__).parent
PROSE = "Ferns grow under glass. "


@pytest.fixture
def run(make, base):
    """Runs statements that have `doc`, `event`, `add(...elements)` and `many(count, make)`, then exports."""
    Image.new("RGB", (300, 200), "teal").save(base / "photo.jpg")
    (base / "own.ttf").write_bytes(next(fonts.folders()[3].rglob("*.ttf")).read_bytes())

    def handler(body, event=None, **options):
        code = f"""
import * as p from "ha:pdf";
import * as c from "ha:pdf-charts";
import * as fsWrite from "host:fs-write";
import {{ readFileBinary }} from "host:fs-read";
const many = (count, make) => Array.from({{ length: count }}, (_, at) => make(at));
export default function (event) {{
  const doc = p.createDocument({{ theme: "light-clean" }});
  const add = (...elements) => p.addContent(doc, elements);
  {body};
  return p.exportToFile(doc, "out.pdf", fsWrite);
}}"""
        return make(code, event, **options)

    return handler


def reader(made):
    return pypdf.PdfReader(made.files["out.pdf"])


def pages(made):
    return [page.extract_text() for page in reader(made).pages]


def squeezed(made):
    return re.sub(r"\s", "", "".join(pages(made)))


def boxes(made, word):
    """The left, bottom, right and top of each character of a word on the first page."""
    text = pypdfium2.PdfDocument(made.files["out.pdf"].read_bytes())[0].get_textpage()
    start, count = text.search(word).get_next()
    return [text.get_charbox(at) for at in range(start, start + count)]


@pytest.mark.parametrize("theme", ["light-clean", "corporate-blue", "brutalist"])
@pytest.mark.usefixtures("run")
def test_every_builder_passes_the_checks(make, theme):
    made = make((HERE / "pdf_gallery.js").read_text(), {"theme": theme})
    assert "findings" not in made.output
    assert len(pypdf.PdfReader(made.files[f"{theme}.pdf"]).pages) == made.output["pages"] > 8


def test_the_example_has_bookmarks_and_leaves_its_cover_unnumbered(make):
    made = make((HERE.parents[1] / "examples/report.js").read_text())
    report = pypdf.PdfReader(made.files["report.pdf"])
    assert [mark.title for mark in report.outline if not isinstance(mark, list)] == ["Summary", "Product lines"]
    assert [page.extract_text().split()[-1] for page in report.pages] == ["2027", "1", "2"]
    assert (report.metadata.title, made.findings) == ("A year under glass", [])


def test_each_script_is_drawn_and_markup_stays_text(run):
    texts = ["Łódź", "Ελληνικά", "Привет", "ご確認ください", "中文", "한국어", '#read("x") $a$ *b* \\ @r <l> -- "q"']
    made = run("add(event.map((text) => p.paragraph({ text })))", texts)
    assert pages(made)[0].splitlines() == texts


def test_arabic_is_joined_and_starts_at_the_right(run):
    made = run('add(p.paragraph({ text: "ببب عالم 7" }))')
    assert "عالم" in pages(made)[0]
    assert 450 < boxes(made, "7")[0][0] < 490
    used = [font.get_object() for font in reader(made).pages[0]["/Resources"]["/Font"].values()]
    glyphs = next(font for font in used if "Arabic" in font["/BaseFont"])["/ToUnicode"].get_data()
    assert glyphs.count(b"<0628>") == 3  # Its first, middle and last forms.


@pytest.mark.parametrize(("text", "named"), [("ཀ", "ཀ (U+0F40)"), ("中\u0e49", "(U+4E2D U+0E49)")])
def test_what_no_font_can_draw_is_named_and_nothing_is_written(run, text, named):
    made = run('add(p.paragraph({ text: "ok" }), p.table({ rows: [[event]] }))', text, fails=True)
    assert named in made.error
    assert "element 1 (table)" in made.error
    assert not made.files


def test_control_characters_and_empty_elements_give_a_clean_file(run):
    made = run(r"""add(p.paragraph({ text: "a\u0007b\r\nc\u0000" }), p.heading({ text: "" }), p.codeBlock({ code: "" }),
      p.bulletList({ items: [] }), p.richText({ paragraphs: [{ runs: [] }] }), p.twoColumn({ left: [], right: [] }))""")
    assert pages(made) == ["ab\nc"]


def test_a_long_table_continues_with_its_header(run):
    made = run('add(p.table({ headers: ["Name", "Units"], rows: many(100, (at) => [`row${at}`, at]) }))')
    assert len(pages(made)) > 2
    assert all(page.startswith("Name Units") for page in pages(made))
    assert re.findall(r"row(\d+) \1\b", " ".join(pages(made))) == [str(at) for at in range(100)]


def test_a_wide_table_is_split_rather_than_its_figures(run):
    made = run('add(p.table({ rows: [["key", ...many(30, (at) => 1000000 + at)]] }))')
    assert re.findall(r"\d+", pages(made)[0]) == [str(1000000 + at) for at in range(30)]
    assert pages(made)[0].count("key") > 1
    assert "in parts" in made.findings[0]


@pytest.mark.parametrize(
    "element",
    [
        "p.paragraph({ text })",
        "p.codeBlock({ code: text })",
        "p.calloutBox({ text })",
        'p.table({ rows: [["", text]] })',
        "p.table({ headers: [text], rows: [] })",
        "p.twoColumn({ left: [], right: [p.bulletList({ items: [text] })] })",
        "p.richText({ paragraphs: [{ runs: text.match(/.{20}/g).map((text, at) => ({ text, bold: at % 2 > 0 })) }] })",
    ],
)
def test_no_text_is_lost_from_a_long_word_or_a_long_passage(run, element):
    text = "W" * 2000 + " " + "ab\xa0" * 333 + PROSE * 250
    made = run(f"const text = event; add({element})", text)
    assert squeezed(made).replace("•", "") == re.sub(r"\s", "", text)


def test_ragged_rows_are_filled_and_figures_align_right(run):
    made = run('add(p.table({ headers: ["a", "b", "c"], rows: [["x", "1,000"], ["y", 70, null]] }))')
    assert boxes(made, "1,000")[-1][2] == pytest.approx(boxes(made, "70")[-1][2], abs=0.1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('p.paragraph({ text: "a", fontsize: 9 })', "Did you mean fontSize?"),
        ('p.table({ headers: ["a"], rows: [[1], [1, 2]] })', "rows[1] has 2 items"),
        ("p.table({ rows: [[1, NaN]] })", "rows[0][1]"),
        ('add("text")', "elements[0] must be an element"),
        ('add(p.paragraph({ text: "a", font: "Comic" }))', "element 0 (paragraph): There is no font 'Comic'"),
        ('add(p.image({ data: readFileBinary("photo.jpg").slice(0, 700) }))', "(image): The picture is damaged"),
        ('p.registerCustomFont(doc, { name: "F", data: new Uint8Array(9) })', "The font 'F' cannot be read"),
        ('p.link({ text: "a", url: "javascript:x" })', "url must be"),
        ("p.twoColumn({ left: [p.pageBreak()], right: [] })", "left holds a pageBreak"),
        ("p.addContent(doc, [p.rule()], { margins: 400 })", "leave no room"),
        ("add(many(51, () => c.barChart({ series: [{ values: [1] }] })))", "50 charts"),
        ("p.dict({})", "Use addContent"),
        ("", "has no pages"),
    ],
)
def test_bad_input_is_refused_with_its_place(run, body, message):
    assert message in run(body, fails=True).error


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('doc.drawText("One", 99, 99); doc.drawText("Two", 104, 101)', '"Two" at (104, 101) overlaps "One"'),
        ('add(p.paragraph({ text: "Flow" })); doc.drawText("Drawn", 75, 84)', 'overlaps "Flow"'),
        ('doc.drawText("Too far to the right", 560, 99)', "runs off the page"),
        ('doc.drawText("Hid", 99, 99); doc.drawRect(90, 80, 99, 40, { fill: "000000" })', "lies under a shape"),
        ("many(3, () => doc.addPage()); p.addPageNumbers(doc)", "Page 2: it holds nothing"),
    ],
)
def test_faults_stop_the_export(run, body, message):
    made = run(body, fails=True)
    assert message in made.error
    assert not made.files


def test_faint_text_is_reported_and_default_colours_adapt_to_their_fill(run):
    made = run("""add(p.paragraph({ text: "faint", color: "DDDDDD" }), p.calloutBox({ text: "a", bgColor: "102030" }),
      p.table({ headers: ["a"], rows: [[1], [2]], style: { headerBg: "FFFF00", altRowBg: "000000" } }));
      doc.drawRect(0, 600, 300, 50, { fill: "222222" }); doc.drawText("dim", 20, 630)""")
    first, second = made.output["findings"]
    assert re.search('"faint".*DDDDDD on FFFFFF', first)
    assert re.search('"dim".*333333 on 222222', second)
    assert first in made.findings[0]


def test_positions_and_measures_agree_with_the_file(run):
    made = run("""const content = [p.heading({ text: "Title" }), p.paragraph({ text: "word ".repeat(90) })];
      const { lastY } = add(content), width = p.measureText("HAVANAH", "Helvetica", 20);
      doc.drawText("HAVANAH", 100, lastY + 50, { fontSize: 20 });
      add(p.paragraph({ text: "After" }));
      console.log(JSON.stringify([lastY, p.estimateHeight(content), width, doc.pageCount]))""")
    last_y, height, width, count = map(float, made.findings[0].strip("[]").split(","))
    drawn = boxes(made, "HAVANAH")
    assert (last_y, count) == (pytest.approx(72 + height), 1)
    assert (drawn[0][0], drawn[-1][2]) == pytest.approx((100, 100 + width), abs=2)
    assert 841.89 - drawn[0][1] == pytest.approx(last_y + 50, abs=0.2)
    assert boxes(made, "After")[0][3] < drawn[0][1]


@pytest.mark.parametrize(("lines", "count", "said"), [(33, 1, "was shrunk"), (70, 3, "does not fit")])
def test_max_pages_shrinks_content_or_says_that_it_cannot(run, lines, count, said):
    made = run("p.addContent(doc, many(event, (at) => p.paragraph({ text: `L${at}` })), { maxPages: 1 })", lines)
    assert (made.output["pages"], len(" ".join(pages(made)).split())) == (count, lines)
    assert said in made.findings[0]


def test_page_breaks_leave_no_blank_pages(run):
    made = run("""const text = p.heading({ text: "Page" });
      add(p.pageBreak(), text, p.pageBreak(), p.pageBreak(), text, p.pageBreak()); add(text, p.pageBreak());
      p.addPageNumbers(doc, { skipPages: 1, startNumber: 5 })""")
    assert [page.split() for page in pages(made)] == [["Page"], ["Page", "5"], ["Page", "6"]]


def test_a_photo_keeps_its_bytes_and_one_taken_sideways_is_turned(run, base):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.new("RGB", (300, 200)).save(base / "turned.jpg", exif=exif)
    made = run('add(["photo.jpg", "turned.jpg"].map((name) => p.image({ data: readFileBinary(name) })))')
    assert (base / "photo.jpg").read_bytes() in made.files["out.pdf"].read_bytes()
    assert sorted(each.image.size for each in reader(made).pages[0].images) == [(200, 300), (300, 200)]


def test_text_in_an_own_font_is_drawn_in_it_and_can_be_found(run):
    made = run("""p.registerCustomFont(doc, { name: "Own", data: readFileBinary("own.ttf") });
      doc.drawText("Heavy words", 100, 100, { font: "Own", fontSize: 30 }); doc.drawText("", 9, 9, { font: "Own" });
      console.log(p.measureText("Heavy words", "Own", 30) - p.measureText("Heavy words", "Helvetica", 30))""")
    picture = pypdfium2.PdfDocument(made.files["out.pdf"].read_bytes())[0].render().to_pil().convert("L")
    left, _, right, _ = picture.point(lambda level: 255 * (level < 128)).getbbox()
    plain = fonts.metrics("Helvetica").width("Heavy words", 30)
    assert right - left == pytest.approx(plain + float(made.findings[0]), abs=6)
    assert right - left > plain + 20
    assert squeezed(made) == "Heavywords"


def test_the_same_description_gives_the_same_bytes_also_after_restoring(run):
    body = """const kept = p.createDocument({ title: "T", author: "A", subject: "S", creator: "C" });
      p.addContent(kept, [p.paragraph({ text: "é 中" }), p.image({ data: readFileBinary("photo.jpg") })]);
      p.exportToFile(kept, "first.pdf", fsWrite);
      return p.exportToFile(p.restoreDocument(p.serializeDocument(kept)), "out.pdf", fsWrite)"""
    files = [path.read_bytes() for _ in range(2) for path in run(body).files.values()]
    info = pypdf.PdfReader(io.BytesIO(files[0])).metadata
    assert (len(files), len(set(files))) == (4, 1)
    assert (info.title, info.author, info.subject, info.creator, info.creation_date) == ("T", "A", "S", "C", None)


@pytest.mark.usefixtures("run")
@pytest.mark.slow
def test_every_documented_option_changes_the_file(make):
    made = make((HERE / "pdf_options.js").read_text())
    assert made.output["tried"] > 150
    assert made.output["ignored"] == []


def test_bars_are_in_proportion_to_their_values(run):
    made = run('add(c.barChart({ categories: ["a", "b", "c"], series: [{ values: [1200, 2400000, -600000] }] }))')
    page = pypdfium2.PdfDocument(made.files["out.pdf"].read_bytes())[0]
    bounds = [each.get_bounds() for each in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_PATH])]
    _, tall, low = [(bottom, top) for left, bottom, right, top in bounds if right - left < 99]
    assert (tall[1] - tall[0]) / (low[1] - low[0]) == pytest.approx(4, rel=0.01)
    assert low[1] == pytest.approx(tall[0])
    assert pages(made)[0].split()[3:] == ["1,200", "2.4M", "−600,000"]


def test_charts_at_their_limits_keep_every_label(run):
    made = run("""const names = many(100, (at) => `Name${at}.`), values = many(100, (at) => at);
      add(c.barChart({ horizontal: true, categories: names, series: [{ values }] }),
        c.pieChart({ labels: names, values }),
        c.lineChart({ series: many(24, (at) => ({ name: `Line${at}.`, values: [at, null, 0] })) }),
        c.barChart({ series: [{ values: [0, 0] }] }), c.lineChart({ series: [{ values: [null] }] }))""")
    text = squeezed(made)
    assert [text.count(f"Name{at}.") for at in range(100)] == [2] * 100
    assert all(f"Line{at}." in text for at in range(24))


def test_markdown_becomes_a_pdf_in_one_call(run):
    source = "# Plan\n\n**Bold** <b>x</b> [site](https://example.com) [local](a.md)\n\n7. one\n   - two\n\n"
    source += "|h|n|\n|-|-|\n|cell|1|\n\n```\n  code\n```\n\n> said[^1]\n\n![alt](photo.jpg 'Caption')\n\n[^1]: Note"
    body = """const images = { "photo.jpg": readFileBinary("photo.jpg") };
      return p.markdownToPdf(event, "out.pdf", fsWrite, { images })"""
    made = run(body, source)
    page = reader(made).pages[0]
    assert squeezed(made) == "PlanBold<b>x</b>sitelocal7.one–twohncell1codesaid[1]Caption1.Note1"
    assert [link.get_object()["/A"]["/URI"] for link in page["/Annots"]] == ["https://example.com"]
    assert (reader(made).metadata.title, len(page.images)) == ("Plan", 1)


def test_a_heading_stays_on_the_page_where_its_long_table_starts(run):
    made = run("""for (let lines = 36; lines < 42; lines++) add([
      p.textBlock({ lines: Array(lines).fill("x"), lineHeight: 1.45 }), p.heading({ text: "Stock", level: 2 }),
      p.table({ headers: ["Name"], rows: Array.from({ length: 20 }, (_, n) => [`row${n}.`]) }), p.pageBreak()])""")
    pages = [page.extract_text() for page in pypdf.PdfReader(made.files["out.pdf"]).pages]
    assert ["Stock" in text for text in pages] == ["row0." in text for text in pages]
    assert {"x" in text for text in pages if "Stock" in text} == {True, False}
