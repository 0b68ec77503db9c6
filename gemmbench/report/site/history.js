// The stored history, and what it says of one case at two points. line_data.py is the other end.

async function unpack(text) {
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const SITE = JSON.parse(byId("data").textContent);
for (const line of SITE.lines) {
  line.kernels = await Promise.all(line.kernels.map(unpack));
  for (const kernel of line.kernels) for (const one of kernel.cases) Object.assign(one, { kernel, line });
}

// Figures are stored as whole logarithms.
const figure = (log) => (log === null || log === undefined ? null : log === "zero" ? 0 : Math.exp(log / 20000));
const errorAt = (one, at) => figure(one.error[at]);
const timeAt = (one, at) => figure(one.time[at]?.[0]);
const ratioAt = (one, at) => figure(one.ratio[at]?.[0]);
const controlText = (one, at) => one.control[at] + (one.peer ? "" : " †");

const findingAt = (one, at) => one.line.findings[one.finding[at]];
const ranAt = (one, at) => one.state[at] !== "not measured" && one.state[at] !== "undecided";
const passedAt = (one, at) => one.state[at] === "right" || one.state[at] === "lightly judged";
// A fault stands until a run disproves it, which one without the case or the probe cannot.
const brokenAt = (one, at) => findingAt(one, at)?.kind === "broke";
const soundAt = (one, at) => passedAt(one, at) && !brokenAt(one, at);

// Each outcome of a comparison, worst first: its sign, its colour, and whether it is a gain or a loss.
const OUTCOMES = {
  wrong: ["✕", "wrong", -1],
  "not measured": ["–", "not-measured", -1],
  "less accurate": ["≈", "less-accurate", -1],
  slower: ["▼", "slower", -1],
  "no longer wrong": ["✓", "better", 1],
  "more accurate": ["▲", "better", 1],
  faster: ["▲", "better", 1],
  "newly measured": ["+", "not-measured", 1],
  "wrong on both": ["✕", "wrong", 0],
  "perhaps slower": ["", "not-measured", 0],
  "perhaps faster": ["", "not-measured", 0],
};

// How a case fares at point `to`, against `from`. Either may be the older.
// `status`, `accuracy` and `speed` are each an outcome with its factor, or absent if nothing changed.
function compareCase(one, from, to) {
  const row = { case: one };
  const [was, is] = [from, to].map((at) => brokenAt(one, at));
  if (is) row.status = { outcome: was && from !== to ? "wrong on both" : "wrong" };
  else if (ranAt(one, from) && !ranAt(one, to)) row.status = { outcome: "not measured" };
  else if (was && ranAt(one, to)) row.status = { outcome: "no longer wrong" };
  else if (!ranAt(one, from) && ranAt(one, to)) row.status = { outcome: "newly measured" };
  if (!soundAt(one, from) || !soundAt(one, to)) return row;
  row.accuracy = accuracyChange(one, from, to);
  if (one.time[from] && one.time[to]) Object.assign(row, speedChange(one, from, to));
  return row;
}

function accuracyChange(one, from, to) {
  const [old, now] = [errorAt(one, from), errorAt(one, to)];
  if (old === null || now === null) return undefined;
  if (now > figure(one.limit[from])) return { outcome: "less accurate", factor: now / old };
  if (old > figure(one.limit[to])) return { outcome: "more accurate", factor: old / now };
  return undefined;
}

// A difference counts only where the findings have a step of its kind between the two points.
// Without one it is a creep or noise, which timing the two in turns can tell apart.
function speedChange(one, from, to) {
  const paired = one.paired.findLast(({ points }) => points.includes(from) && points.includes(to) && from !== to);
  const seconds = [from, to].map((at) => (paired ? paired.seconds[paired.points.indexOf(at)] : timeAt(one, at)));
  const own = seconds[1] / seconds[0];
  const shared = !paired && one.ratio[from] && one.ratio[to] && one.control[from] === one.control[to];
  const change = shared ? ratioAt(one, to) / ratioAt(one, from) : own;
  const way = change > 1 ? "slower" : "faster";
  const towards = (ratio) => (way === "slower" ? ratio : 1 / ratio);
  const result = (outcome) => ({
    seconds,
    paired,
    change,
    // Of the times as they are printed, so that the two agree.
    speed: outcome && { outcome, factor: towards(asPrinted(seconds[1]) / asPrinted(seconds[0])) },
  });
  if (paired) return result(paired.same ? undefined : way);
  if (one.timer[from] !== one.timer[to]) return result();
  const steps = stepsBetween(one, from, to);
  const has = (kind) => steps.some((step) => step[1] === kind);
  // Steps are stored in the order of time, and the comparison may run against it.
  const [along, against] = (way === "slower") === from < to ? ["slower", "faster"] : ["faster", "slower"];
  const limit = 1 + one.threshold[way === "slower" ? from : to];
  const net = Math.exp(Math.sign(to - from) * sum(steps.map(([, kind, size]) => (kind === "perhaps slower" ? 0 : size))));
  if (has(along) && (!has(against) || towards(net) > limit)) return result(way);
  return result(towards(change) > limit && (towards(own) > limit || has(`perhaps ${along}`)) ? `perhaps ${way}` : undefined);
}

const stepsBetween = (one, from, to) => one.steps.filter(([at]) => at > Math.min(from, to) && at <= Math.max(from, to));

// The rows that can hold a gain or a loss, which on a long line are few.
function telling(cases, from, to) {
  const differs = (one) =>
    one.state[from] !== one.state[to] || one.finding[from] !== one.finding[to] || one.paired.length ||
    stepsBetween(one, from, to).length || accuracyChange(one, from, to);
  return cases.filter(differs).map((one) => compareCase(one, from, to));
}

const changesIn = (row) => [row.status, row.accuracy, row.speed].filter(Boolean).map((change) => ({ ...change, row }));

// The rows of each outcome that occurs, worst outcome first, and within it the largest factor.
function tally(rows) {
  const all = rows.filter((row) => row.status || row.accuracy || row.speed).flatMap(changesIn);
  if (!all.length) return [];
  return Object.entries(OUTCOMES)
    .map(([outcome, [sign, colour, gain]]) => {
      const found = all.filter((change) => change.outcome === outcome).sort((a, b) => b.factor - a.factor);
      return { outcome, sign, colour, gain, found };
    })
    .filter(({ found }) => found.length);
}

// A captured workload's time in matrix multiplies: each replay's time, times its calls.
function workloadTotal(rows) {
  const replays = rows.filter((row) => row.seconds && row.case.calls && row.case.workload.length);
  const total = (side) => sum(replays.map((row) => row.case.calls * row.seconds[side]));
  return replays.length ? { seconds: [total(0), total(1)], cases: replays.length } : undefined;
}
