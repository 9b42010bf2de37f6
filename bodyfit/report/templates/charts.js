"use strict";

const { fps, span, findings } = JSON.parse(document.getElementById("timing").textContent);
const INK = "#1d2433";
const LINE_COLOURS = ["#1757a6", "#b4500a", "#1b7a3a", "#8e2d96", "#00747f", "#b3261e", "#5b6472", "#7a6500"];
const HEAT_COLOURS = [[0, "#ffffff"], [0.3, "#ffe08a"], [0.6, "#f08c2e"], [1, "#b71c1c"]];
// Plotly reads some markup in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function lineTraces({ frames, unit }, series) {
  return series.map(([name, values]) => ({
    x: frames.map((frame) => frame / fps), y: values, customdata: frames, name: plain(name),
    mode: "lines+markers", line: { width: 1.4 },
    // A value between two gaps has no line, so it gets a dot.
    marker: { size: values.map((_, index) => (values[index - 1] == null && values[index + 1] == null ? 6 : 0)), opacity: 1, line: { width: 0 } },
    hovertemplate: `%{y} ${unit} in frame %{customdata}`,
  }));
}

function rowTraces({ frames, series, kind, unit }) {
  const colours = kind === "heat"
    ? { zmax: 50, colorscale: HEAT_COLOURS, colorbar: { title: { text: unit }, thickness: 12, len: 200, lenmode: "pixels" } }
    : { zmax: 1, colorscale: [[0, "#ffffff"], [1, "#1757a6"]], showscale: false, ygap: 3 };
  return [{
    type: "heatmap", x: frames.map((frame) => frame / fps), y: series.map(([name]) => plain(name)), z: series.map(([, values]) => values),
    customdata: series.map(() => frames), zmin: 0, ...colours,
    hovertemplate: `%{y}, frame %{customdata}${kind === "heat" ? ": %{z} mm" : ""}<extra></extra>`,
  }];
}

function draw(element, chart, series = chart.series) {
  const hasRows = chart.kind === "heat" || chart.kind === "spans";
  const shapes = findings.map((frames) => frames.split(":")).map(([first, last]) => (
    { type: "rect", x0: first / fps, x1: last / fps, y0: 1, y1: 7, yref: "paper", ysizemode: "pixel", yanchor: 1, fillcolor: "#b3261e", line: { width: 0 } }));
  const layout = {
    height: hasRows ? 80 + (chart.kind === "heat" ? 13 : 20) * series.length : 220,
    margin: { l: 90, r: 190, t: 36, b: 36 }, shapes, font: { size: 11, color: INK }, colorway: LINE_COLOURS, showlegend: !hasRows,
    plot_bgcolor: chart.kind === "heat" ? "#c9ced6" : "white",
    xaxis: { title: { text: "seconds" }, range: span.map((frame) => frame / fps), showgrid: !hasRows, zeroline: false },
    xaxis2: { overlaying: "x", side: "top", range: span, showgrid: false, zeroline: false, tickformat: "d", tickprefix: "frame ", ticklabelstandoff: 8 },
    yaxis: hasRows
      ? { type: "category", dtick: 1, autorange: "reversed", tickfont: { size: 10 }, showgrid: false, fixedrange: true }
      : { title: { text: chart.unit }, rangemode: chart.kind === "choice" ? "normal" : "tozero", fixedrange: true },
  };
  const frameAxis = { x: [], y: [], xaxis: "x2", showlegend: false };
  const traces = hasRows ? rowTraces(chart) : lineTraces(chart, series);
  return Plotly.react(element, [...traces, frameAxis], layout, { displayModeBar: false, responsive: true, doubleClick: "reset" });
}

// The reader chooses one angle, and sees it for both sides.
function drawChoice(element, chart) {
  const sideless = (name) => name.replace(/^(left|right) /, "");
  const names = [...new Set(chart.series.map(([name]) => sideless(name)))];
  const select = document.createElement("select");
  select.ariaLabel = chart.title;
  select.append(...names.map((name) => new Option(name, name, false, name === "knee flexion")));
  element.previousElementSibling.append(" ", select);
  select.onchange = () => draw(element, chart, chart.series.filter(([name]) => sideless(name) === select.value));
  return select.onchange();
}

function offerFrames(zoom) {
  if (!("xaxis.range[0]" in zoom)) return;
  const [first, last] = [0, 1].map((end) => Math.min(Math.max(Math.round(zoom[`xaxis.range[${end}]`] * fps), span[0]), span[1]));
  aimForm(first, last);
}

for (const element of document.querySelectorAll(".chart")) {
  const chart = CHARTS[element.dataset.section][element.dataset.index];
  (chart.kind === "choice" ? drawChoice : draw)(element, chart).then(() => element.on("plotly_relayout", offerFrames));
}
