// A clock that depends only on the job and the host's replies, so that a replay reads the same times.

/** Small enough that reading the clock in a loop hardly moves it, yet a busy wait ends. */
const READS_PER_MS = 1000;

let base = 0;
let reads = 0;
let wasRead = false;

export function clockWasRead() {
  return wasRead;
}

function now() {
  wasRead = true;
  return base + Math.floor(reads++ / READS_PER_MS);
}

/** @param {number} time Ignored unless it is ahead of the clock. */
export function advanceClock(time) {
  if (time <= base + reads / READS_PER_MS) return;
  base = time;
  reads = 0;
}

/** Replaces every way of reading the machine's clock. */
export function installClock() {
  const Native = Date;
  /** @param {unknown[]} args */
  function Clocked(...args) {
    if (!new.target) return new Native(now()).toString();
    return Reflect.construct(Native, args.length ? args : [now()], new.target === Clocked ? Native : new.target);
  }
  Native.now = now;
  Object.defineProperties(Clocked, Object.getOwnPropertyDescriptors(Native));
  Native.prototype.constructor = Clocked;
  globalThis.Date = /** @type {any} */ (Clocked);
  if (typeof Intl === "object") clockIntl();
}

function clockIntl() {
  const { prototype } = Intl.DateTimeFormat;
  const { formatToParts } = prototype;
  const format = /** @type {Function} */ (Object.getOwnPropertyDescriptor(prototype, "format")?.get);
  prototype.formatToParts = function (date = now()) {
    return formatToParts.call(this, date);
  };
  Object.defineProperty(prototype, "format", {
    get() {
      const bound = format.call(this);
      return (date = now()) => bound(date);
    },
  });
}
