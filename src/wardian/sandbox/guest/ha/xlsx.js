/**
 * Excel workbooks: styled cells, computed formulas, charts and pivot tables.
 *
 * Rows and columns count from 1. Text stays text, even "=A1": a formula is the value {formula: "SUM(A1:A9)"}.
 * A date is a Date, as from new Date("2027-01-31"). Formulas are computed at export: readTable then gives results.
 */

import { getTheme } from "ha:doc-core";
import * as cells from "wardian:cells";
import { describe, needBytes, wrong } from "wardian:check";
import { compute } from "wardian:compute";
import { report, save } from "wardian:findings";
import { anything, colour, integer, listOf, nearest, number, readOptions, text } from "wardian:options";
import * as options from "wardian:sheet-options";

export { cellRef, colToNum, dateToSerial, numToCol, parseCellRef, StyleMgr } from "wardian:cells";

/** @typedef {string | {row: number, col: number}} Ref */
/** @typedef {string | number | boolean | Date | {formula: string} | null} Value */
/** @typedef {string | {style?: string, color?: string}} Line thin, medium, thick, dashed, dotted, double or hair. */
/**
 * @typedef {{fontSize?: number, fontFamily?: string, color?: string, bold?: boolean, italic?: boolean,
 *   underline?: boolean, fill?: string, numFmt?: string, align?: "left"|"center"|"right",
 *   valign?: "top"|"center"|"bottom", indent?: number, wrapText?: boolean, locked?: boolean, formula?: string,
 *   border?: Line | {left?: Line, right?: Line, top?: Line, bottom?: Line}}} Style
 */
/**
 * @typedef {{sourceSheet: string | Sheet, targetSheet: string | Sheet, sourceRange: string, targetCell?: Ref,
 *   rows?: string[], columns?: string[], filters?: string[],
 *   values: {field: string, func?: "sum"|"count"|"average"|"min"|"max", label?: string}[]}} Pivot
 */

const THEME = "light-clean";

/** A worksheet. Its setters return it. */
export class Sheet {
  #styles;
  /** @type {Map<number, {values: any[], styles: number[]}>} Each column's arrays have holes for empty rows. */
  #columns = new Map();
  /** @type {Record<"rows" | "columns", Record<number, any>>} */
  #lines = { rows: {}, columns: {} };
  /** @type {Record<string, unknown>} */
  #settings = {};
  /** @type {[string, object][]} */
  #features = [];

  /** @internal @param {string} name @param {cells.StyleMgr} styles */
  constructor(name, styles) {
    /** @type {string} */
    this.name = name;
    this.#styles = styles;
  }

  /**
   * @param {Ref} ref
   * @param {Value} value
   * @param {Style} [style]
   */
  setCell(ref, value, style) {
    return this.addData([[value]], cells.cell(ref, "setCell: ref"), style);
  }

  /**
   * @param {number} rowNum
   * @param {Value[]} values
   * @param {Style} [style]
   */
  addRow(rowNum, values, style) {
    if (!Array.isArray(values)) throw wrong("addRow(rowNum, values, style?)", "values", "an array", values);
    return this.addData([values], { row: cells.rowNumber(rowNum, "addRow: rowNum"), col: 1 }, style);
  }

  /**
   * A style function gets indexes into `rows`, from 0.
   * @param {Value[][]} rows
   * @param {Ref} [startRef]
   * @param {Style | ((rowFrom0: number, colFrom0: number, value: Value) => Style)} [style]
   */
  addData(rows, startRef = "A1", style) {
    const usage = "addData(rows, startRef?, style?)";
    if (!Array.isArray(rows)) throw wrong(usage, "rows", "an array of arrays", rows);
    const { row: top, col: left } = cells.cell(startRef ?? "A1", "addData: startRef");
    let [down, across] = [0, 0];
    const place = () => `${this.name}!${cells.cellRef(top + down, left + across)}`;
    const fixed = typeof style === "function" || style?.formula ? undefined : this.#styles._id(style, place);
    for (; down < rows.length; down++) {
      const row = rows[down];
      if (!Array.isArray(row)) throw wrong(usage, `rows[${down}]`, "an array (tableToWorkbook takes objects)", row);
      if (top + down > cells.MAX_ROWS || left + row.length - 1 > cells.MAX_COLUMNS) {
        throw new RangeError(`${usage}: rows[${down}] goes past XFD1048576, the last cell. Use another sheet.`);
      }
      for (across = 0; across < row.length; across++) {
        let [value, id] = [row[across], fixed];
        if (id === undefined) {
          let own = typeof style === "function" ? style(down, across, value) || null : style;
          if (own?.formula) [value, own] = [{ formula: own.formula }, { ...own, formula: undefined }];
          id = this.#styles._id(own, place);
        }
        let column = this.#columns.get(left + across);
        if (!column) this.#columns.set(left + across, (column = { values: [], styles: [] }));
        column.values[top + down - 1] = cells.cellValue(value, place);
        column.styles[top + down - 1] = id;
      }
    }
    return this;
  }

  /**
   * What was set. Formulas are computed at export.
   * @param {Ref} ref
   * @returns {Value}
   */
  getCellValue(ref) {
    const { row, col } = cells.cell(ref, "getCellValue: ref");
    return this.#columns.get(col)?.values[row - 1] ?? null;
  }

  /**
   * In characters. Without it, a column fits its content.
   * @param {number | string} col
   * @param {number} width
   */
  setColumnWidth(col, width) {
    const size = number(0, 255)(width, "setColumnWidth: width");
    return this.#line("columns", cells.column(col, "setColumnWidth: col"), { size });
  }

  /**
   * In points.
   * @param {number} row
   * @param {number} height
   */
  setRowHeight(row, height) {
    const size = number(0, 409)(height, "setRowHeight: height");
    return this.#line("rows", cells.rowNumber(row, "setRowHeight: row"), { size });
  }

  /**
   * @param {Ref} from
   * @param {Ref} to
   */
  mergeCells(from, to) {
    const name = "mergeCells(from, to): a corner";
    return this.#add("mergeCells", { area: to === undefined ? cells.area(from, name) : cells.between(from, to, name) });
  }

  /** @param {number} count */
  freezeRows(count) {
    return this.#set({ freezeRows: integer(0, 1000)(count, "freezeRows: count") });
  }

  /** @param {number} count */
  freezeColumns(count) {
    return this.#set({ freezeColumns: integer(0, 1000)(count, "freezeColumns: count") });
  }

  /** @param {string} range */
  setAutoFilter(range) {
    return this.#set({ autoFilter: cells.area(range, "setAutoFilter: range") });
  }

  /** @param {string} color */
  setTabColor(color) {
    return this.#set({ tabColor: colour(color, "setTabColor: color") });
  }

  /** @param {string} range */
  setPrintArea(range) {
    return this.#set({ printArea: cells.area(range, "setPrintArea: range") });
  }

  /**
   * Categories and values are lists, or ranges like "B2:B9" that the chart then follows. It goes beside the data.
   * @param {{type?: "column"|"bar"|"line"|"area"|"pie"|"doughnut", title?: string, categories?: string[] | string,
   *   series: {name?: string, values: number[] | string, color?: string}[], stacked?: boolean,
   *   percentStacked?: boolean, legend?: boolean, legendPosition?: "r"|"l"|"t"|"b", dataLabels?: boolean,
   *   holeSize?: number, anchor?: {from?: Ref, to?: Ref}}} chart
   */
  addChart(chart) {
    return this.#add("addChart", options.chart(chart, "addChart"));
  }

  /**
   * One for each cell of locationRange.
   * @param {{dataRange: string, locationRange: string, type?: "line"|"column"|"winLoss", color?: string,
   *   negativeColor?: string, firstColor?: string, lastColor?: string, highColor?: string, lowColor?: string,
   *   markers?: boolean, showHigh?: boolean, showLow?: boolean, showFirst?: boolean, showLast?: boolean,
   *   showNegative?: boolean, lineWeight?: number}} sparklines
   */
  addSparklines(sparklines) {
    return this.#add("addSparklines", readOptions("addSparklines", sparklines, options.SPARKLINES));
  }

  /**
   * @param {string} range
   * @param {{type: "dataBar", color?: string} | {type: "colorScale", minColor?: string, midColor?: string,
   *   maxColor?: string} | {type: "iconSet", iconSet?: string} | {type: "cellIs", operator?: string,
   *   formula: string | number, formula2?: string | number, style?: Style} | {type: "expression", formula: string,
   *   style?: Style} | {type: "top10", rank?: number, bottom?: boolean, percent?: boolean, style?: Style}
   *   | {type: "aboveAverage", below?: boolean, style?: Style} | {type: "duplicateValues", style?: Style}} rule
   */
  addConditionalFormat(range, rule) {
    const usage = "addConditionalFormat";
    return this.#add(usage, { area: cells.area(range, `${usage}: range`), ...options.conditionalRule(rule, usage) });
  }

  /**
   * @param {string} range
   * @param {{type?: "list"|"whole"|"decimal"|"textLength"|"custom", values?: string[], formula?: string,
   *   operator?: string, min?: number, max?: number, errorTitle?: string, error?: string, promptTitle?: string,
   *   prompt?: string, allowBlank?: boolean}} rule
   */
  addDataValidation(range, rule) {
    const usage = "addDataValidation";
    return this.#add(usage, { area: cells.area(range, `${usage}: range`), ...options.validation(rule, usage) });
  }

  /**
   * @param {Ref} ref
   * @param {string | {sheet?: string, cell?: Ref}} target
   * @param {{display?: string, tooltip?: string}} [link]
   */
  addHyperlink(ref, target, link) {
    const { display, tooltip } = readOptions("addHyperlink", link, options.LINK);
    const { row, col } = cells.cell(ref, "addHyperlink: ref");
    const name = "addHyperlink: target";
    const to =
      typeof target === "string"
        ? { url: cells.label(target, name) }
        : { sheet: this.name, ...readOptions(name, target, { sheet: cells.label, cell: cells.cell }) };
    const id = this.#columns.get(col)?.styles[row - 1] ?? 0;
    this.setCell(ref, display ?? this.getCellValue(ref) ?? to.url ?? to.sheet);
    const look = this.#styles._over(id, { color: "0563C1", underline: true });
    /** @type {any} */ (this.#columns.get(col)).styles[row - 1] = look;
    return this.#add("addHyperlink", { area: cells.between(ref, ref, name), ...to, tooltip });
  }

  /**
   * Fitted between the corners, keeping its shape.
   * @param {Uint8Array} bytes
   * @param {{from?: Ref, to?: Ref}} [anchor]
   */
  addImage(bytes, anchor) {
    const data = needBytes(bytes, "bytes", "addImage(bytes, {from, to})");
    return this.#add("addImage", { data, ...readOptions("addImage", anchor, options.ANCHOR) });
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {{level?: number, collapsed?: boolean}} [group]
   */
  groupRows(from, to, group) {
    const ends = [from, to].map((end) => cells.rowNumber(end, "groupRows: a row"));
    return this.#group("rows", ends, readOptions("groupRows", group, options.GROUP));
  }

  /**
   * @param {number | string} from
   * @param {number | string} to
   * @param {{level?: number, collapsed?: boolean}} [group]
   */
  groupColumns(from, to, group) {
    const ends = [from, to].map((end) => cells.column(end, "groupColumns: a column"));
    return this.#group("columns", ends, readOptions("groupColumns", group, options.GROUP));
  }

  /**
   * Guards against slips; it is not encryption. Cells styled {locked: false} stay editable.
   * @param {{password?: string, allowSort?: boolean, allowFilter?: boolean, allowFormatCells?: boolean,
   *   allowFormatColumns?: boolean, allowFormatRows?: boolean, allowInsertColumns?: boolean,
   *   allowInsertRows?: boolean, allowDeleteColumns?: boolean, allowDeleteRows?: boolean}} [protection]
   */
  protect(protection) {
    return this.#add("protect", readOptions("protect", protection, options.PROTECTION));
  }

  /**
   * @param {{orientation?: "portrait"|"landscape", paperSize?: number | string, fitToWidth?: number,
   *   fitToHeight?: number, scale?: number}} setup
   */
  setPageSetup(setup) {
    return this.#set(options.pageSetup(setup, "setPageSetup"));
  }

  /**
   * In inches.
   * @param {{top?: number, bottom?: number, left?: number, right?: number, header?: number, footer?: number}} margins
   */
  setPageMargins(margins) {
    const earlier = /** @type {object} */ (this.#settings.margins);
    return this.#set({ margins: { ...earlier, ...readOptions("setPageMargins", margins, options.MARGINS) } });
  }

  /**
   * With Excel's codes, as in "Page &P of &N" or "&LLeft&RRight".
   * @param {{header?: string, footer?: string}} texts
   */
  setHeaderFooter(texts) {
    return this.#set(readOptions("setHeaderFooter", texts, options.HEADER_FOOTER));
  }

  /** @param {object} settings */
  #set(settings) {
    Object.assign(this.#settings, settings);
    return this;
  }

  /** @param {string} method @param {object} feature */
  #add(method, feature) {
    this.#features.push([method, feature]);
    return this;
  }

  /** @param {"rows" | "columns"} axis @param {number} at @param {object} change */
  #line(axis, at, change) {
    Object.assign((this.#lines[axis][at - 1] ??= {}), change);
    return this;
  }

  /** @param {"rows" | "columns"} axis @param {number[]} ends @param {{level?: number, collapsed?: boolean}} group */
  #group(axis, ends, { level = 1, collapsed }) {
    for (let at = Math.min(...ends); at <= Math.max(...ends); at++) {
      const line = this.#lines[axis][at - 1];
      this.#line(axis, at, { level: Math.max(level, line?.level ?? 0), hidden: collapsed || line?.hidden });
    }
    return collapsed ? this.#line(axis, Math.max(...ends) + 1, { collapsed }) : this;
  }

  /** @internal */
  _describe() {
    const stretches = [...this.#columns].flatMap(([col, column]) => cells.stretches(col, column, this.#styles));
    const { rows: rowLines, columns: columnLines } = this.#lines;
    return { name: this.name, stretches, rowLines, columnLines, settings: this.#settings, features: this.#features };
  }
}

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
 * A column of ISO dates, as readTable gives, becomes real dates: use YEAR or SUMIFS on it, not LEFT.
 * @param {{data: Value[][] | Record<string, Value>[], headers?: string[], sheetName?: string, headerStyle?: Style,
 *   columnWidths?: number[], rowStyle?: Style | ((index: number, row: any) => Style)}} table
 * @returns {Workbook}
 */
export function tableToWorkbook(table) {
  const usage = "tableToWorkbook";
  const lists = { "data*": listOf(anything), headers: listOf(text), columnWidths: listOf(anything) };
  const read = readOptions(usage, table, { ...lists, sheetName: text, headerStyle: anything, rowStyle: anything });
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
  rows.forEach((values, at) => {
    const own = typeof read.rowStyle === "function" ? read.rowStyle(at, data[at]) || null : read.rowStyle;
    sheet.addRow(at + 2, values, at % 2 ? { ...plain, ...own } : own);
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
