// From an address to its page. A page is a function that gives its parts, some of which are panels to keep fresh.
import { byId, element, replace } from "../shared/dom.js";
import { alertPage } from "../pages/alert.js";
import { changesPage } from "../pages/changes.js";
import { digestPage } from "../pages/digest.js";
import { incidentPage } from "../pages/incident.js";
import { alertsPage, pairsPage, pipelinePage } from "../pages/lists.js";
import { overviewPage } from "../pages/overview.js";
import { pairPage } from "../pages/pair.js";
import { searchPage } from "../pages/search.js";
import { streamPage } from "../pages/stream.js";
import { currentAddress } from "./addresses.js";
import { Refused, inWords, isFinal } from "./api.js";

const PAGES = new Map(Object.entries({
  "": overviewPage, incident: incidentPage, alerts: alertsPage, alert: alertPage, digest: digestPage, pairs: pairsPage,
  pair: pairPage, stream: streamPage, search: searchPage, changes: changesPage, pipeline: pipelinePage,
}));
const notice = (text) => element("section.card.wide", element("p.empty", text));
let turn = 0, isToBeRetried = false;

async function partsOf({ page, id, query }) {
  if (!PAGES.has(page)) throw new Refused(404, "there is no such page");
  return PAGES.get(page)(query, id);
}

export async function showPage() {
  const own = ++turn, wanted = currentAddress();
  if (!isToBeRetried) replace(byId("page"), notice("Reading…"));
  isToBeRetried = false;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#/${wanted.page}` ? "page" : null;
  const [parts, error] = await partsOf(wanted).then((found) => [found], (failure) => [notice(inWords(failure)), failure]);
  if (own !== turn) return;
  isToBeRetried = error && !isFinal(error);
  replace(byId("page"), parts);
  document.title = [byId("page").querySelector("h1")?.textContent, "comove"].filter(Boolean).join(" · ");
  refreshPanels();
}

function refreshPanels() {
  for (const part of byId("page").children) part.refresh?.();
}

export const refreshPage = () => (isToBeRetried ? showPage() : refreshPanels());
