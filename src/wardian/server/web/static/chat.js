/** A conversation. */

import { call, get, messages, newId, news, request as fetched, url } from "./api.js";
import { h, icon, slot, sync } from "./dom.js";
import { fileCards } from "./files.js";
import { changes, control, outcome, undoButton, watch, worked } from "./live.js";
import { acting, button, complain, confirmed, finished, fold, iconButton, titleOf, tone } from "./parts.js";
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
  const named = [...Map.groupBy(titles, String)].map(([title, { length }]) => (length > 1 ? `${title} ×${length}` : title));
  const step = (item, at) => {
    if (item.type === "model") return h("div.quoted", {}, item.reasoning);
    const { picture, aside } = describe(item);
    return h("div.stack.part", {}, h("div.row", {}, icon(picture), h("strong", {}, titles[at]), h("span.soft", {}, aside)), body(item));
  };
  return fold(".work", h("span.clip", {}, named.join(" · ")), work.map(step));
}

function footer({ run, items, changed }, undone) {
  const used = run.usage.totalTokens > 0 && `${count(run.usage.totalTokens, "token")} · `;
  return h(
    "div.after.soft.row",
    {},
    h("a", { href: url`#/runs/${run.id}` }, "Timeline"),
    h("span", {}, "· ", used, duration(worked(items))),
    changed && undoButton(".quiet", run, changed, undone),
  );
}

function turn(first, signal, redrawn, undone) {
  const [start] = first.items;
  const said = h("div.stack.slot");
  const [draft, pending, ending, files] = [slot(prose), slot((task) => request(task)), slot(outcome), slot(fileCards)];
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
      working.hidden = tone(run) !== "running";
    }),
  );
  const asked = first.run.kind !== "undo" && h("div.request-text", {}, h("div.asked", { dir: "auto" }, start.prompt), attachments(start));
  return h("article.stack", {}, asked, said, draft, pending, ending, files, working, after);
}

/** What was typed and not sent outlasts a visit to another view. */
const unsent = new Map();

function composer(key, placeholder, send, stop) {
  const held = unsent.get(key) ?? unsent.set(key, { text: "", files: [] }).get(key);
  const text = h("textarea", { "aria-label": "Message", placeholder, rows: 1, dir: "auto", autofocus: matchMedia("(pointer: fine)").matches }, held.text);
  const chips = h("div.row.wrap.slot");
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: () => attach(picker.files) });
  const go = h("button.primary.square", { "aria-label": "Send", title: "Send" }, icon("send"));
  const halt = iconButton("stop", "Stop", stop);
  halt.className = "primary square";

  function show(files) {
    held.files = files;
    const remove = (file) => iconButton("close", `Remove ${file.name}`, () => (show(files.filter((other) => other !== file)), text.focus()));
    chips.replaceChildren(...files.map((file) => h("span.chip", {}, icon("clip"), h("span.clip", {}, file.name), remove(file))));
  }
  function attach(chosen) {
    show([...new Map([...held.files, ...chosen].map((file) => [file.name, file])).values()]);
    picker.value = "";
    text.focus();
  }
  const onsubmit = acting(async () => {
    if (go.hidden || !text.value.trim()) return;
    text.readOnly = true;
    await send(text.value, held.files, () => ((text.value = held.text = ""), show([]))).finally(() => (text.readOnly = false));
  });
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    form.requestSubmit();
  };
  const taking = (field) => (event) => {
    if (!event[field].files.length || event[field].types.includes("text/plain")) return;
    event.preventDefault();
    attach(event[field].files);
  };
  const buttons = h("div.row", {}, iconButton("clip", "Attach files", () => picker.click()), h("span.grow"), halt, go);
  const form = h("form.composer.card.stack", { onsubmit, onpaste: taking("clipboardData") }, chips, text, picker, buttons);
  text.addEventListener("keydown", onkeydown);
  text.addEventListener("input", () => (held.text = text.value));
  show(held.files);
  const busy = (now) => {
    if (document.activeElement === (now ? go : halt)) text.focus();
    [go.hidden, halt.hidden] = [now, !now];
  };
  busy(false);
  return { form, busy, ondrop: taking("dataTransfer") };
}

async function firstOf(...asked) {
  for await (const event of messages(await fetched(...asked))) {
    if (event.type === "error") throw new Error(event.error);
    return event;
  }
  throw new Error("The connection closed before the run began. Look under Runs before you send it again.");
}

/** Resolves once the run has begun. It goes on without these connections. */
async function start(sessionId, message, files) {
  const attachments = [];
  for (const file of files) attachments.push((await call("PUT", url`runtime/sessions/${sessionId}/files/${file.name}`, file)).path);
  const { runId } = await firstOf("POST", "chat/stream", { message, sessionId, attachments });
  await firstOf("GET", url`runtime/runs/${runId}/stream`);
}

export async function chatView(signal, id) {
  const session = id ?? newId("ses");
  const turns = h("div.stack.turns");
  const views = new Map();
  const announcer = h("div.unseen", { role: "status" });
  const unfinished = () => [...views.values()].find((view) => !finished(view.run))?.run;
  const { graph } = id ? {} : await get("web/agent", signal);

  async function send(message, files, sent) {
    await start(session, message, files);
    sent();
    if (!id) return void (location.hash = url`#/chat/${session}`);
    await load().catch(complain);
    page.parentElement?.scrollTo(0, page.scrollHeight);
  }
  const placeholder = id ? "Reply…" : graph ? "The task's input, as JSON" : "Ask for an analysis, a document, a change…";
  const { form, busy, ondrop } = composer(id, placeholder, send, () => control(unfinished(), "cancel"));
  const dock = h("div.dock", {}, form);
  const dropping = { ondrop, ondragover: (event) => event.dataTransfer.types.includes("Files") && event.preventDefault() };
  if (!id) {
    const about = graph ? `Each request runs the workflow of ${graph.pack}.` : "Code runs in a sandbox. You see each effect, and can undo changes to files.";
    const welcome = h("div.welcome.grow.stack", {}, h("h1", {}, "What shall we work on?"), h("p", {}, about));
    return h("div.chat.new", dropping, welcome, dock);
  }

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
    const found = await get(url`web/sessions/${id}` + (before ? url`?before=${before}` : ""), signal);
    if (!found.views.length) return;
    const fresh = found.views.filter((view) => !views.has(view.run.id));
    if (before || !views.size) earlier.hidden = !found.more;
    for (const view of fresh) views.set(view.run.id, view);
    const drawn = fresh.map((view) => turn(view, signal, redrawn, undone));
    if (before || !oldest) oldest = found.views[0].run.id;
    redrawn(found.views.at(-1), () => turns[before ? "prepend" : "append"](...drawn));
  }
  const undone = async () => (await load(), page.parentElement?.scrollTo(0, page.scrollHeight));
  let oldest;
  const earlier = button("", () => load(oldest), "Show earlier messages");
  const remove = iconButton("trash", "Delete this conversation", async () => {
    const warning = h("p", {}, "Its runs and their records go too, and can no longer be undone. Files that it wrote to your folders stay.");
    if (!(await confirmed("Delete this conversation?", "Delete", warning))) return;
    await call("DELETE", url`chat/${id}`);
    news.dispatchEvent(new CustomEvent("run"));
    location.hash = "#/";
  });
  const [title] = await Promise.all([get(url`memory/permanent/${id}`, signal).then(titleOf), load()]);
  const elsewhere = ({ detail: run }) => (!run || (run.sessionId === id && !views.has(run.id))) && load().catch(() => {});
  news.addEventListener("run", elsewhere, { signal });
  const top = h("header.row", {}, h("h1.grow.clip", { dir: "auto" }, title), remove);
  const page = h("div.chat", { ...dropping, "data-from-end": true }, top, h("div.grow.stack.loose", {}, earlier, turns), announcer, dock);
  return page;
}
