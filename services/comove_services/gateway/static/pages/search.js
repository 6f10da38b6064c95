// Whatever has the words in its name. A pair that is pasted as it is printed leads to its own page.
import { heading } from "../shared/cards.js";
import { byId, row } from "../shared/dom.js";
import { count } from "../shared/format.js";
import { address, streamAddress } from "../app/addresses.js";
import { get } from "../app/api.js";
import { alertList } from "../panels/alerts.js";
import { list } from "../panels/list.js";
import { clusterPanel, pairList } from "../panels/pairs.js";

// The one stream that a text names, if there is one.
async function streamNamed(text) {
  const { total, streams: [first] } = await get("streams", { q: text, limit: 1 }).catch(() => ({ streams: [] }));
  return total === 1 || first?.toLowerCase() === text.trim().toLowerCase() ? first : undefined;
}

export async function searchPage({ q = "" }) {
  byId("search").value = q;
  const sides = q.split(q.includes(" ~ ") ? " ~ " : "~");
  const [a, b] = sides.length === 2 ? await Promise.all(sides.map(streamNamed)) : [];
  if (a && b && a !== b) return location.replace(address("pair", { a, b }));

  async function read(limit, earlier) {
    const { total, streams } = await get("streams", { q, limit, offset: earlier.length });
    return { items: streams, note: count(total) };
  }
  const stream = await streamNamed(q), wanted = stream ? { stream } : { q };
  return [
    heading(q ? `Search for “${q}”` : "All streams"),
    list({ title: "Streams", read, rowOf: (name) => row({ href: streamAddress(name), what: name }), whenEmpty: "No current stream matches." }),
    stream && clusterPanel(stream),
    pairList(wanted, { whenEmpty: "No open pair matches." }),
    alertList(wanted, { whenEmpty: "No alert matches." }),
  ];
}
