// Graphs, as SVG that takes its colours from the style sheet and whose points take the keyboard.

const MANY_POINTS = 40; // beyond this, markers would hide the line
const MARGIN = { left: 48, right: 14, top: 10, bottom: 24 };
const CHARACTER = 6.6; // the width of one on an axis, in pixels
const CROSS = "M-5,-5L5,5M-5,5L5,-5"; // always a wrong result, so it is none of the shapes below
// With the style sheet's eight colours, these make 56 markers. None is a sign that the grid uses.
const SHAPES = [
  "M-5,0a5,5 0 1,0 10,0a5,5 0 1,0 -10,0",
  "M-4.5,-4.5h9v9h-9z",
  "M0,-6.5L6.5,0L0,6.5L-6.5,0z",
  "M0,-7L2,-2.4L6.7,-2.2L3.1,1L4.1,5.7L0,3.1L-4.1,5.7L-3.1,1L-6.7,-2.2L-2,-2.4z",
  "M-6.5,-2.5h13v5h-13z",
  "M6,0L-5,6V-6z",
  "M-6,0L5,6V-6z",
];
const COLOURS = 8;

// A scale gives a value's share of the axis, and its ticks.
// Whole decades, so that a steady error is not blown up into a trend.
function logScale(values, most) {
  const logs = values.filter((value) => value > 0 && value < NOT_FINITE).map(Math.log10);
  const [low, high] = logs.length ? [Math.floor(Math.min(...logs) - 0.1), Math.ceil(Math.max(...logs) + 0.1)] : [-1, 0];
  const stride = Math.ceil((high - low + 1) / most);
  const powers = Array.from({ length: Math.floor((high - low) / stride) + 1 }, (_, step) => high - step * stride);
  const share = (value) => Math.min(Math.max((Math.log10(value) - low) / (high - low), 0), 1);
  return { share, ticks: logs.length ? powers.map((power) => [10 ** power, power ? `1e${power}` : "1"]) : [] };
}

function linearScale(low, high, unit = "") {
  const rough = (high - low) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  const values = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
  const ticks = values.map((value) => [value, `${Number(value.toPrecision(4))}${unit}`]);
  return { share: (value) => (value / step - first) / (last - first), ticks };
}

function pointScale(line, shown, width) {
  const longest = Math.max(...shown.map((at) => line.points[at].name.length));
  const stride = Math.ceil((shown.length * (longest + 2) * CHARACTER) / (width - MARGIN.left - MARGIN.right));
  // The labels count back from one that has room to its right.
  const last = shown.at(-1) - Math.floor((stride - 1) / 2);
  const ticks = shown.filter((at) => (last - at) % stride === 0).map((at) => [at, line.points[at].name]);
  return { share: (at) => (at - shown[0] + 0.5) / shown.length, ticks };
}

// `layout(width)` gives the two scales, the paths, and the points with their text.
function graph(title, layout, { height = 200 } = {}) {
  const [frame, readout] = [html("div", { class: "plot", style: `height: ${height}px` }), html("p", { class: "readout note" })];
  let drawnAt;
  new ResizeObserver(() => {
    const width = frame.clientWidth;
    if (width && width !== drawnAt) fill(frame, plot(layout(width), (drawnAt = width), height, readout));
  }).observe(frame);
  return html("figure", {}, html("figcaption", {}, title), frame, readout);
}

function plot({ xs, ys, paths = [], points }, width, height, readout) {
  const x = (value) => MARGIN.left + xs.share(value) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => height - MARGIN.bottom - ys.share(value) * (height - MARGIN.top - MARGIN.bottom);
  // A null breaks the path.
  const path = (pairs) => pairs.map((pair, index) => (pair ? `${pairs[index - 1] ? "L" : "M"}${x(pair[0])},${y(pair[1])}` : "")).join("");
  const marks = points.map((point) =>
    svg("path", {
      class: `point ${point.kind}`,
      d: point.shape,
      transform: `translate(${x(point.x)},${y(point.y)})`,
      role: "img",
      "aria-label": point.text,
      tabindex: -1,
    }));
  // One point is the graph's stop for Tab, and the arrow keys move it.
  let current;
  const show = (index) => {
    marks[current]?.setAttribute("tabindex", -1);
    marks[(current = index)]?.setAttribute("tabindex", 0);
    readout.textContent = points[index]?.text ?? "None was measured.";
  };
  show(Math.max(points.findIndex((point) => point.first), 0));
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    show(Math.min(Math.max(current + step, 0), marks.length - 1));
    marks[current].focus();
  };
  const onpointermove = ({ clientX, clientY, currentTarget }) => {
    const { left, top } = currentTarget.getBoundingClientRect();
    const distance = (index) => Math.hypot(x(points[index].x) + left - clientX, y(points[index].y) + top - clientY);
    show(least([...points.keys()], distance));
  };
  const attributes = { width, height, role: "group", "aria-label": "A graph. The arrow keys move between its points." };
  return svg("svg", { ...attributes, onkeydown, onpointermove, onpointerdown: onpointermove },
    ys.ticks.map(([value, text]) => [
      svg("path", { class: "rule", d: `M${MARGIN.left},${y(value)}H${width - MARGIN.right}` }),
      svg("text", { class: "y", x: MARGIN.left - 6, y: y(value) + 4 }, text),
    ]),
    xs.ticks.map(([value, text]) => [
      svg("path", { class: "rule", d: `M${x(value)},${height - MARGIN.bottom}v5` }),
      svg("text", { class: "x", x: x(value), y: height - 6 }, text),
    ]),
    paths.map(({ kind, pairs }) => svg("path", { class: kind, d: path(pairs) })),
    marks);
}

// A case's error, time, and time over its control's, at the points shown. `first` is read out first.
function historyGraphs(one, shown, first) {
  const { line } = one;
  const ran = shown.filter((at) => ranAt(one, at));
  const many = ran.length > MANY_POINTS;
  const verdict = (at) => (passedAt(one, at) ? "" : one.byProbe.includes(at) ? "fails a probe; " : `${one.state[at]}; `);
  const point = (at, y, text) => ({
    x: at,
    y,
    text: `${`${line.points[at].name} ${line.points[at].subject}`.trim().slice(0, 70)}: ${verdict(at)}${text}`,
    shape: passedAt(one, at) ? SHAPES[0] : CROSS,
    kind: passedAt(one, at) ? (many ? "passed quiet" : "passed") : "cross",
    first: at === (ran.includes(first) ? first : ran.at(-1)),
  });
  const budgetAt = (at) => figure(one.budget[at]);
  const errors = (width) => ({
    xs: pointScale(line, shown, width),
    ys: logScale(ran.flatMap((at) => [errorAt(one, at), budgetAt(at)]), 7),
    paths: [
      // Each reaches a little to either side, so that a single point's shows.
      { kind: "budget", pairs: ran.filter(budgetAt).flatMap((at) => [-0.3, 0.3].map((side) => [at + side, budgetAt(at)])) },
      { kind: "curve", pairs: ran.map((at) => errorAt(one, at) !== null && [at, errorAt(one, at)]) },
    ],
    // What has no place on the scale lies at its edge.
    points: ran.map((at) => {
      const error = errorAt(one, at);
      const budget = budgetAt(at) ? `, budget ${errorText(budgetAt(at))}` : "";
      return point(at, error ?? Infinity, error === null ? "no output" : `error ${errorText(error)}${budget}`);
    }),
  });
  // A wrong result's time is a cross beside the line, and never a part of it.
  const speeds = (column, { scale = 1, unit, text }) => (width) => {
    const timed = ran.filter((at) => column[at]);
    const value = (at, part = 0) => figure(column[at][part]) / scale;
    const values = timed.length ? timed.map((at) => value(at)) : [1];
    // At least a tenth each way, so that noise looks like noise.
    const [low, high] = [Math.min(...values) * 0.9, Math.max(...values) * 1.1];
    const interval = (at) => [null, [at, Math.max(value(at, 1), low)], [at, Math.min(value(at, 2), high)]];
    return {
      xs: pointScale(line, shown, width),
      ys: timed.length ? linearScale(low, high, unit) : { ticks: [] },
      paths: [
        { kind: "interval", pairs: timed.filter((at) => passedAt(one, at)).flatMap(interval) },
        { kind: "curve", pairs: ran.map((at) => column[at] && passedAt(one, at) && [at, value(at)]) },
      ],
      points: timed.map((at) => point(at, value(at), text(at, column[at].map(figure)))),
    };
  };
  const [scale, unit] = ran.every((at) => (timeAt(one, at) ?? 1) >= 1e-3) ? [1e-3, "ms"] : [1e-6, "µs"];
  const controls = unique(ran.filter((at) => one.ratio[at]).map((at) => controlText(one, at)));
  const timeText = (_, [time, ...ends]) => `time ${secondsText(time)} (${ends.map(secondsText).join(" to ")})`;
  const overText = (at, [ratio]) => `${ratioText(ratio)} the time of ${controlText(one, at)}`;
  return [
    graph(["Relative error ", note("dashed: its budget")], errors),
    graph([`Time, ${unit} `, note("with its 95% interval")], speeds(one.time, { scale, text: timeText })),
    graph([`Time ÷ ${controls.join(" or ") || "the control"} `, note("lower is faster")], speeds(one.ratio, { unit: "×", text: overText })),
  ];
}

// A kernel's graphs, with a choice of shape. `first` is the point of most interest.
function kernelGraphs(panel, kernel, { problem, first, onchoose }) {
  const { cases } = kernel;
  const points = [...cases[0].line.points.keys()];
  const id = panel.closest("[id]").id;
  const shape = html("select", { id: `${id}-shape` }, cases.map((one) => new Option(one.label, one.problem, false, one.problem === problem)));
  const near = html("input", { type: "checkbox", id: `${id}-near` });
  const three = html("div", { class: "three" });
  const draw = () => {
    const shown = points.filter((at) => !near.checked || Math.abs(at - first) < MANY_POINTS / 2);
    fill(three, historyGraphs(cases[shape.selectedIndex], shown, first));
  };
  shape.onchange = onchoose ? () => onchoose(shape.value) : draw;
  near.onchange = draw;
  draw();
  fill(panel,
    html("div", { class: "controls" },
      html("strong", {}, kernel.name),
      html("label", {}, "Shape ", shape),
      points.length > MANY_POINTS && html("label", {}, near, ` Only near ${cases[0].line.points[first].name}`),
      note("✕ is a wrong result. Point at a graph, or Tab to it and use ← and →.")),
    html("p", { class: "note" }, kernel.computes),
    three);
}

// A claim has the same marker on every shape and machine.
const CLAIMS = unique(SITE.tradeoffs.flatMap(({ problems }) => problems.flatMap(({ kernels }) => kernels.map(({ claim }) => claim)))).sort();

function markerOf(claim) {
  const index = CLAIMS.indexOf(claim);
  return { shape: SHAPES[index % SHAPES.length], kind: `colour-${index % COLOURS}` };
}

// `chosen` are the kernels to stand out, if there are any.
function tradeoffGraph(kernels, chosen) {
  const fastestFirst = kernels.toSorted((one, other) => other.tflops - one.tflops);
  const points = kernels.toSorted((one, other) => one.error - other.error).map((row) => {
    const { shape, kind } = markerOf(row.claim);
    const text = `${row.kernel} (${row.claim}) on ${row.point}: ${row.tflops} TFLOP/s, error ${errorText(row.error)}`;
    const dimmed = chosen.length && !chosen.includes(row.kernel);
    return { x: row.error, y: row.tflops, shape, kind: dimmed ? `${kind} dimmed` : kind, text, first: row === fastestFirst[0] };
  });
  const layout = (width) => ({
    xs: logScale(kernels.map(({ error }) => error), width / 70),
    ys: linearScale(0, fastestFirst[0].tflops),
    points,
  });
  const marker = ({ shape, kind }) => svg("svg", { width: 20, height: 14, "aria-hidden": "true" }, svg("path", { class: kind, d: shape, transform: "translate(7,7)" }));
  const fastest = unique(fastestFirst.map(({ claim }) => claim)).map((claim) => fastestFirst.find((row) => row.claim === claim));
  return html("div", { class: "beside" },
    graph(["TFLOP/s (up) against relative error (across) ", note("the top left is best")], layout, { height: 340 }),
    html("div", { class: "scroll" }, html("table", {},
      html("thead", {}, html("tr", {}, ["precision", "fastest kernel", "TFLOP/s", "error"].map((title) => html("th", {}, title)))),
      html("tbody", {}, fastest.map((row) =>
        html("tr", {}, [[marker(markerOf(row.claim)), row.claim], row.kernel, `${row.tflops}`, errorText(row.error)].map((cell) => html("td", {}, cell))))))));
}
