"use strict";

const report = JSON.parse(byId("data").textContent);
const say = (id, text) => (byId(id).textContent = text);
const when = (time) => String(time).replace("T", " ");

function drawHeading() {
  document.title = `${report.title}: comove report`;
  say("title", report.title);
  say("extent", `${count(report.series)} series, ${count(report.steps)} steps, ${report.span.map(when).join(" to ")} ${report.zone}`);
  const compared = { none: "the values as they are", diff: "step-to-step changes", rate: "the counters' increases per step" }[report.transform] ?? report.transform;
  const why = report.transform === "none" ? "" : ", because levels that wander correlate by chance";
  const sizes = report.clusters, members = sizes.reduce((sum, size) => sum + size, 0);
  const clusters = sizes.length
    ? `${count(members)} series fall into ${count(sizes.length)} cluster${sizes.length > 1 ? "s" : ""}; the largest has ${count(sizes[0])}`
    : "no two series are linked";
  const lines = [`Correlations are of ${compared}${why}. At |r| ≥ ${report.threshold}, ${clusters}.`, ...report.notes];
  byId("notes").append(...lines.map((text) => element("li", text)));
}

function drawCorrelogram() {
  const { groups, correlogram } = report;
  if (!correlogram.length) return showMessage(byId("correlogram"), "Every series sat out.");
  const grouped = groups[0].size > 1;
  say("correlogram-note", `ordered by cluster${grouped ? `; each cell is the mean r between groups of about ${groups[0].size}` : ""}`);
  const labels = groups.map(({ size, names }) => plain(names.join(", ") + (size > names.length ? "…" : "")));
  const ticks = { tickvals: labels.map((_, index) => index), ticktext: groups.map(({ names }) => plain(names[0].slice(0, 22))) };
  const axis = groups.length <= 40 ? { ...ticks, showgrid: false } : { visible: false };
  const trace = {
    type: "heatmap", z: correlogram, zmin: -1, zmax: 1, colorscale: [[0, ORANGE], [0.5, "#fff"], [1, "#1e40af"]],
    colorbar: { thickness: 12, outlinewidth: 0 }, hoverinfo: "text", ...(groups.length <= 12 && { texttemplate: "%{z:.2f}" }),
    text: correlogram.map((row, a) => row.map((r, b) => `${labels[a]}<br>${labels[b]}<br>${r === null ? "too few shared steps" : `r ${signed(r)}`}`)),
  };
  plot(byId("correlogram"), [trace], { margin: { l: 4, r: 4, t: 4, b: 4 }, xaxis: axis, yaxis: { ...axis, autorange: "reversed" } });
}

function drawPairs() {
  const pick = ([a, b]) => showPair(byId("pair"), [a, b].map((column) => ({ ...report.drawn[column], times: report.times })), report.transform);
  const cells = ([a, b, r, overlap]) => [report.drawn[a].name, report.drawn[b].name, signed(r), count(overlap)];
  showTable(byId("pairs"), ["Series", "Series", "r", "Steps"], report.pairs, cells, pick, "Fewer than two series took part.");
  if (report.pairs.length) pick(report.pairs[0]);
}

function drawCurve() {
  if (!report.entropy) return showMessage(byId("entropy"), "There are too few steps for a curve.");
  say("entropy-note", `in windows of ${report.window} steps; it falls when series lock together`);
  showEntropy(byId("entropy"), [report.entropy], report.entropy.marks);
}

function drawDiscords() {
  const pick = (discord) => {
    say("discord-title", discord.name);
    say("discord-note", `from ${when(discord.time)}; the match is from ${when(discord.matchTime)}`);
    showDiscord(byId("discord"), discord.values, discord.match);
  };
  if (report.length) say("discords-note", `each series' top discord of ${report.length} steps`);
  const cells = (discord) => [discord.name, when(discord.time), discord.distance.toFixed(2)];
  showTable(byId("discords"), ["Series", "From", "Distance to its nearest match"], report.discords, cells, pick, "There are too few steps for discords.");
  if (report.discords.length) pick(report.discords[0]);
}

drawHeading(), drawCorrelogram(), drawPairs(), drawCurve(), drawDiscords();
