// The parts that pages are made of.
import { element } from "./dom.js";

export const heading = (title, ...facts) => element("header.heading.wide", [element("h1", title), element("p", facts)]);

export function card({ title, note = "", aside, wide }, content = []) {
  const parts = { note: element("span.muted", note), aside: element("span.aside", aside), body: element("div", content) };
  const top = element("div.title", [element("h2", title), parts.note, parts.aside]);
  return Object.assign(element(wide ? "section.card.wide" : "section.card", [top, parts.body], { ariaLabel: title }), parts);
}
