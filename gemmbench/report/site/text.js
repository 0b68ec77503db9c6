// Elements and figures. Every string goes into the page as a text node, and so stays text.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value || value === 0) element.setAttribute(name, value);
  }
  return fill(element, children);
}

// Children may be nested in arrays. Those that are false, null or empty are left out.
function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...children) => html("span", { class: "note" }, children);
const classOf = (state) => state.replaceAll(" ", "-");

// Rows are made when it is first opened, since most never are.
function folded(id, summary, content, { open = false, kind = "more" } = {}) {
  const box = html("details", { id, class: kind }, html("summary", {}, summary));
  box.unfold = () => box.children.length === 1 && box.append(html("div", {}, content()));
  box.addEventListener("toggle", box.unfold);
  box.open = open;
  if (open) box.unfold();
  return box;
}

// These match report/words.py.
const NOT_FINITE = 1e29; // a stored error above this stands for NaN or infinity
const digits = (value) => Number(value.toPrecision(3));
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const microsecondPlaces = (seconds) => (seconds < 1e-5 ? 2 : 1);
const asPrinted = (seconds) => (seconds >= 1e-3 ? digits(seconds) : Number(seconds.toFixed(6 + microsecondPlaces(seconds))));

function secondsText(seconds) {
  if (seconds >= 1) return `${digits(seconds)} s`;
  return seconds >= 1e-3 ? `${digits(seconds * 1e3)} ms` : `${(seconds * 1e6).toFixed(microsecondPlaces(seconds))} µs`;
}

function errorText(error) {
  if (error >= NOT_FINITE) return "not finite";
  return error === 0 || (error >= 0.1 && error < 100) ? `${digits(error)}` : error.toExponential(1);
}

function factorText(factor) {
  if (!Number.isFinite(factor)) return "infinitely";
  return factor >= 2 ? `${digits(factor)}×` : `${Math.round((factor - 1) * 100)}%`;
}

const ratioText = (ratio) => `${ratio < 0.05 ? Number(ratio.toPrecision(2)) : ratio.toFixed(2)}×`;
const listed = (items) => new Intl.ListFormat("en-GB").format(items);
const some = (names, most = 3) => listed(names.length > most + 1 ? [...names.slice(0, most), `${names.length - most} more`] : names);
const unique = (items) => [...new Set(items)];
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

// The first of the items whose key is least.
function least(items, key) {
  const keys = items.map(key);
  return items[keys.reduce((best, value, index) => (value < keys[best] ? index : best), 0)];
}
