// A document of ha:pdf: its pages, what flows over them, and the file that it becomes.

import { getTheme, getThemeNames } from "ha:doc-core";
import { MAX_CHARTS } from "wardian:charts";
import { wrong } from "wardian:check";
import { compute } from "wardian:compute";
import { report, save } from "wardian:findings";
import { bytes, colour, flag, integer, number, oneOf, readOptions, text } from "wardian:options";
import { DEFAULT_MARGINS, PAGE_SIZES, paper } from "wardian:paper";
import { elements, extent, length, side, size, spacer } from "wardian:pdf-elements";

/** @typedef {import("wardian:pdf-elements").Element} Element */
/** @typedef {import("wardian:options").Reader} Reader */
/** @typedef {import("wardian:paper").PageSize} PageSize */
/** @typedef {import("wardian:paper").Margins} Margins */

/** For the functions that measure without a document. @type {Record<string, Uint8Array>} */
export const ownFonts = Object.create(null);

const place = number(-14400, 14400);
export const { pageSize, margins } = paper(14400);

/** @type {Reader} */
export const theme = (value, name) => getTheme(oneOf(...getThemeNames())(value, name));

export const DOCUMENT = { theme, pageSize, font: text, title: text, author: text, subject: text, creator: text };

/** Coordinates are points from the top left of the last page. What is drawn does not wrap: prefer addContent. */
export class PdfDocument {
  /** @private @param {any} state */
  constructor(state) {
    /** @private */
    this.state = state;
  }

  /** @type {import("ha:doc-core").Theme} */
  get theme() {
    return this.state.theme;
  }

  /** @type {{ width: number, height: number }} */
  get pageSize() {
    return this.state.pageSize;
  }

  /** Lays the document out. @type {number} */
  get pageCount() {
    return this.state.sections.length ? compute("pdf.render.locate", describeAll(this.state)).pages : 0;
  }

  /** Starts a page. @param {PageSize} [size] @returns {void} */
  addPage(size) {
    newSection(this.state, size === undefined ? {} : pageSize(size, "addPage(size): size"));
  }

  /**
   * `y` is the baseline; `align` says which part of the text is at `x`.
   * @param {string} words @param {number} x @param {number} y
   * @param {{ fontSize?: number, font?: string, color?: string, align?: "left" | "center" | "right" }} [options]
   * @returns {void}
   */
  drawText(words, x, y, options) {
    const where = readOptions("drawText", { text: words, x, y }, { "text*": text, "x*": place, "y*": place });
    const look = readOptions("drawText", options, { fontSize: size, font: text, color: colour, align: side });
    const lines = where.text.split("\n").length;
    draw(this.state, { type: "label", ...where, ...look }, y + (look.fontSize ?? 12) * (lines * 1.2 - 0.6));
  }

  /**
   * @param {number} x @param {number} y @param {number} w @param {number} h
   * @param {{ fill?: string, stroke?: string, lineWidth?: number }} [options]
   * @returns {void}
   */
  drawRect(x, y, w, h, options) {
    const where = readOptions("drawRect", { x, y, w, h }, { "x*": place, "y*": place, "w*": place, "h*": place });
    const look = readOptions("drawRect", options, { fill: colour, stroke: colour, lineWidth: length });
    const isBanner = y < DEFAULT_MARGINS.top && y + h < this.pageSize.height / 3;
    draw(this.state, { type: "rect", ...where, ...look }, isBanner ? y + h + 12 : 0);
  }

  /**
   * @param {number} x1 @param {number} y1 @param {number} x2 @param {number} y2
   * @param {{ color?: string, lineWidth?: number }} [options]
   * @returns {void}
   */
  drawLine(x1, y1, x2, y2, options) {
    const ends = readOptions("drawLine", { x1, y1, x2, y2 }, {
      "x1*": place,
      "y1*": place,
      "x2*": place,
      "y2*": place,
    });
    draw(this.state, {
      type: "line",
      ...ends,
      ...readOptions("drawLine", options, { color: colour, lineWidth: length }),
    });
  }

  /**
   * With only one of width and height, the picture keeps its proportions.
   * @param {{ data: Uint8Array, x: number, y: number, width?: number, height?: number }} options
   * @returns {void}
   */
  drawImage(options) {
    const read = readOptions("drawImage", options, {
      "data*": bytes,
      "x*": place,
      "y*": place,
      width: extent,
      height: extent,
    });
    draw(this.state, { type: "picture", ...read }, read.y + (read.height ?? 0) + 8);
  }

  /** The file's bytes. What the checks find goes to the console. @returns {Uint8Array} */
  buildPdf() {
    const made = build(this.state);
    report("the PDF", [...made.faults, ...made.findings]);
    return made.bytes;
  }
}

/** @param {unknown} doc @param {string} usage @returns {any} */
export function stateOf(doc, usage) {
  if (doc instanceof PdfDocument) return /** @type {any} */ (doc).state;
  throw wrong(usage, "doc", "what createDocument() or restoreDocument() returned", doc);
}

/**
 * A section starts a page. `ended` says that the next flow needs a new one; `floor` is the bottom of what was drawn.
 * @param {any} state @param {object} [fields]
 */
export function newSection(state, fields) {
  const { top, bottom } = DEFAULT_MARGINS;
  state.sections.push({ ...state.pageSize, top, bottom, theme: state.theme, parts: [], floor: 0, ...fields });
  return state.sections.at(-1);
}

/** @param {any} state */
function lastSection(state) {
  const last = state.sections.at(-1);
  return last && !last.broken ? last : newSection(state, last && { width: last.width, height: last.height });
}

/** @param {any} state @param {object} shape */
function draw(state, shape, bottom = 0) {
  const section = lastSection(state);
  section.parts.push(shape);
  if (bottom < section.height - section.bottom) section.floor = Math.max(section.floor, bottom);
}

/** @param {any} state */
function describeAll({ sections, footers, watermarks, fonts, info }) {
  return { sections, footers, watermarks, fonts, ...info };
}

/** Where the flow had got to when the document had these many sections, and the last of them these many parts. */
function lastY(/** @type {any} */ state, /** @type {number} */ sections, /** @type {number} */ parts) {
  const last = state.sections[sections - 1];
  const before = last.parts.slice(0, parts);
  if (!before.some((/** @type {any} */ each) => each.type === "flow")) return last.top;
  return compute("pdf.render.locate", { ...describeAll(state), sections: [{ ...last, parts: before }] }).y;
}

/** @param {any} state @returns {{ bytes: Uint8Array, pages: number, faults: string[], findings: string[] }} */
function build(state) {
  if (!state.sections.length) throw new Error("The document has no pages. Call addContent(doc, [...]) first.");
  return compute("pdf.render.build", describeAll(state));
}

/**
 * A new document. The default theme, light-clean, is the one with white pages.
 * @param {{ theme?: string, pageSize?: PageSize, font?: string, title?: string, author?: string, subject?: string,
 *   creator?: string, debug?: boolean }} [options] debug leaves the file readable in a text editor.
 * @returns {PdfDocument}
 */
export function createDocument(options) {
  const read = readOptions("createDocument", options, { ...DOCUMENT, debug: flag });
  const { theme = getTheme("light-clean"), pageSize = PAGE_SIZES.a4, ...info } = read;
  const empty = { sections: [], footers: [], watermarks: [], fonts: {}, calls: 0, charts: 0 };
  return restoreDocument({ theme, pageSize, info, ...empty });
}

/** @param {any} element @returns {number} */
function countCharts(element) {
  const inside = element.cols?.flat() ?? [];
  return inside.reduce(
    (/** @type {number} */ sum, /** @type {any} */ each) => sum + countCharts(each),
    +(element.type === "plot"),
  );
}

/**
 * Flows elements from where the last content ended, over as many pages as they need.
 * @param {PdfDocument} doc @param {Element[]} content
 * @param {{ margins?: Margins, maxPages?: number, verticalCenter?: boolean }} [options] maxPages shrinks it to fit.
 * @returns {{ lastY: number }}
 */
export function addContent(doc, content, options) {
  const state = stateOf(doc, "addContent(doc, elements, options)");
  const readers = { margins, maxPages: integer(1), verticalCenter: flag };
  const { margins: given = {}, ...fitting } = readOptions("addContent", options, readers);
  /** @type {Element[]} */
  const all = elements(content, "addContent: elements");
  const charts = all.reduce((sum, each) => sum + countCharts(each), state.charts);
  if (charts > MAX_CHARTS) throw new RangeError(`addContent: a document takes ${MAX_CHARTS} charts. Split it.`);
  const { top, bottom, left, right } = { ...DEFAULT_MARGINS, ...given };
  const call = ++state.calls;
  state.charts = charts;
  let flow;
  for (const [first, element] of all.entries()) {
    if (element.builder === "pageBreak") {
      const last = state.sections.at(-1);
      if (last?.parts.length) last.broken = true;
      flow = undefined;
      continue;
    }
    if (!flow) {
      let section = lastSection(state);
      const { width, height } = section;
      if (Math.min(width - left - right, height - top - bottom) < 24) {
        throw new RangeError(`addContent: the margins leave no room on a page of ${width} by ${height} points.`);
      }
      const begun = section.parts.some((/** @type {any} */ each) => each.type === "flow");
      const differs = (given.top ?? section.top) !== section.top || (given.bottom ?? section.bottom) !== section.bottom;
      if (section.ended || (begun && differs)) section = newSection(state, { width, height, top, bottom });
      else if (!begun) Object.assign(section, { top, bottom });
      const gap = section.floor && section.floor - lastY(state, state.sections.length, section.parts.length);
      if (gap > 0) section.parts.push({ type: "flow", call: 0, first, left, right, elements: [spacer(gap)] });
      section.parts.push(
        flow = { type: "flow", call, first, left, right, ...fitting, elements: /** @type {Element[]} */ ([]) },
      );
      Object.assign(section, { floor: 0, ended: fitting.verticalCenter });
    }
    flow.elements.push(element);
  }
  const [sections, last] = [state.sections.length, state.sections.at(-1)];
  const [parts, atTop] = [last?.parts.length, !last || last.broken];
  /** @type {number | undefined} */
  let known;
  return {
    get lastY() {
      return (known ??= atTop ? top : lastY(state, sections, parts));
    },
  };
}

/**
 * The height in points that elements take, found by laying them out.
 * @param {Element[]} content @param {{ contentWidth?: number }} [options] By default, A4 within its margins.
 * @returns {number}
 */
export function estimateHeight(content, options) {
  const { contentWidth = PAGE_SIZES.a4.width - 144 } = readOptions("estimateHeight", options, { contentWidth: extent });
  const all = elements(content, "estimateHeight: elements").filter((/** @type {Element} */ each) =>
    each.builder !== "pageBreak"
  );
  if (!all.length) return 0;
  const state = stateOf(createDocument(), "");
  const flow = { type: "flow", call: 1, first: 0, left: 0, right: 0, elements: all };
  newSection(state, { width: contentWidth, height: 1e8, top: 0, bottom: 0, parts: [flow] });
  return lastY({ ...state, fonts: { ...ownFonts } }, 1, 1);
}

/**
 * Faults that would stop exportToFile: text that overlaps, is hidden, is off the page or has no font; empty pages.
 * @param {PdfDocument} doc
 * @returns {string[]}
 */
export function validateDocument(doc) {
  const made = build(stateOf(doc, "validateDocument(doc)"));
  report("the PDF", made.findings);
  return made.faults;
}

/**
 * Checks and writes the document. Throws if validateDocument would find faults; act on `findings`.
 * @param {PdfDocument} doc @param {string} path @param {object} fsWrite import * as fsWrite from "host:fs-write"
 * @returns {{ path: string, pages: number, size: number, findings?: string[] }}
 */
export function exportToFile(doc, path, fsWrite) {
  const usage = "exportToFile(doc, path, fsWrite)";
  return save(usage, path, fsWrite, () => {
    const { faults, ...made } = build(stateOf(doc, usage));
    const more = faults.length > 12 ? [`And ${faults.length - 12} more.`] : [];
    if (faults.length) throw new Error([`${path} was not written:`, ...faults.slice(0, 12), ...more].join("\n- "));
    return made;
  });
}

/**
 * Makes a TrueType or OpenType font usable as `font: name`.
 * @param {PdfDocument} doc @param {{ name: string, data: Uint8Array }} options
 * @returns {void}
 */
export function registerCustomFont(doc, options) {
  const { name, data } = readOptions("registerCustomFont", options, { "name*": text, "data*": bytes });
  compute("pdf.render.advances", [], name, { [name]: data });
  stateOf(doc, "registerCustomFont(doc, options)").fonts[name] = ownFonts[name] = data;
}

/**
 * A copy of the document as plain data, for ha:shared-state.
 * @param {PdfDocument} doc
 * @returns {object}
 */
export function serializeDocument(doc) {
  return structuredClone(stateOf(doc, "serializeDocument(doc)"));
}

/**
 * The document that serializeDocument described.
 * @param {object} state
 * @returns {PdfDocument}
 */
export function restoreDocument(state) {
  const { sections, fonts } = /** @type {any} */ (state) ?? {};
  if (!Array.isArray(sections)) {
    throw wrong("restoreDocument(state)", "state", "what serializeDocument returned", state);
  }
  Object.assign(ownFonts, fonts);
  return new /** @type {any} */ (PdfDocument)(structuredClone(state));
}
