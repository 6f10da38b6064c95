// Any two streams, now or over a period.
import { heading } from "../shared/cards.js";
import { periodIn } from "../app/addresses.js";
import { get } from "../app/api.js";
import { periodText } from "../app/clock.js";
import { hasReached, monitorNamed, pipeline, stepsAfter } from "../app/pipeline.js";
import { alertList } from "../panels/alerts.js";
import { pairPanel } from "../panels/pair-chart.js";
import { clusterPanel, pairList } from "../panels/pairs.js";
import { markOver } from "../panels/values.js";

const USUAL_WINDOW = 100;

export async function pairPage(query) {
  const stream = [query.a ?? "", query.b ?? ""], { from, to } = periodIn(query);
  const [formed] = await get("alerts", { type: "pair.formed", monitor: query.monitor, stream, limit: 1 });
  const [open] = (await get("pairs", { stream })).pairs.filter(({ monitor }) => monitor === (query.monitor ?? monitor));
  const known = open ?? formed, [a, b] = known ? [known.a, known.b] : stream;
  const monitor = monitorNamed("correlation", query.monitor ?? known?.monitor ?? pipeline.settings.correlation[0]?.name);
  const window = monitor?.window ?? USUAL_WINDOW, isPeriod = from !== undefined && to !== undefined;
  const span = { from, to, before: (isPeriod ? 1 : 3) * window, after: window };
  const look = { isSettled: () => isPeriod && hasReached(stepsAfter(to, 2 * window)) };
  return [
    heading(`${a} ~ ${b}`, isPeriod ? `Shaded: ${periodText(from, to)}` : "The latest steps"),
    pairPanel({ a, b, monitor, lag: known?.lag, span, marks: isPeriod ? [markOver(from, to)] : [] }, look),
    alertList({ stream }, { title: "This pair's alerts" }),
    pairList({ stream }, { whenEmpty: "They are not a pair now." }),
    clusterPanel(a),
  ];
}
