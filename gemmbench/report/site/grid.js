// A line as kernels by points, on the chosen cases.

const MOST_WIDE = 7; // columns that all have room for figures
const MOST_UNFOLDED = 40; // points
const MOST_COLUMNS = 60;
const MOST_ROWS = 16; // beyond this, kernels in which nothing changed are folded away
const SIGNS = Object.fromEntries(SITE.signs);
const STATES = Object.keys(SIGNS); // worst first
const worstState = (states) => STATES.find((state) => states.includes(state)) ?? "not measured";

// A kernel's cases at one point: their state, the finding to blame, and what they gained.
function cellOf(cases, at) {
  const broken = cases.filter((one) => brokenAt(one, at));
  // Right on other shapes says nothing of the one on which it broke.
  if (broken.length) return { state: worstState(broken.map((one) => one.state[at])), finding: findingAt(broken[0], at), changes: [] };
  const stateOf = (one) => (passedAt(one, at) && findingAt(one, at)?.kind) || one.state[at];
  let state = worstState(cases.map(stateOf));
  if (state === "right" && cases.some((one) => one.state[at] === "undecided")) state = "lightly judged";
  const blamed = cases.find((one) => stateOf(one) === state && passedAt(one, at) && findingAt(one, at));
  const finding = blamed && findingAt(blamed, at);
  // A finding is weighed against all that changed since its last good point.
  let since = finding?.before ?? at - 1;
  while (since >= 0 && !cases.some((one) => ranAt(one, since))) since--;
  const rows = since < 0 ? [] : telling(cases, since, at);
  const isGain = ({ outcome }) => outcome === "faster" || outcome === "more accurate";
  const gains = state === "wrong on purpose" ? [] : tally(rows).filter(isGain);
  const losses = ["less accurate", "slower"].map((kind) => [kind, cases.filter((one) => stateOf(one) === kind).length]);
  const changes = [...gains.map(({ outcome, found }) => [outcome, found.length]), ...losses.filter(([, number]) => number)];
  return { state, finding, changes, gained: gains.length > 0 };
}

// On a long line, a run of points in which no kernel changes is one column. Those in `apart` stay alone.
function columnsOf(rows, total, apart) {
  const columns = [];
  const seen = [];
  for (let at = 0; at < total; at++) {
    let changed = total <= MOST_UNFOLDED || at === 0 || apart.includes(at) || apart.includes(at - 1);
    rows.forEach(({ cells }, row) => {
      if (cells[at].state === "not measured") return;
      const mark = `${cells[at].state} ${cells[at].finding?.id}`;
      changed ||= (seen[row] ?? mark) !== mark || (cells[at].gained && !cells[at].finding);
      seen[row] = mark;
    });
    changed ? columns.push([at]) : columns.at(-1).push(at);
  }
  return columns;
}

// Ratios to two controls have no mean, so a cell's is over the shapes that have its commonest.
function meanRatio(cases, at) {
  const timed = cases.filter((one) => soundAt(one, at) && one.ratio[at]);
  const [control, own] = least([...Map.groupBy(timed, (one) => controlText(one, at))], ([, same]) => -same.length) ?? [];
  return own && { control, ratio: Math.exp(sum(own.map((one) => Math.log(ratioAt(one, at)))) / own.length), shapes: own.length };
}

function cellFigures(cases, at, usual) {
  const ran = cases.filter((one) => ranAt(one, at) && errorAt(one, at) !== null);
  const shown = ran.filter((one) => !one.byProbe.includes(at));
  const worst = Math.max(...shown.map((one) => errorAt(one, at)));
  const mean = !cases.some((one) => brokenAt(one, at)) && meanRatio(cases, at);
  const unusual = mean && [mean.control !== usual?.control && ` ${mean.control}`, mean.shapes !== usual?.shapes && ` on ${count(mean.shapes, "shape")}`];
  return [
    ran.length > 0 && html("small", {}, shown.length ? `error ${errorText(worst)}` : "fails a probe"),
    mean && html("small", {}, `time ${ratioText(mean.ratio)}`, unusual),
  ];
}

function gridCell({ kernel, cases, cells, usual }, column, { wide, previous }) {
  const at = column.findLast((point) => cells[point].state !== "not measured") ?? column.at(-1);
  const { state, finding, changes } = cells[at];
  const gained = cells[at].gained || (!finding && cells[column[0]].gained);
  const [sign, colour] = gained ? (finding ? ["⇅", "trade"] : ["▲", "better"]) : [SIGNS[state], classOf(state)];
  const word = gained && finding ? "a trade" : state;
  // "Slower on 8" needs no "slower" above it.
  const plainLoss = wide && !gained && changes[0]?.[0] === state;
  const moved = changes.map(([outcome, number]) => `${outcome} on ${number}`);
  const accepted = SITE.accepted.includes(finding?.id) && "accepted";
  const content = [
    html("span", { "aria-hidden": "true" }, sign),
    " ",
    html("span", { class: !wide ? "unseen" : finding || gained ? "word" : "quiet-word" }, gained && !finding ? "better" : plainLoss ? moved[0] : word),
    wide && [[...moved.slice(plainLoss), accepted].map((text) => text && html("small", { class: "moved" }, text)), cellFigures(cases, at, usual)],
  ];
  // Tab stops once at a finding, and not at each of its cells.
  const again = previous && cells[previous.at(-1)].finding === finding;
  const link = finding && { href: `#${finding.id}`, id: `cell:${kernel.name}:${at}`, tabindex: again && -1 };
  const title = [finding ? finding.sentence : `${kernel.name} is ${state} in ${cases[0].line.points[at].name}.`, ...moved].join("\n");
  return html("td", { class: `${colour}${wide ? " wide" : ""}`, title, "data-state": word }, link ? html("a", link, content) : content);
}

// `compared` are the two points side by side. With `everyFigure`, no column is too narrow for its figures.
function gridOf({ line, at: pinned }, chosen, compared, everyFigure) {
  const rows = [...Map.groupBy(chosen, (one) => one.kernel)].map(([kernel, cases]) => {
    const cells = line.points.map((_, at) => cellOf(cases, at));
    const trouble = Math.min(...cells.map(({ state, finding, gained }) => (finding ? STATES.indexOf(state) : STATES.length + !gained)));
    const recent = [...cells.keys()].filter((at) => cells[at].state !== "not measured").slice(-MOST_UNFOLDED);
    const usual = least(recent.map((at) => meanRatio(cases, at)).filter(Boolean).reverse(), ({ shapes }) => -shapes);
    return { kernel, cases, cells, trouble, usual };
  }).sort((one, other) => one.trouble - other.trouble);
  const apart = [pinned, ...compared];
  const all = columnsOf(rows, line.points.length, apart);
  const columns = all.filter((column, index) => index >= all.length - MOST_COLUMNS || apart.includes(column[0]));
  const isWide = (column) => everyFigure || columns.length <= MOST_WIDE || compared.includes(column[0]);

  const heading = (column) => {
    const [first, last] = [column[0], column.at(-1)].map((at) => line.points[at]);
    const remarks = [column.length > 1 && `to ${last.name}, ${count(column.length, line.noun)}`, column[0] === pinned && "pin this", first.yanked !== null && "yanked"];
    const kind = `${isWide(column) ? "wide" : "narrow"}${column[0] === pinned ? " pinned" : ""}`;
    return html("th", { scope: "col", class: kind, title: first.subject }, html("span", {}, first.name, remarks.map((text) => text && html("small", {}, text))));
  };
  const row = (one) =>
    html("tr", {},
      html("th", { scope: "row" }, html("div", {},
        html("a", { href: addressWith({ graph: one.kernel.name, at: null }, "#graphs"), id: `row:${one.kernel.name}` }, one.kernel.name),
        html("small", { class: "computes", title: one.kernel.computes }, one.kernel.computes),
        one.usual && html("small", {}, `time ÷ ${one.usual.control}`, one.usual.shapes < one.cases.length && `, on ${one.usual.shapes} of ${one.cases.length} shapes`))),
      columns.map((column, index) => gridCell(one, column, { wide: isWide(column), previous: columns[index - 1] })));
  const table = (id, own) => {
    const box = html("div", { class: "scroll", id }, html("table", { class: columns.length > MOST_WIDE ? "grid crowded" : "grid", style: `--columns: ${columns.length}` },
      html("thead", {}, html("tr", {}, html("th", {}, "kernel ", note("choose one for its graphs")), columns.map(heading))),
      html("tbody", {}, own.map(row))));
    queueMicrotask(() => (box.scrollLeft ||= box.scrollWidth)); // the newest points matter most
    return box;
  };
  const eventful = rows.filter(({ trouble }) => trouble <= STATES.length).length;
  const shown = rows.length <= MOST_ROWS ? rows.length : Math.max(eventful, MOST_ROWS / 4);
  const leftOut = line.points.length - columns.flat().length;
  const bits = rows.flatMap(({ kernel }) => kernel.bits);
  const content = [
    table("grid-rows", rows.slice(0, shown)),
    shown < rows.length && folded("steady", `${count(rows.length - shown, "more kernel")}, in which nothing changed`, () => table("steady-rows", rows.slice(shown))),
    leftOut > 0 && html("p", { class: "note" }, `The grid leaves out ${count(leftOut, `older ${line.noun}`)}. The findings and graphs have them.`),
    bits.length > 0 && folded("bits", `${count(bits.length, "change")} in output bits, each as accurate as before`, () => html("ul", {}, bits.map((text) => html("li", {}, text)))),
  ];
  return { content, worst: rows[0], crowded: columns.length > MOST_WIDE };
}
