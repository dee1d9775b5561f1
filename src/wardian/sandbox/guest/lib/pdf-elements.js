// The text elements of ha:pdf, each a few of the parts in documents/pdf/description.py, and what all elements share.

import { describe } from "wardian:check";
import { colour, flag, integer, listOf, number, oneOf, readOptions, record, text } from "wardian:options";

/** @typedef {{ builder: string }} Element Goes into addContent. */
/** @typedef {{ spaceBefore?: number, spaceAfter?: number }} Spacing */
/** @typedef {Spacing & { fontSize?: number, font?: string, color?: string, lineHeight?: number }} TextStyle */
/** @typedef {"left" | "center" | "right"} Align */
/** @typedef {import("wardian:options").Reader} Reader */

export const size = number(1, 400);
export const length = number(0, 14400);
export const extent = number(1, 14400);
export const side = oneOf("left", "center", "right");

const align = oneOf("left", "center", "right", "justify");
export const lineHeight = number(0.8, 4);
export const SPACING = { spaceBefore: length, spaceAfter: length };
const TEXT_STYLE = { fontSize: size, font: text, color: colour, lineHeight, ...SPACING };
const HEADING_SIZES = [24, 17, 13.5, 11.5, 11, 10];

/**
 * Whether this came from one of the element functions.
 * @param {unknown} value
 * @returns {boolean}
 */
export function isPdfElement(value) {
  return typeof (/** @type {any} */ (value)?.builder) === "string";
}

/**
 * Arrays inside the array are spread, and what is null or false is left out.
 * @type {Reader}
 */
export function elements(value, name) {
  return [value].flat(8).flatMap((each, index) => {
    if (each === null || each === undefined || each === false) return [];
    if (isPdfElement(each)) return [each];
    throw new TypeError(`${name}[${index}] must be an element, such as paragraph({text}), not ${describe(each)}.`);
  });
}

/** @type {Reader} */
export function column(value, name) {
  const read = elements(value, name);
  if (!read.some((/** @type {Element} */ each) => each.builder === "pageBreak")) return read;
  throw new TypeError(`${name} holds a pageBreak. A column continues on the next page by itself: remove it.`);
}

/** @param {string} builder @param {string} type @param {object} fields @returns {Element} */
export const part = (builder, type, fields) => ({ builder, type, ...fields });

/** @param {string} words @param {object} [style] */
export const line = (words, style) => part("text", "text", { runs: [{ text: words }], ...style });

/** @param {string | undefined} words @param {object} [style] */
export const lineIf = (words, style) => (words ? [line(words, style)] : []);

/**
 * Text that wraps. \n breaks the line.
 * @param {TextStyle & { text: string, bold?: boolean, italic?: boolean, align?: Align | "justify" }} options
 * @returns {Element}
 */
export function paragraph(options) {
  const readers = { "text*": text, bold: flag, italic: flag, align, ...TEXT_STYLE };
  const { text: words, ...style } = readOptions("paragraph", options, readers);
  return line(words, { builder: "paragraph", spaceAfter: 8, ...style });
}

/** @param {number} level */
export function headingStyle(level) {
  const fontSize = HEADING_SIZES[level - 1];
  const color = level === 2 ? "accent" : level > 4 ? "muted" : "fg";
  const spacing = { spaceBefore: 8 + fontSize * 0.7, spaceAfter: fontSize * 0.38 };
  return { builder: "heading", level, fontSize, color, bold: true, lineHeight: 1.2, keepWithNext: true, ...spacing };
}

const HEADING = { "text*": text, level: integer(1, 6), color: colour, ...SPACING };

/**
 * A heading, level 1 (the default) to 6. It stays with what follows and becomes a bookmark.
 * @param {Spacing & { text: string, level?: number, color?: string }} options
 * @returns {Element}
 */
export function heading(options) {
  const { text: words, level = 1, ...style } = readOptions("heading", options, HEADING);
  return line(words, { ...headingStyle(level), ...style });
}

/**
 * A heading, level 2 by default, with a rule under it.
 * @param {Spacing & { text: string, level?: number, color?: string }} options
 * @returns {Element}
 */
export function sectionHeading(options) {
  const { text: words, level = 2, color, ...spacing } = readOptions("sectionHeading", options, HEADING);
  const style = headingStyle(level);
  const title = line(words, { ...style, color: color ?? style.color, spaceAfter: 4 });
  const children = [title, part("rule", "rule", { thickness: 0.75 })];
  const look = { spaceBefore: style.spaceBefore, spaceAfter: 8, keepWithNext: true };
  return part("sectionHeading", "box", { ...look, ...spacing, children });
}

/** @param {any[]} items @param {object} kind Of the lists nested in it. @returns {any[][]} */
function listItems(items, kind) {
  /** @type {any[][]} */
  const made = [];
  for (const item of items) {
    if (!Array.isArray(item)) made.push([line(item, { spaceAfter: 3 })]);
    else (made.at(-1) ?? (made[0] = [])).push(part("list", "list", { ...kind, items: listItems(item, kind) }));
  }
  return made;
}

/** @type {Reader} */
export const items = listOf((value, name) => (Array.isArray(value) ? items : text)(value, name));
const LIST = { "items*": items, indent: length, ...TEXT_STYLE };

/**
 * Bullets. An array among the items is nested under the item before it.
 * @param {TextStyle & { items: (string | any[])[], indent?: number, bulletChar?: string }} options
 * @returns {Element}
 */
export function bulletList(options) {
  const read = readOptions("bulletList", options, { ...LIST, bulletChar: text });
  return part("bulletList", "list", { spaceAfter: 9, ...read, items: listItems(read.items, { bulletChar: "–" }) });
}

/**
 * Numbered items. An array among the items is nested under the item before it.
 * @param {TextStyle & { items: (string | any[])[], indent?: number }} options
 * @returns {Element}
 */
export function numberedList(options) {
  const read = readOptions("numberedList", options, LIST);
  return part("numberedList", "list", { spaceAfter: 9, start: 1, ...read, items: listItems(read.items, { start: 1 }) });
}

/**
 * Paragraphs whose runs differ in style.
 * @param {TextStyle & { paragraphs: { align?: Align | "justify", runs: { text: string, bold?: boolean,
 *   italic?: boolean, underline?: boolean, fontSize?: number, color?: string }[] }[] }} options
 * @returns {Element}
 */
export function richText(options) {
  const run = record({ "text*": text, bold: flag, italic: flag, underline: flag, fontSize: size, color: colour });
  const readers = { "paragraphs*": listOf(record({ "runs*": listOf(run), align })), ...TEXT_STYLE };
  const { paragraphs, ...style } = readOptions("richText", options, readers);
  const children = paragraphs.map((/** @type {object} */ each) => part("text", "text", { ...each, spaceAfter: 8 }));
  return part("richText", "box", { spaceAfter: 8, ...style, children });
}

/**
 * Lines with no space between them, as in an address.
 * @param {TextStyle & { lines: string[], bold?: boolean, firstLineBold?: boolean }} options
 * @returns {Element}
 */
export function textBlock(options) {
  const readers = { "lines*": listOf(text), bold: flag, firstLineBold: flag, ...TEXT_STYLE };
  const { lines, firstLineBold = false, ...style } = readOptions("textBlock", options, readers);
  const runs = lines.map((/** @type {string} */ each, /** @type {number} */ at) => ({
    text: at ? `\n${each}` : each,
    bold: firstLineBold && !at,
  }));
  return part("textBlock", "text", { spaceAfter: 8, lineHeight: 1.3, ...style, runs });
}

/**
 * A horizontal line.
 * @param {{ thickness?: number, color?: string, marginTop?: number, marginBottom?: number }} [options]
 * @returns {Element}
 */
export function rule(options) {
  const readers = { thickness: number(0.05, 100), color: colour, marginTop: length, marginBottom: length };
  const { marginTop = 10, marginBottom = 10, ...look } = readOptions("rule", options, readers);
  return part("rule", "rule", { ...look, spaceBefore: marginTop, spaceAfter: marginBottom });
}

/**
 * Text that opens an http, https, mailto or tel address.
 * @param {Spacing & { text: string, url: string, fontSize?: number, color?: string }} options
 * @returns {Element}
 */
export function link(options) {
  const readers = { "text*": text, "url*": text, fontSize: size, color: colour, ...SPACING };
  const { text: words, url, color, ...style } = readOptions("link", options, readers);
  const address = url.trim().replace(/\s/g, encodeURIComponent);
  if (!/^(https?:\/\/|mailto:|tel:).{1,7000}$/i.test(address)) {
    throw new TypeError(`link: url must be an https://, http://, mailto: or tel: address, not ${describe(url)}.`);
  }
  return part("link", "text", { spaceAfter: 8, ...style, runs: [{ text: words, link: address, color }] });
}

/**
 * Empty space.
 * @param {number} height In points.
 * @returns {Element}
 */
export function spacer(height) {
  return part("spacer", "space", { height: length(height, "spacer(height): height") });
}

/**
 * What follows starts on a new page.
 * @returns {Element}
 */
export function pageBreak() {
  return { builder: "pageBreak" };
}
