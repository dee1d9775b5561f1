// The life of one call. An engine calls `prepare`, then `start`, evaluates a module that calls `run`,
// lets every promise job finish, and calls `finish`.

import { advanceClock, clockWasRead, installClock } from "wardian:clock";
import { structuredClone } from "wardian:clone";
import { console, limitConsole, show } from "wardian:console";
import { atob, btoa, connectDecoder, TextDecoder, TextEncoder } from "wardian:encoding";
import { callHost, connect, tell } from "wardian:host";
import { toJson } from "wardian:json";
import { crypto, random, randomWasDrawn, seedRandom } from "wardian:random";

/** These would let a handler observe the collector, other threads, the engine or the machine's clock. */
const ABSENT = ["WeakRef", "FinalizationRegistry", "Atomics", "SharedArrayBuffer", "WebAssembly", "Temporal"];
const MAX_ERROR_CHARACTERS = 8000;

let eventText = "";
/** @type {string | undefined} */
let result;
/** @type {{ kind: string, message?: string, stack?: string } | undefined} */
let failure;

/** @param {import("wardian:host").Port} port */
export function prepare(port) {
  connect(port);
  connectDecoder((bytes, label, fatal) => {
    const json = toJson({ values: [null, label, fatal], places: [[[0], bytes.length]] }, "label");
    return callHost([{ module: "compute", name: "compute", args: ["text.for_text_decoder", json, bytes] }])[0];
  });
  installClock();
  Math.random = random;
  for (const name of ABSENT) Reflect.deleteProperty(globalThis, name);
  const globals = { atob, btoa, console, crypto, queueMicrotask, structuredClone, TextDecoder, TextEncoder };
  Object.assign(globalThis, globals);
}

/** @param {() => void} callback */
function queueMicrotask(callback) {
  if (typeof callback !== "function") throw new TypeError("queueMicrotask takes a function");
  Promise.resolve()
    .then(() => callback())
    .catch(fail);
}

/**
 * @param {string} settings JSON.
 * @param {string} event JSON.
 */
export function start(settings, event) {
  const { now, words, key, consoleEntries, consoleCharacters } = JSON.parse(settings);
  advanceClock(now);
  seedRandom(words, key);
  limitConsole(consoleEntries, consoleCharacters);
  eventText = event;
}

/** @param {unknown[]} candidates The first function among them is the handler. */
export async function run(...candidates) {
  const handler = candidates.find((candidate) => typeof candidate === "function");
  try {
    if (handler) result = toJson(await handler(JSON.parse(eventText)), "result");
    else failure ??= { kind: "no-handler" };
  } catch (error) {
    fail(error);
  }
}

/**
 * Records what was thrown, or rejected with nobody listening. The first failure is the one reported.
 * @param {unknown} thrown
 */
export function fail(thrown) {
  if (failure) return;
  failure = { kind: "thrown", message: "a value that cannot be shown was thrown" };
  try {
    const cause = thrown instanceof Error && thrown.cause !== undefined ? ` (cause: ${show(thrown.cause)})` : "";
    failure.message = (show(thrown) + cause).slice(0, MAX_ERROR_CHARACTERS);
    if (thrown instanceof Error) failure.stack = String(thrown.stack).slice(-MAX_ERROR_CHARACTERS);
  } catch {
    // The stand-in message stays.
  }
}

export function finish() {
  if (failure || result === undefined) tell("failed", failure ?? { kind: "unsettled" });
  else tell("done", { steady: !clockWasRead() && !randomWasDrawn() }, result);
}
