"""No option is accepted and then ignored."""

import pytest
from PIL import Image

# Each function's options are read from its own error, so that a new one cannot be forgotten here.
HANDLER = """
import * as p from "ha:pptx";
import * as c from "ha:pptx-charts";
import { readFileBinary } from "host:fs-read";

export default function () {
  const image = readFileBinary("a.png"), words = ["a", "b"], title = "t", text = "t", code = "let a";
  const steps = [{ label: "a" }, { label: "b" }], ends = { x1: 1, y1: 1, x2: 2, y2: 2 };
  const data = { categories: words, series: [{ values: [1, 2] }] }, rows = [words, words];
  const needs = {
    titleSlide: { title }, sectionSlide: { title }, contentSlide: { title }, twoColumnSlide: { title },
    comparisonSlide: { title }, chartSlide: { title, chart: c.barChart(data) }, customSlide: { shapes: [] },
    heroSlide: { image, title, subtitle: text }, statGridSlide: { stats: [{ value: 1, label: text }] },
    imageGridSlide: { images: [image, image] }, quoteSlide: { quote: text },
    bigNumberSlide: { number: 1, unit: text, label: text }, architectureDiagramSlide: { title, components: steps },
    codeWalkthroughSlide: { title, code }, beforeAfterSlide: { title, beforeContent: words, afterContent: words },
    processFlowSlide: { title, steps }, textBox: { text }, rect: { text }, circle: { text },
    bulletList: { items: words }, numberedList: { items: words }, statBox: { value: 1, label: text },
    line: ends, arrow: ends, callout: { text }, icon: { text }, svgPath: { d: "M0 0L9 9", stroke: "111111" },
    richText: { paragraphs: [[{ text }]] }, panel: { title, body: text }, card: { title, body: text },
    codeBlock: { code, title }, imagePlaceholder: {}, overlay: {}, gradientOverlay: {},
    hyperlink: { url: "https://example.com" }, table: { rows }, kvTable: { items: [{ key: text }] },
    comparisonTable: { features: [text], options: [{ name: text, values: [true] }] }, timeline: { items: steps },
    barChart: data, lineChart: data, pieChart: { labels: words, values: [1, 2] },
    comboChart: { barSeries: data.series, lineSeries: data.series },
  };
  const particular = {
    transition: "push", layout: ["layered", "vertical"], align: "right", valign: "bottom", dash: "dot",
    headType: "oval", headSize: "large", shape: "heart", glow: { color: "123456" }, shadow: {}, theme: "sunset",
    chartPosition: { w: 4 }, viewBox: { w: 9, h: 9 }, style: { fontSize: 11 }, colors: [["123456"]],
    labelThreshold: 40, numberFormat: "$0", language: "js", categories: [["x", "y"]], headers: [words],
    footerRow: [words],
    barSeries: [[{ values: [3, 4] }]], lineSeries: [[{ values: [3, 4] }]],
  };
  const build = (name, options) => {
    const pres = p.createPresentation({ theme: "black" });
    if (name.endsWith("Slide")) p[name](pres, options);
    else pres.addBody(c[name] ? c.embedChart(pres, c[name](options)) : p[name](options));
    return pres.buildZip().join();
  };
  const attempt = (name, options) => {
    try { return build(name, options); } catch (error) { return error; }
  };
  const ignored = [];
  let tried = 0;
  for (const [name, given] of Object.entries(needs)) {
    const options = attempt(name, { "?": 1 }).message.split("required): ")[1].slice(0, -1).split(", ");
    const before = build(name, given);
    for (const option of options.filter((each) => !each.endsWith("*") && !(each in given))) {
      const values = option in particular ? [particular[option]].flat() : [0.7, 17, true, false, "ABCDEF"];
      const changes = (value) => {
        const after = attempt(name, { ...given, [option]: value });
        return typeof after === "string" && after !== before;
      };
      tried++;
      if (!values.some(changes)) ignored.push(`${name}.${option}`);
    }
  }
  return { tried, ignored };
}"""

# These change only what the checks do or say, or need input that is too large; a hero refuses a background.
UNSEEN = ("forceColor", "autoFit", "format", "imageFormat", "heroSlide.background")


@pytest.mark.slow
def test_every_option_changes_the_file(make, base):
    Image.new("RGB", (3, 2)).save(base / "a.png")
    output = make(HANDLER, cpu_timeout=60_000, wall_timeout=100_000).output
    assert output["tried"] > 300
    assert [name for name in output["ignored"] if not name.endswith(UNSEEN)] == []
