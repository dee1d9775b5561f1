// The guest's side of the protocol. It is plain ECMAScript: an engine supplies only the port.

import { advanceClock } from "wardian:clock";
import { asBytes, concatBytes } from "wardian:encoding";
import { toJson } from "wardian:json";

/**
 * A message is a JSON header and a body of bytes. Every method blocks.
 * @typedef {object} Port
 * @property {(header: string, body?: string | Uint8Array) => void} send
 * @property {(header: string, body?: Uint8Array) => string} ask Sends, and returns the header of the answer.
 * @property {() => Uint8Array} body The body of the last answer.
 */
/** @typedef {{ module: string, name: string, args: unknown[] }} Call */
/** @typedef {{ value?: unknown, bytes?: number, error?: string }} Reply */

/** @type {Port} */
let port;
/** @type {WeakMap<Function, { module: string, name: string }>} */
const addresses = new WeakMap();

/** @param {Port} enginePort */
export function connect(enginePort) {
  port = enginePort;
}

/**
 * A port fails only by running out of stack. That error belongs to the engine's realm, so it must not be rethrown.
 * @template T
 * @param {() => T} use
 */
function guarded(use) {
  try {
    return use();
  } catch {
    throw new RangeError("Maximum call stack size exceeded");
  }
}

/**
 * Sends a message that has no answer.
 * @param {string} type
 * @param {object} [fields]
 * @param {string} [body]
 */
export function tell(type, fields, body) {
  const header = toJson({ type, ...fields }, type);
  guarded(() => port.send(header, body));
}

/**
 * An MCP result comes without the parts that would only repeat its text.
 * @param {any} result
 */
function wholeResult(result) {
  if (result?.ok !== true || typeof result.text !== "string") return result;
  const { text, raw = [{ type: "text", text }] } = result;
  let { data } = result;
  try {
    if (data === undefined) data = JSON.parse(text);
  } catch {
    data = text;
  }
  return { ok: true, data, text, raw, ...result };
}

/**
 * Makes the calls as one batch and returns their results in order. The first error is thrown.
 * @param {Call[]} calls
 * @returns {any[]}
 */
export function callHost(calls) {
  /** @type {Uint8Array[]} */
  const parts = [];
  const encoded = calls.map(({ module, name, args }) => {
    /** @type {[number, number][]} */
    const binary = [];
    const values = args.map((arg, index) => {
      const bytes = asBytes(arg);
      if (!bytes) return toJson(arg, `argument ${index + 1} of ${name}`);
      parts.push(bytes);
      binary.push([index, bytes.length]);
      return "null";
    });
    const address = `"module":${JSON.stringify(module)},"function":${JSON.stringify(name)}`;
    return `{${address},"args":[${values.join()}],"binary":${JSON.stringify(binary)}}`;
  });
  const header = `{"type":"calls","calls":[${encoded.join()}]}`;
  const sent = parts.length > 1 ? concatBytes(parts) : parts[0];

  /** @type {{ now: number, replies: Reply[] }} */
  const { now, replies } = JSON.parse(guarded(() => port.ask(header, sent)));
  advanceClock(now);
  let offset = 0;
  return replies.map(({ value, bytes, error }, index) => {
    if (error !== undefined) throw new Error(error);
    if (bytes === undefined) return calls[index].module.startsWith("mcp-") ? wholeResult(value) : value;
    const body = guarded(() => port.body());
    return bytes && bytes === body.length ? body : body.slice(offset, (offset += bytes));
  });
}

/**
 * @param {string} module
 * @param {string} name
 * @returns {(...args: unknown[]) => any}
 */
export function hostFunction(module, name) {
  const call = (/** @type {unknown[]} */ ...args) => callHost([{ module, name, args }])[0];
  addresses.set(call, { module, name });
  return Object.defineProperty(call, "name", { value: name });
}

/**
 * The module and name of a function made by `hostFunction`.
 * @param {Function} candidate
 */
export function addressOf(candidate) {
  return addresses.get(candidate);
}
