/** Editable tables for ha:pptx. Each is a shape for customSlide; a long one continues on more slides. */

import { anything, colour, flag, listOf, number, oneOf, record, text } from "wardian:options";
import { theme } from "wardian:slide-deck";
import { line, readShape, size } from "wardian:slide-parts";
import { tableRows } from "wardian:table-rows";

/**
 * @typedef {{ headerBg?: string, headerColor?: string, altRows?: boolean, altRowColor?: string, borderColor?: string,
 *   fontSize?: number, headerFontSize?: number, textColor?: string, themeTextColor?: string }} TableStyle
 */
/** @typedef {Box & { style?: TableStyle | string, theme?: Theme | string }} Tabled By default it follows the deck. */

/** Presets: default, dark, minimal, corporate, emerald. @type {Record<string, TableStyle>} */
export const TABLE_STYLES = {
  default: {},
  dark: { headerBg: "1F2937", headerColor: "FFFFFF", borderColor: "4B5563" },
  minimal: { headerBg: "none", altRows: false },
  corporate: { headerBg: "1B4F8A", headerColor: "FFFFFF" },
  emerald: { headerBg: "00695C", headerColor: "FFFFFF" },
};

const ownStyle = record({
  headerBg: (value, name) => (value === "none" ? value : colour(value, name)),
  headerColor: colour, altRows: flag, altRowColor: colour, borderColor: colour, fontSize: size,
  headerFontSize: size, textColor: colour, themeTextColor: colour,
});
/** @type {import("wardian:options").Reader} */
const style = (value, name) =>
  typeof value === "string" ? TABLE_STYLES[oneOf(...Object.keys(TABLE_STYLES))(value, name)] : ownStyle(value, name);

/** @param {string} name @param {unknown} given @param {object} readers */
const read = (name, given, readers) => ({ name, ...readShape(name, given, { ...readers, style, theme }) });

/** @param {any} o @param {any[][]} rows */
function tabled({ name, x, y, w, h, hug, rowHeight, theme: own, style: given }, rows, header = true) {
  return { type: "table", name, x, y, w, h, stretch: hug === undefined, rowHeight, theme: own, ...given, header, rows };
}

/**
 * Rows of cells. Columns are as wide as their text needs, and figures are aligned right. `footerRow` is bold.
 * @param {Tabled & { headers?: string[], rows: (string | number | null)[][], footerRow?: (string | number | null)[],
 *   rowHeight?: number }} options
 * @returns {Shape}
 */
export function table(options) {
  const cells = listOf((value, name) => text(value ?? "", name), { max: 40 });
  const readers = { headers: cells, rows: listOf(listOf(anything, { max: 40 })), rowHeight: number(0.1, 6) };
  const o = read("table", options, { ...readers, footerRow: cells });
  const { headers = [], rows = [], footerRow } = o;
  const all = [...(headers.length ? [headers] : []), ...tableRows(headers, footerRow ? [...rows, footerRow] : rows)];
  const lines = all.map((row, at) =>
    row.map((/** @type {string} */ words) => line(words, footerRow && at === all.length - 1 ? { bold: true } : {})),
  );
  return tabled(o, lines, headers.length > 0);
}

/**
 * Keys in bold beside their values.
 * @param {Tabled & { items: { key: string, value: string }[] }} options @returns {Shape}
 */
export function kvTable(options) {
  const o = read("kvTable", options, { "items*": listOf(record({ "key*": text, value: text }), { nonEmpty: true }) });
  const rows = o.items.map((/** @type {any} */ { key, value = "" }) => [line(key, { bold: true }), line(value)]);
  return { ...tabled(o, rows, false), keyed: true };
}

/**
 * Features against options. true is a tick, false a dash, and text stays.
 * @param {Tabled & { features: string[], options: { name: string, values: (boolean | string)[] }[] }} options
 * @returns {Shape}
 */
export function comparisonTable(options) {
  const choices = listOf(record({ "name*": text, "values*": listOf(anything) }), { nonEmpty: true, max: 39 });
  const o = read("comparisonTable", options, { "features*": listOf(text, { nonEmpty: true }), "options*": choices });
  const columns = o.options.map((/** @type {any} */ { name, values }, /** @type {number} */ at) => {
    const place = `comparisonTable: options[${at}].values`;
    if (values.length !== o.features.length) throw new RangeError(`${place} needs one value for each feature.`);
    const marks = listOf((value, name) => {
      if (typeof value !== "boolean") return line(text(value ?? "", name));
      return value ? line("✓", { bold: true, color: "accent1" }) : line("–", { color: "muted" });
    });
    return [line(name), ...marks(values, place)].map((cell) => ({ ...cell, align: "center" }));
  });
  const row = (/** @type {string} */ feature, /** @type {number} */ at) =>
    [line(feature), ...columns.map((cells) => cells[at])];
  return tabled(o, ["", ...o.features].map(row));
}

/**
 * Phases side by side, each over its description.
 * @param {Tabled & { items: { label: string, description?: string, color?: string }[] }} options @returns {Shape}
 */
export function timeline(options) {
  const phase = record({ "label*": text, description: text, color: colour });
  const o = read("timeline", options, { "items*": listOf(phase, { nonEmpty: true, max: 12 }) });
  const labels = o.items.map((/** @type {any} */ each) => line(each.label, {}, { align: "center", fill: each.color }));
  const notes = o.items.map((/** @type {any} */ each) => line(each.description ?? "", {}, { align: "center" }));
  const rowHeight = o.hug === undefined ? undefined : 0.65;
  const told = o.items.some((/** @type {any} */ each) => each.description);
  return { ...tabled({ ...o, rowHeight }, told ? [labels, notes] : [labels]), tiles: true };
}
