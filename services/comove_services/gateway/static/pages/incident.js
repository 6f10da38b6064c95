import { heading } from "../shared/cards.js";
import { badge, element, link, replace, row } from "../shared/dom.js";
import { address } from "../app/addresses.js";
import { get } from "../app/api.js";
import { clock } from "../app/clock.js";
import { hasReached, pipeline, stepsAfter } from "../app/pipeline.js";
import { alertList } from "../panels/alerts.js";
import { changeList } from "../panels/changes.js";
import { entropyAlertPanels } from "../panels/curves.js";
import { extentText, isResolved, stateBadge } from "../panels/incidents.js";
import { panel } from "../panels/panel.js";
import { markAt, markOver, multiplesPanel } from "../panels/values.js";

// In steps: what is shown around it, how long its evidence may have been building up, and how much of it is drawn.
const AROUND = 120, LEAD = 10, LONGEST = 2000;

function headingOf(updates) {
  const latest = updates.at(-1), labels = Object.entries(latest.labels).filter(([, value]) => value !== "*").map(([key, value]) => badge(`${key}=${value}`));
  const { summary } = updates.findLast((update) => !isResolved(update)) ?? latest;
  return heading(summary, stateBadge(latest), element("span", `Began ${clock(latest.started)} ${pipeline.settings.zone} · ${extentText(latest)}`), labels);
}

export async function incidentPage(_, id) {
  let updates = await get("incident", { id });
  const { started, monitors, streams, labels } = updates.at(-1);
  const end = () => Math.min(isResolved(updates.at(-1)) ? updates.at(-1).ts : Infinity, stepsAfter(started, LONGEST));
  const windows = [...pipeline.settings.correlation, ...pipeline.settings.entropy].filter(({ name }) => monitors.includes(name));
  const before = Math.max(AROUND, ...windows.map(({ window }) => 2 * window));
  const period = { from: stepsAfter(started, -LEAD), to: Math.max(started, Math.min(end(), pipeline.feed?.newest ?? Infinity)) };
  const [shift] = updates.at(-1).causes.includes("entropy") ? await get("alerts", { type: "entropy", from: started, to: updates.find(({ causes }) => causes.includes("entropy")).ts, limit: 1 }) : [];

  const top = headingOf(updates);
  function drawCourse(found, { body }) {
    updates = found;
    top.replaceChildren(...headingOf(updates).children);
    replace(body, updates.map((update) => row({ label: stateBadge(update), what: update.summary, when: clock(update.ts) })));
  }
  const involved = () => ({
    streams: updates.at(-1).streams, span: { from: started, to: end(), before, after: AROUND / 2 }, marks: [markOver(started, end()), markAt(started)],
  });
  const q = "streams" in labels ? "" : Object.values(labels).join(" ").replace(/[^\s~]+/g, '"$&"');
  return [
    top,
    streams.length > 0 && multiplesPanel(involved, { title: "Streams most involved", note: "shaded: the incident", isSettled: () => hasReached(stepsAfter(end(), AROUND)) }),
    shift ? entropyAlertPanels(shift) : [],
    changeList(period, q, { aside: link(address("changes", { ...period, q }), "Look further") }),
    alertList({ q, from: period.from, to: end() }, { title: "Alerts meanwhile", size: 8 }),
    panel({ title: "How it went", wide: true, load: () => get("incident", { id }), draw: drawCourse, isSettled: () => isResolved(updates.at(-1)) }),
  ];
}
