// The options of a sheet's features. documents/xlsx/ renders what these readers give.

import { checkChart, CHART_OPTIONS, point } from "wardian:charts";
import { area, cell, dateToSerial, label, LOOK, range } from "wardian:cells";
import { anything, colour, flag, integer, listOf, number, oneOf, readOptions, record } from "wardian:options";

/** @typedef {import("wardian:options").Reader} Reader */

/** @param {string} names @param {Reader} reader */
const each = (names, reader) => Object.fromEntries(names.split(" ").map((name) => [name, reader]));

/** @type {Reader} */
const operand = (value, name) =>
  value instanceof Date ? dateToSerial(value) : Number.isFinite(value) ? value : label(value, name);
const operator = oneOf(
  ...["between", "notBetween", "equal", "notEqual", "greaterThan", "lessThan", "greaterThanOrEqual", "lessThanOrEqual"],
);
const style = record(LOOK);

export const ANCHOR = { from: cell, to: cell };
export const GROUP = { level: integer(1, 7), collapsed: flag };
export const LINK = { display: label, tooltip: label };
export const MARGINS = each("top bottom left right header footer", number(0, 10));
export const HEADER_FOOTER = each("header footer", label);
export const PROTECTION = {
  password: label,
  ...each("allowSort allowFilter allowFormatCells allowFormatColumns allowFormatRows", flag),
  ...each("allowInsertColumns allowInsertRows allowDeleteColumns allowDeleteRows", flag),
};

/** @type {Record<string, number>} */
const PAPER = { letter: 1, tabloid: 3, legal: 5, a3: 8, a4: 9, a5: 11 };
/** @type {Reader} */
const paperSize = (value, name) =>
  typeof value === "string"
    ? PAPER[oneOf(...Object.keys(PAPER))(value.toLowerCase(), name)]
    : integer(1, 118)(value, name);
/** @type {Reader} */
const pages = (value, name) => integer(0, 32_767)(typeof value === "boolean" ? Number(value) : value, name);

/** @type {Reader} */
export function pageSetup(given, usage) {
  const fit = each("fitToWidth fitToHeight", pages);
  const readers = { orientation: oneOf("portrait", "landscape"), paperSize, ...fit, scale: integer(10, 400) };
  const read = readOptions(usage, given, readers);
  if (read.scale && (read.fitToWidth || read.fitToHeight))
    throw new TypeError(`${usage}: give scale or a fit, not both.`);
  return read;
}

export const SPARKLINES = {
  "dataRange*": range,
  "locationRange*": area,
  type: oneOf("line", "column", "winLoss"),
  ...each("color negativeColor firstColor lastColor highColor lowColor", colour),
  ...each("markers showHigh showLow showFirst showLast showNegative", flag),
  lineWeight: number(0, 20),
};

/** @type {Record<string, Record<string, Reader>>} */
const RULES = {
  dataBar: { color: colour },
  colorScale: each("minColor midColor maxColor", colour),
  iconSet: { iconSet: label },
  cellIs: { operator, "formula*": operand, formula2: operand, style },
  expression: { "formula*": label, style },
  top10: { rank: integer(1, 1000), bottom: flag, percent: flag, style },
  aboveAverage: { below: flag, style },
  duplicateValues: { style },
};

/** @type {Reader} */
export function conditionalRule(given, usage) {
  const type = oneOf(...Object.keys(RULES))(given?.type, `${usage}: type`);
  const read = readOptions(usage, given, { type: anything, ...RULES[type] });
  if (type !== "cellIs") return read;
  read.operator ??= "formula2" in read ? "between" : "equal";
  return { ...read, operands: operands(usage, read.operator, read.formula, read.formula2) };
}

/** @param {string} usage @param {string} operator @param {...unknown} given */
function operands(usage, operator, ...given) {
  const [present, wanted] = [given.filter((value) => value !== undefined), /between/i.test(operator) ? 2 : 1];
  if (present.length === wanted) return present;
  throw new TypeError(`${usage}: ${operator} compares with ${wanted} value(s), and ${present.length} were given.`);
}

const BOUNDS = { operator, ...each("min max formula", operand) };
/** @type {Record<string, Record<string, Reader>>} */
const VALIDATIONS = {
  list: { values: listOf(label, { nonEmpty: true }), formula: label },
  whole: BOUNDS,
  decimal: BOUNDS,
  textLength: BOUNDS,
  custom: { "formula*": label },
};

/** @type {Reader} */
export function validation(given, usage) {
  const type = oneOf(...Object.keys(VALIDATIONS))(given?.type ?? "list", `${usage}: type`);
  const messages = each("errorTitle error promptTitle prompt", label);
  const read = readOptions(usage, given, { type: anything, ...VALIDATIONS[type], ...messages, allowBlank: flag });
  if (type === "list" && !read.values === !read.formula) throw new TypeError(`${usage}: give values or formula.`);
  if (VALIDATIONS[type] !== BOUNDS) return { ...read, type };
  if ("min" in read) read.operator ??= "max" in read ? "between" : "greaterThanOrEqual";
  read.operator ??= "max" in read ? "lessThanOrEqual" : "equal";
  return { ...read, operands: operands(usage, read.operator, read.formula, read.min, read.max) };
}

/** @param {Reader} item @returns {Reader} */
const rangeOrList = (item) => (value, name) =>
  typeof value === "string" ? range(value, name) : listOf(item, { nonEmpty: true })(value, name);

const CHART = {
  type: oneOf("column", "bar", "line", "area", "pie", "doughnut"),
  title: label,
  categories: rangeOrList(label),
  "series*": listOf(record({ name: label, "values*": rangeOrList(point), color: colour }), { nonEmpty: true }),
  ...each("stacked percentStacked legend dataLabels", flag),
  legendPosition: CHART_OPTIONS.legendPosition,
  holeSize: CHART_OPTIONS.holeSize,
  anchor: record(ANCHOR),
};

/** @type {Reader} The shared description of a chart. `ranges` has the categories', then each series', or null. */
export function chart(given, usage) {
  const { type = "column", legend, dataLabels, anchor, categories, series, ...rest } = readOptions(usage, given, CHART);
  const kind = { column: "bar", doughnut: "pie" }[/** @type {string} */ (type)] ?? type;
  if (rest.holeSize && type !== "doughnut") throw new TypeError(`${usage}: holeSize needs type "doughnut".`);
  if (kind === "pie" && (series.length > 1 || series[0].color || rest.stacked || rest.percentStacked)) {
    throw new TypeError(`${usage}: a ${type} has one series, with no color or stacking. Use a column chart.`);
  }
  /** @param {any} data */
  const listed = (data) => {
    if (!data?.area) return data;
    const [height, width] = [data.area[2] - data.area[0] + 1, data.area[3] - data.area[1] + 1];
    if (height > 1 && width > 1) throw new RangeError(`${usage}: each range must be one row or one column.`);
    if (height * width > 100_000) throw new RangeError(`${usage}: a range has over 100,000 cells. Give just the data.`);
    return Array(height * width).fill(1);
  };
  const description = checkChart(usage, {
    ...rest,
    categories: listed(categories)?.map(String),
    series: series.map((/** @type {any} */ one) => ({ ...one, kind, values: listed(one.values) })),
    horizontal: type === "bar",
    holeSize: rest.holeSize ?? (type === "doughnut" ? 50 : 0),
    showLegend: legend,
    legendPosition: rest.legendPosition ?? "r",
    showValues: dataLabels,
  });
  const ranges = [categories, ...series.map((/** @type {any} */ one) => one.values)];
  return { chart: description, ranges: ranges.map((data) => (data?.area ? data : null)), ...anchor };
}

/** @type {Reader} */
const field = (value, name) => label(value?.field ?? value, name);
/** @type {Reader} */
const sheetName = (value, name) => label(value.name ?? value, name);
const summary = record({ ...each("field name label", label), func: oneOf("sum", "count", "average", "min", "max") });

/** @type {Reader} */
export function pivot(given, usage) {
  const read = readOptions(usage, given, {
    ...each("sourceSheet* targetSheet*", sheetName),
    "sourceRange*": area,
    targetCell: cell,
    ...each("rows columns filters", listOf(field)),
    "values*": listOf(summary, { nonEmpty: true }),
  });
  read.values = read.values.map((/** @type {any} */ { field, name, label, func }) => {
    if (!(field ?? name) || (field && name && label && name !== field)) {
      throw new TypeError(`${usage}: each of values is {field, func, label}, where field is a header of the source.`);
    }
    return { field: field ?? name, func, label: label ?? (field && name !== field ? name : undefined) };
  });
  return read;
}
