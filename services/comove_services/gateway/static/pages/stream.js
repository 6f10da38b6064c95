// One stream: its values, incidents, alerts, pairs and cluster.
import { heading } from "../shared/cards.js";
import { link } from "../shared/dom.js";
import { duration } from "../shared/format.js";
import { address, periodIn, streamAddress } from "../app/addresses.js";
import { get } from "../app/api.js";
import { periodText } from "../app/clock.js";
import { hasReached, pipeline, stepsAfter } from "../app/pipeline.js";
import { alertList } from "../panels/alerts.js";
import { incidentList } from "../panels/incidents.js";
import { clusterPanel, pairList } from "../panels/pairs.js";
import { markAt, valuesPanel } from "../panels/values.js";

const LENGTHS = [120, 600, 3600], USUAL_LENGTH = 600, MOST_MARKS = 20;

export async function streamPage(query) {
  const stream = query.name ?? "", period = periodIn(query), { from, to } = period, before = Number(query.steps) || USUAL_LENGTH;
  const alerts = await get("alerts", { stream, ...period, limit: MOST_MARKS });
  const lengths = LENGTHS.map((steps) => link(streamAddress(stream, { steps }), `last ${duration(steps * pipeline.settings.step)}`));
  const newest = pipeline.feed?.newest, shown = from === undefined && Number.isFinite(newest) ? { from: stepsAfter(newest, -LENGTHS[0]), to: newest } : period;
  const look = {
    note: [from !== undefined && to !== undefined && periodText(from, to), alerts.length > 0 && "dotted: its alerts"].filter(Boolean).join(" · "),
    aside: link(address("changes", { ...shown, stream }), "What moved with it?"),
    isSettled: () => hasReached(to ?? Infinity),
  };
  return [
    heading(stream, lengths),
    valuesPanel(stream, from === undefined ? { to, before } : period, () => alerts.map((alert) => markAt(alert.ts)), look),
    alertList({ stream }, { size: 8 }),
    pairList({ stream }, { size: 8, whenEmpty: "It has no open pair." }),
    incidentList({ stream }, { whenEmpty: "No incident names it." }),
    clusterPanel(stream),
  ];
}
