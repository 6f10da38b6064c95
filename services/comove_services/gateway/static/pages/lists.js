// The pages that only list: alerts, open pairs, and the pipeline's monitors and progress.
import { card, heading } from "../shared/cards.js";
import { badge, replace, row } from "../shared/dom.js";
import { compared, several } from "../shared/format.js";
import { periodIn } from "../app/addresses.js";
import { get } from "../app/api.js";
import { periodText } from "../app/clock.js";
import { pipeline } from "../app/pipeline.js";
import { alertList, digestList } from "../panels/alerts.js";
import { PERIOD, filters } from "../panels/form.js";
import { networkPanel, pairList } from "../panels/pairs.js";
import { panel } from "../panels/panel.js";

const KINDS = { "": "All", pair: "Pairs", "pair.formed": "Pairs formed", "pair.broken": "Pairs broken", spread: "Spreads", drift: "Drifts", discord: "Discords", entropy: "Entropy" };
const WORDS = { name: "q", label: "Names with", placeholder: "any words" };

export function alertsPage(query) {
  const { to } = periodIn(query);
  return [
    heading("Alerts"),
    filters("alerts", query, [{ name: "type", label: "Kind", choices: KINDS }, WORDS, ...PERIOD]),
    alertList({ type: query.type, q: query.q, ...periodIn(query) }, { title: "Every alert", note: "newest first", size: 50 }),
    digestList({ to }, { size: 50 }),
  ];
}

export function pairsPage(query) {
  const whenEmpty = query.q ? "No open pair matches." : "No pair is open.";
  return [
    heading("Pairs"),
    filters("pairs", query, [WORDS]),
    pairList({ q: query.q }, { size: 25, whenEmpty }),
    pipeline.settings.correlation.map(({ name }) => networkPanel(name, 40)),
  ];
}

function monitorRow(kind, { name, streams, window, transform, threshold }) {
  const how = window ? ` · ${compared(typeof transform === "string" ? [transform] : Object.values(transform))} over ${several(window, "step")} · threshold ${threshold}` : "";
  return row({ label: badge(kind, kind), what: name, detail: (String(streams) === "*" ? "all streams" : streams.join(", ")) + how });
}

export function pipelinePage() {
  const { settings, feed } = pipeline;
  const monitors = ["correlation", "discord", "entropy"].flatMap((kind) => settings[kind].map((monitor) => monitorRow(kind, monitor)));
  const draw = (lines, { body }) => replace(body, lines.map((what) => row({ what })));
  return [
    heading("Pipeline", Number.isFinite(feed?.oldest) && `Steps are kept from ${periodText(feed.oldest, feed.newest)}.`),
    card({ title: "Monitors" }, monitors),
    panel({ title: "Progress", note: "as comove status gives it", load: () => get("progress"), draw }),
  ];
}
