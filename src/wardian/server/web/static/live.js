/** A run as it goes, and what can be done to it. */

import { follow, post, url } from "./api.js";
import { h, icon } from "./dom.js";
import { button, complain, confirmed, finished, notice } from "./parts.js";
import { count, json, visible, within } from "./text.js";

/**
 * @typedef {object} View From routes.py. A message of its stream has only the fields and items that have changed.
 * @property {object} run The run, as the API gives it.
 * @property {object[]} items From timeline.py; `n` is an item's place.
 * @property {object[]} files
 * @property {any[] | null} draft The model's reply so far.
 */

/** Draws `view` now, and again at each change until the run has finished. */
export function watch(view, signal, draw) {
  draw(view);
  if (finished(view.run)) return;
  follow(url`web/runs/${view.run.id}/stream`, signal, ({ items = [], ...fields }) => {
    for (const item of items) view.items[item.n] = item;
    draw(Object.assign(view, fields));
    return finished(view.run);
  }).catch(complain);
}

/** The time that a run had worked for by `until`, which leaves out its waits. */
export function worked(items, until = items.findLast((item) => item.type === "end")?.at) {
  until ??= Math.max(...items.map((item) => item.at + (item.ms ?? 0)));
  const waited = (wait) => Math.max(0, Math.min(wait.ms ?? Infinity, until - wait.at));
  return items.reduce((time, item) => time - (item.type === "wait" ? waited(item) : 0), until - items[0].at);
}

export const control = (run, verb) => post(url`runtime/runs/${run.id}/${verb}`);

/** Shown in the place of "Working…" for a run that nothing moves. */
export function stall([run, { message, resumable }]) {
  const resume = resumable && button("", () => control(run, "resume"), icon("play"), "Resume");
  return h("div.row", {}, h("div.grow", {}, notice("waiting", "pause", message)), resume);
}

function listOf(run, title, texts) {
  const rows = texts.slice(0, 8).map((text) => h("li", {}, h("code", {}, within(run, text))));
  const more = texts.length > 8 && h("li.soft", {}, `and ${count(texts.length - 8, "other")}`);
  return texts.length > 0 && h("div.stack.part", {}, h("p", {}, title), h("ul.paths", {}, rows, more));
}

/** What a run has changed, if it can be undone. */
export function changes({ run, items }) {
  const [paths, outside] = ["paths", "outside"].map((field) => items.flatMap((item) => item[field] ?? []));
  const undoable = finished(run) && !run.expired && paths.length + outside.length > 0;
  return undoable && { paths: [...new Set(paths)], outside };
}

/** `then` gets the undo, which is a run of its own. */
export function undoButton(style, run, { paths, outside }, then) {
  const verb = run.kind === "undo" ? "Redo" : "Undo";
  const undo = async () => {
    const lists = [
      listOf(run, "These go back to how they were, unless they have changed since:", paths),
      listOf(run, "These acted outside, and are reversed only if their tool knows how:", outside),
    ];
    if (await confirmed(run.kind === "undo" ? "Take back this undo?" : "Undo this run?", verb, lists))
      await then(await control(run, "undo"));
  };
  return button(style, undo, icon("undo"), verb);
}

/** How a run ended, unless the model's last words say so. */
export function outcome(run) {
  if (run.kind === "undo" && run.output) {
    const { restored, compensated, left } = run.output;
    const lists = [
      listOf(run, "Put back as it was:", restored),
      listOf(run, "Reversed:", compensated),
      listOf(
        run,
        "Left as it is:",
        left.map(({ what, why }) => `${what}: ${why}`),
      ),
    ];
    const said = lists.some(Boolean) ? h("div.stack", {}, lists) : "There was nothing left to undo.";
    return notice(left.length ? "waiting" : "completed", "undo", said);
  }
  if (run.status === "cancelled") return notice("cancelled", "stop", "Stopped.");
  if (run.error) return notice("failed", "alert", visible(run.error));
  return run.kind === "exec" && run.output != null ? json(run.output) : h("div.slot");
}
