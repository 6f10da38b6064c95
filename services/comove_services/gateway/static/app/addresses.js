// Everything has an address after the #, so that it can be shared, and a proxy needs no rules.
import { link } from "../shared/dom.js";
import { queryText } from "./api.js";

export function address(page, query = {}) {
  const text = queryText(query);
  return `#/${page}${text && `?${text}`}`;
}

export const addressOf = (page, id) => `#/${page}/${encodeURIComponent(id)}`;
export const streamAddress = (name, period) => address("stream", { name, ...period });
export const streamLink = (name, period) => link(streamAddress(name, period), name);

export function currentAddress() {
  const [, page, id, query] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { page, id: new URLSearchParams(`id=${id}`).get("id"), query: Object.fromEntries(new URLSearchParams(query)) };
}

// The `from` and `to` of a query, in epoch milliseconds.
export const periodIn = (query) => Object.fromEntries(["from", "to"].filter((key) => /^-?\d{1,14}$/.test(query[key])).map((key) => [key, Number(query[key])]));
