import { card } from "shared/cards.js";
import { element } from "shared/dom.js";
import { count, signed } from "shared/format.js";
import { ORANGE, plain, plot } from "shared/plot.js";
import { nameOf, report } from "./data.js";

const LABELLED = 40, NUMBERED = 12, NAMED = 3, LONGEST_TICK = 18, COLUMN_WIDTH = 20;

// What tells long names apart: neither the start nor the end that they all share, and then their two ends.
function shortened(names) {
  if (names.every((name) => name.length <= LONGEST_TICK)) return names;
  const shared = (lists) => lists[0].findIndex((part, at) => lists.some((parts) => parts[at] !== part));
  const words = names.map((name) => name.split(/(?<=[^\p{L}\p{N}])/u));
  const [start, end] = [shared(words), shared(words.map((parts) => parts.toReversed()))].map((length) => Math.max(0, length));
  return words.map((parts) => {
    const text = parts.slice(start, parts.length - end).join("") || parts.join(""), half = LONGEST_TICK / 2;
    return text.length > LONGEST_TICK ? `${text.slice(0, half - 1)}…${text.slice(-half)}` : `${start ? "…" : ""}${text}${end ? "…" : ""}`;
  });
}

function draw(target) {
  const { groups, correlogram } = report;
  const labels = groups.map((group) => plain(group.slice(0, NAMED).map(nameOf).join(", ") + (group.length > NAMED ? ` and ${count(group.length - NAMED)} more` : "")));
  const ticks = { tickvals: [...groups.keys()], ticktext: shortened(groups.map(([first]) => nameOf(first))).map(plain), showgrid: false, zeroline: false, automargin: true };
  const axis = groups.length <= LABELLED ? ticks : { visible: false };
  const trace = {
    type: "heatmap", z: correlogram, zmin: -1, zmax: 1, colorscale: [[0, ORANGE], [0.5, "#fff"], [1, "#1e40af"]],
    colorbar: { thickness: 12, outlinewidth: 0 }, hoverinfo: "text", ...(groups.length <= NUMBERED && { texttemplate: "%{z:.2f}" }),
    text: correlogram.map((row, a) => row.map((r, b) => `${labels[a]}<br>${labels[b]}<br>${r === null ? "too few shared steps" : `r ${signed(r)}`}`)),
  };
  const layout = { height: Math.min(580, target.clientWidth), margin: { l: 4, r: 4, t: 4, b: 4 }, xaxis: { ...axis, visible: axis.visible ?? target.clientWidth > COLUMN_WIDTH * groups.length }, yaxis: { ...axis, autorange: "reversed" } };
  plot(target, [trace], layout);
}

export function correlogramCard() {
  if (!report.groups.length) return card({ title: "Correlations" }, element("p.empty", "Every series sat out."));
  const size = report.groups[0].length, target = element("div");
  queueMicrotask(() => draw(target));
  return card({ title: "Correlations", note: `like next to like${size > 1 ? `; a cell is the mean r between groups of about ${size}` : ""}` }, target);
}
