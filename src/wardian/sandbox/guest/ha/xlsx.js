/**
 * Excel workbooks: styled cells, computed formulas, charts and pivot tables.
 *
 * Rows and columns count from 1. Text stays text, even "=A1": a formula is the value {formula: "SUM(A1:A9)"}.
 * A date is a Date, as from new Date("2027-01-31"). Formulas are computed at export: readTable then gives results.
 */

import { getTheme } from "ha:doc-core";
import * as cells from "wardian:cells";
import { describe, wrong } from "wardian:check";
import { compute } from "wardian:compute";
import { report, save } from "wardian:findings";
import { anything, listOf, nearest, readOptions, text } from "wardian:options";
import { Sheet } from "wardian:sheet";
import * as options from "wardian:sheet-options";

export { cellRef, colToNum, dateToSerial, numToCol, parseCellRef, StyleMgr } from "wardian:cells";
export { Sheet };

/** @typedef {import("wardian:sheet").Ref} Ref */
/** @typedef {import("wardian:sheet").Style} Style */
/** @typedef {import("wardian:sheet").Value} Value */
/**
 * @typedef {{sourceSheet: string | Sheet, targetSheet: string | Sheet, sourceRange: string, targetCell?: Ref,
 *   rows?: string[], columns?: string[], filters?: string[],
 *   values: {field: string, func?: "sum"|"count"|"average"|"min"|"max", label?: string}[]}} Pivot
 */

const THEME = "light-clean";

/** A pivot table, as `addPivotTable` takes it. */
export class PivotConfig {
  /** @param {Pivot} pivot */
  constructor(pivot) {
    options.pivot(pivot, "PivotConfig");
    Object.assign(this, pivot);
  }
}

/** A workbook. */
export class Workbook {
  /** @type {Sheet[]} */
  sheets = [];
  #styles = new cells.StyleMgr();
  /** @type {object[]} */
  #names = [];
  /** @type {object[]} */
  #pivots = [];

  /**
   * @param {string} [name]
   * @returns {Sheet}
   */
  addSheet(name = `Sheet${this.sheets.length + 1}`) {
    name = text(name, "addSheet: name");
    if (!/^(?!'|history$)[^[\]:*?/\\\p{Cc}\p{Cs}\ufffe\uffff]+(?<!')$/iu.test(name) || name.length > 31) {
      throw new RangeError(
        `addSheet: Excel refuses the name ${describe(name)}. Use 1 to 31 characters, without [ ] : * ? / \\, ` +
          `control characters or an apostrophe at either end, and not "History".`,
      );
    }
    if (this.sheets.some((sheet) => sheet.name.toLowerCase() === name.toLowerCase())) {
      throw new RangeError(`addSheet: there is a sheet ${describe(name)} already, ignoring case. Use another name.`);
    }
    this.sheets.push(new Sheet(name, this.#styles));
    return this.sheets[this.sheets.length - 1];
  }

  /**
   * `ref` is like "Data!B2:B9", and sheetName then confines the name to a sheet; or like "B2:B9", on sheetName.
   * @param {string} name
   * @param {string} ref
   * @param {string} [sheetName]
   */
  addNamedRange(name, ref, sheetName) {
    const { sheet, area } = cells.range(ref, "addNamedRange: ref");
    const own = sheetName ? text(sheetName, "addNamedRange: sheetName") : undefined;
    if (!(sheet ?? own) && this.sheets.length !== 1) throw wrong("addNamedRange", "ref", 'like "Data!B2:B9"', ref);
    const range = { sheet: sheet ?? own ?? this.sheets[0].name, area };
    this.#names.push({ name: cells.label(name, "addNamedRange: name"), range, scope: sheet && own });
    return this;
  }

  /**
   * The first row of sourceRange holds the names of the fields.
   * @param {Pivot} pivot
   */
  addPivotTable(pivot) {
    const read = options.pivot(pivot, "addPivotTable");
    if (!this.sheets.some((sheet) => sheet.name === read.targetSheet)) this.addSheet(read.targetSheet);
    this.#pivots.push(read);
    return this;
  }

  /** @returns {Uint8Array} */
  build() {
    const { bytes, findings } = this._render();
    report("the workbook", findings);
    return bytes;
  }

  /** @internal */
  _render() {
    if (!this.sheets.length) throw new RangeError("The workbook has no sheet. Call addSheet first.");
    const sheets = this.sheets.map((sheet) => sheet._describe());
    const now = new Date();
    return compute("xlsx.render.build", {
      sheets,
      styles: this.#styles._describe(),
      names: this.#names,
      pivots: this.#pivots,
      theme: getTheme(THEME),
      now: new Date(+now - now.getTimezoneOffset() * 60_000),
    });
  }
}

/**
 * An empty workbook.
 * @returns {Workbook}
 */
export function createWorkbook() {
  readOptions("createWorkbook", arguments[0], {});
  return new Workbook();
}

/**
 * A one-sheet workbook with a frozen header, banded rows and a filter. With objects, `headers` picks their keys.
 * `numFmts` gives columns their number formats, by header: {Sales: "$#,##0"}.
 * A column of ISO dates, as readTable gives, becomes real dates: use YEAR or SUMIFS on it, not LEFT.
 * @param {{data: Value[][] | Record<string, Value>[], headers?: string[], sheetName?: string, headerStyle?: Style,
 *   columnWidths?: number[], numFmts?: Record<string, string>,
 *   rowStyle?: Style | ((index: number, row: any) => Style)}} table
 * @returns {Workbook}
 */
export function tableToWorkbook(table) {
  const usage = "tableToWorkbook";
  const lists = { "data*": listOf(anything), headers: listOf(text), columnWidths: listOf(anything) };
  const looks = { headerStyle: anything, rowStyle: anything, numFmts: anything };
  const read = readOptions(usage, table, { ...lists, ...looks, sheetName: text });
  let { data, headers } = read;
  const keys = new Set();
  data.forEach((/** @type {any} */ row, /** @type {number} */ at) => {
    if (typeof row !== "object" || !row) throw wrong(usage, `data[${at}]`, "an array or an object", row);
    if (!Array.isArray(row)) for (const key in row) keys.add(key);
  });
  if (!headers && keys.size) headers = [...keys];
  else if (!headers) [headers, data] = [data[0] ?? [], data.slice(1)];
  const absent = keys.size ? headers.find((/** @type {string} */ header) => !keys.has(header)) : undefined;
  if (absent !== undefined) {
    const known = nearest(absent, [...keys]) ?? [...keys].slice(0, 20).join(", ");
    throw new RangeError(`${usage}: no row has the key ${describe(absent)}. Use ${known}, or give rows as arrays.`);
  }
  const book = new Workbook();
  const sheet = book.addSheet(read.sheetName);
  const plain = { fill: "F3F4FA" };
  /** @type {any[][]} */
  const rows = data.map((/** @type {any} */ row, /** @type {number} */ at) => {
    if (Array.isArray(row) && row.length > headers.length) {
      throw new RangeError(`${usage}: row ${at + 2} has ${row.length} values for ${headers.length} headers.`);
    }
    return headers.map((/** @type {string} */ key, /** @type {number} */ col) =>
      Array.isArray(row) ? row[col] : Object.hasOwn(row, key) ? row[key] : null,
    );
  });
  for (let col = 0; col < headers.length; col++) {
    if (!rows.every((row) => (row[col] ?? "") === "" || cells.isoDate(row[col]))) continue;
    for (const row of rows) row[col] &&= cells.isoDate(row[col]);
  }
  const formats = Object.entries(read.numFmts ?? {}).map(([header, numFmt]) => {
    if (headers.includes(header)) return { col: headers.indexOf(header), numFmt };
    throw new RangeError(`${usage}: numFmts has ${describe(header)}, which is none of ${headers.join(", ")}.`);
  });
  rows.forEach((values, at) => {
    const own = typeof read.rowStyle === "function" ? read.rowStyle(at, data[at]) || null : read.rowStyle;
    const style = at % 2 ? { ...plain, ...own } : own;
    sheet.addRow(at + 2, values, style);
    for (const { col, numFmt } of formats) {
      sheet.setCell({ row: at + 2, col: col + 1 }, values[col], { ...style, numFmt });
    }
  });
  sheet.addData([headers], "A1", (_, col) => {
    const first = sheet.getCellValue({ row: 2, col: col + 1 });
    const figures = first !== null && typeof first !== "string" && typeof first !== "boolean";
    // The indent keeps the heading clear of the filter's button.
    const align = figures && !read.headerStyle?.align ? { align: "right", indent: 2 } : {};
    return { bold: true, fill: getTheme(THEME).accent1, ...align, ...read.headerStyle };
  });
  read.columnWidths?.forEach((/** @type {number} */ width, /** @type {number} */ col) => {
    if (width !== null && width !== undefined) sheet.setColumnWidth(col + 1, width);
  });
  if (headers.length) sheet.freezeRows(1).setAutoFilter(`A1:${cells.cellRef(data.length + 1, headers.length)}`);
  return book;
}

/**
 * Renders, checks and writes the workbook. `findings` lists what needs a look, such as formula errors.
 * @param {Workbook} workbook
 * @param {string} path
 * @param {object} fsWrite import * as fsWrite from "host:fs-write", or its writeFileBinary.
 * @returns {{path: string, size: number, findings?: string[]}}
 */
export function exportToFile(workbook, path, fsWrite) {
  const usage = "exportToFile(workbook, path, fsWrite)";
  if (!(workbook instanceof Workbook)) throw wrong(usage, "workbook", "what createWorkbook returns", workbook);
  return save(usage, path, fsWrite, () => workbook._render());
}
