// Naming every series: in its cluster, among those left out, or in a search.
import { card } from "shared/cards.js";
import { element, replace, showMessage } from "shared/dom.js";
import { count, several, signed } from "shared/format.js";
import { chooser } from "./chooser.js";
import { nameOf, namesOf, report } from "./data.js";

const { absences, clusters, discords, partners } = report;
const seriesText = (number) => several(number, "series", "series");
const clusterOf = new Map(clusters.flatMap((members, at) => members.map((series) => [series, at])));
const absenceOf = new Map(absences.flatMap(({ reason, series, steps }) => series.map((one, at) => [one, `Sat out ${reason}, with ${several(steps[at], "value")}`])));

export function clustersCard() {
  const look = { title: "Clusters", note: `${clusters.length ? `${count(clusters.length)} with ${seriesText(clusterOf.size)}, ` : ""}linked at |r| ≥ ${report.threshold}` };
  if (!clusters.length) return card(look, element("p.empty", "No two series are linked."));
  const cells = (members) => ({ what: members.slice(0, 4).map(nameOf).join(", ") + (members.length > 4 ? ", …" : ""), figure: seriesText(members.length) });
  return card(look, chooser(clusters, cells, (members, target) => replace(target, namesOf(members))));
}

export function absencesCard() {
  const groups = absences.map(({ reason, series }) => [`${seriesText(series.length)} sat out ${reason}`, series]);
  if (discords.short?.length) groups.push([`${seriesText(discords.short.length)} took part, but had too few of the steps to be searched for shapes`, discords.short]);
  const content = groups.map(([title, series]) => [element("h3", title), namesOf(series)]);
  return card({ title: "Left out", wide: true }, groups.length ? content : element("p.empty", "No series sat out."));
}

function standing(series) {
  if (absenceOf.has(series)) return absenceOf.get(series);
  const place = clusterOf.has(series) ? `In a cluster of ${count(clusters[clusterOf.get(series)].length)}` : "In no cluster";
  const [partner, r] = partners[series] ?? [];
  return r === undefined ? place : `${place} · most like ${nameOf(partner)}, r ${signed(r)}`;
}

export function searchCard(input) {
  const made = Object.assign(card({ title: "Found", wide: true }), { hidden: true }), lowered = report.names.map((name) => name.toLowerCase());
  const showCluster = (series, target) => clusterOf.has(series) && replace(target, namesOf(clusters[clusterOf.get(series)]));
  input.oninput = () => {
    // A pair may be pasted as it is printed.
    const sides = input.value.toLowerCase().split("~").map((side) => side.trim()).filter(Boolean), wanted = sides.map((side) => side.split(/\s+/));
    const found = [...lowered.keys()].filter((at) => wanted.some((words) => words.every((word) => lowered[at].includes(word))));
    found.sort((a, b) => sides.includes(lowered[b]) - sides.includes(lowered[a]));
    made.hidden = !sides.length;
    made.note.textContent = seriesText(found.length);
    if (!found.length) return showMessage(made.body, "No series matches.");
    replace(made.body, chooser(found, (series) => ({ what: nameOf(series), detail: standing(series) }), showCluster));
  };
  return made;
}
