// The list of digests, and the one that is open: the newest, until another is picked.
"use strict";

let pickedDigest = null;

const someOf = (streams, total) => streams.join(", ") + (total > streams.length ? ` and ${count(total - streams.length)} more` : "");
const several = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function drawDigests(digests) {
  const counts = (digest) => Object.entries(digest.counts).flatMap(([type, number]) => {
    const words = type.replace(".", " ");
    return [element("span", `${count(number)} ${words.replace("pair ", "")}`, `badge ${words}`), " "];
  });
  const cells = (digest) => [clock(digest.ts), digest.monitor ?? "", counts(digest), count(digest.clusters)];
  const open = (digest) => ((pickedDigest = digest === digests[0] ? null : digest.id), drawDigest(digest));
  showTable(byId("digests"), ["Time (UTC)", "Monitor", "Alerts", "Clusters"], digests, cells, open, "No evaluation has raised an alert yet.");
  if (!digests.length) return showMessage(byId("digest"), "Nothing yet.");
  drawDigest(digests.find((digest) => digest.id === pickedDigest) ?? digests[0]);
}

function drawDigest(digest) {
  byId("digest-title").textContent = `What changed at ${clock(digest.ts)}`;
  byId("digest-note").textContent = digest.monitor ? `${several(digest.open_pairs, "pair")} open in ${several(digest.clusters, "cluster")}` : "";
  const change = (label, word) => ({ size, parts, streams }) => {
    const more = parts.reduce((sum, part) => sum + part) < size ? " + …" : "";
    return [label, `${count(size)} ${word} ${parts.map(count).join(" + ")}${more}`, someOf(streams, size)];
  };
  const group = (label) => ({ count: size, streams }) => [label, several(size, "stream"), someOf(streams, size)];
  const rows = [
    ...digest.merged.map(change("Merged", "from")),
    ...digest.split.map(change("Split", "into")),
    ...digest.longest_lived.map(({ a, b, since }) => ["Broke", `open since ${clock(since)}`, `${a} ~ ${b}`]),
    ...[digest.alone].filter((alone) => alone.count).map(group("Lost all peers")),
    ...digest.discords.map(group("Discords together")),
  ];
  showTable(byId("digest"), ["Change", "", "Streams"], rows, (cells) => cells, null, "No cluster merged or split, and no pair broke.");
}
