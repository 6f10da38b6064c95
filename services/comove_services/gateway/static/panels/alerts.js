// Alerts and digests in words, and lists of them.
import { badge, row } from "../shared/dom.js";
import { several, signed } from "../shared/format.js";
import { addressOf } from "../app/addresses.js";
import { get } from "../app/api.js";
import { clock } from "../app/clock.js";
import { cursorAfter, list } from "./list.js";

const DISCORD_KINDS = { spike: "a spike or jump", shape: "an odd shape", level: "a new level", flat: "a flat line" };
export const typeBadge = (type) => badge(type.replace(".", " "), type);
export const subjectOf = (alert) => alert.stream ?? (alert.clusters ? alert.monitor : `${alert.a} ~ ${alert.b}`);

export function figureOf(alert) {
  if (alert.type === "discord") return DISCORD_KINDS[alert.kind] + (alert.score ? `, score ${alert.score.toFixed(1)}` : "");
  if (alert.clusters) return `${alert.entropy.toFixed(2)} bits, usually ${alert.low.toFixed(2)} to ${alert.high.toFixed(2)}`;
  if (alert.type.startsWith("spread")) return alert.z === null ? "one has no value" : `z ${signed(alert.z, 2)}`;
  if (alert.correlation === null) return alert.reason === "retired" ? "monitor retired" : "one sat out";
  return `r ${signed(alert.correlation)}${alert.lag ? `, lag ${alert.lag}` : ""}${"usual" in alert ? `, usually ${signed(alert.usual, 2)}` : ""}`;
}

export function alertRow(alert) {
  const detail = figureOf(alert) + (alert.clusters ? "" : ` · ${alert.monitor}`);
  return row({ href: addressOf("alert", alert.id), label: typeBadge(alert.type), what: subjectOf(alert), detail, when: clock(alert.ts) });
}

export function alertList(query, look = {}) {
  const read = async (limit, earlier) => ({ items: await get("alerts", { ...query, limit, before: cursorAfter(earlier) }) });
  return list({ title: "Alerts", whenEmpty: "No alert.", read, rowOf: alertRow, skips: true, ...look });
}

function countText([type, number]) {
  const [subject, event] = type.split(".");
  return subject === "entropy" ? several(number, `entropy ${event}`) : [several(number, subject), event].join(" ").trim();
}

export const countsText = (digest) => Object.entries(digest.counts).map(countText).join(", ");
export const openText = (digest) => digest.monitor && `${digest.monitor}: ${several(digest.open_pairs, "pair")} open in ${several(digest.clusters, "cluster")}`;

export function digestList(query, look) {
  return list({
    title: "Digests", note: "each evaluation that raised an alert", whenEmpty: "No evaluation has raised an alert.",
    read: async (limit, earlier) => ({ items: await get("digests", { ...query, limit, before: cursorAfter(earlier) }) }),
    rowOf: (digest) => row({ href: addressOf("digest", digest.id), what: countsText(digest), detail: openText(digest), when: clock(digest.ts) }),
    ...look,
  });
}
