// Slides of steps or components, joined by arrows.

import { colour, flag, listOf, oneOf, record, text } from "wardian:options";
import { begin, glyph, lowered, TITLE } from "wardian:slide-builders";
import { box, CARD, CENTRED, fill, grid, line, lineIf } from "wardian:slide-parts";

/** @typedef {{ label: string, description?: string, color?: string, icon?: string }} Step icon: a Lucide name. */

const steps = listOf(record({ "label*": text, description: text, color: colour, icon: text }), { nonEmpty: true });

/** @param {any} step */
const told = ({ label, description }) => [
  line(label, { size: 20, bold: true }, { after: 3 }),
  ...lineIf(description, { size: 16, color: "muted" }),
];

/** From one cell to the next. @param {any} from @param {any} to @param {number} clear */
function link(from, to, clear) {
  const frame =
    to.x > from.x
      ? { x: from.x + from.w + clear, y: from.y + from.h / 2, w: to.x - from.x - from.w - 2 * clear, h: 0 }
      : { x: from.x + from.w / 2, y: from.y + from.h + clear, w: 0, h: to.y - from.y - from.h - 2 * clear };
  return { type: "line", name: "arrow", ...frame, headType: "triangle", width: 1.75 };
}

/**
 * Components in a row, or in layers.
 * @param {Presentation} pres
 * @param {Slide & { title: string, components: Step[], layout?: "horizontal" | "layered",
 *   showArrows?: boolean }} options
 * @returns {void}
 */
export function architectureDiagramSlide(pres, options) {
  const readers = { ...TITLE, "components*": steps, layout: oneOf("horizontal", "layered"), showArrows: flag };
  const { o, area, spread } = begin("architectureDiagramSlide", pres, options, readers);
  const [layered, arrows] = [o.layout === "layered", o.showArrows ?? true];
  spread(o.components, layered ? 5 : 6, (/** @type {any[]} */ some, /** @type {number} */ first) => {
    const icons = some.some((each) => each.icon);
    const [hug, side] = [icons ? 2.8 : 2.1, some.length > 4 ? 0.1 : 0.25];
    const room = layered ? { ...area, h: Math.min(area.h, 1.5 * some.length) } : lowered(area, hug);
    const gap = layered || some.length > 4 ? 0.32 : 0.45;
    const cells = grid(room, some.length, layered ? 1 : some.length, arrows ? gap : 0.2);
    const look = layered
      ? { valign: "middle", padding: [icons ? 1.1 : 0.35, 0.04, 0.2] }
      : { align: "center", padding: [side, icons ? 1.35 : 0.55, side, 0.3], hug };
    return cells.flatMap((cell, index) => {
      const { icon, color = "accent1" } = some[index];
      const at = layered
        ? { x: cell.x + 0.32, y: cell.y + cell.h / 2 - 0.25, w: 0.5, h: 0.5 }
        : { x: cell.x + cell.w / 2 - 0.35, y: cell.y + 0.45, w: 0.7, h: 0.7 };
      const card = { ...CARD, radius: 0, bar: { side: layered ? "left" : "top", color }, group: "components" };
      return [
        box(cell, { name: `components[${first + index}]`, paragraphs: told(some[index]), ...card, ...look }),
        icon && glyph(at, icon, color),
        arrows && index > 0 && link(layered ? cells[index - 1] : { ...cells[index - 1], h: hug }, cell, 0.04),
      ];
    });
  });
}

/**
 * Numbered steps.
 * @param {Presentation} pres
 * @param {Slide & { title: string, steps: Step[], layout?: "horizontal" | "vertical", showNumbers?: boolean }} options
 * @returns {void}
 */
export function processFlowSlide(pres, options) {
  const readers = { ...TITLE, "steps*": steps, layout: oneOf("horizontal", "vertical"), showNumbers: flag };
  const { o, area, spread } = begin("processFlowSlide", pres, options, readers);
  const [vertical, numbered] = [o.layout === "vertical", o.showNumbers ?? true];
  spread(o.steps, vertical ? 5 : 6, (/** @type {any[]} */ some, /** @type {number} */ first) => {
    const room = vertical ? { ...area, h: Math.min(area.h, 1.45 * some.length) } : lowered(area, 2.5);
    const cells = grid(room, some.length, vertical ? 1 : some.length, vertical ? 0.1 : 0.2);
    const side = vertical ? 0.64 : 1;
    const discs = cells.map(({ x, y, w, h }) => {
      return { ...(vertical ? { x, y: y + (h - side) / 2 } : { x: x + (w - side) / 2, y }), w: side, h: side };
    });
    return cells.flatMap((cell, index) => {
      const { icon, label, description, color = "accent1" } = some[index];
      const [disc, count] = [discs[index], numbered ? String(first + index + 1) : ""];
      const face = { paragraphs: lineIf(icon ? "" : count), size: 28 * side, bold: true, padding: [0, 0], ...CENTRED };
      const inner = { x: disc.x + side * 0.22, y: disc.y + side * 0.22, w: side * 0.56, h: side * 0.56 };
      const paragraphs = told({ label: icon && count ? `${count}. ${label}` : label, description });
      const words = vertical
        ? { x: cell.x + 0.9, w: cell.w - 0.9, valign: "middle" }
        : { y: cell.y + 1.2, h: cell.h - 1.2, align: "center" };
      return [
        box(disc, { name: "step", form: "ellipse", fill: fill(color), ...face }),
        icon && glyph(inner, icon, "fg"),
        box(cell, { name: `steps[${first + index}]`, paragraphs, group: "steps", ...words }),
        index > 0 && link(discs[index - 1], disc, vertical ? 0.07 : 0.18),
      ];
    });
  });
}
