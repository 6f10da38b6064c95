// Tables and charts, for the dashboard and the report. Names come from users, and are only ever set as text.
"use strict";

const BLUE = "#2563eb", ORANGE = "#ea580c", GREY = "#98a2b3";
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const signed = (number, digits = 3) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(digits);
// Plotly reads a subset of HTML in its labels.
const plain = (text) => String(text).replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);

function element(tag, content, className) {
  const made = document.createElement(tag);
  made.append(...[content].flat());
  if (className) made.className = className;
  return made;
}

function showMessage(target, text) {
  Plotly.purge(target);
  target.replaceChildren(element("p", text, "empty"));
}

function showTable(target, headings, items, cellsOf, onPick, whenEmpty) {
  if (!items.length) return showMessage(target, whenEmpty);
  const rows = items.map((item) => {
    const row = element("tr", cellsOf(item).map((cell) => {
      const made = element("td", cell);
      made.title = made.textContent;
      return made;
    }));
    if (onPick) {
      row.tabIndex = 0;
      row.onclick = () => onPick(item);
      row.onkeydown = (event) => event.key === "Enter" && onPick(item);
    }
    return row;
  });
  const head = element("thead", element("tr", headings.map((heading) => element("th", heading))));
  target.replaceChildren(element("table", [head, element("tbody", rows)]));
}

function plot(target, traces, layout) {
  target.querySelector(".empty")?.remove();
  const axis = { gridcolor: "#eef0f3", zeroline: false, automargin: true };
  const axes = Object.fromEntries(
    ["xaxis", "yaxis", "yaxis2"].filter((name) => name !== "yaxis2" || layout.yaxis2).map((name) => [name, { ...axis, ...layout[name] }]),
  );
  const base = {
    margin: { l: 44, r: 12, t: 26, b: 30 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#475467" },
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    uirevision: "kept",
  };
  return Plotly.react(target, traces, { ...base, ...layout, ...axes }, { displayModeBar: false, responsive: true });
}

const line = (name, x, y, color, more) =>
  ({ name: plain(name), x, y, mode: "lines", line: { color, width: 1.6 }, ...more });

function standardised(values) {
  const present = values.filter((value) => value !== null);
  const mean = present.reduce((sum, value) => sum + value, 0) / present.length;
  const deviation = Math.sqrt(present.reduce((sum, value) => sum + (value - mean) ** 2, 0) / present.length) || 1;
  return values.map((value) => (value === null ? null : (value - mean) / deviation));
}

// Each of `series` has a name, times, raw values and transformed ones.
function showPair(target, series, transform) {
  const stacked = transform !== "none";
  const traces = series.flatMap((one, index) => {
    const color = [BLUE, ORANGE][index], group = { legendgroup: String(index) };
    const levels = line(one.name, one.times, standardised(one.values), color, { ...group, customdata: one.values, hovertemplate: "%{customdata}" });
    const moves = line(one.name, one.times, standardised(one.transformed), color, { ...group, yaxis: "y2", showlegend: false });
    return stacked ? [levels, moves] : [levels];
  });
  return plot(target, traces, {
    uirevision: series.map((one) => one.name).join(),
    hovermode: "x",
    xaxis: { anchor: stacked ? "y2" : "y" },
    yaxis: { title: { text: "level (z)" }, domain: [stacked ? 0.46 : 0, 1] },
    ...(stacked && { yaxis2: { title: { text: `${transform} (z)` }, domain: [0, 0.4] } }),
  });
}

function showDiscord(target, shape, neighbor) {
  const steps = shape.map((_, step) => step);
  const traces = [["its nearest match", neighbor, GREY], ["the discord", shape, ORANGE]].map(([name, values, color]) =>
    line(name, steps, standardised(values), color, { customdata: values, hovertemplate: "%{customdata}" }));
  const axes = { xaxis: { title: { text: "steps" } }, yaxis: { title: { text: "shape (z)" } } };
  return plot(target, traces, { uirevision: String(shape[0]), hovermode: "x", ...axes });
}

// Each of `curves` has a name, times and entropies. `marks` are alerts, each with a time and an entropy.
function showEntropy(target, curves, marks) {
  const colors = [BLUE, "#0d9488", "#7c3aed", GREY];
  const traces = curves.map((curve, index) => line(curve.name, curve.times, curve.entropy, colors[index % colors.length]));
  const [x, y] = [marks.map((mark) => mark.time), marks.map((mark) => mark.entropy)];
  if (marks.length) traces.push({ name: "alert", x, y, mode: "markers", marker: { color: ORANGE, size: 9 } });
  return plot(target, traces, { showlegend: true, yaxis: { title: { text: "bits" }, rangemode: "tozero" } });
}
