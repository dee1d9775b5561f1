// The elements of ha:pdf that stand apart from the text: panels, pictures and columns.

import { bytes, colour, flag, listOf, number, readOptions, text } from "wardian:options";
import { column, extent, length, line, lineHeight, lineIf, part, side, size, SPACING } from "wardian:pdf-elements";

/** @typedef {import("wardian:pdf-elements").Align} Align */
/** @typedef {import("wardian:pdf-elements").Element} Element */
/** @typedef {import("wardian:pdf-elements").Spacing} Spacing */

/**
 * Code in a panel. Indentation is kept and long lines wrap.
 * @param {Spacing & { code: string, fontSize?: number, lineHeight?: number, bgColor?: string, fgColor?: string,
 *   borderColor?: string, padding?: number }} options
 * @returns {Element}
 */
export function codeBlock(options) {
  const colours = { bgColor: colour, fgColor: colour, borderColor: colour };
  const readers = { "code*": text, fontSize: size, lineHeight, ...colours, padding: length, ...SPACING };
  const read = readOptions("codeBlock", options, readers);
  const { code, bgColor = "surface", fgColor, borderColor, padding = 10, ...style } = read;
  return part("codeBlock", "box", {
    ...{ font: "Courier", fontSize: 9, lineHeight: 1.4, spaceBefore: 6, spaceAfter: 12, keep: true, ...style },
    ...{ fill: bgColor, color: fgColor, border: borderColor, padding: Array(4).fill(padding) },
    children: [line(code.replace(/\r?\n$/, ""), { align: "left" })],
  });
}

/** @param {Element[]} children @param {object} [style] */
export function quoted(children, style) {
  const look = { bar: "accent", padding: [2, 0, 2, 14], spaceBefore: 10, spaceAfter: 12 };
  return part("quote", "box", { ...look, ...style, children });
}

/**
 * A quotation beside a coloured bar, in italics by default.
 * @param {Spacing & { text: string, author?: string, fontSize?: number, accentColor?: string, italic?: boolean,
 *   lineHeight?: number }} options
 * @returns {Element}
 */
export function quote(options) {
  const readers = { "text*": text, author: text, fontSize: size, accentColor: colour, italic: flag, lineHeight };
  const read = readOptions("quote", options, { ...readers, ...SPACING });
  const { text: words, author, accentColor = "accent", italic = true, fontSize = 12.5, ...style } = read;
  const source = lineIf(author && `— ${author}`, { color: "muted", fontSize: fontSize * 0.8, spaceBefore: 4 });
  return quoted([line(words, { italic, fontSize }), ...source], { bar: accentColor, keep: true, ...style });
}

/**
 * A tinted panel for a note or a warning.
 * @param {Spacing & { text: string, title?: string, bgColor?: string, borderColor?: string, textColor?: string,
 *   titleColor?: string, fontSize?: number, font?: string }} options
 * @returns {Element}
 */
export function calloutBox(options) {
  const colours = { bgColor: colour, borderColor: colour, textColor: colour, titleColor: colour };
  const readers = { "text*": text, title: text, ...colours, fontSize: size, font: text, ...SPACING };
  const read = readOptions("calloutBox", options, readers);
  const { text: words, title, bgColor = "tint", borderColor = "accent", textColor, titleColor, ...style } = read;
  return part("calloutBox", "box", {
    ...{ fontSize: 10.5, spaceBefore: 10, spaceAfter: 12, keep: true, padding: [10, 14, 10, 14], ...style },
    ...{ fill: bgColor, bar: borderColor, color: textColor },
    children: [...lineIf(title, { bold: true, color: titleColor, spaceAfter: 2, keepWithNext: true }), line(words)],
  });
}

/**
 * A large figure with its label; put several in columns. `change` is green after + and red after -.
 * @param {{ value: string | number, label: string, change?: string, color?: string, bgColor?: string,
 *   width?: number }} options
 * @returns {Element}
 */
export function metricCard(options) {
  const readers = { "value*": text, "label*": text, change: text, color: colour, bgColor: colour, width: extent };
  const read = readOptions("metricCard", options, readers);
  const { value, label, change, color = "accent", bgColor = "surface", width } = read;
  const trend = /^[+▲↑]/.test(change) ? "good" : /^[-−▼↓]/.test(change) ? "bad" : "muted";
  return part("metricCard", "box", {
    ...{ keep: true, padding: [12, 10, 12, 12], lineHeight: 1.25, spaceBefore: 6, spaceAfter: 12 },
    ...{ fill: bgColor, width },
    children: [
      line(value, { fontSize: 22, bold: true, color, shrink: true }),
      line(label, { fontSize: 9.5, color: "muted", spaceBefore: 1 }),
      ...lineIf(change, { fontSize: 9.5, bold: true, color: trend, spaceBefore: 5 }),
    ],
  });
}

/**
 * A PNG, JPEG, GIF, WebP, BMP or TIFF. It keeps its proportions, within width, height and the page.
 * @param {{ data: Uint8Array, width?: number, height?: number, align?: Align, caption?: string,
 *   captionFontSize?: number, alt?: string }} options
 * @returns {Element}
 */
export function image(options) {
  const readers = { "data*": bytes, width: extent, height: extent, align: side, caption: text, captionFontSize: size };
  const { caption, captionFontSize = 9, ...picture } = readOptions("image", options, { ...readers, alt: text });
  const style = { fontSize: captionFontSize, color: "muted", align: picture.align ?? "center", spaceBefore: 5 };
  const children = [
    part("image", "picture", { alt: caption, ...picture, keepWithNext: !!caption }),
    ...lineIf(caption, style),
  ];
  return part("image", "box", { spaceBefore: 8, spaceAfter: 12, children });
}

/**
 * Two columns of elements. `ratio` is the left one's share, 0.5 by default.
 * @param {Spacing & { left: Element[], right: Element[], gap?: number, ratio?: number }} options
 * @returns {Element}
 */
export function twoColumn(options) {
  const readers = { "left*": column, "right*": column, gap: length, ratio: number(0.05, 0.95), ...SPACING };
  const { left, right, ratio = 0.5, ...style } = readOptions("twoColumn", options, readers);
  const look = { gap: 22, spaceBefore: 8, spaceAfter: 12 };
  return part("twoColumn", "columns", { ...look, ...style, cols: [left, right], widths: [ratio, 1 - ratio] });
}

/**
 * Columns of elements. `widths` are proportions.
 * @param {Spacing & { cols: Element[][], widths?: number[], gap?: number }} options
 * @returns {Element}
 */
export function columns(options) {
  const readers = { "cols*": listOf(column, { nonEmpty: true }), widths: listOf(number(0.01, 14400)), gap: length };
  const { cols, widths = cols.map(() => 1), ...style } = readOptions("columns", options, { ...readers, ...SPACING });
  if (widths.length !== cols.length) throw new RangeError(`columns: ${cols.length} cols need ${cols.length} widths.`);
  return part("columns", "columns", { gap: 12, spaceBefore: 12, spaceAfter: 14, ...style, cols, widths });
}
