/** A conversation. */

import { call, get, newId, news, url } from "./api.js";
import { composer } from "./composer.js";
import { h, icon, slot, sync } from "./dom.js";
import { fileCards } from "./files.js";
import { changes, control, outcome, stall, undoButton, watch, worked } from "./live.js";
import { button, complain, confirmed, finished, fold, iconButton, titleOf, tone } from "./parts.js";
import { request } from "./request.js";
import { count, duration, prose } from "./text.js";
import { attachments, body, describe } from "./timeline.js";

/** The model's words, and between them the work that it did, in groups. */
function passages({ run, items }) {
  const found = [];
  for (const item of run.kind === "undo" ? [] : items) {
    const pending = item.type === "wait" && !item.decision;
    if (item.reasoning || (["call", "wait", "note", "stage"].includes(item.type) && !pending)) {
      if (!found.at(-1)?.work) found.push({ work: [] });
      found.at(-1).work.push(item.type === "model" ? { ...item, text: "" } : item);
    }
    if (item.type === "model" && item.text) found.push({ text: item.text });
  }
  return found;
}

function passage({ text, work }) {
  if (text) return prose(text);
  const titles = work.map((item) => (item.type === "model" ? "Reasoning" : describe(item).title));
  const failures = work.filter((item) => item.failed).length;
  const named = [...Map.groupBy(titles, String)].map(([title, { length }]) =>
    length > 1 ? `${title} ×${length}` : title,
  );
  const step = (item, at) => {
    if (item.type === "model") return h("div.quoted", {}, item.reasoning);
    const { picture, aside } = describe(item);
    return h(
      "div.stack.part",
      {},
      work.length > 1 && h("div.row", {}, icon(picture), h("strong", {}, titles[at]), h("span.soft", {}, aside)),
      body(item),
    );
  };
  return fold(".work", h("span.clip", {}, named.join(" · "), failures > 0 && ` (${failures} failed)`), work.map(step));
}

function footer({ run, items, changed }, undone) {
  const used = run.usage.totalTokens > 0 && `${count(run.usage.totalTokens, "token")} · `;
  return h(
    "div.after.soft.row",
    {},
    h("a", { href: url`#/runs/${run.id}` }, "Timeline"),
    "·",
    h("span", {}, used, duration(worked(items))),
    changed && undoButton(".quiet", run, changed, undone),
  );
}

function turn(first, signal, redrawn, undone) {
  const [start] = first.items;
  const said = h("div.stack.slot");
  const [draft, pending, ending, files] = [slot(prose), slot((task) => request(task)), slot(outcome), slot(fileCards)];
  const stalled = slot(stall);
  const after = slot((view) => footer(view, undone));
  const working = h("div.row.soft", {}, h("span.spinner"), h("a", { href: url`#/runs/${first.run.id}` }, "Working…"));
  watch(first, signal, (view) =>
    redrawn(view, () => {
      const { run } = view;
      sync(said, passages(view), passage);
      draft.show(view.draft);
      pending.show(run.pending);
      ending.show(finished(run) && run);
      files.show(view.files.length && run.kind !== "undo" && view.files);
      after.show(finished(run) && { run, items: view.items, changed: changes(view) });
      stalled.show(view.stalled && [{ id: run.id }, view.stalled]);
      working.hidden = tone(run) !== "running" || Boolean(view.stalled);
    }),
  );
  const asked =
    first.run.kind !== "undo" &&
    h("div.request-text", {}, h("div.asked", { dir: "auto" }, start.prompt), attachments(start));
  return h("article.stack", {}, asked, said, draft, pending, ending, files, stalled, working, after);
}

export async function newChatView(signal) {
  const [session, agent] = [newId("ses"), await get("web/agent", signal)];
  const about = agent.graph
    ? `Each request runs the workflow of ${agent.graph.pack}.`
    : "Code runs in a sandbox. You see each effect, and can undo changes to files.";
  const sent = () => signal.aborted || (location.hash = url`#/chat/${session}`);
  const { dock, dropping } = composer(session, "Ask for an analysis or a document…", { agent, sent });
  const welcome = h("div.welcome.grow.stack", {}, h("h1", {}, "What shall we work on?"), h("p", {}, about));
  return h("div.chat.new", dropping, welcome, dock);
}

async function remove(id) {
  const warning = "Its runs and uploads go too, and nothing can be undone after. Files in your own folders stay.";
  if (!(await confirmed("Delete this conversation?", "Delete", h("p", {}, warning)))) return;
  await call("DELETE", url`chat/${id}`);
  addEventListener("hashchange", () => news.dispatchEvent(new CustomEvent("run")), { once: true });
  location.hash = "#/";
}

export async function chatView(signal, id) {
  const turns = h("div.stack.turns");
  const announcer = h("div.unseen", { role: "status" });
  const earlier = button("", () => load(views[0].run.id), "Show earlier messages");
  const views = [];
  const known = (run) => views.some((view) => view.run.id === run.id);
  const unfinished = () => views.find((view) => !finished(view.run))?.run;
  const asked = ["web/agent", url`memory/permanent/${id}`, url`web/sessions/${id}`];
  const [agent, about, first] = await Promise.all(asked.map((path) => get(path, signal)));
  const { dock, busy, dropping } = composer(id, "Reply…", {
    agent,
    chosen: first.chosen,
    sent: showLatest,
    stop: () => control(unfinished(), "cancel"),
  });

  /** The end stays in sight, unless the reader has scrolled away from it. */
  function redrawn(view, draw) {
    const main = turns.closest("main");
    const pinned = main && main.scrollHeight - main.scrollTop - main.clientHeight < 80;
    draw();
    busy(Boolean(unfinished()));
    const word = `The run is ${tone(view.run)}.`;
    if (main && announcer.textContent !== word) announcer.textContent = word;
    if (pinned) main.scrollTop = main.scrollHeight;
  }
  async function load(before) {
    add(await get(url`web/sessions/${id}` + (before ? url`?before=${before}` : ""), signal), before);
  }
  function add(found, before) {
    const fresh = found.views.filter((view) => !known(view.run));
    if (before || !views.length) earlier.hidden = !found.more;
    views[before ? "unshift" : "push"](...fresh);
    const drawn = fresh.map((view) => turn(view, signal, redrawn, showLatest));
    if (fresh.length) redrawn(views.at(-1), () => turns[before ? "prepend" : "append"](...drawn));
  }
  async function showLatest() {
    await load().catch(complain);
    turns.closest("main")?.scrollTo(0, 1e9);
  }

  const elsewhere = ({ detail: run }) => (!run || (run.sessionId === id && !known(run))) && load().catch(() => {});
  news.addEventListener("run", elsewhere, { signal });
  add(first);
  const bin = iconButton("trash", "Delete this conversation", () => remove(id));
  const top = h("header.row", {}, h("h1.grow.clip", { dir: "auto" }, titleOf(about)), bin);
  return h("div.chat", dropping, top, h("div.grow.stack.loose", {}, earlier, turns), announcer, dock);
}
