/** Text from models, tools and files, and the way figures are written. */

import { h, icon } from "./dom.js";

/** Characters that hide or reorder text are spelled out, so that what is approved is what was read. */
export const visible = (text) =>
  String(text).replace(
    /(?![\t\n]|\r(?:\n|$))[\p{Cc}\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu,
    (mark) => `⟨U+${mark.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`,
  );

const TOKENS = new RegExp(
  [
    /(?<comment>\/\/.*|\/\*[^]*?(?:\*\/|$))/,
    /(?<string>"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|`(?:\\[^]|[^`\\])*`?)/,
    /(?<number>\b(?:\d[\d_.]*|true|false|null|undefined)\b)/,
    /(?<keyword>(?<!\.)\b(?:as|async|await|catch|class|const|else|export|for|from|function|if|import|let|new|of|return|throw|try|while)\b)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

function coloured(text) {
  const parts = [];
  let at = 0;
  for (const token of text.matchAll(TOKENS)) {
    const kind = Object.keys(token.groups).find((name) => token.groups[name]);
    parts.push(text.slice(at, token.index), h(`span.${kind}`, {}, token[0]));
    at = token.index + token[0].length;
  }
  return [parts, text.slice(at)];
}

export function code(text, language = "") {
  const known = /^(js|mjs|javascript|json)$/.test(language) && text.length < 50_000;
  const copy = async ({ currentTarget }) => {
    await navigator.clipboard.writeText(text);
    currentTarget.replaceChildren(icon("check"));
    setTimeout(() => currentTarget.replaceChildren(icon("copy")), 1500);
  };
  return h(
    "div.code",
    {},
    h(known && language !== "json" ? "pre.source" : "pre", {}, known ? coloured(visible(text)) : visible(text)),
    navigator.clipboard &&
      h("button.quiet.square", { type: "button", "aria-label": "Copy", onclick: copy }, icon("copy")),
  );
}

export const json = (value) => code(JSON.stringify(value, null, 2), "json");

export function diff(text) {
  const lines = visible(text).split("\n");
  // Only the first two lines can be the header: further down, "---" is a removed line.
  if (lines[0].startsWith("--- ") && lines[2]?.startsWith("@@")) lines.splice(0, 2);
  const tags = { "+": "ins", "-": "del", "@": "span.comment" };
  const drawn = lines.map((line) => h(tags[line[0]] ?? "span", {}, line));
  const [added, removed] = ["+", "-"].map((sign) => lines.filter((line) => line[0] === sign).length);
  // A long one scrolls, so its size is said.
  const size = lines.length > 12 && h("p.soft", {}, `${count(added, "line")} added, ${removed} removed.`);
  return [h("div.code.diff", {}, h("pre", {}, drawn)), size];
}

const PLAIN = new Set("div p em strong s code br hr blockquote ul li thead tbody tr".split(" "));

/** @param {string | [string, Record<string, string>, ...any]} node A tree from markdown.py. */
export function markdown(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, ...rest] = node;
  if (tag === "pre") return code(rest[0], attributes.language);
  const children = rest.map(markdown);
  if (tag === "a" && /^(https?:\/\/|mailto:)/i.test(attributes.href)) {
    return h(
      "a",
      { href: attributes.href, title: attributes.href, target: "_blank", rel: "noopener noreferrer" },
      children,
    );
  }
  if (tag === "table") return h("div.scroll", {}, h("table", {}, children));
  if (tag === "td" || tag === "th") return h(tag, { class: attributes.style?.match(/right|center/)?.[0] }, children);
  if (tag === "ol") return h("ol", { start: attributes.start }, children);
  if (/^h[1-6]$/.test(tag)) return h(`h${Math.min(6, Number(tag[1]) + 1)}`, {}, children);
  return h(PLAIN.has(tag) ? tag : "span", {}, children);
}

export const prose = (tree) => h("div.prose", { dir: "auto" }, markdown(tree));

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  return minutes < 60
    ? `${minutes} min ${Math.floor(ms / 1000) % 60} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(size || 1) / 3));
  return power ? `${(size / 1000 ** power).toFixed(1)} ${["kB", "MB", "GB"][power - 1]}` : count(size, "byte");
}

export function when(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString([], today ? { timeStyle: "short" } : { dateStyle: "medium", timeStyle: "short" });
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, text);
}

/** A session's own folder goes without saying. Any other stays in sight. */
export const within = ({ sessionId }, text) => visible(text.replaceAll(`workspace:${sessionId}/`, ""));

export const baseName = (path) => visible(path.split(/[\\/]/).at(-1));
