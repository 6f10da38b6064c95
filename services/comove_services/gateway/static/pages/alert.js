// An alert at its own moment, with what came before and after.
import { heading } from "../shared/cards.js";
import { element } from "../shared/dom.js";
import { amount, duration } from "../shared/format.js";
import { shapeChart } from "../shared/lanes.js";
import { showLanes } from "../shared/plot.js";
import { streamLink } from "../app/addresses.js";
import { get } from "../app/api.js";
import { clock } from "../app/clock.js";
import { hasReached, monitorNamed, pipeline, stepsAfter } from "../app/pipeline.js";
import { alertList, figureOf, subjectOf, typeBadge } from "../panels/alerts.js";
import { changeList, similarList } from "../panels/changes.js";
import { entropyAlertPanels } from "../panels/curves.js";
import { pairPanel } from "../panels/pair-chart.js";
import { clusterPanel } from "../panels/pairs.js";
import { once, panel } from "../panels/panel.js";
import { markAt, markOver, valuesPanel } from "../panels/values.js";

const USUAL_WINDOW = 100, FEWEST_COMPARED = 20;

async function pairPanels(alert) {
  const { a, b, ts, type } = alert, monitor = monitorNamed("correlation", alert.monitor), window = monitor?.window ?? USUAL_WINDOW;
  // A pair that broke has the lag of whatever is best now, which is chance.
  const [formed] = type === "pair.broken" ? await get("alerts", { type: "pair.formed", monitor: alert.monitor, stream: [a, b], to: ts, limit: 1 }) : [];
  const lag = (formed ?? alert).lag ?? 0, marks = [markAt(ts, type.replace(".", " "))];
  const isSettled = () => hasReached(stepsAfter(ts, 2 * window));
  return [
    pairPanel({ a, b, monitor, lag, alert, marks, span: { to: ts, before: 2 * window, after: window } }, { isSettled }),
    alertList({ stream: [a, b] }, { title: "This pair's alerts" }),
    clusterPanel(a),
  ];
}

// An alert comes as soon as a shape turns odd, so the rest of the shape follows it.
function discordPanels({ stream, kind, ts, start, neighbor, values, neighbor_values: match }) {
  const length = Math.max(FEWEST_COMPARED, values.length), after = Math.max(60, 2 * length);
  const period = { from: Math.min(start, stepsAfter(ts, -FEWEST_COMPARED / 2)), to: stepsAfter(ts, length) };
  const marks = () => [markOver(start, ts), markAt(ts, "alert")], isSettled = () => hasReached(stepsAfter(ts, 2 * after));
  const draw = (_, { body }) => showLanes(body, shapeChart(values, match, kind !== "shape"));
  return [
    valuesPanel(stream, { from: start, to: ts, before: 2 * after, after }, marks, { note: streamLink(stream, period), isSettled }),
    values.length > 1 && panel({ title: "When the alert came", note: `its nearest match is from ${clock(neighbor)}`, load: async () => null, draw, isSettled: once }),
    alertList({ stream }, { title: "This stream's alerts", size: 5, wide: values.length === 1 }),
    similarList(stream, period),
    changeList(period),
  ];
}

function remarks(alert) {
  if (alert.since !== undefined && !alert.clusters) return ` · was open for ${duration(alert.ts - alert.since)}`;
  return "hedge_ratio" in alert ? ` · hedge ratio ${amount(alert.hedge_ratio)}` : "";
}

export async function alertPage(_, id) {
  const alert = await get("alert", { id });
  const facts = `${clock(alert.ts)} ${pipeline.settings.zone} · ${figureOf(alert)}${remarks(alert)} · monitor ${alert.monitor}`;
  const panels = alert.type === "discord" ? discordPanels : alert.clusters ? entropyAlertPanels : pairPanels;
  return [heading(subjectOf(alert), typeBadge(alert.type), element("span", facts)), await panels(alert)];
}
