// Charts of streams' stored values.
import { element, link, replace, showMessage } from "../shared/dom.js";
import { nameList } from "../shared/names.js";
import { BLUE, showLanes } from "../shared/plot.js";
import { address, streamLink } from "../app/addresses.js";
import { get } from "../app/api.js";
import { fromLocalTime, localTime } from "../app/clock.js";
import { panel } from "./panel.js";

const CHARTS = 6;

export const markAt = (time, label) => ({ at: localTime(time), label });
export const markOver = (from, to) => ({ at: localTime(from), until: localTime(to) });
export const hasValues = ({ values }) => values.some((value) => value !== null);
// Or a mark would stretch the axis.
export const within = (marks, times) => marks.filter(({ at, until = at }) => until >= times[0] && at <= times.at(-1))
  .map(({ at, until, label }) => ({ at: at < times[0] ? times[0] : at, until: until > times.at(-1) ? times.at(-1) : until, label }));

// Zooming a chart offers to look into that time.
export const offerChanges = ({ aside }, stream) => (range) => {
  const [from, to] = range?.map(fromLocalTime) ?? [];
  replace(aside, range && link(address("changes", { from, to, stream }), "What changed in this range?"));
};

// `span` is as /api/values takes it, and `marks` gives what to mark.
export function valuesPanel(stream, span, marks, look) {
  function draw({ ts, series: [found] }, made) {
    if (!hasValues(found)) return showMessage(made.body, "This stream has no value in that time.");
    const x = ts.map(localTime), lanes = [{ lines: [{ x, y: found.values, color: BLUE }] }];
    showLanes(made.body, { lanes, marks: within(marks(), x), laneHeight: 220, onZoom: offerChanges(made, stream) });
  }
  return panel({ title: "Values", wide: true, load: () => get("values", { stream, ...span }), draw, ...look });
}

// A small chart for each of the first few. `subject` gives the `streams`, their `span` and the `marks`, as they are now.
export function multiplesPanel(subject, look) {
  async function load() {
    const { streams, span, marks } = subject();
    return { streams, marks, ...(await get("values", { stream: streams.slice(0, CHARTS), ...span })) };
  }
  function draw({ streams, marks, ts, series }, made) {
    const x = ts.map(localTime), period = { from: ts[0], to: ts.at(-1) };
    if (made.streams !== String(streams)) {
      made.streams = String(streams);
      const linkTo = (name) => streamLink(name, period);
      const charts = streams.slice(0, CHARTS).map((name) => element("div", [element("h3", linkTo(name)), element("div.small")]));
      replace(made.body, element("div.multiples", charts), streams.length > CHARTS && nameList(streams.slice(CHARTS), linkTo));
    }
    made.body.querySelectorAll(".small").forEach((target, at) => {
      const lanes = [{ lines: [{ x, y: series[at].values, color: BLUE }] }];
      if (!hasValues(series[at])) return showMessage(target, "No value in that time.");
      showLanes(target, { lanes, marks: within(marks, x), laneHeight: 90, onZoom: offerChanges(made, streams[at]) });
    });
  }
  return panel({ wide: true, load, draw, ...look });
}
