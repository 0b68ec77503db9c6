// The lists in which the reader ticks kernels and shapes.

// `key` is the address's. Returns a function that shows the options, each a value, a label and a note.
function chooser(key, noun, choose) {
  const box = byId(`choose-${key}`);
  const [filter, list] = [box.querySelector("input"), box.querySelector(".options")];
  const applyFilter = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    for (const row of list.children) row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
  };
  const values = (selector) => [...list.querySelectorAll(selector)].map((input) => input.value);
  filter.oninput = applyFilter;
  list.onchange = () => choose({ [key]: values(":checked") });
  box.querySelector(".tick").onclick = () => choose({ [key]: values("label:not([hidden]) input") });
  box.querySelector(".clear").onclick = () => choose({ [key]: null });
  let shown;
  return (options, chosen) => {
    // A link can name what this site lacks, and the reader must be able to untick that.
    const offered = new Set(options.map(({ value }) => value));
    const missing = chosen.filter((value) => !offered.has(value));
    const rows = [...missing.map((value) => ({ value, label: value, about: "not measured here" })), ...options];
    if (shown !== JSON.stringify(rows)) {
      shown = JSON.stringify(rows);
      fill(list, rows.map(({ value, label, about }) =>
        html("label", {}, html("input", { type: "checkbox", value, id: `${key}:${value}` }), html("span", {}, label, " ", note(about)))));
      applyFilter();
    }
    for (const input of list.querySelectorAll("input")) input.checked = chosen.includes(input.value);
    const labels = chosen.map((value) => rows.find((row) => row.value === value).label);
    fill(box.querySelector(".chosen"),
      chosen.length ? some(labels) : `all ${count(options.filter(({ aside }) => !aside).length, noun)}`,
      missing.length > 0 && [" ", note(`(not measured here: ${some(missing)})`)]);
  };
}

function kernelOptions() {
  const kernels = new Map(SITE.lines.flatMap((line) => line.kernels).map((kernel) => [kernel.name, kernel]));
  return [...kernels.values()]
    .sort((one, other) => one.known - other.known || one.name.localeCompare(other.name))
    .map(({ name, computes, known }) => ({ value: name, label: name, about: known ? `A known trap. ${computes}` : computes, aside: known }));
}

function shapeOptions(cases) {
  const labels = new Map(cases.map((one) => [one.problem, one.label]));
  const problems = [...labels.keys()].sort(new Intl.Collator("en", { numeric: true }).compare);
  return problems.map((value) => ({ value, label: labels.get(value), about: "" }));
}
