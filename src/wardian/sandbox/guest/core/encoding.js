// Bytes and text: UTF-8 and Base64 as the web platform defines them.

const REPLACEMENT = 0xfffd;

/**
 * The bytes of a buffer or view, without a copy; undefined for anything else.
 * @param {unknown} value
 */
export function asBytes(value) {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  return value instanceof ArrayBuffer ? new Uint8Array(value) : undefined;
}

/** @param {Uint8Array[]} parts */
export function concatBytes(parts) {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** @param {string} text No character is above U+00FF. */
export function latin1Bytes(text) {
  const bytes = new Uint8Array(text.length);
  for (let index = 0, size = text.length; index < size; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/** @param {Uint8Array | Uint16Array} units */
export function fromCharCodes(units) {
  let text = "";
  for (let start = 0; start < units.length; start += 4096) {
    text += Reflect.apply(String.fromCharCode, null, units.subarray(start, start + 4096));
  }
  return text;
}

/**
 * Encodes as many whole characters as fit.
 * @param {string} text
 * @param {Uint8Array} bytes
 */
function encodeInto(text, bytes) {
  let read = 0;
  let written = 0;
  while (read < text.length) {
    let point = /** @type {number} */ (text.codePointAt(read));
    if (point >= 0xd800 && point <= 0xdfff) point = REPLACEMENT;
    const size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    if (written + size > bytes.length) break;
    let shift = 6 * (size - 1);
    bytes[written++] = size === 1 ? point : (0xf00 >> size) | (point >> shift);
    while ((shift -= 6) >= 0) bytes[written++] = 0x80 | ((point >> shift) & 0x3f);
    read += size === 4 ? 2 : 1;
  }
  return { read, written };
}

export class TextEncoder {
  encoding = "utf-8";

  encode(input = "") {
    const text = String(input);
    if (!/[\u0080-\uffff]/.test(text)) return latin1Bytes(text);
    const head = new Uint8Array(text.length);
    const { read, written } = encodeInto(text, head);
    if (read === text.length) return head;
    const tail = new Uint8Array(3 * (text.length - read));
    return concatBytes([head.subarray(0, written), tail.subarray(0, encodeInto(text.slice(read), tail).written)]);
  }

  /**
   * @param {string} text
   * @param {Uint8Array} bytes
   */
  encodeInto(text, bytes) {
    return encodeInto(String(text), bytes);
  }
}

/** @type {(bytes: Uint8Array, label: string, fatal: boolean) => string} */
let decodeOnHost;

/** The host has the tables of every encoding but UTF-8. @param {typeof decodeOnHost} decode */
export function connectDecoder(decode) {
  decodeOnHost = decode;
}

export class TextDecoder {
  encoding = "utf-8";
  /** What streamed pieces have left: the start of a character or, in any other encoding than UTF-8, everything. */
  #held = new Uint8Array(0);
  #started = false;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^\s*utf-?8\s*$/i.test(label)) this.encoding = String(label).trim().toLowerCase();
    this.fatal = fatal;
    this.ignoreBOM = ignoreBOM;
  }

  /** @param {ArrayBuffer | ArrayBufferView} input */
  decode(input = new Uint8Array(0), { stream = false } = {}) {
    const piece = asBytes(input);
    if (!piece) throw new TypeError("decode takes a Uint8Array or an ArrayBuffer");
    const bytes = this.#held.length ? concatBytes([this.#held, piece]) : piece;
    const started = this.#started;
    this.#held = new Uint8Array(0);
    this.#started = false;
    if (this.encoding !== "utf-8") {
      if (stream) this.#held = bytes.slice();
      return stream ? "" : decodeOnHost(bytes, this.encoding, Boolean(this.fatal));
    }
    const { text, read } = decodeUtf8(bytes, this.fatal, stream);
    this.#held = bytes.slice(read);
    this.#started = stream && (started || text !== "");
    return !started && !this.ignoreBOM && text[0] === "\ufeff" ? text.slice(1) : text;
  }
}

/**
 * @param {Uint8Array} bytes
 * @param {boolean} fatal
 * @param {boolean} stream Leave an unfinished last character unread.
 */
function decodeUtf8(bytes, fatal, stream) {
  const units = new Uint16Array(Math.min(bytes.length, 4096) + 2);
  let text = "";
  let count = 0;
  let read = 0;
  while (read < bytes.length) {
    if (count >= 4096) {
      text += fromCharCodes(units.subarray(0, count));
      count = 0;
    }
    const start = read;
    const lead = bytes[read++];
    if (lead < 0x80) {
      units[count++] = lead;
      continue;
    }
    const size = lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    // Narrower bounds on the second byte rule out overlong forms, surrogates and points beyond U+10FFFF.
    let low = lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80;
    let high = lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf;
    let point = lead & (0x7f >> size);
    while (read - start < size && bytes[read] >= low && bytes[read] <= high) {
      point = (point << 6) | (bytes[read++] & 0x3f);
      low = 0x80;
      high = 0xbf;
    }
    if (read - start !== size) {
      if (stream && size && read === bytes.length) {
        read = start;
        break;
      }
      if (fatal) throw new TypeError(`The data is not valid UTF-8 at byte ${start}`);
      point = REPLACEMENT;
    }
    if (point > 0xffff) units[count++] = 0xd7c0 + (point >> 10);
    units[count++] = point > 0xffff ? 0xdc00 | (point & 0x3ff) : point;
  }
  return { text: text + fromCharCodes(units.subarray(0, count)), read };
}

/** @param {string} message */
function invalidCharacter(message) {
  return Object.assign(new Error(message), { name: "InvalidCharacterError" });
}

/** @param {string} input */
export function btoa(input) {
  const text = String(input);
  if (/[\u0100-\uffff]/.test(text)) {
    throw invalidCharacter("btoa takes Latin-1 only: turn other text into bytes with TextEncoder first");
  }
  return latin1Bytes(text).toBase64();
}

/** @param {string} input */
export function atob(input) {
  let text = String(input).replace(/[\t\n\f\r ]/g, "");
  if (text.length % 4 === 0) text = text.replace(/==?$/, "");
  if (text.length % 4 === 1 || /[^A-Za-z0-9+/]/.test(text)) throw invalidCharacter("atob was given invalid Base64");
  return fromCharCodes(Uint8Array.fromBase64(text));
}
