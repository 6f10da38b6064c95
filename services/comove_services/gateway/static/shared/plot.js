// Plotly, set up once: lanes of lines over one axis, with a legend that is plain HTML and can wrap.
import { element, replace } from "./dom.js";
import { amount } from "./format.js";

export const BLUE = "#2563eb", ORANGE = "#ea580c", GREY = "#98a2b3", INK = "#1c2430";
export const COLORS = [BLUE, ORANGE, "#0d9488", "#7c3aed", "#be185d", "#a16207", GREY];
const AXIS = { gridcolor: "#eef0f3", zeroline: false, automargin: true };
const LANE_GAP = 26, LONG_GAP = 20, MOST_GAPS = 40;

// Plotly reads a subset of HTML in its labels.
export const plain = (text) => String(text).replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);

export async function plot(target, traces, layout, legend = []) {
  if (!target.querySelector(":scope > .plot")) replace(target, element("div.legend"), element("div.plot"));
  const [key, chart] = target.children;
  const entries = legend.map(({ name, color }) => element("span", [element("i", [], { style: `background: ${color}` }), name]));
  if (key.textContent !== entries.map((entry) => entry.textContent).join("")) key.replaceChildren(...entries);
  chart.style.height = `${layout.height}px`;
  const base = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#475467" },
    showlegend: false,
    // A finger scrolls the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  await Plotly.react(chart, traces, { ...base, ...layout }, { displayModeBar: false, responsive: true, showTips: false });
  return chart;
}

// Nights and outages, which would squeeze the steps into a corner.
function longGaps(times) {
  if (typeof times[0] !== "string" || !/^\d{4}-/.test(times[0])) return [];
  const moments = times.map((time) => Date.parse(`${time.replace(" ", "T")}${time.length > 10 ? "Z" : ""}`));
  const gaps = moments.slice(1).map((moment, at) => moment - moments[at]);
  const usual = gaps.toSorted((a, b) => a - b)[Math.floor(gaps.length * 0.9)];
  const long = [...gaps.keys()].filter((at) => gaps[at] > LONG_GAP * usual);
  const after = (at) => new Date(moments[at] + usual).toISOString().slice(0, -1);
  return long.length > MOST_GAPS ? [] : long.map((at) => ({ bounds: [after(at), times[at + 1]] }));
}

function markShapes(marks) {
  const upright = { yref: "paper", y0: 0, y1: 1, layer: "below" };
  return marks.map(({ at, until }) => until === undefined
    ? { ...upright, type: "line", x0: at, x1: at, line: { color: "#b91c1c", width: 1.2, dash: "dot" } }
    : { ...upright, type: "rect", x0: at, x1: until, fillcolor: "rgba(234, 88, 12, 0.12)", line: { width: 0 } });
}

// A lane has `lines`, and may have a `title`, a `range` and `levels` to rule. A line has `x`, `y` and a `color`; its
// hover shows `shown`, or else `y`. A mark is `at` a time, or runs from there `until` another, and may have a `label`.
export async function showLanes(target, { lanes, marks = [], legend, laneHeight = 150, xTitle, onZoom, onPick }) {
  const plotHeight = lanes.length * (laneHeight + LANE_GAP) - LANE_GAP, number = (at) => (at ? at + 1 : "");
  const top = lanes[0].title || marks.some((mark) => mark.label) ? 36 : 8, bottom = xTitle ? 52 : 40;
  const layout = {
    height: plotHeight + top + bottom, margin: { l: 8, r: 8, t: top, b: bottom }, hovermode: "x", uirevision: "kept",
    xaxis: { ...AXIS, anchor: `y${number(lanes.length - 1)}`, title: { text: xTitle, standoff: 4 }, rangebreaks: longGaps(lanes[0].lines[0]?.x ?? []) },
    shapes: markShapes(marks),
    annotations: marks.filter((mark) => mark.label).map(({ at, label }) => (
      { x: at, y: 1, yref: "paper", yanchor: "bottom", yshift: 16, text: plain(label), showarrow: false, font: { color: "#b91c1c" } })),
  };
  const traces = lanes.flatMap(({ title, lines, range, levels = [] }, at) => {
    const upper = 1 - (at * (laneHeight + LANE_GAP)) / plotHeight, yaxis = `y${number(at)}`;
    layout[`yaxis${number(at)}`] = { ...AXIS, domain: [Math.max(0, upper - laneHeight / plotHeight), upper], range, fixedrange: true, nticks: 5 };
    if (title) layout.annotations.push({ xref: "paper", yref: "paper", x: 0, y: upper, xanchor: "left", yanchor: "bottom", text: plain(title), showarrow: false });
    for (const level of levels) {
      layout.shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, yref: yaxis, y0: level, y1: level, line: { color: GREY, width: 1, dash: "dash" } });
    }
    return lines.map(({ x, y, color, shown = y, dots, joined = false }) => ({
      x, y, yaxis, connectgaps: joined, mode: dots ? "markers" : "lines", line: { color, width: 1.5 }, marker: { color, size: 8 },
      text: shown.map(amount), hovertemplate: "%{text}<extra></extra>",
    }));
  });
  const chart = await plot(target, traces, layout, legend);
  for (const event of ["plotly_relayout", "plotly_click"]) chart.removeAllListeners(event);
  if (onZoom) chart.on("plotly_relayout", () => onZoom(chart.layout.xaxis.autorange ? null : chart.layout.xaxis.range));
  if (onPick) chart.on("plotly_click", ({ points: [point] }) => onPick(point.pointIndex, point.curveNumber));
}
