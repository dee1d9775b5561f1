// The primitives that every shape and slide is made of, and readers of their options. documents/pptx/deck.py is the
// other end. A colour is RRGGBB or a theme's role, such as "accent1" or "surface".

import { describe } from "wardian:check";
import { colour, flag, integer, listOf, number, oneOf, readOptions, record, text } from "wardian:options";

/** @typedef {import("wardian:options").Reader} Reader */
/** @typedef {{ x?: number, y?: number, w?: number, h?: number }} Box Inches from the top left of 13.333 × 7.5. */
/** @typedef {object} Shape What a shape function returns. */
/** @typedef {string | (string | { text: string, bold?: boolean, color?: string, level?: number } | Items)[]} Items
 * A nested array is a sub-list. */

export const PAGE = { x: 0, y: 0, w: 13.333, h: 7.5 };
export const MARGIN = 0.6;
export const TOP = 1.3;
export const BOTTOM = 6.5;
export const GAP = 0.3;
const KINDS = ["box", "line", "picture", "table", "graph"];

export const size = number(1, 400);
export const inches = number(0, 56);
export const share = number(0, 1);
export const align = aliased({ l: "left", ctr: "center", r: "right" }, "left", "center", "right", "justify");
export const valign = aliased({ t: "top", ctr: "middle", center: "middle", b: "bottom" }, "top", "middle", "bottom");
export const BOX = { x: inches, y: inches, w: number(0.001, 56), h: number(0.001, 56) };

/** @param {Record<string, string>} aliases @param {...string} choices @returns {Reader} */
function aliased(aliases, ...choices) {
  return (value, name) => oneOf(...choices)(Object.hasOwn(aliases, value) ? aliases[value] : value, name);
}

/** @type {Reader} */
export function background(value, name) {
  if (typeof value !== "object") return { fill: { color: colour(value, name) } };
  if (value.fill || value.picture) return value;
  const { color1, color2, angle = 90 } = record({ "color1*": colour, "color2*": colour, angle: number() })(value, name);
  return { fill: { color: color1, to: color2, angle } };
}

/** One paragraph. @param {string} words @param {object} [run] @param {object} [paragraph] */
export const line = (words, run, paragraph) => ({ runs: [{ text: words, ...run }], ...paragraph });

/** A paragraph, unless there are no words. @param {string | undefined} words @param {...object} styles */
export const lineIf = (words, ...styles) => (words ? [line(words, ...styles)] : []);

/** A string or strings, as paragraphs. @type {Reader} */
export function lines(value, name) {
  const all = Array.isArray(value) ? listOf(text)(value, name) : text(value, name).split(/\r?\n/);
  return all.map((/** @type {string} */ words) => line(words));
}

const item = record({ "text*": text, bold: flag, color: colour, level: integer(0, 8) });

/** @param {any} value @param {string} name @returns {any[]} */
export function items(value, name, depth = 0) {
  if (depth > 8) throw new RangeError(`${name} is nested more than nine deep. Flatten the list.`);
  const all = typeof value === "string" ? value.split(/\r?\n/).filter((words) => words.trim()) : value;
  const dashed = Array.isArray(all) && all.length > 1 && all.every((each) => /^[-*] /.test(each));
  const read = listOf((each, place) => {
    if (Array.isArray(each)) return items(each, place, depth + 1);
    const { text: words, level = depth, ...run } = item(each?.constructor === Object ? each : { text: each }, place);
    return line(words.replace(dashed ? /^. / : /^• /, ""), run, { bullet: "dot", level });
  });
  return read(all, name).flat();
}

/** @param {Box} frame @param {object} [rest] @returns {any} */
export const box = ({ x, y, w, h }, rest) => ({ type: "box", x, y, w, h, ...rest });

/** @param {string | undefined} color @param {number} [opacity] */
export const fill = (color, opacity) => (color ? { color, opacity } : undefined);

export const CENTRED = { align: "center", valign: "middle" };
/** What makes a box a card. */
export const CARD = { fill: fill("surface"), radius: 6, padding: [0.25, 0.2] };

/** The parts of a box that shows source code. @param {string} code @param {any} options */
export function source(code, { title, titleColor = "muted", lineNumbers, ...rest }) {
  const rows = code.replaceAll("\t", "    ").trimEnd().split(/\r?\n/);
  const paragraphs = [
    ...lineIf(title, { color: titleColor, bold: true, size: 12 }, { after: 8 }),
    ...rows.map((row) => line(row || " ", {}, { bullet: lineNumbers ? "line" : "code" })),
  ];
  return { ...CARD, border: "rule", font: "Consolas", size: 14, flow: true, paragraphs, ...rest };
}

/**
 * Reads a shape's options, and fills in the sides that were left out from `defaults` or the room that there is.
 * @param {string} name @param {unknown} given @param {Record<string, Reader>} readers @param {Box} [defaults]
 */
export function readShape(name, given, readers, defaults = {}) {
  const options = { x: MARGIN, y: TOP, ...defaults, ...readOptions(name, given, { ...BOX, ...readers }) };
  const { x, y } = options;
  const w = options.w ?? Math.max(PAGE.w - MARGIN - x, Math.min(PAGE.w - x, 0.5), 0.1);
  const h = options.h ?? Math.max(BOTTOM + GAP - y, Math.min(PAGE.h - y, 0.5), 0.1);
  return { ...onSlide(name, { ...options, w, h }), hug: options.h === undefined ? 0 : undefined };
}

/** @template {Required<Box>} T @param {string} name @param {T} frame @returns {T} */
export function onSlide(name, frame) {
  const { x, y, w, h } = frame;
  if (Math.min(x, y) > -0.01 && x + w < PAGE.w + 0.01 && y + h < PAGE.h + 0.01) return frame;
  const [left, right, top, bottom] = [x, x + w, y, y + h].map((edge) => +edge.toFixed(2));
  throw new RangeError(
    `${name}: it spans x ${left} to ${right} and y ${top} to ${bottom}, but the slide is 13.333 by 7.5 inches. ` +
      "Move it or make it smaller.",
  );
}

/** Equal cells of an area, row by row. @param {any} area @param {number} count @param {number} columns */
export function grid(area, count, columns, gapX = GAP, gapY = gapX) {
  const rows = Math.ceil(count / columns);
  const w = (area.w - gapX * (columns - 1)) / columns;
  const h = (area.h - gapY * (rows - 1)) / rows;
  return Array.from({ length: count }, (_, index) => {
    return { x: area.x + (index % columns) * (w + gapX), y: area.y + Math.floor(index / columns) * (h + gapY), w, h };
  });
}

/** Whether it is a shape, or an array of them. @param {any} value @returns {boolean} */
export function isShapeFragment(value) {
  return Array.isArray(value) ? value.every(isShapeFragment) : KINDS.includes(value?.type);
}

/** A flat array of shapes. Leaves out what a condition left empty. @type {Reader} */
export function fragments(value, name) {
  if (!value) return [];
  if (Array.isArray(value)) return value.flatMap((each, index) => fragments(each, `${name}[${index}]`));
  if (isShapeFragment(value.shape ?? value)) return [{ ...(value.shape ?? value) }];
  const cure = value.categories ? "Use embedChart(pres, chart, {x, y, w, h})." : "Put shapes in an array, never +.";
  throw new TypeError(`${name} must be a shape, as textBox() or table() returns, not ${describe(value)}. ${cure}`);
}

/** A function of the original's that only wrote XML. @param {string} name @param {string} instead */
export const leftOut = (name, instead) => () => {
  throw new TypeError(`${name} is not available, because a deck is described and its XML written for you. ${instead}`);
};
