// The streams that changed most in a period, and those that moved with one of them.
import { badge, row, shape } from "../shared/dom.js";
import { amount, compared, count, several, signed } from "../shared/format.js";
import { address } from "../app/addresses.js";
import { get } from "../app/api.js";
import { list } from "./list.js";
import { once } from "./panel.js";

const PICTURED = 12, SIZE = 8;

// Steps to show around a period.
export function surroundings(steps) {
  return { before: Math.max(120, 2 * steps), after: Math.max(30, Math.ceil(steps / 2)) };
}

function sparkline({ ts, steps, values }, { from, to = Infinity }) {
  const present = values.filter((value) => value !== null), low = Math.min(...present), range = Math.max(...present) - low || 1;
  const path = values.map((value, at) => (value === null ? "" : `${(values[at - 1] ?? null) === null ? "M" : "L"}${steps[at]} ${95 - (90 * (value - low)) / range}`));
  const inside = steps.filter((_, at) => from <= ts[at] && ts[at] <= to), band = { x: inside[0] ?? 0, width: Math.max(1, inside.at(-1) - inside[0] || 0), height: 100 };
  const frame = { class: "sparkline", viewBox: `0 0 ${steps.at(-1) || 1} 100`, preserveAspectRatio: "none", "aria-hidden": true };
  return shape("svg", frame, shape("rect", band), shape("path", { d: path.join("") }));
}

async function withPictures(items, period, length) {
  const pictured = items.slice(0, PICTURED);
  if (!pictured.length) return [];
  const { ts, steps, series } = await get("values", { stream: pictured.map((item) => item.stream), ...period, ...surroundings(length) });
  return items.map((item, at) => ({ ...item, picture: series[at] && { ts, steps, values: series[at].values } }));
}

function changeRow({ stream, score, kind, before, during, picture }, period, q) {
  const detail = `score ${score.toFixed(1)} · ${amount(before)} → ${amount(during)}`;
  const label = score > 1 ? badge(kind, "warning") : badge("as usual");
  return row({ href: address("changes", { ...period, q, stream }), label, what: stream, detail, picture: picture && sparkline(picture, period) });
}

export function changeList(period, q, look) {
  async function read(limit, earlier) {
    const { steps, baseline, compared: streams, changes } = await get("changes", { ...period, q, limit: earlier.length + limit });
    const note = `of ${several(streams, "stream")}, over ${several(steps, "step")}, against the ${count(baseline)} before`;
    return { items: await withPictures(changes.slice(earlier.length), period, steps), note };
  }
  const rowOf = (change) => changeRow(change, period, q);
  return list({ title: "Changed most", whenEmpty: "No stream has enough earlier values.", size: SIZE, read, rowOf, isSettled: once, ...look });
}

export function similarList(stream, period, q, look) {
  async function read(limit, earlier) {
    const { steps, transform, similar } = await get("similar", { stream, ...period, q, limit: earlier.length + limit });
    return { items: await withPictures(similar.slice(earlier.length), period, steps), note: `${stream}, by r of ${compared([transform])} over ${several(steps, "step")}` };
  }
  const rowOf = ({ stream: other, correlation, picture }) => row({
    href: address("pair", { a: stream, b: other, ...period }), what: other, detail: `r ${signed(correlation)}`, picture: picture && sparkline(picture, period),
  });
  return list({ title: "Moved with it", whenEmpty: "No other stream moved then.", size: SIZE, read, rowOf, isSettled: once, ...look });
}
