/** Talking to the server. The credential travels in a header, never a cookie, so no other site can use it. */

const STORED = "wardian.credential";

/** Tells of `signed-out`, of `connection` (see `offline`), and of each `run` that changes. */
export const news = new EventTarget();

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function refusal(response) {
  const answer = await response.json().catch(() => ({}));
  return new Refusal(answer.error?.message ?? `The server answered ${response.status}.`, response.status);
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @returns {{accessToken: string, refreshToken?: string} | null} */
export const credential = () => JSON.parse(localStorage.getItem(STORED));

export function remember({ accessToken, refreshToken }) {
  localStorage.setItem(STORED, JSON.stringify({ accessToken, refreshToken }));
}

export function forget() {
  localStorage.removeItem(STORED);
  news.dispatchEvent(new Event("signed-out"));
}

/** A refresh token is good once, so tabs and requests take turns. */
let renewing = Promise.resolve();
function renew(stale) {
  const trade = async () => {
    if (credential()?.accessToken !== stale.accessToken) return;
    const response = await send("POST", "auth/refresh", { refreshToken: stale.refreshToken });
    if (response.ok) remember((await response.json()).data);
    else if (response.status !== 401) throw await refusal(response);
  };
  return navigator.locks?.request(STORED, trade) ?? (renewing = renewing.then(trade, trade));
}

/** The last command that got no answer. Sent again, it has the same key, so the server carries it out once. */
let unanswered = null;

async function send(method, path, body, { token, signal } = {}) {
  const raw = body === undefined || body instanceof Blob;
  const headers = { "Content-Type": raw ? "application/octet-stream" : "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const options = { method, headers, signal, body: raw ? body : JSON.stringify(body) };
  const command = !raw && !path.startsWith("auth/") && `${path} ${options.body}`;
  if (command) {
    if (unanswered?.command !== command) unanswered = { command, key: crypto.getRandomValues(new Uint32Array(4)) };
    headers["Idempotency-Key"] = unanswered.key.join("-");
  }
  try {
    const response = await fetch(`api/v1/${path}`, options);
    if (command && response.status !== 401) unanswered = null;
    return response;
  } catch (error) {
    throw signal?.aborted ? error : new Refusal("The server cannot be reached. Is it still running?", 0);
  }
}

export async function request(method, path, body, signal) {
  const held = credential();
  let response = await send(method, path, body, { token: held?.accessToken, signal });
  if (response.status === 401 && held?.refreshToken) {
    await renew(held);
    response = await send(method, path, body, { token: credential()?.accessToken, signal });
  }
  if (response.ok) return response;
  const wait = Number(response.headers.get("Retry-After"));
  if (response.status === 429 && wait > 0 && wait <= 3)
    return pause(wait * 1000).then(() => request(method, path, body, signal));
  if (response.status === 401 && held) forget();
  throw await refusal(response);
}

/** A whole number that JavaScript would round, such as a long id, keeps its digits for `JSON.stringify`. */
export const parse = (text) =>
  JSON.parse(text, (_, value, { source } = {}) =>
    source && Math.abs(value) >= 2 ** 53 && typeof value === "number" ? JSON.rawJSON(source) : value,
  );

export const call = async (...given) => parse(await (await request(...given)).text()).data;
export const get = (path, signal) => call("GET", path, undefined, signal);
export const post = (path, body = {}) => call("POST", path, body);

/** The owner's key is traded for tokens, so that it is not kept. Any other key is its own credential. */
export async function useKey(apiKey) {
  localStorage.removeItem(STORED);
  const scoped = (error) => (error.status === 403 ? { accessToken: apiKey } : Promise.reject(error));
  remember(await post("auth/login", { apiKey }).catch(scoped));
}

/** A template whose values are escaped as parts of an address. */
export const url = (parts, ...values) => String.raw(parts, ...values.map((value) => encodeURIComponent(value)));

export const newId = (prefix) =>
  `${prefix}_${[...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;

/** The data of each server-sent event. */
export async function* messages(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data:")) yield parse(line.slice(5));
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

const broken = new Set();
export const offline = () => broken.size > 0;

function note(stream, failing) {
  broken[failing ? "add" : "delete"](stream);
  news.dispatchEvent(new Event("connection"));
}

/**
 * Hands each message to `take` until that returns true, reconnecting as needed. A hidden tab lets its streams go,
 * since a browser allows a host only six connections.
 */
export async function follow(path, signal, take, connected = () => {}) {
  const stream = {};
  try {
    for (let failures = 0; !signal.aborted;) {
      const turn = new AbortController();
      let taking = false;
      const changed = new Promise((resolve) => {
        document.addEventListener("visibilitychange", () => resolve(turn.abort()), { signal: turn.signal });
      });
      try {
        if (document.hidden) await changed;
        const response = await request("GET", path, undefined, AbortSignal.any([signal, turn.signal]));
        note(stream, false);
        connected();
        for await (const message of messages(response)) {
          failures = 0;
          taking = true;
          if (take(message)) return;
          taking = false;
        }
      } catch (error) {
        if ([401, 403, 404].includes(error.status)) throw error;
        if (turn.signal.aborted || signal.aborted) continue;
        note(stream, true);
        if (taking) reportError(error);
      } finally {
        turn.abort();
      }
      await pause(Math.min(5000, 500 * 2 ** failures++));
    }
  } finally {
    note(stream, false);
  }
}
