import { link } from "../shared/dom.js";
import { pipeline } from "../app/pipeline.js";
import { alertList } from "../panels/alerts.js";
import { entropyPanel, watchPanel } from "../panels/curves.js";
import { incidentList } from "../panels/incidents.js";
import { networkPanel, pairList } from "../panels/pairs.js";

export function overviewPage() {
  const { correlation, entropy } = pipeline.settings;
  return [
    incidentList({}, { wide: true, size: 4, whenEmpty: "No incident. One opens when a group of streams stands out from its own past." }),
    alertList({}, { title: "Latest alerts", size: 6, aside: link("#/alerts", "All"), whenEmpty: "No alerts yet. The Pipeline page says why." }),
    entropy.length > 0 && entropyPanel(),
    correlation.length > 0 && pairList({}, { size: 6, aside: link("#/pairs", "All") }),
    correlation.map(({ name }) => networkPanel(name, 8)),
    watchPanel(),
  ];
}
