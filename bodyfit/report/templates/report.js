"use strict";

// A page can't write to the output folder, so its marks wait in the browser until they are saved as a file.
const STORE = "bodyfit marks " + new URL("..", document.currentScript.src).pathname;
const waiting = () => JSON.parse(localStorage.getItem(STORE) || "{}");
const targetOf = ({ dataset }) => JSON.stringify([dataset.take, dataset.fit, dataset.frames]);

function showMarks() {
  const marks = waiting(), count = Object.keys(marks).length, footer = document.getElementById("unsaved");
  for (const control of document.querySelectorAll(".marking")) {
    control.dataset.verdict = marks[targetOf(control)]?.verdict ?? control.dataset.verdict;
  }
  footer.hidden = !count;
  footer.firstElementChild.textContent = `${count} mark${count === 1 ? " is" : "s are"} only in this browser.`;
}

function forgetMarksThatAreKept() {
  const marks = waiting();
  for (const control of document.querySelectorAll(".marking")) {
    if (marks[targetOf(control)]?.verdict === (control.dataset.verdict || "cleared")) delete marks[targetOf(control)];
  }
  localStorage.setItem(STORE, JSON.stringify(marks));
}

function mark(control, chosen) {
  const { take, fit, frames } = control.dataset, verdict = control.dataset.verdict === chosen ? "cleared" : chosen;
  const marks = { ...waiting(), [targetOf(control)]: { take, fit, verdict, frames: frames || null } };
  localStorage.setItem(STORE, JSON.stringify(marks));
  showMarks();
}

function saveMarks() {
  const file = new Blob([JSON.stringify({ marks: Object.values(waiting()) })], { type: "application/json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "marks.json" }).click();
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0], order = (heading.dataset.order = -(heading.dataset.order ?? 1));
  const compare = (a, b) => (a.dataset.value ? a.dataset.value - b.dataset.value : b.textContent.localeCompare(a.textContent));
  body.append(...[...body.rows].sort((a, b) => order * compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex])));
}

function drawChart(element, { charts, span, stretches }) {
  // Plotly reads some markup in its labels.
  const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const { frames, lines } = charts[element.dataset.chart], unit = element.dataset.unit, heatmap = "heatmap" in element.dataset;
  const traces = heatmap
    ? [{
        type: "heatmap", x: frames, y: lines.map(([name]) => plain(name)), z: lines.map(([, values]) => values), zmin: 0, zmax: 50,
        colorscale: [[0, "#ffffff"], [0.3, "#ffe08a"], [0.6, "#f08c2e"], [1, "#b71c1c"]], colorbar: { title: { text: unit }, thickness: 12 },
        hovertemplate: "%{y}, frame %{x}: %{z} mm<extra></extra>",
      }]
    : lines.map(([name, values]) => ({ x: frames, y: values, name: plain(name), mode: "lines", line: { width: 1.4 } }));
  const shapes = heatmap ? [] : stretches.map(({ first, last }) => (
    { type: "rect", x0: first, x1: last, y0: 0, y1: 1, yref: "paper", fillcolor: "#c62828", opacity: 0.09, line: { width: 0 } }));
  Plotly.newPlot(element, traces, {
    height: heatmap ? 70 + 11 * lines.length : 210, margin: { l: 90, r: 140, t: 8, b: 36 }, shapes, font: { size: 11 },
    plot_bgcolor: heatmap ? "#c9ced6" : "white", xaxis: { title: { text: "frame" }, range: span, showgrid: !heatmap },
    yaxis: heatmap ? { type: "category", dtick: 1, tickfont: { size: 9 }, showgrid: false } : { title: { text: unit }, rangemode: "tozero" },
  }, { displayModeBar: false, responsive: true });
}

for (const button of document.querySelectorAll(".marking button")) button.onclick = () => mark(button.parentElement, button.value);
for (const heading of document.querySelectorAll(".sortable thead th")) heading.onclick = () => sortBy(heading);
for (const element of document.querySelectorAll(".chart")) drawChart(element, JSON.parse(document.getElementById("data").textContent));
document.getElementById("save-marks").onclick = saveMarks;
forgetMarksThatAreKept();
showMarks();
