// The cards with charts over time: pairs, entropy and discords.
import { card } from "shared/cards.js";
import { badge, element, replace } from "shared/dom.js";
import { count, several, signed } from "shared/format.js";
import { entropyLane, pairLanes, pairLegend, shapeChart } from "shared/lanes.js";
import { BLUE, GREY, ORANGE, showLanes } from "shared/plot.js";
import { chooser } from "./chooser.js";
import { nameOf, namesOf, report } from "./data.js";

const emptyCard = (look, reason) => card(look, element("p.empty", reason));

export function pairsCard() {
  const look = { title: "Strongest pairs" };
  if (!report.pairs.length) return emptyCard(look, "No two series could be compared.");
  const cells = ([a, b, r, overlap]) => ({ what: `${nameOf(a)} ~ ${nameOf(b)}`, figure: `r ${signed(r)} over ${several(overlap, "step")}` });
  const show = ([a, b], target) => showLanes(target, {
    lanes: pairLanes([report.drawn[a], report.drawn[b]], [report.transform]), legend: pairLegend([a, b].map(nameOf)), laneHeight: 110,
  });
  return card(look, chooser(report.pairs, cells, show, { size: 6 }));
}

export function entropyCard() {
  const { reason, window, threshold, series, times, entropy, alerts } = report.entropy, look = { title: "Structural entropy", wide: true };
  if (reason) return emptyCard(look, reason);
  const chart = element("div"), counts = new Set(series);
  const marks = { x: alerts.map((alert) => alert.time), y: alerts.map((alert) => alert.entropy), color: ORANGE, dots: true };
  const lanes = [entropyLane([{ x: times, y: entropy, color: BLUE }, marks])];
  if (counts.size > 1) lanes.push({ title: "Series taking part; fewer lower it too", lines: [{ x: times, y: series, color: GREY }] });
  queueMicrotask(() => showLanes(chart, { lanes, laneHeight: counts.size > 1 ? 120 : 190 }));
  const cells = ({ time, direction, entropy: bits, low, high }) => ({
    label: badge(direction, "entropy"), what: `${bits.toFixed(2)} bits, usually ${low.toFixed(2)} to ${high.toFixed(2)}`, when: time,
  });
  const show = ({ direction, clusters }, target) => replace(target, clusters.map((members) => [
    element("h3", `${several(members.length, "series", "series")} had ${direction === "fall" ? "joined" : "split"} by then`), namesOf(members),
  ]));
  const note = `falls when series lock together: ${count(Math.max(...counts))} series${counts.size > 1 ? " at most" : ""}, in windows of ${several(window, "step")}, linked at |r| ≥ ${threshold}`;
  return card({ ...look, note }, [chart, chooser(alerts, cells, show, { opens: false })]);
}

export function discordsCard() {
  const { reason, length, rows } = report.discords, look = { title: "Most unusual shapes", wide: report.names.length === 1 };
  if (reason) return emptyCard(look, reason);
  const cells = ({ series, distance, times: [start, match] }) => ({ what: nameOf(series), detail: `from ${start}; its nearest match is from ${match}`, figure: `distance ${distance.toFixed(2)}` });
  const show = ({ values, match }, target) => showLanes(target, shapeChart(values, match));
  return card({ ...look, note: `of ${several(length, "step")}` }, chooser(rows, cells, show, { size: 5 }));
}
