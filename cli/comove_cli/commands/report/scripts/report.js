import { card, heading } from "shared/cards.js";
import { byId, element, replace } from "shared/dom.js";
import { compared, several } from "shared/format.js";
import { discordsCard, entropyCard, pairsCard } from "./charts.js";
import { correlogramCard } from "./correlogram.js";
import { report } from "./data.js";
import { absencesCard, clustersCard, searchCard } from "./members.js";

function notesCard() {
  const why = report.transform === "none" ? " as they are" : ", because levels that wander correlate by chance";
  const lines = [`Correlations are of ${compared([report.transform])}${why}.`, ...report.notes];
  return card({ title: "Notes", wide: true }, lines.map((text) => element("p.note", text)));
}

const extent = `${several(report.names.length, "series", "series")}, ${several(report.steps, "step")}, ${report.span.join(" to ")} ${report.zone ?? ""}`;
const comparisons = report.names.length > 1 ? [correlogramCard(), pairsCard(), entropyCard(), clustersCard()] : [];
document.title = `${report.title}: comove report`;
replace(byId("page"), heading(report.title, extent), searchCard(byId("search")), notesCard(), comparisons, discordsCard(), absencesCard());
