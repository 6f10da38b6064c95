// Lists of incidents.
import { badge, row } from "../shared/dom.js";
import { count, duration } from "../shared/format.js";
import { addressOf } from "../app/addresses.js";
import { get } from "../app/api.js";
import { clock } from "../app/clock.js";
import { list } from "./list.js";

export const isResolved = (incident) => incident.type === "incident.resolved";
export const stateBadge = (incident) => (isResolved(incident) ? badge("resolved") : badge(incident.severity, incident.severity));
export const extentText = (incident) => (isResolved(incident) ? `${incident.severity}, lasted ${duration(incident.ts - incident.started)}` : "still open");

function incidentRow(incident) {
  const detail = `${extentText(incident)} · from ${new Intl.ListFormat("en-GB").format(incident.causes)}`;
  return row({ href: addressOf("incident", incident.incident), label: stateBadge(incident), what: incident.summary, detail, when: clock(incident.started) });
}

export function incidentList(query, look) {
  async function read(limit, earlier) {
    const { total, open, incidents } = await get("incidents", { ...query, limit, offset: earlier.length });
    return { items: incidents, note: total ? `${open ? count(open) : "none"} open, ${count(total - open)} resolved` : "" };
  }
  return list({ title: "Incidents", whenEmpty: "No incident.", size: 5, read, rowOf: incidentRow, ...look });
}
