// The lanes of the charts that the dashboard and the report both have.
import { compared } from "./format.js";
import { BLUE, GREY, ORANGE } from "./plot.js";

function standardised(values) {
  const present = values.filter((value) => value !== null);
  const mean = present.reduce((sum, value) => sum + value, 0) / present.length;
  const deviation = Math.sqrt(present.reduce((sum, value) => sum + (value - mean) ** 2, 0) / present.length) || 1;
  return values.map((value) => (value === null ? null : (value - mean) / deviation));
}

const scaled = (x, values, color) => ({ x, y: standardised(values), shown: values, color });

// Each of the two `series` has `times`, `values` and `transformed` ones, which may have `shiftedTimes` of their own.
export function pairLanes(series, transforms, shift = "") {
  const lines = (line) => series.map((one, at) => line(one, [BLUE, ORANGE][at]));
  const levels = { title: "Values, each on its own scale", lines: lines((one, color) => scaled(one.times, one.values, color)) };
  if (transforms.every((transform) => transform === "none") && !shift) return [levels];
  const moves = lines((one, color) => scaled(one.shiftedTimes ?? one.times, one.transformed, color));
  return [levels, { title: `Their ${compared(transforms)}${shift}`, lines: moves }];
}

export const pairLegend = (names) => names.map((name, at) => ({ name, color: [BLUE, ORANGE][at] }));

// A shape is compared whatever its level and size, so the two are drawn on their own scales unless `asTheyAre`.
export function shapeChart(values, match, asTheyAre = false) {
  const x = [...values.keys()], line = (y, color) => ({ ...(asTheyAre ? { x, y, color } : scaled(x, y, color)), joined: true });
  return {
    lanes: [{ title: asTheyAre ? "As the monitor compares them" : "Each on its own scale", lines: [line(match, GREY), line(values, ORANGE)] }],
    legend: [{ name: "the discord", color: ORANGE }, { name: "its nearest match", color: GREY }],
    xTitle: "steps",
    laneHeight: 200,
  };
}

export function entropyLane(lines, levels) {
  const highest = lines.flatMap((line) => line.y).reduce((most, bits) => Math.max(most, bits), 1);
  return { title: "Entropy, in bits", lines, levels, range: [-0.03 * highest, 1.08 * highest] };
}
