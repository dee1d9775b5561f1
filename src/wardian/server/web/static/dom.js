/** Making and updating elements. A string only ever becomes a text node or an attribute's value. */

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

/** @param {Child[]} children */
const present = (children) =>
  children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

/** @template {Element} E @param {E} element @param {object} attributes @param {Child[]} children */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

/** `h("a.button", {href}, "Open")`. A function such as `onclick` is a listener. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return dress(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export const svg = (tag, attributes, ...children) =>
  dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function fill(parent, ...children) {
  parent.replaceChildren();
  return dress(parent, {}, children);
}

const drawn = new WeakMap();

/**
 * One child for each value. Only those whose value has changed are drawn again, and those keep what was unfolded or
 * focused, so that a live view does not move under its reader.
 * @template T @param {Element} parent @param {T[]} values @param {(value: T) => Element} draw
 * @param {(value: T, index: number) => unknown} keyOf
 */
export function sync(parent, values, draw, keyOf = (_, index) => index) {
  const before = new Map([...parent.children].map((child) => [drawn.get(child)?.key, child]));
  const keys = values.map(keyOf);
  const wanted = new Set(keys);
  for (const [key, child] of before) if (!wanted.has(key)) child.remove();
  let next = parent.firstElementChild;
  values.forEach((value, index) => {
    const [key, json] = [keys[index], JSON.stringify(value)];
    let child = before.get(key);
    if (drawn.get(child)?.json !== json) {
      const old = child;
      drawn.set((child = draw(value)), { key, json });
      if (old) succeed(old, child);
      if (old && old === next) next = child;
    }
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  });
}

function succeed(old, fresh) {
  const all = (root, selector) => [root, ...root.querySelectorAll(selector)];
  const folds = all(fresh, "details");
  all(old, "details").forEach((fold, index) => fold.open && folds[index] && (folds[index].open = true));
  // Never a button: the one that takes its place may approve something else.
  const focused = all(old, "a, summary").indexOf(document.activeElement);
  old.replaceWith(fresh);
  all(fresh, "a, summary")[focused]?.focus({ preventScroll: true });
}

/** An element that shows one value, or nothing, and is left alone while that stays the same. */
export function slot(draw, selector = "div.slot") {
  const element = h(selector);
  return Object.assign(element, { show: (value) => sync(element, value ? [value] : [], draw) });
}

const ICONS = {
  alert: "M12 4 2.5 20h19zM12 10v4.5M12 17.3v.2",
  check: "m5 12.5 4.5 4.5L19 7.5",
  chevron: "m9 6 6 6-6 6",
  clip: "m19 11-7.5 7.5a4.6 4.6 0 0 1-6.5-6.5l8-8a3 3 0 0 1 4.3 4.3l-8 8a1.5 1.5 0 0 1-2.1-2.1L14.5 7",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7.5V12l3 2",
  close: "M6 6l12 12M18 6 6 18",
  code: "m8 7-5 5 5 5M16 7l5 5-5 5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  download: "M12 4v11m-5-4.5 5 5 5-5M5 20h14",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  flow: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  leave: "M10 4H5v16h5M10 12h10m-4-4 4 4-4 4",
  menu: "M4 7h16M4 12h16M4 17h16",
  model: "M12 3c.8 5.5 3.5 8.2 9 9-5.5.8-8.2 3.5-9 9-.8-5.5-3.5-8.2-9-9 5.5-.8 8.2-3.5 9-9z",
  pause: "M9 5v14M15 5v14",
  person: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM5 20c1-6 13-6 14 0",
  play: "M7 5v14l12-7z",
  plus: "M12 5v14M5 12h14",
  runs: "M3 12h4l3-7 4 14 3-7h4",
  send: "M12 19V5m-6 6 6-6 6 6",
  stop: "M7 7h10v10H7z",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5z",
  tool: "M4 8h9m4 0h3M4 16h3m4 0h9M15 5.5v5M9 13.5v5",
  trash: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  undo: "M8 5 4 9l4 4M4 9h10a5.5 5.5 0 0 1 0 11h-4",
};

/** @param {keyof ICONS} name */
export const icon = (name) =>
  svg(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );
