// Two streams together: their values, what a monitor correlates, and their rolling r or their spread.
import { showMessage } from "../shared/dom.js";
import { several } from "../shared/format.js";
import { pairLanes, pairLegend } from "../shared/lanes.js";
import { INK, showLanes } from "../shared/plot.js";
import { streamLink } from "../app/addresses.js";
import { get } from "../app/api.js";
import { localTime } from "../app/clock.js";
import { stepsAfter } from "../app/pipeline.js";
import { panel } from "./panel.js";
import { hasValues, offerChanges, within } from "./values.js";

function correlationLane({ ts, r }, { window, threshold, release, remove }, usual) {
  const sign = r.reduce((sum, each) => sum + each, 0) < 0 ? -1 : 1;
  const title = `r over ${several(window, "step")}${remove?.length ? `, without ${[remove].flat().join(" and ")}` : ""}`;
  const levels = usual === undefined ? [sign * threshold, sign * release] : [usual];
  return { title: `${title}; dashed: ${usual === undefined ? "forms, breaks" : "usual"}`, lines: [{ x: ts.map(localTime), y: r, color: INK }], levels };
}

function spreadLane([a, b], { hedge_ratio: ratio, mean, deviation, log }, monitor, [transform]) {
  const key = transform === "rate" ? "transformed" : "values", level = log ? Math.log : Number;
  const z = a[key].map((value, at) => (value === null || b[key][at] === null ? null : (level(value) - ratio * level(b[key][at]) - mean) / deviation));
  const entry = monitor?.spread?.entry;
  return { title: "Spread, in deviations; dashed: diverges", lines: [{ x: a.times, y: z, color: INK }], levels: entry ? [entry, -entry] : [] };
}

// The follower's moves are drawn where the leader made them.
function alignFollower(series, { ts, steps }, lag) {
  const timeOf = new Map(steps.map((step, at) => [step, ts[at]])), size = Math.abs(lag);
  series[Number(lag > 0)].shiftedTimes = steps.map((step, at) => localTime(timeOf.get(step - size) ?? stepsAfter(ts[at], -size)));
}

const lagText = (a, b, lag) => lag && `${lag > 0 ? b : a} follows ${lag > 0 ? a : b} by ${several(Math.abs(lag), "step")}`;

// `monitor` is undefined if it has been retired. A spread or drift `alert` adds its own measure.
export function pairPanel({ a, b, monitor, lag = 0, span, marks = [], alert = {} }, look) {
  const shift = monitor ? lag : 0;
  function draw(found, made) {
    if (!found.series.some(hasValues)) return showMessage(made.body, "Neither stream has a value in that time.");
    const times = found.ts.map(localTime), series = found.series.map((one) => ({ ...one, times }));
    const transforms = found.transforms ?? ["none"];
    if (shift) alignFollower(series, found, shift);
    const lanes = pairLanes(series, transforms, shift ? `, the follower's ${several(Math.abs(shift), "step")} earlier` : "");
    if ("hedge_ratio" in alert) lanes.push(spreadLane(series, alert, monitor, transforms));
    else if (found.correlation?.ts.length) lanes.push(correlationLane(found.correlation, monitor, alert.usual));
    const legend = pairLegend([a, b].map((name) => streamLink(name, { from: found.ts[0], to: found.ts.at(-1) })));
    showLanes(made.body, { lanes, legend, marks: within(marks, times), laneHeight: 130, onZoom: offerChanges(made, a) });
  }
  const load = () => get("values", { stream: [a, b], monitor: monitor?.name, lag: shift, ...span });
  return panel({ title: "The two streams", note: lagText(a, b, lag) || "", wide: true, load, draw, ...look });
}
