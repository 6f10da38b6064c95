// All that changed at one evaluation.
import { card, heading } from "../shared/cards.js";
import { badge, link, row } from "../shared/dom.js";
import { count, several } from "../shared/format.js";
import { address, addressOf, streamAddress } from "../app/addresses.js";
import { get } from "../app/api.js";
import { clock } from "../app/clock.js";
import { alertRow, countsText, openText } from "../panels/alerts.js";

const OF_EACH_TYPE = 10;
const someOf = (streams, total) => streams.join(", ") + (total > streams.length ? ` and ${count(total - streams.length)} more` : "");

function changeRows(digest) {
  const change = (label, word) => ({ size, parts, streams }) => {
    const more = parts.reduce((sum, part) => sum + part) < size ? " + …" : "";
    return row({ href: streamAddress(streams[0]), label: badge(label), what: someOf(streams, size), detail: `${count(size)} ${word} ${parts.map(count).join(" + ")}${more}` });
  };
  const group = (label) => ({ count: size, streams }) => row({ label: badge(label), what: someOf(streams, size), detail: several(size, "stream") });
  const broke = ({ a, b, since }) => row({
    href: address("pair", { a, b, monitor: digest.monitor, from: since, to: digest.ts }), label: badge("broke"), what: `${a} ~ ${b}`, detail: `open since ${clock(since)}`,
  });
  return [
    ...digest.merged.map(change("merged", "from")),
    ...digest.split.map(change("split", "into")),
    ...digest.longest_lived.map(broke),
    ...[digest.alone].filter((alone) => alone.count).map(group("left alone")),
    ...digest.discords.map(group("together")),
  ];
}

export async function digestPage(_, id) {
  const { digest, alerts } = await get("digest", { id, limit: OF_EACH_TYPE });
  const total = Object.values(digest.counts).reduce((sum, number) => sum + number, 0), changes = changeRows(digest);
  if (total === 1 && alerts.length) return location.replace(addressOf("alert", alerts[0].id));
  const aside = total > alerts.length && link(address("alerts", { to: digest.ts }), `All ${count(total)}`);
  return [
    heading(countsText(digest), [clock(digest.ts), openText(digest)].filter(Boolean).join(" · ")),
    card({ title: "Alerts", aside, wide: !changes.length }, alerts.map(alertRow)),
    changes.length > 0 && card({ title: "Clusters and groups" }, changes),
  ];
}
