// Two points side by side, on the chosen cases.

const MOST_OPEN = 3; // kernels whose shapes are listed at once
const MOST_OPEN_ROWS = 60;
const MOST_CHANGED = 8; // kernels listed before the rest are folded away

const tag = (outcome, text) => {
  const [sign, colour] = OUTCOMES[outcome];
  return html("span", { class: `tag ${colour}` }, `${sign} ${text}`.trim());
};

function changeText(change) {
  const [, doubt, way] = change.outcome.match(/^(perhaps )?(.*)/);
  if (hasFactor(change)) return `${doubt ?? ""}${factorText(change.factor)} ${way}`;
  return /slower|faster/.test(way) ? `${change.outcome} against its control` : change.outcome;
}

function sideBySide(line, cases, from, to) {
  const rows = compareCases(cases.filter((one) => [from, to].some((at) => ranAt(one, at) || brokenAt(one, at))), from, to);
  if (!rows.length) return html("p", {}, `Neither ${line.noun} ran these cases.`);
  const kernels = [...Map.groupBy(rows, (row) => row.case.kernel)].map(([kernel, own]) => ({ kernel, rows: own, found: tally(own) }));
  const rank = ({ found }) => Object.keys(OUTCOMES).indexOf(found[0].outcome);
  const moved = ({ found }) => found.some(({ outcome }) => !outcome.startsWith("perhaps"));
  const changed = kernels.filter(moved).sort((a, b) => rank(a) - rank(b) || b.found[0].found[0].factor - a.found[0].found[0].factor);
  const steady = kernels.filter((one) => !moved(one));
  const list = (part) => part.map((one) => kernelRow(one, from, to, kernels.length <= MOST_OPEN && rows.length <= MOST_OPEN_ROWS));
  const rest = (id, part, title) => part.length > 0 && folded(id, count(part.length, title), () => list(part));
  const total = workloadTotal(rows);
  return [
    from === to ? html("p", {}, line.points.length > 1 ? `Choose another ${line.noun} to compare.` : `Only one ${line.noun} has been measured.`) : gainsAndLosses(rows, line.points[to].name),
    total && html("p", { class: "total" }, totalText(total)),
    kernels.length <= MOST_OPEN ? list([...changed, ...steady]) : [
      list(changed.slice(0, MOST_CHANGED)),
      rest("more-changed", changed.slice(MOST_CHANGED), "more changed kernel"),
      rest("unchanged", steady, from === to ? "kernel" : "unchanged kernel"),
    ],
    from !== to && html("p", { class: "note" }, "To time the two in turns, in the suite's folder: ", html("code", { class: "command" }, compareCommand(line, cases, from, to))),
  ];
}

function gainsAndLosses(rows, name) {
  const [found, cases] = [tally(rows), rows.map((row) => row.case)];
  const item = (one) => {
    const own = one.found.map(({ row }) => row.case);
    const where = hasFactor(one.found[0]) ? `${own.length > 1 ? "most: " : ""}${own[0].kernel.name} at ${own[0].label}` : some(namesOf(own));
    return html("li", {}, tag(one.outcome, tallyText(one, cases)), " ", note(where));
  };
  const side = (gain, title) => {
    const own = found.filter((one) => one.gain === gain);
    return html("div", {}, html("h4", {}, title), html("ul", {}, own.length ? own.map(item) : html("li", { class: "note" }, "Nothing")));
  };
  const neither = found.some((one) => !one.gain);
  return html("div", { class: "trades" }, side(1, `With ${name} you gain`), side(-1, "You lose"), neither && side(0, "Neither, or unclear"));
}

function kernelRow({ kernel, rows, found }, from, to, open) {
  const tags = found.map((one) => [tag(one.outcome, `${one.outcome} on ${one.found.length}${rangeText(one.found)}`), " "]);
  const summary = [
    html("span", {}, html("strong", {}, kernel.name), html("span", { class: "figures" }, kernel.computes)),
    html("span", {}, note(found.length ? `Of ${count(rows.length, "shape")}: ` : `${from === to ? "" : "The same on "}${count(rows.length, "shape")}`), tags),
  ];
  const names = unique([from, to]).map((at) => kernel.cases[0].line.points[at].name).join(" → ");
  const titles = ["shape", `relative error, ${names}`, `time, ${names}`, "time ÷ its control's"];
  const table = () =>
    html("table", { class: "shapes" },
      html("thead", {}, html("tr", {}, titles.map((title) => html("th", {}, title)))),
      html("tbody", {}, rows.map((row) => shapeRow(row, from, to))));
  return folded(`sides:${kernel.name}`, summary, table, { open, kind: "kernel" });
}

function shapeRow(row, from, to) {
  const one = row.case;
  const both = (text) => unique([from, to]).map((at, side) => text(at, side) ?? "–").join(" → ");
  const error = (at) => {
    if (!ranAt(one, at) || errorAt(one, at) === null) return one.state[at];
    const fault = one.byProbe.includes(at) ? " (fails a probe)" : passedAt(one, at) ? "" : ` (${one.state[at]})`;
    return errorText(errorAt(one, at)) + fault;
  };
  // A wrong result's time is no offer.
  const time = (at, side) => (soundAt(one, at) && one.time[at] ? secondsText(row.seconds?.[side] ?? timeAt(one, at)) : null);
  const hasRatio = (at) => soundAt(one, at) && one.ratio[at];
  const controls = unique([from, to].filter(hasRatio).map((at) => controlText(one, at)));
  const said = (change) => change && [" ", tag(change.outcome, changeText(change))];
  return html("tr", {},
    html("th", { scope: "row" }, one.label, one.calls > 0 && [" ", note(count(one.calls, "call"))]),
    html("td", { "data-label": "error" }, both(error), said(row.status), said(row.accuracy)),
    html("td", { "data-label": "time" }, both(time), said(row.speed), row.paired && [" ", note("timed in turns")]),
    html("td", { "data-label": "ratio" }, both((at) => (hasRatio(at) ? ratioText(ratioAt(one, at)) : null)), " ", note(controls.join(" → "))));
}

function compareCommand(line, cases, from, to) {
  const [kernels, shapes] = ["kernel", "shape"].map((key) => query().has(key));
  // The slash keeps a name from matching every kernel that starts the same.
  const only = kernels ? namesOf(cases).flatMap((name) => (name.startsWith("-") ? [`-k${name}/`] : ["-k", `${name}/`])) : [];
  const sizes = shapes ? ["--shapes", unique(cases.map((one) => one.problem)).join(",")] : [];
  const workload = cases.every((one) => one.workload.length) ? cases[0].workload : [];
  const ends = [from, to].map((at) => line.points[at].full);
  return ["gemmbench", "compare", ...ends, ...only, ...workload, ...sizes, ...line.device].map(shellWord).join(" ");
}
