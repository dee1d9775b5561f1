/**
 * PDF documents: text, tables and pictures that flow over pages, in any script; Markdown to PDF.
 *
 * const doc = createDocument({title}); addContent(doc, [heading({text}), …]);
 * return exportToFile(doc, "report.pdf", fsWrite). Sizes are points, colours RRGGBB. Charts come from ha:pdf-charts.
 * Text stays text: for formatting within a line, use markdown or richText.
 * Pages are white, but in the themes corporate-blue, dark-gradient, emerald, sunset, black, brutalist.
 */

import { compute } from "wardian:compute";
import { integer, text } from "wardian:options";
import { ownFonts } from "wardian:pdf-document";
import { extent, size } from "wardian:pdf-elements";

export { addContent, createDocument, estimateHeight, exportToFile, validateDocument } from "wardian:pdf-document";
export { contentPage, markdown, markdownToPdf, quotePage, titlePage, twoColumnPage } from "wardian:pdf-pages";
export { addFooter, addPageNumbers, addWatermark } from "wardian:pdf-pages";
export { bulletList, heading, link, numberedList, paragraph, richText, sectionHeading } from "wardian:pdf-elements";
export { isPdfElement, pageBreak, rule, spacer, textBlock } from "wardian:pdf-elements";
export { calloutBox, codeBlock, columns, image, metricCard, quote, twoColumn } from "wardian:pdf-panels";
export { jobEntry, letterhead, signatureLine, tableOfContents } from "wardian:pdf-letters";
export { comparisonTable, kvTable, table, TABLE_STYLES } from "wardian:pdf-tables";
export { DEFAULT_MARGINS, PAGE_SIZES } from "wardian:paper";
export { registerCustomFont, restoreDocument, serializeDocument } from "wardian:pdf-document";

/**
 * Points in an inch.
 * @type {number}
 */
export const PTS_PER_INCH = 72;

/**
 * Names for `font`, such as Helvetica (the default), Times-Roman and Courier-Bold. Every one takes any script.
 * @type {string[]}
 */
export const STANDARD_FONTS = [
  ...["Helvetica", "Courier"].flatMap((family) => ["", "-Bold", "-Oblique", "-BoldOblique"].map((cut) => family + cut)),
  ...["Roman", "Bold", "Italic", "BoldItalic"].map((cut) => `Times-${cut}`),
  "Symbol",
  "ZapfDingbats",
];

const ASCII = Array.from({ length: 95 }, (_, index) => String.fromCharCode(32 + index));
/** Kept so that measuring in a loop does not call the host each time. @type {Map<string, Map<string, number>>} */
const advances = new Map();

/** @param {string} font */
const fontFile = (font) => (font in ownFonts ? { [font]: ownFonts[font] } : {});

/**
 * The width of one line as drawText draws it.
 * @param {string} words @param {string} [font] @param {number} [fontSize]
 * @returns {number}
 */
export function measureText(words, font = "Helvetica", fontSize = 12) {
  const usage = "measureText(text, font, size)";
  const characters = [...text(words, `${usage}: text`)];
  const known = advances.get(text(font, `${usage}: font`)) ?? new Map();
  if (characters.some((each) => !known.has(each))) {
    const wanted = [...new Set([...ASCII, ...characters])].filter((each) => !known.has(each));
    const found = compute("pdf.render.advances", wanted, font, fontFile(font));
    wanted.forEach((each, index) => known.set(each, found[index]));
    advances.set(font, known);
  }
  return size(fontSize, `${usage}: size`) * characters.reduce((sum, each) => sum + known.get(each), 0);
}

/**
 * The lines that the text needs within a width.
 * @param {string} words @param {string} font @param {number} fontSize @param {number} maxWidth
 * @returns {string[]}
 */
export function wrapText(words, font, fontSize, maxWidth) {
  const usage = "wrapText(text, font, size, maxWidth)";
  const measures = [size(fontSize, `${usage}: size`), extent(maxWidth, `${usage}: maxWidth`)];
  return compute(
    "pdf.render.wrap",
    text(words, `${usage}: text`),
    text(font, `${usage}: font`),
    ...measures,
    fontFile(font),
  );
}

/**
 * A character's width in thousandths of the font size.
 * @param {string} font @param {number} code A Unicode code point.
 * @returns {number}
 */
export function charWidth(font, code) {
  const character = String.fromCodePoint(integer(0, 0x10ffff)(code, "charWidth(font, code): code"));
  return Math.round(measureText(character, font, 1) * 1000);
}

/**
 * Left out: throws.
 * @returns {never}
 */
function rawSyntax() {
  throw new Error(
    "ha:pdf takes no raw PDF objects, so name, ref, array, dict and serializeValue are left out. " +
      "Use addContent with elements, or doc.drawText, drawRect, drawLine and drawImage.",
  );
}

export { rawSyntax as array, rawSyntax as dict, rawSyntax as name, rawSyntax as ref, rawSyntax as serializeValue };
