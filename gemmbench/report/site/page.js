// Drawing what the address chooses.

// The link names the part of the page in which the choice was made, so that it opens there.
const choose = (changes, part = "#pins") => go(addressWith(changes, part));
const showKernels = chooser("kernel", "kernel", choose);
const showShapes = chooser("shape", "shape", choose);

function draw() {
  const asked = query();
  const [kernels, shapes] = [asked.getAll("kernel"), asked.getAll("shape")];
  const onlyKnown = SITE.lines.every((line) => line.kernels.every((kernel) => kernel.known));
  const wanted = (kernel) => (kernels.length ? kernels.includes(kernel.name) : onlyKnown || !kernel.known);
  const offered = SITE.lines.map((line) => line.kernels.filter(wanted).flatMap((kernel) => kernel.cases));
  showKernels(kernelOptions(), kernels);
  showShapes(shapeOptions(offered.flat()), shapes);
  const pins = offered
    .map((cases) => cases.filter((one) => !shapes.length || shapes.includes(one.problem)))
    .filter((cases) => cases.length)
    .map((cases) => ({ ...pinFor(cases[0].line, cases, kernels.length > 0), chosen: cases }));
  const named = pins.filter(({ line }) => line.name === asked.get("line"));
  // Unless the address says, a line that has something to compare comes first.
  const pin = named.find(({ line }) => line.stack === asked.get("stack")) ?? named[0] ?? pins.find(({ rival }) => rival !== undefined) ?? pins[0];
  fill(byId("glance"), note(kernels.length || shapes.length ? "For your choice, pin" : "For all kernels, pin"), pins.map((one) => chip(one, pins)));
  fill(byId("lines"), pins.map((one) => chip(one, pins, pin)));
  byId("line").hidden = !pin;
  fill(byId("answer"), pin ? [answerFor(pin), kernels.length > 0 && findingsFor(pin)] : html("p", {}, "None of these kernels was measured on these shapes."));
  if (pin) drawLine(pin, named.includes(pin) || !asked.has("line") ? asked : new URLSearchParams());
  drawTradeoffs(asked, kernels, shapes);
}

// With `current`, it is a tab of the section. Otherwise it leads there from the top of the page.
function chip({ line, cases, at }, pins, current) {
  const twins = pins.filter((other) => other.line.name === line.name && other.line !== line);
  const where = twins.length > 0 && (twins.some((other) => other.line.machine === line.machine) ? `${line.machine}, ${line.measured}` : line.machine);
  const broken = kernelsOf(cases.filter((one) => brokenAt(one, at))).length;
  const href = addressWith({ line: line.name, stack: line.stack, old: null, new: null, graph: null, at: null }, "#pins");
  const attributes = current ? { id: `tab:${line.name}:${line.stack}`, class: "stay", "aria-current": current.line === line && "true" } : {};
  return html("a", { href, title: `${line.machine}: ${line.about}`, ...attributes },
    `${line.name} `, html("strong", {}, line.points[at].name), broken > 0 && html("span", { class: "open" }, ` ${broken} broken`), where && [" ", note(where)]);
}

function drawLine(pin, asked) {
  const { line, chosen } = pin;
  const pointOf = (key, usual) => (line.points.findIndex(({ name }) => name === asked.get(key)) + 1 || usual + 1) - 1;
  const [from, to] = [pointOf("old", Math.min(pin.at, pin.rival ?? pin.at)), pointOf("new", Math.max(pin.at, pin.rival ?? pin.at))];
  const here = { line: line.name, stack: line.stack };
  for (const [id, selected] of [["old", from], ["new", to]]) {
    const text = ({ name, subject, yanked }, at) => [name, subject.slice(0, 40), at === pin.at && "(pin this)", yanked !== null && "(yanked)"].filter(Boolean).join(" ");
    fill(byId(id), line.points.map((point, at) => new Option(text(point, at), point.name, false, at === selected)).reverse());
    byId(id).onchange = () => choose({ ...here, old: byId("old").value, new: byId("new").value }, "#sides");
  }
  const unknown = asked.getAll("old").concat(asked.getAll("new")).filter((name) => !line.points.some((point) => point.name === name));
  fill(byId("comparison"),
    unknown.length > 0 && html("p", { class: "notice" }, `This line has no results for ${listed(unknown)}.`),
    sideBySide(line, chosen, from, to));

  byId("figures").checked = asked.has("figures");
  byId("figures").onchange = ({ target }) => choose({ figures: target.checked ? "all" : null }, "#history");
  const { content, worst, crowded } = gridOf(pin, chosen, [from, to], asked.has("figures"));
  fill(byId("grid"), content);
  byId("every-figure").hidden = !crowded;

  const kernel = kernelsOf(chosen).find(({ name }) => name === asked.get("graph")) ?? worst.kernel;
  const own = chosen.filter((one) => one.kernel === kernel);
  const troubled = least(own, (one) => Math.min(...one.finding.map((number) => number ?? Infinity)));
  const onchoose = (at) => choose({ ...here, graph: kernel.name, at }, "#graphs");
  kernelGraphs(byId("graphs"), kernel, { problem: asked.get("at") ?? troubled.problem, first: to, onchoose });
}

function drawTradeoffs(asked, kernels, shapes) {
  if (!SITE.tradeoffs.length) return;
  fill(byId("tradeoffs"), SITE.tradeoffs.map(({ machine, problems }, index) => {
    const among = (names) => problems.find(({ problem }) => names.includes(problem));
    const shown = among([asked.get("plot")]) ?? among(shapes) ?? problems[0];
    const options = problems.map((one) => new Option(one.label, one.problem, false, one === shown));
    const select = html("select", { id: `plot-${index}`, onchange: ({ target }) => choose({ plot: target.value }, "#tradeoff") }, options);
    return html("div", { class: "tradeoff" },
      html("div", { class: "controls" }, html("h3", {}, machine), html("label", {}, "Shape ", select)),
      tradeoffGraph(shown.kernels, kernels));
  }));
}

for (const panel of document.querySelectorAll(".finding .graphs")) {
  const [finding, wanted] = [panel.closest(".finding"), panel.dataset];
  finding.unfold = () => {
    if (panel.children.length) return;
    const line = SITE.lines.find(({ name, stack }) => name === wanted.line && stack === wanted.stack);
    const first = line.points.findIndex(({ name }) => name === wanted.point);
    kernelGraphs(panel, line.kernels.find(({ name }) => name === wanted.kernel), { problem: wanted.problem, first });
  };
  finding.addEventListener("toggle", finding.unfold);
}

byId("explorer")?.addEventListener("click", (event) => {
  if (location.protocol !== "file:") return;
  event.preventDefault();
  byId("explorer-help").hidden = false;
  byId("explorer-help").scrollIntoView();
});

const go = keepPlace(draw);
