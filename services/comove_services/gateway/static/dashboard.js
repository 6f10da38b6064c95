// The page shows a bounded number of rows whatever the pipeline holds: searching and sorting are the gateway's.
"use strict";

const ROWS = 200, POLL_MS = 3000, LEAST_PAUSE_MS = 500;
const iso = (ts) => new Date(ts).toISOString();
const clock = (ts) => iso(ts).slice(0, 19).replace("T", " ");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let token = sessionStorage.getItem("token");
let monitors = [];
let picks = 0;
let wake = () => {};
const drawn = new Map();

async function request(path, query = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { headers });
  byId("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// Draws only what has changed, so that a row is not replaced under the pointer for nothing.
async function refresh(name, path, query, draw) {
  const text = await (await request(path, query)).text();
  if (drawn.get(name) !== text) {
    await draw(JSON.parse(text));
    drawn.set(name, text);
  }
}

function describe(alert) {
  if (alert.type === "discord") return [alert.stream, `${alert.kind ?? "shape"}${alert.score ? `, score ${alert.score.toFixed(1)}` : ""}`];
  if (alert.type.startsWith("entropy")) return [alert.monitor, `${alert.entropy.toFixed(2)} bits, usually ${alert.low.toFixed(2)} to ${alert.high.toFixed(2)}`];
  const [label, value] = alert.type.startsWith("spread") ? ["z", alert.z] : ["r", alert.correlation];
  return [`${alert.a} ~ ${alert.b}`, value === null ? (alert.reason === "retired" ? "monitor retired" : "one sat out") : `${label} ${signed(value)}${alert.lag ? `, lag ${alert.lag}` : ""}`];
}

function drawAlerts(alerts) {
  const badge = (alert) => element("span", alert.type.replace(".", " "), `badge ${alert.type.replace(".", " ")}`);
  const cells = (alert) => [clock(alert.ts), badge(alert), ...describe(alert)];
  showTable(byId("alerts"), ["Time (UTC)", "Kind", "What", ""], alerts, cells, pick, "No alerts yet. The Pipeline panel says why.");
}

function drawPairs({ total, pairs }) {
  byId("pair-count").textContent = total > pairs.length ? `the strongest ${pairs.length} of ${count(total)}` : count(total);
  const cells = (pair) => [pair.a, pair.b, signed(pair.correlation), clock(pair.ts), pair.monitor];
  const whenEmpty = byId("search").value ? "No open pair matches." : "No pair is open.";
  showTable(byId("pairs"), ["Stream", "Stream", "r on forming", "Since (UTC)", "Monitor"], pairs, cells, pick, whenEmpty);
}

// Each cluster is a ring. Rings fill rows, largest first.
async function drawNetwork({ total, clusters }) {
  const target = byId("network");
  byId("cluster-count").textContent = total > clusters.length ? `the largest ${clusters.length} of ${count(total)}` : count(total);
  if (!total) return showMessage(target, "No pair is open.");
  const radii = clusters.map((cluster) => Math.sqrt(cluster.streams.length));
  const area = radii.reduce((sum, radius) => sum + (2 * radius + 2) ** 2, 0);
  const width = Math.sqrt((area * target.clientWidth) / target.clientHeight) * 1.1;
  const nodes = { x: [], y: [], text: [], textposition: [], customdata: [] }, edges = [{ x: [], y: [] }, { x: [], y: [] }], annotations = [];
  let left = 0, top = 0, rowRadius = radii[0];
  clusters.forEach((cluster, index) => {
    const radius = radii[index], size = cluster.streams.length;
    if (left > 0 && left + 2 * radius > width) [left, top, rowRadius] = [0, top + 2 * rowRadius + 2, radius];
    const [x, y] = [left + radius, -top - rowRadius];
    const places = cluster.streams.map((_, at) => [x + radius * Math.sin((2 * Math.PI * at) / size), y + radius * Math.cos((2 * Math.PI * at) / size)]);
    places.forEach(([nodeX, nodeY], at) => {
      const [a, b] = cluster.edges.find((edge) => edge[0] === at || edge[1] === at);
      nodes.x.push(nodeX), nodes.y.push(nodeY), nodes.text.push(plain(cluster.streams[at]));
      nodes.textposition.push(nodeY >= y ? "top center" : "bottom center");
      nodes.customdata.push([cluster.streams[b], cluster.streams[a]]);
    });
    for (const [a, b, r] of cluster.edges) {
      edges[+(r < 0)].x.push(places[a][0], places[b][0], null), edges[+(r < 0)].y.push(places[a][1], places[b][1], null);
    }
    if (cluster.size > size) annotations.push({ x, y, text: count(cluster.size), showarrow: false, bgcolor: "white" });
    left += 2 * radius + 2;
  });
  const few = nodes.x.length <= 10, thickness = few ? 2 : 0.7;
  const traces = [
    ...["together", "opposed"].map((name, index) => ({
      ...edges[index], name, mode: "lines", hoverinfo: "skip", opacity: 0.6, line: { color: [BLUE, ORANGE][index], width: thickness },
    })),
    { ...nodes, mode: few ? "markers+text" : "markers", cliponaxis: false, hoverinfo: "text", showlegend: false, marker: { color: "#1c2430", size: few ? 9 : 4 } },
  ];
  const layout = { annotations, showlegend: true, hovermode: "closest", margin: { l: 4, r: 4, t: 26, b: 4 } };
  await plot(target, traces, { ...layout, xaxis: { visible: false }, yaxis: { visible: false, scaleanchor: "x" } });
  target.removeAllListeners("plotly_click");
  target.on("plotly_click", ({ points: [{ customdata: [a, b] }] }) => pick({ monitor: byId("monitor").value, a, b }));
}

async function drawEntropy(curves) {
  if (!Object.keys(curves).length) return showMessage(byId("entropy"), "No entropy monitor has a full window.");
  const alerts = await (await request("alerts", { type: "entropy" })).json();
  const drawable = Object.entries(curves).map(([name, points]) => ({
    name, times: points.map((point) => iso(point.ts)), entropy: points.map((point) => point.entropy),
  }));
  const marks = alerts.filter((alert) => alert.ts >= curves[alert.monitor]?.[0].ts);
  return showEntropy(byId("entropy"), drawable, marks.map((alert) => ({ time: iso(alert.ts), entropy: alert.entropy })));
}

function drawWatch(pairs) {
  byId("watch-card").hidden = !pairs.length;
  const trace = (points) => ({
    name: plain(`${points[0].a} ~ ${points[0].b}`), mode: "lines", x: points.map((point) => iso(point.ts)), y: points.map((point) => point.correlation),
  });
  if (pairs.length) return plot(byId("watch"), pairs.map(trace), { showlegend: true, yaxis: { range: [-1.05, 1.05] } });
}

async function pick(item) {
  const target = byId("detail"), turn = ++picks;
  const title = (text, note) => ([byId("detail-title").textContent, byId("detail-note").textContent] = [text, note]);
  showMessage(target, "Reading…");
  if (item.type === "discord") {
    title(item.stream, `from ${clock(item.start)}; the match is from ${clock(item.neighbor)}`);
    return showDiscord(target, item.values, item.neighbor_values);
  }
  if (item.clusters) {
    title(item.monitor, `the largest clusters that ${item.type === "entropy.rise" ? "split" : "formed"} after ${clock(item.since)}`);
    const list = element("div", [], "scroll");
    target.replaceChildren(list);
    const cells = (cluster) => [count(cluster.size), cluster.parts.join(", "), cluster.streams.join(", ")];
    return showTable(list, ["Streams", "Largest parts", "Such as"], item.clusters, cells, null, "No cluster is named.");
  }
  const monitor = monitors.find(({ name }) => name === item.monitor);
  if (!monitor) return title(`${item.a} ~ ${item.b}`, ""), showMessage(target, "Its monitor has been retired.");
  title(`${item.a} ~ ${item.b}`, `the latest ${count(monitor.window)} steps`);
  try {
    const found = await (await request("series", [["monitor", item.monitor], ["stream", item.a], ["stream", item.b]])).json();
    const series = [item.a, item.b].map((name) => ({ ...found[name], name, times: found[name].ts.map(iso) }));
    if (turn === picks) await showPair(target, series, monitor.transform);
  } catch (error) {
    showMessage(target, error.message);
  }
}

function showState(state) {
  Object.assign(byId("state"), { textContent: state, className: `badge ${state}` });
}

async function refreshAll() {
  await refresh("summary", "summary", {}, (summary) => {
    byId("prefix").textContent = summary.prefix === "comove" ? "" : summary.prefix;
    showState(summary.ready ? "live" : "catching up");
    if (!monitors.length) byId("monitor").append(...summary.correlation.map(({ name }) => new Option(name, name)));
    monitors = summary.correlation;
    byId("monitor").hidden = monitors.length < 2;
  });
  await Promise.all([
    refresh("digests", "digests", { limit: ROWS }, drawDigests),
    refresh("watch", "watch", { limit: 12 }, drawWatch),
    refresh("alerts", "alerts", { type: byId("kind").value, limit: ROWS }, drawAlerts),
    refresh("pairs", "pairs", { q: byId("search").value, limit: ROWS }, drawPairs),
    refresh("network", "network", { monitor: byId("monitor").value }, drawNetwork),
    refresh("entropy", "entropy", {}, drawEntropy),
  ]);
}

// One round at a time. An alert or a keystroke ends the wait, but a burst of them cannot make rounds pile up.
async function keepFresh() {
  for (;;) {
    const woken = new Promise((resolve) => (wake = resolve));
    try {
      await refreshAll();
    } catch {
      drawn.delete("summary");
      showState("offline");
    }
    await Promise.all([pause(LEAST_PAUSE_MS), Promise.race([woken, pause(POLL_MS)])]);
  }
}

async function keepProgressFresh() {
  for (; ; await pause(POLL_MS)) {
    const draw = (lines) => byId("progress").replaceChildren(...lines.map((text) => element("li", text)));
    await refresh("progress", "progress", {}, draw).catch((error) => drawn.delete("progress") | draw([error.message]));
  }
}

// By fetch, because an EventSource cannot send the token.
async function listen() {
  for (; ; await pause(POLL_MS)) {
    try {
      const reader = (await request("events")).body.getReader();
      while (!(await reader.read()).done) wake();
    } catch {
      wake();
    }
  }
}

for (const id of ["kind", "search", "monitor"]) byId(id).oninput = () => wake();
byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", (token = byId("token").value));
  wake();
};
keepFresh(), keepProgressFresh(), listen();
