/** A pack's workflow, top to bottom, with a run's path on it. */

import { h, svg } from "./dom.js";
import { fold } from "./parts.js";

const [WIDTH, HEIGHT, COLUMN, ROW, LANE] = [168, 46, 196, 92, 18];

/** Each stage's row: the longest way to it that does not loop. */
function ranks({ initial, stages, edges }) {
  const [seen, order] = [new Set(), []];
  const after = Map.groupBy(edges, (edge) => edge.from);
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    for (const edge of after.get(id) ?? []) visit(edge.to);
    order.unshift(id);
  };
  [initial, ...stages.map((stage) => stage.id)].forEach(visit);
  const rank = new Map(order.map((id) => [id, 0]));
  order.forEach((id, index) => {
    for (const { to } of after.get(id) ?? []) {
      if (order.indexOf(to) > index) rank.set(to, Math.max(rank.get(to), rank.get(id) + 1));
    }
  });
  return rank;
}

const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** @param {string[]} path The stages that a run has entered. @param {string} [tone] The colour of the last. */
export function graph(flow, path = [], tone = "") {
  const rank = ranks(flow);
  const rows = Map.groupBy(flow.stages, (stage) => rank.get(stage.id));
  const half = (Math.max(...[...rows.values()].map((row) => row.length)) * COLUMN) / 2;
  const place = new Map();
  for (const [row, stages] of rows) {
    stages.forEach(({ id }, at) => place.set(id, { x: (at - (stages.length - 1) / 2) * COLUMN, y: row * ROW }));
  }

  // An edge that skips rows runs down a lane on the right, and one that goes back runs up a lane on the left.
  const lanes = { 1: new Map(), "-1": new Map() };
  function route({ from, to }) {
    const [a, b] = [place.get(from), place.get(to)];
    const [top, end, gap] = [a.y + HEIGHT, b.y - 2, (ROW - HEIGHT) / 2];
    if (b.y - a.y === ROW) return `M${a.x} ${top}C${a.x} ${top + gap} ${b.x} ${top + gap / 2} ${b.x} ${end - 8}V${end}`;
    const side = b.y > a.y ? 1 : -1;
    if (!lanes[side].has(to)) lanes[side].set(to, side * (half + lanes[side].size * LANE));
    const [lane, out, into] = [lanes[side].get(to), a.x + side * 56, b.x + side * 56];
    const [low, high, r] = [top + gap - 9, end - gap + 5, 8];
    return (
      `M${out} ${top}V${low - r}q0 ${r} ${side * r} ${r}H${lane - side * r}q${side * r} 0 ${side * r} ${side * r}` +
      `V${high - side * r}q0 ${side * r} ${-side * r} ${side * r}H${into + side * r}q${-side * r} 0 ${-side * r} ${r}V${end}`
    );
  }

  const guarded = new Set(flow.edges.filter(({ guard }) => guard && guard !== "on failure").map(({ from }) => from));
  const unguarded = (from) => (guarded.has(from) ? "otherwise" : "always");
  const taken = ({ from, to }) => path.some((id, at) => id === from && path[at + 1] === to);
  const edges = flow.edges
    .toSorted((a, b) => taken(a) - taken(b))
    .map((edge) => {
      const style = `edge${taken(edge) ? " taken" : ""}${edge.guard === "on failure" ? " dashed" : ""}`;
      const line = route(edge);
      const [x, y] = [place.get(edge.to).x, place.get(edge.to).y - 2];
      const shift = y + 2 - place.get(edge.from).y === ROW ? 0 : y > place.get(edge.from).y ? 56 : -56;
      const head = svg("path", { class: "head", d: `M${x + shift - 4} ${y - 6}l4 6 4-6` });
      return svg(
        "g",
        { class: style },
        svg("title", {}, edge.guard || unguarded(edge.from)),
        svg("path", { d: line }),
        head,
      );
    });
  const nodes = flow.stages.map(({ id, goal, ending, review }) => {
    const { x, y } = place.get(id);
    const visits = path.filter((each) => each === id).length;
    const detail = [
      ending && ending !== id.toLowerCase() && `ends as ${ending}`,
      review && "human review",
      visits > 1 && `${visits} visits`,
    ]
      .filter(Boolean)
      .join(", ");
    return svg(
      "g",
      { class: id === path.at(-1) ? `current ${tone}` : visits ? "visited" : null },
      svg("title", {}, `${id}: ${goal}`),
      svg("rect", { x: x - WIDTH / 2, y, width: WIDTH, height: HEIGHT, rx: ending ? HEIGHT / 2 : 9 }),
      svg("text", { class: "name", x, y: y + (detail ? 16 : HEIGHT / 2) }, cut(id, 20)),
      detail && svg("text", { class: "detail", x, y: y + 32 }, detail),
    );
  });

  const reach = half + Math.max(lanes[1].size, lanes[-1].size) * LANE;
  const [width, height] = [2 * reach, rows.size * ROW];
  const label = `The workflow of ${flow.pack}.${path.length ? ` The run's path: ${path.join(", ")}.` : ""}`;
  const picture = svg(
    "svg",
    {
      viewBox: `${-reach} ${(HEIGHT - ROW) / 2} ${width} ${height}`,
      width,
      class: half > COLUMN * 1.5 ? null : "fitted",
      role: "img",
      "aria-label": label,
    },
    edges,
    nodes,
  );
  const row = ({ from, to, guard }) =>
    h("tr", {}, h("td", {}, from), h("td", {}, to), h("td", {}, guard ? h("code", {}, guard) : unguarded(from)));
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      ["From", "To", "When"].map((name) => h("th", {}, name)),
    ),
  );
  return h(
    "div.stack",
    {},
    h("div.graph.scroll", {}, picture),
    fold(
      ".work",
      "Transitions and their guards",
      h("div.scroll", {}, h("table", {}, head, h("tbody", {}, flow.edges.map(row)))),
    ),
  );
}
