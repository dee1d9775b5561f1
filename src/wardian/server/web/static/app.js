/** The frame around every view, and which view an address shows. */

import { credential, follow, forget, get, news, offline, post, url, useKey } from "./api.js";
import { chatView, newChatView } from "./chat.js";
import { fill, h, icon, sync } from "./dom.js";
import { filesView, fileView } from "./files.js";
import { button, complain, emptyView, finished, iconButton, onRuns, titleOf, toasts, tone } from "./parts.js";
import { inboxView, NEEDS_A_PERSON, othersReviews, runsView, runView, workflowView } from "./runs.js";
import { brand, signIn } from "./sign-in.js";

/** By the first part of the address: the view without an id, and with one. */
const VIEWS = new Map([
  ["", [newChatView]],
  ["chat", [newChatView, chatView]],
  ["inbox", [inboxView]],
  ["runs", [runsView, runView]],
  ["files", [filesView, fileView]],
  ["workflow", [workflowView, workflowView]],
]);
const MOST_COUNTED = 99;

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("wardian.theme") ?? "";

/** Switching to what the system prefers goes back to following it. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  localStorage.setItem("wardian.theme", (root.dataset.theme = root.dataset.theme === other ? "" : other));
}

function trouble(error, retry) {
  const again = button("", retry, "Try again");
  // A key that may not even read would otherwise be kept, with no way out.
  const leave = error.status === 403 && button("", signOut, "Sign out");
  if (error.status !== 404) return emptyView("alert", "That did not load", error.message, leave || again);
  return emptyView(
    "alert",
    "Not found",
    "It may have been deleted, or the address is wrong.",
    h("a.button", { href: "#/" }, "New conversation"),
  );
}

async function signOut() {
  if (credential().refreshToken) await post("auth/logout").catch(complain);
  forget();
  location.reload(); // Nothing that was typed or shown stays in memory for the next user.
}

function frame(signal, user, agent) {
  const main = h("main", { tabindex: -1 });
  const badges = [h("span.badge"), h("span.badge")];
  const link = (href, picture, label, more) => h("a.row", { href }, icon(picture), h("span.grow", {}, label), more);
  const conversations = h("div");
  const none = h("p.soft", { hidden: true }, "None yet.");
  let [pages, viewing] = [1, new AbortController()];
  const more = button(".quiet", () => refresh(++pages), "Show more");
  const side = h(
    "nav.side",
    {
      id: "side",
      popover: true,
      "aria-label": "Main",
      onclick: ({ target }) => target.closest("a") && side.hidePopover(),
    },
    brand(),
    link("#/", "plus", "New conversation"),
    link("#/inbox", "inbox", "Inbox", badges[0]),
    link("#/runs", "runs", "Runs"),
    link("#/files", "file", "Files"),
    (agent.graph || agent.packs.length > 0) && link("#/workflow", "flow", "Workflows"),
    h("h2.soft", {}, "Conversations"),
    h("div.grow", {}, conversations, none, Object.assign(more, { hidden: true })),
    h(
      "footer.row",
      {},
      h("span.grow.clip.soft", {}, user.displayName || user.username),
      iconButton("theme", "Switch between light and dark", switchTheme),
      iconButton("leave", "Sign out", signOut),
    ),
  );
  const menu = h("button.quiet.square", { popovertarget: "side", "aria-label": "Menu" }, icon("menu"));
  const bar = h(
    "header.bar.row",
    {},
    menu,
    h("div.grow", {}, brand()),
    h("a.button.quiet", { href: "#/inbox" }, icon("inbox"), h("span.unseen", {}, "Inbox"), badges[1]),
  );
  const lost = h("div.notice.lost", { role: "status", hidden: true }, h("span.spinner"), "Reconnecting…");
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to content");
  fill(document.body, skip, h("div.frame", {}, bar, side, main), lost, toasts);

  function label() {
    const here = location.hash.replace(/^(#\/(?!chat)\w+).*/, "$1") || "#/";
    for (const each of side.querySelectorAll("a"))
      each.ariaCurrent = each.getAttribute("href") === here ? "page" : null;
    const [waiting, title] = [badges[0].textContent, main.querySelector("h1")?.textContent];
    document.title = `${waiting && `(${waiting}) `}${title ? `${title} · ` : ""}Wardian`;
  }

  async function refresh() {
    const [own, others, ...lists] = await Promise.all([
      get(`${NEEDS_A_PERSON}&limit=${MOST_COUNTED + 1}`, signal),
      othersReviews(user, signal),
      ...Array.from({ length: pages }, (_, at) => get(`memory/permanent?pageSize=40&page=${at + 1}`, signal)),
    ]);
    const found = [...new Map(lists.flatMap((list) => list.items).map((each) => [each.id, each])).values()];
    const waiting = own.length + others.length;
    for (const badge of badges) badge.textContent = waiting > MOST_COUNTED ? `${MOST_COUNTED}+` : waiting || "";
    const dot = (run) => !finished(run) && h(`span.dot.${tone(run)}`, { role: "img", "aria-label": tone(run) });
    const row = (each) =>
      h(
        "a.row",
        { href: url`#/chat/${each.id}`, title: titleOf(each) },
        h("span.grow.clip", { dir: "auto" }, titleOf(each)),
        dot(each),
      );
    sync(conversations, found, row, (each) => each.id);
    [none.hidden, more.hidden] = [found.length > 0, !lists.at(-1).hasMore];
    label();
  }

  async function navigate() {
    if (location.hash.startsWith("#key=")) return begin();
    viewing.abort();
    const visit = AbortSignal.any([signal, (viewing = new AbortController()).signal]);
    const [path, query] = location.hash.slice(2).split("?");
    const [name, id] = path.split("/");
    fill(main, h("div.empty.late", { role: "status" }, h("span.spinner"), h("p", {}, "Loading…")));
    let page;
    try {
      const view = VIEWS.get(name)?.[id ? 1 : 0];
      page = view
        ? await view(visit, id ? decodeURIComponent(id) : undefined, new URLSearchParams(query))
        : trouble({ status: 404 });
    } catch (error) {
      page = trouble(error, navigate);
      if (error.status === 0) news.addEventListener("run", navigate, { signal: visit });
    }
    if (visit.aborted) return;
    fill(main, page).scrollTop = name === "chat" ? main.scrollHeight : 0;
    (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
    label();
  }

  addEventListener("hashchange", navigate, { signal });
  news.addEventListener("connection", () => (lost.hidden = !offline()), { signal });
  onRuns(signal, refresh);
  // Without a run, it means that any of them may have changed.
  const changed = (message) => void news.dispatchEvent(new CustomEvent("run", { detail: message?.run }));
  follow("runtime/stream", signal, changed, changed).catch(complain);
  refresh().catch(complain);
  navigate();
}

let signedIn = new AbortController();

async function begin() {
  signedIn.abort();
  const { signal } = (signedIn = new AbortController());
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key) history.replaceState(null, "", "#/");
  try {
    let why = "";
    const refused = (error) => (error.status === 401 ? void (why = error.message) : Promise.reject(error));
    if (key) await useKey(key).catch(refused);
    const user = credential() && (await get("auth/me").catch(refused));
    if (user) {
      frame(signal, user, await get("web/agent"));
      news.addEventListener("signed-out", begin, { signal });
      addEventListener("storage", () => credential() || begin(), { signal });
    } else {
      addEventListener("hashchange", begin, { signal });
      await signIn(why, begin);
    }
  } catch (error) {
    fill(document.body, h("main", {}, trouble(error, begin)));
  }
}

begin();
