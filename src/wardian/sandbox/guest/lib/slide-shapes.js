// The shapes of ha:pptx: each reads its options and gives one primitive.

import {
  anything, bytes, colour, flag, integer, listOf, number, oneOf, readOptions, record, text,
} from "wardian:options";
import { align, BOX, box, CARD, CENTRED, fill, inches, items, line as paragraph, lineIf } from "wardian:slide-parts";
import { lines, onSlide, PAGE, readShape, share, size, source, valign } from "wardian:slide-parts";

/** @typedef {import("wardian:slide-deck").Presentation} Presentation */
/** @typedef {{ fontSize?: number, color?: string, forceColor?: boolean }} Ink Leave color out for a readable one. */
/** @typedef {{ align?: "left" | "center" | "right", valign?: "top" | "middle" | "bottom" }} Align */
/** @typedef {{ fill?: string, text?: string, bold?: boolean, borderColor?: string, borderWidth?: number }} Filled */
/** @typedef {{ x1: number, y1: number, x2: number, y2: number, color?: string, width?: number,
 *   dash?: "solid" | "dash" | "dot" | "dashDot" }} Stroke */
/** @typedef {Box & { format?: string, fit?: "stretch" | "contain" | "cover" }} Placing fit is contain by default. */
/** @typedef {Box & { title?: string, titleSize?: number, titleColor?: string, titleBold?: boolean,
 *   body?: string | string[], bodySize?: number, bodyColor?: string, fill?: string, cornerRadius?: number,
 *   padding?: number, gap?: number }} Panel */

const points = number(0, 1000);
const INK = { fontSize: size, color: colour, forceColor: flag };
const FILLED = { ...INK, fill: colour, text: lines, bold: flag, borderColor: colour, borderWidth: points };
const LIST = { ...INK, items, lineSpacing: size, valign };
const dash = oneOf("solid", "dash", "dot", "dashDot");
const STROKE = { "x1*": inches, "y1*": inches, "x2*": inches, "y2*": inches, color: colour, width: points, dash };
const PLACING = { format: text, fit: oneOf("stretch", "contain", "cover") };

/** A box with the options whose names mean the same in every shape. @param {string} name @param {any} o */
function styled(name, o, defaults = {}) {
  const own = {
    paragraphs: o.text, size: o.fontSize, color: o.color, force: o.forceColor, font: o.fontFamily, bold: o.bold,
    italic: o.italic, align: o.align, valign: o.valign, spacing: o.lineSpacing, radius: o.cornerRadius,
    fill: fill(o.fill ?? o.background, o.opacity), border: o.borderColor, borderWidth: o.borderWidth,
    padding: o.padding === undefined ? undefined : [o.padding, o.padding],
  };
  if (o.borderWidth) own.border ??= "fg";
  const given = Object.entries(own).filter(([, value]) => value !== undefined);
  return box(o, { name, ...defaults, ...Object.fromEntries(given) });
}

/**
 * Text, shrunk if it does not fit (unless autoFit is false). A large one at the top becomes the slide's title.
 * @param {Box & Ink & Align & { text: string | string[], fontFamily?: string, bold?: boolean, italic?: boolean,
 *   background?: string, lineSpacing?: number, wordWrap?: boolean, padding?: number, autoFit?: boolean,
 *   glow?: { color: string, radius?: number },
 *   shadow?: { color?: string, blur?: number, offset?: number, angle?: number, opacity?: number } }} options
 * @returns {Shape}
 */
export function textBox(options) {
  const o = readShape("textBox", options, {
    "text*": lines, ...INK, fontFamily: text, bold: flag, italic: flag, align, valign, background: colour,
    lineSpacing: size, wordWrap: flag, padding: inches, autoFit: flag,
    glow: record({ "color*": colour, radius: points }),
    shadow: record({ color: colour, blur: points, offset: points, angle: number(), opacity: share }),
  });
  return styled("textBox", o, { wrap: o.wordWrap, shrink: o.autoFit, glow: o.glow, shadow: o.shadow, hug: o.hug });
}

/**
 * A filled rectangle.
 * @param {Box & Ink & Align & Filled & { cornerRadius?: number, opacity?: number }} options @returns {Shape}
 */
export function rect(options) {
  const o = readShape("rect", options, { ...FILLED, cornerRadius: points, align, valign, opacity: share }, { h: 1 });
  return styled("rect", { fill: "accent1", ...o }, { ...CENTRED, size: 16 });
}

/** A circle or ellipse. x and y are its CENTRE. @param {Box & Ink & Filled} options @returns {Shape} */
export function circle(options) {
  const { x = 1, y = 1, ...o } = readOptions("circle", options, { ...BOX, ...FILLED });
  const { w = o.h ?? 1, h = w } = o;
  const frame = onSlide("circle (x and y are its centre)", { x: x - w / 2, y: y - h / 2, w, h });
  return styled("circle", { fill: "accent1", ...o, ...frame }, { ...CENTRED, form: "ellipse", size: 16 });
}

/**
 * Bullets. A long list continues on a new slide.
 * @param {Box & Ink & { items: Items, bulletColor?: string, lineSpacing?: number, valign?: string }} options
 * @returns {Shape}
 */
export function bulletList(options) {
  const o = readShape("bulletList", options, { ...LIST, bulletColor: colour });
  return styled("bulletList", o, { paragraphs: o.items, bulletColor: o.bulletColor, flow: o.h >= 3 });
}

/**
 * Numbered items.
 * @param {Box & Ink & { items: Items, startAt?: number, lineSpacing?: number, valign?: string }} options
 * @returns {Shape}
 */
export function numberedList(options) {
  const o = readShape("numberedList", options, { ...LIST, startAt: integer(1, 9999) });
  const numbered = (/** @type {any} */ each) => ({ ...each, bullet: "number", start: each.level ? 1 : o.startAt });
  return styled("numberedList", o, { paragraphs: o.items?.map(numbered), flow: o.h >= 3 });
}

/**
 * A large figure over its label.
 * @param {Box & { value: string | number, label?: string, valueSize?: number, labelSize?: number, background?: string,
 *   valueColor?: string, labelColor?: string, forceColor?: boolean, cornerRadius?: number }} options
 * @returns {Shape}
 */
export function statBox(options) {
  const readers = { value: text, label: text, valueSize: size, labelSize: size, background: colour };
  const more = { valueColor: colour, labelColor: colour, forceColor: flag, cornerRadius: points };
  const o = readShape("statBox", options, { ...readers, ...more }, { w: 3, h: 1.8 });
  const [valueColor, labelColor] = o.background ? [] : ["accent1", "muted"];
  const paragraphs = [
    ...lineIf(o.value, { size: o.valueSize ?? 36, bold: true, color: o.valueColor ?? valueColor }, { whole: true }),
    ...lineIf(o.label, { size: o.labelSize ?? 15, color: o.labelColor ?? labelColor }),
  ];
  return styled("statBox", o, { ...CARD, ...CENTRED, padding: [0.12, 0.08], paragraphs });
}

/** @param {string} name @param {any} o */
function stroke(name, { x1, y1, x2, y2, ...rest }) {
  const frame = { x: Math.min(x1, x2), y: Math.min(y1, y2), w: Math.abs(x2 - x1), h: Math.abs(y2 - y1) };
  return { type: "line", name, ...onSlide(name, frame), leftward: x2 < x1, upward: y2 < y1, ...rest };
}

/** A straight line. @param {Stroke} options @returns {Shape} */
export function line(options) {
  return stroke("line", readOptions("line", options, STROKE));
}

/**
 * A line with a head at x2, y2.
 * @param {Stroke & { headType?: "triangle" | "stealth" | "diamond" | "oval" | "arrow",
 *   headSize?: "small" | "medium" | "large", bothEnds?: boolean }} options @returns {Shape}
 */
export function arrow(options) {
  const headType = oneOf("triangle", "stealth", "diamond", "oval", "arrow");
  const readers = { ...STROKE, headType, headSize: oneOf("small", "medium", "large"), bothEnds: flag };
  return stroke("arrow", { headType: "triangle", width: 2, ...readOptions("arrow", options, readers) });
}

/**
 * A remark beside a coloured bar.
 * @param {Box & Ink & { text: string, accentColor?: string, background?: string }} options @returns {Shape}
 */
export function callout(options) {
  const o = readShape("callout", options, { "text*": lines, ...INK, accentColor: colour, background: colour });
  const bar = { side: "left", color: o.accentColor };
  const look = { ...CARD, radius: 0, padding: [0.25, 0.1], valign: "middle", size: 16 };
  return styled("callout", o, { ...look, bar, hug: o.hug });
}

/**
 * A PowerPoint shape (star, cloud, database, gear, right-arrow, decision…) or any Lucide icon (check, lock, user…).
 * @param {Box & Ink & { shape: string, fill?: string, text?: string }} options @returns {Shape}
 */
export function icon(options) {
  const side = /** @type {Box} */ (options)?.w ?? /** @type {Box} */ (options)?.h ?? 0.8;
  const o = readShape("icon", options, { shape: text, fill: colour, text: lines, ...INK }, { w: side, h: side });
  return styled("icon", { fill: "accent1", ...o }, { ...CENTRED, form: o.shape ?? "star", size: 12, padding: [0, 0] });
}

/**
 * An SVG path as an editable shape. viewBox is 24 by 24 by default.
 * @param {Box & { d: string, viewBox?: Box, fill?: string, stroke?: string, strokeWidth?: number }} options
 * @returns {Shape}
 */
export function svgPath(options) {
  const viewBox = record({ x: number(), y: number(), "w*": number(0.001), "h*": number(0.001) });
  const readers = { "d*": text, viewBox, fill: colour, stroke: colour, strokeWidth: points };
  const o = readShape("svgPath", options, readers, { w: 1, h: 1 });
  const { x = 0, y = 0, w = 24, h = 24 } = o.viewBox ?? {};
  const paint = { fill: o.fill ?? (o.stroke ? undefined : "accent1"), borderColor: o.stroke };
  return styled("svgPath", { ...o, ...paint, borderWidth: o.strokeWidth }, { path: o.d, viewBox: [x, y, w, h] });
}

/**
 * Paragraphs of differently styled runs.
 * @param {Box & Align & { background?: string, paragraphs: { text: string, fontSize?: number, color?: string,
 *   bold?: boolean, italic?: boolean, fontFamily?: string }[][] }} options @returns {Shape}
 */
export function richText(options) {
  const run = record({ "text*": text, fontSize: size, color: colour, bold: flag, italic: flag, fontFamily: text });
  const o = readShape("richText", options, { "paragraphs*": listOf(listOf(run)), align, valign, background: colour });
  const renamed = (/** @type {any} */ { fontSize: size, fontFamily: font, ...rest }) => ({ size, font, ...rest });
  const paragraphs = o.paragraphs.map((/** @type {any[]} */ runs) => ({ runs: runs.map(renamed) }));
  return styled("richText", o, { paragraphs, hug: o.hug });
}

/** @param {string} name @param {unknown} given */
function titled(name, given, further = {}) {
  const { text: words, fontSize, color, ...o } = readShape(name, given, {
    title: text, titleSize: size, titleColor: colour, titleBold: flag, body: lines, bodySize: size,
    bodyColor: colour, fill: colour, background: colour, cornerRadius: points, padding: inches, gap: inches,
    text, ...INK, ...further,
  });
  const heading = { size: o.titleSize ?? fontSize ?? 20, color: o.titleColor ?? color, bold: o.titleBold ?? true };
  const title = o.title ?? words;
  const body = [...lineIf(o.title && words), ...(o.body ?? [])];
  const paragraphs = [...lineIf(title, heading, { after: 72 * (o.gap ?? 0.1) }), ...body];
  const bar = name === "card" ? { side: "top", color: o.accent ?? o.accentColor, size: o.accentHeight } : undefined;
  const defaults = { ...CARD, paragraphs, size: o.bodySize ?? 15, color: o.bodyColor, bar, hug: o.hug };
  return styled(name, o, bar ? { ...defaults, radius: 0 } : defaults);
}

/** A title and body on a quiet background. @param {Panel} options @returns {Shape} */
export function panel(options) {
  return titled("panel", options);
}

/**
 * A panel under a coloured stripe.
 * @param {Panel & { accent?: string, accentHeight?: number }} options @returns {Shape}
 */
export function card(options) {
  return titled("card", options, { accent: colour, accentColor: colour, accentHeight: inches });
}

/**
 * Source code, coloured if `language` is given.
 * @param {Box & Ink & { code: string, language?: string, title?: string, titleColor?: string, lineNumbers?: boolean,
 *   background?: string, fontFamily?: string, cornerRadius?: number }} options @returns {Shape}
 */
export function codeBlock(options) {
  const readers = { "code*": text, language: text, title: text, titleColor: colour, lineNumbers: flag, ...INK };
  const o = readShape("codeBlock", options, { ...readers, background: colour, fontFamily: text, cornerRadius: points });
  const { title, titleColor, lineNumbers, language, hug } = o;
  return styled("codeBlock", o, source(o.code, { title, titleColor, lineNumbers, language, hug, flow: o.h >= 3 }));
}

/**
 * Marks where a picture will go.
 * @param {Box & { label?: string, fill?: string, color?: string }} options @returns {Shape}
 */
export function imagePlaceholder(options) {
  const o = readShape("imagePlaceholder", options, { label: text, fill: colour, color: colour }, { w: 4, h: 3 });
  const paragraphs = [paragraph(o.label ?? "Image")];
  return styled("imagePlaceholder", o, { ...CARD, ...CENTRED, border: "rule", color: "muted", size: 14, paragraphs });
}

/**
 * A see-through layer, by default over the slide.
 * @param {Box & { color?: string, opacity?: number }} [options] @returns {Shape}
 */
export function overlay(options) {
  const o = readShape("overlay", options, { color: colour, opacity: share }, rest(options));
  return box(o, { name: "overlay", fill: fill(o.color ?? "000000", o.opacity ?? 0.5) });
}

/**
 * An overlay that fades, by default from left to right.
 * @param {Box & { color1?: string, color2?: string, fromOpacity?: number, toOpacity?: number,
 *   angle?: number }} [options]
 * @returns {Shape}
 */
export function gradientOverlay(options) {
  const readers = { color1: colour, color2: colour, fromOpacity: share, toOpacity: share, angle: number() };
  const o = readShape("gradientOverlay", options, readers, rest(options));
  const { color1: color = "000000", color2: to = color, fromOpacity: opacity = 0.8, toOpacity = 0, angle = 0 } = o;
  return box(o, { name: "gradientOverlay", fill: { color, to, opacity, toOpacity, angle } });
}

/** The slide from a corner on. @param {Box} [corner] */
function rest(corner) {
  return { x: 0, y: 0, w: PAGE.w - (corner?.x ?? 0), h: PAGE.h - (corner?.y ?? 0) };
}

/** A link. @param {Box & Ink & { url: string, text?: string, underline?: boolean }} options @returns {Shape} */
export function hyperlink(options) {
  const o = readShape("hyperlink", options, { "url*": text, text, ...INK, underline: flag });
  const run = { url: o.url, underline: o.underline ?? true };
  return styled("hyperlink", { ...o, text: [paragraph(o.text ?? o.url, run)] }, { size: 16, hug: o.hug });
}

/** @param {any} o */
function picture({ x, y, w, h, data, format, fit, name, url }) {
  return { type: "picture", name: "image", x, y, w, h, data, format, fit, alt: name ?? url };
}

/**
 * A PNG, JPEG, GIF, BMP, WebP or TIFF picture. `name` is its alternative text.
 * @param {Presentation} pres @param {Placing & { data: Uint8Array, name?: string }} options @returns {Shape}
 */
export function embedImage(pres, options) {
  return picture(readShape("embedImage(pres, options)", options, { "data*": bytes, name: text, ...PLACING }));
}

/**
 * embedImage for bytes that came from `url`, which becomes the default name.
 * @param {Presentation} pres @param {Placing & { url: string, data: Uint8Array, name?: string }} options
 * @returns {Shape}
 */
export function embedImageFromUrl(pres, options) {
  return picture(readShape("embedImageFromUrl", options, { "url*": text, "data*": bytes, name: text, ...PLACING }));
}

/**
 * Fetches a picture; pass fetchBinary from host:fetch.
 * @param {Presentation} pres @param {Placing & { url: string, fetchFn: Function }} options @returns {Shape}
 */
export function fetchAndEmbed(pres, options) {
  const o = readShape("fetchAndEmbed", options, { "url*": text, "fetchFn*": anything, ...PLACING });
  return picture({ ...o, data: bytes(o.fetchFn(o.url), "fetchAndEmbed: fetchFn(url)") });
}

/**
 * Fetches pictures together; pass fetchBinaryBatch from host:fetch.
 * @param {Presentation} pres @param {{ items: (Placing & { url: string })[], fetchBatchFn: Function }} options
 * @returns {{ url: string, shape?: Shape, error?: string }[]}
 */
export function fetchAndEmbedBatch(pres, options) {
  const placed = listOf((each, name) => readShape(name, each, { "url*": text, ...PLACING }));
  const o = readOptions("fetchAndEmbedBatch", options, { "items*": placed, "fetchBatchFn*": anything });
  const replies = o.fetchBatchFn(o.items.map((/** @type {any} */ each) => each.url));
  return o.items.map((/** @type {any} */ each, /** @type {number} */ index) => {
    const { data, error = "Nothing came back." } = replies[index] ?? {};
    return data ? { url: each.url, shape: picture({ ...each, data }) } : { url: each.url, error };
  });
}
