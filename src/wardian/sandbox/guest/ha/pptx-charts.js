/** Editable charts for ha:pptx: give one to chartSlide or embedChart. */

import { CHART_OPTIONS, describeChart } from "wardian:charts";
import { chart as isChart } from "wardian:slide-builders";
import { deckOf } from "wardian:slide-deck";
import { leftOut, readShape } from "wardian:slide-parts";

/** @typedef {{ title?: string, textColor?: string, showLegend?: boolean }} Common */

/** The most in one deck. @type {number} */
export const MAX_CHARTS_PER_DECK = 50;
/** The most in one chart. @type {number} */
export const MAX_SERIES_PER_CHART = 24;
/** The most categories or slices. @type {number} */
export const MAX_CATEGORIES_PER_CHART = 100;

const { showLegend, showValues, smooth, showMarkers, showPercent, labelThreshold, holeSize } = CHART_OPTIONS;

/**
 * Columns or bars.
 * @param {Common & { categories: string[], series: Series[], horizontal?: boolean, stacked?: boolean,
 *   showValues?: boolean, numberFormat?: string }} options @returns {object}
 */
export function barChart(options) {
  return describeChart("bar", options, { showLegend, showValues });
}

/**
 * Lines or areas.
 * @param {Common & { categories: string[], series: Series[], area?: boolean, smooth?: boolean, showMarkers?: boolean,
 *   showValues?: boolean, numberFormat?: string }} options @returns {object}
 */
export function lineChart(options) {
  const chart = describeChart("line", options, { showLegend, showValues, smooth, showMarkers });
  if (options.area && (chart.smooth || chart.showMarkers)) {
    throw new TypeError("lineChart: areas have no curves or markers. Leave out smooth and showMarkers.");
  }
  return chart;
}

/**
 * A pie or doughnut. Slices below labelThreshold percent get no label.
 * @param {Common & { labels: string[], values: number[], colors?: string[], donut?: boolean, holeSize?: number,
 *   showPercent?: boolean, labelThreshold?: number | "auto" }} options @returns {object}
 */
export function pieChart(options) {
  return describeChart("pie", options, { showLegend, showPercent, labelThreshold, holeSize });
}

/**
 * Columns and lines. Lines of a very different size get an axis of their own.
 * @param {Common & { categories: string[], barSeries: Series[], lineSeries: Series[], showValues?: boolean,
 *   numberFormat?: string }} options @returns {object}
 */
export function comboChart(options) {
  return describeChart("combo", options, { showLegend, showValues });
}

/**
 * A chart as a shape for customSlide.
 * @param {object} pres @param {object} chart @param {Box} [place] @returns {{ shape: Shape, chartIndex: number }}
 */
export function embedChart(pres, chart, place) {
  const deck = deckOf(pres, "embedChart(pres, chart, {x, y, w, h})");
  const { x, y, w, h } = readShape("embedChart", place, {});
  const shape = { type: "graph", name: "chart", x, y, w, h, chart: isChart(chart, "embedChart: chart") };
  const result = { shape, chartIndex: (deck.embedded = (deck.embedded ?? 0) + 1) };
  for (const name of ["shapeXml", "zipEntries", "chartRelId"]) {
    Object.defineProperty(result, name, { get: leftOut(name, "Put .shape on the slide.") });
  }
  return result;
}
