// Numbers as people read them.

export const count = (number) => number.toLocaleString("en-US");
export const several = (number, noun, plural = `${noun}s`) => `${count(number)} ${number === 1 ? noun : plural}`;
export const signed = (number, digits = 3) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(digits);

const [SMALL, LARGE] = [{ maximumSignificantDigits: 5 }, { maximumFractionDigits: 0 }].map((options) => new Intl.NumberFormat("en-US", options));

export function amount(number) {
  if (number === null) return "no value";
  const size = Math.abs(number);
  if (size && (size < 1e-4 || size >= 1e15)) return number.toExponential(3);
  return (size < 1e5 ? SMALL : LARGE).format(number);
}

// In the largest unit that it has two of, or exactly one.
export function duration(milliseconds) {
  const units = [["day", 864e5], ["hour", 36e5], ["minute", 6e4], ["second", 1e3]];
  const [unit, size] = units.find(([, size]) => milliseconds >= 2 * size || milliseconds === size) ?? ["millisecond", 1];
  return several(Math.round(milliseconds / size), unit);
}

const COMPARED = { none: "values", diff: "changes", returns: "returns", "log-returns": "log returns", rate: "rates" };
export const compared = (transforms) => [...new Set(transforms)].map((transform) => COMPARED[transform]).join(" and ");
