/** Parallel host calls, durable timers and signals. */

import { addressOf, callHost } from "wardian:host";

/**
 * Makes host calls in parallel and returns their results in the order given.
 * If any fail, the first error is thrown once all have finished.
 * @example const [a, b] = all([[readFile, "a.txt"], [readFile, "b.txt"]]);
 * @param {[Function, ...unknown[]][]} calls Each is a function of a `host:` module, then its arguments.
 * @returns {any[]}
 */
export function all(calls) {
  const batch = Array.from(calls, (call, index) => {
    const address = Array.isArray(call) && addressOf(call[0]);
    if (!address) {
      throw new TypeError(
        `Item ${index} of all() must be [hostFunction, ...args], as in all([[readFile, "a.txt"], [readFile, "b.txt"]])`,
      );
    }
    return { ...address, args: call.slice(1) };
  });
  return batch.length ? callHost(batch) : [];
}

/**
 * Waits. The wait survives a restart and counts towards neither the CPU nor the wall limit.
 * @param {number} ms
 * @returns {void}
 */
export function sleep(ms) {
  callHost([{ module: "runtime", name: "sleep", args: [ms] }]);
}

/**
 * Waits until this run is sent the signal `key`, and returns its payload.
 * @param {string} key
 * @param {{ timeoutMs?: number, expectedSchema?: object }} [options]
 * @returns {any}
 */
export function waitForSignal(key, options = {}) {
  return callHost([{ module: "runtime", name: "waitForSignal", args: [key, options] }])[0];
}

/**
 * Sends the signal `key` to another run.
 * @param {string} runId
 * @param {string} key
 * @param {unknown} [payload]
 * @returns {any}
 */
export function signal(runId, key, payload) {
  return callHost([{ module: "runtime", name: "signal", args: [runId, key, payload] }])[0];
}
