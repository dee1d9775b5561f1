// The elements of ha:pdf for letters, CVs and contents.

import { colour, integer, listOf, readOptions, record, text } from "wardian:options";
import {
  bulletList, extent, headingStyle, items, length, line, lineIf, part, size, spacer, SPACING,
} from "wardian:pdf-elements";

/** @typedef {import("wardian:pdf-elements").Element} Element */
/** @typedef {import("wardian:pdf-elements").Spacing} Spacing */

/**
 * Room to sign, a line, and a name under it.
 * @param {Spacing & { name: string, title?: string, lineWidth?: number, spaceAbove?: number,
 *   fontSize?: number }} options lineWidth is the line's length.
 * @returns {Element}
 */
export function signatureLine(options) {
  const readers = { "name*": text, title: text, lineWidth: extent, spaceAbove: length, fontSize: size, ...SPACING };
  const { name, title, lineWidth = 200, spaceAbove = 40, ...style } = readOptions("signatureLine", options, readers);
  return part("signatureLine", "box", {
    ...{ fontSize: 10, lineHeight: 1.3, spaceAfter: 10, keep: true, padding: [spaceAbove, 0, 0, 0], ...style },
    children: [
      part("rule", "rule", { width: lineWidth, color: "muted", thickness: 0.75, spaceAfter: 5 }),
      line(name, { bold: true }),
      ...lineIf(title, { color: "muted" }),
    ],
  });
}

/**
 * One position in a CV.
 * @param {{ title: string, company: string, dates: string, bullets: string[], fontSize?: number }} options
 * @returns {Element[]}
 */
export function jobEntry(options) {
  const readers = { "title*": text, "company*": text, "dates*": text, "bullets*": items, fontSize: size };
  const { title, company, dates, bullets, fontSize = 10.5 } = readOptions("jobEntry", options, readers);
  const style = { fontSize, keepWithNext: true };
  const tail = { text: dates, color: "muted" };
  return [
    part("jobEntry", "text", { ...style, runs: [{ text: title, bold: true }], tail, spaceBefore: 10 }),
    line(company, { ...style, color: "accent", spaceAfter: 3 }),
    bulletList({ items: bullets, fontSize }),
  ];
}

/**
 * A company's name and address above a rule.
 * @param {{ companyName: string, address?: string[], phone?: string, email?: string, color?: string }} options
 * @returns {Element[]}
 */
export function letterhead(options) {
  const lines = (/** @type {unknown} */ value, /** @type {string} */ name) => listOf(text)([value].flat(), name);
  const readers = { "companyName*": text, address: lines, phone: text, email: text, color: colour };
  const { companyName, address = [], phone, email, color = "accent" } = readOptions("letterhead", options, readers);
  const contact = [...address, [phone, email].filter(Boolean).join("  ·  ")].filter(Boolean).join("\n");
  return [
    line(companyName, { fontSize: 20, bold: true, color, lineHeight: 1.2, spaceAfter: 4 }),
    ...lineIf(contact, { fontSize: 9.5, color: "muted", lineHeight: 1.35 }),
    part("letterhead", "rule", { thickness: 1.5, color, spaceBefore: 10, spaceAfter: 20 }),
  ];
}

/**
 * Titles with dots to their page numbers. Level 0 or 1, whichever is lowest, is not indented.
 * @param {{ entries: { title: string, page: number | string, level?: number }[], heading?: string,
 *   fontSize?: number }} options
 * @returns {Element[]}
 */
export function tableOfContents(options) {
  const entry = record({ "title*": text, "page*": text, level: integer(0, 6) });
  const read = readOptions("tableOfContents", options, { "entries*": listOf(entry), heading: text, fontSize: size });
  /** @type {{ title: string, page: string, level?: number }[]} */
  const entries = read.entries;
  const unset = entries.some((each) => each.level === undefined);
  const top = entries.reduce((least, each) => Math.min(least, each.level ?? 0), unset ? 0 : 6);
  const rows = entries.map(({ title, page, level = top }) =>
    part("tableOfContents", "box", {
      ...{ fontSize: read.fontSize, padding: [0, 0, 0, 16 * (level - top)], spaceBefore: level > top ? 3 : 7 },
      children: [line(title, { bold: level === top, tail: { text: page }, leader: "." })],
    })
  );
  return [...lineIf(read.heading ?? "Contents", headingStyle(1)), ...rows, spacer(10)];
}
