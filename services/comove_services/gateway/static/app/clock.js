// Times on the clock of the pipeline's zone.
import { pipeline } from "./pipeline.js";

const DAY = 864e5;
const formats = new Map();

function offset(time) {
  const { zone } = pipeline.settings;
  if (zone === "UTC") return 0;
  if (!formats.has(zone)) formats.set(zone, new Intl.DateTimeFormat("en-US", { timeZone: zone, timeZoneName: "longOffset" }));
  const [, sign, hours = 0, minutes = 0] = /GMT(?:([-+])(\d+):(\d+))?/.exec(formats.get(zone).format(time));
  return (sign === "-" ? -6e4 : 6e4) * (60 * hours + Number(minutes));
}

// As charts and inputs take it.
export const localTime = (time) => new Date(time + offset(time)).toISOString().slice(0, -1);

export function fromLocalTime(text) {
  const naive = Date.parse(`${text.replace(" ", "T")}${text.length > 10 ? "Z" : ""}`);
  return naive - offset(naive - offset(naive));
}

// With no more digits than the step needs.
export function clock(time) {
  const { step } = pipeline.settings;
  return localTime(time).slice(0, step % DAY === 0 ? 10 : step % 6e4 === 0 ? 16 : step % 1e3 === 0 ? 19 : 23).replace("T", " ");
}

export function periodText(from, to) {
  const [first, last] = [clock(from), clock(to)];
  return first === last ? first : `${first} to ${last.startsWith(first.slice(0, 11)) ? last.slice(11) : last}`;
}
