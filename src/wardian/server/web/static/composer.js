/** Writing a message, attaching files to it, and sending it. */

import { call, messages, newId, request, url } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { acting, iconButton } from "./parts.js";

async function firstOf(...asked) {
  for await (const event of messages(await request(...asked))) {
    if (event.type === "error") throw new Error(event.error);
    return event;
  }
  throw new Error("The connection closed before the run began. Look under Runs before you send it again.");
}

/** Resolves once the run has begun. It goes on without these connections. */
async function start(sessionId, prompt, files, { pack, model }) {
  const attachments = [];
  for (const file of files) {
    attachments.push((await call("PUT", url`runtime/sessions/${sessionId}/files/${file.name}`, file)).path);
  }
  const posted = await call("POST", "runtime/runs", { prompt, sessionId, attachments, pack, terms: { model } });
  await firstOf("GET", url`runtime/runs/${posted.runId}/stream`);
}

/** What was typed and not sent outlasts a visit to another view. By the page's address. */
const unsent = new Map();
const touch = () => matchMedia("(pointer: coarse)").matches;

/** It is hidden unless there is a choice. */
function choice(label, options, chosen) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", { "aria-label": label, title: label, hidden: options.length < 2 }, options.map(option));
}

/**
 * `busy(true)` puts Stop in the place of Send. `dropping` are the listeners for where files may be dropped.
 * @param {object} agent From web/agent. @param {object} chosen The `model` and `pack` that the session has had.
 */
export function composer(session, placeholder, { agent, chosen = {}, sent, stop }) {
  const held = unsent.get(location.hash) ?? { text: "", files: [] };
  unsent.set(location.hash, held);
  const text = h("textarea", { "aria-label": "Message", rows: 1, dir: "auto", autofocus: !touch() }, held.text);
  const plain = agent.graph || !agent.packs.includes(chosen.pack) ? [["", agent.graph?.pack ?? "Chat"]] : [];
  const named = (name) => [name, name];
  const packs = choice("Workflow", [...plain, ...agent.packs.map(named)], chosen.pack);
  const models = choice("Model", agent.models.map(named), chosen.model);
  const hint = () => (text.placeholder = packs.value || agent.graph ? "The task's input, as JSON" : placeholder);
  packs.addEventListener("change", hint);
  hint();
  const chips = h("div.row.wrap.slot");
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: () => attach(picker.files) });
  const clip = iconButton("clip", "Attach files", () => picker.click());
  const go = h("button.primary.square", { "aria-label": "Send", title: "Send" }, icon("send"));
  const halt = Object.assign(iconButton("stop", "Stop", stop), { className: go.className, hidden: true });

  function chip(file) {
    const remove = () =>
      attach(
        [],
        held.files.filter((other) => other !== file),
      );
    return h(
      "span.chip",
      {},
      icon("clip"),
      h("span.clip", {}, file.name),
      iconButton("close", `Remove ${file.name}`, remove),
    );
  }
  function attach(chosen, kept = held.files) {
    held.files = [...new Map([...kept, ...chosen].map((file) => [file.name, file])).values()];
    fill(chips, held.files.map(chip));
    picker.value = "";
    text.focus();
  }
  /** Cells copied from a spreadsheet come as text and as a picture, and the text is what is meant. */
  const taking = (field) => (event) => {
    if (!event[field].files.length || event[field].types.includes("text/plain")) return;
    event.preventDefault();
    // A browser calls every pasted picture image.png, and one must not replace another.
    const renamed = (file) => new File([file], file.name.replace(/^image(?=\.)/, newId("pasted").slice(0, 13)));
    attach(field === "clipboardData" ? [...event[field].files].map(renamed) : event[field].files);
  };
  const onsubmit = acting(async () => {
    if (go.hidden || !text.value.trim()) return text.focus();
    text.readOnly = true;
    const terms = { pack: packs.value || null, model: models.hidden ? null : models.value };
    await start(session, text.value, held.files, terms).finally(() => (text.readOnly = false));
    text.value = held.text = "";
    attach([], []);
    await sent();
  });
  text.addEventListener("input", () => (held.text = text.value));
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || touch()) return;
    event.preventDefault();
    text.form.requestSubmit();
  });
  function busy(now) {
    if (document.activeElement === (now ? go : halt)) text.focus();
    [go.hidden, halt.hidden] = [now, !now];
  }

  const controls = h("div.row", {}, clip, packs, models, h("span.grow"), halt, go);
  const parts = [fill(chips, held.files.map(chip)), text, picker, controls];
  const form = h("form.composer.card.stack", { onsubmit, onpaste: taking("clipboardData") }, parts);
  const ondragover = (event) => event.dataTransfer.types.includes("Files") && event.preventDefault();
  return { dock: h("div.dock", {}, form), busy, dropping: { ondragover, ondrop: taking("dataTransfer") } };
}
