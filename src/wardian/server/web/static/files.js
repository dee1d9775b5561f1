/** Artifacts: their list, previews and downloads. */

import { get, request, url } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { button, empty, heading, iconButton, listing } from "./parts.js";
import { baseName, bytes, code, count, prose, when } from "./text.js";

async function download(file) {
  const response = await request("GET", url`artifacts/${file.id}/content`);
  // A blob's address has our origin, so it must never have a type that a browser would run.
  const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  h("a", { href, download: baseName(file.name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

const suffix = (file) => h("span.suffix", { "aria-hidden": "true" }, file.name.match(/\.(\w{1,4})$/)?.[1] ?? "file");
const size = (file) => `${bytes(file.sizeBytes)}${file.versionNumber > 1 ? ` · version ${file.versionNumber}` : ""}`;

const fileCard = (file) =>
  h(
    "div.file.card.row",
    {},
    suffix(file),
    h(
      "a.grow",
      { href: url`#/files/${file.id}` },
      h("span.clip", {}, baseName(file.name)),
      h("span.soft", {}, size(file)),
    ),
    iconButton("download", `Download ${baseName(file.name)}`, () => download(file)),
  );

export const fileCards = (files) => h("div.files", {}, files.map(fileCard));

export async function filesView(signal) {
  const row = (file) =>
    h(
      "a.row",
      { href: url`#/files/${file.id}` },
      suffix(file),
      h("span.grow.clip", {}, baseName(file.name)),
      h("span.soft.fixed", {}, size(file)),
      h("span.soft.cell.right.wide", {}, when(file.createdAt)),
    );
  const nothing = empty("file", "No files yet", "The files that runs write are kept here, to preview or download.");
  return h("div.page.stack.loose", {}, heading("Files"), await listing("artifacts", signal, row, nothing));
}

const columnName = (index) => (index < 26 ? "" : columnName(index / 26 - 1)) + String.fromCharCode(65 + (index % 26));

function grid({ name, rows, height, width }) {
  if (!rows.length) return empty("file", "This sheet is empty", "");
  const columns = Array.from({ length: Math.max(...rows.map((row) => row.length)) }, (_, index) => index);
  const cell = (text = "") =>
    h(/^-?[\d.,]+$/.test(text) ? "td.right" : "td", { title: text.length > 40 && text }, text);
  const table = h(
    "table",
    {},
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        h("th", {}, h("span.unseen", {}, "Row")),
        columns.map((at) => h("th", {}, columnName(at))),
      ),
    ),
    h(
      "tbody",
      {},
      rows.map((row, at) =>
        h(
          "tr",
          {},
          h("th", {}, at + 1),
          columns.map((column) => cell(row[column])),
        ),
      ),
    ),
  );
  const cut = height > rows.length || width > columns.length;
  return [
    h("div.scroll.sheet", { tabindex: 0, role: "group", "aria-label": name }, table),
    h("p.soft", {}, `${count(height, "row")}, ${count(width, "column")}.`, cut && " Download it to see them all."),
  ];
}

function workbook(sheets) {
  const shown = h("div.stack");
  const tabs = sheets.map((sheet, index) => h("button", { onclick: () => choose(index) }, sheet.name));
  function choose(chosen) {
    tabs.forEach((tab, index) => (tab.ariaCurrent = index === chosen));
    fill(shown, sheets[chosen] && grid(sheets[chosen]));
  }
  choose(0);
  return [tabs.length > 1 && h("div.tabs", { role: "group", "aria-label": "Sheets" }, tabs), shown];
}

const slide = ({ title, text, notes, hidden }, index) =>
  h(
    "figure.stack",
    {},
    h("div.card.stack", {}, title && h("h2", {}, title), prose(text)),
    h("figcaption.soft", {}, `Slide ${index + 1}`, hidden && " (hidden)", notes && ` · ${notes}`),
  );

/** @param {object} shown From preview.py. */
function preview(shown, name) {
  if (shown.problem)
    return h("div.card", {}, empty("file", "No preview", `${shown.problem} You can still download it.`));
  if (shown.sheets) return workbook(shown.sheets);
  if (shown.slides) return h("div.slides", {}, shown.slides.map(slide));
  if (shown.tree) return h("div.card.paper", {}, prose(shown.tree));
  if (!shown.images) return h("div.whole", {}, code(shown.text, shown.language));
  const alt = (index) => (shown.images.length > 1 ? `Page ${index + 1}` : name);
  return h(
    "div.card.pictures",
    {},
    shown.images.map((src, index) => h("img", { src, alt: alt(index) })),
  );
}

export async function fileView(signal, id) {
  const { file, shown } = await get(url`web/files/${id}`, signal);
  const name = baseName(file.name);
  const origin = file.runId && ["·", h("a", { href: url`#/runs/${file.runId}` }, "The run that wrote it")];
  const save = button(".primary", () => download(file), icon("download"), "Download");
  return h(
    "div.page.stack.loose",
    {},
    heading(name, [h("span", {}, size(file)), "·", when(file.createdAt), origin], save),
    h(
      "div.stack",
      {},
      shown.notes?.map((text) => h("p.soft", {}, text)),
      preview(shown, name),
    ),
  );
}
