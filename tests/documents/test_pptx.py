"""Decks through a real run, read back with python-pptx."""

import io
import itertools
import re
import time
import zipfile
from pathlib import Path

import openpyxl
import pptx
import pypdf
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from pptx.dml.color import RGBColor
from pptx.enum.dml import MSO_THEME_COLOR
from pptx.util import Inches

ROOT = Path(__file__).parents[2]
GALLERY = Path(__file__).with_name("pptx_gallery.js").read_text("utf-8")
HANDLER = """
import * as p from "ha:pptx";
import * as c from "ha:pptx-charts";
import * as core from "ha:ooxml-core";
import { readFileBinary as read } from "host:fs-read";
import * as fsWrite from "host:fs-write";
export default function (event) {
  let pres = p.createPresentation(%s);
  const add = (...shapes) => p.customSlide(pres, { shapes });
  const many = (count, make) => Array.from({ length: count }, (_, at) => make(at));
  %s;
  p.exportToFile(pres, "out.pptx", fsWrite);
}"""
LIGHT = '{ theme: "light-clean" }'
CHART = '{ categories: ["a", "b"], series: [{ name: "s", values: [1, 2] }] }'


class Deck:
    def __init__(self, made):
        self.path = made.files["out.pptx"]
        self.file = pptx.Presentation(self.path)
        self.slides = list(self.file.slides)
        self.titles = [slide.shapes.title and slide.shapes.title.text for slide in self.slides]
        self.findings = "\n".join(made.findings)

    def texts(self, name=""):
        shapes = (shape for slide in self.slides for shape in slide.shapes if shape.name.startswith(name))
        return [text for shape in shapes for text in texts(shape)]

    def xml(self, index=0):
        return self.slides[index].part.blob.decode()


def texts(shape):
    paragraphs = shape.element.xpath(".//a:p")
    return [paragraph.text for paragraph in paragraphs if paragraph.text]


def sizes(shape):
    return {int(size) / 100 for size in shape.element.xpath(".//a:rPr/@sz")}


@pytest.fixture
def deck(make):
    return lambda code, event=None, look=LIGHT: Deck(make(HANDLER % (look, code), event))


@pytest.fixture
def refused(make):
    return lambda code, look=LIGHT: make(HANDLER % (look, code), fails=True).error


@pytest.fixture
def photos(base):
    Image.new("RGB", (300, 200), "#203040").save(base / "wide.jpg")
    Image.new("RGBA", (100, 200), "#e0c060").save(base / "tall.png")


@pytest.fixture
def template(base):
    """PowerPoint's own 4:3 layouts, with a slide, a section and an author of its own."""
    file = pptx.Presentation()
    slide = file.slides.add_slide(file.slide_layouts[0])
    slide.shapes.title.text = slide.notes_slide.notes_text_frame.text = "Confidential sample"
    file.core_properties.author = "Confidential author"
    file.element.append(
        pptx.oxml.parse_xml(
            '<extLst xmlns="http://schemas.openxmlformats.org/presentationml/2006/main"><ext uri="x"><sectionLst '
            'xmlns="http://schemas.microsoft.com/office/powerpoint/2010/main"><section name="Confidential"/>'
            "</sectionLst></ext></extLst>"
        )
    )
    file.save(base / "brand.pptx")
    return base / "brand.pptx"


def test_builders_fill_real_layouts_and_leave_no_placeholder_empty(deck):
    made = deck("""
      p.titleSlide(pres, { title: "R&D <2027>", notes: "one\\ntwo" });
      p.sectionSlide(pres, { title: "B", subtitle: "b" });
      p.contentSlide(pres, { title: "C", items: ["x", ["y"], { text: "z", bold: true }] });
      p.twoColumnSlide(pres, { title: "D", leftItems: "l", rightItems: ["r"] });
      p.comparisonSlide(pres, { title: "E", leftItems: ["l"], rightItems: ["r"] });
      add(p.textBox({ y: 0.4, h: 0.8, fontSize: 32, text: "F" }));
      p.blankSlide(pres)""")
    assert made.titles == ["R&D <2027>", "B", "C", "D", "E", "F", None]
    assert [slide.slide_layout.name for slide in made.slides] == [
        *("Title Slide", "Section Header", "Title and Content", "Two Content", "Comparison", "Title Only", "Blank")
    ]
    assert all(shape.is_placeholder and shape.text for slide in made.slides for shape in slide.shapes)
    assert [(each.text, each.level) for each in made.slides[2].placeholders[1].text_frame.paragraphs] == [
        *(("x", 0), ("y", 1), ("z", 0))
    ]
    assert not re.search("<a:off|sz=|Clr val", made.xml(2).partition("<p:sp>")[2]), "the layout gives place and style"
    assert made.slides[0].notes_slide.notes_text_frame.text == "one\ntwo"
    assert not made.findings


def test_colours_refer_to_the_theme(deck):
    made = deck('add(p.rect({ fill: pres.theme.accent2, text: "a" }))', look='{ theme: { accent2: "#123456" } }')
    assert made.slides[0].shapes[0].fill.fore_color.theme_color == MSO_THEME_COLOR.ACCENT_2
    assert b'<a:accent2><a:srgbClr val="123456"/>' in zipfile.ZipFile(made.path).read("ppt/theme/theme1.xml")


def test_a_chart_carries_its_data_and_text_stays_text(deck):
    made = deck("""p.chartSlide(pres, { title: "T", chart: c.comboChart({ categories: ["=1+1", "<b>\\u0007"],
      barSeries: [{ name: "{=A1}", values: [1000, null] }], lineSeries: [{ name: "l", values: [1.5, 2] }] }) })""")
    chart = made.slides[0].shapes[1].chart
    assert [[each.values for each in plot.series] for plot in chart.plots] == [[(1000, None)], [(1.5, 2)]]
    assert len(chart.element.xpath(".//c:valAx")) == 2
    sheet = openpyxl.load_workbook(io.BytesIO(chart.part.chart_workbook.xlsx_part.blob)).active
    assert list(sheet.values) == [(None, "{=A1}", "l"), ("=1+1", 1000, 1.5), ("<b>", None, 2)]
    assert sheet["A2"].data_type == sheet["B1"].data_type == "s"


@pytest.mark.usefixtures("photos")
def test_the_same_description_gives_the_same_bytes(make):
    first = make(GALLERY, {"theme": "sunset"}).files["sunset.pptx"].read_bytes()
    time.sleep(2)  # A ZIP entry's clock ticks every two seconds.
    assert make(GALLERY, {"theme": "sunset"}).files["sunset.pptx"].read_bytes() == first


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("theme", ["light-clean", "corporate-blue", "emerald", "brutalist"])
def test_the_builders_pass_the_checks_in_light_and_dark_themes(make, theme):
    findings = make(GALLERY, {"theme": theme}).output["findings"]
    assert [finding for finding in findings if "continues to slide" not in finding] == []


def test_the_example_has_no_findings(make):
    assert "findings" not in make((ROOT / "examples/deck.js").read_text("utf-8")).output


def test_a_long_list_continues_and_is_reported_though_the_result_is_dropped(deck):
    made = deck(
        'p.contentSlide(pres, { title: "T", notes: "n", items: many(40, (at) => `${at} ${"word ".repeat(20)}`) })'
    )
    count = len(made.slides)
    assert made.titles == [f"T ({number}/{count})" for number in range(1, count + 1)]
    assert [text.split()[0] for text in made.texts("text")] == [str(number) for number in range(40)]
    assert [slide.has_notes_slide for slide in made.slides] == [True] + [False] * (count - 1)
    assert f"Slide 1: the content did not fit, so it continues to slide {count}." in made.findings


def test_numbers_carry_on_over_slides(deck):
    made = deck("add(p.numberedList({ startAt: 5, items: many(30, String) }))")
    lists = [slide.shapes[0] for slide in made.slides]
    assert set(lists[1].element.xpath(".//a:buAutoNum/@startAt")) == {str(5 + len(texts(lists[0])))}


def test_a_tables_footer_row_is_bold(deck):
    made = deck('pres.addBody(p.table({ rows: [["a", 1]], footerRow: ["Total", 1] }), { title: "T" })')
    runs = [row.cells[0].text_frame.paragraphs[0].runs[0] for row in made.slides[0].shapes[1].table.rows]
    assert [(run.text, bool(run.font.bold)) for run in runs] == [("a", False), ("Total", True)]


def test_a_long_table_repeats_its_header_and_stays_on_the_slide(deck):
    made = deck('pres.addBody(p.table({ y: 4, headers: ["n", "x"], rows: many(40, (at) => [at]) }), { title: "T" })')
    frames = [slide.shapes[1] for slide in made.slides]
    assert all(texts(frame)[:2] == ["n", "x"] and frame.top + frame.height <= Inches(6.81) for frame in frames)
    assert [text for frame in frames for text in texts(frame)[2:]] == [str(number) for number in range(40)]
    assert frames[1].top < frames[0].top


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ('p.contentSlide(pres, { title: "T", items: [event] })', "text"),
        ('add(p.table({ rows: [[event, ""]] }))', "table"),
        ('p.codeWalkthroughSlide(pres, { title: "T", code: event, language: "python" })', "code"),
    ],
)
def test_forty_thousand_characters_in_one_piece_are_all_kept(deck, code, name):
    text = " ".join(f"w{number}" for number in range(7000))
    made = deck(code, text)
    assert len(made.slides) > 10
    assert "".join(made.texts(name)) == text
    assert "runs off" not in made.findings


@settings(max_examples=10, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.text("ab -\n確é😀<&", min_size=1, max_size=8), st.integers(1, 400)), min_size=1, max_size=5)
)
def test_no_text_is_lost_however_it_is_cut(deck, parts):
    items = [text * times for text, times in parts]
    made = deck(
        'p.contentSlide(pres, { title: "T", items: event }); add(p.table({ rows: event.map((x) => [x]) }))', items
    )
    for name in ("text", "table"):
        assert re.sub(r"\s", "", "".join(made.texts(name))) == re.sub(r"\s", "", "".join(items))
    assert "runs off" not in made.findings


def test_text_is_shrunk_by_its_real_width_and_then_reported(deck):
    made = deck("""add(...["iiii ", "WWWW ", "WWWW WWWW WWWW WWWW "].map((word, at) =>
      p.textBox({ y: 1.5 + 2 * at, w: 3, h: 0.8, fontSize: 20, text: word.repeat(12) })))""")
    (narrow,), (wide,), (least,) = map(sizes, made.slides[0].shapes)
    assert 20 == narrow > wide > least == 10
    assert made.findings.count("overflows its box") == 1


def test_cards_of_one_slide_shrink_alike(deck):
    made = deck('p.statGridSlide(pres, { stats: [1, 2, 3, "1,000,000,000"].map((value) => ({ value })) })')
    (size,) = set.union(*map(sizes, made.slides[0].shapes))
    assert size < 40


@pytest.mark.parametrize(
    ("shapes", "finding"),
    [
        ('p.textBox({ y: 2, text: "one" }), p.textBox({ y: 2.1, text: "two" })', '"one" overlaps textBox "two"'),
        ('p.textBox({ y: 2, text: "one" }), p.rect({ y: 1.8 })', '"one" is covered by rect'),
        (f"p.table({{ rows: [[1]] }}), c.embedChart(pres, c.barChart({CHART}))", "table overlaps chart"),
        ('p.textBox({ x: 12, w: 1, wordWrap: false, text: "a long line of words" })', "runs off the slide"),
        ('p.rect({ fill: "3F51B5", color: "333333", text: "a" })', "is hard to read: 333333 on 3F51B5"),
        ('p.hyperlink({ url: "javascript:alert(1)" })', "is not linked"),
        ('p.codeBlock({ code: "a", language: "nonesuch" })', "no language 'nonesuch'"),
        ('p.table({ rows: [many(30, () => "unbreakable")] })', "too narrow"),
        ('p.textBox({ y: 2, h: 3, text: "one" }), p.textBox({ x: 3, y: 2, h: 3, text: "two" })', None),
        ('p.rect({ y: 1.8 }), p.textBox({ y: 2, text: "one" }), p.overlay()', None),
        ('p.textBox({ text: "a", color: "EEEEEE", forceColor: true })', None),
    ],
)
def test_checks_look_at_the_letters_and_what_lies_behind_them(deck, shapes, finding):
    findings = deck(f"add({shapes})").findings
    assert finding in findings if finding else not findings


@pytest.mark.usefixtures("photos")
def test_text_without_a_colour_is_readable_on_whatever_lies_behind_it(deck):
    made = deck("""
      add(p.rect({ y: 2, fill: "111111" }), p.textBox({ y: 2.2, text: "a" }));
      add(p.embedImage(pres, { data: read("wide.jpg"), fit: "cover" }), p.textBox({ y: 3, text: "a" }));
      p.titleSlide(pres, { title: "a", background: "000000" })""")
    colours = [slide.shapes[-1].text_frame.paragraphs[0].runs[0].font.color.theme_color for slide in made.slides]
    assert colours == [MSO_THEME_COLOR.BACKGROUND_1] * 3


def test_a_banner_does_not_hide_the_title(deck):
    made = deck('p.customSlide(pres, { title: "T", shapes: p.rect({ x: 0, y: 0, w: 13.333, h: 1.3 }) })')
    assert made.slides[0].shapes[-1].text == "T"
    assert not made.findings


def test_pictures_keep_their_proportions_and_stand_upright(deck, base):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (200, 100)).save(base / "turned.jpg", exif=exif)
    Image.new("RGB", (200, 100)).save(base / "a.webp")
    made = deck("""add(p.embedImage(pres, { data: read("turned.jpg"), w: 4, h: 4, name: "alt" }),
      p.embedImage(pres, { data: read("a.webp"), format: "png", x: 6, w: 4, h: 4, fit: "cover" }))""")
    turned, cropped = made.slides[0].shapes
    assert (turned.width, turned.height, turned.image.size) == (Inches(2), Inches(4), (100, 200))
    assert (cropped.crop_left, cropped.crop_top, cropped.image.ext) == (0.25, 0, "png")
    assert "is webp, not png" in made.findings


@pytest.mark.usefixtures("photos")
def test_fetched_pictures_are_placed_and_failures_returned(deck):
    made = deck("""
      const fetchBatchFn = (urls) =>
        urls.map((url) => (url === "gone" ? { url, error: "404" } : { url, data: read(url) }));
      const [found, lost] = p.fetchAndEmbedBatch(pres, { items: [{ url: "wide.jpg" }, { url: "gone" }], fetchBatchFn });
      add(found.shape, p.fetchAndEmbed(pres, { url: "tall.png", fetchFn: read }), p.textBox({ text: lost.error }))""")
    assert [shape.image.ext for shape in list(made.slides[0].shapes)[:2]] == ["jpg", "png"]
    assert made.texts() == ["404"]


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ('p.textBox({ text: "a", fontsize: 9 })', "no option fontsize. Did you mean fontSize?"),
        ("p.contentSlide(pres, { items: [] })", "contentSlide: title is missing"),
        ('p.contentSlide({ title: "a" })', "must be the result of createPresentation()"),
        ('p.contentSlide(pres, { title: "a", items: ["a", { txt: "b" }] })', "items[1]: there is no option txt"),
        ("p.rect({ x: 12, w: 3 })", "spans x 12 to 15"),
        ('p.createPresentation({ theme: "blue" })', '"corporate-blue"'),
        ("p.table({ rows: [[1], [NaN]] })", "rows[1][0] must be text, not NaN"),
        ('p.table({ headers: ["a"], rows: [[1, 2]] })', "rows[0] has 2 cells for 1 headers"),
        ("c.barChart({ series: [{ values: [1, NaN] }] })", "series[0].values[1] must be a finite number"),
        ('c.lineChart({ categories: ["a"], series: [{ values: [1, 2] }] })', "2 values for 1 categories"),
        ('c.pieChart({ labels: ["a"], values: [-1] })', "values[0] is negative"),
        (f"add(c.barChart({CHART}))", "Use embedChart"),
        (f"add(many(51, () => c.embedChart(pres, c.barChart({CHART}))))", "the limit is 50"),
        ("add(p.rect({}) + p.rect({}))", "in an array, never +"),
        ('add(p.icon({ shape: "servr" }))', "Slide 1, icon: there is no shape 'servr'. Did you mean server?"),
        ('add(p.svgPath({ d: "M0 0L500 500" }))', "far outside its viewBox"),
        ('add(p.svgPath({ d: "M1" }))', "Slide 1, svgPath: d is not an SVG path"),
        ('add(p.textBox({ text: "pale", color: "EEEEEE" }))', 'Slide 1, textBox "pale": it is hard to read'),
        (
            'p.imageGridSlide(pres, { images: [read("tall.png").slice(0, 90)] })',
            "Slide 1, images[0]: The picture (90 bytes)",
        ),
        (
            'p.quickDeck({ title: "a", sections: [{ slides: [{ type: "quote" }] }] })',
            "sections[0].slides[0]: quoteSlide",
        ),
        ("add(p.table({ rows: many(10001, () => [1]) }))", "over the limit of 10,000"),
        ('core.themeXml("a")', "Use createPresentation"),
        ("", "the deck has no slides"),
    ],
)
def test_bad_input_is_refused_with_its_place(refused, base, code, message):
    assert message in refused(code)
    assert not (base / "out.pptx").exists()


def test_control_characters_and_half_an_emoji_do_not_spoil_the_file(deck):
    made = deck('p.titleSlide(pres, { title: "a\\0b\\u0007\\r\\nc\\ud83d\\uffff", notes: "\\u001bn" })')
    assert made.titles == ["ab\vc\ufffd"]


def test_slides_are_moved_copied_saved_and_numbered(deck):
    made = deck("""
      p.addSlideNumbers(pres, { startAt: 10 });
      p.addSlidesFromConfig(pres, [..."abcd"].map((title) => ({ type: "content", opts: { title } })));
      pres.reorderSlides([3, 2, 1, 0]);
      pres.moveSlide(0, 2);
      pres.deleteSlide(1);
      p.cloneSlide(pres, { sourceIndex: 0 });
      pres.insertSlideAt(1, p.gradientBg("FFFFFF", "EEEEEE"), [], { title: "e" });
      pres.save("deck");
      pres = p.restorePresentation(p.loadPresentation("deck").serialize())""")
    assert made.titles == list("cedac")
    assert [slide.element.xpath(".//a:fld/a:t/text()") for slide in made.slides] == [[str(n)] for n in range(10, 15)]


def test_an_animation_moves_a_card_with_its_stripe(deck):
    made = deck("""add(p.rect({ y: 5 }), p.card({ title: "a" }));
      p.addAnimation(pres, 0, { entrance: "fadeIn", delay: 70 })""")
    _, *card = made.slides[0].shapes
    assert set(made.slides[0].element.xpath(".//p:spTgt/@spid")) == {str(shape.shape_id) for shape in card}
    assert made.slides[0].element.xpath(".//p:cTn[@presetID]/@nodeType") == ["clickEffect", "withEffect"]


def test_measuring_uses_real_metrics(deck):
    made = deck("""const measure = (text) => p.measureText({ text: text.repeat(10), maxWidth: 3 }).lines;
      p.titleSlide(pres, { title: [measure("iii "), measure("WWW ")].join() })""")
    assert made.titles == ["1,3"]


@pytest.mark.usefixtures("photos")
def test_markdown_becomes_slides_in_one_call(make):
    markdown = (
        "# Deck\n\nSub\n\n## List\n\n- **a**\n  1. b\n- [c](https://example.com)\n\n"
        "## Mixed\n\nIntro\n\n| k | v |\n|---|--:|\n| x | 1 |\n\n```js\nlet a\n```\n\n---\n\n![alt](wide.jpg)\n\n# Part"
    )
    code = """const images = { "wide.jpg": read("wide.jpg") };
      return p.markdownToPptx(event, "out.pptx", fsWrite, { images, slideNumbers: false })"""
    made = Deck(make(HANDLER % ("", code), markdown))
    assert made.titles == ["Deck", "List", "Mixed", None, "Part"]
    assert made.texts() == ["Deck", "Sub", "List", "a", "b", "c", "Mixed", "Intro", "k", "v", "x", "1", "let a", "Part"]
    first, second, third = made.slides[1].placeholders[1].text_frame.paragraphs
    assert (first.runs[0].font.bold, second.level, third.runs[0].hyperlink.address) == (True, 1, "https://example.com")
    stack = list(made.slides[2].shapes)[:4]
    assert all(above.top + above.height <= below.top for above, below in itertools.pairwise(stack))
    assert not made.findings


@pytest.mark.parametrize("kind", ["presentation", "template"])
def test_a_template_gives_its_layouts_and_size_but_none_of_its_content(deck, template, kind):
    with zipfile.ZipFile(io.BytesIO(template.read_bytes())) as source, zipfile.ZipFile(template, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"presentation.main", f"{kind}.main".encode()))
    code = """p.contentSlide(pres, { title: pres.theme.accent1, items: ["a"], notes: "n" });
      p.processFlowSlide(pres, { title: "b", steps: many(4, (label) => ({ label })) })"""
    made = deck(code, look='{ template: read("brand.pptx") }')
    assert (made.titles, made.file.slide_width, len(made.file.slide_layouts)) == (["4F81BD", "b"], Inches(10), 11)
    assert all(shape.left + shape.width <= Inches(10) for shape in made.slides[1].shapes)
    assert all(shape.width == shape.height for shape in made.slides[1].shapes if shape.name.startswith("step "))
    with zipfile.ZipFile(made.path) as archive:
        assert not [name for name in archive.namelist() if b"Confidential" in archive.read(name)]


def test_a_template_with_few_layouts_loses_no_text(deck, template):
    file = pptx.Presentation(template)
    for layout in list(file.slide_layouts)[1:]:
        file.slide_layouts.remove(layout)
    file.save(template)
    code = 'p.twoColumnSlide(pres, { title: "a", leftItems: "b", rightItems: "c" })'
    made = deck(code, look='{ template: read("brand.pptx") }')
    assert made.texts() == ["a", "b", "c"]
    assert "overlaps" not in made.findings


def test_a_template_as_libreoffice_saves_it_keeps_its_columns_apart(deck, template):
    file = pptx.Presentation(template)
    master = file.slide_master
    master.element.remove(master.element.xpath("p:txStyles")[0])
    master.placeholders[1].text_frame.paragraphs[0].runs[0].font.color.rgb = RGBColor(0xFF, 0xFF, 0xEE)
    for mark in file.slide_layouts[3].element.xpath(".//p:ph[not(@type)]"):
        del mark.attrib["idx"]
    file.save(template)
    code = 'p.twoColumnSlide(pres, { title: pres.theme.isDark, leftItems: "b", rightItems: "c" })'
    title, left, right = deck(code, look='{ template: read("brand.pptx") }').slides[0].shapes
    assert left.left + left.width < right.left
    assert (title.text, str(left.text_frame.paragraphs[0].runs[0].font.color.rgb)) == ("true", "FFFFEE")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:3000], "corrupt or cut short"),
        (lambda data: b"hello", "must be a .pptx or .potx"),
        (
            lambda data: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(128) + "EncryptedPackage\0".encode("utf-16-le"),
            "password",
        ),
    ],
)
def test_a_bad_template_is_refused(refused, template, spoil, message):
    template.write_bytes(spoil(template.read_bytes()))
    assert message in refused("", '{ template: read("brand.pptx") }')


@pytest.mark.slow
@pytest.mark.usefixtures("photos", "template")
@pytest.mark.parametrize(
    "look", [{"theme": "light-clean"}, {"theme": "sunset"}, {"theme": "own", "template": "brand.pptx"}]
)
def test_a_deck_of_every_builder_is_valid_and_opens_with_all_its_text(make, validate, convert, look):
    made = make(GALLERY, look)
    path = made.files[f"{look['theme']}.pptx"]
    validate(path)
    pages = pypdf.PdfReader(convert(path)).pages
    for slide, page in zip(pptx.Presentation(path).slides, pages, strict=True):
        shown = re.sub(r"\s", "", page.extract_text().lower())
        written = [text for shape in slide.shapes for text in texts(shape)]
        assert [text for text in written if re.sub(r"\s", "", text.lower()) not in shown] == []


@pytest.mark.slow
def test_every_transition_and_animation_is_valid(deck, validate):
    code = """
      for (const transition of event.transitions) p.customSlide(pres, { shapes: p.rect({}), transition });
      for (const kind of ["entrance", "emphasis", "exit"]) {
        for (const name of event[kind]) p.addAnimation(pres, 0, { [kind]: name, trigger: "afterPrevious" });
      }"""
    sides = ("Left", "Right", "Top", "Bottom")
    event = {
        "transitions": re.findall(
            r"\w+", "fade push wipe split cover reveal curtains dissolve zoom fly wheel random none"
        ),
        "entrance": ["appear", "fadeIn", "zoomIn", "bounceIn", "wipeRight", "wipeDown", *(f"flyIn{s}" for s in sides)],
        "emphasis": ["pulse", "spin", "grow", "shrink", "colorPulse", "teeter"],
        "exit": ["disappear", "fadeOut", "zoomOut", *(f"flyOut{side}" for side in sides)],
    }
    made = deck(code, event)
    validate(made.path)
    assert len(made.slides[0].element.xpath(".//p:cTn[@presetID]")) == 23
