/**
 * PowerPoint decks: slide builders, shapes, Markdown to slides, and your own templates.
 *
 * const pres = createPresentation({theme}); titleSlide(pres, {…}); return exportToFile(pres, "deck.pptx", fsWrite).
 * Places are in inches, font sizes in points, colours RRGGBB. Charts come from ha:pptx-charts.
 * Text stays text: for formatting within a line, use richText or markdownToPptx.
 * Themes: light-clean, and the dark corporate-blue, dark-gradient, emerald, sunset, black and brutalist.
 */

import { markdownToText } from "ha:markdown";
import { bytes, colour, flag, integer, number, readOptions } from "wardian:options";
import { BOTTOM, fragments, grid, inches as length, MARGIN, PAGE, share, TOP } from "wardian:slide-parts";

export { contrastRatio, getThemeNames } from "ha:doc-core";
export { getImageDimensions } from "ha:image";
export { fontSize, fragmentsToXml, inches, isShapeFragment } from "ha:ooxml-core";
export { comparisonTable, kvTable, table, TABLE_STYLES, timeline } from "ha:pptx-tables";
export {
  createPresentation, exportToFile, loadPresentation, restorePresentation, addAnimation, addStaggeredAnimation,
  addFooter, addSlideNumbers, cloneSlide, measureText,
} from "wardian:slide-deck";
export { markdownToPptx } from "wardian:slide-markdown";
export {
  titleSlide, sectionSlide, contentSlide, twoColumnSlide, comparisonSlide, chartSlide, customSlide, blankSlide,
  codeWalkthroughSlide, beforeAfterSlide,
} from "wardian:slide-builders";
export { heroSlide, statGridSlide, imageGridSlide, quoteSlide, bigNumberSlide } from "wardian:slide-displays";
export { architectureDiagramSlide, processFlowSlide } from "wardian:slide-diagrams";
export { addSlidesFromConfig, quickDeck } from "wardian:slide-outline";
export {
  textBox, rect, circle, bulletList, numberedList, statBox, line, arrow, callout, icon, svgPath, richText, panel, card,
  codeBlock, imagePlaceholder, overlay, gradientOverlay, hyperlink, embedImage, embedImageFromUrl, fetchAndEmbed,
  fetchAndEmbedBatch,
} from "wardian:slide-shapes";

/** Of every slide. @type {number} */
export const SLIDE_WIDTH_INCHES = 13.333;
/** Of every slide. @type {number} */
export const SLIDE_HEIGHT_INCHES = 7.5;
/** Below the title. @type {number} */
export const CONTENT_TOP = 1.3;
/** Clear of the footer. @type {number} */
export const SAFE_BOTTOM = 6.5;

/** Joins shapes. @param {Shape[]} list @returns {Shape} */
export function shapes(list) {
  return fragments(list, "shapes: list");
}

/**
 * A picture that fills the slide.
 * @param {Presentation} pres @param {Uint8Array} data @param {string} [format] @returns {Background}
 */
export function backgroundImage(pres, data, format) {
  const image = { data: bytes(data, "backgroundImage: data"), format };
  return { picture: { type: "picture", name: "background", ...PAGE, ...image } };
}

/** A background of one colour. @param {string} color @param {number} [opacity] @returns {Background} */
export function solidFill(color, opacity = 1) {
  return { fill: { color: colour(color, "solidFill: color"), opacity: share(opacity, "solidFill: opacity") } };
}

/**
 * A background that fades; angle 90 is downwards.
 * @param {string} color1 @param {string} color2 @param {number} [angle]
 * @param {{ opacity1?: number, opacity2?: number }} [options] @returns {Background}
 */
export function gradientFill(color1, color2, angle = 90, options = {}) {
  const readers = { "color1*": colour, "color2*": colour, angle: number(), opacity1: share, opacity2: share };
  const o = readOptions("gradientFill", { color1, color2, angle, ...options }, readers);
  return { fill: { color: o.color1, to: o.color2, angle: o.angle, opacity: o.opacity1, toOpacity: o.opacity2 } };
}

export { gradientFill as gradientBg };

/**
 * Equal columns.
 * @param {number} count @param {{ margin?: number, gap?: number, y?: number, h?: number }} [options] @returns {Box[]}
 */
export function layoutColumns(count, options) {
  const o = readOptions("layoutColumns", options, { margin: length, gap: length, y: length, h: length });
  const { margin = MARGIN, y = TOP, h = BOTTOM - y } = o;
  integer(1, 1000)(count, "layoutColumns: count");
  return grid({ x: margin, y, w: PAGE.w - 2 * margin, h }, count, count, o.gap);
}

/**
 * Equal cells, row by row.
 * @param {number} count
 * @param {{ cols?: number, margin?: number, gap?: number, gapX?: number, gapY?: number, y?: number,
 *   maxH?: number }} [options]
 * @returns {Box[]}
 */
export function layoutGrid(count, options) {
  const lengths = { margin: length, gap: length, gapX: length, gapY: length, y: length, maxH: length };
  const o = readOptions("layoutGrid", options, { cols: integer(1), ...lengths });
  integer(1, 1000)(count, "layoutGrid: count");
  const { cols = Math.ceil(Math.sqrt(count)), margin = MARGIN, gap = 0.3, y = TOP, maxH = BOTTOM - y } = o;
  return grid({ x: margin, y, w: PAGE.w - 2 * margin, h: maxH }, count, cols, o.gapX ?? gap, o.gapY ?? gap);
}

/** The room between title and footer. @param {{ hasTitle?: boolean }} [options] @returns {Box} */
export function getContentArea(options) {
  const y = (readOptions("getContentArea", options, { hasTitle: flag }).hasTitle ?? true) ? TOP : MARGIN;
  return { x: MARGIN, y, w: PAGE.w - 2 * MARGIN, h: BOTTOM - y };
}

/** Markdown as plain text for `notes`. @param {string} markdown @returns {string} */
export function markdownToNotes(markdown) {
  return markdownToText(markdown);
}
