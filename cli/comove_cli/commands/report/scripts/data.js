// The report's data, in which a series is its place in `names`.
import { byId } from "shared/dom.js";
import { nameList } from "shared/names.js";

export const report = JSON.parse(byId("data").textContent);
export const nameOf = (series) => report.names[series];
export const namesOf = (series) => nameList(series.map(nameOf));
