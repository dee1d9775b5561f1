/** Pieces that several views share. */

import { get, news, parse, pause } from "./api.js";
import { h, icon, sync } from "./dom.js";

/** Messages that pass. It stays in the page, so that screen readers hear what is put in it. */
export const toasts = h("div.toast", { role: "alert" });

export const notice = (tone, picture, ...text) => h(`div.notice.${tone}`, {}, icon(picture), h("div.grow", {}, text));

export function complain(error) {
  if (error.name === "AbortError" || error.status === 401 || error.status === 0) return;
  toast(error.message);
}

function toast(text) {
  const close = h("button.quiet.square", { "aria-label": "Dismiss", onclick: () => shown.remove() }, icon("close"));
  const shown = h("div.notice.failed", {}, icon("alert"), h("div.grow", {}, text), close);
  toasts.replaceChildren(shown);
  setTimeout(() => shown.remove(), 12_000);
}

/** A listener that ignores a second press while it works, and says why it failed. */
export const acting = (work) => async (event) => {
  const control = event.currentTarget;
  event.preventDefault();
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  try {
    await work(event);
  } catch (error) {
    toast(error.message);
  } finally {
    control.ariaDisabled = null;
  }
};

/** `style` is its classes, as in ".primary". */
export const button = (style, work, ...label) => h(`button${style}`, { type: "button", onclick: acting(work) }, label);

export const iconButton = (picture, label, work) =>
  h("button.quiet.square", { type: "button", "aria-label": label, title: label, onclick: acting(work) }, icon(picture));

export const empty = (picture, title, text, ...more) =>
  h("div.empty", {}, icon(picture), h("h2", {}, title), h("p", {}, text), more);

/** The same as a whole view, which needs a first heading. */
export const emptyView = (picture, title, text, ...more) =>
  h("div.empty", {}, icon(picture), h("h1", {}, title), h("p", {}, text), more);

export const heading = (title, below, ...actions) =>
  h(
    "header.heading",
    {},
    h("div.stack", {}, h("h1", { dir: "auto" }, title), below && h("div.soft.row.wrap", {}, below)),
    h("div.row.wrap", {}, actions),
  );

export const fold = (selector, label, ...content) =>
  h(`details${selector}`, {}, h("summary.row", {}, icon("chevron"), label), h("div.stack", {}, content));

/** @returns {Promise<boolean>} */
export function confirmed(title, verb, ...text) {
  const buttons = [
    h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel"),
    h("button.primary", { value: "yes" }, verb),
  ];
  const form = h("form.stack", { method: "dialog" }, h("h2", {}, title), text, h("div.row.end", {}, buttons));
  const dialog = document.body.appendChild(h("dialog", { "aria-label": title }, form));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/** A pack's input is JSON, of which the values say most. */
export function titleOf({ title, kind }) {
  if (kind === "undo") return "Undo of an earlier run";
  try {
    const values = title.startsWith("{") ? Object.values(parse(title)) : [];
    if (values.length) title = values.map((each) => (typeof each === "string" ? each : JSON.stringify(each))).join(" · ");
  } catch {} // It was cut short, or only looks like JSON.
  return title.trim().split("\n")[0];
}

export const finished = (run) => ["completed", "failed", "cancelled"].includes(run.status);

/** The class that gives a run its colour. */
export function tone(run) {
  if (run.quarantined) return "quarantined";
  return finished(run) ? run.status : run.status === "running" ? "running" : "waiting";
}

export const status = (run) => h(`span.status.${tone(run)}`, {}, run.status === "paused" ? run.status : tone(run));

/** Calls `refresh` when any run changes: one call at a time, and a few a second at most. */
export function onRuns(signal, refresh) {
  let [busy, again] = [false, false];
  const changed = async () => {
    again = true;
    if (busy) return;
    for (busy = true; again && !signal.aborted; await pause(300)) {
      again = false;
      await refresh().catch(complain);
    }
    busy = false;
  };
  news.addEventListener("run", changed, { signal });
}

const PAGE = 50;

/** A live list, newest first, that grows on request. `path` takes `limit`, and `before` with the id of a row. */
export async function listing(path, signal, draw, nothing, selector = "div.card.list") {
  const rows = h(selector);
  const more = button("", () => load(++pages), "Show more");
  let pages = 1;
  async function load() {
    const found = [];
    while (found.length % PAGE === 0 && found.length < pages * PAGE) {
      const before = found.length ? `&before=${encodeURIComponent(found.at(-1).id)}` : "";
      const page = await get(`${path}${path.includes("?") ? "&" : "?"}limit=${PAGE}${before}`, signal);
      if (!page.length) break;
      found.push(...page);
    }
    sync(rows, found, draw, (row) => row.id);
    nothing.hidden = found.length > 0;
    more.hidden = found.length < pages * PAGE;
  }
  onRuns(signal, load);
  await load();
  return h("div.stack", {}, rows, nothing, more);
}
