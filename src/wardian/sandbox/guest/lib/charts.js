// One description of a chart for every format. documents/charts.py is the other end.

import { describe } from "wardian:check";
import { colour, flag, listOf, number, oneOf, readOptions, record, text } from "wardian:options";

/** @typedef {{ name?: string, values: (number | null)[], color?: string }} Series null leaves a gap. */
/** @typedef {import("wardian:options").Reader} Reader */

export const MAX_CHARTS = 50;
export const MAX_SERIES = 24;
export const MAX_CATEGORIES = 100;

/** @type {Reader} */
export function point(value, name) {
  if (value === null || value === undefined) return null;
  if (Number.isFinite(value)) return value;
  throw new TypeError(`${name} must be a finite number, or null for a gap, not ${describe(value)}.`);
}

const labels = listOf(text, { nonEmpty: true, max: MAX_CATEGORIES });
const points = listOf(point, { nonEmpty: true, max: MAX_CATEGORIES });
const series = listOf(record({ name: text, "values*": points, color: colour }), { max: MAX_SERIES });

/** Excel's code for a plain number, with text before or after it. @type {Reader} */
function numberFormat(value, name) {
  const code = text(value, name).replace(/["\\]/g, "");
  const parts = /^([^#0;[\p{C}]{0,8})(#,##)?0(?:\.(0{1,6}))?([^#0;,.[\p{C}]{0,8})$/u.exec(code);
  if (!parts) throw new TypeError(`${name} must be like "$#,##0", "0.0%" or "0 kg", not ${describe(value)}.`);
  const [, before, grouped, places = "", after] = parts;
  return { before, grouped: !!grouped, places: places.length, after };
}

/** The options that every format's builder of each kind takes. */
const COMMON = {
  bar: { categories: labels, "series*": series, horizontal: flag, stacked: flag, numberFormat },
  line: { categories: labels, "series*": series, area: flag, numberFormat },
  pie: { "labels*": labels, "values*": points, colors: listOf(colour, { nonEmpty: true }), donut: flag },
  combo: { categories: labels, barSeries: series, lineSeries: series, numberFormat },
};

/** Fields of the description that a format may offer as further options. */
export const CHART_OPTIONS = {
  subtitle: text,
  showLegend: flag,
  legendPosition: oneOf("r", "l", "t", "b"),
  showValues: flag,
  smooth: flag,
  showMarkers: flag,
  showPercent: flag,
  /** @type {Reader} */
  labelThreshold: (value, name) => (value === "auto" ? undefined : number(0, 100)(value, name)),
  holeSize: number(10, 90),
};

/**
 * The description of `barChart(given)` and its kin. Options read by `further` are copied into it.
 * @param {keyof COMMON} kind
 * @param {unknown} given
 * @param {Record<string, Reader>} [further]
 */
export function describeChart(kind, given, further = {}) {
  const usage = `${kind}Chart`;
  const read = readOptions(usage, given, { title: text, textColor: colour, ...COMMON[kind], ...further });
  const { series = [], barSeries = [], lineSeries = [], labels, values, area, donut, ...chart } = read;
  const drawnAs = (/** @type {string} */ kind) => (/** @type {Series} */ each) => ({ ...each, kind });
  chart.series = [
    ...series.map(drawnAs(area ? "area" : kind)),
    ...barSeries.map(drawnAs("bar")),
    ...lineSeries.map(drawnAs("line")),
    ...(values ? [{ name: chart.title ?? "Share", values, kind }] : []),
  ];
  if (donut === false && chart.holeSize) throw new TypeError(`${usage}: holeSize needs donut: true.`);
  if (donut) chart.holeSize ??= 55;
  return checkChart(usage, { ...chart, categories: labels ?? chart.categories });
}

/**
 * Names the series and categories that have no name, and refuses data that would be drawn wrongly.
 * @param {string} usage
 * @param {any} chart
 */
export function checkChart(usage, chart) {
  if (!chart.series.length || chart.series.length > MAX_SERIES) {
    throw new RangeError(`${usage}: give from 1 to ${MAX_SERIES} series, each {name, values}.`);
  }
  chart.categories ??= chart.series[0].values.map((/** @type {unknown} */ _, /** @type {number} */ at) => `${at + 1}`);
  for (const [index, each] of chart.series.entries()) {
    each.name ??= `Series ${index + 1}`;
    if (each.values.length !== chart.categories.length) {
      throw new RangeError(
        `${usage}: ${describe(each.name)} has ${each.values.length} values for ${chart.categories.length} ` +
          "categories. Give one value for each, with null for a gap.",
      );
    }
    if (each.kind !== "pie") continue;
    const negative = each.values.findIndex((/** @type {number} */ value) => value < 0);
    if (negative >= 0) throw new RangeError(`${usage}: values[${negative}] is negative. Use a bar chart.`);
    if (!each.values.some(Boolean)) throw new RangeError(`${usage}: every value is zero, so there is no slice.`);
  }
  return chart;
}
