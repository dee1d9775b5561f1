// Slides that show one thing large: pictures, figures or a quotation.

import { bytes, colour, listOf, number, record, text } from "wardian:options";
import { begin, body, lowered } from "wardian:slide-builders";
import { heading } from "wardian:slide-deck";
import { align, box, CARD, CENTRED, fill, GAP, grid, line, lineIf, PAGE, share, size } from "wardian:slide-parts";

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
