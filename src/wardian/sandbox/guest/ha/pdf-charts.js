/** Charts for ha:pdf. Each is an element for addContent, 400 by 250 points by default, within its column. */

import * as charts from "wardian:charts";
import { number, text } from "wardian:options";
import { part } from "wardian:pdf-elements";

/** @typedef {import("wardian:pdf-elements").Element} Element */
/** @typedef {import("wardian:charts").Series} Series */
/**
 * @typedef {{ title?: string, subtitle?: string, textColor?: string, width?: number, height?: number }} ChartOptions
 */

/** 50. @type {number} */
export const MAX_CHARTS_PER_DOC = charts.MAX_CHARTS;
/** 24. @type {number} */
export const MAX_SERIES_PER_CHART = charts.MAX_SERIES;
/** 100. @type {number} */
export const MAX_CATEGORIES = charts.MAX_CATEGORIES;
/** 100. @type {number} */
export const MAX_PIE_SLICES = charts.MAX_CATEGORIES;

/** @param {"bar" | "line" | "pie" | "combo"} kind @param {unknown} options */
function plot(kind, options) {
  const chart = charts.describeChart(kind, options, {
    subtitle: text,
    width: number(100, 14400),
    height: number(60, 14400),
  });
  return part(`${kind}Chart`, "plot", { chart, spaceBefore: 20, spaceAfter: 18 });
}

/**
 * Bars, with their values where there is room.
 * @param {ChartOptions & { categories?: string[], series: Series[], horizontal?: boolean, stacked?: boolean,
 *   numberFormat?: string }} options
 * @returns {Element}
 */
export function barChart(options) {
  return plot("bar", options);
}

/**
 * Lines, or areas.
 * @param {ChartOptions & { categories?: string[], series: Series[], area?: boolean, numberFormat?: string }} options
 * @returns {Element}
 */
export function lineChart(options) {
  return plot("line", options);
}

/**
 * A pie or a doughnut, with each share in its legend.
 * @param {ChartOptions & { labels: string[], values: number[], colors?: string[], donut?: boolean }} options
 * @returns {Element}
 */
export function pieChart(options) {
  return plot("pie", options);
}

/**
 * Bars and lines. Lines on a very different scale get an axis on the right.
 * @param {ChartOptions & { categories?: string[], barSeries?: Series[], lineSeries?: Series[],
 *   numberFormat?: string }} options
 * @returns {Element}
 */
export function comboChart(options) {
  return plot("combo", options);
}
