/** The items of a run: model replies, calls, waits and stages. */

import { parse } from "./api.js";
import { h, icon, svg, sync } from "./dom.js";
import { worked } from "./live.js";
import { fold } from "./parts.js";
import { KINDS } from "./request.js";
import { baseName, code, count, duration, prose, visible, when, within } from "./text.js";

const DECIDED = {
  approve: "Approved",
  once: "Approved once",
  deny: "Denied",
  answer: "Answered",
  done: "Took effect",
  retry: "Tried again",
  due: "Waited",
};
const EFFECTS = { checkable: "file write", write: "outside write", idempotent: "outside write" };

const part = (label, content) => h("div.stack.part", {}, h("span.soft", {}, label), content);

function laidOut(text, without) {
  try {
    const value = parse(text);
    if (without) delete value[without];
    const flat = JSON.stringify(value);
    return flat !== "{}" && code(flat.length < 90 ? flat : JSON.stringify(value, null, 2), "json");
  } catch {
    return code(text);
  }
}

function effects(item) {
  const row = ({ call, tool, path, effect, ms, error, by }) =>
    h(
      "tr",
      {},
      h(
        "td",
        {},
        h(
          "details",
          {},
          h("summary.clip", {}, h("code", {}, path ? `${tool} ${baseName(path)}` : visible(call))),
          code(call),
        ),
        error && h("div.soft.failed", {}, visible(error)),
      ),
      h("td.soft.fixed.wide", {}, EFFECTS[effect] ?? effect, by && (by === "user" ? ", approved" : ", auto-approved")),
      h("td.soft.fixed.right", {}, ms == null ? "not done" : duration(ms)),
    );
  const cut = item.effectCount > item.effects.length ? `, of which the first ${item.effects.length}` : "";
  return part(
    count(item.effectCount, "host call") + cut,
    h("div.scroll.effects", {}, h("table", {}, h("tbody", {}, item.effects.map(row)))),
  );
}

const sourceOf = (item) => (/^(execute_|register_)/.test(item.tool) ? ["code", "command"] : []);

function callDetail(item) {
  const given = JSON.parse(item.arguments);
  const field = sourceOf(item).find((name) => typeof given[name] === "string");
  const rest = laidOut(item.arguments, field);
  return [
    field && code(given[field].trim(), field === "code" ? "js" : ""),
    rest && part("Arguments", rest),
    item.effectCount > 0 && effects(item),
    item.result != null && part(item.failed ? "Error" : "Result", laidOut(item.result) || code(item.result)),
  ];
}

/** @returns {{picture: string, title: string, aside?: any, tone?: string}} */
export function describe(item) {
  switch (item.type) {
    case "start":
      return { picture: "play", title: "Started", aside: when(item.at) };
    case "model": {
      const { input_tokens = 0, output_tokens = 0, cached_tokens } = item.usage;
      const cached = cached_tokens ? ` (${cached_tokens.toLocaleString("en")} cached)` : "";
      return {
        picture: "model",
        title: "Model",
        aside: `${count(input_tokens, "token")} in${cached}, ${output_tokens.toLocaleString("en")} out`,
      };
    }
    case "call": {
      const title = { __proto__: null, execute_javascript: "JavaScript", execute_bash: "Shell" }[item.tool];
      const aside = item.failed && "failed";
      return {
        picture: title ? "code" : "tool",
        title: title ?? visible(item.tool),
        aside,
        tone: item.failed ? "failed" : "running",
      };
    }
    case "wait": {
      const timed = ["timer", "signal"].includes(item.kind);
      return {
        picture: timed ? "clock" : "person",
        title: KINDS[item.kind],
        aside: item.by ? `${DECIDED[item.decision]} by ${item.by}` : DECIDED[item.decision],
        tone: "waiting",
      };
    }
    case "stage":
      return {
        picture: "flow",
        title: item.stage,
        aside: item.attempt > 1 ? `stage, attempt ${item.attempt}` : "stage",
        tone: "completed",
      };
    case "end": {
      const [picture, title] = {
        completed: ["check", "Completed"],
        failed: ["close", "Failed"],
        cancelled: ["stop", "Cancelled"],
      }[item.status];
      return { picture, title, aside: when(item.at), tone: item.status };
    }
    default:
      return { picture: "alert", title: "Note" };
  }
}

export function body(item) {
  switch (item.type) {
    case "start":
      return [
        (item.prompt.length > 80 || item.prompt.includes("\n")) && h("div.quoted", { dir: "auto" }, item.prompt),
        attachments(item),
      ];
    case "model":
      return [
        item.reasoning && fold(".work", "Reasoning", h("div.quoted", {}, item.reasoning)),
        item.text && prose(item.text),
      ];
    case "call":
      return callDetail(item);
    case "wait":
      return [h("p", {}, within(item, item.message)), item.text && h("div.quoted", {}, item.text)];
    default:
      return item.text && h("p", {}, visible(item.text));
  }
}

export const attachments = ({ attached }) =>
  attached.length > 0 &&
  h(
    "div.row.wrap",
    {},
    attached.map((path) => h("span.chip", {}, icon("clip"), h("span.clip", {}, baseName(path)))),
  );

function entry({ item, ms }) {
  const { picture, title, aside, tone } = describe(item);
  const bar =
    item.type !== "wait" && svg("svg", { class: "span", "aria-hidden": "true" }, svg("rect", { height: 6, rx: 3 }));
  return h(
    "li.stack",
    {},
    h(
      `div.title.row${tone ? `.${tone}` : ""}`,
      {},
      h("span.mark", {}, icon(picture)),
      h("h3.clip", {}, title),
      h("span.soft.grow.clip", {}, aside),
      ms != null && [h("span.soft.fixed.right", {}, duration(ms)), bar],
    ),
    body(item),
    item.phases.length > 0 &&
      h(
        "p.phases",
        {},
        item.phases.map((phase) => h("span", {}, phase)),
      ),
  );
}

/** Bars show the time spent working: a wait would dwarf all else. They move in place, so that no entry is redrawn. */
export function timeline(list, items) {
  const whole = Math.max(1, worked(items));
  const spans = items.map((item) => [worked(items, item.at), worked(items, item.at + (item.ms ?? 0))]);
  const took = ({ type, ms, n }) => (type === "wait" || ms == null ? ms : spans[n][1] - spans[n][0]);
  const entries = items.map((item) => ({ item, ms: took(item) }));
  sync(list, entries, entry);
  spans.forEach(([from, to], n) => {
    const bar = list.children[n].querySelector(".span rect");
    bar?.setAttribute("x", `${(from / whole) * 95}%`);
    bar?.setAttribute("width", `${((to - from) / whole) * 95 + 5}%`);
  });
}
