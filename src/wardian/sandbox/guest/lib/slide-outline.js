// Many slides at once, from data that names their builders.

import { anything, flag, listOf, oneOf, readOptions, record, text } from "wardian:options";
import {
  beforeAfterSlide, chartSlide, codeWalkthroughSlide, comparisonSlide, contentSlide, customSlide, sectionSlide, TITLE,
  titleSlide, twoColumnSlide,
} from "wardian:slide-builders";
import { addFooter, addSlideNumbers, LOOK, start } from "wardian:slide-deck";
import { architectureDiagramSlide, processFlowSlide } from "wardian:slide-diagrams";
import { bigNumberSlide, heroSlide, imageGridSlide, quoteSlide, statGridSlide } from "wardian:slide-displays";

/** @type {Record<string, (pres: Presentation, options: any) => void>} */
const BUILDERS = {
  title: titleSlide, section: sectionSlide, content: contentSlide, hero: heroSlide, comparison: comparisonSlide,
  twoColumn: twoColumnSlide, stats: statGridSlide, quote: quoteSlide, imageGrid: imageGridSlide,
  bigNumber: bigNumberSlide, custom: customSlide, chart: chartSlide, process: processFlowSlide,
  architecture: architectureDiagramSlide, code: codeWalkthroughSlide, beforeAfter: beforeAfterSlide,
};

/** @param {Presentation} pres @param {unknown} type @param {unknown} options @param {string} place */
function build(pres, type, options, place) {
  try {
    BUILDERS[oneOf(...Object.keys(BUILDERS))(type, "type")](pres, options);
  } catch (error) {
    if (error instanceof Error) error.message = `${place}: ${error.message}`;
    throw error;
  }
}

/**
 * Adds slides by type: title section content hero comparison twoColumn stats quote imageGrid bigNumber custom chart
 * process architecture code beforeAfter.
 * @param {Presentation} pres @param {{ type: string, opts: object }[]} configs @returns {void}
 */
export function addSlidesFromConfig(pres, configs) {
  const config = record({ "type*": anything, opts: anything });
  const buildAll = listOf((each, place) => build(pres, config(each, place).type, each.opts, place));
  buildAll(configs, "addSlidesFromConfig: configs");
}

/**
 * A whole deck. Each slide is {type, ...its builder's options}, with the types of addSlidesFromConfig.
 * @param {Look & { title: string, subtitle?: string, sections: { title: string, subtitle?: string,
 *   slides: object[] }[],
 *   closing?: { title: string, subtitle?: string }, slideNumbers?: boolean, footer?: string }} options
 * @returns {Presentation}
 */
export function quickDeck(options) {
  const sections = listOf(record({ title: text, subtitle: text, slides: listOf(anything) }));
  const o = readOptions("quickDeck", options, {
    ...TITLE, subtitle: text, "sections*": sections, closing: record({ title: text, subtitle: text }),
    slideNumbers: flag, footer: text, ...LOOK,
  });
  const pres = start(o);
  titleSlide(pres, { title: o.title, subtitle: o.subtitle });
  for (const [at, { slides = [], ...divider }] of o.sections.entries()) {
    if (Object.keys(divider).length) build(pres, "section", divider, `quickDeck: sections[${at}]`);
    for (const [index, { type = "content", ...rest }] of slides.entries()) {
      build(pres, type, rest, `quickDeck: sections[${at}].slides[${index}]`);
    }
  }
  if (o.closing) titleSlide(pres, { title: "Thank you", ...o.closing });
  if (o.slideNumbers ?? true) addSlideNumbers(pres);
  if (o.footer) addFooter(pres, { text: o.footer });
  return pres;
}
