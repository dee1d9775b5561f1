// Whole slides. Each is a layout and a few primitives, placed in the area that the deck's template leaves for content.

import { anything, bytes, colour, flag, listOf, number, oneOf, readOptions, record, text } from "wardian:options";
import { addFooter, addSlideNumbers, deckOf, heading, LOOK, SLIDE, slide, start } from "wardian:slide-deck";
import { align, BOX, box, CARD, CENTRED, fill, fragments, GAP, grid, items, line, lineIf } from "wardian:slide-parts";
import { onSlide, PAGE, share, size, source } from "wardian:slide-parts";

/** @typedef {{ label: string, description?: string, color?: string, icon?: string }} Step icon: a Lucide name. */

const TITLE = { "title*": text };
const steps = listOf(record({ "label*": text, description: text, color: colour, icon: text }), { nonEmpty: true });

/**
 * Reads a builder's options. `add` appends a slide.
 * @param {string} name @param {Presentation} pres @param {unknown} given @param {object} readers
 */
function begin(name, pres, given, readers) {
  const { area, slides } = deckOf(pres, `${name}(pres, options)`);
  const o = readOptions(name, given, { ...readers, ...SLIDE });
  const add = (/** @type {string} */ layout, /** @type {any[]} */ shapes, changes = {}) => {
    slides.push(slide({ ...o, ...changes }, layout, shapes.flat().filter(Boolean)));
  };
  /** Shares `all` evenly among as many slides as it takes. @param {any[]} all @param {number} most @param {any} draw */
  const spread = (all, most, draw) => {
    const count = Math.ceil(all.length / most);
    for (let index = 0; index < count; index++) {
      const [first, end] = [index, index + 1].map((at) => Math.ceil((at * all.length) / count));
      const title = o.title && count > 1 ? `${o.title} (${index + 1}/${count})` : o.title;
      add("free", draw(all.slice(first, end), first), { title, notes: index ? undefined : o.notes });
    }
  };
  return { o, area, add, spread };
}

/** Text in the layout's placeholder for `role`. @param {Box} frame @param {string} role @param {any[]} paragraphs */
export function body(frame, role, paragraphs = [], rest = {}) {
  const shape = { name: "text", role, inherit: true, paragraphs, size: 20, padding: [0, 0.05], flow: true, stay: true };
  return paragraphs.length > 0 && box(frame, { ...shape, ...rest });
}

/** Bullets beside a chart or code. @param {any} area @param {any[]} paragraphs */
function aside(area, paragraphs) {
  const frame = { ...area, x: area.x + area.w * 0.66, w: area.w * 0.34 };
  return box(frame, { name: "text", paragraphs, size: 18, padding: [0, 0.05], flow: true, stay: true });
}

/**
 * The area from where content of this height looks centred, down to its foot.
 * @param {any} area @param {number} height
 */
function lowered(area, height) {
  const drop = Math.max(area.h - height, 0) * 0.4;
  return { ...area, y: area.y + drop, h: area.h - drop };
}

/** @param {string} layout @param {Presentation} pres @param {unknown} given */
function cover(layout, pres, given) {
  const { o, area, add } = begin(`${layout}Slide`, pres, given, { ...TITLE, subtitle: text });
  add(layout, [body({ ...area, y: 4.3, h: 1.5 }, "body0", lineIf(o.subtitle), { name: "subtitle", flow: false })]);
}

/**
 * The opening slide.
 * @param {Presentation} pres @param {Slide & { title: string, subtitle?: string }} options @returns {void}
 */
export function titleSlide(pres, options) {
  cover("title", pres, options);
}

/**
 * A divider.
 * @param {Presentation} pres @param {Slide & { title: string, subtitle?: string }} options @returns {void}
 */
export function sectionSlide(pres, options) {
  cover("section", pres, options);
}

/**
 * Bullets, continued on more slides if need be.
 * @param {Presentation} pres @param {Slide & { title: string, items?: Items }} options @returns {void}
 */
export function contentSlide(pres, options) {
  const { o, area, add } = begin("contentSlide", pres, options, { ...TITLE, items });
  add("content", [body(area, "body0", o.items)]);
}

/**
 * Two lists.
 * @param {Presentation} pres @param {Slide & { title: string, leftItems?: Items, rightItems?: Items }} options
 * @returns {void}
 */
export function twoColumnSlide(pres, options) {
  const { o, area, add } = begin("twoColumnSlide", pres, options, { ...TITLE, leftItems: items, rightItems: items });
  const column = (/** @type {Box} */ frame, /** @type {number} */ side) =>
    body(frame, `body${side}`, side ? o.rightItems : o.leftItems, { group: "columns" });
  add("two", grid(area, 2, 2, 0.5).map(column));
}

/** Two cards, each [heading, items, colour]. @param {any} area @param {any[][]} sides */
function facing(area, sides, gap = GAP) {
  return grid(area, 2, 2, gap).flatMap((frame, side) => {
    const [title, list = [], color] = sides[side];
    const own = { inherit: false, padding: [0.3, 0.25], stay: true };
    const head = { ...own, name: "heading", padding: [0.3, 0.05], fill: fill(color), group: "headings", flow: false };
    const card = { ...own, fill: fill("surface"), group: "columns", hug: 2.6, size: 22 };
    return [
      body({ ...frame, h: 0.7 }, `body${2 * side}`, [line(title)], { ...head, bold: true, valign: "middle" }),
      body({ ...frame, y: frame.y + 0.7, h: frame.h - 0.7 }, `body${2 * side + 1}`, list, card),
    ];
  });
}

/**
 * Two lists under headings.
 * @param {Presentation} pres
 * @param {Slide & { title: string, leftTitle?: string, rightTitle?: string, leftItems?: Items,
 *   rightItems?: Items }} options
 * @returns {void}
 */
export function comparisonSlide(pres, options) {
  const readers = { ...TITLE, leftTitle: text, rightTitle: text, leftItems: items, rightItems: items };
  const { o, area, add } = begin("comparisonSlide", pres, options, readers);
  const left = [o.leftTitle ?? "Option A", o.leftItems, "accent1"];
  add("comparison", facing(area, [left, [o.rightTitle ?? "Option B", o.rightItems, "accent2"]]));
}

/**
 * Two states, with an arrow between them.
 * @param {Presentation} pres
 * @param {Slide & { title: string, beforeContent: Items, afterContent: Items, beforeTitle?: string,
 *   afterTitle?: string, beforeColor?: string, afterColor?: string }} options @returns {void}
 */
export function beforeAfterSlide(pres, options) {
  const { o, area, add } = begin("beforeAfterSlide", pres, options, {
    ...TITLE, "beforeContent*": items, "afterContent*": items, beforeTitle: text, afterTitle: text,
    beforeColor: colour, afterColor: colour,
  });
  const before = [o.beforeTitle ?? "Before", o.beforeContent, o.beforeColor ?? "rule"];
  const after = [o.afterTitle ?? "After", o.afterContent, o.afterColor ?? "accent1"];
  const arrow = { x: area.x + area.w / 2 - 0.25, y: area.y + 1.4, w: 0.5, h: 0.5 };
  add("comparison", [facing(area, [before, after], 0.9), glyph(arrow, "arrow-right", "muted")]);
}

/** @type {import("wardian:options").Reader} */
export function chart(value, name) {
  if (value?.series?.[0]?.kind) return value;
  throw new TypeError(`${name} must come from barChart, lineChart, pieChart or comboChart in "ha:pptx-charts".`);
}

/**
 * A chart from ha:pptx-charts, with `extraItems` as bullets beside it.
 * @param {Presentation} pres
 * @param {Slide & { title: string, chart: object, chartPosition?: Box, extraItems?: Items }} options
 * @returns {void}
 */
export function chartSlide(pres, options) {
  const readers = { ...TITLE, "chart*": chart, chartPosition: record(BOX), extraItems: items };
  const { o, area, add } = begin("chartSlide", pres, options, readers);
  const frame = { ...area, w: o.extraItems?.length ? area.w * 0.63 : area.w, ...o.chartPosition };
  if (o.chartPosition?.w === undefined) frame.w = Math.min(frame.w, area.x + area.w - frame.x);
  if (o.chartPosition?.h === undefined) frame.h = area.y + area.h - frame.y;
  const [right, below] = [frame.x + frame.w + GAP, frame.y + frame.h + 0.1];
  const beside = { ...area, x: right, w: area.x + area.w - right };
  const room = beside.w > 2.5 ? beside : { ...area, y: below, h: Math.max(area.y + area.h - below, 0.5) };
  const notes = o.extraItems?.length && { ...aside(area, o.extraItems), ...room, valign: "middle" };
  onSlide("chartSlide: chartPosition", frame);
  add("free", [{ type: "graph", name: "chart", ...frame, chart: o.chart }, notes]);
}

/**
 * Any shapes, under a title if one is given.
 * @param {Presentation} pres @param {Slide & { shapes: Shape | Shape[], title?: string }} options @returns {void}
 */
export function customSlide(pres, options) {
  const { o, add } = begin("customSlide", pres, options, { "shapes*": fragments, title: text });
  add("free", o.shapes);
}

/** An empty slide. @param {Presentation} pres @returns {void} */
export function blankSlide(pres) {
  begin("blankSlide", pres, {}, {}).add("free", []);
}

/**
 * A title over a picture that fills the slide.
 * @param {Presentation} pres
 * @param {Slide & { image: Uint8Array, imageFormat?: string, title?: string, subtitle?: string,
 *   overlayOpacity?: number,
 *   overlayColor?: string, titleSize?: number, subtitleSize?: number, align?: string }} options @returns {void}
 */
export function heroSlide(pres, options) {
  const { o, add } = begin("heroSlide", pres, options, {
    "image*": bytes, imageFormat: text, title: text, subtitle: text, overlayOpacity: share,
    overlayColor: colour, titleSize: size, subtitleSize: size, align,
  });
  if (o.background) throw new TypeError("heroSlide: its image is its background. Leave background out.");
  const style = { x: 1, w: PAGE.w - 2, inherit: false, align: o.align ?? "center", padding: [0, 0.05] };
  if (!o.overlayColor) Object.assign(style, { color: "~FFFFFF" });
  const above = o.subtitle ? { y: 1.5, h: 2.5, valign: "bottom" } : { y: 2.25, h: 3, valign: "middle" };
  const shapes = [
    box(PAGE, { name: "overlay", fill: fill(o.overlayColor ?? "000000", o.overlayOpacity ?? 0.5) }),
    o.title && heading(o.title, { ...style, ...above, size: o.titleSize ?? 48, bold: true }),
    body({}, "body0", lineIf(o.subtitle), { ...style, y: 4.1, h: 1.6, size: o.subtitleSize ?? 24, flow: false }),
  ];
  const picture = { type: "picture", name: "image", ...PAGE, data: o.image, format: o.imageFormat };
  add("title", shapes, { title: undefined, background: { picture } });
}

/**
 * Key figures on cards.
 * @param {Presentation} pres
 * @param {Slide & { stats: { value: string | number, label: string }[], title?: string, valueSize?: number,
 *   labelSize?: number, accentColor?: string }} options @returns {void}
 */
export function statGridSlide(pres, options) {
  const stats = listOf(record({ "value*": text, label: text }), { nonEmpty: true });
  const readers = { "stats*": stats, title: text, valueSize: size, labelSize: size, accentColor: colour };
  const { o, area, spread } = begin("statGridSlide", pres, options, readers);
  const color = o.accentColor ?? "accent1";
  spread(o.stats, 8, (/** @type {any[]} */ some) => {
    const rows = some.length > 4 ? 2 : 1;
    const room = rows === 1 ? { ...lowered(area, 2.9), h: Math.min(area.h, 2.9) } : area;
    return centredGrid(room, some.length, rows).map((frame, index) => {
      const paragraphs = [
        line(some[index].value, { size: o.valueSize ?? 50, bold: true, color: `~${color}` }, { whole: true, after: 2 }),
        ...lineIf(some[index].label, { size: o.labelSize ?? 18 }),
      ];
      const look = { ...CARD, radius: 0, bar: { side: "top", color }, ...CENTRED, padding: [0.15, 0.15] };
      return box(frame, { name: `stats[${index}]`, ...look, paragraphs, group: "stats" });
    });
  });
}

/** Cells in rows, the last of them centred. @param {any} area @param {number} count @param {number} rows */
function centredGrid(area, count, rows, gap = GAP) {
  const columns = Math.ceil(count / rows);
  const lastRow = count - (count % columns);
  const shift = (/** @type {any} */ cell) => ({ ...cell, x: cell.x + ((cell.w + gap) * (columns * rows - count)) / 2 });
  return grid(area, count, columns, gap).map((cell, index) => (index >= lastRow ? shift(cell) : cell));
}

/**
 * Pictures in a grid, never cropped.
 * @param {Presentation} pres
 * @param {Slide & { images: (Uint8Array | { data: Uint8Array, format?: string, caption?: string })[], title?: string,
 *   imageFormat?: string, gap?: number }} options @returns {void}
 */
export function imageGridSlide(pres, options) {
  const captioned = record({ "data*": bytes, format: text, caption: text });
  const images = listOf((each, name) => captioned(each?.data ? each : { data: each }, name), { nonEmpty: true });
  const readers = { "images*": images, title: text, imageFormat: text, format: text, gap: number(0, 1) };
  const { o, area, spread } = begin("imageGridSlide", pres, options, readers);
  spread(o.images, 6, (/** @type {any[]} */ some, /** @type {number} */ first) => {
    const room = o.title ? area : { ...area, y: 0.6, h: area.y + area.h - 0.6 };
    return centredGrid(room, some.length, some.length > 3 ? 2 : 1, o.gap).map((frame, index) => {
      const { data, caption, format = o.imageFormat ?? o.format } = some[index];
      const edge = some.length > 1 ? 0.12 : 0;
      const h = frame.h - edge - (caption ? 0.48 : edge);
      const inner = { x: frame.x + edge, y: frame.y + edge, w: frame.w - 2 * edge, h };
      const name = `images[${first + index}]`;
      const picture = { type: "picture", name, ...inner, data, format, alt: caption, caption };
      return [edge && box(frame, { name: "mount", ...CARD }), picture];
    });
  });
}

/**
 * A quotation.
 * @param {Presentation} pres
 * @param {Slide & { quote: string, author?: string, role?: string, quoteSize?: number }} options
 * @returns {void}
 */
export function quoteSlide(pres, options) {
  const readers = { "quote*": text, author: text, role: text, quoteSize: size };
  const { o, area, add } = begin("quoteSlide", pres, options, readers);
  const frame = { x: area.x + area.w * 0.12, y: 1.2, w: area.w * 0.76, h: 5.1 };
  const quoted = /^["“«„]/.test(o.quote) ? o.quote : `“${o.quote}”`;
  const paragraphs = [
    line(quoted, { size: o.quoteSize ?? 34, font: "+mj-lt" }, { after: 22 }),
    ...lineIf(o.author, { size: 20, bold: true, color: "accent1" }),
    ...lineIf(o.role, { size: 16, color: "muted" }),
  ];
  const look = { bar: { side: "left" }, padding: [0.5, 0.05], valign: "middle", hug: 0, stay: true };
  add("free", [box(frame, { name: "quote", paragraphs, ...look })]);
}

/**
 * One figure that fills the slide.
 * @param {Presentation} pres
 * @param {Slide & { number: string | number, unit?: string, label?: string, numberSize?: number, unitSize?: number,
 *   labelSize?: number, numberColor?: string, unitColor?: string, labelColor?: string }} options @returns {void}
 */
export function bigNumberSlide(pres, options) {
  const { o, area, add } = begin("bigNumberSlide", pres, options, {
    "number*": text, unit: text, label: text, numberSize: size, unitSize: size, labelSize: size,
    numberColor: colour, unitColor: colour, labelColor: colour,
  });
  const runs = [{ text: o.number, size: o.numberSize ?? 140, color: o.numberColor ?? "accent1" }];
  const space = /^[%‰°×+]/.test(o.unit) ? "" : " ";
  if (o.unit) runs.push({ text: space + o.unit, size: o.unitSize ?? 48, color: o.unitColor ?? "muted" });
  const figure = { ...area, y: 0.9, h: o.label ? 3.6 : 5.4, inherit: false, paragraphs: [{ runs, whole: true }] };
  const label = { name: "label", paragraphs: lineIf(o.label), size: o.labelSize ?? 28, color: o.labelColor };
  add("free", [
    heading("", { ...figure, bold: true, align: "center", valign: o.label ? "bottom" : "middle" }),
    o.label && box({ ...area, y: 4.5, h: 2 }, { ...label, align: "center" }),
  ]);
}

/**
 * An icon by its name, or else a character or two as they are.
 * @param {Box} frame @param {string} icon @param {string} color
 */
function glyph(frame, icon, color) {
  if (/^[a-z][\w-]+$/.test(icon)) return box(frame, { name: "icon", form: icon, outline: true, fill: fill(color) });
  const paragraphs = [line(icon, { color: color === "fg" ? undefined : `~${color}` }, { whole: true })];
  return box(frame, { name: "icon", paragraphs, ...CENTRED, size: 40 * (frame.h ?? 0), bold: true, padding: [0, 0] });
}

/** @param {any} step */
const told = ({ label, description }) => [
  line(label, { size: 20, bold: true }, { after: 3 }),
  ...lineIf(description, { size: 16, color: "muted" }),
];

/** From one cell to the next. @param {any} from @param {any} to @param {number} clear */
function link(from, to, clear) {
  const frame =
    to.x > from.x
      ? { x: from.x + from.w + clear, y: from.y + from.h / 2, w: to.x - from.x - from.w - 2 * clear, h: 0 }
      : { x: from.x + from.w / 2, y: from.y + from.h + clear, w: 0, h: to.y - from.y - from.h - 2 * clear };
  return { type: "line", name: "arrow", ...frame, headType: "triangle", width: 1.75 };
}

/**
 * Components in a row, or in layers.
 * @param {Presentation} pres
 * @param {Slide & { title: string, components: Step[], layout?: "horizontal" | "layered",
 *   showArrows?: boolean }} options
 * @returns {void}
 */
export function architectureDiagramSlide(pres, options) {
  const readers = { ...TITLE, "components*": steps, layout: oneOf("horizontal", "layered"), showArrows: flag };
  const { o, area, spread } = begin("architectureDiagramSlide", pres, options, readers);
  const [layered, arrows] = [o.layout === "layered", o.showArrows ?? true];
  spread(o.components, layered ? 5 : 6, (/** @type {any[]} */ some, /** @type {number} */ first) => {
    const icons = some.some((each) => each.icon);
    const [hug, side] = [icons ? 2.8 : 2.1, some.length > 4 ? 0.1 : 0.25];
    const room = layered ? { ...area, h: Math.min(area.h, 1.5 * some.length) } : lowered(area, hug);
    const gap = layered || some.length > 4 ? 0.32 : 0.45;
    const cells = grid(room, some.length, layered ? 1 : some.length, arrows ? gap : 0.2);
    const look = layered
      ? { valign: "middle", padding: [icons ? 1.1 : 0.35, 0.04, 0.2] }
      : { align: "center", padding: [side, icons ? 1.35 : 0.55, side, 0.3], hug };
    return cells.flatMap((cell, index) => {
      const { icon, color = "accent1" } = some[index];
      const at = layered
        ? { x: cell.x + 0.32, y: cell.y + cell.h / 2 - 0.25, w: 0.5, h: 0.5 }
        : { x: cell.x + cell.w / 2 - 0.35, y: cell.y + 0.45, w: 0.7, h: 0.7 };
      const card = { ...CARD, radius: 0, bar: { side: layered ? "left" : "top", color }, group: "components" };
      return [
        box(cell, { name: `components[${first + index}]`, paragraphs: told(some[index]), ...card, ...look }),
        icon && glyph(at, icon, color),
        arrows && index > 0 && link(layered ? cells[index - 1] : { ...cells[index - 1], h: hug }, cell, 0.04),
      ];
    });
  });
}

/**
 * Numbered steps.
 * @param {Presentation} pres
 * @param {Slide & { title: string, steps: Step[], layout?: "horizontal" | "vertical", showNumbers?: boolean }} options
 * @returns {void}
 */
export function processFlowSlide(pres, options) {
  const readers = { ...TITLE, "steps*": steps, layout: oneOf("horizontal", "vertical"), showNumbers: flag };
  const { o, area, spread } = begin("processFlowSlide", pres, options, readers);
  const [vertical, numbered] = [o.layout === "vertical", o.showNumbers ?? true];
  spread(o.steps, vertical ? 5 : 6, (/** @type {any[]} */ some, /** @type {number} */ first) => {
    const room = vertical ? { ...area, h: Math.min(area.h, 1.45 * some.length) } : lowered(area, 2.5);
    const cells = grid(room, some.length, vertical ? 1 : some.length, vertical ? 0.1 : 0.2);
    const side = vertical ? 0.64 : 1;
    const discs = cells.map(({ x, y, w, h }) => {
      return { ...(vertical ? { x, y: y + (h - side) / 2 } : { x: x + (w - side) / 2, y }), w: side, h: side };
    });
    return cells.flatMap((cell, index) => {
      const { icon, label, description, color = "accent1" } = some[index];
      const [disc, count] = [discs[index], numbered ? String(first + index + 1) : ""];
      const face = { paragraphs: lineIf(icon ? "" : count), size: 28 * side, bold: true, padding: [0, 0], ...CENTRED };
      const inner = { x: disc.x + side * 0.22, y: disc.y + side * 0.22, w: side * 0.56, h: side * 0.56 };
      const paragraphs = told({ label: icon && count ? `${count}. ${label}` : label, description });
      const words = vertical
        ? { x: cell.x + 0.9, w: cell.w - 0.9, valign: "middle" }
        : { y: cell.y + 1.2, h: cell.h - 1.2, align: "center" };
      return [
        box(disc, { name: "step", form: "ellipse", fill: fill(color), ...face }),
        icon && glyph(inner, icon, "fg"),
        box(cell, { name: `steps[${first + index}]`, paragraphs, group: "steps", ...words }),
        index > 0 && link(discs[index - 1], disc, vertical ? 0.07 : 0.18),
      ];
    });
  });
}

/**
 * Coloured code with line numbers, and bullets beside it.
 * @param {Presentation} pres
 * @param {Slide & { title: string, code: string, bullets?: Items, language?: string, codeFontSize?: number }} options
 * @returns {void}
 */
export function codeWalkthroughSlide(pres, options) {
  const readers = { ...TITLE, "code*": text, bullets: items, language: text, codeFontSize: size };
  const { o, area, add } = begin("codeWalkthroughSlide", pres, options, readers);
  const look = { name: "code", language: o.language, size: o.codeFontSize ?? 16, lineNumbers: true, stay: true };
  const frame = o.bullets?.length ? { ...area, w: area.w * 0.63 } : area;
  add("free", [box(frame, source(o.code, { ...look, hug: 2 })), o.bullets?.length && aside(area, o.bullets)]);
}

/** @type {Record<string, (pres: Presentation, options: any) => void>} */
const BUILDERS = {
  title: titleSlide, section: sectionSlide, content: contentSlide, hero: heroSlide, comparison: comparisonSlide,
  twoColumn: twoColumnSlide, stats: statGridSlide, quote: quoteSlide, imageGrid: imageGridSlide,
  bigNumber: bigNumberSlide, custom: customSlide, chart: chartSlide, process: processFlowSlide,
  architecture: architectureDiagramSlide, code: codeWalkthroughSlide, beforeAfter: beforeAfterSlide,
};

/** @param {Presentation} pres @param {unknown} type @param {unknown} options @param {string} place */
function build(pres, type, options, place) {
  try {
    BUILDERS[oneOf(...Object.keys(BUILDERS))(type, "type")](pres, options);
  } catch (error) {
    if (error instanceof Error) error.message = `${place}: ${error.message}`;
    throw error;
  }
}

/**
 * Adds slides by type: title section content hero comparison twoColumn stats quote imageGrid bigNumber custom chart
 * process architecture code beforeAfter.
 * @param {Presentation} pres @param {{ type: string, opts: object }[]} configs @returns {void}
 */
export function addSlidesFromConfig(pres, configs) {
  const config = record({ "type*": anything, opts: anything });
  const buildAll = listOf((each, place) => build(pres, config(each, place).type, each.opts, place));
  buildAll(configs, "addSlidesFromConfig: configs");
}

/**
 * A whole deck. Each slide is {type, ...its builder's options}, with the types of addSlidesFromConfig.
 * @param {Look & { title: string, subtitle?: string, sections: { title: string, subtitle?: string,
 *   slides: object[] }[],
 *   closing?: { title: string, subtitle?: string }, slideNumbers?: boolean, footer?: string }} options
 * @returns {Presentation}
 */
export function quickDeck(options) {
  const sections = listOf(record({ title: text, subtitle: text, slides: listOf(anything) }));
  const o = readOptions("quickDeck", options, {
    ...TITLE, subtitle: text, "sections*": sections, closing: record({ title: text, subtitle: text }),
    slideNumbers: flag, footer: text, ...LOOK,
  });
  const pres = start(o);
  titleSlide(pres, { title: o.title, subtitle: o.subtitle });
  for (const [at, { slides = [], ...divider }] of o.sections.entries()) {
    if (Object.keys(divider).length) build(pres, "section", divider, `quickDeck: sections[${at}]`);
    for (const [index, { type = "content", ...rest }] of slides.entries()) {
      build(pres, type, rest, `quickDeck: sections[${at}].slides[${index}]`);
    }
  }
  if (o.closing) titleSlide(pres, { title: "Thank you", ...o.closing });
  if (o.slideNumbers ?? true) addSlideNumbers(pres);
  if (o.footer) addFooter(pres, { text: o.footer });
  return pres;
}
