// A workbook's references, values and styles. Areas in a description count from 0: [top, left, bottom, right].

import { autoTextColor } from "ha:doc-core";
import { describe } from "wardian:check";
import { colour, flag, integer, number, oneOf, readOptions, record, text } from "wardian:options";

/** @typedef {import("wardian:options").Reader} Reader */

export const MAX_ROWS = 1_048_576;
export const MAX_COLUMNS = 16_384;
const MAX_TEXT = 32_767;
const DAY = 86_400_000;
const ISO_DATE = /^((?:19|2\d)\d\d-\d\d-(\d\d))(?:[T ](\d\d:\d\d(?::\d\d)?))?$/;
const RANGE = /^(?:(?:'(.+)'|([^!]+))!)?([^:!]+)(?::([^:!]+))?$/;

/**
 * "AA" gives 27.
 * @param {string} letters
 * @returns {number}
 */
export function colToNum(letters) {
  return column(letters, "colToNum: letters");
}

/**
 * 27 gives "AA".
 * @param {number} col
 * @returns {string}
 */
export function numToCol(col) {
  const before = Math.floor((column(col, "numToCol: col") - 1) / 26);
  return (before ? numToCol(before) : "") + String.fromCharCode(65 + ((col - 1) % 26));
}

/**
 * "B3" gives {col: 2, row: 3}.
 * @param {string} ref
 * @returns {{col: number, row: number}}
 */
export function parseCellRef(ref) {
  return cell(ref, "parseCellRef: ref");
}

/**
 * (3, 2) gives "B3".
 * @param {number} row
 * @param {number} col
 * @returns {string}
 */
export function cellRef(row, col) {
  return numToCol(col) + rowNumber(row, "cellRef: row");
}

/**
 * Excel's number for a date, in local time. Midnight UTC counts as that day.
 * @param {Date} date
 * @returns {number}
 */
export function dateToSerial(date) {
  if (!(date instanceof Date) || Number.isNaN(+date)) {
    throw new TypeError(`dateToSerial: date must be a valid Date, not ${describe(date)}.`);
  }
  return serial(date, +date % DAY === 0);
}

/** @param {Date} date @param {boolean} utc */
function serial(date, utc) {
  const day = Date.UTC(date.getFullYear(), date.getMonth(), date.getDate());
  const time = ((date.getHours() * 60 + date.getMinutes()) * 60 + date.getSeconds()) * 1000 + date.getMilliseconds();
  const days = (utc || date instanceof ClockTime ? +date : day + time) / DAY + 25_569;
  return days < 61 ? days - 1 : days; // Excel believes in 29 February 1900.
}

/**
 * How one column's dates are written. `new Date("2027-01-31")` is midnight UTC and means that day in any zone; but
 * among times of day it is one more instant.
 * @param {Date[]} dates
 */
function datesOf(dates) {
  const days = dates.every((date) => Number.isInteger(dateToSerial(date)));
  const seconds = dates.some((date) => date.getSeconds()) ? ":ss" : "";
  return {
    numFmt: days ? "yyyy-mm-dd" : `yyyy-mm-dd hh:mm${seconds}`,
    toSerial: (/** @type {Date} */ date) => (days ? dateToSerial(date) : serial(date, false)),
  };
}

/** A day and time as a clock shows them, in no zone. They are held as UTC. */
class ClockTime extends Date {}

/**
 * The date that text such as "2027-01-31" or "2027-01-31T09:30" names, if Excel can show it as it is written.
 * @param {unknown} value
 */
export function isoDate(value) {
  const parts = typeof value === "string" && ISO_DATE.exec(value);
  const date = parts && new ClockTime(`${parts[1]}T${parts[3] ?? "00:00"}Z`);
  return date && date.getUTCDate() === +parts[2] ? date : undefined;
}

export const rowNumber = integer(1, MAX_ROWS);

/** @type {Reader} */
export function column(value, name) {
  const letters = typeof value === "string" && /^[a-z]{1,3}$/i.test(value);
  const col = letters ? [...value].reduce((sum, letter) => sum * 26 + parseInt(letter, 36) - 9, 0) : value;
  if (Number.isInteger(col) && col >= 1 && col <= MAX_COLUMNS) return col;
  throw new RangeError(`${name} must be a column from 1 ("A") to ${MAX_COLUMNS} ("XFD"), not ${describe(value)}.`);
}

/** @type {Reader} */
export function cell(value, name) {
  const parts = typeof value === "string" ? /^\$?([a-z]+)\$?(\d+)$/i.exec(value.trim()) : null;
  const { row, col } = parts ? { row: Number(parts[2]), col: parts[1] } : (value ?? {});
  if (row === undefined) throw new TypeError(`${name} must be like "B2" or {row, col}, not ${describe(value)}.`);
  return { col: column(col, `${name}'s column`), row: rowNumber(row, `${name}'s row`) };
}

/** @param {unknown} from @param {unknown} to @param {string} name */
export function between(from, to, name) {
  const [a, b] = [cell(from, name), cell(to, name)];
  const area = [Math.min(a.row, b.row), Math.min(a.col, b.col), Math.max(a.row, b.row), Math.max(a.col, b.col)];
  return area.map((index) => index - 1);
}

/** @type {Reader} A range that may name its sheet. */
export function range(value, name) {
  const parts = typeof value === "string" ? RANGE.exec(value.replace(/^=/, "")) : null;
  if (!parts) throw new TypeError(`${name} must be a range like "A1:C9", not ${describe(value)}.`);
  const [, quoted, bare, from, to = from] = parts;
  const whole = parts[4] && !/\d/.test(from + to);
  const area = whole ? between(`${from}1`, to + MAX_ROWS, name) : between(from, to, name);
  return { sheet: quoted?.replaceAll("''", "'") ?? bare, area };
}

/** @type {Reader} */
export function area(value, name) {
  const { sheet, area } = range(value, name);
  if (sheet === undefined) return area;
  throw new TypeError(`${name} is on this sheet, so leave out ${sheet}!.`);
}

/** @type {Reader} Text outside cells, where the format has no way to hold a control character. */
export function label(value, name) {
  const found = /[^\t\n\r -\ufffd]/.exec(text(value, name));
  if (found) throw new TypeError(`${name} holds the control character ${JSON.stringify(found[0])}. Remove it.`);
  return text(value, name);
}

/**
 * @param {any} value
 * @param {() => string} place
 */
export function cellValue(value, place) {
  if (value === null || value === undefined) return null;
  if (Number.isFinite(value) || typeof value === "boolean") return value;
  if (typeof value === "bigint") return -1e15 < value && value < 1e15 ? Number(value) : String(value);
  if (typeof value === "string") {
    if (value.length <= MAX_TEXT) return value;
    throw new RangeError(`${place()} has ${value.length} characters, and a cell holds ${MAX_TEXT}. Split the text.`);
  }
  if (value instanceof ClockTime) return value;
  if (value instanceof Date) {
    if (value.getUTCFullYear() >= 1900 && value.getUTCFullYear() <= 9999) return new Date(value);
    throw new RangeError(
      `${place()} is ${value.toJSON() ?? value}, and Excel's dates run from 1900 to 9999. Use text.`,
    );
  }
  if (typeof value === "object" && "formula" in value) return readOptions(place(), value, { "formula*": label });
  throw new TypeError(
    `${place()} is ${describe(value)}. A cell holds text, a finite number, a boolean, a Date, {formula} or null.`,
  );
}

/**
 * A column as the renderer takes it: its cells between gaps, with the styles that their values call for.
 * @param {number} col
 * @param {{values: any[], styles: number[]}} column
 * @param {StyleMgr} known
 */
export function stretches(col, { values, styles }, known) {
  const dates = datesOf(values.filter((value) => value instanceof Date));
  /** @type {any[]} */
  const found = [];
  values.forEach((value, row) => {
    if (!(row - 1 in values)) found.push({ col: col - 1, top: row, values: [], styles: [], formulas: {} });
    const stretch = found[found.length - 1];
    let id = styles[row];
    if (typeof value === "string") {
      if (value.includes("\n")) id = known._over(id, { wrapText: true });
    } else if (value instanceof Date) {
      [value, id] = [dates.toSerial(value), known._over(id, { numFmt: dates.numFmt })];
    } else if (value?.formula !== undefined) {
      [stretch.formulas[row], value] = [value.formula, null];
    } else if (Math.abs(value) >= 1e11 && Number.isSafeInteger(value)) {
      id = known._over(id, { numFmt: "0" }); // Or Excel would show 1.23457E+11.
    }
    stretch.values.push(value);
    stretch.styles.push(id);
  });
  return found;
}

const lineName = oneOf(
  ...["none", "thin", "medium", "dashed", "dotted", "thick", "double", "hair", "mediumDashed", "dashDot"],
  ...["mediumDashDot", "dashDotDot", "mediumDashDotDot", "slantDashDot"],
);

/** @type {Reader} */
function line(value, name) {
  if (typeof value === "string") return { style: lineName(value, name) };
  return { style: "thin", ...record({ style: lineName, color: colour })(value, name) };
}

/** @type {Reader} */
function border(value, name) {
  if (typeof value !== "string" && !value.style && !value.color) {
    return record({ left: line, right: line, top: line, bottom: line })(value, name);
  }
  const side = line(value, name);
  return { left: side, right: side, top: side, bottom: side };
}

/** @type {Reader} */
function numFmt(value, name) {
  const code = label(value, name);
  if (code.length < 256 && !/["[\]]/.test(code.replace(/\\.|"[^"]*"|\[[^\]]+\]/g, ""))) return code;
  throw new TypeError(`${name} must be a number format with its quotes and brackets closed, not ${describe(code)}.`);
}

/** What a conditional format can change. */
export const LOOK = { color: colour, bold: flag, italic: flag, underline: flag, fill: colour, numFmt, border };

const STYLE = {
  ...LOOK,
  fontSize: number(1, 409),
  fontFamily: label,
  align: oneOf("left", "center", "right", "justify"),
  valign: oneOf("top", "center", "middle", "bottom"),
  indent: integer(0, 250),
  wrapText: flag,
  locked: flag,
  formula: label,
};

/** The distinct styles of a workbook, which keeps its own. */
export class StyleMgr {
  /** @type {Record<string, any>[]} */
  #styles = [{}];
  #ids = new Map([["{}", 0]]);

  /** @internal @param {any} style @param {() => string} place */
  _id(style, place) {
    if (style === undefined || style === null) return 0;
    const key = JSON.stringify(style);
    let id = this.#ids.get(key);
    if (id === undefined) {
      const read = readOptions(`The style of ${place()}`, style, STYLE);
      if (read.fill) read.color ??= autoTextColor(read.fill, "FFFFFF", "000000");
      this.#ids.set(key, (id = this.#styles.push(read) - 1));
    }
    return id;
  }

  /** @internal The style, with defaults for what it leaves open. @param {number} id @param {object} defaults */
  _over(id, defaults) {
    return this._id({ ...defaults, ...this.#styles[id] }, String);
  }

  /** @internal */
  _describe() {
    return this.#styles;
  }
}
