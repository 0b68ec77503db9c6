// Drawing with plotly. The numbers come from plots.py.

const NOT_FINITE = 1e30; // stands for NaN and infinity
const MANY_POINTS = 40; // beyond this, markers and error bars would hide the line
const TICK_CHARACTERS = 42; // that fit under a graph
// Told apart by shape as well as by colour.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b88400", "#56a0d3", "#8064c9", "#7f7f7f"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "star", "hexagon", "x"];

const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// plotly reads a subset of HTML in every label.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const errorText = (error) => (error >= NOT_FINITE ? "not finite" : error.toExponential(1));

function plot(element, traces, { xaxis, yaxis, ...layout }) {
  if (!window.Plotly) {
    const script = document.createElement("script");
    script.textContent = document.getElementById("plotly-source").textContent;
    document.head.append(script);
  }
  const axis = { gridcolor: theme("rule"), zeroline: false, automargin: true, exponentformat: "e" };
  const touch = matchMedia("(pointer: coarse)").matches; // where a drag should scroll the page
  const plain = {
    margin: { l: 44, r: 10, t: 8, b: 28 },
    font: { family: "system-ui, sans-serif", size: 11, color: theme("ink") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: "closest",
    dragmode: touch ? false : "zoom",
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
  };
  return Plotly.react(element, traces, { ...plain, ...layout }, { displayModeBar: false, responsive: true });
}

function pointAxis(points) {
  const longest = Math.max(...points.map(([name]) => name.length));
  const stride = Math.ceil((points.length * longest) / TICK_CHARACTERS);
  const tickvals = [...points.keys()].filter((index) => (points.length - 1 - index) % stride === 0);
  const margin = Math.max(0.4, points.length / 50);
  const range = [-margin, points.length - 1 + margin];
  const ticktext = tickvals.map((index) => asText(points[index][0]));
  return { tickvals, ticktext, range, showgrid: false, ticks: "outside", ticklabeloverflow: "allow" };
}

// Whole decades, so that a steady error is not blown up into a trend.
function decades(values) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  if (!logs.length) return { type: "log" };
  const [low, high] = [Math.floor(Math.min(...logs) - 0.1), Math.ceil(Math.max(...logs) + 0.1)];
  return { type: "log", range: [low - 0.05, high + 0.05], dtick: Math.ceil((high - low) / 7), tickformat: ".0e" };
}

function historyGraphs(elements, points, series) {
  const rows = [...series.point.keys()];
  const many = rows.length > MANY_POINTS;
  const xaxis = pointAxis(points);
  const label = (row, text) => `${asText(points[series.point[row]].join(" ").slice(0, 60))}<br>${text}`;
  const right = (row) => series.status[row] === "pass";
  const trace = (chosen, y, text) => ({
    x: chosen.map((row) => series.point[row]),
    y: chosen.map(y),
    hovertext: chosen.map((row) => (y(row) === null ? "" : label(row, text(row)))),
    hoverinfo: "text",
  });
  const solid = { mode: many ? "lines" : "lines+markers", line: { color: theme("link"), width: many ? 1 : 2 } };
  const crosses = { mode: "markers", marker: { symbol: "x", size: 10, color: theme("bad") } };
  // What a plot cannot place is written at its edge.
  const notes = (chosen, text, y) =>
    chosen.map((row) => ({
      ...{ x: series.point[row], y, yref: "paper", showarrow: false, font: { color: theme("bad") } },
      ...{ text: many ? "!" : text, hovertext: label(row, text), textangle: many ? 0 : -90 },
    }));
  const crashes = notes(rows.filter((row) => series.status[row] === "crashed").slice(-MANY_POINTS), "failed", 0.5);

  function errorGraph(element) {
    const drawable = (value) => (value > 0 && value < NOT_FINITE ? value : null);
    const [error, budget] = [series.error, series.budget].map((column) => (row) => drawable(column[row]));
    const verdict = (row) => (series.by_probe.includes(row) ? "fails a probe, and here: " : "wrong: ");
    const text = (row) => `${right(row) ? "" : verdict(row)}${errorText(series.error[row])}`;
    const unplaced = (test) => rows.filter((row) => test(series.error[row])).slice(-MANY_POINTS);
    const dashed = { mode: rows.length > 1 ? "lines" : "markers", line: { color: theme("faint"), dash: "dash", width: 1.5 } };
    const traces = [
      { ...trace(rows, budget, (row) => `budget ${errorText(series.budget[row])}`), ...dashed },
      { ...trace(rows, error, text), ...solid },
      { ...trace(rows.filter((row) => !right(row)), error, text), ...crosses },
    ];
    const annotations = [
      ...crashes,
      ...notes(unplaced((value) => value >= NOT_FINITE), "not finite", 1),
      ...notes(unplaced((value) => value === 0), "exact", 0).map((note) => ({ ...note, font: {} })),
    ];
    return plot(element, traces, { xaxis, yaxis: decades(traces.flatMap((one) => one.y)), annotations });
  }

  // A wrong result's time is a cross beside the line, and never a part of it.
  function speedGraph(element, column, unit, shapes) {
    const part = (index) => (row) => (right(row) && column[row] ? column[row][index] : null);
    const [value, low, high] = [0, 1, 2].map(part);
    const text = (row) => `${column[row][0]}${unit(row)} (${column[row][1]} to ${column[row][2]})`;
    const gaps = (end) => rows.map((row) => Math.abs(end(row) - value(row)));
    const bars = { array: gaps(high), arrayminus: gaps(low), color: theme("link"), thickness: 1 };
    const edge = (end) => ({ ...trace(rows, end, text), mode: "lines", line: { width: 0 }, hoverinfo: "skip" });
    const wrong = rows.filter((row) => !right(row) && column[row]);
    const traces = [
      ...(many ? [edge(low), { ...edge(high), fill: "tonexty", fillcolor: "rgba(100,150,200,0.3)" }] : []),
      { ...trace(rows, value, text), ...solid, error_y: many ? undefined : bars },
      { ...trace(wrong, (row) => column[row][0], (row) => `wrong: ${text(row)}`), ...crosses },
    ];
    const values = column.filter(Boolean).map((estimate) => estimate[0]);
    // At least a tenth each way, so that noise looks like noise.
    const include = values.length ? [Math.min(...values) * 0.9, Math.max(...values) * 1.1] : undefined;
    const yaxis = { autorangeoptions: { include }, rangemode: "nonnegative", exponentformat: "none" };
    const empty = { text: "none measured", xref: "paper", yref: "paper", showarrow: false };
    return plot(element, traces, { xaxis, yaxis, shapes, annotations: values.length ? crashes : [empty] });
  }

  const nearControl = series.control_is_peer && series.ratio.some((ratio) => ratio && ratio[0] > 0.5 && ratio[0] < 2);
  const parity = { type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: { color: theme("faint"), width: 1, dash: "dot" } };
  return Promise.all([
    errorGraph(elements[0]),
    speedGraph(elements[1], series.time, () => " µs", []),
    speedGraph(elements[2], series.ratio, (row) => `× ${asText(series.control[row])}`, nearControl ? [parity] : []),
  ]);
}

function tradeoffGraph(element, kernels) {
  const claims = [...new Set(kernels.map((kernel) => kernel.claim))].sort();
  const traces = claims.map((claim, index) => {
    const own = kernels.filter((kernel) => kernel.claim === claim);
    return {
      name: asText(claim),
      x: own.map((kernel) => kernel.error),
      y: own.map((kernel) => kernel.tflops),
      hovertext: own.map((k) => `${asText(k.kernel)} on ${asText(k.point)}<br>${k.tflops} TFLOP/s, error ${errorText(k.error)}`),
      hoverinfo: "text",
      mode: "markers",
      marker: { size: 10, opacity: 0.85, color: COLOURS[index % COLOURS.length], symbol: SYMBOLS[index % SYMBOLS.length] },
    };
  });
  return plot(element, traces, {
    xaxis: { ...decades(kernels.map((kernel) => kernel.error)), title: { text: "relative error" } },
    yaxis: { title: { text: "TFLOP/s" }, rangemode: "tozero", exponentformat: "none" },
    showlegend: true,
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
  });
}
