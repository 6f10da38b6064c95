// Making elements. Names come from users, so content is only ever appended as text.

const LONG = 52;

export const byId = (id) => document.getElementById(id);
const present = (content) => [content].flat(Infinity).filter((part) => part || part === 0);

// The labels of `name{key=value,...}` are paler than the name, and a line may break after any of them.
function withLabels(part) {
  if (typeof part !== "string") return part;
  const labels = (text) => element("span.labels", text.split(/(?<=,)/).map((label) => [element("wbr"), new Text(label)]));
  return part.split(/(\{[^{}=]+=[^{}]*\})/).map((text, at) => (at % 2 ? labels(text) : text));
}

// `kind` is a tag with any classes, such as "span.badge.live". Content that is false, null or "" is left out.
export function element(kind, content = [], properties = {}) {
  const [tag, ...classes] = kind.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  made.append(...present(content).flatMap(withLabels));
  return made;
}

export function shape(tag, attributes, ...content) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...present(content));
  return made;
}

export const link = (href, content) => element("a", content, { href });
export const button = (content, onclick) => element("button", content, { type: "button", onclick });
export const muted = (text) => text && element("span.muted", text);
export const badge = (text, kind = "plain") => element(`span.badge.${kind}`, text);

// Plotly listens to the window for as long as a chart is not purged.
export function replace(target, ...content) {
  for (const chart of target.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
  target.replaceChildren(...present(content));
}

export const showMessage = (target, text) => replace(target, element("p.empty", text));

// A link, a button or plain, so that keys and screen readers need no help.
export function row({ href, onclick, label, what, detail, picture, figure, when }) {
  const cells = [
    label,
    element("span.what", [what, muted(detail)]),
    figure && element("span.figure", figure),
    picture,
    when && element("span.when", when),
  ];
  const kind = what.length > LONG ? "row.long" : "row";
  if (href) return element(`a.${kind}`, cells, { href });
  return onclick ? element(`button.${kind}`, cells, { type: "button", onclick }) : element(`div.${kind}`, cells);
}
