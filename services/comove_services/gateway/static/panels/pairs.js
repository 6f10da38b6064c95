// The open pairs, and the clusters that they make.
import { element, muted, replace, row, shape, showMessage } from "../shared/dom.js";
import { count, several, signed } from "../shared/format.js";
import { nameList } from "../shared/names.js";
import { address, streamAddress, streamLink } from "../app/addresses.js";
import { get } from "../app/api.js";
import { clock } from "../app/clock.js";
import { list } from "./list.js";
import { panel } from "./panel.js";

function pairRow({ monitor, a, b, correlation, lag, ts }) {
  const detail = `r ${signed(correlation)} on forming${lag ? `, lag ${lag}` : ""} · ${monitor}`;
  return row({ href: address("pair", { a, b, monitor }), what: `${a} ~ ${b}`, detail, when: `since ${clock(ts)}` });
}

export function pairList(query, look) {
  async function read(limit, earlier) {
    const { total, pairs } = await get("pairs", { ...query, limit, offset: earlier.length });
    return { items: pairs, note: total > 1 ? `${count(total)}, strongest first` : "" };
  }
  return list({ title: "Open pairs", whenEmpty: "No pair is open.", read, rowOf: pairRow, ...look });
}

function ring({ size, streams, edges }) {
  const places = streams.map((_, at) => (2 * Math.PI * at) / streams.length).map((angle) => [44 * Math.sin(angle), -44 * Math.cos(angle)]);
  const few = streams.length <= 12;
  const lines = edges.map(([a, b, r]) => shape("line", {
    x1: places[a][0], y1: places[a][1], x2: places[b][0], y2: places[b][1], class: r < 0 ? "opposed" : "", "stroke-width": few ? 1.3 : 0.3,
  }));
  const dots = streams.map((name, at) => (
    shape("a", { href: streamAddress(name), tabindex: -1 }, shape("circle", { cx: places[at][0], cy: places[at][1], r: few ? 3.5 : 2 }, shape("title", {}, name)))));
  const caption = element("figcaption", [streamLink(streams[0]), muted(`and ${several(size - 1, "other")}`)]);
  return element("figure", [shape("svg", { viewBox: "-50 -50 100 100", "aria-hidden": true }, lines, dots), caption]);
}

export function networkPanel(monitor, most) {
  function draw({ total, clusters }, { body, note }) {
    const drawn = clusters.slice(0, most);
    note.textContent = total ? `${total > drawn.length ? `the largest ${drawn.length} of ` : ""}${count(total)}; orange links are opposed` : "";
    if (!total) return showMessage(body, "No pair is open.");
    replace(body, element("div.rings", drawn.map(ring)));
  }
  return panel({ title: `Clusters of ${monitor}`, load: () => get("network", { monitor }), draw, holds: true });
}

export function clusterPanel(stream) {
  function draw(clusters, { body }) {
    if (!clusters.length) return showMessage(body, "It has no open pair.");
    replace(body, clusters.map(({ monitor, streams }) => [
      element("h3", `${several(streams.length, "stream")} in ${monitor}`), nameList(streams, (name) => streamLink(name)),
    ]));
  }
  return panel({ title: "Cluster", note: `all that open pairs link to ${stream}`, load: () => get("cluster", { stream }), draw, holds: true });
}
