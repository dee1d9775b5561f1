// Whole pages of ha:pdf, what is repeated on every page, and Markdown.

import { markdownToBlocks } from "wardian:blocks";
import { anything, colour, flag, integer, number, oneOf, readOptions, text } from "wardian:options";
import { addContent, createDocument, DOCUMENT, exportToFile, margins, newSection } from "wardian:pdf-document";
import { stateOf, theme } from "wardian:pdf-document";
import * as e from "wardian:pdf-elements";
import { codeBlock, image, quoted, twoColumn } from "wardian:pdf-panels";
import { tabulated } from "wardian:pdf-tables";

/** @typedef {import("wardian:pdf-elements").Element} Element */
/** @typedef {import("wardian:pdf-document").PdfDocument} PdfDocument */
/** @typedef {import("wardian:pdf-document").Margins} Margins */
/** @typedef {import("wardian:blocks").Block} Block */

/** A page that was added and is still empty is used. @param {PdfDocument} doc @param {string} name */
function freshPage(doc, name) {
  const state = stateOf(doc, `${name}(doc, options)`);
  const last = state.sections.at(-1);
  return last && !last.parts.length ? last : newSection(state);
}

/**
 * A cover. As the first page, it has no footer or page number unless skipPages says so.
 * @param {PdfDocument} doc
 * @param {{ title: string, subtitle?: string, author?: string, date?: string, theme?: string }} options
 * @returns {void}
 */
export function titlePage(doc, options) {
  const read = readOptions("titlePage", options, { "title*": text, subtitle: text, author: text, date: text, theme });
  const page = Object.assign(freshPage(doc, "titlePage"), { cover: true }, read.theme && { theme: read.theme });
  const { width, height } = page;
  const [edge, split, unit] = [Math.min(width, height) * 0.121, height * 0.62, Math.min(width, height) / 595];
  const fontSize = unit * Math.max(18, Math.min(40, 300 / Math.sqrt(read.title.length)));
  page.parts.push({ type: "rect", x: 0, y: 0, w: width, h: split, fill: "panel" });
  const titles = [
    e.part("rule", "rule", { width: 48 * unit, thickness: 4 * unit, color: "highlight", spaceAfter: 20 * unit }),
    e.line(read.title, { fontSize, bold: true, lineHeight: 1.12 }),
    ...e.lineIf(read.subtitle, { fontSize: 16 * unit, lineHeight: 1.35, spaceBefore: 14 * unit }),
  ];
  const panel = { children: titles, fill: "panel", height: split - edge - 1, padding: [0, 0, 44 * unit, 0] };
  const content = [
    e.part("titlePage", "box", { ...panel, spaceAfter: 40 * unit }),
    ...e.lineIf(read.author, { fontSize: 13 * unit, bold: true }),
    ...e.lineIf(read.date, { fontSize: 12 * unit, color: "muted" }),
  ];
  addContent(doc, content, { margins: edge });
  page.ended = true;
  stateOf(doc, "").info.title ??= read.title;
}

/**
 * Starts a page with a heading, then flows the content.
 * @param {PdfDocument} doc @param {{ title: string, content: Element[], margins?: Margins }} options
 * @returns {void}
 */
export function contentPage(doc, options) {
  const read = readOptions("contentPage", options, { "title*": text, "content*": e.elements, margins });
  freshPage(doc, "contentPage");
  addContent(doc, [e.heading({ text: read.title, spaceAfter: 14 }), read.content], { margins: read.margins });
}

/**
 * Starts a page with a heading, then two columns.
 * @param {PdfDocument} doc
 * @param {{ title: string, left: Element[], right: Element[], gap?: number, margins?: Margins }} options
 * @returns {void}
 */
export function twoColumnPage(doc, options) {
  const readers = { "title*": text, "left*": e.column, "right*": e.column, gap: e.length, margins };
  const { title, margins: around, ...both } = readOptions("twoColumnPage", options, readers);
  contentPage(doc, { title, content: [twoColumn(both)], margins: around });
}

/**
 * A page that holds one large quotation.
 * @param {PdfDocument} doc @param {{ quote: string, author?: string, role?: string }} options
 * @returns {void}
 */
export function quotePage(doc, options) {
  const { quote, author, role } = readOptions("quotePage", options, { "quote*": text, author: text, role: text });
  freshPage(doc, "quotePage");
  const fontSize = Math.max(13, Math.min(28, 340 / Math.sqrt(quote.length)));
  const lines = [
    e.line(quote, { font: "Times-Italic", fontSize, lineHeight: 1.3, spaceAfter: 20 }),
    ...e.lineIf(author, { fontSize: 13, bold: true }),
    ...e.lineIf(role, { color: "muted" }),
  ];
  addContent(doc, [quoted(lines, { padding: [4, 0, 4, 26] })], { verticalCenter: true });
}

const STAMP = { fontSize: e.size, skipPages: integer(0) };

/**
 * Numbers every page, those added later too.
 * @param {PdfDocument} doc
 * @param {{ position?: "bottom-left" | "bottom-center" | "bottom-right", fontSize?: number, startNumber?: number,
 *   skipPages?: number }} [options] The first page after those skipped gets startNumber.
 * @returns {void}
 */
export function addPageNumbers(doc, options) {
  const readers = { position: oneOf("bottom-left", "bottom-center", "bottom-right"), startNumber: integer(0, 1e9) };
  const { position = "bottom-center", ...read } = readOptions("addPageNumbers", options, { ...readers, ...STAMP });
  const state = stateOf(doc, "addPageNumbers(doc, options)");
  state.footers = state.footers.filter((/** @type {object} */ each) => "text" in each);
  state.footers.push({ ...read, align: position.slice("bottom-".length) });
}

/**
 * Text at the foot of every page, those added later too.
 * @param {PdfDocument} doc
 * @param {{ text: string, align?: "left" | "center" | "right", fontSize?: number, skipPages?: number }} options
 * @returns {void}
 */
export function addFooter(doc, options) {
  const read = readOptions("addFooter", options, { "text*": text, align: e.side, ...STAMP });
  const { footers } = stateOf(doc, "addFooter(doc, options)");
  const numbered = footers.length && !("text" in footers.at(-1));
  footers.splice(footers.length - +numbered, 0, { align: "center", ...read });
}

/**
 * Faint, slanted text across every page. `angle` is anticlockwise, 45 by default.
 * @param {PdfDocument} doc
 * @param {{ text: string, fontSize?: number, color?: string, opacity?: number, angle?: number,
 *   skipPages?: number }} options
 * @returns {void}
 */
export function addWatermark(doc, options) {
  const readers = { "text*": text, color: colour, opacity: number(0.02, 1), angle: number(-360, 360), ...STAMP };
  stateOf(doc, "addWatermark(doc, options)").watermarks.push(readOptions("addWatermark", options, readers));
}

/** @param {Block[]} blocks @param {number} depth How many lists are around them. @returns {Element[]} */
function fromBlocks(blocks, depth) {
  const spaceAfter = depth ? 3 : 8;
  return blocks.map((block) => {
    switch (block.type) {
      case "heading":
        return e.part("heading", "text", { ...e.headingStyle(block.level), runs: block.runs });
      case "paragraph":
        return e.part("paragraph", "text", { runs: block.runs, spaceAfter });
      case "list": {
        const items = block.items.map((item) => fromBlocks(item, depth + 1));
        const tasks = block.items.every(([first]) => first?.type === "paragraph" && /^[☐☑] $/.test(first.runs[0].text));
        const marks = tasks ? { bulletChar: "", indent: 0 } : { bulletChar: depth % 2 ? "–" : "•" };
        return e.part("list", "list", { items, start: block.start, ...marks, spaceAfter });
      }
      case "table":
        return tabulated("table", { header: block.header, rows: block.rows, columnAlign: block.align });
      case "code":
        return codeBlock({ code: block.text });
      case "quote":
        return quoted(fromBlocks(block.blocks, 0));
      case "image":
        return image({ data: block.data, alt: block.alt, caption: block.caption });
      default:
        return block.type === "rule" ? e.rule() : e.pageBreak();
    }
  });
}

/**
 * Markdown as elements for addContent.
 * @param {string} source
 * @param {{ images?: Record<string, Uint8Array> }} [options] Each picture's bytes, by its address in the Markdown.
 * @returns {Element[]}
 */
export function markdown(source, options) {
  const { images } = readOptions("markdown", options, { images: anything });
  return fromBlocks(markdownToBlocks(source, images, "markdown(source, options)"), 0);
}

/**
 * Writes Markdown as a checked PDF, with page numbers by default.
 * @param {string} source @param {string} path @param {object} fsWrite import * as fsWrite from "host:fs-write"
 * @param {{ theme?: string, pageSize?: import("wardian:pdf-document").PageSize, margins?: Margins, font?: string,
 *   images?: Record<string, Uint8Array>, title?: string, author?: string, subject?: string, creator?: string,
 *   footer?: string, pageNumbers?: boolean }} [options]
 * @returns {{ path: string, pages: number, size: number, findings?: string[] }}
 */
export function markdownToPdf(source, path, fsWrite, options) {
  readOptions("markdownToPdf", options, { ...DOCUMENT, margins, images: anything, footer: text, pageNumbers: flag });
  const { images, margins: around, footer, pageNumbers, ...info } = options ?? {};
  const blocks = markdownToBlocks(source, images, "markdownToPdf(source, path, fsWrite, options)");
  if (!blocks.length) throw new Error("markdownToPdf: the Markdown is empty.");
  const first = blocks[0].type === "heading" ? blocks[0].runs.map((run) => run.text).join("") : undefined;
  const doc = createDocument({ ...info, title: info.title ?? first });
  addContent(doc, fromBlocks(blocks, 0), { margins: around });
  if (footer) addFooter(doc, { text: footer, align: "left" });
  if (pageNumbers ?? true) addPageNumbers(doc, { position: "bottom-right" });
  return exportToFile(doc, path, fsWrite);
}
