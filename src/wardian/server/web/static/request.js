/** What a run waits for, and the means to settle it. */

import { parse, post, url } from "./api.js";
import { h, icon } from "./dom.js";
import { acting, button, notice } from "./parts.js";
import { code, diff, json, visible, within } from "./text.js";

export const KINDS = {
  approval: "Approval",
  question: "Question",
  review: "Review",
  quarantine: "Quarantine",
  timer: "Timer",
  signal: "Signal",
  pause: "Pause",
};
const DRAWN_APART = new Set(["diff", "arguments", "risk", "lasts", "choices", "allow_freeform"]);

function valueOf(value) {
  if (typeof value === "string") return value.includes("\n") ? code(value) : visible(value);
  const flat = JSON.stringify(value);
  return flat.length < 80 ? h("code", {}, visible(flat)) : json(value);
}

/** Every field is shown, so that nothing is approved unseen. */
function facts({ detail, message }) {
  const said = (name, value) => ["tool", "path", "stage", "goal"].includes(name) && message.includes(value);
  const given = detail.arguments ?? {};
  const entries = [
    ...(given.constructor === Object ? Object.entries(given) : [["arguments", given]]),
    ...Object.entries(detail).filter(([name, value]) => !DRAWN_APART.has(name) && !said(name, value)),
  ];
  const rows = entries.map(([name, value]) => [h("dt", {}, visible(name)), h("dd", {}, valueOf(value))]);
  return rows.length > 0 && h("dl.facts", {}, rows);
}

function controls(task, decided) {
  const { detail, decisions } = task;
  const decide = async (decision, text = "") => {
    await post(url`runtime/runs/${task.runId}/decision`, {
      decision,
      text,
      taskId: task.id,
      subjectHash: task.subjectHash,
    });
    await decided?.();
  };
  if (task.kind === "question") {
    const answer = h("input", { "aria-label": "Your answer", placeholder: "Your answer", required: true });
    const skip = button(".quiet", () => decide("deny"), "Skip");
    const choices = detail.choices?.map((choice) => button("", () => decide("answer", choice), visible(choice)));
    const onsubmit = acting(() => decide("answer", answer.value));
    if (detail.allow_freeform === false) return h("div.row.wrap", {}, choices, skip);
    return [
      choices && h("div.row.wrap", {}, choices),
      h("form.row.wrap", { onsubmit }, answer, h("button.primary", {}, "Answer"), skip),
    ];
  }
  const reason = h("input", { "aria-label": "Reason", placeholder: "Reason (optional)" });
  const choice = (style, decision, label) =>
    decisions.includes(decision) && button(style, () => decide(decision, reason.value), label);
  const lasting = detail.lasts && decisions.includes("once");
  return h(
    "div.row.wrap",
    {},
    lasting
      ? [choice(".primary", "once", "Approve once"), choice("", "approve", "Always allow")]
      : choice(".primary", "approve", "Approve"),
    choice("", "done", "It took effect"),
    choice("", "retry", "Try it again"),
    choice(".danger", "deny", decisions.includes("approve") ? "Deny" : "Give up"),
    reason,
  );
}

/** What has just appeared or moved takes no click, which may have been meant for what was there before. */
export const settle = (element) => element.animate({ pointerEvents: ["none", "none"] }, 600);

function signalForm(task) {
  const given = h("input", { "aria-label": "Payload", placeholder: "Payload, as JSON (optional)" });
  const onsubmit = acting(() => {
    const payload = given.value.trim() ? parse(given.value) : null;
    return post(url`runtime/runs/${task.runId}/signal`, { key: task.signalKey, payload });
  });
  return h("form.row", { onsubmit }, given, h("button", {}, "Send the signal"));
}

/**
 * @param {object} task A run's `pending`. @param {Node} [origin] A link to where it comes from.
 * @param {() => unknown} [decided] For a run whose changes are not followed.
 */
export function request(task, origin, decided) {
  if (task.kind === "pause") {
    const resume = button("", () => post(url`runtime/runs/${task.runId}/resume`), icon("play"), "Resume");
    return h("div.row", {}, h("div.grow", {}, notice("waiting", "pause", task.message)), resume);
  }
  if (!task.decisions.length) {
    const waiting = notice("waiting", "clock", visible(task.message));
    return h("div.stack", {}, waiting, task.kind === "signal" && signalForm(task));
  }
  const { detail } = task;
  const grave = task.kind === "quarantine";
  const title = { quarantine: `Did ${detail.tool} take effect?`, review: `${detail.tool} did not go through` }[
    task.kind
  ];
  const message = within(task, task.message);
  const card = h(
    `div.request.card.stack.${grave ? "quarantined" : "waiting"}`,
    { role: "group", "aria-label": KINDS[task.kind] },
    h("header.row", {}, icon(grave ? "alert" : "person"), h("span.grow.fixed", {}, KINDS[task.kind]), origin),
    title && detail.tool ? [h("h2", {}, visible(title)), h("p", {}, message)] : h("h2", { dir: "auto" }, message),
    detail.diff && diff(detail.diff),
    facts(task),
    (detail.risk || detail.lasts) &&
      h(
        "p.soft",
        {},
        detail.risk?.replace("`runs undo`", "Undo"),
        detail.lasts && ` “Always allow” holds ${detail.lasts}.`,
      ),
    controls(task, decided),
  );
  settle(card);
  return card;
}
