// A form whose answers become the page's address.
import { element } from "../shared/dom.js";
import { address, periodIn } from "../app/addresses.js";
import { fromLocalTime, localTime } from "../app/clock.js";
import { pipeline } from "../app/pipeline.js";

// A field has a `name` and a `label`. It is a time if it is named from or to, and a choice if it has `choices`.
function inputFor({ name, choices, placeholder = "" }, query) {
  if (choices) return element("select", Object.entries(choices).map(([value, text]) => new Option(text, value, false, value === query[name])), { name });
  if (name !== "from" && name !== "to") return element("input", [], { name, placeholder, value: query[name] ?? "" });
  const time = periodIn(query)[name];
  return element("input", [], { name, type: "datetime-local", step: 1, value: time === undefined ? "" : localTime(time).slice(0, 19) });
}

export function filters(page, query, fields) {
  const inputs = fields.map((field) => inputFor(field, query));
  const isTime = (input) => input.type === "datetime-local";
  const labels = inputs.map((input, at) => element("label", [fields[at].label, isTime(input) && ` (${pipeline.settings.zone})`, input]));
  const onsubmit = (event) => {
    event.preventDefault();
    const answers = inputs.map((input) => [input.name, isTime(input) && input.value ? fromLocalTime(input.value) : input.value.trim()]);
    location.hash = address(page, { ...query, ...Object.fromEntries(answers) });
  };
  return element("form.card.wide.filters", [labels, element("button", "Show")], { onsubmit });
}

export const PERIOD = [{ name: "from", label: "From" }, { name: "to", label: "To" }];
