/** Signing in: with the owner's key, or with a password where there are several users. */

import { get, post, remember, useKey } from "./api.js";
import { fill, h } from "./dom.js";
import { acting, notice } from "./parts.js";

export const brand = () =>
  h("div.brand", {}, h("img", { src: "web/icon.svg", alt: "", width: 26, height: 26 }), "Wardian");

const field = (label, name, type, autocomplete) =>
  h("label", {}, label, h("input", { name, type, autocomplete, required: true }));
const email = () => field("Email", "email", "email", "username");

const WAYS = {
  key: {
    title: "Sign in",
    link: "Use an API key",
    fields: () => [
      h(
        "p.soft",
        {},
        "Open the link that ",
        h("code", {}, "wardian serve"),
        " printed, or paste a key. The owner's is in ",
        h("code", {}, "server.key"),
        " in Wardian's home folder.",
      ),
      field("API key", "key", "password", "current-password"),
    ],
    enter: ({ key }) => useKey(key.trim()),
  },
  password: {
    title: "Sign in",
    link: "Sign in with a password",
    fields: () => [email(), field("Password", "password", "password", "current-password")],
    enter: async (given) => remember(await post("auth/login", given)),
  },
  register: {
    title: "Create an account",
    link: "Create an account",
    fields: () => [
      email(),
      field("User name", "username", "text", "nickname"),
      field("Password", "password", "password", "new-password"),
    ],
    enter: async (given) => remember(await post("auth/register", given)),
  },
};

/** `why` says what went wrong with the last credential. `entered` is called once there is a good one. */
export async function signIn(why, entered) {
  const { multiUser, registration } = await get("status");
  const offered = [multiUser && WAYS.password, multiUser && registration && WAYS.register, WAYS.key].filter(Boolean);
  const page = h("main.sign-in.stack.loose");
  function show(way) {
    const problem = h("div.slot", { role: "alert" }, why && notice("failed", "alert", why));
    const onsubmit = acting(({ target }) =>
      way
        .enter(Object.fromEntries(new FormData(target)))
        .then(entered, (error) => fill(problem, notice("failed", "alert", error.message))),
    );
    const others = offered
      .filter((other) => other !== way)
      .map((other) => h("button.quiet", { onclick: () => show(other) }, other.link));
    const form = h(
      "form.card.stack",
      { onsubmit },
      h("h1", {}, way.title),
      way.fields(),
      problem,
      h("button.primary", {}, way.title),
    );
    fill(page, brand(), form, h("div.row.wrap.others", {}, others))
      .querySelector("input")
      .focus();
    why = "";
  }
  document.title = "Sign in · Wardian";
  fill(document.body, page);
  show(offered[0]);
}
