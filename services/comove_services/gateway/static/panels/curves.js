// The curves that the pipeline publishes: entropy, with the clusters behind any point, and the watch list.
import { element, link, replace, showMessage } from "../shared/dom.js";
import { count, several } from "../shared/format.js";
import { entropyLane } from "../shared/lanes.js";
import { nameList } from "../shared/names.js";
import { BLUE, COLORS, ORANGE, showLanes } from "../shared/plot.js";
import { address, streamLink } from "../app/addresses.js";
import { get, inWords, isFinal } from "../app/api.js";
import { clock, localTime } from "../app/clock.js";
import { hasReached, monitorNamed, stepsAfter } from "../app/pipeline.js";
import { once, panel } from "./panel.js";
import { markAt, offerChanges, within } from "./values.js";

const CLUSTERS_SHOWN = 30;
const lineOf = (points, key, color) => ({ x: points.map((point) => localTime(point.ts)), y: points.map((point) => point[key]), color });
const colorAt = (at) => COLORS[at % COLORS.length];

export function entropyPanel() {
  function draw([curves, alerts], made) {
    const lines = Object.values(curves).map((points, at) => lineOf(points, "entropy", colorAt(at)));
    if (!lines.length) return showMessage(made.body, "No entropy monitor has a full window yet.");
    const legend = Object.keys(curves).map((name, at) => ({ name, color: colorAt(at) }));
    const marks = within(alerts.map((alert) => markAt(alert.ts)), lines[0].x);
    showLanes(made.body, { lanes: [entropyLane(lines)], legend, marks, laneHeight: 260, onZoom: offerChanges(made) });
  }
  const load = () => Promise.all([get("entropy"), get("alerts", { type: "entropy" })]);
  return panel({ title: "Structural entropy", note: "falls when streams lock together", load, draw });
}

export function watchPanel() {
  function draw(pairs, made) {
    made.hidden = !pairs.length;
    if (made.hidden) return;
    const lanes = [{ lines: pairs.map((points, at) => lineOf(points, "correlation", colorAt(at))), range: [-1.05, 1.05] }];
    const legend = pairs.map(([{ monitor, a, b }], at) => ({ name: link(address("pair", { a, b, monitor }), `${a} ~ ${b}`), color: colorAt(at) }));
    showLanes(made.body, { lanes, legend, laneHeight: 190, onZoom: offerChanges(made) });
  }
  const load = () => get("watch", { limit: COLORS.length });
  return Object.assign(panel({ title: "Watch list", note: "rolling r", wide: true, load, draw }), { hidden: true });
}

function showClusters({ body, note }, { ts, streams, clusters }, period) {
  const members = clusters.reduce((sum, names) => sum + names.length, 0);
  note.textContent = `at ${clock(ts)}: ${count(members)} of ${several(streams, "stream")} in ${several(clusters.length, "cluster")}`;
  if (!clusters.length) return showMessage(body, "No two streams were linked.");
  const chips = (names) => nameList(names, (name) => streamLink(name, period));
  const rest = clusters.slice(CLUSTERS_SHOWN);
  replace(
    body,
    clusters.slice(0, CLUSTERS_SHOWN).map((names) => [element("h3", several(names.length, "stream")), chips(names)]),
    rest.length > 0 && [element("h3", `In ${several(rest.length, "smaller cluster")}`), chips(rest.flat())],
  );
}

// An alert comes as a change begins, so the clusters shown are those at its height, or at any point that is clicked.
export function entropyAlertPanels(alert) {
  const window = monitorNamed("entropy", alert.monitor)?.window ?? 60, direction = alert.type === "entropy.fall" ? -1 : 1;
  let moment = alert.ts, isPicked = false, period = {};

  function drawClusters(found, made) {
    if (found.clusters) return showClusters(made, found, period);
    made.note.textContent = `as the alert names them. ${found.reason}`;
    replace(made.body, alert.clusters.map(({ size, streams }) => [element("h3", `${several(size, "stream")}, such as`), nameList(streams, (name) => streamLink(name))]));
  }
  const loadClusters = () => get("clusters", { monitor: alert.monitor, at: moment }).catch((error) => (isFinal(error) ? { reason: inWords(error) } : Promise.reject(error)));
  const clusters = panel({ title: "Clusters", wide: true, load: loadClusters, draw: drawClusters, isSettled: once });

  function showMoment(time) {
    if (time !== moment) (moment = time), clusters.reload();
  }

  function drawCurve(points, made) {
    if (!points.length) return showMessage(made.body, "The curve of that time is no longer kept.");
    period = { from: points[0].ts, to: points.at(-1).ts };
    const later = points.filter((point) => point.ts >= alert.ts && point.entropy !== null);
    const height = later.reduce((best, point) => (direction * (point.entropy - best.entropy) > 0 ? point : best), later[0]);
    if (height && !isPicked) showMoment(height.ts);
    const lines = [lineOf(points, "entropy", BLUE), { ...lineOf(points.filter((point) => point.ts === moment), "entropy", ORANGE), dots: true }];
    const onPick = (at, line) => {
      if (line) return;
      isPicked = true;
      showMoment(points[at].ts);
      drawCurve(points, made);
    };
    showLanes(made.body, { lanes: [entropyLane(lines, [alert.low, alert.high])], marks: [markAt(alert.ts, "alert")], laneHeight: 200, onPick, onZoom: offerChanges(made) });
  }
  const span = { from: stepsAfter(alert.ts, -6 * window), to: stepsAfter(alert.ts, 3 * window) };
  const curve = panel({
    title: "Structural entropy", note: "dashed: its usual range. Click a point for its clusters.", wide: true,
    load: async () => (await get("entropy", span))[alert.monitor] ?? [], draw: drawCurve, isSettled: () => hasReached(stepsAfter(span.to, window)),
  });
  return [curve, clusters];
}
