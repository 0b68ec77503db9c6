// What the page does: follows links into closed findings, and draws graphs as they come into view.

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// A history's figures are stored as whole logarithms.
function withFigures(series) {
  const figure = (log, unit = 1) => (log === null ? null : log === "zero" ? 0 : Number((Math.exp(log / 20000) * unit).toPrecision(4)));
  const plain = (column) => column.map((log) => figure(log));
  const estimates = (column, unit) => column.map((logs) => logs && logs.map((log) => figure(log, unit)));
  const { error, budget, time, ratio } = series;
  return { ...series, error: plain(error), budget: plain(budget), time: estimates(time, 1e6), ratio: estimates(ratio, 1) };
}

// Lists the problems, and draws the chosen one now and whenever another is chosen.
function offerProblems(panel, rows, draw) {
  const select = panel.querySelector("select");
  select.replaceChildren(...rows.map((row) => new Option(row.problem)));
  select.selectedIndex = Math.max(0, rows.findIndex((row) => row.problem === panel.dataset.problem));
  select.onchange = () => {
    panel.dataset.problem = select.value;
    return draw(rows[select.selectedIndex]);
  };
  return select.onchange();
}

async function showKernel(panel) {
  const { line, kernel, name } = panel.dataset;
  const stored = (part) => unpack(document.getElementById(`${line}-${part}`).textContent);
  const [points, problems] = await Promise.all([stored("points"), stored(kernel)]);
  if (panel.dataset.kernel !== kernel) return; // another was chosen meanwhile
  if (!panel.children.length) panel.append(document.getElementById("graphs").content.cloneNode(true));
  panel.querySelector("strong").textContent = name;
  await offerProblems(panel, problems, (series) => {
    const controls = [...new Set(series.control.filter(Boolean))];
    panel.querySelector(".control").textContent = (controls.join(" or ") || "the control") + (series.control_is_peer ? "" : " †");
    return historyGraphs(panel.querySelectorAll(".plot"), points, withFigures(series));
  });
}

async function showTradeoff(panel) {
  await offerProblems(panel, await unpack(panel.dataset.rows), ({ kernels }) => {
    const slowestFirst = [...kernels].sort((one, other) => one.tflops - other.tflops);
    const fastest = [...new Map(slowestFirst.map((kernel) => [kernel.claim, kernel])).values()];
    fastest.sort((one, other) => other.tflops - one.tflops);
    const body = panel.querySelector("tbody");
    body.replaceChildren();
    for (const { claim, kernel, tflops, error } of fastest) {
      const row = body.insertRow();
      for (const text of [claim, kernel, Number(tflops.toPrecision(3)), errorText(error)]) {
        row.insertCell().textContent = text;
      }
    }
    return tradeoffGraph(panel.querySelector(".plot"), kernels);
  });
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  for (let box = target?.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
  target?.scrollIntoView();
}

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting || target.closest("details:not([open])")) continue;
    watcher.unobserve(target);
    (target.matches(".tradeoff") ? showTradeoff : showKernel)(target);
  }
});
for (const panel of document.querySelectorAll(".line .graphs, .tradeoff")) watcher.observe(panel);

for (const finding of document.querySelectorAll(".finding")) {
  const panel = finding.querySelector(".graphs");
  finding.addEventListener("toggle", () => finding.open && showKernel(panel));
}

for (const line of document.querySelectorAll(".line")) {
  const [panel, scroller] = [line.querySelector(".graphs"), line.querySelector(".scroll")];
  scroller.scrollLeft = scroller.scrollWidth; // the newest points matter most
  line.querySelector("tbody").addEventListener("click", async ({ target }) => {
    if (!target.matches("button")) return;
    Object.assign(panel.dataset, { kernel: target.dataset.kernel, name: target.textContent });
    await showKernel(panel);
    panel.scrollIntoView({ block: "nearest" });
  });
}

document.getElementById("explorer")?.addEventListener("click", (event) => {
  if (location.protocol !== "file:") return;
  event.preventDefault();
  document.getElementById("explorer-help").hidden = false;
});
// A link to the finding that is already in the address fires no hashchange.
document.addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && reveal());
addEventListener("hashchange", reveal);
reveal();
