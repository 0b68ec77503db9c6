// Which point of a line to pin for some cases, and the answer in words.

const kernelsOf = (cases) => unique(cases.map((one) => one.kernel));
const namesOf = (cases) => kernelsOf(cases).map((kernel) => kernel.name);
const compareCases = (cases, from, to) => cases.map((one) => compareCase(one, from, to));

// `picked` is true if the reader named the kernels, and so needs every one of them to run.
function pinFor(line, chosen, picked) {
  const tracked = chosen.filter((one) => !one.dropped);
  const cases = tracked.length ? tracked : chosen;
  const points = line.points.map((point, at) => ({
    at,
    yanked: point.yanked !== null,
    ran: kernelsOf(cases.filter((one) => ranAt(one, at))).length,
    measured: cases.filter((one) => ranAt(one, at)).length,
    broken: kernelsOf(cases.filter((one) => brokenAt(one, at))).length,
    flawless: cases.every((one) => !findingAt(one, at)),
  }));
  const best = (items, key) => {
    const top = Math.max(...items.map(key));
    return items.filter((item) => key(item) === top);
  };
  // A point that was visited for a few cases only, as a bisection leaves, vouches for little.
  const most = Math.max(...points.map(({ ran }) => ran));
  const broad = points.filter(({ ran }) => 2 * ran > most || !most).reverse();
  const usual = broad.map(({ measured }) => measured).sort((a, b) => a - b)[Math.floor(broad.length / 2)];
  const full = broad.filter(({ measured }) => 2 * measured > usual || !usual);
  const soundest = best(best(full, ({ yanked }) => -yanked), ({ broken }) => -broken);
  const candidates = picked ? best(soundest, ({ ran }) => ran) : soundest;
  const pin = candidates.reduce((held, older) => (isBetter(cases, held.at, older.at) ? older : held));
  // What the reader would otherwise take: the newest, or else the last before anything got worse.
  const older = full.filter(({ at }) => at < pin.at);
  const rival = pin !== full[0] ? full[0] : (older.find(({ flawless }) => flawless && !pin.flawless) ?? older[0]);
  return { line, cases, at: pin.at, rival: rival?.at, newest: full[0].at };
}

// Whether an older point runs all that the newer does, and on balance gains speed or accuracy and loses neither.
function isBetter(cases, newer, older) {
  const rows = telling(cases, newer, older);
  if (rows.some(({ status }) => status?.outcome === "not measured" || status?.outcome === "wrong")) return false;
  // An error that grew from zero has no factor, so each case's say is bounded.
  const lost = ({ outcome, factor }) => Math.log(Math.min(factor, 1e6)) * (outcome === "less accurate" ? 1 : -1);
  const accuracy = sum(rows.filter((row) => row.accuracy).map((row) => lost(row.accuracy)));
  const changed = rows.filter((row) => row.speed && OUTCOMES[row.speed.outcome][2]);
  const replayed = changed.every((row) => row.case.calls && row.case.workload.length);
  const time = sum(changed.map((row) => (replayed ? row.case.calls * row.seconds[0] * (row.change - 1) : Math.log(row.change))));
  return accuracy <= 0 && time <= 0 && (accuracy < 0 || time < 0);
}

// A time can be unchanged while its control's moved, and then it has no factor of its own.
const hasFactor = ({ factor }) => factor >= 1.005 && Number.isFinite(factor);

function rangeText(found) {
  const factors = found.filter(hasFactor).map(({ factor }) => factorText(factor));
  return factors.length ? ` (${unique([factors.at(-1), factors[0]]).join(" to ")})` : "";
}

const nounFor = (cases) => (kernelsOf(cases).length === 1 ? "shape" : "case");
const tallyText = ({ outcome, found }, cases) =>
  `${outcome} on ${found.length} of ${count(cases.length, nounFor(cases))}${rangeText(found)}`;

function totalText({ seconds, cases }) {
  const [old, now] = seconds.map(asPrinted);
  const change = `${now > old ? "+" : "−"}${(Math.abs(now / old - 1) * 100).toFixed(1)}%`;
  const time = now === old ? `is ${secondsText(now)}` : `goes from ${secondsText(old)} to ${secondsText(now)} (${change})`;
  return `The workload's time in matrix multiplies ${time}, over ${count(cases, "replayed product")}.`;
}

function answerFor({ line, cases, at, rival, newest }) {
  const { full, subject, yanked } = line.points[at];
  const where = (test) => namesOf(cases.filter(test));
  const broken = where((one) => brokenAt(one, at));
  const ran = new Set(where((one) => ranAt(one, at)));
  const remark = (title, names) => names.length > 0 && html("li", {}, `${title}: ${some(names)}.`);
  const degraded = (one) => findingAt(one, at) && !brokenAt(one, at);
  return [
    html("p", { class: "verdict" },
      broken.length
        ? [html("strong", {}, `No ${line.noun} is right on every kernel.`), ` The nearest is ${full}.`]
        : [html("strong", {}, `Pin ${full}`), subject && [" ", note(subject)]]),
    html("p", {}, reasonText(line, cases, at, newest, broken), " ", rival !== undefined && tradeText(line, cases, rival, at)),
    !broken.length && avoidText(line, cases),
    html("ul", { class: "note" },
      line.abandoned && html("li", {}, "No branch has these commits now."),
      yanked !== null && html("li", {}, `It is yanked from the package index. ${yanked}`),
      remark("Broken there", broken),
      remark(`Slower or less accurate than on an earlier ${line.noun}`, where(degraded)),
      remark("Not measured there", namesOf(cases).filter((name) => !ran.has(name))),
      remark("Only lightly judged there", where((one) => ["lightly judged", "undecided"].includes(one.state[at]))),
      html("li", {}, `On ${line.machine}, with ${line.about}.`, line.measured && ` Last measured ${line.measured}.`)),
  ];
}

function findingsFor({ line, cases }) {
  const numbers = unique(cases.flatMap((one) => unique(one.finding))).filter((number) => number !== null);
  const found = numbers.sort((a, b) => a - b).map((number) => line.findings[number]);
  const item = ({ id, sentence }) => html("li", {}, html("a", { href: `#${id}`, id: `to:${id}` }, sentence));
  return found.length > 0 && folded("own-findings", `${count(found.length, "finding")} for your choice`, () => html("ul", {}, found.map(item)));
}

function reasonText(line, cases, at, newest, broken) {
  if (broken.length) return "";
  if (line.points.length === 1) return `It is the only ${line.noun} measured.`;
  if (at === line.points.length - 1) return `It is the newest ${line.noun} measured, and nothing chosen is broken there.`;
  if (at === newest) return `It is the newest ${line.noun} that ran most of what is chosen, and nothing is broken there.`;
  const { name, yanked } = line.points[newest];
  const wrong = namesOf(cases.filter((one) => brokenAt(one, newest)));
  if (wrong.length) return `The newest, ${name}, is broken for ${some(wrong)}.`;
  const absent = namesOf(cases.filter((one) => ranAt(one, at) && !one.kernel.cases.some((other) => ranAt(other, newest))));
  if (absent.length) return `The newest, ${name}, did not run ${some(absent)}.`;
  return yanked !== null ? `The newest, ${name}, is yanked.` : `On balance it does better than the newest, ${name}.`;
}

function avoidText(line, cases) {
  const bad = line.points.map((_, at) => cases.some((one) => brokenAt(one, at)));
  const starts = [...bad.keys()].filter((at) => bad[at] && !bad[at - 1]);
  const runs = starts.map((start) => unique([start, [...bad, false].indexOf(false, start) - 1]).map((at) => line.points[at].name).join(" to "));
  const names = namesOf(cases.filter((one) => one.finding.some((_, at) => brokenAt(one, at))));
  return runs.length > 0 && html("p", {}, html("strong", { class: "avoid" }, `Avoid ${some(runs.reverse(), 4)}`), `, where ${names.length > 1 ? "at least one of " : ""}${some(names)} is broken.`);
}

function tradeText(line, cases, from, to) {
  const rows = compareCases(cases, from, to);
  const found = tally(rows).filter(({ gain }) => gain);
  const side = (sign) => listed(found.filter(({ gain }) => gain === sign).map((one) => tallyText(one, cases)));
  const trade = [side(1), side(-1)].filter(Boolean).join(", but ");
  const total = workloadTotal(rows);
  const against = `Against ${line.points[from].name}`;
  return (trade ? `${against}, it is ${trade}.` : `${against}, nothing is shown to be better or worse.`) + (total ? ` ${totalText(total)}` : "");
}
