// Math.random and crypto, both drawn from the job's seed.

import { sha1, sha256 } from "wardian:digest";
import { asBytes } from "wardian:encoding";

/** The state of Math.random. Its output reveals it, so the host derives it apart from the key. */
const state = new Int32Array(4);
/** A 32-byte key and a 64-bit counter: the SHA-256 of each successive value is the cryptographic stream. */
const input = new Uint8Array(40);
let counter = 0n;
let unused = new Uint8Array(0);
let wasDrawn = false;

export function randomWasDrawn() {
  return wasDrawn;
}

/**
 * @param {number[]} words Four 32-bit words.
 * @param {number[]} key 32 bytes.
 */
export function seedRandom(words, key) {
  state.set(words);
  input.set(key);
}

/** The sfc32 generator. */
function nextWord() {
  const word = (state[0] + state[1] + state[3]++) | 0;
  const c = state[2];
  state[0] = state[1] ^ (state[1] >>> 9);
  state[1] = c + (c << 3);
  state[2] = ((c << 21) | (c >>> 11)) + word;
  return word;
}

export function random() {
  wasDrawn = true;
  return ((nextWord() >>> 5) * 2 ** 26 + (nextWord() >>> 6)) / 2 ** 53;
}

/** @param {Uint8Array} bytes */
function fill(bytes) {
  wasDrawn = true;
  for (let offset = 0; offset < bytes.length; ) {
    if (!unused.length) {
      new DataView(input.buffer).setBigUint64(32, counter++);
      unused = sha256(input);
    }
    const taken = unused.subarray(0, bytes.length - offset);
    bytes.set(taken, offset);
    offset += taken.length;
    unused = unused.subarray(taken.length);
  }
  return bytes;
}

export const crypto = {
  /** @param {ArrayBufferView} array */
  getRandomValues(array) {
    if (!ArrayBuffer.isView(array) || !/int/i.test(array.constructor.name)) {
      throw new TypeError("getRandomValues takes an integer array, such as new Uint8Array(16)");
    }
    fill(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
    return array;
  },

  randomUUID() {
    const bytes = fill(new Uint8Array(16));
    bytes[6] = 0x40 | (bytes[6] & 0x0f);
    bytes[8] = 0x80 | (bytes[8] & 0x3f);
    const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },

  subtle: {
    /**
     * @param {string | { name: string }} algorithm
     * @param {ArrayBuffer | ArrayBufferView} data
     */
    async digest(algorithm, data) {
      const name = String(typeof algorithm === "object" ? algorithm.name : algorithm).toUpperCase();
      const digest = { "SHA-1": sha1, "SHA-256": sha256 }[name];
      const bytes = asBytes(data);
      if (!digest) throw new TypeError(`digest supports SHA-1 and SHA-256, not ${name}`);
      if (!bytes) throw new TypeError("digest takes bytes: use new TextEncoder().encode(text)");
      return digest(bytes).buffer;
    },
  },
};
