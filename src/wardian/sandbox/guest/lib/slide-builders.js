// Whole slides. Each is a layout and a few primitives, placed in the area that the deck's template leaves for content.

import { colour, readOptions, record, text } from "wardian:options";
import { deckOf, SLIDE, slide } from "wardian:slide-deck";
import {
  BOX, box, CENTRED, fill, fragments, GAP, grid, items, line, lineIf, onSlide, size, source,
} from "wardian:slide-parts";

export const TITLE = { "title*": text };

/**
 * Reads a builder's options. `add` appends a slide.
 * @param {string} name @param {Presentation} pres @param {unknown} given @param {object} readers
 */
export function begin(name, pres, given, readers) {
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
export function lowered(area, height) {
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
 * An icon by its name, or else a character or two as they are.
 * @param {Box} frame @param {string} icon @param {string} color
 */
export function glyph(frame, icon, color) {
  if (/^[a-z][\w-]+$/.test(icon)) return box(frame, { name: "icon", form: icon, outline: true, fill: fill(color) });
  const paragraphs = [line(icon, { color: color === "fg" ? undefined : `~${color}` }, { whole: true })];
  return box(frame, { name: "icon", paragraphs, ...CENTRED, size: 40 * (frame.h ?? 0), bold: true, padding: [0, 0] });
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
