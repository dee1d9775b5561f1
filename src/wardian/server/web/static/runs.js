/** The list of runs, one run, the inbox and the workflow. */

import { get, news, post, url } from "./api.js";
import { h, icon, slot, sync } from "./dom.js";
import { fileCards } from "./files.js";
import { graph } from "./graph.js";
import { changes, control, outcome, stall, undoButton, watch, worked } from "./live.js";
import { button, complain, confirmed, empty, finished, heading, listing, status, titleOf, tone } from "./parts.js";
import { request, settle } from "./request.js";
import { count, duration, prose, when } from "./text.js";
import { timeline } from "./timeline.js";

export const NEEDS_A_PERSON = "runtime/runs?status=waiting_human";
const FILTERS = { All: "", Running: "running", "Needs you": "waiting_human", Completed: "completed", Failed: "failed" };

export async function runsView(signal, _, query) {
  const chosen = query.get("status") ?? "";
  const tab = ([label, value]) =>
    h(
      "a.button",
      { href: value ? `#/runs?status=${value}` : "#/runs", "aria-current": String(value === chosen) },
      label,
    );
  const row = (run) =>
    h(
      "a.row",
      { href: url`#/runs/${run.id}` },
      h("span.grow.clip", { dir: "auto" }, titleOf(run)),
      h("span.soft.cell.right.wide", {}, run.usage.totalTokens > 0 && count(run.usage.totalTokens, "token")),
      h("span.soft.cell.right.wide", {}, when(run.createdAt)),
      h("span.cell.right", {}, status(run)),
    );
  const nothing = chosen
    ? empty("runs", "No such runs", "No run has this status now.")
    : empty(
        "runs",
        "No runs yet",
        "Each request is a run, with a record of all that it did.",
        h("a.button", { href: "#/" }, "Ask something"),
      );
  const rows = await listing(chosen ? url`runtime/runs?status=${chosen}` : "runtime/runs", signal, row, nothing);
  const tabs = h("nav.tabs", { "aria-label": "Status" }, Object.entries(FILTERS).map(tab));
  return h("div.page.stack.loose", {}, heading("Runs"), h("div.stack", {}, tabs, rows));
}

export async function inboxView(signal) {
  const card = (run) => request(run.pending, h("a.soft.clip", { href: url`#/runs/${run.id}` }, titleOf(run)));
  const nothing = empty(
    "inbox",
    "Nothing needs you",
    "Approvals, questions, reviews and quarantined runs wait here until you decide.",
  );
  const list = await listing(NEEDS_A_PERSON, signal, card, nothing, "div.stack.loose.slot");
  new MutationObserver(() => settle(list)).observe(list.firstChild, { childList: true });
  return h("div.page.narrow.stack.loose", {}, heading("Inbox"), await reviewCards(signal), list);
}

/** Those of other users that name a role of this one's. No stream tells of them, so they are looked for. */
export async function othersReviews(me, signal) {
  if (!me.isAdmin && !me.roles.length) return [];
  return (await get("runtime/reviews", signal)).filter((task) => task.userId !== me.id);
}

async function reviewCards(signal) {
  const me = await get("auth/me", signal);
  const cards = h("div.stack.loose.slot");
  const card = (task) => request(task, h("span.soft.clip", {}, `For ${task.username}`), decided);
  const load = async () => sync(cards, await othersReviews(me, signal), card, (task) => task.id);
  const decided = () => load().then(() => news.dispatchEvent(new CustomEvent("run")));
  await load();
  const timer = setInterval(() => document.hidden || load().catch(complain), 10_000);
  signal.addEventListener("abort", () => clearInterval(timer));
  new MutationObserver(() => settle(cards.parentElement ?? cards)).observe(cards, { childList: true });
  return cards;
}

export async function workflowView(signal, name) {
  const agent = await get("web/agent", signal);
  name ??= agent.graph ? "" : agent.packs[0];
  const flow = name ? (await get(url`web/packs/${name}`, signal)).graph : agent.graph;
  const tab = (pack) =>
    h("a.button", { href: url`#/workflow/${pack}`, "aria-current": String(pack === name) }, pack || agent.graph.pack);
  const tabs = h("nav.tabs", { "aria-label": "Pack" }, agent.graph && tab(""), agent.packs.map(tab));
  const shown = flow ? graph(flow) : empty("flow", "No workflow", "This server has no pack.");
  return h("div.page.stack.loose", {}, heading("Workflows"), h("div.stack", {}, tabs, shown));
}

async function fork(run) {
  const step = h("input", { type: "number", min: 0, max: Math.max(0, run.steps - 1), value: 0, required: true });
  const about = "The copy starts paused in a new conversation, and may do again what this run did after that step.";
  if (!(await confirmed("Fork this run?", "Fork", h("p", {}, about), h("label", {}, "Steps to keep", step)))) return;
  location.hash = url`#/runs/${(await post(url`runtime/runs/${run.id}/fork`, { step: step.valueAsNumber })).runId}`;
}

function head({ run, changed, stalled }) {
  const opened = (undo) => (location.hash = url`#/runs/${undo.id}`);
  const standing = stalled ? h("span.status.waiting", {}, "stalled") : status(run);
  return heading(
    titleOf(run),
    [standing, h("code.wide", {}, run.id), h("a", { href: url`#/chat/${run.sessionId}` }, "Its conversation")],
    run.status === "running" && !stalled && button("", () => control(run, "pause"), icon("pause"), "Pause"),
    !finished(run) && button("", () => control(run, "cancel"), icon("stop"), "Cancel"),
    finished(run) && run.kind === "prompt" && button("", () => fork(run), icon("flow"), "Fork"),
    changed && undoButton("", run, changed, opened),
  );
}

function figures({ run, items, cost }) {
  const total = (field, type) => items.reduce((sum, item) => sum + (item.type === type ? (item[field] ?? 0) : 0), 0);
  const { inputTokens, outputTokens } = run.usage;
  return {
    Time: duration(worked(items)),
    Waited: total("ms", "wait") > 0 && duration(total("ms", "wait")),
    Steps: String(run.steps),
    "Host calls": total("effectCount", "call").toLocaleString("en"),
    "Tokens in": inputTokens.toLocaleString("en"),
    "Tokens out": outputTokens.toLocaleString("en"),
    Cost: cost > 0 && `$${cost.toFixed(cost < 0.1 ? 4 : 2)}`,
    Model: items.findLast((item) => item.model)?.model,
    State: items.flatMap((item) => item.phases).at(-1),
  };
}

export async function runView(signal, id) {
  const figure = ([name, value]) => value && h("div", {}, h("dt.soft", {}, name), h("dd", {}, value));
  const section = (title, content) => h("section.stack", {}, h("h2", {}, title), content);
  const top = slot(head);
  const totals = slot((shown) => h("dl.figures.card", {}, Object.entries(shown).map(figure)));
  const [pending, stalled, ending] = [slot((task) => request(task)), slot(stall), slot(outcome)];
  const files = slot((found) => section("Files", fileCards(found)));
  const flow = slot(([shape, ...path]) => section("Workflow", graph(shape, ...path)));
  const list = h("ol.timeline");
  const draft = slot(prose);
  const working = h("div.row.soft", {}, h("span.spinner"), "Working…");
  watch(await get(url`web/runs/${id}`, signal), signal, (view) => {
    const { run, items } = view;
    const { id, kind, title, status, quarantined, sessionId } = run;
    const steps = finished(run) && run.steps;
    const shown = { id, kind, title, status, quarantined, sessionId, steps };
    top.show({ run: shown, changed: changes(view), stalled: Boolean(view.stalled) });
    totals.show(figures(view));
    pending.show(run.pending);
    ending.show(finished(run) && run);
    files.show(view.files.length && view.files);
    // A review can hold a run at the door of a stage.
    const ahead = [run.pending?.detail.stage].filter((stage) => stage && stage !== view.path?.at(-1));
    flow.show(view.graph && [view.graph, [...view.path, ...ahead], tone(run)]);
    timeline(list, items);
    draft.show(view.draft);
    stalled.show(view.stalled && [{ id }, view.stalled]);
    working.hidden = tone(run) !== "running" || Boolean(view.stalled);
  });
  return h(
    "div.page.stack.loose",
    {},
    top,
    totals,
    pending,
    stalled,
    ending,
    files,
    flow,
    section("Timeline", [list, draft, working]),
  );
}
