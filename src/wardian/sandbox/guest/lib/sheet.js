// A worksheet of ha:xlsx. documents/xlsx/book.py is the other end.

import * as cells from "wardian:cells";
import { needBytes, wrong } from "wardian:check";
import { colour, integer, number, readOptions } from "wardian:options";
import * as options from "wardian:sheet-options";

/** @typedef {string | {row: number, col: number}} Ref */
/** @typedef {string | number | boolean | Date | {formula: string} | null} Value */
/** @typedef {string | {style?: string, color?: string}} Line thin, medium, thick, dashed, dotted, double or hair. */
/**
 * @typedef {{fontSize?: number, fontFamily?: string, color?: string, bold?: boolean, italic?: boolean,
 *   underline?: boolean, fill?: string, numFmt?: string, align?: "left"|"center"|"right",
 *   valign?: "top"|"center"|"bottom", indent?: number, wrapText?: boolean, locked?: boolean, formula?: string,
 *   border?: Line | {left?: Line, right?: Line, top?: Line, bottom?: Line}}} Style
 */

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
